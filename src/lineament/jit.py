"""How kernels are compiled: lazily, cached on disk, and free of the GIL."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

import numba
from numba.core import event

_log = logging.getLogger("lineament")
Function = TypeVar("Function", bound=Callable[..., object])

# Numba's cache notices an edit to a kernel's own file only. So a kernel may call into no other
# file than these, and their checksum goes into the name under which it is cached.
SHARED_MODULES = (
    "jit",
    "simd",
    "geometry",
    "features/frames",
    "features/orientations",
    "features/hat",
    "experts/network",
)
_CHECKSUM = zlib.crc32(
    b"".join((Path(__file__).parent / f"{name}.py").read_bytes() for name in SHARED_MODULES)
)


def _compile(function: Function, cache: bool = False, **options: bool) -> Function:
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    if cache:
        # With nowhere to write, as in a locked-down container, each process compiles for itself.
        with suppress(RuntimeError):
            compiled.enable_caching()
    return cast(Function, compiled)


class _FirstCompile(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            _log.info("Compiling for this machine. It takes some seconds, and only the first time.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _FirstCompile())


def kernel(function: Function) -> Function:
    """Compile with IEEE arithmetic, so that NaN (a missing point) can be tested for."""
    return _compile(function, cache=True)


def fast_kernel(function: Function) -> Function:
    """Compile with `fastmath`. The input must hold no NaN."""
    return _compile(function, cache=True, fastmath=True)


def inner(function: Function) -> Function:
    """A `fastmath` helper that only kernels call, and that is inlined into them."""
    return _compile(function, fastmath=True, forceinline=True, no_cpython_wrapper=True)
