"""The tensor form of the MLP expert. Its weights stay int8 in the file."""

from collections.abc import Sequence

import numpy as np

from lineament.core.arrays import Array
from lineament.core.graph import Tensor, Transposed, affine, concatenate, form, form_of, op, widened
from lineament.features.frames_graph import Crop
from lineament.fitting.regression.mlp import LOG_SPREAD_LIMIT, OUTPUTS, Dense, MlpExpert
from lineament.fitting.stage_graph import Answer, Memory
from lineament.shape.estimate_graph import Guess

# Each point's outputs. A stage whose covariance goes unused leaves the rest out of the file.
_OFFSETS_AND_SPREADS = (0, 1, 2, 3)
_CORRELATION = 4
_IN_VIEW = OUTPUTS


def _parts(dense: Dense) -> tuple[Array, Array, Array]:
    """The (layers, inputs, outputs) int8 levels, and the (layers, 1, outputs) scales and biases."""
    scales, biases = np.split(dense.affine, 2, axis=1)
    return dense.weights.swapaxes(2, 3).reshape(dense.shape).swapaxes(1, 2), scales, biases


@form_of(MlpExpert)
def respond(expert: MlpExpert, crop: Crop, memory: Memory | None) -> Answer:
    count = expert.point_count
    descriptors, _ = form(expert.descriptor, crop.pixels, crop.size, crop.points)
    levels, scales, biases = _parts(expert.local)
    units = (descriptors @ widened(levels, scales) + biases).relu().reshape(1, -1)
    summary = _summarise(expert, units, crop.deviation, memory)

    moves = _outputs(expert, units, summary, _OFFSETS_AND_SPREADS)
    logs = moves[2:].clip(-LOG_SPREAD_LIMIT, LOG_SPREAD_LIMIT)
    r = _outputs(expert, units, summary, [_CORRELATION])
    correlation = affine(Transposed(r / (1 + r * r).sqrt()), [[0, 1, 1, 0]], [1, 0, 0, 1])
    products = affine(Transposed(logs), [[2, 1, 1, 0], [0, 1, 1, 2]]).exp()
    in_view = None
    if expert.sees_occlusion:
        in_view = _outputs(expert, units, summary, [_IN_VIEW]).reshape(count)
    guess = Guess(
        points=affine(Transposed(moves), np.eye(4, 2), crop.points),
        covariance=(products * correlation).reshape(count, 2, 2),
        in_view=in_view,
    )
    levels, scales, biases = (part[0][:, [count * OUTPUTS]] for part in _parts(expert.shared_out))
    presence = affine(summary, levels * scales, biases)
    evidence = concatenate([presence, logs.mean(keep=True)], 1)
    return Answer(guess, evidence, Memory(summary, expert.summary.shape[1]))


def _summarise(
    expert: MlpExpert, units: Tensor, deviation: Tensor, memory: Memory | None
) -> Tensor:
    """(1, width), from the row of all the points' own units."""
    count, each, _ = expert.local.shape
    width = expert.summary.shape[1]
    remembered = 0
    inputs = [units, deviation.reshape(1, -1) * expert.shape_gain]
    if memory is not None:
        remembered = min(memory.width, width)
        inputs.insert(1, memory.summary[:, :width] if memory.width > width else memory.summary)
    used = np.r_[: count * each + remembered, count * each + width + np.arange(2 * count)]
    (levels,), (scales,), (biases,) = _parts(expert.summary)
    sums = _product_in_bytes(concatenate(inputs, 1), levels[used])
    first: Tensor = (sums * scales + biases).relu()
    (levels,), (scales,), (biases,) = _parts(expert.refine)
    return affine(first, widened(levels, scales), biases).relu() + first


def _product_in_bytes(row: Tensor, levels: Array) -> Tensor:
    """``row @ levels``, reading the int8 levels as they are, which is a quarter of the memory.

    The row is written to 21 bits, as three rows of 7-bit digits. With 8 bits, sums would overflow
    on x86 without VNNI.
    """
    place_values = 128.0 ** np.arange(3)[:, None]
    length = row.norm() + 1e-12
    shifted = affine(place_values * 63, row / length, place_values * 64).astype(np.int32)
    digits = op("BitwiseAnd", shifted, np.int32(127)).astype(np.uint8)
    sums = op("MatMulInteger", digits, levels, dtype=np.int32).astype(np.float32)
    surplus = 64 * levels.sum(axis=0, dtype=float)
    return affine(1 / place_values.T, sums, surplus, gain=1 / 63, kept=-1 / 63) * length


def _outputs(expert: MlpExpert, units: Tensor, summary: Tensor, which: Sequence[int]) -> Tensor:
    """(outputs, n): some of each point's outputs, from the summary and from its own units."""
    count, each, _ = expert.local.shape
    points = np.arange(count)
    after_presence = count * OUTPUTS + 1
    columns = [after_presence + points if n == _IN_VIEW else points * OUTPUTS + n for n in which]
    levels, scales, biases = (part[0][:, np.ravel(columns)] for part in _parts(expert.shared_out))
    own_levels, own_scales, own_biases = (
        part[..., which].transpose(2, 0, 1) for part in _parts(expert.own_out)
    )
    shared = affine(summary, widened(levels, scales), biases + own_biases.ravel())
    # Summing products by hand is quicker than a batch of such small matrices.
    products = units * widened(own_levels, own_scales).reshape(len(which), -1)
    total = affine(np.ones((1, each)), Transposed(products.reshape(-1, each)), shared)
    return total.reshape(len(which), count)
