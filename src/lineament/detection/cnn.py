"""The default face detector: a small convolutional network with no anchor boxes, and `Rescorer`s.

The image is reduced until the smallest face wanted is 11 pixels. Smaller copies for the larger
faces go beside it on one canvas, so that the network runs once.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lineament.core import simd, storage
from lineament.core.arrays import Float64Array, Int16Array, Int64Array, UInt8Array
from lineament.core.bundled import bundled_file
from lineament.core.errors import ImageError, ModelError
from lineament.core.files import write_atomically
from lineament.core.jit import inner, kernel, quick_kernel
from lineament.core.resampling import kernel_ready, reduced_size, resize, to_grey
from lineament.detection.cnn_layers import BLANK, COARSEST_STRIDE, STRIDE, Convolutions
from lineament.detection.detection import Detection, Detector
from lineament.detection.rescorer import Rescorer
from lineament.features.byte_layers import ByteLayers
from lineament.features.convolution import UNIT

SMALLEST, LARGEST = 12, 64  # The faces that the network sees, in its own pixels.
# What each cell gives. Centres are in strides from the cell; anchors in face sizes from the centre.
LOGIT = 0
CENTRE = slice(1, 3)
LOG_SIZE = 3
ROLL = 4
ANCHORS = slice(5, 11)
YAW_LOGITS = slice(11, 14)
CHANNELS = 14
MOST_TILES = 10
_SCANNED = 11  # Training reaches a little below SMALLEST, and a pixel less saves a sixth.
_LEVEL_STEP = 3  # From one tile's scale to the next.
_GAP = 4  # px between tiles.
_MOST_SCANNED = 50_000_000
_X, _Y = CENTRE.start, CENTRE.start + 1
_FIRST_ANCHOR = ANCHORS.start
_USED = -1e30  # The logit of a cell that has joined a cluster.


@dataclass(frozen=True, eq=False)
class CnnDetector(Detector):
    """Each of the `rescorers` in turn looks again at the proposals that are still in doubt.

    Attributes:
        least_proposed: The first stage's logit from which a place is proposed.
    """

    scans_repeatedly = True

    network: Convolutions
    card: Mapping[str, Any] = field(default_factory=dict)
    rescorers: tuple[Rescorer, ...] = ()
    least_proposed: float = 0.0

    @classmethod
    def load(cls, path: Path) -> "CnnDetector":
        detector = storage.read_parts(path, _KINDS)
        if not isinstance(detector, cls):
            raise ModelError(f"{path} is not a face detector")
        return detector

    def save(self, path: Path) -> None:
        write_atomically(path, storage.pack(self, _KINDS))

    def detect(self, image: UInt8Array, smallest: float) -> list[Detection]:
        return self._detect(to_grey(image), smallest, MOST_TILES)

    def detect_small(self, image: UInt8Array, smallest: float) -> list[Detection]:
        return self._detect(to_grey(image), smallest, 1)

    def _detect(self, grey: UInt8Array, smallest: float, most_tiles: int) -> list[Detection]:
        proposals = self.proposals(grey, smallest, self.least_proposed, most_tiles)
        return [self.rescored(grey, proposal) for proposal in proposals]

    def rescored(self, grey: UInt8Array, proposal: Detection) -> Detection:
        for rescorer in self.rescorers:
            if rescorer.doubts(proposal):
                proposal = proposal._replace(logit=rescorer.logit(grey, proposal))
        return proposal

    def proposals(
        self, grey: UInt8Array, smallest: float, least_logit: float, most_tiles: int = MOST_TILES
    ) -> list[Detection]:
        """What the first stage sees, best first."""
        scale = min(_SCANNED / smallest, 1)
        if grey.size * scale**2 > _MOST_SCANNED:
            raise ImageError(
                f"faces of {smallest:.0f} px in so large an image are over the limit of "
                f"{_MOST_SCANNED:,} pixels to scan: raise min_face"
            )
        rows, columns, tiles = _layout(grey.shape, scale, most_tiles)
        cells = self.network.cells(_mosaic(kernel_ready(grey), rows, columns, tiles))
        seen = _candidates(cells, tiles, float(least_logit))
        if not len(seen):
            return []
        seen = seen[seen[:, _Y].argsort(kind="stable")]
        faces = _merged(seen, (-seen[:, LOGIT]).argsort(kind="stable")).tolist()
        return [_detection(face) for face in faces if face[LOG_SIZE] >= math.log(0.7 * smallest)]


_KINDS = {
    "network_detector": CnnDetector,
    "convolutions": Convolutions,
    "rescorer": Rescorer,
    "byte_layers": ByteLayers,
}


@cache
def bundled_detector(name: str = "detector") -> CnnDetector:
    return CnnDetector.load(bundled_file(name))


def _detection(face: list[float]) -> Detection:
    x, y = face[CENTRE]
    half = math.exp(face[LOG_SIZE]) / 2
    yaw_odds = [math.exp(logit) for logit in face[YAW_LOGITS]]
    return Detection(
        box=(x - half, y - half, x + half, y + half),
        logit=face[LOGIT],
        roll=math.degrees(face[ROLL]),
        anchors=np.array(face[ANCHORS]).reshape(3, 2),
        yaw_scores=np.array([odds / sum(yaw_odds) for odds in yaw_odds]),
    )


@lru_cache(64)
def _layout(
    image: tuple[int, ...], scale: float, most_tiles: int = MOST_TILES
) -> tuple[int, int, Float64Array]:
    """The canvas's rows and columns; and each tile's x, y, width, height, and their steps.

    The smaller tiles go in a row below the first or beside it, whichever needs less canvas.
    """
    shapes = [reduced_size(image, scale)]
    while min(shapes[-1]) > 0.6 * LARGEST and len(shapes) < most_tiles:
        shapes.append(reduced_size(shapes[-1], 1 / _LEVEL_STEP))
    sizes = np.array(shapes)[:, ::-1]
    layouts = []
    for along in range(2):
        corners = np.zeros_like(sizes)
        corners[1:, 1 - along] = sizes[0, 1 - along] + _GAP
        corners[2:, along] = np.cumsum(sizes[1:-1, along] + _GAP)
        canvas = -(-(corners + sizes).max(axis=0) // COARSEST_STRIDE) * COARSEST_STRIDE
        layouts.append((canvas, corners))
    canvas, corners = min(layouts, key=lambda layout: int(layout[0].prod()))
    tiles = np.column_stack([corners, sizes, image[::-1] / sizes])
    return int(canvas[1]), int(canvas[0]), tiles


@kernel
def _mosaic(grey: UInt8Array, rows: int, columns: int, tiles: Float64Array) -> UInt8Array:
    canvas = np.empty((rows, columns), np.uint8)
    pixels = simd.flat(canvas)
    for at in range(len(pixels)):
        pixels[at] = BLANK
    for tile in range(len(tiles)):
        left, top = int(tiles[tile, 0]), int(tiles[tile, 1])
        width, height = int(tiles[tile, 2]), int(tiles[tile, 3])
        grey = resize(grey, height, width)
        for y in range(height):
            first = (top + y) * columns + left
            for x in range(width):
                pixels[np.uint64(first + x)] = grey[y, x]
    return canvas


@quick_kernel
def _candidates(cells: Int16Array, tiles: Float64Array, least_logit: float) -> Float64Array:
    """A row of CHANNELS, in image pixels, for each cell that sees a face on some tile."""
    rows, columns, _ = cells.shape
    places = np.empty(rows * columns, np.int64)
    count = 0
    for row in range(rows):
        for column in range(columns):
            places[count] = row * columns + column
            count += cells[row, column, LOGIT] > least_logit * UNIT
    faces = np.empty((count, CHANNELS))
    kept = 0
    for k in range(count):
        row, column = places[k] // columns, places[k] % columns
        face = faces[kept]
        for channel in range(CHANNELS):
            face[channel] = cells[row, column, channel] / UNIT
        x, y = (column + 0.5 + face[_X]) * STRIDE, (row + 0.5 + face[_Y]) * STRIDE
        tile = _tile_at(tiles, x, y)
        if tile < 0:
            continue
        zoom = tiles[tile, 4]
        size = math.exp(face[LOG_SIZE])
        face[_X] = (x - tiles[tile, 0]) * zoom - 0.5
        face[_Y] = (y - tiles[tile, 1]) * tiles[tile, 5] - 0.5
        face[LOG_SIZE] += math.log(zoom)
        for at in range(6):
            face[_FIRST_ANCHOR + at] = face[_X + at % 2] + face[_FIRST_ANCHOR + at] * size * zoom
        kept += 1
    return faces[:kept]


@inner
def _tile_at(tiles: Float64Array, x: float, y: float) -> int:
    """The tile under a place on the canvas, or -1."""
    found = -1
    for tile in range(len(tiles)):
        u, v = x - tiles[tile, 0] + _GAP / 2, y - tiles[tile, 1] + _GAP / 2
        if min(u, v) > 0 and u < tiles[tile, 2] + _GAP and v < tiles[tile, 3] + _GAP:
            found = tile
    return found


@quick_kernel
def _merged(seen: Float64Array, best_first: Int64Array) -> Float64Array:
    """Non-maximum suppression that averages each cluster by its odds. It uses `seen` up.

    `seen` runs from top to bottom, so that a face is compared only with those at its own height.
    """
    faces = np.empty((len(seen), CHANNELS))
    found = 0
    for best in best_first:
        logit = seen[best, LOGIT]
        if logit == _USED:
            continue
        x, y = seen[best, _X], seen[best, _Y]
        log_size = seen[best, LOG_SIZE]
        reach = 0.45 * math.exp(log_size)
        face = faces[found]
        for channel in range(CHANNELS):
            face[channel] = 0
        total = 0.0
        first = best
        while first > 0 and seen[first - 1, _Y] >= y - reach:
            first -= 1
        for k in range(first, len(seen)):
            dx, dy = seen[k, _X] - x, seen[k, _Y] - y
            if dy > reach:
                break
            near = dx * dx + dy * dy <= reach * reach and abs(seen[k, LOG_SIZE] - log_size) < 0.7
            if near and seen[k, LOGIT] != _USED:
                # Cells that doubt a face have no say in where it is, if any believe in it.
                has_say = seen[k, LOGIT] > 0 or logit <= 0
                weight = math.exp(seen[k, LOGIT] - logit) if has_say else 0.0
                for channel in range(CHANNELS):
                    face[channel] += weight * seen[k, channel]
                total += weight
                seen[k, LOGIT] = _USED
        for channel in range(CHANNELS):
            face[channel] /= total
        face[LOGIT] = logit
        found += 1
    return faces[:found]
