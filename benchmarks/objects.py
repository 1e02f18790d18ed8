"""Training on a few images of other objects, beside dlib and DeepLabCut; and labelling.

The cephalograms and the mice are in the data folder's `objects/`, and are left out if it is absent.
"""

import ast
import csv
import json
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from annotating import refit_times
from environments import python_for
from harness import process, table

import lineament
from lineament.annotator.proposals import refit
from lineament.core.geometry import bounding_box, similarity, transform
from lineament.evaluation.holdout import holdout_report
from lineament.features.backbone import is_installed
from lineament.training.data.warps import warped_points

_CLOSE_ENOUGH = 4  # px
_DEFORMATION = 4  # px, at the middle of a bump
_BUMPS = (15, 30, 80)  # px: their standard deviations. The narrowest moves one point alone.
_PEERS_TIME = 10  # Times ours.
_CLOCK = f"Times are by the clock, on {os.cpu_count()} cores"
_WINGS = "Fly wings"
_REACHING = "Reaching mouse"
_OPEN_FIELD = "Open-field mouse"


class Trained(NamedTuple):
    model: lineament.Model
    seconds: float


def report(data):
    wings = lineament.read_dataset(data / "flywings" / "wings.tps")
    known = wings.with_samples(s for n, s in enumerate(wings) if n % 3)
    new = wings[::3]
    lineament.train(known[:3], lineament.RidgeSettings(views=16))  # This compiles the kernels.
    cases = {_WINGS: (known, new)}
    if has_objects := (data / "objects").is_dir():
        taught, tested = cephalograms(data)
        cases |= {
            "Cephalograms": (taught, tested),
            "Cephalograms, from 5 images": (taught[:5], tested),
            "Cephalograms, from 1 image": (taught[:1], tested),
            _REACHING: mice(data, "reaching"),
            _OPEN_FIELD: mice(data, "openfield"),
        }
    trained = report_methods(cases)
    if has_objects:
        report_mice(data, cases, trained)
    report_wings(known, new, trained[_WINGS, "regression"].model)
    report_curve("fly wings", known, new, trained[_WINGS, "regression"])
    people = lineament.read_dataset(data / "imm", "imm58", subject=r"^\d+").split(0.5)
    report_curve("IMM's faces", *people)
    if has_objects:
        report_deeplabcut(cases, trained)


def report_methods(cases):
    """What was trained, by the case's name and the method."""
    trained = {}

    def rows():
        for name, (known, new) in cases.items():
            for method in ("regression", "pretrained") if is_installed() else ("regression",):
                if len(known) >= 3 or method == "pretrained":
                    model, seconds = trained[name, method] = _timed_training(known, method)
                    yield [name, f"`{method}`", *scores(model, new), round(seconds, 1)]

    title = (
        "Each row is one training with the default settings, tested on images that it did not see, "
        f"with no box. {_CLOCK}:"
    )
    header = ["Set", "Method", "Mean error", "Points within 2 mm", "Fit, ms", "Training, s"]
    table(title, header, rows())
    return trained


def report_mice(data, cases, trained):
    rows = []
    for (name, method), (model, _) in trained.items():
        if name == _REACHING:
            rows += absence(model, cases[name][1], method)
    video = next((data / "objects" / "openfield" / "videos").glob("*.mp4"))
    rows += following(trained[_OPEN_FIELD, "regression"].model, video)
    title = "The models of the mice should know an absent point, and the default's follow a video:"
    table(title, ["Figure", "Value"], rows)


def report_deeplabcut(cases, trained):
    def rows():
        for name in (_REACHING, _OPEN_FIELD):
            known, new = cases[name]
            model, seconds = trained[name, "regression"]
            error, _, milliseconds = scores(model, new)
            yield [name, "Lineament's default", error, milliseconds, round(seconds)]
            yield [name, *_deeplabcut(known, new, _PEERS_TIME * seconds)]

    title = f"DeepLabCut gets {_PEERS_TIME} times the default method's training time. {_CLOCK}:"
    table(title, ["Set", "Tool", "Mean error", "Fit, ms", "Training, s"], rows())


def report_curve(name, known, new, from_all=None):
    order = np.random.default_rng(0).permutation(len(known))

    def rows():
        for count in (5, 20, len(known)):
            some = known.with_samples(known.samples[index] for index in sorted(order[:count]))
            model, seconds = (count == len(known) and from_all) or _timed_training(some)
            yield [count, _error(model, new), seconds, *_dlib(some, new)]

    header = ["Training images", "Lineament's error, px", "Lineament's training, s"]
    header += ["dlib's error, px", "dlib's training, s"]
    title = f"With more images of {name}, the mean error on {len(new)} others falls. {_CLOCK}:"
    table(title, header, rows())


def cephalograms(data):
    """ISBI 2015's 150 training images, and its Test1."""
    folder = data / "objects" / "ceph"
    with (folder / "points.csv").open(encoding="utf-8") as file:
        labels = {row["document"]: ast.literal_eval(row["points"]) for row in csv.DictReader(file)}
    samples = [
        lineament.Sample(folder / "images" / name, [(p["x"], p["y"]) for p in points.values()])
        for name, points in sorted(labels.items())
    ]
    scaled = [replace(sample, scale=0.1) for sample in samples]
    dataset = lineament.Dataset(
        scaled, lineament.Scheme.numbered(19), "ceph", extras={"unit": "mm"}
    )
    return dataset[:150], dataset[150:300]


def mice(data, name):
    dataset = lineament.read_dataset(data / "objects" / name)
    return dataset.with_samples(s for n, s in enumerate(dataset) if n % 4), dataset[::4]


def scores(model, dataset):
    """The mean error, the share within 2 mm, and the median time of a fit on decoded pixels."""
    errors = []
    times = []
    for sample in dataset:
        pixels = lineament.read_image(sample.image, grey=not model.sees_colour)
        began = time.perf_counter()
        fit = model.fit(pixels)
        times.append(1000 * (time.perf_counter() - began))
        errors.append(np.linalg.norm(fit.points - sample.points, axis=1))
    errors = np.array(errors)[~np.isnan(dataset.shapes[..., 0])]
    if dataset.extras.get("unit") != "mm":
        return f"{errors.mean():.2f} px", "", round(np.median(times))
    errors *= dataset[0].scale
    return f"{errors.mean():.2f} mm", f"{(errors <= 2).mean():.1%}", round(np.median(times))


def absence(model, dataset, method):
    tongue = dataset.scheme.index("Tongue")
    chances = np.array([model.fit(sample.image).visibility[tongue] for sample in dataset])
    absent = np.isnan(dataset.shapes[:, tongue, 0])
    label = f"The tongue's mean visibility by `{method}`, in the"
    return [
        [f"{label} {absent.sum()} frames without it", chances[absent].mean()],
        [f"{label} {(~absent).sum()} frames with it", chances[~absent].mean()],
    ]


def following(model, video):
    """A flip is a turn of the line from tail to snout by over 90° since the mouse was last seen."""
    tracker = lineament.Tracker(model, smoothing=False)
    frames = [tracker.update(frame.pixels, frame.time) for frame in lineament.Video(video)]
    fits = [fit for found in frames for fit in found]
    headings = np.array([fit["snout"] - fit["tailbase"] for fit in fits])
    return [
        [f"Of the open field's {len(frames)} frames, those with a fit", len(fits)],
        ["Flips of head and tail", int(((headings[1:] * headings[:-1]).sum(axis=1) < 0).sum())],
        ["Ids given to the one mouse", len({fit.track_id for fit in fits})],
    ]


def deformation_kept(model, dataset, width):
    """The slope of the fits' movements on the true ones, under a Gaussian bump at one point."""
    rng = np.random.default_rng(0)
    moves = []
    for number, sample in enumerate(dataset):
        image = lineament.read_image(sample.image, grey=True)
        before = model.fit(image).points
        grid = np.indices(image.shape, np.float32)[::-1].transpose(1, 2, 0)
        for point in np.arange(3 * number, 3 * number + 3) % len(before):
            direction = similarity(_DEFORMATION, rng.uniform(0, 360))[:, 0]
            squared = np.square(grid - sample.points[point]).sum(axis=2, keepdims=True)
            bump = np.exp(-np.minimum(squared / (2 * width**2), 30)) * direction
            sources = np.ascontiguousarray(grid - bump, np.float32)
            deformed = cv2.remap(image, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            moves.append(
                [warped_points(sources, before) - before, model.fit(deformed).points - before]
            )
    true, fitted = np.nan_to_num(moves).swapaxes(0, 1)
    return float((true * fitted).sum() / np.square(true).sum())


def mirrored_every(dataset, step):
    def flipped(sample):
        image = lineament.read_image(sample.image)[:, ::-1].copy()
        return replace(
            sample, image=image, points=sample.points * (-1, 1) + (image.shape[1] - 1, 0)
        )

    return dataset.with_samples(
        flipped(s) if n % step == step - 1 else s for n, s in enumerate(dataset)
    )


def report_wings(known, new, model):
    rng = np.random.default_rng(0)
    elsewhere = new.with_samples(_moved(sample, rng) for sample in new for _ in range(5))
    mixed = lineament.train(mirrored_every(known, 2))
    both = mirrored_every(new, 2)
    sides = [mixed.fit(sample.image).mirrored == n % 2 for n, sample in enumerate(both)]
    early = lineament.train(known[:20])
    figures = holdout_report(lineament.evaluate(model, new), model.cascade.mean)
    rows = [
        ["Mean error with no box, px", _error(model, new)],
        ["The same, moved, scaled and turned", _error(model, elsewhere)],
        ["The same, mirrored", _error(model, mirrored_every(new, 1))],
        ["The same, with half mirrored in training and in use", _error(mixed, both)],
        ["Of those, the share whose side is told rightly", float(np.mean(sides))],
        *(
            [
                f"Share kept of a known bump with a standard deviation of {width} px",
                deformation_kept(model, new, width),
            ]
            for width in _BUMPS
        ),
        ["Procrustes variance, predicted over labelled", figures["variance_ratio"]],
        [
            "Points to correct in an image, once 20 images are labelled",
            float(np.mean([_corrections(early, s) for s in new])),
        ],
        ["A refit on 12 megapixels through HTTP, ms: median, worst", _refit_times(model, new[0])],
    ]
    title = f"The default method learns from {len(known)} fly wings, and is tested on {len(new)}:"
    table(title, ["Figure", "Value"], rows)


def _timed_training(dataset, method="regression"):
    began = time.perf_counter()
    return Trained(lineament.train(dataset, method), time.perf_counter() - began)


def _error(model, dataset):
    distances = np.linalg.norm(lineament.evaluate(model, dataset).found - dataset.shapes, axis=2)
    return float(np.nan_to_num(distances, nan=np.inf).mean())


def _moved(sample, rng):
    """On a larger canvas, since a wing fills its photo and would otherwise lose its ends."""
    image = lineament.read_image(sample.image)
    size = np.array(image.shape[1::-1])
    matrix = similarity(1.25 ** rng.uniform(-1, 1), rng.uniform(-20, 20))
    matrix[:, 2] = size * (0.8 + rng.uniform(-0.15, 0.15, 2)) - matrix[:, :2] @ size / 2
    canvas = (1.6 * size).astype(int).tolist()
    moved = cv2.warpAffine(image, matrix, canvas, borderMode=cv2.BORDER_REPLICATE)
    return lineament.Sample(moved, transform(matrix, sample.points))


def _corrections(model, sample):
    """The worst point is put on its label until none is far from it."""
    image = lineament.read_image(sample.image)
    pins = {}
    proposal = model.fit(image)
    while True:
        errors = np.linalg.norm(refit(model, image, proposal, pins).points - sample.points, axis=1)
        if errors.max() <= _CLOSE_ENOUGH:
            return len(pins)
        pins[int(errors.argmax())] = sample.points[errors.argmax()]


def _refit_times(model, sample):
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(f"{folder}/large.jpg", cv2.resize(cv2.imread(str(sample.image)), (4000, 3000)))
        model.save(f"{folder}/model")
        return refit_times(folder, f"{folder}/model")


def _dlib(own, other):
    """It gets the labels' own boxes on faces, and on wings the whole image."""

    def listed(dataset):
        is_face = dataset.scheme.is_face
        return [
            (str(s.image), bounding_box(s.points) if is_face else None, s.points.tolist())
            for s in dataset
        ]

    command = [python_for("dlib"), Path(__file__).with_name("peer_scripts.py"), "dlib_training"]
    answer = subprocess.check_output(
        command, input=json.dumps([listed(own), listed(other)]).encode()
    )
    found, seconds = json.loads(answer)
    return float(np.linalg.norm(found - other.shapes, axis=2).mean()), seconds


def _deeplabcut(known, new, seconds):
    request = [
        known.scheme.points,
        [(str(sample.image.resolve()), sample.points.tolist()) for sample in known],
        [str(sample.image) for sample in new],
        seconds,
    ]
    command = [python_for("deeplabcut"), Path(__file__).with_name("deeplabcut_script.py")]
    found, milliseconds, steps = json.loads(process(command, json.dumps(request)).output)
    errors = np.linalg.norm(found - new.shapes, axis=2)[~np.isnan(new.shapes[..., 0])]
    tool = f"DeepLabCut, after {steps} steps"
    return tool, f"{errors.mean():.2f} px", round(milliseconds), round(seconds)
