"""JPEG files, of any size, and with or without their end marker."""

import io
from typing import IO

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from lineament.core.arrays import UInt8Array

SIGNATURE = b"\xff\xd8\xff"
_END_MARKER = b"\xff\xd9"
_LOOK_AHEAD = 8  # Bytes that the decoder wants beyond those that it uses.


class JpegFile(JpegImageFile):
    """Opened directly, since `Image.open` would refuse a 200-megapixel phone's photo.

    Some cameras leave out the end marker. Pillow either refuses such a file, or takes every
    truncated file too and makes up the pixels that are missing.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.decodermaxblock = 1 << 20
        self._file = file
        self._ran_out = False

    def load_read(self, read_bytes: int) -> bytes:
        if (data := self._file.read(read_bytes)) or self._ran_out:
            return data
        self._ran_out = True
        if not self.info.get("progressive"):
            return bytes(_LOOK_AHEAD)
        self._file.seek(0)
        return _END_MARKER if _last_scan_is_whole(self._file.read()) else b""

    def grey_array(self) -> UInt8Array:
        """Pillow would decode into its own memory, and then hold the GIL to copy it out twice."""
        pixels = np.empty(self.size[::-1], np.uint8)
        self.im = memory = Image.fromarray(pixels).im
        self.load()
        return pixels if self.im is memory else np.asarray(self)


def luma(data: bytes, size: tuple[int, int], step: int) -> UInt8Array | None:
    """A whole file's grey pixels, reduced by `step`, from Pillow's decoder alone.

    `size` is the stored one. None if the file is damaged or cut short, which `JpegFile` deals with.
    """
    pixels = np.empty([-(-side // step) for side in size[::-1]], np.uint8)
    image = Image.fromarray(pixels)
    memory = image.im
    try:
        image.frombytes(data, "jpeg", "L", "", step, 0)
    except ValueError:
        return None
    return pixels if image.im is memory else np.asarray(image)


def _last_scan_is_whole(data: bytes) -> bool:
    """If it is, whatever follows it makes no difference to the picture."""
    first, second = (
        JpegImageFile(io.BytesIO(data + b"\0" + filler + _END_MARKER)).tobytes()
        for filler in (bytes(1024), bytes(range(255)) * 4)
    )
    return first == second
