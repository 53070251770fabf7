"""kind = "estimate": the error and the spread of an untrained model's estimates on random pairs."""

import warnings
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.mitigation.plan import MitigationFitWarning
from gqsim_cirq.estimation.shot_planning.shots import TARGET_SIGNAL_TO_NOISE
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.studies.identity import ESTIMATE_DEFAULTS, Purpose
from gqsim_cirq.studies.model_task import ModelTask
from gqsim_cirq.studies.task import Count, Measures, Scale, Shots, TaskContext


class EstimateTask(ModelTask):
    """Uses random weights, and features that are uniform on [0, 2π).

    With `separation`, each right row is its left row plus normal noise of that standard deviation.
    """

    defaults: ClassVar = ESTIMATE_DEFAULTS
    default_measures: ClassVar = ("error",)
    measure_labels: ClassVar = {
        "error": "RMS error",
        "bias": "mean error",
        "coverage": "coverage of 95% intervals",
        "warning_rate": "rate of fit warnings",
        "mean": "mean similarity",
        "spread": "spread between pairs",
        "noiseless_spread": "spread without noise",
        "shots_to_resolve": "shots per pair to resolve the spread",
    }

    pairs: Annotated[Count, pydantic.Field(ge=2)]
    separation: Scale | None = None
    shots: Shots

    @property
    def similarity(self) -> Similarity:
        return self.build_similarity(self.build_embedding())

    def check_feasibility(self) -> None:
        self.check_circuit(self.similarity, self.shots, is_remote=self.is_remote)

    def estimate_usage(self, context: TaskContext) -> Usage:
        return self.estimate_pair_usage(
            context, self.similarity, Purpose.ESTIMATE, self.shots, self.pairs
        )

    def run(self, context: TaskContext) -> Measures:
        similarity, rng = self.similarity, np.random.default_rng(context.seed)
        xa, xb = rng.uniform(0, 2 * np.pi, (2, self.pairs, similarity.features[0]))
        if self.separation is not None:
            xb = rng.normal(xa, self.separation)
        inputs = similarity.initial_weights(rng), xa, xb
        noiseless_executor = Executor(similarity, BatchSimulator(threads=context.thread_count))
        noiseless_values = noiseless_executor.estimate_pairs(*inputs).value
        with (
            self.open_executor(context, similarity, Purpose.ESTIMATE, self.shots) as executor,
            # The measure `warning_rate` reports these.
            warnings.catch_warnings(action="ignore", category=MitigationFitWarning),
        ):
            estimate = executor.estimate_pairs(*inputs)
        errors, (low, high) = estimate.value - noiseless_values, estimate.interval()
        is_covered = (low <= noiseless_values) & (noiseless_values <= high)
        has_warning = getattr(estimate, "fit_warning", None) is not None
        measures = {
            "error": np.sqrt(np.mean(errors**2)),
            "bias": np.mean(errors),
            "coverage": np.mean(is_covered) if estimate.total_shots else None,
            "warning_rate": float(has_warning) if self.mitigation_name else None,
        }
        if self.is_hardware:
            return measures
        simulator = self.create_simulator(context.thread_count)
        values = Executor(self.compile_model(similarity), simulator).estimate_pairs(*inputs).value
        variance = values.var(ddof=1)
        has_binary_shots = similarity.method in ("overlap", "swap", "bell")
        shot_variance = np.mean((1 - values) * (values - similarity.failure_score))
        return measures | {
            "mean": values.mean(),
            "spread": np.sqrt(variance),
            "noiseless_spread": noiseless_values.std(ddof=1),
            "shots_to_resolve": TARGET_SIGNAL_TO_NOISE**2 * shot_variance / variance
            if variance and has_binary_shots
            else None,
        }
