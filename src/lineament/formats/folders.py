"""Finding the images that a landmark file names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from lineament.errors import DatasetError
from lineament.formats.images import SUFFIXES


def files_in(folder: Path, suffixes: Collection[str], *, recursive: bool = False) -> list[Path]:
    """In order, without hidden ones."""
    paths = folder.rglob("*") if recursive else folder.glob("*")
    return sorted(p for p in paths if p.suffix.lower() in suffixes and not p.name.startswith("."))


def images_in(folder: Path, *, recursive: bool = False) -> list[Path]:
    return files_in(folder, SUFFIXES, recursive=recursive)


def natural_order(path: Path) -> list[str | int]:
    """A key that puts frame2 before frame10."""
    parts = re.split(r"([0-9]{1,18})", str(path).lower())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


class ImageFolders:
    """Looks names up in `folders` under `base`, then in `base`, listing each folder once.

    A name may lack its extension, differ in letter case, or use Windows separators.
    """

    def __init__(self, base: Path, folders: Iterable[str] = ()) -> None:
        self._folders = [base / f.strip().strip('"').replace("\\", "/") for f in (*folders, ".")]
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, name: str, named_in: str) -> Path:
        parent, _, file = name.replace("\\", "/").rpartition("/")
        for folder in self._folders:
            matches = self._listing(folder / parent).get(file.lower(), [])
            matches = [path for path in matches if file in (path.name, path.stem)] or matches
            if len(matches) > 1:
                choices = " or ".join(path.name for path in matches)
                raise DatasetError(f"{named_in}: the image {name!r} could be {choices}")
            if matches:
                return matches[0]
        places = ", ".join(map(str, self._folders))
        raise DatasetError(f"{named_in}: found no image named {name!r} in {places}")

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict(list)
            for path in images_in(folder):
                listing[path.name.lower()].append(path)
                listing[path.stem.lower()].append(path)
        return self._listings[folder]
