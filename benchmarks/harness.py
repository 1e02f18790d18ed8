"""Running tools side by side, and printing what they did."""

import hashlib
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from environments import PIP_STEPS, RESULTS, python_for

from lineament.core.files import replacing

COMMAND = [sys.executable, "-m", "lineament"]
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Run(NamedTuple):
    """What a tool found in each image, and each image's median time over the rounds."""

    found: list[list[np.ndarray]]
    seconds: np.ndarray

    @property
    def ms(self) -> float:
        return 1000 * float(self.seconds.mean())


def tool(name, **options):
    """One of the worker's tools, with the options for its tasks."""
    return name, options


def side_by_side(tools, task, images, inputs=None, *, colour=False, rounds=1, timed=True):
    """A `Run` for each of the labelled tools. They take turns, so that all meet the same noise."""
    if inputs is None:
        inputs = [None] * len(images)
    images = list(map(str, images))
    request = {"task": task, "images": images, "inputs": inputs, "colour": colour, "timed": timed}
    found = {}
    seconds = {label: [] for label in tools}
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        workers = {label: stack.enter_context(_start(*tools[label], log)) for label in tools}
        for _ in range(rounds):
            for label, worker in workers.items():
                print(json.dumps(request), file=worker.stdin, flush=True)
                if not (line := worker.stdout.readline()):
                    log.seek(0)
                    sys.exit(f"{label} failed:\n{log.read()}")
                found[label], times = json.loads(line)
                seconds[label].append(times)
    return {
        label: Run([list(np.array(one)) for one in found[label]], np.median(seconds[label], axis=0))
        for label in tools
    }


def alone(one_tool, task, images, **options):
    """The `Run` of a single tool."""
    return side_by_side({one_tool[0]: one_tool}, task, images, **options)[one_tool[0]]


def untimed(one_tool, task, images):
    """What a tool finds in each colour image. A peer is run only once on the same images."""

    def run():
        return alone(one_tool, task, images, colour=True, timed=False).found

    if one_tool[0] not in PIP_STEPS:
        return run()
    key = hashlib.sha256(repr((one_tool, PIP_STEPS[one_tool[0]], task)).encode())
    for image in images:
        key.update(Path(image).read_bytes())
    path = RESULTS / f"{one_tool[0]}-{key.hexdigest()[:16]}.npz"
    if not path.exists():
        found = run()
        RESULTS.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            every = [one for some in found for one in some]
            np.savez(file, found=every, ends=np.cumsum(list(map(len, found))))
    with np.load(path) as saved:
        return [list(some) for some in np.split(saved["found"], saved["ends"][:-1])]


def _start(name, options, log):
    command = [python_for(name), Path(__file__).with_name("worker.py"), name, json.dumps(options)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
    return subprocess.Popen(command, text=True, env=os.environ | _ONE_THREAD, **pipes)


class Process(NamedTuple):
    seconds: float
    megabytes: int
    output: str


# A child's peak memory counts from its parent's at the fork, so a small parent stands between.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def process(command, stdin=""):
    """A whole process's time, peak memory and last line of output."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        measured = [sys.executable, "-I", "-c", _MEASURE, *map(str, command)]
        if subprocess.run(measured, input=stdin, stdout=out, stderr=log, text=True).returncode:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-3000:]}")
        out.seek(0)
        *output, figures = deque(out, 2)
    seconds, kibibytes = figures.split()
    return Process(float(seconds), round(int(kibibytes) * 1024 / 1e6), "".join(output))


def table(title, header, rows):
    """Markdown, ready for the manual. Each row is printed as soon as `rows` gives it."""
    print(f"\n{title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if isinstance(value, float | np.floating):
        return "∞" if value == np.inf else f"{value:.2f}"
    return str(value)


def significant(value):
    """A positive number to at least three significant figures, with no exponent."""
    return f"{value:.{max(2 - math.floor(math.log10(value)), 0)}f}"


def speed_table(title, runs):
    """The first run is the one that the others are compared with."""
    ours = next(iter(runs.values())).ms
    rows = [[label, significant(run.ms), f"{run.ms / ours:.1f}×"] for label, run in runs.items()]
    table(title, ["Tool", "Time, ms", "Relative to the first row"], rows)
