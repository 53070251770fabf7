"""`Fit`, the result of a training, and the exception that carries it after Ctrl-C."""

from __future__ import annotations  # So that inspect.signature does not need Matplotlib.

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.training.losses import LossEstimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Trained weights, with their loss, usage and history.

    Attributes:
        loss: The loss of `weights` on an independent batch, or None if `interrupted`.
        history: One row for the initial weights and one per step, with the cumulative `shots`,
            `circuits`, `calls` and `device_seconds`, and the optimizer's batch `loss`. With
            validation pairs, some rows have a `validation_loss` and a `validation_accuracy`.
        path: The weights at each row of `history`, with shape (len(history), num_weights).
        usage: The total usage, including the final loss, validation and mitigation.
        shots_per_circuit: The shots per circuit, or None if the values were exact.
        seed: The `seed` for `train` that repeats the optimizer's random choices.
        interrupted: Whether Ctrl-C ended the training. See `TrainingInterrupted`.
    """

    loss: LossEstimate | None
    history: pd.DataFrame
    path: np.ndarray
    usage: Usage
    shots_per_circuit: int | None
    seed: int
    interrupted: bool

    @property
    def weights(self) -> np.ndarray:
        """The final weights, with shape (num_weights,)."""
        return self.path[-1]

    @property
    def initial_weights(self) -> np.ndarray:
        """The weights before the first step, with shape (num_weights,)."""
        return self.path[0]

    @property
    def shots(self) -> int:
        """The total shots."""
        return self.usage.shots

    def __repr__(self) -> str:
        outcome = "interrupted" if self.interrupted else f"loss {self.loss}"
        usage = (
            f"{self.shots:,} shots in {self.usage.circuits:,} circuits" if self.shots else "exact"
        )
        return f"<Fit: {outcome} after {len(self.history) - 1:,} steps, {usage}>"

    def _repr_html_(self) -> str:
        loss = "interrupted"
        if self.loss is not None:
            low, high = self.loss.interval()
            loss = f"{self.loss}" + f", 95% interval [{low:.4f}, {high:.4f}]" * (low < high)
        rows: dict[str, object] = {"Loss": loss, "Steps": f"{len(self.history) - 1:,}"}
        if "validation_loss" in self.history:
            first, *_, last = self.history["validation_loss"].dropna().repeat(2)
            rows["Validation loss"] = f"{first:.4f} to {last:.4f}"
        rows |= {
            "Weights": f"{len(self.weights):,}",
            "Shots per circuit": self.shots_per_circuit or "exact values",
            **({"Usage": self.usage} if self.shots else {}),
            "Seed": self.seed,
        }
        return pd.Series(rows).astype(str).to_frame("Fit").to_html(justify="left")

    def plot(self, x: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plots the batch loss, the validation loss and the final loss, in the current style.

        Args:
            x: The column of `history` for the horizontal axis: "step", "shots", "circuits", "calls"
                or "device_seconds". Defaults to "shots", or to "step" for exact values.
            ax: The axes to draw on. Defaults to those of a new pyplot figure.

        Returns:
            The axes.

        Raises:
            ValueError: `x` is not one of those columns.
        """
        x = x or ("shots" if self.shots else "step")
        check_choice("x", x, ["step", "shots", "circuits", "calls", "device_seconds"])
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        history = self.history
        ax.plot(history[x], history["loss"], ".", alpha=0.5, label="batch loss")
        if "validation_loss" in history:
            rows = history.dropna(subset="validation_loss")
            ax.plot(rows[x], rows["validation_loss"], "o-", label="validation loss")
        if self.loss is not None:
            error_bars = np.abs(np.subtract(self.loss.interval(), self.loss.value))[:, np.newaxis]
            label = "final loss, 95% interval"
            ax.errorbar(history[x].iloc[-1], self.loss.value, error_bars, fmt="D", label=label)
        ax.set(xlabel=x.replace("_", " "), ylabel="loss")
        ax.legend()
        return ax


class TrainingInterrupted(KeyboardInterrupt):
    """The `KeyboardInterrupt` that `train` raises on Ctrl-C.

    Attributes:
        fit: The weights and history up to the last completed step, and the usage so far.
    """

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        self.fit = fit
