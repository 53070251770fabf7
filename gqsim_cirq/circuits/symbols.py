"""Converts a circuit's SymPy expressions by tree traversal, without generating or running code."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import cirq
import sympy

from gqsim_cirq._numba import expressions as f
from gqsim_cirq._numba.expressions import Value

# Gate classes whose instances are fully determined by `exponent` and `global_shift`.
POWER_GATE_TYPES = frozenset(
    {cirq.Rx, cirq.Ry, cirq.Rz, cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate, cirq.ISwapPowGate}
    | {cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate, cirq.CZPowGate, cirq.CXPowGate}
)

SUPPORTED_FUNCTIONS: dict[type, Callable[..., Value]] = {
    sympy.sin: f.sin,
    sympy.cos: f.cos,
    sympy.tan: lambda x: f.sin(x) / f.cos(x),
    sympy.asin: lambda x: f.atan2(x, f.sqrt(1 - x * x)),
    sympy.acos: lambda x: f.atan2(f.sqrt(1 - x * x), x),
    sympy.atan: lambda x: f.atan2(x, 1.0),
    sympy.atan2: f.atan2,
    sympy.tanh: lambda x: 1 - 2 / (f.exp(2 * x) + 1),
    sympy.exp: f.exp,
    sympy.log: f.log,
    sympy.Abs: f.absolute,
}


class UnsupportedParameterError(ValueError):
    """A gate parameter is not a rotation angle that a real-valued `Expression` can represent."""


def get_symbol_names(circuit: cirq.AbstractCircuit) -> list[str]:
    """Returns the sorted names of the symbols in `circuit`."""
    stack: list[Any] = [*circuit.tags, *(tag for moment in circuit for tag in moment.tags)]
    for operation in circuit.all_operations():
        stack += operation if operation.gate is None else operation.gate, *operation.tags
    names = set()
    while stack:
        if isinstance(item := stack.pop(), sympy.Symbol):
            names.add(item.name)
        elif isinstance(item, sympy.Basic):
            stack += item.args
        elif type(item) in POWER_GATE_TYPES:
            stack.append(item.exponent)  # Several times faster than `cirq.parameter_names`.
        elif isinstance(item, float | int):
            continue
        elif type(item) is cirq.PhasedFSimGate:
            # `cirq.parameter_names` returns an empty set for this gate.
            stack += item.theta, item.zeta, item.chi, item.gamma, item.phi
        elif type(item) is cirq.ControlledGate:
            stack.append(item.sub_gate)
        else:
            names.update(cirq.parameter_names(item))
    return sorted(names)


def convert_expression(expression: Any, symbols: Mapping[str, Value]) -> Value:
    """Converts a number or a SymPy expression to a `Value`, substituting `symbols` by name."""
    if isinstance(expression, sympy.Symbol):
        if expression.name not in symbols:
            raise ValueError(f"The symbol {expression.name!r} has no value.")
        return symbols[expression.name]
    if not isinstance(expression, sympy.Basic):
        return float(expression)
    has_symbol = sympy.Symbol in map(type, expression.args)
    if not has_symbol and (constant := _evaluate_constant(expression)) is not None:
        return constant
    operands = [convert_expression(argument, symbols) for argument in expression.args]
    if isinstance(expression, sympy.Add):
        return sum(operands, 0.0)
    if isinstance(expression, sympy.Mul):
        return math.prod(operands)
    if isinstance(expression, sympy.Pow):
        return _raise_to_power(*operands)
    if type(expression) in SUPPORTED_FUNCTIONS:
        return SUPPORTED_FUNCTIONS[type(expression)](*operands)
    raise UnsupportedParameterError(
        f"{type(expression).__name__} in the angle {expression} is not supported. Angles may use "
        f"+, -, *, /, ** and {', '.join(function.__name__ for function in SUPPORTED_FUNCTIONS)}."
    )


@functools.lru_cache(maxsize=64)
def _evaluate_constant(expression: Any) -> float | None:
    """Cached, because every Cirq rotation contains 1 / pi, which SymPy evaluates slowly."""
    if not expression.is_number:
        return None
    if (value := complex(expression)).imag:
        raise UnsupportedParameterError(f"An angle contains {value}, which is not a real number.")
    return float(expression)


def _raise_to_power(base: Value, exponent: Value) -> Value:
    """Uses multiplications and a square root if `exponent` is a constant multiple of 1/2."""
    if isinstance(exponent, f.Expression) or (2 * exponent) % 1:
        return f.exp(exponent * f.log(base))
    if exponent < 0:
        return 1 / _raise_to_power(base, -exponent)
    if exponent < 2:
        return (base if exponent >= 1 else 1.0) * (f.sqrt(base) if exponent % 1 else 1.0)
    half_power = _raise_to_power(base, exponent // 2)
    return half_power * half_power * _raise_to_power(base, exponent % 2)
