"""Stacked hourglasses (Newell et al. 2016): a network that gives each point a heatmap.

A point is its map's centre of mass (soft-argmax). This is a hundred times slower than the MLP, and
learns more from the same labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineament.core.arrays import (
    Float32Array,
    Float64Array,
    Int64Array,
    UInt8Array,
    freeze,
    require,
    require_count,
)
from lineament.features.convolution import UNIT, WIDE, Packed, packed
from lineament.features.frames import AlignedCrop
from lineament.features.network import Network, Node
from lineament.fitting.expert import Prediction
from lineament.fitting.regression.mlp import Dense, padded
from lineament.shape.covariance import force_positive_definite
from lineament.shape.estimate import Estimate

SIZE = 124  # px: the object.
SIDE = 192  # px: the square that is read.
MARGIN = 36  # px: the crop's rim.
BLOCK = 2  # px along a side of an input cell.
CELL = 4  # px along a side of a map's cell.
MIDDLE = 128  # The mean of a square's grey levels.
CONTRAST = 48  # Their standard deviation.
PEAK_SIGMA = 0.7  # cells: of the Gaussian that a map has around a point that is known exactly.
_LEAST_VARIANCE = 0.8  # px²
_STEM = 32  # Channels of the first convolution.
# Each cell's place from the square's middle, so that float32 holds the second moments.
_Y, _X = (np.indices((SIDE // CELL,) * 2).reshape(2, -1) + 0.5) * CELL - SIDE / 2
POWERS = np.column_stack([_X, _Y, _X * _X, _X * _Y, _X * _Y, _Y * _Y]).astype(np.float32)
MIRRORED_POWERS = np.array([-1, 1, 1, -1, -1, 1])


def wiring(widths: Sequence[int], stacks: int, points: int) -> list[Node]:
    """`widths` are the channels at each scale, the finest first. Each stack ends in its maps."""
    require_count("an hourglass's scales", len(widths), 2, 5)
    require_count("an hourglass's stacks", stacks, 1, 8)
    require(
        all(0 < w <= 512 and w % WIDE == 0 for w in widths),
        f"an hourglass's widths must be multiples of {WIDE}, up to 512",
    )
    nodes: list[Node] = []
    channels = [BLOCK**2]

    def add(
        source: int, outputs: int, side: int = 3, stride: int = 1, plus: int | None = None
    ) -> int:
        nodes.append(Node(source, channels[source], outputs, side, stride, plus, relu=plus is None))
        channels.append(outputs)
        return len(nodes)

    def residual(value: int) -> int:
        return add(add(value, channels[value]), channels[value], plus=value)

    value = add(add(0, _STEM), widths[0], stride=2)
    for _ in range(stacks):
        descent = [residual(value)]
        for width in widths[1:]:
            descent.append(residual(add(descent[-1], width, stride=2)))
        value = descent.pop()
        for finer in reversed(descent):
            value = add(value, channels[finer], side=1, plus=finer)
            value = residual(value) if finer == descent[0] else add(value, channels[value])
        add(value, points, side=1)
        nodes[-1] = nodes[-1]._replace(relu=False)
    return nodes


def square(crop: AlignedCrop) -> tuple[UInt8Array, Float64Array]:
    """The middle of a crop at a standard contrast, and where in the crop its corner is."""
    height, width = crop.pixels.shape
    left, top = (width - SIDE) // 2, (height - SIDE) // 2  # Exact, as a crop's sides are even.
    pixels = crop.pixels[max(top, 0) : top + SIDE, max(left, 0) : left + SIDE]
    if min(left, top) < 0:
        pixels = np.pad(pixels, [(max(-top, 0),), (max(-left, 0),)], "edge")
    middle = pixels[MARGIN:-MARGIN, MARGIN:-MARGIN].astype(np.float64)
    gain = CONTRAST / (float(middle.std()) + 2)
    levels = (pixels * gain + (MIDDLE + 0.5 - gain * float(middle.mean()))).clip(0, 255)
    return levels.astype(np.uint8), np.array([left, top], np.float64)


@dataclass(frozen=True, eq=False)
class HourglassExpert:
    """Moves each point by the fraction `share` of the way to the centre of its map.

    Attributes:
        layers: One for each node, with inputs in the order y, x, channel.
        mirror_order: If given, the maps are averaged with those of the mirrored square.
        caution: The share is halved where the answers in the mirror are 1 / caution pixels apart,
            as they are for a pose that the network has never seen.
    """

    point_count: int
    widths: tuple[int, ...]
    stacks: int
    layers: tuple[Dense, ...]
    share: float
    mirror_order: Int64Array | None
    caution: float = 0.0

    def __post_init__(self) -> None:
        shapes = [(1, padded(n.outputs), padded(n.inputs * n.side**2)) for n in self._nodes]
        require([layer.shape for layer in self.layers] == shapes, "an hourglass has other layers")
        require(0 < self.share <= 1, "an hourglass's share must be above 0 and at most 1")
        require(0 <= self.caution <= 10, "an hourglass's caution must be from 0 to 10")
        if self.mirror_order is not None:
            freeze(self, "mirror_order", np.int64, self.point_count)
            whole = sorted(self.mirror_order) == list(range(self.point_count))
            require(whole, "an hourglass's mirror order must name every point")

    @property
    def predicts_covariance(self) -> bool:
        return True

    @property
    def margin(self) -> int:
        return MARGIN

    def respond(self, crop: AlignedCrop, memory: Float32Array | None) -> Prediction:
        pixels, corner = square(crop)
        one = other = self.moments(pixels)
        if self.mirror_order is not None:
            other = self.moments(pixels[:, ::-1])[self.mirror_order] * MIRRORED_POWERS
        centres, squares = np.split((one + other) / 2, [2], axis=1)
        spread = squares.reshape(-1, 2, 2) - centres[:, :, None] * centres[:, None]
        covariance = force_positive_definite(spread - (PEAK_SIGMA * CELL) ** 2 * np.eye(2))
        covariance += _LEAST_VARIANCE * np.eye(2)
        doubt = np.linalg.norm(one[:, :2] - other[:, :2], axis=1).mean()
        share = self.share / (1 + (self.caution * doubt) ** 4)
        points = crop.points + share * (centres + corner + (SIDE - 1) / 2 - crop.points)
        evidence = float(np.log(doubt + 0.05)), float(np.linalg.slogdet(covariance)[1].mean() / 4)
        return Prediction(Estimate(points, covariance), evidence)

    def logits(self, pixels: UInt8Array) -> Float32Array:
        """[cell, point] for a square, with its cells row by row."""
        cells = self._network.run(np.require(pixels, requirements=["C", "W"]))
        logits = cells[1:-1, 1:-1, : self.point_count].astype(np.float32)
        logits /= UNIT
        return logits.reshape(-1, self.point_count)

    def moments(self, pixels: UInt8Array) -> Float64Array:
        """[point, 6]: the mean of the POWERS under each point's map."""
        weights = self.logits(pixels)
        weights -= weights.max(axis=0)
        np.exp(np.maximum(weights, -50, out=weights), out=weights)
        totals = np.ones(len(weights), np.float32) @ weights
        moments: Float64Array = (weights.T @ POWERS).astype(np.float64) / totals[:, None]
        return moments

    @cached_property
    def _nodes(self) -> list[Node]:
        return wiring(self.widths, self.stacks, self.point_count)

    @cached_property
    def _network(self) -> Network:
        parts = []
        for node, layer in zip(self._nodes, self.layers, strict=True):
            weights, biases = layer.unrounded()
            parts.append(packed(weights[0, :, : node.inputs * node.side**2], biases[0]))
        levels = np.rint((np.arange(256) - MIDDLE) * (UNIT / CONTRAST)).astype(np.int16)
        return Network(self._nodes, levels, Packed.joined(parts))
