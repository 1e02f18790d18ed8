"""What the recipe for face models is given: lists of data, and how long to learn from each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lineament import Augmentation, Dataset, Model, NetworkSettings, Scene, Schedule
from lineament.core.geometry import bounding_box
from lineament.training.neural.detector_samples import FaceSource
from lineament.training.neural.rescorer_samples import SceneSet

HARD = Augmentation(
    mirror=True,
    roll=8.0,
    stretch=0.05,
    bend=0.55,
    morph=0.2,
    relight=0.9,
    degrade=0.8,
    occlude=0.22,
    disguise=0.27,
    gape=0.06,
)
NETWORK = NetworkSettings(
    sizes=(34, 50, 74, 98), units=(16, 24, 24, 24), width=160, augmentation=HARD, dropout=0
)


def around(shapes) -> list[Scene]:
    """Scenes of one known face each, from an image's path and its points."""
    return [Scene(image, [bounding_box(points)]) for image, points in shapes]


class Faces(NamedTuple):
    """The arguments of `lineament.train`."""

    training: Dataset
    validation: Dataset | None
    scenes: Sequence[Scene]
    unlabelled: Sequence[Scene] = ()


class LandmarkRun(NamedTuple):
    """It goes on from the model of the run before, which `faces` is given to label with.

    Attributes:
        averages: It goes on from the mean weights of the two runs before instead, which fit better
            than either does (Wortsman et al., "Model soups", ICML 2022).
    """

    settings: NetworkSettings
    faces: Callable[[Model | None], Faces]
    averages: bool = False


class DetectorRun(NamedTuple):
    """`sources` gives each one's share of the samples."""

    schedule: Schedule
    sources: Callable[[], dict[FaceSource, float]]
    masks: float = 0.0


class RescorerRun(NamedTuple):
    """It learns from `mined`, as the detector and its earlier rescorers see them."""

    kind: str
    schedule: Schedule
    mined: Callable[[], Sequence[SceneSet]]
    seed: int = 0


class TeacherRun(NamedTuple):
    """The teacher of the landmark run `first` goes on learning, from the faces of the run `after`.

    Runs are counted from 1. Later ones are given that run's model with this teacher to label with.
    """

    first: int
    after: int
    schedule: Schedule


class Plan(NamedTuple):
    """Everything that differs between the bundled face models.

    Attributes:
        least_proposed: The first stage's logit from which the rescorers take a look.
        tuning: Scenes with boxes from brows to chin, which calibrate the detector.
        deep: The name of a further model, and the run of the teacher that it ends with.
    """

    name: str
    card: dict[str, str]
    landmark_runs: Sequence[LandmarkRun]
    detector_name: str
    detector_file: str
    detector_card: dict[str, str]
    detector_run: DetectorRun
    rescorer_runs: Sequence[RescorerRun]
    least_proposed: float
    tuning: Callable[[], Sequence[Scene]]
    deep: tuple[str, TeacherRun] | None = None
