"""stasm77 beside Stasm 4.1, on BioID and 300-W."""

import numpy as np
from fitting import test_sets
from harness import Run, alone, side_by_side, table, tool

import lineament
from lineament.core.parallel import in_parallel
from lineament.evaluation.evaluate import score
from lineament.fitting.multiview import FIVE_POINTS

_STASM = "Stasm 4.1"
_TOOLS = {"stasm77": tool("lineament", model="stasm77"), _STASM: tool("stasm")}
_SCHEME = lineament.get_scheme("stasm77")


def report(data):
    faces = lineament.read_dataset(data / "bioid", "bioid20")
    images = [sample.image for sample in faces]
    runs = side_by_side(_TOOLS, "find", images)
    runs["stasm77, Viola-Jones"] = _with_viola_jones(images)
    rows = _rows(runs, faces, "me17", "detector")
    table(
        f"Each tool finds and fits the faces of BioID's {len(faces)} images:", _header("me17"), rows
    )

    labelled = {_SCHEME.index(name): faces.scheme.index(name) for name in FIVE_POINTS}
    pins = [
        {point: sample.points[label].tolist() for point, label in labelled.items()}
        for sample in faces
    ]
    rows = _rows(side_by_side(_TOOLS, "pinned", images, pins), faces, "me17", "pins")
    table(
        "Each tool fits the same faces from five pins at their labelled places:",
        _header("me17"),
        rows,
    )

    sets = test_sets(data)
    rows = []
    for name in ("common", "challenging"):
        runs = side_by_side(_TOOLS, "find", [sample.image for sample in sets[name]])
        for label, *figures in _rows(runs, sets[name], "ec68", "detector"):
            rows.append([f"{label}, {name}", *figures])
    # Stasm gives up quickly where it finds no face, which is on most of the challenging set.
    kept = [number for number, found in enumerate(runs[_STASM].found) if found]
    runs = {
        label: Run([run.found[number] for number in kept], run.seconds[kept])
        for label, run in runs.items()
    }
    faces = sets["challenging"].with_samples(sets["challenging"][number] for number in kept)
    for label, *figures in _rows(runs, faces, "ec68", "detector"):
        rows.append([f"{label}, the {len(kept)} challenging where Stasm finds a face", *figures])
    table(
        "Each tool finds and fits 300-W's faces, and its 77 points are converted to 68 by "
        "`Fit.to`:",
        _header("ec68"),
        rows,
    )


def _with_viola_jones(images):
    """It is slow, so only every tenth image is timed. They are all of one size."""
    model = lineament.load("stasm77")

    def find(image):
        return [fit.points for fit in model.find(image, detector="viola-jones")]

    timed = alone(tool("lineament", model="stasm77", detector="viola-jones"), "find", images[::10])
    return Run(in_parallel(find, images), np.full(len(images), timed.seconds.mean()))


def _header(measure):
    return ["Tool", f"Median {measure}", "Faces missed", "Time, ms", "Speed over Stasm's"]


def _rows(runs, faces, measure, start):
    for label, run in runs.items():
        figures = score(run.found, _SCHEME, faces, measure, start, run.seconds).summary
        ratio = f"{runs[_STASM].ms / run.ms:.1f}×"
        yield [label, figures["median"], figures["misses"], run.ms, ratio]
