"""A network's convolutions in bytes: how they are rounded, and how they are kept."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineament.core.arrays import Array, Int8Array, Int32Array, freeze, require
from lineament.core.dot_products import LARGEST_BYTE
from lineament.features.convolution import UNIT, Packed, packed_as_bytes
from lineament.features.network import BLANK_BYTE, BYTE_LEVELS, Network, Node

_SATURATED = 2e-5  # The share of a channel's values that may be too large for a byte.
_NARROWEST = 0.1  # A channel's range over its layer's usual one, however seldom it fires.


@dataclass(frozen=True, eq=False)
class ByteLayers:
    """The fields of `Packed`."""

    weights: Int8Array
    biases: Int32Array
    shifts: Int32Array

    def __post_init__(self) -> None:
        freeze(self, "weights", np.int8, None)
        freeze(self, "biases", np.int32, None)
        freeze(self, "shifts", np.int32, len(self.biases))
        require(((self.shifts >= 0) & (self.shifts < 32)).all(), "a shift must be from 0 to 31")

    @classmethod
    def rounded(
        cls, nodes: Sequence[Node], layers: Sequence[tuple[Array, Array]], values: Sequence[Array]
    ) -> "ByteLayers":
        """From each node's (outputs, y, x, inputs) weights, biases, and (outputs, n) usual values.

        The first node's weights are for grey levels less MIDDLE_GREY.
        """
        steps = _steps(nodes, values)
        parts = []
        for node, (weights, biases), step in zip(nodes, layers, steps[1:], strict=True):
            scaled = weights * steps[node.source] / step[:, None, None, None]
            offsets = biases / step
            if node.source:
                usual = values[node.source - 1].mean(axis=1) / steps[node.source]
            else:
                usual = np.full(node.inputs, BLANK_BYTE)
                offsets -= BLANK_BYTE * scaled.sum(axis=(1, 2, 3))
            parts.append(packed_as_bytes(scaled, offsets, usual))
        weights, biases, shifts = Packed.joined(parts)
        return cls(weights.astype(np.int8), biases, shifts)

    def require_nodes(self, nodes: Sequence[Node]) -> None:
        weights = sum(node.weight_count for node in nodes)
        outputs = sum(node.padded_outputs for node in nodes)
        fits = (len(self.weights), len(self.biases)) == (weights, outputs)
        require(fits, "the layers are those of another network")

    def network(self, nodes: Sequence[Node]) -> Network:
        return Network(nodes, BYTE_LEVELS, Packed(self.weights, self.biases, self.shifts))


def _steps(nodes: Sequence[Node], values: Sequence[Array]) -> list[Array]:
    """What one level is worth, in each channel of each value. Values that are added share one."""
    steps = [np.full(nodes[0].inputs, 2.0)]
    for node, value in zip(nodes, values, strict=True):
        largest = np.quantile(value, 1 - _SATURATED, axis=1).astype(np.float64)
        step = np.maximum(largest, _NARROWEST * np.median(largest) + 1e-6) / LARGEST_BYTE
        if node.is_map:
            step = np.full(len(largest), 1 / UNIT)
        elif node.plus is not None:
            step = np.maximum(steps[node.plus], step, out=steps[node.plus])
        steps.append(step)
    return steps
