"""One convolution in 16-bit integers, which multiply twice as fast as floats.

A feature map is a flat run of [y, x, channel], in units of 1 / UNIT, with a border of zeros one
cell wide.
"""

import numpy as np

from lineament.core import simd
from lineament.core.arrays import Array, Int16Array, Int32Array, Int64Array, require
from lineament.core.jit import inner

UNIT = 256
WIDE = simd.SUMS  # Outputs that are summed together.
NO_FLOOR = -32768
_MOST_CELLS = 8
_SHIFT = 11  # A weight of 1 is 1 << _SHIFT.
Place = tuple[int, int, int, int]  # A map's start in its array; and its rows, columns and channels.


def packed(weights: Array, biases: Array) -> tuple[Int16Array, Int32Array]:
    """(outputs, y, x, inputs) weights and their biases as `convolve` reads them, padded to WIDE."""
    more = -len(biases) % WIDE
    levels = np.rint(np.pad(weights.reshape(len(biases), -1), ((0, more), (0, 0))) * (1 << _SHIFT))
    require(np.abs(levels).max() < 1 << 15, "a convolution's weight is too large to round")
    pairs = levels.reshape(len(levels) // WIDE, WIDE, -1, 2).swapaxes(1, 2)
    offsets = np.rint((np.pad(biases, (0, more)) * UNIT + 0.5) * (1 << _SHIFT))
    return pairs.ravel().astype(np.int16), offsets.clip(-(1 << 30), 1 << 30).astype(np.int32)


def unpacked(weights: Int16Array, biases: Int32Array) -> tuple[Array, Array]:
    """The reverse of `packed`, with the padding. Each output's weights lie in one row."""
    pairs = weights.reshape(len(biases) // WIDE, -1, WIDE, 2).swapaxes(1, 2)
    return pairs.reshape(len(biases), -1) / (1 << _SHIFT), (biases / (1 << _SHIFT) - 0.5) / UNIT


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
    weights: Int16Array,
    weights_at: int,
    biases: Int32Array,
    biases_at: int,
) -> None:
    """From one place in `maps` to another. A `floor` of 0 is a ReLU."""
    _, rows, columns, outputs = target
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
                    a = simd.add_pair_products(a, weights, at, maps, p + i)
                    b = simd.add_pair_products(b, weights, at, maps, q + i)
                    c = simd.add_pair_products(c, weights, at, maps, r + i)
                    d = simd.add_pair_products(d, weights, at, maps, s + i)
                    e = simd.add_pair_products(e, weights, at, maps, t + i)
                    f = simd.add_pair_products(f, weights, at, maps, u + i)
                    g = simd.add_pair_products(g, weights, at, maps, v + i)
                    h = simd.add_pair_products(h, weights, at, maps, w + i)
                    at += 2 * WIDE
            simd.store_shorts(maps, writes[cell] + out, a, _SHIFT, floor)
            simd.store_shorts(maps, writes[cell + 1] + out, b, _SHIFT, floor)
            simd.store_shorts(maps, writes[cell + 2] + out, c, _SHIFT, floor)
            simd.store_shorts(maps, writes[cell + 3] + out, d, _SHIFT, floor)
            if simd.is_wide():
                simd.store_shorts(maps, writes[cell + 4] + out, e, _SHIFT, floor)
                simd.store_shorts(maps, writes[cell + 5] + out, f, _SHIFT, floor)
                simd.store_shorts(maps, writes[cell + 6] + out, g, _SHIFT, floor)
                simd.store_shorts(maps, writes[cell + 7] + out, h, _SHIFT, floor)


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
