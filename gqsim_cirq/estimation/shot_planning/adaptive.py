"""Group-sequential estimates, which allocate shots to the pairs that need them.

An entry is analyzed only at shot counts that are fixed before its first shot, and the error
probability (alpha) is divided among those interim analyses. Its interval is therefore valid at any
stopping time.
"""

import math
from collections.abc import Callable

import cirq
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gqsim_cirq._utils import statistics
from gqsim_cirq._utils.argument_checks import check_2d_array, check_integer, check_real
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.estimate import MAX_SHOTS
from gqsim_cirq.estimation.results import CountedEstimate, LocalEstimate
from gqsim_cirq.estimation.shot_planning.shots import (
    compute_interval_width,
    validate_precision,
)
from gqsim_cirq.similarity import Model

_INITIAL_THRESHOLD_SHOTS = 16
# For a precision, a pilot run sizes the first analysis, so that one gets most of alpha.
_PRECISION_ALPHA_FRACTIONS = np.append(0.9, 0.1 * 0.5 ** np.arange(1, 41))


class AdaptiveEstimate(CountedEstimate):
    """Counts whose shot counts depend on the results. Early stopping biases `value` slightly.

    Attributes:
        settled: Whether each entry reached the requested precision or decision.
    """

    def __init__(
        self,
        successes: np.ndarray,
        shots: np.ndarray,
        failure_score: float,
        alpha_fractions: np.ndarray,
        pilot_shots: int = 0,
        local_scores: LocalEstimate | None = None,
    ) -> None:
        super().__init__(successes, shots, failure_score)
        # Binomial bounds hold for any score in [0, 1], but those of `local_scores` are tighter.
        self._fixed_sample = local_scores or CountedEstimate(successes, shots, failure_score)
        self._alpha_fractions, self._pilot_shots = alpha_fractions, pilot_shots
        self.settled = np.zeros(shots.shape, dtype=bool)

    @property
    def total_shots(self) -> int:
        return super().total_shots + self._pilot_shots

    @property
    def stderr(self) -> np.ndarray:
        return self._fixed_sample.stderr

    @property
    def variance(self) -> np.ndarray:
        return self._fixed_sample.variance

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Computes bounds whose coverage is at least `level` under any stopping rule."""
        alpha = 2 * statistics.compute_tail_probability(level)
        low, high = np.empty((2, *self.value.shape))
        for fraction in np.unique(self._alpha_fractions):
            mask = self._alpha_fractions == fraction
            bounds = self._fixed_sample.interval(1 - alpha * fraction)
            low[mask], high[mask] = (bound[mask] for bound in bounds)
        return low, high


class ShotCounter:
    """The cumulative successes and shots of each pair.

    `get_features` maps an array of pair indices to their left and right features.
    """

    def __init__(
        self,
        model: Model,
        weights: ArrayLike,
        get_features: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
        pair_count: int,
        adapter: SamplerAdapter,
    ) -> None:
        if model.similarity.measures_objects:
            raise ValueError(
                "Adaptive sampling allocates shots to pairs, but "
                f"method={model.similarity.method!r} measures each object alone. Use "
                "estimate_matrix, or method='swap'."
            )
        self.weights = check_2d_array(
            "weights", weights, model.num_weights, "weights in one flat array"
        )
        if len(self.weights) != 1:
            raise ValueError(
                f"weights has shape {self.weights.shape}, but must be one flat array for adaptive "
                "sampling."
            )
        self.model, self._get_features, self._adapter = model, get_features, adapter
        self.shots, self._squared_sums = np.zeros(pair_count, np.int64), np.zeros(pair_count)
        self.successes = np.zeros(
            pair_count, np.int64 if model.similarity.scorer.is_binary else float
        )

    def estimate_local_scores(self) -> LocalEstimate | None:
        """Returns the estimate of the method "local", or None if the scores are binary."""
        if (scorer := self.model.similarity.scorer).is_binary:
            return None
        return LocalEstimate(self.successes, self._squared_sums, self.shots, scorer.bit_count)

    def sample_shots(self, shots: np.ndarray) -> None:
        """Runs `shots[i]` more shots of pair i, with one sweep per distinct shot count."""
        for shot_count in np.unique(shots[shots > 0]):
            indices = np.flatnonzero(shots == shot_count)
            inputs = self.model.similarity.build_inputs(self.weights, *self._get_features(indices))
            counts = sampling.count_successes(self.model, inputs, self._adapter, int(shot_count))
            self.successes[indices] += counts.successes
            self.shots[indices] += counts.shots
            if isinstance(counts, LocalEstimate):
                self._squared_sums[indices] += counts.squared_sums


def estimate_adaptively(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
    precision: float | None = None,
    threshold: float | None = None,
    most_shots: int = 100_000,
    level: float = 0.95,
) -> AdaptiveEstimate:
    """Estimates each pair with only as many shots as a precision or a threshold decision needs.

    Args:
        model: As in `estimate`.
        weights: Shape (num_weights,).
        xa: As in `estimate`.
        xb: As in `estimate`.
        sampler: As in `estimate`.
        precision: Sample until the half-width of `interval(level)` is at most this value.
        threshold: Alternatively, sample until `interval(level)` excludes this value.
        most_shots: The maximum shots per pair. A pair that needs more has `settled` false.
        level: The confidence level.

    Returns:
        An `Estimate` with shape (pairs,), whose attribute `settled` marks the finished pairs.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: Not exactly one of `precision` and `threshold` is set, an argument is out of
            range, `model` has no circuit per pair, or `most_shots` for every pair would exceed the
            sampler's `max_shots`. The limit is checked before the first shot.
    """
    if (precision is None) == (threshold is None):
        raise ValueError(
            f"Pass either precision or threshold, not precision={precision!r} and "
            f"threshold={threshold!r}."
        )
    max_pair_shots = check_integer("most_shots", most_shots, 2, MAX_SHOTS)
    adapter, failure_score = sampling.adapt_sampler(model, sampler), model.similarity.failure_score
    if precision is not None:
        validate_precision(precision)
    if threshold is not None and not failure_score < check_real("threshold", threshold) < 1:
        raise ValueError(
            f"threshold must be strictly between {failure_score:g} and 1, not {threshold!r}."
        )
    statistics.compute_tail_probability(level)
    inputs = model.similarity.build_inputs(weights, xa, xb)
    pair_count = inputs.row_count
    left, right = (
        np.broadcast_to(check_2d_array("x", x, count, "features"), (pair_count, count))
        for x, count in zip((xa, xb), model.similarity.features, strict=True)
    )
    pilot, counter = (
        ShotCounter(model, weights, lambda rows: (left[rows], right[rows]), pair_count, adapter)
        for _ in range(2)
    )

    def is_settled(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if precision is None:
            return (low > threshold) | (high < threshold)
        return high - low <= 2 * precision

    adapter.identify_request(
        "estimate_adaptively", model, *inputs[:3], precision, threshold, max_pair_shots, level
    )
    max_usage = Usage(shots=pair_count * max_pair_shots)
    with adapter.reserve_usage(lambda: max_usage, is_upper_bound=True):
        if precision is None:
            doubling_count = math.ceil(math.log2(max_pair_shots / _INITIAL_THRESHOLD_SHOTS))
            interim_count = max(1, doubling_count + 1)
            initial_shots = np.full(pair_count, _INITIAL_THRESHOLD_SHOTS)
            alpha_fractions = np.full(interim_count, 1 / interim_count)
        else:
            max_width = 2 * precision / (1 - failure_score)
            initial_shots = _choose_initial_shots(pilot, max_width, max_pair_shots, level)
            alpha_fractions = _PRECISION_ALPHA_FRACTIONS
        remaining_shots = max_pair_shots - pilot.shots
        interim_indices, requested_shots = np.zeros((2, pair_count), dtype=np.int64)
        while True:
            scheduled_shots = initial_shots * 2.0**interim_indices
            target_shots = np.minimum(scheduled_shots, remaining_shots).astype(np.int64)
            counter.sample_shots(target_shots - requested_shots)
            requested_shots = target_shots
            result = AdaptiveEstimate(
                counter.successes,
                counter.shots,
                failure_score,
                alpha_fractions[interim_indices],
                int(pilot.shots.sum()),
                counter.estimate_local_scores(),
            )
            result.settled = is_settled(*result.interval(level))
            is_active = ~result.settled & (requested_shots < remaining_shots)
            if not is_active.any():
                return result
            interim_indices += is_active


def _choose_initial_shots(
    pilot: ShotCounter, max_width: float, max_pair_shots: int, level: float
) -> np.ndarray:
    """Sizes each pair's first analysis from a pilot run, whose shots the intervals exclude."""
    # A geometric grid has few distinct shot counts, and so needs few sampler calls.
    exponents = np.arange(0, math.log2(max_pair_shots) + 0.25, 0.25)
    candidates = np.unique(np.ceil(2**exponents)).astype(int)
    first_level = 1 - (1 - level) * _PRECISION_ALPHA_FRACTIONS[0]

    def find_shot_counts(probabilities: np.ndarray) -> np.ndarray:
        unique_probabilities, inverse = np.unique(probabilities, return_inverse=True)
        grid = np.broadcast_arrays(unique_probabilities[:, np.newaxis], candidates)
        indices = (compute_interval_width(grid[0], grid[1], first_level) > max_width).sum(axis=1)
        return candidates[np.minimum(indices, len(candidates) - 1)][inverse]

    # The exponent 2/3 balances the pilot's cost against the margin that its error requires.
    worst_case_shots = int(find_shot_counts(np.array([0.5]))[0])
    pilot_shots = min(math.ceil(worst_case_shots ** (2 / 3)), max_pair_shots // 2)
    pilot.sample_shots(np.full(len(pilot.shots), pilot_shots))
    if (local_scores := pilot.estimate_local_scores()) is not None:
        # The normal approximation at an upper bound on the variance, plus the shots that the
        # interval needs if all scores are equal.
        tail = statistics.compute_tail_probability(first_level)
        variances = local_scores.stderr**2 * pilot_shots * (1 + math.sqrt(8 / pilot_shots))
        shots = (2 * special.ndtri(tail) / max_width) ** 2 * variances - math.log(tail) / max_width
        return candidates[np.minimum(np.searchsorted(candidates, shots), len(candidates) - 1)]
    low, high = statistics.compute_binomial_interval(pilot.successes, pilot.shots, 0.95)
    return find_shot_counts(np.clip(0.5, low, high))
