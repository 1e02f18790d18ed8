"""stasm77 beside Stasm 4.1, on BioID."""

from harness import side_by_side, table, tool

import lineament
from lineament.evaluation.evaluate import score

FIVE_PINS = (
    "right_eye_outer",
    "left_eye_outer",
    "nose_tip",
    "right_mouth_corner",
    "left_mouth_corner",
)


def report(data):
    faces, scheme = (
        lineament.read_dataset(data / "bioid", "bioid20"),
        lineament.get_scheme("stasm77"),
    )
    images = [sample.image for sample in faces]
    ours, stasm = tool("lineament", model="stasm77"), tool("stasm")
    thesis = tool("lineament", model="stasm77", detector="viola-jones")

    def rows(runs, start):
        for label, run in runs.items():
            figures = score(run.found, scheme, faces, "me17", start, run.seconds).summary
            ratio = f"{runs['Stasm 4.1'].ms / run.ms:.1f}×"
            yield [label, figures["median"], figures["misses"], run.ms, ratio]

    header = ["Tool", "Median me17", "Misses", "ms", "Faster than Stasm"]
    runs = side_by_side(
        {"stasm77": ours, "stasm77, Viola-Jones": thesis, "Stasm 4.1": stasm}, "find", images
    )
    table(f"BioID, {len(faces)} faces, end to end:", header, rows(runs, "detector"))

    pins = [
        {scheme.index(name): sample.points[faces.scheme.index(name)].tolist() for name in FIVE_PINS}
        for sample in faces
    ]
    runs = side_by_side({"stasm77": ours, "Stasm 4.1": stasm}, "pinned", images, pins, rounds=2)
    table("The same faces, from five pins at their labelled places:", header, rows(runs, "pins"))
