"""The rows of the features' tables. Run as a script, it times one of them in a fresh process.

It imports little, so that the peak memory is the feature's own.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import lineament
from lineament.datasets.registry import FORMATS

# The usual sizes.
FACES = 24
CROWD = 20
FRAMES = 60
SHAPES = 100
WIDE_ROW = 1000
OBJECTS = 3
NETWORK_VIEWS = 500
PRETRAINED_VIEWS = 16

_MOST_CALLS = 5
_ENOUGH_SECONDS = 0.3


class Feature(NamedTuple):
    """Something that a user does.

    Attributes:
        call: Does it through the API. Only this is timed.
        command: The arguments that do it through the command, if any do.
        prepare: Gives what `call` takes as its argument, if it takes one.
        grows: Whether it has an input that can be ten times as large.
    """

    call: Callable
    command: list | None = None
    prepare: Callable | None = None
    grows: bool = True


def faces(folder):
    """Each function here gives features by their labels, on the inputs in `folder`."""
    return _finding(folder) | _fitting(folder) | _describing(folder) | _tracking(folder)


def _finding(folder):
    photos = folder / "photos"
    crowd = folder / "crowd.jpg"
    return {
        f"Find the faces in {FACES} photos": _find(photos),
        "The same with `any_rotation`": Feature(
            lambda: list(lineament.find_all(photos, any_rotation=True)),
            ["find", photos, "--any-rotation"],
        ),
        **{
            f"The same with `{model}`": _find(photos, model=model)
            for model in ("open68", "deep68", "stasm77", "basm68")
        },
        f"Find the faces in {FACES} DICOM files": _find(folder / "dicom"),
        f"Find {CROWD} faces in one photo": Feature(
            lambda: lineament.find(crowd, 0.02), ["find", crowd, "--min-face", "0.02"]
        ),
        f"Detect boxes in {FACES} photos": Feature(
            lambda: list(map(lineament.detect, photos.iterdir())), ["detect", photos]
        ),
    }


def _find(*images, model="face68"):
    return Feature(
        lambda loaded: list(lineament.find_all(images, loaded)),
        ["find", *images, "--model", model],
        partial(lineament.load, model),
    )


def _fitting(folder):
    def decoded():
        labelled = lineament.read_dataset(folder / "faces.csv")
        return [(lineament.read_image(sample.image), sample.points) for sample in labelled]

    def from_boxes(pairs):
        model = lineament.load()
        return [model.fit(image, (*imm.min(axis=0), *imm.max(axis=0))) for image, imm in pairs]

    def from_pins(pairs):
        model = lineament.load()
        # The outer eye corners and the chin, from IMM's numbers to iBUG's.
        return [
            model.fit(image, pins={36: imm[21], 45: imm[13], 8: imm[6]}) for image, imm in pairs
        ]

    return {
        f"Fit {FACES} faces from boxes": Feature(from_boxes, prepare=decoded),
        f"Fit {FACES} faces from pins": Feature(from_pins, prepare=decoded),
    }


def _describing(folder):
    """Through the API, the faces have been found already."""
    photos = folder / "photos"

    def found():
        images = map(lineament.read_image, photos.iterdir())
        return [(fit, image) for image in images for fit in lineament.find(image, max_faces=1)]

    def feature(work, *command):
        def call(pairs):
            for fit, image in pairs:
                work(replace(fit), image)  # A fit remembers its results, and a copy does not.

        return Feature(call, list(command), found)

    def crop(template, ending):
        options = ["--template", template, "--format", ending, "-o", folder / template]
        return feature(lambda fit, image: fit.crop(image, template=template), *cropping, *options)

    finding = ["find", photos]
    cropping = ["crop", photos]
    return {
        f"Fit the 3D mesh of {FACES} faces": feature(
            lambda fit, _: fit.mesh, *finding, "--meshes", folder / "meshes"
        ),
        "Read their expression": feature(lambda fit, _: fit.expression, *finding, "--measures"),
        "Read their pupils and gaze": feature(lambda fit, _: fit.gaze, *finding, "--measures"),
        "Mask their lips": feature(lambda fit, _: fit.mask("lips")),
        "Mask their visible skin": feature(lambda fit, _: fit.mask("skin", visible_only=True)),
        "Crop them for ArcFace, as PNG": crop("arcface", "png"),
        "Crop them for FFHQ, as JPEG": crop("ffhq", "jpg"),
        "Draw them": feature(
            lambda fit, image: lineament.draw(image, [fit]), *finding, "--draw", folder / "drawn"
        ),
    }


def _tracking(folder):
    clip = folder / "clip.mp4"

    def follow(tracker):
        return [tracker.update(f.pixels, f.time) for f in lineament.Video(clip, grey=True)]

    return {
        f"Track a face through {FRAMES} frames": Feature(
            lambda: follow(lineament.Tracker()), ["track", clip]
        ),
        "Track its box alone": Feature(
            lambda: follow(lineament.BoxTracker()), ["track", clip, "--boxes"]
        ),
    }


def labels_in(folder, name):
    """Where the data set in the format `name` is kept."""
    record = FORMATS[name]
    return folder / (name if record.file_a_shape else name + record.ending)


def files(folder):
    def copying(source, name):
        # Writing over earlier labels is another job, so each copy has a new name.
        targets = (source.with_stem(f"{source.stem}-copy{number}") for number in count())
        return Feature(
            lambda: lineament.write_dataset(lineament.read_dataset(source), next(targets), name),
            ["convert", source, next(targets), "--format", name],
        )

    rows = {f"`{name}`": copying(labels_in(folder, name), name) for name in FORMATS}
    return rows | {f"One `csv` row of {WIDE_ROW:,} points": copying(folder / "wide.csv", "csv")}


def trained(folder):
    """Both sizes use the models that were trained at the usual one, in the folder "1"."""
    of_faces = folder.with_name("1") / "faces-regression.lineament"
    of_objects = of_faces.with_stem("objects-regression")
    with_backbone = of_faces.with_stem("objects-pretrained")
    labels = folder / "faces.csv"
    page = folder / "report.html"
    graph = folder / "open68.onnx"

    def evaluate(dataset):
        return lineament.evaluate(lineament.load(of_faces), dataset)

    def report(dataset):
        lineament.write_report({"own": evaluate(dataset)}, page)

    evaluating = ["evaluate", labels, "--model", of_faces]
    read = partial(lineament.read_dataset, labels)
    photos = sorted((folder / "photos").iterdir())
    return {
        f"Evaluate `regression` on {FACES} faces": Feature(evaluate, evaluating, read),
        "The same, with a report": Feature(report, [*evaluating, "--report", page], read),
        f"Find the object in {FACES} photos": _find(folder / "photos", model=of_objects),
        "Find it in 1 photo with `pretrained`": _find(*photos[::FACES], model=with_backbone),
        "Export `open68` to ONNX": Feature(
            lambda: lineament.load("open68").export(graph),
            ["export", "open68", "-o", graph],
            grows=False,
        ),
    }


def forget_pictures():
    """A backbone keeps the features of its last pictures, which would flatter a repeated call."""
    if backbone := sys.modules.get("lineament.features.backbone"):
        backbone._tokens.cache_clear()


def measure(feature, warm_up):
    """The least seconds of a few calls, or of one if it is slow."""
    call = partial(feature.call, feature.prepare()) if feature.prepare else feature.call
    if warm_up:
        call()
    seconds = []
    while len(seconds) < _MOST_CALLS and sum(seconds) < _ENOUGH_SECONDS:
        forget_pictures()
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


if __name__ == "__main__":
    _, group, label, *folders = sys.argv
    features = [globals()[group](Path(folder))[label] for folder in folders]
    print(json.dumps([measure(feature, warm_up=feature is features[0]) for feature in features]))
