"""Array types, and the checks that make a model's parts immutable and safe to hand to a kernel."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lineament.core.errors import ModelError

BoolArray = NDArray[np.bool_]
UInt8Array = NDArray[np.uint8]  # Every image, once it has been read.
UInt16Array = NDArray[np.uint16]
Int8Array = NDArray[np.int8]
Int16Array = NDArray[np.int16]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
Float32Array = NDArray[np.float32]  # Aligned crops, descriptors and weights.
Float64Array = NDArray[np.float64]  # Shapes, covariances and transforms.
Array = NDArray[Any]  # Only where any element type will do, as in what users pass.
ARRAY_TYPES = (
    Array, BoolArray, UInt8Array, UInt16Array, Int8Array, Int16Array, Int32Array, Int64Array,
    Float32Array, Float64Array,
)  # fmt: skip
Box = tuple[float, float, float, float]
_CACHE_LINE = 64  # bytes


def require(condition: object, message: str) -> None:
    if not condition:
        raise ModelError(message)


def require_count(name: str, value: object, low: int, high: int) -> None:
    require(type(value) is int and low <= value <= high, f"{name} must be {low} to {high}")


def freeze(part: object, field: str, dtype: DTypeLike, *shape: int | None) -> None:
    """Replace a field of a frozen dataclass by a checked, contiguous, read-only copy.

    `None` in `shape` allows any length.
    """
    array = np.array(getattr(part, field), dtype=dtype, order="C")
    name = f"{type(part).__name__}.{field}"
    fits = array.ndim == len(shape) and all(
        wanted in (None, actual) for wanted, actual in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name} has shape {array.shape}, expected {shape}")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} is not finite")
    array.flags.writeable = False
    object.__setattr__(part, field, array)


def aligned(array: Array) -> Array:
    """A writable copy of a flat array that begins on a cache line, so no vector straddles two."""
    room = np.empty(len(array) + _CACHE_LINE // array.itemsize, array.dtype)
    start = -room.ctypes.data % _CACHE_LINE // array.itemsize
    copy = room[start : start + len(array)]
    copy[:] = array
    return copy


class FrozenDict(dict[str, Any]):
    """Read-only. Unlike a `MappingProxyType`, it can be pickled and written as JSON."""

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("this mapping is shared, and read-only: change a copy from dict(...)")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def frozen(value: Any) -> Any:
    """A copy of nested mappings and lists that cannot be changed."""
    if isinstance(value, Mapping):
        return FrozenDict((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    return value
