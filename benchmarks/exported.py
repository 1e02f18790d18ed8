"""Models exported to ONNX: how near the library's their results are, and how fast they run."""

import runpy
import shutil
import statistics
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnxruntime
from finding import photos_of_one_face
from fitting import test_sets
from harness import process, side_by_side, table, tool
from playwright.sync_api import sync_playwright

import lineament
from lineament.core.boxes import KeptBoxes

PAGE = Path(__file__).parents[1] / "examples" / "web"
POINTS_ALONE = ("covariance", "confidence")  # These come with the points, at no cost.
_FIRST_RESULT = """
import sys
import numpy, onnxruntime, PIL.Image
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
print(len(session.run(None, {"image": numpy.array(PIL.Image.open(sys.argv[2]))})[0]))
"""
# The page's own follower, on a face that sways. Its search for newcomers, once a second, counts.
_FOLLOW = """async (frames) => {
    const follower = await (await import("./follower.js")).Follower.load("model.onnx");
    const photo = await createImageBitmap(await (await fetch("photo.png")).blob());
    const context = new OffscreenCanvas(640, 480).getContext("2d", { willReadFrequently: true });
    const times = [];
    for (let frame = 0; frame < frames; frame++) {
        context.drawImage(photo, 20 * Math.sin(frame / 10), 10 * Math.sin(frame / 7));
        const pixels = context.getImageData(0, 0, 640, 480);
        const began = performance.now();
        const { points } = await follower.update(pixels);
        times.push(performance.now() - began);
        if (points.dims[0] !== 1) throw new Error("the face was lost");
        await new Promise((wake) => setTimeout(wake, began + 1000 / 30 - performance.now()));
    }
    return times;
}"""
_WARMING = 90  # Frames, during which the browser compiles the runtime again, with optimisation.
_TIMED = 180


def report(data, models=("open68",)):
    sets = test_sets(data)
    wings = lineament.read_dataset(data / "flywings" / "wings.tps")
    wing_model = lineament.train(wings.with_samples(s for n, s in enumerate(wings) if n % 3))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = [
            [name, "300-W", *agreement(lineament.load(name), sets["full"], folder)]
            for name in models
        ]
        rows.append(["regression", "flywings", *agreement(wing_model, wings[::3], folder)])
        header = [
            "Model",
            "Set",
            "Images",
            "Images with the same objects",
            "Mean distance, px",
            "Largest distance, px",
            "File, MB",
        ]
        title = (
            "The exported model is compared with the library's `find` on the same images. "
            "A distance is the mean over one object's points:"
        )
        table(title, header, rows)
        photos = photos_of_one_face(sets["common"], folder)
        for name in models:
            report_speed(lineament.load(name), photos, folder)


def agreement(model, samples, folder):
    """Distances are each object's mean over its points, for every object that both find."""
    path = folder / "agreement.onnx"
    model.export(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    same = 0
    distances = []
    for sample in samples:
        image = lineament.read_image(sample.image)
        fits = model.find(image)
        (shapes,) = session.run(["points"], {"image": np.atleast_3d(image)})
        own = KeptBoxes(fit.points for fit in fits)
        pairs = [(shape, own.overlapping(shape.astype(float))) for shape in shapes]
        matched = {index for _, matches in pairs for index in matches}
        same += len(matched) == len(fits) == len(shapes) and all(matches for _, matches in pairs)
        distances += [
            min(np.linalg.norm(shape - fits[index].points, axis=1).mean() for index in matches)
            for shape, matches in pairs
            if matches
        ]
    figures = (f"{figure(distances):.3f}" for figure in (np.mean, np.max))
    return len(samples), f"{same / len(samples):.1%}", *figures, path.stat().st_size / 1e6


def report_speed(model, photos, folder):
    files = {"every output": folder / "all.onnx", "points alone": folder / "points.onnx"}
    model.export(files["every output"])
    model.export(files["points alone"], outputs=POINTS_ALONE)
    tools = {label: tool("onnxruntime", path=str(path)) for label, path in files.items()}
    tools |= {"mesh": tool("mediapipe"), "irises": tool("mediapipe", irises=True)}
    runs = side_by_side(tools, "find", photos, colour=True, rounds=3)
    rows = [
        [
            label,
            runs[label].ms,
            *(
                f"{runs[peer].ms / runs[label].ms:.2f}× ({runs[peer].ms:.2f} ms)"
                for peer in ("mesh", "irises")
            ),
            first_result(path, photos[0]),
            following(path, photos[0]),
        ]
        for label, path in files.items()
    ]
    header = [
        "Outputs",
        "Find, ms",
        "Speed over MediaPipe's",
        "Speed over MediaPipe's with irises",
        "First result of a new process, s",
        "Following in Chromium, ms a frame",
    ]
    title = (
        f"`{model.name}` runs in ONNX Runtime {onnxruntime.__version__} on one thread, on "
        f"{len(photos)} photos of one face at 640×480. MediaPipe's own times are in brackets:"
    )
    table(title, header, rows)


def first_result(path, photo):
    """A whole new process, from its start to its end: the median of five."""
    runs = [process([sys.executable, "-c", _FIRST_RESULT, path, photo]) for _ in range(5)]
    assert all(run.output.strip() == "1" for run in runs)
    return statistics.median(run.seconds for run in runs)


def following(path, photo):
    """The mean time that the page's follower takes for a frame, at 30 frames a second."""
    serve = runpy.run_path(str(PAGE / "serve.py"))
    if not (chromium := shutil.which("chromium")):
        return "needs Chromium"
    serve["install_runtime"]()
    files = serve["site_files"](path) | {"photo.png": photo}
    del files["page.js"]  # It would load the model too.
    with serve["server_of"](files) as server, sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        times = page.evaluate(_FOLLOW, _WARMING + _TIMED)
        server.shutdown()
    return float(np.mean(times[_WARMING:]))
