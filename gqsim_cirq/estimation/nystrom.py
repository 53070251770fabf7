"""The Nyström method: a kernel matrix completed from the columns of a few landmark rows."""

import functools

import numpy as np

from gqsim_cirq.estimation.results import Estimate, NormalEstimate

_LANDMARK_SEED = 0  # Determines the landmarks, and so the sweeps in recordings.
_RELATIVE_EIGENVALUE_TOLERANCE = 1e-10


class NystromEstimate(NormalEstimate):
    """The positive semi-definite matrix C pinv(W) C^T, where W is the landmarks' rows of C.

    `stderr` and `interval` include an estimate of the approximation error, and `variance` does not.

    Attributes:
        columns: The measured similarities C of each row with each landmark, with shape (rows, k).
        landmarks: The landmarks' row indices, with shape (k,).
        projection: Maps similarities with the landmarks to `features`, with shape (k, rank).
        features: Shape (rows, rank). `value` is `features @ features.T`.
    """

    def __init__(self, columns: Estimate, landmarks: np.ndarray) -> None:
        self.columns, self.landmarks, self.fit_warning = columns, landmarks, columns.fit_warning
        eigenvalues, self._eigenvectors = np.linalg.eigh(columns.value[landmarks])
        # Inverting an eigenvalue below the noise level would amplify the noise.
        noise_level = max(
            np.sqrt(len(landmarks) * columns.variance[landmarks].clip(0).mean()),
            -eigenvalues[0],
            _RELATIVE_EIGENVALUE_TOLERANCE * (eigenvalues[-1] or 1.0),
        )
        is_retained = eigenvalues > noise_level
        self._eigenvalues = np.maximum(eigenvalues, noise_level)
        self.projection = self._eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])
        self.features = columns.value @ self.projection
        super().__init__(self.features @ self.features.T, total_shots=columns.total_shots)

    @property
    def shots(self) -> np.ndarray:
        """The shots of each measured entry, and 0 for the others."""
        shots = np.zeros(self.value.shape, dtype=np.int64)
        shots[:, self.landmarks] = self.columns.shots
        return np.maximum(shots, shots.T)

    @functools.cached_property
    def variance(self) -> np.ndarray:
        return self._propagate_variances(self.columns.variance)

    @functools.cached_property
    def stderr(self) -> np.ndarray:
        # The errors of predicting each landmark's column from the other columns estimate the
        # approximation error of each row, and of the diagonal.
        inverse = self._eigenvectors / self._eigenvalues @ self._eigenvectors.T
        residuals = self.columns.value @ inverse / np.diag(inverse)
        row_errors = np.sqrt((residuals**2).mean(axis=1))
        approximation_variance = np.outer(row_errors, row_errors)
        np.fill_diagonal(approximation_variance, np.mean(np.diag(residuals[self.landmarks]) ** 2))
        return np.sqrt(self._propagate_variances(self.columns.stderr**2) + approximation_variance)

    def _propagate_variances(self, variances: np.ndarray) -> np.ndarray:
        """Propagates independent errors of `columns` to first order."""
        squared_coefficients = (self.features @ self.projection.T) ** 2
        terms = variances + squared_coefficients @ variances[self.landmarks] / 2
        one_sided = terms.clip(0) @ squared_coefficients.T
        return (one_sided + one_sided.T) * (1 + np.eye(len(one_sided)))


def choose_landmarks(x: np.ndarray, count: int) -> np.ndarray:
    """Returns `count` distinct row indices that are spread over `x`, by k-means++ seeding."""
    rng, distances = np.random.default_rng(_LANDMARK_SEED), np.ones(len(x))
    is_available = np.ones(len(x), dtype=bool)
    for step in range(count):
        probabilities = distances if distances.any() else is_available
        index = rng.choice(len(x), p=probabilities / probabilities.sum())
        is_available[index] = False
        new_distances = ((x - x[index]) ** 2).sum(axis=1)
        distances = np.minimum(distances, new_distances) if step else new_distances
    return np.flatnonzero(~is_available)
