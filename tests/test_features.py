"""Each kernel against a plain statement of its formula."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import map_coordinates
from scipy.signal import correlate

from lineament.core.geometry import similarity, transform
from lineament.core.resampling import reduce
from lineament.features.byte_layers import ByteLayers
from lineament.features.convolution import UNIT, Packed, packed
from lineament.features.dense_hog import dense_hog
from lineament.features.frames import AlignedCrop, Framing, Region
from lineament.features.gradient2d import Gradient2d
from lineament.features.hat import Hat, describe_blocks
from lineament.features.network import Network, Node
from lineament.features.profiles import describe_profiles, whisker_directions
from lineament.fitting.regression.hourglass import square

PIXELS = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (60, 70)).astype("f"), (0, 0), 1)
DY, DX = np.gradient(PIXELS.astype(float))
TEMPLATE = np.array([[-10.0, -8], [12, -9], [9, 11], [-11, 6]])


def plain_hat(hat, x, y):
    half, bins = (hat.patch - 1) / 2, np.zeros((hat.rows, hat.columns, hat.bins))
    for v, u in np.ndindex(hat.patch, hat.patch):
        at = round(y - half + v), round(x - half + u)
        weight = np.hypot(DX[at], DY[at])
        weight *= np.exp(
            -hat.falloff * ((u - half) ** 2 + (v - half) ** 2) / (2 * (hat.patch / 2) ** 2)
        )
        angle = np.arctan2(DY[at], DX[at]) / (2 * np.pi) * hat.bins
        turn = np.abs((angle - np.arange(hat.bins) - 0.5 + hat.bins / 2) % hat.bins - hat.bins / 2)
        down, across = (
            np.abs((k + 0.5) / hat.patch * cells - np.arange(cells) - 0.5)
            for k, cells in ((v, hat.rows), (u, hat.columns))
        )
        shares = [
            np.maximum(1 - d, 0) if shared else d < 0.5
            for d, shared in (
                (down, hat.share_cells),
                (across, hat.share_cells),
                (turn, hat.share_bins),
            )
        ]
        bins += weight * np.einsum(
            "r,c,b->rcb", *np.array(shares[0:1], float), *(s * 1.0 for s in shares[1:])
        )
    bins = np.pad(bins**hat.exponent, ((0, 0), (0, 0), (0, -hat.bins % 8)))
    return bins.reshape(hat.rows, hat.columns, -1, 8).transpose(
        2, 0, 1, 3
    ).ravel() / np.linalg.norm(bins)


@pytest.mark.parametrize(
    "hat",
    [
        Hat(),
        Hat(patch=15, rows=5, columns=3, bins=10, exponent=0.7, falloff=1),
        Hat(patch=12, rows=2, columns=3, bins=4, share_cells=False, share_bins=False),
    ],
)
def test_hat_on_a_search_grid(hat):
    descriptors, centres = hat.describe(
        PIXELS, np.array([[30.2, 27.9], [41.7, 33.3]]), side=3, step=2
    )
    assert np.abs(centres - [[30.2, 27.9], [41.7, 33.3]]).max() <= 0.5
    expected = [
        plain_hat(hat, x + dx, y + dy) for x, y in centres for dy in (-2, 0, 2) for dx in (-2, 0, 2)
    ]
    assert_allclose(descriptors, expected, atol=5e-4)


def test_block_hat_between_pixels():
    directions = np.exp(1j * np.pi / 4 * np.arange(8))
    turned = (DX + 1j * DY)[1:-1, 1:-1, None] / directions
    planes = np.maximum(turned.real - np.abs(turned.imag), 0)
    blocks = planes.reshape(29, 2, 34, 2, 8).sum(axis=(1, 3))
    x, y, weights = 30.3, 27.9, Hat(patch=8, rows=4).weights[:4]
    rows, columns = np.meshgrid(
        *((c - 1.5) / 2 + np.arange(8) - 3.5 for c in (y, x)), indexing="ij"
    )
    patch = np.dstack([map_coordinates(blocks[..., k], [rows, columns], order=1) for k in range(8)])
    bins = np.einsum("ry,cx,yxb->rcb", weights, weights, patch).ravel()
    assert_allclose(
        describe_blocks(PIXELS, np.array([[x, y]]))[0], np.sqrt(bins / bins.sum()), atol=1e-6
    )


def test_descriptors_stay_inside_the_crop_and_are_zero_on_a_blank():
    wild, blank = np.array([[-1e9, 5.0], [1e9, 1e9]]), np.zeros_like(PIXELS)
    for describe in (describe_blocks, lambda pixels, points: Hat().describe(pixels, points)[0]):
        assert_allclose(np.linalg.norm(describe(PIXELS, wild), axis=1), 1, atol=1e-6)
        assert not describe(blank, wild).any()


def test_profiles_along_a_whisker():
    points = np.array([[20.0, 20], [30.5, 28.2], [26, 28]])
    direction = whisker_directions(points, np.array([[0, 2]]))
    assert_allclose(direction, [[-0.8, 0.6]])
    profiles = describe_profiles(PIXELS, points[1:2], direction, 5, 2)
    for offset in range(-2, 3):
        x, y = (points[1] + (offset + np.arange(6)[:, None] - 2.5) * direction).T
        steps = np.diff(map_coordinates(PIXELS.astype(float), [y, x], order=1))
        assert_allclose(profiles[0, offset + 2], steps / np.abs(steps).sum(), atol=1e-6)


def test_a_crop_is_the_bilinear_warp_with_the_edge_repeated():
    image, points = PIXELS.astype(np.uint8), transform(similarity(1.2, 25, 12, 30), TEMPLATE)
    crop = Framing(TEMPLATE, 6).cut(Region(image, points), points)
    assert_allclose(transform(crop.to_image, crop.points), points, atol=1e-9)
    assert_allclose(crop.deviation, 0, atol=1e-9)
    x, y = transform(
        crop.to_image, np.argwhere(crop.pixels >= 0)[:, ::-1].astype(float, order="C")
    ).T
    expected = map_coordinates(image.astype(float), [y, x], order=1, mode="nearest")
    assert_allclose(crop.pixels.ravel(), expected, atol=5e-4)


def test_reducing_keeps_places_and_does_not_alias():
    image = np.indices((801, 803)).sum(axis=0) % 2 * 100.0
    image[360:440, 200:280] += 150
    points = transform(similarity(9, 0, 239.5, 399.5), TEMPLATE)
    crop = Framing(TEMPLATE, 4).cut(Region(image.astype(np.uint8), points), points)
    small = reduce(image.astype(np.uint8), 0.11)
    for pixels, to_image in (
        (crop.pixels, crop.to_image),
        (small, similarity(9.11, 0, 4.06, 4.06)),
    ):
        assert np.ptp(pixels[:5]) < 12
        bright = np.maximum(pixels - 56.0, 0)
        centre = [[np.average(axis, weights=bright) for axis in np.indices(bright.shape)[::-1]]]
        assert_allclose(transform(to_image, np.array(centre)), [[239.5, 399.5]], atol=0.4)


@pytest.mark.parametrize("descriptor", [Hat(), Gradient2d()])
def test_a_public_descriptor_takes_any_array_or_refuses_it(descriptor):
    grey = PIXELS.astype(np.uint8)
    expected, _ = descriptor.describe(grey.astype("f"), np.array([[30.0, 28]]))
    assert_allclose(descriptor.describe(np.asfortranarray(grey), [[30, 28]])[0], expected)
    for arguments in ((grey[..., None], [[30, 28]]), (grey, [30, 28]), (grey, [[30, 28]], 3, -9)):
        with pytest.raises(ValueError, match="expected grey pixels"):
            descriptor.describe(*arguments)
    with pytest.raises(ValueError, match="smaller than a descriptor"):
        descriptor.describe(grey[:9], [[30, 4]])


def test_dense_hog():
    grey = PIXELS[:, :68].astype(np.uint8)
    down, across = (2 * d[1:-1, 1:-1] for d in np.gradient(np.pad(grey, 1, "edge").astype(float)))
    turned = (across + 1j * down)[..., None] / np.exp(1j * np.pi / 4 * np.arange(8))
    planes = np.maximum(turned.real - np.abs(turned.imag), 0)
    blocks = cv2.GaussianBlur(planes.reshape(30, 2, 34, 2, 8).sum(axis=(1, 3)), (3, 3), 0)
    cells = blocks.reshape(15, 2, 17, 2, 8).sum(axis=(1, 3))
    strength = cv2.GaussianBlur(cells.sum(axis=2), (5, 5), 0) + 48
    assert_allclose(np.square(dense_hog(grey)), cells / strength[..., None], atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 210), (180, 230), (150, 160)])
def test_the_hourglass_reads_the_middle_of_a_crop_at_a_standard_contrast(shape):
    pixels = cv2.resize(PIXELS, shape[::-1])
    rows, columns = ((np.arange(192) + (side - 192) // 2).clip(0, side - 1) for side in shape)
    middle = pixels[rows[:, None], columns]
    within = middle[36:-36, 36:-36].astype(float)
    expected = (128 + 48 * (middle - within.mean()) / (within.std() + 2)).clip(0, 255)
    levels, corner = square(AlignedCrop(pixels, TEMPLATE, TEMPLATE, np.eye(2, 3)))
    assert_allclose(levels, expected, rtol=0, atol=0.501)
    assert_allclose(corner, (np.array(shape[::-1]) - 192) / 2)


@given(st.integers(2, 40), st.integers(2, 40), st.floats(0.7, 2.5))
def test_resizing_is_bilinear_sampling(height, width, scale):
    image = np.random.default_rng(height).integers(0, 256, (height, width), np.uint8)
    small = reduce(image, scale)
    if max(np.divide(image.shape, small.shape)) <= 1.6:  # Or it may have been halved first.
        exact = cv2.resize(image.astype(np.float32), small.shape[::-1])
        # A sample may be 1/128 of a pixel off along each axis.
        assert_allclose(small, exact, rtol=0, atol=0.5 + 2 * 255 / 128)
        assert np.abs(small - exact).mean() < 1.5


def in_floats(nodes, layers, grey):
    """Each node's [y, x, channel] value, from grey levels less 128."""
    rows = len(grey) // 2
    values = [grey.reshape(rows, 2, -1, 2).swapaxes(1, 2).reshape(rows, -1, 4) - 128.0]
    for node, (weights, biases) in zip(nodes, layers, strict=True):
        pads = ((node.side - 1) // 2, node.side // 2)
        source = np.pad(values[node.source], (pads, pads, (0, 0)))
        value = np.dstack([correlate(source, taps, "valid") for taps in weights]) + biases
        value = value[:: node.stride, :: node.stride]
        if node.relu:
            value = np.maximum(value, 0)
        if node.plus is not None:
            zoom = len(values[node.plus]) // len(value)
            value = np.maximum(value.repeat(zoom, 0).repeat(zoom, 1) + values[node.plus], 0)
        values.append(value)
    return values[1:]


@pytest.mark.parametrize("shape", [(8, 4), (24, 44)])
def test_a_network_is_its_nodes_in_floats(shape):
    nodes = (
        Node(0, 4, 32, side=2),
        Node(1, 32, 16, stride=2),
        Node(2, 16, 16, plus=2, relu=False),
        Node(3, 16, 5, side=1, relu=False),  # Nothing reads it.
        Node(3, 16, 32, side=1, plus=1),
        Node(5, 32, 21, relu=False),
    )
    rng = np.random.default_rng(1)
    grey = rng.integers(0, 256, shape, np.uint8)
    layers = [
        (
            rng.integers(-200, 200, (node.outputs, node.side, node.side, node.inputs)) / 2048,
            rng.normal(0, 0.2, node.outputs),
        )
        for node in nodes
    ]
    levels = (np.arange(256, dtype=np.int16) - 128) * (UNIT // 128)
    network = Network(nodes, levels, Packed.joined(packed(*layer) for layer in layers))
    layers[0] = layers[0][0] / 128, layers[0][1]
    expected = in_floats(nodes, layers, grey)[-1]
    assert expected.std() > 0.2
    assert_allclose(network.run(grey)[1:-1, 1:-1, :21] / UNIT, expected, rtol=0, atol=0.008)


BYTE_NODES = (
    Node(0, 4, 32),
    Node(1, 32, 32, stride=2),
    Node(2, 32, 32, plus=2, relu=False),
    Node(3, 32, 32, side=1, plus=1),
    Node(4, 32, 16, side=2),
    Node(5, 16, 21, relu=False),
)


@pytest.mark.parametrize("shape", [(8, 4), (24, 44)])
def test_a_network_of_bytes_is_its_nodes_in_floats_to_a_few_percent(shape):
    rng = np.random.default_rng(1)
    grey = rng.integers(0, 256, shape, np.uint8)
    layers = []
    for node in BYTE_NODES:
        weights = rng.normal(0, 0.1, (node.outputs, node.side, node.side, node.inputs))
        layers.append((weights if node.source else weights / 50, rng.normal(0, 0.2, node.outputs)))
    values = in_floats(BYTE_NODES, layers, grey)
    usual = [value.reshape(-1, value.shape[2]).T for value in values]
    network = ByteLayers.rounded(BYTE_NODES, layers, usual).network(BYTE_NODES)
    errors = network.run(grey)[1:-1, 1:-1, :21] / UNIT - values[-1]
    assert np.sqrt(np.mean(errors**2)) < 0.03 * values[-1].std()
    assert np.abs(errors).max() < 0.12 * values[-1].std()


def test_a_byte_that_is_too_large_is_held_and_does_not_wrap():
    nodes = (Node(0, 4, 32, side=1), Node(1, 32, 32, side=1, plus=1), Node(2, 32, 1, 1, relu=False))
    layers = [
        (np.full((n.outputs, 1, 1, n.inputs), 1 / n.inputs), np.zeros(n.outputs)) for n in nodes
    ]
    usual = [np.full((node.outputs, 1), 20.0) for node in nodes]
    network = ByteLayers.rounded(nodes, layers, usual).network(nodes)
    outputs = [network.run(np.full((2, 2), grey, np.uint8))[1, 1, 0] for grey in (0, 132, 146, 255)]
    assert_allclose(np.array(outputs) / UNIT, [0, 8, 20, 20], atol=0.3)
