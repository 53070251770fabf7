"""The classifier's kernel model: kernel ridge regression at a bandwidth that the data select."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.datasets.reduction import find_discriminant_axes, find_principal_axes
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimators.bandwidth import can_simulate, select_scale_by_regression
from gqsim_cirq.estimators.default_circuit import MAX_NARROW_QUBITS, has_linear_layer
from gqsim_cirq.estimators.fit_plan import FitPlan, ReadoutPlan
from gqsim_cirq.estimators.model_selection import (
    Candidate,
    cross_validate_candidate,
    cross_validate_logistic_regression,
    find_linear_axes,
)
from gqsim_cirq.estimators.readouts import LinearHead
from gqsim_cirq.estimators.reference_classifier import (
    MAX_RIDGE_ROWS,
    ReferenceClassifier,
    sample_rows,
)
from gqsim_cirq.training.optimizers import Adam
from gqsim_cirq.training.pairs import Pairs

_NARROW_SELECTION_ROWS, _WIDE_SELECTION_ROWS = 300, 80
_MIN_SELECTION_ROWS_PER_CLASS = 8
# With fewer rows, or with axes that vary between folds, the comparison of the two models is noisy.
# The linear model, which is smaller, is then kept within this log loss.
_MIN_RELIABLE_ROWS, _NOISY_LOSS_TOLERANCE = 200, 0.02
_MIN_FEATURE_LIMIT = 16
_TRAIN_OPTIONS = {"optimizer": Adam(batch=128, learning_rate=0.04), "steps": 50}


class KernelModelClassifier(ReferenceClassifier):
    """A classifier that can replace its linear model with a kernel model, for exact values."""

    def _select_kernel_model(self, table: Any, codes: np.ndarray) -> bool:
        """Switches to the kernel model if it is the better one, and returns whether it did.

        A narrow default circuit competes with the linear model, which is the current one. Any
        other tied embedding without a linear layer is a kernel model.
        """
        similarity = self.similarity_
        is_narrow = similarity.qubits <= MAX_NARROW_QUBITS
        row_count = _NARROW_SELECTION_ROWS if is_narrow else _WIDE_SELECTION_ROWS
        rows = sample_rows(codes, row_count, np.random.default_rng(0))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        if (
            self.hybrid
            or (self.embedding is not None and has_linear_layer(similarity))
            or len(rows) < _MIN_SELECTION_ROWS_PER_CLASS * len(self.classes_)
            or not (similarity.sides and similarity.right is None and can_simulate(similarity))
        ):
            return False
        scale = None
        if self.embedding is None:
            x = Preprocessor.fit(table, spread=self.spread_).transform(table)
            candidate, is_supervised = self._create_kernel_candidate(x.shape[1])
            if is_narrow:
                scale, loss = cross_validate_candidate(candidate, x, codes, rows)
                if is_supervised or len(rows) < _MIN_RELIABLE_ROWS:
                    loss += _NOISY_LOSS_TOLERANCE
                if self._estimate_linear_loss(x, codes, rows) <= loss:
                    return False
            width, qubit_count = candidate.similarity.features[0], candidate.similarity.qubits
            self._fit_projection(table, codes if is_supervised else None, width)
            widths = [self.left_.angle_count]
            self._set_model(self._build_similarity(widths, hybrid=False, qubit_count=qubit_count))
        if scale is None:
            x = self.left_.transform(table)[rows]
            targets = np.eye(len(self.classes_))[codes[rows]]
            scale = select_scale_by_regression(self.similarity_, x, targets)[0]
        self._scale_angles(scale)
        return True

    def _estimate_linear_loss(self, x: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> float:
        """Estimates the trained linear model's log loss, without training it."""
        width = self.left_.angle_count
        similarity = self._build_similarity([width], hybrid=False).similarity
        candidate = Candidate(similarity, functools.partial(find_linear_axes, max_axes=width))
        return min(
            cross_validate_candidate(candidate, x, codes, rows)[1],
            cross_validate_logistic_regression(x, codes, rows),
        )

    def _create_kernel_candidate(self, column_count: int) -> tuple[Candidate, bool]:
        """Returns the kernel model of the default circuit, and whether its axes use the labels."""
        qubit_count = self._qubit_count
        can_widen = self.qubits is None and self.m is None and self._session.device is None
        if can_widen and self._is_noiseless():
            qubit_count = min(max(qubit_count, column_count), MAX_NARROW_QUBITS)
        capacity = self._resolve_embedding(None, qubit_count).features
        width = min(
            column_count, self.features or min(capacity, max(_MIN_FEATURE_LIMIT, 2 * qubit_count))
        )
        is_supervised = self.reduction == "lda" and width < column_count

        def find_axes(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
            if is_supervised:
                return find_discriminant_axes(x, width, codes)
            return np.eye(width) if width == column_count else find_principal_axes(x, width)

        model = self._build_similarity([width], hybrid=False, qubit_count=qubit_count)
        return Candidate(model.similarity, find_axes), is_supervised

    def _plan_kernel_model(
        self, x: np.ndarray, codes: np.ndarray, rng: np.random.Generator
    ) -> FitPlan[Self]:
        """Plans kernel ridge regression on the angles `x`.

        Default training is kept only if it decreases the leave-one-out log loss.
        """
        plan = self._create_scaled_plan(Pairs.from_labels(x, codes), rng)
        self.head_ = LinearHead.from_class_counts(self.reference_classes_, np.bincount(codes))
        rows = sample_rows(codes, MAX_RIDGE_ROWS, rng)
        has_default_training = self.steps is None and self.optimizer is None

        def fit_heads(executor: Executor, weights: np.ndarray) -> tuple[Any, ...]:
            left = np.vstack([x[rows], self.references_])
            values = executor.estimate_matrix(weights, left, self.references_).value
            matrix, reference_gram = np.split(values, [len(rows)])
            head, loss = LinearHead.fit_kernel_ridge(matrix, codes[rows], reference_gram)
            return loss, weights, head, matrix

        def execute(executor: Executor) -> None:
            candidates = [self.weights_]
            if has_default_training and self.training_ is not None:
                candidates.append(self.training_.initial_weights)
            results = [fit_heads(executor, weights) for weights in candidates]
            _, self.weights_, head, matrix = min(results, key=lambda result: result[0])
            self.head_ = LinearHead.fit_ridge(matrix, codes[rows])
            self.exact_head_ = head if self._is_noiseless() else None

        options = _TRAIN_OPTIONS if has_default_training else {}
        return dataclasses.replace(
            plan, readout=ReadoutPlan(execute=execute), train_options=options
        )
