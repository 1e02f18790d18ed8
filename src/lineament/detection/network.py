"""The default face detector: a small convolutional network, run by `cv2.dnn`.

The image is reduced until the smallest face wanted is 11 pixels. Smaller copies for the larger
faces go beside it on one canvas, so that the network runs once.
"""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lineament import storage
from lineament.arrays import Array, freeze
from lineament.detection.detections import Detection
from lineament.errors import ImageError, ModelError
from lineament.features.frames import reduce, to_grey
from lineament.formats.files import write_atomically
from lineament.jit import kernel

SMALLEST, LARGEST = 12, 64  # The faces that the network sees, in its own pixels.
BLOCK = 4  # It reads 4×4 blocks of pixels as 16 channels: one channel is slow in `cv2.dnn`.
STRIDE = 8
BLANK = 128  # The grey outside the image.
# What each cell gives. Centres are in strides from the cell; anchors in face sizes from the centre.
ODDS, CENTRE, LOG_SIZE, ROLL, ANCHORS, VIEWS = 0, slice(1, 3), 3, 4, slice(5, 11), slice(11, 14)
CHANNELS = 14
_SCANNED = (
    11  # Training reaches a little below SMALLEST, and each pixel less saves a sixth of the time.
)
_LEVEL_STEP, _COARSEST_STRIDE, _GAP = 3, 16, 4
_MOST_SCANNED = 50_000_000
_LEAST_ODDS = 0.0  # Candidates above this are landmarked, and the fit then has its say.


@dataclass(frozen=True, eq=False)
class NetworkDetector:
    """`onnx` holds the network's bytes. Each thread builds its own net: they cannot be shared."""

    onnx: Array
    card: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        freeze(self, "onnx", np.uint8, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.onnx, self.card)

    @classmethod
    def load(cls, path: Path) -> "NetworkDetector":
        detector = storage.read_parts(path, _KINDS)
        if not isinstance(detector, cls):
            raise ModelError(f"{path} is not a face detector")
        return detector

    def save(self, path: Path) -> None:
        write_atomically(path, storage.pack(self, _KINDS))

    def detect(self, image: Array, smallest: float) -> list[Detection]:
        scale = min(_SCANNED / smallest, 1)
        if image.shape[0] * image.shape[1] * scale**2 > _MOST_SCANNED:
            raise ImageError(
                f"faces of {smallest:.0f} px in so large an image are over the limit of "
                f"{_MOST_SCANNED:,} pixels to scan: raise min_face"
            )
        canvas, tiles = _mosaic(to_grey(image), scale)
        if not hasattr(self._per_thread, "net"):
            self._per_thread.net = cv2.dnn.readNetFromONNX(self.onnx)
        net = self._per_thread.net
        net.setInput(_as_blocks(canvas))
        faces = _decode(net.forward()[0], tiles, _LEAST_ODDS)
        return [_detection(face) for face in faces if face[LOG_SIZE] >= math.log(0.7 * smallest)]

    @cached_property
    def _per_thread(self) -> threading.local:
        return threading.local()


_KINDS = {"network_detector": NetworkDetector}


@cache
def bundled_detector() -> NetworkDetector:
    return NetworkDetector.load(storage.BUNDLED / "detector.lineament")


def _detection(face: Array) -> Detection:
    odds, x, y, log_size, roll = face[:5].tolist()
    half, views = math.exp(log_size) / 2, np.exp(face[VIEWS] - face[VIEWS].max())
    box = (x - half, y - half, x + half, y + half)
    return Detection(
        box, odds, math.degrees(roll), face[ANCHORS].reshape(3, 2), views / views.sum()
    )


def _mosaic(grey: Array, scale: float) -> tuple[Array, Array]:
    """The canvas, and for each tile its x, y, width, height and image pixels a tile pixel."""
    levels = [reduce(grey, scale)]
    while min(levels[-1].shape) > 0.6 * LARGEST:
        levels.append(reduce(levels[-1], 1 / _LEVEL_STEP))
    shape, corners, tiles = _layout(grey.shape, tuple(level.shape for level in levels))
    canvas = np.full(shape, BLANK, np.uint8)
    for (x, y), level in zip(corners, levels, strict=True):
        canvas[y : y + level.shape[0], x : x + level.shape[1]] = level
    return canvas, tiles


@lru_cache(64)
def _layout(
    image: tuple[int, ...], shapes: tuple[tuple[int, ...], ...]
) -> tuple[list[int], list[list[int]], Array]:
    """The smaller tiles go in a row below the first or beside it, whichever needs less canvas."""
    sizes, layouts = np.array(shapes)[:, ::-1], []
    for along in range(2):
        corners = np.zeros_like(sizes)
        corners[1:, 1 - along] = sizes[0, 1 - along] + _GAP
        corners[2:, along] = np.cumsum(sizes[1:-1, along] + _GAP)
        canvas = -(-(corners + sizes).max(axis=0) // _COARSEST_STRIDE) * _COARSEST_STRIDE
        layouts.append((canvas, corners))
    canvas, corners = min(layouts, key=lambda layout: int(layout[0].prod()))
    return canvas[::-1].tolist(), corners.tolist(), np.c_[corners, sizes, image[::-1] / sizes]


@kernel
def _as_blocks(canvas: Array) -> Array:
    rows, columns = canvas.shape[0] // BLOCK, canvas.shape[1] // BLOCK
    blocks = np.empty((1, BLOCK * BLOCK, rows, columns), np.float32)
    for y in range(rows * BLOCK):
        for x in range(BLOCK):
            for column in range(columns):
                blocks[0, y % BLOCK * BLOCK + x, y // BLOCK, column] = (
                    canvas[y, column * BLOCK + x] - BLANK
                )
    return blocks


@kernel
def _decode(cells: Array, tiles: Array, least_odds: float) -> Array:
    """Rows of CHANNELS in image pixels, best first. Cells that see one face are averaged."""
    rows, columns = np.nonzero(cells[ODDS] > least_odds)
    seen, count = np.empty((len(rows), CHANNELS)), 0
    for k in range(len(rows)):
        face = seen[count]
        for channel in range(CHANNELS):
            face[channel] = cells[channel, rows[k], columns[k]]
        x, y = (columns[k] + 0.5 + face[1]) * STRIDE, (rows[k] + 0.5 + face[2]) * STRIDE
        size = math.exp(face[LOG_SIZE])
        for tile in tiles:
            u, v = x - tile[0], y - tile[1]
            if -_GAP / 2 < u < tile[2] + _GAP / 2 and -_GAP / 2 < v < tile[3] + _GAP / 2:
                face[1], face[2] = u * tile[4] - 0.5, v * tile[5] - 0.5
                face[LOG_SIZE] += math.log(tile[4])
                for at in range(6):
                    face[5 + at] = face[1 + at % 2] + face[5 + at] * size * tile[4]
                count += 1
                break

    faces, taken, found = np.zeros((count, CHANNELS)), np.zeros(count, np.bool_), 0
    while True:
        best = -1
        for k in range(count):
            if not taken[k] and (best < 0 or seen[k, ODDS] > seen[best, ODDS]):
                best = k
        if best < 0:
            return faces[:found]
        total, size = 0.0, math.exp(seen[best, LOG_SIZE])
        for k in range(count):
            apart = math.hypot(seen[k, 1] - seen[best, 1], seen[k, 2] - seen[best, 2])
            if (
                not taken[k]
                and apart < 0.45 * size
                and abs(seen[k, LOG_SIZE] - seen[best, LOG_SIZE]) < 0.7
            ):
                weight, taken[k] = math.exp(seen[k, ODDS] - seen[best, ODDS]), True
                total += weight
                for channel in range(CHANNELS):
                    faces[found, channel] += weight * seen[k, channel]
        taken[best] = True
        for channel in range(CHANNELS):
            faces[found, channel] /= total
        faces[found, ODDS] = seen[best, ODDS]
        found += 1
