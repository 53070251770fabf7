"""The result of `plan_matrix`, as objects, a table and text."""

import dataclasses
import math
import textwrap
from typing import TYPE_CHECKING

import cirq
from numpy.typing import ArrayLike

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.shot_planning.matrix_methods import MatrixMethod

if TYPE_CHECKING:
    import pandas as pd

_TEXT_WIDTH = 100


@dataclasses.dataclass(frozen=True)
class MatrixOption:
    """One method of estimating the matrix, with its shot count, cost and expected error.

    Attributes:
        method: The `name`, compiled `model`, `mitigation` and `landmarks`.
        shots: The argument `shots` of the estimate.
        usage: The usage at `shots`, equal to that of a dry run.
        error: The expected RMS difference from the noiseless values of `method.model`. It is
            infinite if too little signal remains for mitigation, and NaN if it was not simulated.
        meets_target: Whether the option is within the budget, or reaches the precision.
        untiled_usage: For a tiled model, the usage of one copy at the same `shots`.
    """

    method: MatrixMethod
    shots: int
    usage: Usage
    error: float
    meets_target: bool
    untiled_usage: Usage | None = None

    def __str__(self) -> str:
        method, copy_count = self.method, self.method.model.copy_count
        parts = [method.name]
        parts += [f"landmarks={method.landmarks}"] * (method.landmarks is not None)
        parts += [f"{copy_count} copies"] * (copy_count > 1)
        parts += [f"mitigation={method.mitigation!r}"] * (method.mitigation is not None)
        return ", ".join([*parts, f"shots={self.shots:,}"])

    def estimate_matrix(
        self,
        weights: ArrayLike,
        xa: ArrayLike,
        xb: ArrayLike | None = None,
        *,
        sampler: cirq.Sampler,
    ) -> Estimate:
        """Runs this option.

        Args:
            weights: Shape (num_weights,).
            xa: The rows' features in radians.
            xb: The columns' features. Omit it for a Gram matrix.
            sampler: Any `cirq.Sampler` for the planned device.

        Returns:
            An `Estimate` with shape (rows, columns).

        Raises:
            ValueError: `xb` is passed to an option that uses symmetry, or as in
                `gq.estimate_matrix`.
        """
        if xb is not None and self.method.uses_symmetry:
            raise ValueError(f"xb must be omitted, because {self} is planned for a Gram matrix.")
        return self.method.estimate_values(weights, xa, xb, sampler, self.shots)


@dataclasses.dataclass(frozen=True, repr=False)
class MatrixPlan:
    """The options for one matrix. `str` formats them.

    Attributes:
        title: The model, matrix, device and target.
        options: Every method that applies.
        best: The option for the requested similarity that meets the target with the least error
            (for a budget) or device time (for a precision), or None.
        notes: The reasons for omitted methods and errors.
    """

    title: str
    options: tuple[MatrixOption, ...]
    best: MatrixOption | None
    notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """One row per option. `tiling_saving` is the fraction of device time at equal `shots`."""
        import pandas as pd

        return pd.DataFrame(
            {
                "method": option.method.name,
                "copies": option.method.model.copy_count,
                "mitigation": option.method.mitigation or "none",
                "circuits": option.usage.circuits,
                "shots": option.shots,
                "total_shots": option.usage.shots,
                "device_seconds": option.usage.device_seconds,
                "error": option.error,
                "tiling_saving": _compute_saving(option, "device_seconds"),
                "meets_target": option.meets_target,
                "same_quantity": option.method.is_same_quantity,
            }
            for option in self.options
        )

    def __repr__(self) -> str:
        table = self.table
        is_other_quantity, misses_target = ~table.pop("same_quantity"), ~table.pop("meets_target")
        table["method"] += is_other_quantity.map({True: "*", False: ""})
        table[""] = misses_target.map({True: "misses the target", False: ""})
        count_columns = "circuits", "shots", "total_shots", "device_seconds"
        formatters = dict.fromkeys(count_columns, "{:,.0f}".format)
        formatters |= {"error": "{:.4f}".format, "tiling_saving": "{:.0%}".format}
        table_text = table.to_string(index=False, formatters=formatters, na_rep="-")
        notes = [self._describe_best(), *self._describe_tiling()]
        if is_other_quantity.any():
            notes.append("* Another similarity than the model's. Its error is from its own values.")
        paragraphs = [
            textwrap.fill(text, _TEXT_WIDTH) for text in (self.title, *notes, *self.notes)
        ]
        lines = [paragraphs[0], "", *table_text.splitlines(), "", *paragraphs[1:]]
        return "\n".join(map(str.rstrip, lines))

    def _describe_best(self) -> str:
        if (best := self.best) is None:
            return "No method is known to meet the target for this similarity."
        return f"Best: {best}: an RMS error of {best.error:.2g} from {best.usage}."

    def _describe_tiling(self) -> list[str]:
        """Describes the first tiled option, preferring the best and those that meet the target."""
        tiled = [option for option in (self.best, *self.options) if option and option.untiled_usage]
        tiled.sort(key=lambda option: not option.meets_target)
        return [
            f"Tiling saves {_compute_saving(option, 'shots'):.0%} of the shots and "
            f"{_compute_saving(option, 'device_seconds'):.0%} of the device time of {option}."
            for option in tiled[:1]
        ]


def _compute_saving(option: MatrixOption, field: str) -> float:
    if option.untiled_usage is None:
        return math.nan
    return 1 - getattr(option.usage, field) / getattr(option.untiled_usage, field)
