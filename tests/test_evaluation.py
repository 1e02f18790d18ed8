import numpy as np
import pytest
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
