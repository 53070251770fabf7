"""Commutation-aware dependencies between the gates of a circuit."""

from collections.abc import Sequence

import cirq

from gqsim_cirq._numba.bits import list_set_bits
from gqsim_cirq.circuits.gates import ConstantGate, Gate, Rotation
from gqsim_cirq.circuits.light_cone import commutes_with_z


def build_barrier(qubit_count: int) -> Gate:
    """Returns a zero-cost gate on all qubits that commutes with no other gate."""
    return ConstantGate(tuple(range(qubit_count)), cirq.IdentityGate(qubit_count))


def is_barrier(gate: Gate) -> bool:
    return isinstance(gate, ConstantGate) and isinstance(gate.gate, cirq.IdentityGate)


class DependencyGraph:
    """A DAG whose nodes are indices into `multi_qubit_gates`. Sets of nodes are bit masks.

    On each qubit, consecutive nodes that commute with Z, and so with each other, form a commuting
    group. Rotations are stored between the groups.

    Attributes:
        multi_qubit_gates: The gates other than rotations, in circuit order.
        initial_front: The nodes without predecessors.
        group_indices: For each node, the index of its commuting group on each of its qubits.
        rotations: For each qubit, the rotations before each group, then those after the last.
    """

    def __init__(self, gates: Sequence[Gate], qubit_count: int) -> None:
        self.multi_qubit_gates: list[Gate] = []
        self.group_indices: list[list[int]] = []
        self.rotations: list[list[list[Gate]]] = [[[]] for _ in range(qubit_count)]
        self._predecessor_masks: list[int] = []
        self._successors: list[list[int]] = []
        self._front_cache: dict[int, list[int]] = {}
        group_masks: list[list[int]] = [[0] for _ in range(qubit_count)]
        can_extend_group = [False] * qubit_count
        for gate in gates:
            if isinstance(gate, Rotation):
                self.rotations[gate.qubit][-1].append(gate)
                can_extend_group[gate.qubit] &= gate.quaternion.is_diagonal
                continue
            node, predecessor_mask = len(self.multi_qubit_gates), 0
            for qubit in gate.qubits:
                commutes = commutes_with_z(gate, qubit)
                if not (commutes and can_extend_group[qubit]):
                    group_masks[qubit].append(0)
                    self.rotations[qubit].append([])
                predecessor_mask |= group_masks[qubit][-2]
                group_masks[qubit][-1] |= 1 << node
                can_extend_group[qubit] = commutes
            for predecessor in list_set_bits(predecessor_mask):
                self._successors[predecessor].append(node)
            self.multi_qubit_gates.append(gate)
            self._predecessor_masks.append(predecessor_mask)
            self._successors.append([])
            self.group_indices.append([len(group_masks[qubit]) - 2 for qubit in gate.qubits])
        self.initial_front = [node for node, mask in enumerate(self._predecessor_masks) if not mask]

    def advance_front(self, node: int, front: list[int], executed_mask: int) -> list[int]:
        """Returns the sorted front layer, after `node` moves from `front` to `executed_mask`."""
        if (new_front := self._front_cache.get(executed_mask)) is None:
            masks = self._predecessor_masks
            unblocked = [k for k in self._successors[node] if not masks[k] & ~executed_mask]
            new_front = self._front_cache[executed_mask] = sorted(front + unblocked)
            new_front.remove(node)
        return new_front
