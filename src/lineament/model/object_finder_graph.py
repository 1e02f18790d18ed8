"""The tensor form of `ObjectFinder`, and of fitting from boxes and following from the last frame.

Each given start is a *job*, and so is the search of the whole image. One loop does them all, and
one inside it does either side, so that the cascade is in the graph as few times as can be.
"""

from typing import NamedTuple

import numpy as np

from lineament.core.geometry import size_of
from lineament.core.geometry_graph import any_of, bounding_box, box_sizes, overlapping
from lineament.core.graph import (
    Operand,
    Tensor,
    as_tensor,
    concatenate,
    counting,
    loop,
    ranked,
    when,
    where,
)
from lineament.core.resampling_graph import Pyramid
from lineament.detection import templates_graph
from lineament.detection.templates import MOST_OBJECTS, SIZE_STEP, TemplateDetector
from lineament.fitting import cascade_graph, handedness_graph
from lineament.fitting.calibration import CONFIDENT
from lineament.fitting.cascade_graph import Found, Starts
from lineament.fitting.parts.parts_graph import joined
from lineament.model.fit_graph import Objects
from lineament.model.given_graph import ANEW, Given
from lineament.model.model import Model
from lineament.model.object_finder import (
    _ALWAYS_TRIED,
    _BY_PARTS,
    _BY_SURE_PARTS,
    _PATIENCE,
    _PROMISING,
    _SAME_OBJECT,
    _SCORE_LOGIT,
    _UNPROPOSED,
    _WORTH_REFITTING,
    ObjectFinder,
)

_MOST_PROPOSALS = 1 << 30
_FIRST = 1e9  # A rank before all others.
_State = tuple[Tensor, ...]


class _Job(NamedTuple):
    """Its (1,) origin, and the (n, 2) points and (1, 4) box that it was given, if any."""

    origin: Tensor
    points: Tensor
    box: Tensor


class _Candidates(NamedTuple):
    """A `Found.row` and a rating for each."""

    rows: Tensor
    ratings: Tensor

    def plus(self, found: Found, score: Operand, penalty: Operand = 0.0) -> "_Candidates":
        rating = (found.logit - penalty * _SCORE_LOGIT).relu() + score
        return _Candidates(
            concatenate([self.rows, found.row()]), concatenate([self.ratings, rating])
        )


class ObjectGraph:
    def __init__(self, finder: ObjectFinder, model: Model, pyramid: Pyramid, given: Given) -> None:
        self._finder = finder
        self._model = model
        self._pyramid = pyramid
        self._given = given
        self._starts = Starts(model.cascade.mean, model.scheme)
        self._count = len(model.scheme)

    def search(self) -> Objects:
        given = self._given
        origins = concatenate([given.origins, [ANEW]])

        def do(number: Tensor, state: _State) -> tuple[Tensor, _State]:
            kept, kept_origins = state
            origin = origins[number.reshape(1)]
            index = origin.astype(np.int64)
            job = _Job(origin, given.shapes[index][0], given.corners[index])
            rows = self._on_either_side(job)
            boxes = self._boxes(rows)
            place = counting(rows.sides(0, 1))
            is_apart = ~any_of(overlapping(boxes, self._boxes(kept)), 1)
            is_held = (
                given.holds(origin, self._best(rows), boxes[:1], self._model.is_loose) & is_apart
            )
            # A search gives its best fit however doubtful, unless there is a followed one to give.
            is_sure = Found.table(rows, self._count).confidence >= self._finder.least_confidence
            is_new = is_apart & (is_sure | kept.sides(0, 1).equals(0))
            wanted = (origin.equals(ANEW) & is_new) | (
                (origin > ANEW) & place.equals(0) & (given.is_boxed(origin) | is_held)
            )
            rows = rows.only(wanted)
            if self._finder.max_objects is not None:
                room = (self._finder.max_objects - kept.sides(0, 1)).clip(0)
                rows = rows.window([0], where(origin > ANEW, 1, room), [0])
            kept = concatenate([kept, rows])
            kept_origins = concatenate([kept_origins, rows[:, 0] * 0 + origin])
            is_search_next = (number + 2).equals(origins.sides())
            return ~is_search_next | given.needs_search(kept.sides(0, 1)), (kept, kept_origins)

        has_work = (origins.sides() > 1) | given.needs_search(as_tensor([0]))
        rows, kept_origins = loop(origins.sides(), do, tuple(self._none()), has_work)
        return Objects(rows, kept_origins, given.is_followed(kept_origins))

    def _none(self) -> _Candidates:
        rows = np.zeros((0, Found.width(self._count)))
        return _Candidates(as_tensor(rows), as_tensor(np.zeros(0)))

    def _best(self, rows: Tensor) -> Found:
        return Found.of(rows[:1], self._count)

    def _boxes(self, rows: Tensor) -> Tensor:
        return Found.table(rows, self._count).boxes()

    def _on_either_side(self, job: _Job) -> Tensor:
        """Rows, the best first."""
        handedness = self._model.handedness
        if handedness == "none":
            return self._on_one_side(job, self._pyramid)
        size = self._pyramid.size
        is_own = is_other = as_tensor([False])
        if not self._model.is_loose:
            shown = handedness_graph.side_shown(job.points, self._starts.mean)
            is_own, is_other = (one & self._given.is_followed(job.origin) for one in shown)

        def try_side(number: Tensor, state: _State) -> tuple[Tensor, _State]:
            (earlier,) = state
            mirrored = ((number > 0) | is_other).astype(np.float32)
            points = handedness_graph.reflected(job.points, mirrored, size)
            box = bounding_box(handedness_graph.reflected(job.box.reshape(2, 2), mirrored, size))
            pyramid = handedness_graph.on_side(self._pyramid, mirrored)
            rows = self._on_one_side(_Job(job.origin, points, box), pyramid)
            rows = when(mirrored > 0, lambda: (self._reflected(rows),), lambda: (rows,))[0]
            (both,) = when(number > 0, lambda: (self._together(earlier, rows),), lambda: (rows,))
            go_on = handedness_graph.is_worth_mirroring(handedness, self._best(rows))
            return go_on & ~(is_own | is_other), (both,)

        first: _State = (self._none().rows,)
        return loop(2, try_side, first)[0]

    def _reflected(self, rows: Tensor) -> Tensor:
        table = Found.table(rows, self._count)
        return handedness_graph.reflected_outcome(
            table, as_tensor([1.0]), self._pyramid.size
        ).rows()

    def _together(self, own: Tensor, others: Tensor) -> Tensor:
        wins = handedness_graph.mirror_wins(
            self._model.handedness, self._best(own), self._best(others)
        )
        rows = concatenate([own, others])
        is_winner = counting(rows.sides(0, 1)).equals(where(wins, own.sides(0, 1), 0))
        return self._best_apart(
            rows, where(is_winner, _FIRST, Found.table(rows, self._count).logit)
        )

    def _best_apart(self, rows: Tensor, ratings: Tensor) -> Tensor:
        rows = rows[ranked(ratings)]

        def add(number: Tensor, state: _State) -> tuple[bool, _State]:
            row = rows[number + [1]]
            is_sure = self._best(row).confidence >= self._finder.least_confidence
            is_apart = ~any_of(overlapping(self._boxes(row), self._boxes(state[0])))
            return True, (concatenate([state[0], row.only(is_sure & is_apart)]),)

        first: _State = (rows[:1],)
        return loop(rows.sides(0, 1) - 1, add, first)[0]

    def _on_one_side(self, job: _Job, pyramid: Pyramid) -> Tensor:
        parts = self._finder.parts
        is_search = job.origin.equals(ANEW)
        is_boxed = self._given.is_boxed(job.origin)
        usual = pyramid.size * self._finder.placement - 0.5
        poses = self._starts.in_poses(where(is_search, usual, job.points)[None])
        start = self._starts.shape(where(is_boxed, self._starts.in_boxes(job.box), poses))

        def by_parts() -> Found:
            assert parts is not None
            return cascade_graph.run(parts.cascade, pyramid, as_tensor(parts.cascade.mean))

        if self._model.is_loose:
            start = where(is_boxed, start, job.points)
            return when(is_search, by_parts, lambda: self._fit(pyramid, start)).row()

        def with_parts() -> _Candidates:
            assert parts is not None and parts.rigidity is not None
            found = by_parts()
            outcome = joined(parts.rigidity, found, self._refitted(pyramid, found.points))
            one = self._none().plus(outcome, where(found.presence > 0, _BY_SURE_PARTS, _BY_PARTS))
            is_in = overlapping(bounding_box(found.points), job.box, _SAME_OBJECT).reshape(1)
            return _Candidates(*(field.only(is_in | is_search) for field in one))

        first = self._fit(pyramid, start)
        is_due = is_search | (is_boxed & (first.confidence < CONFIDENT))
        candidates = self._none() if parts is None else when(is_due, with_parts, self._none)
        candidates = candidates.plus(first, _UNPROPOSED)
        if (templates := self._finder.templates) is not None:
            if self._finder.max_objects == 1:
                is_due &= candidates.ratings.max() < _BY_SURE_PARTS
            candidates = self._with_proposed(candidates, templates, pyramid, job, is_due)
        return self._best_apart(*candidates)

    def _fit(self, pyramid: Pyramid, start: Tensor) -> Found:
        return cascade_graph.run(self._model.cascade, pyramid, start)

    def _refitted(self, pyramid: Pyramid, proposal: Tensor) -> Found:
        def again(number: Tensor, last: Found) -> tuple[Tensor, Found]:
            found = self._fit(pyramid, self._starts.shape(self._starts.in_poses(last.points[None])))
            is_better = number.equals(0) | (found.logit + 1 > last.logit)
            best = Found(*(where(is_better, *pair) for pair in zip(found, last, strict=True)))
            return found.presence > _WORTH_REFITTING, best

        nothing = Found.of(as_tensor(np.zeros(Found.width(self._count))), self._count)
        return loop(2, again, nothing._replace(points=proposal))

    def _with_proposed(
        self,
        candidates: _Candidates,
        templates: TemplateDetector,
        pyramid: Pyramid,
        job: _Job,
        is_due: Tensor,
    ) -> _Candidates:
        is_search = job.origin.equals(ANEW)
        ranges = templates_graph.diameter_ranges(templates, pyramid.size.max(keep=True))
        ranges = where(is_search, ranges, templates_graph.diameters_in(job.box))

        def try_range(number: Tensor, candidates: _Candidates) -> tuple[Tensor, _Candidates]:
            low, high = ranges[number].split(1, 1)
            peaks = templates_graph.peaks_of(templates, pyramid.grey(), low, high)
            peaks = peaks.only(templates_graph.in_box(peaks, job.box) | is_search)
            candidates = self._fitted(candidates, templates, pyramid, peaks)
            table = Found.table(candidates.rows, self._count)
            is_sure = (table.confidence >= CONFIDENT) | (candidates.ratings >= _BY_SURE_PARTS)
            is_small = box_sizes(table.boxes()) <= low * (SIZE_STEP * size_of(templates.shape))
            is_done = any_of(is_sure) & ((number > 0) | ~any_of(is_sure & is_small))
            return is_search & ~is_done, candidates

        return loop(3, try_range, candidates, is_due)

    def _fitted(
        self, candidates: _Candidates, templates: TemplateDetector, pyramid: Pyramid, peaks: Tensor
    ) -> _Candidates:
        def try_proposal(number: Tensor, state: _State) -> tuple[Tensor, _State]:
            peaks, confident, failures, rows, ratings = state
            points, score, penalty, peaks = templates_graph.take_best(templates, peaks)
            found_so_far = confident.sides(0, 1)
            is_optional = number >= _ALWAYS_TRIED
            is_unpromising = (found_so_far > 0) & (score < _PROMISING)
            is_spent = (failures >= _PATIENCE) | (found_so_far >= MOST_OBJECTS)
            is_over = is_optional & (is_unpromising | is_spent)
            is_known = is_optional & any_of(overlapping(bounding_box(points), confident))

            def fit() -> _State:
                found = self._refitted(pyramid, points)
                is_good = found.confidence >= CONFIDENT
                more = concatenate([confident, bounding_box(found.points).only(is_good)])
                added = _Candidates(rows, ratings).plus(found, score, penalty)
                return more, where(is_good, 0, failures + 1), *added

            rest = when(is_over | is_known, lambda: state[1:], fit)
            return ~is_over & (peaks.sides(0, 1) > 0), (peaks, *rest)

        first: _State = (peaks, as_tensor(np.zeros((0, 4))), as_tensor([0]), *candidates)
        return _Candidates(*loop(_MOST_PROPOSALS, try_proposal, first, peaks.sides(0, 1) > 0)[3:])
