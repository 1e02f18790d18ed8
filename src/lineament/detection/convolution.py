"""The face detector's network, in 16-bit integers, which multiply twice as fast as floats.

Activations are [y, x, channel], in units of 1 / UNIT, with a border of zeros one cell wide.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineament import simd
from lineament.arrays import Array, freeze, require
from lineament.jit import inner, integer, kernel
from lineament.parallel import in_order
from lineament.simd import LANES

BLOCK = 4  # The first layer reads 4×4 blocks of pixels as 16 channels.
STRIDE, COARSEST_STRIDE = 8, 16
BLANK = 128  # The grey outside the image.
# Each layer's inputs, outputs, side and stride. The last COARSE one is doubled in size and added to
# the last FINE one.
FINE = ((BLOCK**2, 32, 2, 1), (32, 32, 3, 2), (32, 32, 3, 1))
COARSE = ((32, 48, 3, 2), (48, 48, 3, 1), (48, 48, 3, 1), (48, 32, 1, 1))
MERGED = ((32, 32, 3, 1), (32, 48, 1, 1))
_LAYERS = np.array([*FINE, *COARSE, *MERGED, (48, 16, 1, 1)])
_FORK, _JOIN = len(FINE), len(FINE) + len(COARSE)
UNIT, _SHIFT = 256, 11  # A weight of 1 is 1 << _SHIFT.
_PIXEL = 4  # Units a grey level.
_WIDE = 2 * LANES  # Outputs that are summed together, for each of four cells.
_BAND, _REACH = 512, 80  # Rows of a tall canvas that are done at once, and how far a cell sees.


@dataclass(frozen=True, eq=False)
class Convolutions:
    """Every layer's weights and biases end to end, in the order that the kernel reads them."""

    weights: Array
    biases: Array

    def __post_init__(self) -> None:
        inputs, outputs, sides, _ = _LAYERS.T
        freeze(self, "weights", np.int16, int((inputs * outputs * sides**2).sum()))
        freeze(self, "biases", np.int32, int(outputs.sum()))

    @classmethod
    def rounded(cls, layers: list[tuple[Array, Array]]) -> "Convolutions":
        """From (outputs, inputs, y, x) weights, and biases. The first reads grey less BLANK."""
        weights, biases = [], []
        for number, (weight, bias) in enumerate(layers):
            more, gain = -len(bias) % _WIDE, 1 if number else UNIT / _PIXEL
            levels = np.rint(np.pad(weight, ((0, more), *[(0, 0)] * 3)) * gain * (1 << _SHIFT))
            require(np.abs(levels).max() < 1 << 15, "a detector's weight is too large to round")
            pairs = levels.transpose(0, 2, 3, 1).reshape(len(levels) // _WIDE, _WIDE, -1, 2)
            weights.append(pairs.swapaxes(1, 2).ravel())
            biases.append(np.rint((np.pad(bias, (0, more)) * UNIT + 0.5) * (1 << _SHIFT)))
        return cls(np.concatenate(weights), np.concatenate(biases))

    def cells(self, canvas: Array) -> Array:
        """[y, x, 16] outputs for a grey canvas whose sides are multiples of COARSEST_STRIDE."""
        if len(canvas) <= 2 * _BAND:
            return _network(canvas, *self._writable)[1:-1, 1:-1]

        def band(top: int) -> Array:
            above = min(top, _REACH)
            cells = _network(canvas[top - above : top + _BAND + _REACH], *self._writable)
            return cells[1:-1][above // STRIDE :][: _BAND // STRIDE]

        # A slice, like the above, so that what reads it is compiled only once.
        return np.concatenate(list(in_order(band, range(0, len(canvas), _BAND))))[:, 1:-1]

    @cached_property
    def _writable(self) -> tuple[Array, Array]:
        """Numba is slower to take a read-only array."""
        return self.weights.copy(), self.biases.copy()


@inner
def _bordered(rows: int, columns: int, channels: int) -> Array:
    cells = np.empty((rows + 2, columns + 2, channels), np.int16)
    for y in range(rows + 2):
        for x in range(0, columns + 2, columns + 1 if 0 < y <= rows else 1):
            for channel in range(channels):
                cells[y, x, channel] = 0
    return cells


@inner
def _convolve(
    source: Array,
    target: Array,
    side: int,
    stride: int,
    weights: Array,
    at: int,
    biases: Array,
    bias_at: int,
    floor: int,
) -> None:
    rows, columns, outputs = target.shape[0] - 2, target.shape[1] - 2, target.shape[2]
    inputs, line = source.shape[2], source.shape[1] * source.shape[2]
    first, run, last = 1 - (side - 1) // 2, side * inputs, columns - 1
    for y in range(rows):
        top, out_row = (
            (y * stride + first) * line + first * inputs,
            ((y + 1) * (columns + 2) + 1) * outputs,
        )
        for x in range(0, columns, 4):
            # Past the row's end, the last cell is done again.
            p, q, r, s = x, min(x + 1, last), min(x + 2, last), min(x + 3, last)
            step, weight = stride * inputs, at
            for out in range(0, outputs, _WIDE):
                a = c = e = g = simd.load(biases, bias_at + out)
                b = d = f = h = simd.load(biases, bias_at + out + LANES)
                for below in range(side):
                    for i in range(top + below * line, top + below * line + run, 2):
                        other = weight + _WIDE
                        a = simd.add(a, simd.pair_products(weights, weight, source, i + p * step))
                        b = simd.add(b, simd.pair_products(weights, other, source, i + p * step))
                        c = simd.add(c, simd.pair_products(weights, weight, source, i + q * step))
                        d = simd.add(d, simd.pair_products(weights, other, source, i + q * step))
                        e = simd.add(e, simd.pair_products(weights, weight, source, i + r * step))
                        f = simd.add(f, simd.pair_products(weights, other, source, i + r * step))
                        g = simd.add(g, simd.pair_products(weights, weight, source, i + s * step))
                        h = simd.add(h, simd.pair_products(weights, other, source, i + s * step))
                        weight += 2 * _WIDE
                simd.store_shorts(target, out_row + p * outputs + out, a, b, _SHIFT, floor)
                simd.store_shorts(target, out_row + q * outputs + out, c, d, _SHIFT, floor)
                simd.store_shorts(target, out_row + r * outputs + out, e, f, _SHIFT, floor)
                simd.store_shorts(target, out_row + s * outputs + out, g, h, _SHIFT, floor)


@kernel
def _network(canvas: Array, weights: Array, biases: Array) -> Array:
    rows, columns = canvas.shape[0] // BLOCK, canvas.shape[1] // BLOCK
    fine = cells = _bordered(rows, columns, _LAYERS[0, 0])
    for y in range(rows * BLOCK):
        pixels, blocks = canvas[y], cells[y // BLOCK + 1]
        for x in range(columns):
            for along in range(BLOCK):
                level = pixels[np.uint64(x * BLOCK + along)]
                blocks[np.uint64(x + 1), np.uint64(y % BLOCK * BLOCK + along)] = (
                    level - BLANK
                ) * _PIXEL
    at = bias_at = integer(0)
    for number in range(len(_LAYERS)):
        outputs, side, stride = _LAYERS[number, 1], _LAYERS[number, 2], _LAYERS[number, 3]
        if number == _FORK:
            fine = cells
        elif number == _JOIN:
            rows, columns = 2 * rows, 2 * columns
            for y in range(rows):
                for x in range(columns):
                    own, wider = fine[y + 1, x + 1], cells[y // 2 + 1, x // 2 + 1]
                    for channel in range(len(own)):
                        own[channel] = min(own[channel] + wider[channel], 32767)
            cells = fine
        rows, columns = rows // stride, columns // stride
        source, cells = cells, _bordered(rows, columns, outputs)
        floor = -32768 * (number == len(_LAYERS) - 1)
        _convolve(source, cells, side, stride, weights, at, biases, bias_at, floor)
        at, bias_at = at + outputs * side * side * source.shape[2], bias_at + outputs
    return cells
