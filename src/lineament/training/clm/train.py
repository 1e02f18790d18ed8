"""Training the Bayesian ASM's local detectors (Martins et al. 2012)."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Float64Array, Int64Array
from lineament.features.frames import Framing
from lineament.features.patches import Patch
from lineament.fitting.asm.expert import Scorer
from lineament.fitting.asm.matchers import LinearMatcher
from lineament.fitting.asm.probes import GridProbe
from lineament.fitting.clm.expert import LocalDetector, ResponseExpert
from lineament.fitting.clm.strategies import DEFAULT_STRATEGY, STRATEGIES
from lineament.fitting.stage import Stage
from lineament.training.asm.matchers import MatcherTask, fit_matcher
from lineament.training.asm.sampling import (
    NEGATIVES,
    NEGATIVES_MARGIN,
    PointExamples,
    ScorerPlan,
    gather,
    point_batches,
)
from lineament.training.calibration import prior_bytes
from lineament.training.clm.tuning import Tuner
from lineament.training.data.augmentation import Augmenter
from lineament.training.data.split import Split, mean_shape
from lineament.training.linear_models import logistic
from lineament.training.settings import BasmSettings
from lineament.training.trainer import SHAPE_MODES, CascadePlan, Learnt, Trainer


class _Fitted(NamedTuple):
    matcher: LinearMatcher
    scalings: Float64Array


class BasmTrainer(Trainer[BasmSettings]):
    def model_bytes(self, points: int) -> int:
        return sum(self.settings.searches) * prior_bytes(points)

    def plans(self, split: Split) -> list[CascadePlan]:
        plan = CascadePlan(
            split=split,
            mean=mean_shape(split.training, self.settings.augmentation.mirror),
            augmentation=self.settings.augmentation,
            sample_size=max(self.settings.sizes),
            crop_size=1.3 * max(self.settings.sizes),
            learn=self._learn,
        )
        return [plan]

    def _learn(self, training: Augmenter, validation: Augmenter) -> Learnt:
        """Stages that search by the default strategy, and every strategy as tuned."""
        stages: list[Stage] = []
        levels = zip(
            self.settings.sizes,
            self._detectors(training, validation),
            self.settings.searches,
            strict=True,
        )
        for size, detectors, searches in levels:
            expert = ResponseExpert(detectors, "kde")
            stages += [Stage(Framing(training.mean * size, expert.margin), expert)] * searches

        shapes = training.shape_model(SHAPE_MODES)
        tuner = Tuner(stages, shapes, validation, self.settings.trials, self.seed)
        tuned = {
            name: tuner.tuned(STRATEGIES[name])
            for name in self.progress(STRATEGIES, "Tuning strategies", len(STRATEGIES))
        }
        applied = tuple(tuned[DEFAULT_STRATEGY].applied(stage, shapes) for stage in stages)
        return Learnt(applied, model_fields={"shapes": shapes, "strategies": tuned})

    def _detectors(
        self, training: Augmenter, validation: Augmenter
    ) -> list[tuple[LocalDetector, ...]]:
        """Each level's. One draw of the samples serves them all."""
        settings = self.settings
        every = self._scorer_plans(np.arange(len(training.mean)))
        margin = max(plan.probe.margin for plan in every) + NEGATIVES_MARGIN
        framings = [Framing(training.mean * size, margin) for size in settings.sizes]
        batches = [
            self._fitted(self._scorer_plans(points), framings, training, validation)
            for points in point_batches(training, settings.views, every)
        ]
        detectors = [
            _joined(plan, parts)
            for plan, parts in zip(every, zip(*batches, strict=True), strict=True)
        ]
        kinds = len(settings.detectors)
        return [tuple(detectors[first : first + kinds]) for first in range(0, len(every), kinds)]

    def _scorer_plans(self, points: Int64Array) -> list[ScorerPlan]:
        settings = self.settings
        plans = []
        for (level, reach), kind in product(enumerate(settings.reach), settings.detectors):
            if kind == "hat_svm":
                probe = GridProbe(settings.hat, reach, step=2)
            else:
                probe = GridProbe(Patch(settings.patch), reach, step=1)
            matcher = "mosse" if kind == "mosse" else "linear_svm"
            plans.append(ScorerPlan(level, points, probe, matcher))
        return plans

    def _fitted(
        self,
        plans: list[ScorerPlan],
        framings: list[Framing],
        training: Augmenter,
        validation: Augmenter,
    ) -> list[_Fitted]:
        views = self.settings.views
        known = gather(training, plans, framings, views, seed=self.seed, progress=self.progress)
        # A MOSSE filter learns from no negatives, but scaling its scores needs some.
        with_negatives = [plan._replace(matcher="linear_svm") for plan in plans]
        new = gather(validation, with_negatives, framings, views // 8, seed=self.seed)
        fitted = []
        for number, plan in self.progress(enumerate(plans), "Fitting detectors", len(plans)):
            matcher = fit_matcher(plan.matcher, MatcherTask(plan.probe, known[number], new[number]))
            assert isinstance(matcher, LinearMatcher)
            fitted.append(_Fitted(matcher, _platt_scalings(matcher, new[number])))
        return fitted


def _platt_scalings(matcher: LinearMatcher, examples: PointExamples) -> Float64Array:
    """(points, 2): the gain and the bias that make each point's scores logits (Platt 1999)."""
    scalings = []
    for point in range(len(examples)):
        inputs, targets, _ = examples[point]
        scores = inputs @ matcher.weights[point, :, None] + matcher.bias[point]
        scalings.append(logistic(scores, targets))
    return np.array(scalings)


def _joined(plan: ScorerPlan, parts: Sequence[_Fitted]) -> LocalDetector:
    """The detector of all the points, from those of each batch."""
    matcher = LinearMatcher(
        np.concatenate([part.matcher.weights for part in parts]),
        np.concatenate([part.matcher.bias for part in parts]),
    )
    gain, bias = np.concatenate([part.scalings for part in parts]).T
    assert isinstance(plan.probe, GridProbe)
    # Examples hold a few negatives for each positive, where a map has one at every other place.
    bias -= np.log(plan.probe.side**2 / NEGATIVES)
    return LocalDetector(Scorer(plan.points, plan.probe, matcher), gain, bias)
