"""Try on a pair of glasses: python examples/glasses.py PHOTO OUTPUT"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import lineament

parser = argparse.ArgumentParser(description=__doc__)
for name in ("photo", "output"):
    parser.add_argument(name, type=Path)
given = parser.parse_args()
try:
    faces = lineament.find(given.photo)
except lineament.LineamentError as error:
    parser.error(str(error))
if given.output.exists() and given.output.samefile(given.photo):
    parser.error("the output would overwrite the photo")
if not faces:
    parser.error(f"found no face in {given.photo}")

# Wires in the head's own coordinates: centimetres from between the eyeballs, with y down, z back.
turn = np.linspace(0, 2 * np.pi, 80)
x = 3.5 + 2.6 * np.cos(turn)
rim = np.c_[x, 0.2 + 2.0 * np.sin(turn), 0.02 * x**2 - 3.3]
bridge = np.linspace((0, -0.7, -3.4), (1.05, -0.5, -3.3), 10)
hinge = np.linspace((5.95, -0.5, -2.6), (7.0, -0.5, -2.2), 10)
arm = np.linspace(hinge[-1], (8.0, -0.3, 6.5), 60)
wires = [wire * (side, 1, 1) for wire in (rim, bridge, hinge, arm) for side in (-1, 1)]

ZOOM = 3  # Drawn large and then reduced, for smooth edges.
photo = Image.fromarray(lineament.read_image(given.photo)).convert("RGB")
frames = Image.new("L", (photo.width * ZOOM, photo.height * ZOOM))
pen = ImageDraw.Draw(frames)
for face in faces:
    matrix = face.pose.matrix
    centimetre = np.linalg.norm(matrix[0, :3])
    for wire in wires:
        placed = wire @ matrix[:3, :3].T + matrix[:3, 3]
        in_front = placed[:, 2] < face.mesh.depth_at(placed[:, :2]) + 0.5 * centimetre
        corners = (placed[:, :2] + 0.5) * ZOOM - 0.5
        for at in np.flatnonzero(in_front[:-1] & in_front[1:]):
            ends = corners[at : at + 2].ravel().tolist()
            pen.line(ends, fill=255, width=round(0.3 * centimetre * ZOOM))
photo.paste((120, 20, 30), mask=frames.reduce(ZOOM))
try:
    lineament.write_image(given.output, np.asarray(photo))
except lineament.LineamentError as error:
    parser.error(str(error))
