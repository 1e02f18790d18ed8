"""Writing a data set, or a stream of samples, in any format."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineament.core.files import common_folder, protect, real, replace_each
from lineament.core.text import encoded
from lineament.datasets.dataset import Dataset, Sample
from lineament.datasets.formats.csv_writers import columns_for
from lineament.datasets.formats.shape_files import ShapeFileWriter
from lineament.datasets.labels import checked_scale
from lineament.datasets.registry import FORMATS, Format, format_of
from lineament.datasets.writer import Writer
from lineament.schemes import Scheme

_log = logging.getLogger("lineament")


def write_dataset(
    dataset: Dataset,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    scale: float | None = None,
) -> None:
    """Save labels, atomically and never over their own source.

    Images are named relative to `path`. What is written reads back onto the same images, with the
    same points, and with the same names and IDs where the format has a place for them.

    Parameters
    ----------
    dataset : Dataset
        Its images must be files.
    path : str or path
        The file to write, or a folder for "pts", "asf", "labelme" or "yolo".
    format : str, optional
        "jsonl", "csv", "csv-long", "muct", "tps", "tpsdig", "xml", "coco", "coco-results",
        "shape", "ss", "pts", "asf", "dlc", "dlc-scored", "cvat", "labelme" or "yolo". By default,
        from the ending of `path`.
    scale : float, optional
        Units a pixel, for the samples that have no scale.

    Raises
    ------
    DatasetError
        If the format cannot hold a name, an ID or a point. Nothing is written then.
    LineamentError
        If `path` is one of the data set's own files, or cannot be written.

    Examples
    --------
    >>> leaves = lineament.read_dataset("leaves.tps")
    >>> lineament.write_dataset(leaves, "leaves.csv")
    >>> np.allclose(lineament.read_dataset("leaves.csv").shapes, leaves.shapes)
    True
    """
    path = Path(path)
    dataset = with_scale(dataset, scale)
    writer = writer_of(dataset, path, format_of(path, format) or "pts")
    targets = writer.targets(dataset.samples) if isinstance(writer, ShapeFileWriter) else [path]
    protect(sources_of(dataset, writer.format), targets)
    write_samples(writer, dataset)
    _tell_of_losses(dataset, writer)


def writer_for(
    format: str, scheme: Scheme, path: Path | None, *, name: str = "", **options: Any
) -> Writer:
    """`name` is the data set's, and the options are `Writer`'s attributes."""
    record = FORMATS[format]
    writer: Writer = record.load(record.writer)(
        format=record, scheme=scheme, path=path, title=name, **options
    )
    return writer


def writer_of(dataset: Dataset, path: Path | None, format: str) -> Writer:
    """One that has a place for all that `dataset` holds."""
    folders = {sample.image.parent for sample in dataset.labelled if isinstance(sample.image, Path)}
    return writer_for(
        format,
        dataset.scheme,
        path,
        name=dataset.name,
        extras=dataset.extras,
        columns=columns_for(dataset),
        root=common_folder(map(real, folders)),
    )


def write_samples(writer: Writer, samples: Iterable[Sample]) -> None:
    """In flat memory. Each file takes its place only once it is whole."""
    replace_each((path, map(encoded, pieces)) for path, pieces in writer.files(samples))


def sources_of(dataset: Dataset, format: Format | None = None) -> list[Path]:
    """Its files and images, and the labels beside those, which are a user's work even if unread."""
    images = list({sample.image: None for sample in dataset if isinstance(sample.image, Path)})
    # Other files than labels end in .json, so those count only when they are what is written.
    endings = {".pts", ".asf", *([format.ending] if format and format.file_a_shape else [])}
    beside = (image.parent / (image.stem + ending) for image in images for ending in endings)
    return [*dataset.sources, *images, *beside]


def with_scale(dataset: Dataset, scale: float | None) -> Dataset:
    if checked_scale(scale) is None:
        return dataset
    return dataset.with_samples(replace(sample, scale=sample.scale or scale) for sample in dataset)


def _tell_of_losses(dataset: Dataset, writer: Writer) -> None:
    record = writer.format
    lost = []
    if "ids" not in writer.holds and any(sample.identifier for sample in dataset):
        lost.append("IDs")
    if "scales" not in record.holds and any(sample.scale for sample in dataset):
        lost.append("scales")
    elif any(sample.scale and sample.aspect != 1 for sample in dataset):
        lost.append("pixels that are not square, so their scale is the mean of their sides")
    if not record.marks_visibility and any(sample.hidden.any() for sample in dataset):
        lost.append("which points are hidden")
    if not record.marks_empty and (empty := len(dataset) - len(dataset.labelled)):
        lost.append(f"unlabelled samples, of which there are {empty}")
    if lost:
        _log.warning("The %s format has no place for %s.", record.name, " or ".join(lost))
