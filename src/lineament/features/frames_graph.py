"""The tensor form of the aligned crop."""

from typing import NamedTuple

import numpy as np

from lineament.core.geometry_graph import fit_similarity, undo_similarity
from lineament.core.graph import Tensor, Transposed, affine, form_of
from lineament.core.resampling_graph import Pyramid
from lineament.features.frames import _LARGEST_STEP, Framing


class Crop(NamedTuple):
    """An `AlignedCrop`. A row of its points is at ``row @ linear + origin`` in the image.

    `size` is the (1, 2) width and height of `pixels`.
    """

    pixels: Tensor
    size: Tensor
    points: Tensor
    deviation: Tensor
    linear: Tensor
    origin: Tensor


@form_of(Framing)
def cut(framing: Framing, pyramid: Pyramid, points: Tensor) -> Crop:
    template = framing.template - framing.template.mean(axis=0)
    linear, centroid = fit_similarity(template, points)
    local = undo_similarity(points, linear, centroid)

    # The box is a column of how far the points reach left, up, right and down. It is moved by half
    # a pixel, as the crop's corner is the centre of a pixel.
    outward = np.vstack([-np.eye(2), np.eye(2)])
    moved = outward @ [[0.5], [0.5]]
    reach = affine(outward, Transposed(local), moved).max(1, keep=True)
    # A wild point must not make the crop huge.
    slack = np.ptp(template, axis=0).max() / 2
    least = (outward @ template.T).min(axis=1, keepdims=True) - slack + moved
    most = (outward @ template.T).max(axis=1, keepdims=True) + slack + moved
    box = Transposed(reach.at_least(least).at_most(most))

    half = affine(box, abs(outward) / 2, [framing.margin + 0.5]).floor().clip(framing.margin + 1)
    corner = affine(box, outward / 2, half, kept=-1)
    origin = affine(corner, linear, centroid)
    size = half + half
    pixels = pyramid.warp(linear, origin, size, _LARGEST_STEP)
    return Crop(pixels, size, local - corner, local - template, linear, origin)
