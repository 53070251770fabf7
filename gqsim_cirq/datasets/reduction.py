"""Linear dimension reduction: principal, discriminant and canonical axes.

Each function takes centered rows, and returns a matrix with one axis per column.
"""

import numpy as np
from scipy import linalg
from sklearn.covariance import ledoit_wolf
from sklearn.decomposition import PCA

# Covariances are computed among at most this many principal components.
_MAX_COMPONENTS = 300
# The weight of the scaled identity in a regularized covariance matrix.
_SHRINKAGE = 0.3
# The standard deviation along the first residual axis, in within-class standard deviations.
_RESIDUAL_STD = 1.5


def find_principal_axes(x: np.ndarray, max_axes: int) -> np.ndarray:
    """Returns at most `max_axes` principal axes, without those of zero variance."""
    pca = PCA(min(max_axes, *x.shape), random_state=0).fit(x)
    return pca.components_[pca.singular_values_ > 1e-7 * pca.singular_values_[0]].T


def find_discriminant_axes(
    x: np.ndarray, max_axes: int, codes: np.ndarray, residual_std: float = _RESIDUAL_STD
) -> np.ndarray:
    """Returns Fisher's axes for the class indices `codes`, then principal axes of the residual.

    The residual axes keep the class structure that is not linearly separable.
    """
    basis = find_principal_axes(x, _MAX_COMPONENTS)
    x, class_sizes = x @ basis, np.bincount(codes)
    class_sums = np.zeros((len(class_sizes), x.shape[1]))
    np.add.at(class_sums, codes, x)
    class_means = class_sums / np.maximum(class_sizes, 1)[:, np.newaxis]
    within_covariance = ledoit_wolf(x - class_means[codes], assume_centered=True)[0]
    eigenvectors = linalg.eigh(class_means.T @ class_sums, _regularize(within_covariance, x))[1]
    axes = eigenvectors[:, ::-1][:, : min(max_axes, len(class_sizes) - 1)]
    if residual_count := min(max_axes, x.shape[1]) - axes.shape[1]:
        projector = np.eye(x.shape[1]) - axes @ np.linalg.lstsq(x @ axes, x)[0]
        residual_axes = projector @ find_principal_axes(x @ projector, residual_count)
        axes = np.hstack([axes, residual_axes * residual_std / (x @ residual_axes[:, 0]).std()])
    return basis @ axes


def find_canonical_axes(
    xa: np.ndarray, xb: np.ndarray, max_axes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the regularized CCA axes of matched rows for each side, weighted by correlation."""
    left_whitening, right_whitening = _compute_whitening(xa), _compute_whitening(xb)
    left, right = xa @ left_whitening, xb @ right_whitening
    u, singular_values, vh = linalg.svd((left - left.mean(axis=0)).T @ right, full_matrices=False)
    weights = singular_values[:max_axes] + 1e-3 * len(left)
    return left_whitening @ u[:, :max_axes] * weights, right_whitening @ vh[:max_axes].T * weights


def find_aligned_discriminant_axes(
    xa: np.ndarray, left_codes: np.ndarray, xb: np.ndarray, right_codes: np.ndarray, max_axes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each side's discriminant axes, with the right ones rotated to match class means.

    Equal codes denote the same class. Both results have the same number of axes.
    """
    shared_codes = np.intersect1d(left_codes, right_codes)
    sides = (xa, left_codes), (xb, right_codes)
    # The residual axes of the two sides are unrelated, so they only add noise.
    axes = [find_discriminant_axes(x, max_axes, codes, residual_std=0.3) for x, codes in sides]
    width = max(side_axes.shape[1] for side_axes in axes)
    axes = [np.pad(side_axes, [(0, 0), (0, width - side_axes.shape[1])]) for side_axes in axes]
    left_means, right_means = (
        np.array([x[codes == code].mean(axis=0) for code in shared_codes]).reshape(-1, x.shape[1])
        @ side_axes
        for (x, codes), side_axes in zip(sides, axes, strict=True)
    )
    # The ridge makes the rotation unique where the class means do not determine it.
    u, _, vh = linalg.svd(right_means.T @ left_means + 1e-3 * np.eye(width))
    return axes[0], axes[1] @ u @ vh


def _compute_whitening(x: np.ndarray) -> np.ndarray:
    basis = find_principal_axes(x, _MAX_COMPONENTS)
    components = x @ basis
    return basis @ linalg.inv(linalg.cholesky(_regularize(ledoit_wolf(components)[0], components)))


def _regularize(covariance: np.ndarray, x: np.ndarray) -> np.ndarray:
    ridge = _SHRINKAGE * np.trace(covariance) / len(covariance) + 1e-6 * x.var(axis=0).mean()
    return (1 - _SHRINKAGE) * covariance + ridge * np.eye(len(covariance))
