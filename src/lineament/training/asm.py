"""Training an Active Shape Model (thesis 5.3, 8.9)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array
from lineament.experts.matching import MatchingExpert, Scorer
from lineament.experts.probes import GridProbe, Probe, WhiskerProbe
from lineament.features.frames import Framing, Region
from lineament.geometry import imputed
from lineament.progress import Progress
from lineament.schemes import Scheme
from lineament.search import Stage
from lineament.shape.pca import ShapeLimits, ShapeModel
from lineament.training.augmentation import Augmenter
from lineament.training.mars import Examples
from lineament.training.matchers import Task, fit_matcher
from lineament.training.parallel import in_parallel
from lineament.training.settings import AsmSettings

_NEGATIVES = 3
_SPOILED_BY = {
    "glasses": ("_eye", "_pupil"),
    "bad_eye": ("_eye", "_pupil"),
    "beard": ("chin", "jaw_4", "jaw_5", "jaw_6", "jaw_7", "lower_lip_bottom"),
    "moustache": ("upper_lip_top",),
}


class _Plan(NamedTuple):
    """A scorer that is yet to be trained."""

    level: int
    points: Array
    probe: Probe
    matcher: str


def search_size(mean: Array, scheme: Scheme, settings: AsmSettings) -> float:
    """The object's size at the finest level: a face's follows from its eye-mouth distance (4.6)."""
    if not scheme.has("right_eye", "left_eye", "lower_lip_bottom"):
        return 2 * settings.eye_mouth
    return settings.eye_mouth / float(scheme.eye_mouth_distance(mean))


def train_asm(
    training: Augmenter, tuning: Augmenter, settings: AsmSettings, seed: int, progress: Progress
) -> tuple[Stage, ...]:
    scheme, mean = training.scheme, training.mean
    shapes = list(training.specimens.shapes)
    if settings.impute:
        shapes = [imputed(shape, mean) for shape in shapes]
    if training.mirrors:
        shapes += [scheme.mirrored(shape, 0) for shape in shapes]
    shape_model = ShapeModel.learn(np.array(shapes), max(settings.modes))
    plans = _partition(scheme, mean, settings)
    margin = max(plan.probe.margin for plan in plans) + 4  # Room for the misses.
    framings = [
        Framing(mean * training.size / 2**level, margin) for level in range(settings.levels)
    ]
    learnt = _gather(training, plans, framings, settings.views, settings.impute, seed, progress)
    tuned = _gather(
        tuning, plans, framings, settings.views // 10, settings.impute, seed + 1, progress
    )

    scorers: list[list[Scorer]] = [[] for _ in framings]
    for number in progress(range(len(plans)), "Fitting matchers", len(plans)):
        plan = plans[number]
        sources = [partial(_examples, gathered, number, plan) for gathered in (learnt, tuned)]
        matcher = fit_matcher(
            plan.matcher, Task(len(plan.points), plan.probe, sources[0], sources[1], settings)
        )
        scorers[plan.level].append(Scorer(plan.points, plan.probe, matcher))

    stages: list[Stage] = []
    for level in reversed(range(settings.levels)):
        expert = MatchingExpert(tuple(scorers[level]), settings.leash)
        framing = Framing(framings[level].template, expert.margin)
        limits = ShapeLimits(
            shape_model.first(settings.modes[level]), settings.limit, settings.ellipsoid
        )
        stages += [Stage(framing, expert, (limits,), settings.rounds)] * settings.searches[level]
    return tuple(stages) * settings.stacks


def whiskers(scheme: Scheme, mean: Array) -> Array:
    """(n, 2) previous and next points (5.4): along the outline, or else the nearest two."""
    neighbours = np.argsort(np.linalg.norm(mean[:, None] - mean, axis=2), axis=1)[:, 1:3]
    for line in reversed(scheme.outline):
        closed = line[0] == line[-1]
        padded = (line[-2], *line) if closed else (line[0], *line, line[-1])
        for previous, point, following in zip(padded, padded[1:], padded[2:], strict=False):
            neighbours[point] = previous, following
    return neighbours


def _partition(scheme: Scheme, mean: Array, settings: AsmSettings) -> list[_Plan]:
    """1D profiles at the coarsest level and on the face's edge, 2D descriptors elsewhere (8.5)."""
    every, neighbours = np.arange(len(scheme)), whiskers(scheme, mean)
    edge = np.isin(
        every, [i for name in settings.profile_groups for i in scheme.groups.get(name, ())]
    )
    plans = []
    for level in range(settings.levels):
        profiled = edge | (settings.descriptor is None or not settings.reach[level])
        if profiled.any():
            probe = WhiskerProbe(
                neighbours[profiled], settings.profile_length, settings.profile_reach
            )
            plans.append(_Plan(level, every[profiled], probe, "mahalanobis"))
        if settings.descriptor is not None and not profiled.all():
            grid = GridProbe(settings.descriptor, settings.reach[level], settings.step)
            plans.append(_Plan(level, every[~profiled], grid, settings.matcher))
    return plans


class _Gathered(NamedTuple):
    """For each plan, (points, views, 4, length) descriptors: a hit, then three misses."""

    descriptors: list[Array]
    usable: Array


def _gather(
    augmenter: Augmenter,
    plans: list[_Plan],
    framings: list[Framing],
    views: int,
    impute: bool,
    seed: int,
    progress: Progress,
) -> _Gathered:
    """From each specimen and its mirror image, and as many more views as `views` asks for."""
    specimens = augmenter.specimens
    count = max(views, len(specimens) * (1 + augmenter.mirrors))
    shapes = [(len(plan.points), count, 1 + _NEGATIVES, plan.probe.length) for plan in plans]
    gathered = _Gathered(
        [np.empty(shape, np.float16) for shape in shapes],
        np.empty((count, len(augmenter.mean)), bool),
    )

    def gather(view: int) -> None:
        rng, (lap, index) = np.random.default_rng((seed, view)), divmod(view, len(specimens))
        image, points = augmenter.view(index, rng, mirror=augmenter.mirrors and lap % 2 == 1)
        gathered.usable[view] = (impute | ~np.isnan(points[:, 0])) & ~spoiled_points(
            augmenter.scheme, specimens.tags[index]
        )
        points = imputed(points, augmenter.mean)
        region = Region(image, points)
        frames = [framing.cut(region, points) for framing in framings]
        for plan, descriptors in zip(plans, gathered.descriptors, strict=True):
            frame = frames[plan.level]
            descriptors[:, view] = plan.probe.examples(
                frame, frame.points[plan.points], _NEGATIVES, rng
            )

    in_parallel(gather, range(count), "Describing points", progress)
    return gathered


def spoiled_points(scheme: Scheme, tags: frozenset[str]) -> Array:
    """The points whose look the tags spoil, though their place is right (3.15)."""
    parts = [part for tag in tags for part in _SPOILED_BY.get(tag, ())]
    return np.array([any(part in name for part in parts) for name in scheme.points])


def _examples(gathered: _Gathered, number: int, plan: _Plan, position: int) -> Examples:
    """One point's examples. A positive weighs as much as its negatives together (8.9)."""
    usable = gathered.usable[:, plan.points[position]]
    # Better spoiled examples than none, as when everyone wears glasses.
    descriptors = gathered.descriptors[number][position, usable | (usable.sum() < 3)]
    targets = np.tile(np.arange(1 + _NEGATIVES) == 0, len(descriptors)).astype(np.float64)
    inputs = descriptors.reshape(len(targets), -1).astype(np.float32)
    return Examples(inputs, targets, 1 + (_NEGATIVES - 1) * targets)
