"""Haar cascades (Viola and Jones 2001) for the face and its eyes: Milborrow (2016, 4.1 to 4.4).

This is the one use of OpenCV, which is imported only when the detector is chosen.
"""

import math
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lineament.core.arrays import Float64Array, UInt8Array
from lineament.core.boxes import box_overlaps
from lineament.core.errors import LineamentError
from lineament.core.resampling import to_grey
from lineament.detection.detection import Detection, Detector

_BORDER = 0.1
_WINDOW = 24  # px: the image is reduced until the smallest face wanted is this large.
_FACE = 144  # px: the face's size while its eyes are sought.

# In fractions of the cascade's box, as measured on the MUCT and 300-W training faces.
_TIGHT_BOX = np.array([0.09, 0.24, 0.91, 1.07])
_EYE_SEARCH = ((0.05, 0.15, 0.6, 0.62), (0.4, 0.15, 0.95, 0.62))
_EYE_LEGAL = ((0.18, 0.25, 0.45, 0.47), (0.55, 0.25, 0.82, 0.47))
_EYE_OFFSETS = np.array([[0.005, 0.049], [-0.005, 0.049]])  # The eye cascades take in the brow.
_MOUTH_DROP = 0.39

_FACE_CASCADE = "frontalface_alt2"
_EYE_CASCADES = ("righteye_2splits", "lefteye_2splits")

_per_thread = threading.local()  # A cascade that two threads share gives wrong results.


def _opencv() -> Any:
    """OpenCV's packages all install into one folder, so only someone with none may add one."""
    try:
        import cv2
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cv2":
            raise LineamentError(
                'The viola-jones detector needs OpenCV. Run: pip install "lineament[viola-jones]"'
            ) from None
        raise LineamentError(
            f"The viola-jones detector needs OpenCV, and yours cannot be imported: {error}"
        ) from None
    return cv2


def _read_cascade(name: str) -> Any:
    cv2 = _opencv()
    try:
        cascade = cv2.CascadeClassifier()
        # Python reads the file, since on Windows OpenCV opens only ASCII paths.
        text = Path(cv2.data.haarcascades, f"haarcascade_{name}.xml").read_text("utf-8")
    except (AttributeError, FileNotFoundError):
        raise LineamentError(
            "The viola-jones detector needs Haar cascades, and your OpenCV has none. Do not "
            "install another OpenCV over it, which would break both: uninstall yours and then "
            "install opencv-contrib-python, or use another environment."
        ) from None
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    cascade.read(storage.getFirstTopLevelNode())
    return cascade


def _cascade(name: str) -> Any:
    if not hasattr(_per_thread, name):
        setattr(_per_thread, name, _read_cascade(name))
    return getattr(_per_thread, name)


@dataclass(frozen=True)
class ViolaJones(Detector):
    """Frontal faces only. Without `eyes`, the start shape comes from the box alone."""

    has_rough_boxes = True

    eyes: bool = True

    def __post_init__(self) -> None:
        _cascade(_FACE_CASCADE)  # So that a lack of it is told at once, and not for each image.

    def detect(self, image: UInt8Array, smallest: float) -> list[Detection]:
        grey = to_grey(image)
        return [self._detection(grey, box) for box in self.boxes(grey, smallest)]

    def boxes(self, grey: UInt8Array, smallest: float) -> Float64Array:
        """The cascade's own (k, 4) boxes, which are looser than a `Detection`'s."""
        cv2 = _opencv()
        step = max(smallest / _WINDOW, 1)
        if min(grey.shape) / step < _WINDOW / 2:
            return np.zeros((0, 4))
        small = cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        down, across = (round(side * _BORDER) for side in small.shape)
        bordered = cv2.copyMakeBorder(small, down, down, across, across, cv2.BORDER_REPLICATE)
        found = _cascade(_FACE_CASCADE).detectMultiScale(
            cv2.equalizeHist(bordered), 1.1, 3, minSize=(_WINDOW, _WINDOW)
        )
        boxes: Float64Array = (_corners(found) - (across, down, across, down)) * step - 0.5
        return boxes

    def _detection(self, grey: UInt8Array, box: Float64Array) -> Detection:
        corner = box[:2]
        side = box[2] - box[0]
        detection = Detection(tuple((np.tile(corner, 2) + side * _TIGHT_BOX).tolist()))
        eyes = find_eyes(grey, box) if self.eyes else None
        if eyes is None:
            return detection
        x, y = (eyes[1] - eyes[0]) / np.linalg.norm(eyes[1] - eyes[0])
        # From the eyes and the box (Milborrow 2016, 4.4.2): OpenCV's smile cascade does no better.
        mouth = eyes.mean(axis=0) + _MOUTH_DROP * np.array([-y, x])
        anchors = corner + side * np.vstack([eyes, mouth])
        return detection._replace(roll=math.degrees(math.atan2(y, x)), anchors=anchors)


def find_eyes(grey: UInt8Array, box: Float64Array) -> Float64Array | None:
    """Both eyes' centres as fractions of `box`: the largest found in each legal region."""
    cv2 = _opencv()
    x0, y0, x1, y1 = np.rint(box + 0.5).astype(int)
    rows = np.arange(y0, y1).clip(0, grey.shape[0] - 1)
    columns = np.arange(x0, x1).clip(0, grey.shape[1] - 1)
    interpolation = cv2.INTER_AREA if x1 - x0 > _FACE else cv2.INTER_LINEAR
    face = cv2.resize(grey[np.ix_(rows, columns)], (_FACE, _FACE), interpolation=interpolation)
    eyes = []
    for name, area, legal in zip(_EYE_CASCADES, _EYE_SEARCH, _EYE_LEGAL, strict=True):
        left, top, right, bottom = (round(fraction * _FACE) for fraction in area)
        found = _cascade(name).detectMultiScale(face[top:bottom, left:right], 1.15, 2)
        boxes = (_corners(found) + (left, top, left, top)) / _FACE
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        boxes = boxes[((centres > legal[:2]) & (centres < legal[2:])).all(axis=1)]
        if not len(boxes):
            return None
        eyes.append(boxes[np.argmax(boxes[:, 2] - boxes[:, 0])])
    if box_overlaps(eyes[0][None], eyes[1][None]) > 0.1:
        return None
    middles: Float64Array = np.reshape(eyes, (2, 2, 2)).mean(axis=1) + _EYE_OFFSETS
    return middles


def _corners(rectangles: Any) -> Float64Array:
    """x0, y0, x1, y1 from x, y, width, height, in an order that threads do not change."""
    boxes = np.array(sorted(map(tuple, rectangles)), np.float64).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes
