"""The verdict "class-ratio": the paper's rule of choosing the m whose ζ matches the pair ratio."""

import math

from gqsim_cirq._utils.html import Section
from gqsim_cirq.estimators.theory.density import zeta
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.verdicts import common
from gqsim_cirq.studies.report.formatting import format_interval, get_measure_label
from gqsim_cirq.studies.results import Results, is_fraction, summarize_paired_difference

_HEADING = "Does the class ratio predict the best m?"


def build_section(results: Results) -> Section:
    if not (results.has_measure("pair_ratio") and results.has_numeric_axis("m")):
        return common.build_inapplicable_section(_HEADING, 'kind = "curve" and several values of m')
    claims = [_evaluate_claim(results, measure) for measure in results.measures]
    return common.build_claims_section(_HEADING, claims)


def _evaluate_claim(results: Results, measure: str) -> Claim:
    """The claim holds unless the best m is significantly better than the predicted m."""
    sign = -1 if is_fraction(measure) else 1
    sentences, outcomes = [], {}
    for case, tasks in common.group_tasks(results, [axis for axis in results.axes if axis != "m"]):
        tasks, ratio = tasks.assign(cost=sign * tasks[measure]), tasks["pair_ratio"].mean()
        costs = tasks.groupby("m")["cost"].mean()
        predicted_m = min(costs.index, key=lambda m: abs(math.log(zeta(m) / ratio)))
        best_m = costs.idxmin()
        difference = summarize_paired_difference(tasks, "cost", "m", predicted_m, best_m)
        comparison = "the best"
        if best_m != predicted_m:
            comparison = f"worse than m = {best_m} by {format_interval(difference)}"
        sentences.append(
            f"With {case} (ratio {ratio:.2f}) it gives m = {predicted_m}, {comparison}."
        )
        outcomes[f"with {case}"] = common.is_not_positive(difference)
    statement = (
        "The m whose ζ is nearest to the ratio of similar to dissimilar pairs is the one to "
        f"choose, by {get_measure_label(results, measure)}."
    )
    return Claim.from_cases(statement, " ".join(sentences), outcomes)
