"""Saving pixels as an image file."""

import io
import os
from pathlib import Path

from PIL import Image

from lineament.core.arrays import UInt8Array
from lineament.core.errors import ImageError
from lineament.core.files import write_atomically


def encoded(pixels: UInt8Array, suffix: str) -> bytes:
    buffer = io.BytesIO()
    kind = Image.registered_extensions()[suffix.lower()]
    Image.fromarray(pixels).save(buffer, kind, quality=92, compress_level=1)
    return buffer.getvalue()


def write_image(path: str | os.PathLike[str], pixels: UInt8Array) -> None:
    """Save pixels in the format that the path's ending names.

    Missing folders are made. An earlier file is replaced only once the new one is whole.

    Parameters
    ----------
    path : path
        Its ending is one that Pillow writes, such as `.png`, `.jpg`, `.tif` or `.webp`.
    pixels : (h, w), (h, w, 3) or (h, w, 4) array of uint8
        Grey, RGB or RGBA.

    Raises
    ------
    LineamentError
        If the format is unknown or cannot hold these pixels, or if the file cannot be written.

    Examples
    --------
    >>> lineament.write_image("half.png", lineament.read_image("photo.jpg")[::2, ::2])
    >>> lineament.read_image("half.png").shape
    (256, 256, 3)
    """
    path = Path(path)
    try:
        data = encoded(pixels, path.suffix)
    except KeyError:
        raise ImageError(f"cannot write {path}: end its name in .png or .jpg") from None
    except (OSError, TypeError, ValueError) as error:
        raise ImageError(f"cannot write {path}: {error}") from None
    write_atomically(path, data)
