"""The report of `gqsim reproduce`: each figure, and each claim with its evidence and verdict."""

import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gqsim_cirq._utils.html import Section, Verdict, write_page
from gqsim_cirq._utils.plotting import save_figure
from gqsim_cirq.paper.reproduction import FIGURES, Reproduction
from gqsim_cirq.paper.verdicts.common import format_claim

_INTRODUCTION = (
    "The figures follow Radha and Jao, Generalized quantum similarity learning (2022), and the "
    "tutorial Quantum embeddings and metric learning, by Schuld and Ijaz. Claims are paraphrased. "
    "Every number and every verdict on this page was computed from the runs."
)


def write_reproduction_report(reproduction: Reproduction, results: Mapping[str, Any]) -> str:
    """Writes report.html and one PNG per figure. Returns the claims and verdicts as text."""
    sections, claim_rows, lines = [], [], []
    for name in reproduction.figure_names:
        definition, result = FIGURES[name], results[name]
        label = format_figure_label(name)
        heading, messages = f"{label}: {definition.title}", definition.get_warnings(result)
        parts: list[Any] = [Verdict(message, "mixed") for message in messages]
        if not (definition.study_name and len(result.failed)):
            claims, figure = definition.get_claims(result), definition.plot(result)
            file_name = f"{label.lower().replace(' ', '')}.png"
            save_figure(figure, reproduction.output_directory / file_name)
            verdicts = [format_claim(claim) for claim in claims]
            parts += [*verdicts, figure, definition.caption, *definition.describe_source(result)]
            claim_rows += [
                (label, claim.statement, claim.evidence, claim.verdict) for claim in claims
            ]
            messages += [verdict.text for verdict in verdicts]
        lines.append(heading)
        lines += [
            textwrap.fill(message, 96, initial_indent="  ", subsequent_indent="    ")
            for message in messages
        ]
        sections.append(Section(heading, parts))
    table = pd.DataFrame(claim_rows, columns=["Figure", "Claim", "This run", "Verdict"])
    summary = Section("Claims and results", [_INTRODUCTION, _format_settings(reproduction), table])
    report_path = reproduction.output_directory / "report.html"
    write_page(report_path, "The papers, reproduced", [summary, *sections])
    return "\n".join([*lines, "", f"Open {report_path}"])


def format_figure_label(name: str) -> str:
    return "Tutorial" if name == "tutorial" else f"Fig {name}"


def _format_settings(reproduction: Reproduction) -> str:
    backend, shots, budget = reproduction.backend, reproduction.shots, reproduction.budget
    settings = {
        "Values": f"{shots:,} shots per pair" if shots else "exact",
        "shots per training": budget and f"{budget:,}",
        "sampler": backend.name,
        "processor": backend.processor,
        "device": backend.device,
        "noise": backend.noise
        or (None if backend.is_remote or backend.name == "replay" else "none"),
        "noise scale": None if backend.noise_scale == 1 else f"{backend.noise_scale:g}",
        "mitigation": reproduction.mitigation,
        "seed": reproduction.seed,
        "seeds for claims about many runs": reproduction.seed_count,
    }
    entries = [f"{key}: {value}" for key, value in settings.items() if value is not None]
    return f"{'; '.join(entries)}."
