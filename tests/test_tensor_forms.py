"""Each part's tensor form, run by ONNX Runtime, gives what its kernel gives."""

from dataclasses import replace

import numpy as np
import pytest
from graph_rig import compiled
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import distance, leaves, part_stages

import lineament
from lineament.core import geometry_graph, resampling, resampling_graph
from lineament.core.boxes import box_overlaps, share_in_image
from lineament.core.filters import gaussian_blur
from lineament.core.geometry import bounding_box, similarity, transform
from lineament.core.graph import as_tensor, form
from lineament.core.resampling_graph import Pyramid
from lineament.detection import cnn, cnn_graph, templates_graph
from lineament.detection.cnn import bundled_detector
from lineament.detection.detection import CERTAIN
from lineament.eyes.reader import bundled_reader
from lineament.eyes.reader_graph import pupils
from lineament.eyes.window import cut_eyes
from lineament.features import cells_graph
from lineament.features.convolution import UNIT
from lineament.features.dense_hog import dense_hog
from lineament.features.frames import Framing, Region
from lineament.features.hat import BlockHat, Hat
from lineament.fitting import cascade_graph, stage, stage_graph
from lineament.fitting.starts import InBox, InPose, OnAnchors, StartShapes
from lineament.head import solver_graph
from lineament.head.fit import fit_head, matrix_of
from lineament.head.landmarks import landmarks_of
from lineament.head.model import head_model
from lineament.model import face_finder_graph, face_scanner
from lineament.shape.estimate import Estimate
from lineament.shape.estimate_graph import Guess

BYTES = np.uint8
REAL = np.float32
FEW = settings(max_examples=10)
seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(st.integers(2, 150), st.integers(2, 150))


def texture(seed, shape):
    noise = np.random.default_rng(seed).normal(128, 150, shape).astype(np.float32)
    return gaussian_blur(noise, 1.2).clip(0, 255).astype(np.uint8)


def picture(grey):
    return grey[None, None]


def nudged(points, seed, share=0.04):
    """By a small random similarity about their centre."""
    rng = np.random.default_rng(seed)
    centre = points.mean(axis=0)
    shift = centre + rng.normal(0, share * np.ptp(points), 2)
    return transform(
        similarity(np.exp(rng.normal(0, share)), rng.normal(0, 4), *shift), points - centre
    )


@pytest.fixture(scope="module")
def grey(portrait):
    return resampling.to_grey(portrait)


def test_grey_and_halving():
    greyed = compiled(lambda image: (resampling_graph.to_grey(image),), BYTES)
    halved = compiled(lambda grey: (resampling_graph.halve(grey),), BYTES)

    @given(seeds, shapes.filter(lambda shape: min(shape) > 2), st.sampled_from([1, 3, 4]))
    def check(seed, shape, channels):
        image = np.random.default_rng(seed).integers(0, 256, (*shape, channels), np.uint8)
        grey = resampling.to_grey(image[..., 0].copy() if channels == 1 else image)
        assert_array_equal(greyed(image)[0][0, 0], grey)
        assert_array_equal(greyed(np.dstack([grey] * channels))[0][0, 0], grey)
        assert_array_equal(halved(picture(grey))[0][0, 0], resampling.halve(grey))

    check()


def test_reducing():
    reduced = compiled(lambda *both: (resampling_graph.reduce(*both),), BYTES, REAL)

    @given(seeds, shapes.filter(lambda shape: min(shape) > 40), st.integers(8, 200))
    def check(seed, shape, in_128ths):
        grey = texture(seed, shape)
        expected = resampling.reduce(grey, in_128ths / 128)
        assert_array_equal(reduced(picture(grey), [in_128ths / 128])[0][0, 0], expected)

    check()


def test_boxes():
    def both(boxes, size):
        return geometry_graph.overlapping(boxes, boxes), geometry_graph.is_in_picture(boxes, size)

    judged = compiled(both, REAL, REAL)

    @given(seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        corners = rng.uniform(-30, 60, (12, 2))
        boxes = np.hstack([corners, corners + rng.uniform(20, 90, (12, 2))])
        same, shown = judged(boxes, (80, 60))
        assert_array_equal(same, box_overlaps(boxes, boxes) > 0.45)
        assert shown.tolist() == [share_in_image(box, 80, 60) >= 0.5 for box in boxes]

    check()


def test_echoes():
    def kept(boxes, logits, settled):
        faces = face_finder_graph._Faces(boxes, boxes, logits, logits, logits)
        return (face_finder_graph._without_echoes(faces, settled).logits,)

    without_echoes = compiled(kept, REAL, REAL, np.int64)

    @given(seeds, st.integers(0, 4))
    def check(seed, settled):
        rng = np.random.default_rng(seed)
        corners = rng.uniform(0, 100, (9, 2))
        boxes = np.hstack([corners, corners + rng.uniform(10, 70, (9, 1))])
        logits = rng.normal(CERTAIN - 2, 2, 9).astype(REAL)
        faces = [face_scanner.Found(None, *pair) for pair in zip(boxes, logits, strict=True)]
        expected = face_scanner._without_echoes(faces[:settled], faces[settled:])
        (left,) = without_echoes(boxes, logits, [settled])
        assert sorted(left) == sorted(face.logit for face in expected)

    check()


def test_the_aligned_crop(face):
    framing = Framing(face.points / 2, 10)
    cut = compiled(lambda grey, points: form(framing, Pyramid.of(grey), points), BYTES, REAL)

    @given(seeds, st.floats(0.3, 4), st.floats(-180, 180))
    def check(seed, scale, degrees):
        rng = np.random.default_rng(seed)
        grey = texture(seed, (301, 258))
        shape = face.points - face.points.mean(axis=0) + rng.normal(0, 2, (68, 2))
        points = transform(similarity(scale, degrees, *rng.uniform(0, 250, 2)), shape)
        crop = framing.cut(Region(grey, points), points)
        pixels, size, local, deviation, linear, origin = cut(picture(grey), points)
        assert size.tolist() == [list(crop.pixels.shape[::-1])]
        assert_allclose(pixels[0, 0], crop.pixels, atol=0.1)
        assert_allclose(local, crop.points, atol=1e-3)
        assert_allclose(deviation, crop.deviation, atol=1e-3)
        assert_allclose(np.vstack([linear, origin]).T, crop.to_image, atol=1e-3)

    check()


@pytest.mark.parametrize(
    "descriptor",
    [BlockHat(), Hat(), Hat(patch=8, bins=11, exponent=0.8, share_bins=False, share_cells=False)],
)
def test_descriptors(descriptor):
    described = compiled(lambda *inputs: form(descriptor, *inputs), REAL, REAL, REAL)

    @given(seeds, st.integers(12, 40), st.integers(12, 40))
    def check(seed, rows, columns):
        rng = np.random.default_rng(seed)
        pixels = texture(seed, (2 * rows, 2 * columns)) + rng.random((2 * rows, 2 * columns), REAL)
        pixels[:22, :22] = 255  # Nothing is to be made of a flat patch's rounding errors.
        points = np.vstack([[5, 5], rng.uniform(-5, 85, (9, 2))])
        vectors, centres = described(picture(pixels), [pixels.shape[::-1]], points)
        expected, expected_centres = descriptor.describe(pixels, points)
        assert_allclose(vectors[:, 0], expected, atol=4e-3)
        assert_allclose(centres, expected_centres, atol=1e-4)

    check()


def test_the_dense_hog():
    described = compiled(lambda grey: (cells_graph.dense_hog(grey),), BYTES)

    @given(seeds, st.integers(3, 20), st.integers(3, 20))
    def check(seed, rows, columns):
        grey = texture(seed, (4 * rows, 4 * columns))
        assert_allclose(
            described(picture(grey))[0][0].transpose(1, 2, 0), dense_hog(grey), atol=3e-3
        )

    check()


def test_the_detectors_layout():
    laid_out = compiled(cnn_graph.layout, REAL, REAL)

    @given(st.integers(1, 6000), st.integers(1, 6000), st.integers(1, 256))
    def check(width, height, in_256ths):
        rows, columns, tiles = cnn._layout((height, width), in_256ths / 256)
        canvas, corners, sizes = laid_out((width, height), [in_256ths / 256])
        assert canvas.tolist() == [columns, rows]
        assert_array_equal(np.hstack([corners, sizes]), tiles[:, :4])

    check()


def test_a_network_of_bytes_gives_the_kernels_levels(grey):
    network = bundled_detector().network._network
    canvas = grey[:160, :192].copy()
    run = compiled(lambda pictures: (form(network, pictures.reshape(1, 1, 160, 192)),), REAL)
    cells = run(canvas - 128.0)[0][0].transpose(1, 2, 0)
    assert_allclose(cells * UNIT, network.run(canvas)[1:-1, 1:-1], atol=0.51)


# A rescorer's square is sampled in floats, and one level's difference shifts how its bytes round.
@pytest.mark.parametrize(("rescorers", "tolerance"), [(0, 0.005), (None, 0.5)])
def test_every_stage_of_the_detector(grey, rescorers, tolerance):
    detector = replace(bundled_detector(), rescorers=bundled_detector().rescorers[:rescorers])
    detect = compiled(lambda grey, least: form(detector, Pyramid.of(grey), least), BYTES, REAL)
    doubted = []

    @FEW
    @given(st.integers(0, 120), st.floats(0.3, 1), st.integers(20, 40), st.integers(125, 200))
    def check(left, scale, smallest, bottom):
        image = resampling.reduce(grey[:bottom, left:], scale).copy()
        expected = [one for one in detector.detect(image, smallest) if one.logit > 2]
        logits, poses, anchors = detect(picture(image), [smallest])
        assert (logits > 2).sum() == len(expected)
        for one, index in zip(expected, np.flatnonzero(logits > 2), strict=True):
            a, b, x, y = poses[index]
            half = np.hypot(a, b) / 2
            assert logits[index] == pytest.approx(one.logit, abs=tolerance)
            assert_allclose((x - half, y - half, x + half, y + half), one.box, atol=0.01)
            assert np.degrees(np.arctan2(b, a)) == pytest.approx(one.roll, abs=0.01)
            assert_allclose(anchors[index], one.anchors.ravel(), atol=0.01)
        doubted.extend(one for one in detector.proposals(image, smallest, 0) if not one.is_certain)

    check()
    assert doubted


def test_the_templates(leaf_model):
    locator = leaf_model.locator

    def best(grey, low, high):
        return templates_graph.take_best(
            locator, templates_graph.peaks_of(locator, grey, low, high)
        )

    propose = compiled(lambda *inputs: best(*inputs)[:3], BYTES, REAL, REAL)

    @FEW
    @given(seeds, st.integers(0, 3), st.integers(0, 15), st.integers(70, 90))
    def check(seed, turns, cut, low):
        image = np.rot90(leaves(1, seed)[0].image, turns)[cut:].copy()
        expected = next(locator.proposals(image, low, 131, None))
        for value, wanted in zip(propose(picture(image), [low], [131]), expected, strict=True):
            assert_allclose(value, wanted, atol=0.01)

    check()


def test_start_shapes(face):
    mean = lineament.load().cascade.mean
    starts = cascade_graph.Starts(mean, face.scheme)

    def each(box, anchors, points):
        poses = starts.in_boxes(box), starts.on_anchors(anchors), starts.in_poses(points)
        return tuple(map(starts.shape, poses))

    place = compiled(each, REAL, REAL, REAL)

    @given(seeds)
    def check(seed):
        points = nudged(face.points, seed, 0.5)
        box = bounding_box(points)
        anchors = face.scheme.anchors(points)
        placed = place([box], anchors.reshape(1, 6), [points])
        for shape, start in zip(
            placed, (InBox(box), OnAnchors(anchors), InPose(points)), strict=True
        ):
            assert_allclose(shape, StartShapes(mean, face.scheme).place(start), atol=2e-3)

    check()


def check_stages(stages, image, truth, pixels, settings=FEW):
    def searched(grey, start):
        guess, evidence = stage_graph.search(stages, Pyramid.of(grey), start)
        in_view = as_tensor(np.zeros(0)) if guess.in_view is None else guess.in_view
        return guess.points, guess.covariance, in_view, evidence

    search = compiled(searched, BYTES, REAL)

    @settings
    @given(seeds)
    def check(seed):
        start = nudged(truth, seed)
        state = stage.search(stages, image, start)
        points, covariance, in_view, evidence = search(picture(image), start)
        assert distance(points, state.points) < pixels
        assert_allclose(covariance, state.covariance, atol=0.05 * state.covariance.max())
        assert_allclose(in_view, [] if state.in_view is None else state.in_view, atol=0.1)
        assert_allclose(evidence[0], state.evidence, atol=0.1, rtol=0.02)

    check()


def seeing_occlusion(expert):
    """With made-up weights for the logits of being in view, if it has none."""
    if expert.sees_occlusion:
        return expert
    weights, bias = (part[:, :341] for part in expert.shared_out.unrounded())
    more = (np.concatenate([part, part[:, :68]], axis=1) for part in (weights, bias))
    return replace(expert, shared_out=type(expert.shared_out).rounded(*more), sees_occlusion=True)


def test_the_mlp(grey, face):
    stages = lineament.load().cascade.stages[:2]
    stages = [replace(one, expert=seeing_occlusion(one.expert)) for one in stages]
    check_stages(stages, grey, face.points, 0.02)


def test_the_refiner(grey, face):
    check_stages([lineament.load().detail], grey, face.points, 0.002)


def test_the_hourglass(grey, face):
    last = lineament.load("deep68").cascade.stages[-1]
    last = replace(last, expert=replace(last.expert, caution=2.0))
    check_stages([last], grey, face.points, 0.02, settings(max_examples=3))


def test_ridge_regression(leaf_model):
    (leaf,) = leaves(1, seed=5)
    check_stages(leaf_model.cascade.stages[:2], leaf.image, leaf.points, 0.02)


@pytest.mark.parametrize("which", [0, 1], ids=["search", "closer"])
def test_the_part_networks(which):
    (leaf,) = leaves(1, seed=5)
    check_stages([part_stages(leaf.points)[which]], leaf.image, leaf.points, 0.05)


def test_the_constellation():
    (constellation,) = part_stages(leaves(1, seed=5)[0].points)[0].constraints

    def both(points, covariance, peaks):
        chosen = form(constellation, Guess(points, covariance, peaks=peaks))
        return chosen.points, *form(constellation, Guess(points, covariance))[:2]

    apply = compiled(both, REAL, REAL, REAL)

    @given(seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        points = constellation.mean + rng.normal(0, 9, (7, 2))
        roots = rng.normal(0, 2, (7, 2, 2))
        estimate = Estimate(points, roots @ roots.swapaxes(1, 2) + np.eye(2))
        places = points[:, None] + rng.normal(0, 15, (7, 8, 2))
        peaks = np.dstack([places, -rng.exponential(3, (7, 8))])
        chosen, posterior, covariance = apply(points, estimate.covariance, peaks)
        expected = constellation.apply(estimate, None)
        assert_allclose(posterior, expected.points, atol=2e-3)
        assert_allclose(covariance, expected.covariance, atol=2e-3)
        assert_allclose(
            chosen, constellation.apply(estimate._replace(peaks=peaks), None)[0], atol=0.01
        )

    check()


def test_calibration(leaf_model):
    cascade = leaf_model.cascade
    run = compiled(
        lambda grey, start: cascade_graph.run(cascade, Pyramid.of(grey), start), BYTES, REAL
    )

    @FEW
    @given(seeds)
    def check(seed):
        (leaf,) = leaves(1, seed)
        start = nudged(leaf.points, seed)
        outcome = cascade.run(leaf.image, start)
        _, covariance, _, confidence, presence, _ = run(picture(leaf.image), start)
        assert_allclose(covariance, outcome.covariance, atol=0.02 * outcome.covariance.max())
        assert_allclose([*confidence, *presence], (outcome.confidence, outcome.presence), atol=0.03)

    check()


def test_the_pupils(grey, face):
    reader = bundled_reader()
    read = compiled(lambda g, p: (pupils(reader, face.scheme, Pyramid.of(g), p),), BYTES, REAL)

    @FEW
    @given(seeds)
    def check(seed):
        points = nudged(face.points, seed, 0.02)
        expected = reader.read(cut_eyes(grey, points, face.scheme)).pupils
        assert_allclose(read(picture(grey), points)[0], expected, atol=0.05)

    check()


@pytest.mark.parametrize("name", ["ibug68", "stasm77"])
def test_the_head(name):
    scheme = lineament.get_scheme(name)
    model = head_model()
    landmarks = landmarks_of(scheme)

    def fitted(*inputs):
        matrix = solver_graph.solve(model, landmarks, *inputs)
        return matrix, solver_graph.in_view(landmarks, matrix)

    solve = compiled(fitted, REAL, REAL, REAL)

    @given(seeds, st.floats(-85, 85), st.floats(-40, 40), st.floats(-180, 180), st.floats(2, 100))
    def check(seed, yaw, pitch, roll, scale):
        rng = np.random.default_rng(seed)
        identity = rng.normal(0, 1, model.identities)
        own = landmarks.at(identity, rng.random(len(model.expressions)) ** 4, yaw)
        matrix = matrix_of(yaw, pitch, roll, scale, 900, 700)
        spreads = scale * rng.uniform(0.02, 0.2, (len(scheme), 1))
        points = (
            np.nan_to_num(own) @ matrix[:2, :3].T
            + matrix[:2, 3]
            + rng.normal(0, spreads, own[:, :2].shape)
        )
        covariance = spreads[..., None] ** 2 * [[1, 0.3], [0.3, 1]]
        weights = rng.random(len(scheme)) ** 2 + 1e-4
        head = fit_head(points, scheme, covariance, weights)
        matrix, in_view = solve(points, covariance, weights)
        assert_allclose(matrix, head.matrix, atol=2e-3 * scale)
        assert_allclose(in_view, head.in_view(scheme), atol=0.01)

    check()
