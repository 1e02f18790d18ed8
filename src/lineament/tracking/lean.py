"""How a model's fits lean to one side, which a mirror shows and a track has time to learn."""

import numpy as np

from lineament.arrays import Array
from lineament.geometry import fit_similarity, scale_of

_EVERY = 8  # frames
_NEWEST = 0.35  # The share of the newest look in the mirror.
_EASING = 0.15  # A frame's step toward what has been learnt, so that no look makes a jolt.
_MOST = 0.02  # Of the size. A larger difference is a failed fit, and not a lean.


class Lean:
    """Offsets are kept as they are on the mean shape, so that they turn with the object."""

    def __init__(self, mean: Array) -> None:
        self._mean, self._frames, self._looks = mean, 0, 0
        self._learnt, self._applied = np.zeros_like(mean), np.zeros_like(mean)

    @property
    def due(self) -> bool:
        return self._frames % _EVERY == 1

    def learn(self, points: Array, mirrored: Array) -> None:
        turn = fit_similarity(self._mean, points)
        offsets = (mirrored - points) @ turn[:, :2] / (2 * scale_of(turn) ** 2)
        self._looks += 1
        self._learnt += (offsets.clip(-_MOST, _MOST) - self._learnt) * max(1 / self._looks, _NEWEST)

    def offsets(self, points: Array) -> Array:
        """What to add to this frame's `points`."""
        self._frames += 1
        self._applied += (self._learnt - self._applied) * _EASING
        offsets: Array = self._applied @ fit_similarity(self._mean, points)[:, :2].T
        return offsets
