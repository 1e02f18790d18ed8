"""Left and right specimens. A model knows one, and meets the other in the mirrored image."""

import math
from collections.abc import Callable

import numpy as np

from lineament.core.arrays import Float64Array, UInt8Array
from lineament.core.geometry import align
from lineament.core.warping import mirrored
from lineament.fitting.calibration import CONFIDENT, LOST
from lineament.fitting.cascade import Outcome

# "none": a mirror image cannot be told apart, or is no other kind of thing, and is never sought.
# "one": training showed one side, so the other is sought only in doubt. "mixed": it showed both.
HANDEDNESS = ("none", "one", "mixed")
CLEARLY_BETTER = 3.0  # log odds
_DECISIVE = 3.0  # Times as far from one side's shape as from the other's.


def is_mirrored(points: Float64Array, mean: Float64Array) -> bool | None:
    """Whether `points` are plainly the mirror image of `mean`, or plainly not. Otherwise None."""
    own, other = distances_from_sides(points, mean)
    if np.isfinite(points[:, 0]).sum() < 3 or max(own, other) <= _DECISIVE * min(own, other):
        return None
    return other < own


def distances_from_sides(points: Float64Array, mean: Float64Array) -> tuple[float, float]:
    """How far `points` lie from the aligned `mean`, and from its aligned mirror image."""
    own, other = (align(mean * (sign, 1), points) - points for sign in (1, -1))
    return math.sqrt(np.nansum(np.square(own))), math.sqrt(np.nansum(np.square(other)))


def reflected(points: Float64Array, width: int) -> Float64Array:
    """In the mirror of an image of that `width`. The points keep their order."""
    return points * (-1, 1) + (width - 1, 0)


def reflected_outcome(outcome: Outcome, width: int) -> Outcome:
    return outcome._replace(
        points=reflected(outcome.points, width),
        covariance=outcome.covariance * [[1, -1], [-1, 1]],
        mirrored=not outcome.mirrored,
    )


def in_mirror(
    search: Callable[[UInt8Array, Float64Array | None], Outcome],
    image: UInt8Array,
    pins: Float64Array | None,
) -> Outcome:
    """What `search` makes of the mirrored image and pins, in the terms of the image itself."""
    width = image.shape[1]
    outcome = search(mirrored(image), None if pins is None else reflected(pins, width))
    outcome = reflected_outcome(outcome, width)
    if pins is None:
        return outcome
    return outcome._replace(points=np.where(np.isnan(pins), outcome.points, pins))


def is_worth_mirroring(handedness: str, best: Outcome) -> bool:
    return handedness == "mixed" or (handedness == "one" and best.confidence < CONFIDENT)


def mirror_wins(handedness: str, own: Outcome, other: Outcome) -> bool:
    if handedness == "mixed":
        return other.logit > own.logit
    return other.confidence >= LOST and other.logit > own.logit + CLEARLY_BETTER
