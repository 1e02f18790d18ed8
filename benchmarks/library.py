"""The command on folders of photos, and from a cold start, beside the peers' whole scripts."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from environments import DLIB_MODEL, python_for
from harness import COMMAND, process, table

import lineament
from lineament.datasets.registry import FORMATS

PEER_SCRIPTS = Path(__file__).with_name("peer_scripts.py")
PORTRAIT = Path(__file__).parents[1] / "examples" / "astronaut.jpg"
# The command, with one true result standing for every image's, so that the output is all that
# is measured.
_WITH_ONE_FIT = """
import sys, lineament, lineament.cli
faces = lineament.find(sys.argv[1])
lineament.Model.find = lambda *arguments, **options: faces
lineament.cli.main(sys.argv[2:])
"""


def report(data):
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as beside:
        folder = Path(name)
        installing = beside.submit(_installed, folder)  # While nothing is timed.
        small = photos(data, folder / "small", 240)
        large = photos(data, folder / "large", 24, (4000, 3000))
        retouching = _retouching(large)
        python, wheel = installing.result()
        _report_folders(small, large)
        _report_long_list(folder)
        _report_retouching(retouching)
        _report_starting(python, wheel)


def photos(data, folder, count, size=(640, 480)):
    """IMM's portraits, tinted and with a camera's grain, as JPEGs of quality 90."""
    folder.mkdir()
    grain = np.random.default_rng(0).normal(0, 3, (*size[::-1], 1)).astype(np.float32)
    for path in sorted((data / "imm").glob("*.jpg"))[:: 240 // count]:
        photo = cv2.resize(cv2.imread(str(path)), size, interpolation=cv2.INTER_CUBIC)
        photo = (photo * np.float32([0.8, 0.9, 1]) + grain).clip(0, 255).astype(np.uint8)
        cv2.imwrite(str(folder / path.name), photo, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return folder


def _report_folders(small, large, laps=(20, 10)):
    rows = []
    for label, folder, times in zip(("640×480", "4000×3000"), (small, large), laps, strict=True):
        folders = [folder] * times
        count = times * len(list(folder.iterdir()))
        commands = [*COMMAND, "find"], [python_for("mediapipe"), PEER_SCRIPTS, "mediapipe_folder"]
        turns = [[process([*command, *folders]) for command in commands] for _ in range(3)]
        ours, theirs = (sorted(runs)[1] for runs in zip(*turns, strict=True))
        seconds = {1: [], 2: []}
        for jobs in (1, 2) * 3:
            began = time.perf_counter()
            for _ in lineament.find_all(folders[: max(times // 6, 1)], jobs=jobs):
                pass
            seconds[jobs].append(time.perf_counter() - began)
        threads = np.median(seconds[1]) / np.median(seconds[2])
        rates = [round(count / run.seconds) for run in (ours, theirs)]
        rows.append(
            [
                label,
                count,
                *rates,
                f"{theirs.seconds / ours.seconds:.1f}×",
                ours.megabytes,
                f"{threads:.2f}×",
            ]
        )
    header = [
        "JPEG size",
        "Images",
        "Lineament, images a second",
        "MediaPipe, images a second",
        "Speed over MediaPipe's",
        "Peak MB of a process",
        "`find_all`: two threads' speed over one's",
    ]
    table(
        f"`lineament find` and a MediaPipe script each go through a folder on {os.cpu_count()} "
        "cores. Each figure is the median of three runs, with the time to start:",
        header,
        rows,
    )


def _report_long_list(folder, counts=(1000, 50_000)):
    tiny = folder / "tiny.jpg"
    cv2.imwrite(str(tiny), cv2.resize(cv2.imread(str(PORTRAIT))[40:220, 135:315], (64, 64)))
    few, many = (process([*COMMAND, "find", "-"], f"{tiny}\n" * n).megabytes for n in counts)
    print(
        f"\nThe command's peak memory is {few} MB over {counts[0]:,} images, and {many} MB over "
        f"{counts[1]:,}."
    )


def report_memory(counts=(10_000, 400_000), formats=tuple(FORMATS)):
    """Each format's peak, as it is written and then resumed. It needs 4 GB of disk."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peaks = {format: [] for format in formats}
        for count in counts:
            for number in range(count):
                image = folder / str(count) / f"{number // 1000}" / f"{number}.jpg"
                image.parent.mkdir(parents=True, exist_ok=True)
                image.symlink_to(PORTRAIT)
            for format in formats:
                command = [
                    sys.executable,
                    "-c",
                    _WITH_ONE_FIT,
                    PORTRAIT,
                    "find",
                    folder / str(count),
                ]
                command += ["--format", format, "-o", folder / "out" / "faces"]
                peaks[format] += [process(command + more).megabytes for more in ([], ["--resume"])]
                shutil.rmtree(folder / "out")
    table(
        "Peak MB of `find`, with one face of 68 points in each image:",
        ["Format", *(f"{count:,}{how}" for count in counts for how in (" faces", ", resumed"))],
        [[format, *row] for format, row in peaks.items()],
    )


def _retouching(large):
    """By change and effort: how far each photo's points move, in % of the eye-corner distance."""
    rows = {}
    for path in sorted(large.iterdir()):
        image = lineament.read_image(path)
        bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        smaller = cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
        mirrored = cv2.flip(image, 1)
        for effort in (1, 2, 8):

            def found(source, effort=effort):
                return lineament.find(source, max_faces=1, effort=effort)[0]

            face = found(image)
            trials = {
                "Decoded at reduced size": found(path).points,
                "In OpenCV's BGR order": found(bgr).points,
                "Resized to 70%": (found(smaller).points + 0.5) / 0.7 - 0.5,
                "Mirrored": face.scheme.mirrored(found(mirrored).points, image.shape[1]),
            }
            unit = face.scheme.eye_corner_distance(face.points) / 100
            for label, points in trials.items():
                moves = np.linalg.norm(points - face.points, axis=1) / unit
                rows.setdefault(label, {}).setdefault(effort, []).append(moves)
    return rows


def _report_retouching(rows):
    parts = [(1, np.s_[:]), *((e, part) for e in (1, 2, 8) for part in (np.s_[48:], np.s_[36:48]))]
    table(
        "When a photo is changed in a way that should not matter, the points of 24 faces of about "
        "1,100 px move this far, in percent of the eye-corner distance:",
        [
            "The photo is",
            "All points",
            "Lips",
            "Eyelids",
            "Lips, `effort=2`",
            "Eyelids, `effort=2`",
            "Lips, `effort=8`",
            "Eyelids, `effort=8`",
        ],
        [
            [label, *(float(np.mean(np.array(by[e])[:, part])) for e, part in parts)]
            for label, by in rows.items()
        ],
    )


def _installed(folder):
    """The Python of a new environment that has only Lineament's wheel, and that wheel."""
    python = folder / "venv" / "bin" / "python"
    pip = [python, "-I", "-m", "pip", "-q"]
    subprocess.run([sys.executable, "-I", "-m", "venv", folder / "venv"], check=True)
    subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, PORTRAIT.parents[1]], check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run([*pip, "install", wheel], check=True)
    return python, wheel


def _report_starting(python, wheel):
    # It must find no kernels, and no code but its own.
    unset = ("NUMBA_CACHE_DIR", "PYTHONPATH", "PYTHONPYCACHEPREFIX")
    ours = ["env", *(f"--unset={name}" for name in unset), f"XDG_CACHE_HOME={wheel.parent}"]
    ours += [python, "-I", "-m", "lineament"]
    commands = {
        "`lineament find photo.jpg`": [*ours, "find", PORTRAIT],
        "A dlib script": [python_for("dlib"), PEER_SCRIPTS, "dlib_photo", PORTRAIT, DLIB_MODEL],
        "`lineament --help`": [*ours, "--help"],
    }
    first = process([*ours, "find", PORTRAIT]).seconds
    seconds = np.median([[process(c).seconds for c in commands.values()] for _ in range(5)], axis=0)
    rows = [["The very first `find`", first], *zip(commands, seconds.tolist(), strict=True)]
    table(
        "These are whole processes, in a new environment with only the wheel of "
        f"{wheel.stat().st_size / 1e6:.1f} MB. The very first run compiles its kernels:",
        ["Command", "Seconds"],
        rows,
    )


if __name__ == "__main__":
    report_memory()
