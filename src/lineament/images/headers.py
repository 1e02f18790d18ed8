"""The size and orientation of a plain JPEG or PNG file, from its header alone.

Checking labels against thousands of images is mostly this, and Pillow takes five times as long.
Anything that is at all unusual is left to Pillow.
"""

import os
import struct
import zlib

from lineament.images import jpeg
from lineament.images.orientation import Layout, orientation_in

_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_START = 1 << 11  # bytes
TAIL = 1 << 17  # bytes. A PNG's EXIF may follow its pixels, among the last chunks.
_EXIF_MARKS = (b"eXIf", b"profile type exif", b"com.adobe.xmp")
_FRAMES = (0xC0, 0xC1, 0xC2)  # JPEG's markers: baseline, extended and progressive.
_KNOWN = {*_FRAMES, 0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}  # Tables, comments and metadata.
_METADATA = 0xE1  # EXIF or XMP.
_EXIF = b"Exif\0\0"
_XMP_ORIENTATION = b"tiff:Orientation"
_SCAN = 0xDA


def plain_layout(path: str | os.PathLike[str]) -> Layout | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            os.lseek(descriptor, 0, os.SEEK_CUR)  # It fails on a pipe, which reading would drain.
            start = os.read(descriptor, _START)
            return _png_layout(start, descriptor) if start.startswith(_PNG) else jpeg_layout(start)
        finally:
            os.close(descriptor)
    except (OSError, ValueError, struct.error):
        return None


def mentions_exif(png_bytes: bytes) -> bool:
    return any(mark in png_bytes for mark in _EXIF_MARKS)


def jpeg_layout(start: bytes) -> Layout | None:
    """From a file's first bytes. None unless it is a plain JPEG, whose whole header they hold."""
    if not start.startswith(jpeg.SIGNATURE):
        return None
    size = None
    exif = b""
    at = 2
    try:
        while (segment := struct.unpack_from(">BBH", start, at))[:2] != (0xFF, _SCAN):
            mark, kind, length = segment
            content = start[at + 4 : at + 2 + length] if kind in (*_FRAMES, _METADATA) else b""
            if mark != 0xFF or kind not in _KNOWN or length < 2:
                return None
            if kind in _FRAMES:
                bits, height, width, channels = struct.unpack_from(">BHHB", content)
                if size or bits != 8 or channels not in (1, 3) or not width * height:
                    return None
                size = width, height
            elif content.startswith(_EXIF) and not exif:
                exif = content
            elif content.startswith(_EXIF) or _XMP_ORIENTATION in content:
                return None
            at += 2 + length
    except struct.error:
        return None
    return None if size is None else Layout(size, orientation_in(exif) if exif else 1)


def _png_layout(start: bytes, descriptor: int) -> Layout | None:
    width, height, checksum = struct.unpack_from(">II5xI", start, 16)
    at = 8
    while (chunk := struct.unpack_from(">I4s", start, at))[1] != b"IDAT":
        at += 12 + chunk[0]
    if checksum != zlib.crc32(start[12:29]) or not width * height or mentions_exif(start[:at]):
        return None
    os.lseek(descriptor, max(os.fstat(descriptor).st_size - TAIL, 0), os.SEEK_SET)
    return None if mentions_exif(os.read(descriptor, TAIL)) else Layout((width, height))
