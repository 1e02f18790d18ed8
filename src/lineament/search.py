"""The one loop: at each stage, frame, observe and constrain. A method is a choice of parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array, require, require_count
from lineament.experts.expert import Expert, Response
from lineament.experts.network import NO_MEMORY, NetworkExpert, Packed, forward
from lineament.features.frames import Frame, Framing, Region, cut_frame
from lineament.geometry import invert
from lineament.jit import kernel
from lineament.shape.estimate import Constraint, with_pins
from lineament.shape.gaussian import ResidualPrior
from lineament.shape.prior import Belief

EVIDENCE_PER_STAGE = 5


class State(NamedTuple):
    """What one stage hands to the next, in image pixels.

    Attributes:
        pins: (n, 2), NaN where a point is free.
        evidence: For each stage so far: the expert's two numbers; the logs of how far the points
            moved and of how far the constraints overruled the expert; and how odd the shape was.
    """

    points: Array
    pins: Array | None = None
    covariance: Array = np.zeros((0, 2, 2))
    memory: Array | None = None
    evidence: tuple[float, ...] = ()
    belief: Belief | None = None


@dataclass(frozen=True, eq=False)
class Stage:
    """Observing and `constraints` alternate `rounds` times on one response of the expert.

    `updates` then apply once. They are the Gaussian steps, which would count evidence twice.
    """

    framing: Framing
    expert: Expert
    constraints: tuple[Constraint, ...] = ()
    rounds: int = 1
    updates: tuple[Constraint, ...] = ()

    def __post_init__(self) -> None:
        counts = {
            self.expert.point_count,
            *(c.point_count for c in (*self.constraints, *self.updates)),
        }
        require(counts == {self.point_count}, "a stage's parts differ in their number of points")
        require(self.framing.margin >= self.expert.margin, "a frame is too small for its expert")
        require_count("a stage's rounds", self.rounds, 1, 100)

    @property
    def point_count(self) -> int:
        return len(self.framing.template)

    def run(self, region: Region, state: State) -> State:
        if state.pins is None and (packed := self._bare_network):
            memory = NO_MEMORY if state.memory is None else state.memory
            arguments = self.framing.arguments(region, state.points)
            points, covariance, memory, evidence = _run_network(*arguments, memory, *packed)
            return State(points, None, covariance, memory, state.evidence + evidence)
        frame = self.framing.cut(region, state.points)
        return self.conclude(frame, self.expert.respond(frame, state.memory), state)

    def conclude(self, frame: Frame, response: Response, state: State) -> State:
        pins = None if state.pins is None else frame.from_image(state.pins)
        points, belief = frame.points, state.belief and state.belief.moved(invert(frame.to_image))
        for turn in range(self.rounds):
            observed = response.observe(points, turn)
            estimate = observed._replace(belief=belief) if belief else observed
            for constraint in self.constraints:
                estimate = constraint.apply(estimate, pins)
            points, belief = estimate.points, estimate.belief
        for update in self.updates:
            estimate = update.apply(estimate, pins)
        points, covariance, signs = _leave_frame(
            frame.to_image,
            estimate.points,
            estimate.covariance,
            frame.points,
            observed.points,
            frame.deviation,
        )
        evidence = (*state.evidence, *response.evidence, *signs)
        belief = belief and belief.moved(frame.to_image)
        return State(points, state.pins, covariance, response.memory, evidence, belief)

    @cached_property
    def _bare_network(self) -> Packed | None:
        """The network, if nothing else acts without pins: one kernel can then do the stage."""
        idle = not self.constraints and all(isinstance(u, ResidualPrior) for u in self.updates)
        return self.expert.packed if idle and isinstance(self.expert, NetworkExpert) else None


def search(
    stages: Sequence[Stage],
    image: Array,
    start: Array,
    pins: Array | None = None,
    belief: Belief | None = None,
) -> State:
    """Run `stages` on an 8-bit image from a complete start shape."""
    region, state = Region(image, start), State(start, pins, belief=belief)
    for stage in stages:
        state = stage.run(region, state)
    # Conditioning leaves the points on their pins but for rounding, and users are promised exactly.
    return state if pins is None else state._replace(points=with_pins(state.points, pins))


@kernel
def _leave_frame(
    to_image: Array,
    points: Array,
    covariance: Array,
    before: Array,
    observed: Array,
    deviation: Array,
) -> tuple[Array, Array, tuple[float, float, float]]:
    count, a, b = len(points), to_image[0, 0], to_image[1, 0]
    placed, turned = np.empty((count, 2)), np.empty((count, 2, 2))
    moved = overruled = oddness = 0.0
    for i in range(count):
        x, y = points[i, 0], points[i, 1]
        placed[i, 0], placed[i, 1] = a * x - b * y + to_image[0, 2], b * x + a * y + to_image[1, 2]
        xx, xy, yy = covariance[i, 0, 0], covariance[i, 0, 1], covariance[i, 1, 1]
        turned[i, 0, 0] = a * a * xx - 2 * a * b * xy + b * b * yy
        turned[i, 1, 1] = b * b * xx + 2 * a * b * xy + a * a * yy
        turned[i, 0, 1] = turned[i, 1, 0] = a * b * (xx - yy) + (a * a - b * b) * xy
        moved += math.sqrt((x - before[i, 0]) ** 2 + (y - before[i, 1]) ** 2)
        overruled += math.sqrt((x - observed[i, 0]) ** 2 + (y - observed[i, 1]) ** 2)
        oddness += deviation[i, 0] ** 2 + deviation[i, 1] ** 2
    signs = (
        math.log(moved / count + 0.05),
        math.log(overruled / count + 0.05),
        math.sqrt(oddness / count),
    )
    return placed, turned, signs


@kernel
def _run_network(
    level: Array,
    halvings: int,
    x: int,
    y: int,
    points: Array,
    template: Array,
    margin: int,
    memory: Array,
    shape_gain: float,
    units: int,
    width: int,
    weights: Array,
    affine: Array,
) -> tuple[Array, Array, Array, tuple[float, ...]]:
    """The three steps with no return to Python between them, which costs a sixth of the time."""
    pixels, before, deviation, to_image = cut_frame(level, halvings, x, y, points, template, margin)
    found, covariance, presence, spread, memory = forward(
        pixels, before, deviation, memory, shape_gain, units, width, weights, affine
    )
    points, covariance, signs = _leave_frame(to_image, found, covariance, before, found, deviation)
    return points, covariance, memory, (presence, spread, signs[0], signs[1], signs[2])
