"""The definition of a figure, the settings of a run, and shared plot helpers."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from gqsim_cirq._utils.plotting import COLOURS
from gqsim_cirq.backends.backend import Session
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.similarity import Similarity

BLUE, ORANGE = COLOURS[:2]
SCATTER_STYLE: dict[str, Any] = {"s": 16, "edgecolors": "white", "linewidths": 0.5, "zorder": 3}
# The parameters of an estimator's control. It uses exact, noiseless values, and so no shots.
UNTRAINED_PARAMETERS = {"steps": 0}


@dataclasses.dataclass(frozen=True)
class FigureSettings:
    """The settings of one run of the figures.

    Attributes:
        session: The open backend.
        shots: Shots per circuit, or None for exact values.
        budget: The total shots of each training.
        seed_count: The number of consecutive seeds, from `seed`, for claims about many runs.
    """

    session: Session
    shots: int | None = None
    budget: int | None = None
    mitigation: str | None = None
    seed: int = 0
    seed_count: int = 20

    @property
    def estimator_parameters(self) -> dict[str, Any]:
        return {
            "sampler": self.session.sampler,
            "device": self.session.device,
            "shots": self.shots,
            "budget": self.budget,
            "mitigation": self.mitigation,
        }

    def create_executor(self, similarity: Similarity) -> Executor:
        return Executor.from_session(
            self.session, similarity, shots=self.shots, mitigation=self.mitigation
        )

    def choose_size(self, exact_size: int, sampled_size: int) -> int:
        """Returns the size of a grid or sample, which is smaller if each point uses shots."""
        return exact_size if self.shots is None else sampled_size


@dataclasses.dataclass(frozen=True, kw_only=True)
class FigureDefinition:
    """One figure of the report. Its result comes from `compute`, or from the study `study_name`.

    Attributes:
        plot: Draws the result.
        get_claims: Returns the tested claims of the result.
        get_warnings: Returns the warnings that precede the claims.
        describe_source: Returns the paragraphs on the result's origin, which follow `caption`.
    """

    title: str
    caption: str
    compute: Callable[..., Any] | None = None
    study_name: str | None = None
    plot: Callable[[Any], Figure]
    get_claims: Callable[[Any], Sequence[Claim]] = operator.attrgetter("claims")
    get_warnings: Callable[[Any], list[str]] = lambda result: []
    describe_source: Callable[[Any], list[str]] = lambda result: []


def create_grid_points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Returns one row per grid point. Values at these points reshape to (len(y), len(x))."""
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


def plot_heatmap(axes: Axes, values: np.ndarray, side_length: float, **style: Any) -> QuadMesh:
    """Plots `values` on a square from 0 to `side_length`, with row 0 at the bottom."""
    coordinates = np.linspace(0, side_length, len(values))
    heatmap = axes.pcolormesh(coordinates, coordinates, values, **style)
    axes.set(aspect="equal", xlim=(0, side_length), ylim=(0, side_length))
    return heatmap
