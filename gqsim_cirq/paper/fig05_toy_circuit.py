"""Fig 5: the similarity of the two-qubit circuit without weights, for m = 1 and m = 2."""

import dataclasses

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gqsim_cirq._utils.plotting import create_figure
from gqsim_cirq.embeddings import PairEmbedding
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimators.theory.density import Density, density_of_states
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.figure import FigureDefinition, FigureSettings, plot_heatmap
from gqsim_cirq.similarity import Similarity

NO_WEIGHTS = np.zeros(0)
ANGLE_TICKS = [0, np.pi, 2 * np.pi], ["0", "π", "2π"]


@dataclasses.dataclass(frozen=True)
class ToyCircuitResult:
    """For each m, the similarity matrix (x by row, x̃ by column) and its density of states."""

    matrices: dict[int, np.ndarray]
    densities: dict[int, Density]
    claims: list[Claim]


def compute_figure(settings: FigureSettings) -> ToyCircuitResult:
    angles = create_angle_grid(settings.choose_size(101, 25))
    executors = create_toy_executors(settings)
    matrices = {
        m: executor.estimate_matrix(NO_WEIGHTS, angles, angles).value
        for m, executor in executors.items()
    }
    densities = {
        m: density_of_states(
            executor.model,
            NO_WEIGHTS,
            samples=settings.choose_size(200_000, 2000),
            bins=settings.choose_size(50, 20),
            seed=settings.seed,
            **executor.options,
        )
        for m, executor in executors.items()
    }
    x, z = angles[:, np.newaxis], angles
    fractions = {m: _compute_fraction_below(0.5, density) for m, density in densities.items()}
    claims = [
        _evaluate_equation_claim(12, 2, matrices[2] - np.cos(x / 2) ** 2 * np.cos(z / 2) ** 2),
        _evaluate_equation_claim(13, 1, matrices[1] - (np.cos(x - z) + np.cos(x + z)) / 4 - 1 / 2),
        Claim.from_test(
            "With m = 2 most pairs are dissimilar, and with m = 1 the split is even.",
            f"The fraction below 1/2 is {fractions[2]:.3f} with m = 2, and {fractions[1]:.3f} with "
            "m = 1.",
            fractions[2] > 2 / 3 and abs(fractions[1] - 0.5) < 0.05,
        ),
    ]
    return ToyCircuitResult(matrices, densities, claims)


def plot_figure(result: ToyCircuitResult) -> Figure:
    figure, (*heatmap_axes, density_axes) = create_figure(1, 3, panel_size=(3.4, 3.0))
    for axes, (m, matrix) in zip(heatmap_axes, result.matrices.items(), strict=True):
        heatmap = plot_heatmap(axes, matrix, 2 * np.pi, vmin=0, vmax=1)
        label_angle_axes(axes, xlabel=r"$\tilde{x}$", ylabel="$x$", title=f"m = {m}")
    figure.colorbar(heatmap, ax=heatmap_axes[-1], label="Similarity", shrink=0.8)
    for m, density in result.densities.items():
        density_axes.stairs(*density, label=f"m = {m}", linewidth=1.5)
    density_axes.set(xlabel="Similarity", ylabel="Density of states")
    density_axes.legend(frameon=False)
    return figure


def create_toy_executors(settings: FigureSettings) -> dict[int, Executor]:
    """Returns an executor of the toy circuit for each m."""
    return {m: settings.create_executor(Similarity(PairEmbedding.toy(), m=m)) for m in (2, 1)}


def create_angle_grid(point_count: int) -> np.ndarray:
    return np.linspace(0, 2 * np.pi, point_count)


def label_angle_axes(axes: Axes, **labels: str) -> None:
    axes.set(**labels)
    axes.set_xticks(*ANGLE_TICKS)
    axes.set_yticks(*ANGLE_TICKS)


def _compute_fraction_below(threshold: float, density: Density) -> float:
    cumulative = np.cumsum(np.append(0, density.density * np.diff(density.edges)))
    return float(np.interp(threshold, density.edges, cumulative))


def _evaluate_equation_claim(equation_number: int, m: int, errors: np.ndarray) -> Claim:
    max_error, rms_error = np.abs(errors).max(), np.sqrt(np.mean(errors**2))
    return Claim.from_test(
        f"Eq {equation_number} gives the similarity with m = {m}.",
        f"Over {errors.size:,} pairs, the largest error is {max_error:.2g}.",
        max_error <= 1e-12,
        f"to an RMS error of {rms_error:.2g}" if rms_error < 0.1 else None,
    )


FIGURE = FigureDefinition(
    title="A toy circuit, with one or both qubits measured",
    caption="In time order: RX(x̃) on qubit 0, CNOT from 0 to 1, RY(x) on qubit 0. This is the "
    "paper's matrix A1; the circuits in its text give other values.",
    compute=compute_figure,
    plot=plot_figure,
)
