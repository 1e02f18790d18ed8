"""Training `PartNetwork`s in NumPy: one for each fold, which never sees that fold.

So every photo can be tried on a network to which it is new, and together they are an ensemble.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lineament.core.arrays import Float32Array, Float64Array
from lineament.core.parallel import in_parallel
from lineament.core.progress import Progress
from lineament.features.backbone import Backbone
from lineament.features.cells import LEVELS, CellFeatures, SparseCells, raw_levels
from lineament.features.dense_hog import CELL
from lineament.fitting.parts.expert import strongest_cells
from lineament.fitting.parts.network import PartNetwork
from lineament.training.parts.photos import Photo
from lineament.training.parts.rows import (
    Rows,
    chosen_cells,
    joined,
    offsets_from,
    principal_projections,
)
from lineament.training.parts.views import Views

MEMBERS = 5
FEWEST_VIEWS = 16  # These give the principal axes.
_PEAK = 1.0  # cells: the width of the Gaussian that the chances learn,
_VOTING = 1.8  # and of the one that weighs errors in the offsets.
_NO_VOTE = 60.0  # cells squared: from this far, a cell learns no offset.
_BATCH = 256
_EPOCHS = 6
_RATE = 6e-3
_DECAY = 0.2
_DROPOUT = 0.15
# With a backbone and very few images, the networks would learn those by heart. These prevent it.
_MORE_DECAY = 1.5
_NOISE = 1.1  # Added to the features, whose spread is about 1.
_HOG_DROPOUT = 0.4  # The share of rows that must do with the backbone's features alone.


class Course(NamedTuple):
    """What one stage's networks learn from.

    Attributes:
        views: How many augmented pictures.
        restraint: From 0 to 1: how much of the regularisation for few images they get.
    """

    views: int
    backbone: Backbone | None
    restraint: float


def train_networks(
    photos: Sequence[Photo],
    views: Views,
    course: Course,
    held_out: int,
    seed: int,
    progress: Progress,
) -> list[PartNetwork]:
    """`MEMBERS` networks. Each of the first `held_out` leaves out its fold."""
    count, backbone, restraint = course
    whole = bool(views.framing.whole)
    label = "the whole image" if whole else "a closer look"

    def levels_of(number: int) -> tuple[list[Float32Array], Float64Array]:
        rng = np.random.default_rng((seed, number))
        picture, shapes = views.draw(photos[number % len(photos)], rng)
        return raw_levels(picture, backbone), (shapes - (CELL - 1) / 2) / CELL

    first = dict(enumerate(in_parallel(levels_of, range(FEWEST_VIEWS))))
    features = CellFeatures(principal_projections(list(first.values()), whole, seed), backbone)
    scout = None

    def rows_of(number: int) -> Rows:
        levels, shapes = first.pop(number) if number in first else levels_of(number)
        rng = np.random.default_rng((seed, number, 1))
        draws = range(2 if backbone else 1)  # Its views are dear, so more is taken of each.
        chosen = np.vstack([chosen_cells(levels[0].shape, shapes, whole, rng) for _ in draws])
        cells: Float32Array | SparseCells
        if scout is None:
            cells = SparseCells(features, levels)
        else:  # Hard negatives: what is mistaken for the points so far.
            cells = features.joined(levels)
            peaks, _ = strongest_cells(scout.logits(cells), max(60 // shapes.shape[1], 3))
            chosen = np.vstack([chosen, peaks.reshape(-1, 2).astype(int)])
        return Rows(
            cells[chosen[:, 1], chosen[:, 0]],
            offsets_from(chosen, shapes),
            np.full(len(chosen), photos[number % len(photos)].fold),
        )

    early = count // 2 if whole else count
    parts = in_parallel(rows_of, range(early), f"Viewing {label}", progress)
    if early < count:
        scout = _learn(features, joined(parts), -1, _EPOCHS / 2, restraint, seed)
        parts += in_parallel(rows_of, range(early, count), "Finding lookalikes", progress)
    rows = joined(parts)
    parts.clear()

    def member(fold: int) -> PartNetwork:
        left_out = fold if fold < held_out else -1
        return _learn(features, rows, left_out, _EPOCHS, restraint, seed + 1 + fold)

    return in_parallel(member, range(MEMBERS), f"Learning {label}", progress)


def ensemble_of(members: Sequence[PartNetwork]) -> PartNetwork:
    """One wider network, whose outputs are the mean of theirs."""
    weights = [member.outputs[:, :-1] / len(members) for member in members]
    bias = np.mean([member.outputs[:, -1:] for member in members], axis=0)
    hidden = np.hstack([member.hidden for member in members])
    return PartNetwork(members[0].features, hidden, np.concatenate([*weights, bias], axis=1))


class _Disturbances:
    """Noise and dropout for the features. Drawing them is slow, so each batch reuses a stretch."""

    def __init__(self, features: CellFeatures, restraint: float, rng: Generator) -> None:
        shape = (16 * _BATCH, features.length)
        self._kept = ((rng.random(shape) > _DROPOUT) / (1 - _DROPOUT)).astype(np.float32)
        self._noise = None
        if restraint:
            self._noise = rng.normal(0, restraint * _NOISE, shape).astype(np.float32)
            share = restraint * _HOG_DROPOUT
            hog = sum(matrix.shape[1] for matrix in features.projections[:LEVELS])
            self._kept[:, :hog] *= (rng.random((shape[0], 1)) > share) / (1 - share)

    def apply(self, batch: Float32Array, step: int) -> None:
        if self._noise is not None:
            batch += self._noise[step * 131 % (15 * _BATCH) :][:_BATCH]
        batch *= self._kept[step * 97 % (15 * _BATCH) :][:_BATCH]


def _learn(
    features: CellFeatures, rows: Rows, left_out: int, epochs: float, restraint: float, seed: int
) -> PartNetwork:
    """By AdamW, with a logistic loss on the chances and a robust one on the offsets."""
    rng = np.random.default_rng(seed)
    length = features.length
    count = rows.offsets.shape[2]
    units = min(48 + 6 * count, 160)
    values = np.zeros((length + 1) * units + (units + 1) * 3 * count, np.float32)
    gradient = np.zeros_like(values)

    def layers(flat: Float32Array) -> tuple[Float32Array, Float32Array]:
        hidden, outputs = np.split(flat, [(length + 1) * units])
        return hidden.reshape(length + 1, units), outputs.reshape(units + 1, 3 * count)

    hidden, outputs = layers(values)
    hidden_gradient, output_gradient = layers(gradient)
    hidden[:-1] = rng.normal(0, length**-0.5, (length, units))
    outputs[-1, :count] = -3
    disturbances = _Disturbances(features, restraint, rng)
    decay = _DECAY + restraint * _MORE_DECAY
    usable = np.flatnonzero(rows.folds != left_out)
    steps = math.ceil(epochs * len(rows.folds) / _BATCH)
    momentum = np.zeros_like(values)
    energy = np.zeros_like(values)
    for step, batch in enumerate(rng.choice(usable, (steps, _BATCH))):
        inputs = rows.features[batch]
        disturbances.apply(inputs, step)
        active = inputs @ hidden[:-1]
        active += hidden[-1]
        np.maximum(active, 0, out=active)
        predicted = (active @ outputs[:-1] + outputs[-1]).reshape(_BATCH, 3, count)
        errors = loss_gradient(predicted, rows.offsets[batch]).reshape(_BATCH, -1)
        np.matmul(active.T, errors, out=output_gradient[:-1])
        output_gradient[-1] = errors.sum(axis=0)
        back = errors @ outputs[:-1].T
        back *= active > 0
        np.matmul(inputs.T, back, out=hidden_gradient[:-1])
        hidden_gradient[-1] = back.sum(axis=0)

        rate = _RATE * min((step + 1) / 40, 1 - step / steps)
        gradient += 1e-12  # Or a dead unit's moments decay into subnormal numbers, which are slow.
        momentum += 0.1 * (gradient - momentum)
        energy += 0.01 * (gradient * gradient - energy)
        values *= 1 - rate * decay
        values -= rate * momentum / (np.sqrt(energy) + 1e-6)
    return PartNetwork(features, hidden, outputs.reshape(-1, 3, count).transpose(2, 0, 1))


def loss_gradient(predicted: Float32Array, offsets: Float32Array) -> Float32Array:
    """With respect to (rows, 3, n) logits and offsets, given the true (rows, 2, n) `offsets`."""
    squared = np.minimum(np.square(offsets[:, 0]) + np.square(offsets[:, 1]), _NO_VOTE)
    gradient = np.empty_like(predicted)
    chances = 0.5 + 0.5 * np.tanh(predicted[:, 0] / 2)
    gradient[:, 0] = chances - np.exp(squared / (-2 * _PEAK**2))
    misses = predicted[:, 1:] - offsets
    distances = np.sqrt(np.square(misses[:, 0]) + np.square(misses[:, 1]) + 0.05)
    weights = np.exp(squared / (-2 * _VOTING**2)) * (squared < _NO_VOTE) / (2 * distances)
    gradient[:, 1:] = misses * weights[:, None]
    return gradient
