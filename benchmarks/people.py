"""Misses and error by age, gender and race, on the FairFace and London people set aside."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
from contenders import MODELS, at, finders, found_in_pixels, has_folder
from harness import table
from open_sets import photos

import lineament
from lineament.core.geometry import bounding_box
from lineament.evaluation.evaluate import on_object

# iBUG's points that London's templates have too, with their numbers there.
_IN_TEMPLATE = {
    **{36: 18, 39: 22, 42: 23, 45: 27},  # The eyes' corners.
    **{33: 55, 8: 129},  # The nose's base, and the chin.
    **{48: 87, 54: 93, 51: 90, 62: 96, 66: 101, 57: 106},  # The mouth's corners and middle.
}
_POINTS = list(_IN_TEMPLATE)
_MIRRORED = lineament.get_scheme("ibug68").mirror_order[_POINTS]
# FairFace's nine ranges are merged, since each would hold so few people.
_AGES = {
    **dict.fromkeys(("0-2", "3-9", "10-19"), "0 to 19"),
    **dict.fromkeys(("20-29", "30-39"), "20 to 39"),
    **dict.fromkeys(("40-49", "50-59"), "40 to 59"),
    **dict.fromkeys(("60-69", "70+", "more than 70"), "60 or more"),
}


def report(data, models=MODELS, part="test"):
    if not has_folder(data, "open"):
        return
    tools = finders(models)
    with tempfile.TemporaryDirectory() as work:
        fairface = [photo.path for photo in photos(data, Path(work), part, ["fairface"])]
        london = [photo.path for photo in photos(data, Path(work), part, ["london"])]
    _report_fairface(fairface, _fairface_labels(data / "open" / "fairface"), tools)
    _report_london(london, tools)


def _fairface_labels(folder):
    """By the file's name. Only some have a race."""
    labels = json.loads((folder / "a" / "ground_truth.json").read_text("utf-8"))
    with (folder / "b" / "dataset_labels.csv").open(encoding="utf-8", newline="") as file:
        labels += csv.DictReader(file)
    return {Path(row.get("file") or row["filename"]).name: row for row in labels}


def _report_fairface(paths, labels, tools):
    """With no points to go by, a fit is compared with that of the photo's mirror image."""
    images = [lineament.read_image(path) for path in paths]
    in_mirror = found_in_pixels(tools, (image[:, ::-1].copy() for image in images))
    columns = []
    for label, find in tools.items():
        shapes = list(map(_central, find(paths), images))
        mirrored = map(_central, in_mirror[label], images)
        missed = np.array([shape is None for shape in shapes])
        columns.append((missed, np.array(list(map(_disagreement, shapes, mirrored, images)))))
    people = [labels[path.name] for path in paths]
    traits = {
        "Age": [_AGES[person["age"]] for person in people],
        "Gender": [person["gender"] for person in people],
        "Race": [person.get("race", "").replace("_", " or ") for person in people],
    }
    groups = {"All": np.ones(len(paths), bool)} | {
        f"{trait}: {value}": np.array(values) == value
        for trait, values in traits.items()
        for value in sorted(set(values) - {""})
    }
    rows = []
    for name, chosen in groups.items():
        cells = (f"{np.median(gap[chosen]):.2f} ({miss[chosen].sum()})" for miss, gap in columns)
        rows.append([name, chosen.sum(), *cells])
    title = "This is the median disagreement on FairFace, with the number missed in brackets:"
    table(title, ["Group", "People", *tools], rows)


def _central(shapes, image):
    """The largest shape whose box holds the middle of the picture, or None."""
    middle = np.array(image.shape[1::-1]) / 2
    boxes = np.reshape([bounding_box(shape) for shape in shapes], (-1, 2, 2))
    holds = ((boxes[:, 0] < middle) & (middle < boxes[:, 1])).all(axis=1)
    sizes = np.ptp(boxes, axis=1).mean(axis=1) * holds
    return shapes[sizes.argmax()] if holds.any() else None


def _disagreement(shape, mirrored, image):
    """In percent of the distance from the eyes to the chin, which a turn of the head keeps."""
    if shape is None or mirrored is None:
        return np.inf
    turned_back = (image.shape[1] - 1, 0) + (-1, 1) * at(mirrored, _MIRRORED)
    right, left, chin = at(shape, [36, 45, 8])
    length = np.linalg.norm((right + left) / 2 - chin)
    return 100 * np.linalg.norm(at(shape, _POINTS) - turned_back, axis=1).mean() / length


def _report_london(paths, tools):
    """The photos have no age, gender or race, and only the neutral frontal ones have points."""
    views = np.array([path.parent.name.rpartition("_")[2] for path in paths])
    templates = {
        path: np.loadtxt(path.with_suffix(".tem"), skiprows=1, max_rows=189)
        for path in paths
        if path.with_suffix(".tem").exists()
    }
    rows = []
    for label, find in tools.items():
        found = dict(zip(paths, find(paths), strict=True))
        missed = np.array([not shapes for shapes in found.values()])
        errors = [_template_error(found[path], template) for path, template in templates.items()]
        misses = (
            f"{missed[views == view].sum()} of {(views == view).sum()}"
            for view in ("front", "3quarter", "profile")
        )
        rows.append([label, *misses, np.median(errors), np.max(errors)])
    title = f"These are the misses and the errors on {len(templates)} of London's people:"
    header = [f"{view} faces missed" for view in ("Frontal", "Three-quarter", "Profile")]
    table(title, ["Tool", *header, "Median error, %", "Worst error, %"], rows)


def _template_error(shapes, template):
    """In percent of the distance between the outer eye corners."""
    truth = template[list(_IN_TEMPLATE.values())]
    found = on_object([at(shape, _POINTS) for shape in shapes], truth)
    if found is None:
        return np.inf
    eye_corners = np.linalg.norm(template[_IN_TEMPLATE[36]] - template[_IN_TEMPLATE[45]])
    return 100 * np.linalg.norm(found - truth, axis=1).mean() / eye_corners
