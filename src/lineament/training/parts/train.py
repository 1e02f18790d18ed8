"""Adding to a cascade's model the search by parts and the closer look, where they help.

Each is tried on photos that its network never saw. Those tries say how rigid the object is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import BoolArray, Float32Array, Float64Array
from lineament.core.geometry import align, invert, size_of, transform
from lineament.core.parallel import in_parallel
from lineament.core.progress import Progress
from lineament.datasets.dataset import Sample
from lineament.evaluation.holdout import Fold, Found
from lineament.features.backbone import Backbone
from lineament.features.dense_hog import CELL
from lineament.features.frames import Region
from lineament.fitting.cascade import Cascade
from lineament.fitting.parts.expert import PartExpert, PartResponse
from lineament.fitting.parts.framing import PartFraming
from lineament.fitting.parts.network import PartNetwork
from lineament.fitting.parts.search import PartSearch, believable_moves
from lineament.fitting.stage import Stage, State
from lineament.model.model import Model
from lineament.model.object_finder import refitted
from lineament.schemes import Scheme
from lineament.training.parts.constellation import completed, learn_constellation
from lineament.training.parts.network import Course, ensemble_of, train_networks
from lineament.training.parts.photos import Photo
from lineament.training.parts.views import Views, usual_roll
from lineament.training.parts.weighing import best_gains, in_view_lines, search_calibration

MOST_POINTS = 100

_WHOLE = 320  # px squared: the most in a picture of the whole image,
_CLOSER = 350  # and in a closer look.
_MARGIN = 0.15  # Of the size, around a closer look.
_REACH = 1.7 * CELL
# Templates need no help while the mean error and the worst are under these fractions of the size,
_RIGID = (0.015, 0.04)
_ENOUGH_TO_TELL = 20  # among this many images.
_CLEARLY_WORSE = 1.25
_LIMBER = 0.06  # Of the size: the points' mean distance from the aligned mean shape.
# Under this error, in a closer look's pixels, it gains too little to be worth doubling the time.
_NEARLY_EXACT = 1.5
# With a backbone, the search and the closer look are fully restrained up to this many images.
_FEW = (2, 4)
_SHIFTS = 3  # Of a closer look with a backbone.


class _Hunches(NamedTuple):
    """The gains of the cascade and of the closer look, when there is nothing to go by."""

    rigidity: float
    closer: float


_WITH_BACKBONE = _Hunches(0.3, 1.0)  # It learns more from one image than a cascade does.
_WITHOUT_BACKBONE = _Hunches(0.5, 0.5)


@dataclass(frozen=True)
class PartTrainer:
    """The first of the `photos`' folds are those of `folds`, whose models never saw them.

    Attributes:
        views: Augmented pictures for each network.
        images: How many different ones there are, without copies.
    """

    photos: Sequence[Photo]
    folds: Sequence[Fold]
    found: Found
    backbone: Backbone | None
    views: int
    images: int
    mirror: bool
    seed: int
    progress: Progress

    def added_to(self, model: Model) -> tuple[Model, list[Fold], Found]:
        """The model and the folds' models with parts, and what the latter now find."""
        if not self._tries:
            return model, list(self.folds), self.found
        models = [model, *(fold.model for fold in self.folds)]
        points = np.array([transform(invert(p.to_image), self.found[s]) for p, s in self._tries])
        if self._needs_search(points):
            models, points = self._with_search(models, points)
        if self._needs_closer_look(models[0], points):
            models, points = self._with_closer_look(models, points)
        folds = [Fold(fold.held_out, own) for fold, own in zip(self.folds, models[1:], strict=True)]
        found = {
            sample: transform(photo.to_image, own)
            for (photo, sample), own in zip(self._tries, points, strict=True)
        }
        return models[0], folds, self.found | found

    def _needs_search(self, points: Float64Array) -> bool:
        samples = [sample for photo in self.photos for sample in photo.samples]
        if len({sample.image_key for sample in samples}) < len(samples):  # It finds one an image.
            return False
        errors = np.nanmean(np.linalg.norm(points - self._truth, axis=2), axis=1) / self._sizes
        is_rigid = errors.mean() < _RIGID[0] and errors.max() < _RIGID[1]
        return not is_rigid or self.images < _ENOUGH_TO_TELL

    def _with_search(
        self, models: list[Model], before: Float64Array
    ) -> tuple[list[Model], Float64Array]:
        views = self._whole_views()
        course = Course(self.views, self.backbone, self._restraint(_FEW[0]))
        count = len(self._mean)
        stages = []
        for number, network in enumerate(self._networks(views, course)):
            known = [photo for photo in self.photos if photo.fold != number - 1] or self.photos
            constellation = learn_constellation(known, views, self.images)
            expert = PartExpert(network, _REACH, np.ones(count), searches=True)
            stages.append(Stage(views.framing, expert, (constellation,), rounds=2))

        def attempt(index: int) -> tuple[Float64Array, ...]:
            photo, _ = self._tries[index]
            stage = stages[1 + photo.fold]
            crop, response, state = stage.run(Region(photo.pixels, self._mean), State(self._mean))
            assert isinstance(response, PartResponse) and isinstance(stage.expert, PartExpert)
            assert isinstance(response.cells, np.ndarray)
            cells = _without(response.cells, crop.from_image(state.points))
            empty = stage.conclude(crop, PartResponse(stage.expert, cells), State(self._mean))
            refined = refitted(self.folds[photo.fold].model.submodels, photo.pixels, state.points)
            evidence = np.array([state.evidence, empty.evidence])
            moves = believable_moves(state.points, refined)
            return (
                state.points,
                state.covariance,
                refined.points,
                moves,
                response.strengths,
                evidence,
            )

        tries = in_parallel(attempt, range(len(self._tries)), "Trying it", self.progress)
        found, covariances, refined, moves, strengths, evidence = map(
            np.array, zip(*tries, strict=True)
        )
        errors = found - self._truth
        calibration = search_calibration(
            evidence[:, 0], evidence[:, 1], errors, covariances, self._sizes
        )
        rigidity = best_gains(errors, moves, self.images, self._hunches.rigidity)
        # Parts that move far are better left to the search, unless the cascade clearly gains.
        moves_far = np.linalg.norm(self._aligned - self._mean, axis=2).mean() > _LIMBER
        allowance = 1 / _CLEARLY_WORSE if moves_far else _CLEARLY_WORSE
        is_loose = self._error(refined) > allowance * self._error(found)
        points = found if is_loose else found + rigidity[:, None] * moves
        if not self.backbone and self._error(points) > _CLEARLY_WORSE * self._error(before):
            return models, before

        in_view = self._in_view(strengths)

        def cascade(stage: Stage, leash: float) -> Cascade:
            assert isinstance(stage.expert, PartExpert)
            expert = replace(stage.expert, leash=leash, in_view=in_view)
            return Cascade(self._mean, (replace(stage, expert=expert),), calibration)

        def with_search(model: Model, stage: Stage) -> Model:
            if not is_loose:
                return replace(model, search=PartSearch(cascade(stage, 0), rigidity))
            leashed = cascade(stage, stage.framing.size)
            return replace(
                model, search=PartSearch(cascade(stage, 0)), cascade=leashed, locator=None
            )

        return list(map(with_search, models, stages)), points

    def _with_closer_look(
        self, models: list[Model], before: Float64Array
    ) -> tuple[list[Model], Float64Array]:
        views = self._closer_views()
        backbone = self.backbone and self.backbone.without_last_layer()
        networks = self._networks(views, Course(self.views, backbone, self._restraint(_FEW[1])))
        experts = [PartExpert(network, _REACH, np.ones(len(self._mean))) for network in networks]
        if self.backbone:  # A fit has time for two runs of it, of which a search takes one.
            twice = models[0].search is None
            experts = [replace(one, shifts=_SHIFTS, looks_twice=twice) for one in experts]

        def attempt(index: int) -> tuple[Float64Array, Float64Array]:
            photo, _ = self._tries[index]
            stage = Stage(views.framing, experts[1 + photo.fold])
            _, response, state = stage.run(
                Region(photo.pixels, before[index]), State(before[index])
            )
            assert isinstance(response, PartResponse)
            return state.points, response.strengths

        tries = in_parallel(attempt, range(len(self._tries)), "Trying it", self.progress)
        found, strengths = map(np.array, zip(*tries, strict=True))
        gains = best_gains(before - self._truth, found - before, self.images, self._hunches.closer)
        points = before + gains[:, None] * (found - before)
        in_view = None if models[0].is_loose else self._in_view(strengths)
        is_useless = (
            self._error(points) > 0.99 * self._error(before) and self.images >= _ENOUGH_TO_TELL
        )
        if is_useless and in_view is None:
            return models, before
        stages = [Stage(views.framing, replace(e, gains=gains, in_view=in_view)) for e in experts]
        return [replace(m, closer=stage) for m, stage in zip(models, stages, strict=True)], points

    def _needs_closer_look(self, model: Model, points: Float64Array) -> bool:
        if self.backbone or model.search or self._has_gaps or self.images < _ENOUGH_TO_TELL:
            return True
        scale = self._closer_views().framing.size / float(np.median(self._sizes))
        return scale * self._error(points) > _NEARLY_EXACT

    def _restraint(self, few: int) -> float:
        return min(few / self.images, 1) if self.backbone else 0

    def _networks(self, views: Views, course: Course) -> list[PartNetwork]:
        """The whole ensemble, and then each fold's member."""
        held_out = len(self.folds)
        members = train_networks(self.photos, views, course, held_out, self.seed, self.progress)
        return [ensemble_of(members), *members[:held_out]]

    def _whole_views(self) -> Views:
        sides = [math.sqrt(math.prod(photo.pixels.shape[:2])) for photo in self.photos]
        shares = [size_of(photo.shapes[0]) / s for photo, s in zip(self.photos, sides, strict=True)]
        whole = _WHOLE if self.backbone else min(float(np.median(sides)), _WHOLE)
        size = float(np.clip(whole * np.median(shares), 2, 1000))
        framing = PartFraming(self._mean * size, 1, whole, self._colour)
        return Views(framing, self._scheme, self.mirror, usual_roll(self._shapes), 0.15, 0.15)

    def _closer_views(self) -> Views:
        aligned = self._aligned
        beyond = np.maximum(self._mean.min(axis=0) - aligned, aligned - self._mean.max(axis=0))
        margin = min(max(float(np.quantile(beyond.max(axis=(1, 2)), 0.95)) + 0.08, _MARGIN), 0.5)
        largest = _CLOSER / math.sqrt(np.prod(np.ptp(self._mean, axis=0) + 2 * margin))
        size = min(2 * float(np.median([size_of(shape) for shape in self._shapes])), largest)
        framing = PartFraming(self._mean * size, math.ceil(margin * size), 0, self._colour)
        return Views(framing, self._scheme, self.mirror, 3.0, 0.05, 0.02)

    def _in_view(self, strengths: Float64Array) -> Float64Array | None:
        if not self._has_gaps:
            return None
        labelled: BoolArray = ~np.isnan(self._truth[..., 0])
        return in_view_lines(strengths, labelled)

    def _error(self, points: Float64Array) -> float:
        return float(np.nanmean(np.linalg.norm(points - self._truth, axis=2)))

    @cached_property
    def _tries(self) -> list[tuple[Photo, Sample]]:
        seen = {sample for sample, points in self.found.items() if np.isfinite(points).all()}
        return [(p, sample) for p in self.photos for sample in p.samples if sample in seen]

    @cached_property
    def _truth(self) -> Float64Array:
        return np.array([photo.shapes[photo.samples.index(s)] for photo, s in self._tries])

    @cached_property
    def _sizes(self) -> Float64Array:
        return np.array([size_of(shape) for shape in self._truth])

    @cached_property
    def _shapes(self) -> Float64Array:
        return completed(np.concatenate([photo.shapes for photo in self.photos]), self._mean)

    @cached_property
    def _aligned(self) -> Float64Array:
        return np.array([align(shape, self._mean) for shape in self._shapes])

    @property
    def _has_gaps(self) -> bool:
        return any(np.isnan(photo.shapes).any() for photo in self.photos)

    @property
    def _hunches(self) -> _Hunches:
        return _WITH_BACKBONE if self.backbone else _WITHOUT_BACKBONE

    @property
    def _mean(self) -> Float64Array:
        return self.folds[0].model.cascade.mean

    @property
    def _scheme(self) -> Scheme:
        return self.folds[0].model.scheme

    @cached_property
    def _colour(self) -> bool:
        return any(photo.pixels.ndim == 3 for photo in self.photos)


def _without(cells: Float32Array, points: Float64Array) -> Float32Array:
    """As if the object were not there: the cells near its points are replaced by the usual one."""
    rows, columns, _ = cells.shape
    grid = np.indices((rows, columns)).T - (np.array([rows, columns]) - 1) / 2
    distances = np.linalg.norm(grid.swapaxes(0, 1)[..., None, ::-1] - points / CELL, axis=3)
    return np.where(distances.min(axis=2, keepdims=True) < 5, cells.mean(axis=(0, 1)), cells)
