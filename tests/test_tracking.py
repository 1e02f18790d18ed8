import cv2
import numpy as np
import pytest
from synthetic import distance, leaves

import lineament
from lineament import BoxTracker, LineamentError, Tracker
from lineament.core.geometry import similarity, transform
from lineament.detection.detection import Detection, Detector
from lineament.tracking.smoothing import Smoother, neighbours_in

BLANK = np.full((240, 480), 110, np.uint8)


@pytest.fixture(scope="module")
def heads(portrait):
    """The portrait's head, and a broader, mirrored one that passes for someone else."""
    head = cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY)[40:200, 160:290]
    return head, cv2.resize(head[25:, ::-1], (130, 160))


def scene(*placed):
    frame = BLANK.copy()
    for head, x in placed:
        frame[40:200, x : x + 130] = head
    return frame


def test_a_still_face_is_far_steadier_than_its_fits(heads):
    rng, tracker, rows = np.random.default_rng(0), Tracker(), []
    for _ in range(70):
        frame = (scene((heads[0], 100)) + rng.normal(0, 4, BLANK.shape)).clip(0, 255).astype("u1")
        rows.append([tracker.update(frame)[0].points, lineament.find(frame)[0].points])
    tracked, fitted = np.diff(rows[20:], axis=0).std(axis=(0, 2, 3))
    assert tracked < fitted / 4


def test_a_moving_face_is_not_late_and_does_not_drift(model, portrait):
    tracker, first, errors = Tracker(model, detect_every=1e9), model.find(portrait)[0].points, []
    for number in range(150):
        moving = similarity(
            1 + np.sin(number / 9) / 9, 12 * np.sin(number / 7), 40 * np.sin(number / 4), 30
        )
        (fit,) = tracker.update(cv2.warpAffine(portrait, moving, (512, 400)))
        errors.append(distance(fit.points, transform(moving, first)))
        assert fit.track_id == 0
    assert max(np.mean(errors[:30]), np.mean(errors[-30:])) < 1


def test_a_tracked_face_lies_midway_between_its_fit_and_its_mirror_images(portrait):
    trackers = Tracker(), Tracker(smoothing=False), Tracker(smoothing=False, effort=2)
    for number in range(30):
        frame = cv2.warpAffine(portrait, similarity(1, number, 2 * number, 0), (512, 400))
        tracked, plain, both = (tracker.update(frame)[0].points for tracker in trackers)
    assert distance(tracked, both) < distance(plain, both)


def test_a_blink_survives_five_thousand_still_frames(face):
    rng, smoother = np.random.default_rng(0), Smoother(face.points, neighbours_in(face.points))
    for _ in range(5000):
        still = smoother.update(face.points + rng.normal(0, 0.1, (68, 2)), face.covariance, 1 / 30)
    blink = face.points.copy()
    blink[[37, 38, 43, 44], 1] += 3
    assert distance(still, face.points) < 0.06
    assert np.abs(smoother.update(blink, face.covariance, 1 / 30) - blink)[[37, 44]].max() < 0.3


def test_ids_survive_a_crossing(heads):
    tracker, seen = Tracker(), []
    for x in range(0, 350, 7):
        fits = tracker.update(scene((heads[1], 350 - x), (heads[0], x)))
        seen.append([fit.track_id for fit in sorted(fits, key=lambda fit: fit.box[0])])
    assert sorted(seen[0]) == [0, 1]
    assert seen[-1] == seen[0][::-1]
    assert min(map(len, seen)) == 1


def test_nothing_is_drawn_in_a_gap_and_only_a_short_one_keeps_the_id(heads):
    tracker, frame = Tracker(), scene((heads[0], 100))
    shots = [(frame, 0), (BLANK, 0.1), (frame, 0.5), (BLANK, 0.6), (BLANK, 9), (frame, 9.1)]
    seen = [([f.track_id for f in tracker.update(*shot)], tracker.lost) for shot in shots]
    assert seen == [([0], []), ([], [0]), ([0], []), ([], [0]), ([], []), ([1], [])]
    with pytest.raises(LineamentError, match="not before"):
        tracker.update(frame, 3)


def test_it_detects_only_now_and_then_and_at_once_after_a_cut(heads):
    calls = []

    def detector(image):
        calls.append(number)
        return [fit.box for fit in lineament.find(image)]

    tracker = Tracker(detector=detector)
    for number in range(50):
        frame = scene((heads[0], 20)) if number < 45 else scene((heads[1], 300)) // 2
        (fit,) = tracker.update(frame, number / 32)
    assert calls[:3] == [0, 32, 45]
    assert fit.box[0] > 290


def test_it_follows_other_objects(leaf_model):
    leaf, tracker = leaves(1, seed=5)[0], Tracker(leaf_model)
    for shift in range(0, 30, 3):
        (fit,) = tracker.update(np.roll(leaf.image, shift, axis=1))
    assert (fit.track_id, fit.frontal, fit.opening) == (0, None, None)
    assert distance(fit.points, leaf.points + (shift, 0)) < 1
    assert tracker.update(np.zeros_like(leaf.image)) == []


def test_the_talking_clip_is_tracked_in_every_frame(data):
    tracker = Tracker()
    fits = [tracker.update(f.pixels, f.time) for f in lineament.Video(data / "video/carphone.mp4")]
    assert [[fit.track_id for fit in frame] for frame in fits] == [[0]] * 120


@pytest.mark.parametrize("kind", [Tracker, BoxTracker])
@pytest.mark.parametrize("max_gap", [{}, {"max_gap": 1}])
def test_seated_people_keep_their_ids_over_a_cutaway(heads, kind, max_gap):
    """They come back in another light, and the cutaway has a face where one of them sat."""
    shaded = [(head * np.linspace(0.6, 1.1, 130)).clip(0, 255) for head in heads]
    other = cv2.resize(heads[0][35:135, 20:110], (130, 160))[:, ::-1]
    shots = [scene((heads[0], 20), (heads[1], 300))] * 5
    shots += [scene((other, 20)) // 3] * 30
    shots += [scene((shaded[0], 28), (shaded[1], 290))] * 2
    tracker = kind(**max_gap)
    seen = [tracker.update(frame, number / 10) for number, frame in enumerate(shots)]
    before, after = ([f.track_id for f in sorted(seen[n], key=lambda f: f.box)] for n in (4, -1))
    assert sorted(before) == [0, 1]
    assert len(after) == 2
    assert (after == before) == (not max_gap)


def test_effort_averages_searches_in_the_tracker(portrait):
    plain, averaged = (Tracker(effort=effort).update(portrait)[0] for effort in (1, 3))
    assert 0 < distance(plain.points, averaged.points) < 1
    assert distance(averaged.points, lineament.find(portrait, effort=3)[0].points) < 0.3


def test_boxes_keep_their_ids_through_a_crossing(heads):
    tracker, seen = BoxTracker(), []
    for x in range(0, 350, 7):
        faces = tracker.update(scene((heads[1], 350 - x), (heads[0], x)))
        seen.append([face.track_id for face in sorted(faces)])
    assert sorted(seen[0]) == [0, 1]
    assert seen[-1] == seen[0][::-1]


def test_a_lost_box_is_held_along_its_course_and_then_let_go(heads):
    tracker = BoxTracker(hold=0.25)
    for number in range(10):
        (last,) = tracker.update(scene((heads[0], 10 * number)), number / 10)
    (held,) = tracker.update(BLANK, 1.1)
    assert (held.score, held.track_id, tracker.lost) == (0, 0, [0])
    assert held.box[0] - last.box[0] == pytest.approx(20, abs=6)
    assert tracker.update(BLANK, 1.2) == []


def test_a_doubtful_box_goes_on_with_a_track_but_begins_none():
    class Scripted(Detector):
        def detect(self, image, smallest):
            return [Detection((100, 50, 200, 150), logit)]

    tracker, counts = BoxTracker(detector=Scripted()), []
    for logit in (1, 3, 1, -1):  # noqa: B007  The detector reads it.
        counts.append(len(tracker.update(BLANK)))
    assert counts == [0, 1, 1, 0]


def test_the_tracker_learns_each_head_unless_frames_are_to_stand_alone(portrait):
    tracker = Tracker()
    first, second, *_, last = (tracker.update(portrait, number / 4)[0] for number in range(6))
    assert first.identity is None
    assert np.trace(last.identity.precision) > np.trace(second.identity.precision)
    alone = Tracker(smoothing=False)
    assert [alone.update(portrait)[0].identity for _ in range(2)] == [None, None]


@pytest.mark.parametrize(("who", "expected"), [(0, 0), (1, 1)])
def test_after_a_cut_a_tilted_face_gets_its_box_s_id_back_and_a_stranger_does_not(
    heads, who, expected
):
    tilt = cv2.getRotationMatrix2D((65, 80), 10, 1)
    tilted = cv2.warpAffine(heads[who], tilt, (130, 160), borderMode=cv2.BORDER_REPLICATE)
    tracker = BoxTracker()
    tracker.update(scene((heads[0], 20)))
    assert [face.track_id for face in tracker.update(scene((tilted, 300)) // 2)] == [expected]
