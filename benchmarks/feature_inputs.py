"""The files that the features are timed on, made from IMM at so many `times` the usual size."""

import shutil
from dataclasses import replace
from itertools import cycle, islice

import cv2
import numpy as np
import pydicom
from feature_calls import (
    CROWD,
    FACES,
    FRAMES,
    NETWORK_VIEWS,
    OBJECTS,
    PRETRAINED_VIEWS,
    SHAPES,
    WIDE_ROW,
    labels_in,
)
from sequences import RATE, Sequence, script_of

import lineament
from lineament.datasets.registry import FORMATS
from lineament.images.video import video_writer

_CROWD_COLUMNS = 20
_HEAD = np.s_[100:460, 140:500]  # Where the head is, in IMM's photos.
_OBJECT_POINTS = np.s_[::5]


def for_faces(folder, faces, times):
    copied = _photos(folder, faces, FACES * times)
    lineament.write_dataset(copied, folder / "faces.csv")
    _write_crowd(folder / "crowd.jpg", faces[: CROWD * times])
    (folder / "dicom").mkdir()
    for sample in copied:
        _write_dicom(folder / "dicom" / f"{sample.image.stem}.dcm", sample.image)
    frames = Sequence(copied[0].name, **script_of(copied[0], FRAMES * times, sway=0.4))
    with video_writer(folder / "clip.mp4") as add:
        for number, (frame, _) in enumerate(frames):
            add(frame, number / RATE)


def for_files(folder, faces, times):
    copied = _photos(folder, faces, SHAPES * times)
    for name in FORMATS:
        lineament.write_dataset(copied, labels_in(folder, name), name)
    points = np.random.default_rng(0).uniform(0, 480, (WIDE_ROW * times, 2))
    sample = lineament.Sample(copied[0].image, points)
    wide = lineament.Dataset([sample], lineament.Scheme.numbered(len(points)))
    lineament.write_dataset(wide, folder / "wide.csv")


def for_methods(folder, faces, times):
    copied = _photos(folder, faces, FACES * times)
    lineament.write_dataset(copied, folder / "faces.csv")
    # With so few points and no names, the faces are to Lineament as any other object.
    objects = [replace(s, points=s.points[_OBJECT_POINTS]) for s in copied[:: FACES // OBJECTS]]
    scheme = lineament.Scheme.numbered(len(objects[0].points))
    lineament.write_dataset(lineament.Dataset(objects, scheme), folder / "objects.csv")
    for method, settings in {
        "network": f"[schedule]\nviews = {NETWORK_VIEWS * times}",
        "pretrained": f"views = {PRETRAINED_VIEWS}",
    }.items():
        (folder / f"{method}.toml").write_text(f'method = "{method}"\n{settings}\n', "utf-8")


def _photos(folder, faces, count):
    """So many of the faces, each on a copy of its photo with a name of its own."""
    (folder / "photos").mkdir(parents=True)
    samples = []
    for number, sample in enumerate(islice(cycle(faces), count)):
        copy = shutil.copyfile(
            sample.image, folder / "photos" / f"{number:04}{sample.image.suffix}"
        )
        samples.append(replace(sample, image=copy))
    return faces.with_samples(samples)


def _write_crowd(path, faces):
    heads = [cv2.resize(cv2.imread(sample.name)[_HEAD], (120, 120)) for sample in faces]
    rows = [heads[at : at + _CROWD_COLUMNS] for at in range(0, len(heads), _CROWD_COLUMNS)]
    cv2.imwrite(str(path), np.vstack([np.hstack(row) for row in rows]))


def _write_dicom(path, photo):
    """In 12 bits, as most radiographs are."""
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    pixels = 16 * lineament.read_image(photo, grey=True).astype(np.uint16)
    file.set_pixel_data(pixels, "MONOCHROME2", 12)
    file.save_as(path, enforce_file_format=True)
