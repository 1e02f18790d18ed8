"""Whether `visibility` tells the points under a pasted patch from the rest."""

from itertools import pairwise

import numpy as np
from contenders import MODELS, all_labelled_faces, loaded, share
from fitting import in_ellipses, point_errors, roc_auc
from harness import table
from spoiling import patched, scenery

import lineament

_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def report(data, models=MODELS, part="test"):
    faces = all_labelled_faces(data, part)
    pictures = scenery(data, part)
    rng = np.random.default_rng(0)
    photos = (lineament.read_image(face.image, grey=True) for face in faces)
    spoilt = [patched(*pair, pictures, rng) for pair in zip(photos, faces.shapes, strict=True)]
    images, covered = zip(*spoilt, strict=True)
    covered = np.array(covered)
    # A point beyond the image is hidden too, but too easily told to count.
    last_pixels = np.array([image.shape[::-1] for image in images])[:, None] - 1
    framed = ((faces.shapes >= 0) & (faces.shapes <= last_pixels)).all(axis=2)
    hidden = covered[framed]
    rows = []
    outcomes = {}
    for label, model in loaded(models).items():
        fits = [model.fit(image, face.box) for image, face in zip(images, faces, strict=True)]
        chances = np.array([fit.visibility for fit in fits])[framed]
        spreads = np.array([np.trace(fit.covariance, axis1=1, axis2=2) for fit in fits])
        spreads /= np.square(np.ptp(faces.shapes, axis=1).mean(axis=1, keepdims=True))
        spreads = spreads[framed]
        errors = point_errors([fit.points for fit in fits], faces)[framed]
        rows.append(
            [
                label,
                roc_auc(chances[~hidden], chances[hidden]),
                roc_auc(spreads[hidden], spreads[~hidden]),
                errors[hidden].mean(),
                errors[~hidden].mean(),
                share(in_ellipses(fits, faces.shapes)[framed][hidden]),
            ]
        )
        outcomes[label] = chances, ~hidden
    title = (
        f"The patches on {len(faces)} faces hide {hidden.sum():,} points, and leave "
        f"{(~hidden).sum():,} visible:"
    )
    header = [
        "Model",
        "ROC AUC of `visibility`",
        "ROC AUC of the ellipse's size",
        "Mean ec68, hidden points",
        "Mean ec68, visible points",
        "Hidden labels inside the 90% ellipses",
    ]
    table(title, header, rows)
    calibration_table(outcomes, _BINS, "`visibility`", "points", "visible")


def calibration_table(outcomes, edges, chance, things, event):
    """`outcomes` has, for each model, the chances that it gave and which of them came true."""
    rows = [[f"{low} to {high}"] for low, high in pairwise(edges)]
    header = [chance]
    for label, (chances, came_true) in outcomes.items():
        header += [f"{label}: {column}" for column in (things, "predicted", event)]
        bins = np.digitize(chances, edges[1:-1])
        for number, row in enumerate(rows):
            chosen = bins == number
            row += [chosen.sum(), share(chances[chosen]), share(came_true[chosen])]
    title = (
        f"Here all those {things} are grouped by their {chance}. Its mean in a group predicts the "
        f"share that are {event}:"
    )
    table(title, header, rows)
