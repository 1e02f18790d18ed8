"""Choosing each strategy's settings, by the same search on the same validation samples."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lineament.core.arrays import Float64Array, UInt8Array
from lineament.core.geometry import align, size_of
from lineament.core.parallel import in_parallel
from lineament.features.frames import AlignedCrop, Region
from lineament.fitting.clm.expert import ResponseExpert
from lineament.fitting.clm.response_maps import ResponseMaps
from lineament.fitting.clm.strategies import Strategy
from lineament.fitting.stage import Stage, State, search
from lineament.shape.pca import ShapeModel
from lineament.training.data.augmentation import Augmenter, jitter

# The values that tuning tries.
_TRUSTS = (0.03, 0.1, 0.25, 0.6, 1.5, 4.0)
_FRACTIONS_OF_MODES = (0.25, 0.5, 1.0)
_FIRST_SHARES = (0.15, 0.4, 1.0, 2.5)
_WORST = 0.1  # A lost fit counts as this fraction of the object's size and no more.


class _Trial(NamedTuple):
    """A search to be made. Its first `crop` and `maps` are the same for every strategy."""

    image: UInt8Array
    truth: Float64Array
    start: Float64Array
    crop: AlignedCrop
    maps: list[ResponseMaps]


def perturbed(shape: Float64Array, rng: Generator) -> Float64Array:
    """About as far off as a detector's box leaves a start shape."""
    return jitter(shape, rng, shift=0.04, zoom=0.05, roll=4)


class Tuner:
    """Judges strategies by `trials` searches. Its `stages` have all of the model's detectors."""

    def __init__(
        self, stages: list[Stage], shapes: ShapeModel, validation: Augmenter, trials: int, seed: int
    ) -> None:
        self._stages = stages
        self._shapes = shapes

        def trial(number: int) -> _Trial:
            rng = np.random.default_rng((seed, number))
            image, truth = validation.sample(number % len(validation.crops), rng)
            return self._begun(image, truth, perturbed(align(validation.mean, truth), rng))

        self._trials = in_parallel(trial, range(trials))

    def tuned(self, strategy: Strategy) -> Strategy:
        """Its trust is chosen, and then its number of modes. Fusion first chooses its mix."""
        error = cache(self._error)

        def best(candidates: list[Strategy]) -> Strategy:
            return candidates[int(np.argmin(in_parallel(error, candidates)))]

        modes = len(self._shapes.modes)
        counts = [max(round(fraction * modes), 1) for fraction in _FRACTIONS_OF_MODES]
        strategy = replace(strategy, modes=counts[1])
        if strategy.fusion:
            strategy = best([replace(strategy, first_share=share) for share in _FIRST_SHARES])
        strategy = best([replace(strategy, trust=trust) for trust in _TRUSTS])
        return best([replace(strategy, modes=count) for count in counts])

    def _begun(self, image: UInt8Array, truth: Float64Array, start: Float64Array) -> _Trial:
        first = self._stages[0]
        assert isinstance(first.expert, ResponseExpert)
        crop = first.framing.cut(Region(image, start), start)
        return _Trial(image, truth, start, crop, first.expert.respond(crop, None).maps)

    def _error(self, strategy: Strategy) -> float:
        first, *later = (strategy.applied(stage, self._shapes) for stage in self._stages)
        assert isinstance(first.expert, ResponseExpert)
        total = 0.0
        for image, truth, start, crop, maps in self._trials:
            response = first.expert.reading(maps[: len(first.expert.detectors)])
            state = first.conclude(crop, response, State(start))
            points = search(later, image, state.points, None, state.belief).points
            distances = np.linalg.norm(points - truth, axis=1)
            total += min(float(np.nanmean(distances)) / size_of(truth), _WORST)
        return total
