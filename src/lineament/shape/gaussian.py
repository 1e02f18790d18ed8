"""The Gaussian shape update: conditioning in point space, in gain form."""

import math
from dataclasses import dataclass

import numpy as np

from lineament.arrays import Array, freeze, require
from lineament.jit import kernel
from lineament.shape.estimate import Estimate


def condition(mean: Array, covariance: Array, pins: Array) -> Estimate:
    """The Gaussian over (n, 2) points, with (2n, 2n) `covariance`, given the pinned points."""
    count = len(mean)
    known = np.flatnonzero(~np.isnan(pins.ravel()))
    cross = covariance[known]
    gain = np.linalg.solve(cross[:, known], cross)
    points = mean + ((pins - mean).ravel()[known] @ gain).reshape(count, 2)
    explained = np.einsum("kia,kib->iab", gain.reshape(-1, count, 2), cross.reshape(-1, count, 2))
    index = np.arange(count)
    remaining = covariance.reshape(count, 2, count, 2)[index, :, index] - explained
    remaining[known[::2] // 2] = 0
    return Estimate(points, remaining)


@dataclass(frozen=True, eq=False)
class FixedSpread:
    """Gives an unweighted estimate the (n, 2, 2) covariance of its errors on objects set aside."""

    covariance: Array

    def __post_init__(self) -> None:
        freeze(self, "covariance", np.float64, None, 2, 2)
        require((np.linalg.eigvalsh(self.covariance) > 0).all(), "a spread must be positive")

    @property
    def point_count(self) -> int:
        return len(self.covariance)

    def apply(self, estimate: Estimate, pins: Array | None) -> Estimate:
        return Estimate(estimate.points, self.covariance.copy())


@dataclass(frozen=True, eq=False)
class ResidualPrior:
    """A prior centred on the estimate, shaped by its errors on objects set aside from training.

    With no pins the points pass unchanged, so nothing is lost to a projection. A pin moves each
    other point as far as their errors go together.

    Attributes:
        correlation: (2n, 2n), of those errors, each whitened by its point's own covariance. So a
            doubtful point follows a pin further than a sure one does.
    """

    correlation: Array

    def __post_init__(self) -> None:
        freeze(self, "correlation", np.float32, len(self.correlation), len(self.correlation))
        require(len(self.correlation) % 2 == 0, "a residual prior needs two rows a point")
        require(
            (self.correlation.diagonal() > 0).all(), "a residual prior needs positive variances"
        )

    @property
    def point_count(self) -> int:
        return len(self.correlation) // 2

    def apply(self, estimate: Estimate, pins: Array | None) -> Estimate:
        if pins is None:
            return estimate
        return condition(estimate.points, _coloured(estimate.covariance, self.correlation), pins)


def whiten(errors: Array, covariances: Array) -> Array:
    """(..., 2) errors in units of their (..., 2, 2) covariances, as `ResidualPrior` takes them."""
    values, vectors = np.linalg.eigh(covariances)
    along = np.einsum("...ab,...a->...b", vectors, errors) / np.sqrt(values)
    whitened: Array = np.einsum("...ab,...b->...a", vectors, along)
    return whitened


@kernel
def _root(covariance: Array, i: int) -> tuple[float, float, float]:
    """The symmetric square root (xx, xy, yy), which unlike Cholesky's favours neither axis."""
    xx, xy, yy = covariance[i, 0, 0], covariance[i, 0, 1], covariance[i, 1, 1]
    area = math.sqrt(max(xx * yy - xy * xy, 0.0))
    scale = 1 / math.sqrt(xx + yy + 2 * area)
    return (xx + area) * scale, xy * scale, (yy + area) * scale


@kernel
def _coloured(covariance: Array, correlation: Array) -> Array:
    """Each 2×2 block of `correlation`, between the roots of its two points' covariances."""
    count = len(covariance)
    roots, joint = np.empty((count, 3)), np.empty((2 * count, 2 * count))
    for i in range(count):
        roots[i, 0], roots[i, 1], roots[i, 2] = _root(covariance, i)
    for i in range(count):
        for j in range(count):
            for row in range(2):
                upper, lower = roots[i, row], roots[i, row + 1]
                a = upper * correlation[2 * i, 2 * j] + lower * correlation[2 * i + 1, 2 * j]
                b = (
                    upper * correlation[2 * i, 2 * j + 1]
                    + lower * correlation[2 * i + 1, 2 * j + 1]
                )
                joint[2 * i + row, 2 * j] = a * roots[j, 0] + b * roots[j, 1]
                joint[2 * i + row, 2 * j + 1] = a * roots[j, 1] + b * roots[j, 2]
    return joint
