"""The starts that a caller hands an exported model: boxes, and the last frame's points."""

from typing import NamedTuple

import numpy as np

from lineament.core.boxes import FARTHEST
from lineament.core.geometry_graph import bounding_boxes, box_sizes
from lineament.core.graph import Tensor, as_tensor, concatenate, counting, op, when
from lineament.fitting.calibration import CONFIDENT
from lineament.fitting.cascade_graph import Found, Starts
from lineament.fitting.following import GROWTH, PRESENT

ANEW = -1.0  # The origin of an object that a search found.


class Given(NamedTuple):
    """Starts are numbered through the boxes and then the shapes. That number is an *origin*.

    Attributes:
        poses, origins: (k, 4) and (k,), of the starts that are finite and have a size.
        corners, shapes: The box and the points of every start, and then zeros, which ANEW reads.
        boxes, total: (1,) how many boxes there are, and how many starts in all.
    """

    poses: Tensor
    origins: Tensor
    corners: Tensor
    shapes: Tensor
    boxes: Tensor
    total: Tensor

    @classmethod
    def of(cls, starts: Starts, boxes: Tensor, previous: Tensor) -> "Given":
        def none() -> Given:
            zeros = (0, 4), (0,), (1, 4), (1, *starts.mean.shape), (1,), (1,)
            return cls(*(as_tensor(np.zeros(sides)) for sides in zeros))

        is_any = boxes.sides(0, 1) + previous.sides(0, 1) > 0
        return when(is_any, lambda: cls._of_some(starts, boxes, previous), none)

    @classmethod
    def _of_some(cls, starts: Starts, boxes: Tensor, previous: Tensor) -> "Given":
        poses = concatenate([starts.in_boxes(boxes), starts.in_poses(previous)])
        shapes = concatenate([previous, np.zeros((1, *starts.mean.shape))])
        corners = concatenate([boxes, bounding_boxes(shapes)])
        shapes = op("Pad", shapes, concatenate([boxes.sides(0, 1), [0]]), None, [0])
        low, high = corners[:-1].split(2, 2, axis=1)
        has_size = (high - low).relu().sum(1) >= 1
        is_sound = (op("ReduceL1", poses, [1], keepdims=0) < FARTHEST) & has_size
        is_sound &= (high < low).astype(np.float32).sum(1).equals(0)
        total = poses.sides(0, 1).astype(np.float32)
        origins = counting(total).only(is_sound)
        box_count = boxes.sides(0, 1).astype(np.float32)
        return cls(poses.only(is_sound), origins, corners, shapes, box_count, total)

    def is_followed(self, origins: Tensor) -> Tensor:
        return origins >= self.boxes

    def is_boxed(self, origins: Tensor) -> Tensor:
        return (origins > ANEW) & ~self.is_followed(origins)

    def holds(self, origin: Tensor, found: Found, box: Tensor, loose: bool = False) -> Tensor:
        """False for a followed object that was lost, as a `Tracker` judges it."""

        def is_held() -> tuple[Tensor]:
            is_there = (found.confidence >= CONFIDENT) | (found.presence >= PRESENT)
            if loose:
                return (is_there,)
            growth = box_sizes(box) / box_sizes(self.corners[origin.astype(np.int64)])
            return (is_there & (growth > GROWTH[0]) & (growth < GROWTH[1]),)

        return when(self.is_followed(origin), is_held, lambda: (as_tensor([True]),))[0]

    def needs_search(self, kept: Tensor) -> Tensor:
        """With no boxes, the image is searched if nothing was given or something was lost."""
        is_short = kept.astype(np.float32) < self.total.clip(1)
        return self.boxes.equals(0) & is_short
