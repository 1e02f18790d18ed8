"""What the formats with a file a shape share: which file belongs to which image.

A file is named after its image. That alone cannot tell the second face of `a.jpg` from the face of
`a-2.jpg`, nor find an image in another folder, so each folder that we write has a hidden index.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, groupby, islice
from pathlib import Path, PureWindowsPath
from typing import ClassVar

from lineament.core.errors import DatasetError
from lineament.core.files import real, relative_path
from lineament.core.text import read_lines
from lineament.datasets.coordinates import Coordinates
from lineament.datasets.dataset import Sample
from lineament.datasets.folders import STORE_NAME, ImageFolders, folder_prefix
from lineament.datasets.links import ImageLinks, Link
from lineament.datasets.spool import Spool
from lineament.datasets.writer import Image, Writer

INDEX = ".lineament-images"  # JSON lines of a shape file's name and its image's.
_ROOT = ""  # In place of a file's name: the folder of images that this one mirrors.
_LONGEST_NAME = 255  # Bytes, on the usual file systems.


class _Index:
    """A folder's. It is empty if there is none."""

    def __init__(self, folder: Path) -> None:
        self.rows = Spool()
        path = folder / INDEX
        for number, line in read_lines(path) if os.path.isfile(path) else ():  # noqa: PTH113
            try:
                file, image = map(str, json.loads(line))
            except (ValueError, TypeError, RecursionError):
                raise DatasetError(f"{path}, line {number}: expected two names") from None
            self.rows.add(file, (file, image))

    def image(self, file: str) -> str | None:
        row = self.rows.last(file)
        return None if row is None else str(row[1])


@lru_cache(maxsize=16)
def _index_for(_reading: ImageLinks, folder: Path) -> _Index:
    return _Index(folder)


def link_of(
    path: Path,
    links: ImageLinks,
    coordinates: Coordinates,
    host: str = "",
    size: tuple[float, float] | None = None,
    *,
    trust_host: bool = False,
) -> Link:
    """The image of the shape file `path`. `host` and `size` are what the file itself says of it."""
    # FG-NET keeps its points beside the folder of its images, and 300-VW inside it.
    links.look_in(search="around", base=path.parent)
    indexed = _index_for(links, path.parent).image(path.name)
    # A copy of a file keeps its original's host, so one that is named after an image belongs to it.
    if (
        trust_host
        and not indexed
        and _is_named_after(path, host)
        and links.folders.has_beside(host)
    ):
        indexed = host
    if indexed and (links.need == "exact" or (path.parent / indexed).is_file()):
        return links.link(indexed, str(path), coordinates, size)
    # A host has often been renamed or converted since, and its file with it.
    unnumbered = re.sub(r"[-_]\d+$", "", path.stem)
    names = [name for name in (path.stem, host, unnumbered) if name]
    name = next(filter(links.folders.has_beside, names), None)
    name = name or next(filter(links.folders.has, [host] if host else names), host or path.stem)
    return links.link(name, str(path), coordinates, size)


def _is_named_after(path: Path, image: str) -> bool:
    return PureWindowsPath(image).stem == path.stem


class ShapeFileWriter(Writer):
    """`path` is a folder, or the one file of a single shape. Unlabelled samples are left out."""

    unit: ClassVar[str] = "shape"

    def prepare(self) -> None:
        if self.path is None:
            raise self.refusal(f"{self.format.name} is a file a shape, and needs a folder")
        self._output = self.path
        self.image_written = Path()  # That of the file which `files` gave last.
        self._single = self.path.suffix.lower() == self.format.ending and not self.path.is_dir()
        self._index = lru_cache(maxsize=16)(_Index)
        self._images = lru_cache(maxsize=16)(lambda folder: ImageFolders(folder, search="nowhere"))
        # Following a folder's links takes longer than writing a shape.
        self._real = lru_cache(maxsize=16)(real)
        self._prefix = lru_cache(maxsize=16)(folder_prefix)
        self._mirror = lru_cache(maxsize=16)(self._folder_for)
        if self.adding and not self._single:
            earlier = self._index(self.path).image(_ROOT)
            self.root = self.root if earlier is None else real(self.path / earlier)

    def shape_text(self, sample: Sample, image: str) -> str:
        """`image` is the way from the file to its image."""
        raise NotImplementedError

    def image_text(self, samples: Sequence[Sample], image: str) -> str:
        return self.shape_text(samples[0], image)

    def is_shape_file(self, file: Path) -> bool:
        """Of those that `files` gives, some only list the others."""
        return file.suffix.lower() == self.format.ending

    def held_name(self, name: str, image: Path) -> str:
        if self.root is None and not self._single:
            self.root = self._real(image.parent)
        is_long = len(os.fsencode(image.name)) > _LONGEST_NAME // 2
        room = _LONGEST_NAME - len("-99999")
        if is_long and len(os.fsencode(self.shape_file(image).name)) > room:
            raise self.cannot_hold("image name", name, ", which is too long")
        return name

    def shape_file(self, image: Image, number: int = 0) -> Path:
        """The file of an image's shape. `number` counts its shapes from 0."""
        if self._single:
            return self._output
        return next(islice(self._shape_files(Path(image)), number, None))

    def _shape_files(self, image: Path) -> Iterator[Path]:
        """Without end: `a.pts`, `a-2.pts` and so on, but for those that would be another's."""
        folder = self._mirror(self._real(image.parent))
        way = self._prefix(image.parent, folder) + image.name
        beside = self._images(image.parent)

        def is_free(stem: str) -> bool:
            owner = self._index(folder).image(stem + self.format.ending) if self.adding else None
            if owner is not None:
                return owner == way
            return all(other.name == image.name for other in beside.alike(stem))

        def stems(first: str) -> Iterator[str]:
            return filter(is_free, (f"{first}-{n}" for n in count(2)))

        stem, whole = visible(image.stem), visible(image.name)
        first = next(filter(is_free, [stem, whole]), None) or next(stems(f"{whole}-1"))
        for name in chain([first], stems(first)):
            yield folder / (name + self.format.ending)

    def targets(self, samples: Sequence[Sample]) -> list[Path]:
        """The files that these samples will have, all checked before any is written."""
        files = [file for file, _, _ in self._placed(samples)]
        images = {self._real(image.parent) / image.name for image in map(self.image_of, samples)}
        written = set(files)
        for folder in () if self._single else dict.fromkeys(file.parent for file in files):
            for rows in _Index(folder).rows.groups():
                name, way = list(rows)[-1]
                image = self._real((folder / way).parent) / Path(way).name
                if image in images and (old := folder / name) not in written and old.is_file():
                    raise self.refusal(
                        f"{old} is from an earlier writing, and would pass for one more shape of "
                        f"{image.name}. Delete it, or give another folder"
                    )
        return files

    def files(self, samples: Iterable[Sample]) -> Iterator[tuple[Path, Iterable[str]]]:
        rows = Spool()
        for file, way, group in self._placed(samples):
            self.image_written = self.image_of(group[0])
            yield file, [self.image_text(group, way)]
            if not self._single or way != file.stem + self.image_written.suffix:
                rows.add(str(file.parent), (file.parent, file.name, way))
        if self.root is not None and not self._single:
            root = relative_path(self.root, real(self._output))
            rows.add(str(self._output), (self._output, _ROOT, root))
        for added in rows.groups():
            folder, *row = next(added)
            index = _Index(folder).rows
            index.add(row[0], row)
            for _, *row in added:
                index.add(row[0], row)
            yield folder / INDEX, (json.dumps(list(same)[-1]) + "\n" for same in index.groups())

    def _placed(self, samples: Iterable[Sample]) -> Iterator[tuple[Path, str, list[Sample]]]:
        """Each file, the way from there to its image, and its samples."""
        groups = self._of_each_file(samples)
        if self._single:
            only = list(islice(groups, 2))
            if (total := len(only) + sum(1 for _ in groups)) != 1 or self.adding:
                raise self.refusal(
                    f"it can hold one {self.unit}, not {total + self.adding}; give a folder"
                )
            groups = iter(only)
        owners = Spool()
        for image, run in groupby(groups, lambda group: self.image_of(group[0])):
            self.name(image)
            own = str(self._real(image.parent) / image.name)
            files = iter([self._output]) if self._single else self._shape_files(image)
            for group in run:
                owned = ((file, owners.last(str(file))) for file in files)
                file, other = next(pair for pair in owned if pair[1] != own)
                if other is not None:
                    raise self.refusal(f"{image} and {other} would share {file}")
                owners.add(str(file), own)
                yield file, self._prefix(image.parent, file.parent) + image.name, group

    def _of_each_file(self, samples: Iterable[Sample]) -> Iterator[list[Sample]]:
        return ([s] for sample in samples for s in self.checked([sample]) if s.labelled)

    def _folder_for(self, images: Path) -> Path:
        if self.root is None:
            self.root = images
        way = Path(relative_path(images, self.root))
        parts = (part.strip(":\\/") or "_" for part in way.parts)  # Across drives, it is absolute.
        return self._output.joinpath(*map(visible, parts))


class ImageFileWriter(ShapeFileWriter):
    """A file holds all the objects of an image, and so can also say that there are none."""

    unit = "image"

    def _of_each_file(self, samples: Iterable[Sample]) -> Iterator[list[Sample]]:
        return self.whole_images(samples)


def visible(name: str) -> str:
    """One that is not passed over when a folder is read."""
    name = name.replace(STORE_NAME, STORE_NAME.replace("-", "_"))
    return "_" + name.lstrip(".") if name.startswith(".") else name
