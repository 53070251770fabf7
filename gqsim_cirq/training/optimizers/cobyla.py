"""COBYLA for a loss with batch noise and shot noise."""

import dataclasses
import math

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
)
from gqsim_cirq.training.optimizers.simplex import MAX_DENSE_DIMENSION, SimplexGradientEstimator
from gqsim_cirq.training.optimizers.trust_region import CompositeFunction, TrustRegionSearch
from gqsim_cirq.training.pairs import Batch

_RADIUS_SCHEDULE = GeometricSchedule(2.1, -0.055, 1.2, -0.17)
_STEP_SCHEDULE = GeometricSchedule(1.15, 0.08, 0.2, -0.03)
# The bounds on the trust-region radius, as multiples of the radius of the simplex.
_MIN_RADIUS_FACTOR, _MAX_RADIUS_FACTOR = 0.5, 1.5
_DAMPING = 0.9


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cobyla(OptimizerSettings):
    """Powell's COBYLA, with a linear model of each pair's similarity and noise-aware tests.

    A step evaluates a simplex on one batch and keeps it for `iterations` evaluations. Each is a
    trust-region or geometry step that updates the model, by regression if there are shots. A
    trial point is rejected, and the radius changes, only if the evidence exceeds the measured shot
    noise. The weights then move toward the last accepted point, with a momentum equal to the
    measured fraction of batch noise in the decrease of the loss. A moving average of JᵀJ scales
    the variables, so that the simplex and the trust region are longer where curvature is low.

    Exact values on one fixed batch have no noise. One simplex on all weights then persists until
    the radius is 1e-6, and a step is as many evaluations as it has vertices.

    Args:
        axes: The maximum dimension of a simplex under noise. Its subspace is random.
        batch: The pairs per step, at least 2. By default it is derived from the budget, or is 80
            for exact values.
        radius: A factor on the radius of the simplex and on the bounds of the trust region.
        step: A factor on the maximum change of the weights per batch. Decrease it to refine
            weights that are already trained.
        iterations: The evaluations per batch after the simplex. Each is one sampler call.
        fresh: Whether each step draws a new batch, or all use the same one. For exact values, a
            batch of at least all pairs is always fixed.

    Raises:
        TypeError: A setting has the wrong type.
        ValueError: A setting is out of range. All must be positive.
    """

    axes: int = 16
    batch: int | None = None
    radius: float = 1.0
    step: float = 1.0
    iterations: int = 2
    fresh: bool = True

    def create_plan(self, objective: Objective) -> StepPlan:
        estimator = SimplexGradientEstimator(objective)
        step_count = choose_step_count(objective, 80)
        axis_count = choose_axis_count(objective, step_count, min(self.axes, estimator.dimension))
        # A linear layer needs one more simplex, which selects the subspace of its weights.
        circuits_per_pair = (
            [axis_count + 1] * estimator.has_layer + [axis_count + 2] + [1] * self.iterations
        )
        return objective.plan_steps(circuits_per_pair, step_count=step_count, batch_size=self.batch)

    def __call__(self, objective: Objective, weights: np.ndarray) -> None:
        plan, estimator = self.create_plan(objective), SimplexGradientEstimator(objective)
        fixed_batch = None
        if objective.shots is None and len(objective.pairs) <= plan.batch_size:
            fixed_batch = objective.pairs.to_batch()
        elif not self.fresh:
            fixed_batch = objective.batch(plan.batch_size)
        if fixed_batch and objective.shots is None and len(weights) <= MAX_DENSE_DIMENSION:
            self._minimize_exact_loss(objective, weights, fixed_batch, np.diag(estimator.scale))
        else:
            state = IterationState(objective, plan, weights, estimator.dimension, fixed_batch)
            self._minimize_noisy_loss(objective, state, estimator, plan)

    def _minimize_exact_loss(
        self, objective: Objective, weights: np.ndarray, batch: Batch, basis: np.ndarray
    ) -> None:
        function = _restrict_loss(objective, batch, weights, basis)
        search = TrustRegionSearch(function, len(basis), self.radius, self.radius)
        while not search.has_converged:
            for _ in range(len(basis) + 1):
                if not search.has_converged:
                    search.iterate()
            objective.report(weights + search.point @ basis, search.loss)

    def _minimize_noisy_loss(
        self,
        objective: Objective,
        state: IterationState,
        estimator: SimplexGradientEstimator,
        plan: StepPlan,
    ) -> None:
        axis_count, radius = plan.circuits_per_pair[-1 - self.iterations] - 2, math.inf
        mean_noise_fraction, velocity = ExponentialMovingAverage(0.1), np.zeros_like(state.weights)
        preconditioner = Preconditioner(estimator, _DAMPING)
        for batch in state:
            simplex_radius = self.radius * state.compute_distance(_RADIUS_SCHEDULE)
            axes = estimator.draw_axes(axis_count)
            basis = preconditioner.apply_inverse_root(axes)
            if estimator.has_layer:
                _, basis, _ = estimator.estimate_ascent_basis(
                    state.weights, batch, basis, simplex_radius
                )
            function = _restrict_loss(objective, batch, state.weights, basis)
            radius = min(radius, _MAX_RADIUS_FACTOR * simplex_radius)
            search = TrustRegionSearch(
                function, axis_count, simplex_radius, radius, _MIN_RADIUS_FACTOR * simplex_radius
            )
            initial_values, initial_loss = search.values, search.loss
            for _ in range(self.iterations):
                search.iterate()
            if not estimator.has_layer:
                preconditioner.add_jacobian(search.jacobian @ preconditioner.apply_root(axes))
            radius, step = search.radius, search.point @ basis
            distance = np.linalg.norm(step / estimator.scale)
            max_distance = self.step * state.compute_distance(_STEP_SCHEDULE)
            step *= max_distance / max(distance, max_distance)
            # The larger the batch noise, the more batches the weights' change averages.
            noise_fraction = _compute_noise_fraction(function, initial_values, search.values)
            momentum = float(mean_noise_fraction.add_value(noise_fraction))
            velocity = momentum * velocity + math.sqrt(max(1 - momentum, 0)) * step
            state.apply_step(velocity, initial_loss)


def _restrict_loss(
    objective: Objective, batch: Batch, origin: np.ndarray, basis: np.ndarray
) -> CompositeFunction:
    """Returns the loss of `batch` as a function of x, for the weights `origin + x @ basis`."""
    loss = objective.loss
    return CompositeFunction(
        lambda x: objective.estimate_similarities((origin + x @ basis)[:, np.newaxis], batch),
        lambda values, variances: float(loss.compute_value(values, variances, batch)),
        lambda values: batch.weight * loss.compute_derivatives(values, batch),
    )


def _compute_noise_fraction(
    function: CompositeFunction, initial_values: np.ndarray, final_values: np.ndarray
) -> float:
    """Returns s² / (d² + s²), for the change d in the loss and its standard error s over pairs."""
    changes = function.compute_gradient((initial_values + final_values) / 2)
    changes = changes * (final_values - initial_values)
    signal, pair_count = changes.sum() ** 2, len(changes)
    variance = (pair_count * changes @ changes - signal) / max(pair_count - 1, 1)
    return float(variance / (signal + variance + 1e-300))
