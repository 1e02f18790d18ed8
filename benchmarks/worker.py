"""One tool in its own interpreter, on one core: answers JSON requests on stdin.

Only the tool's own call is timed. Images are decoded beforehand, and results converted afterwards.
So each task is a pair: a call that takes an image and one input, and a converter of its result. For
"track", the first of the pair makes a new tracker.
"""

import json
import os
import sys
import time

import cv2
import numpy as np
from environments import DLIB_MODEL
from sequences import Sequence


def lineament_tasks(model="face68", **options):
    import lineament

    loaded = lineament.load(model)

    def shapes(fits):
        return [fit.points for fit in fits]

    def boxes(faces):
        return [face.box for face in faces]

    def pinned(image, pins):
        return [loaded.fit(image, pins={int(point): place for point, place in pins.items()})]

    def pupils(image, _):
        return [fit.pupils for fit in loaded.find(image, **options) if fit.eyes]

    def tracker():
        return lineament.Tracker(loaded, **options).update

    def in_3d(image, _):
        return [(fit.mesh, fit.gaze, fit.expression) for fit in loaded.find(image, **options)]

    return {
        "3d": (in_3d, lambda found: [mesh.vertices for mesh, *_ in found]),
        "track": (tracker, shapes),
        "find": (lambda image, _: loaded.find(image, **options), shapes),
        "fit": (lambda image, box: [loaded.fit(image, box, **options)], shapes),
        "pinned": (pinned, shapes),
        "pupils": (pupils, list),
        "boxes": (lambda image, _: loaded.find(image, **options), boxes),
        "detect": (lambda image, _: lineament.detect(image), boxes),
    }


def dlib_tasks(upsample=0):
    import dlib

    detect = dlib.get_frontal_face_detector()
    predict = dlib.shape_predictor(str(DLIB_MODEL))

    def shapes(found):
        return [[(point.x, point.y) for point in shape.parts()] for shape in found]

    def corners(found):
        return [(box.left(), box.top(), box.right(), box.bottom()) for box in found]

    def with_scores(answer):
        found, scores, _ = answer
        return [(*box, score) for box, score in zip(corners(found), scores, strict=True)]

    return {
        "find": (lambda image, _: [predict(image, box) for box in detect(image, upsample)], shapes),
        "fit": (lambda image, box: [predict(image, dlib.rectangle(*map(round, box)))], shapes),
        "boxes": (lambda image, _: detect(image, upsample), corners),
        # Doubtful boxes too, each followed by its score. By default dlib keeps those over 0.
        "scored": (lambda image, _: detect.run(image, upsample, -0.5), with_scores),
    }


def mediapipe_tasks(faces=1, full_range=False, irises=False):
    from mediapipe import solutions

    mesh = solutions.face_mesh.FaceMesh(
        static_image_mode=True, max_num_faces=faces, refine_landmarks=irises
    )
    detector = solutions.face_detection.FaceDetection(model_selection=int(full_range))

    def shapes(answer):
        result, size = answer
        found = result.multi_face_landmarks or []
        return [np.array([(p.x, p.y) for p in face.landmark]) * size - 0.5 for face in found]

    def solids(answer):
        """Depth is in the unit of x."""
        result, (width, height) = answer
        found = result.multi_face_landmarks or []
        shares = (np.array([(p.x, p.y, p.z) for p in face.landmark]) for face in found)
        return [face * (width, height, width) - (0.5, 0.5, 0) for face in shares]

    def corners(answer):
        result, (width, height) = answer
        boxes = [face.location_data.relative_bounding_box for face in result.detections or []]
        relative = [(b.xmin, b.ymin, b.xmin + b.width, b.ymin + b.height) for b in boxes]
        return [np.multiply(box, (width, height, width, height)) for box in relative]

    def tracker():
        moving = solutions.face_mesh.FaceMesh(static_image_mode=False, max_num_faces=faces)
        return lambda image: (moving.process(image), image.shape[1::-1])

    def meshed(image, _):
        return mesh.process(image), image.shape[1::-1]

    def detected(image, _):
        return detector.process(image), image.shape[1::-1]

    return {
        "3d": (meshed, solids),
        "track": (tracker, shapes),
        "find": (meshed, shapes),
        "boxes": (detected, corners),
        "detect": (detected, corners),
    }


def stasm_tasks():
    import stasm

    stasm.init()

    def pinned(image, pins):
        shape = np.zeros((77, 2), np.float32)
        shape[list(map(int, pins))] = list(pins.values())
        return stasm.search_pinned(shape, image)

    def shapes(shape):
        return [shape] if len(shape) else []

    return {
        "find": (lambda image, _: stasm.search_single(image), shapes),
        "pinned": (pinned, shapes),
    }


def onnxruntime_tasks(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return {"find": (lambda image, _: session.run(None, {"image": image}), lambda found: found[0])}


def opencv_tasks():
    def shrink(image, _):
        cv2.resize(image, (640, 480), interpolation=cv2.INTER_AREA)

    return {"resize": (shrink, lambda _: [])}


TOOLS = {
    "lineament": lineament_tasks,
    "dlib": dlib_tasks,
    "mediapipe": mediapipe_tasks,
    "stasm": stasm_tasks,
    "onnxruntime": onnxruntime_tasks,
    "opencv": opencv_tasks,
}


def tracked(new_tracker, convert, images, scripts):
    """Every frame of a made-up sequence from each image."""
    results = []
    seconds = []
    for image, script in zip(images, scripts, strict=True):
        update = new_tracker()
        for frame, _ in Sequence(image, **script):
            began = time.perf_counter()
            result = update(frame)
            seconds.append(time.perf_counter() - began)
            results.append(np.array(convert(result), float).round(4).tolist())
    return results, seconds


def decode(path, colour):
    if colour:
        return cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)
    return cv2.imread(path, cv2.IMREAD_GRAYSCALE)


def answer(tasks, task, images, inputs, colour, timed):
    run, convert = tasks[task]
    if task == "track":
        return tracked(run, convert, images, inputs)
    decoded = (decode(path, colour) for path in images)
    if timed:
        decoded = list(decoded)
        run(decoded[0], inputs[0])  # Warms it up.
    results = []
    seconds = []
    for image, given in zip(decoded, inputs, strict=True):
        began = time.perf_counter()
        results.append(run(image, given))
        seconds.append(time.perf_counter() - began)
    return [np.array(convert(result), float).tolist() for result in results], seconds


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    # Some peers print, so answers get a stream of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    _, name, options = sys.argv
    tasks = TOOLS[name](**json.loads(options))
    for line in sys.stdin:
        print(json.dumps(answer(tasks, **json.loads(line))), file=answers, flush=True)
