"""Clear faces that are awkwardly framed: too close, half outside, or small in a large photo."""

from functools import partial

import cv2
import numpy as np
from contenders import MODELS, finders, found_in_pixels, labelled_faces, share
from harness import table

import lineament
from lineament.core.geometry import bounding_box, similarity, size_of, transform
from lineament.evaluation.evaluate import on_object

_FACES = 128
_FRAME = (640, 480)
_EDGES = ((0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1))  # The middle of each, as shares of the frame.
_GRID = 4
_CELL = (600, 400)
_SMALL = 93  # px


def report(data, models=MODELS, part="test"):
    faces = next(iter(labelled_faces(data, part).values()))
    faces = list(faces)[:: len(faces) // _FACES][:_FACES]
    trials = {
        "The face is 1.1× the picture's height": partial(_close_ups, overflow=1.1),
        "The face is 1.4× the picture's height": partial(_close_ups, overflow=1.4),
        "It is half outside, at the left or right": partial(_half_out, edges=_EDGES[:2]),
        "It is half outside, at the top or bottom": partial(_half_out, edges=_EDGES[2:]),
        f"Sixteen faces of {_SMALL} px share a 2400×1600 picture": _group_photos,
    }
    tools = finders(models)
    rows = []
    for name, make in trials.items():
        pictures, truths = zip(*make(faces), strict=True)
        rows.append([name])
        for found in found_in_pixels(tools, pictures).values():
            pairs = zip(found, truths, strict=True)
            matches = [on_object(shapes, truth) for shapes, some in pairs for truth in some]
            rows[-1].append(share([match is not None for match in matches]))
    table(f"This is the share of {len(faces)} faces that are found:", ["Framing", *tools], rows)


def _close_ups(faces, overflow):
    for face in faces:
        picture, points = _placed(face, overflow * _FRAME[1], (0.5, 0.5), _FRAME)
        yield picture, [points]


def _half_out(faces, edges):
    for number, face in enumerate(faces):
        picture, points = _placed(face, 200, edges[number % len(edges)], _FRAME)
        yield picture, [points]


def _group_photos(faces):
    corners = [(column * _CELL[0], row * _CELL[1]) for row, column in np.ndindex(_GRID, _GRID)]
    for first in range(0, len(faces), len(corners)):
        group = faces[first : first + len(corners)]
        cells, shapes = zip(*(_placed(f, _SMALL, (0.5, 0.5), _CELL) for f in group), strict=True)
        rows = [np.hstack(cells[start : start + _GRID]) for start in range(0, len(cells), _GRID)]
        yield (
            np.vstack(rows),
            [points + corner for points, corner in zip(shapes, corners, strict=True)],
        )


def _placed(face, size, place, frame):
    """A frame and its points, with the face at that size and its box centred on `place`."""
    scale = size / size_of(face.points)
    centre = np.reshape(bounding_box(face.points), (2, 2)).mean(axis=0)
    matrix = similarity(scale, 0, *(np.multiply(place, frame) - scale * centre))
    image = lineament.read_image(face.image)
    picture = cv2.warpAffine(image, matrix, frame, borderMode=cv2.BORDER_REPLICATE)
    return picture, transform(matrix, face.points)
