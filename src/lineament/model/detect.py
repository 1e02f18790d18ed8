"""`detect`: where the faces are, with no landmarks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Box, UInt8Array
from lineament.core.boxes import KeptBoxes
from lineament.core.errors import LineamentError
from lineament.detection.detection import Detection
from lineament.detection.registry import DetectorChoice, get_detector
from lineament.images.read import ImageSource, Reduced, as_pixels
from lineament.model.arguments import check_max_faces, check_min_face, checked_logit
from lineament.model.choice import ModelChoice, chosen
from lineament.model.face_scanner import FaceScanner, Found
from lineament.model.model import load
from lineament.model.reduced_decode import first_decoding

_SAME_FACE = 0.3  # Intersection over union. Boxes are rougher than fits.


class FaceBox(NamedTuple):
    """Where one face is, as `detect` gives it.

    Attributes
    ----------
    box : tuple of 4 floats
        x0, y0, x1, y1: a square from the brows to the chin. It may reach outside the image.
    score : float
        The chance, from 0 to 1, that it is a face.

    Examples
    --------
    >>> box, score = lineament.detect("photo.jpg")[0]
    >>> round(box[2] - box[0], -1), round(score, 2)
    (90.0, 1.0)
    """

    box: Box
    score: float


@dataclass
class _BoxFinder(FaceScanner[Detection]):
    def _faces(
        self, pixels: UInt8Array, detections: list[Detection], earlier: list[Found[Detection]]
    ) -> list[Found[Detection]]:
        faces = list(earlier)
        kept = KeptBoxes((np.reshape(face.box, (2, 2)) for face in earlier), _SAME_FACE)
        for detection in sorted(detections, key=lambda one: -one.logit):
            corners = np.reshape(detection.box, (2, 2))
            if not kept.overlapping(corners):
                faces.append(Found(detection, detection.box, detection.logit))
                kept.add(corners)
        return self._most_prominent(faces, len(earlier), pixels)


def detector_of(model: ModelChoice) -> str:
    """The name of the detector that gives a model's boxes."""
    model = chosen(model)
    if not model.scheme.is_face:
        raise LineamentError(f"only faces have boxes alone, and {model.name} is not of faces")
    return model.detector


def detect(
    image: ImageSource,
    min_face: float | None = None,
    *,
    threshold: float | None = None,
    max_faces: int | None = None,
    any_rotation: bool = False,
    detector: DetectorChoice | None = None,
) -> list[FaceBox]:
    """Find every face's box, and no landmarks: for blurring and counting.

    It does the job of dlib's and MediaPipe's face detectors. `find` keeps a few more faces, for
    which its landmarks vouch.

    Parameters
    ----------
    image : path, bytes, PIL image or ndarray
        See `read_image`.
    min_face, threshold, max_faces, any_rotation
        See `Model.find`.
    detector : str or callable, optional
        As for `Model.find`. By default it is the default model's; `Model.detector` names another's.

    Returns
    -------
    list of FaceBox
        The largest first. It is empty if there is no face.

    Raises
    ------
    ImageError
        If the image cannot be read, or is over a limit.
    LineamentError
        If an option is out of range.

    Examples
    --------
    >>> len(lineament.detect("photo.jpg"))
    1
    """
    check_min_face(min_face)
    check_max_faces(max_faces)
    finder = _BoxFinder(
        detector=get_detector(load().detector if detector is None else detector),
        min_face=min_face,
        max_faces=max_faces,
        any_rotation=any_rotation,
        least_logit=checked_logit(threshold),
    )
    if finder.needs_original:
        decoded = Reduced(as_pixels(image, grey=False))
    else:
        decoded = first_decoding(image, min_face)
    boxes = []
    for face in finder.search(decoded.pixels, decoded.step):
        corners = np.reshape(face.box, (2, 2)) * decoded.step + decoded.origin
        x0, y0, x1, y1 = corners.ravel().tolist()
        boxes.append(FaceBox((x0, y0, x1, y1), 1 / (1 + math.exp(-face.logit))))
    return boxes
