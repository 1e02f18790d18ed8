"""The few pixels around a face's eyes that a fit keeps, so that they can be read on first use."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lineament.core.arrays import Float32Array, Float64Array, UInt8Array
from lineament.core.jit import fast_kernel
from lineament.core.resampling import halve, kernel_ready, to_grey, warp_levels
from lineament.core.simd import flat
from lineament.schemes.scheme import Scheme

WIDTH = 48  # px, of one eye's patch.
HEIGHT = 32
APART = 60  # px between the eyes of a frontal face, at the scale of a patch.
_MOUTH_BELOW = 1.3  # At most, in distances between the eyes, unless the face is turned.
_LARGEST_STEP = 1.5  # Pixels of a window for each of a patch, beyond which sampling aliases.
_FAR = 1e8  # px


@dataclass(frozen=True, eq=False)
class EyeWindow:
    """A grey copy of the part of an image that holds both eyes.

    Places are complex numbers, x + iy, in the window's own pixels.

    Attributes:
        centres: The middles of the subject's right and left eye.
        across: The step from one pixel of a patch to the next, towards the subject's left.
        step, origin: A place in the window is at ``place * step + origin`` in the image.
    """

    pixels: UInt8Array
    centres: tuple[complex, complex]
    across: complex
    step: float
    origin: complex

    def to_image(self, side: int) -> Float64Array:
        """The 2×3 matrix from a patch to the image. The left eye's, side 1, is mirrored."""
        return self._from_patch(side, self.step, self.origin)

    def patch(self, side: int) -> Float32Array:
        """(HEIGHT, WIDTH) whole grey levels: one eye, upright, with the nose to its right."""
        return _sampled(kernel_ready(self.pixels), self._from_patch(side, 1, 0))

    def _from_patch(self, side: int, scale: float, shift: complex) -> Float64Array:
        down = self.across * 1j * scale
        along = (-self.across if side else self.across) * scale
        centre = self.centres[side] * scale + shift
        corner = centre - along * (WIDTH - 1) / 2 - down * (HEIGHT - 1) / 2
        return np.array(
            [[along.real, down.real, corner.real], [along.imag, down.imag, corner.imag]]
        )


@fast_kernel
def _sampled(pixels: UInt8Array, matrix: Float64Array) -> Float32Array:
    patch = warp_levels(pixels, matrix, WIDTH, HEIGHT)
    levels = flat(patch)
    for i in range(len(levels)):
        levels[i] = np.floor(levels[i] + np.float32(0.5))
    return patch


def cut_eyes(
    image: UInt8Array,
    points: Float64Array,
    scheme: Scheme,
    step: float = 1,
    origin: tuple[float, float] = (0, 0),
) -> EyeWindow | None:
    """The window of a face with these `points`. None if it is no face, or its eyes are outside.

    If the image was decoded at reduced size, ``points * step + origin`` is at full size.
    """
    if not scheme.is_face:
        return None
    (x0, y0), (x1, y1), (x2, y2) = _anchor_weights(scheme).dot(points).tolist()
    right = complex(x0, y0)
    left = complex(x1, y1)
    across = patch_step(right, left, complex(x2, y2))
    if not (abs(across) > 0 and abs(right) + abs(across) < _FAR):  # NaN ends here too.
        return None
    wide = (WIDTH * abs(across.real) + HEIGHT * abs(across.imag)) / 2 + 2
    high = (WIDTH * abs(across.imag) + HEIGHT * abs(across.real)) / 2 + 2
    corner_x = max(int(min(x0, x1) - wide), 0)
    corner_y = max(int(min(y0, y1) - high), 0)
    end_x = max(math.ceil(max(x0, x1) + wide), 0)
    end_y = max(math.ceil(max(y0, y1) + high), 0)
    part = image[corner_y:end_y, corner_x:end_x]
    if not part.size:
        return None
    pixels = to_grey(part.copy())
    shrink = 1
    while abs(across) > _LARGEST_STEP * shrink:
        pixels = halve(pixels)
        shrink *= 2
    first = complex(corner_x, corner_y) + (shrink - 1) / 2 * (1 + 1j)
    centres = (right - first) / shrink, (left - first) / shrink
    return EyeWindow(
        pixels, centres, across / shrink, step * shrink, first * step + complex(*origin)
    )


def patch_step(right: complex, left: complex, mouth: complex) -> complex:
    """`EyeWindow.across` for a face with these middles of its eyes and mouth.

    The eyes draw together as a face turns, and the mouth then gives the size and the roll.
    """
    between = left - right
    down = mouth - (right + left) / 2
    heading = between - 0.3j * down
    if heading == 0:
        return 0j
    return heading / abs(heading) * max(abs(between), abs(down) / _MOUTH_BELOW) / APART


@lru_cache(32)
def _anchor_weights(scheme: Scheme) -> Float64Array:
    """(3, n). An eye's middle is between its corners if it has them, since those do not blink."""
    weights = np.zeros((3, len(scheme)))
    for row, part in zip(weights, ("right_eye", "left_eye", "mouth"), strict=True):
        corners = f"{part}_outer", f"{part}_inner"
        for name in corners if part != "mouth" and scheme.has(*corners) else (part,):
            row[scheme.select(name)] = 1
        row /= row.sum()
    return weights
