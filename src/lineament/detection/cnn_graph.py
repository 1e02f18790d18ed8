"""The tensor form of the default face detector."""

import math
from typing import NamedTuple

import numpy as np

from lineament.core.graph import (
    Operand,
    Tensor,
    affine,
    as_tensor,
    concatenate,
    form,
    form_of,
    loop,
    op,
    where,
)
from lineament.core.resampling_graph import Pyramid, halve, padded, resize
from lineament.detection.cnn import (
    _GAP,
    _LEVEL_STEP,
    _SCANNED,
    _USED,
    ANCHORS,
    CENTRE,
    LARGEST,
    LOG_SIZE,
    LOGIT,
    MOST_TILES,
    CnnDetector,
)
from lineament.detection.cnn_layers import BLANK, COARSEST_STRIDE, STRIDE
from lineament.detection.rescorer_graph import rescored
from lineament.features.convolution import UNIT

_MOST_FACES = 1 << 30
_READ = ANCHORS.stop  # Channels. Only models with views need those of yaw.


class Detections(NamedTuple):
    """k faces: their (k,) logits, the (k, 4) poses of their squares, and their (k, 6) anchors."""

    logits: Tensor
    poses: Tensor
    anchors: Tensor


@form_of(CnnDetector)
def detect(
    detector: CnnDetector, pyramid: Pyramid, smallest: Tensor, only_small: Operand = (False,)
) -> Detections:
    """With the (1,) `only_small` it is `detect_small`."""
    least_logit = detector.least_proposed
    canvas_size, corners, sizes = layout(
        pyramid.size, (_SCANNED / smallest).clip(None, 1), only_small
    )
    cells = form(detector.network._network, mosaic(pyramid, canvas_size, corners, sizes))
    seen = _candidates(cells, corners, sizes, pyramid.size / sizes, least_logit)

    def add(_: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        logits, faces = state
        logit = logits.max(keep=True)
        near, mean = _cluster(seen, logits, logit)
        _, centre, log_size, roll, anchors = mean.split(1, 2, 1, 1, 6, axis=1)
        size = log_size.exp()
        pose = concatenate([op("Cos", roll) * size, op("Sin", roll) * size, centre], 1)
        is_large = (size >= smallest * 0.7).reshape(1)
        for rescorer in detector.rescorers:
            logit = rescored(rescorer, pyramid, pose, logit)
        face = concatenate([logit[None], pose, anchors], 1).only(is_large)
        logits = where(near, _USED, logits)
        return logits.max() > least_logit, (logits, concatenate([faces, face]))

    none = as_tensor(np.zeros((0, 11)))
    _, faces = loop(_MOST_FACES, add, (seen[:, LOGIT], none), seen.sides(0, 1) > 0)
    logits, poses, anchors = faces.split(1, 4, 6, axis=1)
    return Detections(logits.reshape(-1), poses, anchors)


def layout(
    image: Tensor, scale: Tensor, only_small: Operand = (False,)
) -> tuple[Tensor, Tensor, Tensor]:
    """The canvas's size, and the (tiles, 2) corners and sizes."""
    # Rounding after each division by 3 gives the same as rounding once.
    shrinks = float(_LEVEL_STEP) ** -np.arange(MOST_TILES)[:, None]
    sizes = ((image * scale).round() * shrinks).round().clip(1)
    wanted = concatenate([[True], (sizes[:-1].min(1) > 0.6 * LARGEST) & ~as_tensor(only_small)])
    # The smaller tiles are past the first along one axis, and past each other along the other.
    past_first = np.zeros((MOST_TILES, MOST_TILES))
    past_first[1:, 0] = 1
    past_others = np.tri(MOST_TILES, k=-1) - past_first
    x, y = np.diag([1, 0]), np.diag([0, 1])
    ways = [np.kron(past_others, a) + np.kron(past_first, b) for a, b in ((x, y), (y, x))]
    to_corners = np.vstack(ways).T
    corners = affine(sizes.reshape(1, -1), to_corners, _GAP * to_corners.sum(axis=0))
    corners = corners.reshape(2, -1, 2).only(wanted, axis=1)
    sizes = sizes.only(wanted)
    canvases = ((corners + sizes).max(1) / COARSEST_STRIDE).ceil() * COARSEST_STRIDE
    best = canvases.product(1).argmin()
    return canvases[best], corners[best], sizes


def mosaic(pyramid: Pyramid, size: Tensor, corners: Tensor, sizes: Tensor) -> Tensor:
    """The canvas, less BLANK."""
    before = corners.astype(np.int64)
    after = (size - corners - sizes).astype(np.int64)

    def placed(tile: Tensor, number: Tensor | int) -> Tensor:
        return padded(tile.astype(np.float32) - BLANK, before[number], after[number])

    def paste(last: Tensor, state: tuple[Tensor, Tensor]) -> tuple[bool, tuple[Tensor, Tensor]]:
        larger, canvas = state
        tile = resize(halve(larger), sizes[last] * 0.5, sizes[last + 1])
        return True, (tile, canvas + placed(tile, last + 1))

    first = resize(*pyramid.source_for(sizes[0]), sizes[0])
    return loop(sizes.sides(0, 1) - 1, paste, (first, placed(first, 0)))[1]


def _candidates(
    cells: Tensor, corners: Tensor, sizes: Tensor, zooms: Tensor, least_logit: float
) -> Tensor:
    """A row of channels, in image pixels, for each cell that sees a face on some tile."""
    cells = cells.transpose(0, 2, 3, 1)
    is_likely = cells[:, :, :, LOGIT] > least_logit + 0.5 / UNIT
    places = op("NonZero", is_likely, dtype=np.int64).transpose()  # Rows of 0, y and x.
    rows = op("GatherND", cells, places)[:, :_READ]
    rows = (rows * UNIT + 0.5).floor() / UNIT  # As the kernel's are, so that both start alike.
    logit, offset, log_size, roll, anchors = rows.split(1, 2, 1, 1, 6, axis=1)
    to_xy = [[0, 0], [0, 1], [1, 0]]
    centre = affine(places.astype(np.float32), to_xy, offset + 0.5, STRIDE, STRIDE)
    halves = sizes * 0.5
    outside = (abs(centre[:, None] - (corners + halves)) - halves).max(2)
    on_tile = (outside < _GAP / 2).astype(np.float32)
    zoom = on_tile @ zooms
    centre = affine(on_tile, corners, centre, gain=-1) * zoom - 0.5
    size = log_size.exp() * zoom[:, :1]
    anchors = affine(centre, np.tile(np.eye(2), 3), anchors * size)
    return concatenate([logit, centre, size.log(), roll, anchors], 1).only(on_tile.sum(1) > 0)


def _cluster(seen: Tensor, logits: Tensor, highest: Tensor) -> tuple[Tensor, Tensor]:
    """Which cells are on the best one's face, and their mean row, weighted by their odds."""
    best = seen[logits.argmax()]
    apart = seen - best
    reach = (best[LOG_SIZE] + math.log(0.45)).exp()
    near = (apart[:, CENTRE].norm(1) <= reach) & (abs(apart[:, LOG_SIZE]) < 0.7)
    has_say = near & ((logits > 0) | (highest <= 0))
    return near, where(has_say, logits, _USED).softmax()[None] @ seen
