"""Pupils against manual points, gaze across MUCT's cameras, and what they cost."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from contenders import has_folder
from data import camera_of, muct_people
from eye_labels import manual_points
from harness import alone, side_by_side, speed_table, table, tool, untimed
from open_sets import photos
from PIL import Image

import lineament

_IRIS_CENTRES = [468, 473]  # Among MediaPipe's points.
_WITH_IRISES = tool("mediapipe", irises=True)
_BOUNDS = (2.5, 5)
_REDUCTION = 4  # It puts London's pupils about 50 px apart, as BioID's are.


def report(data):
    bioid = lineament.read_dataset(data / "bioid", "bioid20")
    muct = muct_people(data)[1]
    report_pupils(*_pupils_of(bioid), "BioID images", ("face68", "stasm77"))
    frontal = muct.where(lambda sample: camera_of(sample) == "a")
    report_pupils(*_pupils_of(frontal), "frontal MUCT images of people set aside")
    if has_folder(data, "open"):
        with tempfile.TemporaryDirectory() as folder:
            title = "London photos that are reduced to the size of BioID's after labelling"
            report_pupils(*_reduced_london(data, Path(folder)), title)
    report_gaze(muct)
    report_speed([sample.image for sample in bioid[::7]])


def _pupils_of(faces):
    return [face.image for face in faces], faces.scheme.pupils(faces.shapes)


def _reduced_london(data, folder):
    """Its labels are on the pupils themselves, which are plain to see at full size."""
    paths = []
    truths = []
    for photo in photos(data, folder, "test", ["london"]):
        if (manual := manual_points(photo)) is not None:
            paths.append(folder / f"{photo.path.stem}.png")
            with Image.open(photo.path) as picture:
                picture.reduce(_REDUCTION).save(paths[-1])
            truths.append(manual[:2])
    return paths, (np.array(truths) + 0.5) / _REDUCTION - 0.5


def report_pupils(paths, truths, title, models=("face68",)):
    found = {}
    for name in models:
        fitted = list(map(lineament.load(name).find, paths))
        found[f"{name}: `pupils`"] = [[f.pupils for f in fits if f.eyes] for fits in fitted]
        own = "its own pupil points" if name == "stasm77" else "the middle of the lids"
        found[f"{name}: {own}"] = [[f.scheme.pupils(f.points) for f in fits] for fits in fitted]
    meshes = untimed(_WITH_IRISES, "3d", paths)
    found["MediaPipe with irises"] = [[mesh[_IRIS_CENTRES, :2] for mesh in one] for one in meshes]
    table(
        f"In {len(paths)} {title}, both pupils are this often within 2.5% and 5% of their labels:",
        [
            "Tool",
            *(f"Within {bound}%" for bound in _BOUNDS),
            "Median offset x, y, px",
            *(f"Within {bound}% without the offset" for bound in _BOUNDS),
        ],
        [[label, *_pupil_cells(pupils, truths)] for label, pupils in found.items()],
    )


def _pupil_cells(found, truths):
    nothing = np.full((2, 2), np.inf)
    misses = np.array(
        [
            min((pupils - truth for pupils in faces), key=np.linalg.norm, default=nothing)
            for faces, truth in zip(found, truths, strict=True)
        ]
    )
    apart = np.linalg.norm(truths[:, 1] - truths[:, 0], axis=1)
    offset = np.median(misses, axis=(0, 1))

    def shares(misses):
        errors = 100 * np.linalg.norm(misses, axis=2).max(axis=1) / apart
        return [f"{np.mean(errors <= bound):.1%}" for bound in _BOUNDS]

    return *shares(misses), "{:+.1f}, {:+.1f}".format(*offset), *shares(misses - offset)


def report_gaze(muct):
    """MUCT's five cameras fired at once, so they all saw the same gaze in the same head."""
    shots = defaultdict(dict)
    for sample in muct:
        faces = lineament.find(sample.image, max_faces=1)
        gazes = (faces[0].gaze_in_head, faces[0].gaze) if faces else np.full((2, 2), np.nan)
        shots[Path(sample.name).stem[:5]][camera_of(sample)] = gazes
    frontal, *others = (np.array([shot[c] for shot in shots.values()]) for c in "abcde")
    views = {camera: (frontal, other) for camera, other in zip("bcde", others, strict=True)}
    views["All four"] = np.concatenate([frontal] * 4), np.concatenate(others)
    table(
        f"In {len(shots)} MUCT shots, each camera's gaze is compared with the frontal camera's:",
        [
            "Camera",
            "Mean difference of `gaze_in_head`, °",
            "Median, °",
            "Correlation of yaw",
            "Correlation of pitch",
            "Mean difference of `gaze`, °",
            "Images with no gaze",
        ],
        [[camera, *_agreement(*pair)] for camera, pair in views.items()],
    )


def _agreement(one, other):
    """Of two (shots, 2, 2) arrays of `gaze_in_head` and `gaze`."""
    angles = np.degrees(np.arccos((_unit(one) * _unit(other)).sum(axis=-1).clip(-1, 1)))
    seen = ~np.isnan(angles[:, 0])
    in_head, to_camera = angles[seen].T
    correlations = (np.corrcoef(one[seen, 0, k], other[seen, 0, k])[0, 1] for k in (0, 1))
    return in_head.mean(), np.median(in_head), *correlations, to_camera.mean(), int((~seen).sum())


def _unit(gazes):
    yaw, pitch = np.moveaxis(np.radians(gazes), -1, 0)
    return np.stack([np.sin(yaw), np.cos(yaw) * np.sin(pitch), np.cos(yaw) * np.cos(pitch)], -1)


def report_speed(paths):
    options = {"images": paths, "colour": True, "rounds": 3}
    ours = tool("lineament")
    runs = {"`find` and `pupils`": alone(ours, "pupils", **options)}
    runs |= side_by_side({"`find`": ours, "MediaPipe with irises": _WITH_IRISES}, "find", **options)
    speed_table(f"This is the time for an image, over {len(paths)} of BioID's:", runs)
