"""Load an interview into pandas, and sum up each person: python examples/interview.py VIDEO FOLDER

The video is tracked into a CSV file in FOLDER, which a second run takes up. It needs pandas.
Each row is a person. `smiling` and `at_camera` are fractions of their frames, and `mean_yaw` is in
degrees.
"""

import argparse
from pathlib import Path

import numpy as np

import lineament

try:
    import pandas as pd
except ImportError:
    raise SystemExit("This example needs pandas. Run: pip install pandas") from None

AT_THE_CAMERA = 10  # degrees
SMILING = 0.5

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("video", type=Path)
parser.add_argument("folder", type=Path)
given = parser.parse_args()

results = given.folder / f"{given.video.stem}.csv"
try:
    summary = lineament.track_to_file(given.video, results, resume=True)
except lineament.LineamentError as error:
    parser.error(str(error))
if summary.failed:
    parser.error(f"{given.video} could not be read whole")
# A spreadsheet may have saved it since, with semicolons and decimal commas.
has_semicolons = "found" not in pd.read_csv(results, nrows=0)
table = pd.read_csv(results, sep=";", decimal=",") if has_semicolons else pd.read_csv(results)
if "found" not in table or table["time"].dtype.kind not in "if":
    parser.error(f"cannot read {results} as it was saved: move it away, and run this again")
if not table["found"].any():
    parser.error(f"found no face in {given.video}")

# Frames need not be evenly spaced, so each lasts until the next.
times = table["time"].drop_duplicates()
lengths = times.diff().shift(-1).ffill().set_axis(times)
seen = table[table["found"] == 1]
frames = pd.DataFrame(
    {
        "id": seen["id"].astype(int),
        "seconds": seen["time"].map(lengths),
        "blink": seen["blink"],
        "smiling": seen[["mouthSmileLeft", "mouthSmileRight"]].mean(axis=1) > SMILING,
        "at_camera": np.hypot(seen["gaze_yaw"], seen["gaze_pitch"]) < AT_THE_CAMERA,
        "yaw": seen["yaw"],
    }
)
people = frames.groupby("id").agg(
    seconds=("seconds", "sum"),
    blinks=("blink", "sum"),
    smiling=("smiling", "mean"),
    at_camera=("at_camera", "mean"),
    mean_yaw=("yaw", "mean"),
)
people["blinks_a_minute"] = 60 * people["blinks"] / people["seconds"]
print(people.round(2).to_string())
