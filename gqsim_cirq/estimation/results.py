"""Estimates and their uncertainty."""

import html

import numpy as np
from numpy.typing import DTypeLike
from scipy import special

from gqsim_cirq._utils import statistics
from gqsim_cirq.similarity import ShotScorer

_COLUMN_NAMES = ("stderr", "95% low", "95% high")


class NoiseFloorError(ValueError):
    """The signal that remains under noise is too small for mitigation to recover."""


class Estimate:
    """Values with their uncertainty. This base class holds exact values, which have none.

    Attributes:
        value: Shape (pairs,), or (rows, columns) for a matrix. It is never clipped, because that
            would bias it. All other arrays have the same shape.
        fit_warning: None, or the evidence that the noise does not follow the mitigation's model.
    """

    fit_warning: str | None = None

    def __init__(
        self, value: np.ndarray, shots: np.ndarray | None = None, total_shots: int | None = None
    ) -> None:
        self.value, self._shots, self._total_shots = value, shots, total_shots

    @property
    def shots(self) -> np.ndarray:
        """The number of shots received for each entry."""
        return np.zeros(self.value.shape, dtype=np.int64) if self._shots is None else self._shots

    @property
    def total_shots(self) -> int:
        """The shots of the call: above `shots.sum()` with mitigation, below it with tiling."""
        return int(self.shots.sum()) if self._total_shots is None else self._total_shots

    @property
    def stderr(self) -> np.ndarray:
        """The standard error of each entry, with a margin that keeps it conservative."""
        return np.zeros(self.value.shape)

    @property
    def variance(self) -> np.ndarray:
        """The variance of each entry, without the margin in `stderr`. For counts it is unbiased."""
        return self.stderr**2

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Computes a two-sided confidence interval for each entry.

        Args:
            level: The confidence level.

        Returns:
            The lower bounds and the upper bounds.

        Raises:
            ValueError: `level` is not strictly between 0 and 1.
        """
        statistics.compute_tail_probability(level)
        return self.value, self.value

    @property
    def _is_exact(self) -> bool:
        # A call that only compares earlier measurements takes no shots, but its entries have some.
        return not (self.total_shots or self.shots.any())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype, copy=copy)

    def _repr_html_(self) -> str:
        """Renders a table for notebooks. Pandas truncates a large one."""
        import pandas as pd

        if self.value.ndim == 2:
            table = pd.DataFrame(self.value)
        else:
            table = pd.DataFrame({"value": self.value.ravel()})
        stderr, caption = self.stderr, f"{type(self).__name__}, shape {self.value.shape}"
        caption += ", exact" if self._is_exact else f", {self.total_shots:,} shots"
        if stderr.any() and self.value.ndim == 2:
            caption += f", standard errors {stderr.min():.2g} to {stderr.max():.2g}"
        elif stderr.any():
            for name, array in zip(_COLUMN_NAMES, (stderr, *self.interval()), strict=True):
                table[name] = array.ravel()
        paragraphs = [f"<p>{html.escape(text)}</p>" for text in (caption, self.fit_warning) if text]
        return "".join(paragraphs) + table.to_html(
            max_rows=12, max_cols=12, float_format="{:.4f}".format, notebook=True
        )

    def __repr__(self) -> str:
        value = _format_array(self.value)
        if self._is_exact:
            return f"Estimate({value}, exact)"
        return f"Estimate({value} ± {_format_array(self.stderr)}, {self.total_shots:,} shots)"


class NormalEstimate(Estimate):
    """An estimate whose errors are approximately normal. A subclass defines `stderr`."""

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        half_width = -special.ndtri(statistics.compute_tail_probability(level)) * self.stderr
        return self.value - half_width, self.value + half_width


class CountedEstimate(Estimate):
    """The mean of shots that score 1 on success and `failure_score` otherwise.

    Attributes:
        successes: The number of shots with at most `max_bit_flips` bits 1 for "overlap", with the
            ancilla 0 for "swap", and with an even number of qubit pairs that read 11 for "bell".
    """

    def __init__(
        self,
        successes: np.ndarray,
        shots: np.ndarray,
        failure_score: float,
        total_shots: int | None = None,
    ) -> None:
        self.successes, self.failure_score = successes, failure_score
        super().__init__(self._convert_to_score(successes / shots), shots, total_shots)

    @property
    def stderr(self) -> np.ndarray:
        probability_stderr = statistics.compute_binomial_stderr(self.successes, self.shots)
        return (1 - self.failure_score) * probability_stderr

    @property
    def variance(self) -> np.ndarray:
        return (1 - self.value) * (self.value - self.failure_score) / np.maximum(self.shots - 1, 1)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Computes Clopper-Pearson bounds, which are valid at any shot count and any value."""
        low, high = statistics.compute_binomial_interval(self.successes, self.shots, level)
        return self._convert_to_score(low), self._convert_to_score(high)

    def _convert_to_score(self, probability: np.ndarray) -> np.ndarray:
        if not self.failure_score:
            return probability
        return self.failure_score + (1 - self.failure_score) * probability


class LocalEstimate(CountedEstimate):
    """The mean of shots that score the fraction of their `bit_count` bits that read 0.

    Attributes:
        successes: The sum of the shots' scores, which need not be an integer.
        squared_sums: The sum of the squares of the shots' scores.
    """

    def __init__(
        self,
        successes: np.ndarray,
        squared_sums: np.ndarray,
        shots: np.ndarray,
        bit_count: int,
        total_shots: int | None = None,
    ) -> None:
        super().__init__(successes, shots, 0.0, total_shots)
        self.squared_sums, self._bit_count = squared_sums, bit_count
        self._squared_deviations = np.maximum(squared_sums - successes * self.value, 0.0)

    @property
    def stderr(self) -> np.ndarray:
        # The pseudo-count is half a shot that differs from the mean by one bit.
        squared_deviations = self._squared_deviations + 0.5 / self._bit_count**2
        return np.sqrt(squared_deviations / np.maximum(self.shots - 1, 1) / self.shots)

    @property
    def variance(self) -> np.ndarray:
        return self._squared_deviations / np.maximum(self.shots - 1, 1) / self.shots

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Computes bounds that assume only that scores are in [0, 1].

        If every score is 0 or 1, they are the Clopper-Pearson bounds.
        """
        tail = statistics.compute_tail_probability(level)
        low = self._compute_lower_bound(self.value, tail)
        return low, 1 - self._compute_lower_bound(1 - self.value, tail)

    def _compute_lower_bound(self, mean: np.ndarray, tail: float) -> np.ndarray:
        # The scores and one additional score of 0 get uniform Dirichlet weights. The bound is a
        # quantile of the beta distribution with the mean and variance of their weighted sum.
        shots, is_positive = self.shots, mean > 0
        mean = np.where(is_positive, mean, 1.0)
        center = mean * shots / (shots + 1)
        variance = (self._squared_deviations + mean * center) / (shots + 1) / (shots + 2)
        size = center * (1 - center) / variance - 1
        return is_positive * special.betaincinv(center * size, (1 - center) * size, tail)


def estimate_from_sums(
    scorer: ShotScorer, sums: np.ndarray, total_shots: int | None = None
) -> CountedEstimate:
    """Builds an estimate from the results of `sum_scores`, which are on the last axis of `sums`."""
    successes, squared_sums, shots = np.moveaxis(sums, -1, 0)
    shots = shots.astype(np.int64)
    if scorer.is_binary:
        return CountedEstimate(successes.astype(np.int64), shots, scorer.failure_score, total_shots)
    return LocalEstimate(successes, squared_sums, shots, scorer.bit_count, total_shots)


def sum_scores(
    scorer: ShotScorer, bits: np.ndarray, multiplicities: np.ndarray | None = None
) -> tuple[float, float, float]:
    """Returns the sum of the scores scaled to [0, 1], the sum of their squares, and the shots.

    `bits` has one row per bitstring, which occurred once or `multiplicities` times.
    """
    scores = scorer.is_success(bits) if scorer.is_binary else scorer.score_bits(bits)
    if multiplicities is None:
        return scores.sum(), (scores * scores).sum(), len(bits)
    return multiplicities @ scores, multiplicities @ (scores * scores), multiplicities.sum()


class MitigatedEstimate(NormalEstimate):
    """Mitigated values with normal intervals. `total_shots` includes the calibration circuits.

    `stderr` and `interval` include a conservative estimate of the method's systematic error.

    Attributes:
        raw: The values before mitigation.
        fit_warning: None, or the evidence that the noise does not follow the method's model. The
            values may then be no better than `raw`, and the intervals may be too narrow.
    """

    def __init__(
        self,
        value: np.ndarray,
        variance: np.ndarray,
        systematic_variance: np.ndarray | float,
        raw: np.ndarray,
        shots: np.ndarray,
        total_shots: int,
        fit_warning: str | None = None,
    ) -> None:
        super().__init__(value, shots, total_shots)
        self.fit_warning = fit_warning
        self._variance, self._systematic_variance, self.raw = variance, systematic_variance, raw

    @property
    def stderr(self) -> np.ndarray:
        return np.sqrt(self._variance + self._systematic_variance)

    @property
    def variance(self) -> np.ndarray:
        # Training subtracts this from squared errors, so a conservative margin would bias the loss.
        return self._variance


def _format_array(array: np.ndarray) -> str:
    return np.array2string(array, precision=4, threshold=12, suppress_small=True)
