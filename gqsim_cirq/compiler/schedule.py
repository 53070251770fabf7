"""Schedules native gates into moments of one gate type each."""

import math
from collections import defaultdict
from collections.abc import Sequence

import cirq
import numpy as np

from gqsim_cirq.circuits.gates import Gate, Rotation
from gqsim_cirq.circuits.rotations import Quaternion
from gqsim_cirq.devices import TWO_QUBIT_GATES, Device


def schedule_moments(gates: Sequence[Gate], wire_count: int) -> list[list[Gate]]:
    """Schedules each gate as late as possible, because a qubit in |0> does not decohere."""
    first_gates = {qubit: gate for gate in reversed(gates) for qubit in gate.qubits}
    identities = [
        Rotation(wire, Quaternion())
        for wire in range(wire_count)
        if not isinstance(first_gates.get(wire), Rotation)
    ]
    # Keys count backward in time: (two-qubit layer, rotation index or infinity for that layer).
    moments: dict[tuple[int, float], list[Gate]] = defaultdict(list)
    layers, rotation_counts = [0] * wire_count, [0] * wire_count
    for gate in reversed([*identities, *gates]):
        if isinstance(gate, Rotation):
            moments[layers[gate.qubit], rotation_counts[gate.qubit]].append(gate)
            rotation_counts[gate.qubit] += 1
        else:
            layer = max(layers[qubit] for qubit in gate.qubits)
            moments[layer, math.inf].append(gate)
            for qubit in gate.qubits:
                layers[qubit], rotation_counts[qubit] = layer + 1, 0
    return [sorted(moments[k], key=lambda gate: gate.qubits) for k in sorted(moments, reverse=True)]


def compute_moment_durations(moments: Sequence[Sequence[Gate]], device: Device) -> list[float]:
    """Returns the duration of each moment in nanoseconds."""
    rotation_ns = device.get_gate_duration_ns(cirq.PhasedXZGate.from_matrix(np.eye(2)))
    two_qubit_ns = device.get_gate_duration_ns(TWO_QUBIT_GATES[device.gate])
    return [rotation_ns if isinstance(moment[0], Rotation) else two_qubit_ns for moment in moments]
