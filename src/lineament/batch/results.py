"""One image's task and its result, in which a bad image is an ordinary value."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from lineament.batch.summary import Summary, tally
from lineament.core.arrays import Box
from lineament.core.errors import ImageError
from lineament.images.read import ImageSource
from lineament.model.fit import Fit
from lineament.model.model import Model

_log = logging.getLogger("lineament")


class Result(NamedTuple):
    """What `find_all` found in one image.

    Attributes
    ----------
    image : path, bytes, PIL image or array
        The image as it was given.
    faces : list of Fit
        Its faces, or a model's other objects, as `Model.find` gives them.
    error : str or None
        Why the image could not be read. `faces` is then empty.

    Examples
    --------
    >>> (result,) = lineament.find_all("gone.jpg")
    >>> result.faces, result.error
    ([], 'cannot read gone.jpg: No such file or directory')
    """

    image: ImageSource
    faces: list[Fit]
    error: str | None = None


class Line(NamedTuple):
    """One image's record as text, with what a `Summary` counts of it."""

    image: str
    text: str
    error: str | None = None
    objects: int = 0
    doubtful: int = 0
    pages: int = 1

    def counted(self, summary: Summary) -> str:
        """The text. An error is logged too."""
        tally(summary, "processed", self.image)
        tally(summary, "pages_left_out", self.image, self.pages - 1)
        tally(summary, "doubtful", self.image, self.doubtful)
        if self.error:
            _log.error("%s", self.error)
            tally(summary, "failed", self.image)
        elif not self.objects:
            tally(summary, "empty", self.image)
        return self.text


class Task(NamedTuple):
    """Fit an object in each of `boxes`, and then, with `search`, find the image's objects."""

    image: Any
    boxes: tuple[Box, ...] = ()
    search: bool = True
    overlay: Path | None = None
    stem: str | None = None  # Of the files for its faces.


def result_of(model: Model, options: dict[str, Any], task: Task) -> Result:
    try:
        fits = [model.fit(task.image, box, effort=options.get("effort", 1)) for box in task.boxes]
        if task.search:
            fits += model.find(task.image, **options)
    except ImageError as error:
        return Result(task.image, [], str(error))
    return Result(task.image, fits)
