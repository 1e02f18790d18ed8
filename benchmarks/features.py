"""Every feature through the API and the command, at a usual size and at ten times it.

The inputs are made from IMM, which no bundled model learnt from.
"""

import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import feature_calls
import feature_inputs
from feature_calls import FACES, OBJECTS, SHAPES
from harness import COMMAND, process, significant, table

import lineament
from lineament.training.methods import METHODS

_OBJECT_METHODS = ("regression", "pretrained")
_COMMAND_HEADER = ["Command, s", "Command at 10×", "Command's peak, MB"]
# The command, with a stopwatch around its call of the API, so that one slow run gives both times.
_TIMED_TRAINING = """
import sys, time, lineament, lineament.cli
def timed(*arguments, train=lineament.train, **options):
    began = time.perf_counter()
    model = train(*arguments, **options)
    print(time.perf_counter() - began)
    return model
lineament.train = timed
lineament.cli.main(["train", *sys.argv[1:]])
"""


def report_faces(data):
    with _inputs(data, feature_inputs.for_faces) as folders:
        title = "These are the features for faces, in photos and video of 640×480:"
        _report(title, "Job", feature_calls.faces, folders)


def report_files(data):
    with _inputs(data, feature_inputs.for_files) as folders:
        title = f"In each format, {SHAPES} shapes of 58 points are read and then written again:"
        _report(title, "Format", feature_calls.files, folders)


def report_methods(data):
    with _inputs(data, feature_inputs.for_methods) as folders:
        jobs = [(method, "faces", FACES, folders) for method in METHODS if method != "pretrained"]
        # These are slow, and the section on objects has them at larger sizes.
        jobs += [(method, "objects", OBJECTS, folders[:1]) for method in _OBJECT_METHODS]
        table(
            "Each method trains a model:",
            ["Method and data", "API, s", "API at 10×", *_COMMAND_HEADER],
            (
                [f"`{method}` on {count} {labels}", *_training_cells(method, labels, sizes)]
                for method, labels, count, sizes in jobs
            ),
        )
        _report("Models are then put to use:", "Job", feature_calls.trained, folders)


@contextmanager
def _inputs(data, write):
    """A folder of inputs at the usual size, and one at ten times it."""
    faces = lineament.read_dataset(data / "imm", "imm58")
    with tempfile.TemporaryDirectory() as temporary:
        folders = {times: Path(temporary, str(times)) for times in (1, 10)}
        for times, folder in folders.items():
            write(folder, faces, times)
        yield list(folders.values())


def _report(title, subject, group, folders):
    header = [subject, "API, ms", "API at 10×", "API's peak, MB", *_COMMAND_HEADER]
    table(title, header, (_row(group, label, folders) for label in group(folders[0])))


def _row(group, label, folders):
    feature = group(folders[0])[label]
    folders = folders if feature.grows else folders[:1]
    run = process([sys.executable, feature_calls.__file__, group.__name__, label, *folders])
    cells = [label, *_growth([1000 * seconds for seconds in json.loads(run.output)]), run.megabytes]
    if not feature.command:
        return [*cells, "", "", ""]
    runs = [process([*COMMAND, *group(folder)[label].command]) for folder in folders]
    return cells + _command_cells(runs)


def _training_cells(method, labels, folders):
    runs = []
    for folder in folders:
        config = folder / f"{method}.toml"
        arguments = [folder / f"{labels}.csv", "-o", folder / f"{labels}-{method}.lineament"]
        arguments += ["--config", config] if config.exists() else ["--method", method]
        runs.append(process([sys.executable, "-c", _TIMED_TRAINING, *arguments]))
    return _growth([float(run.output) for run in runs]) + _command_cells(runs)


def _command_cells(runs):
    return [*_growth([run.seconds for run in runs]), runs[-1].megabytes]


def _growth(times):
    """The time at the usual size, and the factor on it at ten times that, if it was measured."""
    return [significant(times[0]), f"{times[1] / times[0]:.1f}×" if len(times) > 1 else ""]
