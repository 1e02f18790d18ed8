"""Learning, from tries on photos that were held out, how far to believe a stage."""

import math

import numpy as np

from lineament.core.arrays import BoolArray, Float64Array
from lineament.fitting.calibration import CHI_SQUARE_90, Calibration
from lineament.shape.conditioning import whiten
from lineament.training.linear_models import logistic

_GAINS = np.linspace(0, 1, 11)
# A point with no trace is absent, even one that never was. These keep that in its regression.
_ASSUMED_STRENGTHS = np.array([-8.0, -7.0, 2.0])
_EMPHASIS = 20  # `logistic` is penalised for thousands of rows, and here there are dozens.
_SURE = 5.0  # The logit of presence at a usual object.
_FAILED = 0.05  # Of the size; or three times the usual error, if that is more.


def best_gains(
    errors: Float64Array, moves: Float64Array, images: int, hunch: float
) -> Float64Array:
    """(n,) how much of the (m, n, 2) `moves` best cancels the `errors`.

    Each point's own record counts as much as that of all together. With few different `images`, a
    stage that seems useless may only be unlucky, so the gains shrink toward the `hunch`.
    """
    left = np.linalg.norm(errors + _GAINS[:, None, None, None] * moves, axis=3)
    own = np.nansum(left, axis=1)
    gains = _GAINS[np.argmin(own + own.mean(axis=1, keepdims=True), axis=0)]
    trust = max(images - 2, 0) / (images + 1)
    shrunk: Float64Array = hunch + trust * (gains - hunch)
    return shrunk


def in_view_lines(strengths: Float64Array, labelled: BoolArray) -> Float64Array:
    """(n, 2) from each point's (m, n) `strengths` to the logit that it has a label."""
    lines = []
    for own, has in zip(strengths.T, labelled.T, strict=True):
        evidence = np.append(own, _ASSUMED_STRENGTHS).repeat(_EMPHASIS)
        outcomes = np.append(has, _ASSUMED_STRENGTHS > 0).repeat(_EMPHASIS)
        lines.append(logistic(evidence[:, None], outcomes))
    return np.array(lines)


def search_calibration(
    evidence: Float64Array,
    without_object: Float64Array,
    errors: Float64Array,
    covariances: Float64Array,
    sizes: Float64Array,
) -> Calibration:
    """From m tries of one stage, and the (m, 5) evidence of the same with the object taken out."""
    absent = float(np.median(without_object[:, 0]))
    gap = max(float(np.median(evidence[:, 0])) - absent, 2.0)
    slope = _SURE / (0.6 * gap)
    weights = np.zeros((3, evidence.shape[1] + 1))
    weights[0, [0, -1]] = slope, -slope * (absent + 0.4 * gap)
    relative = np.nanmean(np.linalg.norm(errors, axis=2), axis=1) / sizes
    failures = (relative > max(3 * np.median(relative), _FAILED)).sum()
    weights[1, -1] = math.log((len(relative) - failures + 1) / (failures + 0.5))
    squared = np.square(whiten(errors, covariances)).sum(axis=2)
    scale = max(np.nanquantile(squared, 0.9) / CHI_SQUARE_90, 0.05)
    seen = np.vstack([evidence, without_object])
    bounds = np.array([seen.min(axis=0) - gap, seen.max(axis=0)])
    return Calibration(weights, bounds, np.full(errors.shape[1], scale))
