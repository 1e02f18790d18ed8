"""Reading COCO's keypoint JSON. A keypoint is x, y and v: 0 if it is missing, and 1 if hidden."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lineament.core.arrays import Float64Array
from lineament.core.errors import DatasetError, LineamentError
from lineament.core.text import opened_text
from lineament.datasets.dataset import Sample
from lineament.datasets.formats.json_lines import (
    MALFORMED,
    details_in,
    read_json_lines,
    to_json,
    visibility_beside_flags,
)
from lineament.datasets.formats.labelme import read_labelme
from lineament.datasets.json_stream import JsonStream
from lineament.datasets.labels import Labels, PointNames, size_in
from lineament.datasets.links import ImageLinks, Link
from lineament.datasets.registry import not_ours
from lineament.datasets.spool import Spool
from lineament.schemes import Scheme

_log = logging.getLogger("lineament")
# COCO-WholeBody's further sets of points, and their boxes.
_WHOLE_BODY = {"face_kpts": "face_box", "foot_kpts": "bbox"}
# Keys by which other tools' JSON is known.
_OF_OTHER_TOOLS = {
    "_via_img_metadata": "a VGG Image Annotator file",
    "regions": "a VGG Image Annotator file",
    "people": "an OpenPose file",
    "markups": "a 3D Slicer file",
    "objects": "a Supervisely file",
    "items": "a Datumaro file",
    "landmarks": "a menpo LJSON file",
    "labeled_frames": "a SLEAP file",
    "joints": "an MPII file",
    "data_row": "a Labelbox file",
    "data": "a Label Studio file",
    "annotator": "a Label Studio file",
}


@dataclass
class _Document:
    """`rest` are the annotations that are no samples, and `others` all that is neither list."""

    images: Spool
    annotations: Spool  # By their image's id.
    rest: list[Any] = field(default_factory=list)
    others: dict[str, Any] = field(default_factory=dict)
    categories: set[str] = field(default_factory=set)
    first: dict[str, Any] = field(default_factory=dict)
    has_images: bool = False

    def add(self, annotations: Iterable[Any]) -> None:
        for annotation in annotations:
            # A crowd is a region with many objects in it, and none of them labelled.
            if annotation.get("iscrowd") in (1, "1") or not annotation.get("keypoints"):
                self.rest.append(annotation)
            else:
                self.annotations.add(str(annotation["image_id"]), annotation)
                self.categories.add(str(annotation.get("category_id")))
                self.first = self.first or annotation


def read_json(path: Path, scheme: Scheme | None, links: ImageLinks) -> Labels:
    """A COCO data set, a list of COCO results, LabelMe's file, or JSON lines that are so named."""
    with opened_text(path) as file, _as_coco(path):
        if re.match(r'\s*\{\s*"image"\s*:', file.read(1000)):
            return read_json_lines(path, scheme, links)
        file.seek(0)
        stream = JsonStream(file, path)
        # COCO keeps its annotations in a folder beside those of the images.
        links.look_in(search="above")
        is_list = stream.peek() == "["
        labels = (
            _results(stream, path, links) if is_list else _data_set(stream, path, scheme, links)
        )
        stream.require_end()
        return labels


@contextmanager
def _as_coco(path: Path) -> Iterator[None]:
    try:
        yield
    except LineamentError:
        raise
    except MALFORMED as error:
        lacks = isinstance(error, KeyError)
        cause = f"an entry has no {error}" if lacks else "an entry is not of the sort that COCO has"
        raise DatasetError(f"cannot read {path} as COCO keypoints: {cause}") from None


def _foreign(entry: object, path: Path) -> DatasetError:
    """`entry` is the document, or the first of its list."""
    inner = list(entry.values())[:1] if isinstance(entry, dict) else []
    for keys in (one for one in (entry, *inner) if isinstance(one, dict)):
        if known := [whose for key, whose in _OF_OTHER_TOOLS.items() if key in keys]:
            return not_ours(path, known[0])
    return not_ours(path, "JSON that is neither COCO's nor Lineament's")


def _data_set(stream: JsonStream, path: Path, wanted: Scheme | None, links: ImageLinks) -> Labels:
    document = _Document(links.spool(), links.spool())
    for key in stream.keys():  # noqa: SIM118
        if key == "images" and stream.peek() == "[":
            document.has_images = True
            for image in stream.items():
                document.images.append(image)
        elif key == "annotations" and stream.peek() == "[":
            document.add(stream.items())
        else:
            document.others[key] = stream.value()
    if not document.has_images and "shapes" in document.others:
        return read_labelme(path, wanted, links)
    if not document.has_images:
        raise _foreign(document.others, path)
    key = _key_of_points(document.first, wanted, path)
    names = _names(document, key, wanted, path)
    in_order = key == "keypoints" and list(names.places) == list(names.scheme.points)
    points = names.scheme.points if in_order else ()
    extras = {"coco": (document.others, document.rest, points)}
    return Labels(_samples(document, key, names, path, links), names.scheme, extras)


def _key_of_points(annotation: dict[str, Any], wanted: Scheme | None, path: Path) -> str:
    counts = {k: len(annotation[k]) // 3 for k in ("keypoints", *_WHOLE_BODY) if k in annotation}
    if wanted is None and "face_kpts" in counts:
        _log.warning("Reading the bodies in %s. Scheme ibug68 reads its face_kpts.", path)
    return next((key for key, count in counts.items() if count == len(wanted or ())), "keypoints")


def _names(document: _Document, key: str, wanted: Scheme | None, path: Path) -> PointNames:
    listed = [c for c in document.others.get("categories") or () if c.get(key)]
    categories = [c for c in listed if str(c.get("id")) in document.categories] or listed[:1]
    if len({tuple(category[key]) for category in categories}) > 1:
        kinds = ", ".join(str(category.get("name")) for category in categories)
        raise DatasetError(f"{path}: {kinds} have different keypoints; keep one kind in the file")
    numbers = range(len(document.first.get(key, ())) // 3)
    category: Any = categories[0] if categories and key == "keypoints" else {key: numbers}
    own = list(map(str, category[key]))
    names = PointNames(own, wanted, path, listed=True)
    if len(names.places) < len(own):
        raise DatasetError(f"{path}: two of its keypoints have the same name")
    if names.scheme.name == path.stem and names.scheme is not wanted:
        # Bones count the points from 1. One that names no point is only a line less to draw.
        bones = tuple(
            tuple(int(end) - 1 for end in bone)
            for bone in category.get("skeleton") or ()
            if bone and all(int(end) in range(1, len(own) + 1) for end in bone)
        )
        name = str(category.get("name", path.stem))
        names.scheme = replace(names.scheme, name=name, outline=bones)
    return names


def _samples(
    document: _Document, key: str, names: PointNames, path: Path, links: ImageLinks
) -> Iterator[Sample]:
    seen = links.spool()
    with _as_coco(path):
        for image in document.images.values():
            if (number := str(image["id"])) in seen:
                raise DatasetError(f"{path}: two images have the id {number}")
            seen.add(number)
            size = size_in(image.get("width"), image.get("height"))
            link = links.link(image["file_name"], str(path), stated_size=size)
            annotations = document.annotations.get(number)
            for annotation in annotations:
                yield _sample(link, image, annotation, key, names, path)
            if not annotations:
                yield link.sample(extras={"coco": (image, {})})
        for group in document.annotations.groups():
            if (number := str(next(group)["image_id"])) not in seen:
                raise DatasetError(f"{path}: no image has the id {number} of an annotation")


def _sample(
    link: Link,
    image: Any,
    annotation: Any,
    key: str,
    names: PointNames,
    path: Path,
    usual: Mapping[str, Any] | None = None,
) -> Sample:
    given = annotation[key]
    rows = np.array(given, float)
    if rows.size != 3 * len(names.places):
        raise DatasetError(
            f"{path}: an annotation of {link.image.name} has {rows.size} numbers, "
            f"not 3 for each of {len(names.places)} keypoints"
        )
    rows = rows.reshape(-1, 3)
    own = annotation.get("lineament", {})
    numbers = rows[:, :2]
    visibility = None
    if given[2::3].count(2) < len(rows) or "visibility" in own:  # Most have every point in view.
        numbers = np.where(rows[:, 2:] > 0, numbers, np.nan)
        visibility = _visibility(rows[:, 2], own, "score" in annotation)
    x, y, width, height = map(float, annotation.get(_WHOLE_BODY.get(key, "bbox")) or (0, 0, 0, 0))
    box = (x, y, x + width, y + height) if min(width, height) > 0 else None
    details = details_in(own or usual or {}) if own or usual else {}
    details["visibility"] = None if visibility is None else names.in_order(visibility)
    if details.get("predicted"):
        places = list(names.places.values())
        details["predicted"] = frozenset(places[index] for index in details["predicted"])
    if link.moves_points:
        annotation = {k: v for k, v in annotation.items() if k not in ("area", "segmentation")}
    return link.sample(
        names.in_order(numbers), box=box, extras={"coco": (image, annotation)}, **details
    )


def _visibility(
    flags: Float64Array, details: Mapping[str, Any], has_score: bool
) -> Float64Array | None:
    if (flags % 1 > 0).any() and (flags < 2).all():  # Detectors put a score in place of the flag.
        return flags.clip(0, 1)
    if has_score and not details and not (flags == 2).any():  # Or, as COCO advises, a bare 1.
        return None
    return visibility_beside_flags(details, flags == 1)


def _results(stream: JsonStream, path: Path, links: ImageLinks) -> Labels:
    """The bare list that pycocotools' loadRes takes."""
    results = links.spool()
    count = None
    for result in stream.items():
        if not isinstance(result, dict) or not {"image_id", "keypoints"} <= result.keys():
            raise _foreign(result, path)
        count = count or len(result["keypoints"]) // 3
        results.append(result)
    names = PointNames(map(str, range(count or 0)), None, path, listed=True)

    def samples() -> Iterator[Sample]:
        with _as_coco(path):
            for result in results.values():
                link = links.link(_result_image(result, links, path), str(path))
                predicted = {"confidence": result.get("score"), "predicted": range(count or 0)}
                image = {"id": result["image_id"]}
                yield _sample(link, image, result, "keypoints", names, path, predicted)

    return Labels(samples())


def _result_image(result: dict[str, Any], links: ImageLinks, path: Path) -> str:
    """Others' results have only its id, after which COCO names its images."""
    if "file_name" in result:
        return str(result["file_name"])
    number = result["image_id"]
    name = f"{number:012}" if isinstance(number, int) else str(number)
    if links.need == "images" and not links.folders.has(name):
        raise DatasetError(
            f"{path} is a list of COCO results, which has the id {to_json(number)} of an image and "
            f"not its name, and no image is named {name}. Give each result a file_name"
        )
    return name
