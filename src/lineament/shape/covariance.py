"""Covariance matrices: estimating them from data with gaps, mending and inverting them."""

import numpy as np

from lineament.core.arrays import Array, BoolArray, Float64Array
from lineament.core.jit import fast_kernel, quick_kernel

_TRIMMING_ATTEMPTS = 60


def pairwise_covariance(rows: Array) -> Float64Array:
    """The covariance of (m, d) `rows` by pairwise deletion (Milborrow, 2016, 3.13.1).

    Each entry comes from the rows in which neither of its two columns is NaN. With gaps, the result
    may have negative eigenvalues.
    """
    present = ~np.isnan(rows)
    means = np.nansum(rows, axis=0) / np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, rows - means, 0)
    counts = present.T.astype(np.float64) @ present
    covariance: Float64Array = centred.T @ centred / np.maximum(counts - 1, 1)
    return covariance


def force_positive_definite(matrix: Array, floor: float = 1e-6) -> Float64Array:
    """A nearby symmetric matrix, or a stack of them, by clipping eigenvalues.

    None is left under `floor` times the largest (Milborrow, 2016, B.4).
    """
    values, vectors = np.linalg.eigh((matrix + matrix.swapaxes(-1, -2)) / 2)
    values = np.maximum(values, np.maximum(floor * values[..., -1:], 1e-12))
    forced: Float64Array = (vectors * values[..., None, :]) @ vectors.swapaxes(-1, -2)
    return forced


@quick_kernel
def inverted(blocks: Float64Array) -> Float64Array:
    """The inverses of (n, 2, 2) symmetric matrices."""
    inverses = np.empty((len(blocks), 2, 2))
    for i in range(len(blocks)):
        xx, xy, yy = blocks[i, 0, 0], blocks[i, 0, 1], blocks[i, 1, 1]
        determinant = max(xx * yy - xy * xy, 1e-300)
        inverses[i, 0, 0] = yy / determinant
        inverses[i, 1, 1] = xx / determinant
        inverses[i, 0, 1] = inverses[i, 1, 0] = -xy / determinant
    return inverses


@fast_kernel
def inverse_of(matrix: Float64Array) -> Float64Array:
    """The inverse of a small positive-definite matrix, which needs no pivoting.

    This is Gauss-Jordan elimination, for LAPACK is slower at this size.
    """
    size = len(matrix)
    inverse = matrix.copy()
    for k in range(size):
        reciprocal = 1 / max(inverse[k, k], 1e-30)
        inverse[k, k] = 1.0
        row = inverse[k] * reciprocal
        for i in range(size):
            factor = inverse[i, k]
            inverse[i, k] = 0.0
            for j in range(size):
                inverse[i, j] -= factor * row[j]
        for j in range(size):
            inverse[k, j] = row[j]
    return inverse


def trim(precision: Array, kept: BoolArray) -> Float64Array:
    """A positive-definite precision matrix that is zero outside the mask `kept`.

    A sparse precision makes the Mahalanobis distance quick. Zeroing entries can leave the matrix
    indefinite, so masking and mending alternate (Milborrow, 2016, Fig. 5.11).
    """
    for attempt in range(_TRIMMING_ATTEMPTS):
        trimmed: Float64Array = precision * kept
        if np.linalg.eigvalsh(trimmed)[0] > 0:
            break
        # A rising floor ends the loop in a few attempts, where a fixed one only creeps toward it.
        precision = force_positive_definite(trimmed, min(1e-3 * 2**attempt, 1))
    return trimmed
