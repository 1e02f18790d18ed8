"""What finding and fitting need of an image: grey, halved, reduced and warped."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lineament.core import simd
from lineament.core.arrays import Array, Float32Array, Float64Array, UInt8Array
from lineament.core.jit import fast_kernel, inner

# Source pixels for each new one, beyond which bilinear sampling aliases. No two sides have just
# this ratio, on which float32 and float64 could disagree.
_LARGEST_RESIZE = 1.60001
_SUBPIXELS = 128  # The places between two pixels at which `resize` can sample.
_RED, _GREEN, _BLUE = 9798, 19235, 3735  # 0.299, 0.587 and 0.114, in 15 bits.
_store_luma_of_rgb = simd.weigher(3, _RED, _GREEN, _BLUE)
_store_luma_of_bgr = simd.weigher(3, _BLUE, _GREEN, _RED)
_store_luma_of_rgba = simd.weigher(4, _RED, _GREEN, _BLUE)


def to_grey(image: UInt8Array) -> UInt8Array:
    """A grey, RGB or RGBA image as grey: the luma of ITU-R BT.601, rounded as OpenCV rounds it."""
    if image.ndim == 2:
        return image
    height, width, channels = image.shape
    if width < simd.SUMS:
        wider = np.pad(image, [(0, 0), (0, simd.SUMS), (0, 0)])
        return to_grey(wider)[:, :width].copy()
    line = width * channels
    is_bgr = channels == 3 and image.strides[2] == -1  # OpenCV's pixels, seen in reverse.
    if is_bgr:
        image = image[..., ::-1]
    if image.strides[0] > line and image.strides[1:] == (channels, 1) and height:
        # A window of a larger image is read where it lies: a copy would take longer than the rest.
        colours = as_strided(image, [(height - 1) * image.strides[0] + line], [1])
        line = image.strides[0]
    else:
        colours = image.ravel()
    colours.flags.writeable = False  # So that the kernel is compiled in one form only.
    grey = np.empty((height, width), np.uint8)
    _luma(colours, line, channels, is_bgr, grey)
    return grey


@fast_kernel
def _luma(colours: UInt8Array, line: int, channels: int, is_bgr: bool, grey: UInt8Array) -> None:
    height, width = grey.shape
    for y in range(height):
        for step in range(0, width, simd.SUMS):
            x = min(step, width - simd.SUMS)  # The row's last run overlaps the one before.
            to = y * width + x
            at = y * line + x * channels
            if channels == 4:
                _store_luma_of_rgba(grey, to, colours, at)
            elif is_bgr:
                _store_luma_of_bgr(grey, to, colours, at)
            else:
                _store_luma_of_rgb(grey, to, colours, at)


def kernel_ready(grey: UInt8Array) -> UInt8Array:
    """Contiguous, writable and at least 2×2, so that kernels need only one form."""
    if min(grey.shape) < 2:
        return np.pad(grey, [(0, side < 2) for side in grey.shape], "edge")
    return grey if grey.flags.carray else grey.copy()


@fast_kernel
def halve(grey: UInt8Array) -> UInt8Array:
    """Average 2×2 blocks. An odd row or column is repeated, and no side falls under 2."""
    last = len(grey) - 1
    columns = grey.shape[1] // 2
    half = np.empty((max(last // 2 + 1, 2), max((grey.shape[1] + 1) // 2, 2)), np.uint8)
    for y in range(len(half)):
        upper, lower = np.uint64(min(2 * y, last)), np.uint64(min(2 * y + 1, last))
        for x in range(columns):
            left, right = np.uint64(2 * x), np.uint64(2 * x + 1)
            total = grey[upper, left] + grey[upper, right] + grey[lower, left] + grey[lower, right]
            half[y, x] = (total + np.uint8(2)) >> np.uint8(2)
        if columns < half.shape[1]:
            half[y, columns] = (grey[upper, -1] + grey[lower, -1] + np.uint8(1)) >> np.uint8(1)
    return half


def reduced_size(shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


def reduce(grey: UInt8Array, scale: float) -> UInt8Array:
    """The image at `scale`, without aliasing."""
    rows, columns = reduced_size(grey.shape, scale)
    return resize(kernel_ready(grey), rows, columns)[:rows, :columns]


@fast_kernel
def resize(grey: UInt8Array, rows: int, columns: int) -> UInt8Array:
    """Halved as far as need be, and then sampled. A side of 1 is padded to 2.

    It is all in whole numbers, so that an exported model's detector reads just the same levels.
    """
    height, width = grey.shape
    block = 1
    while min(width / columns, height / rows) > _LARGEST_RESIZE * block:
        grey = halve(grey)
        block *= 2
    lefts, across = _taps(columns, width, block, grey.shape[1])
    tops, down = _taps(rows, height, block, len(grey))
    resized = np.empty((len(tops), len(lefts)), np.uint8)
    pairs = np.empty(grey.shape[1] - 1, np.uint32)  # Each level, with its neighbour's above it.
    picked = np.empty(len(lefts), np.uint32)
    u = np.uint32
    # Three passes, so that the first and the last are vectorised.
    for y in range(len(tops)):
        top = np.uint64(tops[y])
        bottom = top + np.uint64(1)
        below = down[y]
        above = u(_SUBPIXELS - below)
        for x in range(len(pairs)):
            own = u(grey[top, x] * above + grey[bottom, x] * below)
            after = u(grey[top, x + 1] * above + grey[bottom, x + 1] * below)
            pairs[x] = own | after << u(16)
        for x in range(len(picked)):
            picked[x] = pairs[lefts[x]]
        for x in range(len(picked)):
            total = u((picked[x] & u(0xFFFF)) * u(_SUBPIXELS - across[x]))
            total += u((picked[x] >> u(16)) * across[x])
            resized[y, x] = u(total + u(_SUBPIXELS**2 // 2)) // u(_SUBPIXELS**2)
    return resized


@inner
def _taps(count: int, whole: int, block: int, side: int) -> tuple[Array, Array]:
    """For each of `count` samples across `whole` pixels: the block before it, and how far past."""
    cells = np.empty(max(count, 2), np.uint32)
    shares = np.empty(max(count, 2), np.uint32)
    for i in range(len(cells)):
        place = (2 * i + 1) * whole * (_SUBPIXELS // 2) // (count * block) - _SUBPIXELS // 2
        place = min(max(place, 0), (side - 1) * _SUBPIXELS)
        cell = min(place // _SUBPIXELS, side - 2)
        cells[i] = cell
        shares[i] = place - cell * _SUBPIXELS
    return cells, shares


@inner
def warp_levels(source: UInt8Array, matrix: Float64Array, width: int, height: int) -> Float32Array:
    """Bilinear, repeating the edge. `matrix` takes the new pixels to those of `source`."""
    f = np.float32
    stride = source.shape[1]
    last_x, last_y = f(stride - 1), f(source.shape[0] - 1)
    last_cell = np.uint32(source.size - stride - 2)
    step_x, step_y = f(matrix[0, 0]), f(matrix[1, 0])
    count = width * height
    warped = np.empty((height, width), f)
    pixels = simd.flat(warped)  # Until the last pass, each one's fraction across its cell.
    downs = np.empty(count, f)
    cells = np.empty(count, np.uint32)
    # Three passes, so that the first and the last are vectorised.
    for y in range(height):
        x0, y0 = f(matrix[0, 1] * y + matrix[0, 2]), f(matrix[1, 1] * y + matrix[1, 2])
        for x in range(width):
            at = np.uint64(y * width + x)
            along = f(np.int32(x))
            u = min(max(x0 + step_x * along, f(0)), last_x)
            v = min(max(y0 + step_y * along, f(0)), last_y)
            column, row = min(np.floor(u), last_x - f(1)), min(np.floor(v), last_y - f(1))
            pixels[at], downs[at] = u - column, v - row
            cells[at] = min(np.uint32(np.int32(row) * stride + np.int32(column)), last_cell)
    for i in range(count):
        cell = np.int64(cells[i])
        cells[i] = simd.byte_pair(source, cell) | simd.byte_pair(source, cell + stride) << 16
    for i in range(count):
        four = cells[i]
        across = pixels[i]
        a, b = f(np.int32(four & 255)), f(np.int32(four >> 8 & 255))
        c, d = f(np.int32(four >> 16 & 255)), f(np.int32(four >> 24))
        upper, lower = a + (b - a) * across, c + (d - c) * across
        pixels[i] = upper + (lower - upper) * downs[i]
    return warped
