"""Fitting each kind of matcher to the examples of each point."""

from collections.abc import Callable

import numpy as np

from lineament.arrays import Array
from lineament.errors import LineamentError
from lineament.experts.mars import Mars
from lineament.experts.matchers import MahalanobisMatcher, Matcher
from lineament.shape.covariance import force_positive_definite, pairwise_covariance
from lineament.training.mars import Examples, fit_mars
from lineament.training.parallel import in_parallel
from lineament.training.settings import AsmSettings

Source = Callable[[int], Examples]  # A point's examples, made when they are needed.


def fit_matcher(
    kind: str, count: int, training: Source, tuning: Source, settings: AsmSettings
) -> Matcher:
    if kind not in _FITTERS:
        raise LineamentError(f"unknown matcher {kind!r}: choose from {', '.join(_FITTERS)}")
    return _FITTERS[kind](range(count), training, tuning, settings)


def _template(examples: Examples) -> tuple[Array, Array]:
    """The mean of the descriptors on the point, and the inverse of their covariance."""
    positives = examples.inputs[examples.targets == 1].astype(np.float64)
    covariance = force_positive_definite(pairwise_covariance(positives), 1e-3)
    return positives.mean(axis=0), np.linalg.inv(covariance)


def _mahalanobis(points: range, training: Source, _: Source, settings: AsmSettings) -> Matcher:
    means, precisions = zip(*in_parallel(lambda i: _template(training(i)), points), strict=True)
    return MahalanobisMatcher(np.array(means), np.array(precisions))


def _mars(points: range, training: Source, tuning: Source, settings: AsmSettings) -> Matcher:
    def fit(i: int) -> Mars:
        return fit_mars(
            training(i), tuning(i), max_terms=settings.max_terms, degree=settings.degree
        )

    return Mars.stack(in_parallel(fit, points))


_FITTERS = {"mahalanobis": _mahalanobis, "mars": _mars}
