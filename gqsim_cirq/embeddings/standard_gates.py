"""The gates of OpenQASM's stdgates.inc as Cirq gates, with their exact global phases."""

from collections.abc import Callable, Sequence
from typing import Any

import cirq
import sympy

CONSTANT_GATES: dict[str, cirq.Gate] = {
    "id": cirq.I,
    "x": cirq.X,
    "y": cirq.Y,
    "z": cirq.Z,
    "h": cirq.H,
    "s": cirq.S,
    "sdg": cirq.S**-1,
    "t": cirq.T,
    "tdg": cirq.T**-1,
    "sx": cirq.X**0.5,
    "cx": cirq.CNOT,
    "cy": cirq.ControlledGate(cirq.Y),
    "cz": cirq.CZ,
    "ch": cirq.ControlledGate(cirq.H),
    "swap": cirq.SWAP,
    "ccx": cirq.CCX,
    "cswap": cirq.CSWAP,
}


def convert_to_exponent(angle: Any) -> Any:
    """Converts radians to half turns. A number stays a number, so the gate has no symbol."""
    return angle / (sympy.pi if isinstance(angle, sympy.Basic) else float(sympy.pi))


ROTATION_GATES: dict[str, Callable[[Any], cirq.Gate]] = {
    "rx": cirq.rx,
    "ry": cirq.ry,
    "rz": cirq.rz,
    "p": lambda angle: cirq.Z ** convert_to_exponent(angle),
    "cp": lambda angle: cirq.CZ ** convert_to_exponent(angle),
    "crx": lambda angle: cirq.ControlledGate(cirq.rx(angle)),
    "cry": lambda angle: cirq.ControlledGate(cirq.ry(angle)),
    "crz": lambda angle: cirq.ControlledGate(cirq.rz(angle)),
}
# Qiskit and PennyLane have these too. They are equal to theirs up to a global phase.
_EXTENSION_GATES: dict[str, Callable[..., cirq.Gate]] = {
    "iswap": lambda: cirq.ISWAP,
    "rxx": lambda angle: cirq.XX ** convert_to_exponent(angle),
    "ryy": lambda angle: cirq.YY ** convert_to_exponent(angle),
    "rzz": lambda angle: cirq.ZZ ** convert_to_exponent(angle),
}
GATE_NAMES = (*CONSTANT_GATES, *ROTATION_GATES, *_EXTENSION_GATES)


def create_gate(name: str, angles: Sequence[Any]) -> cirq.Gate:
    """Returns the gate with a name in `GATE_NAMES`. `angles` are in radians."""
    if name in CONSTANT_GATES:
        return CONSTANT_GATES[name]
    return (ROTATION_GATES.get(name) or _EXTENSION_GATES[name])(*angles)
