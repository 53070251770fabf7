"""A preconditioner from a moving average of JᵀJ, the Gauss-Newton curvature of the loss."""

import numpy as np

from gqsim_cirq.training.optimizers.schedule import ExponentialMovingAverage
from gqsim_cirq.training.optimizers.simplex import MAX_DENSE_DIMENSION, SimplexGradientEstimator


class Preconditioner:
    """The damped curvature H, normalized so that H^(-1/2) preserves the mean squared length.

    Above `MAX_DENSE_DIMENSION`, only its diagonal is kept.

    Args:
        estimator: The estimator whose search space it acts on.
        damping: The value added to the eigenvalues of JᵀJ, as a fraction of their mean.
    """

    def __init__(self, estimator: SimplexGradientEstimator, damping: float) -> None:
        self._damping, self._circuit_size = damping, len(estimator.circuit_weight_indices)
        self._is_dense = estimator.dimension <= MAX_DENSE_DIMENSION
        self._multiply = np.matmul if self._is_dense else np.multiply
        identity = np.eye(estimator.dimension) if self._is_dense else np.ones(estimator.dimension)
        self._inverse_root = self._root = identity
        self._mean_curvature = ExponentialMovingAverage(0.2)

    def apply_inverse_root(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._multiply(rows, self._inverse_root))

    def apply_root(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._multiply(rows, self._root))

    def add_jacobian(self, jacobian: np.ndarray) -> None:
        """Updates H with the similarities' gradients, of shape (pair_count, dimension)."""
        if not self._is_dense:
            diagonal = self._mean_curvature.add_value((jacobian * jacobian).sum(axis=0))
            self._inverse_root = self._compute_inverse_roots(diagonal)
            self._root = 1 / self._inverse_root
            return
        curvature, size = jacobian.T @ jacobian, self._circuit_size
        # A layer's outputs differ between pairs, so coupling them to the circuit's weights could
        # give an ascent direction.
        curvature[:size, size:] = curvature[size:, :size] = 0
        eigenvalues, vectors = np.linalg.eigh(self._mean_curvature.add_value(curvature))
        inverse_roots = self._compute_inverse_roots(eigenvalues)
        self._inverse_root = (vectors * inverse_roots) @ vectors.T
        self._root = (vectors / inverse_roots) @ vectors.T

    def _compute_inverse_roots(self, eigenvalues: np.ndarray) -> np.ndarray:
        mean = eigenvalues.sum() / len(eigenvalues) + 1e-24
        inverses = 1 / (np.maximum(eigenvalues, 0) / mean + self._damping)
        return np.asarray(np.sqrt(inverses * (len(inverses) / inverses.sum())))
