"""Gradient-based optimizers: SPSA, Adam, RMSProp and L-BFGS."""

import dataclasses
from typing import ClassVar

import numpy as np
from scipy import optimize

from gqsim_cirq.training.gradients import LossGradient
from gqsim_cirq.training.objective import Objective, StepPlan
from gqsim_cirq.training.optimizers.schedule import (
    ExponentialMovingAverage,
    GeometricSchedule,
    IterationState,
    OptimizerSettings,
    choose_step_count,
    update_rms_norm,
)
from gqsim_cirq.training.optimizers.simplex import SimplexGradientEstimator

_SPSA_RADIUS_SCHEDULE = GeometricSchedule(2.1, -0.085, 1.18, -0.1)
_SPSA_STEP_SCHEDULE = GeometricSchedule(0.96, 0.07, 0.27, 0.05)
_LEARNING_RATE_SCHEDULE = GeometricSchedule(0.42, 0.15, 0.07, 0.05)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SPSA(OptimizerSettings):
    """Simultaneous perturbation stochastic approximation, with a random direction for each pair.

    A step runs two circuits per pair, and is normalized by a moving average of the gradient norm.

    Args:
        batch: The pairs per step, at least 2. By default it is derived from the budget.
        radius: A factor on the size of the perturbation.
        step: A factor on the step size. Decrease it to refine weights that are already trained.

    Raises:
        TypeError: A setting has the wrong type.
        ValueError: A setting is out of range. All must be positive.
    """

    batch: int | None = None
    radius: float = 1.0
    step: float = 1.0

    def create_plan(self, objective: Objective) -> StepPlan:
        step_count = choose_step_count(objective, 100)
        return objective.plan_steps([2], step_count=step_count, batch_size=self.batch)

    def __call__(self, objective: Objective, weights: np.ndarray) -> None:
        plan, estimator = self.create_plan(objective), SimplexGradientEstimator(objective)
        state = IterationState(objective, plan, weights, estimator.dimension)
        mean_square = ExponentialMovingAverage(0.14)
        # Pairs that share a measured object must share its perturbation.
        direction_count = 1 if objective.measures_objects else plan.batch_size
        for batch in state:
            signs = objective.rng.choice([-1, 1], (direction_count, 1, estimator.dimension))
            axes = signs / np.sqrt(estimator.dimension)
            radius = self.radius * state.compute_distance(_SPSA_RADIUS_SCHEDULE)
            result = estimator.estimate_gradient(state.weights, batch, axes, radius)
            per_pair_gradients = result.per_pair_gradients * axes[:, 0]
            direction = -estimator.project_to_weights(state.weights, batch, per_pair_gradients)
            step_size = self.step * state.compute_distance(_SPSA_STEP_SCHEDULE)
            step_size /= update_rms_norm(mean_square, direction)
            state.apply_step(step_size * estimator.scale * direction, result.loss)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Adam(OptimizerSettings):
    """Adam with β1 = 0.7 and β2 = 0.99, on parameter-shift or exact reverse-mode gradients.

    Args:
        batch: The pairs per step, at least 2. By default it is derived from the budget, or is 80
            for exact values.
        learning_rate: A constant learning rate. By default it decays over the run, depends on the
            budget, and is scaled to the inputs of a linear layer.

    Raises:
        TypeError: A setting has the wrong type.
        ValueError: A setting is out of range. All must be positive.
    """

    batch: int | None = None
    learning_rate: float | None = None
    # 1 - β1 and 1 - β2.
    _EMA_COEFFICIENTS: ClassVar = 0.3, 0.01

    def create_plan(self, objective: Objective) -> StepPlan:
        return objective.plan_steps(
            LossGradient(objective).circuits_per_pair,
            step_count=choose_step_count(objective, 80),
            batch_size=self.batch,
        )

    def __call__(self, objective: Objective, weights: np.ndarray) -> None:
        plan, estimator = self.create_plan(objective), SimplexGradientEstimator(objective)
        compute_gradient = LossGradient(objective)
        # One reverse-mode pass gives all derivatives, so its circuits are not divided among them.
        dimension = estimator.dimension if objective.shots else 1
        state = IterationState(objective, plan, weights, dimension)
        first_moment, second_moment = map(ExponentialMovingAverage, self._EMA_COEFFICIENTS)
        for batch in state:
            loss, gradient = compute_gradient(state.weights, batch)
            learning_rate = self.learning_rate or (
                state.evaluate_schedule(_LEARNING_RATE_SCHEDULE) * estimator.sign_scale
            )
            denominator = np.sqrt(second_moment.add_value(gradient**2)) + 1e-8
            state.apply_step(-learning_rate * first_moment.add_value(gradient) / denominator, loss)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RMSProp(Adam):
    """The tutorial's optimizer: `Adam` with β1 = 0 and β2 = 0.9. It has the same settings."""

    _EMA_COEFFICIENTS: ClassVar = 1.0, 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class LBFGS(OptimizerSettings):
    """SciPy's L-BFGS on exact reverse-mode gradients.

    Args:
        batch: The maximum number of pairs, at least 2. If there are more, one fixed sample is used.
            None means all pairs, which `Pairs.from_labels` evaluates as one matrix.

    Raises:
        TypeError: `batch` is not an integer or None.
        ValueError: `batch` is less than 2.
    """

    batch: int | None = 10_000

    def create_plan(self, objective: Objective) -> StepPlan:
        if (mitigation := objective.evaluator.executor.mitigation) is not None:
            raise ValueError(
                f"optimizer='lbfgs' cannot differentiate values with mitigation={mitigation!r}. "
                "Use another optimizer, or mitigation=None."
            )
        batch_size = min(self.batch or len(objective.pairs), len(objective.pairs))
        return objective.plan_steps([1], step_count=1, batch_size=batch_size)

    def __call__(self, objective: Objective, weights: np.ndarray) -> None:
        pairs, size = objective.pairs, self.create_plan(objective).batch_size
        batch = pairs.to_batch() if size == len(pairs) else objective.batch(size)

        def report_step(intermediate_result: optimize.OptimizeResult) -> None:
            objective.report(intermediate_result.x, intermediate_result.fun)

        optimize.minimize(
            LossGradient(objective),
            weights,
            args=(batch,),
            jac=True,
            method="L-BFGS-B",
            callback=report_step,
            options={"maxiter": objective.max_steps, "ftol": 1e-7},
        )
