"""The tensor forms of a cascade with its calibration, and of start shapes."""

from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Float64Array
from lineament.core.geometry import bounding_box, box_size
from lineament.core.geometry_graph import bounding_boxes, pose_basis, pose_fitter
from lineament.core.graph import Tensor, affine, as_tensor, concatenate, op
from lineament.core.resampling_graph import Pyramid
from lineament.fitting.cascade import Cascade
from lineament.fitting.stage_graph import search
from lineament.schemes import Scheme


class Found(NamedTuple):
    """An `Outcome`, whose single numbers have the shape (1,); or a table of k outcomes."""

    points: Tensor
    covariance: Tensor
    unoccluded: Tensor
    confidence: Tensor
    presence: Tensor
    mirrored: Tensor

    @property
    def logit(self) -> Tensor:
        return self.presence + (self.confidence + 1e-30).log()

    def row(self) -> Tensor:
        """(1, `width`): so that many can be kept, chosen and sorted as one tensor."""
        return concatenate(
            [field.reshape(-1) for field in (self.points, self.covariance)] + list(self[2:])
        )[None]

    @classmethod
    def of(cls, row: Tensor, count: int) -> "Found":
        """The reverse of `row`, for `count` points."""
        points, covariance, *others = row.reshape(-1).split(*_widths(count))
        return cls(points.reshape(count, 2), covariance.reshape(count, 2, 2), *others)

    def rows(self) -> Tensor:
        """Of a table."""
        return concatenate([op("Flatten", field) for field in self], 1)

    @classmethod
    def table(cls, rows: Tensor, count: int) -> "Found":
        """The reverse of `rows`."""
        points, covariance, unoccluded, *others = rows.split(*_widths(count), axis=1)
        arrays = points.reshape(-1, count, 2), covariance.reshape(-1, count, 2, 2), unoccluded
        return cls(*arrays, *(column.reshape(-1) for column in others))

    def boxes(self) -> Tensor:
        """Of a table."""
        return bounding_boxes(self.points)

    @staticmethod
    def width(count: int) -> int:
        return sum(_widths(count))


def _widths(count: int) -> tuple[int, ...]:
    return 2 * count, 4 * count, count, 1, 1, 1


def run(cascade: Cascade, pyramid: Pyramid, start: Tensor) -> Found:
    guess, evidence = search(cascade.stages, pyramid, start)
    calibration = cascade.calibration
    low, high = calibration.bounds
    weights = calibration.weights
    judged = affine(evidence.at_least(low).at_most(high), weights[:, :-1].T, weights[:, -1])
    presence, quality, log_scale = judged.reshape(3).shares(3)
    scales = log_scale.exp() * calibration.point_scales[:, None, None]
    unoccluded = as_tensor(np.ones(len(cascade.mean)))
    if guess.in_view is not None:
        factor, offset = calibration.in_view
        unoccluded = (guess.in_view * factor + offset).sigmoid()
    # Runtimes' sigmoids are inexact far from 0, where doubted fits must still be told apart.
    confidence = 1 / ((1 + (-presence).exp()) * (1 + (-quality).exp()))
    covariance = guess.covariance * scales
    return Found(guess.points, covariance, unoccluded, confidence, presence, as_tensor([0.0]))


class Starts:
    """`StartShapes`, as (k, 4) poses of a mean shape whose box has size 1 and its centre at 0."""

    def __init__(self, mean: Float64Array, scheme: Scheme) -> None:
        box = bounding_box(mean[scheme.boxed])
        self.mean = (mean - np.reshape(box, (2, 2)).mean(axis=0)) / box_size(box)
        self._scheme = scheme

    def shape(self, pose: Tensor) -> Tensor:
        return (pose.reshape(1, 4) @ pose_basis(self.mean)).reshape(-1, 2)

    def in_boxes(self, boxes: Tensor) -> Tensor:
        return affine(boxes, [[-1, 0, 1, 0], [-1, 0, 0, 1], [1, 0, 1, 0], [1, 0, 0, 1]], gain=0.5)

    def on_anchors(self, anchors: Tensor) -> Tensor:
        """From (k, 6)."""
        return anchors @ pose_fitter(self._scheme.anchors(self.mean))

    def in_poses(self, shapes: Tensor) -> Tensor:
        """From (k, n, 2)."""
        return op("Flatten", shapes) @ pose_fitter(self.mean)
