"""Redden the lips and brighten the eyes: python examples/retouch.py PHOTO OUTPUT"""

import argparse
from pathlib import Path

import numpy as np

import lineament

parser = argparse.ArgumentParser(description=__doc__)
for name in ("photo", "output"):
    parser.add_argument(name, type=Path)
given = parser.parse_args()
try:
    faces = lineament.find(given.photo, effort=2)
except lineament.LineamentError as error:
    parser.error(str(error))
if given.output.exists() and given.output.samefile(given.photo):
    parser.error("the output would overwrite the photo")
if not faces:
    parser.error(f"found no face in {given.photo}")

photo = np.atleast_3d(lineament.read_image(given.photo)) * np.ones(3)
for face in faces:
    eyes = face.mask("left_eye") + face.mask("right_eye")
    for mask, gain in ((face.mask("lips"), (1.05, 0.7, 0.78)), (eyes, (1.2, 1.2, 1.2))):
        photo *= 1 + mask[..., None] * np.subtract(gain, 1)
try:
    lineament.write_image(given.output, photo.clip(0, 255).astype(np.uint8))
except lineament.LineamentError as error:
    parser.error(str(error))
