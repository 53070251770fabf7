"""The verdict "coverage": the interval coverage of each mitigation in runs without a warning."""

from gqsim_cirq._utils.html import Section, Verdict
from gqsim_cirq.studies.report.formatting import format_settings
from gqsim_cirq.studies.results import Results

_HEADING = "Do the 95% intervals cover the noiseless values?"
_MIN_COVERAGE = 0.9


def build_coverage_section(results: Results) -> Section:
    """Lists for each mitigation the settings whose runs without a warning cover under 90%."""
    if not results.has_measure("coverage"):
        return Section(_HEADING, [Verdict('No verdict: it needs kind = "estimate" and shots.')])
    tasks = results.done.dropna(subset="coverage")
    has_warning = tasks.reindex(columns=["warning_rate"])["warning_rate"].astype(float) > 0
    other_axes, verdicts = [axis for axis in results.axes if axis != "mitigation"], []
    for mitigation, runs in tasks.groupby("mitigation", sort=False):
        warning_free_runs = runs[~has_warning[runs.index]]
        groups = warning_free_runs.groupby(other_axes or ["mitigation"], sort=False)["coverage"]
        undercovered_settings = [
            f"{format_settings(row.drop('coverage').to_dict())} ({row['coverage']:.1%})"
            for _, row in groups.mean().reset_index().iterrows()
            if row["coverage"] < _MIN_COVERAGE
        ]
        warning_count = len(runs) - len(warning_free_runs)
        text = f'"{mitigation}" warns in {warning_count} of {len(runs)} runs.'
        if undercovered_settings:
            text += f" Without a warning, it covers under {_MIN_COVERAGE:.0%} with: "
            text += "; ".join(undercovered_settings) + "."
        elif len(warning_free_runs):
            text += f" Without a warning, it covers at least {_MIN_COVERAGE:.0%} in every setting."
        verdicts.append(Verdict(text, "bad" if undercovered_settings else "good"))
    return Section(_HEADING, verdicts)
