"""Figs 12 to 14. They are built-in studies, which keep a log and can therefore resume."""

import dataclasses
from typing import Any

from gqsim_cirq.paper.figure import FigureDefinition
from gqsim_cirq.paper.verdicts import batch_noise, measured_qubits
from gqsim_cirq.paper.verdicts.common import get_loss_column, plot_learning_curves
from gqsim_cirq.studies.report import formatting
from gqsim_cirq.studies.report.plots import plot_curves
from gqsim_cirq.studies.results import Results


def _define_figure(study_name: str, **fields: Any) -> FigureDefinition:
    source = f"This is the study {study_name}. Its log is in the directory of that name."
    return FigureDefinition(
        study_name=study_name,
        get_warnings=_get_warnings,
        describe_source=lambda results: [source],
        **fields,
    )


def _get_warnings(results: Results) -> list[str]:
    return formatting.list_warnings(dataclasses.replace(results, elsewhere=0))


FIGURE_12 = _define_figure(
    "batch_noise",
    title="Loss noise and batch size",
    caption="Each dot is one evaluation of the same trained weights, for the first seed. The "
    "claims use every seed: medians, with 95% intervals.",
    plot=batch_noise.plot_evaluations,
    get_claims=batch_noise.evaluate_claims,
)
FIGURE_13 = _define_figure(
    "measured_qubits",
    title="Training with fewer measured qubits",
    caption="Fig 7's task, with points of 1 to 4 dimensions. Adam shows what the circuit can "
    "reach. Differences are paired by seed, with 95% intervals.",
    plot=lambda results: plot_learning_curves(results, "m"),
    get_claims=lambda results: [measured_qubits.evaluate_loss_claim(results)],
)
FIGURE_14 = _define_figure(
    "measured_qubits",
    title="The final loss by measured qubits",
    caption="The final losses of Fig 13's runs: means over seeds, with 95% intervals.",
    plot=lambda results: plot_curves(
        results, get_loss_column(results), "m", "data_options.dimension"
    ),
    get_claims=lambda results: [measured_qubits.evaluate_variance_claim(results)],
)
