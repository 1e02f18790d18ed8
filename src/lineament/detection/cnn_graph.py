"""The tensor form of the default face detector."""

import math
from typing import NamedTuple

import numpy as np

from lineament.core.graph import (
    Tensor,
    as_tensor,
    concatenate,
    filled,
    form,
    form_of,
    loop,
    op,
    where,
)
from lineament.core.resampling_graph import Pyramid, halve, padded, resize, sides_of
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
    CnnDetector,
)
from lineament.detection.cnn_layers import BLANK, COARSEST_STRIDE, STRIDE
from lineament.detection.rescorer_graph import rescored
from lineament.features.convolution import UNIT

_MOST_TILES = 10
_MOST_FACES = 1 << 30
_READ = ANCHORS.stop  # Channels. Only models with views need those of yaw.


class Detections(NamedTuple):
    """k faces: their (k,) logits, the (k, 4) poses of their squares, and their (k, 6) anchors."""

    logits: Tensor
    poses: Tensor
    anchors: Tensor


@form_of(CnnDetector)
def detect(detector: CnnDetector, pyramid: Pyramid, smallest: Tensor) -> Detections:
    least_logit = detector.least_proposed
    canvas_size, corners, sizes = layout(pyramid.size, (_SCANNED / smallest).clip(None, 1))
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


def layout(image: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The canvas's size, and the (tiles, 2) corners and sizes."""
    # Rounding after each division by 3 gives the same as rounding once.
    shrinks = float(_LEVEL_STEP) ** -np.arange(_MOST_TILES)[:, None]
    sizes = ((image * scale).round() * shrinks).round().clip(1)
    wanted = concatenate([[True], sizes[:-1].min(1) > 0.6 * LARGEST])
    # The smaller tiles are past the first along one axis, and past each other along the other.
    past_first = np.zeros((_MOST_TILES, _MOST_TILES))
    past_first[1:, 0] = 1
    outer = (past_first @ (sizes + _GAP)).only(wanted)
    inner = ((np.tri(_MOST_TILES, k=-1) - past_first) @ (sizes + _GAP)).only(wanted)
    sizes = sizes.only(wanted)
    along = np.eye(2)[:, None]
    corners = inner * along + outer * (1 - along)
    canvases = ((corners + sizes).max(1) / COARSEST_STRIDE).ceil() * COARSEST_STRIDE
    best = (-canvases.product(1)).argmax()
    return canvases[best], corners[best], sizes


def mosaic(pyramid: Pyramid, size: Tensor, corners: Tensor, sizes: Tensor) -> Tensor:
    """The canvas, less BLANK."""
    Sources = tuple[Tensor, Tensor, Tensor]

    def paste(number: Tensor, state: Sources) -> tuple[bool, Sources]:
        source, covered, canvas = state
        own_size = sizes[number]
        tile = resize(source, covered, own_size)
        before = corners[number]
        after = size - before - own_size
        placed = padded(
            tile.astype(np.float32) - BLANK, before.astype(np.int64), after.astype(np.int64)
        )
        return True, (halve(tile), own_size * 0.5, canvas + placed)

    first = (*pyramid.source_for(sizes[0]), filled(sides_of(size), 0))
    return loop(sizes.sides(0, 1), paste, first)[2]


def _candidates(
    cells: Tensor, corners: Tensor, sizes: Tensor, zooms: Tensor, least_logit: float
) -> Tensor:
    """A row of channels, in image pixels, for each cell that sees a face on some tile."""
    places = op("NonZero", cells[0, LOGIT] > least_logit + 0.5 / UNIT, dtype=np.int64)
    row, column = places.split(1, 1)
    rows = op("Flatten", cells, axis=2)[:_READ, (row * cells.sides(3) + column).reshape(-1)]
    rows = (rows * UNIT).round() / UNIT  # As the kernel's are, so that both start a search alike.
    logit, centre, log_size, roll, anchors = rows.transpose().split(1, 2, 1, 1, 6, axis=1)
    centre = (places[[1, 0]].transpose().astype(np.float32) + 0.5 + centre) * STRIDE
    outside = abs(centre[:, None] - (corners + sizes * 0.5)) >= (sizes + _GAP) * 0.5
    on_tile = (1 - outside.astype(np.float32).sum(2)).relu()
    zoom = on_tile @ zooms
    centre = (centre - on_tile @ corners) * zoom - 0.5
    size = log_size.exp() * zoom[:, :1]
    anchors = centre[:, [0, 1] * 3] + anchors * size
    return concatenate([logit, centre, size.log(), roll, anchors], 1).only(on_tile.sum(1) > 0)


def _cluster(seen: Tensor, logits: Tensor, highest: Tensor) -> tuple[Tensor, Tensor]:
    """Which cells are on the best one's face, and their mean row, weighted by their odds."""
    best = seen[logits.argmax()]
    apart = seen - best
    reach = (best[LOG_SIZE] + math.log(0.45)).exp()
    near = (apart[:, CENTRE].norm(1) <= reach) & (abs(apart[:, LOG_SIZE]) < 0.7)
    has_say = near & ((logits > 0) | (highest <= 0))
    return near, where(has_say, logits, _USED).softmax()[None] @ seen
