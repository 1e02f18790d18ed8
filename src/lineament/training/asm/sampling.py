"""Descriptors on and near each point, for matchers to learn from (Milborrow 2016, 8.9)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineament.core.arrays import BoolArray, Float32Array, Int64Array
from lineament.core.geometry import imputed
from lineament.core.parallel import in_parallel
from lineament.core.progress import Progress, silent
from lineament.features.frames import Framing, Region
from lineament.fitting.asm.probes import Probe
from lineament.schemes import Scheme
from lineament.training.asm.mars import Examples
from lineament.training.data.augmentation import Augmenter

NEGATIVES = 3  # For each positive.
NEGATIVES_MARGIN = 4  # px more that a crop needs, to describe them.
# Bytes of descriptors. Past the first, points are taken in batches, for each of which the samples
# are drawn again.
_MOST_AT_ONCE = 2_500_000_000
_MOST_IN_A_BATCH = 1_000_000_000
_MOST_OF_ONE = 100  # samples. Further ones of the same object teach a matcher nothing more.
_LARGEST_LEVEL = np.iinfo(np.int16).max
_POSITIVES_ONLY = ("euclidean", "mahalanobis", "mosse")  # Matchers that learn from no negatives.
_SPOILED_BY = {
    "glasses": ("_eye", "_pupil"),
    "bad_eye": ("_eye", "_pupil"),
    "beard": ("chin", "jaw_4", "jaw_5", "jaw_6", "jaw_7", "lower_lip_bottom"),
    "moustache": ("upper_lip_top",),
}


class ScorerPlan(NamedTuple):
    """A scorer that is yet to be trained."""

    level: int
    points: Int64Array
    probe: Probe
    matcher: str

    @property
    def negatives(self) -> int:
        """For each positive."""
        return 0 if self.matcher in _POSITIVES_ONLY else NEGATIVES


@dataclass(frozen=True, eq=False)
class PointExamples:
    """One plan's examples.

    Attributes:
        descriptors: (points, samples, examples, length): a positive, and then any negatives.
        units: (samples,) what 1 stands for in those. Integers take as little room as float16,
            and convert many times faster.
        usable: (points, samples), false where a point is missing or its look is spoiled.
    """

    descriptors: NDArray[np.int16]
    units: Float32Array
    usable: BoolArray

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, point: int) -> Examples:
        """A positive weighs as much as its negatives together."""
        usable = self.usable[point]
        # Better spoiled examples than none, as when everyone wears glasses.
        usable = usable | (usable.sum() < 3)
        descriptors = self.descriptors[point, usable] * self.units[usable, None, None]
        samples, examples, length = descriptors.shape
        targets = np.tile(np.arange(examples) == 0, samples).astype(np.float64)
        return Examples(descriptors.reshape(-1, length), targets, 1 + (NEGATIVES - 1) * targets)

    def put(self, sample: int, descriptors: Float32Array, usable: BoolArray) -> None:
        self.units[sample] = max(np.abs(descriptors).max(), 1e-20) / _LARGEST_LEVEL
        self.descriptors[:, sample] = np.rint(descriptors / self.units[sample])
        self.usable[:, sample] = usable


def point_batches(augmenter: Augmenter, samples: int, plans: list[ScorerPlan]) -> list[Int64Array]:
    """The points, in batches whose examples for `plans` fit in memory."""
    count = len(augmenter.mean)
    numbers = sum(len(plan.points) * (1 + plan.negatives) * plan.probe.length for plan in plans)
    size = 2 * numbers * _sample_count(augmenter, samples)
    batches = 1 if size <= _MOST_AT_ONCE else math.ceil(size / _MOST_IN_A_BATCH)
    return np.array_split(np.arange(count), min(batches, count))


def gather(
    augmenter: Augmenter,
    plans: list[ScorerPlan],
    framings: list[Framing],
    samples: int,
    *,
    seed: int,
    impute: bool = False,
    progress: Progress = silent,
) -> list[PointExamples]:
    """For each plan: from every object and its mirror image, and up to `samples` in all."""
    crops = augmenter.crops
    count = _sample_count(augmenter, samples)
    gathered = [
        PointExamples(
            np.empty((len(plan.points), count, 1 + plan.negatives, plan.probe.length), np.int16),
            np.empty(count, np.float32),
            np.empty((len(plan.points), count), bool),
        )
        for plan in plans
    ]

    def describe(number: int) -> None:
        rng = np.random.default_rng((seed, number))
        lap, index = divmod(number, len(crops))
        image, points = augmenter.sample(index, rng, mirror=augmenter.mirrors and lap % 2 == 1)
        spoiled = spoiled_points(augmenter.scheme, crops.tags[index])
        usable = (impute | ~np.isnan(points[:, 0])) & ~spoiled
        points = imputed(points, augmenter.mean)
        region = Region(image, points)
        levels = [framing.cut(region, points) for framing in framings]
        for plan, examples in zip(plans, gathered, strict=True):
            crop = levels[plan.level]
            centres = crop.points[plan.points]
            descriptors = plan.probe.examples(crop, centres, plan.negatives, rng)
            examples.put(number, descriptors, usable[plan.points])

    in_parallel(describe, range(count), "Describing points", progress)
    return gathered


def spoiled_points(scheme: Scheme, tags: frozenset[str]) -> BoolArray:
    """The points whose look the tags spoil, though their place is right (Milborrow 2016, 3.15)."""
    parts = [part for tag in tags for part in _SPOILED_BY.get(tag, ())]
    if not parts:
        return np.zeros(len(scheme), bool)
    return np.array([any(part in name for part in parts) for name in scheme.points])


def _sample_count(augmenter: Augmenter, wanted: int) -> int:
    objects = len(augmenter.crops)
    return max(min(wanted, _MOST_OF_ONE * objects), objects * (2 if augmenter.mirrors else 1))
