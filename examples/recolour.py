"""Recolour the eyes: python examples/recolour.py PHOTO OUTPUT"""

import argparse
from pathlib import Path

import numpy as np
from PIL import ImageColor

import lineament

parser = argparse.ArgumentParser(description=__doc__)
for name in ("photo", "output"):
    parser.add_argument(name, type=Path)
parser.add_argument("--colour", type=ImageColor.getrgb, default="seagreen", help="name or #rrggbb")
given = parser.parse_args()
try:
    faces = lineament.find(given.photo)
except lineament.LineamentError as error:
    parser.error(str(error))
if given.output.exists() and given.output.samefile(given.photo):
    parser.error("the output would overwrite the photo")
if not faces:
    parser.error(f"found no face in {given.photo}")

photo = np.atleast_3d(lineament.read_image(given.photo)) * np.ones(3)
grey = photo.mean(axis=2, keepdims=True)
for face in faces:
    iris = face.mask("iris")[..., None]  # The lids clip it, so a shut eye is left alone.
    if iris.any():
        # The iris keeps its shading: the pupil stays dark, and a glint stays white.
        usual = np.average(grey, weights=iris)
        shading = np.minimum(grey / max(usual, 1), 1)
        glint = np.maximum(grey - usual, 0) / max(255 - usual, 1)
        dyed = 0.7 * shading * given.colour[:3] * (1 - glint) + 255 * glint
        photo += iris * (dyed - photo)
try:
    lineament.write_image(given.output, photo.round().astype(np.uint8))
except lineament.LineamentError as error:
    parser.error(str(error))
