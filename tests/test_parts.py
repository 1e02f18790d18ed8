"""Searching for each point on its own, absent points, and left and right specimens."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import arms, distance, leaves, part_stages

import lineament
from lineament import Dataset, RidgeSettings, Sample, Scheme
from lineament.core.geometry import bounding_box, similarity, transform
from lineament.evaluation.holdout import holdout_text, is_poor
from lineament.features.backbone import Backbone
from lineament.features.cells import CellFeatures, SparseCells, raw_levels
from lineament.features.frames import Region
from lineament.fitting.cascade import Cascade
from lineament.fitting.handedness import is_mirrored, reflected
from lineament.fitting.parts.framing import PartFraming
from lineament.fitting.parts.search import PartSearch
from lineament.shape.constellation import Constellation
from lineament.shape.estimate import Estimate
from lineament.training.data.split import further_folds, split_for_training
from lineament.training.handedness import mirrored_samples
from lineament.training.parts.network import loss_gradient

QUICK = RidgeSettings(sizes=(26, 60), inputs=100, views=80)
NEW_ARMS = arms(12, seed=1)


@pytest.fixture(scope="module")
def arm_model():
    return lineament.train(arms(30, seed=0), QUICK)


def test_parts_that_move_apart_are_found_and_absent_ones_are_not_visible(arm_model):
    assert arm_model.is_loose
    for sample in NEW_ARMS:
        fit = arm_model.fit(sample.image)
        labelled = ~np.isnan(sample.points[:, 0])
        assert distance(fit.points[labelled], sample.points[labelled]) < 2
        assert_array_equal(fit.visibility > 0.5, labelled)
        assert fit.confidence > 0.5


def test_a_loose_object_is_doubted_where_there_is_none(arm_model):
    for shape in ((96, 96), (1, 1), (3, 4000), (90, 300, 3)):
        (fit,) = arm_model.find(np.zeros(shape, np.uint8))
        assert np.isfinite(fit.points).all()
        assert fit.confidence < 0.2


def test_a_pin_chooses_between_two_hands(arm_model):
    one, other = (
        NEW_ARMS[1],
        max(NEW_ARMS, key=lambda s: distance(s.points[2], NEW_ARMS[1].points[2])),
    )
    image = one.image.copy()
    image[:54] = np.maximum(image[:54], other.image[:54])
    start = arm_model.fit(image).points
    for sample in (one, other):
        fit = arm_model.fit(image, start=start, pins={"hand": sample.points[2]})
        assert_array_equal(fit["hand"], sample.points[2])
        assert distance(fit["finger"], sample.points[3]) < 3


def test_a_flexible_object_that_was_alone_in_training_is_found_once(arm_model, leaf_model):
    """A mouse's head, its rump and its reflection were each reported as a mouse."""
    pair = np.hstack([sample.image for sample in leaves(2, seed=5)])
    unsure = Cascade(
        leaf_model.cascade.mean,
        part_stages(leaves(1, seed=0)[0].points)[:1],
        replace(
            leaf_model.cascade.calibration,
            weights=np.tile([0, 0, 0, 0, 0, -9.0], (3, 1)),
            bounds=np.zeros((2, 5)),
        ),
    )

    def varying_by(share):
        variances = leaf_model.shapes.variances
        shapes = replace(leaf_model.shapes, variances=variances * 7 * share**2 / variances.sum())
        return replace(leaf_model, search=PartSearch(unsure, np.ones(7)), shapes=shapes)

    flexible = varying_by(0.04)
    assert flexible.seeks_one
    assert arm_model.seeks_one
    for model, options, count in (
        (flexible, {}, 1),
        (flexible, {"max_faces": 5}, 2),
        (varying_by(0.01), {}, 2),
        (leaf_model, {}, 2),
    ):
        assert len(model.find(pair, **options)) == count
        assert len(lineament.Tracker(model, **options).update(pair)) == count


def test_a_model_with_parts_is_saved_and_tracks(arm_model):
    copy = pickle.loads(pickle.dumps(arm_model))
    image = NEW_ARMS[1].image
    assert_array_equal(copy.fit(image).points, arm_model.fit(image).points)
    tracker = lineament.Tracker(copy, smoothing=False)
    for shift in range(4):
        (fit,) = tracker.update(np.roll(image, shift, axis=1))
        assert fit.track_id == 0
        assert distance(fit[:4], NEW_ARMS[1].points[:4] + (shift, 0)) < 2
        assert fit.visibility[4] < 0.5


def sided(dataset, flipped):
    """Leaves that lean and have a ring on one side. Those numbered `flipped` are mirrored."""
    samples = []
    for number, sample in enumerate(dataset):
        shear = np.array([(1, 0.6, -54), (0, 1, 0)])
        image = cv2.warpAffine(sample.image, shear, (180, 180), borderValue=50)
        points = transform(shear, sample.points)
        cv2.circle(image, np.rint(points[1]).astype(int).tolist(), 14, 255, 3)
        if number in flipped:
            image, points = image[:, ::-1].copy(), reflected(points, image.shape[1])
        samples.append(Sample(image, points, scale=0.5))
    return Dataset(samples, Scheme.numbered(7), extras={"unit": "mm"})


@pytest.mark.parametrize(("flipped", "handedness"), [((), "one"), ((0, 3, 4, 9), "mixed")])
def test_left_and_right_specimens_are_fitted_and_told_apart(flipped, handedness):
    model = lineament.train(sided(leaves(14, seed=0), flipped), replace(QUICK, views=0))
    assert model.handedness == handedness
    for number, sample in enumerate(sided(leaves(4, seed=1), (1, 2))):
        pins = dict(enumerate(sample.points[:3] + 0.1))
        for fit in (
            model.fit(sample.image, effort=2),
            model.fit(sample.image, bounding_box(sample.points)),
            model.fit(sample.image, start=sample.points),
            lineament.Tracker(model).update(sample.image)[0],
            pinned := model.fit(sample.image, pins=pins),
        ):
            assert distance(fit.points, sample.points) < 2
            assert fit.mirrored == (number in (1, 2))
        assert_array_equal(pinned[:3], list(pins.values()))

    figures = model.card["held_out"]
    assert (figures["count"], figures["folds"], figures["unit"]) == (14, 5, "mm")
    assert figures["error"] == pytest.approx(figures["error_px"] / 2, rel=0.02)
    assert f"{figures['error']:g} mm" in holdout_text(figures, model.scheme.points)
    assert not is_poor(model)
    assert is_poor(replace(model, card={"held_out": {**figures, "error_percent": 5.0}}))


def test_a_symmetric_object_is_never_taken_for_its_mirror_image():
    unpaired = replace(leaves(14, seed=0), scheme=Scheme.numbered(7))
    assert lineament.train(unpaired, replace(QUICK, views=0)).handedness == "none"


def test_a_limb_on_either_side_is_no_mirror_image():
    assert not mirrored_samples(arms(30, seed=0))


@given(st.floats(0.1, 10), st.floats(-180, 180), st.booleans())
def test_a_shapes_side_does_not_depend_on_its_pose(scale, degrees, flip):
    mean = np.array([(0, 0), (1, 0), (0, 0.7), (0.9, 0.9)])
    points = transform(similarity(scale, degrees, 5, 7), reflected(mean, 1) if flip else mean)
    assert is_mirrored(points, mean) is flip
    points[2:] = np.nan
    assert is_mirrored(points, mean) is None


def test_folds_cover_the_samples_and_keep_subjects_together():
    dataset = leaves(20, seed=0)
    dataset = dataset.with_samples(replace(s, subject=str(n // 2)) for n, s in enumerate(dataset))
    split = split_for_training(dataset, 100, 0)
    folds = further_folds(split, 0)
    assert sorted(np.concatenate(folds)) == list(range(16))
    assert [len({split.training[int(i)].subject for i in fold}) for fold in folds] == [2] * 4


def test_the_constellation_is_the_gaussian_posterior():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(6, 6))
    prior = Constellation(rng.normal(size=(3, 2)), root @ root.T + np.eye(6))
    noise = np.array([np.diag(rng.uniform(0.5, 3, 2)) for _ in range(3)])
    seen = rng.normal(size=(3, 2))
    precision = np.diag(1 / noise.diagonal(axis1=1, axis2=2).ravel())
    covariance = np.linalg.inv(np.linalg.inv(prior.covariance) + precision)
    mean = prior.mean.ravel() + covariance @ precision @ (seen - prior.mean).ravel()
    result = prior.apply(Estimate(seen, noise), None)
    assert_allclose(result.points.ravel(), mean)
    assert_allclose(result.covariance[1], covariance[2:4, 2:4])


@pytest.mark.parametrize(("looseness", "expected"), [(1, 20), (100, 90)])
def test_the_shape_overrules_a_stronger_peak_only_if_it_is_rigid(looseness, expected):
    covariance = np.kron(1e4 + looseness**2 * np.eye(2), np.eye(2))
    prior = Constellation(np.array([(0, 0), (10, 0)]), covariance)
    peaks = np.array([[(10, 0, 0), (-80, 50, -9)], [(90, 0, -0.1), (20, 0, -2)]], float)
    estimate = Estimate.unweighted(np.zeros((2, 2)))._replace(peaks=peaks)
    assert_allclose(prior.apply(estimate, None).points, [(10, 0), (expected, 0)], atol=1e-6)


@pytest.mark.parametrize("whole", [0, 64])
@pytest.mark.parametrize("colour", [False, True])
def test_a_pictures_points_lie_on_its_pixels(whole, colour):
    image = np.zeros((301, 403, 3), np.uint8)
    image[130:171, 190:231] = 255
    points = np.array([(210.0, 150), (330, 170), (260, 260)])
    framing = PartFraming(transform(similarity(0.2, 30), points), 16, whole, colour)
    crop = framing.cut(Region(image, points), points)
    mass = crop.pixels[..., 0] if colour else crop.pixels
    centre = (np.indices(mass.shape) * mass).sum(axis=(1, 2)) / mass.sum()
    assert_allclose((centre - (np.array(mass.shape) - 1) / 2)[::-1], crop.points[0], atol=0.1)


def test_a_few_cells_are_described_as_all_would_be():
    rng = np.random.default_rng(0)
    levels = raw_levels(rng.integers(256, size=(64, 96)), None)
    levels.append(rng.normal(size=(5, 8, 6)).astype(np.float32))
    projections = tuple(rng.normal(size=(level[0, 0].size + 1, 3)) for level in levels)
    features = CellFeatures(projections, Backbone("any", "0" * 64, 6))
    rows, columns = np.indices((16, 24))
    assert_allclose(
        SparseCells(features, levels)[rows, columns], features.joined(levels), atol=1e-4
    )


def test_a_model_named_without_its_ending_is_suggested(tmp_path):
    (tmp_path / "mouse.lineament").touch()
    with pytest.raises(lineament.ModelError, match=r"did you mean .*mouse\.lineament\?"):
        lineament.load(tmp_path / "mouse")


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    offsets = rng.normal(size=(4, 2, 3))

    def loss(predicted):
        squared = np.square(offsets).sum(axis=1)
        logistic = np.logaddexp(0, predicted[:, 0]) - np.exp(-squared / 2) * predicted[:, 0]
        distances = np.sqrt(np.square(predicted[:, 1:] - offsets).sum(axis=1) + 0.05)
        return (logistic + 0.5 * np.exp(-squared / (2 * 1.8**2)) * distances).sum()

    predicted, step = rng.normal(size=(2, 4, 3, 3)) * np.array([1, 1e-6])[:, None, None, None]
    change = (loss_gradient(predicted, offsets) * step).sum()
    assert loss(predicted + step) - loss(predicted) == pytest.approx(change, rel=1e-3)


def test_errors_in_units_allow_for_pixels_that_are_not_square(leaf_model):
    (leaf,) = one = leaves(1, seed=1)
    moved = replace(leaf, points=leaf_model.fit(leaf.image).points + (0, 3), scale=0.1, aspect=4)
    result = lineament.evaluate(leaf_model, one.with_samples([moved]))
    assert result.summary["mre"] == pytest.approx(0.6, abs=0.02)
