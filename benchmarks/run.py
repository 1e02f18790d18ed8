"""Measure Lineament beside its peers, which are installed on the first run. Linux only."""

import argparse
import platform
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

import against_stasm
import features
import finding
import fitting
import library
import objects
import posing
import slides
import thesis_claims
import tracking
import training_time

SECTIONS = {
    "fitting": fitting.report,
    "finding": finding.report,
    "pose": posing.report,
    "stasm": against_stasm.report,
    "thesis": thesis_claims.report,
    "slides": slides.report,
    "tracking": tracking.report,
    "objects": objects.report,
    "library": library.report,
    "features": features.report,
    "training": training_time.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    options = parser.parse_args()
    print(f"Python {platform.python_version()} on {platform.machine()}; one core unless stated.")
    for name in options.only:
        print(f"\n## {name.capitalize()}")
        SECTIONS[name](options.data.resolve())
