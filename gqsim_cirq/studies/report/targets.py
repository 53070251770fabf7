"""The verdicts "least-budget" and "noise-limit": where the first measure crosses the target."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from gqsim_cirq._utils.html import Section, Verdict
from gqsim_cirq.studies.report import formatting
from gqsim_cirq.studies.report.formatting import format_value
from gqsim_cirq.studies.results import COST_AXES, NOISE_AXES, Results, is_fraction

_MAX_SENTENCES = 8
_MAX_TABLE_ROWS = 100


@dataclasses.dataclass(frozen=True)
class Crossing:
    """The x value at which a curve crosses a target.

    Attributes:
        x: The crossing. Like `low` and `high`, it is -inf below `min_x` and inf above `max_x`.
        low: With `high`, the x values at which the bounds of the curve's interval cross.
        min_x: With `max_x`, the range of the curve.
        recoveries: The x values past the crossing at which a non-monotonic curve meets the target.
    """

    x: float
    low: float
    high: float
    min_x: float
    max_x: float
    recoveries: tuple[float, ...]


def find_crossing(
    curve: pd.DataFrame, x: str, target: float, *, is_maximized: bool, improves_with_x: bool
) -> Crossing:
    """Scans the summary `curve` from its most favourable `x` to its first miss of `target`."""
    curve = curve.sort_values(x, ascending=not improves_with_x)
    x_values = curve[x].to_numpy(float)
    sign, scan_limit = (1 if is_maximized else -1), (-math.inf if improves_with_x else math.inf)
    value_margins, *bound_margins = sign * (
        curve[["value", "low", "high"]].to_numpy(float).T - target
    )

    def interpolate_first_miss(margins: np.ndarray) -> float:
        if np.isnan(margins).any():
            return math.nan
        if (margins >= 0).all():
            return scan_limit
        if (index := int(np.argmax(margins < 0))) == 0:
            return -scan_limit
        start, end = x_values[index - 1 : index + 1]
        fraction = margins[index - 1] / (margins[index - 1] - margins[index])
        # Budgets and noise scales are swept geometrically, so interpolate on a logarithmic scale.
        if min(start, end) > 0:
            return float(start * (end / start) ** fraction)
        return float(start + (end - start) * fraction)

    low, high = sorted(map(interpolate_first_miss, bound_margins))
    meets_target = value_margins >= 0
    recoveries = tuple(sorted(x_values[meets_target & np.logical_or.accumulate(~meets_target)]))
    return Crossing(
        interpolate_first_miss(value_margins), low, high, x_values.min(), x_values.max(), recoveries
    )


def build_least_budget_section(results: Results) -> Section | None:
    """Reports the minimum shots or device seconds that reach the target, if there is a target."""
    x, target = _find_numeric_axis(results, COST_AXES), results.options.target
    if x is None or target is None:
        return None
    unit = formatting.get_setting_label(x)

    def describe_crossing(crossing: Crossing) -> str:
        if crossing.x == math.inf:
            maximum = format_value(crossing.max_x)
            return f"misses {target:g} even at {maximum} {unit}, the most tried"
        if crossing.x == -math.inf:
            return f"reaches {target:g} by {format_value(crossing.min_x)} {unit}, the fewest tried"
        return f"reaches {target:g} at about {format_value(crossing.x, 2)} {unit}"

    heading = "How much device time?" if x == "device_seconds" else "How many shots?"
    return Section(heading, _build_section_parts(results, x, target, describe_crossing))


def build_noise_limit_section(results: Results) -> Section | None:
    """Reports the maximum noise scale that meets the target, if there is a target."""
    x, target = _find_numeric_axis(results, NOISE_AXES), results.options.target
    if x is None or target is None:
        return None
    unit = formatting.get_setting_label(x)

    def describe_crossing(crossing: Crossing) -> str:
        if crossing.x == -math.inf:
            return f"misses {target:g} even at {unit} {format_value(crossing.min_x)}"
        if crossing.x == math.inf:
            maximum = format_value(crossing.max_x)
            return f"still meets {target:g} at {unit} {maximum}, the most tried"
        return f"meets {target:g} up to a {unit} of about {format_value(crossing.x, 2)}"

    return Section("How much noise?", _build_section_parts(results, x, target, describe_crossing))


def _find_numeric_axis(results: Results, candidates: tuple[str, ...]) -> str | None:
    return next(filter(results.has_numeric_axis, candidates), None)


def _build_section_parts(
    results: Results, x: str, target: float, describe_crossing: Callable[[Crossing], str]
) -> list[Any]:
    """Returns a sentence for each curve at the reference setting, and a table of all curves."""
    label = formatting.get_measure_label(results, results.measures[0])
    parts: list[Any] = []
    crossings = _find_crossings(results, x, target, _choose_reference_setting(results, x))
    for settings, crossing in itertools.islice(crossings, _MAX_SENTENCES):
        prefix = f"With {formatting.format_settings(settings)}, " if settings else ""
        interval = _format_crossing_interval(crossing)
        suffix = f" (95% interval: {interval})." if interval else "."
        if recoveries := "; ".join(map(format_value, crossing.recoveries)):
            suffix += f" The curve is not monotonic: it also meets the target at {recoveries}."
        meets_target = crossing.x != (math.inf if x in COST_AXES else -math.inf)
        text = formatting.capitalize_first(f"{prefix}{label} {describe_crossing(crossing)}{suffix}")
        parts.append(Verdict(text, "good" if meets_target else "bad"))
    crossings = _find_crossings(results, x, target, {})
    rows = [
        {formatting.get_setting_label(key): format_value(value) for key, value in settings.items()}
        | {
            formatting.get_setting_label(x): _format_x_value(crossing.x, crossing),
            "95% interval": _format_crossing_interval(crossing),
        }
        for settings, crossing in itertools.islice(crossings, _MAX_TABLE_ROWS)
    ]
    if len(rows) > len(parts):
        suffix = f", in the first {_MAX_TABLE_ROWS} cases" if len(rows) == _MAX_TABLE_ROWS else ""
        parts += [f"Where {label} crosses {target:g}{suffix}:", pd.DataFrame(rows)]
    return parts


def _choose_reference_setting(results: Results, x: str) -> dict[str, Any]:
    """Returns the noise scale nearest to 1 for a cost axis, and the maximum cost for noise."""
    if x in COST_AXES and (noise_axis := _find_numeric_axis(results, NOISE_AXES)):
        scales = results.get_levels(noise_axis)
        return {noise_axis: min(scales, key=lambda scale: (abs(scale - 1), -scale))}
    if x in NOISE_AXES and (cost_axis := _find_numeric_axis(results, COST_AXES)):
        return {cost_axis: results.get_levels(cost_axis)[-1]}
    return {}


def _find_crossings(
    results: Results, x: str, target: float, fixed_settings: dict[str, Any]
) -> Iterator[tuple[dict[str, Any], Crossing]]:
    measure, other_axes = results.measures[0], [axis for axis in results.axes if axis != x]
    summary = results.summary(measure)
    for axis, value in fixed_settings.items():
        summary = summary[summary[axis] == value]
    options = {"is_maximized": is_fraction(measure), "improves_with_x": x in COST_AXES}
    for values, curve in summary.groupby(other_axes, sort=False) if other_axes else [((), summary)]:
        yield dict(zip(other_axes, values, strict=True)), find_crossing(curve, x, target, **options)


def _format_x_value(x: float, crossing: Crossing) -> str:
    if x == math.inf:
        return f"over {format_value(crossing.max_x)}"
    if x == -math.inf:
        return f"under {format_value(crossing.min_x)}" if crossing.min_x else "not met even at 0"
    return format_value(x, 2)


def _format_crossing_interval(crossing: Crossing) -> str:
    low, high = crossing.low, crossing.high
    if math.isnan(low) or (low == high and math.isinf(low)):
        return ""
    low_text = "0" if low == -math.inf and crossing.min_x == 0 else _format_x_value(low, crossing)
    return f"{low_text} to {_format_x_value(high, crossing)}"
