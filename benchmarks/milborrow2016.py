"""Milborrow's (2016) comparisons, repeated with small models that differ in one thing each."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from data import muct
from fitting import test_sets
from harness import table
from threadpoolctl import threadpool_limits

import lineament
from lineament import AsmSettings, Hat, Scheme
from lineament.core.parallel import in_parallel
from lineament.core.progress import silent
from lineament.detection.cnn import bundled_detector
from lineament.detection.detection import Detector
from lineament.detection.viola_jones import ViolaJones
from lineament.evaluation.evaluate import score
from lineament.fitting.stage import search
from lineament.fitting.starts import OnAnchors, StartShapes
from lineament.head.pose import pose_of
from lineament.model.face_scanner import SCANS
from lineament.schemes.faces import ME17
from lineament.training.asm.train import AsmTrainer
from lineament.training.data.augmentation import Augmenter
from lineament.training.data.crops import ObjectCrops
from lineament.training.data.split import split_for_training
from lineament.training.methods import METHODS
from lineament.training.settings import MATCHERS

HEADER = ["Median me17", "90th percentile", "Search, ms", "Training, s"]
_LEAST_LOGIT = 3
# What each kind of start shape may not use of a detection.
_STARTS = {
    "box": {"anchors": None, "roll": 0},
    "box, turned upright": {"anchors": None},
    "eyes and mouth": {},
}


class Trained(NamedTuple):
    """Stages alone. Calibrating their confidence would take longer, and moves no point."""

    stages: tuple
    starts: StartShapes
    scheme: Scheme
    seconds: float


@dataclass
class Given(Detector):
    """What a detector has already found in one image."""

    has_rough_boxes = True  # So that a row with anchors starts from them.

    detections: list

    def detect(self, image, smallest):
        return self.detections


def report(data):
    faces = _decoded(muct(data, "abde")[::7])
    bioid = _decoded(lineament.read_dataset(data / "bioid", "bioid20"))
    print(
        f"\nEach model learns from {len(faces)} MUCT faces and their mirror images, "
        "and is tested on BioID."
    )
    _report_models(faces, bioid)
    sets = test_sets(data)
    model = lineament.load("stasm77")
    _report_starts(model, _decoded(sets["common"]))
    _report_views(model, _decoded(sets["full"]), bioid)


def _decoded(faces):
    def decoded(sample):
        return replace(sample, image=lineament.read_image(sample.image, grey=True), box=None)

    return faces.with_samples(in_parallel(decoded, faces.samples))


def _detections(detector, faces):
    """Each image's. They count as sure, so that a weak search's doubts are not misses."""

    def detect(sample):
        found = detector.detect(sample.image, SCANS[0] * max(sample.image.shape))
        return [one._replace(logit=np.inf) for one in found if one.logit > _LEAST_LOGIT]

    return in_parallel(detect, faces.samples)


def _trained(settings, faces):
    began = time.perf_counter()
    trainer = AsmTrainer(replace(settings, views=0), 0, silent)
    (plan,) = trainer.plans(split_for_training(faces, trainer.most_samples, trainer.seed))
    crops = (ObjectCrops.cut(part, plan.crop_size) for part in plan.split)
    rest = (faces.scheme, plan.mean, plan.sample_size, plan.augmentation)
    stages = plan.learn(*(Augmenter(part, *rest) for part in crops)).stages
    starts = StartShapes(plan.mean, faces.scheme)
    return Trained(stages, starts, faces.scheme, time.perf_counter() - began)


def _tested(trained, faces, detections):
    """The cells under HEADER, from one search on the eyes and mouth of each detection."""
    shapes = []
    seconds = []
    with threadpool_limits(1):
        for sample, found in zip(faces, detections, strict=True):
            began = time.perf_counter()
            starts = (trained.starts.place(OnAnchors(one.anchors)) for one in found)
            shapes.append([search(trained.stages, sample.image, start).points for start in starts])
            seconds.append(time.perf_counter() - began)
    result = score(shapes, trained.scheme, faces, "me17", "detector", seconds)
    high = np.quantile(result.errors, 0.9, method="higher")
    return [result.summary["median"], high, result.summary["median_ms"], f"{trained.seconds:.1f}"]


def _report_models(faces, bioid):
    detections = _detections(bundled_detector(), bioid)

    def trial(settings, training=faces):
        return _tested(_trained(settings, training), bioid, detections)

    for method in ("hat", "gradient2d"):  # Compiling the kernels is not to be timed.
        _trained(METHODS[method].settings, faces[:: len(faces) // 10])
    single = _trained(AsmSettings(), faces)
    stacked = single._replace(stages=2 * single.stages)
    hat = _tested(single, bioid, detections)
    rows = [[name, *trial(METHODS[name].settings)] for name in ("classic", "gradient2d")]
    table(
        "These models describe the pixels around a point in different ways "
        "(the thesis's Fig. 8.18 and section 5.6):",
        ["Method", *HEADER],
        [*rows, ["hat", *hat], ["hat, stacked twice", *_tested(stacked, bioid, detections)]],
    )
    table(
        "These score a HAT descriptor in different ways (Fig. 8.13):",
        ["Matcher", *HEADER],
        [[m, *(hat if m == "mars" else trial(AsmSettings(matcher=m)))] for m in MATCHERS],
    )
    kinds = {
        "None": Hat(share_bins=False, share_cells=False),
        "Orientation only": Hat(share_cells=False),
        "Spatial only": Hat(share_bins=False),
    }
    rows = [[name, *trial(AsmSettings(descriptor))] for name, descriptor in kinds.items()]
    table(
        "These share each gradient between neighbouring bins of the HAT histogram, or do not "
        "(Fig. 8.9):",
        ["Interpolation", *HEADER],
        [*rows, ["Trilinear", *hat]],
    )
    rows = [[count, *trial(AsmSettings(), _fewer(faces, count))] for count in (17, 37, 57)]
    table(
        "These have different numbers of points (Fig. 5.12):",
        ["Points", *HEADER],
        [*rows, [77, *hat]],
    )


def _fewer(faces, count):
    """The me17 points, and mirror pairs of others drawn by chance."""
    full = faces.scheme
    kept = set(ME17.points)
    for index in np.random.default_rng(0).permutation(len(full)):
        pair = {full.points[index], full.points[full.mirror_order[index]]}
        if len(pair) == 2 and len(kept) < count:
            kept |= pair
    old = sorted(map(full.index, kept))

    def renumbered(members):
        return tuple(old.index(index) for index in members if index in old)

    scheme = Scheme(
        name=f"stasm{count}",
        points=tuple(full.points[index] for index in old),
        groups={
            name: renumbered(group) for name, group in full.groups.items() if renumbered(group)
        },
        mirror_pairs=tuple(pair for pair in map(renumbered, full.mirror_pairs) if pair),
        outline=tuple(line for line in map(renumbered, full.outline) if len(set(line)) > 2),
        is_face=True,
    )
    return lineament.Dataset([replace(s, points=s.points[old]) for s in faces], scheme)


def _errors(model, faces, measure, detectors=None):
    """End to end and untimed, on all cores. `detectors` has one for each image."""

    def find(number):
        fits = model.find(faces[number].image, detector=detectors and detectors[number])
        return [fit.points for fit in fits]

    shapes = in_parallel(find, range(len(faces)))
    return score(shapes, model.scheme, faces, measure, "detector", [0] * len(faces)).errors


def _report_starts(model, faces):
    rows = []
    for label, detector in (("Viola-Jones", ViolaJones()), ("Our detector", bundled_detector())):
        detections = _detections(detector, faces)
        for start, changes in _STARTS.items():
            given = [Given([one._replace(**changes) for one in found]) for found in detections]
            errors = _errors(model, faces, "ec68", given)
            found = errors[np.isfinite(errors)]
            rows.append(
                [f"{label}: {start}", len(found), np.median(found), f"{np.mean(found > 8):.1%}"]
            )
    table(
        "`stasm77` starts its search in different ways on 300-W common (Fig. 4.7):",
        ["Start", "Faces found", "Their median ec68", "Share with ec68 over 8"],
        rows,
    )


def _report_views(model, faces, bioid):
    yaws = np.abs([pose_of(sample.points, faces.scheme).yaw for sample in faces])
    bands = np.digitize(yaws, [14, 25, 35])
    rows = []
    for label, one in (("Frontal only", replace(model, multiview=None)), ("Multiview", model)):
        errors = _errors(one, faces, "mem17")
        medians = [np.median(errors[bands == band]) for band in range(4)]
        rows.append([label, *medians, np.median(_errors(one, bioid, "me17"))])
    names = ("0-14°", "14-25°", "25-35°", "over 35°")
    header = [f"Yaw {name} ({np.sum(bands == band)} faces)" for band, name in enumerate(names)]
    table(
        "With and without its submodel for turned faces, `stasm77` has this median mem17 on 300-W "
        "full, end to end (Figs. 9.7 and 9.11):",
        ["Model", *header, "Median me17 on BioID"],
        rows,
    )
