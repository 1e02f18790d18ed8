"""Sharing a long run among processes, where the command may fork them.

A fifth of a small image's time is spent in Python, so threads cannot keep more than a few cores
busy. Forked processes can, and they inherit the model and the kernels. The library never forks a
caller's program, which may have threads and locks of its own.
"""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeVar

from lineament.core.errors import LineamentError
from lineament.core.parallel import core_count, in_order

Item = TypeVar("Item")
Found = TypeVar("Found")
Finished = TypeVar("Finished")

_ON_THREADS = 32  # The first items, which load the kernels and show how long an item takes.
_WORTH_A_PROCESS = 16  # items
_BATCH_SECONDS = 0.025
_LARGEST_BATCH = 16
_AHEAD = 3  # Batches in hand for each process.
_OWN_THREADS = ("torch", "cv2")  # A forked copy of their thread pools would wait for ever.


@dataclass
class Policy:
    may_fork: bool = False


POLICY = Policy()
_inherited: list[Callable[[list[Any]], list[Any]]] = []  # In a forked process, its work.


def on_all_cores(
    find: Callable[[Item], Found],
    finish: Callable[[Item, Found], Finished],
    items: Iterable[Item],
    jobs: int | None,
) -> Generator[Finished, None, None]:
    """Both steps on each item, in order. They may run in another process, so must change nothing.

    The items and what `finish` gives must be picklable.
    """
    seconds = []

    def both(item: Item) -> Finished:
        return finish(item, find(item))

    def timed(item: Item) -> Finished:
        began = time.perf_counter()
        finished = both(item)
        seconds.append(time.perf_counter() - began)
        return finished

    def in_turn(batch: list[Item]) -> list[Finished]:
        """One step at a time, which keeps its code and its weights in the processor's caches."""
        found = list(in_order(find, batch, jobs=1))
        return list(map(finish, batch, found))

    processes = min(jobs or core_count(), core_count())
    rest = iter(items)
    if can_fork() and processes > 1:
        yield from in_order(timed, islice(rest, _ON_THREADS), jobs)
        waiting = list(islice(rest, _WORTH_A_PROCESS * processes))
        rest = chain(waiting, rest)
        # The first items may have imported one of `_OWN_THREADS`.
        if len(waiting) == _WORTH_A_PROCESS * processes and can_fork():
            usual = sorted(seconds)[len(seconds) // 2]
            size = min(int(_BATCH_SECONDS / usual) + 1, _LARGEST_BATCH)
            batches = iter(lambda: list(islice(rest, size)), [])
            yield from _on_processes(in_turn, batches, processes)
            return
    yield from in_order(both, rest, jobs)


def can_fork() -> bool:
    has_pools = any(name in sys.modules for name in _OWN_THREADS)
    return POLICY.may_fork and sys.platform == "linux" and not has_pools


def _on_processes(
    work: Callable[[list[Item]], list[Finished]], batches: Iterator[list[Item]], processes: int
) -> Generator[Finished, None, None]:
    from concurrent.futures import Future
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        pool = ProcessPoolExecutor(processes, get_context("fork"), _begin, (work,))
    except (OSError, NotImplementedError):  # Some containers have no semaphores.
        yield from chain.from_iterable(in_order(work, batches, processes))
        return
    pending = deque[Future[list[Finished]]]()
    try:
        for batch in batches:
            pending.append(pool.submit(_work_on, batch))
            if len(pending) > _AHEAD * processes:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except BrokenProcessPool:
        raise LineamentError(
            "one of the run's processes was killed, perhaps for want of memory: try fewer --jobs"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(work: Callable[[list[Any]], list[Any]]) -> None:
    """A forked process ends when its parent tells it to, or dies."""
    _inherited.append(work)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The pool ends the others so, if one is killed.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """An orphan would go on holding the output's lock."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _work_on(batch: list[Any]) -> list[Any]:
    return _inherited[0](batch)
