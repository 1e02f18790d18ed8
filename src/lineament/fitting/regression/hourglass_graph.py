"""The tensor form of the hourglass expert."""

import numpy as np

from lineament.core.graph import Tensor, concatenate, form, form_of, op
from lineament.core.resampling_graph import padded
from lineament.features.frames_graph import Crop
from lineament.features.network_graph import standardised
from lineament.fitting.regression.hourglass import (
    _LEAST_VARIANCE,
    CELL,
    MARGIN,
    MIRRORED_POWERS,
    PEAK_SIGMA,
    POWERS,
    SIDE,
    HourglassExpert,
)
from lineament.fitting.stage_graph import Answer, Memory
from lineament.shape.estimate_graph import Guess

_IDENTITY = np.eye(2).ravel()


@form_of(HourglassExpert)
def respond(expert: HourglassExpert, crop: Crop, memory: Memory | None) -> Answer:
    count = expert.point_count
    corner = (crop.size.reshape(2) - SIDE) * 0.5
    more = (-corner).relu().astype(np.int64)
    first = corner.relu().astype(np.int64)
    square = padded(crop.pixels, more, more, "edge").window(first, first + SIDE, (3, 2))
    square = standardised(square, square[:, :, MARGIN:-MARGIN, MARGIN:-MARGIN], flat=2)

    if expert.mirror_order is not None:
        square = concatenate([square, square[:, :, :, ::-1]])
    moments = form(expert._network, square).reshape(0, count, -1).softmax() @ POWERS
    one = other = moments[0]
    if expert.mirror_order is not None:
        other = moments[1][expert.mirror_order] * MIRRORED_POWERS
    centres, squares = ((one + other) * 0.5).split(2, 4, axis=1)
    spread = squares - (centres[:, :, None] * centres[:, None]).reshape(count, 4)
    covariance = _positive_part(spread - (PEAK_SIGMA * CELL) ** 2 * _IDENTITY)
    covariance += _LEAST_VARIANCE * _IDENTITY
    doubt = (one - other)[:, :2].norm(1).mean(keep=True)
    xx, xy, _, yy = covariance.split(1, 1, 1, 1, axis=1)
    evidence = concatenate([(doubt + 0.05).log(), (xx * yy - xy * xy).log().mean(0) / 4])
    share = expert.share / (1 + op("Pow", doubt * expert.caution, 4.0))
    points = crop.points + (centres + corner + (SIDE - 1) / 2 - crop.points) * share
    return Answer(Guess(points, covariance.reshape(count, 2, 2)), evidence[None])


def _positive_part(matrices: Tensor) -> Tensor:
    """(n, 4) symmetric matrices with their negative eigenvalues raised to 0."""
    middle = matrices @ (_IDENTITY[:, None] / 2)
    traceless = matrices - middle * _IDENTITY
    radius = traceless[:, :2].norm(1, keep=True) + 1e-12
    larger = (middle + radius).relu()
    smaller = (middle - radius).relu()
    return ((larger + smaller) * _IDENTITY + (larger - smaller) * traceless / radius) * 0.5
