"""Stasm's `.shape` files: many tagged shapes a file, with (0, 0) for a missing point."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lineament.arrays import Array
from lineament.errors import DatasetError
from lineament.formats.files import parse_numbers, read_lines, split_fields
from lineament.formats.folders import ImageFolders
from lineament.formats.images import image_size
from lineament.records import Sample

_TAGS = {
    "glasses": 0x4,
    "beard": 0x8,
    "moustache": 0x10,
    "bad_image": 0x100,
    "cropped": 0x200,
    "obscured": 0x400,
    "bad_eye": 0x800,
}
_HEADING = re.compile(r'"?([0-9a-f]{8}|[0-9a-f]{4})\s+"?([^"]+)"?', re.IGNORECASE)
Lines = Iterator[tuple[int, str]]


def read_shape_file(path: Path) -> list[Sample]:
    """Both versions: `shape`, and Stasm 3's `ss`, whose origin is the centre with y up."""
    stripped = ((number, re.sub(r"(^|\s)#.*", "", line)) for number, line in read_lines(path))
    lines = ((number, line.strip()) for number, line in stripped if line)
    version = next(lines, (0, "-"))[1].split()[0].lower()
    if version not in ("shape", "ss"):
        raise DatasetError(f"{path}: a shape file starts with the word 'shape' or 'ss'")
    centred = version == "ss"
    bits = _TAGS | {"glasses": 0x2} if centred else _TAGS
    not_a_shape = 0xF000 if centred else 0xFF000000

    folders, samples = ImageFolders(path.parent), []
    for number, line in lines:
        if line.lower().startswith("directories"):
            folders = ImageFolders(path.parent, line[len("directories") :].split(";"))
            continue
        heading = _HEADING.fullmatch(line)
        if heading is None:
            raise DatasetError(
                f"{path}, line {number}: expected a hex tag and an image name, found {line[:60]!r}"
            )
        tag, points = int(heading[1], 16), _read_matrix(lines, path, number)
        if tag & not_a_shape:
            continue
        if points.shape[1:] != (2,):
            raise DatasetError(f"{path}, line {number}: a shape needs rows of two columns")
        image = folders.find(heading[2].strip(), named_in=f"{path}, line {number}")
        points[(points == 0).all(axis=1)] = np.nan
        if centred:
            width, height = image_size(image)
            points = points * (1, -1) + (width / 2, height / 2 - 1)
        samples.append(Sample(image, points, frozenset(t for t in bits if tag & bits[t])))
    return samples


def shape_text(samples: Sequence[Sample], path: Path) -> str:
    """A `.shape` file to be saved at `path`, which its images' names are relative to."""
    lines = [f"shape {path.name}", ""]
    for sample in samples:
        name = Path(os.path.relpath(Path(sample.name).resolve(), path.parent.resolve())).as_posix()
        if re.search(r'["\n\r]|\s#', name):
            raise DatasetError(f"a .shape file cannot hold the image name {name!r}")
        # A point that truly lies at the origin is nudged, or it would read back as missing (3.13).
        points = np.nan_to_num(sample.points + (sample.points == 0).all(axis=1)[:, None] * (0.1, 0))
        lines.append(f'{sum(_TAGS.get(tag, 0) for tag in sample.tags):08x} "{name}"')
        lines += [f"{{ {len(points)} 2", *(f"{x:.10g} {y:.10g}" for x, y in points), "}"]
    return "\n".join(lines) + "\n"


def _read_matrix(lines: Lines, path: Path, heading: int) -> Array:
    number, line = next(lines, (heading, ""))
    size = re.fullmatch(r"\{\s*(\d{1,9})\s+(\d{1,9})", line)
    if size is None:
        raise DatasetError(
            f"{path}, line {number}: expected '{{ rows columns', found {line[:60]!r}"
        )
    rows = []
    for number, line in lines:
        if numbers := line.removesuffix("}").strip():
            rows.append(parse_numbers(split_fields(numbers), int(size[2]), path, number))
        if line.endswith("}"):
            break
    if len(rows) != int(size[1]) or not line.endswith("}"):
        raise DatasetError(
            f"{path}, line {heading}: expected {size[1]} rows and a '}}', found {len(rows)} rows"
        )
    return np.array(rows)
