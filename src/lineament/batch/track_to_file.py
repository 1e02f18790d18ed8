"""`track_to_file`: from videos to files of results and overlays."""

import csv
import inspect
import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lineament.batch.find_all import require_jobs
from lineament.batch.inputs import videos_among
from lineament.batch.outputs import Write, claimed, text_writer
from lineament.batch.overlays import Style, style_of
from lineament.batch.read_ahead import read_ahead
from lineament.batch.recipe import recipe_of, reproduces
from lineament.batch.summary import Summary, tally
from lineament.batch.track_deeplabcut import DeepLabCutRows
from lineament.batch.track_plan import Planned, Planner, Source, Target
from lineament.batch.track_rows import BoxRows, FitRows, Rows
from lineament.core.errors import ImageError, LineamentError
from lineament.core.files import is_stream, protect, real
from lineament.core.parallel import core_count, in_order
from lineament.core.progress import Progress, silent
from lineament.datasets.formats.json_lines import MALFORMED
from lineament.fitting.calibration import CONFIDENT
from lineament.images.read import images_in
from lineament.images.video import Video, VideoFrame, video_writer
from lineament.model.choice import ModelChoice, chosen, file_of
from lineament.model.drawing import draw as drawn
from lineament.model.fit import Fit
from lineament.model.model import DEFAULT_MODEL
from lineament.tracking.box_tracker import BoxTracker
from lineament.tracking.tracker import Tracker

_FORMATS = ("jsonl", "csv", "dlc")
_ROWS_COMPARED = 30
_FRONTAL_TOLERANCE = 0.001  # Of the distance between the outer eye corners.
_MOMENT = 1e-4  # seconds
_log = logging.getLogger("lineament")
VideoChoice = str | os.PathLike[str] | int


def track_to_file(
    videos: VideoChoice | Iterable[VideoChoice],
    output: str | os.PathLike[str] | None,
    model: ModelChoice = DEFAULT_MODEL,
    *,
    format: str | None = None,
    draw: str | os.PathLike[str] | None = None,
    show: str | Iterable[str] = (),
    resume: bool = False,
    start: float = 0.0,
    end: float = math.inf,
    fps: float = 30.0,
    remove_pose: bool = False,
    covariance: bool = False,
    boxes: bool = False,
    strategy: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Track the objects in videos, and save a row for every frame, as `lineament track` does.

    A video's files appear only once they are whole. The frames of a damaged video that can be read
    are kept, and the fault is logged and counted.

    Parameters
    ----------
    videos : path or int, or an iterable of those
        Video files, folders of them, folders of frames, or cameras' numbers.
    output : path or None
        A file for one video, or a folder that gets a file for each. None is standard output.
    model : Model, str or path, optional
        A model, a bundled model's name or a model file.
    format : {"jsonl", "csv", "dlc"}, optional
        By default, CSV if the name of `output` ends in .csv, and otherwise JSON lines.
        "dlc" is DeepLabCut's CSV, which holds one object, or else `max_faces` of them.
    draw : path, optional
        Save an overlay, with the sound, as this video or in this folder.
    show : iterable of {"mesh", "eyes"}, optional
        What overlays have besides the points: see `draw`.
    resume : bool, optional
        Keep the results that are there, and track only the videos that have none.
    start, end, fps : float, optional
        As for `Video`.
    remove_pose : bool, optional
        Give the points as if seen from the front.
    covariance : bool, optional
        Add each point's covariance to JSON lines or CSV, and its ellipse to overlays.
    boxes : bool, optional
        Follow faces' boxes alone, with a `BoxTracker`.
    strategy : str, optional
        For a Bayesian ASM, one of its `strategies`.
    jobs : int, optional
        How many videos to track at once. By default, one for each core. With more than there are
        videos, each is decoded on a thread of its own.
    progress : callable, optional
        Is given an iterable, a label and a total, and yields the same items.
    **options
        As for `Tracker`, or `BoxTracker`.

    Returns
    -------
    Summary
        What was done, passed over, damaged or doubtful.

    Raises
    ------
    LineamentError
        If an output would replace an input, another run is writing it, or `resume` would mix the
        results of different models or options.

    Examples
    --------
    >>> lineament.track_to_file("talk.mp4", "results", format="csv").processed
    1
    >>> lineament.track_to_file("talk.mp4", "results", format="csv", resume=True).kept
    1
    """
    require_jobs(jobs)
    if resume and (output is None or is_stream(Path(output))):
        raise LineamentError("resuming needs an output, where the finished videos' results are")
    if format is None:
        format = "csv" if output is not None and Path(output).suffix.lower() == ".csv" else "jsonl"
    if (format := format.lower()) not in _FORMATS:
        raise LineamentError(f"unknown format {format!r}: choose from {', '.join(_FORMATS)}")
    loaded = chosen(model).with_strategy(strategy)
    style = style_of(show, loaded, ellipses=covariance, is_drawn=draw is not None)
    rows: Rows[Any] = FitRows(format, loaded, remove_pose, covariance)
    if boxes:
        if remove_pose or any(style.values()) or format == "dlc":
            raise LineamentError(
                "boxes have no points, so no remove_pose, covariance, show or dlc format"
            )
        rows = BoxRows(format)
    elif format == "dlc":
        if covariance and draw is None:
            raise LineamentError("the dlc format has no place for covariance")
        if options.get("max_faces") is None:
            options["max_faces"] = 1
        rows = DeepLabCutRows(format, loaded, remove_pose, options["max_faces"])
    kind = BoxTracker if boxes else Tracker
    if unknown := options.keys() - inspect.signature(kind).parameters.keys():
        tracked = "boxes" if boxes else "points"
        raise LineamentError(f"{min(unknown)} is no option for tracking {tracked}")
    needs_colour = loaded.sees_colour or callable(options.get("detector"))
    run = _Run(
        rows=rows,
        new_tracker=partial(kind, loaded, **options),
        clip=Video("", start, end, fps, grey=not needs_colour),
        style=style,
        remove_pose=remove_pose,
        seeks_faces=loaded.scheme.is_face,
    )
    run.new_tracker()  # It checks the options before anything is written.
    single = isinstance(videos, str | os.PathLike | int)
    given: Any = [videos] if single else videos
    sources = videos_among(given, run.summary)
    if format == "dlc" and len(sources) > 1 and (output is None or is_stream(Path(output))):
        raise LineamentError("the dlc format holds one video: give a folder for several")
    files = [Path(name) for name in (output, draw) if name is not None and not Path(name).is_dir()]
    protect([file_of(model), *_files_of(sources)], files)
    if len(files) == 2 and files[0].suffix and real(files[0]) == real(files[1]):
        raise LineamentError("the results and the overlay cannot be one file")
    with ExitStack() as stack:
        recipe = {}
        if output is not None or draw is not None:
            recipe = recipe_of(
                loaded,
                kind,
                command="track",
                format=format,
                start=start,
                end=end,
                fps=fps,
                remove_pose=remove_pose,
                covariance=covariance,
                boxes=boxes,
                **options,
            )
        planner = Planner(rows, recipe, style, resume, run.made_this_way, run.summary, stack)
        work = planner.plan(sources, output, draw)
        run = replace(run, has_spare_core=len(work) < (jobs or core_count()))
        run.track_all(work, jobs, progress)
    return run.summary


def _is_on_disk(source: str | Path | int) -> bool:
    return not (isinstance(source, int) or is_stream(Path(source)))


def _files_of(sources: list[Source]) -> Iterator[Path]:
    for source in sources:
        if isinstance(source, str):
            yield Path(source)
            yield from images_in(Path(source))


@dataclass(frozen=True, kw_only=True)
class _Run:
    """`clip` has the times and frame rate of every video, and says whether grey will do."""

    rows: Rows[Any]
    new_tracker: Callable[[], Tracker | BoxTracker]
    clip: Video
    style: Style
    remove_pose: bool
    seeks_faces: bool
    has_spare_core: bool = False
    summary: Summary = field(default_factory=lambda: Summary("video"))
    stop: threading.Event = field(default_factory=threading.Event)

    def track_all(self, work: list[Planned], jobs: int | None, progress: Progress) -> None:
        first = work[0].results if work else None
        if first is not None and first.ledger is None:
            with text_writer(first.path) as write:
                write(self.rows.header())
                for planned in work:
                    self._track(planned, progress, write)
        elif len(work) == 1:
            deque(in_order(lambda planned: self._track(planned, progress), work, jobs), 0)
        else:
            done = in_order(
                lambda planned: self._track(planned, silent), work, jobs, stop=self.stop
            )
            with closing(done):
                deque(progress(done, "Tracking videos", len(work)), 0)

    def _track(self, planned: Planned, progress: Progress, stream: Write | None = None) -> None:
        grey = self.clip.grey and planned.overlay is None
        video = replace(self.clip, source=planned.source, grey=grey)
        notes: dict[str, Any] = {}
        try:
            frames = iter(video)
            if (first := next(frames, None)) is None:
                raise ImageError(
                    f"{video.source} has no frames from {video.start:g} to {video.end:g} s"
                )
            with ExitStack() as stack:
                # The results are put in place first, so an overlay's fault cannot lose them.
                write = stream
                if planned.results and stream is None:
                    stack.enter_context(_recorded(planned.results, notes))
                film = None
                if planned.overlay and planned.overlay.path:
                    stack.enter_context(_recorded(planned.overlay, notes))
                    film = stack.enter_context(video_writer(planned.overlay.path, sound_from=video))
                if planned.results and stream is None:
                    write = stack.enter_context(text_writer(planned.results.path))
                    write(self.rows.header())
                # A camera or a pipe may never give the frame for which closing would wait.
                if self.has_spare_core and _is_on_disk(video.source):
                    frames = stack.enter_context(closing(read_ahead(frames)))
                shown = progress(chain([first], frames), "Tracking", video.length)
                self._follow(video, shown, write, film)
                notes["damaged"] = bool(video.fault)
        except ImageError as error:
            _log.error("%s%s", error, _left_in_place(planned))
            tally(self.summary, "failed", video.source)
        else:
            if video.fault:
                _log.error("%s. The frames that could be read are kept.", video.fault)
                tally(self.summary, "failed", video.source)
        if planned.results:
            tally(self.summary, "processed", video.source)

    def _follow(
        self, video: Video, frames: Iterable[VideoFrame], write: Write | None, film: Any
    ) -> None:
        tracker = self.new_tracker()
        rows = self.rows.for_a_video()
        name = str(video.source)
        found_any = False
        try:
            for frame in frames:
                if self.stop.is_set():
                    raise KeyboardInterrupt
                fits = tracker.update(frame.pixels, frame.time)
                found_any = found_any or bool(fits)
                if write:
                    write(rows.text(name, frame, fits, tracker.lost))
                if film:
                    film(drawn(frame.pixels, fits, **self.style), frame.time)
                tally(self.summary, "empty", name, int(not fits))
                doubts = (isinstance(fit, Fit) and fit.confidence < CONFIDENT for fit in fits)
                tally(self.summary, "doubtful", name, sum(doubts))
        except KeyboardInterrupt:
            if not isinstance(video.source, int):  # That is how a camera's recording ends.
                raise
        except ImageError as error:
            video.fault = str(error)
        if self.seeks_faces and not found_any:
            _log.warning("No face was found in %s. Other objects need a model of their own.", name)

    def made_this_way(self, source: str, path: Path) -> bool:
        """Whether the file begins as tracking would now, and ends where it would."""
        try:
            rows = self.rows.read(path)
            beginning = list(islice(rows, _ROWS_COMPARED))
            (last,) = deque(chain(beginning, rows), 1)
        except (*MALFORMED, csv.Error, OSError):
            return False
        if last.time >= self.clip.end or self._first_time(source, last.time + _MOMENT) is not None:
            return False
        first_time = self._first_time(source, self.clip.start)
        if first_time is None or abs(first_time - beginning[0].time) > _MOMENT:
            return False
        recorded = [shape for row in beginning for shape in row.shapes]
        tolerance = {"tolerance": _FRONTAL_TOLERANCE} if self.remove_pose else {}
        # With an overlay, frames are decoded in colour, whose grey is a little different.
        for grey in (True, False):
            tracker = self.new_tracker()
            video = replace(self.clip, source=source, end=beginning[-1].time + _MOMENT, grey=grey)
            fits = (fit for frame in video for fit in tracker.update(frame.pixels, frame.time))
            if reproduces(list(map(self.rows.points, fits)), recorded, **tolerance):
                return True
        return False

    def _first_time(self, source: str, start: float) -> float | None:
        try:
            return next(frame.time for frame in replace(self.clip, source=source, start=start))
        except (LineamentError, StopIteration):
            return None


@contextmanager
def _recorded(target: Target, notes: dict[str, Any]) -> Iterator[None]:
    """Holds a file while it is written, and enters it in the ledger if it was replaced."""
    assert target.path and target.ledger and target.entry
    with claimed(target.path) as file:
        before = _version(file)
        try:
            yield
        finally:
            if _version(file) != before:
                target.ledger.finish(replace(target.entry, notes=target.entry.notes | notes))


def _version(path: Path) -> tuple[int, int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def _left_in_place(planned: Planned) -> str:
    path = planned.results.path if planned.results and planned.results.ledger else None
    return f". {path} is an earlier run's" if path and path.exists() else ""
