"""The registry of all verdicts, and the public `write_report`, which uses it."""

import dataclasses
import os
from pathlib import Path

from gqsim_cirq._utils.config import validate_config
from gqsim_cirq.datasets.output import write_csv
from gqsim_cirq.paper.verdicts import (
    batch_noise,
    class_ratio,
    fresh_batches,
    measured_qubits,
    optimizers,
    smooth_landscape,
    wide_scores,
)
from gqsim_cirq.studies.grid import ReportOptions
from gqsim_cirq.studies.report.report import GENERIC_VERDICTS, VerdictBuilder, write_report_files
from gqsim_cirq.studies.results import Results

# The keys are the members of `studies.grid.VERDICT_NAMES`.
VERDICTS: dict[str, VerdictBuilder] = {
    **GENERIC_VERDICTS,
    "batch-noise": batch_noise.build_section,
    "class-ratio": class_ratio.build_section,
    "fresh-batches": fresh_batches.build_section,
    "measured-qubits": measured_qubits.build_section,
    "optimizers": optimizers.build_section,
    "smooth-landscape": smooth_landscape.build_section,
    "wide-scores": wide_scores.build_section,
}


def write_report(
    folder: str | os.PathLike[str], *, target: float | None = None, everything: bool = False
) -> str:
    """Writes report.html, results.csv, summary.csv and the figures of a study from its log.

    Args:
        folder: The output directory of the study.
        target: Overrides the study's target value for its first measure.
        everything: Whether to include the tasks of earlier definitions of the study.

    Returns:
        The main table and the verdicts, as text.

    Raises:
        ValueError: `folder` has no study log, or `target` is not a finite number.
    """
    results = Results.load(folder, everything=everything)
    if target is not None:
        options = dict(results.options) | {"target": target}
        results = dataclasses.replace(
            results, options=validate_config(ReportOptions, options, "write_report")
        )
    write_csv(results.table, Path(folder) / "results.csv")
    return write_report_files(results, Path(folder), VERDICTS)
