"""Blur every face in a photo or a video: python examples/blur.py INPUT BLURRED

BLURRED is a photo or a silent video, according to its ending. A missed face is worse than a blurred
lamp, so the threshold is low, and a face stays blurred for a moment after it was last seen. Faces
can still be missed: look at the result before you publish it.
"""

import argparse
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import lineament
from lineament.images.video import video_writer

PHOTO_ENDINGS = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
HELD = 0.3  # seconds
SMALLEST = 12  # px
MARGIN = 0.35  # Of a face's box, which runs only from the brows to the chin.


@cache
def tracker_for(shape, threshold):
    min_face = min(SMALLEST / max(shape), 0.05)
    return lineament.BoxTracker(min_face=min_face, threshold=threshold, hold=HELD)


def boxes_in(pixels, time, lowest):
    # A face that the frame's side cuts in half looks whole beside its mirror image. Anything
    # symmetric looks a little like a face, so that second search has a higher threshold.
    for border, threshold in ((0, lowest), (min(pixels.shape[:2]) // 4, 0.7)):
        padded = np.pad(pixels, [(0, 0), (border, border), (0, 0)], "symmetric")
        for face in tracker_for(padded.shape, threshold).update(padded, time):
            yield np.subtract(face.box, (border, 0, border, 0))


def blurred(frame, threshold):
    picture = Image.fromarray(frame.pixels).convert("RGB")
    for box in list(boxes_in(np.asarray(picture), frame.time, threshold)):
        margin = MARGIN * float(box[2] - box[0])
        window = box + (-margin, -margin, margin, margin)
        window = window.clip(0, picture.size * 2).round().astype(int).tolist()
        picture.paste(picture.crop(window).filter(ImageFilter.BoxBlur(margin)), window[:2])
    return picture


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("input", type=Path)
parser.add_argument("blurred", type=Path)
parser.add_argument("--threshold", type=float, help="lower blurs more; 0.05, or 0.3 for a video")
given = parser.parse_args()
if given.blurred.exists():
    parser.error(f"{given.blurred} exists already")

is_photo = given.blurred.suffix.lower() in PHOTO_ENDINGS
# In a video, a face needs to pass the threshold only once, and is then followed at lower scores.
threshold = given.threshold or (0.05 if is_photo else 0.3)
video = lineament.Video(given.input)  # A photo is a video of one frame.
try:
    if is_photo:
        first, *others = islice(video, 2)
        if others:
            parser.error(f"{given.input} holds several pictures: give one photo, or write an .mp4")
        lineament.write_image(given.blurred, np.asarray(blurred(first, threshold)))
    else:
        with video_writer(given.blurred) as add:
            for frame in video:
                add(np.asarray(blurred(frame, threshold)), frame.time)
except (lineament.LineamentError, OSError) as error:
    parser.error(str(error))
if video.fault:
    parser.error(f"{given.blurred} is not complete: {video.fault}")
