"""`Tracker` with face68 on made-up sequences, beside our own per-frame fits and MediaPipe."""

from dataclasses import replace

import cv2
import numpy as np
from data import wild_faces
from finding import mesh_map
from fitting import fit_on_object, test_sets
from harness import Run, side_by_side, table, tool
from sequences import RATE, Sequence, script_of

import lineament
from lineament.core.parallel import in_order
from lineament.evaluation.evaluate import on_object

_SETTLING = 30  # frames
_FIND = "`find` on each frame"
_MEDIAPIPE = "MediaPipe, tracking"


def report(data):
    faces = lone_faces(test_sets(data)["common"], 12)
    _report_against_mediapipe(faces, mesh_map(wild_faces(data)[::3]))
    report_motion(faces[:4])
    report_endurance(faces[:2])
    _report_identities(faces)
    report_cutaways(faces)
    report_talking_face(data)
    tracker = lineament.Tracker()
    clip = [tracker.update(f.pixels, f.time) for f in lineament.Video(data / "video/carphone.mp4")]
    ids = {fit.track_id for fits in clip for fit in fits}
    print(
        f"\nIn the carphone clip, the tracker has a face in {sum(map(bool, clip))} of {len(clip)} "
        f"frames. The number of ids that it gives is {len(ids)}."
    )


def lone_faces(faces, count):
    """Evenly spread over the set, and with no other face beside them."""
    alone = (s for s in faces[:: len(faces) // (2 * count)] if len(lineament.find(s.image)) == 1)
    return [sample for sample, _ in zip(alone, range(count), strict=False)]


def followed(sample, frames, other, **changes):
    """The true points, the tracker's, and what `other` gives for a frame and its number."""
    tracker = lineament.Tracker()
    rows = []
    sequence = Sequence(str(sample.image), **script_of(sample, frames, **changes))
    for number, (frame, truth) in enumerate(sequence):
        answers = tracker.update(frame), other(frame, number)
        rows.append([truth, *(matched([fit.points for fit in fits], truth) for fits in answers)])
    return np.swapaxes(rows, 0, 1)


def _unsmoothed():
    tracker = lineament.Tracker(smoothing=False)
    return lambda frame, _: tracker.update(frame)


def _finding_in(numbers):
    return lambda frame, number: lineament.find(frame) if number in numbers else []


def matched(shapes, truth):
    found = on_object(shapes, truth)
    return np.full(truth.shape, np.inf) if found is None else found


def ec68(found, truth):
    corners = np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)
    return 100 * np.linalg.norm(found - truth, axis=2).mean(axis=1) / corners


def jitter(points):
    """The root mean square, in pixels, of a still face's steps and of its way from its mean."""
    settled = points[_SETTLING:]
    steps = np.diff(settled, axis=0)
    wander = settled - settled.mean(axis=0)
    return [float(np.sqrt(2 * np.mean(np.square(moves)))) for moves in (steps, wander)]


def _report_against_mediapipe(faces, to_68):
    tools = {
        "Tracker": tool("lineament"),
        "Tracker, `smoothing=False`": tool("lineament", smoothing=False),
        _MEDIAPIPE: tool("mediapipe"),
    }
    frames = 150
    rows = {label: [label] for label in (_FIND, *tools)}
    _, found, ms = _on_sequences(tools, faces, frames, to_68)
    speeds = [ms[_MEDIAPIPE] / ms["Tracker"]]
    for label, row in rows.items():
        still = np.mean([jitter(points) for points in np.split(found[label], len(faces))], axis=0)
        row += [ms.get(label, ""), *(f"{pixels:.3f}" for pixels in still)]
    truth, found, ms = _on_sequences(tools, faces, frames, to_68, sway=0.5, speak=(3, 2))
    speeds.append(ms[_MEDIAPIPE] / ms["Tracker"])
    for label, row in rows.items():
        row += [ms.get(label, ""), f"{ec68(found[label], truth).mean():.3f}"]
    table(
        f"{len(faces)} faces of 180 px are followed for {frames} frames of 640×480, first still "
        "and then moving:",
        [
            "Tool",
            "Still: ms a frame",
            "Step, px",
            "Wander, px",
            "Moving: ms a frame",
            "Moving: mean ec68",
        ],
        rows.values(),
    )
    print(
        f"\nThe tracker has {speeds[0]:.1f}× MediaPipe's speed on still faces, and "
        f"{speeds[1]:.1f}× on moving ones."
    )


def _on_sequences(tools, faces, frames, to_68, **changes):
    """Over all the faces' frames: the true points, and by tool the points found and the ms."""
    images = [sample.image for sample in faces]
    scripts = [script_of(sample, frames, seed=seed, **changes) for seed, sample in enumerate(faces)]
    warm_up = scripts[0] | {"frames": _SETTLING}
    runs = side_by_side(tools, "track", [images[0], *images], [warm_up, *scripts])
    runs = {label: Run(*(part[_SETTLING:] for part in run)) for label, run in runs.items()}
    shapes = {label: run.found for label, run in runs.items()}
    shapes[_MEDIAPIPE] = [list(map(to_68, meshes)) for meshes in shapes[_MEDIAPIPE]]
    shapes[_FIND] = []
    truth = []
    for image, script in zip(images, scripts, strict=True):
        for frame, points in Sequence(str(image), **script):
            shapes[_FIND].append([fit.points for fit in lineament.find(frame)])
            truth.append(points)
    found = {label: np.array(list(map(matched, shapes[label], truth))) for label in shapes}
    return np.array(truth), found, {label: run.ms for label, run in runs.items()}


def report_motion(faces):
    rows = []
    for hertz in (1, 2, 4, 7, 10):
        row = [f"{hertz} Hz"]
        for change, pixels, points, axis in (
            ("shake", 5, np.s_[:], 0),
            ("shake", 0.5, np.s_[:], 0),
            ("speak", 3, np.s_[56:59], 1),
        ):
            changes = {change: (pixels, hertz)}
            runs = np.array([followed(s, 90, _unsmoothed(), **changes) for s in faces])
            traces = runs[:, :, _SETTLING:, points, axis].mean(axis=(0, 3))
            wave = np.exp(-2j * np.pi * hertz * np.arange(traces.shape[1]) / RATE)
            truth, smoothed, raw = (traces - traces.mean(axis=1, keepdims=True)) @ wave
            delay = -1000 * np.angle(smoothed / truth) / (2 * np.pi * hertz)
            row.append(f"{abs(smoothed / truth):.0%} ({abs(raw / truth):.0%}), {delay:.0f} ms")
        rows.append(row)
    table(
        "A known oscillation keeps this share of its amplitude (in brackets, with "
        "`smoothing=False`), and is delayed by this much:",
        ["Frequency", "Head, ±5 px", "Head, ±0.5 px", "Lower lip, ±3 px"],
        rows,
    )


def _endurance_of(sample):
    row = []
    ends = _finding_in({*range(1000), *range(4000, 5000)})
    truth, tracked, found = followed(sample, 5000, ends, sway=0.5, spoil=True)
    for points in (tracked, found):
        errors = (ec68(points[part], truth[part]) for part in (np.s_[:1000], np.s_[-1000:]))
        row.append(", ".join(f"{part.mean():.2f}" for part in errors))
    _, tracked, found = followed(sample, 5010, _finding_in(range(4900, 5010)), blink=5000)
    for points in (tracked[4900:], found[4900:]):
        gaps = (points[:, [40, 41, 46, 47], 1] - points[:, [38, 37, 44, 43], 1]).mean(axis=1)
        row.append(f"{1 - gaps[103] / gaps[:100].mean():.0%}")
    return row


def report_endurance(faces):
    rows = [[number, *row] for number, row in enumerate(in_order(_endurance_of, faces), 1)]
    table(
        "Over 5,000 frames, the tracker should neither drift nor stiffen. The errors are of a "
        "moving face that is blurred and at times covered, and the blink comes after 5,000 still "
        "frames:",
        [
            "Face",
            "Tracker's ec68, first and last 1,000 frames",
            "`find`'s",
            "Tracker's eyes close by",
            "`find`'s close by",
        ],
        rows,
    )


def crossing(front, back, frames):
    """Frames in which two faces change places, and their true points."""
    cutouts = [
        next(iter(Sequence(str(s.image), **script_of(s, 1, face=120)))) for s in (back, front)
    ]
    for number in range(frames):
        frame = np.full((480, 640, 3), 110, np.uint8)
        truths = []
        for way, (picture, points) in zip((-1, 1), cutouts, strict=True):
            move = np.array([round(way * 400 * (number / frames - 0.5)), 6 * way])
            mask = cv2.ellipse(np.zeros((480, 640), np.uint8), ((320, 225), (170, 210), 0), 1, -1)
            picture, mask = (np.roll(a, move[::-1], (0, 1)) for a in (picture, mask))
            frame[mask > 0] = picture[mask > 0]
            truths.append(points + move)
        yield frame, truths


def _id_on(fits, truth):
    fit = fit_on_object(fits, truth)
    return None if fit is None else fit.track_id


def _report_identities(faces):
    pairs = [
        (one, faces[(n + step) % len(faces)]) for n, one in enumerate(faces) for step in (1, 5)
    ]
    kept = swapped = renamed = 0
    delays = []
    for number, (one, other) in enumerate(pairs):
        tracker = lineament.Tracker()
        ids = []
        for frame, truths in crossing(one, other, (30, 60, 90)[number % 3]):
            fits = tracker.update(frame)
            ids.append([_id_on(fits, truth) for truth in truths])
        kept += ids[0] == ids[-1] and None not in ids[0]
        swapped += any(
            new is not None and new == old for new, old in zip(ids[-1], ids[0][::-1], strict=True)
        )

        tracker = lineament.Tracker()
        shots = []
        for sample, face in ((one, 180), (other, (180, 110)[number % 2])):
            script = script_of(sample, 10, face=face, sway=number % 4 / 4, seed=int(face) + number)
            frames = Sequence(str(sample.image), **script)
            shots.append([_id_on(tracker.update(frame), truth) for frame, truth in frames])
        delays.append(next((n for n, seen in enumerate(shots[1]) if seen is not None), np.inf))
        renamed += shots[0][-1] != shots[1][-1]
    table(
        f"{len(pairs)} pairs of faces cross in 1 to 3 s, or follow each other at a cut:",
        ["Check", "Count"],
        [
            ["Crossings with an id swap", swapped],
            ["Crossings after which both ids are as before", kept],
            ["Most frames missed after a cut", max(delays)],
            ["Cuts after which the new face has a new id", renamed],
        ],
    )


def _seated(people, seed):
    """Two swaying faces side by side, for 4 s: each frame, and both faces' true points."""
    sequences = [
        Sequence(str(one.image), **script_of(one, 4 * RATE, face=120, sway=0.2, seed=seed + n))
        for n, one in enumerate(people)
    ]
    for (left, first), (right, second) in zip(*sequences, strict=True):
        frame = np.hstack([left[:, 160:480], right[:, 160:480]])
        yield frame, [first - (160, 0), second + (160, 0)]


def _id_in_box(faces, truth):
    x, y = truth.mean(axis=0)
    around = (f for f in faces if f.box[0] < x < f.box[2] and f.box[1] < y < f.box[3])
    return next((face.track_id for face in around), None)


def report_cutaways(faces):
    """The cutaway is to a third person, who sits where the first one does."""
    counts = {"Tracker": [0, 0], "BoxTracker": [0, 0]}
    for number in range(len(faces)):
        *people, third = (faces[(number + step) % len(faces)] for step in (0, 1, 5))
        shots = list(_seated(people, number))
        away = Sequence(str(third.image), **script_of(third, 3 * RATE, face=120, sway=0.2))
        for at, (frame, truth) in enumerate(away, RATE // 2):
            shots[at] = np.roll(frame, -160, axis=1), [truth - (160, 0)]
        for name, count in counts.items():
            tracker = getattr(lineament, name)()
            seen = [(tracker.update(frame), truths) for frame, truths in shots]
            before, between, after = (
                [_id_in_box(seen[at][0], truth) for truth in seen[at][1]]
                for at in (0, 2 * RATE, -1)
            )
            count[0] += before == after and None not in before
            count[1] += between[0] not in (*before, None)
    table(
        f"{len(faces)} seated pairs are interrupted by a shot of a third person for 3 s:",
        ["Tracker", "Pairs that keep their ids", "Third people who get a new id"],
        [[name, *count] for name, count in counts.items()],
    )


def report_talking_face(data):
    """It has no labels. So what the pose explains of the weights includes his real habits."""
    if not (video := data / "research/video/franck.mp4").exists():
        return
    tracker = lineament.Tracker()
    finder = lineament.BlinkFinder()
    closures = []
    rows = {"with the identity that was learnt": [], "as a stranger's": []}
    for frame in lineament.Video(video, grey=True):
        fits = tracker.update(frame.pixels, frame.time)
        closures += finder.update(fits, frame.time)
        for fit in fits[:1] if frame.number % 4 == 0 else ():
            for row, one in zip(rows.values(), (fit, replace(fit, identity=None)), strict=True):
                row.append([*one.pose, *one.expression.values()])
    blinks = sum(one.is_blink for one in closures)
    print(
        f"\nIn the Talking Face video, `BlinkFinder` finds {blinks} blinks and "
        f"{len(closures) - blinks} longer closures."
    )
    table(
        "Its expression weights should not follow the head's pose. These figures are means over "
        "the weights:",
        [
            "Head fitted",
            "Median weight",
            "Standard deviation",
            "Standard deviation that the pose explains",
        ],
        [[label, *_leaks(np.array(row))] for label, row in rows.items()],
    )


def _leaks(rows):
    poses, weights = np.hsplit(rows, [3])
    poses = poses - poses.mean(axis=0)
    explained = poses @ np.linalg.lstsq(poses, weights, rcond=None)[0]
    figures = (np.median(weights, axis=0), weights.std(axis=0), explained.std(axis=0))
    return [f"{figure.mean():.3f}" for figure in figures]
