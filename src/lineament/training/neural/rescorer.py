"""Training a later stage of the detector, and calibrating it with those before it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lineament.core.arrays import UInt8Array
from lineament.core.progress import Progress, silent
from lineament.datasets.dataset import Scene
from lineament.detection.cnn import CnnDetector
from lineament.detection.detection import Detection
from lineament.detection.rescorer import DESIGNS, Rescorer
from lineament.features.contrast import CONTRAST, MIDDLE
from lineament.images.read import read_image
from lineament.model.face_scanner import SCANS
from lineament.training.linear_models import logistic
from lineament.training.neural.checkpoint import Checkpoint, digest_of
from lineament.training.neural.layers import Layers
from lineament.training.neural.loop import train_network
from lineament.training.neural.precision import mixed_precision
from lineament.training.neural.rescorer_samples import RescorerSamples, labels_of
from lineament.training.neural.workers import drawn
from lineament.training.settings import Schedule

_SMOOTHING = 0.004  # Some faces in the scenes have no box, so no label is quite sure.
_TYPICAL = 1024  # Samples that show how large each channel's values are.


class RescorerNetwork(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        *hidden, last = DESIGNS[kind].nodes
        self.body = Layers([*hidden, last._replace(outputs=1)])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, is_face: Tensor, squares: Tensor) -> Tensor:
        """The loss on a batch of records."""
        with mixed_precision(squares.device):
            logits = self.predict(squares)
        targets = is_face * (1 - 2 * _SMOOTHING) + _SMOOTHING
        return functional.binary_cross_entropy_with_logits(logits.float(), targets)

    def predict(self, squares: Tensor) -> Tensor:
        cells: Tensor = self.body((squares.float() - MIDDLE) / CONTRAST)[-1]
        return cells[:, 0, cells.shape[2] // 2, cells.shape[3] // 2]

    def rescorer(self, squares: Tensor) -> Rescorer:
        """Rounded to suit such `squares`, and uncalibrated: it heeds only its own logit."""
        layers = self.body.in_bytes(squares, 1 / CONTRAST)
        return Rescorer(layers, np.array([0.0, 1.0, 0.0]), self.kind)


def train_rescorer(
    samples: RescorerSamples,
    schedule: Schedule,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Rescorer:
    torch.manual_seed(seed)
    network = RescorerNetwork(samples.kind)
    saved = None
    if checkpoint is not None:
        saved = Checkpoint(checkpoint, digest_of([schedule, seed, samples.faces, samples.others]))
    train_network(network, samples, schedule, seed=seed, checkpoint=saved, progress=progress)
    return network.rescorer(torch.tensor(drawn(samples, _TYPICAL, (seed,))["square"].copy()))


def with_rescorer(
    detector: CnnDetector, rescorer: Rescorer, scenes: Sequence[Scene]
) -> CnnDetector:
    """With one more stage, blended so that its logits are true of the proposals in new `scenes`."""
    evidence = []
    labels = []
    for image, proposal, is_face in _labelled_detections(detector, scenes):
        if rescorer.doubts(proposal):
            evidence.append(rescorer.evidence(image, proposal))
            labels.append(is_face)
    calibrated = replace(rescorer, blend=logistic(np.array(evidence), np.array(labels)))
    return replace(detector, rescorers=(*detector.rescorers, calibrated))


def _labelled_detections(
    detector: CnnDetector, scenes: Sequence[Scene]
) -> Iterator[tuple[UInt8Array, Detection, bool]]:
    """With their images, and whether each is of a face. Unclear ones are left out."""
    for scene in scenes:
        image = read_image(scene.image, grey=True)
        for share in SCANS[:2]:
            detections = detector.detect(image, share * max(image.shape))
            for one, label in zip(detections, labels_of(detections, scene.boxes), strict=True):
                if not np.isnan(label):
                    yield image, one, bool(label)
