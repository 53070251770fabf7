"""Maps from noisy to ideal values that are fitted to reference circuits."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from gqsim_cirq.estimation.results import NoiseFloorError

MIN_SLOPE = 0.05
_MAX_DEGREE = 5
_REFERENCES_PER_COEFFICIENT = 5
# The F statistic of a cubic against a line. At 32 references, its false positive rate is 0.2%.
_MIN_CURVATURE_STATISTIC = 8.0
# Errors in the similarity below this are not reported as a lack of fit.
_NEGLIGIBLE_ERROR = 0.01
_MAX_UNEXPLAINED_FRACTION = 0.65
_MAX_EXTRAPOLATION = 0.15


class Correction(NamedTuple):
    """Corrected values, with the fields that `MitigatedEstimate` describes."""

    value: np.ndarray
    variance: np.ndarray
    systematic_variance: np.ndarray | float
    fit_warning: str | None


class ReferenceLine:
    """The least-squares line noisy = intercept + slope * ideal through the references.

    Args:
        ideal_values: Shape (references,).
        values: The measured values.
        variances: Their shot-noise variances.
        is_dry_run: Whether `values` is arbitrary, so that it must not be checked.

    Attributes:
        slope: The fraction of the signal that remains.
        raw_error: The RMS error of the references before the correction.

    Raises:
        NoiseFloorError: The slope is too small or too uncertain to divide by.
    """

    def __init__(
        self,
        ideal_values: np.ndarray,
        values: np.ndarray,
        variances: np.ndarray,
        *,
        is_dry_run: bool = False,
    ) -> None:
        self._reference_count, self._is_dry_run = len(values), is_dry_run
        self._ideal_values, self._values, self._variances = ideal_values, values, variances
        self.raw_error = np.sqrt(np.mean((values - ideal_values) ** 2))
        centered = ideal_values - ideal_values.mean()
        self._sum_of_squares = centered @ centered + 1e-12
        self.slope = centered @ values / self._sum_of_squares
        residuals = values - values.mean() - self.slope * centered
        self._residual_variance = residuals @ residuals / (self._reference_count - 2)
        if is_dry_run:
            self.slope = 1.0
        else:
            check_slope(self.slope, np.sqrt(self._residual_variance / self._sum_of_squares))

    def correct_values(self, values: np.ndarray, variances: np.ndarray) -> Correction:
        """Solves the line for the ideal values of measured `values` with shot-noise `variances`."""
        rescaled, shot_variance = self._rescale_values(values), self._variances.mean()
        # The lack of fit is the residual variance, plus two standard errors, minus the shot noise.
        residual_bound = self._residual_variance * (1 + 2 * np.sqrt(2 / self._reference_count))
        offsets = rescaled - self._ideal_values.mean()
        leverages = 1 / self._reference_count + offsets**2 / self._sum_of_squares
        total_variances = variances + max(residual_bound - shot_variance, 0.0)
        total_variances += self._residual_variance * leverages
        # The pairs' angles have another distribution than the references'. The margin for that is a
        # multiple of the lack of fit, limited by a fraction of the lost signal. The coefficients
        # are calibrated for coverage by simulation.
        lack_of_fit = max(self._residual_variance - shot_variance, 0.0)
        margin = min(3 * lack_of_fit, (0.25 * (1 - self.slope)) ** 2) / self.slope**2
        warning = self._diagnose_fit(
            self._residual_variance / self.slope**2,
            shot_variance / self.slope**2,
            values,
            variances,
        )
        return Correction(rescaled, total_variances / self.slope**2, margin, warning)

    def _rescale_values(self, values: np.ndarray) -> np.ndarray:
        return self._ideal_values.mean() + (values - self._values.mean()) / self.slope

    def _diagnose_fit(
        self,
        residual_variance: float,
        shot_variance: float,
        values: np.ndarray,
        variances: np.ndarray,
    ) -> str | None:
        """Returns why the map does not fit, given its residuals and the raw values of pairs."""
        if self._is_dry_run:
            return None
        if warning := diagnose_scatter(
            residual_variance, shot_variance, self.raw_error, self._reference_count
        ):
            return warning
        low, high = self._values.min(), self._values.max()
        tolerances = _MAX_EXTRAPOLATION * self.slope + 4 * np.sqrt(variances)
        if outlier_count := np.sum(np.abs(values - values.clip(low, high)) > tolerances):
            return (
                f"The references do not span the measured values: {outlier_count} of {len(values)} "
                f"raw values are far outside the references' range, {low:.2f} to {high:.2f}."
            )
        return None


class ReferenceCurve(ReferenceLine):
    """The line, followed by a polynomial if the references are significantly curved.

    A threshold on the Hamming weight saturates, so its noisy value is not linear in the ideal one.
    """

    def correct_values(self, values: np.ndarray, variances: np.ndarray) -> Correction:
        nodes, degree = self._rescale_values(self._values), self._choose_degree()
        coefficients = np.array([0.0, 1.0])
        if degree > 1:
            coefficients = polynomial.polyfit(nodes, self._ideal_values, degree)

        def apply_map(rescaled: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Outside the references' range, the polynomial continues along its tangent.
            clipped = rescaled.clip(nodes.min(), nodes.max())
            slopes = polynomial.polyval(clipped, polynomial.polyder(coefficients))
            results = polynomial.polyval(clipped, coefficients) + slopes * (rescaled - clipped)
            return results, variances * (slopes / self.slope) ** 2

        fitted_values, reference_variances = apply_map(nodes, self._variances)
        residuals, shot_variance = fitted_values - self._ideal_values, reference_variances.mean()
        residual_variance = residuals @ residuals / (self._reference_count - degree - 1)
        lack_of_fit = max(residual_variance - shot_variance, 0.0)
        rescaled = self._rescale_values(values)
        results, total_variances = apply_map(rescaled, variances)
        design = polynomial.polyvander(rescaled, degree)
        inverse = np.linalg.pinv(polynomial.polyvander(nodes, degree))
        leverages = np.einsum("ij,jk,ik->i", design, inverse @ inverse.T, design)
        total_variances += lack_of_fit + residual_variance * leverages
        # The margin is two standard errors of the residual variance, and a multiple of the lack of
        # fit, which is largest at intermediate values. It is calibrated by simulation.
        margin = 2 * np.sqrt(2 / self._reference_count) * residual_variance + 1.5 * lack_of_fit
        warning = self._diagnose_fit(residual_variance, shot_variance, values, variances)
        return Correction(results, total_variances, margin, warning)

    def _choose_degree(self) -> int:
        max_degree = min(self._reference_count // _REFERENCES_PER_COEFFICIENT - 1, _MAX_DEGREE)
        if self._is_dry_run or max_degree < 2 or self._residual_variance < 1e-20:
            return 1
        # The test regresses on the ideal values, because they have no shot noise.
        residuals, _ = _fit_polynomial(self._ideal_values, self._values, 3)
        explained = self._residual_variance * (self._reference_count - 2) - residuals @ residuals
        cubic_variance = residuals @ residuals / (self._reference_count - 4)
        if explained / 2 < _MIN_CURVATURE_STATISTIC * cubic_variance:
            return 1
        nodes = self._rescale_values(self._values)

        def compute_held_out_error(degree: int) -> float:
            residuals, leverages = _fit_polynomial(nodes, self._ideal_values, degree)
            return float(np.sum((residuals / np.maximum(1 - leverages, 1e-9)) ** 2))

        return min(range(1, max_degree + 1), key=compute_held_out_error)


def check_slope(slope: float, stderr: float) -> None:
    """Raises NoiseFloorError if `slope` is too small or too uncertain to divide by."""
    if slope < (min_slope := max(MIN_SLOPE, 3 * stderr)):
        raise NoiseFloorError(
            f"The signal is at the noise floor: the reference circuits have slope {slope:.3f} ± "
            f"{stderr:.3f}, but rescaling needs at least {min_slope:.3f}. Increase shots, or use "
            "fewer qubits, fewer layers or qubits with lower error rates."
        )


def diagnose_scatter(
    residual_variance: float, shot_variance: float, raw_error: float, reference_count: int
) -> str | None:
    """Returns a warning if the corrected references retain most of their RMS `raw_error`."""
    # Shot noise alone stays below this bound, also if its variance is unequal.
    shot_bound = shot_variance * (1 + 6 * np.sqrt(2 / reference_count))
    scatter = np.sqrt(max(residual_variance - shot_variance, 0.0))
    max_scatter = max(_MAX_UNEXPLAINED_FRACTION * raw_error, _NEGLIGIBLE_ERROR)
    if residual_variance <= shot_bound or scatter <= max_scatter:
        return None
    return (
        "The measured value is not a function of the ideal value: after the correction, the "
        f"references have an RMS error of {scatter:.3f} beyond shot noise, against "
        f"{raw_error:.3f} before it."
    )


def _fit_polynomial(x: np.ndarray, y: np.ndarray, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the residuals and the leverages of the least-squares polynomial."""
    basis, _ = np.linalg.qr(polynomial.polyvander(x, degree))
    return y - basis @ (basis.T @ y), (basis**2).sum(axis=1)
