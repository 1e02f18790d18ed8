"""Building a MARS formula (Friedman 1991; Milborrow 2016, 8.8): a forward pass, then pruning.

The forward pass keeps the chosen terms orthonormal. Knots lie at quantiles, so the inner products
of a new pair of terms with every candidate hinge follow from one pass of histograms over the data.
"""

from typing import NamedTuple

import numpy as np

from lineament.core import simd
from lineament.core.arrays import Array, Float32Array, Float64Array, UInt8Array
from lineament.core.jit import fast_kernel
from lineament.core.simd import LANES
from lineament.fitting.asm.mars import Mars

Hinge = tuple[int, float, int]  # feature, knot, sign
Term = tuple[Hinge, ...]
# A term is new if at least this share of its square is left once the chosen ones are taken out.
# The histograms are summed in float32, so less than this could be rounding.
_NEW = 1e-5
_VECTORS = LANES // 2  # Summed in one pass, each alone and times the feature.


class Examples(NamedTuple):
    """(rows, d) inputs with their (rows,) targets and weights."""

    inputs: Array
    targets: Float64Array
    weights: Float64Array


def fit_mars(
    training: Examples,
    validation: Examples | None = None,
    *,
    max_terms: int = 41,
    degree: int = 1,
    knots: int = 15,
) -> Mars:
    """The pruned formula that does best on `validation`, or else by generalised cross-validation.

    Args:
        degree: The most hinges in one term. Above 1, features can interact.
    """
    terms, columns = _forward(training, max_terms, degree, knots)
    gram, moments, energy = _normal_equations(columns, training)
    candidates = _prune(gram, moments)
    if validation is not None:
        columns = np.array([_column(term, validation) for term in terms])
        gram, moments, energy = _normal_equations(columns, validation)
    errors = energy + (candidates * (candidates @ gram - 2 * moments)).sum(axis=1)
    errors = np.maximum(errors, 1e-12 * energy)
    if validation is None:
        cost = 3 if degree > 1 else 2  # Of a term, in degrees of freedom.
        freedom = 1 + cost * np.arange(len(candidates))
        errors /= np.maximum(1 - freedom / len(training.targets), 1e-3) ** 2
    # Every term costs time in each search, so take the shortest formula that is about as good.
    coefficients = candidates[int(np.argmax(errors <= errors.min() * 1.002))]
    kept = [0, *np.flatnonzero(coefficients[1:]) + 1]
    table = np.array([[*terms[t], *[(0, 0, 0)] * (degree - len(terms[t]))] for t in kept])
    return Mars(coefficients[None, kept].astype(np.float32), *table.transpose(2, 0, 1)[:, None])


def _column(term: Term, examples: Examples) -> Float64Array:
    column: Float64Array = np.sqrt(examples.weights, dtype=np.float64)
    for feature, knot, sign in term:
        column *= np.maximum(sign * (examples.inputs[:, feature].astype(np.float64) - knot), 0)
    return column


def _normal_equations(
    columns: Float64Array, examples: Examples
) -> tuple[Float64Array, Float64Array, float]:
    targets = examples.targets * np.sqrt(examples.weights)
    return columns @ columns.T, columns @ targets, float(targets @ targets)


class _Hinges:
    """Both hinges of every feature at every knot. Results are (features, knots, 2): up, down."""

    def __init__(self, inputs: Array, count: int) -> None:
        inputs = np.ascontiguousarray(inputs, np.float32)
        sample = np.sort(inputs[:: len(inputs) // 2000 + 1].T.copy(), axis=1)
        # The first knot is the least value, where the upward hinge is a linear term.
        knots = sample[:, np.arange(count) * sample.shape[1] // count]
        self.knots = knots.astype(np.float64, order="C")
        self._intervals, self._excesses = _intervals(inputs, knots.T.copy())

    def products(self, vectors: Float64Array) -> Float64Array:
        """The hinges' inner products with each of up to four (k, rows) `vectors`."""
        return _products(self._histograms(self._excesses, vectors), self.knots, len(vectors))

    def squares(self, vector: Float64Array) -> Float64Array:
        """The squared lengths of the hinges, each multiplied by `vector`."""
        plain, first = self._histograms(self._excesses, vector[None] ** 2)[..., ::_VECTORS].T
        _, second = self._histograms(self._excesses**2, vector[None] ** 2)[..., ::_VECTORS].T
        return _squares(plain.T.copy(), first.T.copy(), second.T.copy(), self.knots)

    def _histograms(self, values: Float32Array, vectors: Float64Array) -> Float32Array:
        return _histograms(values, self._intervals, vectors, self.knots.shape[1] + 1)


class _Family:
    """The candidates that multiply one parent term by a pair of hinges, less the chosen terms."""

    def __init__(
        self, term: Term, column: Float64Array, hinges: _Hinges, residual: Float64Array
    ) -> None:
        self.term = term
        self._column = column
        self._hinges = hinges
        self._squares = hinges.squares(column)
        self._floors = _NEW * self._squares.max(axis=(1, 2)) + 1e-30
        self._floors[[feature for feature, _, _ in term]] = 1e300  # A term uses a feature once.
        self._cross = np.zeros(hinges.knots.shape)  # Between the two hinges of a pair.
        (self._pull,) = hinges.products((column * residual)[None])

    def discount(self, axes: Float64Array, explained: Float64Array) -> None:
        """Take out orthonormal `axes`, which have `explained` that much of the residual."""
        for first in range(0, len(axes), _VECTORS):
            some = slice(first, first + _VECTORS)
            products = self._hinges.products(self._column * axes[some])
            _discount(products, explained[some], self._squares, self._cross, self._pull)

    def best(self) -> tuple[float, int, int]:
        """The largest fall in squared error, with its feature and knot."""
        return _best_pair(self._squares, self._cross, self._pull, self._floors)


def _forward(
    examples: Examples, max_terms: int, degree: int, knots: int
) -> tuple[list[Term], Float64Array]:
    """The terms, and their (terms, rows) weighted values."""
    hinges = _Hinges(examples.inputs, knots)
    residual = examples.targets * np.sqrt(examples.weights, dtype=np.float64)
    columns = np.empty((max_terms, len(residual)))
    axes = np.empty_like(columns)
    terms: list[Term] = []
    families: list[_Family] = []

    def add(offered: list[Term]) -> bool:
        """Add those that are new, and say whether any was."""
        nonlocal residual
        before = len(terms)
        for term in offered:
            column = _column(term, examples)
            earlier = axes[: len(terms)]
            axis = column - earlier @ column @ earlier
            if len(terms) < max_terms and axis @ axis > _NEW / 100 * (column @ column):
                columns[len(terms)] = column
                axes[len(terms)] = axis / np.linalg.norm(axis)
                terms.append(term)
        added = axes[before : len(terms)]
        explained = added @ residual
        residual = residual - explained @ added
        for family in families:
            family.discount(added, explained)
        for number in range(before, len(terms)):
            if len(terms[number]) < degree:
                families.append(_Family(terms[number], columns[number], hinges, residual))
                families[-1].discount(axes[: len(terms)], np.zeros(len(terms)))
        return len(added) > 0

    add([()])
    enough = 1e-5 * float(residual @ residual) + 1e-20
    while len(terms) < max_terms:
        offers = ((family.best(), family.term) for family in families)
        (gain, feature, knot), parent = max(offers, key=lambda offer: offer[0])
        pair = [(*parent, (feature, hinges.knots[feature, knot], sign)) for sign in (1, -1)]
        if gain <= enough or not add(pair):
            break
    return terms, columns[: len(terms)]


def _prune(gram: Float64Array, moments: Float64Array) -> Float64Array:
    """Rows of coefficients for 1, 2, 3... terms, found by dropping the least useful one in turn."""
    inverse = np.linalg.inv(gram)
    sequence = np.zeros_like(gram)
    droppable = list(range(1, len(gram)))  # The intercept stays.
    for coefficients in sequence[::-1]:
        coefficients[:] = inverse @ moments
        if droppable:
            losses = coefficients[droppable] ** 2 / inverse.diagonal()[droppable]
            dropped = droppable.pop(int(losses.argmin()))
            # The Schur complement is the inverse for the other terms.
            inverse -= np.outer(inverse[dropped], inverse[dropped] / inverse[dropped, dropped])
            inverse[dropped] = inverse[:, dropped] = 0
    return sequence


@fast_kernel
def _intervals(inputs: Float32Array, knots: Float32Array) -> tuple[UInt8Array, Float32Array]:
    """How many of the (count, d) `knots` lie under each value, and its excess over the last.

    A value with none under it is measured from the first. Small excesses sum well in float32.
    """
    rows, features = inputs.shape
    intervals = np.zeros(inputs.shape, np.uint8)
    excesses = np.empty(inputs.shape, np.float32)
    for row in range(rows):
        for rank in range(len(knots)):
            for feature in range(features):
                intervals[row, feature] += inputs[row, feature] > knots[rank, feature]
        for feature in range(features):
            last = np.uint64(max(int(intervals[row, feature]), 1) - 1)
            excesses[row, feature] = inputs[row, feature] - knots[last, feature]
    return intervals, excesses


@fast_kernel
def _histograms(
    values: Float32Array, intervals: UInt8Array, vectors: Float64Array, count: int
) -> Float32Array:
    """(d, count, 8) sums in each feature's intervals: of four vectors, then of each × `values`."""
    rows, features = values.shape
    sums = np.zeros((features, count, LANES), np.float32)
    # Loaded from its middle, a row gives the vectors and then zeros; from its start, the reverse.
    padded = np.zeros((rows + 1, LANES), np.float32)
    for k in range(len(vectors)):
        for row in range(rows):
            padded[row, _VECTORS + k] = vectors[k, row]
    flat_values, flat_intervals = simd.flat(values), simd.flat(intervals)
    for row in range(rows):
        alone = simd.load(padded, row * LANES + _VECTORS)
        scaled = simd.load(padded, row * LANES)
        for feature in range(features):
            here = np.uint64(row * features + feature)
            at = (feature * count + flat_intervals[here]) * LANES
            step = simd.multiply_add(simd.splat(flat_values[here]), scaled, alone)
            simd.store(sums, at, simd.add(simd.load(sums, at), step))
    return sums


@fast_kernel
def _products(sums: Float32Array, knots: Float64Array, vectors: int) -> Float64Array:
    """From histograms, by running sums outward from the ends."""
    features, count = knots.shape
    products = np.empty((vectors, features, count, 2))
    for k in range(vectors):
        for f in range(features):
            mass = moment = 0.0
            for j in range(count - 1, -1, -1):
                moment += mass * (knots[f, min(j + 1, count - 1)] - knots[f, j])
                moment += sums[f, j + 1, _VECTORS + k]
                mass += sums[f, j + 1, k]
                products[k, f, j, 0] = moment
            mass = moment = 0.0
            for j in range(count):
                mass += sums[f, j, k]
                moment += mass * (knots[f, j] - knots[f, max(j - 1, 0)])
                moment -= sums[f, j, _VECTORS + k]
                products[k, f, j, 1] = moment
    return products


@fast_kernel
def _squares(
    plain: Float32Array, first: Float32Array, second: Float32Array, knots: Float64Array
) -> Float64Array:
    """From histograms of weights, times the excesses to the powers 0, 1 and 2."""
    features, count = knots.shape
    squares = np.zeros((features, count, 2))
    for f in range(features):
        for j in range(count):
            for i in range(count + 1):
                gap = knots[f, max(i - 1, 0)] - knots[f, j]
                square = second[f, i] + 2 * gap * first[f, i] + gap * gap * plain[f, i]
                squares[f, j, 0 if i > j else 1] += square
    return squares


@fast_kernel
def _discount(
    products: Float64Array,
    explained: Float64Array,
    squares: Float64Array,
    cross: Float64Array,
    pull: Float64Array,
) -> None:
    """Update the last three for axes that have those `products` with the candidates."""
    for k in range(len(products)):
        for f in range(cross.shape[0]):
            for j in range(cross.shape[1]):
                cross[f, j] -= products[k, f, j, 0] * products[k, f, j, 1]
                for side in range(2):
                    squares[f, j, side] -= products[k, f, j, side] ** 2
                    pull[f, j, side] -= explained[k] * products[k, f, j, side]


@fast_kernel
def _best_pair(
    squares: Float64Array, cross: Float64Array, pull: Float64Array, floors: Float64Array
) -> tuple[float, int, int]:
    """Least squares on each pair: the upward hinge, and then what the downward one adds to it."""
    best = (0.0, 0, 0)
    for f in range(cross.shape[0]):
        for j in range(cross.shape[1]):
            inverse = 1 / squares[f, j, 0] if squares[f, j, 0] > floors[f] else 0.0
            gain = pull[f, j, 0] ** 2 * inverse
            rest = squares[f, j, 1] - cross[f, j] ** 2 * inverse
            if rest > floors[f]:
                gain += (pull[f, j, 1] - cross[f, j] * inverse * pull[f, j, 0]) ** 2 / rest
            if gain > best[0]:
                best = (gain, f, j)
    return best
