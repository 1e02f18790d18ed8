"""The face detector's sample generator: pictures, with what each of its cells should say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from lineament.core.arrays import Array, Float32Array, Float64Array, Int64Array, UInt8Array
from lineament.core.filters import gaussian_blur
from lineament.core.geometry import bounding_box, box_size, similarity, transform
from lineament.core.resampling import reduce
from lineament.core.warping import Border, warp_affine
from lineament.datasets.dataset import Dataset
from lineament.detection import cnn as net
from lineament.detection.cnn_layers import BLANK, STRIDE
from lineament.head.pose import pose_of
from lineament.training.data.crops import ImagePack, ObjectCrops
from lineament.training.data.disguises import USUAL_MASK, add_mask
from lineament.training.data.photometric import add_glasses, occlude, relight, with_noise
from lineament.training.data.scenes import Scenes

_SIDE = 96  # px
_CELLS = _SIDE // STRIDE
_CENTRES = (np.arange(_CELLS) + 0.5) * STRIDE - 0.5
_UPRIGHT, _OVERTURNED = 72, 100  # Degrees of roll. Between them a face counts neither way.
_VIEW_YAW = 25  # Degrees at which a face is wholly a left or right view.
_MOST_MASKS = 3
# The columns of a face's row. Its anchors are the right eye, the left eye and the mouth.
_CENTRE = slice(0, 2)
_SIZE = 2
_ROLL = 3
_EYES = slice(4, 8)
_ANCHORS = slice(4, 10)
_YAW = 10


def from_brows(boxes: Float64Array) -> Float64Array:
    """Squares from brows to chin, for (k, 4) boxes from hairline to chin, as in WIDER FACE."""
    sides = boxes[:, 2:] - boxes[:, :2]
    centres = boxes[:, :2] + sides * (0.5, 0.62)
    halves = 0.885 * sides.mean(axis=1, keepdims=True) / 2
    return np.hstack([centres - halves, centres + halves])


@dataclass(frozen=True, eq=False)
class FaceSource:
    """Images, each with rows of x, y, size, roll, six anchor coordinates and yaw.

    Attributes:
        faces: All the rows in one array, since a worker keeps a file open for each array.
        counts: How many rows each image has.
        complete: Whether every face in the images is listed, so that the rest is background.
    """

    images: ImagePack
    faces: Float64Array
    counts: Int64Array
    complete: bool

    @classmethod
    def of(cls, images: ImagePack, faces: list[Float64Array], *, complete: bool) -> "FaceSource":
        return cls(images, np.concatenate(faces), np.array(list(map(len, faces))), complete)

    def faces_in(self, index: int) -> Float64Array:
        end = self._ends[index]
        return np.array(self.faces[end - self.counts[index] : end])

    @cached_property
    def _ends(self) -> Int64Array:
        return np.cumsum(self.counts)

    def random_index(self, rng: Generator) -> int:
        """Of an image. Crowds come up more often, since most hard faces are in them."""
        return int(np.searchsorted(self._cumulative_weights, rng.random()))

    @cached_property
    def _cumulative_weights(self) -> Float64Array:
        images = np.repeat(np.arange(len(self.counts)), self.counts)
        large = images[self.faces[:, _SIZE] >= 1.5 * net.SMALLEST]
        weights = np.sqrt(np.bincount(large, minlength=len(self.counts)) + 1).cumsum()
        fractions: Float64Array = weights / weights[-1]
        return fractions

    @classmethod
    def of_scenes(cls, scenes: Scenes) -> "FaceSource":
        """Their boxes are squares from brows to chin."""
        faces = []
        for index in range(len(scenes)):
            x0, y0, x1, y1 = scenes.boxes_in(index).T
            rows = np.full((len(x0), _YAW + 1), np.nan)
            rows[:, _CENTRE] = np.c_[(x0 + x1) / 2, (y0 + y1) / 2]
            rows[:, _SIZE] = x1 - x0 + 1e-3
            rows[:, _ROLL] = 0
            faces.append(rows)
        return cls.of(scenes.images, faces, complete=True)

    @classmethod
    def of_landmarks(cls, dataset: Dataset) -> "FaceSource":
        crops = ObjectCrops.cut(dataset, 1.1 * net.LARGEST)
        scheme = dataset.scheme
        faces = []
        for points in crops.shapes:
            yaw, _, roll = pose_of(points, scheme) or (math.nan, 0, 0)
            box = bounding_box(transform(similarity(1, -roll), points[scheme.boxed]))
            middle = np.reshape(box, (2, 2)).mean(axis=0, keepdims=True)
            centre = transform(similarity(1, roll), middle)[0]
            anchors = scheme.anchors(points).ravel()
            faces.append(np.array([[*centre, box_size(box), roll, *anchors, yaw]]))
        return cls.of(crops.images, faces, complete=False)


@dataclass(frozen=True, eq=False)
class DetectorSamples:
    """Draws from `sources` in proportion to `fractions`. The share `masks` get drawn masks."""

    sources: tuple[FaceSource, ...]
    fractions: tuple[float, ...]
    masks: float = 0.0

    @property
    def record_type(self) -> np.dtype[np.void]:
        cells = (net.CHANNELS, _CELLS, _CELLS)
        return np.dtype([("image", np.uint8, (_SIDE, _SIDE)), ("cells", np.float32, cells)])

    def fill(self, records: Array, _snapshot: None, seed: Sequence[int]) -> None:
        rng = np.random.default_rng(seed)
        numbers = rng.choice(len(self.sources), len(records), p=self.fractions)
        for record, number in zip(records, numbers, strict=True):
            source = self.sources[number]
            record["image"], faces = _sample(source, self.masks, rng)
            _label(record["cells"], faces, source.complete)


def _sample(source: FaceSource, masks: float, rng: Generator) -> tuple[UInt8Array, Float64Array]:
    """A picture in which one face, or any place, lies at a `focus`; and its faces."""
    index = source.random_index(rng)
    image = source.images[index]
    faces = source.faces_in(index)
    visible = faces[faces[:, _SIZE] >= net.SMALLEST]
    if len(visible) and (rng.random() < 0.7 or not source.complete):
        face = visible[rng.integers(len(visible))]
        place = face[_CENTRE]
        least = net.SMALLEST * (0.85 if source.complete else 1.2)
        wanted = least * (1.1 * net.LARGEST / least) ** rng.random()
        scale = min(wanted / face[_SIZE], rng.uniform(1, 2))
        size = scale * face[_SIZE]
        inset = 0.12 if rng.random() < 0.85 else 0
        focus = rng.uniform(inset, 1 - inset, 2) * _SIDE
    else:
        place = rng.random(2) * image.shape[::-1]
        scale = math.exp(rng.uniform(-1.5, 0.4))
        size = scale * _SIDE / 3
        focus = np.full(2, _SIDE / 2)
    rotation = _rotation(rng)

    small = reduce(image, min(scale * rng.uniform(0.8, 1.4), 1))
    shrunk = np.divide(small.shape, image.shape)[::-1]
    placing = similarity(scale, rotation)
    placing[:, :2] @= np.diag(np.exp(rng.normal(0, 0.06, 2)))
    if rng.random() < 0.5:
        placing[:, 0] *= -1
        faces[:, [_ROLL, _YAW]] *= -1
        faces[:, _EYES] = np.roll(faces[:, _EYES], 2, axis=1)
    placing[:, 2] = focus - placing[:, :2] @ place
    from_small = np.c_[placing[:, :2] / shrunk, placing @ (*(0.5 / shrunk - 0.5), 1)]
    picture = warp_affine(small, from_small, (_SIDE, _SIDE), border=_border(source, rng))
    faces[:, _CENTRE] = transform(placing, faces[:, _CENTRE].copy())
    faces[:, _ANCHORS] = transform(placing, faces[:, _ANCHORS].reshape(-1, 2).copy()).reshape(-1, 6)
    faces[:, _SIZE] *= scale
    faces[:, _ROLL] = (faces[:, _ROLL] + rotation + 180) % 360 - 180

    if rng.random() < masks:
        _add_masks(picture, faces, source.images[rng.integers(len(source.images))], rng)
    picture = _photometric(picture, source, faces, focus, size, rng)
    if rng.random() < 0.15:
        _cut_off(picture, faces, focus, size, rng)
    return picture, faces


def _add_masks(
    picture: UInt8Array, faces: Float64Array, texture: UInt8Array, rng: Generator
) -> None:
    is_seen = (np.abs(faces[:, _CENTRE] - _SIDE / 2) < _SIDE / 2).all(axis=1)
    for face in faces[is_seen & (faces[:, _SIZE] >= net.SMALLEST)][:_MOST_MASKS]:
        outline = USUAL_MASK + rng.normal(0, 0.035, USUAL_MASK.shape)
        placing = similarity(face[_SIZE], face[_ROLL], *face[_CENTRE])
        add_mask(picture, transform(placing, outline), texture, rng)


def _rotation(rng: Generator) -> float:
    kind = rng.random()
    if kind < 0.62:
        return rng.normal(0, 7)
    return rng.uniform(-70, 70) if kind < 0.92 else rng.uniform(90, 270)


def _border(source: FaceSource, rng: Generator) -> Border:
    """Blank, as the canvas is. A small crop is mostly continued, or its edge would give it away."""
    if source.complete:
        return BLANK if rng.random() < 0.8 else "edge"
    return BLANK if rng.random() < 0.3 else "reflect"


def _photometric(
    picture: UInt8Array,
    source: FaceSource,
    faces: Float64Array,
    focus: Float64Array,
    size: float,
    rng: Generator,
) -> UInt8Array:
    if not source.complete and rng.random() < 0.1:
        eyes = faces[0, _EYES].reshape(2, 2)
        if np.isfinite(eyes).all() and size > 24:
            add_glasses(picture, eyes, rng)
    if rng.random() < (0.1 if source.complete else 0.4):
        texture = source.images[rng.integers(len(source.images))]
        occlude(picture, focus + rng.uniform(-0.6, 0.6, 2) * size, size, texture, rng)
    if rng.random() < 0.8:
        picture = relight(picture, rng)
    if rng.random() < 0.15:
        picture = gaussian_blur(picture, rng.uniform(0.4, 0.5 + size / 40))
    if rng.random() < 0.2:
        picture = with_noise(picture, 2, 15, rng)
    return picture


def _cut_off(
    picture: UInt8Array, faces: Float64Array, focus: Float64Array, size: float, rng: Generator
) -> None:
    """As if the image ended near the focus, perhaps inside a face."""
    side = int(rng.integers(4))
    x, y = np.vstack([focus, faces[:, _CENTRE]]).T
    depths = (y, _SIDE - x, _SIDE - y, x)[side]
    edge = max(int(depths[0] - size * rng.uniform(0.05, 0.8)), 0)
    np.rot90(picture, side)[:edge] = BLANK
    faces[depths[1:] < edge, _ROLL] = (_UPRIGHT + _OVERTURNED) / 2  # So they count neither way.


def _label(cells: Float32Array, faces: Float64Array, complete: bool) -> None:
    """The logit's channel is 1 on a face and 0 off it. NaN means that any answer will do."""
    cells[:] = np.nan
    is_face = cells[net.LOGIT]
    if complete:
        is_face[:] = 0
    from_middle = np.abs(faces[:, _CENTRE] - _SIDE / 2).max(axis=1)
    faces = faces[(from_middle < _SIDE / 2 + faces[:, _SIZE]) & (faces[:, _SIZE] > 5)]
    sizes = faces[:, _SIZE]
    roll = np.abs(faces[:, _ROLL])
    across = faces[:, 0, None, None] - _CENTRES
    down = faces[:, 1, None, None] - _CENTRES[:, None]
    apart = np.maximum(np.abs(across), np.abs(down))
    is_face[(apart < 0.7 * sizes[:, None, None]).any(axis=0)] = 0
    plausible = (roll < _OVERTURNED) & (sizes < 2 * net.LARGEST)
    near = apart < 0.25 * sizes[:, None, None] + 0.75 * STRIDE
    is_face[near[plausible].any(axis=0)] = np.nan
    wanted = (roll < _UPRIGHT) & (sizes > 0.8 * net.SMALLEST) & (sizes < 1.15 * net.LARGEST)
    for face in np.flatnonzero(wanted):
        x, y, size, degrees, *anchors, yaw = faces[face]
        rows, columns = np.nonzero(apart[face] <= max(0.17 * size, 0.62 * STRIDE))
        lean = np.clip(yaw / _VIEW_YAW, -1, 1)
        answer = np.zeros(net.CHANNELS)
        answer[net.LOGIT] = 1
        answer[net.LOG_SIZE] = math.log(size)
        answer[net.ROLL] = math.radians(degrees)
        answer[net.ANCHORS] = (np.array(anchors) - (x, y) * 3) / size
        answer[net.YAW_LOGITS] = np.maximum(-lean, 0), 1 - abs(lean), np.maximum(lean, 0)
        cells[:, rows, columns] = answer[:, None]
        offsets = np.array([x - _CENTRES[columns], y - _CENTRES[rows]])
        cells[net.CENTRE, rows, columns] = offsets / STRIDE
