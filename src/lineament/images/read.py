"""Images, from wherever users have them, as the upright 8-bit picture that a viewer shows."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from lineament.core.arrays import Array, UInt8Array
from lineament.core.errors import ImageError, missing_extra
from lineament.core.listing import suffix_of, walk
from lineament.core.resampling import to_grey
from lineament.images import jpeg
from lineament.images.bit_depth import MOST_PIXELS, eight_bit, require_pixels
from lineament.images.dicom import DicomStill
from lineament.images.headers import jpeg_layout, plain_layout
from lineament.images.orientation import Layout, upright
from lineament.images.still import PillowStill, Still
from lineament.images.video_file import VIDEO_SUFFIXES

ImageSource = str | os.PathLike[str] | bytes | Image.Image | Array
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
SUFFIXES = {*_JPEG_SUFFIXES, ".png", ".webp", ".gif", ".avif", ".heic", ".heif", ".hif"}
SUFFIXES |= {".tif", ".tiff", ".bmp", ".pbm", ".pgm", ".ppm", ".pnm"}
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
SUFFIXES |= {*_DICOM_SUFFIXES}
_DICOM_MARK = slice(128, 132)  # Where it has "DICM".
# With no preamble, it starts with a tag of group 2 or 8.
_BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0-\x20]\0(?:[A-Z]{2}|.\0\0\0)", re.DOTALL)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = b"heic heix heim heis hevc hevx hevm hevs mif1 msf1".split()
_READ_AT_ONCE = 64 << 20  # bytes
_STEPS = (8, 4, 2)  # By which a JPEG can be reduced as it is decoded.


class Reduced(NamedTuple):
    """A point p in `pixels` lies at `p * step + origin` in the upright, full-size image."""

    pixels: UInt8Array
    step: int = 1
    origin: tuple[float, float] = (0.0, 0.0)
    full_size: tuple[int, int] | None = None


def read_image(source: ImageSource, *, grey: bool = False) -> UInt8Array:
    """Read the upright, full-size, 8-bit image that points refer to.

    The EXIF orientation is applied, and alpha is dropped. An image deeper than 8 bits is stretched
    so that its own range fills the 8 bits, leaving out outliers such as hot pixels and burnt-in
    labels. Of a file with several pages or frames, the first is read. A DICOM file is shown through
    its own window, with its own polarity.

    Parameters
    ----------
    source : path, bytes, PIL image or array
        A file, its contents, or pixels: (h, w), (h, w, 3) RGB or (h, w, 4) RGBA, of any number
        type.
    grey : bool
        Whether to convert colour to grey.

    Returns
    -------
    pixels : (h, w) or (h, w, 3) array of uint8
        Grey or RGB. An array that needs no change is returned itself, and is not copied.

    Raises
    ------
    ImageError
        If the file is missing, damaged, too large or not an image, if its format needs an extra
        that is not installed, or if the array has another shape.

    Examples
    --------
    >>> lineament.read_image("photo.jpg").shape
    (512, 512, 3)
    >>> lineament.read_image(np.array([[3000, 3100, 3255]], np.uint16)).tolist()
    [[0, 100, 255]]
    """
    pixels = as_pixels(source, grey=grey)
    if grey:
        pixels = to_grey(pixels)
    elif pixels.ndim == 3 and pixels.shape[2] == 4:
        pixels = pixels[..., :3]
    return np.require(pixels, requirements=["C_CONTIGUOUS", "WRITEABLE"])


def as_pixels(source: ImageSource, *, grey: bool = True) -> UInt8Array:
    """Like `read_image`, but an 8-bit array passes through as it is, with any colour and alpha."""
    if isinstance(source, np.ndarray):
        return eight_bit(source)
    with opened(source) as still:
        return still.pixels(grey)


def read_reduced(source: ImageSource, longest: float, most_step: int = 8) -> Reduced:
    """In grey. A JPEG, which is faster so, is reduced while its longer side keeps `longest`."""
    if isinstance(source, np.ndarray | Image.Image):
        return Reduced(as_pixels(source))
    with _explained(source), _file_of(source, at_once=True) as file:
        # Pillow's own reading of the header would add a fifth to a small photo's time.
        data = file.getvalue() if isinstance(file, io.BytesIO) else b""
        if layout := jpeg_layout(data):
            require_pixels(*layout.size)
            step = _step_for(layout, longest, most_step)
            if (pixels := jpeg.luma(data, layout.size, step)) is not None:
                return _placed(upright(pixels, layout.orientation), layout, step)
        with _identified(file) as still:
            if not (isinstance(still, PillowStill) and isinstance(still.image, jpeg.JpegFile)):
                return Reduced(still.pixels(grey=True))
            layout = still.layout()
            step = _step_for(layout, longest, most_step)
            still.image.draft("L", (layout.size[0] // step, layout.size[1] // step))
            return _placed(still.pixels(grey=True), layout, step)


def _step_for(layout: Layout, longest: float, most_step: int) -> int:
    shorter, longer = sorted(layout.size)
    for step in _STEPS:
        if step <= most_step and longer / step >= longest and shorter >= 8 * step:
            return step
    return 1


def _placed(pixels: UInt8Array, layout: Layout, step: int) -> Reduced:
    full = layout.upright_size
    if pixels.shape[::-1] == full:
        return Reduced(pixels)
    # The last block is partly padding, and a flip brings that to the front.
    x, y = (
        (step - 1) / 2 + (side - step * reduced if flipped else 0)
        for flipped, side, reduced in zip(layout.flips, full, pixels.shape[::-1], strict=True)
    )
    return Reduced(pixels, step, (x, y), full)


def stored_layout(source: ImageSource) -> Layout:
    """The size and orientation of the stored pixels, without decoding them."""
    if isinstance(source, np.ndarray):
        height, width = eight_bit(source).shape[:2]
        return Layout((width, height))
    layout = plain_layout(source) if isinstance(source, str | os.PathLike) else None
    if layout is not None and layout.size[0] * layout.size[1] <= MOST_PIXELS:
        return layout
    with opened(source) as still:
        return still.layout()


def image_size(source: ImageSource) -> tuple[int, int]:
    """The upright image's width and height, without decoding it."""
    return stored_layout(source).upright_size


def pixel_spacing(path: str | os.PathLike[str]) -> tuple[float, float] | None:
    """A pixel's width and height in millimetres, if it is a readable DICOM file that gives them."""
    if (suffix := suffix_of(os.fspath(path))) in SUFFIXES and suffix not in _DICOM_SUFFIXES:
        return None
    try:
        with opened(path) as still:
            return still.spacing() if isinstance(still, DicomStill) else None
    except ImageError:
        return None


def page_count(source: ImageSource) -> int:
    """How many pages or frames a file has, or 1 if it cannot be read. A JPEG is not opened."""
    if isinstance(source, np.ndarray | Image.Image):
        return 1
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if name.lower().endswith(_JPEG_SUFFIXES) or not Path(name).is_file():
            return 1
    try:
        with opened(source) as still:
            return still.page_count()
    except ImageError:
        return 1


@contextmanager
def opened(source: object) -> Iterator[Still]:
    """Whatever goes wrong while the image is open becomes an error that names it."""
    with _explained(source):
        if isinstance(source, Image.Image):
            yield PillowStill(source)
        else:
            with _file_of(source, at_once=False) as file, _identified(file) as still:
                yield still


@contextmanager
def _explained(source: object) -> Iterator[None]:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"
    try:
        yield
    except UnidentifiedImageError:
        cause = "it is not in a known image format"
        if suffix_of(name) in VIDEO_SUFFIXES:
            cause += "; for a video, use `lineament track` or `lineament.Video`"
        raise ImageError(f"cannot read {name}: {cause}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ImageError(f"cannot read {name}: it is damaged") from error
    except Exception as error:  # A damaged file can make a decoder raise anything.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ImageError(f"cannot read {name}: {cause}") from None


def _file_of(source: object, *, at_once: bool) -> IO[bytes]:
    """Each call into the system hands the GIL over, so threads do better with one large read."""
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"expected a path, bytes, PIL image or array, got {type(source).__name__}")
    file = io.FileIO(source)
    if not at_once or not 0 < (size := os.fstat(file.fileno()).st_size) <= _READ_AT_ONCE:
        return io.BufferedReader(file)
    with file:
        return io.BytesIO(file.read(size))


@contextmanager
def _identified(file: IO[bytes]) -> Iterator[Still]:
    if not (start := file.read(_DICOM_MARK.stop)):
        raise ValueError("it is empty")
    file.seek(0)
    if _is_dicom(start):  # Its preamble may pass for a TIFF's header.
        dicom = DicomStill(file)
        require_pixels(*dicom.layout().size)
        yield dicom
        return
    if start.startswith(_TIFF_SIGNATURES):
        from lineament.images.tiff import TiffStill

        with closing(TiffStill(file)) as tiff:
            require_pixels(*tiff.layout().size)
            yield tiff
        return
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS and b"avif" not in start[:32]:
        with missing_extra("heic", "HEIC"):
            from pillow_heif import register_heif_opener
        register_heif_opener()
    with jpeg.JpegFile(file) if start.startswith(jpeg.SIGNATURE) else Image.open(file) as image:
        if image.format == "EPS":  # Decoding it would run the program in it.
            raise UnidentifiedImageError
        require_pixels(*image.size)
        yield PillowStill(image, file)


def _is_dicom(start: bytes) -> bool:
    return start[_DICOM_MARK] == b"DICM" or _BARE_DICOM.match(start) is not None


def images_in(folder: Path, *, recursive: bool = False) -> list[Path]:
    return list(map(Path, walk_images(str(folder), recursive=recursive)))


class _ImageEndings(frozenset[str]):
    """With what `suffix_of` gives for the names of many DICOM files: IM0001, or 1.2.840.113."""

    def __contains__(self, suffix: object) -> bool:
        is_none = isinstance(suffix, str) and (suffix[:1] != "." or suffix[1:].isdecimal())
        return is_none or suffix in SUFFIXES


def has_image_ending(name: str) -> bool:
    return suffix_of(name) in SUFFIXES


def is_image_file(path: str) -> bool:
    """By its ending, or if it has none by whether it is a DICOM file other than a disc's index."""
    if has_image_ending(path):
        return True
    name = os.path.basename(path)  # noqa: PTH119  Speed.
    if suffix_of(name) not in _ImageEndings() or name.upper() == "DICOMDIR":
        return False
    if not os.path.isfile(path):  # noqa: PTH113  A pipe would never answer.
        return False
    try:
        with io.FileIO(path) as file:
            return _is_dicom(file.read(_DICOM_MARK.stop))
    except OSError:
        return False


def walk_images(
    folder: str, *, recursive: bool = True, passed_over: Callable[[str], object] = lambda path: None
) -> Iterator[str]:
    """As `walk`, for all that `is_image_file`."""
    for path in walk(folder, _ImageEndings(), recursive=recursive, passed_over=passed_over):
        if is_image_file(path):
            yield path
        else:
            passed_over(path)
