"""The tensor form of the head's fit. ONNX has no linear solver, so Newton's method inverts."""

from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Float64Array
from lineament.core.geometry_graph import atan2, inverted
from lineament.core.graph import Tensor, Transposed, affine, as_tensor, concatenate, loop, op
from lineament.head.fit import matrix_of
from lineament.head.identity import anyone
from lineament.head.landmarks import POSE, Landmarks
from lineament.head.model import VIEW_PITCHES, VIEW_YAWS, YAWS, HeadModel
from lineament.head.solver import _LARGEST_STEP, _PITCHES, DAMPING, DESCENTS, STEPS

_OVERSHOOTS = [1.9] * 9 + [1.7, 1.3, 1.05, 1.0, 1.0]  # Enough for a condition number of a million.
_AXES = ((1, 2), (2, 0), (0, 1))  # The turns of a step, in their order.


class _Fit(NamedTuple):
    """`coefficients` is a row of identity and expression, and `shift` a row of x and y."""

    rotation: Tensor
    scale: Tensor
    shift: Tensor
    coefficients: Tensor


def solve(
    model: HeadModel, landmarks: Landmarks, points: Tensor, covariance: Tensor, weights: Tensor
) -> Tensor:
    """The (4, 4) `Head.matrix`, for a scheme of which the head has five points or more."""
    known = np.flatnonzero(landmarks.known)
    if len(known) < len(landmarks.known):
        points, covariance, weights = points[known], covariance[known], weights[known]
        landmarks = landmarks._replace(rows=landmarks.rows[known], slack=landmarks.slack[known])
    free = POSE + model.identities
    count = free + len(model.expressions)
    prior = np.zeros((count, count))
    prior[POSE:free, POSE:free] = anyone().precision
    prior[free:, free:] = model.expression_precision
    pull = np.concatenate(
        [np.zeros(POSE), anyone().precision @ anyone().mean, -model.expression_cost]
    )

    def step(_: Tensor, fit: _Fit) -> tuple[bool, _Fit]:
        jacobian, residual, precision = _linearise(landmarks, count, fit, points, covariance)
        weighted = (precision * weights[:, None, None] @ jacobian).reshape(-1, count)
        normal = affine(Transposed(jacobian.reshape(-1, count)), weighted, prior)
        target = affine(fit.coefficients, -prior[POSE:], pull)
        target = affine(residual.reshape(1, -1), weighted, target)

        upper, lower = normal.split(free, count - free)
        own, shared = upper.split(free, count - free, axis=1)
        inverse = _inverse(own + own[0, 0] * np.diag(DAMPING * (np.arange(free) < POSE)))
        own_target, other_target = target.split(free, count - free, axis=1)
        carried = inverse @ shared
        schur = affine(Transposed(shared), carried, lower[:, free:], gain=-1)
        identity, expression = fit.coefficients.split(free - POSE, count - free, axis=1)
        better = _descend(schur, affine(own_target, carried, other_target, -1), expression)
        change = affine(expression - better, Transposed(carried), own_target @ inverse)

        shift, limited, identity_change = change.split(2, 4, free - POSE, axis=1)
        growth, angles = limited.reshape(4).clip(-_LARGEST_STEP, _LARGEST_STEP).split(1, 3)
        turns = _turns(angles)
        return True, _Fit(
            rotation=turns[2] @ turns[1] @ turns[0] @ fit.rotation,
            scale=fit.scale * growth.exp(),
            shift=fit.shift + shift * fit.scale,
            coefficients=concatenate([identity + identity_change, better], 1),
        )

    first = np.append(anyone().mean, np.zeros(count - free))[None]
    fit = loop(STEPS, step, _Fit(*_start(landmarks, points, weights), as_tensor(first)))
    entries = concatenate([(fit.rotation * fit.scale).reshape(9), fit.shift.reshape(2), [0, 1]])
    return entries[[[0, 1, 2, 9], [3, 4, 5, 10], [6, 7, 8, 11], [11, 11, 11, 12]]]


def in_view(landmarks: Landmarks, matrix: Tensor) -> Tensor:
    """(n,) `Head.in_view`."""
    x, y, z, _ = matrix[2].split(1, 1, 1, 1)
    yaws = _shares(atan2(x, z), VIEW_YAWS)
    pitches = _shares(op("Atan", -y / (x * x + z * z).sqrt()), VIEW_PITCHES)
    table = np.rint(landmarks.in_view * 255).astype(np.uint8).reshape(len(VIEW_YAWS), -1)
    at_yaw = (yaws @ as_tensor(table).astype(np.float32)).reshape(len(VIEW_PITCHES), -1)
    return (pitches @ at_yaw).reshape(-1) / 255


def _place(radians: Tensor, grid: range) -> Tensor:
    return (radians * (180 / np.pi / grid.step) - grid.start / grid.step).clip(0, len(grid) - 1)


def _shares(radians: Tensor, grid: range) -> Tensor:
    """A row of weights that interpolates between a grid's angles."""
    return (1 - abs(_place(radians, grid) - np.arange(len(grid))[None])).relu()


def _turns(angles: Tensor) -> Tensor:
    """(3, 3, 3): the rotation by each of three angles, about its own axis."""
    cosines, sines = np.zeros((2, 3, 3, 3))
    for turn, (a, b) in enumerate(_AXES):
        cosines[turn, [a, b], [a, b]] = 1
        sines[turn, [a, b], [b, a]] = -1, 1
    angles = angles.reshape(3, 1, 1)
    return op("Cos", angles) * cosines + op("Sin", angles) * sines + (np.eye(3) - cosines)


def _start(landmarks: Landmarks, points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rotation, scale and shift of the view of the mean head that fits best."""
    views = [(s, yaw, np.degrees(tilt)) for s, yaw in enumerate(YAWS) for tilt in _PITCHES]
    rotations = np.array([matrix_of(yaw, pitch, 0)[:3, :3] for _, yaw, pitch in views])
    heads = landmarks.modes[landmarks.rows[:, [station for station, *_ in views]], :, -1]
    x, y = np.einsum("vab,nvb->anv", rotations[:, :2], heads)

    pulls = weights[None] / np.square(landmarks.slack[:, 0] + 0.1)
    pulls = op("LpNormalization", pulls, p=1)
    middle = pulls @ points
    rows = concatenate([pulls, (points - middle).transpose() * pulls])
    moments = (rows @ np.hstack([x, y, x * x + y * y])).reshape(9, -1)
    mean_x, mean_y, squares, xu, yu, _, xv, yv, _ = moments.split(*[1] * 9)
    spread = squares - mean_x * mean_x - mean_y * mean_y
    turns = concatenate([xu + yv, xv - yu]) / spread
    best = (turns.squares(0) * spread.reshape(-1)).argmax()

    turn = turns[:, best]
    scale = turn.norm(keep=True) + 1e-9
    roll = np.array([[1, 0, 0, 0, 1, 0, 0, 0, 0], [0, -1, 0, 1, 0, 0, 0, 0, 0]])
    rolled = affine((turn / scale)[None], roll, np.eye(9)[-1]).reshape(3, 3)
    centre = concatenate([mean_x, mean_y])[:, best][None]
    shift = affine(centre * scale, Transposed(rolled[:2, :2]), middle, gain=-1)
    return rolled @ as_tensor(rotations)[best], scale, shift


def _linearise(
    landmarks: Landmarks, count: int, fit: _Fit, points: Tensor, covariance: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """In centimetres: the (n, 2, count) Jacobian, (n, 2) residuals and (n, 2, 2) precisions."""
    x, _, z = fit.rotation[2].split(1, 1, 1)
    place = _place(atan2(x, z), YAWS)
    station = place.floor().clip(0, len(YAWS) - 2)
    modes = as_tensor(landmarks.modes[..., np.r_[POSE:count, -1]])
    pairs = np.stack([landmarks.rows.T[:-1], landmarks.rows.T[1:]], axis=1)
    near, far = as_tensor(pairs)[station.astype(np.int64).reshape()].split(1, 1)
    low = modes[near.reshape(-1)]
    blend = low + (modes[far.reshape(-1)] - low) * (place - station)

    amounts = concatenate([fit.coefficients, [[1]]], 1).reshape(-1, 1)
    own = (blend.reshape(-1, count - POSE + 1) @ amounts).reshape(-1, 3)
    turned = affine(own, Transposed(fit.rotation))
    seen = fit.rotation[:2]
    pose = affine(turned, _by_pose(), np.eye(2, POSE).ravel()).reshape(-1, 2, POSE)
    jacobian = concatenate([pose, (seen @ blend)[:, :, :-1]], 2)
    residual = (points - fit.shift) / fit.scale - turned[:, :2]

    along = affine(landmarks.slack[:, 1:], Transposed(seen))
    along_line = (along @ np.repeat(np.eye(2), 2, axis=1)) * (along @ np.tile(np.eye(2), 2))
    anyway = np.square(landmarks.slack[:, :1]) * np.eye(2).ravel()
    noise = covariance.reshape(-1, 4) / (fit.scale * fit.scale) + along_line + anyway
    return jacobian, residual, inverted(noise).reshape(-1, 2, 2)


def _by_pose() -> Float64Array:
    """(3, 2 × POSE): from a point's x, y and z to how it moves with the scale and the turns."""
    table = np.zeros((3, 2, POSE))
    table[[0, 1], [0, 1], 2] = 1
    for column, (a, b) in enumerate(_AXES, 3):
        turn = np.zeros((3, 3))
        turn[[a, b], [b, a]] = 1, -1
        table[:, :, column] = turn[:, :2]
    return table.reshape(3, -1)


def _diagonal(matrix: Tensor) -> Tensor:
    """(1, n)."""
    return (matrix * op("EyeLike", matrix)).sum(0, keep=True)


def _inverse(matrix: Tensor) -> Tensor:
    """Of a positive definite matrix, by Newton's iteration, hastened by overshooting."""
    inverse = op("EyeLike", matrix) * _safe_rates(matrix)
    for overshoot in _OVERSHOOTS:
        inverse = affine(inverse @ matrix, inverse, inverse, -(overshoot**2), 2 * overshoot)
    return inverse


def _safe_rates(matrix: Tensor) -> Tensor:
    """(1, n) factors on its columns that leave no eigenvalue over 1, by Gershgorin's theorem."""
    scales = 1 / _diagonal(matrix).sqrt()
    return scales / (scales @ abs(matrix))


def _descend(system: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """FISTA on the weights of expression, of which `target` is the gradient where they are now."""
    rates = _safe_rates(system)
    kept = op("EyeLike", system) - system * rates
    pushed = affine(weights, system, target) * rates
    last = weights
    for descent in range(DESCENTS):
        momentum = max(descent - 1, 0) / (descent + 2)
        behind = affine(last, kept, pushed, -momentum) if momentum else pushed
        last = weights
        weights = affine(weights, kept, behind, 1 + momentum).clip(0, 1)
    return weights
