"""Reading a data set, or a stream of samples, from any format."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lineament.core.errors import DatasetError
from lineament.core.listing import files_in
from lineament.core.text import has_raw_bytes
from lineament.datasets.coordinates import NO_IMAGE, Coordinates, box_between, corners_of
from lineament.datasets.dataset import Dataset, Sample
from lineament.datasets.folders import STORE_NAME, own_files
from lineament.datasets.formats.annotator_store import Annotations, has_newer_work
from lineament.datasets.formats.labelme import labelme_files
from lineament.datasets.labels import Labels, require_size
from lineament.datasets.links import UNPLACED, ImageLinks, Relocate
from lineament.datasets.registry import BY_ENDING, FORMATS, format_of
from lineament.head.pose import misfit
from lineament.images.read import pixel_spacing, stored_layout
from lineament.schemes import BUILT_IN, Scheme
from lineament.schemes.toml import SchemeChoice, read_scheme

_log = logging.getLogger("lineament")
_OF_ONE_SHAPE = [".pts", ".asf"]
_LARGEST_MISFIT = 0.19  # Real faces reach 0.1, and by IMM's own rules 0.17; another order 0.3.


def read_dataset(
    path: str | os.PathLike[str],
    scheme: SchemeChoice | None = None,
    *,
    subject: str | None = None,
    coordinates: str | None = None,
    need_images: bool = True,
) -> Dataset:
    """Read a landmark file, or a folder of labels.

    A folder may have `.pts`, `.asf` or LabelMe files, be a YOLO data set or a DeepLabCut project,
    or have been annotated.

    Whatever the format's own convention, points come out as 0-based pixels of the upright image,
    with y down and NaN for a missing point. No image is decoded. A DICOM image's spacing
    becomes its samples' scale, in millimetres.

    Parameters
    ----------
    path : str or path
        The format follows from its ending.
    scheme : Scheme, str or path, optional
        What the points mean: a scheme, its name or its TOML file. Without it, the file's own names
        are used; or a built-in face scheme, with a logged notice, if the shapes look like it point
        for point. Otherwise points are only numbered.
    subject : str, optional
        A regular expression for the part of an image's name that says who or what is in it, so
        that splits keep a subject on one side.
    coordinates : str, optional
        How the labels were made, where the file does not say or is wrong: "y-up", "y-down" or
        "fractions" of the sides; on the "stored" or the "upright" pixels of photos that EXIF
        turns; on copies of a size such as "640x480" or "50%". Join several with commas.
        "as-is" changes nothing, but keeps `train` from comparing other readings with the pixels.
    need_images : bool, optional
        If false, an image that cannot be found is no error. Points with y up then lack their
        origin, and can be written only as TPS, CSV or JSON lines, which keep y up.

    Returns
    -------
    Dataset
        Its samples are in the file's order.

    Raises
    ------
    DatasetError
        If the file is malformed or another tool's, if an image is missing or is not of the shape
        that the file states, or if the points are not those of `scheme`.

    Examples
    --------
    >>> leaves = lineament.read_dataset("leaves.tps")
    >>> leaves.shapes.shape
    (24, 7, 2)
    >>> np.allclose(lineament.read_dataset("leaves").shapes, leaves.shapes, atol=0.01)
    True
    """
    path = Path(path)
    wanted = None if scheme is None else read_scheme(scheme)
    links = ImageLinks(path, coordinates, "images" if need_images else "names")
    labels, sources = _labels(path, wanted, links)
    if path.is_dir() and (stated := (store := Annotations(path)).scheme()):
        own = partial(read_labels, path, coordinates=coordinates or store.coordinates)
        unit = {"unit": store.unit()} if store.unit() else {}
        labels = Labels(store.accepted(own if sources else None), stated, unit)
    dataset = _gathered(labels, wanted, sources, links)
    if has_newer_work(path):
        _log.warning(
            "Reading %s as it is, without the changes made in the annotator. "
            "To use those, run `lineament annotate %s` and export them.",
            *(path, path),
        )
    if links.absent:
        dataset = _without_images(dataset, links)
    if subject is None:
        return dataset
    return dataset.with_samples(replace(s, subject=_subject_of(s, subject)) for s in dataset)


def read_labels(
    path: Path,
    scheme: Scheme | None = None,
    *,
    coordinates: str | None = None,
    relocate: Relocate | None = None,
) -> Dataset:
    """As `read_dataset`, but without the annotator's labels over a folder's own."""
    links = ImageLinks(path, coordinates, relocate=relocate)
    labels, sources = _labels(path, scheme, links)
    return _gathered(labels, scheme, sources, links)


def stream_samples(path: Path, scheme: Scheme, format: str | None = None) -> Iterator[Sample]:
    """The samples of a file or folder of any size, in flat memory.

    Names are taken exactly, and their images may be gone. An image that `find` could not read has
    its "error" in `Sample.extras`.
    """
    links = ImageLinks(path, need="exact")
    record = FORMATS[format_of(path, format) or "pts"]
    if path.is_dir() and record.ending in _OF_ONE_SHAPE:
        labels = Labels(_shapes_in(own_files(path, [record.ending]), links))
    else:
        labels = record.load(record.reader)(path, scheme, links)
    stated = labels.scheme
    if stated and not stated.is_numbered and not set(stated.points) <= set(scheme.points):
        raise DatasetError(f"the points of {path} are not those of scheme {scheme.name}")
    for sample in labels.samples:
        yield _in_scheme(sample, scheme, path, f"scheme {scheme.name} has")


def shape_files(folder: Path) -> list[Path]:
    """Its `.pts` files, or else its `.asf` files, or LabelMe's. Not the annotator's exports."""
    files = list(own_files(folder, _OF_ONE_SHAPE))
    return (
        [file for file in files if file.suffix.lower() == ".pts"] or files or labelme_files(folder)
    )


def _shapes_in(files: Iterable[Path], links: ImageLinks) -> Iterator[Sample]:
    readers = {r.ending: r.load(r.reader) for r in FORMATS.values() if r.ending in _OF_ONE_SHAPE}
    for file in files:
        yield from readers[file.suffix.lower()](file, None, links).samples


def _labels(path: Path, wanted: Scheme | None, links: ImageLinks) -> tuple[Labels, list[Path]]:
    """With the files that hold them."""
    if not path.exists():
        raise DatasetError(f"cannot read {path}: no such file or folder")
    if path.is_dir():
        files = shape_files(path)
        if files[0].suffix.lower() in _OF_ONE_SHAPE if files else (path / STORE_NAME).exists():
            return Labels(_shapes_in(files, links)), files
        record = FORMATS["labelme" if files else "yolo"]
    elif (format := format_of(path)) is not None:
        files = [path]
        record = FORMATS[format]
    else:
        raise DatasetError(f"{path}: expected a name ending in {', '.join(sorted(BY_ENDING))}")
    return record.load(record.reader)(path, wanted, links), files


def _gathered(
    labels: Labels, wanted: Scheme | None, sources: list[Path], links: ImageLinks
) -> Dataset:
    path = links.file
    samples = []
    unread = []
    counts = Counter[int]()
    most = len(wanted or labels.scheme or ())
    for sample in labels.samples:
        if sample.extras.get("error"):
            unread.append(sample.name)
            continue
        samples.append(sample)
        counts[len(sample.points)] += 1
        most = max(most, len(sample.points))
        require_size(len(samples), most, path)
    if unread:
        _log.warning(
            "%s marks %d images as unreadable, first %s. They are left out.",
            *(path, len(unread), unread[0]),
        )
    if not samples:
        raise DatasetError(f"{path} holds no shapes{_hint(path)}")
    if any(has_raw_bytes(sample.identifier or "") for sample in samples):
        _log.warning("Some IDs in %s are not UTF-8 text, and are kept byte for byte.", path)
    usual = next((count for count, _ in counts.most_common() if count), 0)
    scheme = wanted or labels.scheme or Scheme.numbered(usual)
    whose = f"scheme {scheme.name} has" if wanted else "the others have"
    dataset = Dataset(
        samples=[_in_scheme(sample, scheme, path, whose) for sample in samples],
        scheme=scheme,
        name=path.resolve().name,
        sources=tuple(dict.fromkeys([*sources, *links.sources])),
        extras={**(labels.extras or {}), "coordinates": (links.coordinates, links.option)},
    )
    dataset = _with_spacing(dataset)
    return _recognised(dataset, path) if wanted is None and scheme.is_numbered else dataset


def _with_spacing(dataset: Dataset) -> Dataset:
    """DICOM images give their samples a scale, unless the labels have one of their own."""
    spacings = {name: pixel_spacing(name) for name in {sample.name for sample in dataset}}
    if not any(spacings.values()):
        return dataset
    sides = [spacings[sample.name] for sample in dataset]
    scales = [None if pixel is None else math.sqrt(pixel[0] * pixel[1]) for pixel in sides]
    # Or some scales would be in millimetres, and some in a unit that is not known.
    agree = (
        all(
            sample.scale is None or math.isclose(sample.scale, scale or 0, rel_tol=1e-5)
            for sample, scale in zip(dataset, scales, strict=True)
        )
        and dataset.extras.get("unit", "mm") == "mm"
    )
    samples = [
        replace(sample, scale=scale if agree else sample.scale, aspect=pixel[1] / pixel[0])
        if pixel
        else sample
        for sample, scale, pixel in zip(dataset, scales, sides, strict=True)
    ]
    return replace(
        dataset, samples=samples, extras={**dataset.extras, **({"unit": "mm"} if agree else {})}
    )


def _in_scheme(sample: Sample, scheme: Scheme, path: Path, whose: str) -> Sample:
    if len(sample.points) == len(scheme):
        return sample
    if len(sample.points):
        raise DatasetError(
            f"{path}: {sample.name} has {len(sample.points)} points, but {whose} {len(scheme)}"
        )
    return replace(sample, points=np.full((len(scheme), 2), np.nan), visibility=None)


def _without_images(dataset: Dataset, links: ImageLinks) -> Dataset:
    """If some shapes keep y up then all do, or a table would mix shapes with their mirrors."""
    axes = next((s.extras[UNPLACED] for s in dataset if UNPLACED in s.extras), None)
    _log.warning(
        "Found no image for %d of the names in %s, first %r.%s",
        *(links.absent, links.file, links.first_absent),
        " Its points keep y up." if axes == "y-up" else "",
    )
    if axes is None:
        return dataset
    coordinates = Coordinates(axes)

    def unplaced(sample: Sample) -> Sample:
        if UNPLACED in sample.extras:
            return sample
        origin = np.zeros((1, 2))
        placed = coordinates.to_image(origin, stored_layout(sample.image))
        shift = coordinates.to_image(origin, NO_IMAGE) - placed
        return replace(
            sample,
            points=sample.points + shift,
            box=None if sample.box is None else box_between(corners_of(sample.box) + shift),
            extras={**sample.extras, UNPLACED: axes},
        )

    return dataset.with_samples(map(unplaced, dataset)) if axes == "y-up" else dataset


def _hint(path: Path) -> str:
    if not path.is_dir():
        return ""
    if (path / STORE_NAME).exists():
        return f" that are accepted: `lineament annotate {path}` goes on with labelling"
    hint = " in .pts, .asf or LabelMe files, nor a YAML file of YOLO's or DeepLabCut's"
    if others := files_in(path, BY_ENDING):
        return f"{hint}: name a file, such as {others[0]}"
    return f"{hint}. Name a landmark file, or label images with `lineament annotate {path}`"


def _recognised(dataset: Dataset, path: Path) -> Dataset:
    misfits = {
        known: misfit(dataset.labelled.shapes, known)
        for known in BUILT_IN.values()
        if len(known) == len(dataset.scheme)
    }
    if misfits and misfits[best := min(misfits, key=misfits.__getitem__)] < _LARGEST_MISFIT:
        _log.warning("Reading %s as scheme %s, which its shapes match.", path, best.name)
        return replace(dataset, scheme=best)
    return dataset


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
