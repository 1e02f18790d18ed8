"""Decoding a video on one core while its frames are tracked on another."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

from lineament.images.video import VideoFrame

_AHEAD = 4  # frames


def read_ahead(frames: Iterator[VideoFrame]) -> Generator[VideoFrame, None, None]:
    """The same frames, and any error in its turn. Closing it waits for the frame in hand."""

    def following() -> VideoFrame | None:
        return next(frames, None)

    reader = ThreadPoolExecutor(1)
    try:
        pending = deque(reader.submit(following) for _ in range(_AHEAD))
        while frame := pending.popleft().result():
            pending.append(reader.submit(following))
            yield frame
    finally:
        reader.shutdown(cancel_futures=True)
