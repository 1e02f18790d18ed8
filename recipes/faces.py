"""Train a bundled face model and its detector: face68 with deep68, or open68.

Each step's result is kept in the work folder, and is not made again while it is there. A step that
was cut short resumes from its checkpoint.
"""

import argparse
import math
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

from data import save
from face_plan import Plan

import lineament
from lineament import TeacherSettings
from lineament.core.bundled import WEIGHTS
from lineament.core.progress import bars
from lineament.detection.cnn import CnnDetector
from lineament.fitting.regression.mlp import Dense
from lineament.fitting.stage import Stage
from lineament.training.calibration import calibrate
from lineament.training.data.augmentation import Augmenter
from lineament.training.data.crops import ObjectCrops
from lineament.training.data.scenes import Scenes
from lineament.training.neural.checkpoint import Checkpoint, digest_of
from lineament.training.neural.detector import train_detector
from lineament.training.neural.detector_samples import DetectorSamples
from lineament.training.neural.distillation import train_teacher
from lineament.training.neural.rescorer import train_rescorer, with_rescorer
from lineament.training.neural.rescorer_samples import RescorerSamples
from lineament.training.train import SCENE_STEP
from lineament.training.trainer import Learnt

PLANS = {"face68": "faces_research", "open68": "faces_open"}
TESTS = ["300w/common", "300w/challenging"]


def kept(path, load, make):
    if not path.exists():
        make().save(path)
    return load(path)


def shortened(schedule, share):
    return replace(schedule, views=math.ceil(schedule.views * share))


def detector_of(plan, work, share):
    def first_stage():
        run = plan.detector_run
        sources = run.sources()
        samples = DetectorSamples(tuple(sources), tuple(sources.values()), run.masks)
        schedule = shortened(run.schedule, share)
        return train_detector(samples, schedule, checkpoint=work / "detector.pt", progress=bars)

    def later_stage(number, run, proposer):
        samples = RescorerSamples.mine(run.kind, proposer, run.mined(), run.seed, bars)
        schedule = shortened(run.schedule, share)
        checkpoint = work / f"rescorer-{number}.pt"
        rescorer = train_rescorer(samples, schedule, run.seed, checkpoint, bars)
        return replace(proposer, rescorers=(rescorer,))

    detector = kept(work / "detector.lineament", CnnDetector.load, first_stage)
    detector = replace(detector, least_proposed=plan.least_proposed)
    for number, run in enumerate(plan.rescorer_runs, start=1):
        make = partial(later_stage, number, run, detector)
        (rescorer,) = kept(work / f"rescorer-{number}.lineament", CnnDetector.load, make).rescorers
        detector = with_rescorer(detector, rescorer, plan.tuning())
    schedules = [run.schedule for run in (plan.detector_run, *plan.rescorer_runs)]
    card = plan.detector_card | {"recipe": command_of(plan), "settings": repr(schedules)}
    return replace(detector, card=card)


def averaged(model, other):
    """With each MLP's weights half way to those of the other model's."""
    stages = []
    for stage, theirs in zip(model.cascade.stages, other.cascade.stages, strict=True):
        layers = {}
        for name in ("local", "summary", "refine", "shared_out", "own_out"):
            weights, bias = getattr(stage.expert, name).unrounded()
            their_weights, their_bias = getattr(theirs.expert, name).unrounded()
            layers[name] = Dense.rounded((weights + their_weights) / 2, (bias + their_bias) / 2)
        stages.append(replace(stage, expert=replace(stage.expert, **layers)))
    return replace(model, cascade=replace(model.cascade, stages=tuple(stages)))


@dataclass(frozen=True)
class Landmarks:
    """The models of a plan's runs. Earlier runs are made only if a later one needs them."""

    plan: Plan
    work: Path
    share: float
    detector: CnnDetector

    def of_run(self, number):
        path = self.work / f"landmarks-{number}.lineament"
        return kept(path, lineament.load, partial(self._learn, number))

    def with_last_teacher(self, model):
        return self._with_teacher(model, self._taught_again().cascade.stages[-1])

    def _taught_again(self):
        return kept(self.work / "teacher.lineament", lineament.load, self._teach_again)

    def _learn(self, number):
        run = self.plan.landmark_runs[number - 1]
        settings = replace(run.settings, schedule=shortened(run.settings.schedule, self.share))
        if teacher := settings.teacher:
            teacher = replace(teacher, schedule=shortened(teacher.schedule, self.share))
        faces = self._faces(number)
        start = self.of_run(number - 1) if number > 1 else None
        if run.averages:
            start = averaged(start, self.of_run(number - 2))
        return lineament.train(
            faces.training,
            replace(settings, teacher=teacher),
            validation=faces.validation,
            scenes=faces.scenes,
            unlabelled=faces.unlabelled,
            start=start,
            checkpoint=self.work / f"landmarks-{number}.pt",
            detector=self.detector,
            progress=bars,
        )

    def _faces(self, number):
        if self.plan.deep and number > self.plan.deep[1].after:
            labeller = self._taught_again()
        else:
            labeller = self.of_run(number - 1) if number > 1 else None
        return self.plan.landmark_runs[number - 1].faces(labeller)

    def _teach_again(self):
        _, run = self.plan.deep
        first = self.of_run(run.first).cascade.stages[-1]
        faces = self._faces(run.after).training
        teacher = train_teacher(
            faces,
            first.framing.template / first.framing.size,
            TeacherSettings(schedule=shortened(run.schedule, self.share)),
            self.plan.landmark_runs[run.after - 1].settings.augmentation,
            start=first.expert,
            seed=0,
            checkpoint=Checkpoint(self.work / "teacher.pt", digest_of([faces])),
            progress=bars,
        )
        return self._with_teacher(self.of_run(run.after), teacher.stage)

    def _with_teacher(self, model, teacher):
        """The model's stages, and then the teacher's, calibrated."""
        teacher = replace(teacher, expert=replace(teacher.expert, share=0.7, caution=1 / 3))
        stages = tuple(Stage(one.framing, one.expert) for one in (*model.cascade.stages, teacher))
        after = self.plan.deep[1].after
        faces = self._faces(after)
        size = teacher.framing.size
        crops = ObjectCrops.cut(faces.validation, 1.6 * size)
        augmentation = self.plan.landmark_runs[after - 1].settings.augmentation
        validation = Augmenter(crops, model.scheme, model.cascade.mean, size, augmentation)
        unseen = Scenes.read(faces.scenes[::SCENE_STEP])
        cascade, _ = calibrate(Learnt(stages), validation, unseen, seed=0, progress=bars)
        return replace(model, cascade=cascade, card={})


def command_of(plan):
    return f"python recipes/faces.py {plan.name} DATA"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=PLANS)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS, help="a folder")
    parser.add_argument("--work", type=Path, help="by default, checkpoints/MODEL")
    parser.add_argument("--only", choices=["detector", "landmarks"])
    parser.add_argument("--share", type=float, default=1, help="of each run's length, for a trial")
    options = parser.parse_args()
    work = options.work or Path("checkpoints") / options.model
    for folder in (work, options.output):
        folder.mkdir(parents=True, exist_ok=True)
    plan = import_module(PLANS[options.model]).plan(options.data, work)

    detector_path = options.output / f"{plan.detector_file}.lineament"
    if options.only != "landmarks":
        detector_of(plan, work, options.share).save(detector_path)
    if options.only == "detector":
        return
    landmarks = Landmarks(plan, work, options.share, CnnDetector.load(detector_path))
    finished = {plan.name: landmarks.of_run(len(plan.landmark_runs))}
    if plan.deep:
        finished[plan.deep[0]] = landmarks.with_last_teacher(finished[plan.name])
    for name, model in finished.items():
        card = plan.card | {
            "name": name,
            "method": "network",
            "recipe": command_of(plan),
            "settings": repr([run.settings for run in plan.landmark_runs]),
        }
        path = options.output / f"{name}.lineament"
        save(replace(model, detector=plan.detector_name), card, path, options.data, TESTS)


if __name__ == "__main__":
    main()
