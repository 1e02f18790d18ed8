"""The two jobs of `find`, step by step: landmarking images, and filling in a landmark file."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from lineament.batch.earlier import Maker, Origins, Recorded
from lineament.batch.face_files import FaceFiles, FaceFolder
from lineament.batch.fill_in import by_place, filled, lacking, task_for
from lineament.batch.find_output import Gathered, growing_file, held_ledger, is_shape_folder
from lineament.batch.find_run import FindRun
from lineament.batch.growing import GROWING
from lineament.batch.inputs import Places, images_among
from lineament.batch.ledger import Ledger
from lineament.batch.outputs import redirection_of, write_pieces
from lineament.batch.overlays import Overlays, Style
from lineament.batch.recipe import as_saved, recipe_of
from lineament.batch.results import Task
from lineament.batch.summary import tally
from lineament.core.errors import LineamentError
from lineament.core.files import common_folder, protect, real
from lineament.core.listing import suffix_of
from lineament.core.progress import silent
from lineament.datasets.alignment import check_alignment
from lineament.datasets.dataset import Dataset, Sample
from lineament.datasets.read import read_dataset, stream_samples
from lineament.datasets.registry import FORMATS
from lineament.datasets.spool import Spool
from lineament.datasets.write import sources_of, with_scale, writer_of
from lineament.datasets.writer import Writer, by_image
from lineament.images.read import stored_layout
from lineament.images.video_file import VIDEO_SUFFIXES

_LISTED_AT_ONCE = 256
_log = logging.getLogger("lineament")


@dataclass(frozen=True, kw_only=True)
class Destination:
    """A `file` or folder; or else a `stream`, where None is stdout.

    `settings` are those of the recipe that `find` does not have.
    """

    file: Path | None
    stream: Path | None = None
    format: str
    draw: Path | None = None
    style: Style = field(default_factory=dict)
    faces: FaceFolder | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    resume: bool
    model_file: Path | None

    @property
    def is_folder(self) -> bool:
        return self.file is not None and is_shape_folder(self.file, self.format)

    def protect(self, inputs: Iterable[Any]) -> None:
        if self.file is not None and not self.is_folder:
            protect(chain([self.model_file], map(Path, inputs)), [self.file])


def find_in_images(
    run: FindRun, given: Iterable[Any], destination: Destination, stack: ExitStack
) -> None:
    images = images_among(given, run.summary)
    if destination.faces is not None:
        images = destination.faces.without_its_own(images, run.summary)
    redirection = None if destination.file else redirection_of(destination.stream)
    if redirection:  # Relative names would be read as from that file's folder.
        images = map(os.path.abspath, images)
    is_growing = destination.format in GROWING
    is_plain = destination.file is None and destination.format == "jsonl" and run.progress is silent
    inputs = _Inputs(images)
    has_folders = bool(destination.draw or destination.faces)
    if has_folders or not is_growing or not (is_plain or isinstance(given, Iterator)):
        inputs.list_all()
    destination.protect(inputs.listed())
    if not destination.resume and run.client is None:  # Workers may see files that we cannot.
        _spare(destination.file, inputs)
    if destination.file is None and is_growing and not has_folders:
        _stream(run, inputs, destination)
        return
    maker = _maker(run, destination, stack, Task)
    if not is_growing:
        _gather(run, inputs, destination, maker, redirection, stack)
    elif destination.file is not None:
        ledger = held_ledger(destination.file, stack)
        file = growing_file(
            run, destination.file, destination.format, ledger, maker, resume=destination.resume
        )
        file.writer.check(inputs.listed())
        tasks = inputs.tasks(run, file.recorded.take if file.recorded else None, destination.file)
        with closing(run.texts(tasks, inputs.total, file.writer)) as texts:
            file.write(texts)
        _draw_kept(run, inputs, destination, file.origins)
    else:
        _stream(run, inputs, destination)
    run.finish_face_files(inputs.unsaved.values())


def _spare(output: Path | None, inputs: "_Inputs") -> None:
    """A mistyped folder, or a video, must not replace earlier results with an error alone."""
    first = next(inputs.listed(), None)
    if first is None or output is None or not os.path.isfile(output):  # noqa: PTH113
        return
    for name in inputs.listed():  # None is opened, since a pipe can be read only once.
        if os.path.exists(name) and suffix_of(name) not in VIDEO_SUFFIXES:  # noqa: PTH110
            return
    try:
        stored_layout(first)
    except LineamentError as error:
        raise type(error)(f"{error}. {output} is left as it was") from None


def _stream(run: FindRun, inputs: "_Inputs", destination: Destination) -> None:
    writer = run.writer(destination.format, None)
    writer.check(inputs.listed())
    with closing(run.texts(inputs.tasks(run), inputs.total, writer)) as texts:
        first = next(texts, "")  # A bad option is reported before anything is printed.
        write_pieces(destination.stream, chain([writer.header() + first], texts))


def _gather(
    run: FindRun,
    inputs: "_Inputs",
    destination: Destination,
    maker: Maker,
    redirection: Path | None,
    stack: ExitStack,
) -> None:
    gathered = Gathered(
        run, destination.file, destination.format, maker, stack, resume=destination.resume
    )
    whole = gathered.whole
    journal = gathered.journal
    in_whole = whole.recorded if whole else Recorded()
    settings = {
        "keep_absolute": redirection is not None,
        "adding": destination.is_folder or (whole is not None and whole.is_taken_up),
        "root": _root(inputs, destination),
    }
    path = destination.file or redirection
    checker = run.writer(destination.format, path, **settings)
    place = Places()
    for image in inputs.listed():
        if not (in_whole and place(image) in in_whole):
            checker.check([image])
            if whole is not None:
                whole.require_free(checker, image)

    def is_done(place: str) -> bool:
        return journal.recorded.take(place) or place in in_whole

    written = journal.path if journal.recorded else destination.file
    tasks = inputs.tasks(run, is_done if journal.recorded or in_whole else None, written)
    with closing(run.texts(tasks, inputs.total, journal.writer)) as texts:
        journal.write(texts)
    records = gathered.records() if whole is None else filter(whole.lacks, gathered.records())
    writer = run.writer(destination.format, path, **settings)
    records = (record for record in records if _can_be_placed(record[0], writer, run))
    gathered.finish(writer, chain.from_iterable(records), destination.stream)
    if whole is not None:
        _draw_kept(run, inputs, destination, whole.origins)


def _can_be_placed(sample: Sample, writer: Writer, run: FindRun) -> bool:
    """A format that counts from the foot or the centre needs the image, which may now be gone."""
    if writer.coordinates.axes != "y-down" and not os.path.exists(sample.name):  # noqa: PTH110
        _log.warning("%s is gone, and is left out of the output.", sample.name)
        tally(run.summary, "passed_over", sample.name)
        return False
    return True


def fill_in_file(
    run: FindRun, path: Path, coordinates: str | None, destination: Destination, stack: ExitStack
) -> None:
    dataset = read_dataset(path, run.model.scheme, coordinates=coordinates)
    check_alignment(dataset)
    dataset = with_scale(dataset, run.scale)
    destination.protect(sources_of(dataset))
    wanted = by_place(dataset)
    place = Places()

    def task_of(image: str) -> Task:
        unlabelled = [sample for sample in wanted.get(place(image), []) if not sample.labelled]
        return task_for(unlabelled) if unlabelled else Task(image)

    maker = replace(_maker(run, destination, stack, task_of), has_own_scales=True)
    gathered = Gathered(
        run, destination.file, destination.format, maker, stack, resume=destination.resume
    )
    gathered.start_again_unless(boxes=_digest_of_boxes(dataset))
    whole = gathered.whole
    kept = list(whole.samples()) if whole else []
    added = list(lacking(dataset, kept, FORMATS[destination.format]))
    dataset = dataset.with_samples(added if destination.is_folder else [*kept, *added])
    target = destination.file or redirection_of(destination.stream)

    def writer_for(samples: Dataset) -> Writer:
        return replace(writer_of(samples, target, destination.format), adding=destination.is_folder)

    checker = writer_for(dataset)
    checker.check(dataset)
    if whole is not None:
        for sample in added:
            whole.require_free(checker, sample.name)
    groups = by_place(dataset)
    waiting = by_place(sample for sample in added if not sample.labelled)
    tasks = [task_for(groups[image]) for image in waiting if image not in gathered.journal.recorded]
    tally(run.summary, "kept", path, len(by_place(kept).keys() - waiting.keys()))
    tally(run.summary, "kept", path, len(waiting) - len(tasks))
    with closing(run.texts(tasks, len(tasks), gathered.journal.writer)) as texts:
        gathered.journal.write(texts)
    changes: dict[Sample, list[Sample]] = {}
    for record in gathered.records():
        if (image := place(record[0].name)) in waiting:
            changes |= filled(groups[image], [sample for sample in record if sample.labelled])
    dataset = dataset.with_samples(new for old in dataset for new in changes.get(old, [old]))
    gathered.finish(writer_for(dataset), dataset if added or not kept else (), destination.stream)
    run.draw_saved(by_place([*kept, *dataset] if destination.is_folder else dataset).values())


class _Inputs:
    """A run's images. Once listed, on disk, they can be gone through again and again."""

    def __init__(self, images: Iterator[str]) -> None:
        self._images = images
        self._list: Spool | None = None
        self.total: int | None = None
        self.undrawn = Spool()
        self.unsaved = Spool()

    def list_all(self) -> None:
        self._list = Spool()
        self.total = 0
        while names := list(islice(self._images, _LISTED_AT_ONCE)):
            self._list.append(names)
            self.total += len(names)

    def listed(self) -> Iterator[str]:
        """Nothing, if they are taken as they come."""
        return chain.from_iterable(self._list.values() if self._list else ())

    def tasks(
        self, run: FindRun, is_done: Callable[[str], bool] | None = None, output: Path | None = None
    ) -> Iterator[Task]:
        """For those that are not in `output` yet."""
        images = self.listed() if self._list else self._images
        if is_done is not None and output is not None:
            images = self._lacking(images, run, is_done, output.stat().st_mtime)
            if self._list is not None:
                self._images = images
                self.list_all()
                images = self.listed()
        return map(run.task, images)

    def _lacking(
        self, images: Iterator[str], run: FindRun, is_done: Callable[[str], bool], written: float
    ) -> Iterator[str]:
        place = Places()
        for image in images:
            if not is_done(place(image)):
                yield image
                continue
            tally(run.summary, "kept", image)
            with suppress(OSError, ValueError):
                tally(run.summary, "changed", image, int(Path(image).stat().st_mtime > written))
            if run.overlays and not run.overlays.has(image):
                self.undrawn.add(place(image))
            if run.face_files and not run.face_files.has(image):
                # Its name is settled now, before a new image of the same name can take it.
                self.unsaved.append(Task(image, stem=run.face_files.stem_for(image)))


def _maker(
    run: FindRun, destination: Destination, stack: ExitStack, task_of: Callable[[str], Task]
) -> Maker:
    """Also opens the folders of overlays and faces' files, whose entries have the same recipe."""
    recipe = recipe_of(
        run.model,
        run.model.find,
        command="find",
        format=destination.format,
        scale=run.scale,
        covariance=run.covariance and destination.format == "jsonl",
        measures=run.measures,
        **run.options,
    )
    recipe |= as_saved(destination.settings)
    if destination.draw is not None:
        ledger = stack.enter_context(Ledger.opened(destination.draw))
        run.overlays = Overlays(destination.draw, ledger, recipe, destination.style)
    if destination.faces is not None:
        ledger = stack.enter_context(Ledger.opened(destination.faces.path))
        run.face_files = FaceFiles(destination.faces, ledger, recipe, run.summary)
    return Maker(recipe, run.model.scheme, lambda image: run.result(task_of(image)))


def _root(inputs: _Inputs, destination: Destination) -> Path | None:
    """The folder of images that a folder of shapes mirrors. In its own, they lie side by side."""
    if destination.file is None or not destination.is_folder:
        return None
    root = None
    for folder, _ in groupby(map(os.path.dirname, inputs.listed())):
        root = common_folder([root or real(folder), real(folder)]) or root
    output = real(destination.file)
    return output if root is not None and root.is_relative_to(output) else root


def _draw_kept(run: FindRun, inputs: _Inputs, destination: Destination, origins: Origins) -> None:
    """The overlays that the images of an earlier run lack."""
    if run.overlays is None or destination.file is None or not run.summary.kept:
        return
    saved = stream_samples(real(destination.file), run.model.scheme, destination.format)
    readable = (sample for sample in saved if "error" not in sample.extras)
    undrawn = (sample for sample in readable if origins.place(sample.name) in inputs.undrawn)
    run.draw_saved(by_image(map(origins.placed, undrawn)))


def _digest_of_boxes(dataset: Dataset) -> str:
    """A journal's fits are matched to boxes by order, so they hold only for the same boxes."""
    boxes = [(Path(s.name).name, s.box) for s in dataset if s.box and not s.labelled]
    return hashlib.sha256(ascii(boxes).encode()).hexdigest()[:16]
