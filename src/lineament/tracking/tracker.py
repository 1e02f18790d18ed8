"""`Tracker`: landmarks with steady points and lasting ids, frame after frame."""

import math

from lineament.core.arrays import Float64Array
from lineament.core.boxes import KeptBoxes
from lineament.core.geometry import box_size, size_of
from lineament.detection.registry import DetectorChoice
from lineament.eyes.window import cut_eyes
from lineament.fitting.calibration import CONFIDENT
from lineament.fitting.cascade import Outcome
from lineament.fitting.ensemble import averaged
from lineament.fitting.following import GROWTH, PRESENT
from lineament.images.read import ImageSource, as_pixels
from lineament.model.arguments import check_effort
from lineament.model.choice import ModelChoice, chosen
from lineament.model.fit import Fit
from lineament.model.model import DEFAULT_MODEL
from lineament.tracking.appearance import AppearanceModel
from lineament.tracking.mirroring import MirrorCorrection
from lineament.tracking.roster import MAX_GAP, Found, Roster, check_seconds
from lineament.tracking.smoothing import Smoother, neighbours_in
from lineament.tracking.track import BRIEF, OF_FITS, Moment, Track

_EAGER_FRAMES = 3  # A lost object is sought in each of these frames,
_SEEK_EVERY = 0.1  # and then for a while after this many seconds.
_LEARN_EVERY = (0.125, 0.5)  # The fewest and the most seconds between lessons on a head's shape.


class Tracker:
    """Follow objects through a video, with steady points and lasting ids.

    As in MediaPipe's video mode, each object is fitted from its last place, and the detector runs
    only now and then. A tracker serves one video, on one thread.

    Parameters
    ----------
    model : Model, str or path
        A model, or what `load` takes.
    smoothing : bool
        Steady the points with Kalman filters, learn the shape of each person's head and the bias of
        their fit, and carry a Bayesian ASM's prior between frames. Without it, each frame is
        measured on its own.
    max_faces : int, optional
        Follow only this many, the largest when they are first seen. By default all are followed,
        or 1 if the model `seeks_one`.
    min_face, threshold, detector, effort
        See `Model.find`.
    detect_every : float
        Seconds between looks for newcomers. A loss or a cut brings one at once.
    max_gap : float
        Seconds for which a lost object's id is kept for it, also over a cutaway.

    Raises
    ------
    LineamentError
        If the model cannot be loaded, or an option is out of range.

    Examples
    --------
    >>> tracker = lineament.Tracker()
    >>> for frame in lineament.Video("talk.mp4"):
    ...     faces = tracker.update(frame.pixels, frame.time)
    >>> [face.track_id for face in faces]
    [0]
    """

    def __init__(
        self,
        model: ModelChoice = DEFAULT_MODEL,
        *,
        smoothing: bool = True,
        max_faces: int | None = None,
        min_face: float | None = None,
        threshold: float | None = None,
        detect_every: float = 1.0,
        max_gap: float = MAX_GAP,
        detector: DetectorChoice | None = None,
        effort: int = 1,
    ) -> None:
        check_seconds(detect_every=detect_every)
        check_effort(effort)
        self.model = chosen(model)
        sought = None  # The search must see past those that are being followed.
        if self.model.seeks_one and detector is None:
            max_faces = sought = 1 if max_faces is None else max_faces
        self._finder = self.model.finder(
            min_face, threshold=threshold, max_faces=sought, detector=detector
        )
        self._roster = Roster(AppearanceModel(self.model.cascade.mean), max_faces, max_gap, OF_FITS)
        self._smoothing = smoothing
        self._detect_every = detect_every
        self._effort = effort
        self._neighbours = neighbours_in(self.model.cascade.mean)
        self._detected_at = -math.inf
        scheme = self.model.scheme
        can_mirror = scheme.is_face and scheme.mirror_pairs and self.model.multiview is None
        # With more effort, every frame is mirrored anyway.
        self._mirror = self.model.submodels.pair(0)[1] if can_mirror and effort == 1 else None

    @property
    def lost(self) -> list[int]:
        """The ids that were not found in the last frame, and are being kept."""
        return self._roster.lost

    def update(self, frame: ImageSource, time: float | None = None) -> list[Fit]:
        """Follow the objects into the next frame.

        Parameters
        ----------
        frame : path, bytes, PIL image or ndarray
            See `read_image`.
        time : float, optional
            The frame's timestamp in seconds. Without it, frames are 1/30 s apart.

        Returns
        -------
        list of Fit
            In the order of their `track_id`.

        Raises
        ------
        LineamentError
            If the frame cannot be read, or `time` is before the last frame's.

        Examples
        --------
        >>> tracker = lineament.Tracker()
        >>> len(tracker.update("photo.jpg")), tracker.update(np.zeros((512, 512))), tracker.lost
        (1, [], [0])
        """
        now = self._roster.begin(as_pixels(frame, grey=not self._finder.needs_original), time)
        found = self._follow(now)
        if len(found) > 1:
            self._drop_hidden(now, found)
        if now.is_cut or self._must_detect(found, now.time):
            self._detect(now, found)
        if self._effort > 1:
            found = {track: self._averaged(outcome, now) for track, outcome in found.items()}
        return [self._fit_of(track, now) for track in self._roster.finish(now, found)]

    def _follow(self, now: Moment) -> Found:
        found: Found = {}
        for track in self._roster.tracks:
            if track.missed:
                continue
            belief = track.outcome.belief if self._smoothing and not now.is_cut else None
            outcome = self.model.submodels.follow(now.pixels, track.expected(now.time), belief)
            growth = size_of(outcome.points) / box_size(track.box)
            # The size of an object whose limbs move says little.
            if not (_holds(outcome) and (self.model.is_loose or GROWTH[0] < growth < GROWTH[1])):
                continue
            if now.is_cut and not self._is_best_match(track, outcome, now):
                continue
            track.needs_reidentifying = False
            found[track] = outcome
        return found

    def _is_best_match(self, track: Track, outcome: Outcome, now: Moment) -> bool:
        """After a cut, someone from an earlier shot may be back in its place."""
        mismatch = self._roster.mismatch(track, outcome, now)
        lost = (other for other in self._roster.tracks if other.missed)
        rivals = (self._roster.mismatch(other, outcome, now) for other in lost)
        return mismatch < min(rivals, default=math.inf)

    def _drop_hidden(self, now: Moment, found: Found) -> None:
        """When objects cross, the hidden one's fit slides onto the one in front."""
        tracks = list(found)
        kept = KeptBoxes()
        for track, outcome in list(found.items()):
            for rival in (tracks[index] for index in kept.overlapping(outcome.points)):
                if rival in found and track in found:
                    worse = max(rival, track, key=lambda t: self._roster.mismatch(t, found[t], now))
                    del found[worse]
            kept.add(outcome.points)

    def _must_detect(self, found: Found, time: float) -> bool:
        waited = time - self._detected_at
        for track in self._roster.tracks:
            is_sought = waited >= _SEEK_EVERY and time - track.found_at <= BRIEF
            if track not in found and (track.missed < _EAGER_FRAMES or is_sought):
                return True
        return not found or (len(found) < self._roster.most and waited >= self._detect_every)

    def _detect(self, now: Moment, found: Found) -> None:
        self._detected_at = now.time
        known = KeptBoxes(outcome.points for outcome in found.values())
        outcomes = (
            outcome
            for outcome in self._finder.search(now.pixels)
            if self._finder.rejects_false_objects or _holds(outcome)
            if not known.overlapping(outcome.points)
        )
        self._roster.assign(outcomes, now, found)

    def _averaged(self, outcome: Outcome, now: Moment) -> Outcome:
        if outcome.mirrored or self.model.closer or self.model.is_loose:
            return outcome  # The plain cascade would undo what these have done.
        submodels = self.model.submodels.pair(outcome.side)
        mean = averaged(submodels, now.pixels, outcome, None, self._effort)
        return mean._replace(side=outcome.side, belief=outcome.belief)

    def _fit_of(self, track: Track, now: Moment) -> Fit:
        outcome = track.outcome
        points = self._steadied(track, now) if self._smoothing else outcome.points.copy()
        fit = Fit(
            points=points,
            covariance=outcome.covariance,
            confidence=outcome.confidence,
            scheme=self.model.scheme,
            track_id=track.number,
            image_size=(now.pixels.shape[1], now.pixels.shape[0]),
            unoccluded=outcome.unoccluded,
            mirrored=outcome.mirrored,
            identity=track.identity,
            eye_window=cut_eyes(now.pixels, points, self.model.scheme),
        )
        if self._smoothing and fit.confidence >= CONFIDENT:
            _learn_identity(track, fit, now)
        return fit

    def _steadied(self, track: Track, now: Moment) -> Float64Array:
        outcome = track.outcome
        points = outcome.points
        # A search that carries a belief differs from the mirror's by more than a bias.
        if self._mirror is not None and outcome.belief is None:
            track.correction = track.correction or MirrorCorrection(self._mirror)
            points = track.correction.applied(outcome, now.pixels, now.time)
        if track.smoother is None:
            track.smoother = Smoother(points, self._neighbours)
            return points.copy()
        return track.smoother.update(points, outcome.covariance, now.seconds)


def _learn_identity(track: Track, fit: Fit, now: Moment) -> None:
    """Often at first, and then seldom: frames that are close say much the same about a head."""
    interval = min(max(track.learnt_for / 4, _LEARN_EVERY[0]), _LEARN_EVERY[1])
    if now.time - track.learnt_at >= interval:
        seconds = max(now.seconds, interval)
        track.identity = fit.learnt_identity(seconds)
        track.learnt_at = now.time
        track.learnt_for += seconds


def _holds(outcome: Outcome) -> bool:
    return outcome.confidence >= CONFIDENT or outcome.presence >= PRESENT
