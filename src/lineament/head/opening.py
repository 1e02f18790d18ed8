"""How open the eyes and the mouth are."""

from typing import NamedTuple

from lineament.core.arrays import Float64Array
from lineament.core.raster import polygon_area
from lineament.schemes.scheme import Scheme

_RINGS = ("right_eye", "left_eye", "inner_lips")


class Opening(NamedTuple):
    """Each gap's height as a share of its width, seen from the front. 0 is shut."""

    right_eye: float
    left_eye: float
    mouth: float


def outlines_openings(scheme: Scheme) -> bool:
    """Whether it has a ring of points around each eye, and one inside the lips."""
    return all(len(scheme.groups.get(name, ())) >= 4 for name in _RINGS)


def opening_of(frontal: Float64Array, scheme: Scheme) -> Opening:
    return Opening(*(_gap(frontal.take(scheme.groups[name], axis=0)) for name in _RINGS))


def _gap(ring: Float64Array) -> float:
    """From the area, which all the points share in: a lens is 1.5 times as high as its mean."""
    xs: list[float] = ring[:, 0].tolist()
    return 1.5 * polygon_area(ring) / ((max(xs) - min(xs)) ** 2 + 1e-12)
