"""Scoring the landmarks that another tool has saved."""

import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lineament.arrays import Array
from lineament.errors import DatasetError
from lineament.evaluation.evaluate import Evaluation, score
from lineament.formats.files import read_lines
from lineament.formats.pts import pts_files, read_pts
from lineament.formats.tables import ByImage
from lineament.records import Dataset
from lineament.schemes import BUILT_IN, Scheme, get_scheme

_log = logging.getLogger("lineament")


def evaluate_predictions(
    path: str | os.PathLike[str],
    dataset: Dataset,
    measure: str | None = None,
    *,
    scheme: str | Scheme | None = None,
) -> Evaluation:
    """Score JSON lines like `lineament find`'s, or a folder of `.pts` files named as the images.

    An image with no prediction on its labelled object is a miss.

    Args:
        scheme: Of the predictions. By default the one that they name, or else the data set's.
    """
    path, named = Path(path), set[str]()
    if path.is_dir():
        entries = [
            (str(p.relative_to(path).with_suffix(".pts")), read_pts(p)) for p in pts_files(path)
        ]
    else:
        entries = list(_json_shapes(path, named))
    if scheme is None and len(named) == 1 and named <= set(BUILT_IN):
        scheme = named.pop()
    elif scheme is None:
        _log.warning("Taking the points in %s to be in scheme %s.", path, dataset.scheme.name)
    source = get_scheme(scheme or dataset.scheme)
    for name, points in entries:
        if len(points) != len(source):
            raise DatasetError(
                f"{path}: {name} has {len(points)} points, "
                f"but scheme {source.name} has {len(source)}"
            )
    found = ByImage(entries)
    shapes = [
        found[str(Path(s.name).with_suffix(".pts")) if path.is_dir() else s.name] for s in dataset
    ]
    if not any(shapes):
        raise DatasetError(f"{path} has no predictions for the images of {dataset.name}")
    return score(shapes, source, dataset, measure, "file", [np.nan] * len(dataset))


def _json_shapes(path: Path, schemes: set[str]) -> Iterator[tuple[str, Array]]:
    for number, line in read_lines(path):
        try:
            record = json.loads(line)
            for face in record.get("faces") or ():
                points = np.array(face["points"], np.float64)
                if points.shape[1:] != (2,):
                    raise ValueError
                points[~np.isfinite(points).all(axis=1)] = np.nan
                schemes.add(str(face.get("scheme")))
                yield str(record["image"]), points
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
            raise DatasetError(
                f"{path}, line {number}: "
                'expected {"image": ..., "faces": [{"points": [[x, y], ...]}]}'
            ) from None
