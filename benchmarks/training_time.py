"""Training time and peak memory, whole process, on all cores."""

import os
import sys
import tempfile
from pathlib import Path

from fitting import test_sets
from harness import process, table

import lineament


def report(data):
    faces = test_sets(data)["full"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.lineament")
        train = ["-m", "lineament", "train", data / "300w/train", "--scheme", "ibug68", "--method"]
        commands = {
            "`stasm77`'s recipe": [Path(__file__).parents[1] / "recipes" / "stasm77.py", data]
        }
        commands |= {f"`--method {m}` on 300-W": [*train, m] for m in ("regression", "hat")}
        for label, arguments in commands.items():
            run = process([sys.executable, *arguments, "-o", output])
            model = lineament.load(output)
            error = ""
            if model.scheme == faces.scheme:
                error = lineament.evaluate(model, faces).summary["mean"]
            rows.append([label, round(run.seconds), run.megabytes / 1000, error])
    header = ["Job", "Time, s", "Peak memory, GB"]
    header += ["Mean ec68 on 300-W full, from the official boxes"]
    table(f"Each job is a whole process on {os.cpu_count()} cores:", header, rows)
