"""Smooth, anti-aliased masks of a shape's parts."""

import re

import numpy as np

from lineament.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from lineament.core.raster import convex_hull, polygon_coverage
from lineament.schemes import Scheme

_RINGS = ("right_eye", "left_eye", "outer_lips", "inner_lips", "upper_lip", "lower_lip")
_CORNER = re.compile("corner|eye_(inner|outer)$|mouth_inner")
_STEPS = 16  # Along the curve between two points.


def parts_of(scheme: Scheme) -> dict[str, tuple[int, ...]]:
    """The parts that `mask_of` can draw, and the points around each."""
    groups = {"face" if scheme.is_face else "all": tuple(range(len(scheme))), **scheme.groups}
    if scheme.has("outer_lips", "inner_lips"):
        return {"lips": groups["outer_lips"], **groups, "mouth": groups["outer_lips"]}
    return groups


def mask_of(points: Float64Array, scheme: Scheme, part: str, size: tuple[int, int]) -> Float32Array:
    """(height, width): the fraction of each pixel that one of `parts_of` covers."""
    groups = parts_of(scheme)
    parts = ["outer_lips", "inner_lips"] if part == "lips" and part not in scheme.groups else [part]
    outer, *holes = (_outline(points, scheme, name, groups[name]) for name in parts)
    mask = np.zeros(size[::-1], np.float32)
    window, corner = window_around(mask, outer)
    if window.size:
        extent = window.shape[::-1]
        covered = polygon_coverage(outer - corner, extent)
        for hole in holes:
            covered = np.maximum(covered - polygon_coverage(hole - corner, extent), 0)
        window[:] = covered
    return mask


def window_around(mask: Float32Array, points: Float64Array) -> tuple[Float32Array, Int64Array]:
    """A view of the pixels that a shape within the points can touch, and the x, y of its first."""
    size = mask.shape[::-1]
    corner = np.clip(np.floor(points.min(axis=0, initial=np.inf)), 0, size).astype(int)
    end = np.clip(np.ceil(points.max(axis=0, initial=-np.inf)) + 1, 0, size).astype(int)
    return mask[corner[1] : end[1], corner[0] : end[0]], corner


def _outline(
    points: Float64Array, scheme: Scheme, name: str, members: tuple[int, ...]
) -> Float64Array:
    """Through the points in order if they form a ring, and otherwise around them."""
    rings = [
        line[:-1] for line in scheme.outline if line[0] == line[-1] and set(line) == set(members)
    ]
    order = [i for i in (rings[0] if rings else members) if not np.isnan(points[i, 0])]
    if len(order) < 3:
        return np.zeros((0, 2))
    if not rings and not (scheme.is_face and name in _RINGS):
        order = [order[place] for place in convex_hull(points[order])]
    corners = np.array([bool(_CORNER.search(scheme.points[i])) for i in order])
    return closed_curve(points[order], corners)


def closed_curve(points: Float64Array, corners: BoolArray) -> Float64Array:
    """A closed cubic Hermite spline, sharp at `corners` and where the points double back."""
    places = points @ (1, 1j)
    leaving = np.roll(places, -1) - places
    arriving = np.roll(leaving, 1)
    lengths = np.abs(leaving)
    corners = corners | ((leaving * arriving.conj()).real < -0.2 * lengths * np.roll(lengths, 1))
    heading = (leaving + arriving) / (lengths + np.roll(lengths, 1) + 1e-12)
    out = heading * lengths
    into = np.roll(heading, -1) * lengths
    # Beside a corner the curve is a parabola, which has no bend of its own to spoil the point.
    ends = np.roll(corners, -1)
    out, into = (
        np.where(corners, np.where(ends, leaving, 2 * leaving - into), out),
        np.where(ends, np.where(corners, leaving, 2 * leaving - out), into),
    )
    t = np.arange(_STEPS)[:, None] / _STEPS
    curve = places + t * t * (3 - 2 * t) * leaving + t * (1 - t) * ((1 - t) * out - t * into)
    return np.column_stack([curve.T.real.ravel(), curve.T.imag.ravel()])
