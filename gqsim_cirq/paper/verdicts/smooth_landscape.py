"""The verdict "smooth-landscape": which sources of noise add spurious minima to the loss."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gqsim_cirq._utils.html import Section
from gqsim_cirq._utils.plotting import CONTROL_COLOUR, create_panel_grid, escape_mathtext
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.verdicts import common
from gqsim_cirq.studies.report.formatting import (
    capitalize_first,
    format_interval,
    get_measure_label,
)
from gqsim_cirq.studies.report.plots import MAX_PANELS
from gqsim_cirq.studies.results import Results, summarize_over_seeds

_HEADING = "Is the landscape smooth?"
_MEASURES = ("false_minima", "scatter", "resolution", "offset")


def build_section(results: Results) -> Section:
    if not results.has_measure("false_minima"):
        return common.build_inapplicable_section(_HEADING, 'kind = "landscape" and reach > 0')
    cases = {
        case: tasks
        for case, tasks in common.group_tasks(results, results.axes)
        if tasks["false_minima"].notna().all()
    }
    medians = {
        case: {key: summarize_over_seeds(tasks, key, [], "median").iloc[0] for key in _MEASURES}
        for case, tasks in cases.items()
    }
    minima_counts = {case: rows["false_minima"] for case, rows in medians.items()}
    worst_case = max(minima_counts, key=lambda case: minima_counts[case]["value"])
    claim = Claim.from_cases(
        "The loss is very smooth.",
        f"The roughest slices, with {worst_case}, have "
        f"{format_interval(minima_counts[worst_case])} false minima. The minimum detectable step "
        f"is {format_interval(medians[worst_case]['resolution'])} radians.",
        {f"with {case}": common.is_not_positive(row) for case, row in minima_counts.items()},
    )
    table = pd.DataFrame(
        {"case": case}
        | {get_measure_label(results, key): format_interval(row) for key, row in rows.items()}
        for case, rows in medians.items()
    )
    return common.build_claims_section(_HEADING, [claim], _plot_slices(results, cases), table)


def _plot_slices(results: Results, cases: dict[str, pd.DataFrame]) -> Figure:
    """Plots the loss along the first seed's line, with a panel per case."""
    panels = [(case, tasks.iloc[0]) for case, tasks in cases.items()][:MAX_PANELS]
    figure, axes = create_panel_grid(len(panels), min(len(panels), 3), panel_size=(3.2, 2.5))
    for axis, (case, task) in zip(axes, panels, strict=True):
        arrays = results.arrays.loc[task.name]
        offsets = np.linspace(-task["reach"], task["reach"], len(arrays["losses"]))
        axis.plot(offsets, arrays["losses"], ".-", linewidth=1, label="estimated")
        axis.plot(offsets, arrays["noiseless_losses"], "--", color=CONTROL_COLOUR, label="exact")
        axis.set(title=escape_mathtext(capitalize_first(case)))
    figure.supxlabel("Distance from the trained weights (radians)", fontsize="medium")
    figure.supylabel("Loss", fontsize="medium")
    legend_entries = axes[0].get_legend_handles_labels()
    figure.legend(*legend_entries, loc="outside upper center", ncols=2, frameon=False)
    figure.set_label("slices")
    return figure
