"""What a part network learns from: some cells of each view, and where the points lie from them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lineament.core.arrays import Array, Float32Array, Float64Array, Int64Array

_AXES = (64, 48, 40, 24, 192)  # Kept of each level. The last is the backbone's.
_NEAR = 1.2  # cells: the spread of the rows that are drawn on a point,
_AROUND = 3.5  # and of those around it.
_FAR = 99.0  # cells: the offset to a point that is missing.
_ROWS_A_VIEW = 300


class Rows(NamedTuple):
    """Cells' (rows, length) `features`, and their (rows, 2, n) `offsets` to the nearest points."""

    features: Array
    offsets: Array
    folds: Int64Array


def joined(parts: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def chosen_cells(
    grid: tuple[int, ...], shapes: Float64Array, whole: bool, rng: Generator
) -> Int64Array:
    """(rows, 2) x and y: most on and around the points, and for a whole image some anywhere."""
    last = np.array(grid[1::-1]) - 1
    points = shapes[~np.isnan(shapes[..., 0])]
    anywhere = rng.integers(0, last + 1, (_ROWS_A_VIEW // (3 if whole else 10), 2))
    if not len(points):
        return anywhere
    count = min(_ROWS_A_VIEW, 30 * len(points))
    spreads = rng.choice([_NEAR, _NEAR, _AROUND], (count, 1))
    near = np.resize(rng.permutation(points), (count, 2)) + rng.normal(size=(count, 2)) * spreads
    return np.vstack([np.rint(near).clip(0, last).astype(int), anywhere])


def offsets_from(cells: Int64Array, shapes: Float64Array) -> Float32Array:
    """(rows, 2, n) to each point, of whichever of the (m, n, 2) `shapes` has it nearest."""
    offsets = np.nan_to_num(shapes[:, None] - cells[:, None], nan=_FAR)
    nearest = np.square(offsets).sum(axis=3, keepdims=True).argmin(axis=0, keepdims=True)
    chosen: Float64Array = np.take_along_axis(offsets, nearest, axis=0)[0]
    return chosen.swapaxes(1, 2).astype(np.float32)


def principal_projections(
    views: list[tuple[list[Float32Array], Float64Array]], whole: bool, seed: int
) -> tuple[Float32Array, ...]:
    """Each level's principal axes at such cells as are learnt from, partly whitened."""
    rng = np.random.default_rng(seed)
    chosen = [chosen_cells(levels[0].shape, shapes, whole, rng) for levels, shapes in views]
    projections = []
    for number, axes in enumerate(_AXES[: len(views[0][0])]):
        samples = []
        for (levels, _), cells in zip(views, chosen, strict=True):
            x, y = (cells * levels[number].shape[1::-1] // levels[0].shape[1::-1]).T
            samples.append(levels[number][y, x].reshape(len(cells), -1))
        rows = np.concatenate(samples)
        mean = rows.mean(axis=0)
        rows -= mean
        variances, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
        variances = np.maximum(variances[-axes:], 0)
        gains = (variances + 1e-6) ** -0.35
        gains /= math.sqrt(np.mean(variances * gains**2)) + 1e-3
        matrix = vectors[:, -axes:] * gains
        projections.append(np.vstack([matrix, -mean @ matrix]))
    return tuple(projections)
