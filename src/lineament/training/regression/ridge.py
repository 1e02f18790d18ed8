"""Training cascaded ridge regression in closed form, as in Xiong and De la Torre (2013)."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lineament.core.arrays import Float32Array, Float64Array, Int64Array
from lineament.core.errors import LineamentError
from lineament.core.geometry import fit_similarity, imputed, invert, size_of, transform
from lineament.core.parallel import in_parallel
from lineament.features.descriptors import Descriptor
from lineament.features.frames import Framing, Region
from lineament.fitting.regression.ridge import DescriptorBasis, RidgeExpert
from lineament.fitting.stage import Stage
from lineament.training.calibration import prior_bytes
from lineament.training.data.augmentation import Augmenter
from lineament.training.data.split import Split, further_folds, mean_shape
from lineament.training.linear_models import solve_ridge
from lineament.training.settings import RidgeSettings
from lineament.training.trainer import CascadePlan, Learnt, Trainer

_PENALTIES = (10**-2.8, 10**-1.6, 10**-0.9)  # For each row.
_JOINT_FRACTIONS = (1.0, 0.0, 0.5)  # Of the regression on all points, against each on its own.
_SHARED_CROP = 90  # px: from this size on, the start shapes on one sample share a crop.
_SWAPPED = 0.8  # The fraction of training rows that go on from a validation row's error.
_SAMPLES_AN_OBJECT = 10
_MOST_STARTS_AN_OBJECT = 150
_FEWEST_ROWS = 3000
# Few objects cannot pin down the weights of many inputs, and time grows as their cube.
_INPUTS_AN_OBJECT = 15
_INPUTS_OF_FEW = 1400
# These bound the memory, whatever the number of points.
_MOST_SAMPLE_PIXELS = 1 << 30
_MOST_POINTS_IN_ALL_ROWS = 1 << 22
_MOST_DESCRIPTOR_VALUES = 3 << 25


class RidgeTrainer(Trainer[RidgeSettings]):
    def model_bytes(self, points: int) -> int:
        axes = self._axes(points)
        values = points * (axes + 2) * 2 * points + points * axes * self.settings.descriptor.length
        return len(self._sizes(0)) * (4 * values + prior_bytes(points))

    def plans(self, split: Split) -> list[CascadePlan]:
        dataset = split.training
        sizes = self._sizes(float(np.median([size_of(sample.points) for sample in dataset])))
        plan = CascadePlan(
            split=split,
            mean=mean_shape(dataset, self.settings.augmentation.mirror),
            augmentation=self.settings.augmentation,
            sample_size=max(sizes),
            crop_size=max(sizes) * (1.5 if len(dataset) < 500 else 1),
            learn=partial(self._learn, sizes, further_folds(split, self.seed)),
        )
        return [plan]

    def _sizes(self, object_size: float) -> tuple[float, ...]:
        """From where a descriptor spans half the object to all the detail that there is, twice."""
        finest = round(min(max(object_size, 48), 290))
        between = np.geomspace(min(55, 0.6 * finest), finest, 4).round()
        return self.settings.sizes or (26, *between, finest)

    def _axes(self, points: int, objects: float = math.inf) -> int:
        """How many principal components of each point's descriptor are kept."""
        inputs = min(self.settings.inputs, max(_INPUTS_AN_OBJECT * objects, _INPUTS_OF_FEW))
        wanted = int(np.clip(inputs // points, 4, 48))
        return min(wanted, self.settings.descriptor.length)

    def _learn(
        self,
        sizes: tuple[float, ...],
        folds: list[Int64Array],
        training: Augmenter,
        validation: Augmenter,
    ) -> Learnt:
        rng = np.random.default_rng(self.seed)
        descriptor = self.settings.descriptor
        count = len(training.mean)
        objects = len(training.crops)
        axes = self._axes(count, objects)
        rows = int(self.settings.starts_an_input * axes * count)
        rows = max(min(rows, _MOST_STARTS_AN_OBJECT * objects), _FEWEST_ROWS, objects)
        rows = min(rows, _MOST_POINTS_IN_ALL_ROWS // count)
        validation_rows = max(min(rows * len(validation.crops) // objects, rows), 200)
        known = _Searches.drawn(training, rows, descriptor, self.seed)
        new = _Searches.drawn(validation, validation_rows, descriptor, self.seed + 1)

        fold_rows = [np.flatnonzero(np.isin(known.owners, fold)) for fold in folds]

        def next_stage(size: float) -> list[Stage]:
            framing = Framing(training.mean * size, descriptor.margin())
            known_rows, basis = known.observe(framing, axes)
            new_rows, _ = new.observe(framing, basis)
            weights = _regress(known_rows, new_rows, axes, fold_rows)
            validation_weights = weights[1]
            new_errors = new_rows.errors(validation_weights)
            known.move(known_rows, _mixed(known_rows.errors(validation_weights), new_errors, rng))
            new.move(new_rows, new_errors)
            return [Stage(framing, RidgeExpert(basis, one, descriptor)) for one in weights]

        versions = [next_stage(size) for size in self.progress(sizes, "Fitting stages", len(sizes))]
        stages, validation_stages, *others = zip(*versions, strict=True)
        return Learnt(stages, validation_stages, folds=tuple(zip(folds, others, strict=True)))


class _Rows(NamedTuple):
    """One stage's regression problem, with a row for each search.

    Attributes:
        targets: (rows, 2n) offsets to the true points, in crop pixels.
        to_image: (rows, 2, 2), which takes a row vector from crop to image pixels.
    """

    inputs: Float32Array
    targets: Float32Array
    to_image: Float64Array

    def errors(self, weights: Float32Array) -> Float32Array:
        errors: Float32Array = self.inputs @ weights - self.targets
        return errors


@dataclass
class _Searches:
    """Searches under way: samples, their true shapes, and (samples, starts, n, 2) `points`.

    `owners` gives the object that each search is on.
    """

    regions: list[Region]
    truth: Float64Array
    points: Float64Array
    descriptor: Descriptor
    owners: Int64Array

    @classmethod
    def drawn(
        cls, augmenter: Augmenter, rows: int, descriptor: Descriptor, seed: int
    ) -> "_Searches":
        objects = len(augmenter.crops)
        most = min(rows, int(_MOST_SAMPLE_PIXELS / (3 * augmenter.size) ** 2))
        samples = min(max(_SAMPLES_AN_OBJECT * objects, rows // 25), most)
        order = np.random.default_rng(seed).permutation(objects)

        def draw(number: int) -> tuple[Region, Float64Array, Float64Array]:
            rng = np.random.default_rng((seed, number))
            image, points = augmenter.sample(order[number % objects], rng)
            points = imputed(points, augmenter.mean)
            starts = [
                augmenter.start_shape(points, rng, 0.55) for _ in range(math.ceil(rows / samples))
            ]
            return Region(image, points), points, np.array(starts)

        regions, truth, starts = zip(*in_parallel(draw, range(samples)), strict=True)
        owners = np.resize(order, samples).repeat(len(starts[0]))
        return cls(list(regions), np.array(truth), np.array(starts), descriptor, owners)

    def observe(
        self, framing: Framing, basis: DescriptorBasis | int
    ) -> tuple[_Rows, DescriptorBasis]:
        """The rows, and their basis. Given only its number of axes, the first batch yields it."""
        samples, starts, count, _ = self.points.shape
        deviations = np.empty_like(self.points)
        targets = np.empty(self.points.shape, np.float32)
        to_image = np.empty((samples, starts, 2, 2))
        batch_size = len(self._descriptors)
        # In a large crop the starts have all but the same pose, and cutting it is the cost.
        together = starts if framing.size > _SHARED_CROP else 1

        def describe(sample: int) -> None:
            descriptors = self._descriptors[sample % batch_size]
            for first in range(0, starts, together):
                some = slice(first, first + together)
                crop = framing.cut(self.regions[sample], self.points[sample, first])
                points = crop.from_image(self.points[sample, some].reshape(-1, 2))
                vectors, centres = self.descriptor.describe(crop.pixels, points)
                descriptors[some] = vectors.reshape(together, count, -1)
                truth = crop.from_image(self.truth[sample])
                targets[sample, some] = truth - centres.reshape(together, count, 2)
                to_image[sample, some] = crop.to_image[:, :2].T
                deviations[sample, first] = crop.deviation
                for other in range(first + 1, first + together):
                    deviations[sample, other] = _deviation(self.points[sample, other], framing)

        inputs = []
        for first in range(0, samples, batch_size):
            batch = range(first, min(first + batch_size, samples))
            in_parallel(describe, batch)
            descriptors = self._descriptors[: len(batch)].reshape(len(batch) * starts, count, -1)
            if not np.isfinite(descriptors.sum()):
                raise LineamentError(f"{self.descriptor} gave values that are not finite")
            if isinstance(basis, int):
                basis = _principal_axes(descriptors[:: len(descriptors) // 3000 + 1], basis)
            inputs.append(basis.inputs(descriptors, deviations[batch].reshape(-1, count, 2)))
        assert isinstance(basis, DescriptorBasis)
        joined = np.concatenate(inputs) if len(inputs) > 1 else inputs[0]
        return _Rows(joined, targets.reshape(-1, 2 * count), to_image.reshape(-1, 2, 2)), basis

    def move(self, rows: _Rows, errors: Float32Array) -> None:
        """Put the shapes at (rows, 2n) `errors` from the truth, in crop pixels."""
        in_image = errors.reshape(len(errors), -1, 2) @ rows.to_image
        self.points = self.truth[:, None] + in_image.reshape(self.points.shape)

    @cached_property
    def _descriptors(self) -> Float32Array:
        """Room for a batch of samples. Every stage reuses it, since fresh memory is slow."""
        shape = (*self.points.shape[1:3], self.descriptor.length)
        batch_size = max(_MOST_DESCRIPTOR_VALUES // math.prod(shape), 1)
        return np.empty((min(batch_size, len(self.points)), *shape), np.float32)


def _deviation(shape: Float64Array, framing: Framing) -> Float64Array:
    to_template = invert(fit_similarity(framing.template, shape))
    deviation: Float64Array = transform(to_template, shape) - framing.template
    return deviation


def _principal_axes(descriptors: Float32Array, count: int) -> DescriptorBasis:
    """They are scaled as if the descriptors had unit length, which the penalties suit."""
    mean = descriptors.mean(axis=0)
    length = math.sqrt(np.square(descriptors[::16]).sum(axis=2).mean()) or 1.0

    def axes(point: int) -> Float32Array:
        centred = descriptors[:, point] - mean[point]
        _, vectors = np.linalg.eigh(centred.T @ centred)
        largest: Float32Array = vectors.T[::-1][:count] / length
        return largest

    return DescriptorBasis(mean, np.array(in_parallel(axes, range(len(mean)))))


def _regress(known: _Rows, new: _Rows, axes: int, folds: list[Int64Array]) -> list[Float32Array]:
    """Weights from all the rows; from the `known` alone; and from all but each fold of those.

    They are regularised as suits the `new`.
    """
    # The folds divide the rows, so their equations are needed anyway, and add up to the whole.
    by_fold = in_parallel(lambda fold: _Equations.of(known, fold), folds)
    equations = reduce(_Equations.plus, by_fold or [_Equations.of(known)])
    least_error = math.inf
    for penalty in _PENALTIES:
        joint, separate = equations.solutions(axes, penalty)
        joint_errors = new.errors(joint).reshape(-1, 2)
        separate_errors = new.errors(separate).reshape(-1, 2)
        for fraction in _JOINT_FRACTIONS:
            errors = fraction * joint_errors + (1 - fraction) * separate_errors
            error = float(np.linalg.norm(errors, axis=1).mean())
            if error < least_error:
                least_error = error
                best = (penalty, fraction, fraction * joint + (1 - fraction) * separate)
    penalty, fraction, weights = best
    equations = equations.plus(_Equations.of(new))

    def without(fold: _Equations | None) -> Float32Array:
        rest = equations if fold is None else equations.minus(fold)
        joint, separate = rest.solutions(axes, penalty)
        return fraction * joint + (1 - fraction) * separate

    from_all, *from_others = in_parallel(without, [None, *by_fold]) if folds else [without(None)]
    return [from_all, weights, *from_others]


class _Equations(NamedTuple):
    """The normal equations of some `rows`."""

    gram: Float32Array
    moments: Float32Array
    rows: int

    @classmethod
    def of(cls, rows: _Rows, chosen: Int64Array | slice = slice(None)) -> "_Equations":
        inputs = rows.inputs[chosen]
        return cls(inputs.T @ inputs, inputs.T @ rows.targets[chosen], len(inputs))

    def plus(self, other: "_Equations") -> "_Equations":
        return _Equations(*map(operator.add, self, other))

    def minus(self, other: "_Equations") -> "_Equations":
        return _Equations(*map(operator.sub, self, other))

    def solutions(self, axes: int, penalty: float) -> tuple[Float32Array, Float32Array]:
        """The regression on all points' descriptors, and that of each point on its own."""
        gram, moments, rows = self
        penalty *= rows
        count = moments.shape[1] // 2
        inputs = np.arange(count * axes).reshape(count, axes, 1)
        outputs = np.arange(2 * count).reshape(count, 1, 2)
        separate = np.zeros_like(moments)
        blocks = gram[inputs, inputs.swapaxes(1, 2)]
        separate[inputs, outputs] = solve_ridge(blocks, moments[inputs, outputs], 0.1 * penalty)
        return solve_ridge(gram, moments, penalty), separate


def _mixed(errors: Float32Array, new_errors: Float32Array, rng: Generator) -> Float32Array:
    """A cascade is too good on its own objects, so most get the errors made on new ones."""
    swapped = np.flatnonzero(rng.random(len(errors)) < _SWAPPED)
    drawn = rng.choice(new_errors, len(swapped))
    errors[swapped] = drawn * rng.choice([-1, 1], (len(swapped), 1))
    return errors
