"""A JSON lines or CSV file that grows by whole records, so that a run can be cut off anywhere."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

from lineament.batch.earlier import Maker, Origins, Recorded
from lineament.batch.ledger import Entry, Ledger
from lineament.batch.measures import MEASURE_COLUMNS
from lineament.batch.outputs import refuse_to_resume, write_all
from lineament.batch.summary import Summary, tally
from lineament.core.files import real, writing
from lineament.core.text import encoded
from lineament.datasets.formats.csv_columns import point_columns
from lineament.datasets.formats.json_lines import MALFORMED
from lineament.datasets.tables import text_in
from lineament.datasets.writer import Writer

GROWING = ("jsonl", "csv", "csv-long")
Redo = Callable[[str, str], str]
_FRACTION = re.compile(r"-?\d+([.,])\d+(e[-+]?\d+)?")
_TEXT_COLUMNS = ("image", "error", "point")


class _Record(NamedTuple):
    """One image's, which begins `offset` bytes into the file."""

    name: str
    offset: int
    is_error: bool


class _Lines:
    """A file's lines as text, and how many bytes they have taken so far."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.read = 0
        self.is_ended = True

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = next(self._file)
        text = line.decode("utf-8" if self.read else "utf-8-sig", "surrogateescape")
        self.read += len(line)
        self.is_ended = line.endswith(b"\n")
        return text


class GrowingFile:
    """An old file is left alone until there is a record to replace it.

    `recorded` has the images that it held when it was taken up.
    """

    def __init__(self, path: Path, writer: Writer, ledger: Ledger, maker: Maker) -> None:
        self.path = path
        self.writer = writer
        self.recorded = Recorded()
        self.origins = Origins(ledger.folder, is_new=True)
        self.notes: dict[str, Any] = {}
        self._file = real(path)
        self._ledger = ledger
        self._maker = maker
        self._kept = 0  # bytes
        self._header: list[str] = []
        self._own_header: list[str] = []  # Only if the file's layout is another.
        self._delimiter = ","
        self._decimal_mark = "."
        self._line_end = "\n"

    def take_up(self, redo: Redo, summary: Summary) -> None:
        """`redo` gives the text that this run would write for an image, under a given name."""
        if not self._file.exists():
            return
        self.origins = self._maker.vouch_for(self.path, self.writer.format.name, self._ledger)
        entry = self._ledger.entry(self._file.name)
        self.notes = entry.notes if entry else {}
        was_cut_off = entry is not None and entry.fingerprint is None
        try:
            with self._file.open("rb") as file:
                self.recorded = Recorded(self._places(file, redo, was_cut_off, summary))
        except (*MALFORMED, csv.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            refuse_to_resume(self.path, cause)

    def write(self, texts: Iterable[str]) -> None:
        with ExitStack() as stack:
            file = None
            for text in texts:
                file = file or self._opened(stack)
                self._append(file, self._in_own_layout(text))
            if file is None:
                self._opened(stack)
        self._ledger.finish(self._entry)

    @property
    def _entry(self) -> Entry:
        return Entry(self._file.name, self._maker.recipe, notes=self.notes | self.origins.notes)

    def _places(
        self, file: IO[bytes], redo: Redo, was_cut_off: bool, summary: Summary
    ) -> Iterator[str]:
        def counted(record: _Record) -> str:
            tally(summary, "failed", record.name, record.is_error)
            return self.origins.place(record.name)

        lines = _Lines(file)
        is_json = self.writer.format.name == "jsonl"
        last = None
        for record in self._json_records(lines) if is_json else self._csv_records(lines):
            if last is not None:
                yield counted(last)
            last = record
        if last is not None and not is_json and (was_cut_off or not lines.is_ended):
            # An editor may leave off the last line's end, so only the true record can tell.
            file.seek(last.offset)
            tail = file.read()
            whole = encoded(self._in_own_layout(redo(self.origins.image(last.name), last.name)))
            if whole.startswith(tail) and whole.rstrip() != tail.rstrip():
                self._kept = last.offset
                return
        if last is not None:
            yield counted(last)

    def _json_records(self, lines: _Lines) -> Iterator[_Record]:
        for number, line in enumerate(lines, start=1):
            if line.strip():
                try:
                    record = json.loads(line)
                    name = os.fspath(record["image"])
                except MALFORMED:
                    if not lines.is_ended and line[:8] == '{"image"'[: len(line)]:
                        return
                    raise ValueError(f"`find` did not write its line {number}") from None
                faces = record.get("faces") or ()
                if any(len(face["points"]) not in (0, len(self.writer.scheme)) for face in faces):
                    raise ValueError("another model wrote it")
                yield _Record(name, self._kept, "error" in record)
            self._kept = lines.read

    def _csv_records(self, lines: _Lines) -> Iterator[_Record]:
        first = next(lines, "")
        if not first or (not lines.is_ended and self.writer.header().startswith(first)):
            return
        self._take_up_header(first)
        self._kept = lines.read
        at = {name: place for place, name in enumerate(self._header)}
        first_point = self.writer.scheme.points[0]
        previous = None
        for cells in csv.reader(lines, delimiter=self._delimiter):
            if not lines.is_ended and len(cells) < len(at):
                return
            row = {name: text_in(cells[place]) for name, place in at.items() if place < len(cells)}
            if row.get("point") and not self.writer.scheme.has(row["point"]):
                raise ValueError("another model wrote it")
            if self._delimiter != ",":
                self._take_up_decimal_mark(row)
            # Rows may have been sorted or deleted, and an image may have been named twice.
            is_first = row.get("object") in ("", "0") and row.get("point", "") in ("", first_point)
            if (name := row.get("image")) and (name != previous or is_first):
                yield _Record(
                    name, self._kept, bool(row.get("error") and not row.get("confidence"))
                )
            previous = name
            self._kept = lines.read

    def _take_up_header(self, line: str) -> None:
        """A spreadsheet may have changed its delimiter, and a user may have added columns."""
        own = next(csv.reader([self.writer.header()]))
        is_long = self.writer.format.name == "csv-long"
        needed = {"point", "x", "y"} if is_long else set(point_columns(self.writer.scheme))
        needed |= {"image"} | ({"scale", *MEASURE_COLUMNS} & set(own))
        for delimiter in ",;\t":
            if needed <= set(header := next(csv.reader([line], delimiter=delimiter), [])):
                self._header = header
                self._delimiter = delimiter
                self._line_end = "\r\n" if line.endswith("\r\n") else "\n"
                if (header, delimiter, self._line_end) != (own, ",", "\n"):
                    self._own_header = own
                return
        raise ValueError("its columns are not this run's")

    def _take_up_decimal_mark(self, row: dict[str, str]) -> None:
        """A spreadsheet that writes 0,996 would read 0.996 as text, or as nearly a thousand."""
        for name in self._own_header:
            if name not in _TEXT_COLUMNS and (number := _FRACTION.fullmatch(row.get(name, ""))):
                self._decimal_mark = number[1]
                return

    def _cell(self, name: str, text: str) -> str:
        is_number = name not in _TEXT_COLUMNS and _FRACTION.fullmatch(text)
        return text.replace(".", self._decimal_mark) if is_number else text

    def _in_own_layout(self, text: str) -> str:
        if not self._own_header:
            return text
        written = io.StringIO()
        rows = csv.writer(written, delimiter=self._delimiter, lineterminator=self._line_end)
        for row in csv.DictReader(io.StringIO(text, newline=""), self._own_header):
            rows.writerow([self._cell(name, row.get(name, "")) for name in self._header])
        return written.getvalue()

    def _opened(self, stack: ExitStack) -> IO[bytes]:
        with writing(self.path):
            file = stack.enter_context(self._file.open("a+b", buffering=0))
            if file.seek(0, os.SEEK_END) != self._kept:
                file.truncate(self._kept)
            self._ledger.put(self._entry)
            file.seek(max(self._kept - 1, 0))
            ending = file.read(1)
        if not self._kept:
            self._append(file, self.writer.header())
        elif ending != b"\n":
            self._append(file, self._line_end)
        return file

    def _append(self, file: IO[bytes], text: str) -> None:
        data = encoded(text)
        with writing(self.path):
            try:
                write_all(file, data)
            except OSError:
                file.truncate(self._kept)
                raise
        self._kept += len(data)
