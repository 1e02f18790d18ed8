"""One object that is being followed."""

import math
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Box, Float32Array, Float64Array, Int16Array, UInt8Array
from lineament.core.geometry import bounding_box, box_size
from lineament.fitting.cascade import Outcome
from lineament.head.identity import Identity
from lineament.tracking.appearance import CUT, scene_change
from lineament.tracking.mirroring import MirrorCorrection
from lineament.tracking.smoothing import Smoother

_COURSE_SECONDS = 0.3  # Over which velocity is averaged into the course of a hidden object.
_SPEED = 4.0  # Sizes a second by which a hidden object may stray from its course.
BRIEF = 2.0  # Seconds for which a lost object's course says where it is.
_OTHER_SCENE = 3 * CUT  # The change from which a place in one frame says nothing about another.


class Tolerance(NamedTuple):
    """How far an object may differ from its track.

    Attributes:
        sizes: How far from its place it still counts as there.
        unlike: The correlation of thumbnails below which they show different objects.
        alike: That above which they show the same one.
    """

    sizes: float
    unlike: float
    alike: float


OF_FITS = Tolerance(0.5, 0.2, 0.6)
# A half-hidden face's box is drawn towards the half that shows. The best of a box's many views
# flatters a stranger too, so more is asked of it.
OF_BOXES = Tolerance(1.0, 0.3, 0.65)


class Moment(NamedTuple):
    """One frame: its time, the seconds since the last one, and whether a cut lies between them."""

    pixels: UInt8Array
    time: float
    seconds: float
    is_cut: bool
    scene: Int16Array


class Track:
    """Its last outcome, its appearance and its motion. Times are in seconds.

    Attributes:
        missed: Frames since it was last found.
        identity: For a face, what its frames so far have shown of the shape of its head.
        learnt_for: How much video the identity was learnt from.
        needs_reidentifying: A cut has come since then, so its course no longer identifies it.
    """

    def __init__(
        self,
        number: int,
        outcome: Outcome,
        now: Moment,
        appearance: Float32Array,
        tolerance: Tolerance,
    ) -> None:
        self.number = number
        self.outcome = outcome
        self.box = bounding_box(outcome.points)
        self.found_at = now.time
        self.missed = 0
        self.needs_reidentifying = False
        self.appearance = appearance
        self.described_at = now.time
        self.identity: Identity | None = None
        self.learnt_at = -math.inf
        self.learnt_for = 0.0
        self.smoother: Smoother | None = None
        self.correction: MirrorCorrection | None = None
        self._tolerance = tolerance
        self._scene = now.scene
        self._velocity = 0j
        self._course = 0j

    def expected(self, time: float) -> Float64Array:
        move = self._velocity * (time - self.found_at)
        points: Float64Array = self.outcome.points + np.array((move.real, move.imag))
        return points

    def coasted(self, time: float) -> Box:
        """Its box, had it kept its course since it was last found."""
        move = self._course * (time - self.found_at)
        x0, y0, x1, y1 = self.box
        return x0 + move.real, y0 + move.imag, x1 + move.real, y1 + move.imag

    def is_close_by(self, time: float) -> bool:
        """Whether it was seen a moment ago, in this shot."""
        return not self.needs_reidentifying and time - self.found_at <= BRIEF

    def advance(self, outcome: Outcome, now: Moment) -> None:
        box = bounding_box(outcome.points)
        seconds = now.time - self.found_at
        if self.missed or self.needs_reidentifying:
            self._velocity = 0j
            self.smoother = None
            self.correction = None
        elif seconds > 0:
            # Noise over a very short step must not become a great speed.
            self._velocity = (_centre(box) - _centre(self.box)) / max(seconds, 1 / 60)
            self._course += (self._velocity - self._course) * min(seconds / _COURSE_SECONDS, 1)
        self.outcome = outcome
        self.box = box
        self.found_at = now.time
        self._scene = now.scene
        self.missed = 0
        self.needs_reidentifying = False

    def mismatch(self, outcome: Outcome, views: Float32Array, now: Moment) -> float:
        """The cost of assigning a fit to this track. It is infinite for another object's fit."""
        box = bounding_box(outcome.points)
        correlation = float((views @ self.appearance).max())
        places = (self.coasted(now.time), self.box)
        distance = min(abs(_centre(box) - _centre(place)) for place in places)
        apart = distance / box_size(self.box) + abs(math.log(box_size(box) / box_size(self.box)))
        if correlation < self._least_correlation(apart, now):
            return math.inf
        return 1 - correlation + 0.15 * min(apart, 3)

    def _least_correlation(self, apart: float, now: Moment) -> float:
        """The more that its place says for a fit, the less that its appearance has to."""
        sizes, unlike, alike = self._tolerance
        in_place = apart < sizes
        if self.is_close_by(now.time):
            within_reach = apart < sizes + _SPEED * (now.time - self.found_at)
            return -math.inf if in_place else unlike if within_reach else alike
        if not (in_place and self.missed):
            return alike
        # After a cutaway the scene comes back, and whoever is seated is where they were.
        change = scene_change(self._scene, now.scene)
        return float(np.interp(change, (CUT, _OTHER_SCENE), (unlike, alike)))


def _centre(box: Box) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2
