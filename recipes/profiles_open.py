"""London's and Pointing'04's side views, labelled by a model that learnt from turned open photos.

MediaPipe fails on these. Nothing restricted has a part: the labeller starts from the head at each
photo's nominal pose, and a fit is kept only if other starts, the head and that pose agree with it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import open_sets
from open_backdrops import backdrops
from open_labels import labelled_faces
from turn_bodies import REDUCTION, cut_out, matted
from turned import SIDE, framing, scenery, turned

import lineament
from lineament import Dataset, Sample
from lineament.core.geometry import bounding_box, invert, size_of, transform
from lineament.core.warping import mirrored
from lineament.head.fit import Head, fit_head, matrix_of
from lineament.head.model import head_model
from lineament.images.read import read_reduced
from lineament.images.write import write_image
from lineament.schemes.faces import IBUG68

_RENDERS = {"train": 8000, "tune": 400}
_LEAST_YAW = 40
_MOST_LESSONS = 3000
_SETTINGS = lineament.RidgeSettings(
    sizes=(30, 50, 75, 110, 130),
    inputs=1700,
    starts_an_input=7,
    augmentation=lineament.Augmentation(roll=8, stretch=0.04, relight=0.5, degrade=0.2),
)
_LONDON_YAWS = {"profile": 85, "3quarter": 45}
_POINTING_REACH = 0.85  # Its people turn their eyes as well, and so their heads less.
_STARTS = 6
_MOST_SPREAD = 0.005  # Of the face's size.
_MOST_MISFIT = 0.25  # cm
_MOST_YAW_ERROR = 28
_LEAST_CONFIDENCE = 0.7
_SCENERIES = 4  # For each of London's profiles.


def turned_faces(data: Path, work: Path, part: str) -> Dataset:
    """The open photos of "train" or "tune", turned on the head."""
    return turned(labelled_faces(data, work, part), data, work, _RENDERS[part], part)


def open_profiles(data: Path, work: Path, part: str) -> Dataset:
    """The real side views of "train" or "tune" that `labelled_faces` lacks."""
    photos = {
        photo.path.name: photo
        for photo in open_sets.photos(data, work, part, ["london", "pointing"])
    }

    def label(folder: Path) -> None:
        model = _labeller(data, work)
        done = {face.image.name for face in labelled_faces(data, work, part)}
        found = {
            name: points
            for name, photo in photos.items()
            if name not in done and (points := _labelled(model, photo)) is not None
        }
        np.savez(folder / "labels.npz", names=list(found), shapes=list(found.values()))

    with np.load(open_sets.made_once(work / f"profiles-{part}", label) / "labels.npz") as labels:
        samples = [
            Sample(photos[name].path, points, frozenset({"model-labelled"}), photos[name].subject)
            for name, points in zip(labels["names"], labels["shapes"], strict=True)
        ]
    return Dataset(samples, IBUG68, "openly licensed profiles")


def restaged_profiles(data: Path, work: Path, part: str) -> Dataset:
    """London's real profiles, cut from their wall and set before other backdrops."""
    profiles = open_profiles(data, work, part)
    faces = [face for face in profiles if face.subject.startswith("london")] * _SCENERIES
    faces.sort(key=lambda face: face.name)

    def stage(folder: Path) -> None:
        rng = np.random.default_rng(0)
        paths = backdrops(data, work, part)
        for number, face in enumerate(faces):
            if number % _SCENERIES == 0:
                to_photo = invert(framing(face.points)) / REDUCTION
                to_photo[:, 2] -= (1 - 1 / REDUCTION) / 2
                grey, alpha = cut_out(*matted(face.image), invert(to_photo), (SIDE, SIDE))
            behind = scenery(paths, rng)
            picture = behind + (grey * rng.uniform(0.7, 1.2) - behind) * (alpha / 255)
            write_image(folder / f"{number:04}.jpg", picture.clip(0, 255).astype(np.uint8))

    folder = open_sets.made_once(work / f"profiles-{part}" / "restaged", stage)
    return profiles.with_samples(
        replace(
            face,
            image=folder / f"{number:04}.jpg",
            points=transform(framing(face.points), face.points),
        )
        for number, face in enumerate(faces)
    )


def _labelled(model: lineament.Model, photo: open_sets.Photo) -> np.ndarray | None:
    yaw, nod = _nominal_pose(photo)
    if abs(yaw) < _LEAST_YAW:
        return None
    pixels, step, origin, _ = read_reduced(photo.path, 600, most_step=2)
    width = pixels.shape[1]
    middle, size = _rough_place(photo, width, yaw)
    if yaw < 0:
        pixels = mirrored(pixels)
        middle[0] = width - 1 - middle[0]
    points, spread = _consensus(model, pixels, _start(abs(yaw), nod, middle, size))
    head = fit_head(points)
    misfit = np.linalg.norm(points - head.project(head.own_landmarks())[:, :2], axis=1).mean()
    if (
        spread > _MOST_SPREAD
        or misfit > _MOST_MISFIT * head.scale
        or abs(head.angles[0] - abs(yaw)) > _MOST_YAW_ERROR
        or model.fit(pixels, start=points).confidence < _LEAST_CONFIDENCE
    ):
        return None
    return (points if yaw > 0 else _mirror(points, width)) * step + origin


def _nominal_pose(photo: open_sets.Photo) -> tuple[float, float]:
    """The yaw, to the image's right, and the nod upwards."""
    if photo.source == "pointing":
        tilt, pan = open_sets.tilt_and_pan(photo.path)
        return -_POINTING_REACH * pan, _POINTING_REACH * tilt
    view = photo.path.parent.name
    yaw = _LONDON_YAWS.get(view.rpartition("_")[2], 0)
    return -yaw if "left" in view else yaw, 0


def _rough_place(photo: open_sets.Photo, width: int, yaw: float) -> tuple[np.ndarray, float]:
    """The face's middle and size."""
    turn = np.sin(np.radians(yaw))
    if photo.source == "pointing":
        x, y, *sides = map(float, photo.path.with_suffix(".txt").read_bytes().split()[-4:])
        size = 1.15 * np.mean(sides)
        return np.array([x - 0.2 * turn * size, y + 0.1 * size]), size
    return width * np.array([0.5 + 0.155 * turn, 0.58]), 0.28 * width


def _start(yaw: float, nod: float, middle: np.ndarray, size: float) -> np.ndarray:
    model = head_model()
    matrix = matrix_of(yaw, 0, 0) @ matrix_of(0, nod, 0)
    head = Head(matrix, np.zeros(model.identities), np.zeros(len(model.expressions)))
    points = head.project(head.own_landmarks())[:, :2]
    points -= np.reshape(bounding_box(points), (2, 2)).mean(axis=0)
    return points * size / size_of(points) + middle


def _consensus(model, pixels: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
    """The median of fits from around the surest one, and their spread as a share of its size."""
    rng = np.random.default_rng(0)
    for reach in (0.15, 0.06, 0.04):
        shifts = rng.normal(0, reach * size_of(start), (_STARTS, 2))
        fits = [model.fit(pixels, start=start + shift) for shift in shifts]
        start = max(fits, key=lambda fit: fit.confidence).points
    shapes = np.array([fit.points for fit in fits])
    points = np.median(shapes, axis=0)
    return points, np.linalg.norm(shapes - points, axis=2).mean() / size_of(points)


def _labeller(data: Path, work: Path) -> lineament.Model:
    """A cascade of ridge regressions for faces that look to the image's right."""

    def train(folder: Path) -> None:
        renders = turned_faces(data, work, "train")
        yaws = {face: fit_head(face.points).angles[0] for face in renders}
        sides = [face for face in renders if abs(yaws[face]) > _LEAST_YAW]
        chosen = np.random.default_rng(0).permutation(len(sides))[:_MOST_LESSONS]
        lessons = renders.with_samples(_looking_right(sides[number]) for number in chosen)
        # With no detector named, the report would run the bundled one.
        model = lineament.train(lessons, _SETTINGS, detector=lambda _image: [])
        model.save(folder / "labeller.lineament")

    folder = open_sets.made_once(work / "profile-labeller", train)
    return lineament.load(folder / "labeller.lineament")


def _looking_right(face: Sample) -> Sample:
    if face.points[30, 0] > face.points[[0, 16], 0].mean():
        return face
    image = mirrored(lineament.read_image(face.image, grey=True))
    return Sample(image, _mirror(face.points, image.shape[1]), subject=face.subject)


def _mirror(points: np.ndarray, width: int) -> np.ndarray:
    return (points * (-1, 1) + (width - 1, 0))[IBUG68.mirror_order]
