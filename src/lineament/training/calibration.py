"""Learning, on objects set aside, how wrong a cascade's fits are and how to tell."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array
from lineament.calibration import CHI_SQUARE_90, Calibration
from lineament.experts.network import NetworkExpert
from lineament.features.frames import Region
from lineament.progress import Progress
from lineament.search import Stage, State
from lineament.shape.covariance import force_positive_definite, pairwise_covariance
from lineament.shape.estimate import Constraint
from lineament.shape.gaussian import FixedSpread, ResidualPrior, whiten
from lineament.training.augmentation import STRONG, Augmentation, Augmenter
from lineament.training.parallel import in_parallel
from lineament.training.rehearsal import Rehearsal
from lineament.training.specimens import Scenes

_FAILURE = 0.05  # Mean error as a share of size. On a face, about 8% of the eye-corner distance.
_PLAIN, _HARD, _LOST, _ABSENT, _UNLABELLED = range(5)
_KINDS = (_PLAIN, _HARD, _PLAIN, _HARD, _LOST, _ABSENT, _ABSENT, _UNLABELLED)


class _Trials(NamedTuple):
    """Errors (trials, stages, n, 2) and covariances (..., 2, 2) are in each stage's frame."""

    kinds: Array
    evidence: Array
    errors: Array
    covariances: Array


def calibrate(
    stages: tuple[Stage, ...],
    twins: tuple[Stage, ...],
    aside: Augmenter,
    scenes: Scenes,
    seed: int,
    progress: Progress,
) -> tuple[tuple[Stage, ...], Calibration]:
    """Give `stages` their spreads and priors, from how `twins` do on objects that they never saw."""
    trials = _run_trials(twins, aside, scenes, seed, progress)
    distances = np.linalg.norm(trials.errors[:, -1], axis=2) / stages[-1].framing.size
    error = np.nansum(distances, axis=1) / np.maximum((~np.isnan(distances)).sum(axis=1), 1)
    typical = np.median(error[trials.kinds == _PLAIN])
    usual = (trials.kinds <= _HARD) & (error <= 4 * typical)

    finished = []
    for number, stage in enumerate(stages):
        errors, covariances = trials.errors[:, number], trials.covariances[:, number]
        added: tuple[Constraint, ...] = ()
        if not isinstance(stage.expert, NetworkExpert):
            covariances[:] = _spread(errors[usual])
            added = (FixedSpread(covariances[0]),)
        prior = _prior(whiten(errors[usual], covariances[usual]), aside.mean)
        finished.append(replace(stage, updates=(*added, prior)))

    evidence, labelled = trials.evidence, trials.kinds <= _LOST
    good = error <= np.clip(3 * typical, 0.01, _FAILURE)
    findable = (trials.kinds != _LOST) & (good | (trials.kinds != _HARD))
    squared = np.square(whiten(trials.errors[:, -1], trials.covariances[:, -1])).sum(axis=2)
    spread, point_scales = _ellipse_scales(evidence, squared, trials.kinds)
    presence = _logistic(evidence[findable], trials.kinds[findable] != _ABSENT)
    weights = [presence, _logistic(evidence[labelled], good[labelled]), spread]
    bounds = np.array([evidence.min(axis=0), evidence.max(axis=0)])
    return tuple(finished), Calibration(np.array(weights), bounds, point_scales)


def _run_trials(
    stages: tuple[Stage, ...], aside: Augmenter, scenes: Scenes, seed: int, progress: Progress
) -> _Trials:
    plain = replace(aside, settings=Augmentation(aside.settings.mirror))
    hard = replace(aside, settings=replace(STRONG, mirror=aside.settings.mirror, morph=0))
    elsewhere, specimens = Rehearsal(plain, scenes), len(aside.specimens)

    def trial(number: int) -> tuple[int, tuple[float, ...], Array, Array]:
        rng, kind = np.random.default_rng((seed, number)), _KINDS[number % len(_KINDS)]
        in_scene = kind == _UNLABELLED or (kind == _ABSENT and number % 2)
        if in_scene and (problem := elsewhere.in_scene(kind == _UNLABELLED, rng)):
            (image, start), truth = problem, np.full(aside.mean.shape, np.nan)
        else:
            kind = _PLAIN if kind == _UNLABELLED else kind
            source = hard if kind == _HARD or (kind > _HARD and rng.random() < 0.5) else plain
            image, truth = source.view(number // len(_KINDS) % specimens, rng)
            start = aside.start(truth, rng, 2.0 if kind == _LOST else 0.4)
            if kind == _ABSENT:
                start = aside.false_start(truth, rng)
                if rng.random() < 0.2:  # Noise, from blank to harsh.
                    image = rng.integers(
                        1 + 255 * rng.random() ** 4, size=image.shape, dtype=np.uint8
                    )
        region, state, errors, covariances = Region(image, start), State(start), [], []
        for stage in stages:
            frame = stage.framing.cut(region, state.points)
            state = stage.conclude(frame, stage.expert.respond(frame, state.memory), state)
            to_frame = np.linalg.inv(frame.to_image[:, :2])
            errors.append((truth - state.points) @ to_frame.T)
            covariances.append(to_frame @ state.covariance @ to_frame.T)
        return kind, state.evidence, np.array(errors), np.array(covariances)

    count = len(_KINDS) * int(np.clip(3 * specimens, 40, 500))
    results = in_parallel(trial, range(count), "Calibrating", progress)
    return _Trials(*map(np.array, zip(*results, strict=True)))


def _spread(errors: Array) -> Array:
    """Each point's (n, 2, 2) covariance, drawn a little toward that of all points."""
    present = (~np.isnan(errors[..., 0])).sum(axis=0)[:, None, None]
    sums = np.einsum("tia,tib->iab", *[np.nan_to_num(errors)] * 2)
    pooled = sums.sum(axis=0) / present.sum()
    return force_positive_definite((sums + 5 * pooled) / (present + 5), 1e-2)


def _prior(whitened: Array, mean: Array) -> ResidualPrior:
    """The errors' correlation, drawn toward "near points err together" where data is short."""
    blocks = _spread(whitened)
    measured = pairwise_covariance(whiten(whitened, blocks).reshape(len(whitened), -1))
    nearness = np.exp(-np.linalg.norm(mean[:, None] - mean, axis=2) / 0.15)
    assumed = np.kron(0.7 * nearness + 0.3 * np.eye(len(mean)), np.eye(2))
    trust = len(whitened) / (len(whitened) + mean.size)
    joint = force_positive_definite(trust * measured + (1 - trust) * assumed, 1e-4)
    # Make each point's own block exactly the identity: its covariance is given elsewhere.
    own = joint.reshape(len(mean), 2, -1, 2).diagonal(axis1=0, axis2=2).T
    for _ in range(2):
        joint = whiten(joint.reshape(len(joint), -1, 2), own).reshape(joint.shape).T
    return ResidualPrior(joint)


def _standardised(evidence: Array) -> tuple[Array, Array]:
    """Evidence at unit spread beside a constant, and the matrix that takes weights back."""
    centre, spread = evidence.mean(axis=0), evidence.std(axis=0)
    gain = (spread > 1e-6) / np.maximum(spread, 1e-6)
    restore = np.diag([*gain, 1.0])
    restore[-1, :-1] = -centre * gain
    return np.c_[(evidence - centre) * gain, np.ones(len(evidence))], restore


def _logistic(evidence: Array, outcomes: Array) -> Array:
    inputs, restore = _standardised(evidence)
    weights, penalty = np.zeros(inputs.shape[1]), np.diag([3.0] * evidence.shape[1] + [0.1])
    for _ in range(25):
        chance = 0.5 + 0.5 * np.tanh(inputs @ weights / 2)
        curvature = inputs.T * (chance * (1 - chance)) @ inputs + penalty
        weights += np.linalg.solve(curvature, inputs.T @ (outcomes - chance) - penalty @ weights)
    restored: Array = restore @ weights
    return restored


def _ellipse_scales(evidence: Array, squared: Array, kinds: Array) -> tuple[Array, Array]:
    """Factors under which the 90% ellipses hold 90% of the true points of plain views."""
    used = kinds <= _HARD
    inputs, restore = _standardised(evidence[used])
    needed = np.log(np.nanquantile(squared[used], 0.8, axis=1) + 1e-9)
    penalty = np.diag([0.1 * len(inputs)] * evidence.shape[1] + [0.0])
    weights = restore @ np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ needed)
    plain = kinds == _PLAIN
    left = squared[plain] / np.exp(evidence[plain] @ weights[:-1] + weights[-1])[:, None]
    overall = np.nanquantile(left, 0.9)
    # Each point's own quantile is noisy, so it goes half way, and then all are set right together.
    scales = np.sqrt(np.quantile(np.nan_to_num(left, nan=overall), 0.9, axis=0) / overall)
    return weights, scales * np.nanquantile(left / scales, 0.9) / CHI_SQUARE_90
