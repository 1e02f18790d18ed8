"""The kernels' tools: vectors, the compiler, and the instructions that they come to."""

import inspect
import math
import re

import numba
import numpy as np
import pytest
from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult
from numba.core.cpu import CPUContext
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.np import arrayobj
from numpy.testing import assert_array_equal

import lineament
from lineament.core import simd
from lineament.core.dot_products import LARGEST_BYTE, add_products, add_two_pairs_products
from lineament.core.jit import Inlined, inner, kernel
from lineament.features.convolution import convolve

M1 = "arm64-apple-darwin"
LINUX_ARM = "aarch64-unknown-linux-gnu"
LINUX_X86 = "x86_64-unknown-linux-gnu"
FEATURES = {
    "neoverse-n1": "+dotprod",
    "x86-64-v3": "+avx2",
    "alderlake": "+avx2,+avxvnni",
    "znver4": "+avx2,+avx512bw,+avx512vnni",
}


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.fixture
def spell_for(monkeypatch):
    def choose(triple, name="generic", features=""):
        processor = simd.Processor(triple, name, features.split(","))
        monkeypatch.setattr(simd._Emitter, "processor", processor)

    return choose


@pytest.mark.parametrize("offset", [-1, 9])
def test_vector_loads_are_covered_by_bounds_checks(offset):
    @numba.njit(boundscheck=True)
    def total(array, offset):
        return simd.total(simd.load(array, offset))

    assert total(np.ones(16, np.float32), 8) == 8
    with pytest.raises(IndexError):
        total(np.ones(16, np.float32), offset)


@pytest.mark.parametrize("triple", [LINUX_X86, M1])
@pytest.mark.parametrize(("kind", "pairs"), [(np.int16, 1), (np.int16, 2), (np.int8, 2)])
def test_pair_products_are_exact_in_both_spellings(triple, kind, pairs, spell_for):
    spell_for(triple)
    multiply = add_products if pairs == 1 else add_two_pairs_products

    @numba.njit
    def products(sums, weights, inputs, out):
        total = multiply(simd.load(sums, 0), weights, 1, inputs, 1)
        simd.store_levels(out, 0, total, simd.zero_ints(), -99, False)

    rng = np.random.default_rng(0)
    weights = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, 33, kind, endpoint=True)
    inputs = np.array([5, -32768, 12345, 32767, -7], np.int16)
    own_inputs = inputs[1 : 1 + 2 * pairs].reshape(-1, 2).repeat(16 // pairs, axis=0)
    exact = (weights[1:].reshape(16, 2).astype(np.int64) * own_inputs).sum(axis=1)
    out = np.empty(16, np.int16)
    products((np.arange(16) - exact).astype(np.int32), weights, inputs, out)
    assert_array_equal(out, np.arange(16))


@pytest.mark.parametrize("features", ["", "+avx2", "+avxvnni", "+avx512bw,+avx512vnni", "+dotprod"])
def test_byte_products_are_exact_in_every_spelling(features, spell_for):
    triple, _, present = cpu_target.target_context.codegen().magic_tuple()
    if features and not set(features.split(",")) <= set(present.split(",")):
        pytest.skip(f"this processor lacks {features}")
    spell_for(triple, features=features)

    @numba.njit
    def products(sums, weights, inputs, out):
        total = add_products(simd.load(sums, 0), weights, 1, inputs, 1)
        simd.store_levels(out, 0, total, simd.zero_ints(), -99, False)

    weights = np.random.default_rng(0).integers(-127, 127, 65, np.int8, endpoint=True)
    weights[1:9] = [127] * 4 + [-127] * 4
    inputs = np.array([9, 9, LARGEST_BYTE, LARGEST_BYTE, 0, 77], np.int8)
    exact = weights[1:].reshape(16, 4).astype(np.int64) @ inputs[2:]
    out = np.empty(16, np.int16)
    products((np.arange(16) - exact).astype(np.int32), weights, inputs.view(np.int16), out)
    assert_array_equal(out, np.arange(16))


def inner_loop(triple, processor, weights, multiply):
    """The convolution's busiest loop, as LLVM compiles it for another processor."""
    shorts = types.int16[::1]
    place = types.UniTuple(types.int64, 4)
    number = types.int64
    function = Inlined(convolve.py_func, fastmath=True)
    ints = types.int32[::1]
    function.compile(
        (shorts, place, place, *[number] * 4, weights[::1], number, ints, ints, number)
    )
    (compiled,) = function.overloads.values()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        target = binding.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this build of LLVM cannot compile for {triple}")
    machine = target.create_target_machine(cpu=processor, opt=3)
    module = binding.parse_assembly(compiled.library.get_llvm_str())
    module.triple = triple
    module.data_layout = str(machine.target_data)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    blocks = re.split(r"(?m)^\.?(LBB\w+):", machine.emit_assembly(module))
    loops = [
        re.findall(r"(?m)^\t(?:\{vex\}\s+)?([a-z]\w*)", body[: jump.end()])
        for label, body in zip(blocks[1::2], blocks[2::2], strict=True)
        if (jump := re.search(rf"{label}\b", body))
    ]
    return max(loops, key=lambda loop: sum(multiply in name for name in loop))


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="the checks are in the loop")
@pytest.mark.parametrize(
    ("triple", "processor", "weights", "multiply", "multiplies", "most"),
    [
        (M1, "apple-m1", types.int16, "smlal", 32, 45),
        (LINUX_ARM, "generic", types.int16, "smlal", 32, 45),
        (LINUX_X86, "x86-64-v3", types.int16, "pmaddwd", 8, 27),  # Of which 5 run the loop.
        (LINUX_X86, "znver4", types.int16, "vpdpwssd", 8, 22),
        # These do twice as many products in each turn.
        (M1, "apple-m1", types.int8, "sdot", 16, 30),
        (LINUX_ARM, "neoverse-n1", types.int8, "sdot", 16, 30),
        (LINUX_ARM, "generic", types.int8, "sadalp", 16, 100),
        (LINUX_X86, "x86-64-v3", types.int8, "pmaddubsw", 8, 36),
        (LINUX_X86, "alderlake", types.int8, "vpdpbusd", 16, 40),  # Two turns at once,
        (LINUX_X86, "znver4", types.int8, "vpdpbusd", 16, 40),  # as here.
    ],
)
def test_the_convolutions_inner_loop_is_short(
    triple, processor, weights, multiply, multiplies, most, spell_for
):
    spell_for(triple, processor, FEATURES.get(processor, ""))
    loop = inner_loop(triple, processor, weights, multiply)
    print(f"{processor}: {len(loop)} instructions")
    assert sum(multiply in name for name in loop) == multiplies
    assert len(loop) <= most


def test_numba_still_has_the_private_names_that_the_compiler_and_the_cache_need():
    """An override of a name that has gone would fail less plainly, or only be slow."""
    finalize = inspect.getsource(JITCodeLibrary.finalize)
    assert "self._optimize_final_module()" in finalize
    assert "self._finalize_final_module()" in finalize
    assert "self._cache.load_overload(" in inspect.getsource(Dispatcher.compile)
    assert numba.njit(lambda: 0)._compiler.pipeline_class
    assert CPUContext.get_executable
    assert arrayobj._parse_empty_args
    assert arrayobj._empty_nd_impl
    assert CompileResult._reduce
    assert CompileResult._rebuild


@pytest.mark.usefixtures("own_cache")
def test_only_the_kernel_that_python_calls_becomes_machine_code():
    @kernel
    def add(a, b):
        return a + b

    @kernel
    def caller(a):
        return add(a, 1) + add(a, 2)

    assert caller(10) == 23
    assert not add.overloads
    (callee,) = add.inlined.overloads.values()  # Once for both constants.
    assert not callee.library.get_pointer_to_function(callee.fndesc.llvm_func_name)
    assert add(1, 2) == 3
    with pytest.raises(TypeError, match="only a kernel"):
        inner(lambda: 1)()


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(
    "pair", [(1, 2), (2.5, -1), (math.nan, 1.0), (1.0, math.nan), (np.uint8(200), np.int8(-3))]
)
def test_min_and_max_are_pythons(pair):
    def both(a, b):
        return min(a, b), max(a, b), max(a, b, 2)

    assert_array_equal(kernel(both)(*pair), both(*pair))


@pytest.mark.usefixtures("own_cache")
def test_empty_is_numpys():
    def arrays(n, like):
        return np.empty(n), np.empty((n, 2), np.int16), np.empty(like.shape, like.dtype)

    like = np.zeros((2, 3, 4), np.uint8)
    for made, expected in zip(kernel(arrays)(3, like), arrays(3, like), strict=True):
        assert (made.dtype, made.shape, made.strides) == (
            expected.dtype, expected.shape, expected.strides,
        )  # fmt: skip
    with pytest.raises(ValueError, match="negative"):
        kernel(arrays)(-1, like)


def test_every_public_name_loads():
    assert all(getattr(lineament, name).__name__ == name for name in lineament.__all__)
