"""`TrainingSession`: the validated arguments of `train`, and the components built from them."""

import dataclasses
import json
import math
from typing import Any, Literal

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils.argument_checks import check_2d_array, check_integer, check_positive_number
from gqsim_cirq._utils.digest import compute_digest
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.estimate import usage_of
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.mitigation.methods import resolve_recorded_name
from gqsim_cirq.estimation.sampling import adapt_sampler, get_exact_simulator
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.training.evaluator import Budget, Evaluator
from gqsim_cirq.training.fingerprints import (
    compute_angle_fingerprint,
    compute_model_fingerprint,
    compute_pairs_fingerprint,
    get_score_identity,
)
from gqsim_cirq.training.loss_functions import LossArgument, resolve_loss
from gqsim_cirq.training.monitor import Monitor
from gqsim_cirq.training.objective import MIN_BATCH_SIZE, Objective, StepPlan
from gqsim_cirq.training.optimizers import (
    LBFGS,
    Optimizer,
    Paper,
    get_optimizer_identity,
    resolve_optimizer,
)
from gqsim_cirq.training.optimizers.schedule import MAX_UNSCALED_QUBITS
from gqsim_cirq.training.pairs import Pairs, check_pairs

MAX_BUDGET = 10**13
MAX_STEPS = 10**6
PAPER_SHOTS = 100
# Loading a circuit takes as long as about 1,000 shots, so a time limit favours more shots on each.
_TIME_LIMITED_SHOTS = 250


class TrainingSession:
    """The components of one training. Construction runs no circuit.

    The arguments are those of `train`.

    Attributes:
        plan: The optimizer's division of the budget, if it has a method `create_plan`.
    """

    def __init__(
        self,
        model: Model,
        pairs: Pairs,
        *,
        sampler: cirq.Sampler | None = None,
        budget: int | None = None,
        device_seconds: float | None = None,
        steps: int | None = None,
        shots: int | Literal["auto"] | None = "auto",
        optimizer: str | Optimizer = "cobyla",
        loss: LossArgument = "squared",
        mitigation: str | None = None,
        validation: Pairs | None = None,
        seed: int | None = None,
    ) -> None:
        if seed is None:
            seed = int(np.random.default_rng().integers(2**63))
        self.seed = check_integer("seed", seed, 0)
        sampler_rng, monitor_rng, optimizer_rng = np.random.default_rng(self.seed).spawn(3)
        sampler = BatchSimulator(seed=sampler_rng) if sampler is None else sampler
        self.adapter = adapt_sampler(model, sampler)
        if not model.num_weights:
            raise ValueError(
                "model has no weights to train. Use an embedding with weights, or put a linear "
                "layer in front with gq.HybridEmbedding."
            )
        _check_pairs_match_model("pairs", pairs, model)
        if validation is not None:
            _check_pairs_match_model("validation", validation, model)
        self._validation_pairs = validation
        self.optimizer = resolve_optimizer(optimizer)
        self.budget = _create_budget(budget, device_seconds)
        shots = self._resolve_shots(model, shots, mitigation)
        if shots is None:
            get_exact_simulator(self.adapter)
        self.evaluator = Evaluator(Executor(model, sampler, shots, mitigation))
        loss_function = resolve_loss(loss)
        self.monitor = Monitor(
            self.evaluator, pairs, validation, loss_function, self.budget, monitor_rng
        )
        self.objective = Objective(
            self.evaluator,
            loss_function.reweight_pairs(pairs),
            loss_function,
            budget=self.budget.subtract_usage(self.monitor.reserved_usage),
            max_steps=None if steps is None else check_integer("steps", steps, 1, MAX_STEPS),
            rng=optimizer_rng,
        )
        if not self.objective.budget.allows_usage(self.evaluator.estimate_usage(MIN_BATCH_SIZE)):
            raise ValueError(
                f"The budget is too small ({self.budget}): the final loss and any validation need "
                f"{self.monitor.reserved_usage}. Increase budget or device_seconds, or decrease "
                "shots."
            )
        create_plan = getattr(self.optimizer, "create_plan", None)
        self.plan: StepPlan | None = create_plan(self.objective) if create_plan else None
        if self.plan is not None and self.plan.step_count > MAX_STEPS:
            raise ValueError(
                f"The budget ({self.budget}) gives {self.plan.step_count:,} steps, but the limit "
                f"is {MAX_STEPS:,}. Increase shots or the optimizer's batch."
            )

    def resolve_initial_weights(self, initial_weights: ArrayLike | None) -> np.ndarray:
        model = self.objective.model
        if initial_weights is None:
            return model.initial_weights(self.seed)
        rows = check_2d_array(
            "initial_weights", initial_weights, model.num_weights, "weights in one flat array"
        )
        if len(rows) != 1:
            raise ValueError(f"initial_weights must be one flat array, not shape {rows.shape}.")
        return rows[0].copy()

    def estimate_max_usage(self) -> Usage:
        """Returns an upper bound on the training's usage, which is zero for exact values."""
        evaluator, budget = self.evaluator, self.objective.budget
        if self.objective.shots is None:
            return Usage()
        if (plan := self.plan) is not None:
            step_usage = evaluator.estimate_step_usage(plan.circuits_per_pair, plan.batch_size)
            return step_usage * plan.step_count + self.monitor.reserved_usage
        # Without a plan, one-circuit calls maximize the calls, and the largest calls the shots.
        call_sizes = 1, max(evaluator.find_max_batch_size([1], budget), 1)
        small_calls, large_calls = (
            usage * math.ceil(1 / budget.compute_used_fraction(usage))
            for usage in map(evaluator.estimate_usage, call_sizes)
        )
        bound = small_calls + large_calls.compute_excess(small_calls) + self.monitor.reserved_usage
        return dataclasses.replace(
            bound,
            shots=int(min(bound.shots, self.budget.shots)),
            device_seconds=min(bound.device_seconds, self.budget.device_seconds),
        )

    def identify_request(self, initial_weights: np.ndarray | None, seed: int | None) -> None:
        """Describes the training to a recording, with the user's `initial_weights` and `seed`."""
        objective, validation = self.objective, self._validation_pairs
        self.adapter.identify_request(
            "train",
            objective.model,
            objective.pairs.get_identity_arrays(),
            None if validation is None else validation.get_identity_arrays(),
            self._get_settings(),
            initial_weights,
            seed,
        )

    def create_checkpoint_header(self, initial_weights: np.ndarray) -> dict[str, Any]:
        """Returns the identity of the run. A change to a key or value invalidates checkpoints."""
        model, pairs, validation = (
            self.objective.model,
            self.objective.pairs,
            self._validation_pairs,
        )
        fingerprints = {
            "model": compute_model_fingerprint(model),
            "pairs": compute_pairs_fingerprint(pairs),
            "initial_angles": compute_angle_fingerprint(model, initial_weights, pairs),
        }
        if validation is not None:
            fingerprints["validation"] = compute_pairs_fingerprint(validation)
        circuit_json = cirq.to_json(model.circuit)
        # The score is in the digest, so that release 0.3.0 rejects a score that it does not have.
        model_text = circuit_json + "".join(map(str, get_score_identity(model.similarity)))
        return {
            "seed": self.seed,
            "model": compute_digest(model_text.encode(), 64),
            "pairs": pairs.compute_sha256(),
            "validation": None if validation is None else validation.compute_sha256(),
            "sampler": self.adapter.fingerprint,
            **self._get_settings(),
            "fingerprints": fingerprints,
            "circuit": json.loads(circuit_json),
        }

    def _get_settings(self) -> dict[str, Any]:
        return {
            "budget": str(self.budget.shots),
            "device_seconds": str(self.budget.device_seconds),
            "steps": str(self.objective.max_steps),
            "shots": self.objective.shots,
            "optimizer": get_optimizer_identity(self.optimizer),
            "loss": self.objective.loss.identity,
            "mitigation": str(self.evaluator.executor.mitigation),
        }

    def _resolve_shots(
        self, model: Model, shots: int | Literal["auto"] | None, mitigation: str | None
    ) -> int | None:
        is_unlimited = self.budget == Budget()
        if shots is None or isinstance(self.optimizer, LBFGS):
            if not is_unlimited or shots not in (None, "auto"):
                raise ValueError(
                    "Training on exact values (shots=None or optimizer='lbfgs') uses no shots, so "
                    f"{self.budget if not is_unlimited else f'shots={shots!r}'} does not apply. "
                    "Limit it with steps, or set shots and choose another optimizer."
                )
            return None
        if is_unlimited:
            raise ValueError(
                "Training with shots requires a limit, such as budget=10**6 (total shots) or "
                "device_seconds=600. For exact values, use optimizer='lbfgs' or shots=None."
            )
        if shots != "auto":
            # The unbiased loss needs a variance estimate, and so at least 2 shots.
            return check_integer("shots", shots, 2)
        if isinstance(self.optimizer, Paper):
            return PAPER_SHOTS
        return _choose_shots(
            model, self.budget, resolve_recorded_name(model, mitigation, self.adapter)
        )


def estimate_training_usage(model: Model, pairs: Pairs, **options: Any) -> Usage:
    """Returns an upper bound on the usage of `train` with `options`, without running it."""
    return TrainingSession(model, pairs, **options).estimate_max_usage()


def _choose_shots(model: Model, budget: Budget, mitigation: str | None) -> int:
    """Few shots on many pairs are most informative per shot, but each circuit uses device time."""
    usage = usage_of(model, 256, _TIME_LIMITED_SHOTS, mitigation)
    # The shot budget, as a fraction of the shots that fit in the time limit.
    shot_fraction = 0.0
    if budget.device_seconds < math.inf:
        shot_fraction = budget.shots / usage.shots * usage.device_seconds / budget.device_seconds
    if shot_fraction >= 1:
        return _TIME_LIMITED_SHOTS
    min_shots = 4 if mitigation is None else 100
    # A wide circuit has less signal per shot, and takes longer to load and to simulate.
    width_factor = min(max(1 + (model.similarity.qubits - MAX_UNSCALED_QUBITS) / 4, 1), 10)
    shots = width_factor * math.sqrt(budget.shots) / 40
    return round(max(min_shots, shots, shot_fraction * _TIME_LIMITED_SHOTS))


def _create_budget(shots: int | None, device_seconds: float | None) -> Budget:
    return Budget(
        math.inf if shots is None else check_integer("budget", shots, 1, MAX_BUDGET),
        math.inf
        if device_seconds is None
        else check_positive_number("device_seconds", device_seconds),
    )


def _check_pairs_match_model(name: str, pairs: Pairs, model: Model) -> None:
    check_pairs(name, pairs)
    actual, expected = (pairs.xa.shape[1], pairs.xb.shape[1]), model.similarity.features
    if actual != expected:
        raise ValueError(
            f"{name} has {actual[0]} features on the left and {actual[1]} on the right, but model "
            f"takes {expected[0]} and {expected[1]}. Set each embedding's features to match."
        )
