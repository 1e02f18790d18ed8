"""The face detector in PyTorch: its layers, its loss, and its rounding to integers."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from lineament.core.progress import Progress, silent
from lineament.detection import cnn as net
from lineament.detection.cnn_layers import BLANK, NODES, STRIDE, Convolutions
from lineament.training.neural.checkpoint import Checkpoint, digest_of
from lineament.training.neural.detector_samples import DetectorSamples
from lineament.training.neural.layers import Layers
from lineament.training.neural.loop import train_network
from lineament.training.neural.precision import mixed_precision
from lineament.training.neural.workers import drawn
from lineament.training.settings import Schedule

_INPUT_GAIN = 1 / 64
_HARD_NEGATIVES = 3  # For each positive cell.
_TYPICAL = 1024  # Samples that show how large each channel's values are.


class DetectorNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = Layers([*NODES[:-1], NODES[-1]._replace(outputs=net.CHANNELS)])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        head = self.body.layers[-1].convolution
        with torch.no_grad():
            head.weight *= 0.1
            head.get_parameter("bias")[net.LOGIT] = -3
            head.get_parameter("bias")[net.LOG_SIZE] = math.log(28)

    def forward(self, images: Tensor, cells: Tensor) -> Tensor:
        """The loss on a batch of records."""
        with mixed_precision(images.device):
            answers = self.predict(images)
        return _loss(answers.float(), cells)

    def predict(self, images: Tensor) -> Tensor:
        answers: Tensor = self.body((images.float() - BLANK) * _INPUT_GAIN)[-1]
        return answers

    def convolutions(self, images: Tensor) -> Convolutions:
        """Rounded to suit such `images`."""
        return Convolutions(self.body.in_bytes(images, _INPUT_GAIN))


def _loss(answers: Tensor, cells: Tensor) -> Tensor:
    logits = answers[:, net.LOGIT]
    truth = cells[:, net.LOGIT]
    on_face = truth == 1
    faces = on_face.sum().clamp(min=1)
    # Hard negative mining: of all the background, only the most face-like cells count fully.
    alarms = (functional.softplus(logits) * (truth == 0)).flatten()
    hardest = alarms.topk(_HARD_NEGATIVES * 4 * len(cells)).values
    finding = (
        (functional.softplus(-logits) * on_face).sum() + hardest.sum() + 0.05 * alarms.sum()
    ) / faces

    misses = (answers - cells.nan_to_num()).abs() * ~cells.isnan()
    size = cells[:, net.LOG_SIZE].nan_to_num().exp()
    # A face with no anchors has no roll label either: it is only taken to be upright.
    roll_weight = 1 - 0.8 * cells[:, net.ANCHORS.start].isnan()
    placing = (
        misses[:, net.CENTRE].sum(dim=1) * STRIDE / size
        + misses[:, net.LOG_SIZE]
        + misses[:, net.ROLL] * roll_weight
        + misses[:, net.ANCHORS].sum(dim=1) * 0.7
    )
    log_chances = answers[:, net.YAW_LOGITS].log_softmax(dim=1)
    views = -(cells[:, net.YAW_LOGITS].nan_to_num() * log_chances).sum(dim=1)
    total: Tensor = finding + (placing + 0.3 * views).sum() / faces
    return total


def train_detector(
    samples: DetectorSamples,
    schedule: Schedule,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> net.CnnDetector:
    torch.manual_seed(seed)
    network = DetectorNetwork()
    saved = None
    if checkpoint is not None:
        data = [
            part for one in samples.sources for part in (one.images.pixels, one.faces, one.counts)
        ]
        settings = [schedule, seed, samples.fractions, samples.masks]
        saved = Checkpoint(checkpoint, digest_of([*settings, *data]))
    train_network(network, samples, schedule, seed=seed, checkpoint=saved, progress=progress)
    images = drawn(samples, _TYPICAL, (seed,))["image"]
    return net.CnnDetector(network.convolutions(torch.tensor(images.copy())))
