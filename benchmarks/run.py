"""Measure Lineament beside its peers, which are installed on the first run. Linux only."""

import argparse
import inspect
import json
import pkgutil
import platform
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import page
from harness import COMMAND
from llvmlite.binding import get_host_cpu_name

from lineament.core.parallel import core_count, in_order

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
PRINTED = HERE / "results"
sys.path.append(str(HERE.parent / "recipes"))


class Section(NamedTuple):
    """A part of the benchmarks page.

    Attributes:
        report: "module:name" of a function that takes the data folder and prints Markdown. Some
            also take the `models` to score, and the `part` of the data.
        timed: Whether it times anything, and so needs the machine to itself.
    """

    report: str
    timed: bool = True


# In the order of running. The slowest come last, so that a run that is cut off has done most.
SECTIONS = {
    "hard": Section("hard_faces:report", timed=False),
    "open": Section("open_weights:report", timed=False),
    "framing": Section("framing:report", timed=False),
    "confidence": Section("confidence:report", timed=False),
    "people": Section("people:report", timed=False),
    "visibility": Section("visibility:report", timed=False),
    "fitting": Section("fitting:report"),
    "finding": Section("finding:report"),
    "peers": Section("feature_peers:report"),
    "annotating": Section("annotating:report"),
    "features": Section("features:report_faces"),
    "files": Section("features:report_files"),
    "pose": Section("posing:report"),
    "eyes": Section("eyes:report"),
    "stasm": Section("against_stasm:report"),
    "exported": Section("exported:report"),
    "training": Section("training_time:report"),
    "tracking": Section("tracking:report"),
    "library": Section("library:report"),
    "methods": Section("features:report_methods"),
    "martins": Section("martins2012:report"),
    "milborrow": Section("milborrow2016:report"),
    "objects": Section("objects:report"),
}
# Each section has a process of its own, so that no crash, cache or memory reaches the next.
# Only its own prints go to the file, and not those of the programs that it starts.
_IN_A_PROCESS = """
import contextlib, json, pathlib, pkgutil, sys
sys.path[:], report, data, choices, printed = json.loads(sys.argv[1])
with open(printed, "w", buffering=1, encoding="utf-8") as file, contextlib.redirect_stdout(file):
    pkgutil.resolve_name(report)(pathlib.Path(data), **choices)
"""


def main(arguments=None):
    options = _parsed(arguments)

    def succeeds(name):
        return _run(name, options.data.resolve(), options.choices, options.write)

    untimed = [name for name in options.only if not SECTIONS[name].timed]
    timed = [name for name in options.only if SECTIONS[name].timed]
    if timed:  # So that no time includes compiling. If it fails, the sections will say why.
        subprocess.run([*COMMAND, "compile"], check=False)
    outcomes = [*in_order(succeeds, untimed), *map(succeeds, timed)]
    if failed := [name for name, ok in zip(untimed + timed, outcomes, strict=True) if not ok]:
        sys.exit(f"These sections failed: {' '.join(failed)}")


def _parsed(arguments):
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--write", action="store_true", help="put the tables in the manual")
    parser.add_argument("--models", nargs="+", help="bundled names or files, for the hard faces")
    parser.add_argument("--part", choices=("tune", "test"), help="of the data; test by default")
    options = parser.parse_args(arguments)
    options.only = list(dict.fromkeys(options.only))
    options.choices = {key: value for key in ("models", "part") if (value := getattr(options, key))}
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    if options.write and options.choices:
        parser.error("the manual has the default models on the test data: drop --write")
    for name in options.only:
        if options.write and not page.has_place(PAGE, name):
            parser.error(f"{PAGE} lacks the lines {' and '.join(page.markers(name))}")
        for key in options.choices:
            if key not in inspect.signature(pkgutil.resolve_name(SECTIONS[name].report)).parameters:
                parser.error(f"the section {name} has no --{key}")
    return options


def _run(name, data, choices, write):
    """Whether the section succeeds. If not, what it printed is shown but stays off the page."""
    PRINTED.mkdir(exist_ok=True)
    printed = PRINTED / f"{name}.md"
    printed.write_bytes(b"")
    request = [list(map(str, sys.path)), SECTIONS[name].report, str(data), choices, str(printed)]
    began = time.perf_counter()
    command = [sys.executable, "-c", _IN_A_PROCESS, json.dumps(request)]
    ok = subprocess.run(command, check=False).returncode == 0
    seconds = time.perf_counter() - began
    tables = f"{printed.read_text(encoding='utf-8').strip()}\n\n*{_machine()}*"
    if ok and write:
        page.fill(PAGE, name, tables)
    outcome = "took" if ok else "FAILED after"
    print(f"\n## {name}\n\n{tables}\n\nThe section {name} {outcome} {seconds:.0f} s.", flush=True)
    return ok


def _machine():
    """A virtual machine often hides its processor's number, so LLVM's name for it is added."""
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = f"{next(models, platform.machine())} ({get_host_cpu_name()})"
    return f"Processor: {processor}. Cores: {core_count()}. Python {platform.python_version()}."


if __name__ == "__main__":
    main()
