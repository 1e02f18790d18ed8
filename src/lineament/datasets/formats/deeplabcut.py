"""DeepLabCut's CSV: labels, with x and y; and a model's results, which add a likelihood.

Its header has the rows scorer, perhaps individuals, bodyparts and coords. A row is an image, named
from the project's folder, or the number of a video's frame.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from lineament.core.errors import DatasetError
from lineament.core.files import real
from lineament.core.listing import files_in, natural_order
from lineament.core.text import parse_numbers
from lineament.datasets.dataset import Sample
from lineament.datasets.formats.csv_writers import CsvWriter, is_plain_cell
from lineament.datasets.labels import Labels, PointNames, require_size
from lineament.datasets.links import ImageLinks, Link
from lineament.datasets.registry import DEEPLABCUT_LABELS
from lineament.datasets.spool import Spool
from lineament.datasets.tables import Numbers, Table, csv_line, read_table, text_in
from lineament.datasets.yaml_file import texts_in
from lineament.images.read import images_in
from lineament.schemes import Scheme

_log = logging.getLogger("lineament")
LABELS_FOLDER = "labeled-data"
_UNIQUE = "single"  # The individual that has the body parts which belong to no animal.
_SCORED = ("x", "y", "likelihood")


def is_header(cells: list[str]) -> bool:
    return len(cells) > 2 and cells[0].lower() == "scorer" and len(set(cells[3:]) - {""}) < 2


@dataclass(frozen=True)
class _Sheet:
    """`animals` has, for each individual, the column of each body part's x."""

    path: Path
    table: Table
    animals: dict[str, dict[str, int]]
    unique: dict[str, int]
    first: int
    is_scored: bool

    @classmethod
    def of(cls, path: Path, table: Table) -> "_Sheet":
        rows = {}
        for _, cells in islice(table.rows, 3):
            rows[cells[0].lower()] = cells
            if "coords" in rows:
                break
        coords = [cell.lower() for cell in rows.get("coords", ())]
        wanted = list(_SCORED if "likelihood" in coords else _SCORED[:2])
        starts = [at for at in range(len(coords)) if coords[at : at + len(wanted)] == wanted]
        is_whole = len(wanted) * len(starts) == sum(map(bool, coords)) - 1
        if "bodyparts" not in rows or not starts or not is_whole:
            raise DatasetError(
                f"{path}: expected DeepLabCut's rows bodyparts and coords, with "
                f"{', '.join(wanted)} for each part"
            )
        animals: dict[str, dict[str, int]] = {}
        individuals = rows.get("individuals", [""] * len(coords))
        for at in starts:
            parts = animals.setdefault(text_in(individuals[at]), {})
            if (name := text_in(rows["bodyparts"][at])) in parts or not name:
                raise DatasetError(f"{path}, column {at + 1}: a body part needs a name of its own")
            parts[name] = at
        unique = animals.pop(_UNIQUE, {}) if len(animals) > 1 else {}
        return cls(path, table, animals, unique, starts[0], len(wanted) == 3)

    @property
    def names(self) -> list[str]:
        return list({name: None for parts in self.animals.values() for name in parts})

    @property
    def notes(self) -> dict[str, Any]:
        """What writing it again needs."""
        scorer = text_in(self.table.header[self.first])
        individuals = list(filter(None, self.animals))
        return {"scorer": scorer, "individuals": individuals, "unique": list(self.unique)}


def read_deeplabcut(path: Path, table: Table, scheme: Scheme | None, links: ImageLinks) -> Labels:
    sheet = _Sheet.of(path, table)
    names = PointNames(sheet.names, scheme, path, listed=True)
    _tell_of_unique_parts(sheet)
    return Labels(_samples(sheet, names, links), names.scheme, {"dlc": sheet.notes})


def read_project(
    path: Path, config: dict[str, Any], scheme: Scheme | None, links: ImageLinks
) -> Labels:
    """The labels of every video of the project whose config.yaml is `path`."""
    scorer = texts_in(config.get("scorer", ""), "scorer", path)[:1]
    tables = files_in(path.parent / LABELS_FOLDER, [".csv"], recursive=True)
    tables = sorted(
        (file for file in tables if file.name.startswith(DEEPLABCUT_LABELS)), key=natural_order
    )
    files = [
        file for file in tables if [file.stem.removeprefix(DEEPLABCUT_LABELS)] == scorer
    ] or tables
    if not files:
        raise DatasetError(f"{path}: found no {LABELS_FOLDER}/*/{DEEPLABCUT_LABELS}*.csv beside it")

    def sheets() -> Iterator[_Sheet]:
        for file in files:
            yield _Sheet.of(file, read_table(file, is_header, "DeepLabCut's row scorer"))

    own: list[str] = []
    notes: dict[str, Any] = {}
    for sheet in sheets():
        if sheet.unique and not notes.get("unique"):
            _tell_of_unique_parts(sheet)
        own += sheet.names
        notes = sheet.notes | {key: value for key, value in notes.items() if value}
        links.read_from(sheet.path)
    names = PointNames(own, scheme, path, listed=True)
    skeleton = config.get("skeleton")
    bones = [texts_in(b, "skeleton", path) for b in skeleton] if isinstance(skeleton, list) else []
    task = texts_in(config.get("Task", ""), "Task", path)
    names.describe("".join(task), outline=bones)
    samples = (sample for sheet in sheets() for sample in _samples(sheet, names, links))
    return Labels(samples, names.scheme, {"dlc": notes})


def _tell_of_unique_parts(sheet: _Sheet) -> None:
    if sheet.unique:
        _log.warning(
            "Passing over the body parts in %s that belong to no animal, first %s.",
            *(sheet.path, next(iter(sheet.unique))),
        )


def project_of(file: Path) -> Path | None:
    """The project's folder, if `file` lies with a video's labelled frames."""
    home = real(file).parent
    if home.parent.name != LABELS_FOLDER:
        return None
    given = file.parent.parent.parent
    return given if real(given) == home.parent.parent else home.parent.parent


def _samples(sheet: _Sheet, names: PointNames, links: ImageLinks) -> Iterator[Sample]:
    numbers = Numbers(sheet.path, sheet.table.delimiter)
    for link, frame, line, cells in _linked_rows(sheet, links):
        unique = {name: _part(sheet, numbers, cells, at, line) for name, at in sheet.unique.items()}
        kept = {"dlc": {"frame": frame, "unique": unique}}
        samples = []
        for animal, columns in sheet.animals.items():
            parts = {name: _part(sheet, numbers, cells, at, line) for name, at in columns.items()}
            shape = names.shape({name: part[:2] for name, part in parts.items()})
            sample = link.sample(shape, identifier=animal or None, extras=dict(kept))
            if sample.labelled:  # The others only fill out the row.
                samples.append(_scored(sample, parts, names) if sheet.is_scored else sample)
        yield from samples or [link.sample(extras=kept)]
    numbers.require_plain()


def _part(sheet: _Sheet, numbers: Numbers, cells: list[str], at: int, line: int) -> list[float]:
    """x, y and the likelihood."""
    point = numbers.pair(cells[at], cells[at + 1], line)
    if not sheet.is_scored:
        return [*point, 1.0]
    (likelihood,) = parse_numbers([cells[at + 2] or "nan"], 1, sheet.path, line)
    # An animal that was not found is filled out with -1, and a likelihood may pass 1 by a little.
    return [np.nan] * 3 if likelihood < 0 else [*point, min(likelihood, 1.0)]


def _scored(sample: Sample, parts: dict[str, list[float]], names: PointNames) -> Sample:
    visibility = names.visibility({name: part[2] for name, part in parts.items()})
    sample = replace(sample, visibility=visibility, predicted=frozenset(names.places.values()))
    if sample.visibility is None:
        return sample
    return replace(sample, confidence=round(float(np.nanmean(sample.visibility)), 4))


def _linked_rows(
    sheet: _Sheet, links: ImageLinks
) -> Iterator[tuple[Link, int | None, int, list[str]]]:
    """Each row's image, its frame's number if it has one, its line and its cells."""
    path = sheet.path
    if project := project_of(path):
        links.look_in([".", f"{LABELS_FOLDER}/{real(path).parent.name}"], base=project)
    else:
        links.look_in(base=None if path == links.file else path.parent)
    frames = None
    left_out = 0
    taken = 0
    for line, cells in sheet.table.rows:
        name = "/".join(filter(None, map(text_in, cells[: sheet.first])))
        frame = int(name) if sheet.is_scored and name.isdecimal() and len(name) < 10 else None
        if frame is not None:
            frames = _extracted_frames(path, links) if frames is None else frames
            if frame not in frames and links.need == "images":
                left_out += 1
                continue
            name = frames.get(frame, f"img{frame}.png")
        taken += 1
        yield links.link(name, f"{path}, line {line}"), frame, line, cells
    if left_out and not taken:
        raise DatasetError(
            f"{path} is DeepLabCut's analysis of a video, and none of its frames is an image such "
            f"as {links.folders.as_named('img0.png')}"
        )
    if left_out:
        _log.warning("Leaving out %d frames of %s, which have no image.", left_out, path)


def _extracted_frames(path: Path, links: ImageLinks) -> dict[int, str]:
    """The images of the video that `path` is named after, by their frames' numbers."""
    video = re.split("DLC|DeepCut", path.stem)[0].rstrip("_") or path.stem
    places = [path.parent / video, real(path).parent.parent / LABELS_FOLDER / video]
    folder = next((place for place in places if place.is_dir()), places[0])
    links.look_in(search="nowhere", base=folder)
    numbered = (re.fullmatch(r"\D*(\d{1,9})\.\w+", image.name) for image in images_in(folder))
    return {int(match[1]): match[0] for match in numbered if match}


def header(
    scheme: Scheme,
    scorer: str,
    coords: Sequence[str] = _SCORED,
    individuals: Sequence[str] = (),
    unique: Sequence[str] = (),
) -> str:
    """Its three rows, or four if there are `individuals`, who come one after another."""
    parts = [(animal, name) for animal in individuals or [""] for name in scheme.points]
    parts += [(_UNIQUE, name) for name in unique]
    rows = {
        "scorer": [scorer] * len(parts) * len(coords),
        "individuals": [animal for animal, _ in parts for _ in coords],
        "bodyparts": [name for _, name in parts for _ in coords],
        "coords": [*coords] * len(parts),
    }
    if not individuals:
        del rows["individuals"]
    return "".join(csv_line([title, *cells]) for title, cells in rows.items())


class LabelsWriter(CsvWriter):
    """The header counts the animals, so the rows are gathered on disk first."""

    states_y_up = False
    coords: ClassVar[Sequence[str]] = _SCORED[:2]

    def prepare(self) -> None:
        self.require_cells()
        if self.path is not None and (project := project_of(self.path)):
            self.home = real(project)

    def held_name(self, name: str, image: Path) -> str:
        return super().held_name(f"./{name}" if name.isdecimal() else name, image)

    def pieces(self, samples: Iterable[Sample]) -> Iterator[str]:
        samples = self.with_earlier(samples)
        notes = self.extras.get("dlc", {})
        individuals = dict.fromkeys(notes.get("individuals", ()))
        rows = Spool()
        most = 0
        for group in self.whole_images(samples):
            rows.append(group)
            most = max(most, sum(sample.labelled for sample in group))
        if individuals or most > 1:
            individuals = self._individuals(individuals, rows, most)
        unique = notes.get("unique", ()) if individuals else ()
        require_size(len(individuals), len(self.scheme), self.path or Path("stdout"))
        yield header(self.scheme, self._scorer(notes), self.coords, list(individuals), unique)
        for group in rows.values():
            yield self._row(group, list(individuals) or [""], unique)

    def _scorer(self, notes: dict[str, Any]) -> str:
        """DeepLabCut wants the one that the file is named after."""
        stem = self.path.stem if self.path else ""
        named = (
            stem.removeprefix(DEEPLABCUT_LABELS).strip()
            if stem.startswith(DEEPLABCUT_LABELS)
            else ""
        )
        return named or notes.get("scorer") or "lineament"

    def _individuals(self, known: dict[str, None], rows: Spool, most: int) -> dict[str, None]:
        """IDs serve as their names if there are few, as when they follow animals through frames."""
        names = dict(known)
        for sample in (sample for group in rows.values() for sample in group if sample.labelled):
            if (name := sample.identifier) and name != _UNIQUE and is_plain_cell(name):
                names[name] = None
            if len(names) > max(len(known), 2 * most):
                names = dict(known)
                break
        if names:
            self.holds = (*self.holds, "ids")
        number = 0
        while len(names) < most:
            number += 1
            names[f"individual{number}"] = None
        return names

    def _row(self, group: list[Sample], individuals: list[str], unique: Sequence[str]) -> str:
        animals: dict[str, Sample | None] = dict.fromkeys(individuals)
        unnamed = []
        for sample in (sample for sample in group if sample.labelled):
            if sample.identifier in animals and animals[sample.identifier] is None:
                animals[sample.identifier] = sample
            else:
                unnamed.append(sample)
        animals |= zip(
            [name for name, one in animals.items() if one is None], unnamed, strict=False
        )
        kept = group[0].extras.get("dlc", {})
        frame = kept.get("frame") if self.coords == _SCORED else None
        cells = [csv_line([self.name(self.image_of(group[0])) if frame is None else frame])[:-1]]
        for one in animals.values():
            cells += self._cells(one) if one else [""] * len(self.coords) * len(self.scheme)
        for name in unique:
            part = kept.get("unique", {}).get(name, [None] * 3)
            cells.append(csv_line(part[: len(self.coords)])[:-1])
        return ",".join(cells) + "\n"

    def _cells(self, sample: Sample) -> list[str]:
        return self.number_cells(sample)


class ScoredWriter(LabelsWriter):
    """The likelihood is the chance that the fit is right and that the point can be seen."""

    coords = _SCORED

    def _cells(self, sample: Sample) -> list[str]:
        likelihood = np.ones(len(self.scheme))
        if sample.visibility is not None:
            likelihood = np.nan_to_num(sample.visibility, nan=1.0)
        if sample.confidence is not None and "dlc" not in sample.extras:
            likelihood *= sample.confidence
        numbers = self.number_cells(sample)
        cells: list[str] = []
        for x, y, chance in zip(numbers[::2], numbers[1::2], likelihood.tolist(), strict=True):
            cells += x, y, f"{chance:.6g}" if x else ""
        return cells
