"""Each training method's settings. The defaults are meant to be left alone."""

from dataclasses import dataclass, field, replace
from typing import Annotated

from lineament.core.errors import LineamentError
from lineament.features.backbone import DEFAULT_BACKBONE
from lineament.features.descriptors import Descriptor
from lineament.features.hat import BlockHat, Hat
from lineament.training.data.augmentation import MILD, STRONG, Augmentation
from lineament.training.setting_checks import OneOf, Range, check_settings, require_equal_lengths

MATCHERS = ("euclidean", "mahalanobis", "linear", "tree", "forest", "linear_svm", "rbf_svm", "mars")
DETECTORS = ("mosse", "svm", "hat_svm")
_MOST_STAGES = 64
_HAT = Hat()
_BLOCK_HAT = BlockHat()
_STUDIO = Augmentation(mirror=True, roll=2.0, stretch=0.03, relight=0.5, degrade=0.6)

_Sizes = Annotated[tuple[Annotated[float, Range(2, 1000)], ...], Range(1, 32)]
_NetworkSizes = Annotated[tuple[Annotated[float, Range(2, 600)], ...], Range(1, 32)]
_Detectors = Annotated[tuple[Annotated[str, OneOf(DETECTORS)], ...], Range(1, 3)]
_Searches = tuple[Annotated[int, Range(0, _MOST_STAGES)], ...]
_SampleCount = Annotated[int, Range(0, 100_000)]
_Channels = Annotated[int, Range(16, 512, multiple_of=16)]
_Dropout = Annotated[float, Range(0, 0.95)]


@dataclass(frozen=True)
class AsmSettings:
    """Settings for an Active Shape Model (Cootes et al. 1995), as Milborrow (2016) extends it.

    At each level of an image pyramid, every point moves to its best match nearby, and a shape
    model then corrects the whole. The defaults are the method ``"hat"``: Milborrow's model with
    HAT descriptors and MARS, with its search retuned. `reach`, `searches` and `modes` have an
    entry for each level, the finest first.

    Parameters
    ----------
    descriptor : descriptor or None
        The 2D descriptor, such as `Hat` or `Gradient2d`. With None, every point uses 1D profiles.
    matcher : str
        What scores 2D descriptors: "euclidean", "mahalanobis", "linear", "tree", "forest",
        "linear_svm", "rbf_svm" or "mars". Profiles always use the Mahalanobis distance.
    trim : float
        Covariances of 2D gradients more than this many pixels apart are dropped ([2]_, 5.7).
    stacks : int
        Whole searches in series, each starting where the last one ended ([2]_, 4.4.4).
    impute : bool
        Fill in missing points and learn from them, as for three-quarter views ([2]_, 3.14).
    reach : tuple of int
        How far around a point the 2D search goes, in pixels. At 0 the level uses profiles only.
    step : int
        The pixels between the positions of the 2D search.
    searches : tuple of int
        How often each level is searched.
    modes : tuple of int
        The shape model's principal components at each level.
    limit : float
        How far a shape may lie from the mean, in standard deviations of each mode.
    ellipsoid : bool
        Apply `limit` to the modes' root mean square, and not to each.
    profile_length, profile_reach : int
        A 1D profile's length, and how far along its whisker it is sought, in pixels.
    profile_groups : tuple of str
        The scheme's groups whose points use profiles at every level.
    eye_mouth : float
        A face's eye-mouth distance at the finest level, in pixels. Other objects are twice this.
    rounds : int
        How often matching and the shape model alternate on one set of scores.
    leash : float
        The penalty on a match for its distance from the point.
    max_terms, degree : int
        The most terms in a MARS formula, and the most hinge functions in one term.
    augmentation : Augmentation
        How the training samples vary.
    views : int
        A small data set is augmented up to this many samples, and at most 100 of each object.
    noise : float
        The matches' standard deviation in pixels, under which each mode shrinks toward the mean.

    Raises
    ------
    LineamentError
        If a setting has the wrong type, range or length.

    References
    ----------
    .. [1] T. F. Cootes, C. J. Taylor, D. H. Cooper and J. Graham, "Active Shape Models: Their
           Training and Application", Computer Vision and Image Understanding 61(1), 1995.
    .. [2] S. Milborrow, "Multiview Active Shape Models with SIFT Descriptors", PhD thesis,
           University of Cape Town, 2016.

    Examples
    --------
    >>> lineament.AsmSettings(matcher="linear_svm", stacks=2).levels
    4
    """

    descriptor: Descriptor | None = _HAT
    matcher: Annotated[str, OneOf(MATCHERS)] = "mars"
    trim: Annotated[float, Range(0, 1000)] = 3.0
    stacks: Annotated[int, Range(1, _MOST_STAGES)] = 1
    impute: bool = False
    reach: Annotated[tuple[Annotated[int, Range(0, 16)], ...], Range(1, 8)] = (2, 4, 4, 0)
    step: Annotated[int, Range(1, 8)] = 2
    searches: _Searches = (1, 1, 1, 1)
    modes: tuple[Annotated[int, Range(0, 2000)], ...] = (50, 40, 20, 8)
    limit: Annotated[float, Range(0, 1_000_000)] = 2.0
    ellipsoid: bool = False
    profile_length: Annotated[int, Range(2, 64)] = 9
    profile_reach: Annotated[int, Range(1, 32)] = 3
    profile_groups: tuple[str, ...] = ("jaw", "forehead")
    eye_mouth: Annotated[float, Range(4, 400)] = 110.0
    rounds: Annotated[int, Range(1, 100)] = 2
    leash: Annotated[float, Range(0, 1000)] = 0.03
    max_terms: Annotated[int, Range(2, 500)] = 41
    degree: Annotated[int, Range(1, 4)] = 1
    augmentation: Augmentation = _STUDIO
    views: _SampleCount = 1500
    noise: Annotated[float, Range(0, 1000)] = 0.0

    def __post_init__(self) -> None:
        check_settings(self)
        require_equal_lengths(self, "reach", "searches", "modes", each="level")
        _require_stages(self.stacks * sum(self.searches), "stacks times the sum of searches")
        if self.descriptor is not None and any(0 < reach < self.step for reach in self.reach):
            raise LineamentError(f"each of reach must be 0, or at least step, which is {self.step}")
        if self.eye_mouth < 2 ** (self.levels - 1):
            raise LineamentError(f"eye_mouth is too small to be halved for {self.levels} levels")

    @property
    def levels(self) -> int:
        """The number of levels in the pyramid."""
        return len(self.reach)


@dataclass(frozen=True)
class BasmSettings:
    """Settings for the Bayesian Active Shape Model of Martins et al. (2012), the method "basm".

    It is a constrained local model: each point's detectors give response maps, from which the
    shape is the maximum a posteriori estimate. `sizes`, `reach` and `searches` have an entry for
    each level, the coarsest first.

    Parameters
    ----------
    detectors : tuple of str
        "mosse" (Bolme et al. 2010) and "svm" read grey patches, and "hat_svm" is a linear SVM on
        descriptors. Most strategies use the first, and fusion uses them all.
    sizes : tuple of float
        The object's size in each level's aligned crop, in pixels.
    reach : tuple of int
        How far around a point the search goes, in pixels.
    searches : tuple of int
        How often each level is searched.
    patch : int
        The side of a grey patch, which is odd.
    hat : descriptor
        The descriptor that "hat_svm" reads.
    augmentation : Augmentation
        How the training samples vary.
    views : int
        A small data set is augmented up to this many samples, and at most 100 of each object.
    trials : int
        Searches on validation samples, by which each setting of a strategy is judged.

    Raises
    ------
    LineamentError
        If a setting has the wrong type, range or length.

    References
    ----------
    .. [1] P. Martins, R. Caseiro, J. F. Henriques and J. Batista, "Let the Shape Speak:
           Discriminative Face Alignment using Conjugate Priors", BMVC 2012.
    .. [2] D. S. Bolme, J. R. Beveridge, B. A. Draper and Y. M. Lui, "Visual Object Tracking using
           Adaptive Correlation Filters", CVPR 2010.

    Examples
    --------
    >>> lineament.BasmSettings(detectors=["mosse"], patch=15).detectors
    ('mosse',)
    """

    detectors: _Detectors = ("mosse", "hat_svm")
    sizes: _Sizes = (40.0, 74.0, 132.0)
    reach: tuple[Annotated[int, Range(1, 16)], ...] = (6, 4, 4)
    searches: _Searches = (1, 1, 1)
    patch: Annotated[int, Range(3, 63)] = 21
    hat: Descriptor = _HAT
    augmentation: Augmentation = _STUDIO
    views: _SampleCount = 1000
    trials: Annotated[int, Range(1, 10_000)] = 24

    def __post_init__(self) -> None:
        check_settings(self)
        require_equal_lengths(self, "sizes", "reach", "searches", each="level")
        _require_stages(sum(self.searches), "the sum of searches")
        if self.patch % 2 == 0:
            raise LineamentError(f"patch must be odd, not {self.patch}")
        if "hat_svm" in self.detectors and min(self.reach) < 2:
            raise LineamentError("each of reach must be at least 2, which is hat_svm's step")


@dataclass(frozen=True)
class RidgeSettings:
    """Settings for cascaded ridge regression, the method "regression".

    It is the Supervised Descent Method of Xiong and De la Torre (2013): each stage is a linear
    map from the descriptors at all the points to all their offsets. The descriptors are first
    reduced by principal components, and the penalty is chosen on validation samples.

    Parameters
    ----------
    sizes : tuple of float, optional
        The object's size in each stage's aligned crop, in pixels. By default they follow from
        the data.
    inputs : int
        The descriptors are reduced to about this many numbers in all, and 4 to 48 for each point.
        Beyond 1,400, no more than 15 are kept for each training object.
    starts_an_input : float
        Start shapes to train on, for each of those numbers.
    augmentation : Augmentation
        How the training samples vary.
    descriptor : descriptor
        What describes the pixels around each point, such as `Hat` or `Gradient2d`. The default
        is a quicker HAT, which can also lie between pixels.
    views : int
        For objects other than faces: the augmented pictures that each of two small networks
        learns from. One searches the whole image for each point, and the other takes a last,
        closer look. Each is kept only if it helps. At 0 there are none, and the cross-validation
        of up to 12 samples is quicker and more hopeful.

    Raises
    ------
    LineamentError
        If a setting has the wrong type, range or length.

    References
    ----------
    .. [1] X. Xiong and F. De la Torre, "Supervised Descent Method and its Applications to Face
           Alignment", CVPR 2013.

    Examples
    --------
    >>> settings = lineament.RidgeSettings(sizes=(30, 80), descriptor=lineament.Hat(patch=15))
    >>> model = lineament.train(lineament.read_dataset("leaves"), settings)
    >>> len(model.cascade.stages)
    2
    """

    sizes: _Sizes | None = None
    inputs: Annotated[int, Range(1, 10_000)] = 2400
    starts_an_input: Annotated[float, Range(0, 1000)] = 4.0
    augmentation: Augmentation = MILD
    descriptor: Descriptor = _BLOCK_HAT
    views: Annotated[int, Range(0, 5000)] = 400

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class PretrainedSettings(RidgeSettings):
    """Settings for the method "pretrained", which needs the extra of that name.

    It is the method "regression", whose two networks also read the tokens of a frozen DINOv2
    (Oquab et al. 2024), in colour if the images have it. So it knows lookalikes apart from very
    few images, even one.

    Parameters
    ----------
    sizes, inputs, starts_an_input, augmentation, descriptor
        See `RidgeSettings`.
    views : int
        The augmented pictures that each network learns from. Time grows in step with it.
    backbone : str
        "facebook/dinov2-small", "facebook/dinov2-base" or "facebook/dinov2-large", which is
        fetched once from the Hugging Face hub; or a folder with its config.json and
        model.safetensors.

    Raises
    ------
    LineamentError
        If a setting has the wrong type, range or length.

    References
    ----------
    .. [1] M. Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision",
           Transactions on Machine Learning Research, 2024.

    Examples
    --------
    >>> lineament.PretrainedSettings(views=100).backbone
    'facebook/dinov2-small'
    """

    views: Annotated[int, Range(16, 5000)] = 300
    backbone: str = field(default=DEFAULT_BACKBONE, repr=False)  # A user's path stays off the card.


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a network learns, by AdamW with a warm-up and a cosine decay.

    Parameters
    ----------
    views : int
        Augmented samples to train on. Time grows in step with it. At 0, the network given as
        `train`'s `start` learns nothing more, and is only calibrated afresh.
    reuse : float
        How often a sample is learnt from, on average.
    batch : int
        Samples in each step.
    rate, decay : float
        The peak learning rate, and the weight decay.
    muon : bool
        Move the hidden layers by Muon [2]_ in place of AdamW. A new network gets further with it
        in a short run, at about twice the rate.

    Raises
    ------
    LineamentError
        If a setting has the wrong type or range.

    References
    ----------
    .. [1] I. Loshchilov and F. Hutter, "Decoupled Weight Decay Regularization", ICLR 2019.
    .. [2] K. Jordan et al., "Muon: An optimizer for hidden layers in neural networks", 2024.

    Examples
    --------
    >>> brief = lineament.NetworkSettings(schedule=lineament.Schedule(views=20_000))
    >>> brief.schedule.batch
    128
    """

    views: Annotated[int, Range(0, 10**10)] = 100_000
    reuse: Annotated[float, Range(0.01, 10_000)] = 4.0
    batch: Annotated[int, Range(1, 16_384)] = 128
    rate: Annotated[float, Range(0, 1)] = 1.5e-3
    decay: Annotated[float, Range(0, 100)] = 0.1
    muon: bool = False

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class TeacherSettings:
    """Settings for a stacked hourglass network that is trained first, and teaches the MLPs.

    This is distillation by pseudo-labels: the teacher labels the training objects again, and any
    others that have a box, and the MLPs learn from those labels as well as the given ones.

    Parameters
    ----------
    widths : tuple of int
        The channels at each of 2 to 5 scales, the finest first. They are multiples of 16.
    stacks : int
        Hourglasses in series.
    schedule : Schedule
        How long and how fast it learns.
    dropout : float
        The fraction of channels that are dropped in training.
    keep : bool
        Keep it as the model's last stage, whose fits are then closer and a hundred times slower.

    Raises
    ------
    LineamentError
        If a setting has the wrong type, range or length.

    References
    ----------
    .. [1] A. Newell, K. Yang and J. Deng, "Stacked Hourglass Networks for Human Pose Estimation",
           ECCV 2016.

    Examples
    --------
    >>> settings = lineament.NetworkSettings(teacher=lineament.TeacherSettings(keep=True))
    >>> settings.teacher.widths
    (64, 80, 96, 96)
    """

    widths: Annotated[tuple[_Channels, ...], Range(2, 5)] = (64, 80, 96, 96)
    stacks: Annotated[int, Range(1, 8)] = 2
    schedule: Schedule = Schedule(views=620_000, reuse=1.5, batch=64, rate=2e-3, decay=0.15)
    dropout: _Dropout = 0.05
    keep: bool = field(default=False, repr=False)  # Either way, the checkpoints are the same.

    def __post_init__(self) -> None:
        check_settings(self)
        if not self.schedule.views:
            raise LineamentError("a teacher's schedule.views must be at least 1")


@dataclass(frozen=True)
class NetworkSettings:
    """Settings for a cascade of multilayer perceptrons (MLPs), the method "network".

    Each stage reads a HAT descriptor at every point, and predicts each point's offset and
    covariance. As in the Mnemonic Descent Method of Trigeorgis et al. (2016), the stages are
    trained together, and each hands a summary to the next.

    Parameters
    ----------
    sizes : tuple of float
        The object's size in each stage's aligned crop, in pixels.
    units : tuple of int
        The hidden units of each point, at each stage. They are multiples of 8.
    width : int
        The hidden units that sum up the whole object, a multiple of 8.
    augmentation : Augmentation
        How the training samples vary.
    schedule : Schedule
        How long and how fast the stages learn.
    dropout : float
        The fraction of hidden units that are dropped in training.
    teacher : TeacherSettings, optional
        A larger network to train first, and to learn from.

    Raises
    ------
    LineamentError
        If a setting has the wrong type, range or length.

    References
    ----------
    .. [1] G. Trigeorgis, P. Snape, M. A. Nicolaou, E. Antonakos and S. Zafeiriou, "Mnemonic
           Descent Method: A Recurrent Process Applied for End-to-End Face Alignment", CVPR 2016.

    Examples
    --------
    >>> lineament.NetworkSettings(sizes=(32, 64), units=(16, 24), width=96).sizes
    (32.0, 64.0)
    """

    sizes: _NetworkSizes = (24.0, 34.0, 50.0, 72.0, 96.0)
    units: tuple[Annotated[int, Range(8, 256, multiple_of=8)], ...] = (8, 16, 24, 24, 24)
    width: Annotated[int, Range(8, 2048, multiple_of=8)] = 192
    augmentation: Augmentation = STRONG
    schedule: Schedule = Schedule()
    dropout: _Dropout = 0.1
    teacher: TeacherSettings | None = None

    def __post_init__(self) -> None:
        check_settings(self)
        require_equal_lengths(self, "sizes", "units", each="stage")


def _require_stages(count: int, what: str) -> None:
    if not 1 <= count <= _MOST_STAGES:
        raise LineamentError(f"{what} must be from 1 to {_MOST_STAGES}, not {count}")


# HAT on the jaw and at the coarsest level too, where Milborrow has profiles: on photos in the wild
# it does much better. So does shrinking each mode, with a wider clamp.
_FRONTAL = AsmSettings(reach=(2, 2, 4, 2), profile_groups=("forehead",), limit=3.0, noise=1.3)
_TURNED = replace(
    _FRONTAL,
    impute=True,
    views=3500,
    augmentation=Augmentation(roll=3.0, stretch=0.05, bend=0.5, relight=0.8, degrade=0.6),
)


@dataclass(frozen=True)
class MultiviewSettings:
    """Settings for a frontal and a three-quarter Active Shape Model, the method "multiview".

    The three-quarter model serves both sides, one of them in a mirror (Milborrow 2016, 9.4). So
    the scheme needs mirror pairs.

    Parameters
    ----------
    frontal, turned : AsmSettings
        The settings of the frontal and of the three-quarter model.
    boundary : float
        The yaw, in degrees, beyond which the three-quarter model is used.

    Raises
    ------
    LineamentError
        If a setting has the wrong type or range.

    References
    ----------
    .. [1] S. Milborrow, "Multiview Active Shape Models with SIFT Descriptors", PhD thesis,
           University of Cape Town, 2016.

    Examples
    --------
    >>> lineament.MultiviewSettings(boundary=20).turned.impute
    True
    """

    frontal: AsmSettings = _FRONTAL
    turned: AsmSettings = _TURNED
    boundary: Annotated[float, Range(0, 90)] = 14.0

    def __post_init__(self) -> None:
        check_settings(self)


Settings = AsmSettings | BasmSettings | MultiviewSettings | RidgeSettings | NetworkSettings
