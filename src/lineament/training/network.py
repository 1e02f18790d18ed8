"""Training the hinge networks, on rehearsals of the very stages that are being trained."""

from pathlib import Path

import torch

from lineament.experts.network import NetworkExpert
from lineament.features.frames import Framing
from lineament.features.hat import BLOCK_HAT_MARGIN
from lineament.progress import Progress
from lineament.search import Stage
from lineament.training.augmentation import Augmenter
from lineament.training.network_module import CascadeNetwork, StageNetwork
from lineament.training.rehearsal import Rehearsal
from lineament.training.rounds import learn
from lineament.training.settings import NetworkSettings
from lineament.training.specimens import Scenes
from lineament.training.squares import Squares
from lineament.training.teacher import Teacher


def train_networks(
    augmenter: Augmenter,
    scenes: Scenes,
    teacher: Teacher | None,
    settings: NetworkSettings,
    seed: int,
    checkpoint: Path | None,
    progress: Progress,
) -> tuple[Stage, ...]:
    torch.manual_seed(seed)
    mean = augmenter.mean
    framings = [Framing(mean * size, BLOCK_HAT_MARGIN) for size in settings.sizes]
    networks = [
        StageNetwork(len(mean), size, units, settings.width, settings.dropout)
        for size, units in zip(settings.sizes, settings.units, strict=True)
    ]

    def stages() -> list[tuple[Framing, NetworkExpert]]:
        return [(f, network.expert()) for f, network in zip(framings, networks, strict=True)]

    rehearsal = Rehearsal(augmenter, scenes, Squares(augmenter) if teacher else None)
    learn(
        CascadeNetwork(networks),
        rehearsal,
        stages,
        rehearsal.record_type(len(networks)),
        settings.schedule,
        seed,
        (checkpoint, repr((settings, augmenter.specimens.checksum))),
        progress,
        teacher.with_targets if teacher else list,
    )
    kept = [teacher.stage()] if teacher and settings.teacher and settings.teacher.keep else []
    return (*(Stage(*stage) for stage in stages()), *kept)
