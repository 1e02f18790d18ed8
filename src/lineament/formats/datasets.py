"""Reading a data set, whatever its format."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lineament.errors import DatasetError
from lineament.formats.folders import ImageFolders
from lineament.formats.pts import pts_files, pts_text, read_pts
from lineament.formats.shape_file import read_shape_file, shape_text
from lineament.records import Dataset, Sample
from lineament.schemes import BUILT_IN, Scheme, get_scheme
from lineament.schemes.heads import misfit

_log = logging.getLogger("lineament")
_LARGEST_MISFIT = 0.16  # Real faces reach about 0.1, and points in another order 0.3.


def _read_pts_files(paths: list[Path]) -> list[Sample]:
    folders = {folder: ImageFolders(folder) for folder in {path.parent for path in paths}}
    return [Sample(folders[p.parent].find(p.stem, str(p)), read_pts(p)) for p in paths]


_READERS: dict[str, Callable[[Path], list[Sample]]] = {
    ".shape": read_shape_file,
    ".pts": lambda path: _read_pts_files([path]),
}


def read_dataset(
    path: str | os.PathLike[str], scheme: str | Scheme | None = None, *, subject: str | None = None
) -> Dataset:
    """Read a `.shape` file, a `.pts` file, or a folder of images with a `.pts` file beside each.

    Args:
        scheme: What the points mean. Without it, a built-in face scheme is taken if the shapes
            look like it point for point, with a logged notice. Otherwise points are only numbered.
        subject: A regular expression for the part of an image's name that says who or what is in
            it, so that splits keep a subject on one side.
    """
    path = Path(path)
    if not path.exists():
        raise DatasetError(f"cannot read {path}: no such file or folder")
    if path.is_dir():
        samples = _read_pts_files(pts_files(path))
    elif path.suffix.lower() in _READERS:
        samples = _READERS[path.suffix.lower()](path)
    else:
        raise DatasetError(
            f"{path}: expected a folder, or a file ending in {' or '.join(_READERS)}"
        )
    if not samples:
        raise DatasetError(f"{path} holds no shapes" + " in .pts files" * path.is_dir())
    if subject is not None:
        samples = [replace(sample, subject=_subject_of(sample, subject)) for sample in samples]
    if scheme is not None:
        return Dataset(samples, get_scheme(scheme), path.resolve().name)
    count = Counter(len(sample.points) for sample in samples).most_common(1)[0][0]
    dataset = Dataset(samples, Scheme.numbered(count), path.resolve().name)
    misfits = {
        known: misfit(dataset.shapes, known) for known in BUILT_IN.values() if len(known) == count
    }
    if misfits and misfits[best := min(misfits, key=misfits.__getitem__)] < _LARGEST_MISFIT:
        _log.warning("Reading %s as scheme %s, which its shapes match.", path, best.name)
        return replace(dataset, scheme=best)
    return dataset


def dataset_files(dataset: Dataset, path: Path) -> dict[Path, str]:
    """The text of each file that saves `dataset` as `path`: `.shape`, `.pts`, or else a folder."""
    if path.suffix.lower() == ".shape":
        return {path: shape_text(dataset.samples, path)}
    if path.suffix and path.suffix.lower() != ".pts" and not path.is_dir():
        raise DatasetError(f"cannot write {path}: give a .shape file, a .pts file or a folder")
    images = [Path(sample.name).resolve() for sample in dataset]
    top = os.path.commonpath([image.parent for image in images])
    one_file = path.suffix.lower() == ".pts"
    names = [
        path if one_file else path / image.relative_to(top).with_suffix(".pts") for image in images
    ]
    if len(set(names)) < len(names):
        raise DatasetError(f"cannot write {path}: a .pts file holds only one shape; use .shape")
    return {name: pts_text(sample.points) for name, sample in zip(names, dataset, strict=True)}


def _subject_of(sample: Sample, pattern: str) -> str:
    try:
        match = re.search(pattern, Path(sample.name).stem)
    except re.error as error:
        raise DatasetError(f"the subject pattern {pattern!r} is malformed: {error}") from None
    if match is None:
        raise DatasetError(
            f"{sample.name}: its name does not match the subject pattern {pattern!r}"
        )
    return match[0]
