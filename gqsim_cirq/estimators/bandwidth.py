"""Bandwidth selection, by noiseless simulation of the untrained circuit. It uses no shots.

Each function takes angles at `DEFAULT_SPREAD`, and a scale is the factor that multiplies them.
"""

import math
from collections.abc import Callable

import numpy as np

from gqsim_cirq.estimation.estimate import estimate, estimate_matrix
from gqsim_cirq.estimation.noiseless import NoiselessEvaluator
from gqsim_cirq.estimators.default_circuit import MAX_NARROW_QUBITS, sample_initial_weights
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.simulator.contraction.selection import SimulationCostError
from gqsim_cirq.training.pairs import Pairs

RIDGE_PENALTIES = np.geomspace(1e-3, 30, 10)
# Candidates for 4 measured qubits, in descending order.
_SCALES = np.array([2, 1.4, 1, 0.7, 0.45, 0.27, 0.15])
# A larger scale tolerates more shot noise, so it is preferred within this relative error.
_ERROR_TOLERANCE = 0.01
_NARROW_PAIR_COUNT, _WIDE_PAIR_COUNT = 2000, 200
_MAX_MULTIPLY_ADDS_PER_PAIR = 10**8


def get_default_scale(similarity: Similarity) -> float:
    """Returns the scale without selection, which keeps a wide circuit's values from vanishing."""
    return min(1.0, math.sqrt(MAX_NARROW_QUBITS / _count_effective_qubits(similarity)))


def can_simulate(similarity: Similarity) -> bool:
    """Returns whether a simulation is within the cost limit for bandwidth selection."""
    if similarity.qubits <= MAX_NARROW_QUBITS:
        return True
    try:
        if similarity.measures_objects:
            rows = (np.ones(count) for count in similarity.features)
            estimate(similarity, _get_weights(similarity), *rows, shots=None)
            return True
        return NoiselessEvaluator(similarity).estimate_cost() <= _MAX_MULTIPLY_ADDS_PER_PAIR
    except SimulationCostError:
        return False


def select_scale_by_covariance(similarity: Similarity, pairs: Pairs) -> float:
    """Returns the scale with the highest covariance between similarities and targets.

    For binary targets, it is the largest gap between similar and dissimilar pairs.
    """
    batch = pairs.sample(_count_pairs(similarity), np.random.default_rng(0))
    coefficients = batch.weight * (batch.y - np.average(batch.y, weights=batch.weight))
    left, right = pairs.xa[batch.rows], pairs.xb[batch.columns]
    return _maximize_score(similarity, left, right, lambda values: coefficients @ values)


def select_scale_by_variance(similarity: Similarity, x: np.ndarray) -> float:
    """Returns the scale at which the similarities of distinct rows vary most."""
    rng, pair_count = np.random.default_rng(0), _count_pairs(similarity)
    rows = rng.integers(len(x), size=pair_count)
    columns = (rows + rng.integers(1, max(len(x), 2), size=pair_count)) % len(x)
    return _maximize_score(similarity, x[rows], x[columns], np.var)


def select_scale_by_regression(
    similarity: Similarity, x: np.ndarray, targets: np.ndarray
) -> tuple[float, float]:
    """Returns the scale and penalty of kernel ridge regression with the least leave-one-out error.

    `targets` has shape (rows, outputs).
    """
    scales = _list_scales(similarity)
    errors = np.array(
        [
            compute_leave_one_out_errors(compute_untrained_gram(similarity, scale * x), targets)
            for scale in scales
        ]
    )
    index = np.argmax(errors.min(axis=1) <= (1 + _ERROR_TOLERANCE) * errors.min())
    return float(scales[index]), float(RIDGE_PENALTIES[errors[index].argmin()])


def compute_untrained_gram(similarity: Similarity, x: np.ndarray) -> np.ndarray:
    """Returns the symmetric part of the exact similarity matrix of `x`."""
    matrix = estimate_matrix(similarity, _get_weights(similarity), x, x, shots=None).value
    return (matrix + matrix.T) / 2


def compute_leave_one_out_errors(gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns kernel ridge regression's mean squared error for each of `RIDGE_PENALTIES`.

    With A = (K + penalty I)^-1, the residual of row i is (A y)_i / A_ii.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    inverses = 1 / (np.maximum(eigenvalues, 0) + RIDGE_PENALTIES[:, np.newaxis])
    projections = eigenvectors.T @ (targets - targets.mean(axis=0))
    duals = eigenvectors @ (inverses[:, :, np.newaxis] * projections)
    diagonals = inverses @ (eigenvectors**2).T
    return np.mean((duals / diagonals[:, :, np.newaxis]) ** 2, axis=(1, 2))


def _maximize_score(
    similarity: Similarity,
    left: np.ndarray,
    right: np.ndarray,
    compute_score: Callable[[np.ndarray], float],
) -> float:
    weights = _get_weights(similarity)

    def score_scale(scale: float) -> float:
        values = estimate(similarity, weights, scale * left, scale * right, shots=None).value
        # Rounding makes ties exact, as for an embedding that normalizes its input.
        return round(compute_score(values), 12)

    return float(max(_list_scales(similarity), key=score_scale))


def _list_scales(similarity: Similarity) -> np.ndarray:
    return _SCALES * min(1.0, math.sqrt(4 / _count_effective_qubits(similarity)))


def _count_effective_qubits(similarity: Similarity) -> float:
    """The logarithm of a similarity is roughly proportional to this count."""
    return 1 if similarity.method == "local" else similarity.m / (similarity.max_bit_flips + 1)


def _count_pairs(similarity: Similarity) -> int:
    return _NARROW_PAIR_COUNT if similarity.qubits <= MAX_NARROW_QUBITS else _WIDE_PAIR_COUNT


def _get_weights(similarity: Similarity) -> np.ndarray:
    return sample_initial_weights(similarity, np.random.default_rng(0), is_shared=True)
