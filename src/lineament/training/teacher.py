"""The teacher: an hourglass that answers every view, and labels objects that have only a box.

Left to a few thousand labels, the hinge network learns their quirks by heart. The hourglass does
not, so its answers are a target that holds for new objects too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lineament.arrays import Array
from lineament.experts.hourglass import SIDE, SIZE, HourglassExpert, square
from lineament.features.frames import Region
from lineament.formats.images import read_image
from lineament.geometry import bounding_box, box_overlaps, box_size, box_to_box, transform
from lineament.progress import Progress
from lineament.records import Sample, Scene
from lineament.search import Stage
from lineament.training.augmentation import Augmenter
from lineament.training.descent import best_device
from lineament.training.hourglass_module import HourglassNetwork
from lineament.training.rehearsal import MODEL_LABELLED
from lineament.training.rounds import learn
from lineament.training.settings import TeacherSettings
from lineament.training.squares import Squares

_SMALLEST_BOX = 40  # px
_PASSES = 3
_LAST_WORD = 0.75  # Its share in a fit. The hinge network errs otherwise, so a mix beats both.
_MOST_DOUBT = 0.025  # How far its answers in a mirror may differ, as a share of the size.


@dataclass(frozen=True, eq=False)
class Teacher:
    network: HourglassNetwork
    squares: Squares
    share: float

    def stage(self) -> Stage:
        """To follow the stages that it has taught."""
        network, augmenter = self.network, self.squares.augmenter
        order = augmenter.scheme.mirror_order if augmenter.mirrors else None
        expert = HourglassExpert(
            len(augmenter.mean),
            network.widths,
            network.stacks,
            network.rounded(),
            _LAST_WORD,
            order,
        )
        return Stage(self.squares.framing, expert)

    def with_targets(self, fields: list[Tensor]) -> list[Tensor]:
        """Rehearsal records, with the offsets to learn in place of what the teacher was shown."""
        *kept, squares, labels, from_square = fields
        corrections = (self._answers(squares).mean(dim=0) - labels)[:, None] @ from_square.mT
        return [*kept, kept[2] + self.share * corrections]

    def label(self, scenes: Sequence[Scene], progress: Progress) -> list[Sample]:
        """The boxed objects that are large enough, and that it is sure of."""
        samples = []
        batches = [scenes[at : at + 32] for at in range(0, len(scenes), 32)]
        for batch in progress(batches, "Labelling", len(batches)):
            boxed = [(s, box) for s in batch for box in s.boxes if box_size(box) >= _SMALLEST_BOX]
            images = {id(scene): read_image(scene.image, grey=True) for scene in batch}
            found = self._from_boxes([(images[id(scene)], box) for scene, box in boxed])
            samples += [
                Sample(scene.image, points, tags=frozenset([MODEL_LABELLED]))
                for (scene, box), (points, doubt) in zip(boxed, found, strict=True)
                if doubt < _MOST_DOUBT
                and box_overlaps(np.array([bounding_box(points)]), box[None]) > 0.45
            ]
        return samples

    def _from_boxes(self, boxed: list[tuple[Array, Array]]) -> list[tuple[Array, float]]:
        mean, device = self.squares.augmenter.mean, best_device()
        own_box = bounding_box(mean[self.squares.augmenter.scheme.boxed])
        found = [(transform(box_to_box(own_box, tuple(box)), mean), 0.0) for _, box in boxed]
        for _ in range(_PASSES if boxed else 0):
            frames = [
                self.squares.framing.cut(Region(image, points), points)
                for (image, _), (points, _) in zip(boxed, found, strict=True)
            ]
            pixels, corners = map(np.array, zip(*map(square, frames), strict=True))
            answers = self._answers(torch.from_numpy(pixels).to(device)).numpy(force=True)
            doubts = np.linalg.norm(answers[0] - answers[-1], axis=2).mean(axis=1) / SIZE
            placed = answers.mean(axis=0) + corners[:, None]
            found = [
                (transform(frame.to_image, points), doubt)
                for frame, points, doubt in zip(frames, placed, doubts, strict=True)
            ]
        return found

    def _answers(self, squares: Tensor) -> Tensor:
        """(1, batch, points, 2); or two such, if the objects may be seen in a mirror too."""
        augmenter, parts = (
            self.squares.augmenter,
            torch.split(squares, 512 if squares.is_cuda else 8),
        )
        answers = [torch.cat([self.network.locate(part) for part in parts])]
        if augmenter.mirrors:
            mirrored = torch.cat([self.network.locate(part.flip(2)) for part in parts])
            mirrored[..., 0] = SIDE - 1 - mirrored[..., 0]
            answers.append(mirrored[:, augmenter.scheme.mirror_order.tolist()])
        return torch.stack(answers)


def train_teacher(
    augmenter: Augmenter,
    settings: TeacherSettings,
    seed: int,
    checkpoint: Path | None,
    progress: Progress,
) -> Teacher:
    torch.manual_seed(seed)
    squares, recipe = Squares(augmenter), repr((settings, augmenter.specimens.checksum))
    network = HourglassNetwork(
        len(augmenter.mean), settings.widths, settings.stacks, settings.dropout
    )
    kind, path = np.dtype(squares.fields), checkpoint and checkpoint.with_suffix(".teacher")
    learn(network, squares, lambda: None, kind, settings.schedule, seed, (path, recipe), progress)
    return Teacher(network.eval(), squares, settings.share)
