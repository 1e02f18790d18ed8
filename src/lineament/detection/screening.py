"""Which detections, once landmarked, count as faces."""

from collections.abc import Iterable

import numpy as np

from lineament.cascade import Outcome
from lineament.detection.detections import Detection
from lineament.geometry import bounding_box, box_overlaps, box_size

# Tuned for 97.5% precision on the WIDER FACE tuning photos.
_LEAST_ODDS = 5.5
# A model that has seen only studio faces doubts others, so it cannot overrule a sure detector.
_LEAST_PRESENCE = -2.0


def largest_first(detections: Iterable[Detection]) -> list[Detection]:
    return sorted(detections, key=lambda detection: -box_size(detection.box))


def is_face(detection: Detection, outcome: Outcome) -> bool:
    """The detector and the fit are two witnesses."""
    return detection.odds + max(outcome.presence, _LEAST_PRESENCE) > _LEAST_ODDS


def distinct(found: list[Outcome], new: Outcome) -> list[Outcome]:
    """`found` with `new`, keeping only the surer of two fits on one face."""
    if not found:
        return [new]
    boxes = np.array([bounding_box(outcome.points) for outcome in (new, *found)])
    same = box_overlaps(boxes[:1], boxes[1:])[0] > 0.45
    if any(
        old.confidence >= new.confidence for old, clash in zip(found, same, strict=True) if clash
    ):
        return found
    return [*(old for old, clash in zip(found, same, strict=True) if not clash), new]
