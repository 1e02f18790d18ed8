"""Reading landmarks in CSV: wide, with a row an object; long, with a row a point; and the tables of
MUCT and ml-morph."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from lineament.core.errors import DatasetError
from lineament.core.text import parse_numbers
from lineament.datasets.coordinates import CENTRED, PIXELS, Y_UP, Coordinates
from lineament.datasets.dataset import Sample
from lineament.datasets.formats import deeplabcut
from lineament.datasets.formats.csv_columns import (
    BOX,
    DETAILS,
    VISIBILITY,
    Columns,
    meant_names,
    require_distinct,
)
from lineament.datasets.formats.csv_writers import MOST_NEGATIVES
from lineament.datasets.formats.stasm import TAGS, is_muct_mirror, stasm_sample
from lineament.datasets.labels import (
    Labels,
    PointNames,
    parse_visibility,
    predicted_in,
    require_one_spelling,
    require_size,
)
from lineament.datasets.links import ImageLinks
from lineament.datasets.tables import Numbers, Table, read_table, text_in
from lineament.schemes import Scheme

_log = logging.getLogger("lineament")
_TRUE = ("1", "true", "yes")


@dataclass
class _Object:
    line: int
    image: str
    cells: dict[str, str]
    points: dict[str, list[float]] = field(default_factory=dict)
    predicted: list[str] = field(default_factory=list)
    visibility: dict[str, float] = field(default_factory=dict)


def read_csv(path: Path, scheme: Scheme | None, links: ImageLinks) -> Labels:
    table = _table(path)
    if deeplabcut.is_header(table.header):
        return deeplabcut.read_deeplabcut(path, table, scheme, links)
    numbers = Numbers(path, table.delimiter)
    columns = Columns.of(table.header)
    require_distinct(table.header, columns, path)
    if columns.of_boxes:
        corners = ", ".join(table.header[place] for place in columns.of_boxes[:4])
        _log.warning("Taking %s in %s for a box, and not for landmarks.", corners, path)
    if columns.point is None:
        own, objects = list(columns.points), _wide(table, columns, numbers)
    else:
        own, objects = _long(table, columns, numbers, links)
    meant = meant_names(own)
    names = PointNames(meant, scheme, path, listed=meant != own)
    names.places = {cell: names.places[name] for cell, name in zip(own, meant, strict=True)}
    if {"name", "tag", "x00"} <= columns.named.keys():
        return Labels(_muct_samples(objects, names, numbers, links), names.scheme)
    coordinates = _coordinates(table.header, columns, links)
    return Labels(_samples(objects, names, coordinates, numbers, links), names.scheme)


def _table(path: Path) -> Table:
    return read_table(
        path,
        lambda header: deeplabcut.is_header(header) or Columns.of(header).hold_landmarks,
        "an image column, and x0, y0, x1, y1 and so on, or point, x and y",
    )


def _coordinates(header: list[str], columns: Columns, links: ImageLinks) -> Coordinates:
    """ml-morph's labels are headed id, X1, Y1 and have y up. Its predictions add a box_id."""
    cells = [
        header[place]
        for axes in columns.points.values()
        for axis, place in axes.items()
        if axis != VISIBILITY
    ]
    alike = header[columns.image or 0].lower() == "id" and "box_id" not in columns.named
    if not (alike and cells and all(re.fullmatch(r"[XYxy]\d+", cell) for cell in cells)):
        return PIXELS
    same = "id" in header and all(cell.isupper() for cell in cells)
    if links.option is None and "y_axis" not in columns.named:
        _log.warning(
            "Reading %s with y %s, as its header is %s ml-morph's. If not, give --coordinates %s.",
            links.file,
            *(("up", "just like", "y-down") if same else ("down", "not quite", "y-up")),
        )
    return Y_UP if same else PIXELS


def _other_columns(table: Table, used: Iterable[int | None]) -> dict[int, str]:
    used = set(used)
    return {at: text_in(name) for at, name in enumerate(table.header) if name and at not in used}


def _wide(table: Table, columns: Columns, numbers: Numbers) -> Iterator[_Object]:
    path = numbers.path
    places = [place for axes in columns.points.values() for place in axes.values()]
    for name, axes in columns.points.items():
        if not {"x", "y"} <= axes.keys():
            raise DatasetError(f"{path}: point {name} needs both an x and a y column")
    others = _other_columns(table, [columns.image, *places])
    for place in sorted(others):
        # Of two columns for one coordinate, only the last has been taken.
        if Columns.of([others[place]]).points.keys() & columns.points.keys():
            raise DatasetError(f"{path}: the header has the column {others[place]!r} twice")
    others |= zip(columns.box, ("box_left", "box_top", "box_width", "box_height"), strict=False)
    pairs = [(name, axes["x"], axes["y"]) for name, axes in columns.points.items()]
    depths = [axes["z"] for axes in columns.points.values() if "z" in axes]
    chances = {
        name: axes[VISIBILITY] for name, axes in columns.points.items() if VISIBILITY in axes
    }
    for line, cells in table.rows:
        for place in depths:
            numbers.require_flat(cells[place], line)
        yield _Object(
            line=line,
            image=text_in(cells[columns.image or 0]),
            cells={name: text_in(cells[at]) for at, name in others.items()},
            points={name: numbers.pair(cells[x], cells[y], line) for name, x, y in pairs},
            visibility={n: parse_visibility(cells[at], path, line) for n, at in chances.items()},
        )


def _long(
    table: Table, columns: Columns, numbers: Numbers, links: ImageLinks
) -> tuple[list[str], Iterator[_Object]]:
    """Rows of one image, object and id belong together, until one of their points comes again."""
    at = columns.named
    image, point = columns.image or 0, columns.point or 0
    keys = [image, *(at[name] for name in ("object", "id") if name in at)]
    own = (at.get(name) for name in ("x", "y", "z", "object", "predicted", VISIBILITY))
    others = _other_columns(table, [image, point, *own])
    names: dict[str, None] = {}

    def parts(rows: Iterable[tuple[int, list[str]]]) -> Iterator[_Object]:
        """From rows that follow one another and have one key."""
        part = None
        for line, cells in rows:
            name = text_in(cells[point])
            if part is None or not name or not part.points or name in part.points:
                yield from [part] if part else ()
                details = {column: text_in(cells[place]) for place, column in others.items()}
                part = _Object(line, text_in(cells[image]), details)
            if name:
                names[name] = None
                part.points[name] = numbers.pair(cells[at["x"]], cells[at["y"]], line)
                if "z" in at:
                    numbers.require_flat(cells[at["z"]], line)
                if "predicted" in at and cells[at["predicted"]].lower() in _TRUE:
                    part.predicted.append(name)
                if VISIBILITY in at:
                    chance = parse_visibility(cells[at[VISIBILITY]], numbers.path, line)
                    part.visibility[name] = chance
            elif cells[at["x"]] or cells[at["y"]]:
                raise DatasetError(f"{numbers.path}, line {line}: the point has no name or number")
        yield from [part] if part else ()

    # The rows may be in any order, so their parts are joined at the end.
    by_key = links.spool()
    for key, rows in groupby(table.rows, lambda row: [row[1][place] for place in keys]):
        for part in parts(rows):
            by_key.add("\0".join(key), part)
            require_size(1, len(names), numbers.path)
    by_line = links.spool()
    for group in by_key.groups():
        whole = next(group)
        for part in group:
            if whole.points and part.points and whole.points.keys().isdisjoint(part.points):
                whole.points |= part.points
                whole.predicted += part.predicted
                whole.visibility |= part.visibility
            else:
                by_line.add(whole.line, whole)
                whole = part
        by_line.add(whole.line, whole)
    require_one_spelling(names, (one.points for one in by_line.values()), numbers.path)
    return list(names), by_line.values()


def _samples(
    objects: Iterable[_Object],
    names: PointNames,
    coordinates: Coordinates,
    numbers: Numbers,
    links: ImageLinks,
) -> Iterator[Sample]:
    for one in objects:
        place = f"{numbers.path}, line {one.line}"
        known = {name.lower(): text for name, text in one.cells.items() if text}
        if one.cells.get("confidence") == "" and "error" in known:  # By `find`.
            yield links.unread(one.image, known["error"])
            continue
        stated = {"up": Y_UP, "down": PIXELS}.get(known.get("y_axis", "").lower(), coordinates)
        link = links.link(one.image, place, stated)
        shape = names.shape(one.points)
        marked = frozenset(names.places[name] for name in one.predicted)
        box = _box(known, place)
        used = (*DETAILS, "predicted", "object", *(("box_width", "box_height") if box else ()))
        yield link.sample(
            shape,
            identifier=known.get("id"),
            scale=_number(known, "scale", place),
            confidence=_number(known, "confidence", place),
            subject=known.get("subject"),
            tags=frozenset(known.get("tags", "").split()),
            box=box,
            predicted=marked or predicted_in(known.get("predicted", ""), shape),
            visibility=names.visibility(one.visibility),
            extras={"csv": {k: v for k, v in one.cells.items() if k.lower() not in used}},
        )
    numbers.require_plain()


def _number(cells: dict[str, str], name: str, place: str) -> float | None:
    if name not in cells:
        return None
    value = parse_numbers([cells[name]], 1, f"{place}, {name}")[0]
    return None if np.isnan(value) else value


def _box(cells: dict[str, str], place: str) -> tuple[float, float, float, float] | None:
    x0, y0, x1, y1 = (_number(cells, name, place) for name in BOX)
    if x0 is None or y0 is None:
        return None
    if x1 is not None and y1 is not None:
        return x0, y0, x1, y1
    width, height = _number(cells, "box_width", place), _number(cells, "box_height", place)
    return None if width is None or height is None else (x0, y0, x0 + width, y0 + height)


def _muct_samples(
    objects: Iterable[_Object], names: PointNames, numbers: Numbers, links: ImageLinks
) -> Iterator[Sample]:
    """muct76.csv has its origin at the image's centre, and muct76-opencv.csv at its corner."""
    shapes = links.spool()
    negatives = 0
    total = 0
    for one in objects:
        shape = names.shape(one.points)
        negatives += int(np.count_nonzero(shape < 0))
        total += shape.size
        tag = {name.lower(): text for name, text in one.cells.items()}.get("tag", "")
        shapes.append((f"{numbers.path}, line {one.line}", one.image, tag, shape))
    numbers.require_plain()
    coordinates = CENTRED if negatives > MOST_NEGATIVES * total else PIXELS
    links.look_in(search="above")
    for place, name, tag, shape in shapes.values():
        if not re.fullmatch("[0-9a-fA-F]{1,8}", tag):
            raise DatasetError(f"{place}: expected a hex tag, found {tag[:60]!r}")
        if not is_muct_mirror(name, links):
            link = links.link(name, place, coordinates)
            yield stasm_sample(link, shape, int(tag, 16), "ss", TAGS["ss"])
