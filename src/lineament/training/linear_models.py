"""Ridge regression, and the linear models that are made of it."""

from contextlib import suppress

import numpy as np

from lineament.core.arrays import Array, BoolArray, Float32Array, Float64Array

_BLOCK = 192  # Rows of a Cholesky factor that are found together.


def ridge(
    inputs: Array, targets: Array, penalty: float | Float64Array, weights: Array | None = None
) -> Array:
    """(..., d, k) coefficients from (..., rows, d) inputs and (..., rows, k) targets.

    `targets` may be a vector, `penalty` may differ by input, and `weights` are of the rows.
    """
    if weights is not None:
        roots = np.sqrt(weights).astype(inputs.dtype)
        inputs = inputs * roots[:, None]
        targets = (targets.T * roots).T
    columns = inputs.swapaxes(-1, -2)
    return solve_ridge((columns @ inputs).astype(np.float64), columns @ targets, penalty)


def solve_ridge(gram: Array, moments: Array, penalty: float | Float64Array) -> Array:
    """Ridge regression from its normal equations, or a stack of them, in their own precision."""
    penalised = gram.copy()
    diagonal = np.arange(gram.shape[-1])
    penalised[..., diagonal, diagonal] += penalty
    if penalised.ndim == 2 and penalised.dtype == np.float32:
        with suppress(np.linalg.LinAlgError):  # Rounding can leave it short of positive definite.
            return _solve_by_cholesky(penalised, moments)
    return np.linalg.solve(penalised, moments)


def _solve_by_cholesky(matrix: Float32Array, right: Float32Array) -> Float32Array:
    """By blocks, so that nearly all the work is products of float32 matrices.

    NumPy's own solver works by LU and in float64, which takes several times as long.
    """
    size = len(matrix)
    upper = np.empty_like(matrix)  # Its transpose times itself is `matrix`.
    solution = right.astype(np.float32)
    inverses = {}  # Of the diagonal blocks of `upper`, transposed.
    for first in range(0, size, _BLOCK):
        block = slice(first, first + _BLOCK)
        above = upper[:first, block].T
        rows = matrix[block, first:] - above @ upper[:first, first:]
        inverses[first] = np.linalg.inv(np.linalg.cholesky(rows[:, :_BLOCK]))
        upper[block, first:] = inverses[first] @ rows
        solution[block] = inverses[first] @ (solution[block] - above @ solution[:first])
    for first in reversed(inverses):
        block = slice(first, first + _BLOCK)
        known = upper[block, block.stop :] @ solution[block.stop :]
        solution[block] = inverses[first].T @ (solution[block] - known)
    return solution


def with_constant(inputs: Array) -> Array:
    """A last input of 1, whose coefficient is the intercept."""
    return np.concatenate([inputs, np.ones((*inputs.shape[:-1], 1), inputs.dtype)], axis=-1)


def linear(evidence: Float64Array, targets: Float64Array, shrinkage: float) -> Float64Array:
    """Ridge regression on standardised inputs. The intercept comes last."""
    inputs, restore = _standardised(evidence)
    penalty = np.append(np.full(evidence.shape[1], shrinkage * len(inputs)), 0.0)
    coefficients: Float64Array = restore @ ridge(inputs, targets, penalty)
    return coefficients


def logistic(evidence: Array, outcomes: BoolArray | Float64Array) -> Float64Array:
    """Penalised logistic regression, by Newton's method. The intercept comes last."""
    inputs, restore = _standardised(evidence)
    coefficients = np.zeros(inputs.shape[1])
    penalty = np.append(np.full(evidence.shape[1], 3.0), 0.1)
    for _ in range(25):
        chance = 0.5 + 0.5 * np.tanh(inputs @ coefficients / 2)
        curvature = inputs.T * (chance * (1 - chance)) @ inputs
        gradient = inputs.T @ (outcomes - chance) - penalty * coefficients
        step = solve_ridge(curvature, gradient, penalty)
        coefficients += step
        if np.abs(step).max() < 1e-9:
            break
    restored: Float64Array = restore @ coefficients
    return restored


def support_vector_machine(
    inputs: Array, hits: Float64Array, weights: Float64Array, cost: float
) -> Float64Array:
    """A linear SVM with squared hinge loss. The intercept comes last.

    Newton's step is ridge regression on the rows inside the margin (Keerthi and DeCoste 2005).
    """
    inputs = with_constant(inputs)
    signs = 2 * hits - 1
    inside = np.ones(len(inputs), bool)
    for _ in range(20):
        solution = ridge(inputs[inside], signs[inside], 1 / (2 * cost), weights[inside])
        before = inside
        inside = signs * (inputs @ solution.astype(inputs.dtype)) < 1
        if (before != inside).mean() < 1e-3 or not inside.any():
            break
    return solution


def _standardised(evidence: Array) -> tuple[Float64Array, Float64Array]:
    """Evidence at unit spread beside a constant, and the matrix that takes coefficients back."""
    centre = evidence.mean(axis=0, dtype=np.float64)
    spread = evidence.std(axis=0)
    gain = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0)
    restore = np.diag([*gain, 1.0])
    restore[-1, :-1] = -centre * gain
    return with_constant((evidence - centre) * gain), restore
