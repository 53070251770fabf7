"""The interface of a mitigation method for pairs, and the assembly of its result."""

import abc
import warnings
from collections.abc import Iterable

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.mitigation.fitting import Correction
from gqsim_cirq.estimation.results import MitigatedEstimate

# Calibration shots grow with the pair count up to this, beyond which they do not reduce the error.
MAX_CALIBRATED_PAIRS = 32


class MitigationFitWarning(UserWarning):
    """The data contradict the noise model that a mitigation method assumes."""


class MethodPlan(abc.ABC):
    """The circuits and shot counts of one method, which do not depend on any result."""

    @abc.abstractmethod
    def estimate_usage(self, limits: JobLimits | None) -> Usage:
        """Returns the usage of `execute`. The plan must have a shot count."""

    @abc.abstractmethod
    def execute(
        self, inputs: ProgramInputs, adapter: SamplerAdapter, *, is_matrix: bool
    ) -> MitigatedEstimate:
        """Runs the circuits, and raises NoiseFloorError once the measured signal is too small."""


def assemble_estimate(
    corrections: Iterable[tuple[slice | np.ndarray, Correction]],
    raw_values: np.ndarray,
    shots: np.ndarray,
    shape: tuple[int, ...],
    total_shots: int,
) -> MitigatedEstimate:
    """Applies corrections to subsets of the pairs, in order, and issues their first warning."""
    arrays, fit_warning = np.empty((3, len(raw_values))), None
    for pairs, correction in corrections:
        arrays[0, pairs], arrays[1, pairs], arrays[2, pairs], warning = correction
        fit_warning = fit_warning or warning
    issue_fit_warning(fit_warning)
    value, variance, systematic_variance = arrays.reshape(3, *shape)
    return MitigatedEstimate(
        value,
        variance,
        systematic_variance,
        raw_values.reshape(shape),
        shots.reshape(shape),
        total_shots,
        fit_warning,
    )


def issue_fit_warning(fit_warning: str | None) -> None:
    if fit_warning is not None:
        # The text before the colon has no numbers, so Python shows it once in a training run.
        warnings.warn(
            f"The mitigation's model does not fit. {fit_warning.partition(':')[0]}. The "
            "estimate's fit_warning has the details.",
            MitigationFitWarning,
            stacklevel=1,
        )
