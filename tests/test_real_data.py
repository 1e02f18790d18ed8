"""Accuracy floors on the public test sets. They run when LINEAMENT_DATA names the data folder."""

import lineament


def test_face68_from_the_official_boxes(data):
    for name, floor in (("common", 3.0), ("challenging", 5.2)):
        folder = data / "300w" / name
        faces = lineament.read_dataset(folder)
        summary = lineament.evaluate(lineament.load(), faces, boxes=folder / "boxes.csv").summary
        assert (summary["measure"], summary["start"]) == ("ec68", "boxes")
        assert summary["mean"] < floor


def test_deep68_on_the_challenging_faces(data):
    folder = data / "300w" / "challenging"
    faces, model = lineament.read_dataset(folder), lineament.load("deep68")
    assert lineament.evaluate(model, faces, boxes=folder / "boxes.csv").summary["mean"] < 5


def test_find_misses_few_challenging_faces(data):
    faces = lineament.read_dataset(data / "300w" / "challenging")
    assert lineament.evaluate(lineament.load(), faces).summary["misses"] <= 2


def test_stasm77_on_bioid(data):
    summary = lineament.evaluate(
        lineament.load("stasm77"), lineament.read_dataset(data / "bioid")
    ).summary
    assert summary["measure"] == "me17"
    assert summary["median"] < 4
    assert summary["misses"] <= 2


def test_muct_is_read_whole(data):
    faces = lineament.read_dataset(data / "muct" / "muct77.shape")
    assert (len(faces), faces.scheme.name) == (3755, "stasm77")
    assert {tag for sample in faces for tag in sample.tags} == {"glasses", "cropped", "bad_eye"}
