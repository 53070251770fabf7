"""Converts a Cirq circuit to one parameterized Qiskit circuit of rz, sx, x and cz gates."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import Expression, Value
from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq.circuits.gates import ZZ, ConstantGate, Rotation, merge_rotations
from gqsim_cirq.circuits.lowering import lower_operations
from gqsim_cirq.circuits.rotations import Quaternion, compute_euler_angles, rx
from gqsim_cirq.circuits.template import check_finite_results
from gqsim_cirq.compiler.kak import HADAMARD
from gqsim_cirq.devices.qiskit_target import MAX_SX_PULSES
from gqsim_cirq.simulator.measurements import Measurements, split_measurements
from gqsim_cirq.simulator.template_cache import get_cached_template

REGISTER_NAME = "bits"


class ConvertedCircuit:
    """The Qiskit form of `circuit`. A barrier separates its moments, to preserve their timing.

    Args:
        circuit: A circuit with terminal measurements.
        indices: The Qiskit index of each qubit.
        get_duration: Returns a gate's duration in the backend's unit `dt`, or 0 if it is unknown.
            Delays fill each qubit's idle time, which is where Aer applies its relaxation.

    Attributes:
        circuit: The `qiskit.QuantumCircuit`. Its register `REGISTER_NAME` has all measured bits.
        measurements: The Cirq measurements, which map that register to measurement keys.
    """

    def __init__(
        self,
        circuit: cirq.FrozenCircuit,
        indices: Mapping[cirq.Qid, int],
        get_duration: Callable[[cirq.Gate | None], int],
    ) -> None:
        import qiskit

        self.measurements = Measurements(split_measurements(circuit.all_operations())[1])
        register = qiskit.ClassicalRegister(len(self.measurements.qubits), REGISTER_NAME)
        self.circuit = qiskit.QuantumCircuit(
            qiskit.QuantumRegister(max(indices.values()) + 1, "q"), register
        )
        self._parameters = qiskit.circuit.ParameterVector("angle")
        self._expressions: list[Value] = []
        symbols = get_cached_template(circuit).symbols
        pulse_duration = get_duration(cirq.PhasedXZGate.from_matrix(np.eye(2))) // MAX_SX_PULSES
        for moment in circuit:
            if not (operations := [op for op in moment if not cirq.is_measurement(op)]):
                continue
            moment_duration = max(get_duration(operation.gate) for operation in operations)
            delays = dict.fromkeys(sorted(indices.values()), moment_duration)
            for operation in operations:
                for gate in _lower_to_cz([operation], operation.qubits, symbols):
                    wires = [indices[operation.qubits[index]] for index in gate.qubits]
                    if isinstance(gate, Rotation):
                        duration = pulse_duration * self._append_rotation(gate.quaternion, *wires)
                    else:
                        duration = get_duration(cirq.CZ)
                        self.circuit.cz(*wires)
                    delays |= {wire: delays[wire] - duration for wire in wires}
            for wire, delay in delays.items():
                if delay > 0:
                    self.circuit.delay(delay, wire)
            self.circuit.barrier(sorted(indices.values()))
        self.circuit.measure([indices[qubit] for qubit in self.measurements.qubits], register)
        self._program = Program(self._expressions) if self._expressions else None

    def compute_parameter_values(self, angles: np.ndarray) -> np.ndarray:
        """Maps the sorted Cirq symbols' values, one row per point, to those of the parameters."""
        if self._program is None:
            return np.empty((len(angles), 0))
        return check_finite_results(self._program.run(ProgramInputs(left=angles)))

    def _append_rotation(self, quaternion: Quaternion, wire: int) -> int:
        """Returns the number of pulses that it appends."""
        last_z, y_angle, first_z = compute_euler_angles(quaternion)
        quarter_turns = (
            None if isinstance(y_angle, Expression) else round(2 * y_angle / math.pi, 12)
        )
        steps: list[Any]
        if quarter_turns == 0:
            steps = [first_z + last_z]
        elif quarter_turns in (1, 2):
            pulse = self.circuit.sx if quarter_turns == 1 else self.circuit.x
            steps = [first_z - math.pi / 2, pulse, last_z + math.pi / 2]
        else:
            steps = [first_z, self.circuit.sx, y_angle + math.pi, self.circuit.sx, last_z + math.pi]
        for step in steps:
            if isinstance(step, Expression):
                self._expressions.append(step)
                self._parameters.resize(len(self._expressions))
                self.circuit.rz(self._parameters[-1], wire)
            elif callable(step):
                step(wire)
            else:
                self.circuit.rz(step, wire)
        return len(steps) // 2


def _lower_to_cz(
    operations: Sequence[cirq.Operation], qubits: Sequence[cirq.Qid], symbols: Mapping[str, Value]
) -> Iterator[Rotation | ConstantGate]:
    lowered = lower_operations(operations, qubits, symbols)
    for gate in merge_rotations(lowered, across_sides=True):
        if isinstance(gate, ZZ):
            hadamard, cz = Rotation(gate.qubits[1], HADAMARD), ConstantGate(gate.qubits, cirq.CZ)
            yield from (hadamard, cz, Rotation(gate.qubits[1], rx(gate.angle)), cz, hadamard)
        elif isinstance(gate, Rotation) or gate.gate == cirq.CZ:
            yield gate
        elif not cirq.has_unitary(gate.gate):
            raise ValueError(f"QiskitSampler supports only unitary gates, not {gate.gate}.")
        else:
            circuit = cirq.Circuit(gate.gate.on(*(qubits[index] for index in gate.qubits)))
            circuit = cirq.optimize_for_target_gateset(
                circuit, gateset=cirq.CZTargetGateset(), ignore_failures=False
            )
            yield from _lower_to_cz(list(circuit.all_operations()), qubits, symbols)
