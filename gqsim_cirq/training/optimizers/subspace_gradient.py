"""Normalized gradient descent in random subspaces."""

import dataclasses

import numpy as np

from gqsim_cirq.training.objective import Objective, StepPlan
from gqsim_cirq.training.optimizers.schedule import (
    GeometricSchedule,
    IterationState,
    OptimizerSettings,
    choose_axis_count,
    choose_step_count,
)
from gqsim_cirq.training.optimizers.simplex import SimplexGradientEstimator

_RADIUS_SCHEDULE = GeometricSchedule(1.9, -0.055, 1.1, -0.17)
_STEP_SCHEDULE = GeometricSchedule(1.15, 0.08, 0.2, -0.03)
_REJECTED_STEP_FACTOR = 0.7


@dataclasses.dataclass(frozen=True, kw_only=True)
class SubspaceGradient(OptimizerSettings):
    """Normalized gradient descent in a random subspace of at most `axes` dimensions.

    Each step estimates a simplex gradient g on a new batch, and evaluates the same batch at the
    trial point -radius g/|g|. The weights move along that direction by a scheduled step size, which
    is multiplied by 0.7 if the trial loss is not below the simplex mean.

    Release 0.3.0 calls this algorithm "cobyla".

    Args:
        axes: The maximum dimension of the subspace.
        batch: The pairs per step, at least 2. By default it is derived from the budget.
        radius: A factor on the radius of the simplex and the distance of the trial point.
        step: A factor on the step size. Decrease it to refine weights that are already trained.

    Raises:
        TypeError: A setting has the wrong type.
        ValueError: A setting is out of range. All must be positive.
    """

    axes: int = 16
    batch: int | None = None
    radius: float = 1.0
    step: float = 1.0

    def create_plan(self, objective: Objective) -> StepPlan:
        step_count = choose_step_count(objective, 80)
        max_axes = min(self.axes, SimplexGradientEstimator(objective).dimension)
        vertex_count = choose_axis_count(objective, step_count, max_axes) + 1
        return objective.plan_steps([vertex_count, 1], step_count=step_count, batch_size=self.batch)

    def __call__(self, objective: Objective, weights: np.ndarray) -> None:
        plan, estimator = self.create_plan(objective), SimplexGradientEstimator(objective)
        state = IterationState(objective, plan, weights, estimator.dimension)
        for batch in state:
            axes = estimator.draw_axes(plan.circuits_per_pair[0] - 1)
            radius = self.radius * state.compute_distance(_RADIUS_SCHEDULE)
            loss, basis, gradient = estimator.estimate_ascent_basis(
                state.weights, batch, axes, radius
            )
            if gradient.max() < 1e-12:
                state.apply_step(np.zeros_like(weights), loss)
                continue
            direction = -gradient @ basis / np.sqrt(gradient @ gradient)
            step_size = self.step * state.compute_distance(_STEP_SCHEDULE)
            if objective.losses(state.weights + radius * direction, batch)[0] >= loss:
                step_size *= _REJECTED_STEP_FACTOR
            state.apply_step(step_size * direction, loss)
