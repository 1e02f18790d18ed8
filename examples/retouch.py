"""Redden the lips and brighten the eyes: python examples/retouch.py PHOTO OUTPUT"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import lineament

parser = argparse.ArgumentParser(description=__doc__)
for name in ("photo", "output"):
    parser.add_argument(name)
given = parser.parse_args()
if Path(given.output).resolve() == Path(given.photo).resolve():
    parser.error("the output would overwrite the photo")
try:
    faces = lineament.find(given.photo, effort=2)
except lineament.LineamentError as error:
    parser.error(str(error))
if not faces:
    parser.error(f"found no face in {given.photo}")

photo = np.atleast_3d(lineament.read_image(given.photo)) * np.ones(3)
for face in faces:
    eyes = face.mask("left_eye") + face.mask("right_eye")
    for mask, gain in ((face.mask("lips"), (1.05, 0.7, 0.78)), (eyes, (1.2, 1.2, 1.2))):
        photo *= 1 + mask[..., None] * np.subtract(gain, 1)
try:
    Image.fromarray(photo.clip(0, 255).astype(np.uint8)).save(given.output)
except (OSError, ValueError) as error:
    parser.error(f"cannot write {given.output}: {error}")
