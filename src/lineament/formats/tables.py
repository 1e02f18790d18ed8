"""CSV files with a row for each image, as spreadsheets save them."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar

from lineament.errors import DatasetError
from lineament.formats.files import read_lines

Value = TypeVar("Value")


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
