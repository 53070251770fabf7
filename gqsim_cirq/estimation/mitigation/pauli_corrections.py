"""Affine corrections of Pauli expectations, from reference objects or a readout calibration."""

import numpy as np

from gqsim_cirq.estimation.mitigation import fitting, readout
from gqsim_cirq.estimation.tomography.kernels import PauliKernel
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements, PauliCorrection

MAX_READOUT_STRINGS = 4**5 - 1


def fit_references(
    ideal: np.ndarray, measured: ObjectMeasurements
) -> tuple[PauliCorrection, str | None]:
    """Fits noisy = intercept + slope * ideal for each string, and returns it with its warning.

    Args:
        ideal: The references' ideal expectations, with shape (references, strings).
        measured: Their measurements.

    Raises:
        NoiseFloorError: The slope over all strings is too small or too uncertain to divide by.
    """
    reference_count, noisy = len(ideal), measured.expectations
    x, y = ideal - ideal.mean(axis=0), noisy - noisy.mean(axis=0)
    squares, products = (x**2).sum(axis=0) + 1e-12, (x * y).sum(axis=0)
    pooled_slope = products.sum() / squares.sum()
    fitting.check_slope(pooled_slope, np.sqrt(np.mean((y - pooled_slope * x) ** 2) / squares.sum()))
    slopes = products / squares
    slope_variances = ((y - slopes * x) ** 2).sum(axis=0) / (reference_count - 2) / squares + 1e-30
    # A string that varies little among the references has an uncertain slope, so the slopes shrink
    # toward their mean over the strings of equal weight (the DerSimonian-Laird estimator).
    string_weights = np.count_nonzero(measured.kernel.paulis, axis=1)
    for group in string_weights == np.unique(string_weights)[:, np.newaxis]:
        mean = np.average(slopes[group], weights=squares[group])
        excess = (slopes[group] - mean) ** 2 - slope_variances[group]
        prior_variance = max(np.average(excess, weights=squares[group]), 0.0)
        factors = prior_variance / (prior_variance + slope_variances[group])
        slopes[group] = mean + factors * (slopes[group] - mean)
    slopes = slopes.clip(fitting.MIN_SLOPE)
    residual_variances = ((y / slopes - x) ** 2).sum(axis=0) / (reference_count - 2)
    shot_variances = measured.variances.mean(axis=0) / slopes**2
    # A comparison sums over the strings, so the lack of fit is pooled, and only then clipped.
    lack_of_fit = max(np.mean(residual_variances - shot_variances), 0.0)
    # The first term is the uncertainty of the line. The margin in the second allows for errors that
    # are correlated between the strings and between the two objects. It is calibrated by
    # simulation.
    variances = residual_variances * (3 / reference_count + 0.1) + 2 * lack_of_fit
    offsets = ideal.mean(axis=0) - noisy.mean(axis=0) / slopes
    fit_warning = fitting.diagnose_scatter(
        residual_variances.mean(),
        shot_variances.mean(),
        np.sqrt(np.mean((noisy - ideal) ** 2)),
        reference_count,
    )
    return PauliCorrection(1 / slopes, offsets, variances), fit_warning


def check_string_count(kernel: PauliKernel) -> None:
    """Raises ValueError if the matrix of `invert_readout` would be too large."""
    if len(kernel.paulis) > MAX_READOUT_STRINGS:
        raise ValueError(
            f"Readout correction supports at most {MAX_READOUT_STRINGS:,} Pauli strings, but "
            f"m={kernel.m} has {len(kernel.paulis):,}. Decrease m, or use mitigation='auto'."
        )


def invert_readout(
    calibration: readout.ReadoutRates, measured: ObjectMeasurements
) -> PauliCorrection:
    """Returns the inverse of the readout error, with its uncertainty for the objects `measured`.

    One correction serves all copies of a tiled model, so their differences count as uncertainty.
    """
    paulis, raw = measured.kernel.paulis, measured.expectations
    copy_rates, copy_stderrs = (a.reshape(2, -1, paulis.shape[1]) for a in calibration[:2])
    rates = copy_rates.mean(axis=1)
    stderrs = np.sqrt(np.mean(copy_stderrs**2, axis=1) + copy_rates.var(axis=1))

    def correct_expectations(rates: np.ndarray) -> np.ndarray:
        matrix, offset = _build_readout_map(paulis, rates)
        return raw @ matrix + offset

    corrected = correct_expectations(rates)
    variances = readout.PREPARATION_ERROR_FRACTION**2 * np.mean((corrected - raw) ** 2, axis=0)
    for change in readout.list_perturbations(stderrs):
        variances += np.mean((correct_expectations(rates + change) - corrected) ** 2, axis=0)
    return PauliCorrection(*_build_readout_map(paulis, rates), variances)


def _build_readout_map(paulis: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrix and the offset from read to true expectations."""
    # A qubit's true eigenvalue is estimated by offset + scale * read eigenvalue. The product over a
    # string's qubits expands into the strings that equal it on a subset of them.
    if_zero, if_one = (readout.invert_confusion_matrices(rates) @ [1.0, -1.0]).T
    read_strings = np.vstack([np.zeros(paulis.shape[1], dtype=int), paulis])
    coefficients = np.ones((len(read_strings), len(paulis)))
    for qubit, (zero, one) in enumerate(zip(if_zero, if_one, strict=True)):
        factors = np.diag([1.0, *[(zero - one) / 2] * 3])
        factors[0, 1:] = (zero + one) / 2
        coefficients *= factors[np.ix_(read_strings[:, qubit], paulis[:, qubit])]
    return coefficients[1:], coefficients[0]
