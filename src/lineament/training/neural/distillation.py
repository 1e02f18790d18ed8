"""Distillation: the teacher is an hourglass, whose pseudo-labels the MLPs learn from.

Left to a few thousand labels, the MLPs learn their quirks by heart. The hourglass does not, so its
labels hold less that is peculiar to one object. It also labels new objects from a box.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

from lineament.core.arrays import Float64Array
from lineament.core.boxes import box_overlaps
from lineament.core.errors import LineamentError
from lineament.core.geometry import bounding_box, box_size, imputed
from lineament.core.parallel import in_parallel
from lineament.core.progress import Progress
from lineament.datasets.dataset import Dataset, Sample, Scene
from lineament.features.frames import Framing
from lineament.fitting.regression.hourglass import SIZE, HourglassExpert
from lineament.fitting.stage import EVIDENCE_PER_STAGE, Stage, search
from lineament.fitting.starts import StartShapes
from lineament.images.read import read_image
from lineament.training.data.augmentation import Augmentation, Augmenter
from lineament.training.data.crops import ObjectCrops
from lineament.training.data.validation import require_contrast
from lineament.training.neural.checkpoint import Checkpoint
from lineament.training.neural.hourglass_module import HourglassNetwork
from lineament.training.neural.hourglass_samples import HourglassSamples
from lineament.training.neural.loop import train_network
from lineament.training.neural.mlp_samples import MODEL_LABELLED
from lineament.training.neural.optimiser import best_device
from lineament.training.neural.workers import drawn
from lineament.training.settings import TeacherSettings

_SMALLEST_BOX = 40  # px
_LEAST_OVERLAP = 0.45
_PASSES = 3
_MOST_DOUBT = 0.025  # How far its answers in a mirror may differ, as a fraction of the size.
_TRUST = 0.8  # The weight of its answer, where there is a label or a fit to mix it with.
_REPEATS = 2  # How much more often its labels are shown than the given ones.
_TYPICAL = 32  # Samples from which a warm start's batch norms are set.
_MOST_HEATMAPS = 20_000  # In a batch on a CPU, where more would take over 4 GB.


@dataclass(frozen=True, eq=False)
class Teacher:
    framing: Framing
    expert: HourglassExpert

    @property
    def stage(self) -> Stage:
        """To follow the stages that it has taught. They err otherwise, so a mix beats both."""
        return Stage(self.framing, replace(self.expert, share=_TRUST))

    def with_pseudo_labels(
        self, dataset: Dataset, scenes: Sequence[Scene], progress: Progress
    ) -> Dataset:
        """The data, then its labels for those, and for the boxed objects that it is sure of."""
        mixing = [self.stage]
        passes = [Stage(self.framing, self.expert)] * _PASSES
        mean = self.framing.template
        starts = StartShapes(mean, dataset.scheme)

        def relabel(sample: Sample) -> Sample:
            image = read_image(sample.image, grey=True)
            state = search(mixing, image, imputed(sample.points, mean))
            return replace(sample, points=state.points, tags=sample.tags | {MODEL_LABELLED})

        def label(scene: Scene) -> list[Sample]:
            image = read_image(scene.image, grey=True)
            samples = []
            for box in scene.boxes:
                if box_size(box) < _SMALLEST_BOX:
                    continue
                state = search(passes, image, starts.in_box(tuple(box)))
                overlap = box_overlaps(np.array([bounding_box(state.points)]), box[None])
                doubt = math.exp(state.evidence[-EVIDENCE_PER_STAGE]) / SIZE
                if doubt < _MOST_DOUBT and overlap > _LEAST_OVERLAP:
                    samples.append(Sample(scene.image, state.points, frozenset({MODEL_LABELLED})))
            return samples

        labelled = in_parallel(relabel, dataset.samples, "Labelling again", progress)
        labelled += chain.from_iterable(in_parallel(label, scenes, "Labelling", progress))
        return dataset.with_samples([*dataset, *labelled * _REPEATS])


def train_teacher(
    dataset: Dataset,
    mean: Float64Array,
    settings: TeacherSettings,
    augmentation: Augmentation,
    *,
    seed: int,
    checkpoint: Checkpoint | None,
    progress: Progress,
    start: HourglassExpert | None = None,
) -> Teacher:
    """A `start` goes on learning, and then the settings do not shape the network."""
    count = len(mean)
    largest_batch = _MOST_HEATMAPS // (count * settings.stacks)
    if settings.schedule.batch > largest_batch and best_device().type == "cpu":
        raise LineamentError(
            f"with no GPU, a teacher of {count} points needs a teacher.schedule.batch of at most "
            f"{largest_batch}, not {settings.schedule.batch}"
        )
    crops = ObjectCrops.cut(dataset, 1.35 * SIZE, progress)
    require_contrast(crops, dataset.name)
    augmenter = Augmenter(crops, dataset.scheme, mean, 1.05 * SIZE, augmentation)
    samples = HourglassSamples(augmenter)
    torch.manual_seed(seed)
    if start is None:
        widths = settings.widths
        stacks = settings.stacks
        network = HourglassNetwork(count, widths, stacks, settings.dropout)
    else:
        widths = start.widths
        stacks = start.stacks
        records = drawn(samples, _TYPICAL, (seed,))
        network = HourglassNetwork.of(start, torch.tensor(records["square"].copy()))
    first_weights = [layer.weights for layer in start.layers] if start else []
    train_network(
        network,
        samples,
        settings.schedule,
        seed=seed,
        checkpoint=checkpoint and checkpoint.also_of(settings, augmentation, *first_weights),
        progress=progress,
    )
    order = dataset.scheme.mirror_order if augmenter.mirrors else None
    expert = HourglassExpert(count, widths, stacks, network.rounded(), 1.0, order)
    return Teacher(samples.framing, expert)
