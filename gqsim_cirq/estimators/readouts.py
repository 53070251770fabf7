"""Readouts: classes and probabilities from a similarity matrix of shape (queries, references)."""

from typing import Self

import numpy as np
import pydantic
from numpy.typing import ArrayLike
from scipy import optimize, special
from sklearn.linear_model import RidgeCV

from gqsim_cirq._utils.array_fields import Array
from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq.estimators.bandwidth import RIDGE_PENALTIES

# The minimum is about the variance at 10,000 shots, so a head fitted on exact values tolerates
# shot noise.
_RIDGE_PENALTIES_PER_ROW = np.geomspace(2e-5, 1e-1, 8)
_EIGENVALUE_FLOOR = 1e-6
# Logits per unit of similarity, before any calibration.
_DEFAULT_SLOPE = 10.0
# Standard deviation of the Gaussian prior on the slope of standardized class means.
_SLOPE_PRIOR_STD = 10.0
_MAX_LOGISTIC_ITERATIONS = 100


def compute_class_means(matrix: np.ndarray, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted classes of the references, and each query's mean similarity per class."""
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    return classes, matrix @ _build_averaging_matrix(codes)


def get_true_and_best_other_scores(
    means: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each query's mean for its true class, and its maximum over the other classes."""
    is_true_class = codes[:, np.newaxis] == np.arange(means.shape[1])
    return means[is_true_class], np.where(is_true_class, -np.inf, means).max(axis=1)


def classify_by_mean_similarity(matrix: np.ndarray, labels: ArrayLike) -> np.ndarray:
    """Returns the class with the highest mean similarity for each query."""
    classes, means = compute_class_means(matrix, labels)
    return classes[means.argmax(axis=1)]


def normalize_class_means(matrix: np.ndarray, labels: ArrayLike) -> np.ndarray:
    """Returns class means that sum to 1 (Fig 9b). A row with negative means is shifted first."""
    means = compute_class_means(matrix, labels)[1]
    means = means - np.minimum(means.min(axis=1, keepdims=True), 0) + 1e-12
    return means / means.sum(axis=1, keepdims=True)


class LinearHead(ConfigModel):
    """A softmax classifier on the row-centered similarities to the references.

    Attributes:
        coefficients: Shape (references, classes).
        intercepts: Shape (classes,).
    """

    coefficients: Array
    intercepts: Array

    @classmethod
    def fit_ridge(cls, matrix: np.ndarray, codes: np.ndarray) -> Self:
        """Fits ridge regression. Leave-one-out predictions set its penalty and its temperature."""
        penalties = len(matrix) * _RIDGE_PENALTIES_PER_ROW
        coefficients, intercepts, _ = _fit_ridge(_center_rows(matrix), codes, penalties)
        return cls(coefficients=coefficients, intercepts=intercepts)

    @classmethod
    def fit_kernel_ridge(
        cls, matrix: np.ndarray, codes: np.ndarray, reference_gram: np.ndarray
    ) -> tuple[Self, float]:
        """Fits Nyström kernel ridge regression, and returns it with its leave-one-out log loss.

        It amplifies small differences between similarities, so it requires exact values.
        """
        gram = _center_rows(_center_rows(reference_gram + reference_gram.T).T) / 2
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        whitening = eigenvectors / np.sqrt(np.abs(eigenvalues) + _EIGENVALUE_FLOOR)
        features = _center_rows(matrix) @ whitening
        coefficients, intercepts, loss = _fit_ridge(features, codes, RIDGE_PENALTIES)
        return cls(coefficients=whitening @ coefficients, intercepts=intercepts), loss

    @classmethod
    def from_class_counts(cls, reference_codes: np.ndarray, class_counts: np.ndarray) -> Self:
        """Returns the uncalibrated head: a multiple of the class means plus the log prior."""
        return cls(
            coefficients=_DEFAULT_SLOPE * _build_averaging_matrix(reference_codes),
            intercepts=np.log(class_counts / class_counts.sum()),
        )

    @classmethod
    def fit_class_means(
        cls,
        matrix: np.ndarray,
        codes: np.ndarray,
        reference_codes: np.ndarray,
        class_counts: np.ndarray,
    ) -> Self:
        """Fits multinomial logistic regression on the class means, with Gaussian priors.

        The weight matrix is a multiple of the identity plus a more strongly regularized matrix, so
        that a small sample gives nearly the mean readout.

        `matrix` and `codes` may sample the classes at any rates, because the sample's log
        frequencies are an offset in the fit. The prior comes from `class_counts`.
        """
        averaging = _build_averaging_matrix(reference_codes)
        means = _center_rows(matrix @ averaging)
        std = max(means.std(), 1e-6)
        means, targets = means / std, np.eye(len(class_counts))[codes]
        offset = np.log(targets.sum(axis=0) + 0.5)
        class_count = len(class_counts)
        precision = np.append(_SLOPE_PRIOR_STD**-2, np.ones(class_count * (class_count + 1)))

        def unpack_parameters(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            table = parameters[1:].reshape(class_count + 1, class_count)
            return parameters[0] * np.eye(class_count) + table[1:], table[0]

        def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            weights, biases = unpack_parameters(parameters)
            log_probabilities = special.log_softmax(means @ weights + biases + offset, axis=1)
            residuals = np.exp(log_probabilities) - targets
            weight_gradient = means.T @ residuals
            gradients = [weight_gradient.trace(), residuals.sum(axis=0), weight_gradient.ravel()]
            loss = precision @ parameters**2 / 2 - np.vdot(targets, log_probabilities)
            return loss, np.hstack(gradients) + precision * parameters

        result = optimize.minimize(
            compute_loss_and_gradient,
            np.zeros(len(precision)),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": _MAX_LOGISTIC_ITERATIONS},
        )
        weights, biases = unpack_parameters(result.x)
        return cls(
            coefficients=_center_rows(averaging) @ weights / std,
            intercepts=biases + np.log(class_counts / class_counts.sum()),
        )

    def compute_probabilities(self, matrix: np.ndarray) -> np.ndarray:
        return special.softmax(_center_rows(matrix) @ self.coefficients + self.intercepts, axis=1)


class PlattCalibrator(ConfigModel):
    """The probability that a pair is similar: a sigmoid that equals 1/2 at `threshold`.

    The threshold is fitted because noise can reduce every similarity to below 1/2.
    """

    threshold: float = 0.5
    slope: pydantic.PositiveFloat = _DEFAULT_SLOPE

    @classmethod
    def fit(cls, similarities: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> Self:
        """Fits Platt scaling, whose smoothed targets keep the slope finite on separable pairs."""
        sample_weight = sample_weight / sample_weight.sum()
        positive_count, negative_count = y.sum(), len(y) - y.sum()
        targets = y * (positive_count + 1) / (positive_count + 2) + (1 - y) / (negative_count + 2)

        def compute_loss(parameters: np.ndarray) -> float:
            logits = parameters[0] * similarities + parameters[1]
            return sample_weight @ (np.logaddexp(0, logits) - targets * logits)

        initial = [_DEFAULT_SLOPE, -_DEFAULT_SLOPE * similarities.mean()]
        bounds = [(1e-3, 1e4), (None, None)]
        slope, intercept = optimize.minimize(compute_loss, initial, bounds=bounds).x
        return cls(threshold=-intercept / slope, slope=slope)

    def compute_probabilities(self, similarities: np.ndarray) -> np.ndarray:
        return special.expit(self.slope * (similarities - self.threshold))


def fit_temperature(scores: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """Returns the factor that turns held-out `scores` into logits, and their mean log loss.

    Both arrays have shape (rows, classes), and `targets` is one-hot.
    """
    smoothed_targets = (len(targets) * targets + 1) / sum(targets.shape)
    target_score = np.vdot(smoothed_targets, scores)
    result = optimize.minimize_scalar(
        lambda slope: special.logsumexp(slope * scores, axis=1).sum() - slope * target_score,
        bounds=(0.1, 1000),
    )
    return result.x, result.fun / len(targets)


def _fit_ridge(
    x: np.ndarray, codes: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns the coefficients and intercepts of the logits, and the leave-one-out log loss."""
    targets = np.eye(codes.max() + 1)[codes]
    penalty = RidgeCV(penalties).fit(x, targets).alpha_
    # With `scoring`, `cv_results_` holds predictions. Storing them for the selected penalty alone
    # bounds the memory.
    ridge = RidgeCV([penalty], scoring="neg_mean_squared_error", store_cv_results=True)
    slope, loss = fit_temperature(ridge.fit(x, targets).cv_results_[..., 0], targets)
    return slope * ridge.coef_.T, slope * ridge.intercept_, loss


def _build_averaging_matrix(codes: np.ndarray) -> np.ndarray:
    """Returns the matrix of shape (references, classes) that averages columns by class."""
    is_member = codes[:, np.newaxis] == np.arange(codes.max() + 1)
    return is_member / is_member.sum(axis=0)


def _center_rows(matrix: np.ndarray) -> np.ndarray:
    """Removes each row's offset, which noise adds to all similarities and which drifts."""
    return matrix - matrix.mean(axis=1, keepdims=True)
