"""Matchers: how well a descriptor fits a point (thesis 5.3, 8.7). Each holds a model a point."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from lineament import simd
from lineament.arrays import Array, freeze
from lineament.jit import fast_kernel
from lineament.simd import LANES


@runtime_checkable
class Matcher(Protocol):
    def suits(self, probed: int, length: int) -> bool:
        """Whether it has models for that many points, on descriptors of that length."""

    def score(self, descriptors: Array) -> Array:
        """(m, k) float32 scores of (m, k, length) descriptors. Higher is better."""


@dataclass(frozen=True, eq=False)
class MahalanobisMatcher:
    """The distance from a point's (m, d) `mean` descriptor, under its (m, d, d) `precision`."""

    mean: Array
    precision: Array

    def __post_init__(self) -> None:
        freeze(self, "mean", np.float32, None, None)
        freeze(self, "precision", np.float32, *self.mean.shape, self.mean.shape[1])

    def suits(self, probed: int, length: int) -> bool:
        return self.mean.shape == (probed, length)

    def score(self, descriptors: Array) -> Array:
        return _mahalanobis(descriptors, self.mean, self.precision)


@fast_kernel
def _mahalanobis(descriptors: Array, mean: Array, precision: Array) -> Array:
    """Minus the squared distances, for each element. Candidates lie along the vectors' lanes."""
    count, candidates, length = descriptors.shape
    scores = np.empty((count, candidates), np.float32)
    apart, sums = np.zeros(length * LANES, np.float32), np.empty(LANES, np.float32)
    for m in range(count):
        for first in range(0, candidates, LANES):
            lanes = min(LANES, candidates - first)
            for lane in range(lanes):
                for d in range(length):
                    apart[d * LANES + lane] = descriptors[m, first + lane, d] - mean[m, d]
            total = simd.splat(0)
            for d in range(length):
                row = simd.splat(0)
                for e in range(length):
                    weight = simd.splat(precision[m, d, e])
                    row = simd.multiply_add(weight, simd.load(apart, e * LANES), row)
                total = simd.multiply_add(row, simd.load(apart, d * LANES), total)
            simd.store(sums, 0, total)
            for lane in range(lanes):
                scores[m, first + lane] = -sums[lane] / length
    return scores
