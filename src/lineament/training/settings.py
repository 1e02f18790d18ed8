"""Each training method's settings. The defaults are meant to be left alone."""

from dataclasses import dataclass

from lineament.errors import LineamentError
from lineament.features.hat import Hat
from lineament.training.augmentation import MILD, STRONG, Augmentation

_THESIS_HAT = Hat()
_STUDIO = Augmentation(True, roll=2, stretch=0.03, relight=0.5, degrade=0.6)


@dataclass(frozen=True)
class AsmSettings:
    """An Active Shape Model. The defaults are the thesis's HAT model, with its search retuned.

    The settings that are tuples have an entry for each level of the pyramid, the finest first.

    Attributes:
        descriptor: The 2D descriptor, or None for 1D profiles alone.
        matcher: What scores 2D descriptors. Profiles use Mahalanobis distance.
        reach, step: The 2D search around a point, in pixels. A reach of 0 means profiles only.
        searches: How often the level is searched.
        modes, limit, ellipsoid: See `ShapeModel.conform`.
        profile_groups: The points that use profiles at every level.
        eye_mouth: A face's eye-mouth distance at the finest level, in pixels.
        rounds, leash: See `Stage` and `MatchingExpert`.
        max_terms, degree: See `fit_mars`.
        views: Small data sets are augmented up to this many views.
    """

    descriptor: Hat | None = _THESIS_HAT
    matcher: str = "mars"
    reach: tuple[int, ...] = (2, 4, 4, 0)
    step: int = 2
    searches: tuple[int, ...] = (1, 1, 1, 1)
    modes: tuple[int, ...] = (50, 40, 20, 8)
    limit: float = 2.0
    ellipsoid: bool = False
    profile_length: int = 9
    profile_reach: int = 3
    profile_groups: tuple[str, ...] = ("jaw", "forehead")
    eye_mouth: float = 110
    rounds: int = 2
    leash: float = 0.03
    max_terms: int = 41
    degree: int = 1
    augmentation: Augmentation = _STUDIO
    views: int = 1500

    def __post_init__(self) -> None:
        if not len(self.reach) == len(self.searches) == len(self.modes) > 0:
            raise LineamentError("reach, searches and modes each need an entry for every level")

    @property
    def levels(self) -> int:
        return len(self.reach)


@dataclass(frozen=True)
class RidgeSettings:
    """Cascaded ridge regression.

    Attributes:
        sizes: The object's size in each stage's frame. By default they follow from the data.
        inputs: Descriptors are reduced to about this many numbers in all.
        starts_an_input: Training starts for each of those numbers.
    """

    sizes: tuple[float, ...] | None = None
    inputs: int = 2400
    starts_an_input: float = 4
    augmentation: Augmentation = MILD


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a network learns.

    Attributes:
        views: Augmented views to train on. Time grows in step with it; memory does not.
        reuse: How often a view is learnt from, on average.
        rate, decay: AdamW's peak learning rate and its weight decay.
    """

    views: int = 100_000
    reuse: float = 4
    batch: int = 128
    rate: float = 1.5e-3
    decay: float = 0.1


@dataclass(frozen=True)
class NetworkSettings:
    """The hinge network.

    Attributes:
        sizes: The object's size in each stage's frame, in pixels.
        units: The hinge units of each point, at each stage. Multiples of 8.
        width: The units that sum up the whole object. A multiple of 8.
    """

    sizes: tuple[float, ...] = (24, 34, 50, 72, 96)
    units: tuple[int, ...] = (8, 16, 24, 24, 24)
    width: int = 192
    augmentation: Augmentation = STRONG
    schedule: Schedule = Schedule()
    dropout: float = 0.1


Settings = AsmSettings | RidgeSettings | NetworkSettings
METHODS: dict[str, Settings] = {
    "regression": RidgeSettings(),
    "network": NetworkSettings(),
    "hat": AsmSettings(),
}
