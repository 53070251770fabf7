"""Fig 6: the retrieval loss of the toy circuit, for m = 1 and m = 2."""

import dataclasses

import numpy as np
from matplotlib import colors
from matplotlib.figure import Figure

from gqsim_cirq._utils.plotting import create_figure
from gqsim_cirq.estimators.theory import retrieval_advantage, retrieval_loss
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.fig05_toy_circuit import (
    ANGLE_TICKS,
    NO_WEIGHTS,
    create_angle_grid,
    create_toy_executors,
    label_angle_axes,
)
from gqsim_cirq.paper.figure import FigureDefinition, FigureSettings, plot_heatmap

POSITIVE_SUPPORT = 0.3
NEGATIVE_SUPPORT = 0.5
# The spacing of the candidates can determine the sign of a smaller difference.
_MIN_TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class RetrievalResult:
    """The data of Fig 6.

    Attributes:
        losses: For each m, Eq 16 at each of `candidates`.
        advantage: Eq 17 on a grid of both supports, each from 0 to 2π.
    """

    candidates: np.ndarray
    losses: dict[int, np.ndarray]
    advantage: np.ndarray
    claims: list[Claim]


def compute_figure(settings: FigureSettings) -> RetrievalResult:
    candidates = create_angle_grid(settings.choose_size(2001, 41))
    executors, supports = create_toy_executors(settings), [POSITIVE_SUPPORT, NEGATIVE_SUPPORT]
    losses = {
        m: retrieval_loss(*executor.estimate_matrix(NO_WEIGHTS, supports, candidates).value)
        for m, executor in executors.items()
    }
    support_grid = create_angle_grid(settings.choose_size(101, 21))
    advantage = retrieval_advantage(
        executors[1].model,
        executors[2].model,
        NO_WEIGHTS,
        support_grid,
        support_grid,
        candidates,
        **executors[1].options,
    )
    # The loss is equal at x̃ and 2π - x̃.
    minimizers = {m: np.pi - abs(np.pi - candidates[loss.argmin()]) for m, loss in losses.items()}
    minima = {m: loss.min() for m, loss in losses.items()}
    max_stderr = 0.0 if settings.shots is None else 0.5 / settings.shots**0.5
    tolerance = max(max_stderr, _MIN_TOLERANCE)
    better_fraction = np.mean(advantage < -tolerance)
    worse_fraction = np.mean(advantage > tolerance)
    claims = [
        Claim.from_test(
            f"The x̃ most similar to {POSITIVE_SUPPORT} and dissimilar to {NEGATIVE_SUPPORT} is "
            "near π/2 for both m.",
            f"It is {minimizers[1]:.3f} with m = 1, and {minimizers[2]:.3f} with m = 2.",
            all(abs(minimizer - np.pi / 2) < 0.2 for minimizer in minimizers.values()),
        ),
        Claim.from_test(
            "The minimum loss is much lower with m = 1.",
            f"It is {minima[1]:.4f} with m = 1, and {minima[2]:.4f} with m = 2.",
            minima[1] < minima[2] - tolerance,
        ),
        Claim.from_test(
            "For any two supports, m = 1 separates them at least as well as m = 2.",
            f"By over {tolerance:.2g}, it is better for {better_fraction:.0%} and worse for "
            f"{worse_fraction:.0%}.",
            not worse_fraction,
            f"for {1 - worse_fraction:.0%} of the supports"
            if better_fraction > worse_fraction
            else None,
        ),
    ]
    return RetrievalResult(candidates, losses, advantage, claims)


def plot_figure(result: RetrievalResult) -> Figure:
    figure, (loss_axes, advantage_axes) = create_figure(1, 2)
    for m, loss in result.losses.items():
        (line,) = loss_axes.plot(result.candidates, loss, label=f"m = {m}")
        loss_axes.plot(result.candidates[loss.argmin()], loss.min(), "o", color=line.get_color())
    loss_axes.set(xlabel=r"$\tilde{x}$", ylabel="Loss (Eq 16)")
    loss_axes.set(title=f"Like $x_s$ = {POSITIVE_SUPPORT}, unlike $x_d$ = {NEGATIVE_SUPPORT}")
    loss_axes.set_xticks(*ANGLE_TICKS)
    loss_axes.legend(frameon=False)
    heatmap = plot_heatmap(
        advantage_axes, result.advantage, 2 * np.pi, cmap="RdBu_r", norm=colors.CenteredNorm()
    )
    label_angle_axes(advantage_axes, xlabel="$x_d$", ylabel="$x_s$", title="Blue: m = 1 is better")
    figure.colorbar(heatmap, label="λ (Eq 17)")
    return figure


FIGURE = FigureDefinition(
    title="Retrieval with the toy circuit",
    caption="The loss is low where x̃ is similar to one support and dissimilar to the other. λ is "
    "the minimum loss with m = 1 minus that with m = 2.",
    compute=compute_figure,
    plot=plot_figure,
)
