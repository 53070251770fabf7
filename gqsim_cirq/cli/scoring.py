"""Held-out scores of an estimator, an untrained circuit and classical baselines."""

import abc
import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from gqsim_cirq._utils.statistics import compute_accuracy_interval
from gqsim_cirq.datasets.dataset import Dataset, find_row_groups, split_indices
from gqsim_cirq.datasets.edges import PartialGraph
from gqsim_cirq.datasets.labels import encode_labels
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.datasets.reduction import find_canonical_axes
from gqsim_cirq.estimators.graph_completer import KnownPairs
from gqsim_cirq.estimators.reference_classifier import sample_rows
from gqsim_cirq.estimators.relation import add_negative_pairs
from gqsim_cirq.estimators.retrieval import compute_precision_at_k

TRAINED_CIRCUIT = "trained circuit"
_MAJORITY_CLASS = "majority class"
_MAX_BASELINE_ROWS = 5000
# A label column with more rows than this and no repeated value is taken to be an id column.
_MAX_SINGLETON_CLASSES = 20
_CANONICAL_AXIS_COUNT = 12
type Scores = dict[str, float]


@dataclasses.dataclass(frozen=True)
class HoldoutOptions:
    """The size of the test set: `fraction` of the rows or pairs, up to about `max_count`."""

    fraction: float
    seed: int
    max_count: float = math.inf

    def get_fraction(self, item_count: int) -> float:
        return min(self.fraction, self.max_count / item_count)


class HoldoutEvaluation(abc.ABC):
    """A task whose rows or pairs are split into a training set and a test set.

    Attributes:
        unit: The name of the items that are split, for messages.
        train: The indices of the training items.
        test: The indices of the test items. It is empty if there are too few to score.
    """

    unit = "rows"
    train: np.ndarray
    test: np.ndarray

    def score_circuits(self, estimator: Any) -> pd.DataFrame:
        """Fits `estimator` once, on the training set, and returns one row of scores per model."""
        self._fit(estimator)
        scores = {}
        if len(self.test):
            scores[TRAINED_CIRCUIT] = self._score(estimator)
            control = clone(estimator).set_params(steps=0)
            self._fit(control)
            scores["untrained circuit"] = self._score(control)
        self._add_test_items(estimator)
        is_measurable = estimator.similarity_.measures_objects and not estimator.is_exact
        if is_measurable and estimator.reference_measurements_ is None:
            estimator.measure_references()
        return pd.DataFrame(scores).T

    def score_models(self, estimator: Any) -> pd.DataFrame:
        """Returns the result of `score_circuits`, followed by those of the classical baselines."""
        scores = self.score_circuits(estimator)
        if not len(self.test):
            return scores
        return pd.concat([scores, pd.DataFrame(self._score_baselines()).T])

    def format_uncertainty(self, scores: pd.DataFrame) -> str | None:
        """Returns a confidence interval as text, if the test items are independent."""
        return None

    @abc.abstractmethod
    def _fit(self, estimator: Any) -> None: ...

    @abc.abstractmethod
    def _score(self, estimator: Any) -> Scores: ...

    @abc.abstractmethod
    def _score_baselines(self) -> dict[str, Scores]: ...

    def _add_test_items(self, estimator: Any) -> None:  # noqa: B027
        """Adds the held-out candidates or known pairs to `estimator`, without refitting it."""


class ClassificationEvaluation(HoldoutEvaluation):
    """Classification of the rows of a labelled table."""

    def __init__(self, dataset: Dataset, holdout: HoldoutOptions) -> None:
        self._dataset, self._y, self._seed = dataset, dataset.get_label_array(), holdout.seed
        self._classes = encode_labels(self._y)[0]
        if len(self._classes) == len(dataset) > _MAX_SINGLETON_CLASSES:
            raise ValueError(
                f"All {len(dataset):,} values of --label are distinct. Is this the label column?"
            )
        self._groups = find_row_groups(dataset.table)
        fraction = holdout.get_fraction(len(dataset))
        self.train, self.test = split_indices(self._y, fraction, holdout.seed, self._groups)

    def format_uncertainty(self, scores: pd.DataFrame) -> str:
        # Repeated rows are not independent, so the sample size is Kish's effective one.
        group_sizes = np.bincount(self._groups[self.test])
        sample_count = len(self.test) ** 2 / (group_sizes**2).sum()
        low, high = compute_accuracy_interval(scores["accuracy"][TRAINED_CIRCUIT], sample_count)
        return f"95% interval of the saved model's accuracy: {low:.3f} to {high:.3f}."

    def _fit(self, estimator: Any) -> None:
        training_set = self._dataset.select_rows(self.train)
        estimator.fit(training_set.table, training_set.labels)

    def _score(self, estimator: Any) -> Scores:
        return self._score_predictions(estimator.predict(self._dataset.table.iloc[self.test]))

    def _score_baselines(self) -> dict[str, Scores]:
        x, y = _standardize(self._dataset.table, self.train), self._y
        rows = _sample_baseline_rows(self.train, y, self._seed)
        baselines = {
            "logistic regression": LogisticRegression(max_iter=1000).fit(x[rows], y[rows]),
            "RBF SVM": SVC().fit(x[rows], y[rows]),
            _MAJORITY_CLASS: DummyClassifier().fit(x[self.train], y[self.train]),
        }
        return {
            name: self._score_predictions(baseline.predict(x[self.test]))
            for name, baseline in baselines.items()
        }

    def _score_predictions(self, predictions: np.ndarray) -> Scores:
        y = self._y[self.test]
        scores = {
            "accuracy": float(np.mean(predictions == y)),
            "macro F1": metrics.f1_score(y, predictions, average="macro"),
        }
        if self._classes.dtype.kind in "iuf" and len(self._classes) > 2:
            scores["mean error"] = np.mean(np.abs(predictions - y))
        return scores


class MatchedRowsEvaluation(HoldoutEvaluation):
    """Retrieval of each held-out left row's own right row, among the held-out right rows."""

    unit = "pairs of rows"

    def __init__(self, left: pd.DataFrame, right: pd.DataFrame, holdout: HoldoutOptions) -> None:
        if len(left) != len(right):
            raise ValueError(
                f"DATA and --right must have equal row counts, not {len(left):,} and "
                f"{len(right):,}. Pass --pairs, or --label with a class column of both tables."
            )
        self._left, self._right = left, right
        fraction = holdout.get_fraction(len(left))
        self.train, self.test = Dataset(left).split_indices(fraction, holdout.seed)

    def _fit(self, estimator: Any) -> None:
        estimator.fit_pairs(self._left.iloc[self.train], self._right.iloc[self.train])

    def _score(self, estimator: Any) -> Scores:
        queries, candidates = self._left.iloc[self.test], self._right.iloc[self.test]
        return self._score_matrix(estimator.similarities(queries, candidates))

    def _score_baselines(self) -> dict[str, Scores]:
        xa, xb = _standardize(self._left, self.train), _standardize(self._right, self.train)
        matrix = _compute_cca_cosines(xa[self.train], xb[self.train], xa[self.test], xb[self.test])
        return {"CCA": self._score_matrix(matrix)}

    def _score_matrix(self, matrix: np.ndarray) -> Scores:
        # A tie counts against the match, unless it is with a copy of the matching row.
        groups = find_row_groups(self._right)[self.test]
        is_competitor = groups != groups[:, np.newaxis]
        ranks = 1 + (is_competitor & (matrix >= matrix.diagonal()[:, np.newaxis])).sum(axis=1)
        return {f"match in top {k}": float(np.mean(ranks <= k)) for k in (1, 5)}

    def _add_test_items(self, estimator: Any) -> None:
        estimator.set_candidates(self._right)


class SharedClassesEvaluation(HoldoutEvaluation):
    """Retrieval of held-out right rows that have the class of a held-out left row."""

    def __init__(self, left: Dataset, right: Dataset, holdout: HoldoutOptions) -> None:
        self._left, self._right, self._seed = left, right, holdout.seed
        self._left_labels, self._right_labels = left.get_label_array(), right.get_label_array()
        self.train, self.test = left.split_indices(holdout.get_fraction(len(left)), holdout.seed)
        # Tables with the same labels in the same order may be two views of the same objects.
        self._is_aligned = np.array_equal(self._left_labels, self._right_labels)
        if self._is_aligned:
            groups = find_row_groups(right.table)
            self._right_train = self.train
            self._right_test = self.test[~np.isin(groups[self.test], groups[self.train])]
        else:
            fraction = holdout.get_fraction(len(right))
            self._right_train, self._right_test = right.split_indices(fraction, holdout.seed)
        if not (len(self.test) and len(self._right_test)):
            self.train, self.test = np.arange(len(left)), self.test[:0]
            self._right_train = np.arange(len(right))

    def _fit(self, estimator: Any) -> None:
        left, right = self._left.select_rows(self.train), self._right.select_rows(self._right_train)
        estimator.fit_labels(left.table, left.labels, right.table, right.get_label_array())

    def _score(self, estimator: Any) -> Scores:
        queries = self._left.table.iloc[self.test]
        candidates = self._right.table.iloc[self._right_test]
        return self._score_matrix(estimator.similarities(queries, candidates))

    def _score_baselines(self) -> dict[str, Scores]:
        xa = _standardize(self._left.table, self.train)
        xb = _standardize(self._right.table, self._right_train)
        left_rows, right_rows = self._pair_training_rows()
        matrix = _compute_cca_cosines(
            xa[left_rows], xb[right_rows], xa[self.test], xb[self._right_test]
        )
        return {"CCA": self._score_matrix(matrix)}

    def _pair_training_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs each left row with its aligned right row, or else a random one of its class."""
        if self._is_aligned:
            return self.train, self._right_train
        rng, right_labels = np.random.default_rng(self._seed), self._right_labels[self._right_train]
        left_rows = self.train[np.isin(self._left_labels[self.train], right_labels)]
        class_rows = pd.Series(self._right_train).groupby(right_labels).agg(list).map(np.array)
        right_rows = [rng.choice(class_rows.loc[label]) for label in self._left_labels[left_rows]]
        return left_rows, np.array(right_rows)

    def _score_matrix(self, matrix: np.ndarray) -> Scores:
        labels = self._left_labels[self.test], self._right_labels[self._right_test]
        return {f"precision at {k}": compute_precision_at_k(matrix, *labels, k) for k in (1, 5)}

    def _add_test_items(self, estimator: Any) -> None:
        estimator.set_candidates(self._right.table, self._right_labels)


class _PairEvaluation(HoldoutEvaluation):
    """Binary classification of index pairs. Pairs in one of `groups` stay on one side."""

    unit = "pairs"

    def __init__(
        self,
        tables: tuple[pd.DataFrame, pd.DataFrame],
        endpoints: np.ndarray,
        is_similar: np.ndarray,
        holdout: HoldoutOptions,
        *,
        groups: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
    ) -> None:
        self._tables, self._endpoints, self._is_similar = tables, endpoints, is_similar
        self._sample_weight = np.ones(len(endpoints)) if sample_weight is None else sample_weight
        self._seed, fraction = holdout.seed, holdout.get_fraction(len(endpoints))
        self.train, self.test = split_indices(is_similar, fraction, holdout.seed, groups)
        if len(set(is_similar[self.test])) < 2:
            self.train, self.test = np.arange(len(endpoints)), self.test[:0]

    def _score_baselines(self) -> dict[str, Scores]:
        rows = _sample_baseline_rows(self.train, self._is_similar, self._seed)
        left, right = (_standardize(table, np.arange(len(table))) for table in self._tables)

        def build_features(indices: np.ndarray) -> np.ndarray:
            xa, xb = left[self._endpoints[indices, 0]], right[self._endpoints[indices, 1]]
            return np.hstack([xa, xb, np.abs(xa - xb)] if xa.shape == xb.shape else [xa, xb])

        trees = ExtraTreesClassifier(random_state=self._seed)
        trees.fit(build_features(rows), self._is_similar[rows])
        prior = np.average(self._is_similar[self.train], weights=self._sample_weight[self.train])
        probabilities = {
            "extra trees": trees.predict_proba(build_features(self.test))[:, 1],
            _MAJORITY_CLASS: np.full(len(self.test), prior),
        }
        return {name: self._score_probabilities(p) for name, p in probabilities.items()}

    def _score_probabilities(self, probabilities: np.ndarray) -> Scores:
        y, predictions = self._is_similar[self.test], probabilities > 0.5
        return {
            "accuracy": float(np.average(predictions == y, weights=self._sample_weight[self.test])),
            "balanced accuracy": metrics.balanced_accuracy_score(y, predictions),
            "AUC": metrics.roc_auc_score(y, probabilities),
        }


class PairListEvaluation(_PairEvaluation):
    """Pairs of rows with targets. Without targets, they are matches and other pairs are not."""

    def __init__(
        self,
        left: pd.DataFrame,
        right: pd.DataFrame,
        endpoints: np.ndarray,
        targets: np.ndarray | None,
        holdout: HoldoutOptions,
    ) -> None:
        if targets is None:
            rng = np.random.default_rng(holdout.seed)
            endpoints, targets = add_negative_pairs(endpoints, (len(left), len(right)), rng)
        endpoints, self._targets = endpoints[~np.isnan(targets)], targets[~np.isnan(targets)]
        group_pairs = np.column_stack(
            [find_row_groups(left)[endpoints[:, 0]], find_row_groups(right)[endpoints[:, 1]]]
        )
        if left.equals(right):
            # Within one table, a reversed pair is a repeat.
            group_pairs.sort(axis=1)
        groups = np.unique(group_pairs, axis=0, return_inverse=True)[1]
        super().__init__((left, right), endpoints, self._targets > 0.5, holdout, groups=groups)

    def _fit(self, estimator: Any) -> None:
        indices = self._endpoints[self.train]
        estimator.fit_pairs(*self._tables, self._targets[self.train], indices=indices)

    def _score(self, estimator: Any) -> Scores:
        (left, right), (left_rows, right_rows) = self._tables, self._endpoints[self.test].T
        similarities = estimator.similarity(left.iloc[left_rows], right.iloc[right_rows])
        return self._score_probabilities(estimator.calibrator_.compute_probabilities(similarities))


class GraphEvaluation(_PairEvaluation):
    """Link prediction. The held-out pairs are unknown in training."""

    def __init__(self, partial_graph: PartialGraph, holdout: HoldoutOptions) -> None:
        graph, table, absent, unknown = self._partial_graph = partial_graph
        self._nodes = list(table.index)
        self._known_pairs = KnownPairs.from_graph(graph, self._nodes, absent, unknown)
        rng = np.random.default_rng(holdout.seed)
        endpoints, is_edge, density = self._known_pairs.sample_examples(self._nodes, rng)
        if not graph.is_directed():
            is_upper_triangle = endpoints[:, 0] <= endpoints[:, 1]
            endpoints, is_edge = endpoints[is_upper_triangle], is_edge[is_upper_triangle]
        # The pairs of a large graph are subsampled per class. The weights restore its density.
        weight = np.where(is_edge, density / is_edge.mean(), (1 - density) / (~is_edge).mean())
        super().__init__((table, table), endpoints, is_edge, holdout, sample_weight=weight)

    def _fit(self, estimator: Any) -> None:
        graph, table, absent, unknown = self._partial_graph
        test_pairs, graph = self._get_test_pairs(), graph.copy()
        graph.remove_edges_from(test_pairs)
        if absent is not None:
            to_key = tuple if graph.is_directed() else frozenset
            test_keys = set(map(to_key, test_pairs))
            absent = [pair for pair in absent if to_key(pair) not in test_keys]
        elif unknown is not None:
            unknown = [*unknown, *test_pairs]
        estimator.fit(graph, table, absent=absent, unknown=unknown)

    def _score(self, estimator: Any) -> Scores:
        return self._score_probabilities(estimator.predict_proba(self._get_test_pairs()))

    def _add_test_items(self, estimator: Any) -> None:
        estimator.known_ = self._known_pairs

    def _get_test_pairs(self) -> list[tuple[Any, Any]]:
        return [(self._nodes[u], self._nodes[v]) for u, v in self._endpoints[self.test]]


def _sample_baseline_rows(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    codes = pd.factorize(labels[rows])[0]
    return rows[sample_rows(codes, _MAX_BASELINE_ROWS, np.random.default_rng(seed))]


def _standardize(table: pd.DataFrame, training_rows: np.ndarray) -> np.ndarray:
    return Preprocessor.fit(table.iloc[training_rows], spread=1.0).transform(table)


def _compute_cca_cosines(
    xa: np.ndarray, xb: np.ndarray, queries: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Returns cosine similarities in the regularized CCA space of the matched `xa` and `xb`."""
    left_axes, right_axes = find_canonical_axes(xa, xb, _CANONICAL_AXIS_COUNT)
    return normalize(queries @ left_axes) @ normalize(candidates @ right_axes).T
