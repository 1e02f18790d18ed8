"""Pupils, lids, gaze and the iris's mask."""

import pickle
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy.special import softmax

import lineament
from lineament.core.geometry import similarity, transform
from lineament.core.resampling import to_grey
from lineament.core.warping import warp_affine
from lineament.eyes.eyes import Eyes, iris_mask
from lineament.eyes.gaze import Eyeball, gaze_along
from lineament.eyes.reader import CELLS, OUTPUTS, POINTS, STRIDE, EyeReader, _tally, bundled_reader
from lineament.eyes.window import HEIGHT, WIDTH, cut_eyes
from lineament.features.convolution import UNIT
from lineament.head.fit import matrix_of

ROOT = Path(__file__).parents[1]
FINE = 8  # Eyes are drawn at this many times the portrait's size.
AHEAD = np.array([0.0, 0.0, -1.0])
angles = st.floats(-40, 40)


def with_drawn_eyes(portrait, face, shift=(0, 0), shut=()):
    """The portrait with its irises moved by `shift` pixels, and the eyes in `shut` shut."""
    picture = Image.fromarray(portrait[:200, 130:330]).resize((200 * FINE, 200 * FINE))
    eyes = face.eyes
    for side in (0, 1):
        lids = (eyes.lids[side] - (130, 0) + 0.5) * FINE
        opening = Image.new("L", picture.size)
        ImageDraw.Draw(opening).polygon(lids.ravel().tolist(), 255, 255)
        if side in shut:
            ImageDraw.Draw(opening).line(lids[:5].ravel().tolist(), 255, 4 * FINE)
            skin = picture.getpixel(tuple((lids[6] + (0, 8 * FINE)).astype(int).tolist()))
            picture.paste(skin, mask=opening)
            lashes = lids[[0, 7, 6, 5, 4]].ravel().tolist()
            ImageDraw.Draw(picture).line(lashes, (60, 40, 30), round(1.5 * FINE))
            continue
        ball = Image.new("RGB", picture.size, (200, 190, 185))
        centre = (eyes.pupils[side] + shift - (130, 0) + 0.5) * FINE
        for share, colour in ((1, (80, 60, 40)), (0.4, (15, 15, 15))):
            ImageDraw.Draw(ball).circle(
                centre.tolist(), share * eyes.iris_radii[side] * FINE, colour
            )
        picture.paste(ball, mask=opening)
    drawn = portrait.copy()
    drawn[:200, 130:330] = picture.reduce(FINE)
    return drawn


@pytest.mark.parametrize("shift", [(-3, 0), (3, 0), (0, -1.5)])
def test_pupils_and_gaze_follow_the_iris_and_not_the_lids(portrait, face, shift):
    (moved,) = lineament.find(with_drawn_eyes(portrait, face, shift))
    assert np.abs(moved.pupils - face.pupils - shift).max() < 0.7
    turn = np.subtract(moved.gaze, face.gaze) @ (np.sign(shift) * (1, -1))
    assert 5 * np.abs(shift).max() < turn < 12 * np.abs(shift).max()


@pytest.mark.parametrize("shut", [(), (0,), (1,), (0, 1)])
def test_a_shut_eye_says_so_and_shows_no_iris(portrait, face, shut):
    (found,) = lineament.find(with_drawn_eyes(portrait, face, shut=shut))
    expected = [side in shut for side in (0, 1)]
    assert (found.eyes.shut > 0.5).tolist() == expected
    assert [not found.mask(part).any() for part in ("right_iris", "left_iris")] == expected
    assert np.isnan([found.gaze, found.gaze_in_head]).all() == all(expected)
    assert np.isfinite(found.pupils).all()


def test_every_face_model_finds_the_same_pupils(portrait, face, model):
    assert np.abs(model.find(portrait)[0].pupils - face.pupils).max() < 0.5


def test_a_scheme_of_three_points_is_enough(portrait, face):
    scheme = lineament.Scheme("three", ["right_eye", "left_eye", "mouth"], is_face=True)
    window = cut_eyes(portrait, face.scheme.anchors(face.points), scheme)
    assert np.abs(bundled_reader().read(window).pupils - face.pupils).max() < 0.5


def test_a_mirror_swaps_the_eyes(portrait, face):
    points = face.scheme.mirrored(face.points, 512)
    eyes = bundled_reader().read(cut_eyes(portrait[:, ::-1], points, face.scheme))
    assert np.allclose(eyes.lids[::-1] * (-1, 1) + (511, 0), face.eyes.lids, atol=0.05)


@given(st.floats(0.8, 7), st.floats(-180, 180))
def test_pupils_move_with_the_image(portrait, face, scale, degrees):
    matrix = similarity(scale, degrees)
    side = int(100 * scale)
    matrix[:, 2] = side / 2 - matrix[:, :2] @ face.pupils.mean(axis=0)
    image = warp_affine(portrait, matrix, (side, side))
    window = cut_eyes(image, transform(matrix, face.points), face.scheme)
    eyes = bundled_reader().read(window)
    assert np.abs(eyes.pupils - transform(matrix, face.pupils)).max() < 0.4 * scale
    assert np.allclose(eyes.iris_radii, scale * face.eyes.iris_radii, rtol=0.1)
    assert window.pixels.nbytes < 30_000


def test_a_jpeg_that_is_decoded_small_gives_pupils_at_full_size(portrait, face, tmp_path):
    Image.fromarray(portrait[:256, 100:356]).resize((3072, 3072)).save(tmp_path / "large.jpg")
    (found,) = lineament.find(tmp_path / "large.jpg")
    assert np.abs((found.pupils + 0.5) / 12 - 0.5 + (100, 0) - face.pupils).max() < 0.4


@given(
    st.floats(-1e12, 1e12) | st.floats(-400, 400), st.sampled_from([0, 1e-9, 0.01, 1, 50, np.nan])
)
def test_wild_points_give_finite_eyes_or_none(portrait, face, shift, scale):
    window = cut_eyes(portrait, face.points * scale + shift, face.scheme)
    if window is not None:
        assert window.patch(0).shape == (HEIGHT, WIDTH)
        assert all(np.isfinite(part).all() for part in vars(bundled_reader().read(window)).values())


def test_a_fit_keeps_its_own_copy_of_the_eyes(portrait, face):
    image = portrait[..., 1].copy()
    expected = lineament.find(image)[0].pupils
    (found,) = lineament.find(image)
    image[:] = 0
    for copy in (
        pickle.loads(pickle.dumps(found)),
        found.to("stasm77"),
        replace(found, track_id=1),
    ):
        assert np.array_equal(copy.pupils, expected)
    assert len(pickle.dumps(found.eye_window)) < 5000


def test_a_tracked_face_has_eyes(portrait, face):
    (tracked,) = lineament.Tracker().update(portrait)
    assert np.abs(tracked.pupils - face.pupils).max() < 0.5


def test_a_fit_that_no_model_made_has_no_eyes(face):
    made = lineament.Fit(face.points, face.covariance, 1.0, face.scheme, image_size=(512, 512))
    assert made.eyes is made.pupils is made.gaze is made.gaze_in_head is None
    with pytest.raises(lineament.LineamentError):
        made.mask("iris")


def staring(pupils, middles, gap=30.0, error=0.0):
    """Eyes with irises of radius 10, whose lids are `gap` apart around `middles`."""
    xs = np.array([-30, -15, 0, 15, 30, 15, 0, -15])
    ys = gap / 2 * np.array([0, -0.75, -1, -0.75, 0, 0.75, 1, 0.75])
    lids = middles[:, None] + np.column_stack([xs, ys])
    return Eyes(pupils, np.full(2, error), np.full(2, 10.0), np.zeros(2), lids)


@given(angles, angles, st.floats(-180, 180), angles, angles)
def test_the_eyeball_gives_back_the_gaze_that_placed_the_pupils(yaw, pitch, roll, across, up):
    ball = Eyeball(1.6, np.array([-0.1, -0.3, 0.9]), np.zeros(3))
    head = matrix_of(yaw, pitch, roll, 1, 0, 0)[:3, :3]
    direction = matrix_of(across, up, 0, 1, 0, 0)[:3, :3] @ AHEAD
    middles = np.array([[-50.0, 0, 0], [50, 0, 0]]) @ head.T
    centres = middles + 10 * (ball.centre * [[1, 1, 1], [-1, 1, 1]]) @ head.T
    pupils = (centres + 16 * direction)[:, :2]
    seen = ball.direction(staring(pupils, middles[:, :2]), head)
    assert np.allclose(gaze_along(seen), (across, up), atol=1e-6)
    unseen = ball.direction(staring(pupils, middles[:, :2], error=1e4), head)
    assert np.allclose(unseen, head @ AHEAD, atol=1e-3)


@given(angles, angles, st.floats(-180, 180))
def test_the_gaze_is_the_map_update_in_true_iris_radii(yaw, pitch, roll):
    spread = np.array([0.1, 0.2, 0.4])
    ball = Eyeball(1.5, np.zeros(3), spread, narrowing=0.7, roaming=0.3)
    head = matrix_of(yaw, pitch, roll)[:3, :3]
    middles = np.array([[0.0, 0], [100, 0]])
    iris = 10 / (0.3 + 0.7 * head[2, 2])
    axes = head[:2]
    noise = (axes * spread**2 @ axes.T + np.eye(2) * (2 / iris) ** 2 / 2) / 1.5**2
    prior = 0.3**2 * axes[:, :2] @ axes[:, :2].T
    ahead = axes @ AHEAD
    surprise = np.array([4, -3]) / iris / 1.5 - ahead
    seen = ball.direction(staring(middles + (4, -3), middles, error=2), head)
    assert np.allclose(seen[:2], ahead + prior @ np.linalg.solve(prior + noise, surprise))


def test_the_tally_is_the_weighted_mean_of_the_votes():
    cells = np.random.default_rng(0).integers(-999, 999, (10, 14, 32), np.int16)
    places, others = np.empty((POINTS, 3)), np.zeros(3)
    _tally(cells, places, others)
    votes = cells[1:-1, 1:-1].reshape(len(CELLS), -1).T / UNIT
    weights = softmax(votes[:POINTS], axis=1)
    offsets = (weights * votes[POINTS : 3 * POINTS].reshape(2, POINTS, -1)).sum(axis=2).T
    assert np.allclose(places, np.c_[weights @ CELLS + STRIDE * offsets, np.ones(POINTS)])
    assert np.allclose(others, votes[3 * POINTS : OUTPUTS] @ weights[0])


def test_a_patch_is_the_warp_that_its_matrix_describes(portrait, face):
    for side in (0, 1):
        matrix = face.eye_window.to_image(side)
        expected = warp_affine(to_grey(portrait), matrix, (WIDTH, HEIGHT), inverse=True)
        assert np.abs(face.eye_window.patch(side) - expected).mean() < 0.01


def test_the_iris_is_foreshortened_and_clipped_by_the_lids_and_the_image():
    pupils = np.array([[50.3, 40.6], [149.5, 40.0]])

    def area(part, gap=30.0, direction=AHEAD):
        return iris_mask(staring(pupils, pupils, gap), part, (150, 80), direction).sum()

    assert area("right_iris") == pytest.approx(100 * np.pi, rel=0.01)
    assert area("iris") == pytest.approx(150 * np.pi, rel=0.01)
    turned = np.array([0.6, 0, -0.8])
    assert area("right_iris", direction=turned) == pytest.approx(80 * np.pi, rel=0.01)
    assert area("right_iris", gap=6.0) == pytest.approx(6 * 20, rel=0.08)


def test_the_reader_has_a_card_and_refuses_another_file():
    assert "MediaPipe" in bundled_reader().card["labels"]
    with pytest.raises(lineament.ModelError):
        EyeReader.load(ROOT / "src" / "lineament" / "weights" / "detector.lineament")


def test_the_example_recolours_the_irises_alone(portrait_path, portrait, tmp_path, monkeypatch):
    def recolour(photo):
        monkeypatch.setattr(
            sys, "argv", ["", str(photo), str(tmp_path / "out.png"), "--colour=blue"]
        )
        runpy.run_path(str(ROOT / "examples" / "recolour.py"))

    recolour(portrait_path)
    result = lineament.read_image(tmp_path / "out.png")
    iris = lineament.find(portrait_path)[0].mask("iris")
    assert np.array_equal(result[iris == 0], portrait[iris == 0])
    red, _, blue = result[iris == 1].mean(axis=0)
    assert blue > red + 50
    with pytest.raises(SystemExit):
        recolour(tmp_path / "out.png")


def test_pupils_scatter_less_than_the_middle_of_the_lids_on_bioid(data):
    """Scatter, because its labels lie about a pixel from every tool's pupils."""
    misses = []
    for sample in lineament.read_dataset(data / "bioid", "bioid20")[::10]:
        fit = lineament.load().fit(sample.image)
        misses.append(np.array([fit.pupils, fit.scheme.pupils(fit.points)]) - sample.points[:2])
    pupils, lids = np.linalg.norm(misses - np.median(misses, axis=0), axis=3).mean(axis=(0, 2))
    assert pupils < 0.85 * lids
