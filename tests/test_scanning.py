"""Which scans a search makes, and which detections it takes for one face."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lineament
from lineament.core.boxes import box_overlaps, shares_of_smaller
from lineament.detection.cnn import bundled_detector
from lineament.detection.detection import Detection, Detector

BLANK = np.zeros((480, 640), np.uint8)


class Told(Detector):
    """It gives the same detections at every scan, and notes the scans."""

    scans_repeatedly = True

    def __init__(self, *detections):
        self.detections = detections
        self.scans = []

    def detect(self, image, smallest):
        self.scans.append(round(smallest, 1))
        return list(self.detections)


def square(x, y, size, logit=9.0):
    return Detection((x, y, x + size, y + size), logit)


@pytest.mark.parametrize(
    ("other", "count"),
    [
        (square(80, 80, 260, logit=4), 1),  # The whole head.
        (square(130, 150, 40, logit=4), 1),  # The mouth.
        (square(130, 150, 40, logit=8), 2),  # A child, held in front.
        (square(170, 100, 100, logit=4), 2),  # Cheek to cheek.
    ],
)
def test_a_doubtful_face_on_a_surer_one_is_its_echo(other, count):
    face = square(100, 100, 100)
    boxes = [one.box for one in lineament.detect(BLANK, detector=Told(other, face))]
    assert face.box in boxes
    assert len(boxes) == count


def test_the_one_face_wanted_is_not_a_larger_echo(portrait, face):
    x0, y0, x1, _ = face.box
    size = x1 - x0
    told = Told(square(x0 - size, y0 - size / 2, 3 * size, logit=3), Detection(face.box, 9.0))
    (found,) = lineament.find(portrait, max_faces=1, detector=told)
    assert box_overlaps(np.array([found.box]), np.array([face.box])) > 0.8


def test_a_finer_scan_leaves_large_faces_to_the_first(portrait, face):
    detector = bundled_detector()

    def sees_it(detections):
        boxes = np.reshape([one.box for one in detections if one.logit > 2], (-1, 4))
        return (box_overlaps(boxes, 2 * np.array([face.box])) > 0.5).any()

    size = face.box[2] - face.box[0]
    twice = portrait.repeat(2, axis=0).repeat(2, axis=1)
    assert sees_it(detector.detect(twice, size / 8))
    assert not sees_it(detector.detect_small(twice, size / 8))
    assert all(sees_it(detector.detect_small(twice, 2 * size / times)) for times in (1.5, 3, 5))


@pytest.mark.parametrize(
    ("count", "size", "scans"), [(2, 40, [32]), (3, 100, [32]), (3, 40, [32, 12.8])]
)
def test_only_a_crowd_of_small_faces_earns_a_finer_scan(count, size, scans):
    told = Told(*(square(150 * k, 100, size) for k in range(count)))
    assert len(lineament.detect(BLANK, detector=told)) == count
    assert told.scans == scans


@given(*[st.floats(1, 100)] * 4)
def test_a_box_inside_another_shares_all_of_itself(left, top, right, bottom):
    inner = np.array([[0.0, 0, 10, 20]])
    outer = inner + (-left, -top, right, bottom)
    assert shares_of_smaller(inner, outer) == pytest.approx(1)
    assert shares_of_smaller(outer, inner) == pytest.approx(1)
    assert shares_of_smaller(inner, inner + (5, 0, 5 + right, 0)) == pytest.approx(0.5)


@pytest.mark.parametrize("is_rough", [False, True])
@pytest.mark.parametrize("has_jaw", [False, True])
def test_a_search_starts_from_the_box_if_the_shape_fills_it(
    portrait, face, jawless_model, is_rough, has_jaw
):
    model = lineament.load() if has_jaw else jawless_model
    starts_in_box = has_jaw and not is_rough
    anchors = face.scheme.anchors(face.points)
    shift = np.array([3.0, 0.0])

    def found(box, anchors):
        told = Told(Detection(tuple(box), 9.0, anchors=anchors))
        told.has_rough_boxes = is_rough
        return model.find(portrait, detector=told)[0].points

    usual = found(face.box, anchors)
    from_another_box = found(face.box + np.tile(shift, 2), anchors)
    from_other_anchors = found(face.box, anchors + shift)
    assert np.array_equal(usual, from_another_box) != starts_in_box
    assert np.array_equal(usual, from_other_anchors) == starts_in_box


def test_a_search_that_is_lost_from_the_box_is_made_again_from_the_anchors(portrait, face):
    told = Told(square(330, 330, 90)._replace(anchors=face.scheme.anchors(face.points)))
    (found,) = lineament.find(portrait, detector=told)
    assert np.linalg.norm(found.points - face.points, axis=1).mean() < 1
