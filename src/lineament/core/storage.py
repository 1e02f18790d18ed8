"""The model file: a tree of parts as JSON, and their arrays, in one safetensors file.

Loading runs no code from the file. It builds only the kinds of part that the caller lists, and each
of those checks its own fields. A part whose fields have changed between releases has a method
`_migrated`, which brings the saved ones up to date.
"""

import dataclasses
import functools
import json
import math
import types
import typing
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from lineament.core.arrays import ARRAY_TYPES, Array
from lineament.core.errors import ModelError

FORMAT_VERSION = 1
LARGEST_FILE = 1 << 30  # bytes
_MANIFEST = "lineament"
_CHECKSUM = "crc32"
Kinds = Mapping[str, type]
_hints = functools.cache(typing.get_type_hints)


def pack(root: object, kinds: Kinds) -> bytes:
    """Each part is listed after those that it holds, and once however often it is used."""
    names = {kind: name for name, kind in kinds.items()}
    arrays: dict[str, Array] = {}
    parts: list[dict[str, object]] = []
    numbers: dict[int, int] = {}

    def encode(value: Any) -> object:
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = value
            return {"array": name}
        if dataclasses.is_dataclass(value):
            if id(value) not in numbers:
                fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
                numbers[id(value)] = len(parts)
                parts.append({"kind": names[type(value)], "fields": fields})
            return {"part": numbers[id(value)]}
        if isinstance(value, Mapping):
            return {"map": {key: encode(item) for key, item in value.items()}}
        if isinstance(value, tuple | list):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    encode(root)
    manifest = json.dumps({"version": FORMAT_VERSION, "parts": parts})
    arrays[_MANIFEST] = np.frombuffer(manifest.encode(), np.uint8)
    return safetensors.numpy.save(arrays | {_CHECKSUM: np.array([_checksum(arrays)], np.uint32)})


def unpack(data: bytes, kinds: Kinds, name: str) -> object:
    try:
        arrays = safetensors.numpy.load(data)
        checksum = arrays.pop(_CHECKSUM)
        text = arrays[_MANIFEST].tobytes()
        intact = checksum.tolist() == [_checksum(arrays)]
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise ModelError(f"{name} is not a Lineament model, or is cut short") from None
    if not intact:
        raise ModelError(f"{name} is damaged: its checksum does not match")
    parts: list[object] = []

    def decode(value: Any) -> object:
        match value:
            case {"array": key}:
                return arrays[key]
            case {"part": number}:
                return parts[number]
            case {"map": items}:
                return {key: decode(item) for key, item in items.items()}
            case list():
                return tuple(map(decode, value))
        return value

    try:
        manifest = json.loads(text)
        if (unknown := _first_unknown(manifest, kinds)) is None:
            for part in manifest["parts"]:
                fields = {field: decode(value) for field, value in part["fields"].items()}
                parts.append(_build(kinds[part["kind"]], fields))
            return parts[-1]
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise ModelError(f"{name} is damaged: {error}") from None
    raise ModelError(
        f"{name} is not a model that this release knows, since it has {unknown}: upgrade "
        "Lineament, or if that is a part of your own, add it before loading"
    )


def _first_unknown(manifest: Any, kinds: Kinds) -> str | None:
    """What a later release, or a user's own code, has put in the file."""
    if manifest["version"] > FORMAT_VERSION:
        return f"format {manifest['version']}"
    for part in manifest["parts"]:
        if part["kind"] not in kinds:
            return f"the part {part['kind']!r}"
        if extra := part["fields"].keys() - {
            f.name for f in dataclasses.fields(kinds[part["kind"]])
        }:
            return f"the field {min(extra)!r}"
    return None


def read_parts(path: Path, kinds: Kinds) -> object:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ModelError(f"{path} is over the limit of {LARGEST_FILE >> 20} MB for a model")
        return unpack(path.read_bytes(), kinds, str(path))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None


def _build(kind: type, fields: dict[str, object]) -> object:
    if hasattr(kind, "_migrated"):
        fields = kind._migrated(fields)
    hints = _hints(kind)
    for name, value in fields.items():
        if not _is_instance(value, hints[name]):
            raise TypeError(f"{kind.__name__}.{name} is of the wrong type")
    return kind(**fields)


def _is_instance(value: Any, hint: Any) -> bool:
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if hint in ARRAY_TYPES:
        return isinstance(value, np.ndarray)
    if origin in (typing.Union, types.UnionType):
        return any(_is_instance(value, choice) for choice in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(_is_instance(item, arguments[0]) for item in value)
    if origin is Mapping:
        return isinstance(value, dict) and all(
            _is_instance(v, arguments[1]) for v in value.values()
        )
    if hint is float:
        return isinstance(value, int | float) and math.isfinite(value)
    return hint is Any or isinstance(value, hint)


def _checksum(arrays: Mapping[str, Array]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).tobytes(), checksum)
    return checksum
