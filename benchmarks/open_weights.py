"""A model that never saw 300-W, such as open68, on equal terms with its peers."""

import numpy as np
from contenders import MESH, MODELS, finders, labelled_faces, loaded, shapes_in
from data import backgrounds, wider, wild_faces
from finding import MIN_FACE, crowds_title, mesh_map, ridge_map, tally
from harness import table, tool, untimed

import lineament
from lineament.core.geometry import bounding_box
from lineament.evaluation.evaluate import score

_PRECISION = 0.97
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
_DLIB_THRESHOLDS = np.arange(-10, 11) / 20


def report(data, models=MODELS, part="test"):
    models = loaded(models)
    _report_accuracy(data, finders(models), part)
    _report_detection(data, models, part)


def _report_accuracy(data, tools, part):
    sets = {name: faces for name, faces in labelled_faces(data, part).items() if name != "full"}
    scored = {face.image for faces in sets.values() for face in faces}
    training = wild_faces(data).where(lambda face: face.image not in scored)
    empty = [scene.image for scene in backgrounds(data, part)]
    rows = []
    for label, find in tools.items():
        if label == MESH:
            maps = {"mapped": mesh_map(training)}
        else:
            learnt = ridge_map(find([face.image for face in training]), training)
            maps = {"mapped": learnt, "as they are": np.asarray}
        found = {name: find([face.image for face in faces]) for name, faces in sets.items()}
        false = sum(map(len, find(empty)))
        for kind, to_68 in maps.items():
            rows.append([label, kind])
            for name, faces in sets.items():
                mapped = [list(map(to_68, shapes)) for shapes in found[name]]
                figures = score(mapped, faces.scheme, faces, "ec68", "detector", [0]).summary
                rows[-1].append(f"{figures['median']:.2f} ({figures['misses'] / len(faces):.1%})")
            rows[-1].append(false)
    header = ["Tool", "Its points", *sets, f"False faces in {len(empty)} pictures with no face"]
    title = "This is the median ec68 on 300-W end to end, with the share missed in brackets:"
    table(title, header, rows)


def _report_detection(data, models, part):
    scenes = wider(data, part)
    paths = [scene.image for scene in scenes]
    images = list(map(lineament.read_image, paths))
    smallest = [MIN_FACE * max(image.shape) for image in images]

    def tallies(boxes):
        return np.sum(list(map(tally, boxes, scenes, smallest)), axis=0)

    def ours(model, threshold):
        found = shapes_in(model, images, threshold=threshold)
        return tallies([list(map(bounding_box, shapes)) for shapes in found])

    scored = untimed(tool("dlib", upsample=2), "scored", paths)

    def dlib(threshold):
        return tallies([[box[:4] for box in boxes if box[4] > threshold] for boxes in scored])

    # The first of each is at the tool's default.
    curves = {
        label: [ours(model, threshold) for threshold in (None, *_THRESHOLDS)]
        for label, model in models.items()
    }
    curves["dlib, upsampled twice"] = list(map(dlib, (0, *_DLIB_THRESHOLDS)))
    rows = []
    for label, curve in curves.items():
        hits, false, wanted = np.transpose(curve)
        recall = hits / wanted
        precision = hits / np.maximum(hits + false, 1)
        best = recall.max(where=precision >= _PRECISION, initial=0)
        rows.append([label, *(f"{share:.1%}" for share in (recall[0], precision[0], best))])
    header = [
        "Recall by default",
        "Precision by default",
        f"Best recall at {_PRECISION:.0%} precision",
    ]
    table(crowds_title(wanted[0], scenes), ["Tool", *header], rows)
