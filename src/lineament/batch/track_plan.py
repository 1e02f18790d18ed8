"""Which files each video's results and overlay go to, and which of them are already there."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lineament.batch.inputs import OVERLAY, Places
from lineament.batch.ledger import Entry, Ledger, fingerprint
from lineament.batch.outputs import (
    own_or_new_name,
    refuse_to_resume,
    require_fitting_name,
    require_recipe,
)
from lineament.batch.overlays import Style
from lineament.batch.recipe import Recipe, difference
from lineament.batch.summary import Summary, tally
from lineament.batch.track_rows import Rows
from lineament.core.errors import LineamentError
from lineament.core.files import is_stream, real
from lineament.core.listing import files_in
from lineament.datasets.formats.json_lines import MALFORMED
from lineament.images.read import images_in

Source = str | int


@dataclass(frozen=True)
class Target:
    """A file to write, with its entry. Stdout, whose `path` is None, and pipes have no ledger."""

    path: Path | None
    ledger: Ledger | None = None
    entry: Entry | None = None


@dataclass(frozen=True)
class Planned:
    """What is still to be written for one video."""

    source: Source
    results: Target | None
    overlay: Target | None


@dataclass(frozen=True)
class _Video:
    """`place` and `contents` tell it from others. A camera has neither."""

    source: Source
    place: str | None
    contents: str | None

    @classmethod
    def of(cls, source: Source) -> "_Video":
        if isinstance(source, int):
            return cls(source, None, None)
        contents = fingerprint(Path(source))
        if frames := images_in(Path(source)):
            contents = f"{len(frames)} frames, {fingerprint(frames[0])}"
        return cls(source, Places()(source), contents)

    @property
    def stem(self) -> str:
        given = Path(str(self.source))
        return real(given).name if given.name in ("", "..") else given.stem


def is_folder_for(given: str | os.PathLike[str], sources: list[Source]) -> bool:
    """Whether `given` is a folder for a file a video, and not the one video's file."""
    path = Path(given)
    if is_stream(path):
        return False
    if os.fspath(given).endswith(("/", os.sep)) or not path.suffix or os.path.isdir(path):  # noqa: PTH112
        return True
    if len(sources) > 1:
        raise LineamentError(f"{path} looks like a file, but several videos need a folder")
    return False


@dataclass(frozen=True)
class Planner:
    """`made_this_way` says whether tracking a video now gives what a file holds."""

    rows: Rows[Any]
    recipe: Recipe
    style: Style
    resume: bool
    made_this_way: Callable[[str, Path], bool]
    summary: Summary
    stack: ExitStack

    def plan(
        self,
        sources: list[Source],
        output: str | os.PathLike[str] | None,
        draw: str | os.PathLike[str] | None,
    ) -> list[Planned]:
        videos = list(map(_Video.of, sources))
        draws_in_folder = draw is not None and is_folder_for(draw, sources)
        results: list[Target | None]
        if output is None or is_stream(Path(output)):
            results = [Target(None if output is None else Path(output))] * len(videos)
        elif is_folder_for(output, sources):
            results = self._in_folder(Path(output), videos)
        else:
            results = [self._in_file(Path(output), video) for video in videos]
        overlays: list[Target | None] = [None] * len(videos)
        if draw is not None:
            ledger = self._ledger(Path(draw) if draws_in_folder else real(draw).parent)
            overlays = [
                self._overlay(Path(draw), draws_in_folder, ledger, video, is_kept=target is None)
                for video, target in zip(videos, results, strict=True)
            ]
        planned = map(Planned, sources, results, overlays)
        return [one for one in planned if one.results or one.overlay]

    def _ledger(self, folder: Path) -> Ledger:
        return self.stack.enter_context(Ledger.opened(folder))

    def _new_entry(self, name: str, video: _Video) -> Entry:
        return Entry(name, self.recipe, video.place, notes={"contents": video.contents})

    def _in_file(self, path: Path, video: _Video) -> Target | None:
        require_fitting_name(path)
        file = real(path)
        ledger = self._ledger(file.parent)
        if not (self.resume and file.exists() and file.stat().st_size):
            return Target(path, ledger, self._new_entry(file.name, video))
        entry = self._entry_of(ledger, file.name)
        if entry is None:
            refuse_to_resume(path, "`track` did not write it, or not in this format")
        if video.place is None or entry.source != video.place or not _is_of(entry, video):
            refuse_to_resume(
                path, "it holds the results of another video; give a folder for several"
            )
        self._keep(ledger, entry, video, path)
        return None

    def _in_folder(self, folder: Path, videos: list[_Video]) -> list[Target | None]:
        ending = self.rows.ending
        ledger = self._ledger(folder)
        by_source = defaultdict(list)
        for file in files_in(folder, [ending]):
            if entry := self._entry_of(ledger, file.name):
                if self.resume and entry.recipe:
                    require_recipe(entry, self.recipe, file)
                by_source[entry.source].append(entry)
        lacking = [
            not (self.resume and self._has(by_source.get(video.place, []), video, ledger, folder))
            for video in videos
        ]
        targets: list[Target | None] = []
        for video, is_lacking in zip(videos, lacking, strict=True):
            own = by_source.get(video.place, []) if video.place else []
            name = self._name(own, video, ledger, ending) if is_lacking else None
            targets.append(
                Target(folder / name, ledger, self._new_entry(name, video)) if name else None
            )
        replaced = {target.entry.name for target in targets if target and target.entry}
        for entries in by_source.values():
            for entry in entries:
                if (
                    entry.name not in replaced
                    and entry.recipe
                    and difference(entry.recipe, self.recipe)
                ):
                    tally(self.summary, "earlier", folder / entry.name)
        return targets

    def _has(self, entries: list[Entry], video: _Video, ledger: Ledger, folder: Path) -> bool:
        if video.place is None:
            return False
        for entry in entries:
            if _is_of(entry, video):
                self._keep(ledger, entry, video, folder / entry.name)
                return True
        tally(self.summary, "changed", video.source, min(len(entries), 1))
        return False

    def _name(self, own: list[Entry], video: _Video, ledger: Ledger, ending: str) -> str:
        """A fresh run replaces the last one's results, unless they were renamed."""
        usual = re.compile(re.escape(video.stem) + r"(-\d+)?" + re.escape(ending))
        reserved = ledger.made_from(video.place) if video.place else []
        reserved = [entry for entry in reserved if not (ledger.folder / entry.name).exists()]
        replaceable = [] if self.resume else sorted(own, key=lambda one: not _is_of(one, video))
        for entry in (*replaceable, *reserved):
            if usual.fullmatch(entry.name):
                return entry.name
        return ledger.reserve(
            lambda mark: video.stem + mark + ending, self.recipe, video.place
        ).name

    def _entry_of(self, ledger: Ledger, name: str) -> Entry | None:
        """A file that the ledger does not know names its video, but has no recipe."""
        entry = ledger.entry(name)
        if entry is not None:
            if entry.recipe.get("command") != "track":
                return None
            if ledger.is_intact(entry):
                ledger.put(entry)  # It may have been renamed.
            return entry
        try:
            first = next(self.rows.read(ledger.folder / name))
        except (*MALFORMED, csv.Error, OSError, StopIteration):
            return None
        return Entry(name, {}, Places()(first.video))

    def _keep(self, ledger: Ledger, entry: Entry, video: _Video, path: Path) -> None:
        if entry.recipe:
            require_recipe(entry, self.recipe, path)
        elif self.made_this_way(str(video.source), path):
            ledger.finish(self._new_entry(entry.name, video))
        else:
            refuse_to_resume(path, "this model and these options give other results than it holds")
        tally(self.summary, "kept", video.source)
        if entry.notes.get("damaged"):
            tally(self.summary, "failed", video.source)

    def _overlay(
        self, draw: Path, in_folder: bool, ledger: Ledger, video: _Video, *, is_kept: bool
    ) -> Target | None:
        def name_for(mark: str) -> str:
            return f"{video.stem}{mark}{OVERLAY}.mp4" if in_folder else real(draw).name

        if is_kept and self._has_overlay(ledger, name_for(""), video, in_folder):
            return None
        if not in_folder:
            entry = self._new_entry(name_for(""), video)
            return Target(draw, ledger, replace(entry, recipe=self.recipe | self.style))
        contents = video.contents if self.resume else None
        entry = own_or_new_name(ledger, video.place, name_for, self.recipe | self.style, contents)
        return Target(draw / entry.name, ledger, replace(entry, notes={"contents": video.contents}))

    def _has_overlay(self, ledger: Ledger, usual: str, video: _Video, in_folder: bool) -> bool:
        if (ledger.folder / usual).exists() and ledger.entry(usual) is None:
            return True
        return any(
            (entry.name.endswith(".mp4") if in_folder else entry.name == usual)
            and _is_of(entry, video)
            and not difference(entry.recipe, self.recipe | self.style)
            and (ledger.folder / entry.name).exists()
            for entry in ledger.made_from(video.place or "")
        )


def _is_of(entry: Entry, video: _Video) -> bool:
    """Another card, mounted in the same place, has other videos of the same names."""
    return video.contents is None or entry.notes.get("contents") in (None, video.contents)
