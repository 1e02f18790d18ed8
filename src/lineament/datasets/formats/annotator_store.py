"""The accepted labels of a folder that `lineament annotate` worked on. Reading writes nothing."""

import logging
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from lineament.core.errors import DatasetError
from lineament.datasets.annotations import version1
from lineament.datasets.annotations.contents import Contents
from lineament.datasets.annotations.database import FILE_NAME, Database
from lineament.datasets.annotations.entries import Entry, gather
from lineament.datasets.annotations.image_files import ImageFiles, list_images
from lineament.datasets.annotations.landmarks import Landmarks
from lineament.datasets.annotations.source import Reader, read_source
from lineament.datasets.dataset import Sample
from lineament.datasets.folders import store_of
from lineament.schemes import Scheme

_log = logging.getLogger("lineament")


def holds_work(home: Path) -> bool:
    """Whether anything has been saved in this folder of the annotator's."""
    if os.path.isfile(home / FILE_NAME):  # noqa: PTH113  It never raises.
        with suppress(DatasetError), closing(Database(home, create=False)) as database:
            return database.revision > 0
    return False


def has_newer_work(source: Path) -> bool:
    """Whether the annotator has worked from this landmark file since it was last written."""
    home = store_of(source.parent, source)
    return holds_work(home) and (home / FILE_NAME).stat().st_mtime >= source.stat().st_mtime


class Annotations:
    """What has been saved for the images in `folder`, by this release or an earlier one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home = store_of(folder)
        self._contents = Contents()
        self._known_files: dict[str, Any] = {}
        self.coordinates: str | None = None  # Those that the annotator was told the folder has.
        self._columns = None
        self._is_current = False
        if (self.home / FILE_NAME).exists():
            with closing(Database(self.home, create=False)) as database:
                self._is_current = database.version > 0
                if self._is_current:
                    self._contents.catch_up(database)
                    self._known_files = database.files()
                    self._columns = database.note("columns")
                    self.coordinates = database.note("coordinates")
        if not self._is_current and (scheme := version1.read_scheme(self.home)):
            self._contents = Contents(Landmarks.of(scheme), version1.read_scales(self.home))

    def scheme(self) -> Scheme | None:
        landmarks = self._contents.landmarks
        if not landmarks:
            return None
        return landmarks.scheme if landmarks.is_edited else landmarks.base

    def unit(self) -> str | None:
        """What the samples' scales are in, if the user has said."""
        return self._contents.scales.unit or None

    def accepted(self, reader: Reader | None) -> list[Sample]:
        """The accepted objects. `reader` reads the folder's own labels, if it has any."""
        landmarks = self._contents.landmarks
        scales = self._contents.scales
        records = self._contents.records
        files = ImageFiles(self.folder, list_images(self.folder, confined=False), self._known_files)
        matches = files.match(records)
        by_name = {name: records[key] for key, name in matches.items()}
        listings = read_source(reader, files, landmarks, by_name, self._columns).listings
        if not self._is_current:
            records = version1.read_records(self.home, landmarks.ids, listings)
            matches = files.match(records)
        entries = list(gather(self.folder, files.stamps, records, matches, listings))
        self._warn(
            "were made on images that are gone or have changed, and are left out",
            [e for e in entries if e.path is None and any(shape.accepted for shape in e.shapes)],
        )
        self._warn(
            "are read as they were accepted, though their own files have changed since",
            [entry for entry in entries if entry.corrected(scales) is not None],
        )
        self._warn(
            "are not accepted yet, and are left out",
            [entry for entry in entries if _has_draft(entry)],
        )
        return [sample for entry in entries for sample in entry.accepted(landmarks, scales)]

    def _warn(self, trouble: str, entries: list[Entry]) -> None:
        if entries:
            others = f" and {len(entries) - 1} more" if len(entries) > 1 else ""
            _log.warning(
                "The labels of %s%s %s. `lineament annotate %s` shows them.",
                *(entries[0].name, others, trouble, self.folder),
            )


def _has_draft(entry: Entry) -> bool:
    return entry.in_study and any(shape.placed and not shape.accepted for shape in entry.shapes)
