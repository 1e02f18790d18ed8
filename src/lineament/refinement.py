"""Spending more time for a better fit, by averaging several searches."""

import cv2
import numpy as np

from lineament.arrays import Array
from lineament.cascade import Cascade, Outcome
from lineament.errors import LineamentError
from lineament.features.frames import Region
from lineament.geometry import align, similarity, size_of, transform
from lineament.schemes import Scheme
from lineament.shape.estimate import with_pins

MOST_EFFORT = 64


def refine(
    cascade: Cascade, scheme: Scheme, image: Array, first: Outcome, pins: Array | None, effort: int
) -> Outcome:
    """The mean of `effort` searches, counting `first`. Surer searches weigh more."""
    if not (isinstance(effort, int | np.integer) and 1 <= effort <= MOST_EFFORT):
        raise LineamentError(f"effort must be a whole number from 1 to {MOST_EFFORT}, got {effort}")
    region = Region(image, first.points)
    pixels, corner = region.level(0), np.array([region.x, region.y], np.float64)
    near_pins = None if pins is None else pins - corner
    outcomes, rng = [first], np.random.default_rng(0)
    placed = align(cascade.mean, first.points) - corner
    centre, size = placed.mean(axis=0), size_of(placed)
    for number in range(1, effort):
        zoom, roll, x, y = rng.normal(size=4) * (0.06, 4, 0.03 * size, 0.03 * size) * (number > 1)
        start = transform(similarity(1 + zoom, roll, *(centre + (x, y))), placed - centre)
        if number % 2 and scheme.mirror_pairs:
            outcome = run_mirrored(cascade, scheme, pixels, start, near_pins)
        else:
            outcome = cascade.run(pixels, start, near_pins)
        outcomes.append(outcome._replace(points=outcome.points + corner))
    points, covariances, confidences, presences = map(np.array, zip(*outcomes, strict=True))
    weights = 1 / (np.trace(covariances, axis1=2, axis2=3) + 1e-12)
    weights *= confidences[:, None] + 1e-6
    weights /= weights.sum(axis=0)
    mean = np.einsum("si,sia->ia", weights, points)
    return Outcome(
        mean if pins is None else with_pins(mean, pins),
        np.einsum("si,siab->iab", weights, covariances),
        float(weights.mean(axis=1) @ confidences),
        float(presences.mean()),
    )


def run_mirrored(
    cascade: Cascade, scheme: Scheme, image: Array, start: Array, pins: Array | None
) -> Outcome:
    """Search the image's mirror, with the start, pins and result all in the image's own terms."""
    width = image.shape[1]
    pins = None if pins is None else scheme.mirrored(pins, width)
    outcome = cascade.run(cv2.flip(image, 1), scheme.mirrored(start, width), pins)
    covariance = outcome.covariance[scheme.mirror_order] * [[1, -1], [-1, 1]]
    return outcome._replace(points=scheme.mirrored(outcome.points, width), covariance=covariance)
