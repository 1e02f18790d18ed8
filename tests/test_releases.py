"""What earlier releases saved opens whole, and gives what it gave then. See fixtures/README.md."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import lineament
from lineament.core.geometry import similarity
from lineament.detection.detection import Detection, Detector
from lineament.detection.registry import DETECTORS

FIXTURES = Path(__file__).parent / "fixtures"
ANNOTATED = ["0.2.0", "0.3.0", "0.4.0"]
# Each model, and the fits that its release recorded.
MODELS = {
    f"{path.parent.name}/{path.name}": path.with_suffix(".json")
    for path in sorted(FIXTURES.glob("*/*.lineament"))
} | {
    f"{release}/annotated/lineament-labels/model.lineament": (
        FIXTURES / release / "annotated.fits.json"
    )
    for release in ANNOTATED
}
GAP = 0.02  # px. Other processors round differently, by about half of this.


class DetectorOfItsTime(Detector):
    """What the releases' detector said of doll.png. The bundled one has been trained since."""

    has_rough_boxes = True  # Those releases started from the anchors.

    def detect(self, image, smallest):
        anchors = np.array([(66.1419, 61.8723), (96.7095, 62.9852), (80.6356, 94.7784)])
        doll = Detection((46.611, 50.868, 112.485, 116.741), 10.2, 2.2, anchors)
        padding = image.shape[1] - lineament.read_image(FIXTURES / "images/doll.png").shape[1]
        return [doll.moved(similarity(1, 0, padding, 0))]


@pytest.fixture(autouse=True)
def detector_of_its_time(monkeypatch):
    monkeypatch.setitem(DETECTORS, "network", DetectorOfItsTime)


def read_json(path):
    return json.loads(path.read_bytes())


def contents(path):
    """A model file's parts, and its arrays in no order."""
    arrays = safetensors.numpy.load(path.read_bytes())
    del arrays["crc32"]
    parts = json.loads(arrays.pop("lineament").tobytes())["parts"]
    return parts, {(array.dtype, array.shape, array.tobytes()) for array in arrays.values()}


def test_no_fixture_has_gone_missing():
    releases = [name.split("/")[0] for name in MODELS]
    assert [releases.count(release) for release in ("0.1.0", *ANNOTATED)] == [9, 9, 10, 8]


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_gives_its_points(name):
    model = lineament.load(FIXTURES / name)
    recorded = read_json(MODELS[name])
    assert len(recorded) >= 3
    for then in recorded:
        now = model.fit(FIXTURES / "images" / then["image"], **then["arguments"])
        call = f"{then['image']} {then['arguments']}"
        assert_allclose(now.points, then["points"], rtol=0, atol=GAP, err_msg=call)
        assert_allclose(now.covariance, then["covariance"], rtol=0.02, atol=2e-3, err_msg=call)
        assert now.confidence == pytest.approx(then["confidence"], abs=0.005), call


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_loses_nothing_when_it_is_saved_again(name, tmp_path):
    model = lineament.load(FIXTURES / name)
    model.save(tmp_path / "again.lineament")
    old_parts, old_arrays = contents(FIXTURES / name)
    new_parts, new_arrays = contents(tmp_path / "again.lineament")
    assert [array[:2] for array in old_arrays - new_arrays] == []
    assert new_parts[-1]["fields"]["card"] == old_parts[-1]["fields"]["card"]
    old_scheme, new_scheme = (
        next(part["fields"] for part in parts if part["kind"] == "scheme")
        for parts in (old_parts, new_parts)
    )
    assert {field: new_scheme[field] for field in old_scheme} == old_scheme
    assert lineament.load(tmp_path / "again.lineament").scheme == model.scheme


@pytest.mark.parametrize("release", ["0.1.0", *ANNOTATED])
def test_a_released_model_of_a_custom_face_scheme_still_uses_the_face_detector(release):
    model = lineament.load(FIXTURES / release / "doll.lineament")
    assert model.scheme.is_face
    assert not lineament.load(FIXTURES / release / "regression.lineament").scheme.is_face
    doll = lineament.read_image(FIXTURES / "images/doll.png", grey=True)
    (fit,) = model.find(np.pad(doll, ((0, 0), (300, 0)), mode="edge"))
    from_its_box = read_json(FIXTURES / release / "doll.json")[0]["points"]
    assert_allclose(fit.points - (300, 0), from_its_box, rtol=0, atol=0.5)


def test_a_released_model_keeps_its_part_networks():
    model = lineament.load(FIXTURES / "0.4.0" / "parts.lineament")
    assert model.search is not None
    assert model.closer is not None


@pytest.mark.parametrize("release", ANNOTATED)
def test_a_released_annotator_folder_gives_its_labels(release, tmp_path):
    folder = shutil.copytree(FIXTURES / release / "annotated", tmp_path / "annotated")
    dataset = lineament.read_dataset(folder)
    recorded = read_json(FIXTURES / release / "annotated.samples.json")
    assert dataset.scheme.points == ("tip", "starboard", "tail", "port")
    for now, then in zip(dataset, recorded, strict=True):
        assert Path(now.image) == folder / then["image"]
        assert_array_equal(now.points, np.array(then["points"], float))
        assert (sorted(now.predicted), now.scale) == (then["predicted"], then["scale"])
