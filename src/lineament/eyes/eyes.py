"""What is seen of a face's two eyes."""

from dataclasses import dataclass

import numpy as np

from lineament.core.arrays import Float32Array, Float64Array
from lineament.core.raster import ellipse_outline, polygon_coverage
from lineament.schemes.masks import closed_curve, window_around

LID_POINTS = 8
OUTER = 0  # The corners' places among them.
INNER = 4
SHUT = 0.5  # The chance from which an eye counts as shut.
IRIS_MASKS = {"iris": (0, 1), "right_iris": (0,), "left_iris": (1,)}
_IS_CORNER = np.isin(np.arange(LID_POINTS), (OUTER, INNER))


@dataclass(frozen=True, eq=False)
class Eyes:
    """A face's eyes as they are seen in the image, the subject's right first. It is `Fit.eyes`.

    They do the job of MediaPipe's iris landmarks. Places and lengths are in the image's pixels.

    Attributes
    ----------
    pupils : (2, 2) ndarray
        x, y of each pupil's centre. That of a shut or hidden eye is only a guess.
    pupil_errors : (2,) ndarray
        How far each is expected to be from the true centre.
    iris_radii : (2,) ndarray
        The radius of each iris. An adult's is close to 5.9 mm, which gives a frontal photo a scale.
        It reads smaller as the head turns, by a fifth at 45°.
    shut : (2,) ndarray
        The chance, from 0 to 1, that each eye is shut: that its lids are under 3 mm apart.
    lids : (2, 8, 2) ndarray
        Around each opening: the outer corner, three points of the upper lid, the inner corner, and
        three of the lower lid.

    Examples
    --------
    >>> eyes = lineament.find("photo.jpg")[0].eyes
    >>> eyes.pupils.shape, eyes.iris_radii.round().tolist(), (eyes.shut > 0.5).tolist()
    ((2, 2), [4.0, 4.0], [False, False])
    """

    pupils: Float64Array
    pupil_errors: Float64Array
    iris_radii: Float64Array
    shut: Float64Array
    lids: Float64Array


def iris_mask(
    eyes: Eyes, part: str, size: tuple[int, int], direction: Float64Array
) -> Float32Array:
    """(height, width): the share of each pixel that shows the irises of one of `IRIS_MASKS`.

    Eyes that look in the unit `direction` have irises that are foreshortened along it. If it is
    NaN, they are round.
    """
    x, y, z = direction if np.isfinite(direction).all() else (0, 0, -1)
    mask = np.zeros(size[::-1], np.float32)
    for side in IRIS_MASKS[part]:
        if eyes.shut[side] >= SHUT:
            continue
        radii = eyes.iris_radii[side] * np.array([abs(z), 1])
        iris = ellipse_outline(eyes.pupils[side], radii, np.degrees(np.arctan2(y, x)))
        window, corner = window_around(mask, iris)
        if window.size:
            extent = window.shape[::-1]
            opening = closed_curve(eyes.lids[side], _IS_CORNER)
            seen = polygon_coverage(iris - corner, extent)
            seen *= polygon_coverage(opening - corner, extent)
            np.maximum(window, seen, out=window)
    return mask
