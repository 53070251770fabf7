"""`SimilarityClassifier`: classification by a learned similarity."""

import dataclasses
from typing import Any, Literal, Self

import numpy as np

from gqsim_cirq._utils.argument_checks import check_choice, check_integer
from gqsim_cirq.estimators.fit_plan import FitPlan, ReadoutPlan
from gqsim_cirq.estimators.kernel_model import KernelModelClassifier
from gqsim_cirq.estimators.readouts import LinearHead
from gqsim_cirq.estimators.reference_classifier import MAX_RIDGE_ROWS, sample_rows
from gqsim_cirq.estimators.references import (
    add_perturbed_means,
    compute_central_means,
    compute_cluster_means,
)
from gqsim_cirq.estimators.theory.margins import Goodness, goodness
from gqsim_cirq.training.pairs import Pairs

READOUTS = ("landmarks", "calibrated", "mean", "one-shot")
_REFERENCES_PER_CLASS = 8
_MIN_EXACT_REFERENCES = 200
# Bounds the cost of the ridge regression, which is quadratic in the reference count.
_MAX_DEFAULT_REFERENCES = 1000
_MAX_KERNEL_REFERENCES = 300


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class SimilarityClassifier(KernelModelClassifier):
    """Learns a similarity that is high within classes, and classifies by it.

    It takes arrays, and DataFrames with text columns and missing cells. `SimilarityEstimator`
    documents the parameters of the circuit, the backend and the training.

    With exact values, cross-validation selects a linear model, which trains a linear layer before
    4 qubits, or a kernel model, which encodes up to 16 features directly on up to 8 qubits.

    Args:
        readout: How similarities give a class. "landmarks", the default with exact values, is a
            ridge classifier, for which every training row is measured against every reference.
            "calibrated", the default with shots, is logistic regression on the mean similarity to
            each class, with the class frequencies as its prior; its fit takes a tenth of `budget`.
            "mean" selects the class with the highest mean similarity. "one-shot" does so with one
            reference per class.
        references: The maximum number of references, which are cluster means of training rows.
            The default is 8 per class, at most 1,000, and with exact values at least 200. A kernel
            model adds noisy copies of them, up to 300 references.
        reduction: "lda" projects onto the discriminant axes, then onto the principal components of
            the residual. "pca" ignores the labels.
    """

    readout: Literal["landmarks", "calibrated", "mean", "one-shot"] | None = None
    references: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Fits the preprocessor, the circuit and the readout.

        Args:
            X: An array or a DataFrame, with shape (rows, columns).
            y: Labels of 2 to 1,000 classes, with shape (rows,).

        Returns:
            This estimator.

        Raises:
            ValueError: The data or a parameter is invalid, or the fit would exceed `max_shots`.
        """
        return self.plan_fit(X, y).execute()

    def plan_fit(self, X: Any, y: Any) -> FitPlan[Self]:
        """Does the part of `fit` that needs no sampler, and returns the plan of the rest."""
        self._reset_fit()
        readout = self.readout or ("landmarks" if self.is_exact else "calibrated")
        check_choice("readout", readout, READOUTS)
        table, self.classes_, codes = self._fit_preprocessor(X, y)
        rng = self._open_fit_session(
            "classifier", table, codes, self.reduction, readout, self.references
        )
        self._build_model(self.left_.angle_count, pair_count=len(codes) ** 2)
        can_regress = readout == "landmarks" and self.is_exact and self.spread == "auto"
        is_kernel_model = can_regress and self._select_kernel_model(table, codes)
        x = self.left_.transform(table)
        self.references_, self.reference_classes_ = (
            compute_central_means(x, codes)
            if readout == "one-shot"
            else compute_cluster_means(x, codes, self._get_max_references())
        )
        if is_kernel_model:
            count = min(len(x), self.references or _MAX_KERNEL_REFERENCES)
            self.references_, self.reference_classes_ = add_perturbed_means(
                self.references_, self.reference_classes_, x, count
            )
            return self._plan_kernel_model(x, codes, rng)
        plan = self._create_plan(Pairs.from_labels(x, codes), rng)
        if readout in ("mean", "one-shot"):
            return dataclasses.replace(plan, readout=self._plan_reference_measurements())
        plan_readout = (
            self._plan_ridge_readout if readout == "landmarks" else self._plan_calibrated_readout
        )
        return dataclasses.replace(
            plan, readout=plan_readout(self.left_.transform(table), codes, rng)
        )

    def goodness(self, X: Any, y: Any, *, epsilon: float = 0.05) -> Goodness:
        """Measures the (ε, γ, τ)-goodness of the similarity.

        Args:
            X: Held-out rows.
            y: Their labels, with shape (rows,).
            epsilon: The fraction of rows whose margin may be below γ.

        Returns:
            As `gq.theory.goodness`.
        """
        matrix = self.similarities(X)
        return goodness(matrix, y, self.classes_[self.reference_classes_], epsilon=epsilon)

    def _plan_ridge_readout(
        self, x: np.ndarray, codes: np.ndarray, rng: np.random.Generator
    ) -> ReadoutPlan:
        self.head_ = LinearHead.from_class_counts(self.reference_classes_, np.bincount(codes))
        rows = sample_rows(codes, MAX_RIDGE_ROWS, rng)
        return self._plan_head(
            x[rows], self.executor.shots, lambda matrix: LinearHead.fit_ridge(matrix, codes[rows])
        )

    def _get_max_references(self) -> int:
        class_count = len(self.classes_)
        if self.references is not None:
            return check_integer("references", self.references, class_count)
        count = min(_REFERENCES_PER_CLASS * class_count, _MAX_DEFAULT_REFERENCES)
        return max(count, class_count, _MIN_EXACT_REFERENCES if self.is_exact else 0)
