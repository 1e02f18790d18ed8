"""The tensor forms of `resampling`. A picture is (1, 1, rows, columns), and a size is x, y."""

from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Array
from lineament.core.graph import (
    Operand,
    Tensor,
    Transposed,
    affine,
    as_tensor,
    concatenate,
    counting,
    loop,
    op,
    required,
    when,
    where,
)
from lineament.core.resampling import _BLUE, _GREEN, _LARGEST_RESIZE, _RED, _SUBPIXELS

_COARSEST = 40  # px. A pyramid ends at a level with no longer side than this.
_MOST_LEVELS = 24
_SCALES = 0.5 ** np.arange(_MOST_LEVELS)
_LUMA = np.array([_RED, _GREEN, _BLUE, 0])
_EXACTLY = 1 << 20  # A side that has been halved is a whole number of such parts of a pixel.
_RUN = 16  # Pixels that are made together, as the channels of one cell.
_XY = [3, 2]  # The axes of a picture.
_ZERO = np.uint8(0)


def to_bytes(levels: Tensor) -> Tensor:
    """Rounded, with halves going up as they do in the kernels."""
    return op("QuantizeLinear", levels, 1 - 2e-6, _ZERO, dtype=np.uint8)


def _divided(sums: Tensor, divisor: int) -> Tensor:
    """`to_bytes` of whole numbers over a power of two, with no error."""
    return op("QuantizeLinear", sums + 0.5, float(divisor), _ZERO, dtype=np.uint8)


def _luma(colours: Tensor, channels: int) -> tuple[Tensor]:
    """Of a whole number of runs. Each sum is small enough for float32 to hold exactly."""
    weights = np.kron(np.eye(_RUN), _LUMA[:channels]).T
    runs = colours.reshape(-1, channels * _RUN).astype(np.float32)
    return (_divided(runs @ weights, int(_LUMA.sum()))[None, None],)


def to_grey(image: Tensor) -> Tensor:
    """The 8-bit picture of a (rows, columns, 1, 3 or 4) image."""
    shape = image.sides()
    is_image = (shape.min() > 0) & (shape[2] <= 4)
    complaint = "the image must be (height, width, channels), not empty, with 1, 3 or 4 channels"
    sides, channels = required(shape, is_image, complaint).split(2, 1)
    pixels = sides.product(keep=True)
    more = op("Mod", -pixels, _RUN)

    def luma(colours: Tensor) -> tuple[Tensor]:
        return when(channels < 4, lambda: _luma(colours, 3), lambda: _luma(colours, 4))

    def padded_luma() -> tuple[Tensor]:
        (longer,) = luma(op("Pad", image.reshape(-1), concatenate([[0], more * channels])))
        return (longer.reshape(1, 1, 1, -1).window([0], pixels, [3]),)

    (grey,) = when(
        channels < 3,
        lambda: (image[None, :, :, :1],),
        lambda: when(more > 0, padded_luma, lambda: luma(image)),
    )
    return grey.reshape(concatenate([[1, 1], sides]))


def size_of(picture: Tensor) -> Tensor:
    return picture.sides()[_XY].astype(np.float32)


def padded(picture: Tensor, before: Operand, after: Operand, mode: str = "constant") -> Tensor:
    """By whole numbers of pixels along x and y. A negative number crops."""
    return op("Pad", picture, concatenate([before, after]), None, _XY, mode=mode)


def halve(picture: Tensor) -> Tensor:
    """Of whole grey levels, in 8 bits."""
    sides = picture.sides(2)
    more = concatenate([[0] * 6, op("Mod", -sides, [2, 2 * _RUN])])
    even = op("Pad", picture.astype(np.uint8), more, mode="edge")
    runs = op("Squeeze", even.reshape(0, 0, 0, -1, 2 * _RUN), [0])
    kernel = np.kron(np.eye(_RUN), [1, 1])[..., None].repeat(2, axis=2)
    # From bytes to bytes, with the channels last as runtimes want them. Halves go up.
    given = runs.transpose(0, 3, 1, 2), 1.0, _ZERO, kernel[..., None].astype(np.int8), 0.25001
    half = op("QLinearConv", *given, np.int8(0), 1.0, _ZERO, strides=[2, 1]).transpose(0, 2, 3, 1)
    return half.reshape(0, 0, -1)[None].window([0, 0], (sides + 1) / 2, (2, 3))


def resize(picture: Tensor, covered: Tensor, size: Tensor) -> Tensor:
    """The first `covered` pixels, which need not be whole, sampled at `size`, in 8 bits.

    The operator Resize would round otherwise than the kernel, which a network of bytes magnifies.
    """
    spans = (covered * _EXACTLY).astype(np.int64).shares(2)
    counts = size.astype(np.int64).shares(2)
    for span, count in zip(spans[::-1], counts[::-1], strict=True):
        picture = _rows_at(picture, span, count).transpose(0, 1, 3, 2)
    return _divided(picture, _SUBPIXELS**2)


def _rows_at(picture: Tensor, span: Tensor, count: Tensor) -> Tensor:
    """`count` rows from the first `span` / _EXACTLY, each times _SUBPIXELS."""
    last = picture.sides(2, 3) - 1
    odds = counting(count).astype(np.int64) * 2 + 1
    places = odds * span / (count * (2 * _EXACTLY // _SUBPIXELS)) - _SUBPIXELS // 2
    places = places.clip(0).at_most(last * _SUBPIXELS)
    cells = places / _SUBPIXELS
    below = (places - cells * _SUBPIXELS).astype(np.float32)[:, None]
    upper, lower = (
        picture[:, :, at].astype(np.float32) for at in (cells, (cells + 1).at_most(last))
    )
    return upper * (_SUBPIXELS - below) + lower * below


def reduce(picture: Tensor, scale: Tensor) -> Tensor:
    """The 8-bit picture at `scale`, without aliasing."""
    size = (size_of(picture) * scale).round().clip(1)

    def is_too_fine(covered: Tensor) -> Tensor:
        return (covered / size).min() > _LARGEST_RESIZE

    def halved(_: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        covered = state[1] * 0.5
        return is_too_fine(covered), (halve(state[0]), covered)

    whole = size_of(picture)
    return resize(*loop(_MOST_LEVELS, halved, (picture, whole), is_too_fine(whole)), size)


class Pyramid(NamedTuple):
    """An image at each halving, end to end in one `atlas`, so that no branch chooses a level.

    Attributes:
        size: The image's.
        areas: For each level, the image's pixels to one of its own; or 0 past the coarsest.
        lasts: (levels, 2, 1), the x and y of each one's last pixel.
        widths: (levels, 1, 1), in whole numbers.
        corners: (levels, 4, 1), where each one's first four neighbouring pixels are in the atlas.
    """

    atlas: Tensor
    size: Tensor
    areas: Tensor
    lasts: Tensor
    widths: Tensor
    corners: Tensor

    @classmethod
    def of(cls, grey: Tensor) -> "Pyramid":
        def add(_: Tensor, state: tuple[Tensor, Tensor]) -> tuple[bool, tuple[Tensor, Tensor]]:
            level = halve(state[0])
            return True, (level, concatenate([state[1], level.reshape(-1)]))

        size = size_of(grey)
        exists = size.max() > np.append(0, _COARSEST / _SCALES[:-1])
        areas = where(exists, as_tensor(_SCALES**-2), 0)
        _, halves = loop(areas.argmax(), add, (grey, as_tensor(np.zeros(0, np.uint8))))
        # The last pixel of all must have neighbours to be read, though they get no weight.
        atlas = concatenate([grey.reshape(-1), halves, np.zeros(_COARSEST + 2)])

        sizes = (size[:, None] * _SCALES[:, None, None]).ceil()
        widths, heights = sizes.astype(np.int32).shares(2, axis=1)
        starts = op("CumSum", widths * heights, 0, exclusive=1)
        corners = starts + widths * [[0], [0], [1], [1]] + [[0], [1], [0], [1]]
        return cls(atlas, size, areas, sizes - 1, widths, corners)

    def grey(self) -> Tensor:
        """The image itself."""
        return self._picture(as_tensor(0))

    def source_for(self, size: Tensor) -> tuple[Tensor, Tensor]:
        """What `resize` takes, to bring the whole image to `size`."""
        step = (self.size / size).min()
        level = self._level_for(step * step, _LARGEST_RESIZE**2)
        return self._picture(level), self.size * as_tensor(_SCALES)[level]

    def warp(self, linear: Tensor, origin: Tensor, size: Tensor, largest_step: float) -> Tensor:
        """A bilinear picture, whose pixel at a row of x and y is at ``row @ linear + origin``.

        Args:
            linear: (2, 2), a scale and a turn.
            size: (1, 2).
            largest_step: The most pixels of a level that may go to one of the picture's.
        """
        level, matrix = self._on_level(linear, origin, largest_step)
        # The axis of x and y goes first, so that all the arithmetic is on long runs.
        across, down, first = matrix.reshape(6, 1, 1, 1, 1).shares(3)
        columns, rows = (counting(side) for side in size.shares(2, axis=1))
        places = across * columns + (down * rows[:, None] + first)
        return self._sample(level, places.reshape(2, -1)).reshape(places.sides(1))

    def sample(self, linear: Tensor, origins: Tensor, pixels: Array, largest_step: float) -> Tensor:
        """As `warp`, for pixels that are known beforehand: (m, k, 2), from each of (m, 2) origins.

        It gives their (1, m × k) grey levels.
        """
        count, each, _ = pixels.shape
        level, matrix = self._on_level(linear, origins, largest_step, count)
        factors = np.hstack([pixels.reshape(-1, 2), np.eye(count).repeat(each, axis=0)])
        return self._sample(level, affine(Transposed(matrix), factors.T))

    def _level_for(self, area: Tensor, largest_area: float) -> Tensor:
        """The finest at which a pixel that covers `area` covers at most `largest_area`."""
        return (self.areas * largest_area).at_most(area).argmax()

    def _on_level(
        self, linear: Tensor, origins: Tensor, largest_step: float, count: int = 1
    ) -> tuple[Tensor, Tensor]:
        """The level to sample; and `linear` above `count` origins, in that level's pixels."""
        level = self._level_for(linear.squares(), 2 * largest_step**2)
        to_levels = np.eye(2 + count, 3 + count) * _SCALES[:, None, None]
        to_levels[:, 2:, -1] = (_SCALES[:, None] - 1) / 2
        return level, as_tensor(to_levels)[level] @ concatenate([linear, origins, [[1, 1]]])

    def _picture(self, level: Tensor) -> Tensor:
        sides = (self.lasts[level].reshape(2) + 1).astype(np.int64)[[1, 0]]
        start = self.corners[level][0].astype(np.int64)
        pixels = self.atlas.window(start, start + sides.product(), [0])
        return pixels.reshape(concatenate([[1, 1], sides]))

    def _sample(self, level: Tensor, places: Tensor) -> Tensor:
        """At (2, k) places, repeating the edge. It is quicker than the operator GridSample."""
        places = places.relu().at_most(self.lasts[level])
        cells = places.astype(np.int32)
        right, below = (places - cells.astype(np.float32)).shares(2)
        x, y = cells.shares(2)
        indices = y * self.widths[level] + x + self.corners[level]
        around = op("GatherElements", self.atlas, indices.reshape(-1))
        top_left, top_right, bottom_left, bottom_right = around.astype(np.float32).shares(4)
        upper = top_left + (top_right - top_left) * right
        lower = bottom_left + (bottom_right - bottom_left) * right
        return upper + (lower - upper) * below


def grid_around_middle(width: int, height: int) -> Array:
    """(width × height, 2), the x and y of a picture's pixels, row by row."""
    pixels = np.argwhere(np.ones((height, width)))[:, ::-1]
    offsets: Array = pixels - (np.array([width, height]) - 1) / 2
    return offsets
