"""Samples for the detector's later stages: the earlier stages' own proposals, right and wrong."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lineament.core.arrays import Array, Float64Array, UInt8Array
from lineament.core.boxes import box_overlaps
from lineament.core.filters import gaussian_blur
from lineament.core.geometry import box_size, similarity, transform
from lineament.core.parallel import in_order
from lineament.core.progress import Progress, silent
from lineament.core.warping import warp_affine
from lineament.datasets.dataset import Scene
from lineament.detection.cnn import CnnDetector
from lineament.detection.detection import Detection
from lineament.detection.rescorer import DESIGNS, Design, corners_of
from lineament.features.contrast import standardised
from lineament.features.frames import Framing, Region
from lineament.images.read import read_image
from lineament.training.data.photometric import occlude, relight, with_noise

# A patch is kept larger than a square, so that it can be moved and turned.
_PATCH_FACE = 32  # px
_PATCH_RIM = 20  # px more along a side.
_LEAST_LOGIT = -3.5  # Lower than in use, for more and stranger proposals.
_ON_FACE = 0.42  # Intersection over union, from which a proposal is of a face,
_OFF_FACE = 0.22  # and under which it is not. Those between are left out.
_SMALLEST_FACE = 14  # px
_MOST_NEGATIVES = 45  # Of one pass over an image: the most face-like.
_MOST_POSITIVES = 60  # So that a few crowds do not stand for all faces.
_POSITIVE_FRACTION = 0.4
_EASY = 3.0  # The logit, toward the truth, beyond which an earlier rescorer's proposals thin out.


class SceneSet(NamedTuple):
    """Scenes whose boxes run from brows to chin, and how much of the samples they supply.

    Attributes:
        passes: Over each image, each mirrored, turned and scanned differently.
        is_complete: Whether every face is boxed, so that any other proposal is false.
    """

    scenes: Sequence[Scene]
    passes: int
    is_complete: bool


def labels_of(proposals: Sequence[Detection], boxes: Float64Array) -> Float64Array:
    """1 for each proposal on a face, 0 for each off all faces, and NaN where that is unclear."""
    proposed = np.array([proposal.box for proposal in proposals]).reshape(-1, 4)
    overlaps = box_overlaps(proposed, boxes).max(axis=1, initial=0)
    return np.select([overlaps >= _ON_FACE, overlaps < _OFF_FACE], [1.0, 0.0], np.nan)


@dataclass(frozen=True, eq=False)
class RescorerSamples:
    """(m, side, side) patches of faces and of other things, for a `kind` of rescorer."""

    kind: str
    faces: UInt8Array
    others: UInt8Array

    @classmethod
    def mine(
        cls,
        kind: str,
        detector: CnnDetector,
        sets: Sequence[SceneSet],
        seed: int,
        progress: Progress = silent,
    ) -> "RescorerSamples":
        side = DESIGNS[kind].side + _PATCH_RIM
        square = corners_of(Detection((-_PATCH_FACE / 2,) * 2 + (_PATCH_FACE / 2,) * 2))
        framing = Framing(square, (side - _PATCH_FACE) // 2)
        jobs = [(one, scene) for one in sets for scene in one.scenes]

        def mine(number: int) -> list[tuple[bool, bytes]]:
            scene_set, scene = jobs[number]
            rng = np.random.default_rng((seed, number))
            return list(_patches(detector, framing, scene, scene_set, rng))

        kept = {True: bytearray(), False: bytearray()}
        for patches in progress(in_order(mine, range(len(jobs))), "Mining", len(jobs)):
            for is_face, patch in patches:
                kept[is_face] += patch
        faces, others = (np.frombuffer(kept[key], np.uint8) for key in (True, False))
        return cls(kind, faces.reshape(-1, side, side), others.reshape(-1, side, side))

    @property
    def design(self) -> Design:
        return DESIGNS[self.kind]

    @property
    def record_type(self) -> np.dtype[np.void]:
        side = self.design.side
        return np.dtype([("is_face", np.float32), ("square", np.uint8, (side, side))])

    def fill(self, records: Array, _: object, seed: Sequence[int]) -> None:
        rng = np.random.default_rng(seed)
        for record in records:
            kind = rng.random()
            is_face = kind < _POSITIVE_FRACTION
            # An overturned face counts as none: its landmarks would be wrong.
            is_overturned = kind > 0.97
            patches = self.faces if is_face or is_overturned else self.others
            roll = rng.uniform(135, 225) if is_overturned else rng.normal(0, 9)
            square = _moved(patches[rng.integers(len(patches))], self.design, roll, rng)
            square = self._restyled(square, rng)
            record["is_face"] = is_face
            record["square"] = standardised(square.astype(np.float32))

    def _restyled(self, square: UInt8Array, rng: Generator) -> UInt8Array:
        side = self.design.side
        face = self.design.face
        if rng.random() < 0.25:
            centre = side / 2 + rng.uniform(-0.5, 0.5, 2) * face
            occlude(square, centre, face, self.others[rng.integers(len(self.others))], rng)
        if rng.random() < 0.14:  # The picture ends on some sides, and its edge is repeated.
            deepest = side // 2
            for turns in rng.permutation(4)[: rng.choice([1, 1, 2, 4])]:
                turned = np.rot90(square, turns)
                edge = rng.integers(4, deepest)
                turned[:edge] = turned[edge]
                deepest = (side - face) // 2 + 2
        if rng.random() < 0.6:
            square = relight(square, rng)
        if rng.random() < 0.12:
            square = gaussian_blur(square, rng.uniform(0.4, 1.3))
        if rng.random() < 0.2:
            square = with_noise(square, 2.5, 25, rng)
        return square


def _moved(patch: UInt8Array, design: Design, roll: float, rng: Generator) -> UInt8Array:
    """A square from a patch, placed a little differently and at times mirrored."""
    to_patch = similarity(_PATCH_FACE / design.face * math.exp(rng.normal(0, 0.08)), roll)
    to_patch[:, :2] *= np.exp(rng.normal(0, 0.04, 2)) * (1 if rng.random() < 0.5 else -1, 1)
    middle = (len(patch) - 1) / 2 + rng.normal(0, 0.04 * _PATCH_FACE, 2)
    to_patch[:, 2] = middle - to_patch[:, :2].sum(axis=1) * (design.side - 1) / 2
    return warp_affine(patch, to_patch, (design.side, design.side), inverse=True)


def _patches(
    detector: CnnDetector, framing: Framing, scene: Scene, scene_set: SceneSet, rng: Generator
) -> Iterator[tuple[bool, bytes]]:
    original = read_image(scene.image, grey=True)
    for number in range(scene_set.passes):
        image, boxes = _varied(original, scene.boxes, rng) if number else (original, scene.boxes)
        smallest = max(image.shape) * math.exp(rng.uniform(math.log(0.012), math.log(0.04)))
        proposals = detector.proposals(image, smallest, _LEAST_LOGIT)
        proposals = [one for one in proposals if box_size(one.box) >= _SMALLEST_FACE]
        labels = labels_of(proposals, boxes)
        chosen = list(rng.permutation(np.flatnonzero(labels == 1))[:_MOST_POSITIVES])
        if scene_set.is_complete:
            chosen += list(np.flatnonzero(labels == 0)[:_MOST_NEGATIVES])
        for index in chosen:
            if detector.rescorers:
                logit = detector.rescored(image, proposals[index]).logit
                ease = (logit if labels[index] else -logit) - _EASY
                if rng.random() > max(math.exp(-ease / 2), 0.12):
                    continue
            corners = corners_of(proposals[index])
            pixels = framing.cut(Region(image, corners), corners).pixels
            yield bool(labels[index]), np.rint(pixels).astype(np.uint8).tobytes()


def _varied(
    image: UInt8Array, boxes: Float64Array, rng: Generator
) -> tuple[UInt8Array, Float64Array]:
    """Turned, and perhaps mirrored, so that the first stage makes other mistakes."""
    height, width = image.shape
    middle = np.array([width - 1, height - 1]) / 2
    placing = similarity(1, rng.normal(0, 12))
    if rng.random() < 0.5:
        placing[:, 0] *= -1
    placing[:, 2] = middle - placing[:, :2] @ middle
    centres = transform(placing, (boxes[:, :2] + boxes[:, 2:]) / 2)
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2
    return warp_affine(image, placing, (width, height)), np.hstack(
        [centres - halves, centres + halves]
    )
