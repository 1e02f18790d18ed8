"""Most of what averaging a face's fit with its mirror image's gains, for a tenth of the time.

The two fits differ in much the same way from frame to frame. So a track measures the difference
only now and then, and in between it moves each fit by half of that.
"""

import math

import numpy as np

from lineament.core.arrays import Float64Array, UInt8Array
from lineament.core.geometry import fit_similarity, size_of
from lineament.fitting.calibration import CONFIDENT
from lineament.fitting.cascade import Outcome
from lineament.fitting.multiview import Submodel
from lineament.fitting.starts import InPose

_EVERY = 0.4  # seconds
_REMEMBERED = 3  # Measurements that the running mean stands for.
# Mean distances between two shapes, as shares of their size.
_MOVED = 0.02  # A face that has moved less is not measured again, which would only add jitter.
_ASTRAY = 0.05  # Two fits that are further apart are not of one face in one pose.


class MirrorCorrection:
    """Of one track. `mirror` searches the mirrored image."""

    def __init__(self, mirror: Submodel) -> None:
        self._mirror = mirror
        self._mean = mirror.starts.mean
        self._offsets = np.zeros(self._mean.shape)  # In the mean shape's frame.
        self._count = 0
        self._checked_at = -math.inf
        self._measured: Float64Array | None = None

    def applied(self, outcome: Outcome, image: UInt8Array, time: float) -> Float64Array:
        """The outcome's points, corrected."""
        points = outcome.points
        to_image = fit_similarity(self._mean, points)[:, :2].T
        if time - self._checked_at >= _EVERY and outcome.confidence >= CONFIDENT:
            self._checked_at = time
            if self._measured is None or _apart(points, self._measured) > _MOVED:
                self._measure(points, to_image, image)
        return points + self._offsets @ to_image

    def _measure(self, points: Float64Array, to_image: Float64Array, image: UInt8Array) -> None:
        self._measured = points
        other = self._mirror.run(image, InPose(points))
        if other.confidence >= CONFIDENT and _apart(points, other.points) < _ASTRAY:
            offsets = (other.points - points) / 2 @ np.linalg.inv(to_image)
            self._count = min(self._count + 1, _REMEMBERED)
            self._offsets += (offsets - self._offsets) / self._count


def _apart(shape: Float64Array, other: Float64Array) -> float:
    return float(np.linalg.norm(shape - other, axis=1).mean()) / size_of(shape)
