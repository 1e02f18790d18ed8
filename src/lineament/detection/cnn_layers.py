"""The face detector's network: strides of 8 and 16, merged as in a feature pyramid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineament.core.arrays import Int16Array, UInt8Array
from lineament.core.parallel import in_order
from lineament.features.byte_layers import ByteLayers
from lineament.features.network import MIDDLE_GREY, Network, Node

BLOCK = 4  # The first layer reads 4×4 blocks of pixels as 16 channels.
STRIDE = 8
COARSEST_STRIDE = 16
BLANK = MIDDLE_GREY  # The grey outside the image.
NODES = (
    Node(0, BLOCK**2, 32, side=2),
    Node(1, 32, 32, stride=2),
    Node(2, 32, 32),
    Node(3, 32, 64, stride=2),
    Node(4, 64, 64),
    Node(5, 64, 64),
    Node(6, 64, 32, side=1, plus=3),
    Node(7, 32, 32),
    Node(8, 32, 64, side=1),
    Node(9, 64, 16, side=1, relu=False),
)
_BAND = 512  # Rows of a tall canvas that are done at once.
_REACH = 80  # px: how far a cell sees.


@dataclass(frozen=True, eq=False)
class Convolutions:
    layers: ByteLayers

    def __post_init__(self) -> None:
        self.layers.require_nodes(NODES)

    def cells(self, canvas: UInt8Array) -> Int16Array:
        """[y, x, 16] outputs for a grey canvas whose sides are multiples of COARSEST_STRIDE."""
        if len(canvas) <= 2 * _BAND:
            return self._network.run(canvas)[1:-1, 1:-1]

        def band(top: int) -> Int16Array:
            above = min(top, _REACH)
            cells = self._network.run(canvas[top - above : top + _BAND + _REACH])
            return cells[1:-1][above // STRIDE :][: _BAND // STRIDE].copy()  # Frees the workspace.

        # A slice, like the above, so that what reads it is compiled only once.
        return np.concatenate(list(in_order(band, range(0, len(canvas), _BAND))))[:, 1:-1]

    @cached_property
    def _network(self) -> Network:
        return self.layers.network(NODES)
