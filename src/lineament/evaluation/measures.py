"""Measures of landmark error (thesis 6.2). Each is a mean distance over a length, in percent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array
from lineament.errors import LineamentError
from lineament.geometry import size_of
from lineament.schemes import Scheme
from lineament.schemes.conversion import conversion, convert
from lineament.schemes.faces import IBUG68, ME17


class Measure(NamedTuple):
    """What is scored, and against what length.

    Attributes:
        scheme: Both shapes are converted to this. None keeps the labels' own scheme.
        length: Of one true shape in that scheme.
        failure: Errors above this count as failures.
    """

    name: str
    description: str
    scheme: Scheme | None
    length: Callable[[Array], float]
    failure: float

    def check(self, source: Scheme, labels: Scheme) -> None:
        """Refuse, before any work, a model or labels that can never give the scored points."""
        scored = self.scheme or labels
        for owner, scheme in (("model", source), ("data", labels)):
            if scheme != scored and not conversion(scheme, scored).any(axis=1).all():
                raise LineamentError(
                    f"the {owner}'s scheme, {scheme.name}, lacks some of the points that "
                    f"{self.name} scores: choose another measure from {', '.join(MEASURES)}"
                )

    def point_errors(self, found: Array, source: Scheme, truth: Array, labels: Scheme) -> Array:
        """(n,) errors: NaN where the label is missing, infinite where only the fit's point is."""
        scheme = self.scheme or labels
        found, truth = convert(found, source, scheme), convert(truth, labels, scheme)
        distances = np.linalg.norm(np.where(np.isnan(found), np.inf, found) - truth, axis=1)
        length = self.length(truth)
        errors: Array = 100 * distances / (length if length > 0 else np.nan)
        return errors


def _between(scheme: Scheme, part: str) -> Callable[[Array], float]:
    right, left = (scheme.index(f"{side}_{part}") for side in ("right", "left"))
    return lambda truth: float(np.linalg.norm(truth[right] - truth[left]))


MEASURES = {
    measure.name: measure
    for measure in (
        Measure(
            "me17",
            "17 inner points, % of the distance between the pupils",
            ME17,
            _between(ME17, "pupil"),
            10,
        ),
        Measure(
            "ec68",
            "68 points, % of the distance between the outer eye corners",
            IBUG68,
            _between(IBUG68, "eye_outer"),
            8,
        ),
        Measure(
            "size", "all points, % of the mean of the shape's width and height", None, size_of, 5
        ),
    )
}


def get_measure(name: str | None, labels: Scheme) -> Measure:
    """By name, or else the usual one for the labels' scheme."""
    if name is None:
        name = "ec68" if labels == IBUG68 else "me17" if labels.has(*ME17.points) else "size"
    if name.lower() not in MEASURES:
        raise LineamentError(f"unknown measure {name!r}: choose from {', '.join(MEASURES)}")
    return MEASURES[name.lower()]
