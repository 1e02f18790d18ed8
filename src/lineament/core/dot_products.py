"""Integer dot products for kernels, each spelt as the processor's own instruction needs.

The sums are exact, so every processor gives the same.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from lineament.core.simd import (
    _INT,
    _PRODUCTS,
    _SUMS,
    SUMS,
    Processor,
    _Emitter,
    _intrinsic,
    _typed,
    ints,
)

# An input byte is at most this. Then it is the same signed or not, as Arm and x86 each need, and
# the sum of two products fits in int16, as AVX2 needs.
LARGEST_BYTE = 127
_BYTE = ir.IntType(8)
_SHORT = ir.IntType(16)
_Spelling = Callable[[_Emitter, Any, Any, Any], Any]  # From sums, weights and inputs to new sums.


@_intrinsic
def levels_a_short(_: Any, weights: Any) -> Any:
    """How many inputs an int16 holds, for `add_products` with these weights. It is a constant."""
    count = 16 // weights.dtype.bitwidth
    return _typed(types.intp, (weights,), lambda e: e.context.get_constant(types.intp, count))


@_intrinsic
def add_products(_: Any, sums: Any, weights: Any, at: Any, inputs: Any, index: Any) -> Any:
    """Each lane gains the dot product of its own four bytes of weights with four of inputs.

    The inputs are an array of int16. With int8 weights, they are read as bytes.
    """
    emit = partial(_add_pairs, pairs=1) if weights.dtype == types.int16 else _add_fours
    return _typed(ints, (sums, weights, at, inputs, index), emit)


@_intrinsic
def add_two_pairs_products(
    _: Any, sums: Any, weights: Any, at: Any, inputs: Any, index: Any
) -> Any:
    """Lane k gains `weights[at + 2k] * inputs[i] + weights[at + 2k + 1] * inputs[i + 1]`.

    For the first eight lanes i is `index`, and for the rest `index + 2`. The inputs are int16.
    """
    return _typed(ints, (sums, weights, at, inputs, index), partial(_add_pairs, pairs=2))


def _add_pairs(e: _Emitter, pairs: int) -> Any:
    kind = e.types[1].dtype
    weight_at = e.pointer(1, kind, ir.VectorType(ir.IntType(kind.bitwidth), 2 * SUMS))
    input_at = e.pointer(3, types.int16, ir.VectorType(_SHORT, 2 * pairs))
    weights = e.builder.load(weight_at, align=1)
    inputs = e.builder.load(input_at, align=2)
    pair_of_lane = [lane * pairs // SUMS for lane in range(SUMS)]
    add = _add_by_pairs if e.processor.triple.startswith("x86") else _add_in_turn
    return add(e, weights, inputs, pair_of_lane)


def _add_by_pairs(e: _Emitter, weights: Any, inputs: Any, pair_of_lane: list[int]) -> Any:
    """Products whose neighbours are added: `pmaddwd` on x86, or `vpdpwssd` with VNNI."""
    builder = e.builder
    pairs = builder.bitcast(inputs, ir.VectorType(_INT, inputs.type.count // 2))
    spread = builder.bitcast(e.pick(pairs, pair_of_lane), ir.VectorType(_SHORT, 2 * SUMS))
    products = builder.mul(builder.sext(weights, _PRODUCTS), builder.sext(spread, _PRODUCTS))
    return builder.add(e.values[0], e.neighbours_added(products))


def _add_in_turn(e: _Emitter, weights: Any, inputs: Any, pair_of_lane: list[int]) -> Any:
    """The products with each input, added straight to the sums: `ld2` and `smlal` on Arm."""
    builder = e.builder
    sums = e.values[0]
    for first in (0, 1):
        own = builder.sext(e.pick(weights, list(range(first, 2 * SUMS, 2))), _SUMS)
        spread = builder.sext(e.pick(inputs, [2 * pair + first for pair in pair_of_lane]), _SUMS)
        sums = builder.add(sums, builder.mul(own, spread))
    return sums


def _add_fours(e: _Emitter) -> Any:
    builder = e.builder
    weights = builder.load(e.pointer(1, types.int8, ir.VectorType(_BYTE, 4 * SUMS)), align=1)
    four = builder.load(e.pointer(3, types.int16, ir.VectorType(_SHORT, 2)), align=2)
    lanes, add = _spelling_of_fours(e.processor)
    inputs = e.filled(ir.VectorType(_INT, lanes), builder.bitcast(four, _INT))
    weights = builder.bitcast(weights, _SUMS)
    runs = [list(range(first, first + lanes)) for first in range(0, SUMS, lanes)]
    parts = [add(e, e.pick(e.values[0], run), e.pick(weights, run), inputs) for run in runs]
    while len(parts) > 1:
        both = ir.VectorType(_INT, 2 * parts[0].type.count)
        order = both(list(range(both.count)))
        halves = zip(parts[::2], parts[1::2], strict=True)
        parts = [builder.shuffle_vector(low, high, order) for low, high in halves]
    return parts[0]


def _spelling_of_fours(processor: Processor) -> tuple[int, _Spelling]:
    """With the lanes that it does at once. LLVM finds none of these instructions by itself."""
    features = processor.features
    if "+avx512vnni" in features and "+avx512bw" in features:
        return 16, _by_vnni
    if "+avxvnni" in features:
        return 8, _by_vnni
    if "+avx2" in features:
        return 8, _by_avx2
    if "+dotprod" in features or processor.name.startswith("apple-m"):  # macOS lists no features.
        return 4, _by_sdot
    return 4, _by_shorts


def _as_bytes(e: _Emitter, vector: Any) -> Any:
    return e.builder.bitcast(vector, ir.VectorType(_BYTE, 4 * vector.type.count))


def _by_vnni(e: _Emitter, sums: Any, weights: Any, inputs: Any) -> Any:
    name = f"x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return e.instruction(name, sums.type, sums, inputs, weights)


def _by_avx2(e: _Emitter, sums: Any, weights: Any, inputs: Any) -> Any:
    shorts = ir.VectorType(_SHORT, 2 * sums.type.count)
    pairs = e.instruction(
        "x86.avx2.pmadd.ub.sw", shorts, _as_bytes(e, inputs), _as_bytes(e, weights)
    )
    return e.builder.add(sums, e.instruction("x86.avx2.pmadd.wd", sums.type, pairs, shorts(1)))


def _by_sdot(e: _Emitter, sums: Any, weights: Any, inputs: Any) -> Any:
    name = "aarch64.neon.sdot.v4i32.v16i8"
    return e.instruction(name, sums.type, sums, _as_bytes(e, weights), _as_bytes(e, inputs))


def _by_shorts(e: _Emitter, sums: Any, weights: Any, inputs: Any) -> Any:
    """For any processor: int16 products, whose neighbours are added twice over."""
    builder = e.builder
    shorts = ir.VectorType(_SHORT, 4 * sums.type.count)
    factors = (builder.sext(_as_bytes(e, vector), shorts) for vector in (weights, inputs))
    pairs = e.neighbours_added(builder.mul(*factors))
    if e.processor.triple.startswith(("aarch64", "arm64")):
        fours = e.instruction("aarch64.neon.saddlp.v4i32.v8i16", sums.type, pairs)
    else:
        fours = e.neighbours_added(builder.sext(pairs, ir.VectorType(_INT, pairs.type.count)))
    return builder.add(sums, fours)
