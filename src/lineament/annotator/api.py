"""The requests that the page makes, apart from how they travel."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from lineament.annotator import actions
from lineament.annotator.actions import Request
from lineament.annotator.exports import Choice, Export
from lineament.annotator.retraining import Learner
from lineament.annotator.study import Study, UnknownImageError, key_of
from lineament.annotator.views import Views
from lineament.core.errors import ImageError, LineamentError
from lineament.datasets.annotations.database import Tab
from lineament.images.read import read_image
from lineament.images.write import encoded
from lineament.model.model import Model

_LOSSLESS_UP_TO = 2_000_000  # pixels
_EXPORTS_KEPT = 20


class Api:
    """Each of `calls` takes a JSON object and returns one."""

    def __init__(self, study: Study, model: Model | None = None, pretrained: bool = False) -> None:
        self.study = study
        self.learner = Learner(study, model, pretrained)
        self._views = Views(study, self.learner)
        self._exports: dict[str, Export] = {}
        self._rescanning = threading.Lock()
        self._lessons = study.lessons
        self.calls: dict[str, Callable[[Any], Any]] = {
            "overview": self._overview,
            "open": lambda body: self._views.image(body["key"]),
            "next": lambda body: {"key": self._views.next_key(body.get("skipped", ()))},
            "refit": lambda body: self._views.refitted(body["key"], body),
            "save": self._save,
            "settle": self._settle,
            "adopt": lambda body: actions.adopt(study, _request(body), body["pairs"]),
            "discard": lambda body: actions.discard(study, _request(body), body["key"]),
            "unit": lambda body: actions.set_unit(study, _request(body), body["unit"]),
            "undo": lambda body: self._travel(body, back=True),
            "redo": lambda body: self._travel(body, back=False),
            "rescan": self._rescan,
            "export": self._export,
        }

    def close(self) -> None:
        self.learner.close()
        with self._rescanning:
            self.study.close()

    def picture(self, key: str) -> tuple[bytes, str]:
        """The pixels that points refer to, and their media type."""
        with self.study.current():
            entry = self.study.entry(key)
        if entry.path is None:
            raise UnknownImageError("These labels have no image.")
        if plain := _plain_jpeg(entry.path):
            return plain, "image/jpeg"
        try:
            pixels = read_image(entry.path)
        except ImageError:
            self._views.note_unreadable(key)
            raise
        kind = "png" if pixels.shape[0] * pixels.shape[1] <= _LOSSLESS_UP_TO else "jpeg"
        return encoded(pixels, f".{kind}"), f"image/{kind}"

    def _overview(self, body: Any) -> dict[str, Any]:
        """With the "revision" of the open image `key`, by which a page sees another's change."""
        overview: dict[str, Any] = {"rescanning": self._rescanning.locked()}
        with self.study.current():
            with suppress(UnknownImageError):
                entry = self.study.entry(body.get("key") or "")
                overview["open"] = {"key": key_of(entry), "revision": self.study.revision_of(entry)}
            if self.study.lessons != self._lessons:
                self._lessons = self.study.lessons
                self.learner.wake()
            return overview | self._views.overview(_tab(body), body.get("seen", ""))

    def _save(self, body: Any) -> dict[str, Any]:
        """Returns the image, which is "overtaken" if another tab has changed it again already."""
        revision = actions.save(self.study, _request(body), body["key"], body)
        image = self._views.image(body["key"])
        return image | {"overtaken": revision not in (None, image["revision"])}

    def _settle(self, body: Any) -> None:
        take = bool(body["take"])
        actions.settle(self.study, _request(body), body["key"], body["revision"], take=take)

    def _travel(self, body: Any, *, back: bool) -> dict[str, Any]:
        done, key = actions.travel(self.study, _tab(body), int(body["made"]), back=back)
        return {"done": done, "key": key}

    def _rescan(self, _: Any) -> None:
        """In the background, since a large folder takes a while to list."""

        def rescan() -> None:
            try:
                with suppress(LineamentError):  # The next request meets it too, and says so.
                    self.study.rescan()
            finally:
                self._rescanning.release()

        if self._rescanning.acquire(blocking=False):
            threading.Thread(target=rescan, daemon=True).start()

    def _export(self, body: Any) -> dict[str, Any]:
        """The first request with an "id" starts it, and each says how far it has got."""
        if (export := self._exports.get(body["id"])) is None:
            choice = Choice(body["format"], bool(body.get("drafts")), bool(body.get("proposals")))
            export = Export(self.study, self.learner.proposer, choice)
            self._exports = dict(list(self._exports.items())[-_EXPORTS_KEPT:])
            self._exports[body["id"]] = export
            export.start()
        return export.state


def _plain_jpeg(path: Path) -> bytes | None:
    """A file that every browser decodes as we do. Encoding it again would be slow, and blur it."""
    with suppress(Exception), Image.open(path, formats=["JPEG"]) as image:  # `read_image` says why.
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if upright and image.mode in ("L", "RGB"):
            return path.read_bytes()
    return None


def _tab(body: Any) -> Tab:
    return Tab(ascii(body.get("tab", "")), int(body.get("since", 0)))


def _request(body: Any) -> Request:
    return Request(_tab(body), str(body["what"]), ascii(body["id"]) if "id" in body else "")
