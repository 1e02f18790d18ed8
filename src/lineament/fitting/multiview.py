"""Choosing and running the submodel that suits a face's yaw (Milborrow 2016, 9.3).

There is one three-quarter submodel, for faces that look to the image's right. It serves the other
side by searching the mirrored image. A model without one has only its frontal submodel.
"""

from dataclasses import dataclass

import numpy as np

from lineament.core.arrays import Float64Array, UInt8Array, require
from lineament.core.warping import mirrored as mirrored_image
from lineament.features.frames import Region
from lineament.fitting.asm.mars import Mars
from lineament.fitting.calibration import CONFIDENT, LOST
from lineament.fitting.cascade import Cascade, Outcome
from lineament.fitting.starts import AtPoints, InPose, Start, StartShapes
from lineament.schemes import Scheme
from lineament.shape.adaptive_prior import Belief
from lineament.shape.estimate import with_pins

FIVE_POINTS = (
    "right_eye_outer",
    "left_eye_outer",
    "nose_tip",
    "right_mouth_corner",
    "left_mouth_corner",
)


@dataclass(frozen=True, eq=False)
class Multiview:
    """The three-quarter submodel, used beyond `boundary` degrees of yaw, and ways to tell the yaw.

    Attributes:
        yaw_from_scores: A regression on the detector's three yaw scores (9.3.2).
        yaw_from_points: A regression on `five_point_features` (4.4.3).
    """

    turned: Cascade
    boundary: float
    yaw_from_scores: Mars | None = None
    yaw_from_points: Mars | None = None

    def __post_init__(self) -> None:
        for formula, inputs in ((self.yaw_from_scores, 3), (self.yaw_from_points, 6)):
            require(formula is None or formula.suits(1, inputs), "a yaw model reads other inputs")


def five_point_features(points: Float64Array, scheme: Scheme) -> Float64Array:
    """The nose tip and mouth corners, with the outer eye corners taken as -1 and 1."""
    right, left, *others = points[list(map(scheme.index, FIVE_POINTS))] @ (1, 1j)
    with np.errstate(all="ignore"):
        placed = (2 * np.array(others) - right - left) / (left - right)
    return np.concatenate([placed.real, placed.imag])


class Submodel:
    """A cascade, run on the image or on its mirror. Shapes are in the image's own coordinates."""

    def __init__(self, cascade: Cascade, scheme: Scheme, *, side: int, mirrored: bool) -> None:
        self._cascade = cascade
        self._scheme = scheme
        self._side = side
        self._mirrored = mirrored
        mean = scheme.mirrored(cascade.mean, 1) if mirrored else cascade.mean
        self.starts = StartShapes(mean, scheme)

    def run(self, image: UInt8Array, start: Start, pins: Float64Array | None = None) -> Outcome:
        points = self.starts.place(start)
        if self._mirrored:
            outcome = self._run_on_mirror(image, points, pins)
        else:
            outcome = self._cascade.run(image, points, pins)
        return outcome._replace(side=self._side) if self._side else outcome

    def _run_on_mirror(
        self, image: UInt8Array, start: Float64Array, pins: Float64Array | None
    ) -> Outcome:
        region = Region(image, start)  # Only the object's surroundings are worth mirroring.
        pixels = mirrored_image(region.level(0))
        width = region.x + pixels.shape[1]
        offset = (0, region.y)
        mirror = self._scheme.mirrored
        mirrored_pins = None if pins is None else mirror(pins - offset, width)
        outcome = self._cascade.run(pixels, mirror(start - offset, width), mirrored_pins)
        points = mirror(outcome.points, width) + offset
        order = self._scheme.mirror_order
        return outcome._replace(
            points=points if pins is None else with_pins(points, pins),
            covariance=outcome.covariance[order] * [[1, -1], [-1, 1]],
            unoccluded=None if outcome.unoccluded is None else outcome.unoccluded[order],
        )


class Submodels:
    """All of a model's submodels, by the side that each looks to."""

    def __init__(self, scheme: Scheme, frontal: Cascade, multiview: Multiview | None) -> None:
        self.scheme = scheme
        self._frontal = frontal
        self._multiview = multiview
        self._by_side = {0: Submodel(frontal, scheme, side=0, mirrored=False)}
        self._frontal_mirror = Submodel(frontal, scheme, side=0, mirrored=bool(scheme.mirror_pairs))
        if multiview is not None:
            self._by_side[1] = Submodel(multiview.turned, scheme, side=1, mirrored=False)
            self._by_side[-1] = Submodel(multiview.turned, scheme, side=-1, mirrored=True)

    def search(
        self,
        image: UInt8Array,
        start: Start,
        pins: Float64Array | None = None,
        yaw: float | None = None,
    ) -> Outcome:
        """Run the submodel for `yaw`, and its neighbour too if that may do better."""
        outcome = self._by_side[self._side_for(yaw)].run(image, start, pins)
        if self._multiview is None:
            return outcome
        for side in self._rival_sides(outcome, yaw):
            rival = self._by_side[side].run(image, start, pins)
            if rival.confidence > outcome.confidence:
                outcome = rival
        return outcome

    def retry(self, image: UInt8Array, start: Start, yaw: float | None) -> Outcome:
        """A `search` after one that failed. That has tried the neighbouring view already."""
        if yaw is None:
            return self.search(image, start)
        return self._by_side[self._side_for(yaw)].run(image, start)

    def follow(self, image: UInt8Array, last: Float64Array, belief: Belief | None) -> Outcome:
        """Search from where the object was a moment ago.

        A search that is fed its own shape drifts, unless it has a Bayesian ASM's prior to hold it.
        So the others take only the pose.
        """
        if belief is not None:
            return self._frontal.run(image, last, None, belief.for_next_frame())
        return self.search(image, InPose(last), yaw=self.yaw_from_points(last))

    def settled(self, image: UInt8Array, outcome: Outcome, pins: Float64Array | None) -> Outcome:
        """A multiview model's doubted fit has often stopped short, so it searches on (4.4.4)."""
        if self._multiview is None or outcome.confidence >= CONFIDENT:
            return outcome
        again = self._by_side[outcome.side].run(image, AtPoints(outcome.points), pins)
        # So near a start would flatter the evidence, so the confidence stays.
        return outcome._replace(points=again.points)

    def closer_look(
        self, image: UInt8Array, outcome: Outcome, pins: Float64Array | None
    ) -> Outcome:
        """The last step on a kept result. Only other objects than faces have one."""
        return outcome

    def pair(self, side: int) -> tuple[Submodel, Submodel]:
        """A side's submodel, and one that sees the same faces as differently as can be."""
        submodel = self._by_side[side]
        return submodel, submodel if side else self._frontal_mirror

    def yaw_from_scores(self, scores: Float64Array | None) -> float | None:
        if self._multiview is None or self._multiview.yaw_from_scores is None or scores is None:
            return None
        return float(self._multiview.yaw_from_scores.predict(scores)[0])

    def yaw_from_points(self, points: Float64Array | None) -> float | None:
        if self._multiview is None or self._multiview.yaw_from_points is None or points is None:
            return None
        if not self.scheme.has(*FIVE_POINTS):
            return None
        features = five_point_features(points, self.scheme)
        if not np.isfinite(features).all():
            return None
        return float(self._multiview.yaw_from_points.predict(features)[0])

    def _side_for(self, yaw: float | None) -> int:
        if yaw is None or self._multiview is None or abs(yaw) <= self._multiview.boundary:
            return 0
        return 1 if yaw > 0 else -1

    def _rival_sides(self, outcome: Outcome, yaw: float | None) -> list[int]:
        """The other submodels that are worth a try, given the yaw that was known beforehand."""
        worth_trying = outcome.confidence < LOST
        if yaw is None:
            yaw = self.yaw_from_points(outcome.points)
            if yaw is None:
                return [-1, 1]
            worth_trying = worth_trying or self._side_for(yaw) != 0
        if not worth_trying:
            return []
        if outcome.side:
            return [0]
        return [1 if yaw > 0 else -1]
