"""Decoding a video file with PyAV."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from lineament.core.arrays import UInt8Array
from lineament.core.errors import ImageError, missing_extra
from lineament.core.parallel import core_count
from lineament.images.bit_depth import MOST_PIXELS
from lineament.images.frame_pixels import Display
from lineament.images.frame_times import Clock, Reordering

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".wmv",
    ".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".m2v", ".vob", ".mxf", ".dv", ".flv", ".f4v",
    ".ogv", ".y4m", ".ivf", ".nut", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg",
)  # fmt: skip
SLACK = 1e-6  # s, so that a frame at exactly `start` is not lost to rounding.
_ONE_FRAME_A_PACKET = ("h264", "hevc", "vp9", "av1", "libdav1d", "mpeg2video", "mpeg4")
_DECODING_STAMPS_ONLY = ("avi", "asf")
_WORTH_THREADS = 640 * 480  # pixels
_MOST_THREADS = 8  # Each holds a frame or two, and the tracker could not keep up with more.
_STEADY = 1.0  # s. Packets whose stamps are further apart than this are not skipped unread.


@contextmanager
def open_video(path: Path, fps: float = 25.0) -> Iterator["VideoFile"]:
    """`fps` is for a file that states no rate."""
    with missing_extra("video", "Reading a video"):
        import av
    # Before release 19, PyAV refuses a file whose title is not in UTF-8 unless it is told not to.
    old = int(av.__version__.split(".")[0]) < 19
    lenient: Any = {"metadata_errors": "replace"} if old else {}
    try:
        # A playlist could name a network address.
        options = {"protocol_whitelist": "file"}
        with av.open(f"file:{path}", container_options=options, **lenient) as container:
            yield VideoFile(container, path, fps)
    except av.FFmpegError as error:
        raise ImageError(f"cannot read the video {path}: {error.strerror}") from None


class VideoFile:
    """An open file, whose frames can be gone through once.

    Attributes:
        duration: In seconds, or 0 if it is not known.
        may_jump: Whether the format allows its stamps to jump.
        fault: What was wrong with a file whose other frames could be read.
    """

    def __init__(self, container: Any, path: Path, fps: float) -> None:
        import av

        self.container = container
        self._path = path
        self._stream: Any = container.streams.best("video") if container.streams.video else None
        if self._stream is None:
            raise ImageError(f"cannot read {path}: it holds no video of a known codec")
        self._codec = self._stream.codec_context
        if self._codec is None or self._codec.width * self._codec.height > MOST_PIXELS:
            raise ImageError(f"cannot read {path}: its codec is unknown, or its frames too large")
        flags = av.format.Flags
        self._bare = bool(container.format.flags & flags.no_timestamps.value)
        self._decoding_stamps = container.format.name in _DECODING_STAMPS_ONLY
        self.may_jump = bool(container.format.flags & flags.ts_discont.value)
        # FFmpeg's average for a bare stream is a default, whatever the stream says.
        stated = self._codec.framerate if self._bare else None
        self.rate = float(stated or self._stream.average_rate or self._stream.guessed_rate or fps)
        self.duration = (container.duration or 0) / av.time_base
        self._begins = (container.start_time or 0) / av.time_base
        self.fault: str | None = None
        self._reached = 0.0
        self._packet_count = 0
        self._reordering = Reordering()

    def use_threads(self) -> bool:
        """Whether it will now decode several frames at once. After a fault, read it again."""
        is_large = self._codec.width * self._codec.height >= _WORTH_THREADS
        if not (is_large and core_count() > 1 and self._path.is_file()):
            return False
        self._codec.thread_type = "AUTO"
        self._codec.thread_count = min(core_count(), _MOST_THREADS)
        return True

    def frames(
        self, start: float, end: float, grey: bool
    ) -> Iterator[tuple[int, float, UInt8Array]]:
        """The number, time and pixels of each frame from `start` up to `end` seconds."""
        packets, display = self._packets(), None
        skipped: list[int] = []
        resumed = None
        if start > 0 and self._path.is_file():
            with open_video(self._path) as again:
                origin, first = next(again._decoded(again._packets()), (None, None))
                if origin is not None and self._can_skip(first):
                    display = Display(self._stream, first, grey)
                    packets, skipped, resumed = self._skip(packets, origin, start)
        clock = Clock(1 / self.rate, self.may_jump)
        for stamp in skipped:
            clock.tick(self._seconds(stamp))
        number, time, given = len(skipped), 0.0, False
        for pts, frame in self._decoded(packets):
            if resumed is not None and (pts is None or pts < resumed):
                continue
            resumed = None
            display = display or Display(self._stream, frame, grey)
            time = clock.tick(self._seconds(pts))
            if time + SLACK >= end:
                return
            if time + SLACK >= start:
                given = True
                yield number, time, display(frame)
            number += 1
        if self._is_cut_short():
            self.fault = (
                f"{self._path} is cut short: it ends at {time:.2f} s of {self.duration:.2f} s"
            )
        if not given:
            raise ImageError(self.fault or f"{self._path} has no frames from {start:g} s on")

    def first_stamp(self) -> float | None:
        """What the file's own clock says at the first frame, in seconds."""
        return self._seconds(next(self._decoded(self._packets()), (None, None))[0])

    def _seconds(self, stamp: int | None) -> float | None:
        return None if stamp is None else float(stamp * self._stream.time_base)

    def _packets(self) -> Iterator[Any]:
        """The video's. The last is empty, and makes the decoder give up what it holds."""
        for packet in self.container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                ends = float((stamp + (packet.duration or 0)) * packet.time_base)
                self._reached = max(self._reached, ends)
            if packet.stream.index != self._stream.index:
                continue
            if not packet.size:
                if stamp is None:
                    yield packet
                    return
                continue  # It repeats a frame, and a decoder would take it for the end.
            self._packet_count += 1
            if self._bare:
                packet.pts = None
            elif self._decoding_stamps and packet.dts is not None:
                packet.pts = packet.dts
            yield packet

    def _decoded(self, packets: Iterable[Any]) -> Iterator[tuple[int | None, Any]]:
        """Each frame's stamp, and the frame."""
        import av

        for packet in packets:
            try:
                frames = packet.decode()
            except av.FFmpegError:  # Decoders differ in which error they give for damage.
                self.fault = f"{self._path} is damaged or cut short: some frames could not be read"
                continue
            if not packet.is_discard:
                self._reordering.enter(packet.pts)
            for frame in frames:
                if self._decoding_stamps:  # It is shown when the packet that lets it out is due.
                    yield frame.dts, frame
                else:
                    in_place = frame.key_frame or not self._codec.has_b_frames
                    yield self._reordering.leave(frame.pts, in_place=in_place), frame

    def _can_skip(self, first_frame: Any) -> bool:
        """Whether counting packets counts frames. An interlaced frame may come as two."""
        codec = self._codec.codec
        simple = codec.name in _ONE_FRAME_A_PACKET or codec.intra_only
        return simple and not first_frame.interlaced_frame

    def _skip(
        self, packets: Iterator[Any], origin: int, start: float
    ) -> tuple[Iterator[Any], list[int], int | None]:
        """Pass over packets without decoding them, for as long as their stamps are regular.

        Returns the packets left to decode, the stamps of the frames passed over, and the stamp of
        the key frame that follows those. Decoding begins a key frame earlier, since one that is
        not a clean break needs what came before it.
        """
        tick = float(self._stream.time_base)
        earlier: list[Any] = []
        held: list[Any] = []
        stamps: list[int] = []
        resumed, previous, previous_dts, reordered = None, None, -math.inf, False
        for packet in packets:
            held.append(packet)
            pts, dts = packet.pts, previous_dts if packet.dts is None else packet.dts
            if pts is None or dts < previous_dts or (pts - origin) * tick + SLACK >= start:
                break
            if previous is not None and not 0 < abs(pts - previous) * tick <= _STEADY:
                break
            reordered |= previous is not None and pts < previous
            previous, previous_dts = pts, dts
            if pts < origin or packet.is_discard:
                continue
            if packet.is_keyframe and stamps:
                if self._codec.has_b_frames and not reordered:  # See `Reordering`.
                    break
                earlier, held = held[:-1], [packet]
                resumed = pts
            stamps.append(pts)
        skipped = sorted(stamp for stamp in stamps if resumed is not None and stamp < resumed)
        return chain(earlier, held, packets), skipped, resumed

    def _is_cut_short(self) -> bool:
        if self._bare or self.may_jump:  # These state no length: FFmpeg guesses one.
            return False
        due = self.duration + min(self._begins, 0) - 2.5 / self.rate
        return self._reached < due and not 0 < self._stream.frames <= self._packet_count
