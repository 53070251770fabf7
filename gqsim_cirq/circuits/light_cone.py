"""Removes the gates that cannot affect a measurement in the computational basis."""

from collections.abc import Iterable, Sequence

import cirq

from gqsim_cirq.circuits.gates import ConstantGate, Gate, Rotation, is_swap


def commutes_with_z(gate: Gate, qubit: int) -> bool:
    if isinstance(gate, Rotation):
        return gate.quaternion.is_diagonal
    if isinstance(gate, ConstantGate):
        return gate.gate == cirq.CZ or (gate.gate == cirq.CSWAP and qubit == gate.qubits[0])
    return True


def prune_gates(gates: Sequence[Gate], measured: Iterable[int]) -> list[Gate]:
    """Returns the gates that may not commute with the backward-evolved observable."""
    # The observable acts on `support`, and is diagonal outside `off_diagonal_support`.
    support, off_diagonal_support = set(measured), set[int]()
    required_gates = []
    for gate in reversed(gates):
        off_diagonal_qubits = {qubit for qubit in gate.qubits if not commutes_with_z(gate, qubit)}
        if support.isdisjoint(off_diagonal_qubits) and off_diagonal_support.isdisjoint(gate.qubits):
            continue
        required_gates.append(gate)
        if is_swap(gate):
            for qubits in (support, off_diagonal_support):
                if len(qubits.intersection(gate.qubits)) == 1:
                    qubits.symmetric_difference_update(gate.qubits)
        else:
            support.update(gate.qubits)
            off_diagonal_support.update(off_diagonal_qubits)
    return required_gates[::-1]
