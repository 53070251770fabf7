"""`Monitor`: the history, validation scores and final loss of a training."""

from typing import Any

import numpy as np
import pandas as pd

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.training.evaluator import Budget, Evaluator
from gqsim_cirq.training.loss_functions import Loss
from gqsim_cirq.training.losses import LossEstimate, compute_exact_loss
from gqsim_cirq.training.pairs import Batch, Pairs

FINAL_LOSS_FRACTION = 0.03
VALIDATION_FRACTION = 0.05
MAX_VALIDATIONS = 11
_MIN_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 2_000
_MAX_EXACT_PAIRS = 10**6


class Monitor:
    """Records each step, and evaluates the validation loss and the final loss.

    Attributes:
        reserved_usage: An upper bound on the usage of its evaluations, which the budget includes.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        pairs: Pairs,
        validation_pairs: Pairs | None,
        loss: Loss,
        budget: Budget,
        rng: np.random.Generator,
    ) -> None:
        self._evaluator, self._loss = evaluator, loss
        self._pairs = loss.reweight_pairs(pairs)
        batch_size = self._choose_batch_size(budget.scale_by(FINAL_LOSS_FRACTION))
        self._final_batch = self._pairs.sample(batch_size, rng, stratified=False)
        self.reserved_usage: Usage = evaluator.estimate_usage(batch_size)
        self._validation: tuple[Pairs, Batch] | None = None
        if validation_pairs is not None:
            pairs = loss.reweight_pairs(validation_pairs)
            validation_budget = budget.scale_by(VALIDATION_FRACTION / MAX_VALIDATIONS)
            batch_size = self._choose_batch_size(validation_budget)
            batch = pairs.to_batch() if len(pairs) <= batch_size else pairs.sample(batch_size, rng)
            self._validation = pairs, batch
            self.reserved_usage += evaluator.estimate_usage(len(batch.y)) * MAX_VALIDATIONS
        self._validation_count = 0
        self._steps: list[tuple[np.ndarray, dict[str, Any]]] = []

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame([row for _, row in self._steps])

    @property
    def weight_history(self) -> np.ndarray:
        return np.array([weights for weights, _ in self._steps])

    def record_step(self, weights: np.ndarray, loss: float, progress: float) -> None:
        usage = self._evaluator.tracker.usage
        row = {
            "step": len(self._steps),
            "shots": usage.shots,
            "circuits": usage.circuits,
            "calls": usage.calls,
            "device_seconds": usage.device_seconds,
            "loss": loss,
        }
        self._steps.append((weights, row))
        # The last validation is reserved for the final weights.
        if self._validation_count <= min(progress * (MAX_VALIDATIONS - 1), MAX_VALIDATIONS - 2):
            self._validate_last_step()

    def estimate_final_loss(self) -> LossEstimate:
        """Uses an independent batch, because the optimizer's own estimate has selection bias."""
        weights, row = self._steps[-1]
        if "validation_loss" not in row:
            self._validate_last_step()
        executor, pairs = self._evaluator.executor, self._pairs
        if executor.shots is None and len(pairs) <= _MAX_EXACT_PAIRS:
            value = compute_exact_loss(
                executor.model, weights, pairs, executor.sampler, self._loss, executor.mitigation
            )
            return LossEstimate(value)
        values, variances = self._evaluate_batch(weights, pairs, self._final_batch)
        return LossEstimate.from_batch(self._loss, values, variances, self._final_batch)

    def _validate_last_step(self) -> None:
        if self._validation is None:
            return
        (weights, row), (pairs, batch) = self._steps[-1], self._validation
        self._validation_count += 1
        values, variances = self._evaluate_batch(weights, pairs, batch)
        row["validation_loss"] = float(self._loss.compute_value(values, variances, batch))
        is_correct = (values > 0.5) == (batch.y > 0.5)
        row["validation_accuracy"] = np.average(is_correct, weights=batch.weight)

    def _evaluate_batch(self, weights: np.ndarray, pairs: Pairs, batch: Batch) -> np.ndarray:
        """Returns each pair's similarity and variance."""
        xa, xb = pairs.get_features(batch)
        return self._evaluator.estimate_similarities(weights, xa, xb)

    def _choose_batch_size(self, budget: Budget) -> int:
        batch_size = self._evaluator.find_max_batch_size([1], budget)
        return min(max(batch_size, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)
