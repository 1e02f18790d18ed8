"""The tensor forms of the part network's pictures and expert, and of joining it to a cascade."""

import math

import numpy as np

from lineament.core.geometry_graph import bounding_box, box_sizes, fit_similarity, undo_similarity
from lineament.core.graph import (
    Tensor,
    Transposed,
    affine,
    as_tensor,
    concatenate,
    form,
    form_of,
    op,
    where,
)
from lineament.core.resampling_graph import Pyramid, size_of, to_bytes
from lineament.features.cells import SIDE_STEP
from lineament.features.dense_hog import CELL
from lineament.features.frames_graph import Crop
from lineament.fitting.cascade_graph import Found
from lineament.fitting.parts.expert import (
    _AROUND,
    _FAINT,
    _LEAST_LOGIT,
    _MOST_LEASH,
    _NOISE,
    _PEAKS,
    PartExpert,
)
from lineament.fitting.parts.framing import _LARGEST_STEP, _LONGEST_SIDE, PartFraming
from lineament.fitting.parts.search import _ASTRAY
from lineament.fitting.stage_graph import Memory
from lineament.shape.estimate_graph import Guess

_NO_VOTE = -1e4  # The logit of a cell beyond the picture.


@form_of(PartFraming)
def _cut(framing: PartFraming, pyramid: Pyramid, points: Tensor) -> Crop:
    if framing.whole:
        sides = pyramid.size[None]
        step = (sides.product().sqrt() / framing.whole).at_least(sides.max() / _LONGEST_SIDE)
        linear = step * np.eye(2)
        centre = (sides - 1) * 0.5
        size = ((sides / step / SIDE_STEP - 0.01).ceil() * SIDE_STEP).clip(2 * SIDE_STEP)
    else:
        template = framing.template
        middle = (template.min(axis=0) + template.max(axis=0)) / 2
        linear, centre = fit_similarity(template - middle, points)
        size = as_tensor(np.array([framing.placed((1, 1), template.copy())[1]], float))
    origin = affine(size - 1, linear, centre, gain=-0.5)
    pixels = to_bytes(pyramid.warp(linear, origin, size, _LARGEST_STEP))
    local = undo_similarity(points, linear, centre)
    return Crop(pixels, size, local, as_tensor(np.zeros_like(framing.template)), linear, centre)


class _Response:
    memory = None

    def __init__(self, expert: PartExpert, picture: Tensor) -> None:
        maps = form(expert.network.features, picture)
        self._expert = expert
        self._last = size_of(maps) - 1
        self._columns = maps.sides(3)
        self._sides = maps.sides(2)
        self._cells = op("Flatten", maps, axis=2).transpose()
        self.evidence = as_tensor(np.zeros((1, 2)))

    def observe(self, points: Tensor, iteration: int) -> Guess:
        expert = self._expert
        count = expert.point_count
        if expert.searches and iteration == 0:
            unit = as_tensor(np.tile(CELL**2 * np.eye(2), (count, 1, 1)))
            return Guess(points, unit, peaks=self._peaks(points))
        places, logits = self._votes(points)
        chances = _log_chance(logits)
        mean = points[:, None]
        for _ in range(expert.shifts):
            squared = (places - mean).squares(2)
            weights = (chances - squared / (2 * expert.reach**2)).softmax()[:, None]
            mean = weights @ places
        offsets = places - mean
        scatter = (offsets.transpose(0, 2, 1) * weights) @ offsets
        strengths = logits.max(1).clip(_LEAST_LOGIT)
        middles = strengths.top([count])[0][[(count - 1) // 2, count // 2]]
        self.evidence = concatenate([strengths.mean(keep=True), middles.mean(keep=True)])[None]
        doubt = 1 + ((math.log(_FAINT) - _log_chance(strengths)) * 2).exp()
        in_view = None
        if expert.in_view is not None:
            in_view = strengths * expert.in_view[:, 0] + expert.in_view[:, 1]
        return Guess(
            points=points + (mean.reshape(count, 2) - points) * expert.gains[:, None],
            covariance=(scatter + _NOISE**2 * np.eye(2)) * doubt[:, None, None],
            in_view=in_view,
        )

    def _units(self, cells: Tensor) -> Tensor:
        hidden = self._expert.network.hidden
        sums: Tensor = cells @ hidden[:-1] + hidden[-1]
        return sums.relu()

    def _votes(self, points: Tensor) -> tuple[Tensor, Tensor]:
        last = self._last
        wanted = (points / CELL + last * 0.5).relu().at_most(last).round()[:, None] + _AROUND
        voters = wanted.relu().at_most(last)
        whole = voters.astype(np.int64)
        cells = self._cells[whole[:, :, 1] * self._columns + whole[:, :, 0]]
        outputs = self._expert.network.outputs
        votes = self._units(cells) @ outputs[:, :-1] + outputs[:, -1:]
        logits = where(abs(voters - wanted).sum(2) > 0, _NO_VOTE, votes[:, :, 0])
        return (voters + votes[:, :, 1:] - last * 0.5) * CELL, logits

    def _peaks(self, start: Tensor) -> Tensor:
        expert = self._expert
        weights = expert.network.outputs[:, :, 0]
        logits = affine(weights[:, :-1], Transposed(self._units(self._cells)), weights[:, -1:])
        maps = logits.reshape(concatenate([[1, -1], self._sides]))
        highest = op("MaxPool", maps, kernel_shape=[3, 3], pads=[1] * 4)
        heights = where(maps < highest, maps - 100, maps).reshape(expert.point_count, -1)
        heights, best = heights.top([_PEAKS])
        best = best[:, :, None]
        cells = concatenate([op("Mod", best, self._columns), best / self._columns], 2)
        places = (cells.astype(np.float32) - self._last * 0.5) * CELL
        logs = _log_chance(heights)
        if expert.leash:
            squared = (places - start[:, None]).squares(2)
            logs -= (squared / (2 * expert.leash**2)).clip(None, _MOST_LEASH)
        return concatenate([places, logs[:, :, None]], 2)


@form_of(PartExpert)
def _respond(expert: PartExpert, crop: Crop, memory: Memory | None) -> _Response:
    return _Response(expert, crop.pixels)


def _log_chance(logits: Tensor) -> Tensor:
    return -op("Softplus", -logits)


def joined(rigidity: np.ndarray, found: Found, refined: Found) -> Found:
    """`PartSearch.joined`."""
    moves = refined.points - found.points
    reach = box_sizes(bounding_box(found.points)) * _ASTRAY + 1e-9
    squared = (moves / reach).squares(1, keep=True)
    believable = moves / (1 + (1 - refined.confidence) * squared * squared)
    return refined._replace(points=found.points + believable * rigidity[:, None])
