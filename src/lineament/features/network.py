"""A convolutional network as a list of nodes, and the kernel that runs one on a grey image.

The face detector and the hourglass are both described and run in this way.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lineament.core import simd
from lineament.core.arrays import (
    Int8Array,
    Int16Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    aligned,
    require,
)
from lineament.core.dot_products import LARGEST_BYTE, levels_a_short
from lineament.core.jit import inner, kernel
from lineament.features.convolution import NO_FLOOR, WIDE, Packed, Place, cell_at, convolve

# The columns of a plan. The first four each begin a `Place`.
_SOURCE, _TARGET, _PLUS, _SUM, _SIDE, _STRIDE, _FLOOR, _OUTPUTS = 0, 4, 8, 12, 16, 17, 18, 19
_NOWHERE = (0, 0, 0, 0)
_CACHE_LINE = 32  # int16
MIDDLE_GREY = 128  # What a network sees beyond the picture's edge.
BLANK_BYTE = MIDDLE_GREY // 2
BYTE_LEVELS = np.minimum(np.rint(np.arange(256) / 2), LARGEST_BYTE).astype(np.int16)


class Node(NamedTuple):
    """A convolution. Value 0 is the network's input, and each node makes the next value.

    Attributes:
        source: The value that is convolved.
        inputs, outputs: Channels.
        plus: A value to add to the result, which is first doubled in size if that is smaller.
            The sum goes through a ReLU, as in a residual block (He et al. 2016).
        relu: Whether the convolution itself ends in a ReLU.
    """

    source: int
    inputs: int
    outputs: int
    side: int = 3
    stride: int = 1
    plus: int | None = None
    relu: bool = True

    @property
    def is_map(self) -> bool:
        """Whether its value is left linear, as an output of the network."""
        return self.plus is None and not self.relu

    @property
    def padded_outputs(self) -> int:
        return -(-self.outputs // WIDE) * WIDE

    @property
    def weight_count(self) -> int:
        return self.padded_outputs * self.inputs * self.side**2


class Network:
    """Nodes with their convolutions.

    The first node reads square blocks of pixels, of an even side, as its channels. `levels` gives
    the input for each of the 256 grey levels. Whether the weights are bytes or not, the outputs are
    int16 in units of 1 / UNIT.
    """

    def __init__(self, nodes: Sequence[Node], levels: Int16Array, layers: Packed) -> None:
        self._nodes = tuple(nodes)
        self._block = math.isqrt(nodes[0].inputs)
        self._in_bytes = layers.weights.dtype == np.int8
        # Copies, since Numba is slower to take a read-only array.
        self._arrays = levels.copy(), aligned(layers.weights), *map(np.copy, layers[1:])

    def run(self, grey: UInt8Array) -> Int16Array:
        """The last value as [y, x, channel], with its border. Every stride must divide `grey`."""
        rows, columns = grey.shape[0] // self._block, grey.shape[1] // self._block
        plan, size, (start, *shape) = _plan(self._nodes, self._in_bytes, rows, columns)
        maps = _run(grey, self._block, plan, size, *self._arrays)
        return maps[start : start + math.prod(shape)].reshape(shape)


class _Workspace:
    """Lays maps out in one array. Room is used again as soon as it can be, to stay in cache."""

    def __init__(self) -> None:
        self.size = 0
        self._taken: dict[int, int] = {}  # From a start to its end.

    def take(self, rows: int, columns: int, channels: int) -> Place:
        length = -(-(rows + 2) * (columns + 2) * channels // _CACHE_LINE) * _CACHE_LINE
        start = 0
        for begin, end in sorted(self._taken.items()):
            if begin - start >= length:
                break
            start = end
        self._taken[start] = start + length
        self.size = max(self.size, start + length)
        return start, rows, columns, channels

    def free(self, place: Place) -> None:
        del self._taken[place[0]]


@lru_cache(256)
def _plan(
    nodes: tuple[Node, ...], in_bytes: bool, rows: int, columns: int
) -> tuple[Int64Array, int, Place]:
    """A row for each node, the size of the workspace, and the place of the bordered result."""
    last_reader = {value: value - 1 for value in range(1, len(nodes))}
    for number, node in enumerate(nodes):
        last_reader[node.source] = number
        if node.plus is not None:
            last_reader[node.plus] = number
    space = _Workspace()
    values = [space.take(rows, columns, nodes[0].inputs >> in_bytes)]
    plan = []
    for number, node in enumerate(nodes):
        source = values[node.source]
        outputs = node.padded_outputs
        channels = outputs if node.is_map else outputs >> in_bytes
        target = space.take(source[1] // node.stride, source[2] // node.stride, channels)
        if node.plus is None:
            plus = total = _NOWHERE
            values.append(target)
        else:
            require(channels % WIDE == 0, "a sum's channels must fill whole vectors")
            plus = values[node.plus]
            total = space.take(*plus[1:])
            values.append(total)
            space.free(target)
        floor = 0 if node.relu else NO_FLOOR
        plan.append((*source, *target, *plus, *total, node.side, node.stride, floor, outputs))
        for value in (value for value, reader in last_reader.items() if reader == number):
            space.free(values[value])
    start, rows, columns, channels = values[-1]
    return np.array(plan, np.int64), space.size, (start, rows + 2, columns + 2, channels)


@kernel
def _run(
    grey: UInt8Array,
    block: int,
    plan: Int64Array,
    size: int,
    levels: Int16Array,
    weights: Int16Array | Int8Array,
    biases: Int32Array,
    shifts: Int32Array,
) -> Int16Array:
    maps = np.empty(size, np.int16)
    in_bytes = levels_a_short(weights) == 2
    _read_blocks(grey, block, levels, in_bytes, maps, _place(plan, 0, _SOURCE))
    blank = levels[MIDDLE_GREY] * (0x101 if in_bytes else 1)
    weights_at = biases_at = 0
    for node in range(len(plan)):
        source, target = _place(plan, node, _SOURCE), _place(plan, node, _TARGET)
        side = plan[node, _SIDE]
        stride = plan[node, _STRIDE]
        floor = plan[node, _FLOOR]
        outputs = plan[node, _OUTPUTS]
        _fill_border(maps, source, 0 if node else blank)
        convolve(
            maps,
            source,
            target,
            side,
            stride,
            floor,
            outputs,
            weights,
            weights_at,
            biases,
            shifts,
            biases_at,
        )
        weights_at += outputs * side * side * source[3] * levels_a_short(weights)
        biases_at += outputs
        _add(maps, target, _place(plan, node, _PLUS), _place(plan, node, _SUM), in_bytes)
    return maps


@inner
def _place(plan: Int64Array, node: int, at: int) -> Place:
    return plan[node, at], plan[node, at + 1], plan[node, at + 2], plan[node, at + 3]


@inner
def _read_blocks(
    grey: UInt8Array, block: int, levels: Int16Array, in_bytes: bool, maps: Int16Array, place: Place
) -> None:
    _, rows, columns, channels = place
    for y in range(rows * block):
        for along in range(0, block, 2):
            first = cell_at(place, y // block, 0) + (y % block * block + along >> in_bytes)
            for x in range(columns):
                left, to = x * block + along, first + x * channels
                one, other = levels[grey[y, np.uint64(left)]], levels[grey[y, np.uint64(left + 1)]]
                if in_bytes:
                    maps[np.uint64(to)] = one | other << 8
                else:
                    maps[np.uint64(to)], maps[np.uint64(to + 1)] = one, other


@inner
def _fill_border(maps: Int16Array, place: Place, level: int) -> None:
    """It is a run of cells between each row and the next, and a longer one at each end."""
    _, rows, columns, _ = place
    for y in range(rows + 1):
        begin = cell_at(place, y - 1, columns if y > 0 else -1)
        end = cell_at(place, y, 0 if y < rows else columns + 1)
        for at in range(begin, end):
            maps[np.uint64(at)] = level


@inner
def _add(maps: Int16Array, term: Place, plus: Place, total: Place, in_bytes: bool) -> None:
    """The ReLU of `plus` and `term`, which may be half the size."""
    _, rows, columns, channels = total
    halved = 1 if term[1] < rows else 0
    for y in range(rows):
        for x in range(columns):
            to = cell_at(total, y, x)
            one, other = cell_at(term, y >> halved, x >> halved), cell_at(plus, y, x)
            for at in range(0, channels, WIDE):
                simd.add_levels(maps, to + at, maps, one + at, maps, other + at, in_bytes)
