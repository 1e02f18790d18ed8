"""Writing a YOLO pose data set that Ultralytics can train on as it stands.

YOLO finds an image's labels only by its path, which must lead through a folder called "images". So
that folder gets a link to each folder of images that lies elsewhere, and nothing is copied.
"""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from lineament.core.files import real, relative_path, writing
from lineament.core.geometry import bounding_box
from lineament.core.text import has_raw_bytes, read_lines, read_text
from lineament.datasets.coordinates import FRACTIONS, corners_of
from lineament.datasets.dataset import Sample
from lineament.datasets.formats.shape_files import ImageFileWriter, visible
from lineament.datasets.formats.yolo import DESCRIPTION, SPLITS, labels_of
from lineament.datasets.spool import Spool
from lineament.datasets.yaml_file import ENDINGS
from lineament.images.read import has_image_ending

_log = logging.getLogger("lineament")
_OURS = "# A YOLO pose data set, written by Lineament.\n"
_LISTS = {f"{split}.txt" for split in SPLITS}
_MARGIN = 0.05  # Of the points' extent, around them, where a sample has no box of its own.
_SLACK = 0.01  # Ultralytics drops an image with a point that is further than this outside it.


class YoloWriter(ImageFileWriter):
    coordinates = FRACTIONS

    def prepare(self) -> None:
        super().prepare()
        if self._output.suffix.lower() in (".txt", *ENDINGS) and not self._output.is_dir():
            raise self.refusal("a YOLO data set is a folder: give one, with the format yolo")
        self._ways: dict[Path, Path] = {}  # From the output to each folder of images.
        self._taken: set[Path] = set()
        self._outside = 0
        self._classes = self.extras.get("yolo", {}).get("classes") or [self.scheme.name]
        description = self._output / DESCRIPTION
        self._is_ours = description.is_file() and read_text(description).startswith(_OURS)
        for name in () if self._is_ours else (DESCRIPTION, "labels", *_LISTS):
            if os.path.lexists(self._output / name):
                raise self.refusal(f"its {name} is not Lineament's. Give another folder")

    def held_name(self, name: str, image: Path) -> str:
        listed = self._listed(image).as_posix()
        if listed.splitlines() != [listed] or has_raw_bytes(listed) or not has_image_ending(listed):
            raise self.cannot_hold("image name", name)
        return super().held_name(name, image)

    def is_shape_file(self, file: Path) -> bool:
        return super().is_shape_file(file) and file.parent != self._output

    def targets(self, samples: Sequence[Sample]) -> list[Path]:
        files = [file for file, _, _ in self._placed(samples)]
        return [*files, *(self._output / name for name in (DESCRIPTION, *_LISTS))]

    def files(self, samples: Iterable[Sample]) -> Iterator[tuple[Path, Iterable[str]]]:
        splits = list(self.extras.get("yolo", {}).get("splits", ()))
        splits = splits if "train" in splits else ["train"]
        # It comes first, to mark the folder as ours. A user may have given it other splits since.
        if not (self.adding and self._is_ours):
            yield self._output / DESCRIPTION, [self._description(splits)]
        lines = {split: Spool() for split in splits}
        listed = Spool()
        for split in SPLITS if self.adding else ():
            earlier = self._output / f"{split}.txt"
            for _, line in read_lines(earlier) if earlier.is_file() else ():
                listed.add(line)
                lines.get(split, Spool()).append(line)
        for file, way, group in self._placed(samples):
            self.image_written = image = self.image_of(group[0])
            self._link(self._real(image.parent))
            yield file, [self.image_text(group, way)]
            if (line := f"./{self._listed(image).as_posix()}") not in listed:
                split = group[0].extras.get("yolo", ("train", 0))[0]
                lines.get(split, lines["train"]).append(line)
        for split, own in lines.items():
            yield self._output / f"{split}.txt", (f"{line}\n" for line in own.values())
        if self._outside:
            _log.warning(
                "YOLO has no place for a point outside its image, so %d are written as missing.",
                self._outside,
            )

    def image_text(self, samples: Sequence[Sample], image: str) -> str:
        return "".join(self._line(sample) for sample in samples if sample.labelled or sample.box)

    def _line(self, sample: Sample) -> str:
        points = self.numbers(sample)
        inside = abs(points - 0.5).max(axis=1) < 0.5 + _SLACK
        self._outside += int((~inside & ~np.isnan(points[:, 0])).sum())
        corners = corners_of(sample.box or bounding_box(sample.points))
        if sample.box is None:
            corners += np.array([[-1], [1]]) * max(_MARGIN * np.ptp(corners, axis=0).max(), 1)
        low, high = self.converted(corners, sample).clip(0, 1)
        flags = np.full(len(points), 2)
        flags[np.flatnonzero(sample.hidden)] = 1
        rows = np.where(inside[:, None], np.c_[points, flags], 0)
        numbers = [*(low + high) / 2, *(high - low), *rows.ravel().tolist()]
        kind = sample.extras.get("yolo", ("", 0))[1]
        kind = kind if kind < len(self._classes) else 0
        return " ".join([str(kind), *(f"{number:.9g}" for number in numbers)]) + "\n"

    def _description(self, splits: list[str]) -> str:
        import yaml

        keys: dict[str, object] = {"train": "train.txt", "val": "train.txt"}
        keys |= {split: f"{split}.txt" for split in splits}
        keys["kpt_shape"] = [len(self.scheme), 3]
        if self.scheme.mirror_pairs:  # Without it, Ultralytics rightly mirrors nothing.
            keys["flip_idx"] = self.scheme.mirror_order.tolist()
        keys["names"] = dict(enumerate(self._classes))
        keys["kpt_names"] = {n: list(self.scheme.points) for n in range(len(self._classes))}
        advice = "# For an honest score, move some lines of train.txt to a list for val.\n"
        text = yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True)
        return f"{_OURS}{'' if 'val' in splits else advice}{text}"

    def _shape_files(self, image: Path) -> Iterator[Path]:
        yield self._output / labels_of(self._listed(image))

    def _listed(self, image: Path) -> Path:
        """The way from the output to an image."""
        folder = self._real(image.parent)
        if folder not in self._ways:
            self._ways[folder] = way = self._way_to(folder)
            self._taken.add(way)
        return self._ways[folder] / image.name

    def _way_to(self, folder: Path) -> Path:
        top = real(self._output)
        if folder.is_relative_to(top) and "images" in folder.relative_to(top).parts:
            return folder.relative_to(top)
        name = visible(next((p for p in reversed(folder.parts[1:]) if p != "images"), "all"))
        ways = (Path("images", name if n == 1 else f"{name}-{n}") for n in count(1))
        return next(
            way
            for way in ways
            if real(top / way) == folder or not (os.path.lexists(top / way) or way in self._taken)
        )

    def _link(self, folder: Path) -> None:
        link = self._real(self._output) / self._ways[folder]
        if os.path.lexists(link):
            return
        with writing(f"the link {link}"):
            link.parent.mkdir(parents=True, exist_ok=True)
            if sys.platform == "win32":  # There, a symbolic link needs a privilege.
                import _winapi

                _winapi.CreateJunction(str(folder), str(link))
            else:
                link.symlink_to(relative_path(folder, real(link.parent)))
