"""The parts of the Bayesian ASM (Martins et al., 2012), each against its formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import distance, leaves

import lineament
from lineament.core.geometry import align, bounding_box, similarity, transform
from lineament.features.patches import Patch
from lineament.fitting.asm.probes import GridProbe
from lineament.fitting.clm.expert import fused
from lineament.fitting.clm.local_strategies import BANDWIDTHS, LOCAL_STRATEGIES
from lineament.fitting.clm.response_maps import ResponseMaps
from lineament.fitting.clm.strategies import STRATEGIES
from lineament.shape.adaptive_prior import NormalInverseWishart
from lineament.shape.estimate import Estimate
from lineament.shape.map_update import GlobalUpdate, posterior
from lineament.training.asm.matchers import mosse_filter
from lineament.training.linear_models import support_vector_machine

seeds = st.integers(0, 1000)
GRID = np.dstack(np.meshgrid(*[np.arange(-6.0, 7)] * 2))
CENTRE = np.array([[20.0, 30.0]])


def positive_definite(rng, *shape):
    roots = rng.normal(size=(*shape, shape[-1] + 2))
    return roots @ roots.swapaxes(-1, -2)


def maps_of(*peaks):
    """Peaks of x, y, variance and height."""
    chances = sum(h * np.exp(-np.square(GRID - (x, y)).sum(2) / (2 * v)) for x, y, v, h in peaks)
    lattice = GridProbe(Patch(), 6, 1).lattice(CENTRE)
    return ResponseMaps((chances[None] + 1e-12).astype(np.float32), lattice)


@given(seeds, st.integers(1, 3))
def test_the_map_update_is_gaussian_conditioning_on_every_detector(seed, detectors):
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(5, 2, 6))
    expected = rng.normal(size=6)
    prior = positive_definite(rng, 6)
    seen = [
        Estimate(rng.normal(size=(5, 2)), positive_definite(rng, 5, 2)) for _ in range(detectors)
    ]
    design = np.tile(basis.reshape(10, 6), (detectors, 1))
    noise = np.zeros((10 * detectors,) * 2)
    for at, block in enumerate(np.concatenate([one.covariance for one in seen])):
        noise[2 * at : 2 * at + 2, 2 * at : 2 * at + 2] = block
    gain = prior @ design.T @ np.linalg.inv(design @ prior @ design.T + noise)
    innovation = np.ravel([one.points for one in seen]) - design @ expected

    joint = fused(seen)
    precisions = np.linalg.inv(joint.covariance), np.linalg.inv(prior)
    mean, covariance = posterior(basis, joint.points, *precisions, precisions[1] @ expected)
    assert_allclose(mean, expected + gain @ innovation, atol=1e-7)
    assert_allclose(covariance, prior - gain @ design @ prior, atol=1e-7)


@given(seeds, st.integers(1, 30))
def test_the_recursive_prior_is_the_batch_posterior(seed, count):
    samples = np.random.default_rng(seed).normal(2, 3, (count, 4))
    first = NormalInverseWishart.standard(4)
    prior = first
    for sample in samples:
        prior = prior.updated(sample)
    mean = samples.mean(axis=0)
    total = first.observations + count
    scatter = (samples - mean).T @ (samples - mean) + count / total * np.outer(mean, mean)
    assert prior.observations == total
    assert prior.degrees_of_freedom == first.degrees_of_freedom + count
    assert_allclose(prior.mean, count * mean / total)
    assert_allclose(prior.scatter, first.scatter + scatter)
    assert_allclose(first.covariance, np.eye(4))


def test_a_tracked_prior_never_freezes():
    prior = NormalInverseWishart.standard(3)
    for _ in range(5000):
        prior = prior.updated(np.ones(3)).faded()
    assert np.linalg.eigvalsh(prior.covariance).min() > 0.005
    changed = prior.updated(np.array([0.0, 1.0, 1.0]))
    assert changed.mean[0] < 0.6
    assert changed.covariance[0, 0] > 30 * changed.covariance[1, 1]


@pytest.mark.parametrize("prior", ["none", "fixed", "adaptive"])
def test_the_global_update_recovers_a_posed_shape_despite_a_doubtful_outlier(prior):
    shapes = lineament.load("basm68").shapes.first(10)
    truth = transform(similarity(90, 25, 40, -7), shapes.generate(np.sqrt(shapes.variances)))
    points = truth.copy()
    covariance = np.tile(0.01 * np.eye(2), (68, 1, 1))
    points[8] += 12
    covariance[8] = 1e4 * np.eye(2)
    update = GlobalUpdate(shapes, prior, 1.0)
    estimate = update.apply(Estimate(points, covariance), None)
    assert np.abs(estimate.points - truth).max() < 0.1
    assert (estimate.belief is not None) == (prior == "adaptive")


def test_the_adaptive_prior_pulls_toward_what_it_has_seen_wherever_the_crop_moves():
    shapes = lineament.load("basm68").shapes.first(10)
    update = GlobalUpdate(shapes, "adaptive", 1.0)
    unit = np.tile(np.eye(2), (68, 1, 1))
    seen = 90 * shapes.generate(2 * np.sqrt(shapes.variances))
    moving = similarity(2, 30, 5, 9)
    belief = None
    for _ in range(40):
        belief = update.apply(Estimate(seen, 0.01 * unit, belief), None).belief
    vague = Estimate(transform(moving, 90 * shapes.mean + 3), 1e7 * unit, belief.moved(moving))
    assert distance(update.apply(vague, None).points, transform(moving, seen)) < 1


def test_a_history_steers_coarse_crops_and_neither_drifts_nor_holds_back_the_finest():
    shapes = lineament.load("basm68").shapes.first(10)
    adaptive, fixed = (GlobalUpdate(shapes, prior, 1.0) for prior in ("adaptive", "fixed"))
    doubt = np.tile(30 * np.eye(2), (68, 1, 1))
    seen = shapes.generate(np.sqrt(shapes.variances))
    history = None
    for _ in range(30):
        estimate = adaptive.apply(Estimate(120 * seen, doubt, history), None)
        history = estimate.belief.for_next_frame()
    assert_allclose(estimate.points, fixed.apply(Estimate(120 * seen, doubt), None).points)

    coarse = adaptive.apply(Estimate(40 * shapes.mean, doubt, history), None)
    assert distance(align(coarse.points, estimate.points), estimate.points) < 0.2
    assert distance(120 * shapes.mean, estimate.points) > 3
    fine = adaptive.apply(Estimate(120 * shapes.mean, doubt, coarse.belief), None)
    assert_allclose(fine.points, 120 * shapes.mean, atol=1e-6)


@pytest.mark.parametrize("name", LOCAL_STRATEGIES)
def test_each_local_strategy_finds_a_lone_peak(name):
    read, rounds = LOCAL_STRATEGIES[name]
    maps = maps_of((1.4, -1.2, 1.5, 0.8))
    points = CENTRE
    for iteration in range(rounds):
        points = read(maps, points, iteration).points
    assert_allclose(points - CENTRE, [[1.4, -1.2]], atol=0.05)


def test_local_strategies_follow_their_formulas():
    maps = maps_of((3, 1, 2, 0.5), (-4, -3, 1, 0.7))
    chances = maps.probabilities.ravel().astype(float)
    places = GRID.reshape(-1, 2)

    def read(name):
        estimate = LOCAL_STRATEGIES[name].read(maps, CENTRE, 0)
        return estimate.points[0] - CENTRE[0], estimate.covariance[0]

    def spread(mean):
        return (places - mean).T * chances @ (places - mean) / chances.sum() + np.eye(2) / 12

    mean = chances @ places / chances.sum()
    mode = np.zeros(2)
    for variance in np.repeat(BANDWIDTHS, 3):
        weights = chances * np.exp(-np.square(places - mode).sum(axis=1) / (2 * variance))
        mode = weights @ places / weights.sum()
    for name, point, covariance in (
        ("wpr", (-4, -3), np.eye(2) / 0.7),
        ("gr", mean, spread(mean)),
        ("kde", mode, spread(mode)),
    ):
        assert_allclose(read(name)[0], point, atol=1e-3)
        assert_allclose(read(name)[1], covariance, atol=1e-3)
    assert_allclose(read("gmm3")[0], (3, 1), atol=0.7)  # The nearer peak, and not the higher.


@given(seeds, st.sampled_from([3, 9, 13]))
def test_correlating_equals_multiplying_each_patch(seed, side):
    rng = np.random.default_rng(seed)
    patch = Patch(7)
    pixels = rng.uniform(0, 255, (30, 24)).astype("f4")
    filters = rng.normal(size=(3, 49)).astype("f4")
    points = rng.uniform(-5, 35, (3, 2))
    patches, centres = patch.describe(pixels, points, side)
    scores, placed = patch.correlate(pixels, points, side, filters)
    assert_array_equal(placed, centres)
    assert_allclose(
        scores.reshape(3, -1, 1), patches.reshape(3, -1, 49) @ filters[..., None], atol=1e-3
    )


def test_a_mosse_filter_peaks_on_its_pattern():
    rng = np.random.default_rng(0)
    patch = Patch(15)
    middle = np.array([[20.0, 20.0]])
    pictures = (rng.uniform(50, 150, (41, 41)) + rng.uniform(0, 100, (31, 41, 41))).astype("f4")
    taps = mosse_filter(np.vstack([patch.describe(one, middle)[0] for one in pictures[1:]]))
    scores, _ = patch.correlate(pictures[0], middle + (2, -3), 9, taps[None].astype("f4"))
    assert np.unravel_index(scores.argmax(), (9, 9)) == (7, 2)


def test_the_linear_svm_is_scikit_learns():
    svm = pytest.importorskip("sklearn.svm")
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(300, 5))
    weights = rng.uniform(1, 3, 300)
    hits = (inputs @ np.arange(5) + rng.normal(size=300) > 1).astype(float)
    theirs = svm.LinearSVC(C=0.3, dual=False, tol=1e-8).fit(inputs, hits, weights)
    ours = support_vector_machine(inputs, hits, weights, 0.3)
    assert_allclose(ours, [*theirs.coef_[0], *theirs.intercept_], atol=1e-3)


def test_every_strategy_fits_the_portrait_in_its_own_way(portrait, face):
    model = lineament.load("basm68")
    fits = [model.fit(portrait, face.box, strategy=name).points for name in STRATEGIES]
    assert distance(np.array(fits), face.points) < 2.5
    assert len({points.tobytes() for points in fits}) == 11
    assert_array_equal(fits[-1], model.fit(portrait, face.box).points)
    with pytest.raises(lineament.LineamentError, match="basm-kde-h"):
        model.find(portrait, strategy="magic")
    with pytest.raises(lineament.LineamentError, match="trained as basm"):
        lineament.load().fit(portrait, strategy="scms")


def test_it_trains_on_other_objects_and_keeps_its_strategies(tmp_path):
    settings = lineament.BasmSettings(("svm", "mosse"), patch=11, views=200, trials=4)
    lineament.train(leaves(16, seed=0), settings).save(tmp_path / "leaf")
    model = lineament.load(tmp_path / "leaf")
    new = leaves(6, seed=1)
    for strategy in (None, "bclm-gr"):
        fits = [model.fit(s.image, bounding_box(s.points), strategy=strategy).points for s in new]
        assert distance(np.array(fits), new.shapes) < 1.5
