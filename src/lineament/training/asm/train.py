"""Training an Active Shape Model (Cootes et al. 1995; Milborrow 2016, 5.3 and 8.9)."""

import numpy as np

from lineament.core.arrays import Float64Array, Int64Array
from lineament.core.errors import DatasetError
from lineament.features.frames import LARGEST_OBJECT, Framing
from lineament.fitting.asm.expert import MatchingExpert, Scorer
from lineament.fitting.asm.probes import GridProbe, WhiskerProbe
from lineament.fitting.stage import Stage
from lineament.schemes import Scheme
from lineament.schemes.scheme import along
from lineament.shape.pca import ShapeLimits
from lineament.training.asm.matchers import MatcherTask, fit_matcher, matcher_bytes
from lineament.training.asm.sampling import NEGATIVES_MARGIN, ScorerPlan, gather, point_batches
from lineament.training.calibration import prior_bytes
from lineament.training.data.augmentation import Augmenter
from lineament.training.data.split import Split, mean_shape
from lineament.training.settings import AsmSettings
from lineament.training.trainer import CascadePlan, Learnt, Trainer


class AsmTrainer(Trainer[AsmSettings]):
    def model_bytes(self, points: int) -> int:
        settings = self.settings
        size = settings.stacks * sum(settings.searches) * prior_bytes(points)
        if settings.descriptor is not None:
            levels = sum(reach > 0 for reach in settings.reach)
            size += levels * points * matcher_bytes(settings.matcher, settings.descriptor.length)
        return size

    def plans(self, split: Split) -> list[CascadePlan]:
        mean = mean_shape(split.training, self.settings.augmentation.mirror)
        size = self._finest_size(mean, split.training.scheme)
        plan = CascadePlan(
            split=split,
            mean=mean,
            augmentation=self.settings.augmentation,
            sample_size=size,
            crop_size=1.3 * size,
            learn=self._learn,
        )
        return [plan]

    def _finest_size(self, mean: Float64Array, scheme: Scheme) -> float:
        """A face's follows from its eye-mouth distance (Milborrow 2016, 4.6)."""
        wanted = self.settings.eye_mouth
        if not (scheme.is_face and scheme.has("lower_lip_bottom")):
            return 2 * wanted
        distance = float(scheme.eye_mouth_distance(mean))
        if wanted >= distance * LARGEST_OBJECT:
            raise DatasetError(
                f"the eyes are so near the mouth that an eye_mouth of {wanted:g} makes the face "
                f"over {LARGEST_OBJECT} px: check the labels, or lower it"
            )
        return wanted / distance

    def _learn(self, training: Augmenter, validation: Augmenter) -> Learnt:
        settings = self.settings
        every = self._scorer_plans(training, np.arange(len(training.mean)))
        margin = max(plan.probe.margin for plan in every) + NEGATIVES_MARGIN
        templates = [training.mean * training.size / 2**level for level in range(settings.levels)]
        framings = [Framing(template, margin) for template in templates]
        scorers = []
        for points in point_batches(training, settings.views, every):
            plans = self._scorer_plans(training, points)
            scorers += self._scorers(plans, framings, training, validation)

        shape_model = training.shape_model(max(settings.modes), impute=settings.impute)
        stages: list[Stage] = []
        for level in reversed(range(settings.levels)):
            own = tuple(scorer for scorer_level, scorer in scorers if scorer_level == level)
            expert = MatchingExpert(own, settings.leash)
            limits = ShapeLimits(
                model=shape_model.first(settings.modes[level]),
                limit=settings.limit,
                ellipsoid=settings.ellipsoid,
                noise=settings.noise,
            )
            framing = Framing(templates[level], expert.margin)
            stage = Stage(framing, expert, (limits,), settings.rounds)
            stages += [stage] * settings.searches[level]
        return Learnt(tuple(stages) * settings.stacks)

    def _scorer_plans(self, training: Augmenter, points: Int64Array) -> list[ScorerPlan]:
        """1D profiles at the coarsest level and on a face's edge, and 2D descriptors elsewhere."""
        settings = self.settings
        groups = training.scheme.groups
        neighbours = whiskers(training.scheme, training.mean)[points]
        on_edge = np.isin(
            points, [i for name in settings.profile_groups for i in groups.get(name, ())]
        )
        plans = []
        for level, reach in enumerate(settings.reach):
            profiled = on_edge | (settings.descriptor is None or reach == 0)
            if profiled.any():
                whisker = WhiskerProbe(
                    neighbours[profiled], settings.profile_length, settings.profile_reach
                )
                plans.append(ScorerPlan(level, points[profiled], whisker, "mahalanobis"))
            if settings.descriptor is not None and not profiled.all():
                grid = GridProbe(settings.descriptor, reach, settings.step)
                plans.append(ScorerPlan(level, points[~profiled], grid, settings.matcher))
        return plans

    def _scorers(
        self,
        plans: list[ScorerPlan],
        framings: list[Framing],
        training: Augmenter,
        validation: Augmenter,
    ) -> list[tuple[int, Scorer]]:
        """Each plan's level, and its scorer."""
        settings = self.settings
        sources = (
            (training, settings.views, self.seed),
            (validation, settings.views // 10, self.seed + 1),
        )
        known, new = (
            gather(
                augmenter,
                plans,
                framings,
                samples,
                seed=seed,
                impute=settings.impute,
                progress=self.progress,
            )
            for augmenter, samples, seed in sources
        )
        scorers = []
        for number, plan in self.progress(enumerate(plans), "Fitting matchers", len(plans)):
            task = MatcherTask(plan.probe, known[number], new[number], settings)
            scorers.append(
                (plan.level, Scorer(plan.points, plan.probe, fit_matcher(plan.matcher, task)))
            )
        return scorers


def whiskers(scheme: Scheme, mean: Float64Array) -> Int64Array:
    """(n, 2) previous and next points: along the outline, or else the nearest two."""
    neighbours = np.argsort(np.linalg.norm(mean[:, None] - mean, axis=2), axis=1)[:, 1:3]
    for line in reversed(scheme.outline):
        for previous, point, following in along(line):
            neighbours[point] = previous, following
    return neighbours
