"""The loop for a cascade of networks with no pins, in one kernel.

It calls the very steps that `search` does. Returning to Python between them would cost a fifth of
the time, and make threads queue for the GIL.
"""

from collections.abc import Sequence

import numpy as np

from lineament.arrays import Array
from lineament.experts.network import NO_MEMORY, NetworkExpert, forward
from lineament.features.frames import Region, cut_frame, halvings_for, leave_frame
from lineament.jit import kernel
from lineament.search import EVIDENCE_PER_STAGE, Stage, State
from lineament.shape.gaussian import ResidualPrior

_LEVELS = 3  # Of the pyramid, handed over at once.


class NetworkSearch:
    def __init__(self, stages: Sequence[Stage], experts: Sequence[NetworkExpert]) -> None:
        gains, units, widths, weights, affines = zip(*(e.packed for e in experts), strict=True)
        starts = (np.cumsum([0, *map(len, arrays)])[:-1] for arrays in (weights, affines))
        margins = [stage.framing.margin for stage in stages]
        self._templates = np.array([stage.framing.template for stage in stages])
        self._layers = (
            np.array(gains),
            np.column_stack([margins, units, widths, *starts]),
            np.concatenate(weights),
            np.concatenate(affines),
        )

    @classmethod
    def of(cls, stages: Sequence[Stage]) -> "NetworkSearch | None":
        """None if anything but networks acts when there are no pins."""
        experts = [stage.expert for stage in stages if isinstance(stage.expert, NetworkExpert)]
        idle = all(
            not stage.constraints and all(isinstance(u, ResidualPrior) for u in stage.updates)
            for stage in stages
        )
        return cls(stages, experts) if idle and len(experts) == len(stages) else None

    def run(self, image: Array, points: Array) -> State:
        region, templates, memory, done = Region(image, points), self._templates, NO_MEMORY, 0
        evidence = np.empty((len(templates), EVIDENCE_PER_STAGE))
        while True:
            top = halvings_for(templates[done], points)
            levels = tuple(region.level(max(top - finer, 0)) for finer in range(_LEVELS))
            done, points, covariance, memory = _run_stages(
                levels,
                top,
                region.x,
                region.y,
                done,
                points,
                memory,
                evidence,
                templates,
                *self._layers,
            )
            if done == len(templates):
                return State(points, None, covariance, memory, tuple(evidence.ravel().tolist()))


@kernel
def _run_stages(
    levels: tuple[Array, ...],
    top: int,
    x: int,
    y: int,
    first: int,
    points: Array,
    memory: Array,
    evidence: Array,
    templates: Array,
    gains: Array,
    table: Array,
    weights: Array,
    affine: Array,
) -> tuple[int, Array, Array, Array]:
    """From stage `first`, for as long as `levels`, the coarsest first, have what a stage needs."""
    covariance = np.empty((0, 2, 2))
    for k in range(first, len(templates)):
        halvings = halvings_for(templates[k], points) if k > first else top
        if not 0 <= top - halvings < len(levels):
            return k, points, covariance, memory
        level, row = levels[top - halvings], table[k]
        pixels, before, deviation, to_image = cut_frame(
            level, halvings, x, y, points, templates[k], row[0]
        )
        found, spreads, evidence[k, 0], evidence[k, 1], memory = forward(
            pixels,
            before,
            deviation,
            memory,
            gains[k],
            row[1],
            row[2],
            weights[row[3] :],
            affine[row[4] :],
        )
        points, covariance, signs = leave_frame(to_image, found, spreads, before, found, deviation)
        evidence[k, 2], evidence[k, 3], evidence[k, 4] = signs
    return len(templates), points, covariance, memory
