"""The tensor forms of the two linear experts."""

import numpy as np

from lineament.core.graph import affine, as_tensor, concatenate, form, form_of
from lineament.features.frames_graph import Crop
from lineament.fitting.regression.refiner import RefinerExpert
from lineament.fitting.regression.ridge import _CONSTANT, _SHAPE_GAIN, RidgeExpert
from lineament.fitting.stage_graph import Answer, Memory
from lineament.shape.estimate_graph import Guess


@form_of(RidgeExpert)
def _regress(expert: RidgeExpert, crop: Crop, memory: Memory | None) -> Answer:
    basis = expert.basis
    count = expert.point_count
    descriptors, centres = form(expert.descriptor, crop.pixels, crop.size, crop.points)
    reduced = descriptors @ basis.axes.swapaxes(1, 2) - basis._reduced_mean[:, None]
    inputs = concatenate([reduced.reshape(1, -1), crop.deviation.reshape(1, -1) * _SHAPE_GAIN], 1)
    offsets = affine(inputs, expert.weights[:-1], expert.weights[-1] * _CONSTANT)
    mean = basis.mean.ravel()
    similarities = descriptors.reshape(1, -1) @ (
        np.column_stack([mean, mean - mean.mean()]) / count
    )
    guess = Guess.unweighted(centres + offsets.reshape(count, 2), count)
    return Answer(guess, similarities)


@form_of(RefinerExpert)
def _refine(expert: RefinerExpert, crop: Crop, memory: Memory | None) -> Answer:
    descriptors, centres = form(expert.descriptor, crop.pixels, crop.size, crop.points)
    points = centres + (descriptors @ expert.weights).reshape(-1, 2) + expert.bias
    return Answer(Guess.unweighted(points, expert.point_count), as_tensor(np.zeros((1, 2))))
