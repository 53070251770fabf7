"""The methods "readout" and "zne": readout correction at one fold factor, or at three."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.estimation import echo
from gqsim_cirq.estimation.mitigation import extrapolation, readout
from gqsim_cirq.estimation.mitigation.fitting import Correction
from gqsim_cirq.estimation.mitigation.mean_scores import (
    MeanScores,
    divide_shots,
    estimate_mean_score_usage,
    list_copies,
    measure_totals,
)
from gqsim_cirq.estimation.mitigation.plan import (
    MAX_CALIBRATED_PAIRS,
    MethodPlan,
    assemble_estimate,
)
from gqsim_cirq.estimation.results import MitigatedEstimate, NoiseFloorError
from gqsim_cirq.estimation.sampling import get_result_shape
from gqsim_cirq.similarity import Model

_MIN_ECHO_SIGNAL = 0.15


class FoldingPlan(MethodPlan):
    """Corrects the readout at each fold factor, and extrapolates if there are several.

    Args:
        model: The model to calibrate. It must be compiled if there are several fold factors.
        folds: For each fold factor, the equivalent circuits to average over.
        pair_count: The number of pairs.
        shots: Shots per pair and fold factor, or None for exact values.
    """

    def __init__(
        self, model: Model, folds: Sequence[Sequence[Model]], pair_count: int, shots: int | None
    ) -> None:
        self._model, self._folds, self._pair_count = model, folds, pair_count
        self._copies = list_copies(model)[:pair_count]
        self._echo_copies = cast(
            Sequence[CompiledSimilarity], self._copies if len(folds) > 1 else ()
        )
        # In these shot counts, 0 means exact values.
        self._shots = shots or 0
        point_count = min(model.count_sweep_points(pair_count), MAX_CALIBRATED_PAIRS)
        self._readout_shots = divide_shots(self._shots * point_count, 4)
        self._echo_shots = divide_shots(
            self._readout_shots, echo.ECHO_INPUT_COUNT * len(self._copies)
        )

    def estimate_usage(self, limits: JobLimits | None) -> Usage:
        usage = readout.estimate_calibration_usage(self._model, self._readout_shots, limits)
        for frames in self._folds:
            usage += estimate_mean_score_usage(frames, self._pair_count, self._shots, limits)
        for copy in self._echo_copies:
            usage += echo.Echo.from_inverse(copy).estimate_usage(self._echo_shots, limits)
        return usage

    def execute(
        self, inputs: ProgramInputs, adapter: SamplerAdapter, *, is_matrix: bool
    ) -> MitigatedEstimate:
        scorer, copy_count = self._model.similarity.scorer, self._model.copy_count
        rates, stderrs, total_shots = readout.measure_readout_rates(
            self._model, adapter, self._readout_shots or None
        )
        score_sets = [
            readout.build_corrected_scores(scorer.observable, *arrays)
            for arrays in zip(*(np.hsplit(a, copy_count) for a in (rates, stderrs)), strict=True)
        ]
        echoes = [self._measure_echo(copy, adapter) for copy in self._echo_copies]
        total_shots += sum(shots for _, shots in echoes)
        bounds = np.resize([scores.bounds for scores in score_sets], (self._pair_count, 2))
        fold_scores = [
            MeanScores.from_totals(
                measure_totals(
                    frames, inputs, adapter, self._shots or None, score_sets, is_matrix=is_matrix
                ),
                scorer,
                not self._shots,
                bounds,
            )
            for frames in self._folds
        ]
        means, variances, fold_shots = map(np.array, zip(*fold_scores, strict=True))
        corrections = []
        for index in range(len(self._copies)):
            pairs = slice(index, None, copy_count)
            echo_probability = echoes[index][0] if echoes else None
            correction = self._combine_folds(means[:, pairs], variances[:, pairs], echo_probability)
            if echoes:
                margin = extrapolation.bound_unamplified_variance(max(1 - rates[1].mean(), 0.0))
                margin += correction.systematic_variance
                correction = correction._replace(systematic_variance=margin)
            if adapter.is_dry_run:
                correction = correction._replace(fit_warning=None)
            corrections.append((pairs, correction))
        shots, shape = fold_shots.sum(axis=0), get_result_shape(inputs, is_matrix)
        total_shots += int(shots[::copy_count].sum())
        return assemble_estimate(corrections, means[0, :, 1], shots, shape, total_shots)

    def _combine_folds(
        self, means: np.ndarray, fold_variances: np.ndarray, echo_probability: float | None
    ) -> Correction:
        """Corrects one copy's pairs. `means` has the shape (folds, pairs, scores)."""
        weights = np.ones(1) if echo_probability is None else extrapolation.RICHARDSON_WEIGHTS
        combined_means, fold_values = np.tensordot(weights, means, 1), means[:, :, 0]
        values = combined_means[:, 0]
        # The scores from index 2 on propagate the standard errors of the readout calibration.
        calibration_variances = ((combined_means[:, 2:] - values[:, np.newaxis]) ** 2).sum(axis=1)
        variances = weights**2 @ fold_variances + calibration_variances
        squared_correction = float(np.mean((fold_values[0] - means[0, :, 1]) ** 2))
        systematic_variance = readout.PREPARATION_ERROR_FRACTION**2 * squared_correction
        if echo_probability is None:
            return Correction(values, variances, systematic_variance, None)
        variances += extrapolation.estimate_truncation_variance(fold_values, fold_variances)
        # A twirl draws new frames for each fold, and only CZ is its own inverse.
        is_plain_cz = len(self._folds[0]) == 1 and self._echo_copies[0].device.gate == "cz"
        mixed_state_score = extrapolation.compute_mixed_state_score(self._model.similarity.scorer)
        systematic_variance += extrapolation.estimate_systematic_variance(
            fold_values,
            fold_variances,
            echo_probability=echo_probability,
            mixed_state_score=mixed_state_score,
            repeats_coherent_errors=is_plain_cz,
        )
        warning = extrapolation.diagnose_decay(fold_values, fold_variances, mixed_state_score)
        return Correction(values, variances, systematic_variance, warning)

    def _measure_echo(self, copy: CompiledSimilarity, adapter: SamplerAdapter) -> tuple[float, int]:
        """Measures the echo, and raises NoiseFloorError if it is too weak to extrapolate from."""
        probability, shots = echo.Echo.from_inverse(copy).measure_probability(
            adapter, self._echo_shots or None
        )
        min_probability = _MIN_ECHO_SIGNAL + 0.5 ** len(copy.placement.qubits)
        if probability < min_probability and not adapter.is_dry_run:
            raise NoiseFloorError(
                f"The signal is at the noise floor: the echo probability is {probability:.3f}, but "
                f"extrapolation needs at least {min_probability:.3f}. Use mitigation='rescale', "
                "or a smaller circuit."
            )
        return probability, shots
