"""Decomposes Cirq operations into elementary ones, with Cirq's decomposition where it is right."""

import cmath
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import cirq
import numpy as np
import sympy

from gqsim_cirq.circuits.symbols import UnsupportedParameterError

_PAULI_POWERS = cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate, cirq.ZZPowGate
_IDENTITY_GATES = cirq.IdentityGate, cirq.WaitGate
# Without symbols, Cirq has a correct closed-form unitary for these.
_CLOSED_FORM_GATES = cirq.EigenGate, cirq.MatrixGate, cirq.PhasedXZGate, cirq.FSimGate
_WRAPPER_GATES = cirq.ControlledGate, cirq.RandomGateChannel
_GATE_TYPES = (
    *_PAULI_POWERS,
    *_IDENTITY_GATES,
    *_CLOSED_FORM_GATES,
    *_WRAPPER_GATES,
    cirq.PauliStringPhasorGate,
    cirq.MeasurementGate,
)
_MATRIX_METHODS = "_unitary_", "_kraus_", "_mixture_"
_TO_Z_BASIS: dict[type, list[cirq.Gate]] = {
    cirq.XPowGate: [cirq.Y**-0.5],
    cirq.YPowGate: [cirq.X**0.5],
    cirq.ZPowGate: [],
}
MAX_CONTROLS = 10  # For a parameterized gate, whose decomposition doubles with each control.


def get_gate_type(gate: object) -> Any:
    """Returns the first of `_GATE_TYPES` that `gate` is an instance of, or None."""
    gate_class: type = type(gate)
    return _find_base_type(gate_class)


@functools.cache
def _find_base_type(gate_class: type) -> type | None:
    """Cached, because `isinstance` is slow on Cirq's abstract base classes."""
    return next((base for base in _GATE_TYPES if issubclass(gate_class, base)), None)


def decompose_operations(
    operations: Iterable[cirq.Operation], max_undecomposed_qubits: int = 2
) -> Iterator[cirq.Operation]:
    """Yields equivalent operations in which only powers of X, Y, Z and ZZ have symbols.

    A constant controlled gate with one target is not decomposed if it acts on at most
    `max_undecomposed_qubits` qubits.
    """
    for operation in operations:
        gate: Any = operation.gate
        qubits = operation.qubits
        for qubit in qubits:
            if qubit.dimension != 2:
                raise ValueError(f"{operation} acts on a qudit; only qubits are supported.")
        if type(operation) is not cirq.GateOperation and cirq.control_keys(operation):
            raise ValueError(f"{operation} is classically controlled, which is not supported.")
        if (gate_type := get_gate_type(gate)) in _PAULI_POWERS:
            yield operation
            continue
        if not qubits or gate_type in _IDENTITY_GATES:
            continue
        if gate_type is cirq.ControlledGate:
            gate = _cast_control_values(gate)
            operation = gate.on(*qubits)
        has_closed_form = gate_type in _CLOSED_FORM_GATES
        if gate is not None and not has_closed_form and (parts := _unpad_phasors(operation)):
            yield from decompose_operations(parts, max_undecomposed_qubits)
            continue
        is_constant = gate is not None and not cirq.is_parameterized(gate)
        if (
            is_constant
            and (len(qubits) <= 2 or _is_cheap_controlled_gate(gate, max_undecomposed_qubits))
            and (has_closed_form or _has_matrix(gate))
        ):
            yield operation
        elif (parts := _decompose_once(operation)) is not None:
            yield from decompose_operations(parts, max_undecomposed_qubits)
        elif is_constant:
            yield operation
        else:
            raise UnsupportedParameterError(
                f"{operation} does not decompose into rotations. Use standard Cirq gates, or "
                "replace its symbols with numbers."
            )


def unroll_subcircuit(operation: cirq.Operation) -> list[cirq.Operation]:
    """Returns the operations of a `cirq.CircuitOperation`, which may be tagged."""
    subcircuit: Any = operation.untagged
    if cirq.is_parameterized(subcircuit.repetitions):
        raise UnsupportedParameterError(
            f"A subcircuit has repetitions={subcircuit.repetitions}, but it must be an integer."
        )
    return cirq.decompose_once(operation)


def _has_matrix(gate: cirq.Gate) -> bool:
    """Whether `cirq.kraus` succeeds. It composes a decomposition's unitaries, but not channels."""
    return cirq.has_kraus(gate, allow_decompose=False) or cirq.has_unitary(gate)


def _is_cheap_controlled_gate(gate: Any, max_qubits: int) -> bool:
    has_one_target = isinstance(gate, cirq.CCXPowGate | cirq.CCZPowGate) or (
        isinstance(gate, cirq.ControlledGate)
        and gate.sub_gate.num_qubits() == len(list(gate.control_values.expand())) == 1
    )
    return (has_one_target and gate.num_qubits() <= max_qubits) or gate == cirq.CSWAP


def _cast_control_values(gate: cirq.ControlledGate) -> cirq.ControlledGate:
    """Casts control values to int. Cirq indexes arrays with them, so `False` acts as a mask."""
    values = gate.control_values
    if not isinstance(values, cirq.ProductOfSums | cirq.SumOfProducts):
        return gate
    integer_values = type(values)([tuple(map(int, group)) for group in values])
    return cirq.ControlledGate(gate.sub_gate, control_values=integer_values)


def _unpad_phasors(operation: cirq.Operation) -> list[cirq.Operation] | None:
    """Rewrites an operation that contains a `PauliStringPhasor` with identity factors.

    Cirq's decomposition of such a phasor, and every matrix derived from it, treats the identity
    as Z. Returns None if `operation` contains no such phasor.
    """
    gate: Any = operation.gate
    qubits, gate_type = operation.qubits, get_gate_type(gate)
    if gate_type is cirq.PauliStringPhasorGate:
        pauli_string = gate.dense_pauli_string.on(*qubits)
        if len(pauli_string) == len(qubits):
            return None
        if not pauli_string:
            phase = sympy.exp(sympy.I * sympy.pi * gate.exponent_pos)
            return [cirq.global_phase_operation(complex(phase) if phase.is_number else phase)]
        exponents = {"exponent_neg": gate.exponent_neg, "exponent_pos": gate.exponent_pos}
        return [cirq.PauliStringPhasor(pauli_string, **exponents)]
    if gate_type in _WRAPPER_GATES:
        control_count = len(qubits) - gate.sub_gate.num_qubits()
        controls, targets = qubits[:control_count], qubits[control_count:]
        if (parts := _unpad_phasors(gate.sub_gate(*targets))) is None:
            return None
        if gate_type is cirq.ControlledGate:
            return [cirq.ControlledOperation(controls, part, gate.control_values) for part in parts]
        if not cirq.has_unitary(gate.sub_gate):
            return None
        matrix_gate = cirq.MatrixGate(cirq.Circuit(parts).unitary(targets))
        return [matrix_gate.with_probability(gate.probability).on(*targets)]
    if gate_type is not None or any(hasattr(gate, name) for name in _MATRIX_METHODS):
        return None
    # Cirq derives the matrix of any other operation from its decomposition.
    parts = _decompose_once(operation)
    replacements = [_unpad_phasors(part) for part in parts or ()]
    if not parts or not any(replacements):
        return None
    return [op for part, new in zip(parts, replacements, strict=True) for op in new or [part]]


def _decompose_once(operation: cirq.Operation) -> list[cirq.Operation] | None:
    gate, qubits = operation.gate, operation.qubits
    if gate is None and isinstance(operation.untagged, cirq.CircuitOperation):
        return unroll_subcircuit(operation)
    if isinstance(gate, cirq.CZPowGate):
        half_exponent = gate.exponent / 2
        return [
            cirq.ZZPowGate(exponent=-half_exponent)(*qubits),
            *cirq.ZPowGate(exponent=half_exponent).on_each(qubits),
        ]
    target_gate = gate.sub_gate if isinstance(gate, cirq.ControlledGate) else gate
    if gate is not None and isinstance(target_gate, cirq.ThreeQubitDiagonalGate):
        # On non-adjacent qubits, Cirq permutes the qubits but not the angles.
        mapping: dict[cirq.Qid, cirq.Qid] = {cirq.LineQubit(k): q for k, q in enumerate(qubits)}
        return [part.transform_qubits(mapping) for part in cirq.decompose_once(gate(*mapping))]
    if isinstance(gate, cirq.ControlledGate) and cirq.is_parameterized(gate):
        return _decompose_parameterized_controlled_gate(gate, qubits)
    parts = cirq.decompose_once(operation, None)
    if parts is None and isinstance(gate, cirq.ControlledGate) and cirq.has_unitary(gate):
        return _expand_control_values(gate, qubits)
    return parts


def _expand_control_values(
    gate: cirq.ControlledGate, qubits: tuple[cirq.Qid, ...]
) -> list[cirq.Operation] | None:
    """Returns one gate per term of a `SumOfProducts`, which Cirq does not decompose."""
    if not isinstance(gate.control_values, cirq.SumOfProducts):
        return None
    terms = gate.control_values.expand()
    return [cirq.ControlledGate(gate.sub_gate, control_values=term)(*qubits) for term in terms]


def _decompose_parameterized_controlled_gate(
    gate: cirq.ControlledGate, qubits: tuple[cirq.Qid, ...]
) -> list[cirq.Operation] | None:
    """Cirq cannot decompose a controlled symbolic phase, which rx, ry and rz all contain."""
    if gate.num_controls() > MAX_CONTROLS:
        raise ValueError(
            f"{gate.sub_gate} has {gate.num_controls()} controls; a parameterized gate may have at "
            f"most {MAX_CONTROLS}."
        )
    sub_gate: Any = gate.sub_gate
    gate_type, is_global_phase = get_gate_type(sub_gate), type(sub_gate) is cirq.GlobalPhaseGate
    has_phase = is_global_phase or (gate_type in _TO_Z_BASIS and sub_gate.global_shift)
    if not has_phase and (parts := cirq.decompose_once(gate(*qubits), None)) is not None:
        return parts
    if is_global_phase:
        basis_change, phases = [], [_get_phase_angle(sub_gate.coefficient)]
    elif gate_type in _TO_Z_BASIS:
        basis_change = [rotation(qubits[-1]) for rotation in _TO_Z_BASIS[gate_type]]
        phases = [np.pi * (sub_gate.global_shift + bit) * sub_gate.exponent for bit in (0, 1)]
    else:
        return None
    angles: Any = np.zeros((2,) * gate.num_controls() + (len(phases),), dtype=object)
    for values in gate.control_values.expand():
        angles[tuple(values)] = phases
    diagonal = cirq.DiagonalGate(angles.ravel().tolist())(*qubits)
    return [*basis_change, diagonal, *(rotation**-1 for rotation in basis_change)]


def _get_phase_angle(coefficient: Any) -> sympy.Expr:
    """Returns the complex argument of a product of powers, such as exp(i t) or i ** t."""
    angle = 0
    for factor in sympy.Mul.make_args(coefficient):
        base, exponent = factor.as_base_exp()
        angle += exponent * cmath.log(complex(base)) / 1j if base.is_number else sympy.arg(factor)
    return sympy.expand(angle)
