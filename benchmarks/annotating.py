"""How long the annotator takes to start, and to answer each of its page's requests."""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from harness import table

import lineament

_IMAGES = 5000
_LABELLED = 4000
_ROUNDS = 20
# The command itself, but with no training in the background, which would take the other core.
_SERVER = """
from lineament.annotator.retraining import Learner
from lineament.cli import main
Learner.start = lambda learner: None
main()
"""


def report(data):
    faces = lineament.read_dataset(data / "300w" / "common", "ibug68")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _write_study(folder, faces)
        columns = [_times(path) for path in (folder, folder / "study.tps")]
    table(
        f"With {_IMAGES:,} images and `face68`, the annotator answers in this many ms, "
        "as the median and the slowest:",
        ["Request", "In a new folder", f"In a TPS file with {_LABELLED:,} labelled"],
        [[label, *(_figures(times[label]) for times in columns)] for label in columns[0]],
    )


def _figures(seconds):
    return f"{1000 * np.median(seconds):.0f}, {1000 * max(seconds):.0f}"


def _write_study(folder, faces):
    """A JPEG comment makes each file a different image."""
    samples = []
    for number in range(_IMAGES):
        sample = faces[number % len(faces)]
        jpeg = sample.image.read_bytes()
        path = folder / f"{number:04}.jpg"
        path.write_bytes(jpeg[:2] + b"\xff\xfe\x00\x06%04d" % number + jpeg[2:])
        samples.append(replace(sample, image=path))
    lineament.write_dataset(faces.with_samples(samples[:_LABELLED]), folder / "study.tps")


@contextmanager
def annotator(*arguments):
    """A function that makes a request of a running `lineament annotate`, and the times so far."""
    seconds = defaultdict(list)
    began = time.perf_counter()
    command = [sys.executable, "-c", _SERVER, "annotate", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        url = urlsplit(server.stdout.readline().strip())
        seconds["Start the command"].append(time.perf_counter() - began)
        connection = HTTPConnection(url.netloc)

        def ask(label, path, **body):
            verb = "POST" if path.startswith("api/") else "GET"
            request = json.dumps({"what": label, **body}).encode() if verb == "POST" else None
            began = time.perf_counter()
            connection.request(verb, f"/{path}?{url.query}", request)
            response = connection.getresponse()
            answer = response.read()
            seconds[label].append(time.perf_counter() - began)
            if response.status != 200:
                sys.exit(answer.decode())
            return json.loads(answer) if verb == "POST" else None

        try:
            with closing(connection):
                yield ask, seconds
        finally:
            server.terminate()


def _first_with_an_object(ask, label, skipped):
    while True:
        key = ask("Choose the next image", "api/next", skipped=skipped)["key"]
        skipped.append(key)
        if (image := ask(label, "api/open", key=key))["shapes"]:
            return image


def _drag(ask, label, image, steps):
    shape = image["shapes"][0]
    start = dict(shape["points"])
    landmark = image["landmarks"]["ids"][3]
    shape["placed"] = [landmark]
    for step in range(1, steps + 1):
        shape["points"][landmark] = [start[landmark][0] + step, start[landmark][1]]
        ask(label, "api/refit", key=image["key"], shape=shape, start=start)


def refit_times(folder, model):
    """Of a drag in the folder's first image: the median and the slowest, in ms."""
    with annotator(folder, "--model", model) as (ask, seconds):
        image = _first_with_an_object(ask, "Open", [])
        _drag(ask, "Compile", image, 1)
        _drag(ask, "Refit", image, 60)
    return _figures(seconds["Refit"])


def _times(path):
    skipped = []
    with annotator(path, "--model", "face68") as (ask, seconds):
        _drag(ask, "Compile", _first_with_an_object(ask, "Compile", skipped), 1)
        ask("Compile", f"picture/{skipped[-1]}")
        del seconds["Compile"]
        for number in range(_ROUNDS):
            seen = ask("List all the images", "api/overview")["list"]["seen"]
            image = _first_with_an_object(ask, "Open an image", skipped)
            key = image["key"]
            ask("Fetch its picture", f"picture/{key}")
            _drag(ask, "Refit", image, 3)
            image = ask("Save a drag", "api/save", key=key, labels=image)
            image["shapes"][0]["accepted"] = True
            image = ask("Accept", "api/save", key=key, labels=image)
            scale = {"value": 1 + number, "reach": "all"}
            ask("Rescale every image", "api/save", key=key, labels=image, scale=scale)
            old = image["landmarks"]
            added = {"ids": [*old["ids"], "new"], "names": [*old["names"], ""]}
            added |= {"seen_ids": old["ids"], "seen_names": old["names"]}
            ask("Add a landmark", "api/save", key=key, landmarks=added)
            for _ in range(2):
                overview = ask("List what has changed", "api/overview", key=key, seen=seen)
                seen = overview["list"]["seen"]
                ask("Undo", "api/undo", made=overview["undo"]["made"])
        while "done" in ask("Start an export, or ask after it", "api/export", id=0, format="tps"):
            time.sleep(0.05)
    return seconds
