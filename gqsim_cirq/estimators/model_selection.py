"""Cross-validation of a classifier's projection, on the untrained circuit."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from gqsim_cirq.datasets.preprocessing import DEFAULT_SPREAD
from gqsim_cirq.datasets.reduction import find_discriminant_axes
from gqsim_cirq.estimators import bandwidth
from gqsim_cirq.estimators.readouts import fit_temperature
from gqsim_cirq.similarity import Similarity

_FOLD_COUNT = 4
_MAX_OTHER_ROWS = 2000


class Candidate(NamedTuple):
    """A tied circuit, and the function from scaled rows and class codes to its projection axes."""

    similarity: Similarity
    find_axes: Callable[[np.ndarray, np.ndarray], np.ndarray]


def cross_validate_candidate(
    candidate: Candidate, x: np.ndarray, codes: np.ndarray, rows: np.ndarray
) -> tuple[float, float]:
    """Returns the best angle scale of `candidate`, and its cross-validated log loss.

    Supervised axes overfit, so each fold has its own.

    Args:
        candidate: The circuit and the projection.
        x: The scaled training rows, with shape (rows, columns).
        codes: Their class codes.
        rows: The indices of the rows to score, sorted by class.
    """
    similarity, targets = candidate.similarity, np.eye(codes.max() + 1)[codes[rows]]
    other_rows = _sample_other_rows(len(x), rows)

    def compute_angles(training_rows: np.ndarray) -> np.ndarray:
        training_rows = np.concatenate([training_rows, other_rows])
        centered = x[training_rows] - x[training_rows].mean(axis=0)
        axes = candidate.find_axes(centered, codes[training_rows])
        axes = axes * DEFAULT_SPREAD / np.sqrt((centered @ axes).var(axis=0).mean())
        return np.pad(x[rows] @ axes, [(0, 0), (0, similarity.features[0] - axes.shape[1])])

    scale, penalty = bandwidth.select_scale_by_regression(similarity, compute_angles(rows), targets)
    scores = np.empty_like(targets)
    for is_test in _list_folds(len(rows)):
        gram = bandwidth.compute_untrained_gram(similarity, scale * compute_angles(rows[~is_test]))
        gram, mean = gram[:, ~is_test], targets[~is_test].mean(axis=0)
        regularized = gram[~is_test] + penalty * np.eye(gram.shape[1])
        scores[is_test] = mean + gram[is_test] @ linalg.solve(regularized, targets[~is_test] - mean)
    return scale, fit_temperature(scores, targets)[1]


def cross_validate_logistic_regression(x: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> float:
    """Returns the log loss of logistic regression, on the folds of `cross_validate_candidate`."""
    targets, other_rows = np.eye(codes.max() + 1)[codes[rows]], _sample_other_rows(len(x), rows)
    scores = np.zeros_like(targets)
    for is_test in _list_folds(len(rows)):
        training_rows = np.concatenate([rows[~is_test], other_rows])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(alpha=0.1).fit(x[training_rows], codes[training_rows])
        # Two classes have one logit, which is that of the second.
        logits = model.decision_function(x[rows[is_test]]).reshape(is_test.sum(), -1)
        scores[np.ix_(is_test, model.classes_[-logits.shape[1] :])] = logits
    return fit_temperature(scores, targets)[1]


def find_linear_axes(x: np.ndarray, codes: np.ndarray, max_axes: int) -> np.ndarray:
    """Returns axes like those of a trained linear layer, which attenuates the residual axes."""
    return find_discriminant_axes(x, max_axes, codes, residual_std=0.3)


def _sample_other_rows(row_count: int, rows: np.ndarray) -> np.ndarray:
    other_rows = np.setdiff1d(np.arange(row_count), rows)
    return np.random.default_rng(0).permutation(other_rows)[:_MAX_OTHER_ROWS]


def _list_folds(row_count: int) -> list[np.ndarray]:
    return [np.arange(row_count) % _FOLD_COUNT == fold for fold in range(_FOLD_COUNT)]
