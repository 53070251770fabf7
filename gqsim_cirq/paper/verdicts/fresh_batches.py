"""The verdict "fresh-batches": whether resampling the batch at each evaluation helps COBYLA."""

from gqsim_cirq._utils.html import Section
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.verdicts import common
from gqsim_cirq.studies.grid import CASE_COLUMN
from gqsim_cirq.studies.report.formatting import format_interval
from gqsim_cirq.studies.results import Results, summarize_paired_difference

_HEADING = "Do fresh batches help COBYLA?"
_RESAMPLING_CASE = "fresh batches"


def build_section(results: Results) -> Section:
    cases = results.get_levels(CASE_COLUMN) if CASE_COLUMN in results.axes else []
    if not (results.has_measure("steps_used") and _RESAMPLING_CASE in cases):
        requirement = f'kind = "curve", a case named "{_RESAMPLING_CASE}", and another case'
        return common.build_inapplicable_section(_HEADING, requirement)
    loss_column = common.get_loss_column(results)
    gains = {
        case: summarize_paired_difference(
            results.done, loss_column, CASE_COLUMN, case, _RESAMPLING_CASE
        )
        for case in cases
        if case != _RESAMPLING_CASE
    }
    final_losses, step_counts = (
        results.summary(measure, [CASE_COLUMN]).set_index(CASE_COLUMN)
        for measure in (loss_column, "steps_used")
    )
    loss_text = " ".join(
        f"With {case}, COBYLA ends at a loss of {format_interval(row)} after "
        f"{step_counts.loc[case, 'value']:,.0f} evaluations."
        for case, row in final_losses.iterrows()
    )
    gain_text = "; ".join(f"{format_interval(gain)} against {case}" for case, gain in gains.items())
    claim = Claim.from_cases(
        "Fresh batches help COBYLA past local minima, to a lower loss.",
        f"{loss_text} Paired by seed, fresh batches gain {gain_text}.",
        {f"against {case}": common.is_positive(gain) for case, gain in gains.items()},
    )
    figure = common.plot_learning_curves(results, CASE_COLUMN)
    return common.build_claims_section(_HEADING, [claim], figure)
