"""Plots a study's measures as curves with intervals over seeds, and as heat maps."""

import itertools
import math
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gqsim_cirq._utils import plotting
from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq._utils.plotting import CONTROL_COLOUR, escape_mathtext
from gqsim_cirq.studies.grid import CASE_COLUMN
from gqsim_cirq.studies.report import formatting
from gqsim_cirq.studies.report.tables import find_control_columns
from gqsim_cirq.studies.results import Results, is_fraction

MAX_PANELS = 12
MAX_LINES = 8
_MAX_TICKS = 10
# More bands would obscure each other, so more lines get error bars.
_MAX_BANDS = 2
_MAX_MARKED_POINTS = 25
_MARKERS = "osD^vPX*"
_CONTROL_DASHES = {"untrained": (4, 2), "noiseless": (1, 1.5), "classical": (6, 2, 1, 2)}


def plot_standard_figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Yields (file stem, figure): up to three for the first measure, and one for each other."""
    if not results.axes:
        return
    x, hue = _choose_axes(results, None, None, {})
    first_measure, *other_measures = results.measures
    yield f"{first_measure}-by-{x}", plot_curves(results, first_measure, x, hue)
    if hue and results.is_numeric(hue):
        yield f"{first_measure}-by-{hue}", plot_curves(results, first_measure, hue, x)
    if hue:
        yield f"{first_measure}-map", plot_heat_map(results, first_measure, x, hue)
    for measure in other_measures:
        yield f"{measure}-by-{x}", plot_curves(results, measure, x, hue)


def plot_curves(
    results: Results | str | os.PathLike[str],
    measure: str | None = None,
    x: str | None = None,
    hue: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plots a measure of a study with its 95% intervals over seeds, its controls and its target.

    Args:
        results: The result of `Study.run`, or the study's output directory.
        measure: A measure of the study. The default is the first of its report.
        x: The swept setting on the x axis. The default is the report's.
        hue: The swept setting with a line per value, for at most 8 values. The default is the next.
        where: A value for any other swept settings. The rest get panels, at most 12.
        ax: The Matplotlib axes to draw on, for a plot with one panel. By default, a new figure.

    Returns:
        The figure.

    Raises:
        TypeError: `ax` is not an `Axes`.
        ValueError: A name or a value is not in the study, or `ax` is given for several panels.
    """
    results, measure = _resolve_measure(results, measure)
    x, hue = _choose_axes(results, x, hue, where := dict(where or {}))
    summary = results.summary(measure)
    levels = _subsample_evenly(results.get_levels(hue), MAX_LINES) if hue else [None]
    colours = _choose_colours(results, hue, len(levels))
    controls = _summarize_controls(results, measure, x, hue)
    target = results.options.target if [measure] == results.measures[:1] else None
    is_dense = len(results.get_levels(x)) > _MAX_MARKED_POINTS
    has_bands = results.is_numeric(x) and (len(levels) <= _MAX_BANDS or is_dense)
    figure, panels = _create_panels(results, summary, [x, hue], where, ax, sharey=True)
    for axis, settings in panels:
        _configure_x_axis(axis, results, x)
        for index, level in enumerate(levels):
            curve = _select_rows(summary, settings | ({hue: level} if hue else {}))
            offset = 0.0 if has_bands else (index + 0.5) / len(levels) - 0.5
            label = _format_level(level) if hue else "model" if controls else None
            style: dict[str, Any] = {"color": colours[index], "label": label}
            style["marker"] = None if is_dense else _MARKERS[index]
            _draw_curve(axis, results, curve, x, "band" if has_bands else "bar", offset, **style)
        for control, (per_level, pooled) in controls.items():
            style = {"dashes": _CONTROL_DASHES[control], "linewidth": 1.2, "zorder": 1.5}
            if pooled is None:
                for level, colour in zip(levels, colours, strict=True):
                    curve = _select_rows(per_level, settings | {hue: level})
                    _draw_curve(axis, results, curve, x, color=colour, **style)
            # An empty curve only adds the legend entry.
            curve = per_level[:0] if pooled is None else _select_rows(pooled, settings)
            style |= {"color": CONTROL_COLOUR, "label": formatting.CONTROL_LABELS[control]}
            interval = "band" if control == "untrained" and results.is_numeric(x) else None
            _draw_curve(axis, results, curve, x, interval, **style)
        if target is not None:
            colour = matplotlib.rcParams["text.color"]
            axis.axhline(target, color=colour, linewidth=0.7, label=f"target {target:g}", zorder=1)
    for axis, _ in panels:
        _configure_y_axis(axis, summary, measure)
        axis.set(xlabel=_format_setting_title(x))
        if ax or axis.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axis.set(ylabel=_format_measure_title(results, measure))
    _add_legend(ax or figure, [axis for axis, _ in panels], hue)
    plotting.add_fallback_fonts(ax or figure)
    return figure


def plot_heat_map(
    results: Results | str | os.PathLike[str],
    measure: str | None = None,
    x: str | None = None,
    y: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plots a measure of a study over two swept settings.

    Args:
        results: As in `plot_curves`.
        measure: As in `plot_curves`.
        x: As in `plot_curves`.
        y: The swept setting on the y axis. The default is the next.
        where: As in `plot_curves`.
        ax: As in `plot_curves`.

    Returns:
        The figure.

    Raises:
        TypeError: As in `plot_curves`.
        ValueError: As in `plot_curves`, or only one setting is swept.
    """
    results, measure = _resolve_measure(results, measure)
    x, y = _choose_axes(results, x, y, where := dict(where or {}))
    if y is None:
        raise ValueError(f"A heat map needs a second swept setting as y, besides x={x!r}.")
    summary = _select_rows(results.summary(measure), where)
    x_levels, y_levels = results.get_levels(x), results.get_levels(y)
    norm_class = colors.LogNorm if _spans_ratio(summary["value"], 30) else colors.Normalize
    norm = norm_class(summary["value"].min(), summary["value"].max())
    colormap = matplotlib.colormaps[matplotlib.rcParams["image.cmap"]]
    colormap = colormap if is_fraction(measure) else colormap.reversed()
    figure, panels = _create_panels(results, summary, [x, y], where, ax, sharey=False)
    for axis, settings in panels:
        values = _select_rows(summary, settings).set_index([y, x])["value"]
        matrix = values.reindex(pd.MultiIndex.from_product([y_levels, x_levels])).to_numpy()
        matrix = matrix.reshape(len(y_levels), len(x_levels))
        image = axis.imshow(matrix, cmap=colormap, norm=norm, origin="lower", aspect="auto")
        if max(matrix.shape) <= _MAX_TICKS:
            for row, column in np.argwhere(~np.isnan(matrix)):
                value = matrix[row, column]
                colour = "black" if image.to_rgba(np.array([value]))[0, 1] > 0.6 else "white"
                text = f"{value:.2f}" if is_fraction(measure) else f"{value:.2g}"
                axis.text(column, row, text, color=colour, ha="center", va="center", size="small")
        _set_categorical_ticks(axis.xaxis, x_levels)
        _set_categorical_ticks(axis.yaxis, y_levels)
        axis.set(xlabel=_format_setting_title(x), ylabel=_format_setting_title(y))
        axis.spines[:].set_visible(False)
        axis.grid(visible=False)
    label = _format_measure_title(results, measure)
    figure.colorbar(image, ax=[axis for axis, _ in panels], label=label, aspect=30)
    plotting.add_fallback_fonts(ax or figure)
    return figure


def _resolve_measure(
    results: Results | str | os.PathLike[str], measure: str | None
) -> tuple[Results, str]:
    results = results if isinstance(results, Results) else Results.load(results)
    if not (measures := [name for name in results.labels if results.has_measure(name)]):
        raise ValueError(f"There is nothing to plot in {results!r}.")
    measure = [*results.measures, *measures][0] if measure is None else measure
    check_choice("measure", measure, measures)
    return results, measure


def _choose_axes(
    results: Results, x: str | None, second: str | None, where: Mapping[str, Any]
) -> tuple[str, str | None]:
    """Validates the plotted and the fixed settings, and returns the plotted ones with defaults."""
    for setting, value in where.items():
        check_choice("setting in where", setting, results.axes)
        if value not in (levels := results.get_levels(setting)):
            raise ValueError(f"where has {setting} = {value!r}, but the study has {levels}.")
    if not (free_axes := [axis for axis in results.axes if axis not in where]):
        raise ValueError(f"A plot needs a swept setting that is not in where={where}.")
    x = next((axis for axis in free_axes if axis != second), second) if x is None else x
    check_choice("x", x, free_axes)
    other_axes = [axis for axis in free_axes if axis != x]
    if second is not None:
        check_choice("second plotted setting", second, other_axes)
    # Data sets get separate panels, unless [report] lists "data" as an axis.
    defaults = (axis for axis in other_axes if axis != "data" or axis in results.options.axes)
    return cast(str, x), second or next(defaults, None)


def _create_panels(
    results: Results,
    summary: pd.DataFrame,
    plotted_axes: Sequence[str | None],
    where: dict[str, Any],
    ax: Axes | None,
    *,
    sharey: bool,
) -> tuple[Figure, list[tuple[Axes, dict]]]:
    """Returns a figure, and each of its panels with the settings that are constant in it."""
    panel_axes = [axis for axis in results.axes if axis not in [*plotted_axes, *where]]
    if (rows := _select_rows(summary, where)).empty:
        raise ValueError(f"No finished task has the settings where={where}.")
    combinations = rows[panel_axes].drop_duplicates().to_dict("records") if panel_axes else [{}]
    if ax is not None:
        if not isinstance(ax, Axes):
            raise TypeError(f"ax must be a Matplotlib Axes, not {ax!r}.")
        if len(combinations) > 1:
            raise ValueError(
                f"ax takes one panel, but {panel_axes} give {len(combinations)}. Select one, as in "
                f"where={where | combinations[0]}."
            )
        return cast(Figure, ax.get_figure(root=True)), [(ax, where | combinations[0])]
    panel_settings = _subsample_evenly(combinations, MAX_PANELS)
    panel_count = len(panel_settings)
    column_count = math.ceil(panel_count / math.ceil(panel_count / 3))
    panel_size = {1: (6.2, 3.8), 2: (4.6, 3.5)}.get(column_count, (3.7, 3.1))
    figure, axes = plotting.create_panel_grid(
        panel_count, column_count, panel_size=panel_size, sharey=sharey
    )
    for axis, settings in zip(axes, panel_settings, strict=True):
        title = formatting.format_settings(settings)
        axis.set_title(escape_mathtext(textwrap.fill(title, 40)), fontsize="medium")
        if sharey and plotting.has_default_style("axes.grid", "axes.facecolor"):
            axis.grid(axis="y", color="#e8e8e8", linewidth=0.6)
            axis.set_axisbelow(True)
    if panel_count < len(combinations):
        figure.suptitle(f"{panel_count} of {len(combinations):,} panels", fontsize="medium")
    return figure, [(axis, where | row) for axis, row in zip(axes, panel_settings, strict=True)]


def _summarize_controls(
    results: Results, measure: str, x: str, hue: str | None
) -> dict[str, tuple[pd.DataFrame, pd.DataFrame | None]]:
    """Returns each control's summary per level of `hue`, and pooled over the levels.

    The pooled summary is None if the levels differ by more than 10% of the plotted range.
    """
    columns = find_control_columns(results, measure)
    noise_axes = [axis for axis in (x, hue) if axis and axis.endswith("noise_scale")]
    if any(0 in results.get_levels(axis) for axis in noise_axes):
        # The plot already has noise scale 0, which is noiseless in training too.
        columns.pop("noiseless", None)
    group_axes = [axis for axis in results.axes if axis != hue]
    value_range = np.ptp(results.done[[measure, *columns.values()]].astype(float).stack().dropna())
    summaries = {}
    for control, column in columns.items():
        per_level = results.summary(column)
        values = per_level.groupby(group_axes, sort=False)["value"]
        can_pool = (values.max() - values.min()).max() <= 0.1 * value_range
        summaries[control] = per_level, results.summary(column, group_axes) if can_pool else None
    return summaries


def _draw_curve(
    axis: Axes,
    results: Results,
    curve: pd.DataFrame,
    x: str,
    interval: str | None = None,
    offset: float = 0.0,
    **style: Any,
) -> None:
    """Draws a line with a "band", a "bar" or no interval. `offset` in ±0.5 separates the bars."""
    levels = results.get_levels(x)
    if results.is_numeric(x):
        curve = curve.sort_values(x)
        x_values = curve[x].to_numpy(float)
        if offset:
            scale = axis.xaxis.get_transform()
            shift = offset * 0.05 * np.ptp(scale.transform(np.array(levels, float)))
            x_values = scale.inverted().transform(scale.transform(x_values) + shift)
    else:
        x_values = np.array([levels.index(level) + 0.6 * offset for level in curve[x]])
        if "marker" in style:
            style |= {"linestyle": "none", "marker": style["marker"] or "."}
    bounds = x_values, curve["low"], curve["high"]
    if interval == "band":
        axis.fill_between(*bounds, color=style["color"], alpha=0.14, linewidth=0)
    elif interval == "bar":
        axis.vlines(*bounds, color=style["color"], linewidth=1)
    marker_size = 0.75 * matplotlib.rcParams["lines.markersize"]
    axis.plot(x_values, curve["value"], markersize=marker_size, **style)


def _configure_x_axis(axis: Axes, results: Results, x: str) -> None:
    levels = results.get_levels(x)
    if not results.is_numeric(x):
        _set_categorical_ticks(axis.xaxis, levels)
        axis.set_xlim(-0.5, len(levels) - 0.5)
        return
    positive = pd.Series([level for level in levels if level > 0])
    is_geometric = _spans_ratio(positive, 8) and np.ptp(np.diff(positive)) > positive.min()
    if is_geometric and levels[0] > 0:
        axis.set_xscale("log")
    elif is_geometric and levels[0] == 0:
        axis.set_xscale("symlog", linthresh=positive.min(), linscale=0.6)
        axis.set_xlim(-0.25 * positive.min(), 1.3 * positive.max())
    if len(levels) <= _MAX_TICKS:
        labels = [_format_tick(level, levels) for level in levels]
        # With many ticks, labels such as 3 x 10^4 would overlap. Label only the powers of ten.
        if len(labels) > 5 and sum(label.startswith("$10^") for label in labels) >= 3:
            labels = ["" if "times" in label else label for label in labels]
        axis.set_xticks(levels, labels)
        axis.xaxis.set_minor_locator(ticker.NullLocator())


def _configure_y_axis(axis: Axes, summary: pd.DataFrame, measure: str) -> None:
    if is_fraction(measure):
        low, high = axis.get_ylim()
        axis.set_ylim(max(low, 0.0), min(high, 1.01))
    elif _spans_ratio(summary["value"], 20):
        axis.set_yscale("log")
        axis.set_ylim(bottom=max(axis.get_ylim()[0], summary["value"].min() / 3))


def _add_legend(owner: Figure | Axes, axes: Sequence[Axes], hue: str | None) -> None:
    # Matplotlib's own search would omit a user's label that starts with an underscore.
    lines = {str(line.get_label()): line for axis in axes for line in axis.get_lines()}
    if lines := {label: line for label, line in lines.items() if not label.startswith("_child")}:
        options: dict[str, Any] = (
            {"fontsize": "small"} if plotting.has_default_style("legend.fontsize") else {}
        )
        if isinstance(owner, Figure):
            options |= {"loc": "outside right center", "frameon": False}
        title = _format_setting_title(hue) if hue else None
        owner.legend(list(lines.values()), list(lines), title=title, alignment="left", **options)


def _set_categorical_ticks(axis: Any, levels: list[Any]) -> None:
    indices = _subsample_evenly(range(len(levels)), _MAX_TICKS + 2)
    labels = [_format_tick(levels[index], levels) for index in indices]
    is_rotated = axis.axis_name == "x" and max(map(len, labels)) * len(labels) > 45
    is_rotated &= not labels[-1].startswith("$")
    axis.set_ticks(indices, labels, **({"rotation": 25, "ha": "right"} if is_rotated else {}))


def _format_tick(level: Any, levels: Sequence[Any]) -> str:
    numeric_levels = (value for value in levels if not isinstance(value, str))
    if isinstance(level, str) or level < 10 or max(numeric_levels) < 1e4:
        return _format_level(level)
    mantissa, exponent = f"{level:.2e}".split("e")
    factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g}{{\times}}"
    return f"${factor}10^{{{int(exponent)}}}$"


def _choose_colours(results: Results, hue: str | None, line_count: int) -> Sequence[Any]:
    is_sequential = hue is not None and results.is_numeric(hue) and line_count > 2
    if not (is_sequential and plotting.has_default_style("axes.prop_cycle")):
        return list(itertools.islice(itertools.cycle(plotting.get_colours()), line_count))
    return list(matplotlib.colormaps["plasma"](np.linspace(0.02, 0.78, line_count)))


def _spans_ratio(values: pd.Series, min_ratio: float) -> bool:
    return len(values) > 2 and values.min() > 0 and values.max() >= min_ratio * values.min()


def _subsample_evenly(items: Sequence[Any], max_count: int) -> list[Any]:
    """Returns at most `max_count` evenly spaced items, including the first and the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices]


def _select_rows(summary: pd.DataFrame, settings: dict) -> pd.DataFrame:
    masks = [summary[setting] == value for setting, value in settings.items()]
    return summary[np.all([*masks, summary["seeds"] > 0], axis=0)]


def _format_level(level: Any) -> str:
    return escape_mathtext(textwrap.fill(formatting.format_value(level), 28, max_lines=3))


def _format_setting_title(setting: str) -> str:
    if setting == CASE_COLUMN:
        return ""
    return escape_mathtext(formatting.capitalize_first(formatting.get_setting_label(setting)))


def _format_measure_title(results: Results, measure: str) -> str:
    title = formatting.capitalize_first(formatting.get_measure_label(results, measure))
    return escape_mathtext(textwrap.fill(title, 32))
