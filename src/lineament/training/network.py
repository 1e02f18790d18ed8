"""Training the hinge networks, on rehearsals of the very stages that are being trained."""

from pathlib import Path

import numpy as np
import torch

from lineament.features.frames import Framing
from lineament.features.hat import BLOCK_HAT_MARGIN
from lineament.progress import Progress
from lineament.search import Stage
from lineament.training.network_module import CascadeNetwork, StageNetwork
from lineament.training.rehearsal import Rehearsal, record_type
from lineament.training.rounds import learn
from lineament.training.settings import NetworkSettings


def train_networks(
    rehearsal: Rehearsal,
    settings: NetworkSettings,
    seed: int,
    checkpoint: Path | None,
    progress: Progress,
) -> tuple[Stage, ...]:
    torch.manual_seed(seed)
    mean = rehearsal.augmenter.mean
    framings = [Framing(mean * size, BLOCK_HAT_MARGIN) for size in settings.sizes]
    networks = [
        StageNetwork(len(mean), size, units, settings.width, settings.dropout)
        for size, units in zip(settings.sizes, settings.units, strict=True)
    ]

    def stages() -> tuple[Stage, ...]:
        return tuple(Stage(f, net.expert()) for f, net in zip(framings, networks, strict=True))

    recipe = repr((settings, round(float(np.nansum(rehearsal.augmenter.specimens.shapes)))))
    kind = record_type(len(networks), len(mean))
    cascade = CascadeNetwork(networks)
    learn(cascade, rehearsal, stages, kind, settings.schedule, seed, (checkpoint, recipe), progress)
    return stages()
