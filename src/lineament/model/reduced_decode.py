"""How large to decode a JPEG: no larger than what is found in it needs."""

from collections.abc import Sequence

from lineament.core.geometry import size_of
from lineament.core.memory import keep_freed_memory
from lineament.fitting.cascade import Outcome
from lineament.images.read import ImageSource, Reduced, read_reduced
from lineament.model.face_scanner import SCANS

_SMALLEST_KEEPS = 80  # px. A second decoding costs as much as the first, so the first is generous.
_MOST_DEFAULT_STEP = 2  # The default scans are for faces of 19 px or more, and need 10 of those.


def first_decoding(image: ImageSource, min_face: float | None) -> Reduced:
    """Large enough for the finest scan that `min_face` calls for."""
    keep_freed_memory()
    if min_face is None:
        return read_reduced(image, _SMALLEST_KEEPS / SCANS[0], _MOST_DEFAULT_STEP)
    return read_reduced(image, _SMALLEST_KEEPS / min(min_face, SCANS[0]))


def larger_side(decoded: Reduced, found: Sequence[Outcome], finest: float) -> float | None:
    """The longer side at which all that was found has `finest` pixels. None if this one will do."""
    if decoded.step == 1:
        return None
    smallest = min((size_of(outcome.points) for outcome in found), default=finest)
    if smallest >= finest:
        return None
    return float(max(decoded.pixels.shape) * 1.1 * finest / max(smallest, 1))
