"""Training on left and right specimens together, and learning whether they can be told apart."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineament.core.arrays import Float64Array
from lineament.core.geometry import generalised_procrustes
from lineament.core.warping import mirrored
from lineament.datasets.dataset import Dataset, Sample
from lineament.evaluation.holdout import Fold
from lineament.fitting.handedness import (
    CLEARLY_BETTER,
    distances_from_sides,
    is_mirrored,
    reflected,
)
from lineament.images.read import read_image
from lineament.training.data.split import some_shapes

_log = logging.getLogger("lineament")
_MOST_UNCLEAR = 0.2  # Of the shapes. With more, it is a limb that swings, and no mirror.
_TRIALS = 5
_NO_ACCIDENT = 0.15  # A share of mirrored samples that swapped labels would not explain.


def mirrored_samples(dataset: Dataset) -> set[Sample]:
    """Those whose shapes are mirror images of the commoner side, or in a tie of the first's."""
    if dataset.scheme.is_face or dataset.scheme.mirror_pairs:
        return set()
    shapes = some_shapes(dataset, 300)
    first = shapes[np.argmin(np.isnan(shapes).sum(axis=(1, 2)))]
    alike = [shape * (-1 if _is_nearer_mirror(shape, first) else 1, 1) for shape in shapes]
    mean, _ = generalised_procrustes(np.array(alike))
    sides = [is_mirrored(sample.points, mean) for sample in dataset]
    if sides.count(None) > _MOST_UNCLEAR * len(sides) or not (True in sides and False in sides):
        return set()
    others = {sample for sample in dataset if _is_nearer_mirror(sample.points, mean)}
    if 2 * len(others) + (dataset[0] in others) > len(dataset):
        others = set(dataset) - others
    _log.warning(
        "%d of %d shapes, such as that of %s, are mirror images of the others. If all specimens "
        "are of one side, check their labels.",
        len(others),
        len(dataset),
        next(sample.name for sample in dataset if sample in others),
    )
    return others


def _is_nearer_mirror(shape: Float64Array, mean: Float64Array) -> bool:
    own, other = distances_from_sides(shape, mean)
    return other < own


def shapes_on_one_side(dataset: Dataset, others: set[Sample]) -> Dataset:
    """For comparing shapes alone: the images are left as they are."""
    return dataset.with_samples(
        replace(sample, points=reflected(sample.points, 1)) if sample in others else sample
        for sample in dataset
    )


def on_one_side(dataset: Dataset, others: set[Sample], colour: bool) -> Dataset:
    """With the `others` mirrored. Their images are mapped from a file, since they may be many."""
    wanted = {sample.image_key: sample.image for sample in dataset if sample in others}
    if not wanted:
        return dataset
    layout = {}
    with tempfile.TemporaryFile() as file:
        for key, source in wanted.items():
            image = mirrored(read_image(source, grey=not colour))
            layout[key] = (file.tell(), image.shape)
            file.write(image.data)
        file.flush()
        pixels = np.memmap(file, mode="c")
    images = {key: np.ndarray(shape, np.uint8, pixels, at) for key, (at, shape) in layout.items()}

    def turned(sample: Sample) -> Sample:
        image = images[sample.image_key]
        return replace(sample, image=image, points=reflected(sample.points, image.shape[1]))

    return dataset.with_samples(turned(s) if s in others else s for s in dataset)


def handedness_of(folds: Sequence[Fold], mirrored_share: float) -> str:
    """A nearly symmetric object fits its mirror image too, with its left and right swapped."""
    if mirrored_share >= _NO_ACCIDENT:
        return "mixed"
    trials = [(fold.model, sample) for fold in folds for sample in fold.held_out[:_TRIALS]]
    margins = []
    for model, sample in trials[:: max(len(trials) // _TRIALS, 1)][:_TRIALS]:
        image = read_image(sample.image, grey=not model.sees_colour)
        own, other = (model.finder(max_faces=1).search(one)[0] for one in (image, mirrored(image)))
        margins.append(own.logit - other.logit)
    if np.quantile(margins, 0.25) < CLEARLY_BETTER:
        return "none"
    return "mixed" if mirrored_share else "one"
