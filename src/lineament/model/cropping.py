"""Cutting a square picture of one object out of its image."""

import math

import numpy as np

from lineament.core.arrays import Float64Array, UInt8Array
from lineament.core.errors import LineamentError
from lineament.core.filters import resized
from lineament.core.geometry import bounding_box, scale_of, similarity
from lineament.core.warping import Border, warp_affine
from lineament.head.templates import TEMPLATES

_USUAL_SIZE = 256  # px
_LARGEST_SIZE = 8192  # px
_BORDERS: dict[str | None, Border] = {None: "edge", "arcface": 0, "ffhq": "reflect"}


def checked_size(size: int | None, margin: float, template: str | None) -> int:
    """The side of the crop that these arguments ask for."""
    if template is not None and template not in TEMPLATES:
        raise LineamentError(f"unknown template {template!r}: choose from {', '.join(TEMPLATES)}")
    if size is None:
        size = _USUAL_SIZE if template is None else TEMPLATES[template]
    is_whole = isinstance(size, int | np.integer)
    if not (is_whole and 0 < size <= _LARGEST_SIZE and -0.5 < margin < math.inf):
        raise LineamentError(
            f"a crop needs a whole size from 1 to {_LARGEST_SIZE} and a margin above -0.5"
        )
    return size


def upright_transform(points: Float64Array, roll: float, size: int, margin: float) -> Float64Array:
    """(2, 3), from the image to a crop that is centred on the points, with the roll taken out."""
    upright = similarity(degrees=-roll)
    x0, y0, x1, y1 = bounding_box(points @ upright[:, :2].T)
    if not math.isfinite(x1 - x0):
        raise LineamentError("a crop needs a fit with some points")
    upright[:, 2] = -(x0 + x1) / 2, -(y0 + y1) / 2
    matrix: Float64Array = upright * size / ((1 + 2 * margin) * max(x1 - x0, y1 - y0, 1e-3))
    matrix[:, 2] += (size - 1) / 2
    return matrix


def cropped(image: UInt8Array, matrix: Float64Array, size: int, template: str | None) -> UInt8Array:
    """Warped at about the image's own resolution and then reduced by area, so as not to alias."""
    zoom = min(math.ceil(1 / scale_of(matrix)), _LARGEST_SIZE // size)
    matrix = matrix * zoom
    matrix[:, 2] += (zoom - 1) / 2
    crop = warp_affine(image, matrix, (size * zoom, size * zoom), border=_BORDERS[template])
    return crop if zoom == 1 else resized(crop, (size, size), "area")
