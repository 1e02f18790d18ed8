"""`train`: from a data set to a calibrated model, by any method."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array
from lineament.cascade import Cascade
from lineament.detection.choice import DetectorChoice
from lineament.detection.locator import Locator
from lineament.errors import LineamentError, missing_extra
from lineament.evaluation.evaluate import evaluate
from lineament.evaluation.fidelity import fidelity
from lineament.experts import hourglass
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
from lineament.training.detail import train_detail
from lineament.training.locator import train_locator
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
from lineament.training.vetting import require_every_point, usable, warn_of_mislabels
from lineament.training.views import by_view, fit_yaw_models

_SCENE_STEP = 8  # One scene in this many is set aside, so that calibration sees only new ones.
_MODES_KEPT = 50
_MOST_REPORTED, _MOST_ASIDE = 200, 1000
# Every object that is learnt from is held in memory.
_MOST_SPECIMENS, _MOST_FOR_A_NETWORK = 4000, 20_000


def train(
    dataset: Dataset,
    method: str | Settings = "regression",
    *,
    seed: int = 0,
    scenes: Sequence[Scene] = (),
    unlabelled: Sequence[Scene] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    detector: DetectorChoice | None = None,
    progress: Progress = silent,
) -> Model:
    """Train a model. Some samples are set aside to tune it and to calibrate its uncertainty.

    Its errors on those are in `model.card["held_out"]`. Likely mislabels are logged.

    Args:
        method: "regression", "network", "basm", or one of the thesis's "classic", "gradient2d",
            "hat" and "multiview"; or the settings of one of them.
        scenes: Images with boxes around all their objects, or with none. They teach `confidence`
            what else the model may be shown.
        unlabelled: Images with boxes around some objects, which a network's teacher labels.
        checkpoint: A file in which network training keeps its progress, and from which it resumes.
        detector: For the figures in "held_out", in place of the bundled one. See `Model.find`.
    """
    settings = preset(method) if isinstance(method, str) else method
    if len(unlabelled) and not (isinstance(settings, NetworkSettings) and settings.teacher):
        raise LineamentError("only a network with a teacher can learn from unlabelled images")
    dataset = usable(dataset)
    own, aside = _split(
        dataset,
        _MOST_FOR_A_NETWORK if isinstance(settings, NetworkSettings) else _MOST_SPECIMENS,
        seed,
    )
    warn_of_mislabels(dataset)
    mirror = isinstance(settings, BasmSettings) and settings.augmentation.mirror
    shapes = ShapeModel.learn(_shapes_of(own, mirror), _MODES_KEPT)
    job = _Job(
        seed, scenes, unlabelled, None if checkpoint is None else Path(checkpoint), progress, shapes
    )
    multiview = None
    if isinstance(settings, MultiviewSettings):
        (frontal, turned), (frontal_aside, turned_aside) = by_view(own), by_view(aside)
        trained = _train_cascade(frontal, frontal_aside, settings.frontal, job)
        turned_cascade = _train_cascade(turned, turned_aside, settings.turned, job).cascade
        multiview = Multiview(
            turned_cascade, settings.boundary, *fit_yaw_models(own, shapes.mean, seed, progress)
        )
    else:
        trained = _train_cascade(own, aside, settings, job)
    cascade, twin, strategies, locator = trained
    placement = _placement(own, cascade.mean)
    networked = isinstance(settings, NetworkSettings)
    detail = train_detail(cascade, own, aside, seed, progress) if networked else None
    model = Model(
        dataset.scheme, cascade, placement, shapes, multiview, {}, strategies, locator, detail
    )
    tested = aside.with_samples(replace(sample, box=None) for sample in aside[:_MOST_REPORTED])
    unused = len(dataset) - len(own) - len(aside)
    card = {
        "name": dataset.name,
        "method": next((name for name, known in METHODS.items() if known == settings), "custom"),
        "data": f"{dataset.name}: {len(own)} samples, "
        f"and {len(aside)} set aside to tune and calibrate"
        + f"; {unused} more were over the limit, and unused"
        * bool(unused),
        "settings": repr(settings),
        "seed": seed,
        "held_out": fidelity(
            evaluate(replace(model, cascade=twin), tested, "size", detector=detector), cascade.mean
        ),
    }
    return replace(model, card=card)


def _split(dataset: Dataset, most: int, seed: int) -> tuple[Dataset, Dataset]:
    """Samples to learn from, which between them have every point, and others to set aside."""
    require_every_point(dataset)
    for attempt in range(20):
        own, aside = dataset.split(aside_share(len(dataset)), seed + attempt)
        own, aside = _at_most(own, most, seed + attempt), _at_most(aside, _MOST_ASIDE, seed)
        if not np.isnan(own.shapes).all(axis=0).any():
            break
    return own, aside


def _at_most(dataset: Dataset, count: int, seed: int) -> Dataset:
    chosen = np.sort(np.random.default_rng(seed).permutation(len(dataset))[:count])
    return dataset.with_samples(dataset.samples[index] for index in chosen)


class _Job(NamedTuple):
    seed: int
    scenes: Sequence[Scene]
    unlabelled: Sequence[Scene]
    checkpoint: Path | None
    progress: Progress
    shapes: ShapeModel


class _Trained(NamedTuple):
    """`twin` is the cascade as it was before it learnt from the samples set aside, if it did."""

    cascade: Cascade
    twin: Cascade
    strategies: dict[str, Strategy]
    locator: Locator | None


def _train_cascade(
    own: Dataset,
    aside: Dataset,
    settings: AsmSettings | BasmSettings | RidgeSettings | NetworkSettings,
    job: _Job,
) -> _Trained:
    seed, scenes, unlabelled, checkpoint, progress, shapes = job
    require_every_point(own)
    mean, strategies = mean_shape(own, settings.augmentation.mirror), dict[str, Strategy]()

    def augmenter(part: Dataset, size: float, source_size: float) -> Augmenter:
        specimens = Specimens.cut(part, source_size, progress)
        return Augmenter(specimens, own.scheme, mean, size, settings.augmentation)

    def augmenters(*sizes: float) -> tuple[Augmenter, Augmenter]:
        return augmenter(own, *sizes), augmenter(aside, *sizes)

    if isinstance(settings, AsmSettings):
        size = search_size(mean, own.scheme, settings)
        training, tuning = augmenters(size, 1.3 * size)
        stages = twins = train_asm(training, tuning, settings, seed, progress)
    elif isinstance(settings, BasmSettings):
        training, tuning = augmenters(max(settings.sizes), 1.3 * max(settings.sizes))
        stages, strategies = train_basm(training, tuning, shapes, settings, seed, progress)
        twins = stages
    elif isinstance(settings, NetworkSettings):
        with missing_extra("network", "Training a network"):
            from lineament.training.network import train_networks
            from lineament.training.teacher import train_teacher
        teacher = None
        if settings.teacher:
            views = augmenter(own, 1.05 * hourglass.SIZE, 1.35 * hourglass.SIZE)
            teacher = train_teacher(views, settings.teacher, seed, checkpoint, progress)
            own = own.with_samples([*own, *teacher.label(unlabelled, progress)])
        training, tuning = augmenters(1.15 * max(settings.sizes), 1.6 * max(settings.sizes))
        seen = Scenes.read(scene for number, scene in enumerate(scenes) if number % _SCENE_STEP)
        stages = twins = train_networks(
            training, seen, teacher, settings, seed, checkpoint, progress
        )
    else:
        sizes = frame_sizes(float(np.median([size_of(s.points) for s in own])), settings)
        training, tuning = augmenters(max(sizes), (1.5 if len(own) < 500 else 1) * max(sizes))
        stages, twins = train_ridge(training, tuning, sizes, settings, seed, progress)
    unseen = Scenes.read(scenes[::_SCENE_STEP])
    stages, calibration = calibrate(stages, twins, tuning, unseen, seed, progress)
    locator = None if own.scheme.is_face else train_locator(training, own, seed)
    twins = tuple(replace(t, updates=s.updates) for t, s in zip(twins, stages, strict=True))
    cascades = Cascade(mean, stages, calibration), Cascade(mean, twins, calibration)
    return _Trained(*cascades, strategies, locator)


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
    return dataset.scheme.with_mirrors(shapes) if mirror else shapes


def _placement(dataset: Dataset, mean: Array) -> Array:
    samples = dataset[:: len(dataset) // 200 + 1]
    shares = [(imputed(sample.points, mean) + 0.5) / image_size(sample.image) for sample in samples]
    placement: Array = np.mean(shares, axis=0)
    return placement
