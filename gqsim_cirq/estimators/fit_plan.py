"""`FitPlan`: the part of a fit that runs circuits, on an executor of the caller's choice."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.training.fit import TrainingInterrupted
from gqsim_cirq.training.pairs import Pairs
from gqsim_cirq.training.session import estimate_training_usage
from gqsim_cirq.training.train import train

if TYPE_CHECKING:
    from gqsim_cirq.estimators.base import SimilarityEstimator


@dataclasses.dataclass(frozen=True)
class ReadoutPlan:
    """The measurements that follow training. The default plan has none.

    Attributes:
        estimate_usage: Returns their usage on an executor.
        execute: Measures on an executor, and sets the estimator's readout.
    """

    estimate_usage: Callable[[Executor], Usage] = lambda _: Usage()
    execute: Callable[[Executor], object] = lambda _: None

    def __add__(self, other: ReadoutPlan) -> ReadoutPlan:
        """Returns the plan that executes this one and then `other`."""
        return ReadoutPlan(
            lambda executor: self.estimate_usage(executor) + other.estimate_usage(executor),
            lambda executor: (self.execute(executor), other.execute(executor)),
        )


@dataclasses.dataclass(frozen=True)
class FitPlan[EstimatorType: SimilarityEstimator]:
    """A fit whose preprocessor, bandwidth, circuit and references are chosen.

    An estimator's `fit` and a study both execute this plan, so they train the same model.

    Attributes:
        estimator: The estimator, with a default readout so that it can predict after Ctrl-C.
        pairs: The training pairs, or None if the circuit is not trained.
        initial_weights: Shape (similarity.num_weights,).
        seed: The seed of the optimizer.
        readout: The measurements that follow training.
        train_options: Arguments of `train` that replace the estimator's defaults.
    """

    estimator: EstimatorType
    pairs: Pairs | None
    initial_weights: np.ndarray
    seed: int
    readout: ReadoutPlan = dataclasses.field(default_factory=ReadoutPlan)
    train_options: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def similarity(self) -> Similarity:
        return self.estimator.similarity_

    def estimate_usage(self, executor: Executor, **train_options: Any) -> Usage:
        """Returns an upper bound on the usage of `execute`, without running a circuit."""
        usage = self.readout.estimate_usage(executor)
        if self.pairs is None or not self.estimator.is_trainable:
            return usage
        options = self._get_train_options(executor, self.pairs) | train_options
        options.pop("progress", None)
        return usage + estimate_training_usage(executor.model, self.pairs, **options)

    def execute(self, executor: Executor | None = None, **train_options: Any) -> EstimatorType:
        """Trains the circuit and fits the readout. It sets `weights_` even after Ctrl-C.

        Args:
            executor: The executor of `similarity`, which the estimator keeps for predictions. The
                default is the one that the estimator's parameters specify.
            **train_options: Arguments of `train` that replace the estimator's.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: `budget` is too small, or the fit would exceed the sampler's `max_shots`.
        """
        estimator = self.estimator
        executor = estimator.executor = executor or estimator.executor
        pairs = self.pairs if estimator.is_trainable else None
        options = {} if pairs is None else self._get_train_options(executor, pairs) | train_options
        shots = (options.get("budget") or 0) + self.readout.estimate_usage(executor).shots
        with SamplerAdapter(executor.sampler).reserve_usage(lambda: Usage(shots=shots)):
            if pairs is None:
                estimator.weights_ = self.initial_weights
            else:
                self._train(executor, pairs, options)
            self.readout.execute(executor)
        return estimator

    def _train(self, executor: Executor, pairs: Pairs, options: dict[str, Any]) -> None:
        estimator = self.estimator
        try:
            fit = train(
                executor.model,
                pairs,
                initial_weights=self.initial_weights,
                seed=self.seed,
                **options,
            )
        except TrainingInterrupted as interrupt:
            estimator.training_, estimator.weights_ = interrupt.fit, interrupt.fit.weights
            raise
        estimator.training_, estimator.weights_ = fit, fit.weights

    def _get_train_options(self, executor: Executor, pairs: Pairs) -> dict[str, Any]:
        readout_shots = self.readout.estimate_usage(executor).shots
        options = self.estimator.get_train_options(pairs, readout_shots) | self.train_options
        return options | {"sampler": executor.sampler, "mitigation": executor.mitigation}
