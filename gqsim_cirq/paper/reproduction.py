"""`Reproduction`: selects figures, estimates their usage and computes them."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from gqsim_cirq._utils.argument_checks import check_choice, check_integer
from gqsim_cirq.backends.backend import Backend, Session
from gqsim_cirq.backends.tracking_samplers import DryRun
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.mitigation.methods import MITIGATIONS
from gqsim_cirq.paper import (
    fig05_toy_circuit,
    fig06_retrieval,
    fig07_association,
    fig08_transition,
    fig09_classification,
    fig10_graph_completion,
    fig11_generation,
    study_figures,
    tutorial,
)
from gqsim_cirq.paper.feature_files import load_features
from gqsim_cirq.paper.figure import FigureSettings
from gqsim_cirq.studies.results import Results
from gqsim_cirq.studies.study import Study
from gqsim_cirq.training.session import PAPER_SHOTS

DEFAULT_BUDGET = 10**6
MAX_SEEDS = 1000
FIGURES = {
    "5": fig05_toy_circuit.FIGURE,
    "6": fig06_retrieval.FIGURE,
    "7": fig07_association.FIGURE,
    "8": fig08_transition.FIGURE,
    "9": fig09_classification.FIGURE,
    "10": fig10_graph_completion.FIGURE,
    "11": fig11_generation.FIGURE,
    "12": study_figures.FIGURE_12,
    "13": study_figures.FIGURE_13,
    "14": study_figures.FIGURE_14,
    "tutorial": tutorial.FIGURE,
}
# The subdirectory of `--record` for all figures that are not studies.
_FIGURES_RECORDING = "figures"


class Reproduction:
    """A validated request for figures. The arguments are the options of `gqsim reproduce`.

    Attributes:
        figure_names: The selected keys of `FIGURES`, in its order.
        figure_backend: The backend for `compute_figures`.
    """

    def __init__(
        self,
        figure_names: Iterable[str],
        backend: Backend,
        *,
        output_directory: Path,
        data_directory: Path | None = None,
        shots: float | None = None,
        budget: float | None = None,
        mitigation: str | None = None,
        seed: int = 0,
        seed_count: int = 20,
    ) -> None:
        self.figure_names = _select_figures(figure_names, has_data=data_directory is not None)
        self.backend, self.output_directory = backend, output_directory
        self.figure_backend = self._derive_backend(_FIGURES_RECORDING)
        if mitigation is not None:
            check_choice("mitigation", mitigation, MITIGATIONS)
        self.mitigation, self.seed = mitigation, check_integer("seed", seed, 0, 2**31)
        self.seed_count = check_integer("seeds", seed_count, 1, MAX_SEEDS)
        self.shots = self.budget = None
        if (shots, budget) != (None, None) or not backend.is_exact:
            self.shots = check_integer("shots", PAPER_SHOTS if shots is None else shots, 2)
            self.budget = check_integer("budget", DEFAULT_BUDGET if budget is None else budget)
        elif mitigation is not None:
            raise ValueError(f"--mitigation {mitigation} requires --shots.")
        has_tutorial = "tutorial" in self.figure_names
        self._tutorial_data = load_features(data_directory, self.seed) if has_tutorial else None
        study_names = dict.fromkeys(FIGURES[name].study_name for name in self.figure_names)
        self._studies = {name: self._load_study(name) for name in study_names if name}

    @functools.cached_property
    def max_usage(self) -> Usage:
        """An upper bound on the remaining usage, from a dry run."""
        total = Usage()
        if self.shots is None:
            return total
        for name, study in self._studies.items():
            total += study.usage(self.output_directory / name, access=self._derive_backend(name))
        dry_run_backend = dataclasses.replace(self.figure_backend, dry_run=True, max_shots=None)
        with dry_run_backend.open(seed=self.seed) as session:
            dict(self.compute_figures(session))
            return total + cast(DryRun, session.sampler).most

    def compute_figures(self, session: Session) -> Iterator[tuple[str, Any]]:
        """Yields the name and result of each selected figure that is not a study."""
        settings = FigureSettings(
            session, self.shots, self.budget, self.mitigation, self.seed, self.seed_count
        )
        for name in self.figure_names:
            if (compute := FIGURES[name].compute) is not None:
                arguments = [self._tutorial_data] if name == "tutorial" else []
                yield name, compute(settings, *arguments)

    def run_studies(self, worker_count: int | None = None) -> dict[str, Results]:
        """Returns the results of each selected figure that is a study, by figure name."""
        results_by_study = {
            name: study.run(
                self.output_directory / name,
                workers=worker_count,
                access=self._derive_backend(name),
            )
            for name, study in self._studies.items()
        }
        return {
            name: results_by_study[study_name]
            for name in self.figure_names
            if (study_name := FIGURES[name].study_name)
        }

    def _derive_backend(self, subdirectory: str) -> Backend:
        """Returns a backend that records in `subdirectory` of the user's recording directory."""
        record = self.backend.record and Path(self.backend.record, subdirectory)
        return dataclasses.replace(self.backend, record=record)

    def _load_study(self, name: str) -> Study:
        backend = self.backend
        if backend.name == "replay":
            raise ValueError(
                "--sampler replay does not apply to Figs 12 to 14, which are studies and resume "
                "from their logs. Select other figures, or repeat the original command."
            )
        overrides: dict[str, Any] = {
            "seeds": range(self.seed, self.seed + self.seed_count),
            "shots": self.shots,
            "noise_scale": None if backend.noise_scale == 1 else backend.noise_scale,
            "sampler": backend.sampler,
            "device": backend.device,
            "noise": backend.noise,
            "processor": backend.processor,
        }
        if name == "measured_qubits":
            overrides.update(budget=self.budget, test_shots=self.shots, mitigation=self.mitigation)
        overrides = {key: value for key, value in overrides.items() if value is not None}
        return Study.load(name, **overrides)


def _select_figures(names: Iterable[str], *, has_data: bool) -> list[str]:
    """Returns keys of `FIGURES`. With no `names`, all of them, or the tutorial if `has_data`."""
    keys = {re.sub(r"^fig(ure)?[\W_]*0*", "", name.strip().lower()) for name in names}
    for key in keys:
        check_choice("figure", key, FIGURES)
    if has_data and keys and "tutorial" not in keys:
        raise ValueError("--data applies only to the tutorial. Add `tutorial` to the figures.")
    keys = keys or ({"tutorial"} if has_data else set(FIGURES))
    return [key for key in FIGURES if key in keys]
