"""CSV files with a row for each image, as spreadsheets save them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar

from lineament.errors import DatasetError
from lineament.formats.files import read_lines
from lineament.schemes import Scheme

Value = TypeVar("Value")
_FORMULA = re.compile(r"'*\s*[-=+@]|'*[\t\r]")


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and its cells in `columns`. Lines above the header are passed over."""
    lines = iter(read_lines(path))
    header = next(filter(None, (_header(line, columns) for _, line in lines)), None)
    if header is None:
        raise DatasetError(f"{path}: found no header with the columns {', '.join(columns)}")
    delimiter, places = header
    for number, line in lines:
        cells = _cells(line, delimiter)
        if any(cells) and not line.startswith("#") and not _header(line, columns):
            yield number, [cells[place] if place < len(cells) else "" for place in places]


def csv_line(cells: Iterable[object]) -> str:
    """None and NaN are empty. Text that a spreadsheet would run as a formula gets a leading '."""
    return ",".join(map(_written, cells)) + "\n"


def _written(cell: object) -> str:
    if not isinstance(cell, str):
        return "" if cell is None or cell != cell else str(cell)
    text = f"'{cell}" if _FORMULA.match(cell) else cell
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]|^ | $', text) else text


def point_columns(scheme: Scheme) -> list[str]:
    """x0, y0 and so on for numbered points, and otherwise chin_x, chin_y."""
    return [
        f"{axis}{name}" if name.isdecimal() else f"{name}_{axis}"
        for name in scheme.points
        for axis in "xy"
    ]


class ByImage(Generic[Value]):
    """Values filed under image names, which may be whole paths or only their ends."""

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._by_file: dict[tuple[str, ...], list[tuple[tuple[str, ...], Value]]] = defaultdict(
            list
        )
        for name, value in entries:
            parts = tuple(part for part in PureWindowsPath(name.lower()).parts if part != "..")
            self._by_file[parts[-1:]].append((parts, value))

    def __getitem__(self, image: str) -> list[Value]:
        """The values whose names agree with the end of `image`'s path for longest."""
        own = PureWindowsPath(str(Path(image).resolve()).lower()).parts

        def agreement(parts: tuple[str, ...]) -> tuple[bool, int]:
            same = [a == b for a, b in zip(reversed(parts), reversed(own), strict=False)]
            return all(same), [*same, False].index(False)

        entries = [
            (agreement(parts), value) for parts, value in self._by_file[(Path(image).name.lower(),)]
        ]
        best = max((rank for rank, _ in entries), default=None)
        return [value for rank, value in entries if rank == best]


def _cells(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _header(line: str, columns: Sequence[str]) -> tuple[str, list[int]] | None:
    for delimiter in ",;\t| " if columns[0] in line.lower() else "":
        cells = [cell.lower() for cell in _cells(line, delimiter)]
        if set(columns) <= set(cells):
            return delimiter, [cells.index(column) for column in columns]
    return None
