"""Train the bundled face68. It resumes from its checkpoint."""

from dataclasses import replace

from data import arguments, backgrounds, bundled, figures, wider, wild_faces

import lineament
from lineament import NetworkSettings, Schedule
from lineament.progress import bars

SETTINGS = NetworkSettings(
    sizes=(24, 34, 50, 74, 98),
    units=(8, 16, 24, 24, 24),
    width=160,
    dropout=0.15,
    schedule=Schedule(views=2_300_000, reuse=14, batch=512, rate=2e-3, decay=0.25),
)
CARD = {
    "name": "face68",
    "method": "network",
    "data": "300-W's training faces (Sagonas et al. 2013), less 138 that calibrate it. "
    "WIDER FACE boxes (Yang et al. 2016) and backgrounds (J. Söderberg's haarcascade-negatives) "
    "teach only its confidence",
    "terms": "Non-commercial use only, as the data's terms require",
    "recipe": "python recipes/face68.py DATA",
}


def build(data, checkpoint, settings=SETTINGS, progress=bars):
    scenes = wider(data, "train") + backgrounds(data, "train")
    faces = wild_faces(data)
    model = lineament.train(
        faces, settings, scenes=scenes, checkpoint=checkpoint, progress=progress
    )
    measured = figures(model, data, "300w/common", "300w/challenging")
    return replace(model, card={**model.card, **CARD, "figures": measured})


if __name__ == "__main__":
    options = arguments(__doc__, bundled("face68"))
    build(options.data, options.checkpoints / "face68.pt").save(options.output)
