"""`boxes.csv`: a box a row, in columns image, x0, y0, x1, y1 (0-based)."""

import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from lineament.arrays import Array
from lineament.errors import DatasetError
from lineament.formats.files import parse_numbers, read_lines
from lineament.formats.folders import ImageFolders
from lineament.geometry import bounding_box, box_overlaps
from lineament.records import Dataset, Scene

_COLUMNS = ("image", "x0", "y0", "x1", "y1")


def read_boxes(path: Path) -> dict[str, Array]:
    """The (k, 4) boxes of each image name. Lines above the header are passed over."""
    lines = iter(read_lines(path))
    header = next(filter(None, (_header(line) for _, line in lines)), None)
    if header is None:
        raise DatasetError(f"{path}: found no header with the columns {', '.join(_COLUMNS)}")
    delimiter, columns = header
    boxes = defaultdict(list)
    for number, line in lines:
        cells = _cells(line, delimiter)
        if not any(cells) or line.startswith("#"):
            continue
        name, *fields = (cells[column] if column < len(cells) else "" for column in columns)
        x0, y0, x1, y1 = box = parse_numbers(fields, 4, path, number)
        if not (np.isfinite(box).all() and x0 <= x1 and y0 <= y1):
            raise DatasetError(f"{path}, line {number}: expected x0 <= x1 and y0 <= y1, got {box}")
        boxes[name].append(box)
    return {name: np.array(rows) for name, rows in boxes.items()}


def read_scenes(path: Path) -> list[Scene]:
    """The images that a boxes file names, found beside it."""
    folders = ImageFolders(path.parent)
    return [Scene(folders.find(name, str(path)), boxes) for name, boxes in read_boxes(path).items()]


def with_boxes(dataset: Dataset, path: Path) -> Dataset:
    """Give each sample its image's box; of several, the one that best covers its points."""
    by_file = defaultdict(list)
    for name, boxes in read_boxes(path).items():
        parts = PureWindowsPath(name.lower()).parts
        by_file[parts[-1:]].append((parts, boxes))
    samples = []
    for sample in dataset:
        own = PureWindowsPath(str(Path(sample.name).absolute()).lower()).parts
        rows = [boxes for parts, boxes in by_file[own[-1:]] if own[-len(parts) :] == parts]
        if not rows:
            raise DatasetError(f"{path} has no box for {sample.name}")
        boxes = np.concatenate(rows)
        best = box_overlaps(np.array([bounding_box(sample.points)]), boxes).argmax()
        samples.append(replace(sample, box=tuple(boxes[best].tolist())))
    return dataset.with_samples(samples)


def _cells(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _header(line: str) -> tuple[str, list[int]] | None:
    for delimiter in ",;\t| ":
        cells = [cell.lower() for cell in _cells(line, delimiter)]
        if set(_COLUMNS) <= set(cells):
            return delimiter, [cells.index(column) for column in _COLUMNS]
    return None
