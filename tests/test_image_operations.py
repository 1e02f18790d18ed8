"""Warps, filters and drawing, against their formulas and against OpenCV."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lineament.core import filters, raster
from lineament.core.geometry import similarity
from lineament.core.resampling import to_grey
from lineament.core.warping import mirrored, remap, warp_affine

SIDES = st.integers(1, 40)
FORMS = [(np.uint8, ()), (np.uint8, (3,)), (np.uint8, (4,)), (np.float32, ()), (np.float32, (2,))]


@st.composite
def images(draw):
    kind, channels = draw(st.sampled_from(FORMS))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    return rng.uniform(0, 256, (draw(SIDES), draw(SIDES), *channels)).astype(kind)


def assert_rounds_to(actual, exact, kind, roundings=1):
    assert (actual.dtype, actual.shape) == (kind, exact.shape)
    if kind == np.uint8:
        assert_allclose(actual, exact.clip(0, 255), atol=0.5 * roundings + 0.02)
    else:
        assert_allclose(actual, exact, atol=0.02)


def test_grey_is_opencvs_for_every_colour():
    rgba = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)
    expected = cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY)
    assert np.array_equal(to_grey(rgba), expected)
    assert np.array_equal(to_grey(rgba[..., :3]), expected)
    bgr = rgba[..., 2::-1].copy()
    for view in (rgba, rgba[..., :3].copy(), bgr[..., ::-1]):
        assert np.array_equal(to_grey(view), expected)
        assert np.array_equal(to_grey(view[::2, -3:]), expected[::2, -3:])
    assert np.array_equal(to_grey(rgba[90:7:-2, 5:50]), expected[90:7:-2, 5:50])


def bilinear(image, x, y, border):
    modes = {"edge": "edge", "reflect": "symmetric", "wrap": "wrap"}
    options = {"mode": modes[border]} if border in modes else {"constant_values": border}
    padded = np.pad(np.atleast_3d(image).astype(float), [(200, 200)] * 2 + [(0, 0)], **options)
    column, row = np.floor(x).astype(int), np.floor(y).astype(int)
    total = sum(
        padded[v + 200, u + 200] * ((1 - abs(x - u)) * (1 - abs(y - v)))[..., None]
        for u in (column, column + 1)
        for v in (row, row + 1)
    )
    return total.reshape(x.shape + image.shape[2:])


@given(
    images(),
    st.sampled_from(["edge", "reflect", "wrap", 77]),
    st.tuples(st.floats(0.2, 2), st.floats(-180, 180), st.floats(-40, 40), st.floats(-40, 40)),
    SIDES,
    SIDES,
)
def test_warps_are_bilinear(image, border, placing, width, height):
    to_source = similarity(*placing)
    sources = (
        np.dstack([*np.indices((height, width))[::-1], np.ones((height, width))]) @ to_source.T
    )
    exact = bilinear(image, sources[..., 0], sources[..., 1], border)
    forward = np.linalg.inv([*to_source, (0, 0, 1)])[:2]
    for warped in (
        warp_affine(image, to_source, (width, height), border=border, inverse=True),
        warp_affine(image, forward, (width, height), border=border),
        remap(image, sources, border=border),
    ):
        assert_rounds_to(warped, exact, image.dtype, roundings=2 if border == 77 else 1)


def test_a_large_warp_has_no_seams(portrait):
    assert_array_equal(warp_affine(portrait, similarity(x=-3), (500, 512)), portrait[:, 3:503])


@pytest.mark.parametrize("border", ["edge", "reflect", "wrap"])
def test_wild_coordinates_stay_within_the_image(border):
    wild = np.array([[[np.nan, 1], [1, np.nan], [np.inf, -np.inf], [1e30, 1e30]]])
    assert remap(np.full((4, 4, 3), 9, np.uint8), wild, border=border)[0, 3].tolist() == [9] * 3


@given(images())
def test_mirroring(image):
    assert_array_equal(mirrored(image), image[:, ::-1])


@given(images(), SIDES, SIDES)
def test_resizing(image, width, height):
    floats = image.astype(np.float32)
    for method, flag in (("linear", cv2.INTER_LINEAR), ("cubic", cv2.INTER_CUBIC)):
        exact = cv2.resize(floats, (width, height), interpolation=flag)
        assert_rounds_to(filters.resized(image, (width, height), method), exact, image.dtype)
    rows = floats.repeat(height, 0).reshape(height, len(image), *image.shape[1:]).mean(axis=1)
    exact = rows.repeat(width, 1).reshape(height, width, -1, *image.shape[2:]).mean(axis=2)
    assert_rounds_to(filters.resized(image, (width, height), "area"), exact, image.dtype)


def test_halving_colour(portrait):
    exact = portrait[:300].reshape(150, 2, 256, 2, 3).mean(axis=(1, 3))
    assert_array_equal(filters.resized(portrait[:300], (256, 150), "area"), np.floor(exact + 0.5))


@given(images(), st.sampled_from([1, 3, 5]), st.floats(0.3, 9), st.floats(0.3, 9))
def test_blurs_are_opencvs(image, side, across, down):
    floats = image.astype(np.float32)
    size = [2 * int(3 * sigma + 0.75) + 1 for sigma in (across, down)]
    for blurred, exact in (
        (filters.box_blur(image, 3 * side), cv2.blur(floats, (3 * side,) * 2)),
        (filters.binomial_blur(image, side), cv2.GaussianBlur(floats, (side, side), 0)),
        (
            filters.gaussian_blur(image, across, down),
            cv2.GaussianBlur(floats, size, across, sigmaY=down),
        ),
    ):
        assert_rounds_to(blurred, exact, image.dtype)


PLACE = st.integers(-40, 120).map(lambda quarters: quarters / 4)
POINTS = st.lists(st.tuples(PLACE, PLACE), min_size=1, max_size=9).map(np.array)


@given(POINTS)
def test_the_hull_and_its_area_are_opencvs(points):
    theirs = cv2.convexHull(points.astype(np.float32))
    hull = points[raster.convex_hull(points)]
    assert set(map(tuple, hull)) == set(map(tuple, theirs[:, 0]))
    assert raster.polygon_area(hull) == pytest.approx(cv2.contourArea(theirs))


@given(POINTS, st.sampled_from([1, -1]))
def test_coverage_is_the_area_within_each_pixel(points, direction):
    hull = points[raster.convex_hull(points)][::direction]
    whole = raster.polygon_coverage(hull + 11, (44, 44))
    assert whole.sum() == pytest.approx(raster.polygon_area(hull), abs=1e-3)
    covered = raster.polygon_coverage(hull, (20, 15))
    assert_allclose(covered, whole[11:26, 11:31], atol=1e-4)
    x, y = np.meshgrid((np.arange(320) + 0.5) / 16 - 0.5, (np.arange(240) + 0.5) / 16 - 0.5)
    sides = zip(hull, np.roll(hull, -1, axis=0), strict=True)
    inside = [direction * ((u - a) * (y - b) - (v - b) * (x - a)) > 0 for (a, b), (u, v) in sides]
    sampled = np.all(inside, axis=0).reshape(15, 16, 20, 16).mean(axis=(1, 3))
    assert_allclose(covered, sampled, atol=1 / 16)
    raster.fill_polygon(canvas := np.full((15, 20, 3), 50, np.uint8), hull, (250, 50, 0))
    assert_allclose(canvas, 50 + covered[..., None] * (200, 0, -50), atol=0.51)


@given(PLACE, PLACE, PLACE, PLACE, st.floats(1, 9))
def test_a_line_covers_what_is_within_half_its_thickness(x0, y0, x1, y1, thickness):
    canvas = np.zeros((15, 20), np.uint8)
    raster.draw_lines(canvas, [np.array([[x0, y0], [x1, y1]])], 255, thickness)
    pixels = np.arange(20) + 1j * np.arange(15)[:, None]
    along = np.linspace(complex(x0, y0), complex(x1, y1), 4000)
    apart = np.abs(pixels[..., None] - along).min(axis=2)
    assert_allclose(canvas / 255, (thickness / 2 + 0.5 - apart).clip(0, 1), atol=0.01)


def test_dots_and_ellipses_and_what_cannot_be_drawn():
    canvas = np.zeros((60, 60), np.uint8)
    wild = np.array([[np.nan, 3], [1e300, 5], [4, -np.inf]])
    raster.draw_lines(canvas, [wild], 255)
    raster.fill_polygon(canvas, wild, 255)
    raster.draw_dots(canvas, np.vstack([wild, (20.3, 30)]), 255, 6)
    assert canvas.sum() / 255 == pytest.approx(np.pi * 36, rel=0.01)
    outline = raster.ellipse_outline(np.array([30, 20]), (10, 4), 90)
    assert_allclose(outline[[0, 12, -1]], [(30, 30), (26, 20), (30, 30)])
    assert raster.polygon_area(outline) == pytest.approx(np.pi * 40, rel=0.005)
