"""`CircuitFragment`: an embedding's operations, with one symbol per parameterized gate."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import cirq
import sympy

from gqsim_cirq._numba.expressions import SHIFTS, Expression, Value, read_column
from gqsim_cirq.circuits.decomposition import decompose_operations, get_gate_type
from gqsim_cirq.circuits.symbols import convert_expression
from gqsim_cirq.circuits.template import MEASUREMENT_KEY, ParameterizedCircuit

# Part of the circuit digest in recordings: with another value, stored jobs are not found.
ANGLE_SYMBOL_FORMAT = "t{index}"


@dataclasses.dataclass(frozen=True)
class CircuitFragment:
    """Unitary operations on line qubits. Each symbol is the exponent of one Pauli rotation.

    Attributes:
        operations: The operations, in time order.
        angles: For each symbol, its logical angle in radians plus one column of the shifts table.
            No two gates use the same column, so the two-term parameter-shift rule holds for each.
    """

    operations: Sequence[cirq.Operation]
    angles: Mapping[str, Value]

    @classmethod
    def from_circuit(
        cls, circuit: cirq.AbstractCircuit, symbols: Mapping[str, Value], first_column: int = 0
    ) -> CircuitFragment:
        """Decomposes `circuit`, and numbers its logical angles from `first_column`."""
        operations = []
        angles: dict[str, Value] = {}
        for operation in decompose_operations(circuit.all_operations()):
            gate: Any = operation.gate
            if cirq.is_parameterized(gate):
                exponent: Any = convert_expression(gate.exponent, symbols)
                # `cirq.is_parameterized` is also true for a constant such as `sympy.pi / 2`.
                if isinstance(exponent, Expression):
                    index = first_column + len(angles)
                    name = ANGLE_SYMBOL_FORMAT.format(index=index)
                    angles[name] = math.pi * exponent + read_column(SHIFTS, index)
                    exponent = sympy.Symbol(name)
                gate = get_gate_type(gate)(exponent=exponent)
            elif not cirq.has_unitary(gate):
                raise ValueError(
                    f"An embedding must be unitary, but {operation} is not. Pass noise to the "
                    "sampler instead."
                )
            operations.append(gate.on(*operation.qubits))
        return cls(operations, angles)

    def __add__(self, other: CircuitFragment) -> CircuitFragment:
        return CircuitFragment(
            [*self.operations, *other.operations], {**self.angles, **other.angles}
        )

    def inverse(self) -> CircuitFragment:
        # The angles are negated instead of the exponents: Cirq resolves a bare symbol fastest.
        operations = [
            operation if cirq.is_parameterized(operation) else _invert_operation(operation)
            for operation in reversed(self.operations)
        ]
        return CircuitFragment(operations, {name: -angle for name, angle in self.angles.items()})

    def on(self, qubits: Sequence[cirq.Qid]) -> CircuitFragment:
        """Returns the fragment with `cirq.LineQubit(k)` replaced by `qubits[k]`."""
        mapping: dict[cirq.Qid, cirq.Qid] = {cirq.LineQubit(k): q for k, q in enumerate(qubits)}
        operations = [operation.transform_qubits(mapping) for operation in self.operations]
        return CircuitFragment(operations, self.angles)

    def build_template(
        self, qubit_count: int, measured: Iterable[int] = ()
    ) -> ParameterizedCircuit:
        """Returns a circuit on `qubit_count` line qubits that ends by measuring `measured`."""
        qubits = cirq.LineQubit.range(qubit_count)
        used_qubits = {qubit for operation in self.operations for qubit in operation.qubits}
        identities = cirq.I.on_each(qubit for qubit in qubits if qubit not in used_qubits)
        circuit = cirq.Circuit(identities, self.operations)
        if measured_qubits := [qubits[index] for index in measured]:
            circuit.append(cirq.Moment(cirq.measure(measured_qubits, key=MEASUREMENT_KEY)))
        exponents = {name: angle / math.pi for name, angle in self.angles.items()}
        return ParameterizedCircuit(circuit.freeze(), exponents)


def _invert_operation(operation: cirq.Operation) -> cirq.Operation:
    inverse = cirq.inverse(operation, None)
    if inverse is None:
        return cirq.MatrixGate(cirq.unitary(operation).conj().T).on(*operation.qubits)
    return inverse
