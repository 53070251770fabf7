"""Shared parts of the optimizers: validation of settings, schedules and iteration state."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple, get_args, get_type_hints

import numpy as np

from gqsim_cirq._utils.argument_checks import check_integer, check_positive_number
from gqsim_cirq.training.herding import generate_herded_batches
from gqsim_cirq.training.objective import MIN_BATCH_SIZE, Objective, StepPlan
from gqsim_cirq.training.pairs import Batch

# Above about this many shots per circuit, batch noise exceeds shot noise.
_SATURATION_SHOTS = 50
_MAX_KILOSHOTS_PER_DIMENSION = 1000.0
_TAIL_AVERAGE_FRACTION = 0.25
# Above this width, step sizes and the default shots per circuit grow with it.
MAX_UNSCALED_QUBITS = 24


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerSettings:
    """The base class of the optimizers. It checks each field's type, and that numbers are > 0."""

    def __post_init__(self) -> None:
        type_hints = get_type_hints(type(self))
        for field in dataclasses.fields(self):
            value, field_type = getattr(self, field.name), type_hints[field.name]
            if value is None and type(None) in get_args(field_type):
                continue
            if field_type is bool:
                if value not in (True, False):
                    raise TypeError(f"{field.name} must be True or False, not {value!r}.")
            elif field_type in (int, int | None):
                minimum = MIN_BATCH_SIZE if field.name == "batch" else 1
                object.__setattr__(self, field.name, check_integer(field.name, value, minimum))
            else:
                check_positive_number(field.name, value)


class GeometricSchedule(NamedTuple):
    """A radius or step size that changes geometrically from `initial` to `final` over a run.

    Each endpoint is multiplied by `kiloshots_per_dimension` to the power of its exponent.
    """

    initial: float
    initial_exponent: float
    final: float
    final_exponent: float

    def compute_value(self, kiloshots_per_dimension: float, progress: float) -> float:
        initial = self.initial * kiloshots_per_dimension**self.initial_exponent
        final = self.final * kiloshots_per_dimension**self.final_exponent
        return initial * (final / initial) ** progress


class IterationState:
    """Yields one batch per step of `plan`, and reports the tail average of the iterates.

    Attributes:
        weights: The current iterate.
    """

    def __init__(
        self,
        objective: Objective,
        plan: StepPlan,
        weights: np.ndarray,
        dimension: int,
        fixed_batch: Batch | None = None,
    ) -> None:
        self._objective, self._plan, self._fixed_batch = objective, plan, fixed_batch
        self.weights = self._tail_average = weights
        self._progress, self._averaged_count = 0.0, 0
        self._width_factor = max(objective.model.similarity.qubits / MAX_UNSCALED_QUBITS, 1)
        # A shot of a SWAP or Bell test scores ±1 instead of 0 or 1, which quadruples the variance.
        variance = (1 - objective.model.similarity.failure_score) ** 2 / (
            objective.shots or math.inf
        )
        circuit_count = plan.step_count * plan.batch_size * sum(plan.circuits_per_pair)
        effective_shots = circuit_count / (1 / _SATURATION_SHOTS + variance)
        self._kiloshots_per_dimension = min(
            effective_shots / dimension / 1000, _MAX_KILOSHOTS_PER_DIMENSION
        )

    def __iter__(self) -> Iterator[Batch]:
        objective, plan = self._objective, self._plan
        batches = generate_herded_batches(objective.pairs, plan.batch_size, objective.rng)
        for step_index in range(plan.step_count):
            self._progress = step_index / plan.step_count
            yield self._fixed_batch or objective.expand_batch(next(batches))

    def evaluate_schedule(self, schedule: GeometricSchedule) -> float:
        return schedule.compute_value(self._kiloshots_per_dimension, self._progress)

    def compute_distance(self, schedule: GeometricSchedule) -> float:
        """Evaluates a schedule of lengths. A wide circuit divides a length among more weights."""
        return self._width_factor * self.evaluate_schedule(schedule)

    def apply_step(self, step: np.ndarray, loss: float) -> None:
        self.weights = self.weights + step
        self._averaged_count += self._progress >= 1 - _TAIL_AVERAGE_FRACTION
        correction = (self.weights - self._tail_average) / max(self._averaged_count, 1)
        self._tail_average = self._tail_average + correction
        self._objective.report(self._tail_average, loss)


class ExponentialMovingAverage:
    """A bias-corrected moving average that gives the newest value the weight `coefficient`."""

    def __init__(self, coefficient: float) -> None:
        self._coefficient, self._biased_average, self._total_weight = coefficient, np.zeros(()), 0.0

    def add_value(self, value: np.ndarray | float) -> np.ndarray:
        """Returns the updated average."""
        correction = self._coefficient * (value - self._biased_average)
        self._biased_average = self._biased_average + correction
        self._total_weight += self._coefficient * (1 - self._total_weight)
        return self._biased_average / self._total_weight


def update_rms_norm(mean_square: ExponentialMovingAverage, vector: np.ndarray) -> float:
    """Adds the squared norm of `vector` to `mean_square`, and returns its root, which is > 0."""
    return np.sqrt(mean_square.add_value(vector @ vector) + 1e-24).item()


def choose_step_count(objective: Objective, steps_at_10_000_circuits: float) -> float:
    """Grows sublinearly, so a larger budget mainly enlarges batches and adds few sampler calls."""
    return steps_at_10_000_circuits * (objective.circuit_budget / 10_000) ** 0.35


def choose_axis_count(objective: Objective, step_count: float, max_axes: int) -> int:
    """Returns the dimension for which `step_count` steps of the fewest pairs fit the budget."""
    circuits_per_pair = objective.circuit_budget / step_count / objective.loss.min_batch_size
    return int(min(max_axes, max(4, circuits_per_pair - 1)))
