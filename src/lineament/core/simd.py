"""Vectors for kernels, in portable LLVM: eight floats, or sixteen integer sums.

LLVM fits them to the processor: AVX-512, AVX2, or NEON on Arm.

Offsets count elements from the start of a contiguous array, whatever its shape. Numba's bounds
checks do not see these loads and stores, so they make their own when checks are on.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, models, register_model

LANES = 8
SUMS = 16
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_SUMS = ir.VectorType(_INT, SUMS)
_SHORTS = ir.VectorType(ir.IntType(16), SUMS)
_PAIRED_BYTES = ir.VectorType(ir.IntType(16), SUMS // 2)
_PRODUCTS = ir.VectorType(_INT, 2 * SUMS)


class _Vector(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name=name)


floats = _Vector("float32x8")
ints = _Vector("int32x16")


def _vector_model(manager: Any, vector: _Vector) -> Any:
    return models.PrimitiveModel(manager, vector, _FLOATS if vector == floats else _SUMS)


register_model(_Vector)(_vector_model)


class Processor(NamedTuple):
    """What the kernel is being compiled for, in LLVM's names."""

    triple: str
    name: str
    features: list[str]


class _Emitter:
    """The arguments of one intrinsic call, and the means to build its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context = context
        self.builder = builder
        self.types = signature.args
        self.values = values

    def pointer(self, position: int, element: Any, vector: Any) -> Any:
        """The address given by the array at `position` and the offset after it."""
        kind = self.types[position]
        builder = self.builder
        if kind.dtype != element or kind.layout != "C":
            raise TypeError(f"expected a contiguous array of {element}, got {kind}")
        array = self.context.make_array(kind)(self.context, builder, self.values[position])
        offset = self.cast(position + 1, types.intp)
        if self.context.enable_boundscheck:
            for index in (offset, builder.add(offset, offset.type(vector.count - 1))):
                cgutils.do_boundscheck(self.context, builder, index, array.nitems)
        return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

    def cast(self, position: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], kind)

    def pick(self, vector: Any, lanes: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
        return self.builder.shuffle_vector(vector, vector, mask)

    def filled(self, kind: Any, value: Any) -> Any:
        return self.pick(self.builder.insert_element(kind(None), value, _INT(0)), [0] * kind.count)

    def held(self, values: Any, comparison: str, limit: Any) -> Any:
        """Integers, with `limit` in the lanes that fail the comparison with it."""
        keep = self.builder.icmp_signed(comparison, values, limit)
        return self.builder.select(keep, values, limit)

    def saturated(self, sums: Any) -> Any:
        """Integers as the nearest of half their width."""
        bits = sums.type.element.width // 2
        limit = 1 << bits - 1
        within = self.held(self.held(sums, "<", sums.type(limit - 1)), ">", sums.type(-limit))
        return self.builder.trunc(within, ir.VectorType(ir.IntType(bits), sums.type.count))

    def neighbours_added(self, products: Any) -> Any:
        count = products.type.count
        even, odd = (self.pick(products, list(range(first, count, 2))) for first in (0, 1))
        return self.builder.add(even, odd)

    def call(self, name: str, *vectors: Any) -> Any:
        """One of LLVM's functions of floats."""
        return self.instruction(f"{name}.v8f32", _FLOATS, *vectors)

    def instruction(self, name: str, result: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(result, [vector.type for vector in vectors])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, vectors)

    @property
    def processor(self) -> Processor:
        triple, name, features = self.context.codegen().magic_tuple()
        return Processor(triple, name, features.split(","))


def _typed(result: Any, arguments: tuple[Any, ...], emit: Callable[[_Emitter], Any]) -> Any:
    return result(*arguments), lambda *call: emit(_Emitter(*call))


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    function: Callable[..., Any] = intrinsic(definition)
    return function


@_intrinsic
def flat(_: Any, array: Any) -> Any:
    """A contiguous array in one dimension: `ravel`, which is far slower to compile."""
    kind = array.copy(ndim=1)

    def emit(e: _Emitter) -> Any:
        whole = e.context.make_array(array)(e.context, e.builder, e.values[0])
        view = e.context.make_array(kind)(e.context, e.builder)
        e.context.populate_array(
            view,
            data=whole.data,
            shape=[whole.nitems],
            strides=[whole.itemsize],
            itemsize=whole.itemsize,
            meminfo=whole.meminfo,
        )
        return impl_ret_borrowed(e.context, e.builder, kind, view._getvalue())

    return _typed(kind, (array,), emit) if array.layout == "C" else None


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    whole = array.dtype == types.int32
    element, vector = (types.int32, _SUMS) if whole else (types.float32, _FLOATS)

    def emit(e: _Emitter) -> Any:
        return e.builder.load(e.pointer(0, element, vector), align=4)

    return _typed(ints if whole else floats, (array, offset), emit)


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        e.builder.store(e.values[2], e.pointer(0, types.float32, _FLOATS), align=4)
        return e.context.get_dummy_value()

    return _typed(types.none, (array, offset, vector), emit)


@_intrinsic
def splat(_: Any, value: Any) -> Any:
    return _typed(floats, (value,), lambda e: e.filled(_FLOATS, e.cast(0, types.float32)))


@_intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        return (e.builder.fadd if a == floats else e.builder.add)(*e.values)

    return _typed(a, (a, b), emit)


@_intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return _typed(floats, (a, b), lambda e: e.builder.fsub(*e.values))


@_intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _typed(floats, (a, b), lambda e: e.builder.fmul(*e.values))


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _typed(floats, (a, b, c), lambda e: e.call("fmuladd", *e.values))


def _chooser(comparison: str) -> Callable[..., Any]:
    def emit(e: _Emitter) -> Any:
        return e.builder.select(e.builder.fcmp_ordered(comparison, *e.values), *e.values)

    return _intrinsic(lambda _, a, b: _typed(floats, (a, b), emit))


def _shuffler(*lanes: int) -> Callable[..., Any]:
    """Lanes 0 to 7 are the first vector's, and 8 to 15 the second's."""

    def emit(e: _Emitter) -> Any:
        return e.builder.shuffle_vector(*e.values, ir.VectorType(_INT, LANES)(list(lanes)))

    return _intrinsic(lambda _, a, b: _typed(floats, (a, b), emit))


maximum = _chooser(">")
minimum = _chooser("<")
# These two keep to each half of the vectors, as the fast instructions do.
evens = _shuffler(0, 2, 8, 10, 4, 6, 12, 14)
odds = _shuffler(1, 3, 9, 11, 5, 7, 13, 15)
low_halves = _shuffler(0, 1, 2, 3, 8, 9, 10, 11)
high_halves = _shuffler(4, 5, 6, 7, 12, 13, 14, 15)


@_intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _typed(floats, (a,), lambda e: e.call("fabs", *e.values))


@_intrinsic
def square_root(_: Any, a: Any) -> Any:
    return _typed(floats, (a,), lambda e: e.call("sqrt", *e.values))


@_intrinsic
def total(_: Any, a: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        vector = e.values[0]
        for step in (4, 2, 1):
            vector = e.builder.fadd(vector, e.pick(vector, [lane ^ step for lane in range(LANES)]))
        return e.builder.extract_element(vector, _INT(0))

    return _typed(types.float32, (a,), emit)


@_intrinsic
def byte_pair(_: Any, array: Any, offset: Any) -> Any:
    """Two neighbouring bytes as one number, with the first in its low bits."""

    def emit(e: _Emitter) -> Any:
        pair = e.builder.load(e.pointer(0, types.uint8, ir.VectorType(ir.IntType(8), 2)), align=1)
        return e.builder.bitcast(pair, ir.IntType(16))

    return _typed(types.uint16, (array, offset), emit)


@_intrinsic
def zero_ints(_: Any) -> Any:
    return _typed(ints, (), lambda e: _SUMS(None))


@_intrinsic
def store_levels(
    _: Any, array: Any, offset: Any, sums: Any, shifts: Any, floor: Any, as_bytes: Any
) -> Any:
    """Sums, shifted right and held between `floor` and the largest int16 or int8.

    The array is of int16, each of which holds two bytes.
    """

    def emit(e: _Emitter) -> Any:
        shorts = e.saturated(e.builder.ashr(e.values[2], e.values[3]))
        shorts = e.held(shorts, ">", e.filled(_SHORTS, e.cast(4, types.int16)))
        with e.builder.if_else(e.cast(5, types.boolean)) as (narrow, wide):
            with narrow:
                levels = e.builder.bitcast(e.saturated(shorts), _PAIRED_BYTES)
                e.builder.store(levels, e.pointer(0, types.int16, _PAIRED_BYTES), align=2)
            with wide:
                e.builder.store(shorts, e.pointer(0, types.int16, _SHORTS), align=2)
        return e.context.get_dummy_value()

    return _typed(types.none, (array, offset, sums, shifts, floor, as_bytes), emit)


@_intrinsic
def add_levels(
    _: Any, target: Any, to: Any, one: Any, at: Any, other: Any, other_at: Any, as_bytes: Any
) -> Any:
    """Store the sums of sixteen pairs of int16, or of their bytes, held from 0 to the largest."""

    def emit(e: _Emitter) -> Any:
        builder = e.builder
        terms = [builder.load(e.pointer(k, types.int16, _SHORTS), align=2) for k in (2, 4)]

        def added(bits: int) -> Any:
            kind = ir.VectorType(ir.IntType(bits), 16 * SUMS // bits)
            wider = ir.VectorType(ir.IntType(2 * bits), kind.count)
            sums = builder.add(*(builder.sext(builder.bitcast(t, kind), wider) for t in terms))
            return builder.bitcast(e.held(e.saturated(sums), ">", kind(0)), _SHORTS)

        sums = builder.select(e.cast(6, types.boolean), added(8), added(16))
        builder.store(sums, e.pointer(0, types.int16, _SHORTS), align=2)
        return e.context.get_dummy_value()

    return _typed(types.none, (target, to, one, at, other, other_at, as_bytes), emit)


@_intrinsic
def folded(_: Any, sums: Any) -> Any:
    """The first eight sums plus the last eight, as floats."""

    def emit(e: _Emitter) -> Any:
        halves = (e.pick(e.values[0], list(range(first, first + LANES))) for first in (0, LANES))
        return e.builder.sitofp(e.builder.add(*halves), _FLOATS)

    return _typed(floats, (sums,), emit)


def weigher(channels: int, first: int, second: int, third: int) -> Callable[..., Any]:
    """What stores the rounded sums of sixteen pixels' channels, under weights of 15 bits."""
    # As two pairs of neighbouring channels, with constant weights, for x86's dot product.
    pairs = [(first, second // 2), (second - second // 2, third)]

    def emit(e: _Emitter) -> Any:
        builder = e.builder
        byte = ir.IntType(8)
        colours_at = e.pointer(2, types.uint8, ir.VectorType(byte, channels * SUMS))
        colours = builder.load(colours_at, align=1)
        sums = _SUMS(1 << 14)
        for start, pair in enumerate(pairs):
            lanes = [channels * pixel + start + k for pixel in range(SUMS) for k in (0, 1)]
            own = builder.zext(e.pick(colours, lanes), _PRODUCTS)
            products = builder.mul(own, _PRODUCTS([*pair] * SUMS))
            sums = builder.add(sums, e.neighbours_added(products))
        levels = builder.trunc(builder.lshr(sums, _SUMS(15)), ir.VectorType(byte, SUMS))
        builder.store(levels, e.pointer(0, types.uint8, levels.type), align=1)
        return e.context.get_dummy_value()

    def definition(_: Any, levels: Any, to: Any, colours: Any, at: Any) -> Any:
        return _typed(types.none, (levels, to, colours, at), emit)

    return _intrinsic(definition)


@_intrinsic
def is_wide(_: Any) -> Any:
    """Whether sixteen sums fit in one register. It is a constant, so the other branch vanishes."""

    return _typed(types.boolean, (), lambda e: ir.IntType(1)("+avx512bw" in e.processor.features))
