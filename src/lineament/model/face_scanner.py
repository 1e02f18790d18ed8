"""Which scans a search for faces makes, and at what resolutions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Generic, TypeVar

import numpy as np

from lineament.core.arrays import Box, UInt8Array
from lineament.core.boxes import KeptBoxes, share_in_image, shares_of_smaller
from lineament.core.errors import ImageError
from lineament.core.geometry import box_size, similarity
from lineament.core.resampling import to_grey
from lineament.detection.detection import CERTAIN, Detection, Detector

MOST_FACES = 20_000
# Whether a hard face is detected depends on the resolution. So every search makes the same scans,
# for faces of these shares of the image, and a lower `min_face` only goes further down the list.
SCANS = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002, 0.0001)
# With no `min_face`, scans go on until one is for faces of at most CLEAR_FACE pixels. Whatever they
# show is kept, down to _USEFUL_FACE pixels, under which landmarks are of little use.
CLEAR_FACE = 48
_USEFUL_FACE = 32
# A scan sees its smallest faces poorly. If it finds a CROWD under BARELY_SEEN times their size,
# there are likely to be more, so one more scan is made.
BARELY_SEEN = 2.2
CROWD = 3
# A face is often detected again off its centre or at another size. A doubtful face is taken for
# such an echo if it and a surer or earlier one have this share of the smaller box in common.
ECHO = 0.45
_FULL_RESOLUTION = 11  # px. A scan for faces this small reads every pixel.
_SIZE_SLACK = 0.7  # A detection's size is rough, so those somewhat under `min_face` are kept.

Face = TypeVar("Face")


@dataclass(slots=True)
class Found(Generic[Face]):
    """A face, with its box and the log odds that it is one."""

    face: Face
    box: Box
    logit: float


@dataclass
class FaceScanner(ABC, Generic[Face]):
    """A detector, and the options of `Model.find`. A subclass says what a detection becomes."""

    leeway: ClassVar[float] = 0.0  # How far under `least_logit` a detection is still considered.

    detector: Detector
    min_face: float | None
    max_faces: int | None
    any_rotation: bool
    least_logit: float

    @property
    def needs_original(self) -> bool:
        return self.detector.needs_original

    def search(self, pixels: UInt8Array, step: int = 1) -> list[Face]:
        """The faces in an image that was reduced by `step`, the most prominent first."""
        # A fit can show a face to be far smaller than its detection was.
        least = _SIZE_SLACK * (self.min_face or 0) * max(pixels.shape[:2])
        return [one.face for one in self._scanned(pixels, step) if box_size(one.box) >= least]

    def _scanned(self, pixels: UInt8Array, step: int) -> list[Found[Face]]:
        if not self.needs_original:
            pixels = to_grey(pixels)
        side = max(pixels.shape[:2])
        reach = self.min_face or min(SCANS[0], CLEAR_FACE / (side * step))
        smallest = side * (self.min_face or min(SCANS[0], _USEFUL_FACE / (side * step)))
        if not self.detector.scans_repeatedly:
            return self._faces(pixels, self._propose(pixels, reach * side), [])
        detections = self._propose(pixels, SCANS[0] * side)
        wanted = _large_enough(detections, smallest)
        faces = self._faces(pixels, wanted, [])
        # A lower `min_face` must make this scan too, so no face may have been left out by size.
        if not faces and len(wanted) == len(detections):
            # It costs a quarter as much, and sees a hard face at other sizes.
            detections = self._propose(pixels, 2 * SCANS[0] * side)
            faces = self._faces(pixels, _large_enough(detections, smallest), [])
        too_small: list[Box] = []
        for last, share in pairwise(SCANS):
            if last * side <= _FULL_RESOLUTION or self._has_enough(faces, pixels):
                break
            if last <= reach and not _are_a_small_crowd(faces, last * side, smallest):
                break
            # What one scan left out by size, a lower `min_face` takes from that scan. So no later
            # scan may bring it in.
            too_small += [one.box for one in detections if not _is_large_enough(one, smallest)]
            detections = self._propose(pixels, share * side, only_small=True)
            wanted = clear_of(too_small, _large_enough(detections, smallest))
            faces = self._faces(pixels, wanted, faces)
        return faces

    @abstractmethod
    def _faces(
        self, pixels: UInt8Array, detections: list[Detection], earlier: list[Found[Face]]
    ) -> list[Found[Face]]:
        """The `earlier` faces, and those of the detections that are new."""

    def _has_enough(self, faces: list[Found[Face]], pixels: UInt8Array) -> bool:
        if self.max_faces is None or len(faces) < self.max_faces:
            return False
        return sum(_is_in_picture(face.box, pixels) for face in faces) >= self.max_faces

    def _most_prominent(
        self, faces: list[Found[Face]], earlier: int, pixels: UInt8Array
    ) -> list[Found[Face]]:
        """The first `earlier` of the faces are from the scans before."""
        if len(faces) > 1:
            faces = _without_echoes(faces[:earlier], faces[earlier:])
            faces.sort(key=lambda face: prominence(face.box, pixels), reverse=True)
        return faces[: self.max_faces]

    def _propose(
        self, pixels: UInt8Array, smallest: float, *, only_small: bool = False
    ) -> list[Detection]:
        """With `any_rotation`, one face may be among them twice."""
        detect = self.detector.detect_small if only_small else self.detector.detect
        detections = detect(pixels, smallest)
        if self.any_rotation:
            right = pixels.shape[1] - 1
            bottom = pixels.shape[0] - 1
            for turns, origin in enumerate([(right, 0), (right, bottom), (0, bottom)], start=1):
                turned = np.ascontiguousarray(np.rot90(pixels, turns))
                back = similarity(1, 90 * turns, *origin)
                detections += [one.moved(back) for one in detect(turned, smallest)]
        detections = [one for one in detections if one.logit + self.leeway >= self.least_logit]
        if len(detections) > MOST_FACES:
            raise ImageError(
                f"the image has over the limit of {MOST_FACES:,} faces: raise min_face"
            )
        return detections


def prominence(box: Box, pixels: UInt8Array) -> tuple[bool, float]:
    """Larger faces rank higher, but a bystander who is mostly out of the picture ranks last."""
    return _is_in_picture(box, pixels), box_size(box)


def _is_in_picture(box: Box, pixels: UInt8Array) -> bool:
    return share_in_image(box, pixels.shape[1], pixels.shape[0]) >= 0.5


def _large_enough(detections: list[Detection], smallest: float) -> list[Detection]:
    return [one for one in detections if _is_large_enough(one, smallest)]


def _is_large_enough(detection: Detection, smallest: float) -> bool:
    return box_size(detection.box) >= _SIZE_SLACK * smallest


def clear_of(boxes: list[Box], detections: list[Detection]) -> list[Detection]:
    """Those that are on none of the boxes' faces."""
    kept = KeptBoxes(np.reshape(box, (2, 2)) for box in boxes)
    return [one for one in detections if not kept.overlapping(np.reshape(one.box, (2, 2)))]


def _are_a_small_crowd(faces: list[Found[Face]], scanned: float, smallest: float) -> bool:
    limit = BARELY_SEEN * scanned
    return smallest < limit and sum(box_size(face.box) < limit for face in faces) >= CROWD


def _without_echoes(earlier: list[Found[Face]], new: list[Found[Face]]) -> list[Found[Face]]:
    """All the earlier faces stay, so that one more scan never loses a face."""
    kept = list(earlier)
    boxes = np.array([face.box for face in earlier + new])
    for face in sorted(new, key=lambda face: -face.logit):
        count = len(kept)
        boxes[count] = face.box
        if face.logit < CERTAIN:
            shares = shares_of_smaller(boxes[count : count + 1], boxes[:count])
            if (shares > ECHO).any():
                continue
        kept.append(face)
    return kept
