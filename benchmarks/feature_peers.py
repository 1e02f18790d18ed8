"""Each job beside the fastest peer that does it, and `find` beside the least that it could take."""

import tempfile
import time
import timeit
from dataclasses import replace
from pathlib import Path

import cv2
import numba
from harness import side_by_side, significant, table, tool
from llvmlite.binding import get_host_cpu_features
from sequences import script_of

import lineament
from lineament.core.geometry import bounding_box
from lineament.detection import cnn, cnn_layers
from lineament.fitting.multiview import FIVE_POINTS

_DETECT = "Detect a face's box"
_FIT = "Fit a face from a box"
_OURS = tool("lineament")
_MESH = ("MediaPipe's mesh", tool("mediapipe"))
_IRISES = ("MediaPipe with irises", tool("mediapipe", irises=True))
_STASM = ("Stasm", tool("stasm"))
# For each job: the worker's task, our tool, and the peer's name and tool.
_JOBS = {
    "Find a face": ("find", _OURS, *_MESH),
    "The same with `min_face=0.05`": ("find", tool("lineament", min_face=0.05), *_MESH),
    "Find it in 3D, with gaze": ("3d", _OURS, *_IRISES),
    _DETECT: ("detect", _OURS, "MediaPipe, short range", tool("mediapipe")),
    _FIT: ("fit", _OURS, "dlib", tool("dlib")),
    "Fit `stasm77` from pins": ("pinned", tool("lineament", model="stasm77"), *_STASM),
    "Track a face for a frame": ("track", _OURS, *_MESH),
}
_ENLARGEMENT = 10**0.5  # Of each side.
_TRACKED_FACES = 4
_TRACKED_FRAMES = 90
_SMALLEST_FACE = 32  # px: what `find` looks for in a 640×480 photo.


def report(data):
    faces = list(lineament.read_dataset(data / "imm", "imm58")[::8])
    ours = {}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        large = [_enlarged(sample, folder) for sample in faces]
        for job, (task, our_tool, peer, its_tool) in _JOBS.items():
            tools = {"Lineament": our_tool, peer: its_tool}
            usual = _times(tools, task, faces)
            # The made-up videos have only one size.
            tenfold = "" if task == "track" else _lead(*_times(tools, task, large))
            rows.append([job, peer, *map(significant, usual), _lead(*usual), tenfold])
            ours[job] = usual[0]
    table(
        f"Each job is timed beside the fastest peer, on {len(faces)} of IMM's 640×480 photos:",
        ["Job", "Peer", "Lineament, ms", "Peer, ms", "Speed over the peer's", "At 10× the pixels"],
        rows,
    )
    report_floor(ours[_DETECT], ours[_FIT])


def _lead(ours, theirs):
    return f"{theirs / ours:.1f}×"


def _enlarged(sample, folder):
    path = Path(folder, sample.image.name)
    photo = cv2.resize(cv2.imread(sample.name), None, fx=_ENLARGEMENT, fy=_ENLARGEMENT)
    cv2.imwrite(str(path), photo)
    return replace(sample, image=path, points=_ENLARGEMENT * sample.points)


def _times(tools, task, faces):
    """Each tool's ms. The tasks from a box or pins read grey, and the others RGB."""
    inputs = None
    if task == "fit":
        inputs = [bounding_box(sample.points) for sample in faces]
    elif task == "pinned":
        inputs = list(map(_pins, faces))
    elif task == "track":
        faces = faces[:_TRACKED_FACES]
        inputs = [script_of(sample, _TRACKED_FRAMES, sway=0.4) for sample in faces]
    images = [sample.image for sample in faces]
    runs = side_by_side(tools, task, images, inputs, colour=inputs is None, rounds=3)
    return [run.ms for run in runs.values()]


def _pins(sample):
    fit = lineament.load("stasm77").fit(sample.image)
    return {fit.scheme.index(name): fit[name].tolist() for name in FIVE_POINTS}


def report_floor(detector_ms, landmarks_ms):
    """AVX2 reads 32 bytes a cycle, and multiplies 64 of them. 512-bit VNNI doubles both."""
    width = 64 if get_host_cpu_features().get("avx512vnni") else 32
    hertz = _clock_rate()
    weights = sum(stage.expert.packed.weights.size for stage in lineament.load().cascade.stages)
    rows = []
    for step, products, bytes_read, ms in (
        ("Detector", _detector_products(), 3 * 640 * 480, detector_ms),
        ("Landmarks", weights, weights, landmarks_ms),
    ):
        floor = 1000 * max(products / 2, bytes_read) / width / hertz
        times = [significant(floor), significant(ms), f"{ms / floor:.1f}×"]
        rows.append([step, products / 1e6, bytes_read / 1e6, *times])
    header = ["Multiply-adds, millions", "MB read", "Floor, ms", "Measured, ms", "Over the floor"]
    table(
        f"At {2 * width} multiply-adds or {width} bytes a cycle, and a measured "
        f"{hertz / 1e9:.1f} GHz, the two steps of `find` have these floors on a 640×480 photo:",
        ["Step", *header],
        rows,
    )


def _clock_rate(steps=20_000_000):
    """In Hz. It is measured, since a busy core runs well above its nominal rate."""
    timer = timeit.Timer(lambda: _four_cycles_each(steps), timer=time.thread_time)
    return 4 * steps / min(timer.repeat(10, number=1))


@numba.njit
def _four_cycles_each(steps):
    """Each product takes three cycles and each XOR one, and each must wait for the last."""
    value = steps
    for step in range(steps):
        value = (value * value) ^ step
    return value


def _detector_products():
    """The multiply-adds of the first stage's one pass over a 640×480 photo."""
    rows, columns, _ = cnn._layout((480, 640), cnn._SCANNED / _SMALLEST_FACE)
    cells = [rows * columns / cnn_layers.BLOCK**2]  # In the input, and then in each node's output.
    products = 0
    for node in cnn_layers.NODES:
        computed = cells[node.source] / node.stride**2
        products += computed * node.inputs * node.outputs * node.side**2
        # A coarse branch is upsampled as it joins a fine one.
        cells.append(cells[node.plus] if node.plus else computed)
    return products
