import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineament
from lineament.features.frames import AlignedCrop
from lineament.features.hat import describe_blocks
from lineament.fitting.asm.expert import ScoreMaps
from lineament.fitting.asm.matchers import MahalanobisMatcher
from lineament.fitting.asm.probes import Lattice
from lineament.fitting.fused import FusedCascade
from lineament.fitting.regression.mlp import Dense, MlpExpert
from lineament.fitting.stage import search
from lineament.training.asm.mars import Examples, _Hinges, _prune, fit_mars

RNG = np.random.default_rng


def hinge(values):
    return np.maximum(values, 0)


relu = hinge


def examples(function, seed, noise=0.05):
    inputs = RNG(seed).uniform(0, 1, (3000, 6))
    return Examples(
        inputs, function(inputs.T) + RNG(seed + 9).normal(0, noise, 3000), np.ones(3000)
    )


def test_mars_recovers_known_hinges_and_no_others():
    def truth(x):
        return 1 + 3 * hinge(x[1] - 0.4) - 2 * hinge(0.7 - x[4])

    mars = fit_mars(examples(truth, 0), examples(truth, 1), knots=40)
    fresh = examples(truth, 2, noise=0)
    assert np.abs(mars.predict(fresh.inputs) - fresh.targets).max() < 0.04
    assert set(mars.features[mars.signs != 0]) == {1, 4}
    assert mars.coefficients.size <= 6
    for feature, knot in ((1, 0.4), (4, 0.7)):
        assert np.abs(mars.knots[mars.features == feature] - knot).min() < 0.02


def test_histograms_give_the_products_with_every_hinge():
    rng = np.random.default_rng(0)
    # Far from zero, with ties, and with more rows than the knots are drawn from.
    inputs = (100 + rng.normal(size=(2500, 3)).clip(-1, None) * (1, 5, 0)).astype("f4")
    inputs[1] -= 3
    vectors = rng.normal(size=(4, 2500))
    hinges = _Hinges(inputs, 15)
    values = np.maximum((inputs[..., None] - hinges.knots)[..., None] * (1, -1), 0)
    assert_allclose(hinges.products(vectors), np.tensordot(vectors, values, 1), atol=1e-3)
    squares = np.tensordot(vectors[0] ** 2, values**2, 1)
    assert_allclose(hinges.squares(vectors[0]), squares, rtol=1e-4, atol=1e-4)


def test_pruning_refits_the_terms_that_are_left():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(200, 5))
    targets = columns @ (0.01, 3, 0.5, 2, 1) + rng.normal(0, 0.1, 200)
    order = [0, 1, 3, 4, 2]  # The first is the intercept, which stays however little it helps.
    for count, row in enumerate(_prune(columns.T @ columns, columns.T @ targets), start=1):
        expected = np.zeros(5)
        expected[order[:count]] = np.linalg.lstsq(columns[:, order[:count]], targets, rcond=None)[0]
        assert_allclose(row, expected, atol=1e-9)


def test_mars_needs_interactions_for_a_product():
    def truth(x):
        return 8 * hinge(x[0] - 0.3) * hinge(0.6 - x[2])

    fresh = examples(truth, 2, noise=0)
    additive, interacting = (
        np.std(
            fit_mars(examples(truth, 0), degree=degree, knots=30).predict(fresh.inputs)
            - fresh.targets
        )
        for degree in (1, 2)
    )
    assert interacting < 0.02 < 0.2 < additive


def test_mars_on_constant_inputs_is_the_weighted_mean():
    mars = fit_mars(Examples(np.ones((4, 2)), np.array([1.0, 0, 0, 0]), np.array([3.0, 1, 1, 1])))
    assert_allclose(mars.predict(np.zeros((1, 2))), 0.5)


def test_mahalanobis_scores():
    mean, factors, rows = (
        RNG(0).normal(size=(2, 5)),
        RNG(1).normal(size=(2, 5, 5)),
        RNG(2).normal(size=(2, 11, 5)),
    )
    precision, apart = factors @ factors.swapaxes(1, 2), rows - mean[:, None]
    expected = -np.einsum("mkd,mde,mke->mk", apart, precision, apart) / 5
    assert_allclose(
        MahalanobisMatcher.of(mean, precision).score(rows.astype("f")), expected, rtol=1e-4
    )


def test_the_best_position_falls_between_candidates():
    y, x = (np.indices((5, 5)) - 2) * 2.0
    scores = -((x - 1.3) ** 2 + (y + 2.6) ** 2).astype("f")[None]
    centres = np.array([[10.0, 20.0]])
    maps = ScoreMaps(
        [(np.array([0]), scores, Lattice(centres, np.array([[2.0, 0]]), 5, 5))], 0.0, (0, 0)
    )
    assert_allclose(maps.observe(centres, 0).points, [[11.3, 17.4]], atol=1e-5)


def crop_of(count):
    pixels = RNG(0).uniform(0, 255, (50, 60)).astype("f")
    return AlignedCrop(
        pixels, RNG(1).uniform(12, 36, (count, 2)), RNG(2).normal(size=(count, 2)), np.eye(2, 3)
    )


def test_the_int8_mlp_is_its_float_formula():
    rng = RNG(3)
    count, units, width = 5, 8, 16
    shapes = [
        (count, units, 128),
        (1, width, 66),
        (1, width, width),
        (1, 26, width),
        (count, 5, units),
    ]
    layers = [(rng.normal(0, 0.2, shape), rng.normal(0, 0.2, shape[:2])) for shape in shapes]
    crop = crop_of(count)
    memory = rng.random(width).astype("f")

    def apply(number, inputs):
        weights, bias = layers[number]
        return np.einsum("loi,li->lo", weights, inputs.reshape(len(weights), -1)) + bias

    own = relu(apply(0, describe_blocks(crop.pixels, crop.points)))
    first = relu(apply(1, np.r_[own.ravel(), memory, 0.5 * crop.deviation.ravel()]))
    summary = first + relu(apply(2, first))
    shared = apply(3, summary)[0]
    outputs = shared[:-1].reshape(count, 5) + apply(4, own)

    answer = MlpExpert(0.5, *(Dense.rounded(*layer) for layer in layers)).respond(crop, memory)
    covariance = answer.estimate.covariance
    spreads = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    assert_allclose(answer.estimate.points, crop.points + outputs[:, :2], atol=0.02)
    assert_allclose(np.log(spreads), outputs[:, 2:4], atol=0.02)
    assert_allclose(
        covariance[:, 0, 1] / spreads.prod(axis=1), np.sin(np.arctan(outputs[:, 4])), atol=0.02
    )
    assert_allclose([*answer.memory, answer.evidence[0]], [*summary[0], shared[-1]], atol=0.02)


@pytest.mark.parametrize("zoom", [0.3, 1, 2.07, 4.1])
def test_the_fused_mlps_are_the_one_loop(portrait, face, zoom):
    image = cv2.resize(portrait, None, fx=zoom, fy=zoom)
    stages = lineament.load().cascade.stages
    start = zoom * (face.points * 1.1 - 20)
    expected = search(stages, image, start)
    state = FusedCascade.of(stages).run(image, start)
    # The two may round a descriptor's last bit differently, and the MLP's int16 magnifies that.
    assert_allclose(state.points, expected.points, rtol=0, atol=0.005 * zoom)
    spread = expected.covariance.trace(axis1=1, axis2=2)[:, None, None]
    assert_allclose(state.covariance / spread, expected.covariance / spread, rtol=0, atol=0.004)
    assert_allclose(state.evidence, expected.evidence, rtol=0, atol=0.01)


def test_the_detectors_integers_are_what_pytorch_computes():
    torch = pytest.importorskip("torch")
    from lineament.features.convolution import UNIT
    from lineament.training.neural.detector import DetectorNetwork

    torch.manual_seed(0)
    network, canvas = DetectorNetwork(), torch.randint(256, (1, 1104, 48), dtype=torch.uint8)
    with torch.no_grad():
        for _ in range(30):  # So that batch norm keeps every layer's outputs lively.
            network.predict(canvas)
        expected = network.eval().predict(canvas)[0].permute(1, 2, 0).numpy()
    cells = network.convolutions(canvas).cells(canvas[0].numpy())
    # Each of the ten layers adds a little noise, as it is rounded to bytes.
    errors = (cells[..., :14] / UNIT - expected) / expected.std(axis=(0, 1))
    assert np.sqrt(np.mean(errors**2)) < 0.12
    assert np.abs(errors).max() < 0.6


def test_a_trained_stage_exports_what_pytorch_computes():
    torch = pytest.importorskip("torch")
    from lineament.training.neural.mlp_module import StageNetwork
    from lineament.training.neural.mlp_samples import DESCRIPTOR_LEVELS

    torch.manual_seed(0)
    network, crop = StageNetwork(5, 30, 8, 16, 0.1).eval(), crop_of(5)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    inputs = (
        describe_blocks(crop.pixels, crop.points) * DESCRIPTOR_LEVELS,
        crop.deviation,
        np.ones(16),
    )
    outputs = (
        network(*(torch.tensor(array[None]).float() for array in inputs))[0][0].detach().numpy()
    )
    estimate = network.expert().respond(crop, np.ones(16, "f")).estimate
    assert_allclose(estimate.points - crop.points, outputs[:, :2], atol=0.01)
    assert_allclose(estimate.in_view, outputs[:, 5], atol=0.01)
