"""LabelMe's JSON: a file an image, with a shape of the type "point" for each landmark."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from lineament.core.boxes import FARTHEST
from lineament.core.errors import DatasetError, ImageError, LineamentError
from lineament.core.text import opened_text, parse_numbers, read_text
from lineament.datasets.coordinates import PIXELS, corners_of
from lineament.datasets.dataset import Sample
from lineament.datasets.folders import own_files
from lineament.datasets.formats.json_lines import MALFORMED, details_beside_flags, to_json
from lineament.datasets.formats.marks import Drawn, Mark, gathered, group_numbers
from lineament.datasets.formats.shape_files import ImageFileWriter, link_of
from lineament.datasets.json_stream import JsonStream
from lineament.datasets.labels import (
    Labels,
    PointNames,
    require_one_spelling,
    require_size,
    size_in,
)
from lineament.datasets.links import ImageLinks
from lineament.datasets.writer import objects_among
from lineament.images.read import image_size
from lineament.schemes import Scheme

_log = logging.getLogger("lineament")
_VERSION = "5.0.0"  # Of LabelMe, whose files have not changed since in what is written here.
_HIDDEN = ("occluded", "hidden")  # A point's flags.
_ITS_KEYS = re.compile(r'"(shapes|imagePath|imageData)"\s*:')
_HAS_POINTS = re.compile(r'"shape_type"\s*:\s*"points?"|"lineament"\s*:')
_GLANCE = 1 << 14  # characters
Entry = dict[str, Any]


def labelme_files(folder: Path) -> list[Path]:
    """None, unless one of them has a point. LabelMe is also used to outline things."""
    files = list(_files_in(folder))
    return files if any(_HAS_POINTS.search(read_text(file)) for file in files) else []


def _files_in(folder: Path, *, tell_of_empty: bool = False) -> Iterator[Path]:
    for path in own_files(folder, [".json"]):
        try:
            with opened_text(path) as file:
                start = file.read(_GLANCE)
        except DatasetError:
            continue
        if _ITS_KEYS.search(start):
            yield path
        elif tell_of_empty and not start:  # As a crash leaves one.
            _log.warning("Passing over %s, which is empty.", path)


def read_labelme(path: Path, scheme: Scheme | None, links: ImageLinks) -> Labels:
    """One file, or those in a folder."""
    images = links.spool()
    stated: dict[str, None] = {}
    seen: dict[str, None] = {}
    for file in _files_in(path, tell_of_empty=True) if path.is_dir() else [path]:
        with _as_labelme(file):
            document = _document(file)
            ours = document.pop("lineament", None) or {}
            stated = stated or dict.fromkeys(map(str, ours.get("names", ())))
            objects, rest = _objects(document.pop("shapes"), ours.get("objects", {}), file)
            seen |= {name: None for one in objects for name in one.points}
            require_size(1, len(seen), path)
            images.append((file, document, objects, rest))
    drawn = (one.points for _, _, objects, _ in images.values() for one in objects)
    require_one_spelling(stated | seen, chain([stated], drawn), path)
    names = PointNames(stated | seen, scheme, path, listed=bool(stated))
    return Labels(_samples(images.values(), names, links), names.scheme)


@contextmanager
def _as_labelme(path: Path) -> Iterator[None]:
    try:
        yield
    except LineamentError:
        raise
    except MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a shape is malformed"
        raise DatasetError(f"cannot read {path} as LabelMe's: {cause}") from None


def _document(path: Path) -> Entry:
    """Without its copy of the image."""
    with opened_text(path) as file:
        stream = JsonStream(file, path)
        document: Entry = stream.value()
        stream.require_end()
    document.pop("imageData", None)
    return document


def _objects(shapes: list[Entry], details: Entry, path: Path) -> tuple[list[Drawn], list[Entry]]:
    """With the shapes that are part of none."""
    points = []
    boxes = []
    for shape in shapes:
        kind = shape.get("shape_type")
        if kind not in ("point", "points", "rectangle"):
            continue
        if (label := shape["label"]) in (None, "") and kind != "rectangle":
            raise DatasetError(f"{path}: a point has no label")
        label = str(label)
        corners = [_corner(xy, path, label) for xy in shape["points"]]
        group = None if shape.get("group_id") is None else int(shape["group_id"])
        if kind == "rectangle":  # Some tools give all four corners.
            xs, ys = zip(*corners, strict=True)
            boxes.append(Mark(label, (min(xs), min(ys), max(xs), max(ys)), group, given=shape))
        elif kind == "point" or len(corners) == 1:
            (point,) = corners
            flags = shape.get("flags") or {}
            hidden = any(is_set for flag, is_set in flags.items() if flag.lower() in _HIDDEN)
            points.append(Mark(label, point, group, hidden, shape))
    objects = gathered(points, boxes, path)
    by_group = {one.group: one for one in objects if one.group is not None}
    ordered = []
    for key, own in details.items():
        one = by_group.pop(int(key), None)
        if one is None and own.get("unlabelled"):
            box = next((box for box in boxes if box.group == int(key)), None)
            one = Drawn(box=box, group=int(key))
        if one is not None:
            one.details = own
            ordered.append(one)
    ordered += [one for one in objects if one.group is None or one.group in by_group]
    used = {id(m.given) for one in ordered for m in (*one.points.values(), one.box) if m}
    return ordered, [shape for shape in shapes if id(shape) not in used]


def _corner(numbers: list[Any], path: Path, label: str) -> list[float]:
    match numbers:
        case [float() as x, float() as y] if abs(x) + abs(y) < FARTHEST:
            return [x, y]
    return parse_numbers(list(map(str, numbers)), 2, f"{path}, {label}")


def _samples(
    images: Iterable[tuple[Path, Entry, list[Drawn], list[Entry]]],
    names: PointNames,
    links: ImageLinks,
) -> Iterator[Sample]:
    for file, document, objects, rest in images:
        with _as_labelme(file):
            size = size_in(document.get("imageWidth"), document.get("imageHeight"))
            link = link_of(file, links, PIXELS, str(document["imagePath"]), size, trust_host=True)
            kept = {"document": document, "rest": [] if link.moves_points else rest}
            for one in objects:
                yield one.sample(link, names, {"labelme": kept | {"object": one}})
            if not objects:
                yield link.sample(extras={"labelme": kept})


class LabelMeWriter(ImageFileWriter):
    """LabelMe keeps our key "lineament", which lists all the points and each group's details."""

    def prepare(self) -> None:
        super().prepare()
        self.require_names(bool)

    def image_text(self, samples: Sequence[Sample], image: str) -> str:
        kept: Entry = next((s.extras["labelme"] for s in samples if "labelme" in s.extras), {})
        rest = kept.get("rest", [])
        objects = objects_among(samples)
        before = [s.extras.get("labelme", {}).get("object") or Drawn() for s in objects]
        groups = group_numbers([one.group for one in before], (s.get("group_id") for s in rest))
        shapes: list[Entry] = []
        details = {}
        for sample, old, group in zip(objects, before, groups, strict=True):
            shapes += self._shapes(sample, old, group)
            details[group] = details_beside_flags(sample)
            if not sample.labelled:
                details[group]["unlabelled"] = True
        # The shapes come early, where `_files_in` looks for them.
        document = {"version": _VERSION, "flags": {}, "shapes": shapes + rest}
        document |= kept.get("document", {}) | {"imagePath": image, "imageData": None}
        try:
            document["imageWidth"], document["imageHeight"] = image_size(samples[0].image)
        except ImageError:  # Then its points are as they came, and so is any size.
            document = document | {key: document.get(key) for key in ("imageWidth", "imageHeight")}
        document["lineament"] = {"names": self.scheme.points, "objects": details}
        fields = (f"{json.dumps(key)}: {to_json(value)}" for key, value in document.items())
        return "{\n" + ",\n".join(fields) + "\n}\n"

    def _shapes(self, sample: Sample, old: Drawn, group: int) -> Iterator[Entry]:
        if sample.box is not None:
            drawn = old.box.given if old.box else {"label": self.scheme.name, "flags": {}}
            corners = corners_of(sample.box).tolist()
            yield drawn | {"points": corners, "group_id": group, "shape_type": "rectangle"}
        rows = zip(self.scheme.points, self.rounded(sample).tolist(), sample.hidden, strict=False)
        for name, (x, y), hidden in rows:
            if x == x:
                given: Entry = old.points[name].given if name in old.points else {"label": name}
                flags = given.get("flags") or {}
                flags = {
                    flag: False if flag.lower() in _HIDDEN else on for flag, on in flags.items()
                }
                if hidden:
                    flags["occluded"] = True
                point = {"points": [[x, y]], "group_id": group, "shape_type": "point"}
                yield given | point | {"flags": flags}
