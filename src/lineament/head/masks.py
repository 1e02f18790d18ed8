"""Masks that need the head: of the skin, and of what can be seen."""

import numpy as np

from lineament.core.arrays import Float32Array, Float64Array, Int32Array
from lineament.core.raster import polygon_coverage
from lineament.head.mesh import Mesh
from lineament.head.model import head_model
from lineament.schemes.masks import mask_of, window_around
from lineament.schemes.scheme import Scheme

# What is known at a point holds within about these shares of the size: surely, and faintly.
_NEAR = 0.06
_FAR = 0.3
_FAINT = 1e-3
_DOUBT = 0.2  # Chances this near to even give a soft edge.
_UNDER_THE_EYES = 1  # cm


def skin_mask(
    mesh: Mesh, points: Float64Array, scheme: Scheme, in_view: Float64Array, size: tuple[int, int]
) -> Float32Array:
    """The face up to the top of the forehead, without the eyes and the mouth."""
    mask = np.zeros(size[::-1], np.float32)
    flat = mesh.vertices[:, :2]
    window, corner = window_around(mask, flat)
    if not window.size:
        return mask
    extent = window.shape[1], window.shape[0]
    flat = flat - corner
    points = points - corner
    covered = polygon_coverage(_outline(flat, mesh.triangles), extent)
    if "jaw" in scheme.groups:  # Its points know the outline better than the mesh does.
        is_upper = head_model().shapes[-1, mesh.triangles, 1].mean(axis=1) < _UNDER_THE_EYES
        upper = polygon_coverage(_outline(flat, mesh.triangles[is_upper]), extent)
        covered = np.minimum(covered, upper + mask_of(points, scheme, "face", extent))
    for part in ("right_eye", "left_eye", "mouth"):
        if part in scheme.groups:
            facing = firmly(in_view[list(scheme.groups[part])].max())
            covered *= 1 - facing * mask_of(points, scheme, part, extent)
    window[:] = covered
    return mask


def hide(
    mask: Float32Array, points: Float64Array, unoccluded: Float64Array, weights: Float64Array
) -> None:
    """Clear the pixels of `mask` near points that are covered. `weights` give each its say."""
    present = np.isfinite(points[:, 0] + weights)
    if (unoccluded[present] > 0.5 + _DOUBT).all():  # No mix of them could clear a pixel.
        return
    rows = np.flatnonzero(mask.max(axis=1))
    if not len(rows):
        return
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].max(axis=0))
    points = points[present]
    size = max(np.ptp(points, axis=0).mean(), 1)
    xs = np.arange(columns[0], columns[-1] + 1)[:, None] - points[:, 0]
    ys = np.arange(rows[0], rows[-1] + 1)[:, None] - points[:, 1]
    # Normalised convolution with two Gaussians, each of which is a product of one in x and in y.
    across = np.hstack([np.exp(-0.5 * (xs / (size * reach)) ** 2) for reach in (_NEAR, _FAR)])
    down = np.hstack([np.exp(-0.5 * (ys / (size * reach)) ** 2) for reach in (_NEAR, _FAR)])
    down *= np.outer((1, _FAINT), weights[present] + 1e-6).ravel()
    covered = (down * np.tile(1 - unoccluded[present], 2)) @ across.T / (down @ across.T + 1e-300)
    mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] *= firmly(1 - covered)


def firmly(chances: Float64Array) -> Float32Array:
    """0 for what is probably not so, and 1 for what probably is."""
    return np.clip(0.5 + (chances - 0.5) / (2 * _DOUBT), 0, 1).astype(np.float32)


def _outline(flat: Float64Array, triangles: Int32Array) -> Float64Array:
    """The edges that bound the triangles that face the camera, each followed by a gap of NaN."""
    a, b, c = flat[triangles.T]
    (ux, uy), (vx, vy) = (b - a).T, (c - a).T
    starts = triangles[ux * vy < uy * vx].astype(np.int64)
    ends = np.roll(starts, -1, axis=1)
    count = len(flat)
    outer = ~np.isin(starts * count + ends, ends * count + starts, kind="table")
    path = np.full((outer.sum(), 3, 2), np.nan)
    path[:, 0] = flat[starts[outer]]
    path[:, 1] = flat[ends[outer]]
    return path.reshape(-1, 2)
