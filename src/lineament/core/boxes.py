"""Bounding boxes: checking them, their overlaps, and non-maximum suppression."""

from collections.abc import Iterable, Sequence

import numpy as np

from lineament.core.arrays import Array, Box, Float64Array
from lineament.core.errors import LineamentError
from lineament.core.geometry import bounding_box, box_size

FARTHEST = 1e7  # px. A coordinate beyond this is a mistake.
_SAME_OBJECT = 0.45  # The intersection over union from which two boxes are on one object.


def checked_box(box: Sequence[float] | Array) -> Box:
    try:
        x0, y0, x1, y1 = map(float, box)
    except (TypeError, ValueError):
        raise LineamentError(
            f"expected a box of four numbers x0, y0, x1, y1, got {box!r}"
        ) from None
    if not (-FARTHEST < x0 < x1 < FARTHEST and -FARTHEST < y0 < y1 < FARTHEST):
        raise LineamentError(
            f"a box is its corners x0, y0, x1, y1, with x0 < x1 and y0 < y1; got {(x0, y0, x1, y1)}"
        )
    return x0, y0, x1, y1


def box_to_box(source: Box, target: Box) -> Float64Array:
    """The upright similarity that gives `source` the centre and size of `target`."""
    scale = box_size(target) / box_size(source)
    x = (target[0] + target[2] - scale * (source[0] + source[2])) / 2
    y = (target[1] + target[3] - scale * (source[1] + source[3])) / 2
    return np.array([[scale, 0.0, x], [0.0, scale, y]])


def box_overlaps(boxes: Float64Array, others: Float64Array) -> Float64Array:
    """Intersection over union of each of (m, 4) `boxes` with each of (k, 4) `others`."""
    intersections = _intersections(boxes, others)
    unions = _areas(boxes)[:, None] + _areas(others) - intersections
    overlaps: Float64Array = intersections / np.maximum(unions, 1e-12)
    return overlaps


def shares_of_smaller(boxes: Float64Array, others: Float64Array) -> Float64Array:
    """As `box_overlaps`, but over the area of the smaller of each two: 1 if it lies inside."""
    smaller = np.minimum(_areas(boxes)[:, None], _areas(others))
    shares: Float64Array = _intersections(boxes, others) / np.maximum(smaller, 1e-12)
    return shares


def _intersections(boxes: Float64Array, others: Float64Array) -> Float64Array:
    low = np.maximum(boxes[:, None, :2], others[:, :2])
    high = np.minimum(boxes[:, None, 2:], others[:, 2:])
    areas: Float64Array = np.maximum(high - low, 0).prod(axis=2)
    return areas


def share_in_image(box: Box, width: int, height: int) -> float:
    """How much of a box the image shows. It is 1 for a box that covers the image, too."""
    x0, y0, x1, y1 = box
    shown = max(min(x1, width) - max(x0, 0), 0) * max(min(y1, height) - max(y0, 0), 0)
    return shown / max(min(x1 - x0, width) * min(y1 - y0, height), 1e-12)


def _areas(boxes: Float64Array) -> Float64Array:
    areas: Float64Array = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return areas


class KeptBoxes:
    """For non-maximum suppression: the boxes of the shapes that have been kept so far."""

    def __init__(self, shapes: Iterable[Float64Array] = (), same: float = _SAME_OBJECT) -> None:
        self._same = same
        self._boxes = np.array([bounding_box(shape) for shape in shapes]).reshape(-1, 4)

    def __len__(self) -> int:
        return len(self._boxes)

    def overlapping(self, points: Float64Array) -> list[int]:
        """The indices of the kept shapes that lie on the same object as `points`."""
        if not self:
            return []
        overlaps = box_overlaps(np.array([bounding_box(points)]), self._boxes)
        return list(map(int, np.flatnonzero(overlaps > self._same)))

    def add(self, points: Float64Array, replaced: Sequence[int] = ()) -> None:
        kept = np.delete(self._boxes, replaced, 0) if replaced else self._boxes
        self._boxes = np.concatenate([kept, [bounding_box(points)]])
