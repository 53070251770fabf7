"""A circuit in the simulator's gate set, its light cones, and the cost of storing its state."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import cirq
import networkx as nx

from gqsim_cirq._numba.resources import pause_garbage_collection
from gqsim_cirq.circuits.gates import ConstantGate, Gate, Rotation, merge_rotations
from gqsim_cirq.circuits.light_cone import prune_gates
from gqsim_cirq.circuits.lowering import lower_operations
from gqsim_cirq.circuits.rotations import Quaternion
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.simulator.pauli import PauliState, fuse_into_blocks
from gqsim_cirq.simulator.state_vector import StateVector

# On a state vector, a multi-controlled gate with one target acts on only two basis states.
_MAX_UNDECOMPOSED_QUBITS = 6
# Approximate multiply-adds per gate and state entry, after skipping the entries that stay zero.
_UNITARY_COST_PER_ENTRY, _NOISY_COST_PER_ENTRY = 4, 3


class LoweredCircuit:
    """Unitary gates, or Pauli transfer blocks, on integer `qubits`.

    Attributes:
        measured: The qubit of each measured bit.
    """

    def __init__(
        self, gates: Sequence[Any], qubits: Sequence[int], measured: Sequence[int], is_unitary: bool
    ) -> None:
        self.gates, self.qubits, self.measured = gates, qubits, measured
        self.is_unitary = is_unitary
        self.state_size = (2 if is_unitary else 4) ** len(qubits)

    @classmethod
    def from_operations(
        cls,
        operations: Sequence[cirq.Operation],
        qubits: Sequence[cirq.Qid],
        template: ParameterizedCircuit,
        measured: Sequence[int],
    ) -> LoweredCircuit:
        gates = _lower_operations(operations, qubits, template, _MAX_UNDECOMPOSED_QUBITS)
        if all(cirq.has_unitary(gate.gate) for gate in gates if isinstance(gate, ConstantGate)):
            merged = merge_rotations(gates, across_sides=True)
            return cls(merged, range(len(qubits)), measured, is_unitary=True)
        if any(len(gate.qubits) > 2 for gate in gates):
            gates = _lower_operations(operations, qubits, template, 2)
        return cls(fuse_into_blocks(gates), range(len(qubits)), measured, is_unitary=False)

    @functools.cached_property
    @pause_garbage_collection()
    def state(self) -> StateVector | PauliState:
        if self.is_unitary:
            return StateVector(self.gates, self.qubits)
        return PauliState(self.gates, self.qubits)

    @property
    def state_cost(self) -> int:
        """The estimated multiply-adds per row of evolving the whole state."""
        cost_per_entry = _UNITARY_COST_PER_ENTRY if self.is_unitary else _NOISY_COST_PER_ENTRY
        return (len(self.gates) + 1) * self.state_size * cost_per_entry

    @functools.cached_property
    def is_shallow(self) -> bool:
        """Whether a cut between qubits might have fewer entries than the state."""
        counts = Counter(q for gate in self.gates if len(gate.qubits) > 1 for q in gate.qubits)
        return max(counts.values(), default=0) < 2 * len(self.qubits)

    def restrict_to_bits(self, bits: Sequence[int]) -> LoweredCircuit:
        """Returns the backward light cone of these measured bits, which measures only them."""
        measured = [self.measured[bit] for bit in bits]
        if self.is_unitary:
            gates = prune_gates(self.gates, measured)
        else:
            light_cone, gates = set(measured), []
            for block in reversed(self.gates):
                if not light_cone.isdisjoint(block.qubits):
                    light_cone.update(block.qubits)
                    gates.append(block)
            gates.reverse()
        qubits = sorted({*measured, *(qubit for gate in gates for qubit in gate.qubits)})
        return LoweredCircuit(gates, qubits, measured, self.is_unitary)

    def group_independent_bits(self) -> list[list[int]]:
        """Returns the measured bits of each connected component, such as a tile."""
        components = nx.utils.UnionFind(self.qubits)
        for qubits in {gate.qubits for gate in self.gates}:
            components.union(*qubits)
        groups: dict[int, list[int]] = {}
        for bit, qubit in enumerate(self.measured):
            groups.setdefault(components[qubit], []).append(bit)
        return list(groups.values())


def _lower_operations(
    operations: Sequence[cirq.Operation],
    qubits: Sequence[cirq.Qid],
    template: ParameterizedCircuit,
    max_undecomposed_qubits: int,
) -> list[Gate]:
    """Lowers the operations, and takes the rotations that `template` knows as they are."""
    if not template.quaternions:
        return list(lower_operations(operations, qubits, template.symbols, max_undecomposed_qubits))

    def find_quaternion(operation: cirq.Operation) -> Quaternion | None:
        if not isinstance(gate := operation.gate, cirq.PhasedXZGate):
            return None
        return template.quaternions.get(
            (gate.x_exponent, gate.z_exponent, gate.axis_phase_exponent)
        )

    gates: list[Gate] = []
    indices = {qubit: index for index, qubit in enumerate(qubits)}
    for quaternion, group in itertools.groupby(operations, find_quaternion):
        if quaternion is None:
            gates += lower_operations(group, qubits, template.symbols, max_undecomposed_qubits)
        else:
            gates += [Rotation(indices[operation.qubits[0]], quaternion) for operation in group]
    return gates
