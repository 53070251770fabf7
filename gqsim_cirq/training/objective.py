"""`Objective`: the interface through which an optimizer evaluates the loss within a budget."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils.argument_checks import check_2d_array
from gqsim_cirq.backends.usage import Usage, UsageTracker
from gqsim_cirq.training.evaluator import Budget, BudgetExhaustedError, Evaluator
from gqsim_cirq.training.loss_functions import Loss
from gqsim_cirq.training.object_batches import BatchExpander, BatchObjects
from gqsim_cirq.training.pairs import Batch, Pairs

PAPER_BATCH_SIZE = 80
DEFAULT_EXACT_STEPS = 200
MIN_BATCH_SIZE = 2
# The fraction of the device time that the fixed latency of sampler calls may use.
_MAX_LATENCY_FRACTION = 0.2


class StepPlan(NamedTuple):
    """A division of the budget into steps.

    Attributes:
        circuits_per_pair: The circuits per pair in each sampler call of one step.
    """

    step_count: int
    batch_size: int
    circuits_per_pair: tuple[int, ...]


class Objective:
    """The first argument of an optimizer. `train` creates it.

    An evaluation that would exceed the budget raises `BudgetExhaustedError`, which `train` catches.

    Attributes:
        model: The model to train.
        pairs: The training pairs.
        loss: The loss function.
        rng: The generator for all of the optimizer's random choices, so that a seed repeats a run.
        shots: Shots per circuit, or None for exact values.
        budget: The optimizer's budget, which excludes the final loss and validation.
        tracker: The optimizer's usage so far.
        measures_objects: Whether circuits measure objects, so a batch has all pairs among them.
        step_count: The number of steps so far.
        max_steps: The limit on `step_count`, which may be infinite.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        pairs: Pairs,
        loss: Loss,
        *,
        budget: Budget,
        max_steps: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.evaluator = evaluator
        self.model, self.shots = evaluator.executor.model, evaluator.executor.shots
        self.pairs, self.loss, self.budget, self.rng = pairs, loss, budget, rng
        self.max_steps = max_steps or (DEFAULT_EXACT_STEPS if self.shots is None else math.inf)
        self.tracker = UsageTracker()
        similarity = self.model.similarity
        self.measures_objects = similarity.measures_objects and self.shots is not None
        self._expander = BatchExpander(pairs, similarity) if self.measures_objects else None
        self.step_count = 0
        self.on_step: Callable[[np.ndarray, float], None] = lambda weights, loss: None
        self._best_loss, self._best_weights = math.inf, np.zeros(0)
        self._has_reported = False

    def __call__(self, weights: ArrayLike) -> float:
        """Estimates the loss on a new batch of 80 pairs, for black-box minimizers.

        Until the first call of `report`, each call counts as a step that reports the weights with
        the lowest loss so far.

        Args:
            weights: The weights, with shape (num_weights,).

        Returns:
            The unbiased loss estimate.
        """
        loss = float(self.losses(weights, self.batch(PAPER_BATCH_SIZE))[0])
        if not self._has_reported:
            if loss < self._best_loss:
                self._best_loss, self._best_weights = loss, np.array(weights)
            self._finish_step(self._best_weights, loss)
        return loss

    @property
    def progress(self) -> float:
        """The used fraction of the budget or of the steps, whichever is larger."""
        budget_fraction = self.budget.compute_used_fraction(self.tracker.usage)
        return max(budget_fraction, self.step_count / self.max_steps)

    @property
    def circuit_budget(self) -> float:
        """The approximate number of circuits that the budget allows."""
        if self.shots is None:
            return self.max_steps * PAPER_BATCH_SIZE * self.model.similarity.num_angles
        return 256 / self.budget.compute_used_fraction(self.evaluator.estimate_usage(256))

    def batch(self, size: int) -> Batch:
        """Draws a stratified batch with `rng`. It uses no shots.

        Args:
            size: The number of pairs to draw.

        Returns:
            The drawn pairs, or all pairs among their objects if `measures_objects`.

        Raises:
            ValueError: `size` is less than 1, or less than 2 if `pairs` is balanced.
        """
        return self.expand_batch(self.pairs.sample(size, self.rng))

    def expand_batch(self, batch: Batch) -> Batch:
        """Returns all pairs among the objects of `batch` if `measures_objects`, else `batch`."""
        return batch if self._expander is None else self._expander.expand_batch(batch)

    def list_objects(self, batch: Batch) -> BatchObjects:
        return BatchObjects.from_batch(
            self.pairs,
            batch,
            is_tied=self.model.similarity.right is None,
            shares_objects=self._expander is not None and self._expander.shares_objects,
        )

    def losses(self, points: ArrayLike, batch: Batch) -> np.ndarray:
        """Estimates the loss at several points in one sampler call.

        Args:
            points: Weights, with shape (point_count, num_weights) or (num_weights,).
            batch: The pairs, from `batch`.

        Returns:
            The unbiased loss at each point, with shape (point_count,).

        Raises:
            ValueError: `points` has the wrong shape or is not finite.
        """
        points = self._check_weights(points)[:, np.newaxis]
        values, variances = self.estimate_similarities(points, batch)
        return self.compute_losses(values, variances, batch)

    def report(self, weights: ArrayLike, loss: float = math.nan) -> None:
        """Ends a step, and stops the optimizer if it was the last one.

        Args:
            weights: The result so far, with shape (num_weights,).
            loss: The optimizer's latest loss estimate, for the history.

        Raises:
            ValueError: `weights` has the wrong shape or is not finite.
        """
        self._has_reported = True
        self._finish_step(weights, loss)

    def compute_losses(self, values: np.ndarray, variances: ArrayLike, batch: Batch) -> np.ndarray:
        """Returns the loss for each row of the results of `estimate_similarities`."""
        return self.loss.compute_value(values, variances, batch)

    def estimate_similarities(
        self,
        points: np.ndarray,
        batch: Batch,
        shifts: np.ndarray | None = None,
        *,
        stored_point: np.ndarray | None = None,
    ) -> np.ndarray:
        """Runs `batch` at several points in one sampler call.

        Args:
            points: Weights, with shape (point_count or 1, pair_count or 1, num_weights). If
                `measures_objects`, the second length must be 1.
            batch: The pairs.
            shifts: Radians to add to the logical angles, with shape (point_count or 1,
                pair_count or 1, num_angles).
            stored_point: Weights to store in the checkpoint with this call.

        Returns:
            The similarities and their variances, with shape (2, point_count, pair_count).
        """
        shape = max(len(points), 0 if shifts is None else len(shifts)), len(batch.y)
        if self.measures_objects:
            return self._estimate_from_objects(points, batch, shifts, shape, stored_point)
        self.consume_budget(self.evaluator.estimate_usage(shape[0] * shape[1]))

        def broadcast_to_rows(table: np.ndarray) -> np.ndarray:
            rows = np.empty((*shape, table.shape[-1]))
            rows[:] = table
            return rows.reshape(shape[0] * shape[1], table.shape[-1])

        results = self.evaluator.estimate_similarities(
            points[0] if points.shape[:2] == (1, 1) else broadcast_to_rows(points),
            broadcast_to_rows(self.pairs.xa.take(batch.rows, 0)),
            broadcast_to_rows(self.pairs.xb.take(batch.columns, 0)),
            None if shifts is None else broadcast_to_rows(shifts),
            stored_point,
        )
        return results.reshape(2, *shape)

    def consume_budget(self, usage: Usage) -> None:
        """Deducts `usage`, or raises `BudgetExhaustedError`."""
        if not self.budget.allows_usage(self.tracker.usage + usage):
            raise BudgetExhaustedError
        self.tracker.add_usage(usage)

    def plan_steps(
        self, circuits_per_pair: Sequence[int], *, step_count: float, batch_size: int | None = None
    ) -> StepPlan:
        """Divides the budget into steps.

        Args:
            circuits_per_pair: As in `StepPlan`.
            step_count: The approximate number of steps, used if `batch_size` is None.
            batch_size: A fixed batch size. The plan then has as many steps as the budget allows.

        Returns:
            The plan.

        Raises:
            ValueError: The budget does not allow one step.
        """
        evaluator, circuits_per_pair = self.evaluator, tuple(circuits_per_pair)
        if self.shots is None:
            return StepPlan(int(self.max_steps), batch_size or PAPER_BATCH_SIZE, circuits_per_pair)
        if batch_size is None:
            # Each call has a fixed cost: mitigation's reference circuits, and the latency of a job.
            if evaluator.executor.mitigation is not None:
                step_count /= 2
            step_latency = len(circuits_per_pair) * evaluator.estimate_usage(1).device_seconds
            latency_limit = _MAX_LATENCY_FRACTION * self.budget.device_seconds / step_latency
            step_count = min(step_count, max(20, latency_limit), self.max_steps)
            step_budget = self.budget.scale_by(1 / max(1, step_count))
            max_batch_size = evaluator.find_max_batch_size(circuits_per_pair, step_budget)
            batch_size = max(self.loss.min_batch_size, max_batch_size // 2 * 2)
        step_usage = evaluator.estimate_step_usage(circuits_per_pair, batch_size)
        if not self.budget.allows_usage(step_usage):
            raise ValueError(
                f"The budget is too small for one step ({step_usage}) and the final loss. Increase "
                "budget or device_seconds, decrease shots, or use optimizer='spsa', which has the "
                "smallest steps."
            )
        budget_step_count = int(1 / self.budget.compute_used_fraction(step_usage))
        return StepPlan(int(min(budget_step_count, self.max_steps)), batch_size, circuits_per_pair)

    def _estimate_from_objects(
        self,
        points: np.ndarray,
        batch: Batch,
        shifts: np.ndarray | None,
        shape: tuple[int, int],
        stored_point: np.ndarray | None,
    ) -> np.ndarray:
        objects, evaluator = self.list_objects(batch), self.evaluator
        usage = evaluator.estimate_usage(objects.count_objects(shape[0]))
        self.consume_budget(usage)
        weights = np.broadcast_to(points.squeeze(axis=1), (shape[0], points.shape[-1]))
        inputs = [weights, *objects.tables, objects.rows, objects.columns]
        if shifts is not None:
            shifts = np.broadcast_to(shifts, (*shape, shifts.shape[-1]))
            inputs.append(shifts)
        return evaluator.execute_call(
            usage,
            inputs,
            lambda: objects.estimate_similarities(evaluator.executor, weights, shifts),
            stored_point,
        )

    def _finish_step(self, weights: ArrayLike, loss: float) -> None:
        self.step_count += 1
        self.on_step(self._check_weights(weights)[0].copy(), float(loss))
        if self.step_count >= self.max_steps:
            raise BudgetExhaustedError

    def _check_weights(self, points: ArrayLike) -> np.ndarray:
        return check_2d_array(
            "weights", points, self.model.num_weights, "weights in one flat array"
        )
