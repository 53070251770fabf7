"""Lowers Cirq operations to the internal gate set."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import Value
from gqsim_cirq.circuits.decomposition import decompose_operations, get_gate_type
from gqsim_cirq.circuits.gates import ZZ, ConstantGate, Gate, Rotation
from gqsim_cirq.circuits.rotations import Quaternion, rx, ry, rz
from gqsim_cirq.circuits.symbols import convert_expression

_ROTATION_FACTORIES = {cirq.XPowGate: rx, cirq.YPowGate: ry, cirq.ZPowGate: rz}


def lower_operations(
    operations: Iterable[cirq.Operation],
    qubits: Sequence[cirq.Qid],
    symbols: Mapping[str, Value],
    max_undecomposed_qubits: int = 2,
) -> Iterator[Gate]:
    """Yields gates on indices into `qubits`, with each symbol replaced by its expression."""
    qubit_indices = {qubit: index for index, qubit in enumerate(qubits)}
    # Keyed by identity, because Cirq's equality ignores phases. Each entry references its gate,
    # which prevents reuse of the id.
    cache: dict[int, tuple[cirq.Gate, Gate]] = {}
    for operation in decompose_operations(operations, max_undecomposed_qubits):
        gate = operation.gate
        indices: Any = tuple(map(qubit_indices.get, operation.qubits))
        if gate is None or None in indices:
            raise ValueError(f"{operation} acts on qubits outside the circuit.")
        if id(gate) in cache:
            yield cache[id(gate)][1].on(*indices)
            continue
        lowered: Gate
        if (gate_type := get_gate_type(gate)) in _ROTATION_FACTORIES:
            quaternion = _ROTATION_FACTORIES[gate_type](_convert_angle(gate, symbols))
            lowered = Rotation(indices[0], quaternion)
        elif gate_type is cirq.ZZPowGate:
            lowered = ZZ(indices, _convert_angle(gate, symbols))
        elif len(indices) == 1 and cirq.has_unitary(gate):
            lowered = Rotation(indices[0], Quaternion.from_unitary(get_finite_unitary(gate)))
        elif cirq.has_kraus(gate) and not cirq.is_measurement(gate):
            lowered = ConstantGate(indices, gate)
        else:
            raise ValueError(f"{operation} is neither a unitary nor a channel.")
        cache[id(gate)] = gate, lowered
        yield lowered


def get_finite_unitary(gate: cirq.Gate) -> np.ndarray:
    matrix = cirq.unitary(gate)
    _check_finite(np.isfinite(matrix).all(), gate)
    return matrix


def _convert_angle(gate: Any, symbols: Mapping[str, Value]) -> Value:
    angle = math.pi * convert_expression(gate.exponent, symbols)
    _check_finite(not isinstance(angle, float) or math.isfinite(angle), gate)
    return angle


def _check_finite(is_finite: object, gate: cirq.Gate) -> None:
    if not is_finite:
        raise ValueError(f"{gate!r} has an angle that is NaN or infinite.")
