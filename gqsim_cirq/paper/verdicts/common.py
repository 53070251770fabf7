"""Report sections, significance tests and plots that several verdicts use."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gqsim_cirq._utils.html import Section, Verdict
from gqsim_cirq._utils.plotting import create_panel_grid, escape_mathtext
from gqsim_cirq.paper.claims import FAILS, HOLDS, INCONCLUSIVE, Claim
from gqsim_cirq.studies.report import formatting
from gqsim_cirq.studies.report.plots import MAX_LINES, MAX_PANELS
from gqsim_cirq.studies.results import MIN_SEEDS_FOR_MEDIAN_INTERVAL, Results

# With fewer seeds, a median has no interval and a test of a mean has low power.
MIN_SEEDS = MIN_SEEDS_FOR_MEDIAN_INTERVAL
_TONES: dict[str, Literal["good", "bad", "neutral"]] = {
    HOLDS: "good",
    FAILS: "bad",
    INCONCLUSIVE: "neutral",
}


def format_claim(claim: Claim) -> Verdict:
    text = f"{claim.statement} {formatting.capitalize_first(claim.verdict)}. {claim.evidence}"
    return Verdict(f"Claim: {text}", _TONES.get(claim.verdict, "mixed"))


def build_claims_section(
    heading: str, claims: Sequence[Claim], *parts: str | pd.DataFrame | Figure
) -> Section:
    return Section(heading, [*map(format_claim, claims), *parts])


def build_inapplicable_section(heading: str, requirement: str) -> Section:
    """Returns the section for a study that does not meet the verdict's `requirement`."""
    return Section(heading, [Verdict(f"No verdict: it needs {requirement}.")])


def get_loss_column(results: Results) -> str:
    """Returns the column of the exact loss, or that of the measured loss on hardware."""
    return "loss" if results.has_measure("loss") else "measured_loss"


def is_positive(row: pd.Series) -> bool | None:
    """Returns whether a summary row's interval is above 0, or None below `MIN_SEEDS` seeds."""
    return None if row["seeds"] < MIN_SEEDS else bool(row["low"] > 0)


def is_not_positive(row: pd.Series) -> bool | None:
    return None if (result := is_positive(row)) is None else not result


def group_tasks(
    results: Results, settings: Sequence[str], tasks: pd.DataFrame | None = None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yields (label, rows) of `tasks` for each combination of the swept members of `settings`.

    `tasks` defaults to all finished tasks.
    """
    tasks = results.done if tasks is None else tasks
    axes = [setting for setting in settings if setting in results.axes]
    if not axes:
        yield "these settings", tasks
        return
    for values, group in tasks.groupby(axes, sort=False):
        yield formatting.format_settings(dict(zip(axes, values, strict=True))), group


def plot_learning_curves(results: Results, hue: str) -> Figure:
    """Plots the median and quartiles of the loss by step, with a line per level of `hue`.

    A run with fewer steps is extended with its final loss.
    """
    panel_axes = [axis for axis in results.axes[::-1] if axis != hue]
    panels = list(group_tasks(results, panel_axes))[:MAX_PANELS]
    column_count = min(len(panels), 4)
    panel_size = (6.2, 3.8) if column_count == 1 else (2.9, 2.6)
    figure, axes = create_panel_grid(len(panels), column_count, panel_size=panel_size)
    for axis, (title, tasks) in zip(axes, panels, strict=True):
        steps = np.geomspace(1, tasks["steps_used"].max(), 60)
        for level in results.get_levels(hue)[:MAX_LINES]:
            runs = results.arrays.loc[tasks.index[tasks[hue] == level]]
            if runs.empty:
                continue
            losses = [
                np.interp(steps, curve_steps, np.array(curve, float))
                for curve_steps, curve in zip(runs["curve_steps"], runs["curve"], strict=True)
            ]
            low, median, high = np.percentile(losses, [25, 50, 75], axis=0)
            label = escape_mathtext(formatting.format_settings({hue: level}))
            (line,) = axis.plot(steps, median, label=label)
            axis.fill_between(steps, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        if len(panels) > 1:
            axis.set_title(escape_mathtext(title.replace(", ", ",\n", 1)), fontsize="small")
        axis.set(xscale="log", xlabel="Step")
    for axis in axes[::column_count]:
        axis.set(ylabel="Loss: median and quartiles", ylim=(0, None))
    legend_entries = axes[0].get_legend_handles_labels()
    figure.legend(*legend_entries, loc="outside upper center", ncols=4, frameon=False)
    figure.set_label("curves")
    return figure
