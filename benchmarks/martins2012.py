"""Two tables of Martins et al. (2012), with every row on the same detectors and starts."""

import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import count, repeat
from pathlib import Path

import numpy as np
from fitting import test_sets
from harness import alone, side_by_side, table, tool
from sequences import Sequence, script_of
from threadpoolctl import threadpool_limits
from tracking import lone_faces

import lineament
from lineament.core.geometry import align, fit_similarity, transform
from lineament.core.parallel import core_count
from lineament.core.resampling import to_grey
from lineament.evaluation.evaluate import score
from lineament.evaluation.plots import error_curves
from lineament.fitting.clm.strategies import STRATEGIES
from lineament.fitting.stage import search
from lineament.schemes.conversion import convert
from lineament.training.clm.tuning import perturbed
from lineament.training.trainer import SHAPE_MODES

CURVES = Path(__file__).parent / "results"
_START = "(the start shapes)"
_PRIORS = {"Fixed (`bclm-kde`)": "bclm-kde", "Adaptive (`basm-kde`)": "basm-kde"}
_TRUSTS = (0.03, 0.1, 0.3, 1.0)
_SEQUENCES = 6
_FRAMES = 360


def report(data):
    bioid = lineament.read_dataset(data / "bioid", "bioid20")
    halves = lineament.read_dataset(data / "imm", "imm58", subject=r"^\d+").split(0.5)
    settings = lineament.BasmSettings(trials=72)
    with ProcessPoolExecutor(2) as pool:  # Threads gain little on tuning's many small steps.
        models = list(pool.map(lineament.train, halves, repeat(settings)))
    sets = {
        "IMM": list(zip(models, halves[::-1], strict=True)),
        "BioID": [(lineament.load("basm68"), bioid.to("me17"))],
    }
    _report_strategies(sets, lone_faces(test_sets(data)["common"], _SEQUENCES))
    _report_priors(sets)
    _report_against_stasm(bioid)


def _report_strategies(sets, tracked_faces):
    results = {name: _fitted(folds) for name, folds in sets.items()}
    CURVES.mkdir(exist_ok=True)
    for name, curves in results.items():
        error_curves(curves).savefig(CURVES / f"{name}.png")
    with ProcessPoolExecutor(core_count()) as pool:  # Tracking is not timed.
        errors = np.hstack(list(pool.map(_tracked, tracked_faces, count())))
    more = {
        name: [own.mean(), own.std(), results["BioID"][name].summary["median_ms"]]
        for name, own in zip(STRATEGIES, errors, strict=True)
    }
    table(
        "For each strategy, the table gives the share of faces within 7.5 px RMS (and the median "
        "RMS error), and the RMS error in tracking:",
        ["Strategy", *sets, "Tracking: mean, px", "Tracking: standard deviation, px", "Fit, ms"],
        [
            [name, *(_share(by[name]) for by in results.values()), *more.get(name, [""] * 3)]
            for name in (_START, *STRATEGIES)
        ],
    )


def _report_priors(sets):
    """Martins et al. have no such factor, so theirs is whatever their covariances imply."""

    def with_trusts(model):
        strategies = {
            f"{name} {trust}": replace(model.strategies[name], trust=trust, modes=SHAPE_MODES)
            for name in _PRIORS.values()
            for trust in _TRUSTS
        }
        return replace(model, strategies=strategies)

    rows = []
    for set_name, folds in sets.items():
        results = _fitted([(with_trusts(model), faces) for model, faces in folds])
        for label, name in _PRIORS.items():
            rows.append([set_name, label, *(_share(results[f"{name} {t}"]) for t in _TRUSTS)])
    table(
        "Here the trust, which is the weight of the detectors against the prior, is not tuned. The "
        "figures are again the share within 7.5 px RMS, and the median:",
        ["Set", "Prior", *(f"Trust {trust:g}" for trust in _TRUSTS)],
        rows,
    )


def _share(evaluation):
    return f"{1 - evaluation.summary['failure_rate']:.1%} ({evaluation.summary['median']:.2f})"


def _fitted(folds):
    """Each strategy's evaluation. A start shape is the mean, put on the labels and jittered."""
    rng = np.random.default_rng(0)
    shapes = defaultdict(list)
    seconds = defaultdict(list)
    for model, faces in folds:
        mean = convert(model.cascade.mean, model.scheme, faces.scheme)
        for sample in faces:
            image = lineament.read_image(sample.image, grey=True)
            placed = transform(fit_similarity(mean, sample.points), model.cascade.mean)
            start = perturbed(placed, rng)
            shapes[_START].append([start])
            seconds[_START].append(0)
            for name in model.strategies:
                began = time.perf_counter()
                shapes[name].append([model.fit(image, start=start, strategy=name).points])
                seconds[name].append(time.perf_counter() - began)
    faces = faces.with_samples(sample for _, part in folds for sample in part)
    return {
        name: score(found, model.scheme, faces, "rms", "perturbed", seconds[name])
        for name, found in shapes.items()
    }


def _tracked(sample, seed):
    """(strategies, frames) errors. Each search starts from its last, with no detector's help."""
    model = lineament.load("basm68")
    script = script_of(sample, _FRAMES, seed=seed, sway=0.5, speak=(4, 2), spoil=True)
    errors = defaultdict(list)
    states = {}
    with threadpool_limits(1):
        for frame, truth in Sequence(str(sample.image), **script):
            grey = to_grey(frame)
            for name in STRATEGIES:
                points, belief = states.get(name) or (align(model.cascade.mean, truth), None)
                stages = model.with_strategy(name).cascade.stages
                state = search(stages, grey, points, None, belief and belief.for_next_frame())
                states[name] = state.points, state.belief
                errors[name].append(np.sqrt(2 * np.mean(np.square(state.points - truth))))
    return np.array(list(errors.values()))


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
    fit = alone(ours, "fit", found, inputs=boxes)
    rows = []
    for (label, run), name in zip(runs.items(), ("ibug68", "stasm77"), strict=True):
        scheme = lineament.get_scheme(name)
        figures = score(run.found, scheme, bioid, "me17", "detector", run.seconds).summary
        rows.append([label, figures["median"], figures["misses"], run.ms])
    header = ["Tool", "Median me17", "Faces missed", "Time, ms"]
    table("`basm68` and Stasm find and fit BioID's faces:", header, rows)
    print(f"\n`basm68`'s fit from a box takes {fit.ms:.1f} ms.")
