"""A run that has to compile: saying why it is slow, and having other cores share the work.

Most of what the default model needs is two large kernels. A helper process compiles each into the
cache, while the command compiles the detector and the rest.
"""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from lineament.batch.workers import can_fork
from lineament.cli.options import complain
from lineament.core import kernel_cache
from lineament.core.parallel import core_count
from lineament.fitting.fused import run_stages
from lineament.head.solver import solve

_LONGEST_WAIT = 60  # seconds
# For each of those kernels, a program that compiles it, and imports as little as it can.
_PROGRAMS: dict[object, str] = {
    run_stages: (
        "from lineament.features import frames; frames.compile_ahead(); "
        "from lineament.fitting import fused; fused.compile_ahead()"
    ),
    solve: "import numpy; from lineament.head.fit import fit_head; fit_head(numpy.zeros((68, 2)))",
}
_Wait = Callable[[float], object]  # For a helper to end, for at most so many seconds.


class _FirstRun:
    def __init__(self, programs: dict[object, str]) -> None:
        self._programs = programs
        self._told = False
        self._helpers: dict[object, _Wait | None] = {}

    def on_miss(self, kernel: object) -> None:
        if not self._told:
            self._told = True
            if folder := next(kernel_cache.writable_folders(), None):
                others = (other for other in self._programs if other is not kernel)
                self._helpers = {
                    other: _start_helper(other, self._programs[other]) for other in others
                }
            _announce(folder)
        if wait := self._helpers.pop(kernel, None):
            with suppress(subprocess.TimeoutExpired):
                wait(_LONGEST_WAIT)


@cache
def announce_compiling(*, will_fit: bool = True) -> None:
    """A command that fits no landmarks has no use for the helpers."""
    kernel_cache.POLICY.on_miss = _FirstRun(_PROGRAMS if will_fit else {}).on_miss


def _announce(folder: Path | None) -> None:
    if folder:
        outlook = f"Later runs will find them in {folder}; `lineament compile` fills it in advance"
    else:
        outlook = "Every run will, until NUMBA_CACHE_DIR names a folder that can be written"
    complain(f"compiling kernels, which takes some seconds. {outlook}")


def _start_helper(kernel: object, program: str) -> _Wait | None:
    """None if this process must do it all. A helper that is not needed is killed at the end."""
    if core_count() < 2:
        return None
    # It leaves without tearing LLVM down, since the command is waiting.
    program = f"import gc, os; gc.disable(); {program}; os._exit(0)"
    with suppress(OSError):
        if can_fork() and threading.active_count() == 1:
            return _forked(program, is_needed_last=kernel is solve)
        # A frozen application's `sys.executable` is the application, and not Python.
        if sys.executable and not getattr(sys, "frozen", False):
            return _spawned(program)
    return None


def _forked(program: str, *, is_needed_last: bool) -> _Wait:
    """This saves importing Numba again, on a core that the command could use."""
    from multiprocessing import connection, get_context

    from numba.core.registry import cpu_target

    # Numba loads its compiler on first use. Done here, that serves all the processes.
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()

    def work() -> None:
        if is_needed_last:
            os.nice(10)  # With only two cores, it waits until one is free.
        kernel_cache.POLICY.on_miss = None
        with suppress(BaseException):  # The command meets the same fault, and reports it.
            exec(program, {})

    helper = get_context("fork").Process(target=work)
    helper.start()
    atexit.register(helper.kill)
    return partial(connection.wait, [helper.sentinel])  # Unlike `join`, a worker can call it too.


def _spawned(program: str) -> _Wait:
    helper = subprocess.Popen(
        # It must import this very copy, and nothing from the working folder.
        [sys.executable, "-P", "-c", program],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    atexit.register(helper.wait)
    atexit.register(helper.kill)  # This runs first.
    return helper.wait
