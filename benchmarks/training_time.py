"""Training time and peak memory, whole process, on all cores."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fitting import test_sets
from harness import table

import lineament


def report(data):
    faces, rows = test_sets(data)["full"], []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.lineament")
        train = [
            "-m",
            "lineament",
            "train",
            data / "300w" / "train",
            "--scheme",
            "ibug68",
            "--method",
        ]
        commands = {
            "`stasm77`'s recipe": [Path(__file__).parents[1] / "recipes" / "stasm77.py", data]
        }
        commands |= {f"`--method {m}` on 300-W": [*train, m] for m in ("regression", "hat")}
        for label, arguments in commands.items():
            began = time.perf_counter()
            with subprocess.Popen([sys.executable, *arguments, "-o", output]) as process:
                _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{label} failed")
            seconds, model = time.perf_counter() - began, lineament.load(output)
            error = (
                lineament.evaluate(model, faces).summary["mean"]
                if model.scheme == faces.scheme
                else ""
            )
            rows.append([label, round(seconds), usage.ru_maxrss / 1e6, error])
    header = ["Job", "Seconds", "Peak GB", "Mean ec68, 300-W full, official boxes"]
    table(f"On {os.cpu_count()} cores:", header, rows)
