"""Terminal measurements, and their classical post-processing: confusion maps and invert masks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np

from gqsim_cirq.circuits.decomposition import get_gate_type, unroll_subcircuit
from gqsim_cirq.simulator.indexing import unpack_outcomes

# Bit indices, and a row-stochastic matrix from their value before to their value after.
type Transition = tuple[list[int], np.ndarray]
_BIT_FLIP = np.array([[0.0, 1.0], [1.0, 0.0]])


class Measurements:
    """The terminal measurements of a circuit. Their bits are concatenated in circuit order.

    A confusion map is applied before the invert mask of the same measurement.
    """

    def __init__(self, operations: Sequence[cirq.Operation]) -> None:
        self.operations = operations
        self.qubits = [qubit for operation in operations for qubit in operation.qubits]
        self.transitions: list[Transition] = []
        for gate, start in self._enumerate_gates():
            for indices, matrix in gate.confusion_map.items():
                self.transitions.append(([start + k for k in indices], np.asarray(matrix, float)))
            self.transitions += [([start + k], _BIT_FLIP) for k in _list_inverted_bits(gate)]

    def transform_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Maps probabilities of qubit states, shape (rows, 2 ** bits), to those of the records."""
        for indices, matrix in self.transitions:
            probabilities = self._multiply_on_bits(probabilities, indices, matrix)
        return probabilities

    def transform_scores(self, scores: np.ndarray) -> np.ndarray:
        """Maps a score per recorded outcome to the expected score per qubit state."""
        for indices, matrix in reversed(self.transitions):
            scores = self._multiply_on_bits(scores, indices, matrix.T)
        return scores

    def build_records(self, bits: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Post-processes `bits`, shape (shots, bits), in place, and returns Cirq's `records`."""
        records = defaultdict(list)
        for gate, start in self._enumerate_gates():
            gate_bits = bits[:, start : start + gate.num_qubits()]
            for indices, matrix in gate.confusion_map.items():
                true_values = gate_bits[:, indices] @ 2 ** np.arange(len(indices))[::-1]
                read_values = rng.multinomial(1, np.asarray(matrix)[true_values]).argmax(axis=1)
                gate_bits[:, indices] = unpack_outcomes(read_values, len(indices))
            if gate.invert_mask:
                gate_bits[:, _list_inverted_bits(gate)] ^= 1
            records[gate.key].append(gate_bits)
        return {key: np.stack(instances, axis=1) for key, instances in records.items()}

    def _enumerate_gates(self) -> Iterator[tuple[Any, int]]:
        """Yields each measurement gate with the index of its first bit."""
        start = 0
        for operation in self.operations:
            yield operation.gate, start
            start += len(operation.qubits)

    def _multiply_on_bits(
        self, values: np.ndarray, indices: list[int], matrix: np.ndarray
    ) -> np.ndarray:
        """Right-multiplies by `matrix` on the bits `indices` of the last axis of `values`."""
        axes, last_axes = [1 + index for index in indices], range(-len(indices), 0)
        tensor = np.moveaxis(values.reshape(-1, *[2] * len(self.qubits)), axes, last_axes)
        product = (tensor.reshape(-1, len(matrix)) @ matrix).reshape(tensor.shape)
        return np.moveaxis(product, last_axes, axes).reshape(values.shape)


def split_measurements(
    operations: Iterable[cirq.Operation],
) -> tuple[list[cirq.Operation], list[cirq.Operation]]:
    """Returns the gates and the measurements, without the operations that follow a measurement.

    Raises:
        ValueError: If a measurement is in the forward light cone of another measurement.
    """
    gates: list[cirq.Operation] = []
    measurements: list[cirq.Operation] = []
    light_cone: set[cirq.Qid] = set()
    # `Circuit.are_all_measurements_terminal` ignores the repetitions of a subcircuit.
    for operation in _unroll_measuring_subcircuits(operations):
        if light_cone and not light_cone.isdisjoint(operation.qubits):
            if cirq.is_measurement(operation):
                raise ValueError(
                    f"BatchSimulator supports only terminal measurements, but {operation} depends "
                    "on a qubit after its measurement. Measure all qubits in the last moment, or "
                    "use cirq.DensityMatrixSimulator."
                )
            light_cone.update(operation.qubits)
        elif get_gate_type(operation.gate) is cirq.MeasurementGate:
            measurements.append(operation)
            light_cone.update(operation.qubits)
        else:
            gates.append(operation)
    return gates, measurements


def _unroll_measuring_subcircuits(operations: Iterable[cirq.Operation]) -> Iterator[cirq.Operation]:
    for operation in operations:
        is_subcircuit = operation.gate is None and isinstance(
            operation.untagged, cirq.CircuitOperation
        )
        if is_subcircuit and cirq.is_measurement(operation):
            yield from _unroll_measuring_subcircuits(unroll_subcircuit(operation))
        else:
            yield operation


def _list_inverted_bits(gate: cirq.MeasurementGate) -> list[int]:
    return [index for index, is_inverted in enumerate(gate.invert_mask) if is_inverted]
