"""Photos turned, opened and relit on the fitted 3D head, which gives exact labels at any pose.

The idea is 300W-LP's (Zhu et al., "Face Alignment Across Large Poses", CVPR 2016). Beside the faces
that it is given, this reads only the data folder's open/.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import open_sets
from ict import read_ict
from open_backdrops import backdrops
from profiles import parted_lips, spreading
from turn_bodies import bodies
from turn_render import SKIN, VERTICES, Camera, Renderer, Texture

from lineament import Dataset, Sample
from lineament.core.filters import resized
from lineament.core.geometry import bounding_box, size_of
from lineament.core.warping import warp_affine
from lineament.datasets.curves import resampled
from lineament.head.fit import Head, fit_head, matrix_of
from lineament.head.model import head_model
from lineament.images.read import read_image, read_reduced
from lineament.images.write import write_image
from lineament.schemes.faces import IBUG68

_FACE, SIDE = 150, 360  # px
_LEAST_FACE = 70  # px, in a source.
_MOST_SOURCE_YAW, _MOST_SOURCE_PITCH = 22, 18
# From the head's own coordinates to ICT's.
_FLIP, _EYES = np.array([1, -1, -1]), np.array([0, 3.6, 7.98])
# The most of each weight, for the names that begin so. A shout is wider than ICT's open jaw.
_WIDE_OPEN = [
    {"jawOpen": 1.2},
    {"jawOpen": 1.2, "mouthUpperUp": 0.7, "mouthLowerDown": 0.6, "mouthStretch": 0.6},
    {"jawOpen": 1.1, "mouthSmile": 0.8, "mouthUpperUp": 0.6, "eyeBlink": 0.5},
    {"jawOpen": 1.2, "mouthFunnel": 0.6, "browInnerUp": 0.8, "browOuterUp": 0.8, "eyeWide": 0.7},
    {"jawOpen": 1.2, "mouthUpperUp": 0.8, "browDown": 0.9, "eyeBlink": 0.8},
]
_MILDER = [
    {"jawOpen": 0.35},
    {"jawOpen": 0.25, "mouthFunnel": 0.7},
    {"mouthPucker": 0.9},
    {"mouthSmile": 0.8, "mouthUpperUp": 0.4, "mouthLowerDown": 0.5},
    {"eyeBlink": 1.0},
    {"browDown": 0.9, "mouthFrown": 0.8},
    {"browInnerUp": 0.9, "browOuterUp": 0.9},
]


def turned(
    faces: Dataset,
    data: Path,
    work: Path,
    count: int,
    part: str = "train",
    side_views: float = 0.65,
    seed: int = 0,
) -> Dataset:
    """`count` pictures of the near-frontal among `faces`, which are kept under `work`.

    The share `side_views` are at 35° to 90° of yaw, with the hair of London's people in `part`
    and an open backdrop. The rest keep their own surroundings, and nod or open their mouths.
    """
    faces = faces.to(IBUG68)
    recipe = repr((count, part, side_views, seed, SIDE, [face.name for face in faces]))
    digest = hashlib.sha256(recipe.encode() + faces.shapes.round(1).tobytes()).hexdigest()

    def make(folder: Path) -> None:
        studio = Studio(data, work, part)
        made = studio.pictures(faces, count, side_views, np.random.default_rng(seed))
        sources, shapes = [], []
        for number, (source, picture, points) in enumerate(made):
            write_image(folder / f"{number:05}.jpg", picture)
            sources.append(source)
            shapes.append(points)
        np.savez(folder / "labels.npz", sources=sources, shapes=shapes)

    folder = open_sets.made_once(work / f"turned-{part}-{digest[:10]}", make)
    with np.load(folder / "labels.npz") as labels:
        sources = [faces[int(number)] for number in labels["sources"]]
        shapes = labels["shapes"]
    tags = frozenset({"model-labelled"})
    samples = [
        Sample(folder / f"{number:05}.jpg", points, tags, source.subject or source.name)
        for number, (source, points) in enumerate(zip(sources, shapes, strict=True))
    ]
    return Dataset(samples, IBUG68, f"{faces.name}, turned")


class Studio:
    def __init__(self, data: Path, work: Path, part: str) -> None:
        full = read_ict(data)
        model = head_model()
        identity = np.tensordot(model.ict_identity.astype(np.float32), full.identity, 1)
        modes = np.array([*identity, *map(full.expression, model.expressions), full.mean])
        self.modes = np.ascontiguousarray(modes[:, :VERTICES])
        neutral = _in_ict(full.mean)
        self.renderer = Renderer(neutral, full.triangles)
        self.bodies = bodies(data, work, part, neutral[SKIN])
        self.backdrops = backdrops(data, work, part)
        parted = Head(np.eye(4), np.zeros(model.identities), parted_lips())
        self.spread = spreading(parted.own_landmarks(), self.vertices(parted)).astype(np.float32)

    def vertices(self, head: Head) -> np.ndarray:
        amounts = np.concatenate([head.identity, head.expression, [1]], dtype=np.float32)
        return np.tensordot(amounts, self.modes, 1)

    def pictures(self, faces: Dataset, count: int, side_views: float, rng) -> Iterator[tuple]:
        """Each is the number of its source, an image and its points."""
        usable = [number for number, face in enumerate(faces) if _can_turn(face)]
        if not usable:
            raise ValueError(f"{faces.name} has no large, near-frontal face to turn")
        numbers, repeats = np.unique(np.resize(rng.permutation(usable), count), return_counts=True)
        for number, repeat in zip(numbers.tolist(), repeats, strict=True):
            head, texture = self.textured(faces[number])
            for _ in range(repeat):
                yield number, *self.picture(head, texture, rng.random() < side_views, rng)

    def textured(self, face: Sample) -> tuple[Head, Texture]:
        photo = read_image(face.image, grey=True)
        points = face.points
        if (zoom := 1.2 * _FACE / size_of(points)) < 1:
            size = np.rint(np.array(photo.shape[::-1]) * zoom).astype(int)
            points = (points + 0.5) * size / photo.shape[::-1] - 0.5
            photo = resized(photo, tuple(size), "area")
        head = fit_head(points)
        # The photo is stretched until each label lies on its own place on the head.
        residuals = points - head.project(head.own_landmarks())[:, :2]
        places = head.project(self.vertices(head))[:, :2] + self.spread @ np.float32(residuals)
        origin, *axes = head.project(_in_own(np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]])))[:, :2]
        return head, Texture(photo, places, np.column_stack([*(axes - origin), origin]))

    def picture(self, source: Head, texture: Texture, side_view: bool, rng) -> tuple:
        draw = _side_view if side_view else _front_view
        head, torso = draw(source, rng)
        own = head.own_landmarks()
        to_picture = framing(head.project(own)[:, :2])
        scale = to_picture[0, 0]
        matrix = head.matrix * [[scale], [scale], [scale], [1]]
        matrix[:2, 3] = to_picture[:, 2]
        head = replace(head, matrix=matrix)

        shift = head.project(_in_own(np.zeros(3)))[:2]
        camera = Camera(matrix[:3, :3] / scale * _FLIP, torso[:3, :3] * _FLIP, scale, shift)
        body = self.bodies[rng.integers(len(self.bodies))]
        behind = scenery(self.backdrops, rng) if side_view else SIDE
        gap = own[66, 1] - own[62, 1]
        shape = _in_ict(self.vertices(head))
        picture = self.renderer.draw(shape, camera, texture, body, behind, gap, rng)
        points = head.project(own)[:, :2]
        # iBUG spaces the jaw evenly in the image, where the head's points crowd at the chin.
        near_jaw = slice(0, 9) if matrix[0, 2] < 0 else slice(8, 17)
        evenness = min(abs(head.angles[0]) / 45, 1)
        points[near_jaw] += evenness * (resampled(points[near_jaw], 9) - points[near_jaw])
        return picture, points


def framing(points: np.ndarray) -> np.ndarray:
    """The 2×3 matrix that brings a face to the middle of a picture, at the usual size."""
    scale = _FACE / size_of(points)
    middle = np.reshape(bounding_box(points), (2, 2)).mean(axis=0)
    return np.column_stack([scale * np.eye(2), SIDE / 2 - scale * middle])


def scenery(paths: list[Path], rng) -> np.ndarray:
    """A random square of one of those pictures, often faded, and at times to a plain wall."""
    photo = read_reduced(paths[rng.integers(len(paths))], SIDE).pixels
    span = rng.uniform(0.25, 1) * min(photo.shape)
    corner = rng.uniform(0, np.subtract(photo.shape[::-1], span))
    matrix = np.column_stack([np.eye(2) * span / SIDE, corner])
    view = warp_affine(photo, matrix, (SIDE, SIDE), inverse=True)
    contrast = np.float32(min(rng.uniform(0, 1.6), 1))
    return contrast * view + (1 - contrast) * np.float32(255 * rng.beta(0.7, 0.7))


def _can_turn(face: Sample) -> bool:
    if np.isnan(face.points).any() or size_of(face.points) < _LEAST_FACE:
        return False
    yaw, pitch, _ = fit_head(face.points).angles
    return abs(yaw) < _MOST_SOURCE_YAW and abs(pitch) < _MOST_SOURCE_PITCH


def _side_view(source: Head, rng) -> tuple[Head, np.ndarray]:
    """A head, and its torso's matrix. It turns to the camera the side that the photo saw best."""
    way = np.sign(source.angles[0] + rng.normal(0, 3))
    yaw = way * rng.uniform(35, 92)
    elevation = np.clip(rng.normal(0, 12), -30, 30)
    nod = np.clip(rng.normal(0, 14), -40 - min(elevation, 0), 40 - max(elevation, 0))
    matrix = matrix_of(yaw, elevation, 0) @ matrix_of(0, nod, 0)
    # A frontal photo says little of the profile, so that is drawn afresh.
    identity = 0.8 * source.identity + rng.normal(0, 0.7, len(source.identity))
    head = Head(matrix, identity, _expression(source, rng, wide=0.12, mild=0.25))
    return head, matrix_of(yaw - way * rng.uniform(0, 35), elevation, 0)


def _front_view(source: Head, rng) -> tuple[Head, np.ndarray]:
    yaw, pitch, _ = source.angles
    yaw += np.sign(yaw + rng.normal(0, 3)) * rng.uniform(0, 25)
    nods = rng.random() < 0.45
    nod = rng.choice([-1, 1]) * rng.uniform(15, 40) if nods else pitch + rng.normal(0, 8)
    expression = _expression(source, rng, wide=0.2 if nods else 0.8, mild=0.2)
    head = Head(matrix_of(yaw, nod, 0), source.identity, expression)
    return head, matrix_of(yaw, (nod + pitch) / 2, 0)


def _expression(source: Head, rng, wide: float, mild: float) -> np.ndarray:
    """The photo's own, or by those chances a wide-open mouth or a milder change."""
    choices = [_WIDE_OPEN, _MILDER, [{}]][np.searchsorted([wide, wide + mild], rng.random())]
    weights = source.expression.copy()
    for start, most in choices[rng.integers(len(choices))].items():
        chosen = np.char.startswith(head_model().expressions, start)
        weights[chosen] = np.maximum(weights[chosen], most * rng.uniform(0.5, 1))
    return weights


def _in_ict(own: np.ndarray) -> np.ndarray:
    return own * _FLIP + _EYES


def _in_own(shape: np.ndarray) -> np.ndarray:
    return (shape - _EYES) * _FLIP
