"""The annotator as a real process, through HTTP and through Chromium."""

import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import pytest
from synthetic import distance, leaves

import lineament

httpx, playwright = pytest.importorskip("httpx"), pytest.importorskip("playwright.sync_api")
LEAVES = leaves(5, seed=3)
HOSTILE = "4 <img src=x onerror=alert(1)>.png"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "leaves").mkdir()
    for name, sample in zip(["0.png", "1.png", "2.png", "3.png", HOSTILE], LEAVES, strict=True):
        cv2.imwrite(str(folder / name), sample.image)
    return folder


@pytest.fixture
def model_path(tmp_path, leaf_model):
    leaf_model.save(tmp_path / "leaf.lineament")
    return tmp_path / "leaf.lineament"


@contextmanager
def annotator(*arguments):
    command = [sys.executable, "-m", "lineament", "annotate", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            base, token = url.split("?token=")
            with httpx.Client(
                base_url=base, params={"token": token}, timeout=90, trust_env=False
            ) as client:
                client.url, client.process = url, process
                yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


class Tab:
    def __init__(self, browser, url):
        self.page, self.faults = browser.new_page(viewport={"width": 1200, "height": 760}), []
        self.page.set_default_timeout(120_000)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog), dialog.dismiss()))
        self.page.goto(url)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("body[data-busy=false]")

    def read(self, expression):
        self.settle()
        return self.page.evaluate(expression)

    def on_screen(self, point):
        box = self.page.locator("canvas").bounding_box()
        x, y = self.page.evaluate("point => view.toScreen(point)", list(map(float, point)))
        return box["x"] + x, box["y"] + y

    def click(self, point):
        self.page.mouse.click(*self.on_screen(point))
        self.settle()

    def drag(self, index, to):
        self.page.mouse.move(*self.on_screen(self.points[index]))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(to), steps=4)
        self.page.mouse.up()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    @property
    def points(self):
        return np.array(self.read("page.labels.points"), float)


def test_a_folder_is_labelled_from_nothing_and_exported(browser, folder):
    with annotator(folder) as client:
        tab = Tab(browser, client.url)
        for point in LEAVES[0].points:
            tab.click(point)
        tab.page.locator("#points input").first.fill("<b>tip</b>")
        tab.page.locator("#defined").click()
        tab.page.wait_for_selector("#accept:enabled")
        tab.press("r")
        tab.click((10, 10))
        tab.click((110, 10))
        tab.page.locator("#length").fill("2,5")
        tab.press("Enter", "Enter")
        tab.page.wait_for_selector("#points .proposed")

        item = tab.read("page.item")
        truth, proposed = LEAVES[item].points, tab.points
        assert distance(proposed, truth) < 5
        tab.drag(2, truth[2] + 6)
        assert distance(tab.points[2], truth[2] + 6) < 0.5
        assert distance(tab.points[3:], proposed[3:]) > 0
        tab.press("Control+z")
        assert distance(tab.points, proposed) == 0
        tab.press("Control+Shift+z", "u")
        assert distance(tab.points[2], truth[2]) < 4
        zoom = tab.read("view.zoom")
        tab.press("+", "]", "ArrowLeft", "]", "m")
        assert tab.read("view.zoom") > zoom
        tab.press("Enter")
        tab.page.locator("#export").click()
        tab.page.get_by_text("landmarks.tps").wait_for()
        assert tab.page.locator("#points li").first.inner_text() == "<b>tip</b>"
        assert HOSTILE in tab.page.locator("#items").inner_text()
        assert (tab.page.locator("body b, body img").count(), tab.faults) == (0, [])
        tab.page.close()

    first, second = exported = lineament.read_dataset(folder / "landmarks.tps")
    assert distance(first.points, LEAVES[0].points) < 0.5
    assert (first.predicted, second.predicted) == (set(), {0, 1, 2, 5, 6})
    assert np.isnan(second.points[4]).all()
    assert [sample.scale for sample in exported] == pytest.approx([0.025] * 2, rel=0.01)
    np.testing.assert_allclose(lineament.read_dataset(folder).shapes, exported.shapes)


def test_a_second_tab_cannot_undo_the_first(browser, folder, model_path):
    with annotator(folder, "--model", model_path) as client:
        one, other = Tab(browser, client.url), Tab(browser, client.url)
        for tab in (one, other):
            tab.page.select_option("#items", index=1)
        one.drag(0, (60, 30))
        other.drag(3, (120, 150))
        assert "another tab" in other.page.locator("#message").inner_text()
        assert other.read("page.labels.placed") == client.get("api/items/1").json()["placed"] == [0]
        assert distance(other.points, one.points) == 0
        for tab in (one, other):
            tab.page.close()


def test_a_kill_during_saves_loses_nothing_that_was_acknowledged(folder, model_path):
    acknowledged = 0
    for _ in range(3):
        with annotator(folder, "--model", model_path) as client, suppress(httpx.TransportError):
            labels = client.get("api/items/2").json()
            assert labels["revision"] in (acknowledged, acknowledged + 1)
            assert not acknowledged or labels["points"][0][0] == labels["revision"] / 100
            threading.Timer(0.3, client.process.kill).start()
            while True:
                labels["points"][0][0] = (labels["revision"] + 1) / 100
                labels |= {"placed": [0], "accepted": labels["revision"] % 2 == 0}
                labels |= client.put("api/items/2", json=labels).json()
                acknowledged = labels["revision"]
    assert acknowledged > 3
    assert len(lineament.read_dataset(folder)) == 1


def test_a_partly_labelled_file_keeps_its_order_labels_ids_and_scales(folder, model_path):
    rows = "".join(f"{x:.10g} {180 - y:.10g}\n" for x, y in LEAVES[1].points)
    source = f"LM=0\nIMAGE=3.png\nID=c\nSCALE=3\nLM=7\n{rows}IMAGE=1.png\nID=a\nSCALE=1\n"
    source += "LM=0\nIMAGE=2.png\nID=b\n"
    (folder / "part.tps").write_text(source)
    with annotator(folder / "part.tps", "--model", model_path) as client:
        while client.get("api/project").json()["training"]:
            time.sleep(0.1)
        assert client.post("api/next", json={}).json()["item"] in (0, 2)
        client.put("api/items/0", json=client.get("api/items/0").json() | {"accepted": True})
        assert client.post("api/next", json={}).json()["item"] == 2
        client.post("api/export", json={"format": "tps"})
        both = {"format": "tps", "proposals": True}
        assert "no SCALE" in client.post("api/export", json=both).json()["error"]
        client.put("api/scale", json={"scale": 2})
        client.post("api/export", json=both)
    assert (folder / "part.tps").read_text() == source
    assert (folder / "landmarks.tps").read_text().endswith(source[source.index("LM=7") :])
    exported = lineament.read_dataset(folder / "landmarks-2.tps")
    assert [(s.identifier, s.scale, s.confidence is None) for s in exported] == [
        ("c", 3, True),
        ("a", 1, True),
        ("b", 2, False),
    ]
    assert distance(exported.shapes, LEAVES.shapes[[3, 1, 2]]) < 1


def test_it_answers_only_its_own_page_and_serves_only_the_folder(folder, tmp_path, portrait_path):
    shutil.copy(portrait_path, tmp_path / "private.jpg")
    (folder / "link.jpg").symlink_to(tmp_path / "private.jpg")
    with annotator(folder) as client:
        assert client.url.startswith("http://127.0.0.1:")
        assert "link.jpg" not in json.dumps(client.get("api/project").json())
        for change in (
            {"params": {"token": "é"}},
            {"headers": {"Host": "other.test"}},
            {"headers": {"Origin": "http://other.test"}},
            {"headers": {"Origin": "null"}},
        ):
            for path in ("", "api/project", "api/items/0/image"):
                assert client.get(path, **change).status_code == 403
        for path in ("api/items/5/image", "..%2Fprivate.jpg", "0.png"):
            assert client.get(path).status_code == 404
        (folder / "0.png").unlink()
        (folder / "0.png").symlink_to(tmp_path / "private.jpg")
        assert client.get("api/items/0/image").status_code == 400
        assert client.put("api/definition", content=b"[" * 100_000).status_code == 400
        assert client.put("api/definition", content=b" " * (2 << 20) + b"{}").status_code == 413
