"""The fitted head as a surface in the image."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lineament.core.arrays import Array, Float64Array, Int32Array
from lineament.core.errors import LineamentError
from lineament.core.files import write_atomically
from lineament.core.jit import kernel
from lineament.head.fit import Head
from lineament.head.model import EYEBALL_VERTICES, head_model


@dataclass(frozen=True, eq=False)
class Mesh:
    """A face's surface, from the forehead to under the chin, with eyeballs. It is `Fit.mesh`.

    It does the job of MediaPipe's face mesh. Every face has the same vertices in the same order.

    Attributes
    ----------
    vertices : (m, 3) ndarray
        x and y in the image's pixels, and depth in the same unit. Depth is 0 at the centres of the
        eyeballs, and grows away from the camera.
    triangles : (t, 3) ndarray of int
        0-based numbers of vertices, counter-clockwise as seen from outside.
    image_size : tuple of 2 ints or None
        The width and height of the image, which an OBJ file needs to use it as a texture.

    Examples
    --------
    >>> mesh = lineament.find("photo.jpg")[0].mesh
    >>> mesh.vertices.shape[1], mesh.triangles.shape[1], 500 < len(mesh.vertices) < 1000
    (3, 3, True)
    """

    vertices: Float64Array
    triangles: Int32Array
    image_size: tuple[int, int] | None = None

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices)} vertices, {len(self.triangles)} triangles)"

    def depth_at(self, points: ArrayLike) -> Float64Array:
        """The depth of the nearest surface at some places in the image.

        Parameters
        ----------
        points : (..., 2) array_like
            x, y in pixels.

        Returns
        -------
        (...) ndarray
            Infinite where the mesh is not. Whatever is deeper is hidden by the face.

        Raises
        ------
        LineamentError
            If the points are not pairs, or the triangles are not of these vertices.

        Examples
        --------
        >>> (face,) = lineament.find("photo.jpg")
        >>> nose, corner = face.mesh.depth_at([face["nose_tip"], (0, 0)])
        >>> bool(nose < 0), float(corner)
        (True, inf)
        """
        places = np.array(points, np.float64, order="C")
        if places.shape[-1:] != (2,):
            raise LineamentError(f"expected points of shape (..., 2), got {places.shape}")
        try:
            corners = np.asarray(self.vertices, np.float64)[self.triangles].reshape(-1, 3, 3)
        except (IndexError, ValueError):
            raise LineamentError("the mesh's triangles are not of its (m, 3) vertices") from None
        depths = _nearest(np.ascontiguousarray(corners), places.reshape(-1, 2))
        return depths.reshape(places.shape[:-1])

    def to_obj(self) -> str:
        """The text of a Wavefront OBJ file, with y up and z towards the camera, as is usual there.

        Its unit is the pixel, and its texture coordinates are each vertex's place in the image.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].mesh.to_obj()[:2]
        'v '
        """
        text = _lines("v %.3f %.3f %.3f", self.vertices * (1, -1, -1))
        corners = self.triangles + 1
        if self.image_size is None:
            return text + _lines("f %d %d %d", corners)
        shares = (self.vertices[:, :2] + 0.5) / self.image_size
        shares[:, 1] = 1 - shares[:, 1]
        text += _lines("vt %.6f %.6f", shares)
        return text + _lines("f %d/%d %d/%d %d/%d", corners.repeat(2, axis=1))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_obj` to a file.

        Parameters
        ----------
        path : path
            It must end in .obj.

        Raises
        ------
        LineamentError
            If it has another ending, or cannot be written.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].mesh.save("face.obj")
        """
        if Path(path).suffix.lower() != ".obj":
            raise LineamentError(f"cannot write {path}: a mesh's file must end in .obj")
        write_atomically(Path(path), self.to_obj().encode())


def _lines(form: str, rows: Array) -> str:
    """Formatted all at once, which is several times as fast as line by line."""
    return (form + "\n") * len(rows) % tuple(rows.ravel().tolist())


def mesh_of(head: Head, image_size: tuple[int, int] | None, sight: Float64Array | None) -> Mesh:
    """The eyeballs look along `sight`, a unit vector in the head's axes, if that is known."""
    own = head.own_vertices()
    if sight is not None and not math.isnan(sight[0]):
        balls = own[-2 * EYEBALL_VERTICES :].reshape(2, -1, 3)
        centres = head.own_eyeballs()[:, None]
        balls[:] = (balls - centres) @ _from_ahead(*sight.tolist()) + centres
    return Mesh(head.project(own), head_model().triangles, image_size)


def _from_ahead(x: float, y: float, z: float) -> Float64Array:
    """The least rotation, for row vectors, that takes (0, 0, -1) to this unit vector."""
    bend = 1 / max(1 - z, 1e-6)
    return np.array(
        [[1 - x * x * bend, -x * y * bend, x], [-x * y * bend, 1 - y * y * bend, y], [-x, -y, -z]]
    )


@kernel
def _nearest(corners: Float64Array, places: Float64Array) -> Float64Array:
    """For each of (n, 2) places, the least depth of the (t, 3, 3) triangles that cover it."""
    depths = np.empty(len(places))
    for i in range(len(places)):
        depths[i] = math.inf
    for t in range(len(corners)):
        ux = corners[t, 1, 0] - corners[t, 0, 0]
        uy = corners[t, 1, 1] - corners[t, 0, 1]
        vx = corners[t, 2, 0] - corners[t, 0, 0]
        vy = corners[t, 2, 1] - corners[t, 0, 1]
        per_area = 1 / (ux * vy - uy * vx)
        for i in range(len(places)):
            x = places[i, 0] - corners[t, 0, 0]
            y = places[i, 1] - corners[t, 0, 1]
            u = (x * vy - y * vx) * per_area
            v = (y * ux - x * uy) * per_area
            if u > -1e-9 and v > -1e-9 and u + v < 1 + 1e-9:
                depth = (1 - u - v) * corners[t, 0, 2] + u * corners[t, 1, 2] + v * corners[t, 2, 2]
                depths[i] = min(depths[i], depth)
    return depths
