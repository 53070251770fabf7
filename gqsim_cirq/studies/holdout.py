"""`HoldoutSet`: the held-out rows that a model and its controls are scored on."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from gqsim_cirq.datasets import tasks
from gqsim_cirq.datasets.labels import draw_ranks_in_class
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimators.readouts import classify_by_mean_similarity
from gqsim_cirq.estimators.reference_classifier import ReferenceClassifier
from gqsim_cirq.studies.cache import cache_per_study
from gqsim_cirq.training.pairs import Pairs

# Above 4 * row_count**2 training pairs, the exact loss subsamples row_count rows per side.
_LOSS_ROWS_PER_SIDE = 64
_COSTLY_LOSS_ROWS_PER_SIDE = 24


class HoldoutSet:
    """The rows that a model is scored on. `seed` determines the subsample.

    The methods take the model's `estimator`, or None for the paper's pipeline. A classifier has its
    own references and readout. Otherwise a row gets the class of highest mean similarity.

    Attributes:
        x: With `labels`, at most `max_rows` held-out rows of the left side.
        references: With `reference_labels`, training rows of the right side.
        loss_pairs: The training pairs of the exact loss. There are fewer if a pair `is_costly`.
    """

    def __init__(
        self,
        data: tasks.Task,
        seed: int,
        *,
        max_rows: int,
        references_per_class: int,
        is_costly: bool,
    ) -> None:
        rng, self.data = np.random.default_rng(seed), data
        self._edges = data.test_pairs.to_batch() if data.name == "graph" else None
        self._test_indices = subsample_stratified(data.test_labels_a, max_rows, rng)
        self.x = data.test_xa[self._test_indices]
        self.labels = data.test_labels_a[self._test_indices]
        is_reference = (
            draw_ranks_in_class(pd.factorize(data.labels_b)[0], rng) < references_per_class
        )
        self.references, self.reference_labels = data.xb[is_reference], data.labels_b[is_reference]
        self.loss_pairs = data.pairs
        row_count = _COSTLY_LOSS_ROWS_PER_SIDE if is_costly else _LOSS_ROWS_PER_SIDE
        if not self._edges and len(data.pairs) > 4 * row_count**2:
            left, right = (
                subsample_stratified(labels, row_count, rng)
                for labels in (data.labels_a, data.labels_b)
            )
            self.loss_pairs = Pairs.from_labels(
                data.xa[left], data.labels_a[left], data.xb[right], data.labels_b[right]
            )

    def get_shape(self, estimator: Any) -> int | tuple[int, int]:
        """Returns the pair count or the matrix shape that `compute_accuracy` estimates."""
        if self._edges:
            return len(self._edges.y)
        is_classifier = isinstance(estimator, ReferenceClassifier)
        return len(self.x), len(estimator.references_ if is_classifier else self.references)

    def compute_accuracy(self, executor: Executor, weights: np.ndarray, estimator: Any) -> float:
        """Classifies the rows, or a graph's held-out pairs by a threshold on the similarity."""
        if edges := self._edges:
            xa, xb = self.data.xa[edges.rows], self.data.xb[edges.columns]
            threshold = 0.5 if estimator is None else estimator.calibrator_.threshold
            is_edge = executor.estimate_pairs(weights, xa, xb).value > threshold
            return float(np.mean(is_edge == edges.y))
        if isinstance(estimator, ReferenceClassifier):
            matrix = executor.estimate_matrix(weights, self.x, estimator.references_).value
            predictions = estimator.with_executor(executor).decide(matrix)
        else:
            matrix = executor.estimate_matrix(weights, self.x, self.references).value
            predictions = classify_by_mean_similarity(matrix, self.reference_labels)
        return float(np.mean(predictions == self.labels))

    def compute_classical_accuracy(self) -> float | None:
        """Scores logistic regression on the unreduced left features. A graph has no such score."""
        if self._edges:
            return None
        classifier, test_x = _fit_logistic_regression(self.data)
        return float(classifier.score(test_x[self._test_indices], self.labels))


def create_classical_control() -> LogisticRegression:
    return LogisticRegression(max_iter=1000)


def subsample_stratified(
    labels: np.ndarray, max_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns the sorted indices of at most `max_count` rows, in the classes' proportions."""
    codes = pd.factorize(labels)[0]
    quantiles = draw_ranks_in_class(codes, rng) / np.bincount(codes)[codes]
    return np.sort(np.argsort(quantiles, kind="stable")[:max_count])


@cache_per_study
def _fit_logistic_regression(data: tasks.Task) -> tuple[LogisticRegression, np.ndarray]:
    """Returns the fitted classical control and its features of all held-out rows."""
    train_x, test_x = data.compute_baseline_features()
    return create_classical_control().fit(train_x, data.labels_a), test_x
