"""Two tables of Martins et al. (2012), with every row on the same detectors and starts."""

import time
from pathlib import Path

import numpy as np
from fitting import test_sets
from harness import side_by_side, table, tool
from sequences import Sequence, script_of
from tracking import lone_faces

import lineament
from lineament.core.geometry import align, fit_similarity, transform
from lineament.evaluation.evaluate import score
from lineament.evaluation.plots import error_curves
from lineament.fitting.clm.strategies import STRATEGIES
from lineament.schemes.conversion import convert
from lineament.training.clm.tuning import perturbed

CURVES = Path(__file__).parent / "results"


def report(data):
    model = lineament.load("basm68")
    bioid = lineament.read_dataset(data / "bioid", "bioid20")
    halves = lineament.read_dataset(data / "imm", "imm58", subject=r"^\d+").split(0.5)
    settings = lineament.BasmSettings(trials=72)
    folds = [(lineament.train(one, settings), other) for one, other in (halves, halves[::-1])]
    results = {"IMM": _fitted(folds), "BioID": _fitted([(model, bioid.to("me17"))])}
    CURVES.mkdir(exist_ok=True)
    for name, curves in results.items():
        error_curves(curves).savefig(CURVES / f"{name}.png")
    tracked = _tracked(model, lone_faces(test_sets(data)["common"], 6))
    rows = [
        [
            name,
            *(
                f"{1 - by[name].summary['failure_rate']:.1%} ({by[name].summary['median']:.2f})"
                for by in results.values()
            ),
            *tracked.get(name, ("", "")),
            results["BioID"][name].summary["median_ms"],
        ]
        for name in results["IMM"]
    ]
    table(
        "Faces within 7.5 px RMS (and the median RMS), and RMS error in tracking:",
        ["Strategy", "IMM", "BioID", "Tracking: mean", "Deviation", "ms"],
        rows,
    )
    print(f"\nThe curves are in {CURVES.name}/, beside this script.")
    _report_against_stasm(bioid)


def _fitted(folds):
    """Each strategy's evaluation. A start shape is the mean, put on the labels and jittered."""
    rng = np.random.default_rng(0)
    shapes = {"start": []}
    seconds = {"start": []}
    for model, faces in folds:
        mean = convert(model.cascade.mean, model.scheme, faces.scheme)
        for sample in faces:
            image = lineament.read_image(sample.image, grey=True)
            start = perturbed(
                transform(fit_similarity(mean, sample.points), model.cascade.mean), rng
            )
            shapes["start"].append([start])
            seconds["start"].append(0)
            for name in STRATEGIES:
                began = time.perf_counter()
                points = model.fit(image, start=start, strategy=name).points
                seconds.setdefault(name, []).append(time.perf_counter() - began)
                shapes.setdefault(name, []).append([points])
    faces = faces.with_samples(sample for _, part in folds for sample in part)
    return {
        name: score(found, model.scheme, faces, "rms", "perturbed", seconds[name])
        for name, found in shapes.items()
    }


def _tracked(model, faces):
    """Each search starts from its own last result, with no detector to put it back."""
    errors = {name: [] for name in STRATEGIES}
    for seed, sample in enumerate(faces):
        script = script_of(sample, 360, seed=seed, sway=0.5, speak=(4, 2), spoil=True)
        states = {}
        for frame, truth in Sequence(str(sample.image), **script):
            for name in STRATEGIES:
                points, belief = states.get(name) or (align(model.cascade.mean, truth), None)
                cascade = model.with_strategy(name).cascade
                outcome = cascade.run(frame, points, None, belief and belief.for_next_frame())
                states[name] = outcome.points, outcome.belief
                errors[name].append(np.sqrt(2 * np.mean(np.square(outcome.points - truth))))
    return {name: (float(np.mean(e)), float(np.std(e))) for name, e in errors.items()}


def _report_against_stasm(bioid):
    images = [sample.image for sample in bioid]
    ours = tool("lineament", model="basm68")
    runs = side_by_side({"basm68": ours, "Stasm 4.1": tool("stasm")}, "find", images)
    boxes = [
        (*shapes[0].min(axis=0), *shapes[0].max(axis=0))
        for shapes in runs["basm68"].found
        if shapes
    ]
    found = [image for image, shapes in zip(images, runs["basm68"].found, strict=True) if shapes]
    fit = side_by_side({"": ours}, "fit", found, boxes, rounds=2)[""]
    rows = []
    for (label, run), name in zip(runs.items(), ("ibug68", "stasm77"), strict=True):
        scheme = lineament.get_scheme(name)
        figures = score(run.found, scheme, bioid, "me17", "detector", run.seconds).summary
        rows.append([label, figures["median"], figures["misses"], run.ms])
    table("BioID, end to end:", ["Tool", "Median me17", "Misses", "ms"], rows)
    print(f"\n`basm68`'s fit from a box takes {fit.ms:.1f} ms.")
