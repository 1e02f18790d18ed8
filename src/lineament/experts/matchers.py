"""Matchers: how well a descriptor fits a point (thesis 5.3, 8.7). Each holds a model a point."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lineament.arrays import Array, freeze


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
        apart = descriptors - self.mean[:, None]
        squared: Array = np.einsum("mkd,mkd->mk", apart @ self.precision, apart)
        return squared * np.float32(-1 / self.mean.shape[1])
