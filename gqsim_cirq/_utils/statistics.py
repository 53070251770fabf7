"""Standard errors and confidence intervals of binomial proportions."""

import numbers

import numpy as np
from scipy import special


def compute_tail_probability(level: float) -> float:
    """Returns the probability in each tail of a two-sided interval with confidence `level`."""
    if not isinstance(level, numbers.Real):
        raise TypeError(f"level must be a real number, such as 0.95, not {level!r}.")
    if not 0 < level < 1:
        raise ValueError(f"level must be strictly between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - level) / 2


def compute_binomial_stderr(successes: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """Computes the standard error with Jeffreys pseudo-counts, so that it is always positive."""
    smoothed_probability = (successes + 0.5) / (shots + 1)
    return np.sqrt(smoothed_probability * (1 - smoothed_probability) / shots)


def compute_binomial_interval(
    successes: np.ndarray, shots: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Computes Clopper-Pearson bounds, whose coverage is at least `level` at any probability."""
    tail = compute_tail_probability(level)
    # The inverse beta function is slow, and a large matrix has few distinct counts.
    unique_counts, inverse = np.unique(successes + 1j * (shots - successes), return_inverse=True)
    success_counts, failure_counts = unique_counts.real, unique_counts.imag
    low = special.betaincinv(np.maximum(success_counts, 1), failure_counts + 1, tail)
    high = special.betaincinv(success_counts + 1, np.maximum(failure_counts, 1), 1 - tail)
    low, high = np.where(success_counts > 0, low, 0.0), np.where(failure_counts > 0, high, 1.0)
    return low[inverse].reshape(successes.shape), high[inverse].reshape(successes.shape)


def compute_accuracy_interval(
    accuracy: float, sample_count: float, level: float = 0.95
) -> tuple[float, float]:
    """Computes the Clopper-Pearson bounds, within [0, 1], of an accuracy on `sample_count` samples.

    `sample_count` may be a non-integer effective sample size.
    """
    low, high = compute_binomial_interval(
        np.array([accuracy * sample_count]), np.array([sample_count]), level
    )
    return float(low[0]), float(high[0])
