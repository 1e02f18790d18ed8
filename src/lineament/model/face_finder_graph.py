"""The tensor form of `FaceFinder`, and of fitting from boxes and following from the last frame.

A runtime takes time to load each node, so the cascade is in the graph only once, inside three
loops: over rounds, of which the first is for the given starts and each other is a scan; over a
round's candidates; and over the starts that a candidate is tried from.
"""

from typing import NamedTuple

import numpy as np

from lineament.core.geometry_graph import (
    QUARTER_TURN,
    any_of,
    bounding_box,
    box_sizes,
    count_of,
    is_in_picture,
    overlapping,
    shares_of_smaller,
)
from lineament.core.graph import (
    Tensor,
    as_tensor,
    concatenate,
    counting,
    form,
    loop,
    op,
    ranked,
    when,
    where,
)
from lineament.core.resampling_graph import Pyramid
from lineament.detection.cnn_graph import Detections
from lineament.detection.detection import CERTAIN
from lineament.fitting import cascade_graph
from lineament.fitting.cascade import Cascade
from lineament.fitting.cascade_graph import Found, Starts
from lineament.model.face_finder import (
    _CONVINCING,
    _LOGIT_PER_PRESENCE,
    _NEUTRAL_PRESENCE,
    _ROUGH,
    _SURELY_UPRIGHT,
    FaceFinder,
)
from lineament.model.face_scanner import (
    _FULL_RESOLUTION,
    _SIZE_SLACK,
    _USEFUL_FACE,
    BARELY_SEEN,
    CLEAR_FACE,
    CROWD,
    ECHO,
    SCANS,
)
from lineament.model.fit_graph import Objects
from lineament.model.given_graph import ANEW, Given

# The rounds are the given starts, the first scan, a coarse scan for when that finds no face, and
# then ever finer scans. These give each one's share of the image, the finest share before it, and
# the round that usually follows it.
_SHARES = np.array([0, SCANS[0], 2 * SCANS[0], *SCANS[1:]])
_BEFORE = np.array([np.inf, np.inf, np.inf, *SCANS])
_NEXT = np.array([1, 3, *range(3, len(_SHARES) + 1)])
_GIVEN, _FIRST = 0, 1
_QUARTERS = (0, 2, 1, 3)  # The turns of a box that are tried.
_SECOND = 1  # The upright box and the anchors are the first two starts, and turned boxes follow.
_STARTS = 1 + len(_QUARTERS)
_OWN_POSE = _STARTS  # One more start: where the best fit so far lies.
_SURE = 1e9  # The logit of a given start.
_FAR = 1e5  # px: more than any face's size, and small enough for float32 to add one to it.


class _Candidates(NamedTuple):
    """(k, _STARTS, 4) poses to try, and (k,) logits and origins."""

    poses: Tensor
    logits: Tensor
    origins: Tensor


class _Faces(NamedTuple):
    """(k, ...) of each face: its `Found.row`, box, confidence, log odds and origin."""

    rows: Tensor
    boxes: Tensor
    confidences: Tensor
    logits: Tensor
    origins: Tensor

    def number(self) -> Tensor:
        return self.origins.sides()

    def at(self, indices: Tensor) -> "_Faces":
        return _Faces(*(field[indices] for field in self))


class _Attempts(NamedTuple):
    """Of one candidate: the start to try next, its best `Found.row`, and its log odds."""

    next_start: Tensor
    row: Tensor
    logit: Tensor


class FaceGraph:
    def __init__(
        self, finder: FaceFinder, cascade: Cascade, pyramid: Pyramid, given: Given
    ) -> None:
        self._finder = finder
        self._cascade = cascade
        self._pyramid = pyramid
        self._given = given
        self._starts = Starts(cascade.mean, finder.submodels.scheme)
        self._side = pyramid.size.max(keep=True)

    def search(self) -> Objects:
        def next_round(_: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
            number, too_small, faces = state[0], state[1], _Faces(*state[2:])
            *candidates, too_small = when(
                number.equals(_GIVEN),
                lambda: (*self._from_given(), too_small),
                lambda: self._scan(as_tensor(_SHARES)[number], faces, too_small),
            )
            faces = self._add(_Candidates(*candidates), faces)
            # Only after the first scan is the next round in order not the usual one.
            is_coarse_due = (too_small.sides(0, 1) + faces.number()).equals(0)
            following = where(is_coarse_due, number + 1, as_tensor(_NEXT)[number])
            is_searching = (number > 0) | self._given.needs_search(faces.number())
            return is_searching & self._is_due(following, faces), (following, too_small, *faces)

        no_boxes = as_tensor(np.zeros((0, 4)))
        no_rows = as_tensor(np.zeros((0, Found.width(len(self._cascade.mean)))))
        no_faces = _Faces(no_rows, no_boxes, *[as_tensor(np.zeros(0))] * 3)
        first_round = where(self._given.total > 0, _GIVEN, _FIRST)
        first: tuple[Tensor, ...] = (first_round, no_boxes, *no_faces)
        faces = _Faces(*loop(len(_SHARES), next_round, first)[2:])
        if self._finder.min_face:
            is_large = box_sizes(faces.boxes) >= self._side * (_SIZE_SLACK * self._finder.min_face)
            faces = faces.at(counting(faces.number()).only(is_large | (faces.origins > ANEW)))
        return Objects(faces.rows, faces.origins, self._given.is_followed(faces.origins))

    def _least(self, pixels: float) -> Tensor:
        """The size of `min_face`, or by default so many pixels."""
        if self._finder.min_face:
            return self._side * self._finder.min_face
        return (self._side * SCANS[0]).clip(None, pixels)

    def _is_due(self, number: Tensor, faces: _Faces) -> Tensor:
        scanned = as_tensor(_BEFORE * (1 - 1e-6))[number] * self._side
        is_wanted = scanned > self._least(CLEAR_FACE)

        def in_a_crowd() -> tuple[Tensor]:
            limit = scanned * BARELY_SEEN
            are_many = count_of(box_sizes(faces.boxes) < limit) >= CROWD
            return (is_wanted | (are_many & (self._least(_USEFUL_FACE) < limit)),)

        (is_due,) = when(faces.number() >= CROWD, in_a_crowd, lambda: (is_wanted,))
        return is_due & (scanned > _FULL_RESOLUTION) & self._has_room(faces)

    def _has_room(self, faces: _Faces, least_logit: float = -np.inf) -> Tensor:
        """Whether the faces in the picture that have those log odds are fewer than are wanted."""
        if self._finder.max_faces is None:
            return as_tensor(True)
        shown = is_in_picture(faces.boxes, self._pyramid.size)
        return count_of(shown & (faces.logits >= least_logit)) < self._finder.max_faces

    def _from_given(self) -> _Candidates:
        poses = op("Tile", self._given.poses[:, None], [1, _STARTS, 1])
        return _Candidates(poses, self._given.origins * 0 + _SURE, self._given.origins)

    def _scan(self, share: Tensor, earlier: _Faces, too_small: Tensor) -> tuple[Tensor, ...]:
        """The candidates, and the boxes that this scan or one before it left out for their size."""
        is_finer = share < (SCANS[0] + SCANS[1]) / 2
        seen: Detections = form(self._finder.detector, self._pyramid, share * self._side, is_finer)
        turns, centres = seen.poses.split(2, 2, axis=1)
        halves = turns.norm(1, keep=True) * 0.5
        boxes = concatenate([centres - halves, centres + halves], 1)
        likely = seen.logits >= self._finder.least_logit - self._finder.leeway
        large = halves.reshape(-1) >= self._least(_USEFUL_FACE) * (_SIZE_SLACK / 2)
        known = concatenate([earlier.boxes, too_small])
        (wanted,) = when(
            known.sides(0, 1) > 0,
            lambda: (likely & large & ~any_of(overlapping(boxes, known), 1),),
            lambda: (likely & large,),
        )
        order = counting(wanted.sides()).only(wanted)
        (order,) = when(
            order.sides() > 1,
            lambda: (order[ranked(self._prominence(boxes[order]))],),
            lambda: (order,),
        )

        in_boxes = np.tile(np.eye(4), len(_QUARTERS)).reshape(4, -1, 4)
        for place, quarters in enumerate(_QUARTERS):
            in_boxes[:2, place, :2] = np.linalg.matrix_power(QUARTER_TURN, quarters)
        in_box = seen.poses @ in_boxes[:, 0]
        on_anchors = self._starts.on_anchors(seen.anchors)
        upright = [in_box, on_anchors] if self._finder.prefers_boxes else [on_anchors, in_box]
        turned = seen.poses @ in_boxes[:, 1:].reshape(4, -1)
        poses = concatenate([*upright, turned], 1)
        logits = seen.logits[order]
        poses = poses[order].reshape(-1, _STARTS, 4)
        too_small = concatenate([too_small, boxes.only(likely & ~large)])
        return poses, logits, logits * 0 + ANEW, too_small

    def _prominence(self, boxes: Tensor) -> Tensor:
        return is_in_picture(boxes, self._pyramid.size).astype(np.float32) * _FAR + box_sizes(boxes)

    def _add(self, candidates: _Candidates, earlier: _Faces) -> _Faces:
        """Of two new fits on one face, the surer is kept. Every box keeps its own."""

        def add(number: Tensor, faces: _Faces) -> tuple[Tensor, _Faces]:
            poses, logit, origin = (field[number.reshape(1)] for field in candidates)
            row, logit = self._verified_fit(poses[0], logit, origin)
            found = Found.of(row, len(self._cascade.mean))
            box = bounding_box(found.points)
            face = _Faces(row, box, found.confidence, logit, origin)
            is_face = logit >= self._finder.least_logit
            is_kept = is_face & self._given.holds(origin, found, box)
            faces = when(
                faces.number() > 0,
                lambda: self._joined(faces, face, is_kept, earlier.number()),
                lambda: _Faces(*(field.only(is_kept) for field in face)),
            )
            # A doubtful face may yet prove to be the echo of a smaller one.
            return self._has_room(faces, CERTAIN) | (origin > ANEW), faces

        faces = loop(candidates.logits.sides(), add, earlier)
        return when(
            faces.number() > 1,
            lambda: self._most_prominent(_without_echoes(faces, earlier.number())),
            lambda: faces,
        )

    def _joined(self, faces: _Faces, face: _Faces, is_kept: Tensor, settled: Tensor) -> _Faces:
        """With one more `face`, if it beats its rivals. The first few are `settled`, and stay."""
        rivals = overlapping(face.boxes, faces.boxes)[0] & ~self._given.is_boxed(face.origins)
        is_fixed = (counting(faces.number()) < settled) | self._given.is_boxed(faces.origins)
        is_kept &= ~any_of(rivals & (is_fixed | (faces.confidences >= face.confidences)))
        odds = concatenate([face.logits, faces.logits.only(rivals)]).max(keep=True)
        face = face._replace(logits=odds)
        kept = concatenate([~(rivals & is_kept), is_kept])
        return _Faces(*(concatenate(pair).only(kept) for pair in zip(faces, face, strict=True)))

    def _most_prominent(self, faces: _Faces) -> _Faces:
        """After those from given starts, which are all kept."""
        is_given = faces.origins > ANEW
        order = ranked(where(is_given, _SURE, self._prominence(faces.boxes)))
        if self._finder.max_faces is not None:
            most = is_given.astype(np.int64).sum(keep=True).clip(self._finder.max_faces)
            order = order.window([0], most, [0])
        return faces.at(order)

    def _verified_fit(self, poses: Tensor, logit: Tensor, origin: Tensor) -> tuple[Tensor, Tensor]:
        """The row of the best fit from some of the `poses`, and the log odds of a face."""
        count = len(self._cascade.mean)

        def attempt(_: Tensor, last: _Attempts) -> tuple[Tensor, _Attempts]:
            own_pose = self._starts.in_poses(last.row[:, : 2 * count])
            start = self._starts.shape(concatenate([poses, own_pose])[last.next_start])
            rival = cascade_graph.run(self._cascade, self._pyramid, start)
            go_on, *judged = when(
                last.next_start.equals(0),
                lambda: self._judge_first(rival, logit, origin),
                lambda: self._judge_later(rival, logit, last),
            )
            return go_on, _Attempts(*judged)

        no_row = as_tensor(np.zeros((1, Found.width(count))))
        best = loop(_STARTS, attempt, _Attempts(as_tensor([0]), no_row, logit))
        return best.row, best.logit

    def _judge_first(self, fit: Found, logit: Tensor, origin: Tensor) -> tuple[Tensor, ...]:
        """Whether to try another start, and then the `_Attempts`."""
        vouched = (fit.presence - _NEUTRAL_PRESENCE).relu() * _LOGIT_PER_PRESENCE
        odds = logit + vouched
        is_face = odds >= self._finder.least_logit
        is_lost = fit.confidence < self._finder.lost
        may_be_turned = _may_be_turned(logit, fit.presence)
        go_on = is_face & origin.equals(ANEW) & (is_lost | may_be_turned | (logit < _ROUGH))
        next_start = where(is_lost, _SECOND, where(may_be_turned, _SECOND + 1, _OWN_POSE))
        return go_on, next_start, fit.row(), odds

    def _judge_later(self, rival: Found, logit: Tensor, last: _Attempts) -> tuple[Tensor, ...]:
        best = Found.of(last.row, len(self._cascade.mean))
        is_upright = last.next_start.equals(_SECOND) | last.next_start.equals(_OWN_POSE)
        is_surer = is_upright & (rival.confidence > best.confidence)
        is_convincing = ~is_upright & (rival.presence > (best.presence + 1).clip(_CONVINCING))
        row = where(is_surer | is_convincing, rival.row(), last.row)
        presence = where(is_surer, rival.presence, best.presence)
        next_start = last.next_start + 1
        go_on = _may_be_turned(logit, presence) & ~is_convincing & (next_start < _STARTS)
        return go_on, next_start, row, last.logit


def _without_echoes(faces: _Faces, settled: Tensor) -> _Faces:
    """Less each doubtful new face that lies on a surer one, or on one of the first `settled`."""
    indices = counting(faces.number())
    is_safe = (indices < settled) | (faces.logits >= CERTAIN)
    doubtful = indices.only(~is_safe)
    doubtful = doubtful[ranked(faces.logits[doubtful])]

    def add(number: Tensor, state: tuple[Tensor]) -> tuple[bool, tuple[Tensor]]:
        (kept,) = state
        index = doubtful[number.reshape(1)]
        is_echo = any_of(shares_of_smaller(faces.boxes[index], faces.boxes[kept]) > ECHO)
        return True, (concatenate([kept, index.only(~is_echo.reshape(1))]),)

    return faces.at(*loop(doubtful.sides(), add, (indices.only(is_safe),)))


def _may_be_turned(logit: Tensor, presence: Tensor) -> Tensor:
    return (logit < CERTAIN) & (presence < _SURELY_UPRIGHT)
