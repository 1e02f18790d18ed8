"""The 3D morphable model: a mean head, with linear modes of identity and of expression.

The head's own coordinates are in centimetres. Their origin is midway between the centres of the
eyeballs. For a head that faces the camera upright, x runs to the image's right, y down, and z away
from the camera.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from lineament.core.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    UInt8Array,
    freeze,
    require,
)
from lineament.core.storage import read_parts

HEAD_FILE = Path(__file__).with_name("head.lineament")
JAW_POINTS = 17
YAWS = range(-90, 91, 15)  # The stations of the sliding jaw, in degrees.
QUARTER = "_quarter"  # Ends the name of a point as it lies on a lid that is divided in four.
EYEBALL_VERTICES = 25  # The right one's and then the left one's end the mesh. Each pole is first.
# The views, in degrees, from which it is tabulated how often the head hides each of its points.
VIEW_YAWS = range(-120, 121, 5)
VIEW_PITCHES = range(-60, 61, 15)


@dataclass(frozen=True, eq=False)
class HeadModel:
    """Each array of shapes holds k modes of identity, e of expression, and last of all the mean.

    Attributes:
        shapes: (k + e + 1, m, 3), the mesh's vertices.
        triangles: (t, 3), counter-clockwise as seen from outside.
        expressions: The e names, which are ARKit's. One with no side moves both.
        names: The p points that stay in one place on the head. The eyeballs' centres come last.
        places: (k + e + 1, p, 3), those points.
        jaw: (k + e + 1, 13, 17, 3), where iBUG's jaw points lie at each of `YAWS`. On the far side
            they slide to the outline of the cheek, and on the near side back to the jawbone.
        in_view: (49, 9, p + 17), in 255ths: the chance that the head does not hide each of the
            places and then of the jaw's points, at `VIEW_YAWS` and `VIEW_PITCHES`.
        expression_precision: (e, e), of the Gaussian part of the prior on the weights.
        expression_cost: (e,), the rate of its exponential part, which holds idle weights at 0.
        ict_identity: (k, 100), each mode of identity as a sum of ICT-FaceKit's.
        resting: (k, e), the expression that each also holds: some people's lids always droop.
        ict_vertices: (m,), each vertex's number in ICT-FaceKit's mesh.
        smile_in_identity: (k,), the weight of smile that each mode of identity tends to take up.
            Real smiles narrow the eyes and widen the nose in ways that ICT's does not.
    """

    shapes: Float32Array
    triangles: Int32Array
    expressions: tuple[str, ...]
    names: tuple[str, ...]
    places: Float32Array
    jaw: Float32Array
    in_view: UInt8Array
    expression_precision: Float32Array
    expression_cost: Float32Array
    ict_identity: Float64Array
    resting: Float64Array
    ict_vertices: Int32Array
    smile_in_identity: Float32Array

    def __post_init__(self) -> None:
        count = len(self.expressions)
        freeze(self, "ict_identity", np.float64, None, None)
        modes = self.identities + count + 1
        freeze(self, "shapes", np.float32, modes, None, 3)
        freeze(self, "triangles", np.int32, None, 3)
        freeze(self, "places", np.float32, modes, len(self.names), 3)
        freeze(self, "jaw", np.float32, modes, len(YAWS), JAW_POINTS, 3)
        views = len(VIEW_YAWS), len(VIEW_PITCHES)
        freeze(self, "in_view", np.uint8, *views, len(self.names) + JAW_POINTS)
        freeze(self, "resting", np.float64, self.identities, count)
        freeze(self, "expression_precision", np.float32, count, count)
        freeze(self, "expression_cost", np.float32, count)
        freeze(self, "ict_vertices", np.int32, self.shapes.shape[1])
        freeze(self, "smile_in_identity", np.float32, self.identities)
        inside = 0 <= self.triangles.min() <= self.triangles.max() < self.shapes.shape[1]
        require(inside, "the head's triangles are not of its vertices")

    @property
    def identities(self) -> int:
        """k, the number of modes of identity. Each has a standard deviation of 1."""
        return len(self.ict_identity)

    @cached_property
    def eyeballs(self) -> Float32Array:
        """(k + e + 1, 6), their centres, the right one first."""
        return self.places[:, -2:].reshape(-1, 6).copy()


KINDS = {"head": HeadModel}


@cache
def head_model() -> HeadModel:
    model = read_parts(HEAD_FILE, KINDS)
    assert isinstance(model, HeadModel)
    return model
