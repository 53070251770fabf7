"""The shot count for a target precision, and the comparison of signal with shot noise."""

import bisect
import dataclasses
import math
from typing import get_args

import numpy as np
from scipy import special

from gqsim_cirq._utils import statistics
from gqsim_cirq._utils.argument_checks import check_choice, check_real
from gqsim_cirq.estimation.gram import GramEstimate
from gqsim_cirq.estimation.nystrom import NystromEstimate
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.tomography.comparison import ObjectEstimate, ProjectedEstimate
from gqsim_cirq.similarity import FAILURE_SCORES, OBJECT_METHODS, Method

MIN_PRECISION = 1e-5
# Pairs count as resolved when the std of their values is this multiple of the shot noise.
TARGET_SIGNAL_TO_NOISE = 3.0
_SIGNIFICANCE_LEVEL = 0.01


def shots_needed(
    precision: float, *, value: float | None = None, method: Method = "overlap", level: float = 0.95
) -> int:
    """Computes the minimum shots per pair for an interval with half-width at most `precision`.

    Args:
        precision: The target half-width of `Estimate.interval(level)`, from 1e-5 to below 1.
        value: The expected similarity. Defaults to the worst case: 0.5 for "overlap", and 0 for
            "swap" and "bell".
        method: The model's method. A shot of "swap" or "bell" scores ±1, so its variance is larger.
            For "local" the result is an upper bound, which is reached if all bits of a shot agree.
            It does not depend on `max_bit_flips`.
        level: The confidence level.

    Returns:
        The number of shots per pair.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An argument is out of range, or `method` is unknown or has no circuit per pair.
    """
    if method in OBJECT_METHODS:
        raise ValueError(
            f"The error of method={method!r} depends on both states, not only on their similarity. "
            "Use gq.planning.plan_matrix with rms_error."
        )
    check_choice("method", method, get_args(Method))
    failure_score, probability = FAILURE_SCORES[method], 0.5
    if value is not None:
        if not failure_score <= check_real("value", value) <= 1:
            raise ValueError(
                f"value must be from {failure_score:g} to 1 for method={method!r}, not {value!r}."
            )
        probability = (value - failure_score) / (1 - failure_score)
    max_width = 2 * validate_precision(precision) / (1 - failure_score)

    def is_sufficient(shots: int) -> bool:
        width = compute_interval_width(np.array(probability), np.array(shots), level)
        return bool(width <= max_width)

    return bisect.bisect_left(range(1, 2**40), True, key=is_sufficient) + 1


def validate_precision(precision: float) -> float:
    if not MIN_PRECISION <= check_real("precision", precision) < 1:
        raise ValueError(
            f"precision must be a half-width from {MIN_PRECISION:g} to below 1, such as 0.01, not "
            f"{precision!r}."
        )
    return precision


def compute_interval_width(probability: np.ndarray, shots: np.ndarray, level: float) -> np.ndarray:
    """Computes the width of the binomial interval if the success fraction equals `probability`."""
    low, high = statistics.compute_binomial_interval(probability * shots, shots, level)
    return high - low


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """The variation between an estimate's entries, relative to shot noise. `str` summarizes it.

    Attributes:
        spread: The standard deviation of the true values, after subtracting the shot variance.
        shot_noise: The root mean square of the entries' standard errors.
        detected: Whether a chi-squared test at the 1% level rejects that all values are equal.
        shots_needed: The shots per pair at which `shot_noise` would be a third of `spread`. It is a
            lower bound if `detected` is false.
        unit: "pair", or "circuit" for a method that measures each object alone, where
            `shots_needed` is per circuit.
    """

    spread: float
    shot_noise: float
    detected: bool
    shots_needed: int
    unit: str = "pair"

    @property
    def drowned(self) -> bool:
        """Whether `spread` is below the shot noise, so predictions barely depend on the input."""
        return not self.detected or self.spread < self.shot_noise

    def __str__(self) -> str:
        noise = f"shot noise ({self.shot_noise:.2g})"
        shots = f"{self.shots_needed:,} shots per {self.unit}"
        remedy = (
            "or increase the signal with fewer measured qubits (m), fewer layers or less noise."
        )
        if not self.detected:
            return f"The pairs differ by no more than {noise}. Use at least {shots}, {remedy}"
        signal = f"The standard deviation between pairs ({self.spread:.2g})"
        if self.drowned:
            return f"{signal} is below {noise}. Use about {shots}, {remedy}"
        return (
            f"{signal} is {self.spread / self.shot_noise:.1f} times {noise}. With about {shots} "
            f"the ratio is {TARGET_SIGNAL_TO_NOISE:g}."
        )


def diagnose(estimate: Estimate) -> Diagnosis:
    """Compares the variation between an estimate's entries with their shot noise.

    Args:
        estimate: The result of `estimate` or `estimate_matrix` with shots, not its `value`. Of a
            Gram matrix, only the measured entries above the diagonal count.

    Returns:
        The comparison, with the shot count that would resolve the variation.

    Raises:
        TypeError: `estimate` is not an `Estimate`.
        ValueError: `estimate` has fewer than 2 entries, or an entry has fewer than 2 shots.
    """
    if not isinstance(estimate, Estimate):
        raise TypeError(
            f"estimate must be a gq.Estimate, not {type(estimate).__name__}, because the shot "
            "counts are needed. Pass the result of gq.estimate or gq.estimate_matrix with "
            "shots=..., not its .value."
        )
    estimate, is_selected = _select_distinct_entries(estimate)
    values, shots = estimate.value[is_selected], estimate.shots[is_selected]
    if len(values) < 2 or shots.min() < 2:
        raise ValueError(
            "estimate must have at least 2 entries with 2 or more shots each, but has "
            f"{len(values)} entries and a minimum of {min(shots, default=0)} shots."
        )
    shot_variance = float(np.mean(estimate.variance[is_selected]))
    total_variance, degrees_of_freedom = float(values.var(ddof=1)), len(values) - 1
    source, unit = estimate.measured if isinstance(estimate, GramEstimate) else estimate, "pair"
    if isinstance(source, ObjectEstimate | ProjectedEstimate):
        # Entries that share an object are correlated, so count the objects of the smaller side.
        degrees_of_freedom = max(min(len(source.left), len(source.right)) - 1, 1)
        shots, unit = source.left.shots / len(source.left.kernel.bases), "circuit"
    critical_value = special.chdtri(degrees_of_freedom, _SIGNIFICANCE_LEVEL)
    critical_variance = shot_variance * critical_value / degrees_of_freedom
    signal_std = math.sqrt(max(total_variance - shot_variance, 0.0))
    is_detected = bool(total_variance > critical_variance)
    if shot_variance <= 0:
        # Each entry has only successes or only failures, so use the smoothed standard errors.
        shot_variance = float(np.mean(estimate.stderr[is_selected] ** 2))
        critical_variance = 2 * shot_variance
    signal_variance = signal_std**2 if is_detected else critical_variance - shot_variance
    required_shots = math.ceil(
        shots.mean() * TARGET_SIGNAL_TO_NOISE**2 * shot_variance / signal_variance
    )
    return Diagnosis(signal_std, math.sqrt(shot_variance), is_detected, required_shots, unit)


def _select_distinct_entries(estimate: Estimate) -> tuple[Estimate, np.ndarray]:
    """Returns the measured estimate, and a mask without its diagonal and its mirrored entries."""
    if isinstance(estimate, NystromEstimate):
        is_selected = np.ones(estimate.columns.value.shape, bool)
        is_selected[estimate.landmarks] = ~np.tri(len(estimate.landmarks), dtype=bool)
        return estimate.columns, is_selected
    if isinstance(estimate, GramEstimate):
        return estimate, ~np.tri(len(estimate.value), dtype=bool)
    return estimate, np.ones(estimate.value.shape, bool)
