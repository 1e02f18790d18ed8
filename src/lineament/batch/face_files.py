"""A folder with a file for each face, such as its crop or its mesh, named after its image."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from lineament.batch.inputs import FACE_FILE_NAME, Places
from lineament.batch.ledger import Entry, Ledger
from lineament.batch.outputs import short_stem
from lineament.batch.recipe import Recipe, difference
from lineament.batch.results import Result
from lineament.batch.summary import Summary, tally
from lineament.core.errors import ImageError
from lineament.core.files import real, write_atomically, writing

Details = dict[str, Any]


class Made(NamedTuple):
    """A face's file, or None if it is to have none; and what to add to its record."""

    data: bytes | None
    details: Details


@dataclass(frozen=True)
class FaceFolder:
    """`make` gives a file for each face of a result, which its record names under `key`."""

    path: Path
    ending: str
    key: str
    make: Callable[[Result], Iterable[Made]]
    other_endings: frozenset[str] = frozenset()  # That such files have under other options.

    def without_its_own(self, images: Iterable[str], summary: Summary) -> Iterator[str]:
        """The folder may lie among the inputs, and a crop must not be cropped again."""
        folder = real(self.path)
        for image in images:
            with suppress(ValueError):  # No file has a null character in its name.
                if (file := real(image)).parent == folder and FACE_FILE_NAME.search(file.name):
                    tally(summary, "passed_over", image)
                    continue
            yield image


class FaceFiles:
    """Only a file that was made from the same image, and is unchanged, is replaced or deleted.

    Each image has an entry with no file, such as `a.face*.png`. That keeps its stem for it from run
    to run, and once the image is done, it lists its files.
    """

    def __init__(
        self, folder: FaceFolder, ledger: Ledger, recipe: Recipe, summary: Summary
    ) -> None:
        self._folder = folder
        self._ledger = ledger
        self._recipe = recipe
        self._summary = summary
        self._any_face = f".face*{folder.ending}"
        self._place = Places()

    def stem_for(self, image: str) -> str:
        """Asked in the order of the images, so that the same inputs get the same names."""
        entry = self._entry_of(image) or self._ledger.reserve(
            lambda mark: short_stem(image) + mark + self._any_face, self._recipe, self._place(image)
        )
        return entry.name.removesuffix(self._any_face)

    def has(self, image: str) -> bool:
        entry = self._entry_of(image)
        if entry is None or "files" not in entry.notes or difference(entry.recipe, self._recipe):
            return False
        return all((self._folder.path / name).exists() for name in entry.notes["files"])

    def saved(
        self, result: Result, stem: str, *, only_lacking: bool = False
    ) -> tuple[Result, list[Details]]:
        """The result, or the error in reading its image again; and the details of each face."""
        try:
            made = list(self._folder.make(result))
        except ImageError as error:
            result = Result(result.image, [], str(error))
            made = []
        if result.error and only_lacking:
            return result, []
        place = self._place(str(result.image))
        own = {
            entry.name: entry
            for entry in self._ledger.made_from(place)
            if entry.name.endswith(self._folder.ending) and FACE_FILE_NAME.search(entry.name)
        }
        self._ledger.put(Entry(stem + self._any_face, self._recipe, place))
        names = [
            None if data is None else self._save(f"{stem}.face{n}", data, own, place, only_lacking)
            for n, (data, _) in enumerate(made)
        ]
        for name in own.keys() - names:
            if self._is_replaceable(own[name]):  # It must not pass for this run's.
                with writing(self._folder.path / name):
                    (self._folder.path / name).unlink(missing_ok=True)
                self._ledger.forget(name)
        files = list(filter(None, names))
        self._ledger.put(Entry(stem + self._any_face, self._recipe, place, notes={"files": files}))
        tally(self._summary, "filtered", result.image, len(names) - len(files))
        key = self._folder.key
        return result, [{key: name, **one.details} for name, one in zip(names, made, strict=True)]

    def count_earlier(self) -> None:
        for ending in (self._folder.ending, *self._folder.other_endings):
            for entry in self._ledger.made_otherwise(self._recipe, ending):
                if FACE_FILE_NAME.search(entry.name):
                    tally(self._summary, "earlier", self._folder.path / entry.name)

    def _entry_of(self, image: str) -> Entry | None:
        entries = self._ledger.made_from(self._place(image))
        return next((entry for entry in entries if entry.name.endswith(self._any_face)), None)

    def _save(
        self, stem: str, data: bytes, own: dict[str, Entry], place: str, only_lacking: bool
    ) -> str:
        for number in count(1):
            name = stem + (f"-{number}" if number > 1 else "") + self._folder.ending
            path = self._folder.path / name
            if not os.path.lexists(path) or _holds(path, data):
                break
            if (earlier := own.get(name)) is not None:
                if only_lacking and not difference(earlier.recipe, self._recipe):
                    return name
                if self._is_replaceable(earlier):
                    break
        entry = Entry(name, self._recipe, place)
        if not _holds(path, data):
            self._ledger.put(entry)
            write_atomically(path, data)
        self._ledger.finish(entry)
        tally(self._summary, "saved", path)
        return name

    def _is_replaceable(self, entry: Entry) -> bool:
        is_gone = not os.path.lexists(self._folder.path / entry.name)
        return is_gone or entry.fingerprint is None or self._ledger.is_intact(entry)


def _holds(path: Path, data: bytes) -> bool:
    """So a file is known again when the ledger is lost."""
    with suppress(OSError):
        return path.stat().st_size == len(data) and path.read_bytes() == data
    return False
