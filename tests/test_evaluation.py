import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import leaves

import lineament
from lineament import Dataset, LineamentError, Sample
from lineament.evaluation.evaluate import score


def test_errors_are_shares_of_the_measures_length(face, portrait):
    dataset = Dataset([Sample(portrait, face.points)], face.scheme)
    lengths = {
        "ec68": np.linalg.norm(face[36] - face[45]),
        "me17": np.linalg.norm(np.subtract(*face.to("me17").points[:2])),
        "size": np.ptp(face.points, axis=0).mean(),
    }
    for measure, length in lengths.items():
        result = score(
            [[face.points + np.array([3, 4])]], face.scheme, dataset, measure, "boxes", [0]
        )
        assert result.summary["mean"] == pytest.approx(500 / length)


def test_a_miss_is_infinite_and_another_face_is_no_hit(face, portrait):
    samples = [Sample(portrait, face.points)] * 2 + [Sample(portrait, face.points + 200)]
    result = lineament.evaluate(lineament.load(), Dataset(samples, face.scheme))
    summary = result.summary
    assert result.errors.tolist() == [0, 0, np.inf]
    assert (summary["misses"], summary["mean"], summary["median"]) == (1, np.inf, 0)
    assert (summary["failure_rate"], summary["auc"]) == pytest.approx((1 / 3, 2 / 3))
    assert result.curve[1].tolist() == [1 / 3, 2 / 3, 1]


def test_missing_labels_are_left_out_but_a_missing_answer_is_a_miss(face, portrait):
    gappy = face.points.copy()
    gappy[3] = np.nan
    for found, truth, error in ((face.points, gappy, 0), (gappy, face.points, np.inf)):
        dataset = Dataset([Sample(portrait, truth)], face.scheme)
        assert score([[found]], face.scheme, dataset, None, "boxes", [0]).errors == [error]


def test_other_objects_are_measured_against_their_size(leaf_model):
    summary = lineament.evaluate(leaf_model, leaves(5, seed=2)).summary
    assert (summary["measure"], summary["start"]) == ("size", "no box")
    assert 0 < summary["mean"] < 1
    with pytest.raises(LineamentError, match="no points in common"):
        lineament.evaluate(lineament.load(), leaves(5, seed=2))


def summary_of(face, found, measure):
    dataset = Dataset([Sample("photo.jpg", face.points)], face.scheme)
    return score([[found]], face.scheme, dataset, measure, "boxes", [0]).summary


def test_each_measure_counts_its_own_points(face):
    found, corners = face.points.copy(), np.linalg.norm(face[36] - face[45])
    found[[0, 30, 60], 0] += 6
    me17 = face.to("me17")
    expected = {
        "ec68": 1800 / 68 / corners,
        "ec51": 1200 / 51 / corners,
        "ec49": 600 / 49 / corners,
        "rms": np.sqrt(3 * 36 / 68),
    }
    for measure, error in expected.items():
        assert summary_of(face, found, measure)["mean"] == pytest.approx(error)
    moved = face.points + np.array([3, 4])
    eye_mouth = np.linalg.norm(me17.points[:2].mean(axis=0) - me17["lower_lip_bottom"])
    assert summary_of(face, moved, "mem17")["mean"] == pytest.approx(500 / eye_mouth)
    assert summary_of(face, moved, "pe17")["count"] == 17


def test_the_weighted_measure_forgives_sliding_along_the_jaw(face):
    along, errors = face[9] - face[7], []
    for point, step in ((8, along), (8, along[::-1] * (1, -1)), (36, along)):
        found = face.points.copy()
        found[point] += step / 5
        errors.append(summary_of(face, found, "weighted")["mean"])
    assert np.divide(errors, errors[0]) == pytest.approx([1, 4, 16])


@given(st.integers(0, 80), st.integers(0, 9), st.text('{}[]":,\n 019nul', max_size=6))
def test_a_damaged_predictions_file_is_scored_or_named(tmp_path_factory, at, removed, added):
    text = '{"image": "a.png", "faces": [{"points": [[0, 0], [9, 9]]}]}\n'
    text += '{"image": "b.png", "error": "x"}'
    path = tmp_path_factory.getbasetemp() / "found.jsonl"
    dataset = Dataset(
        [Sample(f"{name}.png", [[0, 0], [9, 9]]) for name in "ab"], lineament.Scheme.numbered(2)
    )
    path.write_text(text)
    assert lineament.evaluate_predictions(path, dataset).errors.tolist() == [0, np.inf]
    path.write_text(text[:at] + added + text[at + removed :])
    try:
        assert lineament.evaluate_predictions(path, dataset).summary["count"] == 2
    except LineamentError as error:
        assert "found.jsonl" in str(error)
