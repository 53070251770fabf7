"""The verdict "optimizers": the paper's COBYLA against the other optimizers, at equal cost."""

from gqsim_cirq._utils.html import Section
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.verdicts import common
from gqsim_cirq.studies.report.formatting import format_interval
from gqsim_cirq.studies.results import Results, summarize_paired_difference

_HEADING = "Does the paper's COBYLA tolerate a noisy landscape?"


def build_section(results: Results) -> Section:
    loss_column = common.get_loss_column(results)
    if not (results.has_measure(loss_column) and "optimizer" in results.settings):
        return common.build_inapplicable_section(_HEADING, 'kind = "train" or "curve"')
    sentences, outcomes = [], {}
    other_axes = [axis for axis in results.axes if axis != "optimizer"]
    for case, tasks in common.group_tasks(results, other_axes):
        losses = tasks.groupby("optimizer")[loss_column].agg(results.options.statistic)
        ranking = losses.sort_values().index
        if "paper" not in ranking or len(ranking) < 2:
            requirement = 'the optimizer "paper" and another, in every setting'
            return common.build_inapplicable_section(_HEADING, requirement)
        best_other = ranking.drop("paper")[0]
        excess = summarize_paired_difference(tasks, loss_column, "optimizer", "paper", best_other)
        sentences.append(
            f"With {case} it ranks {ranking.get_loc('paper') + 1} of {len(ranking)}, and its "
            f"loss minus that of {best_other} is {format_interval(excess)}."
        )
        outcomes[f"with {case}"] = common.is_not_positive(excess)
    statement = "COBYLA on random batches suits noisy landscapes: no optimizer here does better."
    claim = Claim.from_cases(statement, " ".join(sentences), outcomes)
    return common.build_claims_section(_HEADING, [claim])
