"""Images with boxes and no points, which show a model what else it may be given."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lineament.core.arrays import Float64Array, UInt8Array
from lineament.core.boxes import box_overlaps
from lineament.core.warping import mirrored
from lineament.datasets.dataset import Scene
from lineament.images.read import read_image
from lineament.training.data.augmentation import Augmenter, jitter
from lineament.training.data.crops import ImagePack, reduced

_SMALLEST_BOX = 14  # px
_MOST_OVERLAP = 0.08  # Of a box that counts as background, with any object.
_ATTEMPTS = 20


@dataclass(frozen=True, eq=False)
class Scenes:
    """Whole images and the boxes of all their objects: rows of image index, x0, y0, x1, y1."""

    images: ImagePack
    boxes: Float64Array

    @classmethod
    def read(cls, scenes: Iterable[Scene], longest_side: int = 640) -> "Scenes":
        rows = [np.zeros((0, 5))]

        def images() -> Iterator[UInt8Array]:
            for index, scene in enumerate(scenes):
                image = read_image(scene.image, grey=True)
                scale = longest_side / max(image.shape)
                image, corners = reduced(image, scene.boxes.reshape(-1, 2), scale)
                rows.append(np.insert(corners.reshape(-1, 4), 0, index, axis=1))
                yield image

        pack = ImagePack.of(images())
        return cls(pack, np.concatenate(rows))

    def __len__(self) -> int:
        return len(self.images)

    def boxes_in(self, index: int) -> Float64Array:
        first, last = np.searchsorted(self.boxes[:, 0], [index, index + 1])
        return self.boxes[first:last, 1:]

    def draw(
        self, augmenter: Augmenter, rng: Generator, *, on_object: bool
    ) -> tuple[UInt8Array, Float64Array] | None:
        """An image and a start shape on one of its objects, or on none, if the scenes allow."""
        found = self._object(rng) if on_object else self._background(rng)
        if found is None:
            return None
        index, box = found
        image = self.images[index]
        start = jitter(augmenter.starts.in_box(tuple(box)), rng, shift=0.05, zoom=0.1, roll=8)
        if rng.random() < 0.5 and augmenter.mirrors:
            return mirrored(image), augmenter.scheme.mirrored(start, image.shape[1])
        return image, start

    def _object(self, rng: Generator) -> tuple[int, Float64Array] | None:
        for _ in range(_ATTEMPTS if len(self.boxes) else 0):
            row = self.boxes[rng.integers(len(self.boxes))]
            if row[3] - row[1] >= _SMALLEST_BOX:
                return int(row[0]), row[1:]
        return None

    def _background(self, rng: Generator) -> tuple[int, Float64Array] | None:
        for _ in range(_ATTEMPTS if len(self) else 0):
            index = int(rng.integers(len(self)))
            height, width = self.images[index].shape
            side = _SMALLEST_BOX * (min(height, width) / _SMALLEST_BOX) ** (rng.random() ** 1.5)
            centre = rng.random(2) * (width, height)
            box = np.concatenate([centre - side / 2, centre + side / 2])
            if (box_overlaps(box[None], self.boxes_in(index)) < _MOST_OVERLAP).all():
                return index, box
        return None
