"""Training settings from a TOML file."""

import dataclasses
import os
import tomllib
import typing
from dataclasses import MISSING
from pathlib import Path
from typing import Any

from lineament.core.errors import LineamentError
from lineament.core.text import read_text
from lineament.features.descriptors import DESCRIPTORS, Descriptor
from lineament.training.methods import get_method
from lineament.training.setting_checks import checked, choices_of
from lineament.training.settings import Settings


def read_settings(path: str | os.PathLike[str], method: str | None = None) -> Settings:
    """Read a method's settings from a TOML file of changes to its defaults.

    The file's keys are the names of the settings, and a table holds those of a part, such as
    ``[augmentation]``. A descriptor is chosen by name, as ``descriptor = "gradient2d"`` or as
    ``kind = "gradient2d"`` in its table.

    Parameters
    ----------
    path : str or path
        The file.
    method : str, optional
        The method whose defaults are changed. The file's ``method`` key can name it too. With
        neither, it is "regression".

    Returns
    -------
    settings
        An `AsmSettings`, `BasmSettings`, `MultiviewSettings`, `NetworkSettings`,
        `PretrainedSettings` or `RidgeSettings`, to give to `train`.

    Raises
    ------
    LineamentError
        If the file is not TOML, names another method than `method`, or has a setting that is
        unknown or of the wrong type, range or length.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("hat.toml").write_text('method = "hat"\\n[descriptor]\\nbins = 10\\n')
    >>> lineament.read_settings("hat.toml").descriptor.bins
    10
    """
    text = read_text(Path(path))
    try:
        table = _with_plain_keys(tomllib.loads(text))
        named = str(table.pop("method", method or "regression"))
        if method is not None and method.lower() != named.lower():
            raise LineamentError(f"it sets the method {named!r}, but {method!r} was asked for")
        defaults = get_method(named).settings
        settings: Settings = _built(type(defaults), defaults, table, "")
    except (tomllib.TOMLDecodeError, LineamentError, RecursionError) as error:
        raise LineamentError(f"{os.fspath(path)}: {error}") from None
    return settings


def _with_plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    plain = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in plain:
            raise LineamentError(f"{name} is set twice")
        plain[name] = value
    return plain


def _built(kind: Any, defaults: Any, table: dict[str, Any], prefix: str) -> Any:
    """A `kind` with the table's values. The rest are from `defaults`, if that is of this kind."""
    hints = typing.get_type_hints(kind, include_extras=True)
    names = [field.name for field in dataclasses.fields(kind)]
    values = {name: getattr(defaults, name) for name in names if type(defaults) is kind}
    for name, value in table.items():
        if name not in names:
            choices = f"choose from {', '.join(names)}" if names else "it has none"
            raise LineamentError(f"unknown setting {prefix}{name}: {choices}")
        values[name] = _value(hints[name], values.get(name), value, prefix + name)
    for field in dataclasses.fields(kind):
        required = field.default is MISSING and field.default_factory is MISSING
        if required and field.name not in values:
            raise LineamentError(f"{prefix}{field.name} must be set")
    return kind(**values)


def _value(hint: Any, default: Any, value: Any, name: str) -> Any:
    kind, *others = choices_of(hint)
    if others and isinstance(value, str) and value.lower() == "none":  # TOML has no null.
        return None
    if kind is Descriptor:
        return _descriptor(default, value, name)
    if not dataclasses.is_dataclass(kind):
        return checked(value, hint, name)
    if not isinstance(value, dict):
        raise LineamentError(f"{name} must be a table, not {value!r}")
    return _built(kind, default, _with_plain_keys(value), f"{name}.")


def _descriptor(default: Any, value: Any, name: str) -> Any:
    table = _with_plain_keys(value) if isinstance(value, dict) else {"kind": value}
    kind: type | None = None if default is None else type(default)
    if "kind" in table:
        kind = DESCRIPTORS.get(str(table.pop("kind")).lower())
    if kind is None:
        raise LineamentError(f"the kind of {name} must be one of {', '.join(DESCRIPTORS)}")
    return _built(kind, default, table, f"{name}.")
