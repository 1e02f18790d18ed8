"""The CLM's expert: local detectors give response maps, and a local strategy reads them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Float32Array, Float64Array, freeze, require
from lineament.features.frames import AlignedCrop
from lineament.fitting.asm.expert import Scorer
from lineament.fitting.asm.probes import GridProbe
from lineament.fitting.clm.local_strategies import LOCAL_STRATEGIES
from lineament.fitting.clm.response_maps import ResponseMaps
from lineament.fitting.expert import Evidence
from lineament.shape.covariance import inverted
from lineament.shape.estimate import Estimate

_LARGEST_LOGIT = 30  # So that no probability is 0, and each has a logarithm.


@dataclass(frozen=True, eq=False)
class LocalDetector:
    """A scorer of every point, such as MOSSE correlation filters or linear SVMs.

    Its (n,) `gain` and `bias` turn scores into logits, as in Platt scaling.
    """

    scorer: Scorer
    gain: Float32Array
    bias: Float32Array

    def __post_init__(self) -> None:
        points = self.scorer.points
        require((points == np.arange(len(points))).all(), "a detector must score every point")
        require(isinstance(self.scorer.probe, GridProbe), "a detector needs a grid of positions")
        freeze(self, "gain", np.float32, len(points))
        freeze(self, "bias", np.float32, len(points))

    def maps(self, crop: AlignedCrop) -> ResponseMaps:
        scores, lattice = self.scorer.scan(crop)
        logits = scores * self.gain[:, None, None] + self.bias[:, None, None]
        logits = logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        return ResponseMaps(1 / (1 + np.exp(-logits)), lattice)


class Responses(NamedTuple):
    """The expert's response: each detector's maps, and how to read them."""

    maps: list[ResponseMaps]
    local: str
    first_share: float
    evidence: Evidence
    memory: None = None

    def observe(self, points: Float64Array, iteration: int) -> Estimate:
        read = LOCAL_STRATEGIES[self.local].read
        first, *others = (read(maps, points, iteration) for maps in self.maps)
        return fused([Estimate(first.points, first.covariance / self.first_share), *others])


@dataclass(frozen=True, eq=False)
class ResponseExpert:
    """Reads each of `detectors` by the local strategy named `local`, and fuses what they say.

    Attributes:
        first_share: A factor on the first detector's precision. Fusion takes detectors to be
            independent, but they see the same pixels, and a weak one would count for too much.
    """

    detectors: tuple[LocalDetector, ...]
    local: str
    first_share: float = 1.0

    def __post_init__(self) -> None:
        point_counts = {len(detector.gain) for detector in self.detectors}
        require(len(point_counts) == 1, "detectors differ in their points")
        require(self.local in LOCAL_STRATEGIES, f"unknown local strategy {self.local!r}")
        require(1e-3 <= self.first_share <= 1e3, "a detector's share is out of range")

    @property
    def point_count(self) -> int:
        return len(self.detectors[0].gain)

    @property
    def predicts_covariance(self) -> bool:
        return False

    @property
    def margin(self) -> int:
        return max(detector.scorer.probe.margin for detector in self.detectors)

    def respond(self, crop: AlignedCrop, memory: Float32Array | None) -> Responses:
        return self.reading([detector.maps(crop) for detector in self.detectors])

    def reading(self, maps: list[ResponseMaps]) -> Responses:
        """The response, from each detector's maps."""
        evidence = (_mean_log_peak(maps[0]), _mean_log_peak(maps[-1]))
        return Responses(maps, self.local, self.first_share, evidence)


def _mean_log_peak(maps: ResponseMaps) -> float:
    return float(np.log(maps.peaks).mean())


def fused(estimates: list[Estimate]) -> Estimate:
    """The product of each point's Gaussians: precisions add, and weigh the means."""
    if len(estimates) == 1:
        return estimates[0]
    precisions = [inverted(estimate.covariance) for estimate in estimates]
    covariance = inverted(np.sum(precisions, axis=0))
    weighted_sum = sum(
        precision @ estimate.points[..., None]
        for precision, estimate in zip(precisions, estimates, strict=True)
    )
    return Estimate((covariance @ weighted_sum)[..., 0], covariance)
