"""Writing COCO's keypoint JSON, an entry a line."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from lineament.core.errors import ImageError
from lineament.core.geometry import bounding_box
from lineament.datasets.dataset import Sample
from lineament.datasets.formats.json_lines import details_beside_flags, to_json
from lineament.datasets.spool import Spool
from lineament.datasets.writer import Writer, by_image, objects_among
from lineament.images.read import image_size

_HIDDEN = 1
_VISIBLE = 2
Entry = dict[str, Any]


class _Ids:
    """Entries keep the ids that they had. The rest are numbered after those, once all are known."""

    def __init__(self) -> None:
        self._taken = Spool()
        self._largest = 0
        self._new = 0

    def __contains__(self, old: object) -> bool:
        return str(old) in self._taken

    def reserve(self, old: object) -> tuple[object, int]:
        """A ticket for `final`."""
        if old is None or str(old) in self._taken:
            self._new += 1
            return None, self._new
        self._taken.add(str(old))
        if isinstance(old, int):
            self._largest = max(self._largest, old)
        return old, 0

    def final(self, ticket: tuple[object, int]) -> object:
        old, new = ticket
        return self._largest + new if new else old


class _CocoFile(Writer):
    def kept(self) -> tuple[Entry, list[Entry], bool]:
        """The source's other fields and annotations, and whether its points were these."""
        others, rest, points = self.extras.get("coco", ({}, [], ()))
        return others, rest, points == self.scheme.points and bool(others.get("categories"))

    @cached_property
    def category_id(self) -> object:
        """Of the source's category with these points. It may list others that it never uses."""
        others, _, same = self.kept()
        listed = [c for c in others["categories"] if c.get("keypoints")] if same else []
        own = [c for c in listed if tuple(map(str, c["keypoints"])) == self.scheme.points]
        alike = [c for c in listed if len(c["keypoints"]) == len(self.scheme)]
        return next((category["id"] for category in own + alike), 1)

    def keypoints(self, sample: Sample) -> list[float]:
        hidden = set(np.flatnonzero(sample.hidden).tolist())
        keypoints: list[float] = []
        for index, (x, y) in enumerate(self.numbers(sample).tolist()):
            keypoints += (x, y, _HIDDEN if index in hidden else _VISIBLE) if x == x else (0, 0, 0)
        return keypoints


class CocoWriter(_CocoFile):
    def pieces(self, samples: Iterable[Sample]) -> Iterator[str]:
        samples = self.with_earlier(samples)
        others, rest, same = self.kept()
        if not same:
            others = {"info": {}, "licenses": []} | others | {"categories": [self._category()]}
            rest = []
        image_ids = _Ids()
        annotation_ids = _Ids()
        for annotation in rest:
            annotation_ids.reserve(annotation.get("id"))
        tickets = Spool()  # Of each image, by its name.
        images = Spool()
        annotations = Spool()
        for group in filter(None, map(self.checked, by_image(samples))):
            name = self.name(self.image_of(group[0]))
            if name not in tickets:
                image = self._image(name, group[0])
                tickets.add(name, image_ids.reserve(image.get("id")))
                images.append((tickets.last(name), image))
            image_ticket = tickets.last(name)
            had_one = group[0].extras.get("coco", ({}, {}))[1]
            for sample in group if had_one else objects_among(group):
                old = sample.extras.get("coco", ({}, {}))[1]
                annotation = self._annotation(sample, old if same else {})
                annotations.append(
                    (annotation_ids.reserve(old.get("id")), image_ticket, annotation)
                )

        # Those of images that have been left out would point at nothing, or at another image.
        rest = [annotation for annotation in rest if annotation.get("image_id") in image_ids]

        def numbered(ticket: Any, image_ticket: Any, annotation: Entry) -> Entry:
            ids = {"id": annotation_ids.final(ticket), "image_id": image_ids.final(image_ticket)}
            return ids | annotation | ids

        yield to_json(others)[:-1] + ',\n"images": '
        yield from _array(image | {"id": image_ids.final(t)} for t, image in images.values())
        yield ',\n"annotations": '
        yield from _array(chain((numbered(*entry) for entry in annotations.values()), rest))
        yield "}\n"

    def _category(self) -> Entry:
        scheme = self.scheme
        bones = [[a + 1, b + 1] for line in scheme.outline for a, b in pairwise(line)]
        return {"id": 1, "name": scheme.name, "keypoints": scheme.points, "skeleton": bones}

    def _image(self, name: str, sample: Sample) -> Entry:
        old: Entry = sample.extras.get("coco", ({}, {}))[0]
        try:
            width, height = image_size(sample.image)
        except ImageError:  # Then its points are as they came, and so is any size.
            return {"id": None} | old | {"file_name": name}
        return {"id": None} | old | {"file_name": name, "width": width, "height": height}

    def _annotation(self, sample: Sample, old: Entry) -> Entry:
        x0, y0, x1, y1 = sample.box or (
            bounding_box(sample.points) if sample.labelled else (0, 0, 0, 0)
        )
        bbox = [round(float(side), 8) for side in (x0, y0, x1 - x0, y1 - y0)]
        keypoints = self.keypoints(sample)
        annotation = {"category_id": self.category_id, "iscrowd": 0, "area": bbox[2] * bbox[3]}
        annotation |= old | {"bbox": bbox, "keypoints": keypoints}
        annotation["num_keypoints"] = sum(map(bool, keypoints[2::3]))
        annotation.pop("lineament", None)
        if sample.confidence is not None:
            annotation["score"] = sample.confidence
        details = details_beside_flags(sample)
        return annotation | ({"lineament": details} if details else {})


class CocoResultsWriter(_CocoFile):
    """The bare list that pycocotools' loadRes takes.

    An image has the id that it had in a COCO file. Otherwise that is its stem, as a number if it is
    one, which is how COCO names its own images.
    """

    def pieces(self, samples: Iterable[Sample]) -> Iterator[str]:
        kept = (s for sample in self.with_earlier(samples) for s in self.checked([sample]))
        yield from _array(self._result(sample) for sample in kept if sample.labelled)
        yield "\n"

    def _result(self, sample: Sample) -> Entry:
        image, old = sample.extras.get("coco", ({}, {}))
        name = self.name(self.image_of(sample))
        stem = PurePosixPath(name).stem
        return {
            "image_id": image.get("id", int(stem) if stem.isdecimal() else stem),
            "file_name": name,
            "category_id": old.get("category_id", self.category_id),
            "keypoints": self.keypoints(sample),
            "score": 1.0 if sample.confidence is None else sample.confidence,
            "lineament": details_beside_flags(sample),
        }


def _array(entries: Iterable[Entry]) -> Iterator[str]:
    yield "["
    for number, entry in enumerate(entries):
        yield (",\n" if number else "\n") + to_json(entry)
    yield "\n]"
