"""`detect` over many images, as JSON lines."""

import json
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

from lineament.batch.inputs import images_among
from lineament.batch.records import DECIMALS
from lineament.batch.results import Line
from lineament.batch.summary import Summary
from lineament.batch.workers import on_all_cores
from lineament.core.errors import ImageError
from lineament.images.read import page_count
from lineament.model.detect import FaceBox, detect


def box_lines(
    inputs: Iterable[str], summary: Summary, jobs: int | None, **options: Any
) -> Generator[str, None, None]:
    """A line for each image, in order. `summary` counts what is passed over or fails."""

    def boxes_or_error(image: str) -> list[FaceBox] | str:
        try:
            return detect(image, **options)
        except ImageError as error:
            return str(error)

    images = images_among(inputs, summary)
    with closing(on_all_cores(boxes_or_error, _line, images, jobs)) as lines:
        for line in lines:
            yield line.counted(summary)


def _line(image: str, found: list[FaceBox] | str) -> Line:
    if isinstance(found, str):
        return Line(image, json.dumps({"image": image, "error": found}) + "\n", error=found)
    faces = [
        {"box": [round(edge, DECIMALS) for edge in box], "score": round(score, 4)}
        for box, score in found
    ]
    text = json.dumps({"image": image, "faces": faces}) + "\n"
    return Line(image, text, objects=len(faces), pages=page_count(image))
