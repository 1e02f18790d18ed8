"""The kinds of part that a model file may hold.

These names and the parts' fields are the file format. Renaming either needs a migration; a new
field needs a default.
"""

from lineament.calibration import Calibration
from lineament.cascade import Cascade
from lineament.detection.locator import Locator
from lineament.experts.detail import DetailExpert
from lineament.experts.hourglass import HourglassExpert
from lineament.experts.mars import Mars
from lineament.experts.matchers import ForestMatcher, LinearMatcher, MahalanobisMatcher, RbfMatcher
from lineament.experts.matching import MatchingExpert, Scorer
from lineament.experts.network import Dense, NetworkExpert
from lineament.experts.probes import GridProbe, WhiskerProbe
from lineament.experts.responses import LocalDetector, ResponseExpert
from lineament.experts.ridge import DescriptorBasis, RidgeExpert
from lineament.features.frames import Framing
from lineament.features.gradient2d import Gradient2d
from lineament.features.hat import Hat
from lineament.features.patches import Patch
from lineament.multiview import Multiview
from lineament.schemes import Scheme
from lineament.search import Stage
from lineament.shape.bayes import GlobalUpdate
from lineament.shape.gaussian import FixedSpread, ResidualPrior
from lineament.shape.pca import ShapeLimits, ShapeModel
from lineament.strategies import Strategy

KINDS: dict[str, type] = {
    "calibration": Calibration,
    "cascade": Cascade,
    "dense": Dense,
    "descriptor_basis": DescriptorBasis,
    "detail_expert": DetailExpert,
    "fixed_spread": FixedSpread,
    "forest_matcher": ForestMatcher,
    "framing": Framing,
    "global_update": GlobalUpdate,
    "gradient2d": Gradient2d,
    "grid_probe": GridProbe,
    "hat": Hat,
    "hourglass_expert": HourglassExpert,
    "linear_matcher": LinearMatcher,
    "local_detector": LocalDetector,
    "locator": Locator,
    "mahalanobis_matcher": MahalanobisMatcher,
    "mars": Mars,
    "matching_expert": MatchingExpert,
    "multiview": Multiview,
    "network_expert": NetworkExpert,
    "patch": Patch,
    "rbf_matcher": RbfMatcher,
    "residual_prior": ResidualPrior,
    "response_expert": ResponseExpert,
    "ridge_expert": RidgeExpert,
    "scheme": Scheme,
    "scorer": Scorer,
    "shape_limits": ShapeLimits,
    "shape_model": ShapeModel,
    "stage": Stage,
    "strategy": Strategy,
    "whisker_probe": WhiskerProbe,
}
