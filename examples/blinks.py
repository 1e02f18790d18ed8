"""Print when each person in a video blinks: python examples/blinks.py VIDEO"""

import argparse

import lineament

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("video")
given = parser.parse_args()

tracker = lineament.Tracker()
blinks = lineament.BlinkFinder()
try:
    for frame in lineament.Video(given.video, grey=True):
        faces = tracker.update(frame.pixels, frame.time)
        for person, start, end, is_blink in blinks.update(faces, frame.time):
            deed = "blinks" if is_blink else f"has their eyes shut for {end - start:.2f} s"
            print(f"{start:.2f} s: person {person} {deed}")
except lineament.LineamentError as error:
    parser.error(str(error))
