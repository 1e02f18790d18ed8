"""The manual's code and the example scripts run as they are written."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import typer
from synthetic import distance, leaves

import lineament
from lineament.cli import app
from lineament.core.geometry import similarity, transform
from lineament.images.video import video_writer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FACES = ROOT / "docs/faces.md"
OBJECTS = ROOT / "docs/objects.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands_in(page):
    """Each `lineament` command of a page, without that word."""
    return re.findall(r"(?m)(?:^|\| )lineament (.*)", "".join(blocks(page, "sh")))


def run_python(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


def anchors_in(page):
    """As GitHub and the site make them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def labelled(samples, path):
    for number, sample in enumerate(samples):
        cv2.imwrite(str(path.with_name(f"{path.stem}{number}.png")), sample.image)
    named = (
        lineament.Sample(path.with_name(f"{path.stem}{n}.png"), s.points)
        for n, s in enumerate(samples)
    )
    lineament.write_dataset(samples.with_samples(named), path)


@pytest.fixture
def workplace(run, tmp_path, portrait, portrait_path, face):
    """The files that the manual speaks of. In the video, the eyes close at 0.2 s."""
    pytest.importorskip("av")
    for folder in ("examples", "photos"):
        (tmp_path / folder).mkdir()
        shutil.copy(portrait_path, folder)
    labelled(leaves(6, seed=0), tmp_path / "wings.tps")
    lineament.write_dataset(lineament.read_dataset("wings.tps"), "other.jsonl")
    shutil.copy("wings0.png", "new_wing.jpg")
    shut = portrait.copy()
    for eye in (face["left_eye"], face["right_eye"]):
        skin = portrait[round(eye[0, 1]) + 14, round(eye[:, 0].mean())].tolist()
        cv2.ellipse(shut, (eye.mean(axis=0).tolist(), (22, 13), 0), skin, -1)
        cv2.line(shut, *(eye[[0, 3]] + (0, 1)).round().astype(int).tolist(), (40, 30, 30), 1)
    with video_writer(tmp_path / "talk.mp4") as add:
        for number, frame in enumerate([portrait, portrait, shut, portrait]):
            add(frame, number / 10)


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page not in (FACES, OBJECTS)],
    ids=lambda page: page.name,
)
def test_python_blocks_run(page):
    assert "lineament" in run_python(page)


@pytest.mark.usefixtures("workplace")
def test_the_walk_through_for_faces(run, face):
    for line in commands_in(FACES):
        assert run(line)[0] == 0, line
    assert distance(run_python(FACES)["face"].points, face.points) < 0.5
    assert distance(lineament.read_dataset("faces.csv")[0].points, face.points) < 0.5
    assert Path("overlays/astronaut.landmarks.jpg").exists()
    assert "blink" in Path("talk.csv").read_text("utf-8").splitlines()[0].split(",")


def test_the_walk_through_for_objects(run, monkeypatch):
    Path("examples").mkdir()
    shutil.copy(ROOT / "examples/leaf.toml", "examples")
    _, script, folder = blocks(OBJECTS, "sh")[0].split()
    monkeypatch.setattr(sys, "argv", [script, folder])
    runpy.run_path(str(ROOT / script), run_name="__main__")
    # Without its two networks, training takes seconds and not half a minute.
    Path("quick.toml").write_text('method = "regression"\nviews = 0\n', "utf-8")
    for line in commands_in(OBJECTS):
        options = " --config quick.toml" if line.startswith("train") else ""
        assert run(line + options)[0] == 0, line
    truth = lineament.read_dataset("leaves/new.tps")
    found = lineament.read_dataset("found.tps")
    errors = [distance(one.points, true.points) for one, true in zip(found, truth, strict=True)]
    assert np.median(errors) < 4
    true_length = 0.3 * distance(truth[-1].points[5], truth[-1].points[0])
    assert run_python(OBJECTS)["length"] == pytest.approx(true_length, abs=2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_settings_load_and_links_lead_somewhere(page, tmp_path):
    commands = typer.main.get_command(app).commands
    for line in commands_in(page):
        name, *arguments = shlex.split(line, comments=True)
        assert commands[name].make_context(name, arguments).params
    for block in blocks(page, "toml"):
        (tmp_path / "a.toml").write_text(block)
        assert (lineament.read_scheme if "points" in block else lineament.read_settings)(
            tmp_path / "a.toml"
        )
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            assert anchor in anchors_in(target), target


@pytest.fixture
def example(workplace, monkeypatch, capsys):
    def example(line):
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(str(ROOT / "examples" / sys.argv[0]))
        return capsys.readouterr().out

    return example


def test_the_example_scripts(example, portrait, face):
    x, y = face["nose_tip"]
    assert example("from_dlib.py photo.jpg").startswith(f"nose tip at {x:.0f}, {y:.0f}")
    assert example("blinks.py talk.mp4") == "0.20 s: person 0 blinks\n"
    example("retouch.py photo.jpg red.png")
    with pytest.raises(SystemExit):
        example("retouch.py red.png ./red.png")
    change = lineament.read_image("red.png")[..., 1].astype(int) - portrait[..., 1]
    assert distance(np.argwhere(change < -9).mean(axis=0)[::-1], face["mouth"].mean(axis=0)) < 4


def test_the_example_that_loads_an_interview(example):
    pytest.importorskip("pandas")
    printed = example("interview.py talk.mp4 results")
    names, _, row = map(str.split, printed.splitlines())
    person = dict(zip(["id", *names], map(float, row), strict=True))
    assert (person["id"], person["seconds"], person["blinks"]) == (0, 0.4, 1)
    assert person["smiling"] > 0.5
    assert example("interview.py talk.mp4 results") == printed


def test_the_example_that_blurs_faces(example, portrait):
    example("blur.py talk.mp4 blurred.mp4")
    frames = [frame.pixels for frame in lineament.Video("blurred.mp4")]
    assert [len(lineament.find(frame)) for frame in frames] == [0, 0, 0, 0]
    assert np.abs(frames[0][300:].astype(int) - portrait[300:]).mean() < 4


def test_the_route_that_uses_no_bundled_weights(example, portrait, face, monkeypatch, tmp_path):
    moves = [similarity(1 + n / 40, 2 * n - 6, 3 * n, 9) for n in range(8)]
    samples = [
        lineament.Sample(cv2.warpAffine(portrait, m, (512, 512)), transform(m, face.points))
        for m in moves
    ]
    labelled(lineament.Dataset(samples, face.scheme), tmp_path / "own.csv")
    lineament.model.model._bundled.cache_clear()
    lineament.detection.cnn.bundled_detector.cache_clear()
    monkeypatch.setattr("lineament.core.bundled.WEIGHTS", tmp_path / "nothing")
    with pytest.raises(lineament.ModelError):
        lineament.load()
    (line,) = example("own_weights.py own.csv own.lineament photo.jpg").splitlines()
    assert distance(np.array(json.loads(line)), face.points) < 1
