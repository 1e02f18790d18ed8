"""The tensor form of cutting out both eyes, and reading where their pupils are."""

import numpy as np

from lineament.core.geometry_graph import QUARTER_TURN, TO_MATRIX
from lineament.core.graph import Tensor, affine, form
from lineament.core.resampling_graph import Pyramid, grid_around_middle
from lineament.eyes.reader import CELLS, POINTS, STRIDE, EyeReader
from lineament.eyes.window import _LARGEST_STEP, _MOUTH_BELOW, APART, HEIGHT, WIDTH, _anchor_weights
from lineament.features.network_graph import standardised
from lineament.schemes.scheme import Scheme

_MIRRORS = np.array([[1, 1], [-1, 1]])  # Of each eye's x and y. The left one is read mirrored.


def pupils(reader: EyeReader, scheme: Scheme, pyramid: Pyramid, points: Tensor) -> Tensor:
    """(2, 2), the subject's right first."""
    right, left, mouth = _anchor_weights(scheme)
    between = (left - right)[None] @ points
    down = (mouth - (right + left) / 2)[None] @ points
    heading = affine(down, QUARTER_TURN, between, gain=-0.3)
    step = between.norm().at_least(down.norm() / _MOUTH_BELOW)
    across = heading * (step / (heading.norm() + 1e-20))
    linear = (across @ (TO_MATRIX / APART)).reshape(2, 2)
    centres = np.array([right, left]) @ points
    pixels = grid_around_middle(WIDTH, HEIGHT) * _MIRRORS[:, None]
    patches = pyramid.sample(linear, centres, pixels, _LARGEST_STEP).reshape(2, 1, HEIGHT, WIDTH)

    cells = form(reader._network, standardised(patches.round()))
    logits, offsets = cells[:, : 3 * POINTS : POINTS].reshape(2, 3, -1).split(1, 2, axis=1)
    votes = offsets * STRIDE + (CELLS - (np.array([WIDTH, HEIGHT]) - 1) / 2).T
    return affine((votes * logits.softmax()).sum(2) * _MIRRORS, linear, centres)
