"""One convolution in integers. Those of 16 bits multiply twice as fast as floats, and bytes twice
as fast again.

A feature map is a flat run of [y, x, channel] in an array of int16, with a border one cell wide.
Each int16 is one channel in units of 1 / UNIT or, if the weights are bytes, two channels of a byte.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from lineament.core import simd
from lineament.core.arrays import Array, Int8Array, Int16Array, Int32Array, Int64Array, require
from lineament.core.dot_products import LARGEST_BYTE, add_products, levels_a_short
from lineament.core.jit import inner

UNIT = 256
WIDE = simd.SUMS  # Outputs that are summed together.
NO_FLOOR = -32768
_MOST_CELLS = 8
_SHIFT = 11  # An int16 weight of 1 is 1 << _SHIFT.
_LONGEST_SHIFT = 16
_LANE = 4  # Bytes of one output's weights that lie together.
# A map's start in its array; its rows and columns; and the int16 in a cell.
Place = tuple[int, int, int, int]


class Packed(NamedTuple):
    """Convolutions as `convolve` reads them, end to end. Outputs are padded to WIDE.

    Attributes:
        shifts: For each output, the power of two by which its sum is divided.
    """

    weights: Int16Array | Int8Array
    biases: Int32Array
    shifts: Int32Array

    @classmethod
    def joined(cls, layers: Iterable["Packed"]) -> "Packed":
        return cls(*map(np.concatenate, zip(*layers, strict=True)))

    @classmethod
    def of_shorts(cls, weights: Int16Array, biases: Int32Array) -> "Packed":
        return cls(weights, biases, np.full(len(biases), _SHIFT, np.int32))

    def split(self, weights: int, outputs: int) -> tuple["Packed", "Packed"]:
        """The first layer, which has so many of each, and the rest."""
        first = Packed(self.weights[:weights], self.biases[:outputs], self.shifts[:outputs])
        return first, Packed(self.weights[weights:], self.biases[outputs:], self.shifts[outputs:])

    def unpacked(self) -> tuple[Array, Array]:
        """One layer's whole-number weights, a row for each output; and its biases in levels."""
        together = _LANE // self.weights.itemsize
        groups = self.weights.reshape(len(self.biases) // WIDE, -1, WIDE, together).swapaxes(1, 2)
        return groups.reshape(len(self.biases), -1), self.biases / 2.0**self.shifts - 0.5


def packed(weights: Array, biases: Array) -> Packed:
    """From (outputs, y, x, inputs) weights and their biases, for maps of int16."""
    return _packed(weights, biases * UNIT, np.full(len(biases), _SHIFT), np.int16)


def packed_as_bytes(weights: Array, biases: Array, usual: Array) -> Packed:
    """The same for maps of bytes, in their own levels.

    The biases make up for the weights' rounding, where the inputs are at their `usual` levels.
    """
    largest = np.abs(weights).reshape(len(biases), -1).max(axis=1) + 1e-9
    shifts = np.floor(np.log2((LARGEST_BYTE - 1) / largest)).clip(0, _LONGEST_SHIFT)
    gains = 2.0 ** shifts[:, None, None, None]
    rounded = _rounded_in_turn(weights * gains) / gains
    lost = (weights - rounded) @ usual
    return _packed(rounded, biases + lost.sum(axis=(1, 2)), shifts, np.int8)


def _rounded_in_turn(weights: Array) -> Array:
    """Each tap takes over the last one's error. Neighbouring cells are alike, so errors cancel."""
    outputs, side, _, inputs = weights.shape
    totals = np.rint(weights.reshape(outputs, side**2, inputs).cumsum(axis=1))
    rounded: Array = np.diff(totals, axis=1, prepend=0).reshape(weights.shape)
    return rounded


def _packed(
    weights: Array, biases: Array, shifts: Array, kind: type[np.signedinteger[Any]]
) -> Packed:
    more = (0, -len(biases) % WIDE)
    shifts = np.pad(shifts, more, "edge").astype(np.int32)
    gains = 2.0**shifts
    levels = np.rint(np.pad(weights.reshape(len(biases), -1), (more, (0, 0))) * gains[:, None])
    is_small = np.abs(levels).max() <= np.iinfo(kind).max
    require(is_small, "a convolution's weight is too large to round")
    together = _LANE // np.dtype(kind).itemsize
    groups = levels.reshape(len(levels) // WIDE, WIDE, -1, together).swapaxes(1, 2)
    offsets = np.rint((np.pad(biases, more) + 0.5) * gains).clip(-(1 << 30), 1 << 30)
    return Packed(cast(Array, groups.ravel().astype(kind)), offsets.astype(np.int32), shifts)


@inner
def cell_at(place: Place, y: int, x: int) -> int:
    """Where a cell's channels begin. The border is at -1."""
    start, _, columns, channels = place
    return start + ((y + 1) * (columns + 2) + x + 1) * channels


@inner
def convolve(
    maps: Int16Array,
    source: Place,
    target: Place,
    side: int,
    stride: int,
    floor: int,
    outputs: int,
    weights: Int16Array | Int8Array,
    weights_at: int,
    biases: Int32Array,
    shifts: Int32Array,
    biases_at: int,
) -> None:
    """From one place in `maps` to another. A `floor` of 0 is a ReLU."""
    _, rows, columns, shorts = target
    as_bytes = levels_a_short(weights) == 2 and shorts < outputs
    inputs = source[3]
    line = (source[2] + 2) * inputs
    cells = rows * columns
    reads, writes = _places(source, target, side, stride)
    # As many cells at once as have room in the registers. Sums that are not stored are not made.
    for cell in range(0, cells, _MOST_CELLS if simd.is_wide() else _MOST_CELLS // 2):
        p, q, r, s = reads[cell], reads[cell + 1], reads[cell + 2], reads[cell + 3]
        t, u, v, w = reads[cell + 4], reads[cell + 5], reads[cell + 6], reads[cell + 7]
        at = weights_at
        for out in range(0, outputs, WIDE):
            a = b = c = d = e = f = g = h = simd.load(biases, biases_at + out)
            for below in range(side):
                for i in range(below * line, below * line + side * inputs, 2):
                    a = add_products(a, weights, at, maps, p + i)
                    b = add_products(b, weights, at, maps, q + i)
                    c = add_products(c, weights, at, maps, r + i)
                    d = add_products(d, weights, at, maps, s + i)
                    e = add_products(e, weights, at, maps, t + i)
                    f = add_products(f, weights, at, maps, u + i)
                    g = add_products(g, weights, at, maps, v + i)
                    h = add_products(h, weights, at, maps, w + i)
                    at += 2 * WIDE * levels_a_short(weights)
            shift = simd.load(shifts, biases_at + out)
            to = out >> as_bytes
            simd.store_levels(maps, writes[cell] + to, a, shift, floor, as_bytes)
            simd.store_levels(maps, writes[cell + 1] + to, b, shift, floor, as_bytes)
            simd.store_levels(maps, writes[cell + 2] + to, c, shift, floor, as_bytes)
            simd.store_levels(maps, writes[cell + 3] + to, d, shift, floor, as_bytes)
            if simd.is_wide():
                simd.store_levels(maps, writes[cell + 4] + to, e, shift, floor, as_bytes)
                simd.store_levels(maps, writes[cell + 5] + to, f, shift, floor, as_bytes)
                simd.store_levels(maps, writes[cell + 6] + to, g, shift, floor, as_bytes)
                simd.store_levels(maps, writes[cell + 7] + to, h, shift, floor, as_bytes)


@inner
def _places(source: Place, target: Place, side: int, stride: int) -> tuple[Int64Array, Int64Array]:
    """Where each target cell's window begins, and where it lies. The last cell fills the end."""
    _, rows, columns, _ = target
    cells = rows * columns
    before = (side - 1) // 2
    reads = np.empty(cells + _MOST_CELLS, np.int64)
    writes = np.empty(cells + _MOST_CELLS, np.int64)
    for y in range(rows):
        for x in range(columns):
            cell = np.uint64(y * columns + x)
            reads[cell] = cell_at(source, y * stride - before, x * stride - before)
            writes[cell] = cell_at(target, y, x)
    for spare in range(cells, cells + _MOST_CELLS):
        reads[spare] = reads[cells - 1]
        writes[spare] = writes[cells - 1]
    return reads, writes
