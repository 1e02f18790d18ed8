"""The global step of a Constrained Local Model: the most probable shape and pose.

The expert gives a Gaussian for each point. About a given pose, the points are linear in the shape
model's parameters and in four more for the pose. With a Gaussian prior on those, the maximum a
posteriori (MAP) estimate is that of Bayesian linear regression (Martins et al., 2012).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineament.core.arrays import Float64Array, require
from lineament.core.geometry import fit_similarity
from lineament.shape.adaptive_prior import (
    History,
    NormalInverseWishart,
    Placement,
    Recursion,
    Sighting,
)
from lineament.shape.covariance import inverse_of, inverted
from lineament.shape.estimate import Estimate, with_pins
from lineament.shape.pca import ShapeModel

PRIORS = ("none", "fixed", "adaptive")
_POSE = 4  # Scale, rotation, x and y come before the shape's parameters.
# The first prior's standard deviation: a fraction of the scale, radians, and object sizes.
_POSE_DEVIATION = 0.2
_PIN_PRECISION = 10.0  # Per square pixel of the crop.
_VAGUE_PRECISION = 1e-4  # Stands for no prior, and keeps the system solvable.
_CLAMP = 3.0  # Standard deviations, for each mode when there is no prior.


@dataclass(frozen=True, eq=False)
class GlobalUpdate:
    """Solves for shape and pose together.

    Attributes:
        prior: "adaptive" is the Bayesian ASM's. "fixed" is the shape model's own, as in the
            Bayesian CLM (Paquet, 2009). "none" is weighted least squares with each mode clamped.
        trust: A factor on the observations' precisions. With no prior, its root widens the clamp.
    """

    model: ShapeModel
    prior: str
    trust: float

    def __post_init__(self) -> None:
        require(self.prior in PRIORS, f"unknown prior {self.prior!r}")
        require(1e-6 <= self.trust <= 1e6, "an update's trust is out of range")

    @property
    def point_count(self) -> int:
        return len(self.model.mean)

    @cached_property
    def basis(self) -> Float64Array:
        """(n, 2, 4 + modes): how each parameter moves each point. Ψ and Φ in Martins et al.

        It is scaled so that each parameter has unit variance under the first prior.
        """
        x, y = self.model.mean.T
        one = np.ones(self.point_count)
        zero = np.zeros(self.point_count)
        pose = np.array([[x, -y, one, zero], [y, x, zero, one]]).transpose(2, 0, 1)
        modes = self.model.modes.T * np.sqrt(self.model.variances)
        return np.dstack([_POSE_DEVIATION * pose, modes.reshape(self.point_count, 2, -1)])

    def apply(self, estimate: Estimate, pins: Float64Array | None) -> Estimate:
        points, precision = self._observations(estimate, pins)

        # Take the observations into the model's coordinates, by the pose that fits them best.
        mean = self.model.mean
        to_crop = fit_similarity(mean, points)
        linear, shift = to_crop[:, :2], to_crop[:, 2]
        placement = Placement.of(to_crop)
        if placement.scale == 0:  # The points all coincide.
            placement = placement._replace(scale=1e-6)
        offsets = (points - shift) @ linear / abs(placement.scale) ** 2 - mean
        precision = linear.T @ precision @ linear

        belief = estimate.belief
        if self.prior != "adaptive":
            parameters, belief = self._solved(offsets, precision), None
        else:
            # The stages of a model file may differ in their modes.
            if belief is None or len(belief.latest.parameters) != len(self.model.modes):
                belief = self._first_belief(placement)
            if isinstance(belief, History):
                parameters, belief = self._tracked(offsets, precision, belief, abs(placement.scale))
            else:
                parameters, belief = self._adapted(offsets, precision, belief, placement)
        points = (mean + self.basis @ parameters) @ linear.T + shift
        return Estimate(points, estimate.covariance, belief)

    def _observations(
        self, estimate: Estimate, pins: Float64Array | None
    ) -> tuple[Float64Array, Float64Array]:
        """The points and their precisions. A pin is a very sure observation."""
        precision = inverted(estimate.covariance)
        if self.prior != "none":
            precision *= self.trust
        if pins is None:
            return estimate.points, precision
        precision[~np.isnan(pins[:, 0])] = _PIN_PRECISION * np.eye(2)
        return with_pins(estimate.points, pins), precision

    def _fixed_prior(self) -> tuple[Float64Array, Float64Array]:
        """The last two arguments of `posterior`. The pose is free, and with no prior all is."""
        diagonal = np.full(self.basis.shape[2], _VAGUE_PRECISION)
        if self.prior != "none":
            diagonal[_POSE:] = 1.0
        return np.diag(diagonal), np.zeros(len(diagonal))

    def _solved(self, offsets: Float64Array, precision: Float64Array) -> Float64Array:
        """The parameters under the fixed prior, or under none."""
        parameters, _ = posterior(self.basis, offsets, precision, *self._fixed_prior())
        if self.prior == "none":
            limit = _CLAMP * self.trust**0.5
            parameters[_POSE:] = parameters[_POSE:].clip(-limit, limit)
        return parameters

    def _tracked(
        self, offsets: Float64Array, precision: Float64Array, history: History, size: float
    ) -> tuple[Float64Array, History]:
        """The parameters under the product of the fixed prior and the `history`."""
        prior_precision, pull = self._fixed_prior()
        if history.knows_better_than(size):
            prior_precision[_POSE:, _POSE:] += history.precision
            pull[_POSE:] += history.precision @ history.shapes.mean
        parameters, _ = posterior(self.basis, offsets, precision, prior_precision, pull)
        return parameters, history._replace(latest=Sighting(parameters[_POSE:], size))

    def _adapted(
        self,
        offsets: Float64Array,
        precision: Float64Array,
        belief: Recursion,
        placement: Placement,
    ) -> tuple[Float64Array, Recursion]:
        """The parameters about `placement` under the adaptive prior, and the belief after them."""
        # Predict, as a Kalman filter does: the last estimate's covariance plus that of a change.
        pose_change = np.subtract(belief.placement, placement) / placement.scale
        expected_pose = pose_change.view(float) / _POSE_DEVIATION
        predicted = belief.covariance.copy()
        predicted[:_POSE, :_POSE] += belief.pose.covariance
        predicted[_POSE:, _POSE:] += belief.shape.covariance
        prior_precision = inverse_of(predicted)
        pull = prior_precision @ np.concatenate([expected_pose, belief.shape.mean])

        parameters, covariance = posterior(self.basis, offsets, precision, prior_precision, pull)

        # The estimate is one more observation for each prior.
        pose = belief.pose._replace(mean=expected_pose).updated(parameters[:_POSE])
        growth, shift = _POSE_DEVIATION * pose.mean.view(complex)
        return parameters, Recursion(
            shape=belief.shape.updated(parameters[_POSE:]),
            pose=pose._replace(mean=np.zeros(_POSE)),
            covariance=covariance,
            placement=placement.after(Placement(1 + growth, shift)),
            latest=Sighting(parameters[_POSE:], abs(placement.scale)),
        )

    def _first_belief(self, placement: Placement) -> Recursion:
        modes = len(self.model.modes)
        return Recursion(
            shape=NormalInverseWishart.standard(modes),
            pose=NormalInverseWishart.standard(_POSE),
            covariance=np.zeros((_POSE + modes, _POSE + modes)),
            placement=placement,
            latest=Sighting(np.zeros(modes), abs(placement.scale)),
        )


def posterior(
    basis: Float64Array,
    offsets: Float64Array,
    precision: Float64Array,
    prior_precision: Float64Array,
    pull: Float64Array,
) -> tuple[Float64Array, Float64Array]:
    """Bayesian linear regression: the mean and covariance of b.

    The (n, 2) `offsets` are `basis @ b`, seen with (n, 2, 2) `precision`. The prior on b is in
    information form, in which Gaussians multiply by adding: `pull` is its precision times its mean.
    """
    weighted = (precision @ basis).reshape(-1, len(pull))
    covariance = inverse_of(prior_precision + basis.reshape(weighted.shape).T @ weighted)
    return covariance @ (offsets.ravel() @ weighted + pull), covariance
