"""A shape in another scheme."""

from functools import cache

import numpy as np

from lineament.arrays import Array
from lineament.errors import LineamentError
from lineament.schemes.scheme import Scheme

# Points that lie midway between others, for a scheme that lacks them.
_MIDWAY = {
    f"{side}_{name}": [[f"{side}_{part}" for part in parts] for parts in choices]
    for side in ("right", "left")
    for name, choices in {
        "pupil": [["eye_top_outer", "eye_top_inner", "eye_bottom_outer", "eye_bottom_inner"]],
        "nostril": [["nose_base_outer", "nose_base_inner"]],
    }.items()
}


def convert(points: Array, source: Scheme, target: Scheme) -> Array:
    """(..., n, 2) points in `target`. Those that cannot be derived are NaN."""
    if source == target:
        return points.copy()
    weights = conversion(source, target)
    converted: Array = weights @ np.nan_to_num(points)
    converted[(weights != 0) @ np.isnan(points) | ~weights.any(axis=1, keepdims=True)] = np.nan
    return converted


@cache
def conversion(source: Scheme, target: Scheme) -> Array:
    """(target, source) weights. A row sums to 1, or is all zero if its point cannot be derived."""
    weights = np.zeros((len(target), len(source)))
    for row, name in zip(weights, target.points, strict=True):
        if name in source.points and not name.isdigit():
            row[source.index(name)] = 1
        for parts in _MIDWAY.get(name, ()):
            if not row.any() and source.has(*parts):
                members = np.hstack([source.select(part) for part in parts])
                row[members] = 1 / len(members)
    if not weights.any():
        raise LineamentError(f"schemes {source.name} and {target.name} have no points in common")
    return weights
