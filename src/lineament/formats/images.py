"""Images, from wherever users have them, as 8-bit arrays."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lineament.arrays import Array
from lineament.errors import ImageError
from lineament.formats.files import write_atomically

ImageSource = str | os.PathLike[str] | bytes | Image.Image | Array
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".avif", ".heic", ".heif"}
SUFFIXES |= {".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".pnm"}
MOST_PIXELS = 1 << 28
_DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "F")  # Pillow's `convert` would clip these.


def read_image(source: ImageSource, *, grey: bool = False) -> Array:
    """The upright, full-size image that points refer to: uint8, (h, w) or (h, w, 3) RGB.

    Deeper images are stretched so that their own range fills the 8 bits.
    """
    pixels = as_pixels(source, grey=grey)
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if grey else pixels[..., :3]
    return np.require(pixels, requirements=["C_CONTIGUOUS", "WRITEABLE"])


def as_pixels(source: ImageSource, *, grey: bool = True) -> Array:
    """Like `read_image`, but an 8-bit array passes through as it is, with any colour and alpha."""
    if isinstance(source, np.ndarray):
        return _checked(source)
    with _opened(source) as image:
        if grey and image is not source:
            image.draft("L", None)  # A JPEG's colour then goes undecoded.
        return _decoded(image, grey)


def image_size(source: ImageSource) -> tuple[int, int]:
    """The upright image's width and height, without decoding it."""
    if isinstance(source, np.ndarray):
        height, width = _checked(source).shape[:2]
        return width, height
    with _opened(source) as image:
        sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size[::-1] if sideways else image.size


@contextmanager
def _opened(source: object) -> Iterator[Image.Image]:
    """Turns whatever goes wrong while the image is open into an error that names it."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"
    try:
        if isinstance(source, Image.Image):
            yield source
        elif not isinstance(source, str | os.PathLike | bytes):
            raise ValueError(
                f"expected a path, bytes, PIL image or array, got {type(source).__name__}"
            )
        else:
            with (
                io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file
            ):
                if not file.read(1):
                    raise ValueError("it is empty")
                with Image.open(file) as image:
                    yield image
    except UnidentifiedImageError:
        raise ImageError(f"cannot read {name}: it is not in a known image format") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ImageError(
            f"cannot read {name}: {getattr(error, 'strerror', None) or error}"
        ) from None


def write_image(path: Path, pixels: Array) -> None:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(
        buffer, Image.registered_extensions()[path.suffix.lower()], quality=92
    )
    write_atomically(path, buffer.getvalue())


def _decoded(image: Image.Image, grey: bool) -> Array:
    image = ImageOps.exif_transpose(image)
    if image.mode == "P":  # Its transparency, if any, needs an alpha channel to go to.
        image = image.convert("RGBA")
    if image.mode not in (*_DEEP_MODES, "L"):
        image = image.convert("L" if grey else "RGB")
    return _checked(np.asarray(image))


def _checked(array: Array) -> Array:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))) or not array.size:
        raise ImageError(
            f"expected an image of shape (h, w), (h, w, 3) or (h, w, 4), got {array.shape}"
        )
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "buif":
        raise ImageError(f"expected an image of numbers, got dtype {array.dtype}")
    values = (array[..., :3] if array.ndim == 3 else array).astype(np.float32)
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise ImageError("the image holds NaN or infinite values")
    values -= low
    return cv2.convertScaleAbs(values, alpha=255 / ((high - low) or 1))
