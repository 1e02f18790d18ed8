"""`BoxTracker`: faces' boxes with lasting ids, and no landmarks."""

import math
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Box
from lineament.core.boxes import box_overlaps
from lineament.core.geometry import box_size
from lineament.detection.registry import DetectorChoice, get_detector
from lineament.fitting.cascade import Outcome
from lineament.images.read import ImageSource, as_pixels
from lineament.model.arguments import check_min_face, checked_logit
from lineament.model.choice import ModelChoice
from lineament.model.detect import FaceBox, detect, detector_of
from lineament.model.model import DEFAULT_MODEL
from lineament.tracking.appearance import BoxAppearanceModel
from lineament.tracking.roster import MAX_GAP, Found, Roster, check_seconds
from lineament.tracking.track import OF_BOXES, Moment

_CORNERS = np.array([[-0.5, -0.5], [0.5, 0.5]])
_NO_COVARIANCE = np.zeros((2, 2, 2))
_SAME_FACE = 0.3  # The intersection over union of its boxes in two frames.
_LEEWAY = 2.2  # How far under the threshold's logit a detection may still go on with a track.


class TrackedBox(NamedTuple):
    """Where one face is, as a `BoxTracker` gives it.

    Attributes
    ----------
    box : tuple of 4 floats
        x0, y0, x1, y1: a square from the brows to the chin. It may reach outside the frame.
    score : float
        The chance, from 0 to 1, that it is a face. It is 0 for a lost face that is being held.
    track_id : int
        The same for one face in every frame.

    Examples
    --------
    >>> box, score, track_id = lineament.BoxTracker().update("photo.jpg")[0]
    >>> round(box[2] - box[0], -1), track_id
    (90.0, 0)
    """

    box: Box
    score: float
    track_id: int


class BoxTracker:
    """Follow faces' boxes through a video, with lasting ids: for blurring and counting.

    It is to `detect` what `Tracker` is to `find`. The detector reads every frame, so a newcomer is
    seen at once, and a face need not be fit for landmarks. As in ByteTrack, a detection somewhat
    under the threshold can go on with a track, but cannot begin one.

    Parameters
    ----------
    model : Model, str or path
        A model, or what `load` takes. Only the detector that it names is used.
    min_face, threshold, detector
        See `Model.find`.
    max_faces, max_gap
        See `Tracker`.
    hold : float
        Seconds, up to `max_gap`, for which a lost face's box is still given, along its course.

    Raises
    ------
    LineamentError
        If the model cannot be loaded, or an option is out of range.

    References
    ----------
    Y. Zhang et al., "ByteTrack: Multi-Object Tracking by Associating Every Detection Box", 2022.

    Examples
    --------
    >>> tracker = lineament.BoxTracker(threshold=0.5, hold=0.3)
    >>> for frame in lineament.Video("talk.mp4"):
    ...     faces = tracker.update(frame.pixels, frame.time)
    >>> [face.track_id for face in faces]
    [0]
    """

    def __init__(
        self,
        model: ModelChoice = DEFAULT_MODEL,
        *,
        max_faces: int | None = None,
        min_face: float | None = None,
        threshold: float | None = None,
        max_gap: float = MAX_GAP,
        hold: float = 0.0,
        detector: DetectorChoice | None = None,
    ) -> None:
        check_min_face(min_face)
        check_seconds(hold=hold)
        detector = get_detector(detector_of(model) if detector is None else detector)
        logit = checked_logit(threshold)
        self._threshold = _chance(logit)
        self._detect = partial(
            detect, min_face=min_face, threshold=_chance(logit - _LEEWAY), detector=detector
        )
        self._needs_original = detector.needs_original
        self._roster = Roster(BoxAppearanceModel(_CORNERS), max_faces, max_gap, OF_BOXES)
        self._hold = hold

    @property
    def lost(self) -> list[int]:
        """The ids that were not found in the last frame, and are being kept."""
        return self._roster.lost

    def update(self, frame: ImageSource, time: float | None = None) -> list[TrackedBox]:
        """Follow the faces into the next frame.

        Parameters
        ----------
        frame, time
            See `Tracker.update`.

        Returns
        -------
        list of TrackedBox
            In the order of their `track_id`.

        Raises
        ------
        LineamentError
            If the frame cannot be read, or `time` is before the last frame's.

        Examples
        --------
        >>> tracker = lineament.BoxTracker(hold=0.3)
        >>> len(tracker.update("photo.jpg")), tracker.update(np.zeros((512, 512)))[0].score
        (1, 0.0)
        """
        now = self._roster.begin(as_pixels(frame, grey=not self._needs_original), time)
        found, others = self._continued(self._detect(now.pixels), now)
        sure = (face for face in others if face.score >= self._threshold)
        self._roster.assign(map(_as_shape, sure), now, found)
        self._roster.finish(now, found)
        return [
            TrackedBox(track.coasted(now.time), 0.0, track.number)
            if track.missed
            else TrackedBox(track.box, track.outcome.confidence, track.number)
            for track in self._roster.tracks
            if not track.missed or 0 < now.time - track.found_at <= self._hold
        ]

    def _continued(self, faces: list[FaceBox], now: Moment) -> tuple[Found, list[FaceBox]]:
        """The tracks that one face alone overlaps, and the faces whose appearance must decide."""
        tracks = [track for track in self._roster.tracks if track.is_close_by(now.time)]
        if not (tracks and faces):
            return {}, faces
        expected = np.array([track.coasted(now.time) for track in tracks])
        near = box_overlaps(expected, np.array([face.box for face in faces])) > _SAME_FACE
        alone = near & (near.sum(axis=0) == 1) & (near.sum(axis=1, keepdims=True) == 1)
        found = {}
        for row, column in np.argwhere(alone):
            face = faces[column]
            if face.score < self._threshold:  # It may be of only a part of the face.
                face = face._replace(box=_centred(tracks[row].box, face.box))
            found[tracks[row]] = _as_shape(face)
        return found, list(compress(faces, ~alone.any(axis=0)))


def _chance(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


def _centred(box: Box, on: Box) -> Box:
    x, y = (on[0] + on[2]) / 2, (on[1] + on[3]) / 2
    half = box_size(box) / 2
    return x - half, y - half, x + half, y + half


def _as_shape(face: FaceBox) -> Outcome:
    """A box is followed as a shape of two corners."""
    return Outcome(np.reshape(face.box, (2, 2)), _NO_COVARIANCE, face.score, presence=0.0)
