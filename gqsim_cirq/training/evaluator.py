"""`Budget`, and the `Evaluator` through which a training makes all of its sampler calls."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gqsim_cirq.backends.usage import Usage, UsageTracker
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.training.checkpoint import Checkpoint

# Bounds the memory of one call's inputs. A larger budget gives more steps instead.
_MAX_VALUES_PER_CALL = 2**23
_NO_SHIFTS = np.zeros(0)


class BudgetExhaustedError(Exception):
    """Stops an optimizer. `train` catches it and keeps the last reported weights."""


@dataclasses.dataclass(frozen=True)
class Budget:
    """Limits on the total shots and device time."""

    shots: float = math.inf
    device_seconds: float = math.inf

    def __str__(self) -> str:
        limits = {"budget": self.shots, "device_seconds": self.device_seconds}
        return ", ".join(f"{name}={limit:,}" for name, limit in limits.items() if limit < math.inf)

    def allows_usage(self, usage: Usage) -> bool:
        return usage.shots <= self.shots and usage.device_seconds <= self.device_seconds

    def compute_used_fraction(self, usage: Usage) -> float:
        return max(usage.shots / self.shots, usage.device_seconds / self.device_seconds)

    def scale_by(self, factor: float) -> Budget:
        return Budget(self.shots * factor, self.device_seconds * factor)

    def subtract_usage(self, usage: Usage) -> Budget:
        # The margin covers rounding, because the used seconds are summed in another order.
        seconds = self.device_seconds * (1 - 1e-9) - usage.device_seconds
        return Budget(self.shots - usage.shots, seconds)


class Evaluator:
    """Runs the calls of `executor` through a checkpoint, if there is one, and tracks their usage.

    Attributes:
        tracker: The usage of all calls, including replayed ones.
        estimate_usage: `executor.estimate_usage`, cached.
    """

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.tracker = UsageTracker()
        self.checkpoint: Checkpoint | None = None
        self.estimate_usage = functools.cache(executor.estimate_usage)

    def estimate_step_usage(self, circuits_per_pair: Sequence[int], batch_size: int) -> Usage:
        """Returns the usage of a step that makes one call per entry of `circuits_per_pair`."""
        return sum((self.estimate_usage(n * batch_size) for n in circuits_per_pair), Usage())

    def find_max_batch_size(self, circuits_per_pair: Sequence[int], budget: Budget) -> int:
        """Returns the largest batch size, possibly 0, for which one step fits `budget`."""
        model = self.executor.model
        values_per_circuit = model.num_weights + sum(model.similarity.features)
        max_size = _MAX_VALUES_PER_CALL // (values_per_circuit * max(circuits_per_pair))

        def exceeds_budget(batch_size: int) -> bool:
            return not budget.allows_usage(self.estimate_step_usage(circuits_per_pair, batch_size))

        return bisect.bisect(range(1, max_size + 1), False, key=exceeds_budget)

    def estimate_similarities(
        self,
        weights: np.ndarray,
        xa: np.ndarray,
        xb: np.ndarray,
        shifts: np.ndarray | None = None,
        stored_point: np.ndarray | None = None,
    ) -> np.ndarray:
        """Returns the similarities and their shot-noise variances, with shape (2, pair_count)."""

        def run_circuits() -> np.ndarray:
            result = self.executor.estimate_pairs(weights, xa, xb, shifts)
            return np.array([result.value, result.variance])

        inputs = [weights, xa, xb, _NO_SHIFTS if shifts is None else shifts]
        return self.execute_call(self.estimate_usage(len(xa)), inputs, run_circuits, stored_point)

    def execute_call(
        self,
        usage: Usage,
        inputs: Sequence[np.ndarray],
        call: Callable[[], np.ndarray],
        stored_point: np.ndarray | None = None,
    ) -> np.ndarray:
        """Counts `usage`. The other arguments are those of `replay_or_call`."""
        # Usage is added first, because an interrupted call may still have run on the processor.
        self.tracker.add_usage(usage)
        if self.checkpoint is None:
            return call()
        return self.checkpoint.replay_or_call(inputs, call, stored_point)
