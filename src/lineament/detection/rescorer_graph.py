"""The tensor form of the detector's later stages."""

from lineament.core.geometry_graph import TO_MATRIX
from lineament.core.graph import Tensor, form, when
from lineament.core.resampling_graph import Pyramid, grid_around_middle
from lineament.detection.rescorer import Rescorer
from lineament.features.frames import _LARGEST_STEP
from lineament.features.network_graph import standardised


def rescored(rescorer: Rescorer, pyramid: Pyramid, pose: Tensor, logit: Tensor) -> Tensor:
    """The (1,) log odds of a proposal, from those so far and the (1, 4) pose of its square."""
    low, high = rescorer.design.doubtful
    is_doubted = (logit > low) & (logit < high)
    return when(is_doubted, lambda: (_logit(rescorer, pyramid, pose, logit),), lambda: (logit,))[0]


def _logit(rescorer: Rescorer, pyramid: Pyramid, pose: Tensor, logit: Tensor) -> Tensor:
    design = rescorer.design
    turn, centre = pose.split(2, 2, axis=1)
    linear = (turn @ (TO_MATRIX / design.face)).reshape(2, 2)
    pixels = grid_around_middle(design.side, design.side)
    levels = pyramid.sample(linear, centre, pixels[None], _LARGEST_STEP)
    square = levels.reshape(1, 1, design.side, design.side)
    cells = form(rescorer._network, standardised(square))[0, 0]
    index = cells.sides(0, 1) / 2
    middle = cells[index][:, index].reshape(1)
    first, second, constant = rescorer.blend
    blended: Tensor = logit * first + middle * second + constant
    return blended
