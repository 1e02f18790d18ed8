"""Fits from boxes on the 300-W test sets: accuracy, speed, robustness, uncertainty and pins."""

from dataclasses import replace

import numpy as np
from data import backgrounds
from harness import side_by_side, speed_table, table, tool, untimed
from sklearn.metrics import roc_auc_score

import lineament
from lineament.core.parallel import in_order
from lineament.datasets.formats.boxes import with_boxes
from lineament.detection.viola_jones import ViolaJones
from lineament.evaluation.evaluate import on_object, score
from lineament.evaluation.metrics import MEASURES
from lineament.fitting.calibration import CHI_SQUARE_90
from lineament.shape.conditioning import whiten

_MODELS = ("face68", "deep68")
_SMALLEST_BOX = 60  # px


def test_sets(data):
    """Common, challenging and full, with the official boxes."""
    folders = {name: data / "300w" / name for name in ("common", "challenging")}
    sets = {
        name: with_boxes(lineament.read_dataset(folder, "ibug68"), folder / "boxes.csv")
        for name, folder in folders.items()
    }
    return sets | {"full": sets["common"].with_samples([*sets["common"], *sets["challenging"]])}


def fit_on_object(fits, truth):
    """The fit that lies on the labelled object, or None."""
    points = on_object([fit.points for fit in fits], truth)
    return next((fit for fit in fits if fit.points is points), None)


def report(data):
    sets = test_sets(data)
    full = sets["full"]
    paths = [sample.image for sample in full]
    boxes = [sample.box for sample in full]
    common = len(sets["common"])
    parts = {"common": np.s_[:common], "challenging": np.s_[common:], "full": np.s_[:]}

    tools = {"face68": tool("lineament"), "face68, effort=2": tool("lineament", effort=2)}
    runs = side_by_side(tools | {"dlib": tool("dlib")}, "fit", paths, boxes, rounds=5)
    tools["deep68"] = tool("lineament", model="deep68")
    runs |= side_by_side({"deep68": tools["deep68"]}, "fit", paths, boxes)  # Once is long enough.
    speed_table(
        f"This is the time of one fit from a box, over the {len(full)} faces of 300-W full:", runs
    )
    errors = {
        label: point_errors([found[0] for found in runs[label].found], full) for label in tools
    }
    rows = [[label, *(errors[label][part].mean() for part in parts.values())] for label in tools]
    table("This is the mean ec68 on 300-W, from its official boxes:", ["Model", *parts], rows)

    decoded = (replace(face, image=lineament.read_image(face.image, grey=True)) for face in full)
    full = full.with_samples(decoded)
    _report_boxes(lineament.load(), full, paths, errors["face68"].mean(axis=1))
    fast, deep = (_uncertainty(lineament.load(name), full, parts, data) for name in _MODELS)
    table(
        "From the official boxes, the models are also tested on their uncertainty, on pins, and on "
        "how far the eyes and the mouth are open:",
        ["Figure", *_MODELS],
        [[*row, other[1]] for row, other in zip(fast, deep, strict=True)],
    )


def point_errors(shapes, faces):
    """(faces, 68) errors by ec68, the inter-ocular NME."""
    found = [[shape] for shape in shapes]
    return score(found, faces.scheme, faces, "ec68", "boxes", [0]).point_errors


def _report_boxes(model, faces, paths, official):
    boxes = np.array([sample.box for sample in faces])
    centres = np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2)
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, len(boxes))
    steps = np.tile(np.c_[np.cos(angles), np.sin(angles)] * (boxes[:, 2:] - boxes[:, :2]), 2)
    detected = {
        "From dlib's detector": untimed(tool("dlib"), "boxes", paths),
        "From the Viola-Jones detector": in_order(
            lambda sample: ViolaJones().boxes(sample.image, _SMALLEST_BOX), faces
        ),
    }
    trials = {
        "Moved by 10%": boxes + 0.1 * steps,
        "Scaled by 0.8": centres + 0.8 * (boxes - centres),
        "Scaled by 1.25": centres + 1.25 * (boxes - centres),
    }
    for label, found in detected.items():
        trials[label] = [
            on_object([box.reshape(2, 2) for box in some], sample.points)
            for some, sample in zip(found, faces, strict=True)
        ]
    rows = []
    for label, trial in trials.items():
        used = [index for index, box in enumerate(trial) if box is not None]
        shapes = [model.fit(faces[index].image, trial[index].ravel()).points for index in used]
        error = point_errors(shapes, faces.with_samples(faces[index] for index in used)).mean()
        rows.append([label, len(used), error, f"{error / official[used].mean() - 1:+.1%}"])
    header = ["Box", "Faces", "Mean ec68", "Change from the official box, on the same faces"]
    table("`face68` starts from other boxes, on 300-W full:", header, rows)


def _uncertainty(model, faces, parts, data):
    """Rows of a label and a figure."""
    fits = list(in_order(lambda sample: model.fit(sample.image, sample.box), faces))
    found = np.array([fit.points for fit in fits])
    errors = point_errors(found, faces)
    return [
        *_coverage(fits, faces, parts),
        *_confidence(model, fits, errors, data),
        _pins(model, faces, errors),
        *_openings(found, faces.shapes),
    ]


def in_ellipses(fits, shapes):
    """(faces, points): whether each true point is in its 90% ellipse."""
    offsets = np.array([fit.points for fit in fits]) - shapes
    whitened = whiten(offsets, np.array([fit.covariance for fit in fits]))
    return np.square(whitened).sum(axis=2) < CHI_SQUARE_90


def _coverage(fits, faces, parts):
    inside = in_ellipses(fits, faces.shapes)
    for name, part in parts.items():
        yield [f"Labels inside the 90% ellipses, {name}", f"{inside[part].mean():.1%}"]


def _confidence(model, fits, errors, data):
    rng = np.random.default_rng(0)
    face_free = []
    for scene in backgrounds(data, "test"):
        image = lineament.read_image(scene.image)
        side = rng.uniform(0.2, 0.9) * min(image.shape[:2])
        corner = rng.random(2) * (np.array(image.shape[1::-1]) - side)
        face_free.append(model.fit(image, (*corner, *(corner + side))).confidence)
    confidence = np.array([fit.confidence for fit in fits])
    failed = errors.mean(axis=1) > MEASURES["ec68"].failure
    for name, bad in (("failed fits", confidence[failed]), ("crops with no face", face_free)):
        label = f"ROC AUC of `confidence`, good fits against {name} (and their number)"
        yield [label, f"{roc_auc(confidence[~failed], bad)} ({len(bad)})"]


def roc_auc(high, low):
    """As text: the chance that a score of `high` is above one of `low`."""
    if not (len(high) and len(low)):
        return "n/a"
    is_high = np.repeat([True, False], [len(high), len(low)])
    return f"{roc_auc_score(is_high, np.concatenate([high, low])):.3f}"


def _pins(model, faces, errors):
    worst, others = np.split(np.argsort(-errors, axis=1), [5], axis=1)

    def refit(index):
        sample = faces[index]
        pins = {point: sample.points[point] for point in worst[index]}
        return model.fit(sample.image, sample.box, pins=pins).points

    pinned = point_errors(list(in_order(refit, range(len(faces)))), faces)
    before = np.take_along_axis(errors, others, axis=1).mean()
    after = np.take_along_axis(pinned, others, axis=1).mean()
    label = "Change in the other points' error when the five worst are pinned"
    return [label, f"{after / before - 1:+.1%}"]


def _openings(found, truth):
    eye_corners = np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)
    for name, upper, lower in (
        ("eye", [37, 38, 43, 44], [41, 40, 47, 46]),
        ("mouth", [61, 62, 63], [67, 66, 65]),
    ):
        gaps = [
            np.linalg.norm(shapes[:, upper] - shapes[:, lower], axis=2).mean(axis=1) / eye_corners
            for shapes in (found, truth)
        ]
        yield [
            f"Correlation of the fitted with the labelled {name} opening",
            np.corrcoef(gaps)[0, 1],
        ]
