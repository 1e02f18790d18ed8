"""Spreading training work over the cores. The kernels release the GIL, so threads suffice."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from lineament.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    label: str = "",
    progress: Progress = silent,
) -> list[Result]:
    """`work` on each item, in order."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        with threadpool_limits(1, "blas"):
            return list(progress(pool.map(work, items), label, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
