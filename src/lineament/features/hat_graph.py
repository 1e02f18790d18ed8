"""The tensor forms of the HATs: gather each point's square, then weigh it down and across.

Each takes a picture, its (1, 2) size and (n, 2) points. It gives (n, 1, length) descriptors, and
their centres.
"""

import numpy as np

from lineament.core.graph import Tensor, Transposed, affine, form_of, op
from lineament.core.simd import LANES
from lineament.features.hat import _EARLY, _LATE, _TAPS, BlockHat, Hat
from lineament.features.orientations_graph import bin_blocks, bin_pixels

_Described = tuple[Tensor, Tensor]


@form_of(BlockHat)
def describe_blocks(hat: BlockHat, picture: Tensor, size: Tensor, points: Tensor) -> _Described:
    planes = bin_blocks(picture).transpose(0, 2, 3, 1).reshape(-1, LANES)
    halving = np.eye(2) / 2
    # Just short of the place at which the square would leave the planes.
    furthest = affine(size, halving * (1 - 1e-6), [-_TAPS])
    places = affine(points, halving, [-4.25]).relu().at_most(furthest)
    corners = places.floor()
    strides = affine([[0, 0], [0.5, 0]], Transposed(size), [[1], [-1]])
    blocks = planes[_squares(corners, strides, _TAPS)].reshape(0, _TAPS, -1)

    # A runtime pays for each product in a batch, so a point's four strips are weighed in one.
    fractions = places - corners
    down = _sliding_weights(fractions, axis=1, strips=1)
    across = _sliding_weights(fractions, axis=0, strips=4)
    cells = across @ (down @ blocks).reshape(0, -1, LANES)
    return op("LpNormalization", cells.reshape(0, 1, hat.length), p=1).sqrt(), points


def _sliding_weights(fractions: Tensor, axis: int, strips: int) -> Tensor:
    """(n, 4 × strips, _TAPS × strips): from taps to cells, along x or y, in each strip alone."""
    early, late = (np.kron(np.eye(strips), one.reshape(4, _TAPS)) for one in (_EARLY, _LATE))
    slopes = np.outer(np.eye(2)[axis], late - early)
    return affine(fractions, slopes, early.ravel()).reshape(-1, *early.shape)


@form_of(Hat)
def describe(hat: Hat, picture: Tensor, size: Tensor, points: Tensor) -> _Described:
    """The centres lie on the pixel grid."""
    corners = (points + (1 - hat.patch / 2)).floor().clip(1).at_most(size - (1 + hat.patch))
    strides = affine([[0, 0], [1, 0]], Transposed(size), [[1], [0]])
    places = _squares(corners - 1, strides, hat.patch + 2)
    patches = picture.reshape(-1)[places].reshape(0, hat.patch + 2, -1)
    planes = bin_pixels(patches, hat.bins, hat.share_bins)
    down, across = np.split(hat.weights, [hat.rows])
    strips = (down @ planes.reshape(0, hat.patch, -1)).reshape(0, hat.rows, hat.patch, -1)
    cells = (across @ strips).reshape(0, hat.rows * hat.columns, -1, LANES).transpose(0, 2, 1, 3)
    powers = op("Pow", cells.reshape(0, 1, -1), 2.0 * hat.exponent)
    return op("LpNormalization", powers, p=1).sqrt(), corners + (hat.patch - 1) / 2


def _squares(corners: Tensor, strides: Tensor, side: int) -> Tensor:
    """(n, side²): the indices of squares at (n, 2) `corners`, in a grid that is laid out flat.

    `strides` is the (2, 1) step in the index for one along x and along y. Floats hold indices
    exactly in any crop of up to 4,096 pixels a side.
    """
    steps = np.indices((side, side))[::-1].reshape(2, -1)
    return (corners @ strides + affine(Transposed(strides), steps)).astype(np.int32)
