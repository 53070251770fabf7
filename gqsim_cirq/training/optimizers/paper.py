"""The paper's optimizer: one run of SciPy's COBYLA on random batches."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from scipy import optimize

from gqsim_cirq.training.evaluator import BudgetExhaustedError
from gqsim_cirq.training.objective import PAPER_BATCH_SIZE, Objective, StepPlan
from gqsim_cirq.training.optimizers.schedule import OptimizerSettings
from gqsim_cirq.training.pairs import Batch

# SciPy's default initial and final trust-region radii.
_INITIAL_RADIUS = 1.0
_FINAL_RADIUS = 1e-4
_POINT_TOLERANCE = 1e-6


@dataclasses.dataclass(frozen=True, kw_only=True)
class Paper(OptimizerSettings):
    """Appendix B of the GQSim paper: one run of SciPy's COBYLA, with its default settings.

    As in the paper, the loss has no correction for the variance of shot noise.

    Args:
        batch: The pairs per evaluation, at least 2, or None for all pairs.
        fresh: Whether each evaluation draws a new batch, as in the paper, or all use the same one.
        evaluations: The maximum number of evaluations.

    Raises:
        TypeError: A setting has the wrong type.
        ValueError: A setting is out of range. All must be positive.
    """

    batch: int | None = PAPER_BATCH_SIZE
    fresh: bool = True
    evaluations: int = 1000

    def create_plan(self, objective: Objective) -> StepPlan:
        plan = objective.plan_steps(
            [1], step_count=1, batch_size=self.batch or len(objective.pairs)
        )
        return plan._replace(step_count=min(plan.step_count, self.evaluations))

    def __call__(self, objective: Objective, weights: np.ndarray) -> None:
        search = _CobylaSearch(self, objective, weights)
        if (checkpoint := objective.evaluator.checkpoint) is None:
            search.run_cobyla(search.evaluate_point, _INITIAL_RADIUS)
            return

        # COBYLA breaks ties between equidistant vertices by rounding, so with another BLAS it can
        # request other points than the checkpoint has. The stored points then take precedence.
        def evaluate_stored_point(point: np.ndarray) -> float:
            stored_point = checkpoint.get_next_point(default=point)
            if stored_point is None or np.abs(stored_point - point).max() > _POINT_TOLERANCE:
                raise _ReplayDivergedError
            return search.evaluate_point(stored_point)

        has_diverged = False
        try:
            search.run_cobyla(evaluate_stored_point, _INITIAL_RADIUS)
        except _ReplayDivergedError:
            has_diverged = True
        while (point := checkpoint.get_next_point()) is not None:
            search.evaluate_point(point)
        # A remaining record belongs to the final evaluation, so COBYLA had already converged.
        if has_diverged and not checkpoint.is_replaying:
            search.run_cobyla(search.evaluate_point, max(search.last_step_size, _FINAL_RADIUS))


class _ReplayDivergedError(Exception):
    pass


class _CobylaSearch:
    """Evaluates points for COBYLA, and reports the point with the lowest loss after each."""

    def __init__(self, settings: Paper, objective: Objective, weights: np.ndarray) -> None:
        self._settings, self._objective = settings, objective
        self._batch = self._draw_batch()
        self._best_point, self._best_loss = weights, math.inf
        self._last_step = np.zeros_like(weights)

    @property
    def last_step_size(self) -> float:
        return float(np.linalg.norm(self._last_step))

    def run_cobyla(self, evaluate_point: Callable[[np.ndarray], float], radius: float) -> None:
        max_evaluations = max(self._settings.evaluations, len(self._best_point) + 2)
        options = {"maxiter": max_evaluations, "rhobeg": radius}
        optimize.minimize(evaluate_point, self._best_point, method="COBYLA", options=options)

    def evaluate_point(self, point: np.ndarray) -> float:
        settings, objective = self._settings, self._objective
        if settings.fresh and settings.batch:
            self._batch = self._draw_batch()
        values, _ = objective.estimate_similarities(
            point[np.newaxis, np.newaxis], self._batch, stored_point=point
        )
        loss = objective.compute_losses(values, 0.0, self._batch)[0]
        self._last_step = point - self._best_point
        if loss < self._best_loss:
            self._best_point, self._best_loss = point.copy(), loss
        objective.report(self._best_point, loss)
        if objective.step_count == settings.evaluations:
            raise BudgetExhaustedError
        return loss

    def _draw_batch(self) -> Batch:
        pairs, batch_size = self._objective.pairs, self._settings.batch
        if batch_size is None:
            return pairs.to_batch()
        batch = pairs.sample(batch_size, self._objective.rng, stratified=False)
        return self._objective.expand_batch(batch)
