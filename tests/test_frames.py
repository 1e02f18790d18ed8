"""A video's frames have the pixels and the times that a player gives them."""

import struct
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lineament
from lineament.images import camera
from lineament.images.frame_times import Clock
from lineament.images.video import video_writer

av = pytest.importorskip("av")
COUNT = 40
B_FRAMES = {"g": "8", "bf": "2", "x264-params": "b-adapt=0:scenecut=0"}
OPEN_GOP = B_FRAMES | {"x264-params": "b-adapt=0:scenecut=0:open-gop=1"}


def numbered(number):
    return np.full((48, 64, 3), 20 + 5 * number, np.uint8)


def film(path, pictures=None, *, stamps=None, rate=25, codec="h264", options=B_FRAMES, **settings):
    """With `beep`, it has sound too: silence, but for a tenth of a second from that time."""
    stamps = range(COUNT if pictures is None else len(pictures)) if stamps is None else stamps
    pictures = [numbered(n) for n in range(len(stamps))] if pictures is None else pictures
    beep = settings.pop("beep", None)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        for name, value in settings.items():
            setattr(context, name, value)
        if beep is not None:
            sound = container.add_stream("pcm_s16le" if path.suffix == ".avi" else "mp2", 44100)
            seconds = np.arange(44100 * len(stamps) // rate) / 44100
            wave = 9000 * np.sin(seconds * 4000) * ((seconds >= beep) & (seconds < beep + 0.1))
            samples = av.AudioFrame.from_ndarray(wave[None].astype(np.int16), "s16", "mono")
            samples.sample_rate = 44100
            samples.time_base = Fraction(1, 44100)
            samples.pts = stamps[0] * 44100 // rate
            container.mux([*sound.encode(samples), *sound.encode()])
        for pixels, stamp in zip(pictures, stamps, strict=True):
            layout = "gray16le" if pixels.dtype == np.uint16 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)
            frame.pts = stamp
            frame.time_base = Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def played(path, **options):
    """Each frame's number and time, and the number that its pixels show."""
    video = lineament.Video(path, grey=True, **options)
    frames = [(f.number, round(f.time, 4), round((f.pixels.mean() - 20) / 5)) for f in video]
    assert video.fault is None
    return frames


def assert_plays(path, times, pictures=None):
    pictures = range(len(times)) if pictures is None else pictures
    pairs = enumerate(zip(times, pictures, strict=True))
    expected = [(number, round(time, 4), picture) for number, (time, picture) in pairs]
    assert played(path) == expected
    for first in (1, 7, 8, 17, len(times) - 3):
        assert played(path, start=times[first], end=times[-1]) == expected[first:-1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"options": OPEN_GOP}),
        ("a.avi", {}),
        ("a.avi", {"options": {"g": "8", "bf": "0"}}),
        ("a.avi", {"codec": "mpeg4", "options": {"bf": "2", "qmax": "2"}}),
        ("a.mpg", {"codec": "mpeg2video", "options": {"bf": "2", "qmax": "2"}}),
        ("a.h264", {"rate": 50}),
        ("a.h264", {"rate": 10}),
        ("a.mkv", {"stamps": range(2500, 2500 + COUNT)}),
        ("a.ts", {"stamps": range(2**33 // 3600 - 20, 2**33 // 3600 + 20)}),  # Its stamps wrap.
    ],
)
def test_times_start_at_zero_and_start_keeps_the_numbers(tmp_path, name, options):
    assert_plays(film(tmp_path / name, **options), np.arange(COUNT) / options.get("rate", 25))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_a_pause_in_the_recording_is_kept(tmp_path, name):
    stamps = np.r_[:20, 50:70]
    assert_plays(film(tmp_path / name, stamps=stamps.tolist()), stamps / 25)


@pytest.mark.parametrize("second_begins", [0, 90_000])
def test_joined_recordings_run_on(tmp_path, second_begins):
    parts = [film(tmp_path / f"{n}.ts", stamps=range(n, n + 20)) for n in (5, second_begins)]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_plays(joined, np.arange(40) / 25, [*range(20)] * 2)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
@pytest.mark.parametrize("harm", ["none", "cut", "holed"])
def test_threads_decode_the_same_frames_even_of_a_damaged_file(tmp_path, monkeypatch, name, harm):
    noise = np.random.default_rng(0).integers(0, 256, (COUNT, 48, 64, 3), np.uint8)
    data = bytearray(film(tmp_path / name, noise).read_bytes())
    middle = len(data) // 2
    if harm == "holed":
        data[middle : middle + 6000] = bytes(6000)
    elif harm == "cut" and name != "a.mp4":  # Its index is at its end.
        del data[middle:]
    (tmp_path / name).write_bytes(data)

    def read():
        video = lineament.Video(tmp_path / name, start=0.1)
        return [frame[:2] for frame in video], video.fault

    alone = read()
    monkeypatch.setattr("lineament.images.video_file._WORTH_THREADS", 0)
    monkeypatch.setattr("lineament.images.video_file.core_count", lambda: 4)
    assert len(alone[0]) > 10
    assert read() == alone


def copied(source, target, restamp):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux():
            if packet.size:
                packet.pts -= packet.stream.start_time
                packet.dts -= packet.stream.start_time
                restamp(packet, round(1 / (25 * packet.time_base)))
                packet.stream = stream
                new.mux(packet)
    return target


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    def earlier(packet, frame):
        packet.pts -= 5 * frame
        packet.dts -= 5 * frame

    path = copied(film(tmp_path / "a.ts"), tmp_path / "cut.mp4", earlier)
    assert_plays(path, np.arange(COUNT - 5) / 25, range(5, COUNT))


def test_stamps_in_the_order_of_decoding_are_put_in_order(tmp_path):
    def as_decoded(packet, frame):
        packet.pts = packet.dts = packet.dts + 2 * frame

    path = copied(film(tmp_path / "a.ts"), tmp_path / "b.mkv", as_decoded)
    assert_plays(path, np.arange(COUNT) / 25)


@given(st.lists(st.none() | st.floats(-1e5, 1e5) | st.just(1.0), min_size=1), st.booleans())
def test_a_clock_starts_at_zero_and_rises_whatever_the_stamps(stamps, may_jump):
    times = list(map(Clock(0.04, may_jump).tick, stamps))
    assert times[0] == 0
    assert (np.diff(times) > 0).all()
    assert not may_jump or (np.diff(times) < 10.05).all()


@pytest.mark.parametrize("wrong", [0, 7.04, 900])
def test_one_wrong_stamp_does_not_move_the_rest(wrong):
    times = list(map(Clock(0.04, may_jump=True).tick, [7, 7.04, wrong, 7.12, 7.16]))
    assert times[3:] == pytest.approx([0.12, 0.16])


@pytest.fixture
def picture(portrait):
    return portrait[40:184, 140:332]


def assert_shows(path, picture, mean_error=4):
    for grey in (False, True):
        pixels = next(iter(lineament.Video(path, grey=grey))).pixels
        expected = lineament.read_image(picture, grey=grey)
        assert (pixels.shape, pixels.flags.carray) == (expected.shape, True)
        assert np.abs(pixels - expected.astype(int)).mean() < mean_error


def set_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, *(n << 16 for n in (a, b, 0, c, d)))
    path.write_bytes(data)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("across", [1, -1])
@pytest.mark.parametrize("down", [1, -1])
def test_the_display_matrix_turns_and_mirrors(tmp_path, picture, transposed, across, down):
    """By ISO/IEC 14496-12, the stored x, y is shown at a x + c y, b x + d y."""
    stored = picture[::down, ::across]
    stored = stored.swapaxes(0, 1) if transposed else stored
    path = film(tmp_path / "a.mp4", [stored], options={"crf": "8"})
    set_matrix(path, *((0, down, across, 0) if transposed else (across, 0, 0, down)))
    assert_shows(path, picture)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264", "turned.mp4"])
def test_pixels_are_made_square_before_they_are_turned(tmp_path, picture, name):
    narrow = picture.reshape(144, 96, 2, 3).mean(axis=2).round().astype(np.uint8)
    path = film(
        tmp_path / name, [narrow] * 3, options={"crf": "8"}, sample_aspect_ratio=Fraction(2)
    )
    if name == "turned.mp4":
        set_matrix(path, 0, 1, -1, 0)
        picture = np.rot90(picture, -1)
    assert_shows(path, picture, 5)


def test_sixteen_bit_frames_are_stretched(tmp_path, picture):
    deep = picture[..., 1].astype(np.uint16) * 4 + 200
    path = film(tmp_path / "a.mkv", [deep], codec="ffv1", options={}, pix_fmt="gray16le")
    (frame,) = lineament.Video(path, grey=True)
    assert_allclose(frame.pixels, lineament.read_image(deep))


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    data = film(tmp_path / "a.mkv").read_bytes()
    (tmp_path / "a.mkv").write_bytes(data.replace(b"Lavf", b"Lav\xe9"))
    assert len(played(tmp_path / "a.mkv")) == COUNT


@pytest.mark.parametrize(
    ("name", "first_stamp", "written"),
    [("a.mkv", 0, "o.mp4"), ("a.ts", 500, "o.mov"), ("a.avi", 0, "o.mkv")],
)
@pytest.mark.parametrize("start", [0, 0.6])
def test_a_written_video_keeps_the_sound_in_step(tmp_path, name, first_stamp, written, start):
    stamps = range(first_stamp, first_stamp + COUNT)
    source = film(tmp_path / name, stamps=stamps, options={"bf": "0"}, beep=1.0)
    video = lineament.Video(source, start=start, end=1.4)
    with video_writer(tmp_path / written, sound_from=video) as add:
        for frame in video:
            add(frame.pixels, frame.time)
    with av.open(str(tmp_path / written)) as container:
        begins = next(container.decode(video=0)).time
    with av.open(str(tmp_path / written)) as container:
        frames = list(container.decode(audio=0))
    loud = np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames])) > 0.05
    assert frames[0].time + loud.argmax() / 48000 - begins == pytest.approx(1 - start, abs=0.02)
    assert len(loud) / 48000 == pytest.approx(1.4 - start, abs=0.05)


def test_a_silent_video_is_written_without_sound(tmp_path):
    with video_writer(tmp_path / "o.mp4", lineament.Video(film(tmp_path / "a.mp4"))) as add:
        add(numbered(0)[:47, :63], 0)
    with av.open(str(tmp_path / "o.mp4")) as container:
        assert [stream.type for stream in container.streams] == ["video"]


def test_a_camera_is_read_through_ffmpegs_devices(monkeypatch):
    device = ("lavfi", "color=red:size=64x48:duration=0.2", {})
    monkeypatch.setattr(camera, "_device", lambda number, platform: device)
    monkeypatch.setattr(camera, "_STALE", np.inf)
    frames = list(lineament.Video(0))
    assert [frame.number for frame in frames] == [0, 1, 2, 3, 4]
    assert frames[0].time == 0 < frames[-1].time
    assert_allclose(frames[4].pixels[9, 9], (255, 0, 0), atol=3)


def test_a_missing_camera_is_named(monkeypatch, tmp_path):
    if sys.platform != "linux":
        pytest.skip("it opens a file in place of a Video4Linux device")
    monkeypatch.setattr(camera, "_device", lambda *_: ("v4l2", str(tmp_path / "none"), {}))
    with pytest.raises(lineament.ImageError, match="cannot read camera 3: No such file"):
        list(lineament.Video(3))


def test_each_system_has_its_own_name_for_a_camera(monkeypatch):
    devices = [
        SimpleNamespace(name=name, media_types=[kind])
        for name, kind in (("front", "video"), ("microphone", "audio"), ("back", "video"))
    ]
    monkeypatch.setattr(av, "enumerate_input_devices", lambda driver: devices, raising=False)
    assert camera._device(1, "linux")[:2] == ("v4l2", "/dev/video1")
    assert camera._device(1, "darwin")[:2] == ("avfoundation", "1:none")
    assert camera._device(1, "win32")[:2] == ("dshow", "video=back")
    with pytest.raises(lineament.ImageError, match="cannot read camera 2"):
        camera._device(2, "win32")
    monkeypatch.delattr(av, "enumerate_input_devices")
    with pytest.raises(lineament.ImageError, match="newer PyAV"):
        camera._device(0, "win32")
