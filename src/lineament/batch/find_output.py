"""The output of one run of `find`, held from before the first image until it is whole.

JSON lines and CSV grow in place. The other formats gather in a hidden journal of JSON lines, and
are written from it at the end. Stdout and pipes have no history, and so no lock and no ledger.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from lineament.batch.earlier import Maker
from lineament.batch.find_run import FindRun
from lineament.batch.growing import GrowingFile
from lineament.batch.ledger import Ledger
from lineament.batch.outputs import CannotResumeError, claimed, require_fitting_name, write_pieces
from lineament.batch.records import scale_for
from lineament.batch.results import Task
from lineament.batch.whole import ShapeFolder, WholeFile
from lineament.core.files import writing
from lineament.datasets.dataset import Sample
from lineament.datasets.formats.json_lines import records_in
from lineament.datasets.labels import NO_POINTS
from lineament.datasets.registry import FORMATS
from lineament.datasets.writer import Writer


def is_shape_folder(path: Path, format: str) -> bool:
    record = FORMATS[format]
    return record.file_a_shape and (path.is_dir() or path.suffix.lower() != record.ending)


def held_ledger(path: Path, stack: ExitStack) -> Ledger:
    """Claims the file `path` for this run, and gives the ledger of its folder."""
    require_fitting_name(path)
    file = stack.enter_context(claimed(path))
    return stack.enter_context(Ledger.opened(file.parent))


def growing_file(
    run: FindRun, path: Path, format: str, ledger: Ledger, maker: Maker, *, resume: bool
) -> GrowingFile:
    file = GrowingFile(path, run.writer(format, path, keep_absolute=True), ledger, maker)
    if resume:

        def redo(image: str, name: str) -> str:
            return file.writer.text(name, run.samples(run.result(Task(image))))

        file.take_up(redo, run.summary)
    return file


class Gathered:
    """A journal, and the `whole` output that is written from it. That is None for a stream."""

    def __init__(
        self,
        run: FindRun,
        path: Path | None,
        format: str,
        maker: Maker,
        stack: ExitStack,
        *,
        resume: bool,
    ) -> None:
        self._run = run
        self.whole: WholeFile | None = None
        if path is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            ledger = stack.enter_context(Ledger.opened(folder))
            journal = folder / "found.jsonl"
        else:
            if is_shape_folder(path, format):
                stack.enter_context(claimed(path / f".{format}"))
                ledger = stack.enter_context(Ledger.opened(path))
                self.whole = ShapeFolder(path, format, ledger, maker)
            else:
                ledger = held_ledger(path, stack)
                self.whole = WholeFile(path, format, ledger, maker)
            journal = self.whole.journal
            if journal.parent != ledger.folder:
                ledger = stack.enter_context(Ledger.opened(journal.parent))
        self._ledger = ledger
        self._maker = replace(maker, has_own_scales=True)
        self.journal = growing_file(run, journal, "jsonl", ledger, self._maker, resume=resume)
        if self.whole is None:
            self.journal.writer = run.writer("jsonl", None)  # It names images as they were given.
        else:
            self._take_up(self.whole, resume)

    def _take_up(self, whole: WholeFile, resume: bool) -> None:
        """A finished output is kept, unless it is another recipe's that was being replaced."""
        if not resume:
            self.journal.notes = {"replaces": whole.state}
            return
        try:
            whole.take_up()
        except CannotResumeError:
            if self.journal.notes.get("replaces", "nothing") != whole.state:
                raise

    def start_again_unless(self, **notes: str) -> None:
        """Keeps what the journal has only if it was gathered with the same notes."""
        old = self.journal
        if any(old.notes.get(key) != value for key, value in notes.items()):
            self.journal = GrowingFile(old.path, old.writer, self._ledger, self._maker)
        self.journal.notes = old.notes | notes

    def records(self) -> Iterator[list[Sample]]:
        """Each image's samples in the journal, but for those that could not be read."""
        for number, record, samples in records_in(self.journal.path):
            if "error" not in record:
                name = record["image"]
                image = Path(self.journal.origins.image(name) if self.whole else name)
                yield [
                    replace(
                        sample,
                        image=image,
                        scale=scale_for(image, self._run.scale),
                        extras={**sample.extras, "record": number},
                    )
                    for sample in samples or [Sample(image, NO_POINTS)]
                ]

    def finish(self, writer: Writer, samples: Iterable[Sample], stream: Path | None) -> None:
        if self.whole is None:
            write_pieces(stream, chain.from_iterable(pieces for _, pieces in writer.files(samples)))
            return
        samples = iter(samples)
        first = next(samples, None)
        if first is None and self.whole.is_taken_up:
            self.whole.enter()
        else:
            samples = chain([] if first is None else [first], samples)
            self.whole.write(writer, samples, self._run.summary)
        with writing(self.journal.path):
            self.journal.path.unlink()
        self._ledger.forget(self.journal.path.name)
