"""Keeping freed memory in the process, so that large images do not pay for it again and again."""

from functools import cache

import numpy as np

_BLOCK = 31 << 20  # bytes. glibc heeds no block over 32 MiB.


@cache
def keep_freed_memory() -> None:
    """Frees one large block that was never touched, which costs nothing.

    glibc then keeps up to twice that much for reuse, as it does after any large array: see
    M_MMAP_THRESHOLD in mallopt(3). Otherwise it hands each image's memory back to the system, and
    page faults take a quarter of the time for a 12-megapixel photo.
    """
    np.empty(_BLOCK, np.uint8)
