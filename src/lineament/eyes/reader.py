"""The network that reads an eye's patch.

Each cell of 4×4 pixels votes for where the pupil and each point of the lids lie, with a weight, and
the answer is the weighted mean. So it is finer than a heatmap of that size, and unlike a dense
layer it need not learn each position apart.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lineament.core import storage
from lineament.core.arrays import Float32Array, Float64Array, Int16Array, Int32Array, freeze, frozen
from lineament.core.bundled import WEIGHTS
from lineament.core.errors import ModelError
from lineament.core.files import write_atomically
from lineament.core.jit import fast_kernel
from lineament.eyes.eyes import LID_POINTS, Eyes
from lineament.eyes.gaze import Eyeball
from lineament.eyes.window import HEIGHT, WIDTH, EyeWindow
from lineament.features.contrast import standard_levels, standardised
from lineament.features.convolution import UNIT, Packed
from lineament.features.network import Network, Node

POINTS = 1 + LID_POINTS  # The pupil comes first.
STRIDE = 4  # px, of a cell. Offsets are in this unit.
IRIS = 5.7  # px: the radius for which a cell votes 0. Votes are logarithms.
# A cell's channels: each point's weight, x offset and y offset, and then the iris's radius, the
# pupil's error, and the logit of being shut. The pupil's weights serve for those three.
OUTPUTS = 3 * POINTS + 3
NODES = (
    Node(0, 4, 32, stride=2),
    Node(1, 32, 32),
    Node(2, 32, 48, stride=2),
    Node(3, 48, 48),
    Node(4, 48, 48),
    Node(5, 48, 32, side=1, plus=2),
    Node(6, 32, 32),
    Node(7, 32, 32, side=1, relu=False),
)
_FIRST_CELL = 0.5  # px: its x and its y.
_GRID = np.indices((HEIGHT // STRIDE, WIDTH // STRIDE))
CELLS = STRIDE * _GRID[::-1].reshape(2, -1).T + _FIRST_CELL


@dataclass(frozen=True, eq=False)
class EyeReader:
    """The weights and biases of NODES, end to end, and what calibrates their answers.

    Attributes:
        shut_logit: The gain and the offset under which the logit of being shut is true.
    """

    weights: Int16Array
    biases: Int32Array
    shut_logit: Float64Array
    eyeball: Eyeball
    card: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        freeze(self, "weights", np.int16, sum(n.inputs * n.outputs * n.side**2 for n in NODES))
        freeze(self, "biases", np.int32, sum(node.outputs for node in NODES))
        freeze(self, "shut_logit", np.float64, 2)
        object.__setattr__(self, "card", frozen(self.card))

    @classmethod
    def load(cls, path: Path) -> "EyeReader":
        reader = storage.read_parts(path, _KINDS)
        if not isinstance(reader, cls):
            raise ModelError(f"{path} is not a model of the eyes")
        return reader

    def save(self, path: Path) -> None:
        write_atomically(path, storage.pack(self, _KINDS))

    def read(self, window: EyeWindow) -> Eyes:
        places, others = self.read_patches([window.patch(0), window.patch(1)])
        points = places @ np.array([window.to_image(0).T, window.to_image(1).T])
        scale = abs(window.across) * window.step
        sizes = np.exp(others[:, :2].T) * scale
        gain, offset = self.shut_logit.tolist()
        halves = [(gain * logit + offset) / 2 for logit in others[:, 2].tolist()]
        return Eyes(
            pupils=points[:, 0],
            pupil_errors=sizes[1],
            iris_radii=IRIS * sizes[0],
            shut=np.array([(1 + math.tanh(half)) / 2 for half in halves]),
            lids=points[:, 1:],
        )

    def read_patches(self, patches: Sequence[Float32Array]) -> tuple[Float64Array, Float64Array]:
        """(n, POINTS, 3) x, y and 1; and the (n, 3) means of the last of the `OUTPUTS`."""
        places = np.empty((len(patches), POINTS, 3))
        others = np.zeros((len(patches), 3))
        for number, patch in enumerate(patches):
            _tally(self._network.run(standardised(patch)), places[number], others[number])
        return places, others

    @cached_property
    def _network(self) -> Network:
        return Network(NODES, standard_levels(), Packed.of_shorts(self.weights, self.biases))


@fast_kernel
def _tally(cells: Int16Array, places: Float64Array, others: Float64Array) -> None:
    """The weighted means of the votes of the cells, which have a border. `others` are zeros."""
    for point in range(POINTS):
        mass = x = y = 0.0
        for row in range(HEIGHT // STRIDE):
            for column in range(WIDTH // STRIDE):
                votes = cells[row + 1, column + 1]
                weight = math.exp(votes[point] / UNIT)
                mass += weight
                x += weight * (column + votes[POINTS + point] / UNIT)
                y += weight * (row + votes[2 * POINTS + point] / UNIT)
                for other in range(3 if point == 0 else 0):
                    others[other] += weight * votes[3 * POINTS + other] / UNIT
        places[point, 0] = STRIDE * x / mass + _FIRST_CELL
        places[point, 1] = STRIDE * y / mass + _FIRST_CELL
        places[point, 2] = 1
        for other in range(3 if point == 0 else 0):
            others[other] /= mass


_KINDS = {"eye_reader": EyeReader, "eyeball": Eyeball}


@cache
def bundled_reader() -> EyeReader:
    return EyeReader.load(WEIGHTS / "eyes.lineament")
