"""Cirq's JSON format, restricted to circuit types.

The unrestricted `cirq.read_json` passes strings from the file to SymPy, which evaluates them.
"""

import json
from collections.abc import Callable
from typing import Any

import cirq
import sympy
from cirq.protocols.json_serialization import CirqEncoder

from gqsim_cirq.circuits.symbols import SUPPORTED_FUNCTIONS

_SYMPY_OPERATORS = {
    f"sympy.{f.__name__}": f for f in (sympy.Add, sympy.Mul, sympy.Pow, *SUPPORTED_FUNCTIONS)
}
_ALLOWED_TYPE_NAMES = {
    *(f"sympy.{name}" for name in ("Symbol", "Integer", "Float", "Rational", "pi", "E")),
    *("Moment", "MeasurementKey", "Duration", "VirtualTag", "complex"),
    *("ProductOfSums", "SumOfProducts"),
}
_ALLOWED_BASE_CLASSES = cirq.Gate, cirq.Operation, cirq.Qid, cirq.AbstractCircuit
_STRING_FIELDS = {"cirq_type", "name", "key", "tags"}


class _Encoder(CirqEncoder):
    def default(self, o: Any) -> Any:
        if type(o) in SUPPORTED_FUNCTIONS:
            return {"cirq_type": f"sympy.{type(o).__name__}", "args": o.args}
        return super().default(o)


def serialize_value(value: Any) -> dict[str, Any]:
    """Returns a Cirq object as JSON-compatible data."""
    return json.loads(json.dumps(value, cls=_Encoder))


def deserialize_value(data: Any) -> Any:
    """Inverts `serialize_value`. Raises ValueError for a type that is not part of a circuit."""
    _check_string_fields(data)
    return cirq.read_json(json_text=json.dumps(data), resolvers=[_resolve_allowed_type])


def serialize_circuit(circuit: cirq.AbstractCircuit) -> dict[str, Any]:
    """Returns Cirq JSON. Gates that do not round-trip, such as custom classes, are decomposed."""

    def is_serializable(operation: cirq.Operation) -> bool:
        try:
            return deserialize_value(serialize_value(operation)) == operation
        except TypeError, ValueError:
            return False

    def simplify_operation(operation: cirq.Operation) -> Any:
        if operation.tags:
            return operation.untagged
        if len(operation.qubits) <= 2 and cirq.has_unitary(operation):
            # `cirq.unitary(operation)` is wrong if a control value is a bool.
            matrix = cirq.Circuit(operation).unitary(operation.qubits)
            return cirq.MatrixGate(matrix).on(*operation.qubits)
        return NotImplemented

    operations = cirq.decompose(
        circuit,
        keep=is_serializable,
        intercepting_decomposer=simplify_operation,
        on_stuck_raise=lambda operation: ValueError(
            f"Cannot serialize the operation {operation}. Build it from Cirq's gates."
        ),
    )
    is_unchanged = operations == list(circuit.all_operations())
    return serialize_value(circuit.unfreeze() if is_unchanged else cirq.Circuit(operations))


def find_cirq_type(cirq_type: str) -> Any:
    """Returns the factory that Cirq's default resolvers have for `cirq_type`, or None."""
    return next(filter(None, (resolver(cirq_type) for resolver in cirq.DEFAULT_RESOLVERS)), None)


def _check_string_fields(data: Any, field: str = "") -> None:
    """Rejects strings outside `_STRING_FIELDS`, because SymPy would evaluate them."""
    if isinstance(data, str) and field not in _STRING_FIELDS:
        raise ValueError(f"a circuit has the text {data[:40]!r} in place of a number in {field!r}")
    if isinstance(data, dict):
        for key, value in data.items():
            _check_string_fields(value, key)
    elif isinstance(data, list):
        for item in data:
            _check_string_fields(item, field)


def _resolve_allowed_type(cirq_type: str) -> Any:
    if cirq_type in _SYMPY_OPERATORS:
        return _make_operator_factory(_SYMPY_OPERATORS[cirq_type])
    factory = find_cirq_type(cirq_type)
    if cirq_type in _ALLOWED_TYPE_NAMES or (
        isinstance(factory, type) and issubclass(factory, _ALLOWED_BASE_CLASSES)
    ):
        return factory
    raise ValueError(f"a circuit has {cirq_type=}, which is neither a gate nor part of an angle")


def _make_operator_factory(function: Any) -> Callable[..., Any]:
    def apply_operator(args: list[Any]) -> Any:
        if not all(isinstance(argument, sympy.Expr | int | float) for argument in args):
            raise ValueError(f"{function.__name__} has an argument that is not an angle")
        # Evaluating nested integer powers takes unbounded time and memory.
        return function(*args, evaluate=function is not sympy.Pow)

    return apply_operator
