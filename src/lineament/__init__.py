"""Landmarks on faces, and on any object that you train it on.

>>> for face in lineament.find("photo.jpg"):
...     print(face["nose_tip"], face.confidence)
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Names load on first use, so that importing is instant and `--help` needs no NumPy.
_HOMES = {
    "batch.finding": ["find_all"],
    "batch.results": ["Result"],
    "drawing": ["draw"],
    "errors": ["DatasetError", "ImageError", "LineamentError", "ModelError"],
    "evaluation.evaluate": ["Evaluation", "evaluate"],
    "evaluation.predictions": ["evaluate_predictions"],
    "evaluation.report": ["write_report"],
    "features.gradient2d": ["Gradient2d"],
    "features.hat": ["Hat"],
    "fit": ["Fit"],
    "formats.datasets": ["read_dataset"],
    "formats.exports": ["write_dataset"],
    "formats.scheme_file": ["read_scheme"],
    "formats.images": ["read_image"],
    "formats.video": ["Video"],
    "model": ["Model", "find", "load"],
    "records": ["Dataset", "Sample", "Scene"],
    "schemes": ["Scheme", "get_scheme"],
    "schemes.heads": ["Pose"],
    "tracking.tracker": ["Tracker"],
    "training.augmentation": ["Augmentation"],
    "training.settings": [
        "AsmSettings",
        "BasmSettings",
        "MultiviewSettings",
        "NetworkSettings",
        "RidgeSettings",
        "Schedule",
        "TeacherSettings",
    ],
    "training.settings_file": ["read_settings"],
    "training.trainer": ["train"],
}
__all__ = [
    "AsmSettings",
    "Augmentation",
    "BasmSettings",
    "Dataset",
    "DatasetError",
    "Evaluation",
    "Fit",
    "Gradient2d",
    "Hat",
    "ImageError",
    "LineamentError",
    "Model",
    "ModelError",
    "MultiviewSettings",
    "NetworkSettings",
    "Pose",
    "Result",
    "RidgeSettings",
    "Sample",
    "Scene",
    "Schedule",
    "Scheme",
    "TeacherSettings",
    "Tracker",
    "Video",
    "draw",
    "evaluate",
    "evaluate_predictions",
    "find",
    "find_all",
    "get_scheme",
    "load",
    "read_dataset",
    "read_image",
    "read_scheme",
    "read_settings",
    "train",
    "write_dataset",
    "write_report",
]
__version__ = "0.3.0"

if TYPE_CHECKING:
    from lineament.batch.finding import find_all
    from lineament.batch.results import Result
    from lineament.drawing import draw
    from lineament.errors import DatasetError, ImageError, LineamentError, ModelError
    from lineament.evaluation.evaluate import Evaluation, evaluate
    from lineament.evaluation.predictions import evaluate_predictions
    from lineament.evaluation.report import write_report
    from lineament.features.gradient2d import Gradient2d
    from lineament.features.hat import Hat
    from lineament.fit import Fit
    from lineament.formats.datasets import read_dataset
    from lineament.formats.exports import write_dataset
    from lineament.formats.images import read_image
    from lineament.formats.scheme_file import read_scheme
    from lineament.formats.video import Video
    from lineament.model import Model, find, load
    from lineament.records import Dataset, Sample, Scene
    from lineament.schemes import Scheme, get_scheme
    from lineament.schemes.heads import Pose
    from lineament.tracking.tracker import Tracker
    from lineament.training.augmentation import Augmentation
    from lineament.training.settings import (
        AsmSettings,
        BasmSettings,
        MultiviewSettings,
        NetworkSettings,
        RidgeSettings,
        Schedule,
        TeacherSettings,
    )
    from lineament.training.settings_file import read_settings
    from lineament.training.trainer import train
else:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"lineament.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'lineament' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
