"""A damped Gauss-Newton method on simplex gradients."""

import dataclasses

import numpy as np

from gqsim_cirq.training.objective import Objective, StepPlan
from gqsim_cirq.training.optimizers.preconditioner import Preconditioner
from gqsim_cirq.training.optimizers.schedule import (
    ExponentialMovingAverage,
    GeometricSchedule,
    IterationState,
    OptimizerSettings,
    choose_axis_count,
    choose_step_count,
    update_rms_norm,
)
from gqsim_cirq.training.optimizers.simplex import MAX_DENSE_DIMENSION, SimplexGradientEstimator

_RADIUS_SCHEDULE = GeometricSchedule(2.0, -0.1, 1.15, -0.145)
_STEP_SCHEDULE = GeometricSchedule(1.25, 0.16, 0.2, 0.0)
_MAX_SPARSE_AXES = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class GaussNewton(OptimizerSettings):
    """Gauss-Newton with a moving average of JᵀJ, and one sampler call per step.

    JᵀJ preconditions the step and the next simplex. The simplex is longer along directions of low
    curvature, where shot noise would otherwise dominate the gradient. Above 512 dimensions, only
    the diagonal of JᵀJ is kept.

    Args:
        batch: The pairs per step, at least 2. By default it is derived from the budget.
        radius: A factor on the radius of the simplex.
        step: A factor on the step size. Decrease it to refine weights that are already trained.
        damping: The value added to the eigenvalues of JᵀJ, as a fraction of their mean.

    Raises:
        TypeError: A setting has the wrong type.
        ValueError: A setting is out of range. All must be positive.
    """

    batch: int | None = None
    radius: float = 1.0
    step: float = 1.0
    damping: float = 0.9

    def create_plan(self, objective: Objective) -> StepPlan:
        step_count = choose_step_count(objective, 110)
        dimension = SimplexGradientEstimator(objective).dimension
        max_axes = dimension if dimension <= MAX_DENSE_DIMENSION else _MAX_SPARSE_AXES
        axis_count = choose_axis_count(objective, step_count, max_axes)
        return objective.plan_steps([axis_count + 1], step_count=step_count, batch_size=self.batch)

    def __call__(self, objective: Objective, weights: np.ndarray) -> None:
        plan, estimator = self.create_plan(objective), SimplexGradientEstimator(objective)
        state = IterationState(objective, plan, weights, estimator.dimension)
        preconditioner = Preconditioner(estimator, self.damping)
        mean_square = ExponentialMovingAverage(0.12)
        for batch in state:
            axes = estimator.draw_axes(plan.circuits_per_pair[0] - 1)
            radius = self.radius * state.compute_distance(_RADIUS_SCHEDULE)
            basis, dual_basis = (
                preconditioner.apply_inverse_root(axes),
                preconditioner.apply_root(axes),
            )
            result = estimator.estimate_gradient(state.weights, batch, basis, radius)
            preconditioner.add_jacobian(result.similarity_gradients @ dual_basis)
            gradients = preconditioner.apply_inverse_root(result.per_pair_gradients @ dual_basis)
            gradients = preconditioner.apply_inverse_root(gradients)
            direction = -estimator.project_to_weights(state.weights, batch, gradients)
            step_size = self.step * state.compute_distance(_STEP_SCHEDULE)
            step_size /= update_rms_norm(mean_square, direction)
            state.apply_step(step_size * estimator.scale * direction, result.loss)
