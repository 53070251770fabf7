"""Formats a study's settings, measures and warnings as text."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gqsim_cirq.studies.results import MIN_SEEDS_FOR_MEDIAN_INTERVAL, Results

CONTROL_LABELS = {
    "untrained": "untrained",
    "noiseless": "run without noise",
    "classical": "logistic regression",
}
_SETTING_LABELS = {
    "budget": "training shots",
    "device_seconds": "device seconds",
    "shots": "shots per circuit",
    "test_shots": "test shots per pair",
    "m": "measured qubits",
    "fuse": "fuse level",
    "spread": "bandwidth (spread)",
}


def get_setting_label(setting: str) -> str:
    return _SETTING_LABELS.get(setting, setting.rpartition(".")[2].replace("_", " "))


def get_measure_label(results: Results, measure: str) -> str:
    return results.labels.get(measure, measure.replace("_", " "))


def capitalize_first(text: str) -> str:
    """Converts the first character to upper case. Unlike `str.capitalize`, it keeps the others."""
    return text[:1].upper() + text[1:]


def format_value(value: Any, significant_digits: int = 6) -> str:
    """Formats the value of a setting, rounding a number to `significant_digits`."""
    if isinstance(value, str | bool):
        return str(value)
    rounded = float(f"{value:.{significant_digits}g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 1000 else f"{rounded:g}"


def format_settings(settings: Mapping[Any, Any]) -> str:
    """Returns text such as "noise scale 1, 10,000 training shots"."""
    return ", ".join(_format_setting(setting, value) for setting, value in settings.items())


def _format_setting(setting: str, value: Any) -> str:
    if setting == "noise_source" and value == "all":
        return "all sources"
    label, text = get_setting_label(setting), format_value(value)
    if setting in {"case", "data", "noise_source", "method", "optimizer", "embedding"}:
        return text
    if setting == "spread":
        return f"bandwidth {text}"
    if setting in {"m", "qubits", "layers"} and value == 1:
        return f"1 {label.removesuffix('s')}"
    is_count = setting in {*_SETTING_LABELS, "qubits", "layers"} and not isinstance(value, str)
    return f"{text} {label}" if is_count else f"{label} {text}"


def format_interval(row: pd.Series, *, is_fraction: bool = False) -> str:
    """Formats a row of a summary as "0.81 ± 0.03", or "0.98 [0.93, 1.00]" if it is asymmetric."""
    value, low, high = row["value"], row["low"], row["high"]
    decimals = 2 if is_fraction or not value else max(0, 2 - math.floor(math.log10(abs(value))))
    if pd.isna(low):
        return f"{value:,.{decimals}f}"
    if math.isclose(high - value, value - low, rel_tol=1e-6, abs_tol=1e-12):
        return f"{value:,.{decimals}f} ± {high - value:,.{decimals}f}"
    return f"{value:,.{decimals}f} [{low:,.{decimals}f}, {high:,.{decimals}f}]"


def describe_statistic(results: Results) -> str:
    """Returns text such as "mean of 5 seeds, with its 95% interval"."""
    seed_counts = results.done.groupby("task")["seed"].count()
    minimum, maximum = seed_counts.min(), seed_counts.max()
    if maximum == 1:
        return "one seed, so no interval"
    count_text = f"{maximum:,}" if minimum == maximum else f"{minimum} to {maximum:,}"
    statistic = results.options.statistic
    if statistic == "median" and maximum < MIN_SEEDS_FOR_MEDIAN_INTERVAL:
        return f"median of {count_text} seeds, too few for an interval"
    return f"{statistic} of {count_text} seeds, with its 95% interval"


def list_warnings(results: Results) -> list[str]:
    """Returns a message for each way in which `results` is incomplete or inconsistent."""
    messages = []
    if len(failed := results.failed):
        messages.append(
            f"{format_task_count(len(failed))} failed, and will be retried by the next run. The "
            f"first error: {failed['failure'].iloc[0]}"
        )
    if results.missing:
        messages.append(f"{format_task_count(results.missing)} still to run.")
    if results.damaged:
        messages.append(f"Unreadable lines in the log, which were skipped: {results.damaged:,}.")
    if len(results.versions) > 1:
        messages.append("The tasks ran under different library versions, which the page lists.")
    if results.elsewhere:
        messages.append(
            f"The log also has {format_task_count(results.elsewhere)} from earlier definitions of "
            "this study. `gqsim report --all` includes them."
        )
    return messages


def format_task_count(task_count: int) -> str:
    return f"{task_count:,} task{'s' * (task_count != 1)}"
