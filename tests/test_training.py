from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import LEAF, distance, leaves, write_folder

import lineament
from lineament import (
    AsmSettings,
    BasmSettings,
    LineamentError,
    NetworkSettings,
    RidgeSettings,
    Schedule,
)
from lineament.core.geometry import bounding_box
from lineament.features.descriptors import DESCRIPTORS
from lineament.fitting.calibration import CHI_SQUARE_90
from lineament.shape.conditioning import whiten
from lineament.training.asm.sampling import spoiled_points
from lineament.training.asm.train import whiskers
from lineament.training.data.augmentation import Augmentation, Augmenter
from lineament.training.data.crops import ObjectCrops
from lineament.training.data.split import mean_shape
from lineament.training.linear_models import ridge, solve_ridge
from lineament.training.neural.checkpoint import digest_of

NEW = leaves(20, seed=1)
SMALL_NETWORK = NetworkSettings(
    sizes=(24, 48, 72),
    units=(16, 16, 16),
    width=32,
    schedule=Schedule(views=3000, reuse=10, batch=32, rate=4e-3),
)


def check_on_new_leaves(model, tolerance):
    fits = [model.fit(sample.image, bounding_box(sample.points)) for sample in NEW]
    errors = np.array([fit.points for fit in fits]) - NEW.shapes
    inside = (
        np.square(whiten(errors, np.array([f.covariance for f in fits]))).sum(axis=2)
        < CHI_SQUARE_90
    )
    assert distance(errors, 0) < tolerance  # The mean shape in the box is 3.5 px off.
    assert inside.mean() > 0.7
    assert np.median([fit.confidence for fit in fits]) > 0.7
    assert model.fit(NEW[0].image, (0, 0, 40, 40)).confidence < 0.3


def test_regression_learns_an_object_and_needs_no_box(leaf_model):
    check_on_new_leaves(leaf_model, 0.6)
    (fit,) = leaf_model.find(NEW[0].image)
    assert distance(fit.points, NEW[0].points) < 0.8
    assert fit.pose is None


def test_the_asm_learns_an_object_despite_missing_points(tmp_path):
    samples = list(leaves(24, seed=0))
    for number, sample in enumerate(samples[::2]):
        sample.points[number % 7] = np.nan
    lineament.train(lineament.Dataset(samples, LEAF), AsmSettings(views=200)).save(tmp_path / "asm")
    check_on_new_leaves(lineament.load(tmp_path / "asm"), 1.4)


def test_the_network_learns_an_object_and_resumes(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("lineament.training.neural.loop._CHECKPOINT_SECONDS", 0)
    dataset = leaves(24, seed=0)
    checkpoint = tmp_path / "progress.pt"
    totals = []

    def interrupted_once(items, label, total):
        if "network" in label:
            totals.append(total)
        for number, item in enumerate(items):
            if "network" in label and len(totals) == 1 and number == 10:
                raise KeyboardInterrupt
            yield item

    with pytest.raises(KeyboardInterrupt):
        lineament.train(dataset, SMALL_NETWORK, checkpoint=checkpoint, progress=interrupted_once)
    model = lineament.train(
        dataset, SMALL_NETWORK, checkpoint=checkpoint, progress=interrupted_once
    )
    assert totals[0] - totals[1] == 10
    check_on_new_leaves(model, 0.8)
    brief = replace(SMALL_NETWORK, sizes=(9, 9), units=(8, 8), schedule=Schedule(64, 1, rate=1e-5))
    resumed = lineament.train(dataset, brief, start=model)
    assert [round(stage.framing.size) for stage in resumed.cascade.stages] == [48, 72]
    assert distance(resumed.fit(NEW[0].image, start=NEW[0].points + 2).points, NEW[0].points) < 1.5
    with pytest.raises(LineamentError, match="other data or settings"):
        lineament.train(dataset, replace(SMALL_NETWORK, dropout=0), checkpoint=checkpoint)
    swapped = dataset.with_samples(
        replace(s, points=s.points[[0, 2, 1, 3, 4, 5, 6]]) for s in dataset
    )
    with pytest.raises(LineamentError, match="other data or settings"):
        lineament.train(swapped, SMALL_NETWORK, checkpoint=checkpoint)
    calibrated = lineament.train(dataset, replace(SMALL_NETWORK, schedule=Schedule(0)), start=model)
    found, expected = (one.fit(NEW[0].image) for one in (calibrated, model))
    assert_allclose(found.points, expected.points, atol=1e-3)
    assert_allclose(found.covariance, expected.covariance, rtol=0.02, atol=1e-3)


def test_the_detector_learns_where_boxes_are():
    pytest.importorskip("torch")
    from lineament.training.data.scenes import Scenes
    from lineament.training.neural.detector import train_detector
    from lineament.training.neural.detector_samples import DetectorSamples, FaceSource

    scenes = [lineament.Scene(s.image, np.array([bounding_box(s.points)])) for s in leaves(24, 0)]
    samples = DetectorSamples((FaceSource.of_scenes(Scenes.read(scenes)),), (1.0,))
    detector = train_detector(samples, Schedule(4000, reuse=3, batch=32, rate=5e-3, muon=True))
    best = detector.detect(np.pad(NEW[0].image, ((0, 60), (200, 0)), "edge"), 40)[0]
    assert distance(np.reshape(best.box, (2, 2)).mean(axis=0), np.array([290, 97])) < 15


def test_a_seed_fixes_the_model(leaf_model):
    again = lineament.train(leaves(24, seed=0))
    assert_array_equal(again.fit(NEW[0].image).points, leaf_model.fit(NEW[0].image).points)


def test_samples_keep_points_on_their_features():
    settings = Augmentation(mirror=True, roll=10, stretch=0.06, bend=1, morph=1)
    augmenter = Augmenter(ObjectCrops.cut(NEW, 120), LEAF, mean_shape(NEW), 100, settings)
    for seed in range(20):
        image, points = augmenter.sample(seed, np.random.default_rng(seed))
        x, y = np.rint(points[6]).astype(int)
        rows, columns = np.nonzero(image[y - 12 : y + 13, x - 12 : x + 13] < 100)
        assert distance(np.array([x + columns.mean() - 12, y + rows.mean() - 12]), points[6]) < 1
        (ax, ay), (bx, by) = points[3] - points[0], points[2] - points[4]
        assert ay * bx - ax * by > 0  # Mirroring relabels: side a stays on the right.


def test_tags_spoil_the_eyes_and_whiskers_follow_the_outline():
    scheme = lineament.get_scheme("stasm77")
    assert np.flatnonzero(spoiled_points(scheme, {"glasses"})).tolist() == list(range(28, 48))
    assert not spoiled_points(scheme, set()).any()
    assert whiskers(scheme, lineament.load("stasm77").cascade.mean)[[0, 6, 59]].tolist() == [
        [15, 1],
        [5, 7],
        [76, 60],
    ]


@pytest.mark.parametrize("name", ["gradient2d", "hat", "patch"])
def test_regression_takes_any_descriptor(name, tmp_path):
    settings = RidgeSettings(sizes=(26, 60, 90), descriptor=DESCRIPTORS[name]())
    lineament.train(leaves(12, seed=0), settings).save(tmp_path / "model")
    model = lineament.load(tmp_path / "model")
    assert {stage.expert.descriptor for stage in model.cascade.stages} == {settings.descriptor}
    fits = [model.fit(sample.image, bounding_box(sample.points)).points for sample in NEW]
    assert distance(np.array(fits), NEW.shapes) < 1.2


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        (RidgeSettings(sizes=(26, 60, 90)), 0.7),
        (AsmSettings(matcher="linear", views=100), 1.3),
        (BasmSettings(sizes=(50, 90), reach=(4, 4), searches=(1, 1), views=100, trials=2), 1.4),
    ],
    ids=["regression", "asm", "basm"],
)
def test_descriptors_that_do_not_fit_in_memory_are_taken_in_batches(
    settings, tolerance, monkeypatch
):
    monkeypatch.setattr("lineament.training.regression.ridge._MOST_DESCRIPTOR_VALUES", 400_000)
    monkeypatch.setattr("lineament.training.asm.sampling._MOST_AT_ONCE", 0)
    monkeypatch.setattr("lineament.training.asm.sampling._MOST_IN_A_BATCH", 500_000)
    model = lineament.train(leaves(12, seed=0), settings)
    fits = [model.fit(sample.image, bounding_box(sample.points)).points for sample in NEW]
    assert distance(np.array(fits), NEW.shapes) < tolerance


@given(st.integers(1, 450), st.sampled_from([(), (1,), (5,)]), st.integers(0, 1000))
def test_ridge_in_float32_is_ridge_in_float64(width, outputs, seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(200, width))
    targets = rng.normal(size=(200, *outputs))
    padded = (
        np.vstack([inputs, 3 * np.eye(width)]),
        np.concatenate([targets, np.zeros((width, *outputs))]),
    )
    expected = np.linalg.lstsq(*padded, rcond=None)[0]
    single = (np.float32(inputs.T @ part) for part in (inputs, targets))
    assert_allclose(solve_ridge(*single, 9.0), expected, atol=1e-5)
    assert_allclose(ridge(inputs, targets, 18.0, np.full(200, 2.0)), expected, atol=1e-10)


def test_a_repeated_sample_shares_its_crop_and_an_image_is_read_once(monkeypatch):
    reads = []
    monkeypatch.setattr(
        "lineament.training.data.crops.read_image", lambda image, grey: reads.append(1) or image
    )
    moved = replace(NEW[0], points=NEW[0].points + 5)
    crops = ObjectCrops.cut(NEW.with_samples([NEW[0], NEW[1], moved, NEW[1]]), 500)
    assert len(reads) == 2
    assert np.shares_memory(crops.images[1], crops.images[3])
    for index, sample in enumerate([NEW[0], NEW[1], moved]):
        (x, y), (u, v) = crops.shapes[index, 0].astype(int), sample.points[0].astype(int)
        assert_array_equal(
            crops.images[index][y : y + 9, x : x + 9], sample.image[v : v + 9, u : u + 9]
        )


def test_a_checkpoints_digest_follows_the_contents_and_not_the_names(tmp_path):
    dataset = lineament.read_dataset(write_folder(tmp_path / "a", NEW[:3]))
    before = digest_of([dataset])
    (tmp_path / "a").rename(tmp_path / "b")
    dataset = lineament.read_dataset(tmp_path / "b")
    assert digest_of([dataset]) == before
    first, second, third = dataset
    for changed in (
        replace(first, points=first.points[::-1]),
        replace(first, points=first.points[:, ::-1]),
        replace(first, points=first.points + 0.01),
        replace(first, image=second.image),
    ):
        assert digest_of([dataset.with_samples([changed, second, third])]) != before


@pytest.mark.parametrize(("points", "is_folded"), [(300, True), (1000, False)])
def test_shapes_of_very_many_points_are_not_cross_validated(points, is_folded):
    """A model for each fold would take training at the limit of 1,000 points past 4 GB."""
    from lineament.training.data.split import further_folds, split_for_training

    shapes = np.random.default_rng(0).random((10, points, 2))
    samples = [lineament.Sample(np.zeros((2, 2), np.uint8), shape) for shape in shapes]
    split = split_for_training(lineament.Dataset(samples, lineament.Scheme.numbered(points)), 99, 0)
    assert bool(further_folds(split, 0)) == is_folded
