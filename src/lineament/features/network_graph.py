"""The tensor forms of a convolutional `Network`, and of the contrast that some of them expect."""

from typing import Any, NamedTuple

import numpy as np

from lineament.core.arrays import Array
from lineament.core.dot_products import LARGEST_BYTE
from lineament.core.graph import Tensor, as_tensor, form_of, op, widened
from lineament.features.contrast import _FLAT, CONTRAST, MIDDLE
from lineament.features.convolution import UNIT, Packed
from lineament.features.network import BLANK_BYTE, Network, Node

_TIES_UP = 1 + 2**-20  # ONNX rounds a half to the even side, and the kernel rounds it up.


def standardised(pictures: Tensor, sample: Tensor | None = None, flat: float = _FLAT) -> Tensor:
    """Less MIDDLE, as a network reads them. The mean and contrast may be those of a `sample`."""
    sample = pictures if sample is None else sample
    mean = sample.mean(2, 3, keep=True)
    centred = sample - mean
    deviation = (centred * centred).mean(2, 3, keep=True).sqrt()
    return ((pictures - mean) * (CONTRAST / (deviation + flat))).round().clip(-MIDDLE, 255 - MIDDLE)


@form_of(Network)
def run(network: Network, pictures: Tensor) -> Tensor:
    """(pictures, channels, rows, columns), from grey levels less MIDDLE_GREY."""
    levels, *arrays = network._arrays
    if network._in_bytes:
        values = [_bytes((pictures * 0.5).round() + BLANK_BYTE)]
    else:
        values = [pictures * ((int(levels[-1]) - int(levels[0])) / 255 / UNIT)]
    strides = [1]
    rest = Packed(*arrays)
    for node in network._nodes:
        layer, rest = rest.split(node.weight_count, node.padded_outputs)
        convolution = _Convolution(node, layer, block=1 if node.source else network._block)
        convolve = convolution.of_bytes if network._in_bytes else convolution.of_floats
        value = convolve(values[node.source])
        stride = strides[node.source] * node.stride
        if node.plus is not None:
            if stride > strides[node.plus]:
                value = _doubled(value)
            value = value + values[node.plus].astype(np.float32)
            value = _bytes(value) if network._in_bytes else value.relu()
            stride = strides[node.plus]
        values.append(value)
        strides.append(stride)
    return values[-1]


class _Convolution(NamedTuple):
    """Reading a `block` of pixels as channels is the same as a wider kernel at a longer stride."""

    node: Node
    layer: Packed
    block: int

    def of_floats(self, maps: Tensor) -> Tensor:
        return self._in_floats(maps, 1)

    def of_bytes(self, maps: Tensor) -> Tensor:
        """Bytes, but for an output or a term of a sum. Its levels are just the kernel's."""
        node = self.node
        if node.is_map:
            return self._in_floats(maps.astype(np.float32), 1 / UNIT)
        kernel = self._kernel()
        shifts = self.layer.shifts[: node.outputs]
        blank = 0 if node.source else BLANK_BYTE
        zero = 0 if node.relu else LARGEST_BYTE + 1
        # The operator rounds by itself, and takes `blank` from its inputs.
        biases = self.layer.biases[: node.outputs] - (1 << shifts) // 2
        biases += blank * kernel.sum(axis=(1, 2, 3), dtype=np.int32)
        value = op(
            "QLinearConv",
            *(maps, 1.0, as_tensor(blank, np.uint8)),
            *(as_tensor(kernel, np.int8), _TIES_UP / 2.0**shifts, as_tensor(0, np.int8)),
            *(1.0, as_tensor(zero, np.uint8)),
            as_tensor(biases, np.int32),
            **self._window(),
        )
        if node.plus is None:
            return value.clip(None, LARGEST_BYTE)
        return value.astype(np.float32) - zero

    def _in_floats(self, maps: Tensor, gain: float) -> Tensor:
        outputs = self.node.outputs
        scales = gain / 2.0 ** self.layer.shifts[:outputs, None, None, None]
        biases = self.layer.unpacked()[1][:outputs] / UNIT
        value = op("Conv", maps, widened(self._kernel(), scales), biases, **self._window())
        return value.relu() if self.node.relu else value

    def _kernel(self) -> Array:
        node, layer, block = self
        rows = layer.unpacked()[0][: node.outputs]
        taps = rows.reshape(node.outputs, node.side, node.side, block, block, -1)
        side = node.side * block
        return taps.transpose(0, 5, 1, 3, 2, 4).reshape(node.outputs, -1, side, side)

    def _window(self) -> dict[str, Any]:
        node, _, block = self
        before = (node.side - 1) // 2 * block
        after = node.side // 2 * block
        return {"strides": [node.stride * block] * 2, "pads": [before, before, after, after]}


def _bytes(levels: Tensor) -> Tensor:
    return levels.clip(0, LARGEST_BYTE).astype(np.uint8)


def _doubled(maps: Tensor) -> Tensor:
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return op("Resize", maps, None, [1.0, 1.0, 2.0, 2.0], dtype=np.float32, **nearest)
