"""Builds the tables of a report: formatted text for display, and numbers for summary.csv."""

import functools

import pandas as pd

from gqsim_cirq.studies.report import formatting
from gqsim_cirq.studies.results import Results, is_fraction

# The untrained control is independent of these settings, so a table row needs only one value.
_TRAINING_ONLY_SETTINGS = ("budget", "device_seconds")
_MAX_PIVOT_COLUMNS = 7


def find_control_columns(results: Results, measure: str) -> dict[str, str]:
    """Returns the column of each control for `measure`, by the type of control."""
    columns = {control: f"{control}_{measure}" for control in formatting.CONTROL_LABELS}
    return {control: column for control, column in columns.items() if results.has_measure(column)}


def build_summary_table(results: Results) -> pd.DataFrame:
    """Returns a row per grid point, with each reported measure and control and its interval."""
    summaries = [
        results.summary(column).rename(
            columns={"value": column} | {key: f"{column}_{key}" for key in ("low", "high", "seeds")}
        )
        for measure in results.measures
        for column in (measure, *find_control_columns(results, measure).values())
    ]
    return _join_tables(summaries, results.axes)


def build_display_table(results: Results, measure: str, max_rows: int) -> tuple[str, pd.DataFrame]:
    """Returns a caption and a table of strings for `measure` and its untrained control."""
    axes, title = results.axes, formatting.get_measure_label(results, measure)
    untrained_column = find_control_columns(results, measure).get("untrained")
    if len(axes) > 1 and len(results.get_levels(axes[0])) <= _MAX_PIVOT_COLUMNS:
        column_axis, row_axes = axes[0], axes[:0:-1]
        title += f" by {formatting.get_setting_label(column_axis)}"
        summary, summaries = results.summary(measure), {}
        if untrained_column:
            suffix = "" if column_axis in _TRAINING_ONLY_SETTINGS else " (row mean)"
            summaries[f"untrained{suffix}"] = results.summary(untrained_column, row_axes)
        for level in results.get_levels(column_axis):
            summaries[formatting.format_value(level)] = summary[summary[column_axis] == level]
    else:
        row_axes, columns = axes[::-1], {title: measure}
        if untrained_column:
            columns = {"untrained": untrained_column, "trained": measure}
        summaries = {heading: results.summary(column) for heading, column in columns.items()}
    all_rows = results.done.drop_duplicates(row_axes or ["failure"])[row_axes]
    ranks = {
        axis: {level: rank for rank, level in enumerate(results.get_levels(axis))}
        for axis in row_axes
    }
    rows = all_rows.sort_values(row_axes, key=lambda column: column.map(ranks[column.name]))
    rows = rows.head(max_rows)
    cells = {
        formatting.get_setting_label(axis): rows[axis].map(formatting.format_value).tolist()
        for axis in row_axes
    }
    format_row = functools.partial(formatting.format_interval, is_fraction=is_fraction(measure))
    for heading, summary in summaries.items():
        cells[heading] = [
            "" if pd.isna(row["value"]) else format_row(row)
            for _, row in _join_tables([rows, summary], row_axes).iterrows()
        ]
    details = formatting.describe_statistic(results)
    if len(all_rows) > max_rows:
        details += f"; the first {max_rows} of {len(all_rows):,} rows"
    return f"{formatting.capitalize_first(title)} ({details})", pd.DataFrame(cells)


def format_table(table: pd.DataFrame) -> str:
    # Cells contain spaces, so pandas' single space between columns would be ambiguous.
    add_padding = "  {}".format
    return table.map(add_padding).rename(columns=add_padding).to_string(index=False)


def _join_tables(tables: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    options = {"on": keys, "how": "left"} if keys else {"how": "cross"}
    return functools.reduce(lambda left, right: left.merge(right, **options), tables)
