"""The verdict "batch-noise": the paper's Fig 12, and its justification of a batch size of 80."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gqsim_cirq._utils.html import Section
from gqsim_cirq._utils.plotting import CONTROL_COLOUR, create_figure, escape_mathtext, get_colours
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.verdicts import common
from gqsim_cirq.studies.kinds.landscape import compute_detectable_difference
from gqsim_cirq.studies.report.formatting import format_interval
from gqsim_cirq.studies.results import Results, summarize_over_seeds
from gqsim_cirq.training.objective import PAPER_BATCH_SIZE

_HEADING = "How large must a batch be?"
_CLAIMED_VARIANCE = 1e-2
_REFERENCE_BATCH_SIZE = 100
# The tolerances for the paper's "about" and "almost the same".
_MAX_RATIO_TO_CLAIM = 3.0
_MAX_STD_RATIO = 1.5
_MAX_EXPONENT_DIFFERENCE = 0.1


def build_section(results: Results) -> Section:
    if not (results.has_measure("scatter") and results.has_numeric_axis("batch")):
        requirement = 'kind = "landscape" and several numbers as batch'
        return common.build_inapplicable_section(_HEADING, requirement)
    return common.build_claims_section(
        _HEADING, evaluate_claims(results), plot_evaluations(results)
    )


def evaluate_claims(results: Results) -> list[Claim]:
    """Tests the claims on the magnitude of the noise, its exponent and the batch size of 80."""
    fits = {case: _fit_power_law(tasks) for case, tasks in _group_cases(results)}

    def format_quantity(quantity: str) -> str:
        return "; ".join(
            f"{case} {format_interval(fit.loc[quantity])}" for case, fit in fits.items()
        )

    def get_values(quantity: str) -> np.ndarray:
        return np.array([fit.loc[quantity, "value"] for fit in fits.values()])

    def is_near_claim(values: np.ndarray) -> bool:
        log_ratios = np.abs(np.log(values / _CLAIMED_VARIANCE))
        return bool((log_ratios < np.log(_MAX_RATIO_TO_CLAIM)).all())

    stds, detectable_differences = get_values("std"), get_values("detectable_difference")
    variance_claim = Claim.from_test(
        f"At a batch of {_REFERENCE_BATCH_SIZE}, the variance of the loss is about "
        f"{_CLAIMED_VARIANCE}.",
        f"The standard deviation is: {format_quantity('std')}. The variance is at most "
        f"{stds.max() ** 2:.2g}.",
        is_near_claim(stds**2),
        "for the standard deviation" if is_near_claim(stds) else None,
    )
    has_equal_exponents = np.ptp(get_values("exponent")) < _MAX_EXPONENT_DIFFERENCE
    scaling_claim = Claim.from_test(
        "The noise depends on the batch size in almost the same way for an easy and a hard task.",
        f"It follows a power law in the batch size, with exponent: {format_quantity('exponent')}. "
        f"Its magnitude differs by a factor of {stds.max() / stds.min():.2g}.",
        has_equal_exponents and stds.max() < _MAX_STD_RATIO * stds.min(),
        "for the exponent, not the magnitude" if has_equal_exponents else None,
    )
    gain_fractions = detectable_differences / get_values("gain")
    condition = f"for differences in loss above {detectable_differences.max():.2g}"
    batch_size_claim = Claim.from_test(
        f"A batch of {PAPER_BATCH_SIZE} is large enough to approximate the exact loss.",
        "The minimum difference in loss that two such batches detect is: "
        f"{format_quantity('detectable_difference')}. Training lowers the loss by: "
        f"{format_quantity('gain')}.",
        (gain_fractions < 0.1).all(),
        condition if (gain_fractions < 1).all() else None,
    )
    if len(fits) == 1:
        return [variance_claim, batch_size_claim]
    return [variance_claim, scaling_claim, batch_size_claim]


def plot_evaluations(results: Results) -> Figure:
    """Plots every loss evaluation of the first seed, as in the paper's figure."""
    cases = _group_cases(results)[:4]
    figure, axes = create_figure(1, len(cases), sharey=True)
    for axis, (case, tasks) in zip(axes, cases, strict=True):
        tasks = tasks[tasks["seed"] == tasks["seed"].iloc[0]]
        loss_arrays = results.arrays["losses"][tasks.index]
        for batch_size, losses in zip(tasks["batch"], loss_arrays, strict=True):
            x_values = batch_size * np.geomspace(0.88, 1.14, len(losses))
            axis.plot(x_values, losses, ".", color=get_colours()[0], alpha=0.4, markersize=4)
        exact_loss = tasks["trained_loss"].iloc[0]
        axis.axhline(
            exact_loss, color=CONTROL_COLOUR, linewidth=0.8, label="exact loss, without noise"
        )
        axis.set(xscale="log", xlabel="Batch size", title=escape_mathtext(case))
    axes[0].set(ylabel="Loss of the trained weights")
    axes[0].legend(frameon=False)
    figure.set_label("evaluations")
    return figure


def _group_cases(results: Results) -> list[tuple[str, pd.DataFrame]]:
    return list(common.group_tasks(results, [axis for axis in results.axes if axis != "batch"]))


def _fit_power_law(tasks: pd.DataFrame) -> pd.DataFrame:
    """Fits scatter = c * batch ** exponent per seed. Returns the median of each derived value."""
    rows = []
    for seed, seed_tasks in tasks.groupby("seed"):
        log_sizes, log_stds = np.log(seed_tasks["batch"]), np.log(seed_tasks["scatter"])
        exponent, intercept = np.polyfit(log_sizes, log_stds, 1)
        coefficient = np.exp(intercept)
        values = {
            "exponent": exponent,
            "std": coefficient * _REFERENCE_BATCH_SIZE**exponent,
            "detectable_difference": compute_detectable_difference(
                coefficient * PAPER_BATCH_SIZE**exponent
            ),
            "gain": seed_tasks["gain"].mean(),
        }
        rows += [{"seed": seed, "quantity": name, "value": value} for name, value in values.items()]
    summary = summarize_over_seeds(pd.DataFrame(rows), "value", ["quantity"], "median")
    return summary.set_index("quantity")
