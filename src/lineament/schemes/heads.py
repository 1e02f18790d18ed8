"""Mean heads in 3D, and what they tell about a shape: its pose, and whose scheme it is in."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array
from lineament.schemes.conversion import convert
from lineament.schemes.faces import IBUG68, STASM77
from lineament.schemes.learnt import measured_head
from lineament.schemes.scheme import Scheme

_OUTLINE_YAW = 18
_UNSTEADY = ("forehead", "lower_lip")  # Hairlines differ, and mouths open.


class Pose(NamedTuple):
    """Degrees, as seen in the image.

    Attributes:
        yaw: Positive when the nose points to the image's right.
        pitch: Positive when the face looks up.
        roll: Positive when the head leans clockwise.
    """

    yaw: float
    pitch: float
    roll: float


@cache
def head_of(scheme: Scheme) -> Array:
    """(n, 3): x right, y down, z away from the camera. NaN for points that no head has."""
    source = IBUG68 if scheme == IBUG68 else STASM77
    if not set(scheme.points) & set(source.points):
        return np.full((len(scheme), 3), np.nan)
    return convert(measured_head(source), source, scheme)


def pose_of(points: Array, scheme: Scheme) -> Pose | None:
    """The turn of the mean head that best explains `points`, under a distant camera."""
    head = head_of(scheme)
    used = _steady(scheme) & ~np.isnan(head[:, 0] + points[:, 0])
    if used.sum() < 5:
        return None
    first = angles_of(best_rotation(head[used], points[used]))
    # The jaw steadies a frontal pose, but on a turned face it is the outline and understates yaw.
    weights = np.ones(len(scheme))
    weights[list(scheme.groups.get("jaw", ()))] = math.exp(-((first.yaw / _OUTLINE_YAW) ** 2))
    return angles_of(best_rotation(head[used], points[used], weights[used]))


def best_rotation(head: Array, points: Array, weights: Array | None = None) -> Array:
    """The 3×3 rotation whose first two rows, scaled, project `head` nearest to `points`."""
    emphasis = 1 if weights is None else np.sqrt(weights)[:, None]
    head, points = ((a - np.average(a, 0, weights)) * emphasis for a in (head, points))
    left, _, right = np.linalg.svd(np.linalg.lstsq(head, points, rcond=None)[0].T)
    rows = left @ right[:2]
    rotation = np.vstack([rows, np.cross(*rows)])
    for _ in range(2):  # Gauss-Newton on a small turn and the scale.
        x, y, z = (head @ rotation.T).T
        zero = np.zeros_like(x)
        slopes = np.array([[x, zero, z, -y], [y, -z, zero, x]]).transpose(2, 0, 1).reshape(-1, 4)
        scale, *turn = np.linalg.lstsq(slopes, points.ravel(), rcond=None)[0]
        left, _, right = np.linalg.svd(np.eye(3) + np.cross(np.eye(3), np.divide(turn, scale or 1)))
        rotation = left @ right @ rotation
    return rotation


def angles_of(rotation: Array) -> Pose:
    """Yaw first, then pitch, then roll: so turning the image changes the roll alone."""
    yaw = math.atan2(rotation[2, 0], rotation[2, 2])
    pitch = -math.asin(min(max(rotation[2, 1], -1), 1))
    roll = math.atan2(-rotation[0, 1], rotation[1, 1])
    return Pose(*map(math.degrees, (yaw, pitch, roll)))


def misfit(shapes: Array, scheme: Scheme) -> float:
    """How far (m, n, 2) `shapes` are from views of the scheme's head, as a share of their size."""
    head, misfits = head_of(scheme), []
    for shape in shapes[:: len(shapes) // 50 + 1]:
        used = ~np.isnan(head[:, 0] + shape[:, 0])
        if used.sum() > len(scheme) / 2:
            solid, flat = (a[used] - a[used].mean(axis=0) for a in (head, shape))
            rest = flat - solid @ np.linalg.lstsq(solid, flat, rcond=None)[0]
            misfits.append(np.linalg.norm(rest) / (np.linalg.norm(flat) + 1e-12))
    return float(np.median(misfits)) if misfits else math.inf


@cache
def _steady(scheme: Scheme) -> Array:
    return np.array([not any(part in name for part in _UNSTEADY) for name in scheme.points])
