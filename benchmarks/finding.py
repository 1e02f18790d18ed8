"""`lineament.find` with its defaults, beside MediaPipe and dlib."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from data import backgrounds, wider, wild_faces
from fitting import test_sets
from harness import alone, side_by_side, speed_table, table, tool, untimed

import lineament
from lineament.core.boxes import box_overlaps
from lineament.core.geometry import fit_similarity, invert, transform
from lineament.evaluation.evaluate import on_object, score

TOOLS = {"Lineament": tool("lineament"), "MediaPipe": tool("mediapipe"), "dlib": tool("dlib")}
MIN_FACE = 0.05
_INTERCEPT = 100  # A constant input, so large that the ridge penalty spares its weight.


def report(data):
    sets = test_sets(data)
    _report_speed(sets["common"])
    _report_accuracy(data, sets)
    _report_crowds(data)


def photos_of_one_face(faces, folder):
    """Every fifth face in a 640×480 file, where it is the only one found."""
    paths = []
    for number, sample in enumerate(faces[::5]):
        photo = cv2.imread(str(sample.image))
        rows, columns = max(480 - photo.shape[0], 0), max(640 - photo.shape[1], 0)
        sides = (rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
        photo = cv2.copyMakeBorder(photo, *sides, cv2.BORDER_REPLICATE)[:480, :640]
        if len(lineament.find(photo)) == 1:
            paths.append(Path(folder, f"{number}.png"))
            cv2.imwrite(str(paths[-1]), photo)
    return paths


def _report_speed(faces):
    with tempfile.TemporaryDirectory() as folder:
        small = photos_of_one_face(faces, folder)
        large = [path.with_suffix(".bmp") for path in small[:8]]
        for source, path in zip(small, large, strict=False):
            cv2.imwrite(str(path), cv2.resize(cv2.imread(str(source)), (4000, 3000)))
        runs = side_by_side(TOOLS, "find", small, colour=True, rounds=5)
        title = f"Each tool finds the landmarks in {len(small)} photos of one face, at 640×480:"
        speed_table(title, runs)
        ours = alone(tool("lineament"), "find", large, colour=True, rounds=5).ms
        resize = alone(tool("opencv"), "resize", large, colour=True, rounds=5).ms
    added = ours - runs["Lineament"].ms
    print(
        f"\nAt 4000×3000, where it still looks for faces of 48 px, `find` takes {ours:.1f} ms. "
        f"The added time is {added / resize:.2f}× the {resize:.1f} ms that OpenCV takes to shrink "
        "such a photo to 640×480 by averaging."
    )


def _report_accuracy(data, sets):
    to_68 = mesh_map(wild_faces(data))
    scheme = sets["full"].scheme
    tools = TOOLS | {"MediaPipe": tool("mediapipe", faces=4)}
    bioid = lineament.read_dataset(data / "bioid", "bioid20")
    rows = []
    for name, faces in (
        ("300-W common, ec68", sets["common"]),
        ("300-W challenging, ec68", sets["challenging"]),
        ("BioID, me17", bioid),
    ):
        row = [name]
        for label, one_tool in tools.items():
            found = untimed(one_tool, "find", [sample.image for sample in faces])
            if label == "MediaPipe":
                found = [list(map(to_68, meshes)) for meshes in found]
            figures = score(found, scheme, faces, None, "detector", [0]).summary
            # dlib's model was trained on 300-W's test faces too.
            median = "n/a" if label == "dlib" and faces is not bioid else f"{figures['median']:.2f}"
            row.append(f"{median} ({figures['misses'] / len(faces):.1%})")
        if faces is bioid:  # It has no official boxes.
            row.append("n/a")
        else:
            row.append(lineament.evaluate(lineament.load(), faces).summary["median"])
        rows.append(row)
    title = "This is the median error end to end, with the share of faces missed in brackets:"
    table(title, ["Set", *tools, "Lineament, from the official boxes"], rows)


def mesh_map(faces):
    """MediaPipe's mesh to 68 points."""
    return ridge_map(untimed(tool("mediapipe"), "find", [sample.image for sample in faces]), faces)


def ridge_map(found, faces):
    """A tool's points to the labelled ones: ridge regression on training faces, once aligned."""
    reference = None
    inputs = []
    targets = []
    for meshes, sample in zip(found, faces, strict=True):
        if (mesh := on_object(meshes, sample.points)) is None:
            continue
        if reference is None:
            reference = (mesh - mesh.mean(axis=0)) / mesh.std(axis=0).mean()
        upright = fit_similarity(mesh, reference)
        inputs.append(np.append(transform(upright, mesh), _INTERCEPT))
        targets.append(transform(upright, sample.points).ravel())
    inputs = np.array(inputs)
    weights = np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ targets)

    def to_68(mesh):
        upright = fit_similarity(mesh, reference)
        points = np.append(transform(upright, mesh), _INTERCEPT) @ weights
        return transform(invert(upright), points.reshape(-1, 2))

    return to_68


def _report_crowds(data):
    tools = {
        "Lineament": tool("lineament"),
        "MediaPipe, short range": tool("mediapipe"),
        "MediaPipe, full range": tool("mediapipe", full_range=True),
        "dlib, upsampled twice": tool("dlib", upsample=2),
    }
    scenes = wider(data, "test")
    empty = backgrounds(data, "test")
    rows = []
    for label, one_tool in tools.items():
        found = untimed(one_tool, "boxes", [scene.image for scene in scenes + empty])
        hits, false, wanted = np.sum(list(map(tally, found, scenes)), axis=0)
        alarms = sum(map(len, found[len(scenes) :]))
        rows.append([label, f"{hits / wanted:.1%}", f"{hits / (hits + false):.1%}", alarms])
    header = ["Tool", "Recall", "Precision", f"False faces in {len(empty)} pictures with no face"]
    table(crowds_title(wanted, scenes), header, rows)


def crowds_title(wanted, scenes):
    return (
        f"The tools look for {wanted:,} faces in {len(scenes)} WIDER FACE photos of 400 px. These "
        f"are the faces of at least {MIN_FACE:.0%} of a photo's longer side:"
    )


def tally(boxes, scene, smallest=None):
    """Hits, false faces and faces wanted. A hit on a face under `smallest` px counts neither way.

    Tools draw boxes differently, so an overlap of 0.3 is a match.
    """
    sizes = (scene.boxes[:, 2:] - scene.boxes[:, :2]).mean(axis=1)
    if smallest is None:
        smallest = MIN_FACE * max(lineament.read_image(scene.image).shape)
    wanted = sizes >= smallest
    matched = np.zeros(len(sizes), bool)
    false = 0
    for overlaps in box_overlaps(np.reshape(boxes, (-1, 4)), scene.boxes):
        with_unmatched = overlaps * ~matched
        if with_unmatched.max(initial=0) >= 0.3:
            matched[with_unmatched.argmax()] = True
        else:
            false += 1
    return (matched & wanted).sum(), false, wanted.sum()
