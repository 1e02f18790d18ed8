"""An argument that is a model, the name of a bundled one, or a model file."""

import os
from pathlib import Path

from lineament.model.model import Model, load

ModelChoice = Model | str | os.PathLike[str]


def chosen(model: ModelChoice) -> Model:
    return model if isinstance(model, Model) else load(model)


def file_of(model: ModelChoice) -> Path | None:
    """The file that it may name, which no output may replace."""
    return None if isinstance(model, Model) else Path(model)
