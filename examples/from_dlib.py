"""dlib's usual script, with its 68 points in its order: python examples/from_dlib.py PHOTO"""

import sys

import cv2

import lineament

image = cv2.imread(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__))  # BGR will do.
for face in lineament.find(image):  # It was: for box in detector(image): predictor(image, box)
    x, y = face.points[30]  # It was: shape.part(30).x, shape.part(30).y
    print(f"nose tip at {x:.0f}, {y:.0f}, in the box {[round(edge) for edge in face.box]}")
