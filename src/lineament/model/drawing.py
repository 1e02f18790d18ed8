"""Overlays of fits on their images."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Protocol, cast

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lineament.core.arrays import Box, Float64Array, UInt8Array
from lineament.core.geometry import box_size
from lineament.core.raster import draw_dots, draw_lines, ellipse_outline, to_rgb
from lineament.eyes.eyes import SHUT, Eyes
from lineament.eyes.gaze import Gaze
from lineament.fitting.calibration import CHI_SQUARE_90, CONFIDENT
from lineament.head.mesh import Mesh
from lineament.images.read import ImageSource, read_image
from lineament.model.fit import Fit

_LINE = (70, 220, 110)
_POINT = (255, 235, 60)
_ELLIPSE = (80, 190, 255)
_DOUBTFUL = (255, 80, 70)
_HIDDEN = (215, 120, 255)
_MESH = (255, 255, 255)
_GAZE = (0, 255, 255)
_SIGHT = 120  # The length of a line of gaze, where a face is 150 across.
_CROSS = np.array([[(-1, -1), (1, 1)], [(-1, 1), (1, -1)]])
_TALLEST_TEXT = 400  # px
_FEW_POINTS = 20  # A small object with fewer has room for dots that show in the whole picture.


class Boxed(Protocol):
    @property
    def box(self) -> Box: ...


def draw(
    image: ImageSource,
    fits: Boxed | Iterable[Boxed],
    *,
    ellipses: bool = False,
    mesh: bool = False,
    eyes: bool = False,
) -> UInt8Array:
    """Draw fits on a copy of their image.

    Points are yellow, and the scheme's outline is green, or red for a fit of low confidence. A
    point whose `visibility` is under 0.5 is a violet cross. A `track_id` is written above.

    Parameters
    ----------
    image : path, bytes, PIL image or array
        The image that the fits were found in. It is not changed.
    fits : Fit or iterable of Fit
        What to draw. The boxes of `detect` and `BoxTracker` will do too.
    ellipses : bool
        Whether to draw, in blue, the ellipse that holds each true point with a chance of 90%.
    mesh : bool
        Whether to draw, in white, the triangles of a face's `mesh` that face the camera.
    eyes : bool
        Whether to draw a face's irises and a line along its `gaze`. A shut eye's lids are red.

    Returns
    -------
    overlay : (h, w, 3) array of uint8
        RGB, upright and at full size.

    Raises
    ------
    ImageError
        If the image cannot be read.

    Examples
    --------
    >>> overlay = lineament.draw("photo.jpg", lineament.find("photo.jpg"), ellipses=True)
    >>> overlay.shape
    (512, 512, 3)
    """
    canvas = to_rgb(read_image(image))
    for fit in cast(Iterable[Boxed], [fits] if hasattr(fits, "box") else fits):
        x0, y0, x1, y1 = fit.box
        unit = max(box_size(fit.box) / 150, 0.5)
        if isinstance(fit, Fit):
            if mesh and fit.mesh is not None:
                _draw_mesh(canvas, fit.mesh, unit)
            _draw_points(canvas, fit, unit, ellipses)
            if eyes and fit.eyes is not None:
                _draw_eyes(canvas, fit.eyes, fit.gaze, unit)
        else:
            corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)])
            draw_lines(canvas, [corners], _LINE, max(2 * unit, 1))
        if (track_id := getattr(fit, "track_id", None)) is not None:
            label = _lettering(str(track_id), min(round(30 * unit), _TALLEST_TEXT))
            _stamp(canvas, label, round(x0), round(y0 - 6 * unit))
    return canvas


def _draw_points(canvas: UInt8Array, fit: Fit, unit: float, ellipses: bool) -> None:
    present = ~np.isnan(fit.points[:, 0])
    thickness = max(unit * 0.7, 1)
    lines = [fit.points[[i for i in line if present[i]]] for line in fit.scheme.outline]
    draw_lines(canvas, lines, _LINE if fit.confidence >= CONFIDENT else _DOUBTFUL, thickness)
    if ellipses:
        rings = _ellipses(fit.points[present], fit.covariance[present])
        draw_lines(canvas, rings, _ELLIPSE, thickness)
    hidden = present & (fit.visibility < 0.5)
    radius = unit + 0.5
    if len(fit) < _FEW_POINTS and not fit.scheme.is_face:
        radius = max(radius, min(max(canvas.shape) / 256, box_size(fit.box) / 8))
    draw_dots(canvas, fit.points[~hidden], _POINT, radius)
    crosses = fit.points[hidden, None, None] + 1.2 * radius * _CROSS
    draw_lines(canvas, crosses.reshape(-1, 2, 2), _HIDDEN, thickness)


def _draw_mesh(canvas: UInt8Array, mesh: Mesh, unit: float) -> None:
    corners = mesh.vertices[mesh.triangles, :2]
    # With y down, corners that go round counter-clockwise have a negative determinant.
    facing = corners[np.linalg.det(corners[:, 1:] - corners[:, :1]) < 0]
    draw_lines(canvas, facing[:, [0, 1, 2, 0]], _MESH, 0.15 * unit)


def _draw_eyes(canvas: UInt8Array, eyes: Eyes, gaze: Gaze | None, unit: float) -> None:
    yaw, pitch = np.radians(gaze or (np.nan, np.nan))
    sight = _SIGHT * unit * np.array([np.sin(yaw), -np.cos(yaw) * np.sin(pitch)])
    thickness = max(unit * 0.7, 1)
    for side, pupil in enumerate(eyes.pupils):
        if eyes.shut[side] >= SHUT:
            lids = np.vstack([eyes.lids[side], eyes.lids[side, 0]])
            draw_lines(canvas, [lids], _DOUBTFUL, 3 * thickness)
        else:
            iris = ellipse_outline(pupil, [eyes.iris_radii[side]] * 2, 0)
            draw_lines(canvas, [iris, np.array([pupil, pupil + sight])], _GAZE, thickness)


def _ellipses(points: Float64Array, covariance: Float64Array) -> Float64Array:
    variances, axes = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 25)
    radii = np.sqrt(CHI_SQUARE_90 * variances.clip(0))
    rings = np.c_[np.cos(angles), np.sin(angles)] * radii[:, None]
    outlines: Float64Array = points[:, None] + rings @ axes.swapaxes(1, 2)
    return outlines


@lru_cache(256)
def _lettering(text: str, size: int) -> Image.Image:
    """The text in white on black, cut to its ink."""
    font = ImageFont.load_default(size)
    left, top, right, bottom = map(round, font.getbbox(text))
    ink = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(ink).text((-left, -top), text, 255, font)
    return ink


def _stamp(canvas: UInt8Array, ink: Image.Image, left: int, bottom: int) -> None:
    """Moved into the canvas, if it would lie outside."""
    left = max(min(left, canvas.shape[1] - ink.width), 0)
    top = max(min(bottom, len(canvas)) - ink.height, 0)
    window = canvas[top : top + ink.height, left : left + ink.width]
    patch = Image.fromarray(window)
    patch.paste(_POINT, (0, 0, *ink.size), ink)
    window[:] = np.asarray(patch)
