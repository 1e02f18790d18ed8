"""The public data sets, and which part of each is for training, tuning and testing.

The data folder holds muct/, 300w/train/, wider/ and backgrounds/, and for benchmarks 300w/common/,
300w/challenging/ and bioid/. docs/models.md says how to lay out the downloads.
"""

import argparse
import zlib
from dataclasses import replace
from pathlib import Path

import downloads
import numpy as np

import lineament
from lineament import Dataset, Scene
from lineament.core.bundled import WEIGHTS
from lineament.datasets.formats.boxes import read_scenes
from lineament.images.read import images_in

# These LFPW training photos are in its test set too.
_ALSO_IN_TEST = ("image_0215", "image_0828", "image_0862")
_PERSON = r"^i\d+"
PARTS = ["test", "test", "tune", *["train"] * 7]
_BACKGROUND_PARTS = ["test", "test", "test", "tune", *["train"] * 6]


def arguments(description: str, output: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("-o", "--output", type=Path, default=output)
    parser.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    return parser.parse_args()


def bundled(name: str) -> Path:
    return WEIGHTS / f"{name}.lineament"


def muct(data: Path, cameras: str = "abcde") -> Dataset:
    if (data / "muct" / "muct77.shape").exists():
        faces = lineament.read_dataset(data / "muct" / "muct77.shape", "stasm77", subject=_PERSON)
    else:
        faces = downloads.with_77_points(muct76(data))
    return faces.where(lambda sample: camera_of(sample) in cameras)


def muct76(data: Path) -> Dataset:
    return downloads.read_muct76(data / "muct", _PERSON)


def muct_people(data: Path) -> tuple[Dataset, Dataset]:
    """The people that the heads and the detector learn from, and those that check them."""
    return muct(data).split(0.2)


def camera_of(sample: lineament.Sample) -> str:
    return Path(sample.name).stem.split("-")[0][-1]


def wild_faces(data: Path) -> Dataset:
    """300-W's training faces. Those from one photo share a subject."""
    faces = lineament.read_dataset(data / "300w" / "train", "ibug68", subject=r"^\D*\d+")
    return faces.where(lambda sample: not sample.subject.endswith(_ALSO_IN_TEST))


def wider(data: Path, part: str) -> list[Scene]:
    listed = data / "wider" / "boxes.csv"
    scenes = read_scenes(listed) if listed.exists() else downloads.read_wider(data / "wider")
    return [scene for scene in scenes if pick(PARTS, scene.image) == part]


def backgrounds(data: Path, part: str) -> list[Scene]:
    paths = images_in(data / "backgrounds")
    return [
        Scene(path, np.zeros((0, 4))) for path in paths if pick(_BACKGROUND_PARTS, path) == part
    ]


def pick(choices, path):
    """By name alone, so that a picture keeps its part in any subset of the data."""
    return choices[zlib.crc32(path.stem.encode()) % len(choices)]


def save(model, card: dict, path: Path, data: Path, tests: list[str]) -> None:
    """With more on its card, and its errors on those of the test sets that are at hand."""
    lines = []
    for folder in (data / name for name in tests if (data / name).exists()):
        boxes = next(folder.glob("boxes.csv"), None)
        summary = lineament.evaluate(model, lineament.read_dataset(folder), boxes=boxes).summary
        line = "{dataset}, from {start}: {measure} mean {mean:.2f}, median {median:.2f}"
        lines.append(line.format(**summary))
    figures = "; ".join(lines) or "not measured"
    replace(model, card={**model.card, **card, "figures": figures}).save(path)
