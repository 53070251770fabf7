"""The two training pipelines of a study: the paper's, and the estimators'."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.datasets.dataset import DatasetSplit
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.datasets.tasks import Task
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimators.classifier import SimilarityClassifier
from gqsim_cirq.estimators.fit_plan import FitPlan
from gqsim_cirq.estimators.pair_learner import PairLearner
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.training.fit import Fit
from gqsim_cirq.training.pairs import Pairs
from gqsim_cirq.training.session import estimate_training_usage
from gqsim_cirq.training.train import train


class FittedModel(NamedTuple):
    """Weights, with the estimator that has their readout. The paper's pipeline has no estimator."""

    weights: np.ndarray
    estimator: Any = None


class TrainingResult(NamedTuple):
    """A model, with its `fit` and untrained `control`, which are None if it was not trained."""

    model: FittedModel
    fit: Fit | None
    control: FittedModel | None


@dataclasses.dataclass(frozen=True)
class PaperPipeline:
    """Trains `similarity` on the angles of `data`, without further preprocessing."""

    data: Task
    similarity: Similarity
    seed: int
    estimator: None = None
    is_trainable: bool = True

    def estimate_usage(self, executor: Executor, **options: Any) -> Usage:
        options = executor.options | options
        return estimate_training_usage(executor.model, self.data.pairs, **options)

    def train(self, executor: Executor, batch_seed: int, **options: Any) -> TrainingResult:
        fit = train(
            executor.model,
            self.data.pairs,
            initial_weights=executor.model.initial_weights(self.seed),
            seed=batch_seed,
            progress=False,
            **(executor.options | options),
        )
        return TrainingResult(FittedModel(fit.weights), fit, FittedModel(fit.initial_weights))


class EstimatorPipeline:
    """Fits a `SimilarityClassifier` to one space, or a `PairLearner` to two spaces or a graph.

    Args:
        samples: The task whose splits have the rows before any preprocessing.
        parameters: The estimator's keyword arguments.

    Attributes:
        data: `samples` with the estimator's angles and pairs.
        estimator: The estimator with its preprocessors and references, before any circuit runs.
    """

    def __init__(self, samples: Task, parameters: Mapping[str, Any]) -> None:
        self._samples, self._parameters = samples, parameters
        self._plan = self._create_plan()
        self.estimator, self.similarity = self._plan.estimator, self._plan.similarity
        self.initial_weights = self._plan.initial_weights
        self.is_trainable = self.estimator.is_trainable
        xa, test_xa = _transform_split(self.estimator.left_, samples.left_split)
        xb, test_xb = _transform_split(
            self.estimator.right_, samples.right_split or samples.left_split
        )
        self.data = dataclasses.replace(
            samples,
            xa=xa,
            test_xa=test_xa,
            xb=xb,
            test_xb=test_xb,
            pairs=cast(Pairs, self._plan.pairs),
        )

    def estimate_usage(self, executor: Executor, **options: Any) -> Usage:
        usage = self._plan.estimate_usage(executor, **options)
        return usage + self._control_plan.estimate_usage(executor) if self.is_trainable else usage

    def train(self, executor: Executor, batch_seed: int, **options: Any) -> TrainingResult:
        """Ignores `batch_seed`, because an estimator derives it from `random_state`."""
        estimator = self._plan.execute(executor, progress=False, **options)
        model = FittedModel(estimator.weights_, estimator)
        if not self.is_trainable:
            return TrainingResult(model, None, None)
        control = self._control_plan.execute(executor)
        return TrainingResult(model, estimator.training_, FittedModel(control.weights_, control))

    @functools.cached_property
    def _control_plan(self) -> FitPlan:
        return self._create_plan(steps=0)

    def _create_plan(self, **overrides: Any) -> FitPlan:
        samples, parameters = self._samples, {**self._parameters, **overrides}
        table, labels = samples.left_split.train.table, samples.labels_a
        if is_classification(samples):
            return SimilarityClassifier(**parameters).plan_fit(table, labels)
        if samples.right_split is not None:
            right_table = samples.right_split.train.table
            learner = PairLearner(**parameters)
            return learner.plan_fit_labels(table, labels, right_table, samples.labels_b)
        edges = samples.pairs.to_batch()
        indices = np.column_stack([edges.rows, edges.columns])
        learner = PairLearner(tied=True, **parameters)
        return learner.plan_fit_pairs(table, table, edges.y, indices=indices)


type Pipeline = PaperPipeline | EstimatorPipeline


def is_classification(data: Task) -> bool:
    """Returns whether `data` has the labelled rows of one space."""
    return data.tied and data.name != "graph"


def _transform_split(preprocessor: Preprocessor, split: DatasetSplit) -> list[np.ndarray]:
    return [preprocessor.transform(dataset.table) for dataset in split]
