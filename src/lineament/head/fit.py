"""The head, fitted to one face's landmarks."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import numpy as np

from lineament.core.arrays import BoolArray, Float32Array, Float64Array
from lineament.core.errors import LineamentError
from lineament.head.identity import Identity, anyone
from lineament.head.landmarks import POSE, Landmarks, cell_of, landmarks_of
from lineament.head.model import VIEW_PITCHES, VIEW_YAWS, YAWS, HeadModel, head_model
from lineament.head.solver import _PITCHES, DAMPING, POINT, solve
from lineament.schemes.faces import IBUG68
from lineament.schemes.scheme import Scheme

_MEMORY = 12  # Seconds.


@dataclass(frozen=True, eq=False)
class Head:
    """One head in one image. `dataclasses.replace` turns it, or changes its expression.

    Attributes:
        matrix: (4, 4), from the head's own coordinates to the image's x, y and depth, in pixels.
        identity: (k,), in standard deviations.
        expression: (e,) weights from 0 to 1, in the order of `head_model().expressions`.
        normal: If it was fitted, its upper triangle is the posterior's precision, in the columns of
            `Landmarks.modes`.
    """

    matrix: Float64Array
    identity: Float32Array
    expression: Float32Array
    normal: Float32Array | None = field(default=None, repr=False)

    @property
    def scale(self) -> float:
        """Pixels to a centimetre."""
        return math.hypot(*self.matrix[0, :3].tolist())

    @cached_property
    def rotation(self) -> Float64Array:
        """(3, 3), from the head's axes to the camera's."""
        return self.matrix[:3, :3] / self.scale

    @cached_property
    def angles(self) -> tuple[float, float, float]:
        """Yaw, pitch and roll in degrees, applied in that order: turning the image only rolls."""
        (_, across, _, _), (_, down, _, _), (x, y, z, _), _ = self.matrix.tolist()
        yaw = math.atan2(x, z)
        pitch = math.atan2(-y, math.hypot(x, z))
        return math.degrees(yaw), math.degrees(pitch), math.degrees(math.atan2(-across, down))

    def own_vertices(self) -> Float32Array:
        """(m, 3), the mesh in the head's own coordinates."""
        shapes = head_model().shapes
        mixed = self._coefficients @ shapes.reshape(len(shapes), -1)
        return mixed.reshape(-1, 3)

    def own_landmarks(self, scheme: Scheme = IBUG68, yaw: float | None = None) -> Float64Array:
        """(n, 3), with the jaw slid for its own `yaw` or another. NaN for points that it lacks."""
        yaw = self.angles[0] if yaw is None else yaw
        return landmarks_of(scheme).at(self.identity, self.expression, yaw)

    def in_view(self, scheme: Scheme = IBUG68) -> Float64Array:
        """(n,) the chance that the head itself does not hide each point."""
        yaw, pitch, _ = self.angles
        column, across = cell_of(yaw, VIEW_YAWS)
        row, down = cell_of(pitch, VIEW_PITCHES)
        corners = landmarks_of(scheme).in_view[column : column + 2, row : row + 2]
        shares = [a * b for a in (1 - across, across) for b in (1 - down, down)]
        chances: Float64Array = np.dot(shares, corners.reshape(4, -1))
        return chances

    def own_point(self, name: str) -> Float32Array:
        """(3,), one of `head_model().names`, such as "right_eyeball"."""
        model = head_model()
        point: Float32Array = self._coefficients @ model.places[:, model.names.index(name)]
        return point

    def own_eyeballs(self) -> Float32Array:
        """(2, 3), their centres, the right one first."""
        centres: Float32Array = self._coefficients @ head_model().eyeballs
        return centres.reshape(2, 3)

    def project(self, own: Float32Array | Float64Array) -> Float64Array:
        """(..., 3) points of the head's own coordinates, as the image's x, y and depth."""
        projected: Float64Array = own @ self.matrix[:3, :3].T + self.matrix[:3, 3]
        return projected

    @cached_property
    def _coefficients(self) -> Float32Array:
        return np.concatenate([self.identity, self.expression, [1]], dtype=np.float32)


def fit_head(
    points: Float64Array,
    scheme: Scheme = IBUG68,
    covariance: Float64Array | None = None,
    weights: Float64Array | None = None,
    prior: Identity | None = None,
) -> Head | None:
    """The likeliest head, or None if it has fewer than five of the points.

    Args:
        points: (n, 2), NaN where missing.
        covariance: (n, 2, 2) in px², beyond the slack that every label is given.
        weights: (n,) from 0, which ignores a point, to 1.
        prior: What is known of the person.
    """
    return _fitter_of(scheme).fit(points, covariance, weights, prior or anyone())


class HeadFitter:
    """`fit_head` for any model, such as one that is still being learnt, with its tables ready."""

    def __init__(self, model: HeadModel, landmarks: Landmarks) -> None:
        self._model = model
        self._modes = landmarks.modes.ravel()
        self._rows = landmarks.rows.ravel()
        self._width = landmarks.modes.shape[2]
        count = len(landmarks.rows)
        pulls = 1 / np.square(landmarks.slack[:, 0] + 0.1)
        self._points = np.c_[np.zeros((count, 6)), landmarks.known, landmarks.slack, pulls]
        views = []
        for station, yaw in enumerate(YAWS):
            mean = landmarks.modes[landmarks.rows[:, station], :, -1]
            for pitch in _PITCHES:
                matrix = matrix_of(yaw, math.degrees(pitch), 0)
                views += [matrix, mean @ matrix[:2, :3].T]
        self._views = np.concatenate(views, axis=None)

    def fit(
        self,
        points: Float64Array,
        covariance: Float64Array | None,
        weights: Float64Array | None,
        prior: Identity,
    ) -> Head | None:
        width = self._width
        form, start = _prior_form(self._model, prior, width)
        table = self._points.copy()  # Its columns are the fields of `POINT`.
        table[:, :2] = points
        if covariance is not None:
            table[:, 2:6] = covariance.reshape(-1, 4)
        if weights is not None:
            table[:, 6] *= weights
        free = POSE + len(prior.mean)
        matrix = np.empty(16)
        unknowns = start.copy()
        normal = np.zeros(width * width, np.float32)
        work = np.empty((width + 2 * len(table) + 4) * width, np.float32)
        tables = self._views, self._modes, self._rows
        if not solve(
            np.frombuffer(table, POINT), *tables, form, free, matrix, unknowns, normal, work
        ):
            return None
        expression = unknowns[free : free + len(self._model.expressions)]
        return Head(
            matrix.reshape(4, 4), unknowns[POSE:free], expression, normal.reshape(width, -1)
        )


@cache
def _fitter_of(scheme: Scheme) -> HeadFitter:
    return HeadFitter(head_model(), landmarks_of(scheme))


@lru_cache(64)
def _prior_form(model: HeadModel, prior: Identity, width: int) -> tuple[Float32Array, Float32Array]:
    """The priors as a flat quadratic form of the solver's unknowns, and where it is least."""
    if len(prior.mean) != model.identities:
        raise LineamentError(f"an identity needs {model.identities} modes, not {len(prior.mean)}")
    identity = slice(POSE, POSE + model.identities)
    expression = slice(identity.stop, identity.stop + len(model.expressions))
    form = np.eye(width, dtype=np.float32)  # Columns that only fill a vector stay at 0.
    form[:POSE] = 0
    form[identity, identity] = prior.precision
    form[expression, expression] = model.expression_precision
    form[identity, -1] = -prior.precision @ prior.mean
    form[expression, -1] = model.expression_cost
    form[-1] = form[:, -1]
    start = np.zeros(width, np.float32)
    start[identity] = prior.mean
    start[-1] = 1
    return form.ravel(), start


def learnt_identity(head: Head, prior: Identity | None, seconds: float) -> Identity:
    """The `prior` under which `head` was fitted, after a frame that stands for so much video.

    It is an information filter that forgets. Neighbouring frames err alike, so a second counts
    as one photo, and no length of video is trusted more than a dozen photos are.
    """
    prior = prior or anyone()
    if head.normal is None:
        return prior
    count = len(prior.mean)
    # A weight that is held at 0 or 1 could not have explained the points otherwise.
    weights = enumerate(head.expression.tolist(), POSE + count)
    others = [*range(POSE), *(at for at, weight in weights if 0 < weight < 1)]
    symmetric = np.where(_above_diagonal(len(head.normal)), head.normal, head.normal.T)
    rows = symmetric[others].astype(np.float64)
    own = rows[:, others]
    own.flat[: POSE * (len(others) + 1) : len(others) + 1] += DAMPING * own[0, 0]
    identity = slice(POSE, POSE + count)
    shared = rows[:, identity]
    posterior = symmetric[identity, identity] - shared.T @ np.linalg.solve(own, shared)
    # The new prior lies between the old one, this frame's posterior and a stranger's prior.
    gain = min(seconds, _MEMORY / (_MEMORY + 1))
    loss = gain / _MEMORY
    kept = (1 - gain - loss) * prior.precision
    precision = kept + gain * posterior + loss * anyone().precision
    pull = kept @ prior.mean + gain * posterior @ head.identity
    return Identity(np.linalg.solve(precision, pull), (precision + precision.T) / 2)


@cache
def _above_diagonal(side: int) -> BoolArray:
    return ~np.tri(side, dtype=bool)


def matrix_of(
    yaw: float, pitch: float, roll: float, scale: float = 1, x: float = 0, y: float = 0
) -> Float64Array:
    """The `Head.matrix` with those angles in degrees, and the origin at x, y."""
    angles = map(math.radians, (yaw, pitch, roll))
    (cy, sy), (cp, sp), (cr, sr) = ((math.cos(angle), math.sin(angle)) for angle in angles)
    yawed_and_pitched = np.array([[cy, 0, -sy], [sp * sy, cp, sp * cy], [cp * sy, -sp, cp * cy]])
    matrix = np.eye(4)
    matrix[:3, :3] = scale * np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]]) @ yawed_and_pitched
    matrix[:2, 3] = x, y
    return matrix
