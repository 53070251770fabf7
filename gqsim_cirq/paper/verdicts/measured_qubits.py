"""The verdict "measured-qubits": the paper's Figs 13 and 14, on whether a small m trains better."""

import pandas as pd

from gqsim_cirq._utils.html import Section
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.verdicts import common
from gqsim_cirq.studies.grid import CASE_COLUMN
from gqsim_cirq.studies.report.formatting import format_interval
from gqsim_cirq.studies.results import Results, summarize_paired_difference

_HEADING = "Do fewer measured qubits train better?"


def build_section(results: Results) -> Section:
    if not (results.has_measure("steps_used") and results.has_numeric_axis("m")):
        return common.build_inapplicable_section(_HEADING, 'kind = "curve" and several values of m')
    claims = [evaluate_loss_claim(results), evaluate_variance_claim(results)]
    return common.build_claims_section(_HEADING, claims, common.plot_learning_curves(results, "m"))


def evaluate_loss_claim(results: Results) -> Claim:
    """Tests whether the mean loss increases with m."""
    statement = "Measuring fewer qubits reaches a lower loss."
    losses = results.done[common.get_loss_column(results)]
    return _evaluate_increase(results, statement, "the mean loss", losses)


def evaluate_variance_claim(results: Results) -> Claim:
    """Tests whether the absolute deviation from the median increases with m (Levene's test)."""
    statement = "Measuring fewer qubits makes the final loss vary much less."
    losses = results.done[common.get_loss_column(results)]
    deviations = (losses - losses.groupby(results.done["task"]).transform("median")).abs()
    label = "the absolute deviation from the median loss"
    return _evaluate_increase(results, statement, label, deviations)


def _evaluate_increase(results: Results, statement: str, label: str, values: pd.Series) -> Claim:
    min_m, *_, max_m = levels = results.get_levels("m")
    sentences, outcomes = [], {}
    for case, tasks in common.group_tasks(results, [CASE_COLUMN, "optimizer"]):
        tasks = tasks.assign(value=values)
        means = ", ".join(f"{mean:.3f}" for mean in tasks.groupby("m")["value"].mean())
        increase = summarize_paired_difference(tasks, "value", "m", max_m, min_m)
        sentences.append(
            f"With {case}, {label} at m = {', '.join(map(str, levels))} is {means}; from "
            f"m = {min_m} to {max_m} it changes by {format_interval(increase)}."
        )
        outcomes[f"with {case}"] = common.is_positive(increase)
    return Claim.from_cases(statement, " ".join(sentences), outcomes)
