"""Where the eyes look: each iris lies on a ball, which is fixed in the head behind the corners.

This is the two-sphere model of Ishikawa et al., "Passive Driver Gaze Tracking with Active
Appearance Models" (2004), with one eyeball for everybody.
"""

import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Float64Array, freeze, require
from lineament.eyes.eyes import INNER, OUTER, SHUT, Eyes

_STEEPEST = math.sin(math.radians(80))
# In iris radii. Pupils that lie inward of the usual place cancel only if both eyes count alike, so
# one counts for less only when its error is larger than this.
_LOPSIDED = 0.3


class Gaze(NamedTuple):
    """The direction in which both eyes look, in degrees. Both angles are NaN if the eyes are shut.

    `Fit.gaze` is relative to the camera, as OpenFace's gaze angles are: it is zero for someone who
    looks into the lens, however the head is turned. `Fit.gaze_in_head` is zero for someone who
    looks straight ahead.

    Attributes
    ----------
    yaw : float
        Positive towards the image's right; or, in the head, towards the subject's left.
    pitch : float
        Positive upwards.

    Examples
    --------
    >>> yaw, pitch = lineament.find("photo.jpg")[0].gaze
    >>> abs(yaw) < 10 and abs(pitch) < 10
    True
    """

    yaw: float
    pitch: float


@dataclass(frozen=True, eq=False)
class Eyeball:
    """The ball on which an iris moves, measured in the iris's radii.

    Attributes:
        centre: From the midpoint of the eye's corners: towards the nose, down, and into the head.
        spread: The standard deviation of that, from one person to another.
        narrowing: See `narrowed`.
        roaming: The standard deviation of the gaze's unit vector about straight ahead.
    """

    radius: float
    centre: Float64Array
    spread: Float64Array
    narrowing: float = 0.0
    roaming: float = math.radians(20)

    def __post_init__(self) -> None:
        require(self.radius > 0, "an eyeball needs a radius")
        require(0 <= self.narrowing < 1, "an eyeball's narrowing must be from 0 to 1")
        freeze(self, "centre", np.float64, 3)
        freeze(self, "spread", np.float64, 3)

    def narrowed(self, rotation: Float64Array) -> float:
        """The share of its true radius at which an iris is read, in a head that is turned so."""
        return 1 - self.narrowing * (1 - abs(float(rotation[2, 2])))

    def direction(self, eyes: Eyes, rotation: Float64Array) -> Float64Array:
        """The unit vector of the gaze, or NaN. `rotation` takes the head's axes to the camera's.

        Both have x to the image's right, y down, and z away from the camera. Places in the image
        are complex numbers here, since NumPy is slow with so few.
        """
        is_open = [chance < SHUT for chance in eyes.shut.tolist()]
        if not any(is_open):
            return np.full(3, np.nan)
        iris = sum(eyes.iris_radii.tolist()) / 2 / self.narrowed(rotation)
        variances = [(error / iris) ** 2 for error in eyes.pupil_errors.tolist()]
        trusts = [seen / (v + _LOPSIDED**2) for seen, v in zip(is_open, variances, strict=True)]
        right = trusts[0] / sum(trusts)
        left = 1 - right
        axes = across, down, back = [complex(x, y) for x, y, _ in rotation.T.tolist()]
        inward, lower, deeper = self.centre.tolist()
        centre = (right - left) * inward * across + lower * down + deeper * back
        offsets = from_corners(eyes)
        seen = ((right * offsets[0] + left * offsets[1]) / iris - centre) / self.radius

        # The MAP update. Behind dark glasses, or in profile, it falls back on straight ahead.
        misread = math.sqrt(right**2 * variances[0] + left**2 * variances[1])
        errors = [misread, misread * 1j, *map(operator.mul, self.spread.tolist(), axes)]
        glances = [self.roaming * across, self.roaming * down]
        pull = _divided(seen + back, glances + [error / self.radius for error in errors])
        sight = sum(glance * (glance.conjugate() * pull).real for glance in glances) - back
        sight *= _STEEPEST / max(abs(sight), _STEEPEST)
        return np.array([sight.real, sight.imag, -math.sqrt(1 - abs(sight) ** 2)])


def _divided(vector: complex, causes: list[complex]) -> complex:
    """By the covariance of a sum of independent causes, each given as its standard deviation."""
    size = sum(abs(cause) ** 2 for cause in causes)
    skew = sum(cause * cause for cause in causes)
    return 2 * (size * vector - skew * vector.conjugate()) / (size**2 - abs(skew) ** 2 + 1e-30)


def from_corners(eyes: Eyes) -> list[complex]:
    """From the midpoint of each eye's corners to its pupil."""
    return [
        complex(*pupil) - (complex(*lids[OUTER]) + complex(*lids[INNER])) / 2
        for pupil, lids in zip(eyes.pupils.tolist(), eyes.lids.tolist(), strict=True)
    ]


def gaze_along(direction: Float64Array) -> Gaze:
    """The angles of a `Pose` whose face points along this unit vector."""
    x, y, z = direction.tolist()
    return Gaze(math.degrees(math.atan2(x, math.hypot(y, z))), math.degrees(math.atan2(-y, -z)))
