"""The page in examples/web, in Chromium with a fake camera. It needs `npm ci` in that folder."""

import io
import re
import runpy
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from PIL import Image

import lineament

pytest.importorskip("onnx")
playwright = pytest.importorskip("playwright.sync_api")

PAGE = Path(__file__).parents[1] / "examples" / "web"
SERVE = runpy.run_path(str(PAGE / "serve.py"))
CHROMIUM = shutil.which("chromium")
PATIENCE = 120_000  # ms
pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
    pytest.mark.skipif(not SERVE["RUNTIME"].exists(), reason="run npm ci in examples/web"),
]
# The middle of the landmarks that are drawn, which are greener than anything in the photo.
_DRAWN = """() => {
    const { data, width } = view.getContext("2d").getImageData(0, 0, view.width, view.height);
    const places = [];
    for (let i = 0; i < data.length; i += 4) {
        if (data[i + 1] > 235 && data[i] < 70) places.push([i / 4 % width, i / 4 / width]);
    }
    return places.length ? places : null;
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    lineament.load("open68").export(folder / "mine.onnx")
    published = folder / "published"
    SERVE["main"]([str(folder / "mine.onnx"), "--publish", str(published)])
    paths = (path for path in published.rglob("*") if path.is_file())
    files = {path.relative_to(published).as_posix(): path for path in paths}
    with SERVE["server_of"](files) as server:
        threading.Thread(target=server.serve_forever).start()
        yield "http://{}:{}/".format(*server.server_address)
        server.shutdown()


@contextmanager
def tab(*flags):
    faults = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", *flags])
        page = browser.new_page()
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        yield page
        browser.close()
    assert faults == []


def expect(page, element, pattern):
    playwright.expect(page.locator(element)).to_have_text(re.compile(pattern), timeout=PATIENCE)


def drawn_centre(page):
    return np.mean(page.wait_for_function(_DRAWN).json_value(), axis=0)


def test_it_follows_a_face_from_a_camera_and_from_files(
    site, tmp_path, portrait, portrait_path, face
):
    pytest.importorskip("av")
    from lineament.images.video import video_writer

    with (tmp_path / "camera.mjpeg").open("wb") as camera:
        for shift in (60, 62, 64, 62):
            frame = Image.new("RGB", (640, 480))
            frame.paste(Image.fromarray(portrait), (shift, 40))
            frame.save(encoded := io.BytesIO(), "JPEG", quality=90)
            camera.write(encoded.getvalue())
    with video_writer(tmp_path / "two.mp4") as add:
        for number in range(3):
            add(np.hstack([portrait[:256, 100:356]] * 2), number / 5)
    (tmp_path / "<b>notes.mp4").write_text("no video")
    fake = ["--use-fake-device-for-media-stream", "--deny-permission-prompts"]
    with tab(*fake, f"--use-file-for-fake-video-capture={tmp_path / 'camera.mjpeg'}") as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(site)
        page.click("#camera")
        expect(page, "#message", "The camera was refused")

        page.context.grant_permissions(["camera"])
        page.click("#camera")
        expect(page, "#rate", r"^1 face, [\d.]+ ms in the model, \d+ frames a second$")
        expect(page, "#message", "^$")
        assert np.abs(drawn_centre(page) - (62, 40) - face.points.mean(axis=0)).max() < 7

        page.set_input_files("#file", tmp_path / "two.mp4")
        expect(page, "#rate", "^2 faces, .* a second$")
        page.set_input_files("#file", portrait_path)
        expect(page, "#rate", "^1 face, .* in the model$")
        assert np.abs(drawn_centre(page) - face.points.mean(axis=0)).max() < 5
        page.set_input_files("#file", tmp_path / "<b>notes.mp4")
        expect(page, "#message", "cannot show <b>notes.mp4")
        assert all(url.removeprefix("blob:").startswith(site) for url in asked)


def test_what_is_missing_gets_a_plain_message(site):
    with tab("--use-fake-device-for-media-stream=device-count=0") as page:
        for file, answer, message in [
            ("model.onnx", {"status": 404}, "There is no model.onnx .* lineament export open68"),
            ("*.mjs", {"status": 404}, "ONNX Runtime cannot start"),
            ("*.wasm", {"status": 404}, "ONNX Runtime cannot start"),
            ("model.onnx", {"body": "<html>"}, "model.onnx is damaged"),
        ]:
            with_fault = f"**/{file}"
            page.route(with_fault, lambda route, _, answer=answer: route.fulfill(**answer))
            page.goto(site)
            expect(page, "#message", message)
            assert page.is_disabled("#camera")
            page.unroute(with_fault)
        page.goto(site)
        page.click("#camera")
        expect(page, "#message", "No camera was found")
        page.goto((PAGE / "index.html").as_uri())
        expect(page, "#message", "needs a web server")


def test_only_the_site_is_served(site):
    for address in ("serve.py", "runtime/", "../mine.onnx"):
        with pytest.raises(HTTPError, match="404"):
            build_opener(ProxyHandler({})).open(site + address)


def test_publishing_writes_over_nothing(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(SystemExit, match="not an empty folder"):
        SERVE["publish"](SERVE["site_files"](PAGE / "index.html"), tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_the_credits_are_published_with_the_weights_that_need_them(site, tmp_path):
    with build_opener(ProxyHandler({})).open(site + "LICENSE-OPEN-WEIGHTS") as response:
        assert response.read() == (PAGE.parents[1] / "LICENSE-OPEN-WEIGHTS").read_bytes()
    (tmp_path / "own.onnx").write_text("model: None are stated")
    SERVE["publish"](SERVE["site_files"](tmp_path / "own.onnx"), tmp_path / "own")
    assert not (tmp_path / "own" / "LICENSE-OPEN-WEIGHTS").exists()
