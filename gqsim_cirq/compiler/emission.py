"""Builds the Cirq circuit of scheduled gates, in the native gates of a device."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cirq
import sympy

from gqsim_cirq._numba.expressions import Expression, Value, snap_to_integer
from gqsim_cirq.circuits.gates import ConstantGate, Gate, Rotation, merge_rotations
from gqsim_cirq.circuits.rotations import Quaternion, compute_euler_angles
from gqsim_cirq.circuits.template import MEASUREMENT_KEY, ParameterizedCircuit
from gqsim_cirq.compiler.decoupling import insert_decoupling_pulses
from gqsim_cirq.compiler.kak import relabel_qubits
from gqsim_cirq.compiler.native import CZ_FROM_MS
from gqsim_cirq.compiler.schedule import compute_moment_durations, schedule_moments
from gqsim_cirq.devices import Device

# Symbol names are part of the circuit digest in recordings: with other values, stored jobs are not
# found.
SYMBOL_FORMAT = "{prefix}{moment}_{qubit}"
GRID_QUBIT_FORMAT = "q{row}_{column}"
LINE_QUBIT_FORMAT = "q{index}"


class _NativeRotation(NamedTuple):
    """A one-qubit gate: `factory` takes `exponents`, whose keys are the symbol prefixes."""

    factory: Callable[..., cirq.Gate]
    exponents: dict[str, Value]


def emit_template(
    moments: Sequence[Sequence[Gate]],
    device: Device,
    qubits: Sequence[cirq.Qid],
    measured: Sequence[int],
    *,
    has_dynamical_decoupling: bool,
) -> ParameterizedCircuit:
    """Returns the circuit with wire `k` on `qubits[k]`. Its symbols are one-qubit exponents."""
    if device.gate == "ms":
        moments = _replace_cz_gates(moments, len(qubits))
    if has_dynamical_decoupling:
        moments = insert_decoupling_pulses(moments, compute_moment_durations(moments, device))
    symbols: dict[str, Value] = {}
    quaternions: dict[tuple[Any, Any, Any], Quaternion] = {}
    started_wires: set[int] = set()

    def build_operations(gate: Gate, moment: int) -> list[cirq.Operation | None]:
        if isinstance(gate, ConstantGate):
            return [gate.gate.on(*(qubits[wire] for wire in gate.qubits))]
        assert isinstance(gate, Rotation)
        qubit, operations = qubits[gate.qubit], list[cirq.Operation | None]()
        for factory, exponents in _decompose_rotation(gate.quaternion, device.one_qubit_gate):
            arguments: list[Any] = []
            for prefix, value in exponents.items():
                # Cirq's simulators split off a prefix without symbols and then apply its noise
                # twice, so the first gate on each qubit has a symbol even if it is constant.
                if gate.qubit not in started_wires or isinstance(value, Expression):
                    name = SYMBOL_FORMAT.format(
                        prefix=prefix, moment=moment, qubit=_format_qubit(qubit)
                    )
                    symbols[name], value = value, sympy.Symbol(name)
                    started_wires.add(gate.qubit)
                arguments.append(value)
            if factory is _build_phased_xz and gate.input_mask:
                quaternions[tuple(arguments)] = gate.quaternion
            is_identity = arguments == [0]
            operations.append(None if is_identity else factory(*arguments).on(qubit))
        return operations

    cirq_moments = [
        cirq.Moment(operations)
        for index, moment in enumerate(moments)
        for stage in itertools.zip_longest(*(build_operations(gate, index) for gate in moment))
        if (operations := [operation for operation in stage if operation is not None])
    ]
    if measured:
        measurement = cirq.measure([qubits[wire] for wire in measured], key=MEASUREMENT_KEY)
        cirq_moments.append(cirq.Moment(measurement))
    return ParameterizedCircuit(
        cirq.FrozenCircuit.from_moments(*cirq_moments), symbols, quaternions
    )


def _replace_cz_gates(moments: Sequence[Sequence[Gate]], wire_count: int) -> list[list[Gate]]:
    """Converts each CZ to a Mølmer-Sørensen gate between rotations."""
    gates: list[Gate] = []
    for gate in itertools.chain(*moments):
        gates += [gate] if isinstance(gate, Rotation) else relabel_qubits(CZ_FROM_MS, gate.qubits)
    return schedule_moments(merge_rotations(gates, across_sides=False), wire_count)


def _decompose_rotation(quaternion: Quaternion, one_qubit_gate: str) -> list[_NativeRotation]:
    """Returns one `PhasedXZGate`, or one pulse between Z rotations, in time order."""
    last_z, y_angle, first_z = compute_euler_angles(quaternion)
    # A Y rotation is an X rotation with the axis phase increased by pi / 2.
    x, z, axis_phase = map(_convert_to_exponent, (y_angle, last_z + first_z, math.pi / 2 - first_z))
    if one_qubit_gate == "phased_xz":
        return [_NativeRotation(_build_phased_xz, {"x": x, "z": z, "a": axis_phase})]
    if x == 0:
        return [_NativeRotation(_build_z, {"z": z})]
    return [
        _NativeRotation(_build_z, {"a": -axis_phase}),
        _NativeRotation(_build_phased_x if one_qubit_gate == "phased_x" else _build_x, {"x": x}),
        _NativeRotation(_build_z, {"z": z + axis_phase}),
    ]


def _convert_to_exponent(angle: Value) -> Value:
    exponent = angle / math.pi
    return exponent if isinstance(exponent, Expression) else snap_to_integer(8 * exponent) / 8


def _build_phased_xz(x: Any, z: Any, axis_phase: Any) -> cirq.Gate:
    return cirq.PhasedXZGate(x_exponent=x, z_exponent=z, axis_phase_exponent=axis_phase)


def _build_phased_x(exponent: Any) -> cirq.Gate:
    """The phase is 0, because AQT accepts phases in [0, 2] and Cirq wraps them to (-1, 1]."""
    return cirq.PhasedXPowGate(exponent=exponent, phase_exponent=0)


def _build_x(exponent: Any) -> cirq.Gate:
    return cirq.XPowGate(exponent=exponent)


def _build_z(exponent: Any) -> cirq.Gate:
    return cirq.ZPowGate(exponent=exponent)


def _format_qubit(qubit: cirq.Qid) -> str:
    if isinstance(qubit, cirq.GridQubit):
        return GRID_QUBIT_FORMAT.format(row=qubit.row, column=qubit.col)
    if isinstance(qubit, cirq.LineQubit):
        return LINE_QUBIT_FORMAT.format(index=qubit.x)
    return str(qubit)
