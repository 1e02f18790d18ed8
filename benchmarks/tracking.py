"""`Tracker` with face68 on made-up sequences, beside our own per-frame fits and MediaPipe."""

import cv2
import numpy as np
from data import wild_faces
from finding import mesh_map
from fitting import test_sets
from harness import side_by_side, table, tool
from sequences import RATE, Sequence, script_of

import lineament
from lineament.evaluation.evaluate import on_object

_SETTLING = 30  # frames


def report(data):
    faces = lone_faces(test_sets(data)["common"], 12)
    _report_against_mediapipe(faces, mesh_map(wild_faces(data)[::3]))
    report_motion(faces[:4])
    report_endurance(faces[:2])
    _report_identities(faces)
    tracker = lineament.Tracker()
    clip = [tracker.update(f.pixels, f.time) for f in lineament.Video(data / "video/carphone.mp4")]
    ids = {fit.track_id for fits in clip for fit in fits}
    print(f"\ncarphone: a face in {sum(map(bool, clip))} of {len(clip)} frames, with ids {ids}.")


def lone_faces(faces, count):
    """Evenly spread over the set, and with no other face beside them."""
    alone = (s for s in faces[:: len(faces) // (2 * count)] if len(lineament.find(s.image)) == 1)
    return [sample for sample, _ in zip(alone, range(count), strict=False)]


def followed(sample, frames, **changes):
    """The true points, the tracker's, the same unsmoothed, and what `find` gives on each frame."""
    trackers, rows = (lineament.Tracker(), lineament.Tracker(smoothing=False)), []
    for frame, truth in Sequence(str(sample.image), **script_of(sample, frames, **changes)):
        found = [matched([fit.points for fit in t.update(frame)], truth) for t in trackers]
        rows.append([truth, *found, matched([f.points for f in lineament.find(frame)], truth)])
    return np.swapaxes(rows, 0, 1)


def matched(shapes, truth):
    found = on_object(shapes, truth)
    return np.full(truth.shape, np.inf) if found is None else found


def ec68(found, truth):
    corners = np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)
    return 100 * np.linalg.norm(found - truth, axis=2).mean(axis=1) / corners


def jitter(points):
    """The root mean square, in pixels, of a still face's steps and of its way from its mean."""
    steps, wander = np.diff(points[_SETTLING:], axis=0), points[_SETTLING:]
    wander = wander - wander.mean(axis=0)
    return [float(np.sqrt(2 * np.mean(np.square(moves)))) for moves in (steps, wander)]


def _report_against_mediapipe(faces, to_68):
    tools = {
        "Tracker": tool("lineament"),
        "Tracker, `smoothing=False`": tool("lineament", smoothing=False),
        "MediaPipe, tracking": tool("mediapipe"),
    }
    images, figures, frames = [s.image for s in faces], {}, 150
    for changes in ({}, {"sway": 0.5, "speak": (3, 2)}):
        scripts = [script_of(s, frames, seed=seed, **changes) for seed, s in enumerate(faces)]
        runs = side_by_side(tools, "track", images, scripts, rounds=3)
        truth, found = [], {label: [] for label in ("`find` on each frame", *tools)}
        for image, script in zip(images, scripts, strict=True):
            for frame, points in Sequence(str(image), **script):
                shapes = {"`find` on each frame": [fit.points for fit in lineament.find(frame)]}
                shapes |= {label: run.found[len(truth)] for label, run in runs.items()}
                shapes["MediaPipe, tracking"] = list(map(to_68, shapes["MediaPipe, tracking"]))
                truth.append(points)
                for label, seen in shapes.items():
                    found[label].append(matched(seen, points))
        for label, points in found.items():
            row, points = figures.setdefault(label, []), np.array(points)
            ms = runs[label].ms if label in runs else ""
            if changes:
                row += [ms, f"{ec68(points, np.array(truth)).mean():.3f}"]
            else:
                still = np.mean(list(map(jitter, points.reshape(-1, frames, 68, 2))), axis=0)
                row += [ms, *(f"{pixels:.3f}" for pixels in still)]
    table(
        f"{len(faces)} faces of 180 px in 640×480 RGB frames, {frames} each, still and moving:",
        ["Tool", "Still: ms", "Step, px", "Wander, px", "Moving: ms", "Mean ec68"],
        [[label, *row] for label, row in figures.items()],
    )


def report_motion(faces):
    rows = []
    for hertz in (1, 2, 4, 7, 10):
        row = [f"{hertz} Hz"]
        for change, pixels, points, axis in (
            ("shake", 5, np.s_[:], 0),
            ("shake", 0.5, np.s_[:], 0),
            ("speak", 3, np.s_[56:59], 1),
        ):
            runs = np.array([followed(s, 90, **{change: (pixels, hertz)}) for s in faces])
            traces = runs[:, :, _SETTLING:, points, axis].mean(axis=(0, 3))
            wave = np.exp(-2j * np.pi * hertz * np.arange(traces.shape[1]) / RATE)
            truth, smoothed, raw, _ = (traces - traces.mean(axis=1, keepdims=True)) @ wave
            delay = -1000 * np.angle(smoothed / truth) / (2 * np.pi * hertz)
            row.append(f"{abs(smoothed / truth):.0%} ({abs(raw / truth):.0%}), {delay:.0f} ms")
        rows.append(row)
    table(
        "Amplitude kept (and with `smoothing=False`), and delay, for a known oscillation:",
        ["Frequency", "Head, ±5 px", "Head, ±0.5 px", "Lower lip, ±3 px"],
        rows,
    )


def report_endurance(faces):
    rows = []
    for number, sample in enumerate(faces):
        truth, *found = followed(sample, 5000, sway=0.5, spoil=True)
        errors = [ec68(points, truth) for points in (found[0], found[2])]
        ends = [f"{e[:1000].mean():.2f}, {e[-1000:].mean():.2f}" for e in errors]
        truth, *found = followed(sample, 5010, blink=5000)
        gaps = [(p[:, [40, 41, 46, 47], 1] - p[:, [38, 37, 44, 43], 1]).mean(axis=1) for p in found]
        closed = [1 - gap[5003] / gap[4900:5000].mean() for gap in (gaps[0], gaps[2])]
        rows.append([number + 1, *ends, *(f"{share:.0%}" for share in closed)])
    table(
        "5,000 frames. Mean ec68 over the first and the last 1,000 of a moving, blurred and at "
        "times occluded face; and how far the eyes close in a blink after 5,000 still frames:",
        ["Face", "ec68: Tracker", "`find`", "Blink: Tracker", "`find`"],
        rows,
    )


def crossing(front, back, frames):
    """Frames in which two faces change places, and their true points."""
    cutouts = [
        next(iter(Sequence(str(s.image), **script_of(s, 1, face=120)))) for s in (back, front)
    ]
    for number in range(frames):
        frame, truths = np.full((480, 640, 3), 110, np.uint8), []
        for way, (picture, points) in zip((-1, 1), cutouts, strict=True):
            move = np.array([round(way * 400 * (number / frames - 0.5)), 6 * way])
            mask = cv2.ellipse(np.zeros((480, 640), np.uint8), ((320, 225), (170, 210), 0), 1, -1)
            picture, mask = (np.roll(a, move[::-1], (0, 1)) for a in (picture, mask))
            frame[mask > 0] = picture[mask > 0]
            truths.append(points + move)
        yield frame, truths


def _id_on(fits, truth):
    points = on_object([fit.points for fit in fits], truth)
    return next((fit.track_id for fit in fits if fit.points is points), None)


def _report_identities(faces):
    pairs = [
        (one, faces[(n + step) % len(faces)]) for n, one in enumerate(faces) for step in (1, 5)
    ]
    kept = swapped = renamed = 0
    delays = []
    for number, (one, other) in enumerate(pairs):
        tracker, ids = lineament.Tracker(), []
        for frame, truths in crossing(one, other, (30, 60, 90)[number % 3]):
            fits = tracker.update(frame)
            ids.append([_id_on(fits, truth) for truth in truths])
        kept += ids[0] == ids[-1] and None not in ids[0]
        swapped += any(
            new is not None and new == old for new, old in zip(ids[-1], ids[0][::-1], strict=True)
        )

        tracker, shots = lineament.Tracker(), []
        for sample, face in ((one, 180), (other, (180, 110)[number % 2])):
            script = script_of(sample, 10, face=face, sway=number % 4 / 4, seed=int(face) + number)
            frames = Sequence(str(sample.image), **script)
            shots.append([_id_on(tracker.update(frame), truth) for frame, truth in frames])
        delays.append(next((n for n, seen in enumerate(shots[1]) if seen is not None), np.inf))
        renamed += shots[0][-1] != shots[1][-1]
    table(
        f"{len(pairs)} pairs of faces, which cross in 1 to 3 s or follow each other at a cut:",
        ["Check", ""],
        [
            ["Crossings with an id swap", swapped],
            ["Crossings after which both ids are as before", kept],
            ["Most frames missed after a cut", max(delays)],
            ["Cuts after which the new face has a new id", renamed],
        ],
    )
