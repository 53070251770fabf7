"""`ParameterizedCircuit`: a symbolic circuit and the batched map from inputs to symbol values."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import Value
from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq.circuits.rotations import Quaternion

# Part of the circuit digest and the results in recordings: with another value, stored jobs are not
# found.
MEASUREMENT_KEY = "m"
PLACEHOLDER_SYMBOL = "unused"  # Sets the length of a sweep over a circuit without symbols.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ParameterizedCircuit:
    """A circuit and an expression for each of its symbols. Instances compare by identity.

    Attributes:
        quaternions: The unitary that some symbolic `PhasedXZGate`s were compiled from, by their
            (x, z, axis phase) exponents. A simulator can use it and skip the Euler angles.
    """

    circuit: cirq.FrozenCircuit
    symbols: Mapping[str, Value]
    quaternions: Mapping[tuple[Any, Any, Any], Quaternion] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def program(self) -> Program:
        return Program(list(self.symbols.values()))

    def evaluate_symbols(self, inputs: ProgramInputs) -> np.ndarray:
        """Returns the value of each symbol for each row of `inputs`, shape (rows, symbols)."""
        return check_finite_results(self.program.run(inputs))

    def build_sweep(self, inputs: ProgramInputs) -> cirq.Sweep:
        """Returns a sweep with one point per row of `inputs`."""
        return convert_to_sweep(self.symbols, self.evaluate_symbols(inputs))


def convert_to_sweep(symbols: Collection[str], angles: np.ndarray) -> cirq.Sweep:
    """Returns a sweep with one point per row of `angles`, even if `symbols` is empty."""
    if not symbols:
        return cirq.Points(PLACEHOLDER_SYMBOL, [0.0] * len(angles))
    return cirq.Zip(*map(cirq.Points, symbols, angles.T.tolist(), strict=True))


def bind_single_point(circuit: cirq.Circuit, sweep: cirq.Sweep) -> cirq.Circuit:
    """Resolves `circuit` at the only point of `sweep`."""
    if len(sweep) != 1:
        raise ValueError(f"bind takes one row, not {len(sweep)}. For several rows, use sweep.")
    return cirq.resolve_parameters(circuit, sweep[0])


def check_finite_results(results: np.ndarray) -> np.ndarray:
    """Returns `results`, or raises ValueError that names the first row with NaN or infinity."""
    if not np.isfinite(results).all():
        row = np.argwhere(~np.isfinite(results))[0, 0]
        raise ValueError(
            f"An angle is NaN or infinite in row {row}. Inputs must be inside the domain of the "
            "circuit's functions (log, sqrt, asin, acos, division)."
        )
    return results
