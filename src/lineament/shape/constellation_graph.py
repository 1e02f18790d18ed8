"""The tensor form of the constellation. ONNX has no solver, so it takes a point at a time."""

import numpy as np

from lineament.core.geometry_graph import inverted
from lineament.core.graph import Tensor, Transposed, affine, as_tensor, form_of, loop, op
from lineament.shape.constellation import _BEAM, _TAIL, _UNSEEN, Constellation
from lineament.shape.estimate_graph import Guess

_State = tuple[Tensor, ...]


@form_of(Constellation)
def apply(constellation: Constellation, guess: Guess) -> Guess:
    if guess.peaks is not None:
        noise = guess.covariance.reshape(-1)[0]
        return Guess(_chosen(constellation, guess.peaks, noise), guess.covariance)

    def observe(point: Tensor, state: _State) -> tuple[bool, _State]:
        mean, covariance = state
        axes = point * 2 + [0, 1]
        _, gain, covariance = _conditioned(covariance, axes, guess.covariance[point])
        return True, (affine(guess.points[point][None] - mean[:, axes], gain, mean), covariance)

    count = constellation.point_count
    prior: _State = (
        as_tensor(constellation.mean.reshape(1, -1)),
        as_tensor(constellation.covariance),
    )
    mean, covariance = loop(count, observe, prior)
    each = np.arange(count)
    blocks = np.arange(4 * count**2).reshape(count, 2, count, 2)[each, :, each]
    return Guess(mean.reshape(count, 2), covariance.reshape(-1)[blocks])


def _conditioned(covariance: Tensor, axes: Tensor, noise: Tensor) -> _State:
    """On one point: its (2, 2) precision, the (2, 2n) Kalman gain, and the covariance left."""
    rows = covariance[axes]
    precision = inverted((rows[:, axes] + noise).reshape(1, 4)).reshape(2, 2)
    gain = precision @ rows
    return precision, gain, affine(Transposed(rows), gain, covariance, gain=-1)


def _chosen(constellation: Constellation, peaks: Tensor, noise: Tensor) -> Tensor:
    count = constellation.point_count
    places, logs = peaks.split(2, 1, axis=2)
    order = logs.max(1, 2).top([count])[1]

    def extend(step: Tensor, state: _State) -> tuple[bool, _State]:
        shapes, scores, covariance = state
        point = order[step]
        axes = point * 2 + [0, 1]
        precision, gain, covariance = _conditioned(covariance, axes, as_tensor(np.zeros((2, 2))))
        offsets = places[point] - shapes[:, axes][:, None]
        surprises = ((offsets @ precision) * offsets).sum(2)
        seen = logs[point].transpose() - (1 + surprises / _TAIL).log() * (_TAIL / 2 + 1)
        totals = scores + op("Pad", seen, [0, 0, 0, 1], _UNSEEN)
        flat = totals.reshape(-1)
        scores, best = flat.top(flat.sides().clip(None, _BEAM))
        taken = op("Pad", offsets, [0, 0, 0, 0, 1, 0]).reshape(-1, 2)[best]
        shapes = affine(taken, gain, shapes[best / totals.sides(1)])
        return True, (shapes, scores[:, None], covariance)

    covariance = noise * np.eye(2 * count) + constellation.covariance
    first: _State = (as_tensor(constellation.mean.reshape(1, -1)), as_tensor([[0.0]]), covariance)
    return loop(count, extend, first)[0][0].reshape(count, 2)
