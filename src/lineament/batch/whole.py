"""Outputs that are written at the end, whole: one file, or a folder with a file a shape."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineament.batch.earlier import Maker, Origins, Recorded
from lineament.batch.inputs import Places
from lineament.batch.ledger import Entry, Ledger, fingerprint
from lineament.batch.outputs import refuse_to_resume, require_recipe, write_pieces
from lineament.batch.summary import Summary, tally
from lineament.core.errors import DatasetError, LineamentError
from lineament.core.files import real, remove_leftovers, writing
from lineament.core.parallel import in_order
from lineament.datasets.dataset import Sample
from lineament.datasets.formats.shape_files import ShapeFileWriter
from lineament.datasets.read import stream_samples
from lineament.datasets.registry import FORMATS
from lineament.datasets.spool import Spool
from lineament.datasets.writer import Writer

# Threads. A file must reach the disk before the ledger vouches for it, which rules out
# `replace_each`; and the disk serves many in the time of one.
_WRITERS = 8


class WholeFile:
    """`recorded` has the images that it held when it was taken up, once for each sample."""

    def __init__(self, path: Path, format: str, ledger: Ledger, maker: Maker) -> None:
        self.path = path
        self.recorded = Recorded()
        self.is_taken_up = False
        self._format = format
        self._ledger = ledger
        self._maker = maker
        self.origins = Origins(ledger.folder, is_new=True)
        self._place = Places()

    @property
    def journal(self) -> Path:
        """Where results gather until the end."""
        return self._ledger.folder / f".{real(self.path).name}.unfinished.jsonl"

    @property
    def state(self) -> str | None:
        """It changes when a file that a fresh run was to replace does."""
        return fingerprint(self.path)

    def take_up(self) -> None:
        if self.path.exists() and self.path.stat().st_size:
            origins = self._maker.vouch_for(self.path, self._format, self._ledger)
            self.recorded = Recorded(origins.place(sample.name) for sample in self._read())
            self.origins = origins
            self.is_taken_up = True

    def samples(self) -> Iterator[Sample]:
        """Those that were taken up."""
        return map(self.origins.placed, self._read() if self.is_taken_up else ())

    def require_free(self, writer: Writer, image: str) -> None:
        """Refuses, before the work, an image whose result would replace a user's work."""

    def lacks(self, record: list[Sample]) -> bool:
        """Of a record in the journal, which a run may have been killed too late to delete."""
        return not (self.recorded and self.recorded.take(self._place(record[0].name), len(record)))

    def write(self, writer: Writer, samples: Iterable[Sample], summary: Summary) -> None:
        for path, pieces in writer.files(samples):
            write_pieces(path, pieces)
        self.enter()

    def enter(self) -> None:
        entry = Entry(real(self.path).name, self._maker.recipe, notes=self.origins.notes)
        self._ledger.finish(entry)

    def _read(self) -> Iterator[Sample]:
        try:
            yield from stream_samples(real(self.path), self._maker.scheme, self._format)
        except DatasetError as error:
            refuse_to_resume(self.path, error)


class ShapeFolder(WholeFile):
    """Each shape file has its own entry. Only one that is still as it was written is replaced."""

    @property
    def journal(self) -> Path:
        folder = self._ledger.folder
        beside = folder.parent / f".{folder.name}.unfinished.jsonl"  # Where 0.3.0 left it.
        return beside if beside.exists() else folder / f".{self._format}.unfinished.jsonl"

    @property
    def state(self) -> str | None:
        return "a folder"

    def take_up(self) -> None:
        for entry in self._ledger.made_otherwise(self._maker.recipe, self._ending):
            require_recipe(entry, self._maker.recipe, self.path)
        own = self._ledger.named(self._own_name)
        origins = Origins(self._ledger.folder, own)
        if own is None or origins.has_moved:
            self._maker.require_own_points(self.path, self._format, origins, is_known=bool(own))
        self.recorded = Recorded(origins.place(sample.name) for sample in self._read())
        self.origins = origins
        self.is_taken_up = True

    def require_free(self, writer: Writer, image: str) -> None:
        assert isinstance(writer, ShapeFileWriter)
        own = [self.path / entry.name for entry in self._ledger.made_from(self._place(image))]
        for file in (writer.shape_file(image), *own):
            self._require_replaceable(file)

    def lacks(self, record: list[Sample]) -> bool:
        """Shapes that a killed run had begun to write are written again, unless corrected."""
        place = self._place(record[0].name)
        if place not in self.recorded:
            return True
        files = [self.path / entry.name for entry in self._ledger.made_from(place)]
        return bool(files) and all(map(self._is_replaceable, files))

    def write(self, writer: Writer, samples: Iterable[Sample], summary: Summary) -> None:
        assert isinstance(writer, ShapeFileWriter)
        self.enter()
        deque(in_order(self._write_shapes, self._shape_files(writer, samples), _WRITERS), 0)
        for entry in self._ledger.made_otherwise(self._maker.recipe, writer.format.ending):
            tally(summary, "earlier", self.path / entry.name)

    def enter(self) -> None:
        self._ledger.put(Entry(self._own_name, self._maker.recipe, notes=self.origins.notes))

    @property
    def _ending(self) -> str:
        return FORMATS[self._format].ending

    @property
    def _own_name(self) -> str:
        """Of the entry that says where the folder has lain."""
        return f".{self._format}-folder"

    def _shape_files(
        self, writer: ShapeFileWriter, samples: Iterable[Sample]
    ) -> Iterator[tuple[Entry, str]]:
        """Each one's entry and text, once the way is clear. The other files are written here."""
        seen = Spool()  # Images and folders.

        def cleared() -> Iterator[Sample]:
            for sample in samples:
                if (present := self._place(sample.name)) not in seen:
                    seen.add(present)
                    self._remove_shapes_of(present)
                yield sample

        for file, pieces in writer.files(cleared()):
            if str(file.parent) not in seen:
                seen.add(str(file.parent))
                remove_leftovers(file.parent)
            if writer.is_shape_file(file):
                self._require_replaceable(file)
                image = self._place(writer.image_written)
                yield Entry(self._name_of(file), self._maker.recipe, image), "".join(pieces)
            else:
                write_pieces(file, pieces)

    def _write_shapes(self, shape_file: tuple[Entry, str]) -> None:
        entry, text = shape_file
        self._ledger.put(entry)
        write_pieces(self.path / entry.name, [text])
        self._ledger.finish(entry)

    def _remove_shapes_of(self, place: str) -> None:
        """An image may now have fewer, and the rest must not pass for this run's."""
        for entry in self._ledger.made_from(place):
            if entry.name.endswith(self._ending):
                self._require_replaceable(file := self.path / entry.name)
                with writing(file):
                    file.unlink(missing_ok=True)
                self._ledger.forget(entry.name)

    def _name_of(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()

    def _is_replaceable(self, file: Path) -> bool:
        if file.suffix != self._ending or not os.path.lexists(file):
            return True
        entry = self._ledger.named(self._name_of(file))
        return entry is not None and (entry.fingerprint is None or self._ledger.is_intact(entry))

    def _require_replaceable(self, file: Path) -> None:
        if not self._is_replaceable(file):
            raise LineamentError(
                f"refusing to write over the input {file}: it may be a user's labels or "
                "corrections. Give another folder, or --resume to keep it"
            )
