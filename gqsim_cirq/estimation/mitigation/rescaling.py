"""The method "rescale": measures the references first, and then the pairs."""

from collections.abc import Sequence

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.mitigation.fitting import ReferenceCurve, ReferenceLine
from gqsim_cirq.estimation.mitigation.mean_scores import (
    MeanScores,
    divide_shots,
    estimate_mean_score_usage,
    measure_totals,
)
from gqsim_cirq.estimation.mitigation.plan import (
    MAX_CALIBRATED_PAIRS,
    MethodPlan,
    assemble_estimate,
)
from gqsim_cirq.estimation.mitigation.references import REFERENCE_COUNT, build_references
from gqsim_cirq.estimation.results import MitigatedEstimate
from gqsim_cirq.estimation.sampling import get_result_shape
from gqsim_cirq.similarity import Model


class RescalingPlan(MethodPlan):
    """Fits a line per copy of the circuit. `frames` are the equivalent circuits to average over."""

    def __init__(self, frames: Sequence[Model], pair_count: int, shots: int | None) -> None:
        self._frames, self._pair_count, self._shots = frames, pair_count, shots or 0
        point_count = min(frames[0].count_sweep_points(pair_count), MAX_CALIBRATED_PAIRS)
        self._reference_shots = divide_shots(2 * self._shots * point_count, REFERENCE_COUNT)

    def estimate_usage(self, limits: JobLimits | None) -> Usage:
        frames, row_count = self._frames, REFERENCE_COUNT * self._frames[0].copy_count
        usage = estimate_mean_score_usage(frames, self._pair_count, self._shots, limits)
        return usage + estimate_mean_score_usage(frames, row_count, self._reference_shots, limits)

    def execute(
        self, inputs: ProgramInputs, adapter: SamplerAdapter, *, is_matrix: bool
    ) -> MitigatedEstimate:
        similarity, copy_count = self._frames[0].similarity, self._frames[0].copy_count

        def measure_scores(rows: ProgramInputs, shots: int, is_matrix: bool) -> MeanScores:
            totals = measure_totals(self._frames, rows, adapter, shots or None, is_matrix=is_matrix)
            return MeanScores.from_totals(totals, similarity.scorer, not shots)

        reference_inputs, ideal_values = build_references(similarity, inputs)
        rows = reference_inputs.select_rows(np.arange(REFERENCE_COUNT).repeat(copy_count))
        references = measure_scores(rows, self._reference_shots, False)
        fit_type = ReferenceCurve if similarity.max_bit_flips else ReferenceLine
        copies = [slice(k, None, copy_count) for k in range(min(copy_count, self._pair_count))]
        fits = [
            fit_type(
                ideal_values,
                references.value[copy],
                references.variance[copy],
                is_dry_run=adapter.is_dry_run,
            )
            for copy in copies
        ]
        pairs = measure_scores(inputs, self._shots, is_matrix)
        corrections = [
            (copy, fit.correct_values(pairs.value[copy], pairs.variance[copy]))
            for copy, fit in zip(copies, fits, strict=True)
        ]
        total_shots = int(pairs.shots[copies[0]].sum() + references.shots[copies[0]].sum())
        shape = get_result_shape(inputs, is_matrix)
        return assemble_estimate(corrections, pairs.value, pairs.shots, shape, total_shots)
