"""Faces with none of the bundled weights: python examples/own_weights.py LABELS MODEL PHOTO

The landmarks are learnt from your own labels, and the boxes come from your own detector.
"""

import sys

import cv2

import lineament

cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")


def detector(image):
    """Any function from an image to rows of x0, y0, x1, y1 will do."""
    return [(x, y + h / 6, x + w, y + h) for x, y, w, h in cascade.detectMultiScale(image)]


model = lineament.train(lineament.read_dataset(sys.argv[1]), detector=detector)
model.save(sys.argv[2])
for face in model.find(sys.argv[3], detector=detector):
    if face.confidence > 0.5:
        print(face.points.round(1).tolist())
