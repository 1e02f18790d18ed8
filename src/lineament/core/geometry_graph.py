"""The tensor forms of `geometry` and `boxes`. Points are rows, so they multiply from the left."""

import numpy as np

from lineament.core.arrays import Float64Array
from lineament.core.boxes import _SAME_OBJECT
from lineament.core.graph import Tensor, Transposed, affine, concatenate, op

QUARTER_TURN = np.array([[0.0, 1.0], [-1.0, 0.0]])  # Clockwise on screen.
# From a row of a and b to the rows of the matrix that multiplies by a + ib.
TO_MATRIX = np.array([np.eye(2).ravel(), QUARTER_TURN.ravel()])
_SIDES = np.vstack([-np.eye(2), np.eye(2)])  # From a box to its width and height.
# With its first corner negated, a box grows with each number, so the least of two is their overlap.
_OUTWARD = np.array([-1, -1, 1, 1])


def pose_basis(shape: Float64Array) -> Float64Array:
    """(4, 2n), which takes a *pose* a, b, x, y to the shape × (a + ib) + (x + iy), as one row."""
    shifts = np.tile(np.eye(2), len(shape))
    return np.vstack([shape.ravel(), (shape @ QUARTER_TURN).ravel(), shifts])


def pose_fitter(shape: Float64Array) -> Float64Array:
    """(2n, 4), which takes a row of points to the pose of `shape` that is nearest them."""
    return np.linalg.pinv(pose_basis(shape)).astype(np.float64)


def fit_similarity(template: Float64Array, points: Tensor) -> list[Tensor]:
    """The (2, 2) scale and turn, and the (1, 2) shift, that bring `template` nearest the points.

    The scale is never 0, even for a collapsed shape.
    """
    turn, shift = np.split(pose_fitter(template), 2, axis=1)
    fitter = np.hstack([turn @ TO_MATRIX, shift])
    matrix = affine(points.reshape(1, -1), fitter, 1e-7 * np.eye(3, 2).ravel())
    return matrix.reshape(3, 2).split(2, 1)


def undo_similarity(points: Tensor, linear: Tensor, shift: Tensor) -> Tensor:
    """The rows that `points` were, before they were multiplied by `linear` and shifted."""
    return affine(points - shift, Transposed(linear / linear.squares()), gain=2)


def inverted(blocks: Tensor) -> Tensor:
    """The inverses of 2×2 matrices, each a row of four."""
    adjugates = blocks @ np.array([[0, 0, 0, 1], [0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0]])
    determinants: Tensor = (blocks * adjugates) @ np.array([[0.5], [0.5], [0.5], [0.5]])
    return adjugates / determinants


def atan2(y: Tensor, x: Tensor) -> Tensor:
    return 2 * op("Atan", y / ((x * x + y * y).sqrt() + x).clip(1e-20))


def bounding_box(points: Tensor) -> Tensor:
    """(1, 4) of (n, 2) points."""
    return concatenate([points.min(0, keep=True), points.max(0, keep=True)], 1)


def bounding_boxes(shapes: Tensor) -> Tensor:
    """(k, 4) of (k, n, 2)."""
    return concatenate([shapes.min(1), shapes.max(1)], 1)


def box_sizes(boxes: Tensor) -> Tensor:
    """(k,) of (k, 4)."""
    return (boxes @ np.array([[-0.5], [-0.5], [0.5], [0.5]])).reshape(-1)


def _areas(sides: Tensor, axis: int) -> Tensor:
    """`axis` is the last. Most runtimes mistake a negative one when there are no rows."""
    return sides.relu().product(axis)


def _shared_sides(boxes: Tensor, others: Tensor) -> Tensor:
    return (boxes * _OUTWARD).at_most(others * _OUTWARD) @ abs(_SIDES)


def overlapping(boxes: Tensor, others: Tensor, same: float = _SAME_OBJECT) -> Tensor:
    """(m, k): whether each of m boxes is on the same object as each of k others."""
    boxes = boxes[:, None]
    both = _areas(boxes @ _SIDES, 2) + _areas(others @ _SIDES, 1)
    return _areas(_shared_sides(boxes, others), 2) * (1 + 1 / same) > both


def shares_of_smaller(box: Tensor, others: Tensor) -> Tensor:
    """(k,): the area that a (1, 4) box has in common with each other, over the smaller's."""
    smaller = _areas(box @ _SIDES, 1).at_most(_areas(others @ _SIDES, 1))
    return _areas(_shared_sides(box, others), 1) / smaller.clip(1e-12)


def any_of(truths: Tensor, *axes: int) -> Tensor:
    """False where there are none."""
    return count_of(truths, *axes) > 0


def count_of(truths: Tensor, *axes: int) -> Tensor:
    return truths.astype(np.float32).sum(*axes)


def is_in_picture(boxes: Tensor, size: Tensor) -> Tensor:
    """(k,): whether an image of that width and height shows at least half of each box."""
    shown = _areas(_shared_sides(boxes, concatenate([[0, 0], size])), 1)
    return shown * 2 >= _areas((boxes @ _SIDES).at_most(size), 1)
