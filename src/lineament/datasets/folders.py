"""Names of images: what a landmark file calls one, and which image a name means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Generic, Literal, TypeVar

from lineament.core.errors import DatasetError
from lineament.core.files import real, relative_path
from lineament.core.listing import walk
from lineament.core.text import has_raw_bytes
from lineament.datasets.spool import Spool
from lineament.images.read import has_image_ending, walk_images

STORE_NAME = "lineament-labels"  # Ends the name of the annotator's folders.
Value = TypeVar("Value")
# Where else to look when a name's own folder is gone: anywhere under the file's folder; there and
# in the folders around it; or there and anywhere under its parent.
Search = Literal["nowhere", "below", "around", "above"]


def folder_prefix(folder: str | Path, home: Path) -> str:
    """What goes before the name of a file in `folder`, as seen from `home`."""
    way = relative_path(real(folder), real(home))
    return "" if way == "." else way.rstrip("/") + "/"


def store_of(folder: Path, source: Path | None = None) -> Path:
    """Where the annotator keeps its work on the images in `folder`, begun from `source`."""
    return folder / (f"{source.name}.{STORE_NAME}" if source else STORE_NAME)


def is_in_store(path: str, folder: str | Path) -> bool:
    """Whether a file under `folder` is the annotator's, such as an export."""
    return STORE_NAME in path and STORE_NAME in os.path.relpath(path, folder)


def own_files(folder: Path, endings: list[str]) -> Iterator[Path]:
    """Those under it that are not the annotator's."""
    return (Path(file) for file in walk(str(folder), endings) if not is_in_store(file, folder))


class ImageFolders:
    """Looks names up in `folders` under `base`, and then in `base`.

    A name may lack its extension, differ in letter case, or use Windows separators. If `exact`,
    it may only lack its extension. A folder is listed once at most, and onto disk.
    """

    def __init__(
        self,
        base: Path,
        folders: Iterable[str] = (),
        *,
        search: Search = "below",
        exact: bool = False,
    ) -> None:
        self._base = base
        self._folders = list(dict.fromkeys([*(base / folder for folder in folders), base]))
        self._search = "nowhere" if exact else search
        self._exact = exact
        self._listings = Spool()
        self._has_images: dict[str, bool] = {}
        self._last: tuple[str | None, tuple[list[Path], bool]] = (None, ([], False))

    def has(self, name: str) -> bool:
        return bool(self.matches(name))

    def has_beside(self, name: str) -> bool:
        """Without a search elsewhere."""
        return bool(self._near(name)[0])

    def alike(self, name: str) -> list[Path]:
        """All the images in `base` that a reader might take `name` for, in any letter case."""
        self._list(self._base, "in")
        return self._named(self._base, "in", name, prefer_exact=False)

    def find(self, name: str, named_in: str) -> Path:
        if (image := self.one(name, named_in)) is None:
            raise self.lacking(name, named_in)
        return image

    def one(self, name: str, named_in: str) -> Path | None:
        """None if there is no such image. Several are an error."""
        matches = self.matches(name)
        if len(matches) > 1:
            choices = " or ".join(map(str, matches[:3]))
            raise DatasetError(f"{named_in}: the image {name!r} could be {choices}")
        return matches[0] if matches else None

    def lacking(self, name: str, named_in: str) -> DatasetError:
        places = ", ".join(map(str, self._folders))
        advice = ". The name is not UTF-8: save the file as UTF-8" if has_raw_bytes(name) else ""
        return DatasetError(f"{named_in}: found no image named {name!r} in {places}{advice}")

    def as_named(self, name: str) -> Path:
        """Where an image that is gone would be."""
        return self._folders[0] / (name if self._exact else name.replace("\\", "/"))

    def matches(self, name: str) -> list[Path]:
        matches, alive = self._near(name)
        # A folder of images that merely lacks this one must not be made up for from another.
        return matches if alive or self._search == "nowhere" else self._searched(name)

    def _near(self, name: str) -> tuple[list[Path], bool]:
        """The matches in the name's own folder, and whether that has any images."""
        if (last := self._last)[0] != name:  # A reader often asks before it takes.
            last = self._last = name, self._looked_up(name)
        return last[1]

    def _looked_up(self, name: str) -> tuple[list[Path], bool]:
        complete = has_image_ending(name)
        alive = False
        for folder in self._folders:
            if complete and os.path.isfile(path := folder / name):  # noqa: PTH113  Never raises.
                return [path], True
            if complete and self._exact:
                continue
            for parent, file in _readings(name):
                place = folder / parent if parent else folder
                alive |= self._list(place, "in")
                if matches := self._named(place, "in", file):
                    return matches, True
            if not complete and os.path.isfile(path := folder / name):  # noqa: PTH113
                return [path], True
        return [], alive

    def _searched(self, name: str) -> list[Path]:
        parent, file = _readings(name)[-1]
        places = [(self._base, "below")]
        if self._search != "below":
            places.append((real(self._base).parent, self._search))
        for root, reach in places:
            self._list(root, reach)
            if matches := self._named(root, reach, file, prefer_exact=False):
                inside = _key(parent.rpartition("/")[2])
                return [path for path in matches if _key(path.parent.name) == inside] or matches
        return []

    def _list(self, folder: Path, reach: str) -> bool:
        """Whether there are any images."""
        listing = f"{folder}\0{reach}"
        if listing not in self._has_images:
            found = False
            for path in _images(str(folder), reach):
                name = _key(path.rpartition(os.sep)[2])
                stem = name.rpartition(".")[0] if has_image_ending(name) else name
                self._listings.add(f"{listing}\0{stem}", path)
                found = True
            self._has_images[listing] = found
        return self._has_images[listing]

    def _named(self, folder: Path, reach: str, file: str, prefer_exact: bool = True) -> list[Path]:
        """`file` is an image's whole name, or else its stem."""
        listing = f"{folder}\0{reach}"
        key = _key(file)
        paths = []
        if has_image_ending(file):
            alike = map(Path, self._listings.get(f"{listing}\0{key.rpartition('.')[0]}"))
            paths = [path for path in alike if _key(path.name) == key]
        paths = paths or list(map(Path, self._listings.get(f"{listing}\0{key}")))
        if prefer_exact and (self._exact or len(paths) > 1):
            same = [path for path in paths if file in (path.name, path.stem)]
            return same if same or self._exact else paths
        return paths


def _readings(name: str) -> list[tuple[str, str]]:
    """Its folder and file, with a backslash as a letter and then as Windows' separator."""
    readings = []
    for text in dict.fromkeys([name, name.replace("\\", "/")]):
        parent, slash, file = text.rpartition("/")
        readings.append((parent or slash, file))
    # Under the first reading, a dead Windows path would seem to name the file's own folder.
    return readings[-1:] if has_image_ending(name) or ":" in name else readings


def _images(folder: str, reach: str) -> Iterator[str]:
    if reach == "in":
        yield from walk_images(folder, recursive=False)
    elif reach == "around":
        for place in (folder, *_subfolders(folder)):
            yield from walk_images(place, recursive=False)
    else:
        yield from (path for path in walk_images(folder) if not is_in_store(path, folder))


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            named = [entry for entry in entries if not entry.name.startswith(".")]
            return sorted(e.path for e in named if e.is_dir() and not e.name.endswith(STORE_NAME))
    except OSError:
        return []


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name.lower())


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in PureWindowsPath(_key(name)).parts if part != "..")


class ByImage(Generic[Value]):
    """Values filed under image names, which may be whole paths or only their ends."""

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._by_end: dict[tuple[str, ...], list[Value]] = defaultdict(list)
        self._by_name: dict[tuple[str, ...], list[Value]] = defaultdict(list)
        for name, value in entries:
            parts = _parts(name)
            self._by_name[parts].append(value)
            for start in range(len(parts)):
                self._by_end[parts[start:]].append(value)

    def __getitem__(self, image: str) -> list[Value]:
        """The values whose names agree with the end of `image`'s path for longest."""
        path = Path(image)
        own = _parts(str(real(path.parent) / path.name))
        ends = [own[start:] for start in range(len(own))]
        for table in (self._by_name, self._by_end):
            if (end := next((end for end in ends if end in table), None)) is not None:
                return table[end]
        return []
