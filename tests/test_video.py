import csv
import json
import os
import signal
import struct
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic import distance

import lineament
from lineament.batch.ledger import LEDGER_NAME

av = pytest.importorskip("av")
TIMES = [0, 0.04, 0.08, 0.2, 0.24, 0.5, 0.54, 0.58, 0.62, 0.66, 0.7, 0.9]


@pytest.fixture
def frames(portrait):
    """The face moves right by 2 px a frame, and is gone in frames 5 and 6."""
    moved = [np.roll(portrait, 2 * number, axis=1)[:256, 100:420] for number in range(len(TIMES))]
    return [frame * (number not in (5, 6)) for number, frame in enumerate(moved)]


def film(path, frames, rotation=0):
    options = {"movflags": "faststart"} if path.endswith(".mp4") else {}
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("h264", options={"g": "4", "crf": "12"})
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        codec = stream.codec_context
        codec.height, codec.width = np.rot90(frames[0], -rotation // 90).shape[:2]
        for pixels, seconds in zip(frames, TIMES, strict=True):
            frame = av.VideoFrame.from_ndarray(np.rot90(pixels, -rotation // 90).copy(), "rgb24")
            frame.pts, frame.time_base = round(1000 * seconds), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if rotation:
        turn_clockwise(Path(path))


def turn_clockwise(path):
    """Set an MP4 track's display matrix by hand, since the oldest PyAV cannot write one."""
    data = bytearray(path.read_bytes())
    matrix = data.index(b"tkhd") + 44
    struct.pack_into(">5i", data, matrix, 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)


def names_in(folder):
    return sorted(path.name for path in Path(folder).glob("[!.]*"))


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize("rotation", [0, -90])
def test_every_frame_gets_a_row_at_its_own_time(run, frames, face, rotation):
    film("clip.mp4", frames, rotation)
    closing = "lineament: 1 video done; 2 frames with no object (first clip.mp4)\n"
    assert run("track clip.mp4 -o clip.csv --draw drawn.mp4") == (0, "", closing)
    rows = rows_of("clip.csv")
    assert [float(row["time"]) for row in rows] == TIMES
    assert "".join(row["found"] for row in rows) == "111110011111"
    assert (rows[5]["chin_x"], rows[5]["yaw"], {row["id"] for row in rows}) == ("", "", {"0"})
    assert float(rows[11]["chin_x"]) == pytest.approx(face["chin"][0] - 78, abs=2)
    drawn = list(lineament.Video("drawn.mp4"))
    assert [frame.time for frame in drawn] == pytest.approx(TIMES)
    assert np.abs(drawn[0].pixels - frames[0].astype(int)).max() > 100


def test_start_and_end_keep_the_frames_numbers(run, frames, face):
    film("clip.mkv", frames)
    out = run("track clip.mkv --start 0.54 --end 0.7 --no-smoothing --remove-pose")[1]
    lines = list(map(json.loads, out.splitlines()))
    assert [(line["frame"], line["found"]) for line in lines] == [(6, 0), (7, 1), (8, 1), (9, 1)]
    (found,) = lines[-1]["faces"]
    assert distance(np.array(found["points"]), face.frontal) < 0.02
    assert found["opening"]["mouth"] == pytest.approx(face.opening.mouth, abs=0.05)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_a_truncated_video_keeps_its_frames_and_says_so(run, frames, name):
    film(name, frames)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    status, _, err = run(f"track {name} -o out.csv")
    assert status == 1
    assert f"{name} is" in err
    assert "cut short" in err
    assert 0 < len(rows_of("out.csv")) < len(TIMES)


def test_many_videos_stay_apart_and_resume(run, frames):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        film(f"{folder}/clip.mp4", frames)
    Path("bad.mp4").write_text("no video")
    status, _, err = run("track a bad.mp4 b -o out --format csv --jobs 2")
    assert (status, "bad.mp4" in err) == (1, True)
    assert names_in("out") == ["clip-2.csv", "clip.csv"]
    whole = Path("out/clip-2.csv").read_text()
    Path("out/clip-2.csv").unlink()
    Path("out/clip.csv").write_text("kept")
    assert run("track a b -o out --format csv --resume")[0] == 0
    assert (Path("out/clip.csv").read_text(), Path("out/clip-2.csv").read_text()) == ("kept", whole)
    assert "over the input" in run("track a/clip.mp4 --draw a/clip.mp4")[2]


def test_a_folder_of_frames_is_read_in_natural_order(run, frames):
    Path("frames").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(f"frames/f{number}.png")
    lines = list(map(json.loads, run("track frames --fps 10")[1].splitlines()))
    assert [line["time"] for line in lines if not line["faces"]] == [0.5, 0.6]


def test_a_damaged_first_frame_does_not_shrink_the_overlay(run, frames):
    Path("frames").mkdir()
    Path("frames/f0.png").write_text("damaged")
    Image.fromarray(frames[0]).save("frames/f1.png")
    run("track frames --fps 10 --draw seen.mp4")
    sizes = [frame.pixels.shape[:2] for frame in lineament.Video("seen.mp4")]
    assert sizes == [frames[0].shape[:2]] * 2


def test_ctrl_c_ends_a_cameras_recording_and_keeps_it(run, frames, monkeypatch):
    def camera(number, grey):
        yield from frames[:3]
        raise KeyboardInterrupt

    monkeypatch.setattr("lineament.images.video.camera_pictures", camera)
    assert run("track 0 -o live.csv")[0] == 0
    assert [row["found"] for row in rows_of("live.csv")] == ["1"] * 3
    run("track 0 -o takes")
    run("track 0 -o takes")
    assert names_in("takes") == ["0-2.jsonl", "0.jsonl"]


@pytest.fixture
def cards(run, frames):
    """Two cameras' cards, whose different videos have one name."""
    for card, pictures in (("a", frames), ("b", frames[::-1])):
        Path(card).mkdir()
        film(f"{card}/C0001.mp4", pictures)


@pytest.mark.usefixtures("cards")
def test_results_belong_to_their_videos_path_from_any_folder(run, monkeypatch):
    run("track b -o res/ --format csv --draw res/")
    monkeypatch.chdir("a")
    assert "1 video done, and 1 kept" in run("track . ../b -o ../res --format csv --resume")[2]
    monkeypatch.chdir("..")
    assert rows_of("res/C0001.csv")[0]["video"] == "b/C0001.mp4"
    assert rows_of("res/C0001-2.csv")[0]["video"] == "C0001.mp4"
    Path("res/C0001.csv").rename("res/interview.csv")
    Path("res/C0001-2.csv").write_text("corrected")
    assert (
        "0 videos done, and 2 kept" in run("track a b -o res --format csv --draw res --resume")[2]
    )
    assert Path("res/C0001-2.csv").read_text() == "corrected"
    overlays = ["C0001-2.landmarks.mp4", "C0001.landmarks.mp4"]
    assert names_in("res") == sorted([*overlays, "C0001-2.csv", "interview.csv"])


@pytest.mark.usefixtures("cards")
def test_another_card_in_the_same_place_is_tracked_too(run):
    run("track a -o res")
    first = Path("res/C0001.jsonl").read_text()
    Path("b/C0001.mp4").replace("a/C0001.mp4")
    assert "1 video changed" in run("track a -o res --resume")[2]
    assert Path("res/C0001.jsonl").read_text() == first != Path("res/C0001-2.jsonl").read_text()


@pytest.mark.usefixtures("cards")
@pytest.mark.parametrize("has_ledger", [True, False])
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_resuming_refuses_other_settings(run, format, has_ledger):
    line = f"track a b -o res --format {format} --resume"
    run(f"track a -o res --format {format} --end 0.6")
    if not has_ledger:
        Path("res", LEDGER_NAME).unlink()
    for other in ("", "--end 0.3", "--start 0.1", "-m stasm77", "--remove-pose", "--no-smoothing"):
        ending = "" if other in ("", "--end 0.3") else "--end 0.6"
        assert "cannot resume" in run(f"{line} {ending} {other}")[2], other
    assert "1 video done, and 1 kept" in run(f"{line} --end 0.6")[2]


@pytest.mark.usefixtures("cards")
def test_one_file_is_not_resumed_for_another_video(run):
    run("track a/C0001.mp4 -o one.csv")
    assert "another video" in run("track b/C0001.mp4 -o one.csv --resume")[2]
    assert "0 videos done" in run("track a/C0001.mp4 -o one.csv --resume")[2]
    Path("link.csv").hardlink_to("a/C0001.mp4")
    assert "refusing" in run("track a -o link.csv")[2]


@pytest.mark.usefixtures("cards")
def test_what_a_folder_holds_besides_videos_is_counted(run):
    run("track a/C0001.mp4 --draw a/seen.mp4")
    Path("a/notes.txt").touch()
    Path("a/day2").mkdir()
    assert "3 other files passed over" in run("track a -o res")[2]
    assert names_in("res") == ["C0001.jsonl"]


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's signals")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_partial_file(run, stop):
    Path("frames").mkdir()
    for number in range(2000):
        Path(f"frames/{number}.jpg").symlink_to("../photo.jpg")
    command = [sys.executable, "-m", "lineament", "track", "frames", "-o", "res"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not list(Path().glob("res/.*.partial")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(getattr(signal, stop))
        assert b"Traceback" not in process.stderr.read()
    if stop == "SIGTERM":
        assert process.returncode == 128 + signal.SIGTERM
    else:
        assert run("track frames -o res --resume --end 0.1")[0] == 0
    assert [path.name for path in Path("res").glob(".*")] == [LEDGER_NAME]


def test_the_columns_hold_what_the_json_lines_hold(run, frames):
    film("clip.mp4", frames)
    options = "--end 0.55 --covariance --effort 2 --detect-every 0.5 --max-gap 0"
    for name in ("a.csv", "a.jsonl"):
        assert run(f"track clip.mp4 -o {name} {options} --draw a.mp4 --show mesh,eyes")[0] == 0
    rows = rows_of("a.csv")
    (face,) = json.loads(Path("a.jsonl").read_text().splitlines()[2])["faces"]
    expected = {
        "chin_x": face["points"][8][0],
        "chin_visibility": face["visibility"][8],
        "chin_var_y": face["covariance"][8][1][1],
        "chin_cov_xy": face["covariance"][8][0][1],
        "pupil_right_y": face["pupils"][0][1],
        "left_eye_shut": face["shut"][1],
        "gaze_in_head_yaw": face["gaze_in_head"]["yaw"],
        "jawOpen": face["expression"]["jawOpen"],
        "blink": face["blink"],
    }
    assert {name: float(rows[2][name]) for name in expected} == expected
    assert [row["id"] for row in rows[4:]] == ["0", "0", ""]
    assert list(rows[0])[12] == "right_jaw_0_x"  # Where 0.3.0 had it.
    assert all(None not in (*row, *row.values()) for row in rows)


def test_boxes_alone_are_tracked_held_and_kept_apart_from_points(run, frames, face):
    film("clip.mp4", frames)
    assert run("track clip.mp4 -o a.csv --boxes --hold 0.28 --draw a.mp4")[0] == 0
    rows = rows_of("a.csv")
    assert [row["score"][:3] for row in rows[5:7]] == ["0.0", ""]
    assert {row["id"] for row in rows} == {"0"}
    assert float(rows[0]["box_left"]) == pytest.approx(face.box[0] - 100, abs=8)
    assert "1 kept" in run("track clip.mp4 -o a.csv --boxes --hold 0.28 --resume")[2]
    assert "cannot resume" in run("track clip.mp4 -o a.csv --resume")[2]
    Path(LEDGER_NAME).unlink()
    assert "cannot resume" in run("track clip.mp4 -o a.csv --resume")[2]
    assert "effort is no option" in run("track clip.mp4 --boxes --effort 2")[2]
    assert "hold is no option" in run("track clip.mp4 --hold 1")[2]


def test_deeplabcuts_table_opens_as_its_users_open_it(run, frames, face):
    pandas = pytest.importorskip("pandas")
    film("clip.mp4", [np.hstack([frame, frame[:, ::-1]]) for frame in frames])
    assert run("track clip.mp4 -o one.csv --format dlc")[0] == 0
    one = pandas.read_csv("one.csv", header=[0, 1, 2], index_col=0)
    assert one.columns.names == ["scorer", "bodyparts", "coords"]
    assert (one.shape, list(one.index)) == ((12, 3 * 68), list(range(12)))
    chin = one.droplevel("scorer", axis=1)["chin"]
    assert (
        list(chin.index[chin["likelihood"] < 0.5]) == list(chin.index[chin["x"].isna()]) == [5, 6]
    )
    assert chin["y"][0] == pytest.approx(face["chin"][1], abs=2)
    run("track clip.mp4 -o two.csv --format dlc --max-faces 2")
    two = pandas.read_csv("two.csv", header=[0, 1, 2, 3], index_col=0)
    assert two.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    across = two.xs(("chin", "x"), axis=1, level=("bodyparts", "coords")).dropna().to_numpy()
    assert across.shape == (10, 2)
    assert np.ptp(across, axis=0).max() < 30
