"""OpenQASM export of native circuits. `cirq.qasm` rejects symbols and decomposes native gates."""

from typing import Any

import cirq
import sympy

from gqsim_cirq.devices import TWO_QUBIT_GATES

_XY_INTERACTION = "cx a, b; h a; cx b, a; rz({0}) a; cx b, a; rz(-({0})) a; h a; cx a, b;"
_GATE_DEFINITIONS = {
    "sqrt_iswap": _XY_INTERACTION.format("pi/4"),
    "sycamore": _XY_INTERACTION.format("-pi/2") + " rz(-pi/12) a; crz(-pi/6) a, b;",
    "ms": "h a; h b; cz a, b; s a; s b; h a; h b;",
}


def to_qasm(circuit: cirq.AbstractCircuit) -> str:
    """Exports a compiled circuit as OpenQASM, with one statement per gate.

    Args:
        circuit: The `circuit` of a compiled model, or the result of its `bind`.

    Returns:
        OpenQASM 2 if `circuit` has no symbols, and otherwise OpenQASM 3 with one input per symbol,
        in half turns. Bit `k` of the register `m` is the `k`th measured qubit. Comments give the
        physical qubit of each index.

    Raises:
        TypeError: `circuit` is not a Cirq circuit.
        ValueError: `circuit` has a non-native gate, an invert mask or a second measurement.
    """
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise TypeError(f"circuit must be a cirq.Circuit, such as model.circuit, not {circuit!r}.")
    qubits, symbols = sorted(circuit.all_qubits()), sorted(cirq.parameter_names(circuit))
    qubit_names = {qubit: f"q[{index}]" for index, qubit in enumerate(qubits)}
    gate_names = {gate: name for name, gate in TWO_QUBIT_GATES.items()}
    statements, used_gates, bit_count = [], set(), 0
    for operation in circuit.all_operations():
        gate, operands = operation.gate, [qubit_names[qubit] for qubit in operation.qubits]
        if isinstance(gate, cirq.PhasedXZGate):
            exponents = gate.x_exponent, gate.z_exponent, gate.axis_phase_exponent
            x, z, a = map(_format_exponent, exponents)
            statements.append(f"u3(pi*{x}, pi*({z} + {a} - 0.5), pi*(0.5 - {a})) {operands[0]};")
        elif isinstance(gate, cirq.XPowGate | cirq.ZPowGate) or (
            isinstance(gate, cirq.PhasedXPowGate) and gate.phase_exponent == 0
        ):
            name = "rz" if isinstance(gate, cirq.ZPowGate) else "rx"
            statements.append(f"{name}(pi*{_format_exponent(gate.exponent)}) {operands[0]};")
        elif isinstance(gate, cirq.MeasurementGate) and not bit_count and not any(gate.invert_mask):
            bit_count = len(operands)
            statements += [f"measure {name} -> m[{bit}];" for bit, name in enumerate(operands)]
        elif gate in gate_names:
            used_gates.add(gate_names[gate])
            statements.append(f"{gate_names[gate]} {', '.join(operands)};")
        else:
            raise ValueError(
                f"circuit contains {operation}, which is not a native operation. Use cirq.qasm."
            )
    header = ["OPENQASM 2.0;", 'include "qelib1.inc";']
    if symbols:
        header = ["OPENQASM 3.0;", 'include "stdgates.inc";']
        header += [f"input float[64] {symbol};" for symbol in symbols]
    custom_gates = sorted(used_gates - {"cz"})
    header += [f"gate {name} a, b {{ {_GATE_DEFINITIONS[name]} }}" for name in custom_gates]
    header += [f"// {name} is {qubit}" for qubit, name in qubit_names.items()]
    header += [f"qreg q[{len(qubits)}];", *([f"creg m[{bit_count}];"] if bit_count else [])]
    return "\n".join([*header, *statements, ""])


def _format_exponent(value: Any) -> str:
    if isinstance(value, sympy.Symbol):
        return str(value.name)
    if cirq.is_parameterized(value):
        raise ValueError(f"circuit has the exponent {value}, but must have numbers or symbols.")
    return f"({float(value):.17f})"
