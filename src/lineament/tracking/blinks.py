"""`BlinkFinder`: when tracked faces shut their eyes, and for how long."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from lineament.core.errors import LineamentError
from lineament.model.fit import Fit
from lineament.tracking.roster import check_seconds, next_time

# The eyes shut at one chance and open at a lower one, so noise about either cannot split a closure.
_SHUTS = 0.5
_OPENS = 0.2
# In a quick blink the lids may never be seen to meet, but their gap halves and comes back.
_AT_ONCE = 0.2  # seconds
_DROPPED = 1 / 2
_BACK = 2 / 3
_RESOLVED = 3.0  # px. Noise can halve a smaller gap.
_UPPER = 2  # The middles of the lids, among `Eyes.lids`.
_LOWER = 6
_UNSEEN = 0.5  # Seconds without a sight of the eyes after which a closure's length is unknown.


class Closure(NamedTuple):
    """One time that a person shut both eyes, as a `BlinkFinder` gives it.

    Attributes
    ----------
    track_id : int
        Whose it was.
    start, end : float
        The times, in seconds, of the first frame with the eyes shut and of the next with them open.
    is_blink : bool
        Whether it was brief, and was seen from its start.

    Examples
    --------
    >>> closure = lineament.Closure(track_id=0, start=1.0, end=1.25, is_blink=True)
    >>> closure.end - closure.start
    0.25
    """

    track_id: int
    start: float
    end: float
    is_blink: bool


@dataclass
class _Lids:
    seen_at: float
    shut_at: float | None = None
    was_seen_open: bool = False
    gap_before: float | None = None  # Of a closure in which the lids have only dropped so far.
    recent: list[tuple[float, float]] = field(default_factory=list)  # Open eyes' times and gaps.

    def see(self, time: float, chance: float, gap: float, longest: float) -> float | None:
        """The start of a closure that ends now."""
        self.seen_at = time
        self.recent = [(then, was) for then, was in self.recent if time - then <= _AT_ONCE]
        widest = max((was for _, was in self.recent), default=0.0)
        start = self.shut_at
        if chance >= _SHUTS:
            self.shut_at = time if start is None else start
            self.gap_before = None
        elif start is None and widest >= _RESOLVED and gap < _DROPPED * widest:
            self.shut_at = time
            self.gap_before = widest
        elif start is None:
            self.was_seen_open |= chance < _OPENS
            self.recent.append((time, gap))
        elif self.gap_before is not None and time - start > longest:
            self.shut_at = None  # It was a squint, or a look down.
            self.recent = []
        elif chance < _OPENS and gap >= _BACK * (self.gap_before or 0):
            self.shut_at = None
            self.recent = []
            return start
        return None


class BlinkFinder:
    """Find the blinks of the faces that a `Tracker` follows.

    It reads each eye's chance of being shut, with hysteresis, so a long closure is one event and no
    blink. Lids whose gap suddenly halves, and soon comes back, have blinked too. A wink is not a
    closure. An eye that is hidden, as in profile, has no say.

    Parameters
    ----------
    longest : float
        The most seconds that a blink lasts.

    Raises
    ------
    LineamentError
        If `longest` is negative.

    Examples
    --------
    >>> tracker, blinks = lineament.Tracker(), lineament.BlinkFinder()
    >>> for frame in lineament.Video("talk.mp4"):
    ...     for closure in blinks.update(tracker.update(frame.pixels, frame.time), frame.time):
    ...         print(closure.track_id, closure.start, closure.is_blink)
    >>> blinks.shut
    []
    """

    def __init__(self, longest: float = 0.5) -> None:
        check_seconds(longest=longest)
        self._longest = longest
        self._lids: dict[int, _Lids] = {}
        self._time: float | None = None

    @property
    def shut(self) -> list[int]:
        """The ids of those whose eyes are shut now."""
        return [number for number, lids in self._lids.items() if lids.shut_at is not None]

    def update(self, faces: Iterable[Fit], time: float | None = None) -> list[Closure]:
        """Take the next frame's faces.

        Parameters
        ----------
        faces : iterable of Fit
            What `Tracker.update` gave.
        time : float, optional
            As for `Tracker.update`.

        Returns
        -------
        list of Closure
            Those that end in this frame.

        Raises
        ------
        LineamentError
            If a face has no `track_id`, or `time` is before the last frame's.

        Examples
        --------
        >>> lineament.BlinkFinder().update(lineament.Tracker().update("photo.jpg"))
        []
        """
        last = self._time
        self._time = time = next_time(time, last)
        self._lids = {
            number: lids
            for number, lids in self._lids.items()
            if lids.seen_at == last or time - lids.seen_at <= _UNSEEN
        }
        ended = []
        for face in faces:
            if (number := face.track_id) is None:
                raise LineamentError("blinks are found in a Tracker's faces, which have ids")
            if not (sides := _visible_eyes(face)) or face.eyes is None:
                continue
            # The more open eye speaks for both.
            chance = min(face.eyes.shut.item(side) for side in sides)
            middles = face.eyes.lids[:, (_UPPER, _LOWER)].tolist()
            gap = max(math.dist(*middles[side]) for side in sides)
            lids = self._lids.setdefault(number, _Lids(time))
            if (start := lids.see(time, chance, gap, self._longest)) is not None:
                is_blink = lids.was_seen_open and time - start <= self._longest
                ended.append(Closure(number, start, time, is_blink))
                lids.was_seen_open = True
        return ended


def _visible_eyes(face: Fit) -> list[int]:
    chances = face.visibility.tolist()
    eyes = (face.scheme.groups.get(name, ()) for name in ("right_eye", "left_eye"))
    return [side for side, eye in enumerate(eyes) if sum(chances[i] for i in eye) >= len(eye) / 2]
