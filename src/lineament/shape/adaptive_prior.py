"""The adaptive prior of the Bayesian ASM (Martins et al., 2012).

A fixed prior pulls every fit toward the mean shape. This one treats the mean and covariance of the
shape parameters as unknown, and estimates them recursively from the fits so far. It has two forms:

- A `Recursion` runs over the stages of one search, as in Martins et al. Those fits are all of one
  picture and bring no new evidence, so its effect is only that the prior loosens as it goes.
- A `History` runs over the frames of a video, which do. It multiplies the fixed prior. If it
  replaced that, the shape would drift from frame to frame with nothing to hold it.

Each parameter is in units of its standard deviation under the shape model.
"""

from typing import NamedTuple

import numpy as np

from lineament.core.arrays import Float64Array
from lineament.shape.covariance import inverse_of

_REMEMBERED = 2.0  # About this many frames count in a history.
_LEAST_CHANGE = 0.005  # A history's variance in the directions in which the shape has kept still.
_COARSER = 0.85  # Under this fraction of the finest crop's size, a crop is of another level.


class NormalInverseWishart(NamedTuple):
    """The conjugate prior of a Gaussian whose mean and covariance are both unknown.

    Attributes:
        mean: (d,), the expected mean: θ in Martins et al.
        observations: How many observations that mean is worth: κ.
        scatter: (d, d), the scale matrix, a sum of squared deviations: Λ.
        degrees_of_freedom: ν.
    """

    mean: Float64Array
    observations: float
    scatter: Float64Array
    degrees_of_freedom: float

    @classmethod
    def about(cls, mean: Float64Array, firmness: float) -> "NormalInverseWishart":
        """It expects a unit covariance, as if from `firmness` observations."""
        return cls(mean, 1.0, firmness * np.eye(len(mean)), len(mean) + 1 + firmness)

    @classmethod
    def standard(cls, size: int) -> "NormalInverseWishart":
        """It expects the standard normal in `size` dimensions."""
        return cls.about(np.zeros(size), size + 1.0)

    @property
    def covariance(self) -> Float64Array:
        """The expected covariance."""
        return self.scatter / (self.degrees_of_freedom - len(self.mean) - 1)

    def updated(self, observed: Float64Array) -> "NormalInverseWishart":
        """The posterior after one more observation."""
        innovation = observed - self.mean
        count = self.observations + 1
        return NormalInverseWishart(
            mean=self.mean + innovation / count,
            observations=count,
            scatter=self.scatter + self.observations / count * innovation[:, None] * innovation,
            degrees_of_freedom=self.degrees_of_freedom + 1,
        )

    def faded(self) -> "NormalInverseWishart":
        """With exponential forgetting, and a floor under the covariance, so it never freezes."""
        kept = 1 - 1 / _REMEMBERED
        size = len(self.mean)
        return NormalInverseWishart(
            mean=self.mean,
            observations=kept * self.observations,
            scatter=kept * self.scatter + _LEAST_CHANGE * np.eye(size),
            degrees_of_freedom=size + 1 + kept * (self.degrees_of_freedom - size - 1),
        )


class Placement(NamedTuple):
    """A similarity in complex numbers: the point x + iy goes to `scale × (x + iy) + shift`."""

    scale: complex
    shift: complex

    @classmethod
    def of(cls, matrix: Float64Array) -> "Placement":
        """From a 2×3 similarity."""
        return cls(complex(matrix[0, 0], matrix[1, 0]), complex(matrix[0, 2], matrix[1, 2]))

    def after(self, first: "Placement") -> "Placement":
        return Placement(self.scale * first.scale, self.scale * first.shift + self.shift)


class Sighting(NamedTuple):
    """An estimate of the shape `parameters`, from a crop in which the object measured `size` px."""

    parameters: Float64Array
    size: float


class History(NamedTuple):
    """One object's shapes in earlier frames.

    Attributes:
        shapes: The prior that has seen each frame's last estimate.
        precision: The inverse of its covariance.
        finest: The size of the crop that the last of those estimates came from.
        latest: The newest estimate, which is of the present frame once its search has begun.
    """

    shapes: NormalInverseWishart
    precision: Float64Array
    finest: float
    latest: Sighting

    @classmethod
    def of(cls, shapes: NormalInverseWishart, latest: Sighting) -> "History":
        return cls(shapes, inverse_of(shapes.covariance), latest.size, latest)

    def knows_better_than(self, size: float) -> bool:
        """Whether it should steer the search in a crop of that size.

        A coarse crop shows the shape worse than the last frame did. The finest one is left free,
        or a real change of shape would be followed late.
        """
        return size < _COARSER * self.finest

    def moved(self, matrix: Float64Array) -> "History":
        """It holds no pose, so it is the same in all coordinates."""
        return self

    def for_next_frame(self) -> "History":
        return History.of(self.shapes.faded().updated(self.latest.parameters), self.latest)


class Recursion(NamedTuple):
    """The prior within the search of a picture that has no history.

    Attributes:
        shape: The prior on the shape parameters.
        pose: The prior on the pose. Its mean is kept at zero, and `placement` moves instead.
        covariance: Of the last estimate of all the parameters, the pose first.
        placement: The expected pose, as the similarity that places the mean shape.
        latest: The last estimate.
    """

    shape: NormalInverseWishart
    pose: NormalInverseWishart
    covariance: Float64Array
    placement: Placement
    latest: Sighting

    def moved(self, matrix: Float64Array) -> "Recursion":
        """The same belief in other coordinates, to which the 2×3 similarity `matrix` leads."""
        return self._replace(placement=Placement.of(matrix).after(self.placement))

    def for_next_frame(self) -> History:
        return History.of(NormalInverseWishart.about(self.latest.parameters, 1.0), self.latest)


Belief = Recursion | History  # What one update hands to the next.
