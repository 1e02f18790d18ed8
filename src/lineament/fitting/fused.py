"""The loop for a cascade of MLPs with no pins, in one kernel.

It calls the very steps that `stage.steps` does. Returning to Python between them would cost a fifth
of the time, and make threads queue for the GIL.
"""

from collections.abc import Sequence

import numpy as np

from lineament.core.arrays import (
    Float32Array,
    Float64Array,
    Int8Array,
    Int64Array,
    UInt8Array,
    aligned,
)
from lineament.core.geometry import fit_similarity
from lineament.core.jit import kernel
from lineament.core.resampling import halve
from lineament.features.frames import Region, cut_crop, halvings_for, leave_crop
from lineament.features.hat import describe_blocks
from lineament.fitting.regression.mlp import NO_MEMORY, MlpExpert, forward
from lineament.fitting.stage import EVIDENCE_PER_STAGE, Stage, State
from lineament.shape.conditioning import ResidualPrior

# The columns of a stage's row.
_MARGIN, _UNITS, _WIDTH, _SEES_OCCLUSION, _WEIGHTS_AT, _AFFINE_AT = range(6)


class FusedCascade:
    def __init__(self, stages: Sequence[Stage], experts: Sequence[MlpExpert]) -> None:
        gains, *counts, weights, affines = zip(*(e.packed for e in experts), strict=True)
        offsets = (np.cumsum([0, *map(len, arrays)])[:-1] for arrays in (weights, affines))
        margins = [stage.framing.margin for stage in stages]
        self._templates = np.array([stage.framing.template for stage in stages])
        self._finest = max(stages, key=lambda stage: stage.framing.size).framing.template.copy()
        self._layers = (
            np.array(gains),
            np.column_stack([margins, *counts, *offsets]).astype(np.int64),
            aligned(np.concatenate(weights)),
            np.concatenate(affines),
        )

    @classmethod
    def of(cls, stages: Sequence[Stage]) -> "FusedCascade | None":
        """None if anything but MLPs acts when there are no pins."""
        experts = [stage.expert for stage in stages if isinstance(stage.expert, MlpExpert)]
        idle = all(
            not stage.constraints and all(isinstance(u, ResidualPrior) for u in stage.updates)
            for stage in stages
        )
        return cls(stages, experts) if idle and len(experts) == len(stages) else None

    def run(self, image: UInt8Array, points: Float64Array) -> State:
        region = Region(image, points)
        evidence = np.empty((len(self._templates), EVIDENCE_PER_STAGE))
        # The kernel makes the coarser levels. This one leaves room for the object to shrink.
        base = max(halvings_for(fit_similarity(self._finest, points)) - 1, 0)
        points, covariance, in_view = run_stages(
            region.level(base),
            base,
            region.x,
            region.y,
            points,
            NO_MEMORY,
            evidence,
            self._templates,
            *self._layers,
        )
        return State(
            points,
            covariance=covariance,
            evidence=tuple(evidence.ravel().tolist()),
            in_view=in_view if len(in_view) else None,
        )


def compile_ahead() -> None:
    """Run a cascade of no stages, which compiles the kernel and needs no model."""
    run_stages(
        source=np.empty((2, 2), np.uint8),
        base=0,
        x=0,
        y=0,
        points=np.empty((0, 2)),
        memory=NO_MEMORY,
        evidence=np.empty((0, EVIDENCE_PER_STAGE)),
        templates=np.empty((0, 0, 2)),
        gains=np.empty(0),
        table=np.empty((0, 6), np.int64),
        weights=np.empty(0, np.int8),
        affine=np.empty(0, np.float32),
    )


@kernel
def run_stages(
    source: UInt8Array,
    base: int,
    x: int,
    y: int,
    points: Float64Array,
    memory: Float32Array,
    evidence: Float64Array,
    templates: Float64Array,
    gains: Float64Array,
    table: Int64Array,
    weights: Int8Array,
    affine: Float32Array,
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """`source` is the region at x, y, halved `base` times. Fills `evidence`, a row a stage."""
    covariance = np.empty((0, 2, 2))
    in_view = np.empty(0)
    level = source
    halvings = base
    for k in range(len(templates)):
        template = templates[k]
        wanted = halvings_for(fit_similarity(template, points))
        if wanted < halvings:
            level = source
            halvings = base
        while halvings < wanted:
            level = halve(level)
            halvings += 1
        pixels, before, deviation, to_image = cut_crop(
            level, halvings, x, y, points, template, table[k, _MARGIN]
        )
        found, spreads, in_view, evidence[k, 0], evidence[k, 1], memory = forward(
            describe_blocks(pixels, before),
            before,
            deviation,
            memory,
            gains[k],
            table[k, _UNITS],
            table[k, _WIDTH],
            table[k, _SEES_OCCLUSION],
            weights[table[k, _WEIGHTS_AT] :],
            affine[table[k, _AFFINE_AT] :],
        )
        points, covariance, signs = leave_crop(to_image, found, spreads, before, found, deviation)
        evidence[k, 2], evidence[k, 3], evidence[k, 4] = signs
    return points, covariance, in_view
