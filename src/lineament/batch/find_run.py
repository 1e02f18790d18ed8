"""One run of `find`: the landmarking itself, with its overlays and its counts."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lineament.batch.face_files import Details, FaceFiles
from lineament.batch.find_all import found_and_finished
from lineament.batch.overlays import Overlays, as_result
from lineament.batch.records import DECIMALS, csv_columns, samples_of
from lineament.batch.results import Line, Result, Task, result_of
from lineament.batch.summary import Summary
from lineament.core.parallel import in_order
from lineament.core.progress import Progress, silent
from lineament.datasets.dataset import Sample
from lineament.datasets.write import writer_for
from lineament.datasets.writer import Writer
from lineament.fitting.calibration import CONFIDENT
from lineament.images.read import page_count
from lineament.model.model import Model

_log = logging.getLogger("lineament")


@dataclass(kw_only=True)
class FindRun:
    model: Model
    options: dict[str, Any]
    scale: float | None = None
    covariance: bool = False
    measures: bool = False
    jobs: int | None
    client: Any = None
    progress: Progress
    overlays: Overlays | None = None
    face_files: FaceFiles | None = None
    summary: Summary = field(default_factory=Summary)
    _home: Path = field(default_factory=Path.cwd)

    def writer(self, format: str, path: Path | None, **settings: Any) -> Writer:
        scheme = self.model.scheme
        columns = csv_columns(
            scheme,
            long=format == "csv-long",
            has_scale=self.scale is not None,
            measures=self.measures,
        )
        return writer_for(
            format,
            scheme,
            path,
            name=path.stem if path else "found",
            columns=columns,
            decimals=DECIMALS,
            **settings,
        )

    def result(self, task: Task) -> Result:
        """On this machine, and uncounted."""
        (result,) = in_order(
            lambda one: result_of(self.model, self.options, one), [task], self.jobs
        )
        return result

    def samples(
        self, result: Result, pages: int = 1, files: Sequence[Details] = ()
    ) -> list[Sample]:
        return samples_of(
            result,
            scale=self.scale,
            covariance=self.covariance,
            measures=self.measures,
            pages=pages,
            files=files,
        )

    def text(self, writer: Writer, result: Result, pages: int, files: Sequence[Details]) -> str:
        """A file in the working folder names an image as it was given, with forward slashes."""
        samples = self.samples(result, pages, files)
        image = writer.image_of(samples[0])
        if writer.home == self._home:
            given = str(result.image)
            name = given if writer.path is None else given.replace(os.sep, "/")
            return writer.text(writer.held_name(name, image), samples)
        return writer.text(writer.name(image), samples)

    def texts(
        self, tasks: Iterable[Task], total: int | None, writer: Writer
    ) -> Generator[str, None, None]:
        """Each image's record, in order."""

        def finish(task: Task, result: Result) -> Line:
            if self.overlays and task.overlay:
                result = self.overlays.drawn(result, task.overlay)
            files: list[Details] = []
            if self.face_files and task.stem is not None:
                result, files = self.face_files.saved(result, task.stem)
            pages = 1 if result.error else page_count(task.image)
            return Line(
                image=str(result.image),
                text=self.text(writer, result, pages, files),
                error=result.error,
                objects=len(result.faces),
                doubtful=sum(fit.confidence < CONFIDENT for fit in result.faces),
                pages=pages,
            )

        lines = found_and_finished(
            iter(tasks),
            self.model,
            self.options,
            finish,
            self.jobs,
            self.client,
            may_fork=not (self.overlays or self.face_files),  # They write in a ledger.
        )
        progress = silent if total in (0, 1) else self.progress
        with closing(lines):
            for line in progress(lines, "Finding", total):
                yield line.counted(self.summary)

    def task(self, image: str) -> Task:
        return Task(
            image,
            overlay=self.overlays.path_for(image) if self.overlays else None,
            stem=self.face_files.stem_for(image) if self.face_files else None,
        )

    def finish_face_files(self, lacking: Iterator[Task]) -> None:
        """Makes the files that images of an earlier run lack, and counts those of other runs."""
        if (face_files := self.face_files) is None:
            return

        def save(task: Task, result: Result) -> Result:
            return face_files.saved(result, task.stem or "", only_lacking=True)[0]

        for result in found_and_finished(
            lacking, self.model, self.options, save, self.jobs, self.client
        ):
            if result.error:
                _log.warning("No files for its faces: %s.", result.error)
        face_files.count_earlier()

    def draw_saved(self, images: Iterable[list[Sample]]) -> None:
        """Overlays of samples as they were saved, so with any corrections."""
        if (overlays := self.overlays) is None:
            return
        work = (
            (as_result(samples, self.model.scheme), overlays.path_for(samples[0].name))
            for samples in images
        )
        for result in in_order(lambda one: overlays.drawn(*one), work, self.jobs):
            if result.error:
                _log.warning("No overlay: %s.", result.error)
