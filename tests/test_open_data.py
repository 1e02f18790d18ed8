"""The recipes that gather open68's data. None of these needs the data."""

import numpy as np
import pytest


@pytest.fixture
def data(tmp_path):
    for name in ("open/congress/a/A1.jpg", "open/congress/b/A1.jpg", "300w/face.jpg"):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True)
        path.touch()
    return tmp_path / "data"


def test_the_guard_takes_open_and_derived_files_alone(recipe, data, tmp_path):
    require_open = recipe("open_sets").require_open
    work = tmp_path / "work"
    require_open([data / "open/congress/a/A1.jpg", work / "0.jpg"], data, work)
    for name in ("300w/face.jpg", "open/../300w/face.jpg", "opened/face.jpg"):
        with pytest.raises(ValueError, match="is outside"):
            require_open([data / name], data, work)
    with pytest.raises(ValueError, match="not a file"):
        require_open([np.zeros((4, 4))], data, work)


@pytest.mark.parametrize("work", [".", "..", "300w/work"])
def test_the_work_folder_cannot_take_in_other_sets(recipe, data, work):
    with pytest.raises(ValueError, match="must lie apart"):
        recipe("open_sets").require_open([], data, data / work)


def test_a_link_to_a_restricted_photo_is_refused(recipe, data, tmp_path):
    photos = recipe("open_sets").photos
    first, second = photos(data, tmp_path / "work", sources=["congress"])
    assert (first.subject, first.part) == (second.subject, second.part)
    try:
        (data / "open/congress/a/B2.jpg").symlink_to(data / "300w/face.jpg")
    except OSError:
        pytest.skip("links cannot be made here")
    with pytest.raises(ValueError, match=r"B2\.jpg is outside"):
        photos(data, tmp_path / "work", sources=["congress"])


def test_people_are_set_aside(recipe):
    part_of = recipe("open_sets").part_of
    pointing = [part_of("pointing", f"{person:02}") for person in range(1, 13)]
    assert pointing == [*["train"] * 9, "tune", "test", "test"]
    parts = [part_of("fairface", str(person)) for person in range(2000)]
    assert parts.count("test") / len(parts) == pytest.approx(0.15, abs=0.03)


def test_the_card_names_the_doubts(recipe):
    credits = recipe("open_sets").credits()
    assert "consented to use in research" in credits
    assert "the faces are generated" in credits


def test_a_folder_is_made_whole_or_not_at_all(recipe, tmp_path):
    made_once = recipe("open_sets").made_once

    def fail(folder):
        (folder / "half").touch()
        raise KeyError

    with pytest.raises(KeyError):
        made_once(tmp_path / "made", fail)
    assert not list(tmp_path.iterdir())
    made_once(tmp_path / "made", lambda folder: (folder / "whole").touch())
    assert [path.name for path in made_once(tmp_path / "made", fail).iterdir()] == ["whole"]


def test_hidden_jaw_points_slide_to_the_outline(recipe):
    square = np.array([(0.0, 0), (10, 0), (10, 10), (0, 10)])
    points = np.array([(4.0, 5), (5, 6), (-3, 5)])
    directions = np.array([(-2.0, 0), (1, 1), (1, 0)])
    slid = recipe("open_points").onto_outline(points, directions, square)
    np.testing.assert_allclose(slid, [(0, 5), (9, 10), (-3, 5)], atol=1e-9)


@pytest.mark.parametrize(("size", "mirror"), [(16, 1), (25, -1), (70, -1)])
def test_a_pasted_face_lies_in_its_box_and_stays_in_view(recipe, size, mirror):
    grey = np.zeros((100, 90), np.uint8)
    grey[20:60, 10:50] = 255
    face = recipe("open_cutouts").Cutout(grey, np.full_like(grey, 255), np.array([29.5, 39.5]), 40)
    canvas = recipe("open_scenes").Canvas(np.zeros((200, 200)))
    assert canvas.paste(face, (90, 110), size, roll=10, mirror=mirror)
    assert not canvas.paste(face, (92, 110), size)
    assert not canvas.paste(face, (1, 20), size)
    (box,) = canvas.boxes
    weights = canvas.pixels / 255
    centre = np.tensordot(np.mgrid[:200, :200][::-1], weights) / weights.sum()
    np.testing.assert_allclose((box[:2] + box[2:]) / 2, centre, atol=0.2)
    assert box[2] - box[0] == pytest.approx(np.sqrt(weights.sum()), abs=0.5)
