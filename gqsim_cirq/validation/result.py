"""The measurements of a validation, the checks on them, and the verdict."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gqsim_cirq.estimation.results import CountedEstimate, Estimate
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.validation import histograms
from gqsim_cirq.validation.binning import Binning
from gqsim_cirq.validation.prediction import PlacedModel, Prediction

# A Bonferroni correction over four tests, for a false-alarm rate of about 1%. A wide circuit has a
# fifth, on the marginals.
_SIGNIFICANCE_LEVEL = 0.01 / 4
# Above this standard error, doubled noise would often pass.
_MAX_SCALE_STDERR = 0.2
_MIN_BIT_ORDER_LOG_ODDS = 10.0
# Some errors leave a mirror circuit's outcome unchanged, and coherent errors can add or cancel.
MIRROR_SCALE_RANGE = (0.5, 1.2)
_MIRROR_NOTE = (
    "The circuit is too costly to simulate, so the values are the all-zero probabilities of mirror "
    "circuits, and the noise model's are approximate."
)


class Check(NamedTuple):
    """The outcome of one check, with its statistics as text in `finding`."""

    name: str
    passed: bool
    finding: str


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation:
    """The result of `validate`. Print it, or read `verdict`, `checks`, `errors` and `scale`.

    Attributes:
        model: The compiled model that was tested.
        source: The fingerprint of the sampler.
        noise: The noise that the sampler was tested against.
        tolerance: As in `validate`.
        calibrations: The calibration identifiers that the sampler reported.
        ideal: The noiseless similarities, with shape (rows of xa, rows of xb).
        binning: The bins of each circuit's histogram.
        prediction: The expected results of the pairs, and then of the references.
        pair_counts: The rows of `Binning.count_shots`, one per pair. A tiled model fills its last
            sweep point with repeated pairs, which come last.
        reference_counts: The same with shape (rounds, references, columns).
        uses_mirror_circuits: Whether mirror circuits replaced the pairs. Their ideal value is 1.
        compare_objects: If the rows are objects' circuits instead of pairs, maps their frequencies
            and shots to the similarities.
        mitigation: The requested mitigation method, or None.
        mitigated: The mitigated similarities, or None.
        mitigation_trouble: The error message if `mitigation` was requested and failed, or "".
        decide: As in `validate`.
    """

    model: PlacedModel
    source: str
    noise: Noise
    tolerance: float
    ideal: np.ndarray
    binning: Binning
    prediction: Prediction
    pair_counts: np.ndarray
    reference_counts: np.ndarray
    calibrations: list[str] = dataclasses.field(default_factory=list)
    uses_mirror_circuits: bool = False
    compare_objects: Callable[[np.ndarray, np.ndarray], Estimate] | None = None
    mitigation: str | None = None
    mitigated: Estimate | None = None
    mitigation_trouble: str = ""
    decide: Callable[[np.ndarray], ArrayLike] | None = None

    def __repr__(self) -> str:
        check_lines = [
            f"{'ok  ' if check.passed else 'FAIL'}  {check.name}: {check.finding}"
            for check in self.checks
        ]
        table = self.errors.to_string(index=False, float_format="{:.4f}".format, na_rep="")
        return "\n".join(
            [
                f"Sampler: {self.source}",
                "",
                table,
                *self.notes,
                "",
                *check_lines,
                "",
                self.conclusion,
            ]
        )

    def _repr_html_(self) -> str:
        """Renders the report, with its plots, for notebooks."""
        # The report imports this module.
        from gqsim_cirq._utils.html import render_sections
        from gqsim_cirq.validation.report import build_sections

        return render_sections(build_sections(self))

    @property
    def notes(self) -> list[str]:
        """Remarks to show below `errors`."""
        if self.uses_mirror_circuits:
            return [_MIRROR_NOTE]
        if fit_warning := getattr(self.mitigated, "fit_warning", None):
            return [fit_warning]
        return [f"No mitigation: {self.mitigation_trouble}"] if self.mitigation_trouble else []

    @property
    def predicted(self) -> np.ndarray:
        """The similarities under `noise`, with the shape of `ideal`."""
        probabilities = self.prediction.histograms[1.0]
        if self.compare_objects is not None:
            frequencies = np.hstack([probabilities, self.prediction.marginals])
            return self.compare_objects(frequencies, np.zeros(len(frequencies))).value
        scores = self.binning.predict_scores(probabilities, self.prediction.marginals)
        return scores[: self.ideal.size].reshape(self.ideal.shape)

    @functools.cached_property
    def measured(self) -> Estimate:
        """The sampler's unmitigated similarities, with the shape of `ideal`."""
        if self.compare_objects is not None:
            shots = self._histograms.sum(axis=1)
            return self.compare_objects(self._all_counts / shots[:, np.newaxis], shots)
        counts = self.pair_counts[: self.ideal.size]
        return self.binning.estimate_scores(counts.reshape(*self.ideal.shape, -1))

    @functools.cached_property
    def references(self) -> CountedEstimate:
        """The reference circuits' similarities, with shape (rounds, references)."""
        return self.binning.estimate_scores(self.reference_counts)

    @property
    def total_shots(self) -> int:
        """The shots received for the pairs, the references and the mitigation."""
        unmitigated_shots = int(self._histograms.sum()) // self.model.copy_count
        return unmitigated_shots + (self.mitigated.total_shots if self.mitigated is not None else 0)

    @functools.cached_property
    def scale(self) -> histograms.ScaleFit | None:
        """The maximum-likelihood multiple of `noise`, or None if `noise` cannot be scaled."""
        scales = np.array(list(self.prediction.histograms))
        probabilities = np.array(list(self.prediction.histograms.values()))
        if scales[-1] == 1 or np.ptp(probabilities, axis=0).max() < 1e-9:
            return None
        return histograms.fit_noise_scale(self._histograms, scales, probabilities)

    @property
    def excess_error(self) -> float:
        """The RMS difference between `measured` and `predicted`, with shot noise subtracted."""
        excess_variance = (self.measured.value - self.predicted) ** 2 - self.measured.stderr**2
        return float(np.sqrt(max(excess_variance.mean(), 0.0)))

    @functools.cached_property
    def errors(self) -> pd.DataFrame:
        """The bias, RMS error, RMS standard error and changed decisions of each comparison."""
        comparisons = [
            ("noise model - ideal", Estimate(self.predicted), self.ideal),
            ("sampler - ideal", self.measured, self.ideal),
            ("mitigated - ideal", self.mitigated, self.ideal),
            ("sampler - noise model", self.measured, self.predicted),
        ]
        return pd.DataFrame(
            self._compute_error_row(name, estimate, expected)
            for name, estimate, expected in comparisons
            if estimate is not None
        )

    @functools.cached_property
    def checks(self) -> list[Check]:
        """The checks that apply: goodness of fit, marginals, noise scale, drift and bit order."""
        checks = (
            self._check_fit(),
            self._check_marginals(),
            self._check_scale(),
            self._check_drift(),
            self._check_bit_order(),
        )
        return [check for check in checks if check is not None]

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        """The overall outcome. It is inconclusive if no check fails but the shots are too few."""
        if not all(check.passed for check in self.checks):
            return "fail"
        is_underpowered = self.scale is not None and self.scale.stderr > _MAX_SCALE_STDERR
        return "inconclusive" if is_underpowered or not self._fit.degrees_of_freedom else "pass"

    @property
    def conclusion(self) -> str:
        """The verdict as a sentence."""
        failed_names = ", ".join(check.name.lower() for check in self.checks if not check.passed)
        margin = f"a tolerance of {self.tolerance:g}" if self.tolerance else "shot noise"
        if self.uses_mirror_circuits and self.scale is not None:
            margin = "the accuracy of mirror circuits"
        return {
            "pass": f"Pass: the sampler agrees with the noise model to within {margin}.",
            "fail": f"Fail: the sampler deviates from the noise model in {failed_names}.",
            "inconclusive": "Inconclusive: too few shots to detect a deviation from the noise "
            "model.",
        }[self.verdict]

    @functools.cached_property
    def _all_counts(self) -> np.ndarray:
        return np.concatenate([self.pair_counts, self.reference_counts.sum(axis=0)])

    @property
    def _histograms(self) -> np.ndarray:
        return self._all_counts[:, : len(self.binning.scores)]

    @functools.cached_property
    def _marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """The counts and the probabilities of 0 and 1, each with shape (circuits, bits, 2)."""
        ones, probabilities = (
            self._all_counts[:, self.binning.marginal_columns],
            self.prediction.marginals,
        )
        zeros = self._histograms.sum(axis=1, keepdims=True) - ones
        return np.stack([zeros, ones], axis=2), np.stack([1 - probabilities, probabilities], axis=2)

    @functools.cached_property
    def _fit(self) -> histograms.ChiSquare:
        return histograms.compute_goodness_of_fit(self._histograms, self.prediction.histograms[1.0])

    def _compute_error_row(
        self, name: str, estimate: Estimate, expected: np.ndarray
    ) -> dict[str, object]:
        row: dict[str, object] = {
            "difference": name,
            "bias": np.mean(estimate.value - expected),
            "RMS error": np.sqrt(np.mean((estimate.value - expected) ** 2)),
            "RMS error bar": np.sqrt(np.mean(estimate.stderr**2)),
        }
        if self.decide is not None:
            changed = np.asarray(self.decide(estimate.value)) != np.asarray(self.decide(expected))
            row["decisions changed"] = f"{changed.sum():,} of {changed.size:,}"
        return row

    def _is_acceptable(self, p_value: float) -> bool:
        return p_value >= _SIGNIFICANCE_LEVEL or self.excess_error < self.tolerance

    def _check_fit(self) -> Check | None:
        if self.uses_mirror_circuits and self.scale is not None:
            return None
        fit = self._fit
        finding = (
            f"chi-square {fit.statistic:,.0f} on {fit.degrees_of_freedom:,} degrees of freedom, "
            f"{_format_p_value(fit.p)}; RMS error beyond shot noise {self.excess_error:.4f}"
        )
        return Check("Goodness of fit", self._is_acceptable(fit.p), finding)

    def _check_marginals(self) -> Check | None:
        if not self.binning.has_marginals:
            return None
        p_values = histograms.compute_marginal_p_values(*self._marginals)
        p_value = min(p_values.min() * len(p_values), 1.0)
        finding = (
            f"bit {p_values.argmin()} of {len(p_values)} deviates most, {_format_p_value(p_value)}"
        )
        return Check("Marginals", self._is_acceptable(p_value), finding)

    def _check_scale(self) -> Check | None:
        if (scale := self.scale) is None:
            return None
        if scale.value > scale.max_scale - 0.01:
            scale_text = f"at least {scale.max_scale:g}"
        else:
            scale_text = f"{scale.value:.3f} ± {scale.stderr:.3f}"
        p_value, finding = scale.p, f"{scale_text} times the model's noise"
        if self.uses_mirror_circuits:
            low, high = MIRROR_SCALE_RANGE
            distance = max(low - scale.value, scale.value - high, 0.0)
            p_value = histograms.ChiSquare((distance / scale.stderr) ** 2, 1).p
            finding += f" ({low:g} to {high:g} expected)"
        finding += f", {_format_p_value(p_value)}"
        return Check("Noise scale", self._is_acceptable(p_value), finding)

    def _check_drift(self) -> Check | None:
        if len(self.calibrations) > 1:
            finding = f"the results span the calibrations {', '.join(self.calibrations)}"
            return Check("Drift", False, finding)
        counts = self.reference_counts[..., : len(self.binning.scores)]
        predictions = self.prediction.histograms
        if not counts.size:
            return None
        nominal, doubled = (
            predictions.get(scale, predictions[1.0])[len(self.pair_counts) :] for scale in (1, 2)
        )
        directional = histograms.compute_directional_homogeneity(counts, nominal, doubled)
        general = histograms.compute_homogeneity(counts, self.binning.scores)
        p_value = min(2 * directional.p, 2 * general.p, 1.0)
        passed = p_value >= 2 * _SIGNIFICANCE_LEVEL
        finding = (
            f"the references {'are stable' if passed else 'change'} over {len(counts)} rounds, "
            f"{_format_p_value(p_value)}"
        )
        return Check("Drift", passed, finding)

    def _check_bit_order(self) -> Check | None:
        """Compares outcomes or marginals, since Hamming weights are invariant under reversal."""
        copy_count = self.model.copy_count
        if self.binning.has_marginals:
            counts, probabilities = self._marginals
            reversed_counts, predictions = counts[:, ::-1], {1.0: probabilities}
        elif self.binning.kind == "outcome" and self.binning.scorer.bit_count * copy_count > 1:
            counts, predictions = self._histograms, self.prediction.histograms
            reversed_counts = histograms.reverse_bit_order(counts)
        else:
            return None
        # Reversing the measurement of a tiled model also reverses the order of its copies.
        reversed_counts = reversed_counts[
            np.arange(len(counts)).reshape(-1, copy_count)[:, ::-1].ravel()
        ]
        nominal = predictions[1.0].reshape(-1, counts.shape[-1])
        log_likelihood, reversed_log_likelihood = (
            max(histograms.compute_log_likelihood(table, p) for p in predictions.values())
            for table in (counts, reversed_counts)
        )
        # Under heavy noise either order can be marginally more likely, so also require a good fit.
        fit, reversed_fit = (
            histograms.compute_goodness_of_fit(table.reshape(nominal.shape), nominal)
            for table in (counts, reversed_counts)
        )
        if (
            reversed_log_likelihood > log_likelihood + _MIN_BIT_ORDER_LOG_ODDS
            and reversed_fit.statistic < fit.statistic / 2
        ):
            return Check("Bit order", False, "the reversed bitstrings fit significantly better")
        return Check("Bit order", True, "no evidence of reversed bitstrings")


def _format_p_value(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"
