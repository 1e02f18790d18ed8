"""What a face detector is, and what it reports."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from lineament.core.arrays import Box, Float64Array, UInt8Array
from lineament.core.geometry import box_size, degrees_of, scale_of, transform

CERTAIN = 7.5  # The logit from which a detection needs no second opinion.


class Detection(NamedTuple):
    """One proposed face.

    Attributes:
        box: The centre and size of the box from brows to chin, were the face upright.
        logit: The log odds that it is a face. Infinite if the detector does not say.
        roll: Degrees, clockwise on screen.
        anchors: (3, 2), the centres of the right eye, the left eye and the mouth.
        yaw_scores: The probabilities of looking to the image's left, ahead, and to its right.
    """

    box: Box
    logit: float = math.inf
    roll: float = 0.0
    anchors: Float64Array | None = None
    yaw_scores: Float64Array | None = None

    @property
    def is_certain(self) -> bool:
        return self.logit >= CERTAIN

    def moved(self, matrix: Float64Array) -> "Detection":
        """The same face after a similarity transform of its image."""
        x, y = transform(matrix, np.reshape(self.box, (2, 2))).mean(axis=0)
        half = scale_of(matrix) * box_size(self.box) / 2
        return self._replace(
            box=(x - half, y - half, x + half, y + half),
            roll=self.roll + degrees_of(matrix),
            anchors=None if self.anchors is None else transform(matrix, self.anchors),
        )


class Detector(ABC):
    """Proposes faces. Its attributes tell the finder how to treat it.

    Attributes:
        needs_original: It is given the image in colour and at full size, not grey and reduced.
        scans_repeatedly: It is cheap enough to scan an image at several resolutions.
        finds_only_faces: Otherwise a tracker follows a box only if the fit on it is good.
        has_rough_boxes: Then a search starts from a detection's anchors, if it has any.
    """

    needs_original: ClassVar[bool] = False
    scans_repeatedly: ClassVar[bool] = False
    finds_only_faces: ClassVar[bool] = True
    has_rough_boxes: ClassVar[bool] = False

    @abstractmethod
    def detect(self, image: UInt8Array, smallest: float) -> list[Detection]:
        """The faces of `smallest` pixels or more in a grey, RGB or RGBA image."""

    def detect_small(self, image: UInt8Array, smallest: float) -> list[Detection]:
        """The same, for when those over five times as large have been sought already."""
        return self.detect(image, smallest)
