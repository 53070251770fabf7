"""The verdict "wide-scores": the paper's partial measurement and other scores in wide circuits."""

import pandas as pd

from gqsim_cirq._utils.html import Section, Verdict
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.verdicts import common
from gqsim_cirq.studies.grid import CASE_COLUMN
from gqsim_cirq.studies.report.formatting import format_interval, format_settings
from gqsim_cirq.studies.results import Results, summarize_over_seeds, summarize_paired_difference

_HEADING = "Which score keeps its signal in a wide circuit?"
_BASELINE_CASE = "all zeros"


def build_section(results: Results) -> Section:
    cases = results.get_levels(CASE_COLUMN) if CASE_COLUMN in results.axes else []
    is_applicable = results.has_measure("accuracy") and {"qubits", "m"} <= set(results.settings)
    if is_applicable and _BASELINE_CASE in cases and results.is_numeric("qubits"):
        width = results.get_levels("qubits")[-1]
        tasks = results.done[results.done["qubits"] == width]
        partial_cases = tasks[pd.to_numeric(tasks["m"], errors="coerce") < width][CASE_COLUMN]
        if len(partial_cases) and _BASELINE_CASE in set(tasks[CASE_COLUMN]):
            claim = _evaluate_claim(results, tasks, partial_cases.iloc[0])
            rankings = [
                Verdict(_rank_scores(results, shot_tasks, label))
                for label, shot_tasks in common.group_tasks(results, ["shots"], tasks)
            ]
            return Section(_HEADING, [common.format_claim(claim), *rankings])
    requirement = f'accuracies at its widest qubits, of a case "{_BASELINE_CASE}" and one with m'
    return common.build_inapplicable_section(_HEADING, requirement)


def _evaluate_claim(results: Results, tasks: pd.DataFrame, partial_case: str) -> Claim:
    gains = {
        label: summarize_paired_difference(
            spread_tasks, "accuracy", CASE_COLUMN, partial_case, _BASELINE_CASE
        )
        for label, spread_tasks in common.group_tasks(results, ["spread"], tasks)
    }
    gain_texts = [
        f"{format_interval(gain, is_fraction=True)} with {label}" for label, gain in gains.items()
    ]
    return Claim.from_cases(
        "Measuring only the first m qubits is more accurate than measuring all of them.",
        f"At {tasks['qubits'].iloc[0]} qubits, paired by seed and averaged over the shot counts, "
        f'"{partial_case}" gains {"; ".join(gain_texts)}.',
        {f"with {label}": common.is_positive(gain) for label, gain in gains.items()},
    )


def _rank_scores(results: Results, tasks: pd.DataFrame, label: str) -> str:
    """Lists the scores by their accuracy, each at its best bandwidth."""
    bandwidth_axes = [axis for axis in results.axes if axis == "spread"]
    summary = summarize_over_seeds(tasks, "accuracy", [CASE_COLUMN, *bandwidth_axes])
    summary[["low", "high"]] = summary[["low", "high"]].clip(0, 1)
    best_rows = summary.sort_values("value", ascending=False).drop_duplicates(CASE_COLUMN)
    texts = [
        f"{row[CASE_COLUMN]} {format_interval(row, is_fraction=True)}"
        + (f" ({format_settings(row[bandwidth_axes].to_dict())})" if bandwidth_axes else "")
        for _, row in best_rows.iterrows()
    ]
    return f"Best accuracy at {tasks['qubits'].iloc[0]} qubits with {label}: {'; '.join(texts)}."
