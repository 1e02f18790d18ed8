"""`train`: from a data set to a calibrated model, by any method."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array
from lineament.cascade import Cascade
from lineament.errors import DatasetError, missing_extra
from lineament.formats.images import image_size
from lineament.geometry import generalised_procrustes, imputed, size_of
from lineament.model import Model
from lineament.multiview import Multiview
from lineament.progress import Progress, silent
from lineament.records import Dataset, Scene
from lineament.shape.pca import ShapeModel
from lineament.strategies import Strategy
from lineament.training.asm import search_size, train_asm
from lineament.training.augmentation import Augmenter
from lineament.training.basm import train_basm
from lineament.training.calibration import calibrate
from lineament.training.rehearsal import Rehearsal
from lineament.training.ridge import frame_sizes, train_ridge
from lineament.training.settings import (
    METHODS,
    AsmSettings,
    BasmSettings,
    MultiviewSettings,
    NetworkSettings,
    RidgeSettings,
    Settings,
    preset,
)
from lineament.training.specimens import Scenes, Specimens
from lineament.training.views import by_view, fit_yaw_models

_UNFIT = frozenset({"bad_image", "cropped", "obscured"})
_SCENE_STEP = 8  # One scene in this many is set aside, so that calibration sees only new ones.
_MODES_KEPT = 50
_FEWEST_SAMPLES, _FEWEST_POINTS, _MOST_POINTS = 3, 3, 1000


def train(
    dataset: Dataset,
    method: str | Settings = "regression",
    *,
    seed: int = 0,
    scenes: Sequence[Scene] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Model:
    """Train a model. Some samples are set aside to tune it and to calibrate its uncertainty.

    Args:
        method: "regression", "network", "basm", or one of the thesis's "classic", "gradient2d",
            "hat" and "multiview"; or the settings of one of them.
        scenes: Images with boxes around all their objects, or with none. They teach `confidence`
            what else the model may be shown.
        checkpoint: A file in which network training keeps its progress, and from which it resumes.
    """
    settings = preset(method) if isinstance(method, str) else method
    dataset = _usable(dataset)
    own, aside = dataset.split(aside_share(len(dataset)), seed)
    _require_every_point(own)
    mirror = isinstance(settings, BasmSettings) and settings.augmentation.mirror
    shapes = ShapeModel.learn(_shapes_of(own, mirror), _MODES_KEPT)
    job = _Job(seed, scenes, None if checkpoint is None else Path(checkpoint), progress, shapes, {})
    multiview = None
    if isinstance(settings, MultiviewSettings):
        (frontal, turned), (frontal_aside, turned_aside) = by_view(own), by_view(aside)
        cascade = _train_cascade(frontal, frontal_aside, settings.frontal, job)
        turned_cascade = _train_cascade(turned, turned_aside, settings.turned, job)
        multiview = Multiview(
            turned_cascade, settings.boundary, *fit_yaw_models(own, seed, progress)
        )
    else:
        cascade = _train_cascade(own, aside, settings, job)
    card = {
        "name": dataset.name,
        "method": next((name for name, known in METHODS.items() if known == settings), "custom"),
        "data": f"{dataset.name}: {len(own)} samples, "
        f"and {len(aside)} set aside to tune and calibrate",
        "settings": repr(settings),
        "seed": seed,
    }
    return Model(
        dataset.scheme,
        cascade,
        _placement(own, cascade.mean),
        shapes,
        multiview,
        card,
        job.strategies,
    )


class _Job(NamedTuple):
    seed: int
    scenes: Sequence[Scene]
    checkpoint: Path | None
    progress: Progress
    shapes: ShapeModel
    strategies: dict[str, Strategy]


def _train_cascade(
    own: Dataset,
    aside: Dataset,
    settings: AsmSettings | BasmSettings | RidgeSettings | NetworkSettings,
    job: _Job,
) -> Cascade:
    seed, scenes, checkpoint, progress, shapes, strategies = job
    _require_every_point(own)
    mean = mean_shape(own, settings.augmentation.mirror)

    def augmenters(size: float, source_size: float) -> Iterator[Augmenter]:
        for part in (own, aside):
            specimens = Specimens.cut(part, source_size, progress)
            yield Augmenter(specimens, own.scheme, mean, size, settings.augmentation)

    if isinstance(settings, AsmSettings):
        size = search_size(mean, own.scheme, settings)
        training, tuning = augmenters(size, 1.3 * size)
        stages = twins = train_asm(training, tuning, settings, seed, progress)
    elif isinstance(settings, BasmSettings):
        training, tuning = augmenters(max(settings.sizes), 1.3 * max(settings.sizes))
        stages, tuned = train_basm(training, tuning, shapes, settings, seed, progress)
        twins = stages
        strategies.update(tuned)
    elif isinstance(settings, NetworkSettings):
        with missing_extra("network", "Training a network"):
            from lineament.training.network import train_networks
        training, tuning = augmenters(1.15 * max(settings.sizes), 1.6 * max(settings.sizes))
        seen = Scenes.read(scene for number, scene in enumerate(scenes) if number % _SCENE_STEP)
        stages = twins = train_networks(
            Rehearsal(training, seen), settings, seed, checkpoint, progress
        )
    else:
        sizes = frame_sizes(float(np.median([size_of(s.points) for s in own])), settings)
        training, tuning = augmenters(max(sizes), 1.5 * max(sizes))
        stages, twins = train_ridge(training, tuning, sizes, settings, seed, progress)
    unseen = Scenes.read(scenes[::_SCENE_STEP])
    return Cascade(mean, *calibrate(stages, twins, tuning, unseen, seed, progress))


def aside_share(samples: int) -> float:
    return float(np.clip(150 / samples, 0.05, 0.2))


def mean_shape(dataset: Dataset, mirror: bool = True) -> Array:
    """Symmetric and upright, if it may be mirrored."""
    return generalised_procrustes(_shapes_of(dataset, mirror))[0]


def _shapes_of(dataset: Dataset, mirror: bool) -> Array:
    """Enough of its shapes for their statistics, with their mirror images if those are allowed."""
    shapes = dataset.shapes[:: len(dataset) // 2000 + 1]
    if np.isnan(shapes).all(axis=0).any():
        shapes = dataset.shapes
    if mirror and dataset.scheme.mirror_pairs:
        shapes = np.array([*shapes, *(dataset.scheme.mirrored(shape, 0) for shape in shapes)])
    return shapes


def _usable(dataset: Dataset) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise DatasetError(
            f"expected a Dataset, as from read_dataset; got {type(dataset).__name__}"
        )
    if not _FEWEST_POINTS <= len(dataset.scheme) <= _MOST_POINTS:
        raise DatasetError(
            f"{dataset.name}: training needs {_FEWEST_POINTS} to {_MOST_POINTS} points a shape, "
            f"not {len(dataset.scheme)}"
        )
    dataset = dataset.where(lambda sample: not sample.tags & _UNFIT)
    for sample in dataset:
        if not size_of(sample.points) >= 2:
            raise DatasetError(f"{sample.name}: its points are missing, or all in one place")
        size = np.array(image_size(sample.image))
        if (np.abs(sample.points - size / 2) > 1.5 * size).any():
            raise DatasetError(f"{sample.name}: some of its points lie far outside the image")
    if len(dataset) < _FEWEST_SAMPLES:
        raise DatasetError(
            f"{dataset.name}: training needs {_FEWEST_SAMPLES} usable samples, not {len(dataset)}"
        )
    return dataset


def _require_every_point(dataset: Dataset) -> None:
    for index in np.flatnonzero(np.isnan(dataset.shapes[..., 0]).all(axis=0)):
        name = dataset.scheme.points[index]
        raise DatasetError(f"{dataset.name}: point {name} is missing from every training sample")


def _placement(dataset: Dataset, mean: Array) -> Array:
    samples = dataset[:: len(dataset) // 200 + 1]
    shares = [(imputed(sample.points, mean) + 0.5) / image_size(sample.image) for sample in samples]
    placement: Array = np.mean(shares, axis=0)
    return placement
