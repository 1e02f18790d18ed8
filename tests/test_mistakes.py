"""What a newcomer may type by mistake gets a word of help."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic import leaves

import lineament
from lineament.batch.read_ahead import read_ahead
from lineament.images.video import VideoFrame


@pytest.fixture
def leaf_frames(run):
    Path("frames").mkdir()
    Image.fromarray(leaves(1, seed=2)[0].image).save("frames/0.png")


@pytest.mark.parametrize("line", ["find photo.jpg -o a.xlsx", "track frames -o a.H5"])
def test_text_is_not_written_under_a_binary_formats_name(run, leaf_frames, line):
    status, _, err = run(line)
    assert status == 1
    assert "Use .csv" in err
    assert not list(Path().glob("a.*"))


def test_a_video_given_to_find_is_pointed_to_track(run):
    Path("talk.mp4").write_bytes(b"\0\0\0\x18ftypisom" + bytes(200))
    assert "lineament track" in run("find talk.mp4")[2]


def test_a_video_with_no_face_suggests_another_model(run, leaf_frames):
    assert "a model of their own" in run("track frames")[2]
    assert "a model of their own" not in run("track photo.jpg")[2]


def test_a_mesh_is_not_shown_in_silence_for_other_objects(run, leaf_frames, leaf_model):
    leaf_model.save("leaf.lineament")
    assert "Only faces" in run("find frames -m leaf.lineament --draw drawn --show mesh")[2]


def test_crops_among_their_photos_are_not_taken_for_photos(run):
    assert run("crop . -o .")[0] == 0
    assert run("crop . -o crops")[0] == 0
    assert [file.name for file in Path("crops").glob("*.png")] == ["photo.face0.png"]
    assert lineament.find_to_file("crops", "a.csv").processed == 1


def test_the_few_points_of_a_small_object_can_be_seen():
    points = np.array([[300, 200], [330, 210], [300, 240.0]])
    fit = lineament.Fit(points, np.zeros((3, 2, 2)), 1.0, lineament.Scheme.numbered(3))
    assert lineament.draw(np.zeros((480, 640), np.uint8), fit)[200, 298:303, 0].min() > 128


def test_frames_that_are_read_ahead_come_before_an_error_that_follows_them():
    def frames():
        yield from (VideoFrame(number, 0, None) for number in range(9))
        raise lineament.ImageError("damaged")

    ahead = read_ahead(frames())
    assert [next(ahead).number for _ in range(9)] == list(range(9))
    with pytest.raises(lineament.ImageError, match="damaged"):
        next(ahead)
