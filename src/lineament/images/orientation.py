"""The eight ways in which stored pixels can be turned and mirrored, by their EXIF numbers."""

from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from lineament.core.arrays import Float64Array, UInt8Array

_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Layout(NamedTuple):
    """The width and height of an image as it is stored, and its EXIF orientation."""

    size: tuple[int, int]
    orientation: int = 1

    @property
    def sideways(self) -> bool:
        return self.orientation > 4

    @property
    def flips(self) -> tuple[bool, bool]:
        """Whether the upright x and y run against the stored axes that they come from."""
        return self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.sideways else self.size

    def to_upright(self, points: Float64Array) -> Float64Array:
        """Points on the stored pixels, as points on the upright image."""
        return self._flipped(points[..., ::-1] if self.sideways else points)

    def to_stored(self, points: Float64Array) -> Float64Array:
        flipped = self._flipped(points)
        return flipped[..., ::-1].copy() if self.sideways else flipped

    def _flipped(self, points: Float64Array) -> Float64Array:
        return np.where(self.flips, np.subtract(self.upright_size, 1.0) - points, points)


def known_orientation(tag: object) -> int:
    """Viewers ignore a tag that is not one of the eight."""
    return int(tag) if isinstance(tag, int) and tag in _TRANSPOSITIONS else 1


def orientation_in(exif: bytes) -> int:
    tags = Image.Exif()
    try:
        tags.load(exif)
        return known_orientation(tags.get(ExifTags.Base.Orientation))
    except Exception:  # Viewers show a picture whose EXIF is damaged, as it is stored.
        return 1


def upright_image(image: Image.Image, orientation: int) -> Image.Image:
    return image if orientation == 1 else image.transpose(_TRANSPOSITIONS[orientation])


def upright(pixels: UInt8Array, orientation: int) -> UInt8Array:
    if orientation == 1:
        return pixels
    return np.array(upright_image(Image.fromarray(pixels), orientation))
