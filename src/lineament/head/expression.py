"""The weights of expression that are reported. The head's others only keep these honest."""

from functools import cache

from lineament.core.arrays import FrozenDict
from lineament.head.fit import Head
from lineament.head.identity import Identity
from lineament.head.model import head_model

# Left and right are the subject's own.
SMILES = ("mouthSmileLeft", "mouthSmileRight")
EXPRESSIONS = (
    "browInnerUp",
    "browOuterUpLeft",
    "browOuterUpRight",
    "eyeBlinkLeft",
    "eyeBlinkRight",
    "jawOpen",
    *SMILES,
)


def expression_of(head: Head, prior: Identity | None) -> FrozenDict:
    """For a head that was fitted under that prior."""
    weights = head.expression.tolist()
    # What is already known of the person is not due to this picture's smile.
    unexplained = head.identity if prior is None else head.identity - prior.mean
    more_smile = float(head_model().smile_in_identity.dot(unexplained))
    for name in SMILES:
        weights[_places()[name]] += more_smile
    return FrozenDict({name: min(max(weights[at], 0.0), 1.0) for name, at in _places().items()})


@cache
def _places() -> dict[str, int]:
    return {name: head_model().expressions.index(name) for name in EXPRESSIONS}
