"""Converts PennyLane quantum functions to embeddings, by calling them with symbolic angles."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import sympy

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq._utils.extras import import_extra
from gqsim_cirq.embeddings.base import Embedding
from gqsim_cirq.embeddings.standard_gates import create_gate

_STANDARD_NAMES = {
    "PauliX": "x",
    "PauliY": "y",
    "PauliZ": "z",
    "Hadamard": "h",
    "S": "s",
    "T": "t",
    "CNOT": "cx",
    "CZ": "cz",
    "SWAP": "swap",
    "ISWAP": "iswap",
    "Toffoli": "ccx",
    "RX": "rx",
    "RY": "ry",
    "RZ": "rz",
    "CRX": "crx",
    "CRY": "cry",
    "CRZ": "crz",
    "PhaseShift": "p",
    "ControlledPhaseShift": "cp",
    "IsingXX": "rxx",
    "IsingYY": "ryy",
    "IsingZZ": "rzz",
}
_IGNORED_NAMES = {"Identity", "GlobalPhase", "Barrier", "Snapshot"}


def _wrap_function(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply_function(*operands: Any) -> Any:
        if any(isinstance(operand, np.ndarray) and operand.ndim for operand in operands):
            return NotImplemented
        return _Angle(function(*map(_unwrap_angle, operands)))

    return apply_function


class _Angle:
    """A SymPy expression with the methods that NumPy's functions call on an array of objects."""

    def __init__(self, expression: sympy.Expr) -> None:
        self.expression = expression

    def __bool__(self) -> bool:
        raise TypeError(f"{self.expression} has no numeric value")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    __add__ = __radd__ = _wrap_function(operator.add)
    __mul__ = __rmul__ = _wrap_function(operator.mul)
    __sub__, __rsub__ = _wrap_function(operator.sub), _wrap_function(lambda a, b: b - a)
    __truediv__, __rtruediv__ = _wrap_function(operator.truediv), _wrap_function(lambda a, b: b / a)
    __pow__, __rpow__ = _wrap_function(operator.pow), _wrap_function(lambda a, b: b**a)
    __neg__, __abs__ = _wrap_function(operator.neg), _wrap_function(sympy.Abs)
    sin, cos, tan, tanh = map(_wrap_function, (sympy.sin, sympy.cos, sympy.tan, sympy.tanh))
    arcsin, arccos, arctan = map(_wrap_function, (sympy.asin, sympy.acos, sympy.atan))
    arctan2, exp, log, sqrt = map(_wrap_function, (sympy.atan2, sympy.exp, sympy.log, sympy.sqrt))


def trace_pennylane_function(
    function: Callable[..., Any], qubit_count: int, feature_count: int, weights: Any
) -> Embedding:
    """Implements `Embedding.from_pennylane`."""
    qml = import_extra("pennylane", "pennylane")
    # `qml.math` dispatches through autoray, by the class of its argument.
    import_extra("autoray", "pennylane").register_backend(_Angle, "numpy")
    if not callable(function):
        raise TypeError(f"function must be callable, not {type(function).__name__}.")
    weight_shape = [
        check_integer("weights", size, 0) for size in (weights if np.ndim(weights) else [weights])
    ]
    record_operations = qml.tape.make_qscript(
        function.func if isinstance(function, qml.QNode) else function
    )

    def build_circuit(qubits: Sequence[cirq.Qid], x: np.ndarray, w: np.ndarray) -> cirq.OP_TREE:
        arrays = [x, w.reshape(weight_shape)] if w.size else [x]
        try:
            tape = record_operations(*map(np.frompyfunc(_Angle, 1, 1), arrays))
            with qml.QueuingManager.stop_recording():
                return list(_convert_operations(tape.operations, dict(enumerate(qubits))))
        except (TypeError, AttributeError, IndexError) as error:
            raise ValueError(
                f"Tracing function={function!r} failed: {error}. It is called once, with arrays of "
                f"symbols of shape {' and '.join(str(array.shape) for array in arrays)}, so it "
                "must not branch on a value. For amplitude encoding, use gq.AmplitudeEmbedding."
            ) from error

    return Embedding(
        build_circuit, qubits=qubit_count, features=feature_count, weights=math.prod(weight_shape)
    )


def _convert_operations(
    operations: Iterable[Any], wire_map: dict[int, cirq.Qid]
) -> Iterator[cirq.Operation]:
    for operation in operations:
        if unknown_wires := [wire for wire in operation.wires if wire not in wire_map]:
            raise ValueError(
                f"{operation.name} acts on the wires {unknown_wires}, but qubits={len(wire_map)} "
                f"allows only 0 to {len(wire_map) - 1}."
            )
        qubits = [wire_map[wire] for wire in operation.wires]
        name = "IsingZZ" if operation.name == "MultiRZ" and len(qubits) == 2 else operation.name
        if name in _STANDARD_NAMES:
            angles = list(map(_unwrap_angle, operation.parameters))
            yield create_gate(_STANDARD_NAMES[name], angles).on(*qubits)
        elif name == "SISWAP":
            yield cirq.SQRT_ISWAP(*qubits)
        elif name in _IGNORED_NAMES:
            continue
        elif operation.has_decomposition:
            yield from _convert_operations(operation.decomposition(), wire_map)
        else:
            raise ValueError(f"{name} does not decompose into gates, but an embedding is unitary.")


def _unwrap_angle(value: Any) -> Any:
    """Returns the SymPy expression or the number in a scalar, which may be a 0-D array."""
    item = np.asarray(value).item()
    return item.expression if isinstance(item, _Angle) else item
