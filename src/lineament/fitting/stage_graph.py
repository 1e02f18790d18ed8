"""The tensor form of the one loop: crop, observe and constrain."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.core.graph import Tensor, affine, as_tensor, concatenate, form
from lineament.core.resampling_graph import Pyramid
from lineament.features.frames_graph import Crop
from lineament.fitting.stage import Stage
from lineament.shape.estimate_graph import Guess

_NEAR = 0.05  # px, added to a distance before its logarithm is taken.


class Memory(NamedTuple):
    """A (1, width) summary, for the next stage's expert."""

    summary: Tensor
    width: int


class Answer(NamedTuple):
    """A `Prediction`. An expert's form gives its like, from a `Crop` and a `Memory` or None.

    Its `evidence` is (1, 2).
    """

    guess: Guess
    evidence: Tensor
    memory: Memory | None = None

    def observe(self, points: Tensor, iteration: int) -> Guess:
        return self.guess


class _Step(NamedTuple):
    """What one stage saw, and its points before and after its constraints."""

    crop: Crop
    evidence: Tensor
    observed: Tensor
    points: Tensor


def search(stages: Sequence[Stage], pyramid: Pyramid, points: Tensor) -> tuple[Guess, Tensor]:
    """What the stages leave, in the image's pixels; and a row of all their evidence."""
    steps = []
    memory = None
    in_view = None
    for stage in stages:
        crop: Crop = form(stage.framing, pyramid, points)
        response = form(stage.expert, crop, memory)
        points = crop.points
        for iteration in range(stage.rounds):
            guess = observed = response.observe(points, iteration)
            for constraint in stage.constraints:
                guess = form(constraint, guess)
            points = guess.points
        for update in stage.updates:
            guess = form(update, guess)
        steps.append(_Step(crop, response.evidence, observed.points, guess.points))
        memory = response.memory
        in_view = in_view if observed.in_view is None else observed.in_view
        points = affine(guess.points, crop.linear, crop.origin)
    # One product turns every point's covariance, where a batch would take two for each.
    turn = crop.linear.reshape(2, 1, 2, 1) * crop.linear.reshape(1, 2, 1, 2)
    covariance = (guess.covariance.reshape(-1, 4) @ turn.reshape(4, 4)).reshape(-1, 2, 2)
    return Guess(points, covariance, in_view), _evidence(steps, stages[0].point_count)


def _evidence(steps: Sequence[_Step], count: int) -> Tensor:
    """Of each stage: its expert's, how far it moved and was overruled, and how odd its start was.

    Each is worked out for all the stages at once.
    """

    def log_distances(others: Sequence[Tensor]) -> Tensor:
        if all(step.points is other for step, other in zip(steps, others, strict=True)):
            return as_tensor(np.full((len(steps), 1), math.log(_NEAR)))
        offsets = concatenate([step.points for step in steps]) - concatenate(others)
        distances = ((offsets * offsets) @ np.ones((2, 1))).sqrt().reshape(-1, count)
        return affine(distances, np.full((count, 1), 1 / count), [_NEAR]).log()

    deviations = concatenate([step.crop.deviation for step in steps]).reshape(len(steps), -1)
    columns = [
        concatenate([step.evidence for step in steps]),
        log_distances([step.crop.points for step in steps]),
        log_distances([step.observed for step in steps]),
        deviations.norm(1, keep=True) / math.sqrt(count),
    ]
    return concatenate(columns, 1).reshape(1, -1)
