"""Landmarks on faces, and on any object that you train it on.

`find` gives the landmarks of every face in an image. `train` learns a `Model` of another object.

The methods descend from two papers, which the source cites by author and year:

- Stephen Milborrow, "Multiview Active Shape Models with SIFT Descriptors", PhD thesis, University
  of Cape Town, 2016. Numbers in a citation are its sections.
- Pedro Martins, Rui Caseiro, João F. Henriques and Jorge Batista, "Let the Shape Speak:
  Discriminative Face Alignment using Conjugate Priors", British Machine Vision Conference, 2012.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.6.0"

# Names load on first use, so that importing is instant and `--help` needs no NumPy.
_HOMES = {
    "batch.crop_to_folder": ["crop_to_folder"],
    "batch.find_all": ["find_all"],
    "batch.find_to_file": ["find_to_file"],
    "batch.summary": ["Summary"],
    "batch.track_to_file": ["track_to_file"],
    "batch.results": ["Result"],
    "core.errors": ["DatasetError", "ImageError", "LineamentError", "ModelError"],
    "datasets.dataset": ["Dataset", "Sample", "Scene"],
    "datasets.read": ["read_dataset"],
    "datasets.write": ["write_dataset"],
    "evaluation.evaluate": ["evaluate"],
    "evaluation.result": ["Evaluation"],
    "evaluation.predictions": ["evaluate_predictions"],
    "evaluation.report": ["write_report"],
    "eyes.eyes": ["Eyes"],
    "eyes.gaze": ["Gaze"],
    "features.gradient2d": ["Gradient2d"],
    "features.hat": ["Hat"],
    "head.identity": ["Identity"],
    "head.mesh": ["Mesh"],
    "head.pose": ["Pose"],
    "images.read": ["read_image"],
    "images.video": ["Video"],
    "images.write": ["write_image"],
    "model.detect": ["FaceBox", "detect"],
    "model.drawing": ["draw"],
    "model.fit": ["Fit"],
    "model.model": ["Model", "find", "load"],
    "schemes": ["Scheme", "get_scheme"],
    "schemes.toml": ["read_scheme"],
    "tracking.blinks": ["BlinkFinder", "Closure"],
    "tracking.box_tracker": ["BoxTracker", "TrackedBox"],
    "tracking.tracker": ["Tracker"],
    "training.data.augmentation": ["Augmentation"],
    "training.settings": [
        "AsmSettings",
        "BasmSettings",
        "MultiviewSettings",
        "NetworkSettings",
        "PretrainedSettings",
        "RidgeSettings",
        "Schedule",
        "TeacherSettings",
    ],
    "training.settings_file": ["read_settings"],
    "training.train": ["train"],
}

if TYPE_CHECKING:  # The same names, for editors, type checkers and PyInstaller.
    from lineament.batch.crop_to_folder import crop_to_folder as crop_to_folder
    from lineament.batch.find_all import find_all as find_all
    from lineament.batch.find_to_file import find_to_file as find_to_file
    from lineament.batch.results import Result as Result
    from lineament.batch.summary import Summary as Summary
    from lineament.batch.track_to_file import track_to_file as track_to_file
    from lineament.core.errors import DatasetError as DatasetError
    from lineament.core.errors import ImageError as ImageError
    from lineament.core.errors import LineamentError as LineamentError
    from lineament.core.errors import ModelError as ModelError
    from lineament.datasets.dataset import Dataset as Dataset
    from lineament.datasets.dataset import Sample as Sample
    from lineament.datasets.dataset import Scene as Scene
    from lineament.datasets.read import read_dataset as read_dataset
    from lineament.datasets.write import write_dataset as write_dataset
    from lineament.evaluation.evaluate import evaluate as evaluate
    from lineament.evaluation.predictions import evaluate_predictions as evaluate_predictions
    from lineament.evaluation.report import write_report as write_report
    from lineament.evaluation.result import Evaluation as Evaluation
    from lineament.eyes.eyes import Eyes as Eyes
    from lineament.eyes.gaze import Gaze as Gaze
    from lineament.features.gradient2d import Gradient2d as Gradient2d
    from lineament.features.hat import Hat as Hat
    from lineament.head.identity import Identity as Identity
    from lineament.head.mesh import Mesh as Mesh
    from lineament.head.pose import Pose as Pose
    from lineament.images.read import read_image as read_image
    from lineament.images.video import Video as Video
    from lineament.images.write import write_image as write_image
    from lineament.model.detect import FaceBox as FaceBox
    from lineament.model.detect import detect as detect
    from lineament.model.drawing import draw as draw
    from lineament.model.fit import Fit as Fit
    from lineament.model.model import Model as Model
    from lineament.model.model import find as find
    from lineament.model.model import load as load
    from lineament.schemes import Scheme as Scheme
    from lineament.schemes import get_scheme as get_scheme
    from lineament.schemes.toml import read_scheme as read_scheme
    from lineament.tracking.blinks import BlinkFinder as BlinkFinder
    from lineament.tracking.blinks import Closure as Closure
    from lineament.tracking.box_tracker import BoxTracker as BoxTracker
    from lineament.tracking.box_tracker import TrackedBox as TrackedBox
    from lineament.tracking.tracker import Tracker as Tracker
    from lineament.training.data.augmentation import Augmentation as Augmentation
    from lineament.training.settings import AsmSettings as AsmSettings
    from lineament.training.settings import BasmSettings as BasmSettings
    from lineament.training.settings import MultiviewSettings as MultiviewSettings
    from lineament.training.settings import NetworkSettings as NetworkSettings
    from lineament.training.settings import PretrainedSettings as PretrainedSettings
    from lineament.training.settings import RidgeSettings as RidgeSettings
    from lineament.training.settings import Schedule as Schedule
    from lineament.training.settings import TeacherSettings as TeacherSettings
    from lineament.training.settings_file import read_settings as read_settings
    from lineament.training.train import train as train
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"lineament.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'lineament' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
