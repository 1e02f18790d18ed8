"""A shape in another scheme: each new point is a copy of an old one, or a mix of some near it."""

import re
from functools import cache

import numpy as np

from lineament.core.arrays import Float64Array
from lineament.core.errors import LineamentError
from lineament.schemes.faces import AR22, BIOID20, IBUG68, ME17, MUCT76, STASM77, XM2VTS68
from lineament.schemes.scheme import Scheme
from lineament.schemes.tables import has_mixes, mean_face, mixes

LEARNT = (IBUG68, MUCT76, XM2VTS68)  # These have fitted mixes to and from stasm77.
_SPARSE = (AR22, BIOID20, ME17)


def convert(points: Float64Array, source: Scheme, target: Scheme) -> Float64Array:
    """(n, 2) points in `target`. Those that cannot be derived are NaN."""
    if source == target:
        return points.copy()
    weights = conversion(source, target)
    missing = np.isnan(points[:, 0])
    needs = weights != 0
    if source in (IBUG68, STASM77) and missing.any() and (~missing).sum() > len(source) / 2:
        # A mix draws a little on many points. The mean face stands in for all but its main one.
        head = np.c_[mean_face(source), np.ones(len(source))]
        filled = head @ np.linalg.lstsq(head[~missing], points[~missing], rcond=None)[0]
        points = np.where(missing[:, None], filled, points)
        needs = weights == weights.max(axis=1)[:, None]
    converted: Float64Array = weights @ np.nan_to_num(points)
    converted[needs @ missing | ~weights.any(axis=1)] = np.nan
    return converted


@cache
def conversion(source: Scheme, target: Scheme) -> Float64Array:
    """(target, source) weights. A row sums to 1, or is all zero if its point cannot be derived."""
    weights = _direct(source, target)
    if source in LEARNT and target != STASM77 and has_mixes():
        inward = _direct(source, STASM77)
        onward = _direct(STASM77, target)
        whole = ~((onward != 0) @ ~inward.any(axis=1))
        # iBUG puts even its brows' ends elsewhere than BioID does, so a mix beats a copy.
        mixed = whole & onward.any(axis=1)
        if source != IBUG68 or target not in _SPARSE:
            mixed &= ~weights.any(axis=1)
        weights = np.where(mixed[:, None], onward @ inward, weights)
    if not weights.any():
        raise LineamentError(f"schemes {source.name} and {target.name} have no points in common")
    return weights


def shares_of_doubt(source: Scheme, target: Scheme) -> Float64Array:
    """(target, source) weights for averaging how uncertain or hidden the points are.

    Near points err together, so a mix of them is about as uncertain as they are.
    """
    squares = np.square(conversion(source, target))
    shares: Float64Array = squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-12)
    return shares


def _direct(source: Scheme, target: Scheme) -> Float64Array:
    learnt = (source == STASM77 and target in LEARNT) or (target == STASM77 and source in LEARNT)
    if learnt and has_mixes():
        return mixes(source, target)
    weights = np.zeros((len(target), len(source)))
    same_jaw = len(source.groups.get("jaw", ())) == len(target.groups.get("jaw", ()))
    for row, name in zip(weights, target.points, strict=True):
        if source == STASM77:
            name = name.replace("jaw_side", "jaw_3")
        elif re.search("jaw_[1-9]", name) and not same_jaw:
            continue
        if name in source.points and not name.isdigit():
            row[source.index(name)] = 1
    return weights
