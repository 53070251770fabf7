"""Hypothesis tests on histograms. The last axis of every array indexes the bins."""

from typing import NamedTuple

import numpy as np
from scipy import interpolate, optimize, stats

_MIN_EXPECTED_COUNT = 5
# Without a lower bound, one shot with probability 0 would dominate a likelihood.
_MIN_PROBABILITY = 1e-6
# The Fisher information diverges at scale 0, where a few shots would appear to be precise.
_MIN_INFORMATION_SCALE = 0.5


class ChiSquare(NamedTuple):
    statistic: float
    degrees_of_freedom: int

    @property
    def p(self) -> float:
        """The p-value."""
        if not self.degrees_of_freedom:
            return 1.0
        return float(stats.chi2.sf(self.statistic, self.degrees_of_freedom))


class ScaleFit(NamedTuple):
    """The maximum-likelihood noise scale.

    Attributes:
        value: The estimate.
        stderr: Its standard error, from the Fisher information.
        p: The p-value of the likelihood-ratio test for a scale of 1.
        max_scale: The upper bound of the search.
    """

    value: float
    stderr: float
    p: float
    max_scale: float


def compute_goodness_of_fit(counts: np.ndarray, probabilities: np.ndarray) -> ChiSquare:
    """Runs Pearson's test over all rows, after pooling each row's rare outcomes into one bin."""
    order = np.argsort(probabilities, axis=1)
    observed = np.take_along_axis(counts, order, 1)
    expected = np.take_along_axis(probabilities, order, 1) * counts.sum(axis=1, keepdims=True)
    preceding_total = np.cumsum(expected, axis=1) - expected
    is_rare = (expected < _MIN_EXPECTED_COUNT) | (preceding_total < _MIN_EXPECTED_COUNT)
    pooled_observed = (observed * is_rare).sum(axis=1)
    pooled_expected = (expected * is_rare).sum(axis=1)
    statistic = ((observed - expected)[~is_rare] ** 2 / expected[~is_rare]).sum()
    statistic += ((pooled_observed - pooled_expected) ** 2 / pooled_expected).sum()
    return ChiSquare(statistic, int((~is_rare).sum()))


def compute_log_likelihood(counts: np.ndarray, probabilities: np.ndarray) -> float:
    return float((counts * _compute_clipped_log(probabilities)).sum())


def fit_noise_scale(counts: np.ndarray, scales: np.ndarray, probabilities: np.ndarray) -> ScaleFit:
    """Maximizes the likelihood along a cubic spline through the `probabilities` at `scales`."""
    spline = interpolate.CubicSpline(scales, probabilities)
    best_index = int(np.argmax([compute_log_likelihood(counts, table) for table in probabilities]))
    optimum = optimize.minimize_scalar(
        lambda scale: -compute_log_likelihood(counts, spline(scale)),
        bounds=(scales[max(best_index - 1, 0)], scales[min(best_index + 1, len(scales) - 1)]),
        method="bounded",
        options={"xatol": 1e-4},
    )
    scale = max(optimum.x, _MIN_INFORMATION_SCALE)
    information = spline(scale, 1) ** 2 / np.maximum(spline(scale), _MIN_PROBABILITY)
    stderr = float(counts.sum(axis=1) @ information.sum(axis=1)) ** -0.5
    log_ratio = max(-optimum.fun - compute_log_likelihood(counts, spline(1.0)), 0.0)
    return ScaleFit(float(optimum.x), stderr, ChiSquare(2 * log_ratio, 1).p, float(scales[-1]))


def compute_homogeneity(counts: np.ndarray, scores: np.ndarray) -> ChiSquare:
    """Tests for equal mean scores in all rounds. `counts` is (rounds, circuits, bins)."""
    # With integer scores, a variance of 1 marks where the normal approximation starts to hold.
    ranks = np.unique(scores.round(12), return_inverse=True)[1]
    frequencies, shots = counts.sum(axis=0) / counts.sum(axis=(0, 2))[:, None], counts.sum(axis=2)
    means = frequencies @ ranks
    variance = shots * (frequencies @ ranks**2 - means**2)
    is_testable = variance.min(axis=0) >= 1
    terms = (counts @ ranks - shots * means)[:, is_testable] ** 2 / variance[:, is_testable]
    return ChiSquare(terms.sum(), (len(counts) - 1) * int(is_testable.sum()))


def compute_marginal_p_values(counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Tests each bit alone, because bits are correlated. The arrays are (circuits, bits, 2).

    Each p-value combines Pearson's test with a score test for additional bit flips.
    """
    shots, one_probabilities = counts.sum(axis=2), probabilities[..., 1]
    variances = shots * probabilities.prod(axis=2)
    # The lower bound keeps a few rare events from dominating the normal approximation.
    weights = shots * (1 - 2 * one_probabilities) / np.maximum(variances, _MIN_EXPECTED_COUNT)
    scores = (weights * (counts[..., 1] - shots * one_probabilities)).sum(axis=0)
    score_variances = (weights**2 * np.maximum(variances, 1)).sum(axis=0) + 1e-12
    fits = map(
        compute_goodness_of_fit, counts.swapaxes(0, 1), probabilities.swapaxes(0, 1), strict=True
    )
    p_values = np.minimum(stats.chi2.sf(scores**2 / score_variances, 1), [fit.p for fit in fits])
    return np.minimum(2 * p_values, 1.0)


def compute_directional_homogeneity(
    counts: np.ndarray, probabilities: np.ndarray, alternative_probabilities: np.ndarray
) -> ChiSquare:
    """Runs a score test for change between rounds toward `alternative_probabilities`.

    It has more power than `compute_homogeneity` against that alternative. It uses the empirical
    means and variances, so its level holds even if `probabilities` is wrong.
    """
    scores = _compute_clipped_log(alternative_probabilities) - _compute_clipped_log(probabilities)
    frequencies = counts.sum(axis=0) / counts.sum(axis=(0, 2))[:, np.newaxis]
    centered_scores = scores - (frequencies * scores).sum(axis=1, keepdims=True)
    variance = counts.sum(axis=2) @ (frequencies * centered_scores**2).sum(axis=1)
    if variance.min() < 1e-9:
        return ChiSquare(0.0, 0)
    round_scores = (counts * centered_scores).sum(axis=(1, 2))
    return ChiSquare((round_scores**2 / variance).sum(), len(counts) - 1)


def reverse_bit_order(counts: np.ndarray) -> np.ndarray:
    """Returns the histograms of the reversed bitstrings."""
    bit_count = counts.shape[-1].bit_length() - 1
    return counts[..., np.arange(2**bit_count).reshape((2,) * bit_count).T.ravel()]


def _compute_clipped_log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _MIN_PROBABILITY))
