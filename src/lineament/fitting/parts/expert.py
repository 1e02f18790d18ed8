"""The expert that reads a `PartNetwork`: its peaks anywhere, and its votes around the points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Float32Array, Float64Array, freeze, require, require_count
from lineament.features.cells import SparseCells, raw_levels
from lineament.features.dense_hog import CELL
from lineament.features.frames import AlignedCrop
from lineament.fitting.expert import Evidence
from lineament.fitting.parts.network import PartNetwork
from lineament.shape.estimate import Estimate

_PEAKS = 8  # For each point.
_AROUND = np.argwhere(np.ones((7, 7)))[:, ::-1] - 3  # The cells that vote, as x and y.
_NOISE = 0.4 * CELL  # Of votes that all agree.
_FAINT = 0.02  # The chance at a peak under which its point is as good as unseen.
_MOST_LEASH = 4.0  # Log odds that a peak can lose for being far from the start.
_LEAST_LOGIT = -8.0
_NUDGE = 6  # px: half of a token, and a cell and a half.
_Cells = Float32Array | SparseCells


@dataclass(frozen=True, eq=False)
class PartExpert:
    """Each point moves toward the mean of the votes around it.

    Attributes:
        reach: The standard deviation of the Gaussian about a point that weighs votes, in pixels.
        gains: (n,) how much of the way each point goes.
        searches: Its first observation is the peaks of the whole picture, for a constraint to
            choose among.
        leash: If not 0, peaks are preferred within about this many pixels of the start.
        in_view: (n, 2) the factor and offset from the logit at a point to the logit that it can be
            seen. None if no label was missing.
        shifts: How often that Gaussian is centred on the latest mean, as in mean shift.
        looks_twice: The cells of a slightly moved picture vote too, which evens out the grid of a
            backbone's tokens.
    """

    network: PartNetwork
    reach: float
    gains: Float64Array
    searches: bool = False
    leash: float = 0.0
    in_view: Float64Array | None = None
    shifts: int = 1
    looks_twice: bool = False

    def __post_init__(self) -> None:
        freeze(self, "gains", np.float64, self.point_count)
        require(self.reach > 0 and self.leash >= 0, "an expert's reach must be positive")
        require_count("an expert's shifts", self.shifts, 1, 100)
        may_look_twice = self.network.features.backbone is not None and not self.searches
        require(may_look_twice or not self.looks_twice, "this expert cannot look twice")
        if self.in_view is not None:
            freeze(self, "in_view", np.float64, self.point_count, 2)

    @property
    def point_count(self) -> int:
        return len(self.network.outputs)

    @property
    def predicts_covariance(self) -> bool:
        return True

    @property
    def margin(self) -> int:
        return 1

    def respond(self, crop: AlignedCrop, memory: Float32Array | None) -> "PartResponse":
        features = self.network.features
        if self.searches:
            return PartResponse(self, features.describe(crop.pixels))
        pictures = [crop.pixels, _nudged(crop.pixels)] if self.looks_twice else [crop.pixels]
        levels = (raw_levels(picture, features.backbone) for picture in pictures)
        return PartResponse(self, *(SparseCells(features, one) for one in levels))


def _nudged(pixels: Float32Array) -> Float32Array:
    """Moved right and down."""
    rows, columns = (np.maximum(np.arange(side) - _NUDGE, 0) for side in pixels.shape[:2])
    return pixels[rows][:, columns]


class Votes(NamedTuple):
    """Around each of n points: (n, k, 2) `places` in pixels, and their (n, k) `logits`."""

    places: Float64Array
    logits: Float64Array

    @classmethod
    def around(cls, network: PartNetwork, cells: _Cells, points: Float64Array) -> "Votes":
        last = np.array(cells.shape[1::-1]) - 1
        wanted = np.rint((points / CELL + last / 2).clip(0, last)).astype(int)[:, None] + _AROUND
        voters = wanted.clip(0, last)
        votes = network.votes(cells[voters[..., 1], voters[..., 0]]).astype(np.float64)
        logits = np.where((voters == wanted).all(axis=2), votes[..., 0], -np.inf)
        return cls((voters + votes[..., 1:] - last / 2) * CELL, logits)

    @property
    def strengths(self) -> Float64Array:
        """(n,) each point's highest logit."""
        strengths: Float64Array = np.maximum(self.logits.max(axis=1), _LEAST_LOGIT)
        return strengths

    def moments(self, points: Float64Array, reach: float) -> tuple[Float64Array, Float64Array]:
        """Their mean and covariance, as a posterior under a Gaussian about `points`."""
        squared = np.square(self.places - points[:, None]).sum(axis=2)
        logs = log_chance(self.logits) - squared / (2 * reach**2)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))[..., None]
        weights /= weights.sum(axis=1, keepdims=True)
        mean = (weights * self.places).sum(axis=1)
        offsets = self.places - mean[:, None]
        return mean, (weights * offsets).swapaxes(1, 2) @ offsets


class PartResponse:
    """`evidence` is of the latest observation, so it is read after them all."""

    memory = None

    def __init__(self, expert: PartExpert, cells: _Cells, nudged: _Cells | None = None) -> None:
        self._expert = expert
        self._nudged = nudged
        self.cells = cells
        self.strengths = np.zeros(expert.point_count)
        self.evidence: Evidence = (0.0, 0.0)

    def observe(self, points: Float64Array, iteration: int, /) -> Estimate:
        expert = self._expert
        if expert.searches and iteration == 0:
            unit = np.tile(CELL**2 * np.eye(2), (len(points), 1, 1))
            return Estimate(points, unit, peaks=self._peaks(points))
        votes = Votes.around(expert.network, self.cells, points)
        if self._nudged is not None:
            places, logits = Votes.around(expert.network, self._nudged, points + _NUDGE)
            votes = Votes(
                np.hstack([votes.places, places - _NUDGE]), np.hstack([votes.logits, logits])
            )
        mean = points
        for _ in range(expert.shifts):
            mean, scatter = votes.moments(mean, expert.reach)
        self.strengths = strengths = votes.strengths
        self.evidence = (float(strengths.mean()), float(np.median(strengths)))
        doubt = 1 + np.square(_FAINT / np.exp(log_chance(strengths)))
        in_view = None
        if expert.in_view is not None:
            in_view = expert.in_view[:, 0] * strengths + expert.in_view[:, 1]
        return Estimate(
            points=points + expert.gains[:, None] * (mean - points),
            covariance=(scatter + _NOISE**2 * np.eye(2)) * doubt[:, None, None],
            in_view=in_view,
        )

    def _peaks(self, start: Float64Array) -> Float64Array:
        assert not isinstance(self.cells, SparseCells)
        cells, logits = strongest_cells(self._expert.network.logits(self.cells), _PEAKS)
        places = (cells - (np.array(self.cells.shape[1::-1]) - 1) / 2) * CELL
        logs = log_chance(logits)
        if self._expert.leash:
            squared = np.square(places - start[:, None]).sum(axis=2)
            logs -= np.minimum(squared / (2 * self._expert.leash**2), _MOST_LEASH)
        return np.dstack([places, logs])


def strongest_cells(maps: Float32Array, count: int) -> tuple[Float64Array, Float64Array]:
    """The (n, count, 2) x and y of the highest local maxima of n maps, and their heights."""
    padded = np.pad(maps, [(0, 0), (1, 1), (1, 1)], "edge")
    highest = np.maximum(np.maximum(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    highest = np.maximum(np.maximum(highest[..., :-2], highest[..., 2:]), highest[..., 1:-1])
    # Other cells are lowered, and not all to one height, among which selection would be slow.
    heights = (maps - np.float32(100) * (maps < highest)).reshape(len(maps), -1)
    best = np.argpartition(heights, -count, axis=1)[:, -count:]
    rows, columns = np.divmod(best, maps.shape[2])
    places = np.dstack([columns, rows]).astype(np.float64)
    return places, np.take_along_axis(heights, best, axis=1).astype(np.float64)


def log_chance(logits: Float64Array) -> Float64Array:
    logs: Float64Array = -np.logaddexp(0, -logits)
    return logs
