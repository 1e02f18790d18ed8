"""The models and peers that are scored on hard faces, and the labelled faces that they meet."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from data import wild_faces
from fitting import test_sets
from harness import tool, untimed

import lineament
from lineament.core.geometry import bounding_box
from lineament.core.parallel import in_order
from lineament.images.write import write_image
from lineament.model.model import BUNDLED_MODELS
from lineament.training.data.split import split_for_training

MODELS = tuple(name for name in ("face68", "open68") if name in BUNDLED_MODELS)
MESH = "MediaPipe's mesh"
# Those of iBUG's 68 points that have a plain counterpart in the mesh.
_IN_MESH = {
    **{36: 33, 39: 133, 42: 362, 45: 263},  # The eyes' corners.
    **{30: 1, 33: 2, 8: 152},  # The nose's tip and base, and the chin.
    **{48: 61, 54: 291, 51: 0, 62: 13, 66: 14, 57: 17},  # The mouth's corners and middle.
}


def loaded(models):
    """Each of the names or files that is at hand, as a `Model`."""
    found = {}
    for name in models:
        if name in BUNDLED_MODELS or Path(name).is_file():
            found[name] = lineament.load(name)
        else:
            print(f"\nLeft out: there is no model {name}.")
    return found


def finders(models):
    """For each model and for MediaPipe, a function from image files to the shapes in each."""
    ours = {label: partial(shapes_in, model) for label, model in loaded(models).items()}
    return ours | {MESH: partial(untimed, tool("mediapipe", faces=99), "find")}


def shapes_in(model, images, **options):
    found = in_order(partial(model.find, **options), images)
    return [[fit.points for fit in fits] for fits in found]


def found_in_pixels(tools, pictures):
    """What each of the finders makes of pictures that are not yet files."""
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for pixels in pictures:
            paths.append(Path(folder, f"{len(paths)}.bmp"))
            write_image(paths[-1], pixels)
        return {label: find(paths) for label, find in tools.items()}


def at(shape, points):
    """Some of iBUG's points, from a shape of 68 or from MediaPipe's mesh."""
    return shape[[point if len(shape) == 68 else _IN_MESH[point] for point in points]]


def labelled_faces(data, part):
    """300-W's sets with boxes, by name. The last holds all the others.

    The tuning faces are the training ones that `train` sets aside, with their labels' own boxes.
    """
    if part == "test":
        return test_sets(data)
    faces = wild_faces(data)
    aside = split_for_training(faces, len(faces), seed=0).validation
    boxed = (replace(face, box=bounding_box(face.points)) for face in aside)
    return {"set aside": aside.with_samples(boxed)}


def all_labelled_faces(data, part):
    return list(labelled_faces(data, part).values())[-1]


def has_folder(data, name):
    if not (data / name).exists():
        print(f"\nLeft out: the data folder has no {name}/.")
    return (data / name).exists()


def share(flags):
    return f"{np.mean(flags):.1%}" if len(flags) else "n/a"
