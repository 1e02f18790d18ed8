"""Training samples with things in front of them, and what a model learns of that."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lineament
from lineament import Augmentation
from lineament.shape.visibility import chance_in_frame
from lineament.training.data.augmentation import Augmenter
from lineament.training.data.crops import ObjectCrops

SEEDS = st.integers(0, 10_000)


@pytest.fixture(scope="module")
def augmenter(portrait, face):
    crops = ObjectCrops.cut(
        lineament.Dataset([lineament.Sample(portrait, face.points)], face.scheme), 150
    )
    return Augmenter(crops, face.scheme, lineament.load().cascade.mean, 110, Augmentation())


def levels_at(view):
    x, y = np.rint(view.points).astype(int).T
    return view.image[y, x].astype(int)


@given(seed=SEEDS)
@settings(max_examples=30)
def test_a_point_that_a_disguise_changes_much_is_labelled_hidden(augmenter, seed):
    plain = augmenter.view(0, np.random.default_rng(seed))
    disguised = replace(augmenter, settings=Augmentation(disguise=1))
    view = disguised.view(0, np.random.default_rng(seed))
    assert_array_equal(view.points, plain.points)
    assert plain.in_view.all()
    is_changed = np.abs(levels_at(view) - levels_at(plain)) > 140  # More than a soft edge can.
    # A mask's straps may cross the ends of the jaw.
    assert view.in_view[17:][is_changed[17:]].sum() == 0


def test_disguises_hide_some_points_and_not_all(augmenter):
    disguised = replace(augmenter, settings=Augmentation(disguise=1))
    shares = [disguised.view(0, np.random.default_rng(seed)).in_view.mean() for seed in range(30)]
    assert 0.5 < np.mean(shares) < 0.9


def test_a_mirrored_sample_swaps_what_is_hidden(augmenter):
    in_view = np.ones((1, 68))
    in_view[0, 36] = 0
    covered = replace(augmenter, crops=replace(augmenter.crops, in_view=in_view))
    view = covered.view(0, np.random.default_rng(0), mirror=True)
    assert np.flatnonzero(view.in_view == 0).tolist() == [45]


@given(seed=SEEDS)
@settings(max_examples=20)
def test_a_gaping_mouth_drops_the_chin_and_leaves_the_eyes(augmenter, seed):
    plain = augmenter.view(0, np.random.default_rng(seed))
    view = replace(augmenter, settings=Augmentation(gape=1)).view(0, np.random.default_rng(seed))
    assert_allclose(view.points[36:48], plain.points[36:48], atol=1e-6)
    assert np.abs(levels_at(view) - levels_at(plain))[36:48].mean() < 8
    gap = view.points[66, 1] - view.points[62, 1]
    assert gap > 0.09 * 110
    assert view.points[8, 1] - plain.points[8, 1] > 0.5 * (gap - np.ptp(plain.points[60:, 1]))


def test_the_chance_of_being_in_the_frame_is_the_normal_distributions():
    points = np.array([(50, 50), (-0.5, 50), (-2.5, 50), (50, 97.5), (-0.5, -0.5), (200, 50)])
    covariance = np.tile(4 * np.eye(2), (len(points), 1, 1))
    expected = [1, 0.5, 0.159, 0.841, 0.25, 0]
    assert_allclose(chance_in_frame(points, covariance, (100, 100)), expected, atol=0.01)


@pytest.mark.parametrize("name", ["face68", "deep68", "open68"])
def test_a_covered_mouth_is_not_visible_and_the_eyes_are(name, portrait, face):
    covered = portrait.copy()
    x, y = face["mouth"].mean(axis=0).astype(int)
    covered[y - 14 : y + 18, x - 30 : x + 30] = portrait[300:332, 100:160]
    model = lineament.load(name)
    assert model.fit(portrait, face.box).visibility[36:].min() > 0.8
    visibility = model.fit(covered, face.box).visibility
    assert visibility[48:].mean() < 0.3
    assert visibility[36:48].min() > 0.8


def test_the_refiner_learns_only_from_whole_labels_that_people_placed(portrait, face):
    from lineament.training.neural.train import _finely_labelled

    whole = lineament.Sample(portrait, face.points)
    others = [
        replace(whole, tags=frozenset({"model-labelled"})),
        replace(whole, predicted=frozenset({3})),
        replace(whole, points=np.where(np.arange(68)[:, None] < 30, face.points, np.nan)),
    ]
    assert _finely_labelled(lineament.Dataset([*others, whole], face.scheme)).samples == (whole,)
    assert len(_finely_labelled(lineament.Dataset(others, face.scheme))) == 3


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (40, 12), (3, 8, 24)])
def test_muon_steps_down_the_gradient_as_far_in_every_direction(shape):
    torch = pytest.importorskip("torch")
    from lineament.training.neural.muon import muon_step

    torch.manual_seed(0)
    weight = torch.zeros(shape, requires_grad=True)
    weight.grad = 100 * torch.randn(shape)
    muon_step([weight], [torch.zeros(shape)], torch.tensor(1.0), decay=0)
    step = weight.detach().flatten(1) if len(shape) == 4 else weight.detach()
    assert (weight * weight.grad).sum() < 0
    assert_allclose(
        torch.linalg.svdvals(step) / (0.2 * max(step.shape[-2:]) ** 0.5), 0.95, atol=0.3
    )
