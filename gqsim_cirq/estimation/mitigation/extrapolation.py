"""Zero-noise extrapolation from three fold factors, and its systematic error."""

import numpy as np
from scipy import special

from gqsim_cirq.similarity import ShotScorer

FOLD_FACTORS = (1, 3, 5)
# Linear combinations of the values at the three fold factors.
RICHARDSON_WEIGHTS = np.array([15, -10, 3]) / 8
_LINEAR_WEIGHTS = np.array([12, -4, 0]) / 8
_DECAY_WEIGHTS = np.array([1.0, -1.0, 0.0])
_CURVATURE_WEIGHTS = np.array([1.0, -2.0, 1.0])
_MAX_COHERENT_FRACTION = 0.7
_MAX_UNAMPLIFIED_BIAS = 0.002


def estimate_truncation_variance(values: np.ndarray, variances: np.ndarray) -> float:
    """Returns the mean squared difference between the quadratic and the linear extrapolation.

    `values` and their shot-noise `variances` have shape (fold factors, pairs).
    """
    return _estimate_mean_square(RICHARDSON_WEIGHTS - _LINEAR_WEIGHTS, values, variances)


def estimate_systematic_variance(
    values: np.ndarray,
    variances: np.ndarray,
    *,
    echo_probability: float,
    mixed_state_score: float,
    repeats_coherent_errors: bool,
) -> float:
    """Returns a conservative estimate of the extrapolation's squared bias, pooled over the pairs.

    Under global depolarizing noise, each step between fold factors multiplies a value's distance
    from `mixed_state_score` by `echo_probability`. The bias is estimated from the size of that
    decay and from the data's deviations from it. The coefficients are calibrated for coverage by
    simulation; benchmarks/mitigation.py tests them on other models.

    Args:
        values: The readout-corrected values, with shape (fold factors, pairs).
        variances: Their shot-noise variances.
        echo_probability: The measured all-zero probability of the circuit and its inverse.
        mixed_state_score: The mean score of the maximally mixed state.
        repeats_coherent_errors: Whether each fold repeats the same two-qubit gates in the same
            frames, so that their coherent errors are a smooth function of the fold factor.
    """
    pair_count, echo_loss = values.shape[1], 1 - echo_probability
    squared_decay = _estimate_mean_square(_DECAY_WEIGHTS, values, variances)
    # This combination is zero for an exponential decay at the echo's rate.
    curvature_weights = np.array([echo_probability, -1 - echo_probability, 1.0])
    squared_excess_curvature = _estimate_mean_square(curvature_weights, values, variances)
    # The first term covers noise that folding does not amplify, such as that of one-qubit gates
    # that merge across folds. The second covers the cubic term of an exponential decay.
    variance = (0.07**2 + (2 * echo_loss**2) ** 2) * squared_decay
    if repeats_coherent_errors:
        # The parabola fits coherent errors to second order, so the bias is one order higher. With
        # few pairs the curvature can vanish by coincidence, which the last term allows for.
        variance += (6 * min(echo_loss, 0.3)) ** 2 * squared_excess_curvature
        return variance + (0.25 / pair_count) ** 2 * squared_decay
    # Coherent errors now differ between the fold factors, and remain at first order. They appear
    # as residuals of a regression of the decay on the signal. The last term is one pseudo-residual,
    # because the regression has no residual for a single pair.
    squared_residual = _estimate_mean_square(
        _fit_decay(values - mixed_state_score), values - mixed_state_score, variances
    )
    variance += 1.5**2 * squared_residual + squared_excess_curvature
    return variance + squared_decay / pair_count**2


def estimate_pauli_variance(values: np.ndarray, variances: np.ndarray) -> float:
    """Returns a conservative squared bias of extrapolated Pauli expectations, pooled over all.

    `values` and their shot-noise `variances` have shape (fold factors, objects, strings).
    """
    values, variances = (array.reshape(len(FOLD_FACTORS), -1) for array in (values, variances))
    squared_residual = _estimate_mean_square(_fit_decay(values), values, variances)
    squared_decay = _estimate_mean_square(_DECAY_WEIGHTS, values, variances)
    truncation_variance = estimate_truncation_variance(values, variances)
    return truncation_variance + squared_residual + 0.1**2 * squared_decay


def bound_unamplified_variance(preparation_error: float) -> float:
    """Returns the squared bias that coherent errors of the outer one-qubit gates may cause.

    These gates merge across folds, so folding does not amplify their errors. They are bounded by
    `preparation_error`, the calibration's mean P(0|1), which includes the error of an X gate.
    """
    return min(preparation_error / 50, _MAX_UNAMPLIFIED_BIAS**2)


def compute_mixed_state_score(scorer: ShotScorer) -> float:
    """Returns the mean score of uniformly random bits."""
    if scorer.method == "overlap":
        return float(special.bdtr(scorer.max_bit_flips, scorer.m, 0.5))
    return {"swap": 0.0, "bell": 0.5**scorer.m, "local": 0.5}[scorer.method]


def diagnose_decay(
    values: np.ndarray, variances: np.ndarray, mixed_state_score: float
) -> str | None:
    """Returns a warning if folding does not mainly move the values toward the mixed state's.

    Coherent errors then dominate, and folding does not amplify those of the outer one-qubit gates.
    The arguments are as in `estimate_systematic_variance`.
    """
    signals = values - mixed_state_score
    squared_decay = _estimate_mean_square(_DECAY_WEIGHTS, values, variances)
    # A coherent error moves some values the other way, or grows quadratically with the fold factor.
    for weights in (_fit_decay(signals), _CURVATURE_WEIGHTS):
        squared_deviation = _estimate_mean_square(weights, signals, variances)
        shot_bound = 6 * np.sqrt(2 / values.shape[1]) * np.mean(weights**2 @ variances) + 1e-12
        if squared_deviation > max(_MAX_COHERENT_FRACTION**2 * squared_decay, shot_bound):
            return (
                "Coherent errors dominate, and folding does not amplify all of them: the values "
                f"change by {np.sqrt(squared_decay):.2g} RMS between fold factors 1 and 3, and "
                f"deviate by {np.sqrt(squared_deviation):.2g} from a common linear decay. Use "
                "mitigation='auto'."
            )
    return None


def _fit_decay(signals: np.ndarray) -> np.ndarray:
    """Returns the weights that give the residuals of a regression of the decay on the signal."""
    decay_rate = signals[0] @ (signals[0] - signals[1]) / (signals[0] @ signals[0] or np.inf)
    return _DECAY_WEIGHTS - [decay_rate, 0, 0]


def _estimate_mean_square(weights: np.ndarray, values: np.ndarray, variances: np.ndarray) -> float:
    """Estimates the mean over pairs of `(weights @ values) ** 2`, without its shot noise."""
    return max(float(np.mean((weights @ values) ** 2 - weights**2 @ variances)), 0.0)
