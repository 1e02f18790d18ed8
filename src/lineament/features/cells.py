"""A dense descriptor of every cell of a picture: what lies there, and ever further around it.

Like a hypercolumn (Hariharan et al. 2015), it joins each level of a pyramid at the finest one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lineament.core.arrays import Array, Float32Array, Int64Array, require
from lineament.core.filters import resized
from lineament.core.resampling import halve, to_grey
from lineament.core.simd import LANES
from lineament.features.backbone import Backbone
from lineament.features.dense_hog import CELL, dense_hog

LEVELS = 4
SIDE_STEP = CELL << (LEVELS - 1)  # A picture's sides are multiples of this, and at least twice it.
_WINDOW = 5  # cells
_WINDOW_LENGTH = _WINDOW * _WINDOW * (LANES + 1)
_GREY_GAIN = 0.25  # Makes the grey level vary about as much as a few orientations do.
_FLAT = 8.0  # Grey levels of spread under which a picture is not brought up to full contrast.


@dataclass(frozen=True, eq=False)
class CellFeatures:
    """Each of `raw_levels`, reduced by principal components.

    Attributes:
        projections: A (length + 1, axes) matrix for each level, whose last row is the offset.
    """

    projections: tuple[Float32Array, ...]
    backbone: Backbone | None = None

    def __post_init__(self) -> None:
        lengths = [_WINDOW_LENGTH] * LEVELS + ([self.backbone.length] if self.backbone else [])
        shapes = [matrix.shape[:-1] for matrix in self.projections]
        require(shapes == [(length + 1,) for length in lengths], "a projection is for other cells")
        matrices = tuple(np.array(matrix, np.float32) for matrix in self.projections)
        for matrix in matrices:
            require(matrix.size and np.isfinite(matrix).all(), "a projection is not finite")
            matrix.flags.writeable = False
        object.__setattr__(self, "projections", matrices)

    @property
    def length(self) -> int:
        return sum(matrix.shape[1] for matrix in self.projections)

    def describe(self, pixels: Array) -> Float32Array:
        """(rows, columns, length) for a grey or RGB picture."""
        return self.joined(raw_levels(pixels, self.backbone))

    def joined(self, levels: list[Float32Array]) -> Float32Array:
        rows, columns = levels[0].shape[:2]
        reduced = map(_projected, levels, self.projections)
        return np.concatenate([resized(level, (columns, rows)) for level in reduced], axis=2)


class SparseCells:
    """Stands in for what `CellFeatures.joined` gives, and works out only the cells asked for."""

    def __init__(self, features: CellFeatures, levels: list[Float32Array]) -> None:
        self._finest = levels[0]
        self._projection = features.projections[0]
        self._coarser = list(map(_projected, levels[1:], features.projections[1:]))
        self.shape = (*levels[0].shape[:2], features.length)

    def __getitem__(self, places: tuple[Int64Array, Int64Array]) -> Float32Array:
        """By two arrays of one shape: rows and columns."""
        rows, columns = (index.ravel() for index in places)
        parts = [_projected(self._finest[rows, columns][None], self._projection)[0]]
        for level in self._coarser:
            top, bottom, down = _neighbours(rows, self.shape[0], level.shape[0])
            left, right, across = _neighbours(columns, self.shape[1], level.shape[1])
            upper = level[top, left] * (1 - across) + level[top, right] * across
            lower = level[bottom, left] * (1 - across) + level[bottom, right] * across
            parts.append(upper * (1 - down) + lower * down)
        return np.hstack(parts).reshape(*places[0].shape, -1)


def _neighbours(
    cells: Int64Array, fine: int, coarse: int
) -> tuple[Int64Array, Int64Array, Float32Array]:
    """Along a side of `fine` or `coarse` cells: the two coarse ones, and the second's weight."""
    places = np.clip((cells + 0.5) * (coarse / fine) - 0.5, 0, coarse - 1)
    before = places.astype(np.int64)
    weights = (places - before).astype(np.float32)
    return before, np.minimum(before + 1, coarse - 1), weights[:, None]


def _projected(level: Float32Array, matrix: Float32Array) -> Float32Array:
    flat: Float32Array = level.reshape(-1, len(matrix) - 1) @ matrix[:-1]
    flat += matrix[-1]
    return flat.reshape(*level.shape[:2], -1)


def raw_levels(pixels: Array, backbone: Backbone | None) -> list[Float32Array]:
    """Windows of HOG and grey level at each halving, and then the backbone's tokens.

    The first two axes of each are its rows and columns. The windows are views, and not copies.
    """
    picture = pixels.astype(np.uint8)
    pyramid = [to_grey(picture)]
    for _ in range(LEVELS + 1):
        pyramid.append(halve(pyramid[-1]))
    middle = np.float32(pyramid[2].mean())
    gain = np.float32(_GREY_GAIN / (pyramid[2].std() + _FLAT))
    levels = []
    for grey, means in zip(pyramid, pyramid[2:], strict=False):
        cells = np.dstack([dense_hog(grey), (means - middle) * gain])
        padded = np.pad(cells, [(_WINDOW // 2,) * 2] * 2 + [(0, 0)], "edge")
        levels.append(sliding_window_view(padded, (_WINDOW, _WINDOW, LANES + 1)))
    return levels if backbone is None else [*levels, backbone.tokens(picture)]
