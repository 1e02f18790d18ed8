"""A study: its images and their labels, kept in step with the folder and with other processes."""

import hashlib
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lineament.annotator.migration import earlier_rows
from lineament.annotator.sources import Source
from lineament.annotator.status import Board
from lineament.core.errors import DatasetError, LineamentError
from lineament.datasets.alignment import check_alignment
from lineament.datasets.annotations.contents import LANDMARKS, SCALES, Contents
from lineament.datasets.annotations.database import Database, Tab
from lineament.datasets.annotations.entries import Entry, gather
from lineament.datasets.annotations.image_files import ImageFiles, Stamp, list_images, stamp_of
from lineament.datasets.annotations.landmarks import Landmarks
from lineament.datasets.annotations.records import Scales
from lineament.datasets.annotations.source import Reading
from lineament.datasets.folders import STORE_NAME, store_of
from lineament.datasets.formats.annotator_store import holds_work
from lineament.schemes import Scheme

_log = logging.getLogger("lineament")


class StaleError(LineamentError):
    """A change from a page that has not seen the last one."""


class UnknownImageError(LineamentError):
    """The study has no such image, or has it no longer."""


def key_of(entry: Entry) -> str:
    """What the page calls it: short, safe in an address, and the same after a restart."""
    name = entry.name if entry.path else f"/lost/{entry.record_id or entry.name}"
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


class Study:
    """Use it inside `current()` or `changing()`, which also keep other threads out.

    Args:
        scheme: What the points are, if nothing that is saved says so yet.

    Attributes:
        entries: By key, in the order of the page's list.
        lessons: Rises whenever what is accepted may have changed.
        scans: Rises whenever the folder or the source has changed.
        problem: Why the source cannot be read as it is now, if it cannot.
    """

    def __init__(self, source: Source, scheme: Scheme | None = None) -> None:
        self.source = source
        self.folder = source.folder
        self.name = (source.file or self.folder.resolve()).name
        self.home = store_of(self.folder, source.file)
        self.contents = Contents()
        self.entries: dict[str, Entry] = {}
        self.board = Board()
        self.lessons = 0
        self.scans = 0
        self.problem = ""
        self._lock = threading.RLock()
        self._given = Landmarks(title=self.folder.resolve().name)
        if scheme:
            self._given = Landmarks.of(scheme, keep_numbers=source.names_points)
        self._renamed: dict[str, str] = {}
        self._keys_of_records: dict[str, str] = {}
        self._copies: dict[str, tuple[str, ...]] = {}
        self._listed = list_images(self.folder)
        if not (self._listed or source.file or self.home.exists()):
            raise DatasetError(f"there are no images in the folder {self.folder}")
        self.files = ImageFiles(self.folder, dict(self._listed), {})
        # Before anything is written, so that a mistaken command leaves nothing.
        if not self.home.exists() and (dataset := source.read(self.files, self._given, {}).dataset):
            check_alignment(dataset)
        self.database = Database(self.home, create=True)
        try:
            self._open()
            if scheme:
                self.ids_of(scheme)
        except BaseException:
            self.close()
            raise
        if not self.contents.revision:
            self._tell_of_other_work()

    def close(self) -> None:
        with self._lock:
            self.database.close()

    @property
    def landmarks(self) -> Landmarks:
        return self.contents.landmarks or self._given

    @property
    def scales(self) -> Scales:
        return self.contents.scales

    def ids_of(self, scheme: Scheme) -> tuple[str, ...]:
        """The landmarks that a scheme's points are."""
        if (ids := self.landmarks.ids_of(scheme)) is None:
            raise LineamentError(
                f"scheme {scheme.name} has other points than the labels in {self.home}. "
                "Run without it; the page can add, rename, reorder and delete landmarks"
            )
        return ids

    @contextmanager
    def current(self) -> Iterator[None]:
        with self._lock:
            self._catch_up()
            yield

    @contextmanager
    def changing(self) -> Iterator[None]:
        """No other process writes between what is read inside this and what is written."""
        with self._lock:
            with self.database.transaction():
                self._catch_up()
                yield
                self.database.save_files(self.files.learnt)
            self.files.learnt.clear()
            self._catch_up()

    def act(self, tab: Tab, what: str, rows: Mapping[str, Any], request: str = "") -> None:
        """Save one action, which Undo takes back whole."""
        # Until there is work in it, a scheme that was given by mistake binds no one.
        if self._given and not self.contents.landmarks:
            self.database.put({LANDMARKS: self._given.to_json()})
        self.database.act(tab, what, rows, request)

    def entry(self, key: str) -> Entry:
        """Its file is checked at each use, since it can change, or become a link."""
        entry = self.entries.get(key)
        if entry and entry.path and stamp_of(entry.path, self.folder) != self.stamp(entry):
            self._scan()
        entry = self.entries.get(key) or self.entries.get(self._renamed.get(key, ""))
        if entry is None:
            raise UnknownImageError("That image is no longer in the folder.")
        return entry

    def stamp(self, entry: Entry) -> Stamp | None:
        return self.files.stamps.get(entry.name) if entry.path else None

    def revision_of(self, entry: Entry) -> str:
        """It changes with the image's labels, and with its file."""
        revision = self.contents.revisions.get(entry.record_id or "", 0)
        return f"{revision} {self.picture_of(entry)}"

    def picture_of(self, entry: Entry) -> str:
        stamp = self.stamp(entry)
        return f"{stamp.size}-{stamp.modified}" if stamp else ""

    def entry_of_record(self, record_id: str) -> Entry | None:
        return self.entries.get(self._keys_of_records.get(record_id, ""))

    def original_of(self, entry: Entry) -> Entry | None:
        """The identical file that has labels, if this one has none."""
        if entry.record or entry.listing:
            return None
        others = (self.entries[key] for key in self._copies.get(entry.name, ()))
        return next((other for other in others if other.record or other.listing), None)

    def content_name(self, entry: Entry) -> str:
        """The same for identical files."""
        return self._copies[entry.name][0] if entry.name in self._copies else entry.name

    def rescan(self) -> None:
        """Take in what has changed in the folder. Looking holds up no other thread."""
        if (list_images(self.folder), self.source.stamps()) != (self._listed, self._source_stamps):
            with self.current():
                self._scan()

    def _open(self) -> None:
        with self.database.transaction():
            if not self.database.version:
                self.database.create_tables()
                self.database.put(earlier_rows(self.home, self.source, self.files))
                self.database.save_files(self.files.learnt)
            # They hold for the source, and need not be given at every start.
            coordinates = self.source.coordinates or self.database.note("coordinates")
        self.source = replace(self.source, coordinates=coordinates)
        self.files = ImageFiles(self.folder, {}, self.database.files())
        self.contents.catch_up(self.database)
        self.reading = Reading(None, {}, self.landmarks)
        self._scan(self._listed)
        if self.problem:
            raise DatasetError(self.problem)
        if not self.entries:
            raise DatasetError(f"there are no images in the folder {self.folder}")

    def _tell_of_other_work(self) -> None:
        """After a source file is renamed, or left off the command, its work would seem lost."""
        for other in filter(holds_work, sorted(self.folder.glob(f"*{STORE_NAME}"))):
            name = other.name.removesuffix(STORE_NAME).removesuffix(".")
            if not name:
                advice = f"run `lineament annotate {self.folder}`"
            elif (self.folder / name).exists():
                advice = f"run `lineament annotate {self.folder / name}`"
            else:
                advice = f"give {name} with --labels, or if it was renamed, stop this command "
                advice += f"and put that folder in place of {self.home}"
            _log.warning("This is a new study. To go on with the one in %s, %s.", other, advice)

    def _scan(self, listed: dict[str, Stamp] | None = None) -> None:
        before = {stamp: name for name, stamp in self.files.stamps.items()}
        self._listed = list_images(self.folder) if listed is None else listed
        self._source_stamps = self.source.stamps()
        records = self.contents.records
        self.files.stamps = dict(self._listed)
        matches = self.files.match(records)
        by_name = {name: records[key] for key, name in matches.items()}
        seen = self.database.note("columns")
        try:
            self.reading = self.source.read(self.files, self.landmarks, by_name, seen)
            self.problem = ""
        except LineamentError as error:
            self.problem = str(error)
        self._given = self._given or self.reading.landmarks
        entries = gather(self.folder, self.files.stamps, records, matches, self.reading.listings)
        self.entries = {key_of(e): e for e in sorted(entries, key=self._place_in_list)}
        self._keys_of_records = {e.record_id: k for k, e in self.entries.items() if e.record_id}
        keys = {entry.name: key for key, entry in self.entries.items() if entry.path}
        self._copies = {}
        for names in self.files.copies():
            self._copies |= dict.fromkeys(names, tuple(keys[name] for name in names))
        for name, stamp in self.files.stamps.items():
            if before.get(stamp, name) != name:
                self._renamed[key_of(Entry(before[stamp], self.folder))] = keys[name]
        self.lessons += 1
        self.scans += 1
        self.board.clear()
        self._post(self.entries)
        if not self.database.in_transaction:
            with self.database.transaction():
                self.database.save_files(self.files.learnt)
                self.database.save_note("columns", self.reading.seen or seen)
                if not self.problem:
                    self.database.save_note("coordinates", self.source.coordinates)
            self.files.learnt.clear()

    def _place_in_list(self, entry: Entry) -> tuple[bool, float]:
        """What is lost, then a source file's images in its order, and then the others."""
        listed = entry.listing.places[0] if entry.listing and self.source.file else float("inf")
        return entry.path is not None, listed

    def _catch_up(self) -> None:
        ids = self.landmarks.id_set
        changed = self.contents.catch_up(self.database)
        if LANDMARKS in changed:
            self.lessons += 1
        if not all(self._follow(key) for key in changed if key not in (LANDMARKS, SCALES)):
            self._scan()
        elif self.landmarks.id_set != ids:
            self._post(self.entries)
        elif SCALES in changed:
            self._post([key for key, entry in self.entries.items() if entry.source_changed])

    def _follow(self, record_id: str) -> bool:
        """Put a changed record in its entry. False if it is not plain which file has it now."""
        record = self.contents.records.get(record_id)
        entry = self.entry_of_record(record_id)
        if entry is None and record is not None:
            entry = self.entries.get(key_of(Entry(record.name, self.folder)))
        if entry is None or entry.path is None or entry.record_id not in (None, record_id):
            return entry is None and record is None
        listed_as = entry.listing.name if entry.listing else None
        if record is None:
            if listed_as not in (None, entry.name):
                return False
        elif record.listed_as != listed_as or not self.files.holds(entry.name, record.digest or ""):
            return False
        key = key_of(entry)
        self.entries[key] = replace(entry, record=record, record_id=record_id if record else None)
        if any(shape.accepted for shape in (*entry.shapes, *self.entries[key].shapes)):
            self.lessons += 1
        if record:
            self._keys_of_records[record_id] = key
        else:
            self._keys_of_records.pop(record_id, None)
        self._post(self._copies.get(entry.name, [key]))
        return True

    def _post(self, keys: Iterable[str]) -> None:
        ids = self.landmarks.id_set
        for key in keys:
            entry = self.entries[key]
            is_copy = entry.name in self._copies and self.original_of(entry) is not None
            self.board.post(key, entry, ids, self.scales, is_copy=is_copy)
