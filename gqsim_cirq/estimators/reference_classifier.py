"""The base classes of the estimators that learn from class labels."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.datasets.cells import format_value
from gqsim_cirq.datasets.labels import draw_ranks_in_class, encode_labels
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.datasets.reduction import find_discriminant_axes
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.tomography.kernels import get_pauli_kernel
from gqsim_cirq.estimators.base import (
    CALIBRATION_BUDGET_FRACTION,
    MIN_CALIBRATION_SHOTS,
    SimilarityEstimator,
)
from gqsim_cirq.estimators.fit_plan import ReadoutPlan
from gqsim_cirq.estimators.prediction_tables import PredictionColumns, PredictionRequest
from gqsim_cirq.estimators.readouts import LinearHead, normalize_class_means

MAX_RIDGE_ROWS = 10_000
_MAX_EXACT_CALIBRATION_ROWS = 2000
_MAX_SAMPLED_CALIBRATION_ROWS = 120
_MIN_CALIBRATION_ROWS = 8


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class LabelledEstimator(SimilarityEstimator):
    """An estimator that learns from rows with class labels."""

    reduction: Literal["lda", "pca"] = "lda"

    def _fit_preprocessor(self, X: Any, y: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """Sets `left_` and `right_`. Returns the validated table, the classes and class codes."""
        table, label_name = self._validate_table(X, reset=True), getattr(y, "name", None)
        classes, codes = encode_targets(self, table, y)
        self._fit_projection(table, codes, self._get_max_features(0, len(classes) - 1))
        self.label_ = label_name if isinstance(label_name, str) else None
        return table, classes, codes

    def _fit_projection(self, table: Any, codes: np.ndarray | None, max_features: int) -> None:
        """Sets `left_` and `right_`. Without `codes`, the reduction is unsupervised."""
        check_choice("reduction", self.reduction, ("lda", "pca"))
        find_axes = None
        if self.reduction == "lda" and codes is not None:
            find_axes = functools.partial(find_discriminant_axes, codes=codes)
        scaler = Preprocessor.fit(table, spread=self.spread_)
        self.left_ = self.right_ = self._reduce_features(scaler, table, max_features, find_axes)


class ReferenceClassifier(ClassifierMixin, LabelledEstimator):
    """A classifier whose readout takes the similarities to references of known classes.

    Attributes:
        classes_: The sorted classes.
        reference_classes_: For each reference, the index of its class in `classes_`.
        head_: The fitted `LinearHead`, or None if the readout has no parameters.
        exact_head_: A head that replaces `head_` for exact values without noise, or None.
    """

    classes_: np.ndarray
    reference_classes_: np.ndarray
    head_: LinearHead | None
    exact_head_: LinearHead | None

    def predict(self, X: Any) -> np.ndarray:
        """Predicts classes.

        Args:
            X: An array or a DataFrame with the training columns.

        Returns:
            The most probable class of each row, with shape (rows,).
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predicts class probabilities.

        Args:
            X: An array or a DataFrame with the training columns.

        Returns:
            Shape (rows, classes), in the order of `classes_`. The "mean" and "one-shot" readouts
            give normalized mean similarities, which are not calibrated.
        """
        blocks = self._estimate_blocks(self.compute_angles(X), self.references_)
        return np.vstack([self._compute_probabilities(block) for block in blocks])

    def decide(self, matrix: np.ndarray) -> np.ndarray:
        """Returns the class of each row of `matrix`, which has shape (rows, references)."""
        return self.classes_[self._compute_probabilities(matrix).argmax(axis=1)]

    def _compute_probabilities(self, matrix: np.ndarray) -> np.ndarray:
        if self.head_ is None:
            return normalize_class_means(matrix, self.reference_classes_)
        if self.exact_head_ is not None and self._is_noiseless():
            return self.exact_head_.compute_probabilities(matrix)
        return self.head_.compute_probabilities(matrix)

    def _reset_fit(self) -> None:
        super()._reset_fit()
        self.head_ = self.exact_head_ = None

    def _predict_columns(
        self, table: pd.DataFrame, request: PredictionRequest
    ) -> PredictionColumns:
        probabilities = self.predict_proba(table)
        predictions = self.classes_[probabilities.argmax(axis=1)]
        request.note_accuracy(table, self.label_, self.classes_, predictions)
        names = [f"p({format_value(label)})" for label in self.classes_]
        return {"prediction": predictions, **dict(zip(names, probabilities.T, strict=True))}

    def _plan_calibrated_readout(
        self, x: np.ndarray, codes: np.ndarray, rng: np.random.Generator
    ) -> ReadoutPlan:
        """Plans a head on the class means of a class-balanced sample of `x`."""
        class_counts = np.bincount(codes)
        self.head_ = LinearHead.from_class_counts(self.reference_classes_, class_counts)
        row_count, shots = self._plan_calibration(len(x))
        if not row_count:
            return self._plan_reference_measurements()
        rows = np.lexsort([rng.random(len(x)), draw_ranks_in_class(codes, rng)])[:row_count]
        return self._plan_head(
            x[rows],
            shots,
            lambda matrix: LinearHead.fit_class_means(
                matrix, codes[rows], self.reference_classes_, class_counts
            ),
        )

    def _plan_head(
        self, x: np.ndarray, shots: int | None, fit_head: Callable[[np.ndarray], LinearHead]
    ) -> ReadoutPlan:
        """Plans to measure `x` against the references, with `shots` per circuit, for `fit_head`."""

        def estimate_usage(executor: Executor) -> Usage:
            shape = len(x), 0 if self._uses_reference_measurements else len(self.references_)
            return dataclasses.replace(executor, shots=shots).estimate_usage(shape)

        def execute(executor: Executor) -> None:
            references = self.reference_measurements_ or self.references_
            executor = dataclasses.replace(executor, shots=shots)
            self.head_ = fit_head(executor.estimate_matrix(self.weights_, x, references).value)

        plan = self._plan_reference_measurements() + ReadoutPlan(estimate_usage, execute)
        self._check_readout_shots(plan.estimate_usage(self.executor).shots)
        return plan

    def _plan_calibration(self, training_row_count: int) -> tuple[int, int | None]:
        """Returns the row count, which is 0 if the budget is too small, and shots per circuit."""
        if (max_shots := self.executor.shots) is None:
            return min(training_row_count, _MAX_EXACT_CALIBRATION_ROWS), None
        calibration_budget = int(CALIBRATION_BUDGET_FRACTION * self._budget)
        circuits_per_row = len(self.references_)
        if self.similarity_.measures_objects:
            circuits_per_row = len(get_pauli_kernel(self.similarity_).bases)
        shots_per_column = calibration_budget // circuits_per_row
        row_count = min(training_row_count, _MAX_SAMPLED_CALIBRATION_ROWS)
        shots = min(max_shots, max(MIN_CALIBRATION_SHOTS, shots_per_column // row_count))
        row_count = min(row_count, shots_per_column // shots)
        is_sufficient = row_count >= min(training_row_count, _MIN_CALIBRATION_ROWS)
        return row_count if is_sufficient else 0, shots


def sample_rows(codes: np.ndarray, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns the indices of a uniform sample of `row_count` rows, and of one row of each class."""
    is_first_in_class = draw_ranks_in_class(codes, rng) == 0
    return np.flatnonzero(is_first_in_class | (rng.permutation(len(codes)) < row_count))


def encode_targets(estimator: SimilarityEstimator, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted classes and each row's class code, with scikit-learn's error messages."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    y = column_or_1d(y, warn=True)
    check_consistent_length(X, y)
    classes, codes = encode_labels(y)
    check_classification_targets(y)
    return classes, codes
