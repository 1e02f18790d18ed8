"""Frames from a video file, a stack or folder of images, or a camera; and writing a video."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lineament.core.arrays import UInt8Array
from lineament.core.errors import ImageError, LineamentError, missing_extra
from lineament.core.files import replacing
from lineament.core.listing import natural_order
from lineament.images import read
from lineament.images.camera import camera_pictures
from lineament.images.sound import Soundtrack
from lineament.images.video_file import SLACK, VideoFile, open_video

_WRITTEN = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
_TICK = Fraction(1, 90_000)  # seconds


class VideoFrame(NamedTuple):
    """`number` counts from 0 and `time` from the first frame, in seconds. `pixels` are upright."""

    number: int
    time: float
    pixels: UInt8Array


@dataclass(eq=False)
class Video:
    """The frames of a video, read one at a time, as a player shows them.

    Iterating gives named tuples of `number`, `time` and `pixels`. Numbers count from the whole
    video's first frame. Times are in seconds, start at 0 and always rise. Pixels are 8-bit, square
    and upright: the file's pixel aspect and display matrix are applied.

    Parameters
    ----------
    source : path or int
        A video file, an image file with several pages or frames, a folder of images, or a camera's
        number. Video files and cameras need the extra `video`.
    start, end : float
        Only frames with `start <= time < end` are given.
    fps : float
        The frame rate of a folder, or of a file that states none, such as a TIFF stack.
    grey : bool
        Whether to give (h, w) grey frames, which is faster, in place of (h, w, 3) RGB. Grey image
        files give grey frames either way.

    Attributes
    ----------
    length : int or None
        About how many frames there are, once reading has begun, if that is known.
    fault : str or None
        After reading, what was wrong with a video whose other frames could be read.

    Raises
    ------
    ImageError
        On iterating, if the source cannot be read or has no frames.
    LineamentError
        On iterating, if the times or the rate are out of range, or the extra is missing.

    Examples
    --------
    >>> frame = next(iter(lineament.Video("talk.mp4", grey=True)))
    >>> frame.number, frame.time, frame.pixels.ndim
    (0, 0.0, 2)
    """

    source: str | Path | int
    start: float = 0.0
    end: float = math.inf
    fps: float = 30.0
    grey: bool = False
    length: int | None = None
    fault: str | None = None

    def __iter__(self) -> Iterator[VideoFrame]:
        if not (0 <= self.start < self.end and 0 < self.fps < math.inf):
            raise LineamentError("a video needs 0 <= start < end, and a positive frame rate")
        if isinstance(self.source, int):
            return self._from_camera(self.source)
        path = Path(self.source)
        if path.is_dir():
            return self._from_folder(path)
        return self._from_pages(path) if _is_still(path) else self._from_file(path)

    def _wanted(self, seconds: float) -> bool:
        return self.start <= seconds + SLACK < self.end

    def _from_camera(self, camera: int) -> Iterator[VideoFrame]:
        began = None
        with closing(camera_pictures(camera, self.grey)) as pictures:
            for number, pixels in enumerate(pictures):
                now = time.perf_counter()
                began = now if began is None else began
                if now - began >= self.end:
                    return
                if self._wanted(now - began):
                    yield VideoFrame(number, now - began, pixels)

    def _from_folder(self, folder: Path) -> Iterator[VideoFrame]:
        if not (paths := sorted(read.images_in(folder), key=natural_order)):
            raise ImageError(f"there are no frames or videos in the folder {folder}")
        numbers = [number for number in range(len(paths)) if self._wanted(number / self.fps)]
        self.length = len(numbers)
        blank = None
        for number in numbers:
            try:
                pixels = read.as_pixels(paths[number], grey=self.grey)
            except ImageError as error:
                # A blank frame keeps its row, with nothing found in it.
                self.fault = str(error)
                if blank is None:
                    blank = _blank_frame(paths)
                pixels = blank.copy()
            if (pages := read.page_count(paths[number])) > 1:
                self.fault = f"{paths[number]} has {pages} pages, of which only the first was read"
            yield VideoFrame(number, number / self.fps, pixels)

    def _from_pages(self, path: Path) -> Iterator[VideoFrame]:
        seconds, given = 0.0, False
        try:
            with read.opened(path) as still:
                for number, page in enumerate(still.pages()):
                    if seconds + SLACK >= self.end:
                        return
                    if self._wanted(seconds):
                        yield VideoFrame(number, seconds, page.decode(self.grey))
                        given = True
                    seconds += page.seconds or 1 / self.fps
        except ImageError as error:
            if not given:
                raise
            self.fault = str(error)
        if not given:
            raise ImageError(f"{path} has no frames from {self.start:g} s on")

    def _from_file(self, path: Path) -> Iterator[VideoFrame]:
        last = None
        with open_video(path, self.fps) as file:
            self.length = (
                round(max(min(file.duration, self.end) - self.start, 0) * file.rate) or None
            )
            if not file.use_threads():
                yield from self._frames_of(file, self.start)
                return
            with suppress(ImageError):
                for frame in file.frames(self.start, self.end, self.grey):
                    if file.fault:
                        break
                    last = VideoFrame(*frame)
                    yield last
                if not file.fault:
                    return
        # With threads, FFmpeg can lose the good frames around a damaged one.
        with open_video(path, self.fps) as file:
            frames = self._frames_of(file, last.time if last else self.start)
            yield from (frame for frame in frames if last is None or frame.number > last.number)

    def _frames_of(self, file: VideoFile, start: float) -> Iterator[VideoFrame]:
        try:
            yield from map(VideoFrame._make, file.frames(start, self.end, self.grey))
        finally:
            self.fault = file.fault


def _blank_frame(paths: list[Path]) -> UInt8Array:
    """As large as the first frame that can be read, since an overlay takes its first's size."""
    for path in paths:
        with suppress(ImageError):
            return np.zeros_like(read.as_pixels(path))
    return np.zeros((2, 2), np.uint8)


def _is_still(path: Path) -> bool:
    return read.is_image_file(str(path)) and path.is_file()


@contextmanager
def video_writer(
    path: Path, sound_from: Video | None = None
) -> Iterator[Callable[[UInt8Array, float], None]]:
    """Gives a function that adds an RGB frame at a time in seconds.

    With `sound_from`, the times are that video's, and its sound is kept.
    """
    with missing_extra("video", "Writing a video"):
        import av
    if path.suffix.lower() not in _WRITTEN:
        raise LineamentError(f"cannot write {path}: give a name ending in {', '.join(_WRITTEN)}")
    with ExitStack() as stack:
        file = stack.enter_context(replacing(path))
        container = stack.enter_context(av.open(file, "w", _WRITTEN[path.suffix.lower()]))
        film = _Film(container)
        if sound_from is not None:
            film.sound = _soundtrack(sound_from, container, stack)
        yield film.add
        film.finish()


def _soundtrack(video: Video, container: Any, stack: ExitStack) -> Soundtrack | None:
    if isinstance(video.source, int) or not (path := Path(video.source)).is_file():
        return None
    if _is_still(path):
        return None
    with open_video(path) as file:
        sound = file.container.streams.best("audio") if file.container.streams.audio else None
        if sound is None or sound.codec_context is None:
            return None
        origin = file.first_stamp()
    # Read on its own, so that the frames' reader need know nothing of sound.
    return Soundtrack(stack.enter_context(open_video(path)), origin, container)


class _Film:
    def __init__(self, container: Any) -> None:
        self.sound: Soundtrack | None = None
        self._container = container
        self._stream = container.add_stream("h264", options={"preset": "veryfast", "crf": "20"})
        self._stream.time_base = self._stream.codec_context.time_base = _TICK
        self._first: float | None = None
        self._stamp = -1
        self._step = 0

    def add(self, pixels: UInt8Array, seconds: float) -> None:
        import av

        height, width = pixels.shape[:2]
        if height % 2 or width % 2:
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        if self._first is None:
            self._first = seconds
            codec = self._stream.codec_context
            codec.height, codec.width = pixels.shape[:2]
        self._step = max(round((seconds - self._first) / _TICK) - self._stamp, 1)
        self._stamp += self._step
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = self._stamp
        frame.time_base = _TICK
        self._container.mux(self._stream.encode(frame))
        if self.sound:
            self.sound.copy(self._first, seconds)

    def finish(self) -> None:
        self._container.mux(self._stream.encode())
        if self.sound and self._first is not None:
            self.sound.copy(self._first, self._first + float((self._stamp + self._step) * _TICK))
            self.sound.finish()
