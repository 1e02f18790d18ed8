"""A folder of overlays, in which each belongs to its image's path."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from lineament.batch.inputs import OVERLAY, Places
from lineament.batch.ledger import Entry, Ledger
from lineament.batch.outputs import own_or_new_name, short_stem
from lineament.batch.recipe import Recipe, difference
from lineament.batch.results import Result
from lineament.core.arrays import UInt8Array
from lineament.core.errors import ImageError, LineamentError
from lineament.core.files import writing
from lineament.datasets.dataset import Sample
from lineament.eyes.window import cut_eyes
from lineament.images.read import read_image
from lineament.images.write import write_image
from lineament.model.drawing import draw
from lineament.model.fit import Fit
from lineament.model.model import Model
from lineament.schemes import Scheme

_PARTS = ("mesh", "eyes")
_log = logging.getLogger("lineament")
Style = dict[str, bool]


def style_of(show: str | Iterable[str], model: Model, *, ellipses: bool, is_drawn: bool) -> Style:
    """The options of `draw`, from the names of the further parts to show."""
    names = show.lower().replace(",", " ").split() if isinstance(show, str) else list(show)
    for name in names:
        if name not in _PARTS:
            raise LineamentError(f"cannot show {name!r}: choose from {', '.join(_PARTS)}")
    if names and not is_drawn:
        raise LineamentError("show adds to the overlays, so also give draw, which saves them")
    if names and not model.scheme.is_face:
        _log.warning("Only faces have a mesh and eyes to show, and %s is not of faces.", model.name)
    return {"ellipses": ellipses} | {part: part in names for part in _PARTS}


class Overlays:
    """A file that is not known to be an overlay of the same image is never written over."""

    def __init__(self, folder: Path, ledger: Ledger, recipe: Recipe, style: Style) -> None:
        self._folder = folder
        self._ledger = ledger
        self._recipe = recipe | style
        self._style = style
        self._place = Places()

    def path_for(self, image: str) -> Path:
        """Asked in the order of the images, so that the same inputs get the same names."""
        entry = own_or_new_name(
            self._ledger,
            self._place(image),
            lambda mark: f"{short_stem(image)}{OVERLAY}{mark}.jpg",
            self._recipe,
        )
        return self._folder / entry.name

    def has(self, image: str) -> bool:
        usual = f"{short_stem(image)}{OVERLAY}.jpg"
        if os.path.lexists(self._folder / usual) and self._ledger.named(usual) is None:
            return True
        return any(
            entry.name.endswith(".jpg")
            and not difference(entry.recipe, self._recipe)
            and (self._folder / entry.name).exists()
            for entry in self._ledger.made_from(self._place(image))
        )

    def drawn(self, result: Result, path: Path) -> Result:
        """The image is decoded again, since finding may have read it in grey, and reduced."""
        if result.error is None:
            try:
                pixels = read_image(result.image)
            except ImageError as error:
                result = Result(result.image, [], str(error))
            else:
                fits = [self._with_eyes(fit, pixels) for fit in result.faces]
                write_image(path, draw(pixels, fits, **self._style))
                self._ledger.finish(Entry(path.name, self._recipe, self._place(str(result.image))))
                return result
        with writing(path):
            path.unlink(missing_ok=True)  # An earlier run's must not pass for this one's.
        self._ledger.forget(path.name)
        return result

    def _with_eyes(self, fit: Fit, pixels: UInt8Array) -> Fit:
        """A fit that was read back from an output has lost its eyes."""
        if fit.eye_window is not None or not self._style["eyes"]:
            return fit
        return replace(fit, eye_window=cut_eyes(pixels, fit.points, fit.scheme))


def as_result(samples: list[Sample], scheme: Scheme) -> Result:
    """Of one image's saved samples, to be drawn."""
    fits = [
        Fit(
            sample.points,
            np.array(sample.extras.get("covariance") or np.zeros((len(scheme), 2, 2))),
            1.0 if sample.confidence is None else sample.confidence,
            scheme,
            unoccluded=None
            if sample.visibility is None
            else np.nan_to_num(sample.visibility, nan=1),
        )
        for sample in samples
        if sample.labelled
    ]
    return Result(samples[0].name, fits)
