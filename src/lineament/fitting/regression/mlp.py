"""An MLP that reads every point's descriptor together, and gives each an offset and a covariance.

It is a stage of cascaded regression, as in the supervised descent method (Xiong and De la Torre
2013), with a network in place of the linear map. Each point's descriptor feeds a few ReLU units of
its own. All of those, the current shape and the last stage's summary feed a new summary of the
whole object. A point's outputs come from that summary and, directly, from its own units.

One fit reads every weight once, so bytes count for more than arithmetic: weights are int8.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineament.core import simd
from lineament.core.arrays import Array, Float32Array, Float64Array, Int8Array, freeze, require
from lineament.core.dot_products import add_two_pairs_products
from lineament.core.jit import fast_kernel, summing_inner
from lineament.core.simd import LANES
from lineament.features.frames import AlignedCrop
from lineament.features.hat import BlockHat
from lineament.fitting.expert import Prediction
from lineament.shape.estimate import Estimate

# For each point: x, y, the logs of their standard deviations, and r for a correlation of
# r / √(1 + r²).
OUTPUTS = 5
LOG_SPREAD_LIMIT = 4.0
NO_MEMORY = np.zeros(0, np.float32)


class Packed(NamedTuple):
    """An MLP as `forward` takes it. Layers lie end to end, as each array costs time to pass."""

    shape_gain: float
    units: int
    width: int
    sees_occlusion: int
    weights: Int8Array
    affine: Float32Array


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def shared_outputs(points: int, sees_occlusion: bool) -> int:
    return OUTPUTS * points + 1 + (points if sees_occlusion else 0)


@dataclass(frozen=True, eq=False)
class Dense:
    """One linear layer, or one for each point, with weights rounded to int8.

    Attributes:
        weights: (layers, outputs / 8, inputs / 2, 8, 2), in the order that the kernel reads.
        affine: (layers, 2, outputs): each output's scale, then its bias.
    """

    weights: Int8Array
    affine: Float32Array

    def __post_init__(self) -> None:
        freeze(self, "weights", np.int8, None, None, None, LANES, 2)
        freeze(self, "affine", np.float32, len(self.weights), 2, self.weights.shape[1] * LANES)

    @classmethod
    def rounded(cls, weights: Array, bias: Array) -> "Dense":
        """From (layers, outputs, inputs) weights and (layers, outputs) biases. Pads with zeros."""
        layers, outputs, inputs = weights.shape
        more_outputs = (0, padded(outputs) - outputs)
        more_inputs = (0, padded(inputs) - inputs)
        weights = np.pad(weights, ((0, 0), more_outputs, more_inputs))
        scale = np.abs(weights).max(axis=2) / 127 + 1e-20
        levels = np.rint(weights / scale[..., None])
        blocks = levels.reshape(layers, -1, LANES, padded(inputs) // 2, 2).swapaxes(2, 3)
        return cls(blocks, np.stack([scale, np.pad(bias, ((0, 0), more_outputs))], axis=1))

    def unrounded(self) -> tuple[Float32Array, Float32Array]:
        """What `rounded` was given, as nearly as it is known, with the padding."""
        scale, bias = self.affine.swapaxes(0, 1)
        return self.weights.swapaxes(2, 3).reshape(self.shape) * scale[..., None], bias

    @property
    def shape(self) -> tuple[int, int, int]:
        """Layers, outputs, inputs."""
        return len(self.weights), self.weights.shape[1] * LANES, self.weights.shape[2] * 2


@dataclass(frozen=True, eq=False)
class MlpExpert:
    """The layers of one stage.

    Attributes:
        shape_gain: Scales the shape to the size of the other inputs.
        shared_out: Gives each point's OUTPUTS, then the logit of presence.
        sees_occlusion: Whether each point also gets a logit that nothing covers it. Those come last
            in `shared_out`, and after the OUTPUTS in `own_out`.
    """

    shape_gain: float
    local: Dense
    summary: Dense
    refine: Dense
    shared_out: Dense
    own_out: Dense
    descriptor: BlockHat = BlockHat()  # noqa: RUF009
    sees_occlusion: bool = False

    def __post_init__(self) -> None:
        count, units, _ = self.local.shape
        width = self.summary.shape[1]
        outputs = shared_outputs(count, self.sees_occlusion)
        expected = {
            "local": (count, units, self.descriptor.length),
            "summary": (1, width, count * units + width + padded(2 * count)),
            "refine": (1, width, width),
            "shared_out": (1, padded(outputs), width),
            "own_out": (count, LANES, units),
        }
        for name, shape in expected.items():
            require(getattr(self, name).shape == shape, f"layer {name} should have shape {shape}")
        require(math.isfinite(self.shape_gain), "an MLP's shape gain is not finite")

    @property
    def point_count(self) -> int:
        return len(self.local.weights)

    @property
    def predicts_covariance(self) -> bool:
        return True

    @property
    def margin(self) -> int:
        return self.descriptor.margin()

    def respond(self, crop: AlignedCrop, memory: Float32Array | None) -> Prediction:
        descriptors, _ = self.descriptor.describe(crop.pixels, crop.points)
        return self.read(descriptors, crop, memory)

    def read(
        self, descriptors: Float32Array, crop: AlignedCrop, memory: Float32Array | None
    ) -> Prediction:
        """`respond`, for a caller that has described the crop's points already."""
        if memory is None:
            memory = NO_MEMORY
        points, covariance, in_view, presence, spread, summary = forward(
            descriptors, crop.points, crop.deviation, memory, *self.packed
        )
        estimate = Estimate(points, covariance, in_view=in_view if self.sees_occlusion else None)
        return Prediction(estimate, (presence, spread), summary)

    @cached_property
    def packed(self) -> Packed:
        layers = (self.local, self.summary, self.refine, self.shared_out, self.own_out)
        return Packed(
            shape_gain=float(self.shape_gain),
            units=self.local.shape[1],
            width=self.summary.shape[1],
            sees_occlusion=int(self.sees_occlusion),
            weights=np.concatenate([layer.weights.ravel() for layer in layers]),
            affine=np.concatenate([layer.affine.ravel() for layer in layers]),
        )


@summing_inner
def _dense(
    weights: Int8Array,
    affine: Float32Array,
    cursor: tuple[int, int],
    shape: tuple[int, int, int],
    source: Float32Array,
    target: Float32Array,
    floor: float,
) -> tuple[int, int]:
    """Apply the layers at `cursor`, each to its own run of `source`. Returns the next cursor."""
    at, affine_at = cursor
    layers, outputs, inputs = shape
    count = layers * inputs
    largest = simd.splat(1e-12)
    for i in range(0, count, LANES):
        largest = simd.maximum(largest, simd.absolute(simd.load(source, i)))
    # Inputs are rounded to as many levels as the int32 sums can hold.
    step = simd.total(largest) / np.float32(min(32000, (1 << 31) // (129 * inputs)))
    gain = np.float32(1) / step
    levels = np.empty(count, np.int16)
    for i in range(count):
        levels[i] = np.int32(np.rint(source[i] * gain))

    for layer in range(layers):
        for out in range(0, outputs, LANES):
            a = b = c = d = simd.zero_ints()  # Four, so that no sum waits for the one before.
            first = layer * inputs
            last = first + inputs - 8
            for i in range(first, last + 8, 16):
                a = add_two_pairs_products(a, weights, at, levels, i)
                b = add_two_pairs_products(b, weights, at + 4 * LANES, levels, i + 4)
                at += 8 * LANES
                if i < last:
                    c = add_two_pairs_products(c, weights, at, levels, i + 8)
                    d = add_two_pairs_products(d, weights, at + 4 * LANES, levels, i + 12)
                    at += 8 * LANES
            sums = simd.folded(simd.add(simd.add(a, b), simd.add(c, d)))
            scale = simd.multiply(simd.load(affine, affine_at + out), simd.splat(step))
            bias = simd.load(affine, affine_at + outputs + out)
            value = simd.multiply_add(sums, scale, bias)
            simd.store(target, layer * outputs + out, simd.maximum(value, simd.splat(floor)))
        affine_at += 2 * outputs
    return at, affine_at


@fast_kernel
def forward(
    descriptors: Float32Array,
    points: Float64Array,
    deviation: Float64Array,
    memory: Float32Array,
    shape_gain: float,
    units: int,
    width: int,
    sees_occlusion: int,
    weights: Int8Array,
    affine: Float32Array,
) -> tuple[Float64Array, Float64Array, Float64Array, float, float, Float32Array]:
    """The points with their covariances and logits of being in view, if any.

    Then the logit of presence, the mean log spread, and the summary.
    """
    count = len(points)
    in_view = np.empty(count * sees_occlusion)
    joined = np.empty(count * units + width + (2 * count + 7) // 8 * 8, np.float32)
    first = np.empty(width, np.float32)
    summary = np.empty(width, np.float32)
    shared = np.empty((OUTPUTS * count + len(in_view) + 8) // 8 * 8, np.float32)
    own = np.empty(count * LANES, np.float32)
    for i in range(len(joined) - count * units):
        joined[count * units + i] = memory[i] if i < min(width, len(memory)) else 0
    for i in range(count):
        for axis in range(2):
            joined[count * units + width + 2 * i + axis] = deviation[i, axis] * shape_gain

    relu, linear = 0.0, -1e30  # Floors.
    flat = simd.flat(descriptors)
    at = _dense(weights, affine, (0, 0), (count, units, descriptors.shape[1]), flat, joined, relu)
    at = _dense(weights, affine, at, (1, width, len(joined)), joined, first, relu)
    at = _dense(weights, affine, at, (1, width, width), first, summary, relu)
    for i in range(width):
        summary[i] += first[i]
    at = _dense(weights, affine, at, (1, len(shared), width), summary, shared, linear)
    _dense(weights, affine, at, (count, LANES, units), joined, own, linear)

    found = np.empty((count, 2))
    covariance = np.empty((count, 2, 2))
    spread = 0.0
    limit = np.float32(LOG_SPREAD_LIMIT)
    for i in range(count):
        a, b = i * OUTPUTS, i * LANES
        found[i, 0] = points[i, 0] + shared[a] + own[b]
        found[i, 1] = points[i, 1] + shared[a + 1] + own[b + 1]
        log_x = min(max(shared[a + 2] + own[b + 2], -limit), limit)
        log_y = min(max(shared[a + 3] + own[b + 3], -limit), limit)
        x, y = np.exp(log_x), np.exp(log_y)
        r = shared[a + 4] + own[b + 4]
        covariance[i, 0, 0], covariance[i, 1, 1] = x * x, y * y
        covariance[i, 0, 1] = covariance[i, 1, 0] = x * y * r / np.sqrt(1 + r * r)
        spread += log_x + log_y
    for i in range(len(in_view)):
        in_view[i] = shared[count * OUTPUTS + 1 + i] + own[i * LANES + OUTPUTS]
    presence = float(shared[count * OUTPUTS])
    return found, covariance, in_view, presence, spread / (2 * count), summary
