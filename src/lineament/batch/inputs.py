"""From the files, folders and patterns that users name, to images and videos."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from lineament.batch.ledger import Ledger
from lineament.batch.summary import Summary, tally
from lineament.core.errors import LineamentError
from lineament.core.listing import suffix_of, walk
from lineament.datasets.registry import BY_ENDING
from lineament.images import read
from lineament.images.video_file import VIDEO_SUFFIXES

OVERLAY = ".landmarks"  # In the name of each overlay.
_OVERLAY_NAME = re.compile(r"\.landmarks(-\d+)?\.(jpg|mp4)$")
FACE_FILE_NAME = re.compile(r"\.face\d+(-\d+)?\.\w+$")  # Of a crop or a mesh.
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_OURS = {*BY_ENDING, ".lineament", ".toml"}  # Nobody expects these to be landmarked.


class Places:
    """Gives each file one name, whatever the working folder and the way to it.

    Links to folders are followed. A link to a file is not: it is an input of its own.
    """

    def __init__(self) -> None:
        self._real: Callable[[str], str] = lru_cache(1024)(os.path.realpath)

    def __call__(self, path: str | os.PathLike[str]) -> str:
        folder, name = os.path.split(path)
        try:
            if name in ("", ".", ".."):
                return os.path.normcase(self._real(os.fspath(path)))
            return os.path.normcase(os.path.join(self._real(folder), name))  # noqa: PTH118  Speed.
        except ValueError:  # No file has a null character in its name.
            return os.fspath(path)


def expanded(inputs: Iterable[Any], summary: Summary) -> Iterator[Any]:
    """Lazily. A folder gives all the images under it, and a pattern those that it matches."""
    for given in inputs:
        name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        if name is None:
            yield given
        elif os.path.isdir(name):  # noqa: PTH112  Path("") would be the working folder.
            yield from _in_folder(name, summary)
        elif glob.has_magic(name) and not os.path.lexists(name):
            yield from _matching(name, summary) or [given]
        else:
            yield given


def images_among(inputs: Iterable[Any], summary: Summary) -> Iterator[str]:
    """As `expanded`, without the known overlays that a shell's pattern or a list sweeps up."""
    for image in expanded(inputs, summary):
        if not isinstance(image, str | os.PathLike):
            raise LineamentError(
                f"an output names its images, so give their paths, not {type(image).__name__}"
            )
        name = os.fspath(image)
        if _OVERLAY_NAME.search(name) and _is_known_overlay(name):
            tally(summary, "passed_over", name)
        else:
            yield name


def videos_among(
    inputs: Iterable[str | os.PathLike[str] | int], summary: Summary
) -> list[str | int]:
    """Each once: video files, folders of frames, and cameras' numbers."""
    place = Places()
    sources: dict[str | int, str | int] = {}
    for given in inputs:
        for source in [given] if isinstance(given, int) else _videos(os.fspath(given), summary):
            sources.setdefault(source if isinstance(source, int) else place(source), source)
    return list(sources.values())


def _videos(name: str, summary: Summary) -> list[str]:
    if not os.path.isdir(name):  # noqa: PTH112
        if _OVERLAY_NAME.search(name) and _is_known_overlay(name):
            tally(summary, "passed_over", name)
            return []
        return [name]
    videos: list[str] = []
    others: list[str] = []
    for file in walk(str(Path(name)), VIDEO_SUFFIXES, recursive=False, passed_over=others.append):
        is_overlay = _OVERLAY_NAME.search(file) or _is_known_overlay(file)
        (others if is_overlay else videos).append(file)
    for other in others:
        if videos or not read.is_image_file(other):
            _pass_over(summary, other)
    return videos or [name]


def _in_folder(name: str, summary: Summary) -> Iterator[str]:
    files = read.walk_images(str(Path(name)), passed_over=partial(_pass_over, summary))
    images = _without_outputs(files, summary)
    if (first := next(images, None)) is None:
        raise LineamentError(f"there are no images in the folder {name}")
    yield first
    yield from images


def _matching(pattern: str, summary: Summary) -> list[str]:
    images = []
    for name in sorted(glob.iglob(pattern, recursive=True)):  # noqa: PTH207  It may be absolute.
        if read.is_image_file(name):
            images.append(name)
        elif "**" not in pattern or not Path(name).is_dir():
            _pass_over(summary, name)
    return list(_without_outputs(images, summary))


def _without_outputs(names: Iterable[str], summary: Summary) -> Iterator[str]:
    for name in names:
        if _OVERLAY_NAME.search(name) or _is_crop_beside_its_image(name):
            tally(summary, "passed_over", name)
        else:
            yield name


def _pass_over(summary: Summary, name: str) -> None:
    if suffix_of(name) not in _OURS and Path(name).name.lower() not in _SYSTEM_FILES:
        tally(summary, "passed_over", name)


def _is_crop_beside_its_image(name: str) -> bool:
    """Its face would be found twice. A folder of crops alone is an input like any other."""
    if not FACE_FILE_NAME.search(name):
        return False
    with Ledger.opened(Path(name).parent, to_write=False) as ledger:
        entry = ledger.named(Path(name).name)
    if entry is None or entry.source is None:
        return False
    return Path(entry.source).parent == ledger.folder and os.path.lexists(entry.source)


def _is_known_overlay(name: str) -> bool:
    with Ledger.opened(Path(name).parent, to_write=False) as ledger:
        entry = ledger.entry(Path(name).name)
        return entry is not None and (entry.fingerprint is None or ledger.is_intact(entry))
