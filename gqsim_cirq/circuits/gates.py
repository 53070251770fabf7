"""The gate set that every circuit is lowered to. Qubits are integers; global phase is ignored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import cirq

from gqsim_cirq._numba.expressions import LEFT, RIGHT, Value, get_input_mask
from gqsim_cirq.circuits.rotations import Quaternion


class Rotation(NamedTuple):
    """A one-qubit unitary."""

    qubit: int
    quaternion: Quaternion

    @property
    def qubits(self) -> tuple[int, ...]:
        return (self.qubit,)

    @property
    def input_mask(self) -> int:
        return self.quaternion.input_mask

    def on(self, *qubits: int) -> Rotation:
        return Rotation(qubits[0], self.quaternion)


class ZZ(NamedTuple):
    """exp(-i angle Z Z / 2)."""

    qubits: tuple[int, ...]
    angle: Value

    @property
    def input_mask(self) -> int:
        return get_input_mask(self.angle)

    def on(self, *qubits: int) -> ZZ:
        return ZZ(qubits, self.angle)


class ConstantGate(NamedTuple):
    """A Cirq gate or channel without symbols."""

    qubits: tuple[int, ...]
    gate: cirq.Gate

    @property
    def input_mask(self) -> int:
        return 0

    def on(self, *qubits: int) -> ConstantGate:
        return ConstantGate(qubits, self.gate)


type Gate = Rotation | ZZ | ConstantGate


class GateLike(Protocol):
    """An object that acts on `qubits` and reads the input tables in `input_mask`."""

    @property
    def qubits(self) -> tuple[int, ...]: ...

    @property
    def input_mask(self) -> int: ...


def split_light_cone[G: GateLike](gates: Iterable[G], input_mask: int) -> tuple[list[G], list[G]]:
    """Returns the forward light cone of the gates that read `input_mask`, and the other gates."""
    affected_qubits: set[int] = set()
    inside, outside = [], []
    for gate in gates:
        if gate.input_mask & input_mask or not affected_qubits.isdisjoint(gate.qubits):
            affected_qubits.update(gate.qubits)
            inside.append(gate)
        else:
            outside.append(gate)
    return inside, outside


def is_swap(gate: Gate) -> bool:
    return isinstance(gate, ConstantGate) and gate.gate is cirq.SWAP


def reads_both_sides(gates: Sequence[Gate]) -> bool:
    """Whether `gates` together read both the left and the right features."""
    return all(any(gate.input_mask & side for gate in gates) for side in (LEFT, RIGHT))


def merge_rotations(gates: Iterable[Gate], *, across_sides: bool) -> list[Gate]:
    """Multiplies adjacent rotations, and removes those that are the identity for all inputs.

    Unless `across_sides`, a rotation that reads only the left features is not merged with one that
    reads only the right features.
    """
    merged: list[Gate] = []
    last_gate_index: dict[int, int] = {}
    for gate in gates:
        if isinstance(gate, Rotation) and gate.qubit in last_gate_index:
            previous = merged[index := last_gate_index[gate.qubit]]
            if isinstance(previous, Rotation) and (
                across_sides or not _read_opposite_sides(previous, gate)
            ):
                merged[index] = Rotation(gate.qubit, gate.quaternion @ previous.quaternion)
                continue
        last_gate_index.update(dict.fromkeys(gate.qubits, len(merged)))
        merged.append(gate)
    return [g for g in merged if not (isinstance(g, Rotation) and g.quaternion.is_identity)]


def _read_opposite_sides(a: Gate, b: Gate) -> bool:
    return reads_both_sides([a, b]) and not reads_both_sides([a]) and not reads_both_sides([b])
