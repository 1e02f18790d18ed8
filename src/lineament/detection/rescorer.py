"""The detector's later stages: networks that take a closer look at each doubtful proposal.

They play the parts of R-Net and O-Net in MTCNN (Zhang et al., IEEE Signal Processing Letters,
2016). The first stage reads a face at as few as 11 pixels, and must be cheap everywhere. These read
it upright and larger, with its surroundings, and only where there may be a face.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineament.core.arrays import Float64Array, UInt8Array, freeze, require
from lineament.core.geometry import box_size, similarity, transform
from lineament.detection.detection import CERTAIN, Detection
from lineament.features.byte_layers import ByteLayers
from lineament.features.contrast import standardised
from lineament.features.convolution import UNIT
from lineament.features.frames import Framing, Region
from lineament.features.network import Network, Node

_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


@dataclass(frozen=True)
class Design:
    """A network that reads a square of `side` pixels, with a face of `face` pixels in its middle.

    Attributes:
        doubtful: The logits between which an earlier stage's answer is worth its look.
    """

    face: int
    side: int
    nodes: tuple[Node, ...]
    doubtful: tuple[float, float]

    @cached_property
    def framing(self) -> Framing:
        return Framing(_CORNERS * self.face, (self.side - self.face) // 2)


DESIGNS = {
    "quick": Design(
        face=28,
        side=48,
        nodes=(
            Node(0, 4, 32, stride=2),
            Node(1, 32, 32),
            Node(2, 32, 64, stride=2),
            Node(3, 64, 64),
            Node(4, 64, 96, stride=2),
            Node(5, 96, 64),
            Node(6, 64, 16, side=1, relu=False),
        ),
        doubtful=(-math.inf, CERTAIN),
    ),
    # It sees the whole head and the shoulders, by which a hidden or turned face is known.
    "thorough": Design(
        face=30,
        side=64,
        nodes=(
            Node(0, 4, 32, stride=2),
            Node(1, 32, 32),
            Node(2, 32, 64, stride=2),
            Node(3, 64, 64),
            Node(4, 64, 64, plus=3, relu=False),
            Node(5, 64, 96, stride=2),
            Node(6, 96, 96),
            Node(7, 96, 96, plus=6, relu=False),
            Node(8, 96, 96, stride=2),
            Node(9, 96, 16, side=1, relu=False),
        ),
        doubtful=(-3.0, 4.5),
    ),
}


def corners_of(detection: Detection) -> Float64Array:
    """(4, 2), of the square that a face fills, turned as the face is."""
    x0, y0, x1, y1 = detection.box
    placing = similarity(box_size(detection.box), detection.roll, (x0 + x1) / 2, (y0 + y1) / 2)
    return transform(placing, _CORNERS)


@dataclass(frozen=True, eq=False)
class Rescorer:
    """The layers of a design's nodes, and how its answer joins the last.

    Attributes:
        blend: A logistic regression on `evidence`, with the constant last.
        kind: Its name in DESIGNS.
    """

    layers: ByteLayers
    blend: Float64Array
    kind: str = "quick"

    def __post_init__(self) -> None:
        require(self.kind in DESIGNS, f"there is no rescorer of the kind {self.kind!r}")
        self.layers.require_nodes(self.design.nodes)
        freeze(self, "blend", np.float64, 3)

    @property
    def design(self) -> Design:
        return DESIGNS[self.kind]

    def doubts(self, proposal: Detection) -> bool:
        low, high = self.design.doubtful
        return low < proposal.logit < high

    def logit(self, image: UInt8Array, proposal: Detection) -> float:
        """The log odds that the proposal is a face."""
        first, second, constant = self.blend.tolist()
        first_logit, second_logit = self.evidence(image, proposal)
        return float(first * first_logit + second * second_logit + constant)

    def evidence(self, image: UInt8Array, proposal: Detection) -> tuple[float, float]:
        """The proposal's logit so far, and this stage's own."""
        corners = corners_of(proposal)
        square = self.design.framing.cut(Region(image, corners), corners).pixels
        return proposal.logit, self.square_logit(standardised(square))

    def square_logit(self, square: UInt8Array) -> float:
        cells = self._network.run(square)
        return int(cells[len(cells) // 2, len(cells) // 2, 0]) / UNIT

    @cached_property
    def _network(self) -> Network:
        return self.layers.network(self.design.nodes)
