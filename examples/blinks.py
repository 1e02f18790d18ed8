"""Print when each person in a video blinks: python examples/blinks.py VIDEO"""

import argparse

import lineament

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("video")
given = parser.parse_args()

tracker, usual, shut = lineament.Tracker(), {}, set()
for frame in lineament.Video(given.video):
    for face in tracker.update(frame.pixels, frame.time):
        person, opening = face.track_id, (face.opening.left_eye + face.opening.right_eye) / 2
        if opening > 0.7 * usual.setdefault(person, opening):
            usual[person] += (opening - usual[person]) / 20
            shut.discard(person)
        elif person not in shut:
            shut.add(person)
            print(f"{frame.time:.2f} s: person {person} blinks")
