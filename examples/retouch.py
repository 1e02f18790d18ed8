"""Redden the lips and brighten the eyes: python examples/retouch.py PHOTO OUTPUT"""

import sys

import numpy as np
from PIL import Image

import lineament

photo = np.atleast_3d(lineament.read_image(sys.argv[1])) * np.ones(3)
for face in lineament.find(sys.argv[1], effort=2):
    eyes = face.mask("left_eye") + face.mask("right_eye")
    for mask, gain in ((face.mask("lips"), (1.05, 0.7, 0.78)), (eyes, (1.2, 1.2, 1.2))):
        photo *= 1 + mask[..., None] * np.subtract(gain, 1)
Image.fromarray(photo.clip(0, 255).astype(np.uint8)).save(sys.argv[2])
