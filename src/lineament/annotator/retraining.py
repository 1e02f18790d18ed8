"""Retraining on the accepted labels, in another process so that dragging stays quick.

The default method answers in seconds. The method pretrained takes minutes, so it runs beside that,
always on the latest labels, and takes over when it is done.
"""

import contextlib
import hashlib
import logging
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lineament.annotator.proposals import Proposer, doubt
from lineament.annotator.status import WAITING
from lineament.annotator.study import Study
from lineament.core.errors import ImageError, LineamentError, ModelError
from lineament.datasets.dataset import Dataset
from lineament.evaluation.evaluate import evaluate
from lineament.model.model import Model, load
from lineament.training.data.validation import with_copies
from lineament.training.parts.train import MOST_POINTS
from lineament.training.settings import PretrainedSettings, RidgeSettings
from lineament.training.train import train

_log = logging.getLogger("lineament")
_RATING_SECONDS = 8.0  # Then newly accepted labels get their turn.
_ENOUGH = 3  # Images, and points, from which a model can be trained.
_TELLING = 5  # Different images, under which the error on those held out means little.
_TO_REPLACE_A_MODEL = 10
_QUICK = RidgeSettings(inputs=1200)  # With many points, a little accuracy for a third of the wait.
_PRETRAINED = PretrainedSettings(inputs=1200)
_EXACT = 1.0  # px. With an error under this, the method pretrained has nothing to add.


class Lesson(NamedTuple):
    """The accepted objects, in those of the landmarks `ids` that some of them have.

    Attributes:
        digest: Changes with anything that a model would learn.
        several: Whether an image has more than one object.
    """

    dataset: Dataset
    ids: tuple[str, ...]
    digest: str
    several: bool


class Learner:
    """Holds the best model so far, and its doubt of each image that is yet to be accepted.

    Args:
        given: The user's own model, which is kept until a new one does better.
        pretrained: Whether to use that method too.
    """

    def __init__(self, study: Study, given: Model | None, pretrained: bool = False) -> None:
        self.doubts: dict[str, float] = {}
        self.busy = False
        self.problem = ""
        self._study = study
        self._pretrains = pretrained
        self._path = study.home / "model.lineament"
        self._given = Proposer(given, study.ids_of(given.scheme), several=True) if given else None
        self.proposer = self._saved() or self._given
        self._learnt = self.proposer.model.card.get("labels") if self.proposer else None
        self._rated: set[str] = set()
        self._wanted = threading.Event()
        self._closed = False
        self._processes: set[multiprocessing.process.BaseProcess] = set()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._slow_lesson: Lesson | None = None  # The latest, while that method is worth using.
        self._slow_wanted = threading.Event()
        self._slow_thread = threading.Thread(target=self._serve_pretrained, daemon=True)
        self._taking = threading.Lock()

    @property
    def model_id(self) -> str | None:
        if self.proposer is None:
            return None
        return "given" if self.proposer is self._given else self.proposer.model.card.get("labels")

    @property
    def error(self) -> dict[str, float] | None:
        """Only if it was measured here, on images of the user's that the model had not seen."""
        if self.proposer is None or self.proposer is self._given:
            return None
        card = self.proposer.model.card
        held_out = card.get("held_out", {})
        if card.get("images", 0) < _TELLING or "error_px" not in held_out:
            return None
        return {"px": held_out["error_px"], "objects": held_out["count"] - held_out["missed"]}

    def wake(self) -> None:
        self.busy = self._thread.is_alive()
        self._wanted.set()

    def start(self) -> None:
        self._thread.start()
        self._slow_thread.start()
        self.wake()

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        self._slow_wanted.set()
        for thread in (self._thread, self._slow_thread):
            while thread.is_alive():
                for process in list(self._processes):
                    process.terminate()
                thread.join(0.05)

    def _saved(self) -> Proposer | None:
        try:
            model = load(self._path)
        except ModelError:  # There is none yet, or it is damaged. The next is learnt anew.
            return None
        return None if _is_pretrained(model) and not self._pretrains else self._proposer_of(model)

    def _proposer_of(self, model: Model) -> Proposer | None:
        ids = model.card.get("landmarks") or self._study.landmarks.ids_of(model.scheme)
        several = model.scheme.is_face or bool(model.card.get("several"))
        return Proposer(model, tuple(ids), several) if ids else None

    def _serve(self) -> None:
        while self._wanted.wait() and not self._closed:
            self._wanted.clear()
            try:
                self._round()
            except LineamentError as error:
                self.problem = str(error)
            self.busy = self._wanted.is_set()

    def _round(self) -> None:
        lesson = lesson_of(self._study)
        if not len(lesson.dataset):  # What it learnt from has been taken back.
            self.proposer = self._given
            self._learnt = self._slow_lesson = None
        fresh = len(lesson.dataset) > 0 and lesson.digest != self._learnt
        if not fresh and self.proposer and not _is_pretrained(self.proposer.model):
            self._ask_for_pretrained(lesson, self.proposer.model)
        with self._study.current():
            lines = self._study.board.lines.values()
            keys = [line.key for line in lines if line.status in WAITING]
            keys = [key for key in keys if fresh or key not in self._rated]
            keys.sort(key=lambda key: -self.doubts.get(key, np.inf))
            waiting = {key: str(self._study.entries[key].path) for key in keys}
        if not fresh and not (self.proposer and waiting):
            return
        model = self.proposer.model if self.proposer else None
        self.problem = ""
        if fresh:
            self._learnt = lesson.digest

        def take(message: object) -> None:
            if isinstance(message, Model):
                self._ask_for_pretrained(lesson, message)
            self.take(message)

        if self._run(take, _work, lesson if fresh else None, self._given, model, waiting):
            self.problem = "Training stopped before it was done."
        elif self.proposer and not self._rated.issuperset(waiting):
            self._wanted.set()

    def _run(self, take: Callable[[object], None], work: Callable[..., None], *job: object) -> bool:
        """`work` in another process, whose messages are taken. Whether it failed."""
        context = multiprocessing.get_context("spawn")
        inbox, outbox = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(outbox, *job), daemon=True)
        with inbox:
            with outbox:
                process.start()
            self._processes.add(process)
            with contextlib.suppress(EOFError, OSError):  # The latter if it dies while sending.
                while True:
                    take(inbox.recv())
        process.join()
        self._processes.discard(process)
        return bool(process.exitcode)

    def _ask_for_pretrained(self, lesson: Lesson, quick: Model) -> None:
        is_suited = not quick.scheme.is_face and len(lesson.ids) <= MOST_POINTS
        is_exact = quick.card.get("held_out", {}).get("error_px", np.inf) < _EXACT
        if not (self._pretrains and is_suited and len(lesson.dataset)) or is_exact:
            self._slow_lesson = None
        elif self._slow_lesson is None or self._slow_lesson.digest != lesson.digest:
            self._slow_lesson = lesson
            self._slow_wanted.set()

    def _serve_pretrained(self) -> None:
        def take(message: object) -> None:
            if isinstance(message, str):  # As when offline. The default method carries on alone.
                self._pretrains = False
                self._slow_lesson = None
                _log.warning("Going on without the method pretrained: %s.", message)
            elif isinstance(message, Model) and self._teaches(message):
                try:
                    self.take(message)
                except LineamentError as error:
                    self.problem = str(error)
                self.wake()

        while self._slow_wanted.wait() and not self._closed:
            self._slow_wanted.clear()
            lesson = self._slow_lesson
            if lesson and self._run(take, _pretrain, lesson, self._given) and not self._closed:
                take("its training stopped before it was done")

    def _teaches(self, model: Model) -> bool:
        """Whether the method pretrained is in use, on the landmarks that `model` has."""
        lesson = self._slow_lesson
        return lesson is not None and model.card.get("landmarks") == lesson.ids

    def take(self, message: object) -> None:
        """From the other process: a new model, its doubt of an image, or a problem."""
        match message:
            case Model() as model:
                with self._taking:
                    present = self.proposer.model if self.proposer else model
                    is_better = _is_pretrained(present) and self._teaches(present)
                    if _is_pretrained(model) or not is_better:
                        model.save(self._path)
                        self.proposer = self._proposer_of(model)
                    self._rated = set()
            case (str() as key, float() as value):
                self.doubts[key] = value
                self._rated.add(key)
            case str():
                self.problem = message


def _is_pretrained(model: Model) -> bool:
    return bool(model.card.get("method") == "pretrained")


def lesson_of(study: Study) -> Lesson:
    with study.current():
        landmarks = study.landmarks
        scales = study.scales
        entries = [(entry, study.content_name(entry)) for entry in study.entries.values()]
    accepted = [s for entry, _ in entries if entry.in_study for s in entry.shapes if s.accepted]
    landmarks = landmarks.only([i for i in landmarks.ids if any(s.at(i) for s in accepted)])
    samples = []
    several = False
    for entry, content in entries if len(landmarks) >= _ENOUGH else ():
        own = entry.accepted(landmarks, scales)
        several |= len(own) > 1
        # With one subject, identical files are never on both sides of a split.
        samples += [
            replace(sample, subject=sample.subject or content, extras={})
            for sample in own
            if np.isfinite(sample.points[:, 0]).sum() > 1
        ]
    dataset = Dataset(samples, landmarks.scheme, study.name)
    digest = hashlib.sha256(dataset.shapes.tobytes())
    digest.update(ascii((landmarks.ids, landmarks.names)).encode())
    return Lesson(dataset, landmarks.ids, digest.hexdigest(), several)


def _work(
    outbox: Connection,
    lesson: Lesson | None,
    given: Proposer | None,
    model: Model | None,
    waiting: dict[str, str],
) -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        try:
            if lesson is not None and (better := retrained(lesson, given)):
                model = better
                outbox.send(model)
        except LineamentError as error:
            outbox.send(str(error))
        if model is None:
            return
        began = time.monotonic()
        for key, path in waiting.items():
            try:
                outbox.send((key, doubt(model.fit(Path(path)))))
            except ImageError:
                outbox.send((key, -1.0))
            if time.monotonic() - began > _RATING_SECONDS:
                return


def _pretrain(outbox: Connection, lesson: Lesson, given: Proposer | None) -> None:
    if hasattr(os, "nice"):
        os.nice(15)
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        try:
            outbox.send(retrained(lesson, given, pretrained=True))
        except LineamentError as error:
            outbox.send(str(error))


def retrained(lesson: Lesson, given: Proposer | None, pretrained: bool = False) -> Model | None:
    """None while the `given` model is to be kept."""
    dataset = lesson.dataset
    images = len({sample.subject for sample in dataset})
    if given is not None and images < _TO_REPLACE_A_MODEL:
        return None
    if images < _ENOUGH:  # So that it can help from the second image on.
        dataset = with_copies(dataset)
    model = train(dataset, _PRETRAINED if pretrained else _QUICK)
    if given is not None and given.ids == lesson.ids:
        theirs = evaluate(given.model, replace(dataset, scheme=given.model.scheme), "size")
        if model.card["held_out"].get("error_percent", np.inf) >= theirs.summary["mean"]:
            return None
    card = {
        **model.card,
        "labels": lesson.digest,
        "landmarks": list(lesson.ids),
        "images": images,
        "several": lesson.several or given is not None,
    }
    if images < _ENOUGH:  # Its errors on copies of what it learnt from say nothing.
        card["held_out"] = {"count": 0, "missed": 0}
    return replace(model, card=card)
