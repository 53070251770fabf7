"""Dynamical decoupling: pi pulses that cancel the low-frequency dephasing of idle qubits."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence

import cirq
import numpy as np

from gqsim_cirq.circuits.gates import ConstantGate, Gate, Rotation
from gqsim_cirq.circuits.rotations import Quaternion

_PULSES = Quaternion(0.0, x=1.0), Quaternion(0.0, y=1.0)  # Alternating axes cancel pulse errors.
_MOMENTS_PER_PULSE = 8  # Idle one-qubit moments. Each pulse adds the error of a one-qubit gate.


def insert_decoupling_pulses(
    moments: Sequence[Sequence[Gate]], durations_ns: Sequence[float]
) -> list[list[Gate]]:
    """Adds pulses to the one-qubit moments in which a wire is idle between two of its gates.

    The rotation that ends an idle window also inverts the product of its pulses, so one pulse is
    a complete Hahn echo. The unitary, the depth and the duration are unchanged.
    """
    start_times = np.cumsum([0.0, *durations_ns])
    result = [{gate.qubits: gate for gate in moment} for moment in moments]
    is_one_qubit_moment = [isinstance(moment[0], Rotation) for moment in moments]
    timelines: dict[int, list[tuple[int, Gate]]] = defaultdict(list)
    for index, moment in enumerate(moments):
        for gate in moment:
            for wire in gate.qubits:
                timelines[wire].append((index, gate))
    for wire, timeline in timelines.items():
        rotation_index = None
        for (start, gate), (end, next_gate) in itertools.pairwise(timeline):
            # A phase error commutes with CZ, so it accumulates from the preceding rotation.
            is_cz = isinstance(gate, ConstantGate) and gate.gate == cirq.CZ
            origin = rotation_index if is_cz and rotation_index is not None else start
            rotation_index = start if isinstance(gate, Rotation) else None
            idle_indices = [k for k in range(start + 1, end) if is_one_qubit_moment[k]]
            if idle_indices and not isinstance(next_gate, Rotation):
                end, next_gate = idle_indices.pop(), Rotation(wire, Quaternion())
            if not idle_indices or not isinstance(next_gate, Rotation):
                continue
            times = start_times[idle_indices] - start_times[origin]
            selected = _select_pulse_times(times, start_times[end] - start_times[origin])
            pulses = list(itertools.islice(itertools.cycle(_PULSES), len(selected)))
            for index, pulse in zip(selected, pulses, strict=True):
                result[idle_indices[index]][wire,] = Rotation(wire, pulse)
            # Paulis commute and are their own inverses, up to a global phase.
            closing = functools.reduce(operator.matmul, pulses, next_gate.quaternion)
            if pulses:
                result[end][wire,] = Rotation(wire, closing)
    return [[moment[wires] for wires in sorted(moment)] for moment in result]


def _select_pulse_times(times: np.ndarray, duration: float) -> list[int]:
    """Returns indices into `times` near the CPMG times, or none if they leave half of the phase."""
    pulse_count = 1 + len(times) // _MOMENTS_PER_PULSE
    targets = (np.arange(pulse_count - 1) + 0.5) * duration / pulse_count
    indices = sorted({int(np.abs(times[:-1] - target).argmin()) for target in targets})

    def compute_phase(last_index: int) -> float:
        intervals = np.diff([0, *times[[*indices, last_index]], duration])
        return float(abs(intervals[::2].sum() - intervals[1::2].sum()))

    last_index = min(range(max(indices, default=-1) + 1, len(times)), key=compute_phase)
    return [*indices, last_index] if compute_phase(last_index) < duration / 2 else []
