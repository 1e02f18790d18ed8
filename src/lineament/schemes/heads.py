"""Mean heads in 3D, and what they tell about a shape: its pose, and whose scheme it is in."""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lineament.arrays import Array
from lineament.schemes.scheme import Scheme

HEADS_FILE = Path(__file__).with_name("heads.json")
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
    """(n, 3): x right, y down, z away from the camera. NaN for names that no head has."""
    heads = _heads()
    known = {name: place for head in heads.values() for name, place in head.items()}
    known |= heads.get(scheme.name, {})
    return np.array([known.get(name, [math.nan] * 3) for name in scheme.points])


def pose_of(points: Array, scheme: Scheme) -> Pose | None:
    """The turn of the mean head that best explains `points`, under a distant camera."""
    head = head_of(scheme)
    used = _steady(scheme) & ~np.isnan(head[:, 0] + points[:, 0])
    if used.sum() < 5:
        return None
    return angles_of(best_rotation(head[used], points[used]))


def best_rotation(head: Array, points: Array) -> Array:
    """The 3×3 rotation whose first two rows, scaled, project `head` nearest to `points`."""
    head, points = head - head.mean(axis=0), points - points.mean(axis=0)
    left, _, right = np.linalg.svd(np.linalg.lstsq(head, points, rcond=None)[0].T)
    rows = left @ right[:2]
    rotation = np.vstack([rows, np.cross(*rows)])
    for _ in range(3):  # Gauss-Newton on a small turn and the scale.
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


def resembles(shapes: Array, scheme: Scheme) -> bool:
    """Whether (m, n, 2) `shapes` look like views of the scheme's head, point for point."""
    head, misfits = head_of(scheme), []
    for shape in shapes[:: len(shapes) // 50 + 1]:
        used = ~np.isnan(head[:, 0] + shape[:, 0])
        if used.sum() > len(scheme) / 2:
            solid, flat = (a[used] - a[used].mean(axis=0) for a in (head, shape))
            rest = flat - solid @ np.linalg.lstsq(solid, flat, rcond=None)[0]
            misfits.append(np.linalg.norm(rest) / (np.linalg.norm(flat) + 1e-12))
    return bool(misfits) and bool(np.median(misfits) < 0.16)


@cache
def _steady(scheme: Scheme) -> Array:
    return np.array([not any(part in name for part in _UNSTEADY) for name in scheme.points])


@cache
def _heads() -> dict[str, dict[str, list[float]]]:
    heads: dict[str, dict[str, list[float]]] = json.loads(HEADS_FILE.read_text())
    return heads
