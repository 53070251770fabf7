"""The HTML report of a validation."""

import os
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from gqsim_cirq._utils.html import Section, Verdict, write_page
from gqsim_cirq._utils.plotting import CONTROL_COLOUR, create_figure
from gqsim_cirq.estimation.mitigation.mean_scores import list_copies
from gqsim_cirq.validation.result import Validation

_MAX_SCATTER_POINTS = 2000
_MAX_LEGEND_ENTRIES = 8
_TOP_LEGEND_OPTIONS = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "ncols": 3,
    "frameon": False,
    "columnspacing": 0.8,
    "handletextpad": 0.3,
}
_DRIFT_CAPTION = (
    "The same reference circuits ran in every round. Without drift, about 95% of the points lie "
    "in the grey band."
)


def write_validation_report(result: Validation, path: str | os.PathLike[str]) -> None:
    """Writes `result` to `path` as one self-contained HTML page."""
    write_page(path, f"Validation on {result.model.device.name}", build_sections(result))


def build_sections(result: Validation) -> list[Section]:
    verdict = {
        "pass": Verdict(result.conclusion, "good"),
        "fail": Verdict(result.conclusion, "bad"),
        "inconclusive": Verdict(result.conclusion, "mixed"),
    }[result.verdict]
    check_table = pd.DataFrame(
        [(c.name, "passed" if c.passed else "failed", c.finding) for c in result.checks],
        columns=["check", "outcome", "finding"],
    )
    error_table = result.errors.round(4)
    sections = [
        Section("Verdict", [verdict, f"Sampler: {result.source}", check_table]),
        Section("Errors of the similarities", [error_table, *result.notes, _plot_errors(result)]),
    ]
    if result.reference_counts.size:
        sections.append(Section("Drift", [_DRIFT_CAPTION, _plot_drift(result)]))
    sections.append(Section("Settings", [_build_settings_table(result)]))
    return sections


def _plot_errors(result: Validation) -> Figure:
    figure, (error_axes, residual_axes) = create_figure(1, 2)
    subsample = slice(None, None, -(-result.ideal.size // _MAX_SCATTER_POINTS))
    series = {"sampler": result.measured.value, "noise model": result.predicted}
    if result.mitigated is not None:
        series["mitigated"] = result.mitigated.value
    ideal = result.ideal.ravel()[subsample]
    error_axes.axhline(0, color=CONTROL_COLOUR, lw=1)
    for label, matrix in series.items():
        error_axes.plot(ideal, matrix.ravel()[subsample] - ideal, ".", ms=3, alpha=0.6, label=label)
    error_axes.set(xlabel="ideal similarity", ylabel="error")
    error_axes.legend(markerscale=3, **_TOP_LEGEND_OPTIONS)

    z_scores = ((result.measured.value - result.predicted) / result.measured.stderr).ravel()
    limit = max(4.0, np.abs(z_scores).max())
    residual_axes.hist(z_scores, bins=41, range=(-limit, limit), density=True, label="pairs")
    grid = np.linspace(-4, 4, 200)
    residual_axes.plot(grid, stats.norm.pdf(grid), color=CONTROL_COLOUR, label="shot noise alone")
    residual_axes.set(xlabel="sampler - noise model, in standard errors", ylabel="density")
    residual_axes.legend(**_TOP_LEGEND_OPTIONS)
    return figure


def _plot_drift(result: Validation) -> Figure:
    figure, (axes,) = create_figure(panel_size=(8.8, 3.0))
    references = result.references
    round_numbers = np.arange(1, len(references.value) + 1)
    means = references.value.mean(axis=0)
    z_scores = (references.value - means) / references.stderr.mean(axis=0)
    axes.axhspan(-2, 2, color=CONTROL_COLOUR, alpha=0.15, lw=0)
    for column, mean in zip(z_scores.T, means, strict=True):
        axes.plot(round_numbers, column, ".-", lw=1, label=f"{mean:.2f}")
    axes.set(xlabel="round", ylabel="change, in standard errors", xticks=round_numbers)
    if len(means) <= _MAX_LEGEND_ENTRIES:
        figure.legend(title="similarity", loc="outside right center", frameon=False)
    return figure


def _build_settings_table(result: Validation) -> pd.DataFrame:
    copies: Any = list_copies(result.model)
    settings = {
        "model": repr(result.model.similarity),
        "qubits": "; ".join(", ".join(map(str, copy.placement.qubits)) for copy in copies),
        "two-qubit gates": f"{copies[0].two_qubit_gates} {result.model.device.gate}",
        "noise model": repr(result.noise).strip("<>").removeprefix("Noise: "),
        "calibration": ", ".join(result.calibrations) or "none reported",
        "pairs": " x ".join(f"{length:,}" for length in result.ideal.shape),
        "mitigation": result.mitigation or "none",
        "shots received": f"{result.total_shots:,}",
    }
    return pd.DataFrame(settings.items(), columns=["setting", "value"])
