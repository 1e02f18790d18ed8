"""Each training method's settings. The defaults are meant to be left alone."""

from dataclasses import dataclass

from lineament.features.hat import Hat
from lineament.training.augmentation import MILD, STRONG, Augmentation


@dataclass(frozen=True)
class AsmSettings:
    """An Active Shape Model. The defaults are the thesis's HAT model.

    Attributes:
        descriptor: The 2D descriptor, or None for 1D profiles alone.
        matcher: What scores 2D descriptors. Profiles use Mahalanobis distance.
        reach, step: The 2D search around a point, in pixels.
        profile_groups, profile_level: These groups, and all points from this level up, use profiles.
        levels: Of the pyramid. Level 0 holds a face at an eye-mouth distance of `eye_mouth`.
        repeats, coarse_repeats: Searches at each level, and at the coarsest.
        rounds, leash: See `Stage` and `MatchingExpert`.
        modes, limit, ellipsoid: See `ShapeModel.conform`.
        max_terms, degree: See `fit_mars`.
        views: Small data sets are augmented up to this many views.
    """

    descriptor: Hat | None = Hat()
    matcher: str = "mars"
    reach: int = 4
    step: int = 2
    profile_length: int = 9
    profile_reach: int = 3
    profile_groups: tuple[str, ...] = ("jaw", "forehead")
    profile_level: int = 3
    levels: int = 4
    eye_mouth: float = 110
    repeats: int = 1
    coarse_repeats: int = 2
    rounds: int = 3
    leash: float = 0.005
    modes: int = 20
    limit: float = 2.0
    ellipsoid: bool = False
    max_terms: int = 41
    degree: int = 1
    augmentation: Augmentation = Augmentation(True, roll=2, stretch=0.03, relight=0.5, degrade=0.6)
    views: int = 1500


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
