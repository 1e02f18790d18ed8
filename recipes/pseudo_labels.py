"""Labels that a slow, accurate model gives to unlabelled faces, for a fast one to learn from."""

from dataclasses import replace
from itertools import chain

import numpy as np

from lineament import Sample, detect
from lineament.core.boxes import box_overlaps
from lineament.core.geometry import box_size, size_of
from lineament.core.parallel import in_parallel
from lineament.core.progress import bars
from lineament.fitting.starts import StartShapes
from lineament.images.read import read_image
from lineament.training.neural.mlp_samples import MODEL_LABELLED

_LEAST_OVERLAP = 0.5
_LEAST_EYE_DISTANCE = 0.4  # Of the face's size. The teacher is least sure of profiles.
_DOUBTFUL = 1.7  # Times a point's usual spread, from which something may be in front of it.


def in_scenes(teacher, scenes, least_confidence, smallest=56, most_in_a_photo=4):
    """(image, points, covariance) for the faces that it is sure of.

    In a scene with no boxes, one face is looked for.
    """

    starts = StartShapes(teacher.cascade.mean, teacher.scheme)

    def label(scene):
        image = read_image(scene.image, grey=True)
        boxes = sorted(map(tuple, scene.boxes), key=box_size, reverse=True)[:most_in_a_photo]
        fits = []
        for box in boxes or [face.box for face in detect(image, 0.15, max_faces=1)]:
            if box_size(box) < smallest:
                continue
            if is_sure(fit := teacher.fit(image, start=starts.in_box(box)), box):
                fits.append((scene.image, fit.points, fit.covariance))
        return fits

    def is_sure(fit, box):
        return (
            fit.confidence >= least_confidence
            and box_overlaps(np.array([fit.box]), np.array([box])) > _LEAST_OVERLAP
            and fit.scheme.eye_corner_distance(fit.points)
            > _LEAST_EYE_DISTANCE * size_of(fit.points)
        )

    return list(chain.from_iterable(in_parallel(label, scenes, "Labelling", bars)))


def again(teacher, dataset):
    """The teacher's own fits to labelled faces. They hold less that is peculiar to one label."""

    def label(sample):
        fit = teacher.fit(sample.image, start=sample.points)
        return sample.image, fit.points, fit.covariance

    return in_parallel(label, dataset.samples, "Labelling again", bars)


def samples_of(fits):
    """A point is taken to be in view, but where the teacher is unusually unsure of it."""
    if not fits:  # The teacher of a short trial is sure of nothing.
        return []
    spreads = np.array(
        [np.trace(covariance, 0, 1, 2) ** 0.5 / size_of(points) for _, points, covariance in fits]
    )
    spreads /= np.median(spreads, axis=0)
    spreads /= np.quantile(spreads, 0.25, axis=1, keepdims=True).clip(1, 1.3)
    return [
        Sample(image, points, {MODEL_LABELLED}, visibility=np.where(spread < _DOUBTFUL, 1, np.nan))
        for (image, points, _), spread in zip(fits, spreads, strict=True)
    ]


def behind_a_mask(sample, scheme):
    """Its mouth and chin are hidden. How much of the nose and jaw are is not known."""
    visibility = sample.visibility.copy()
    visibility[[*scheme.groups["jaw"], *scheme.groups["nose"]]] = np.nan
    chin = scheme.index("chin")
    visibility[[*scheme.groups["mouth"], chin - 1, chin, chin + 1]] = 0
    return replace(sample, visibility=visibility)
