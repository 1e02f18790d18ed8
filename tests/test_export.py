"""Exported models, in ONNX Runtime, beside the library itself."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graph_rig import Exported, session_of
from numpy.testing import assert_allclose
from PIL import Image
from synthetic import distance, leaves, part_stages

import lineament
from lineament.features.backbone import Backbone
from lineament.features.cells import CellFeatures
from lineament.fitting.cascade import Cascade
from lineament.fitting.parts.search import PartSearch

onnx = pytest.importorskip("onnx")
LEAVES = leaves(3, seed=7)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return Exported(lineament.load(), tmp_path_factory.mktemp("export") / "faces.onnx")


@pytest.fixture(scope="module")
def group(portrait):
    """A large face, a smaller one on its side, and one that only a finer scan sees."""
    photo = Image.fromarray(portrait)
    canvas = Image.new("RGB", (1401, 703), "grey")
    canvas.paste(photo.crop((130, 30, 330, 250)).resize((560, 616)), (10, 40))
    canvas.paste(photo.crop((100, 0, 356, 256)).rotate(25), (650, 20))
    canvas.paste(photo.resize((200, 200)), (1100, 400))
    return np.array(canvas)


def assert_same(result, fits, pixels=0.1):
    assert len(result["points"]) == len(fits)
    for row, fit in enumerate(fits):
        assert distance(result["points"][row], fit.points) < pixels
        assert_allclose(result["covariance"][row], fit.covariance, atol=0.1 * fit.covariance.max())
        assert result["confidence"][row] == pytest.approx(fit.confidence, abs=0.02)
        assert_allclose(result["visibility"][row], fit.visibility, atol=0.03)
        if "mirrored" in result:
            assert result["mirrored"][row] == fit.mirrored


def test_it_finds_what_the_library_finds(faces, group):
    fits = lineament.find(group)
    result = faces(group)
    assert len(fits) == 3
    assert_same(result, fits)
    assert result["origin"].tolist() == [-1] * 3
    for row, fit in enumerate(fits):
        scale = np.linalg.norm(fit.pose.matrix[0, :3])
        assert distance(result["pupils"][row], fit.pupils) < 0.03 * scale
        assert_allclose(result["pose"][row], fit.pose.matrix, atol=0.02 * scale)


def test_a_face_with_no_jaw_starts_as_in_the_library(jawless_model, portrait, tmp_path):
    exported = Exported(jawless_model, tmp_path / "inner.onnx")
    assert_same(exported(portrait), jawless_model.find(portrait))


def test_min_face_leaves_out_what_the_library_does(group, tmp_path):
    exported = Exported(lineament.load(), tmp_path / "large.onnx", min_face=0.07)
    fits = lineament.find(group, min_face=0.07)
    assert len(fits) == 2
    assert_same(exported(group), fits)
    smallest = lineament.find(group)[-1]
    assert exported(group, boxes=[smallest.box])["origin"].tolist() == [0]


def test_a_crowd_of_small_faces_earns_a_finer_scan(faces, portrait):
    head = Image.fromarray(portrait).crop((130, 30, 330, 250))
    canvas = Image.new("RGB", (940, 300), "grey")
    for number, width in enumerate([150, 150, 150, 59]):
        canvas.paste(head.resize((width, round(1.1 * width))), (20 + 210 * number, 60))
    crowd = np.array(canvas)
    few = crowd.copy()
    few[:, :200] = 128
    assert [len(lineament.find(image)) for image in (crowd, few)] == [4, 2]
    assert [len(faces(image)["points"]) for image in (crowd, few)] == [4, 2]


def test_it_takes_grey_and_alpha_and_a_face_that_is_partly_outside(faces, portrait):
    cut = portrait[:160, 200:]
    (fit,) = lineament.find(cut)
    assert fit.visibility.min() < 0.1
    for mode in ("L", "RGBA"):
        assert_same(faces(np.array(Image.fromarray(cut).convert(mode))), [fit])


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 900, 1), (33, 2, 4), (480, 640, 3)])
def test_an_empty_picture_of_any_size_has_no_faces(faces, shape):
    result = faces(np.full(shape, 90, np.uint8))
    assert result["points"].shape == (0, 68, 2)
    assert result["pose"].shape == (0, 4, 4)


@pytest.mark.parametrize("shape", [(3, 48, 64), (0, 0, 4), (5, 0, 1), (8, 8, 0)])
def test_the_runtime_says_what_is_wrong_with_an_image(faces, shape):
    with pytest.raises(Exception, match=r"must be \(height, width, channels\), not empty"):
        faces(np.zeros(shape, np.uint8))


def test_each_sound_box_gets_its_own_fit(faces, portrait, face):
    elsewhere = (300, 300, 400, 400)
    unsound = [(np.nan, 0, 9, 9), (50, 50, 10, 90), (5, 5, 5, 5), (0, 0, 1e30, 1e30)]
    result = faces(portrait, boxes=[*unsound, elsewhere, face.box, face.box, (-9e5, 0, -8e5, 1e5)])
    assert result["origin"].tolist() == [4, 5, 6, 7]
    assert (result["confidence"] > 0.5).tolist() == [False, True, True, False]
    assert distance(result["points"][1], lineament.load().fit(portrait, face.box).points) < 0.1


def test_it_follows_and_searches_only_when_a_face_is_lost(faces, group):
    large, middling, small = faces(group)["points"]
    result = faces(group, previous=[small + 2, middling - 3, middling])
    assert sorted(result["origin"]) in ([-1, 0, 1], [-1, 0, 2])  # Two slid onto one face.
    result = faces(group, previous=[small + 2, middling - 3])
    assert result["origin"].tolist() == [0, 1]
    followed = lineament.load().submodels.follow(group, middling.astype(float) - 3, None)
    assert distance(result["points"][1], followed.points) < 0.1
    for lost in (middling + (0, 400), middling * np.nan, middling * 0):
        result = faces(group, previous=[lost, small])
        assert result["origin"].tolist() == [1, -1, -1]
        assert distance(result["points"][1], large) < 0.01


def test_options_are_fixed_in_the_file(group, run):
    code, out, err = run("export face68 -o two.onnx --max-faces 2 --outputs confidence")
    assert (code, out) == (0, "")
    assert "two.onnx" in err
    assert "detector: Non-commercial" in err
    session = session_of("two.onnx")
    assert [output.name for output in session.get_outputs()] == ["points", "confidence", "origin"]
    points, _, _ = session.run(None, {"image": group})
    assert distance(points, np.array(lineament.find(group, max_faces=2))) < 0.1
    assert "eyes" not in session.get_modelmeta().custom_metadata_map["terms"]


def test_the_file_is_standard_small_and_says_what_it_is(faces):
    onnx.checker.check_model(faces.path, full_check=True)
    assert [opset.domain for opset in onnx.load(faces.path).opset_import] == [""]
    assert faces.path.stat().st_size < 6e6
    model = lineament.load()
    metadata = faces.session.get_modelmeta().custom_metadata_map
    assert lineament.Scheme(**json.loads(metadata["scheme"])) == model.scheme
    assert json.loads(metadata["card"])["data"] == model.card["data"]
    terms = dict(line.split(": ", 1) for line in metadata["terms"].splitlines())
    assert list(terms) == ["model", "detector", "eyes", "head"]
    assert terms["model"] == model.card["terms"]
    assert "Non-commercial" in terms["detector"]


def test_other_objects_are_found_fitted_and_followed(leaf_model, tmp_path):
    exported = Exported(leaf_model, tmp_path / "leaf.onnx")
    tray = np.hstack([LEAVES[0].image, np.rot90(LEAVES[1].image), LEAVES[2].image[::-1, ::-1]])
    fits = leaf_model.find(tray)
    assert len(fits) == 3
    assert_same(exported(tray), fits)
    boxes = [fit.box for fit in fits]
    assert_same(exported(tray, boxes=boxes), [leaf_model.fit(tray, box) for box in boxes])
    result = exported(tray, previous=[fits[1].points + 3, fits[0].points + (0, 500)])
    assert result["origin"].tolist() == [0, -1, -1]
    assert distance(result["points"][0], fits[1].points) < 0.5
    assert exported(np.zeros((1, 1), np.uint8))["confidence"].round().tolist() == [0]


@pytest.mark.parametrize(("loose", "handedness"), [(False, "mixed"), (True, "one")])
def test_a_search_by_parts_a_closer_look_and_either_side(leaf_model, tmp_path, loose, handedness):
    search, closer = part_stages(LEAVES[0].points)
    calibration = leaf_model.cascade.calibration
    weights = np.column_stack([calibration.weights[:, :5], calibration.weights[:, -1]])
    calibration = replace(calibration, weights=weights, bounds=calibration.bounds[:, :5])
    by_parts = Cascade(leaf_model.cascade.mean, (search,), calibration)
    model = replace(
        leaf_model,
        cascade=by_parts if loose else leaf_model.cascade,
        search=PartSearch(by_parts, None if loose else np.linspace(0.5, 1, 7)),
        closer=closer,
        handedness=handedness,
    )
    exported = Exported(model, tmp_path / "parts.onnx", max_faces=1)
    sides = set()
    for image in (LEAVES[0].image, LEAVES[0].image[:, ::-1]):
        fits = model.find(image, max_faces=1)
        assert_same(exported(image), fits)
        sides.add(fits[0].mirrored)
    assert loose or sides == {False, True}
    upside_down = LEAVES[1].image[::-1, ::-1]
    box = (*(179 - LEAVES[1].points.max(axis=0)), *(179 - LEAVES[1].points.min(axis=0)))
    assert_same(exported(upside_down, boxes=[box]), [model.fit(upside_down, box)])


def with_backbone(model):
    closer = part_stages(LEAVES[0].points)[1]
    network = closer.expert.network
    projections = (*network.features.projections, np.ones((3, 1)))
    features = CellFeatures(projections, Backbone("dino", "0" * 64, 2))
    network = replace(network, features=features, hidden=np.ones((features.length + 1, 8)))
    return replace(model, closer=replace(closer, expert=replace(closer.expert, network=network)))


def test_what_has_no_form_is_refused_by_name(leaf_model, tmp_path):
    path = tmp_path / "model.onnx"
    for model, options, name in [
        (lineament.load("basm68"), {}, "basm68: its ResponseExpert"),
        (lineament.load("stasm77"), {}, "stasm77: its M"),
        (lineament.load(), {"detector": lambda image: []}, "its UserDetector"),
        (with_backbone(leaf_model), {}, "its backbone dino"),
        (leaf_model, {"outputs": ["pupils"]}, "no output 'pupils'"),
        (leaf_model, {"threshold": 2}, "threshold is a chance"),
    ]:
        with pytest.raises(lineament.LineamentError, match=name):
            model.export(path, **options)
    assert not path.exists()


@pytest.mark.parametrize("model", ["leaf.lineament", "open68"])
def test_the_command_does_not_write_over_a_model(leaf_model, run, model):
    leaf_model.save("leaf.lineament")
    code, _, err = run(f"export {model} -o ./leaf.lineament")
    assert code == 1
    assert "refusing to write over" in err


def test_the_manuals_example_needs_no_lineament(faces, portrait_path, face, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "deploying.md").read_text("utf-8")
    (example,) = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    shutil.copy(faces.path, tmp_path / "model.onnx")
    shutil.copy(portrait_path, tmp_path / "photo.jpg")
    script = f"import sys; sys.modules.update(lineament=None, numba=None)\n{example}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert distance(np.array(done.stdout.split(), float), face["nose_tip"]) < 0.1


def test_only_exporting_needs_onnx(tmp_path):
    script = (
        "import sys; sys.modules['onnx'] = None; from lineament.cli import main; "
        "main(['export', 'face68', '-o', 'model.onnx'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1
    assert b'pip install "lineament[export]"' in done.stderr
