"""Maps structurally identical circuits to one `ParameterizedCircuit`, and so to one plan."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import LEFT, read_column
from gqsim_cirq.circuits.symbols import POWER_GATE_TYPES, get_symbol_names
from gqsim_cirq.circuits.template import ParameterizedCircuit

_MAX_CACHED_CIRCUITS = 32


@dataclasses.dataclass(frozen=True)
class _KeyedCircuit:
    """An `lru_cache` argument that compares by `key` alone, and keeps `circuit` alive."""

    key: Hashable
    circuit: cirq.FrozenCircuit = dataclasses.field(compare=False)


def get_cached_template(circuit: cirq.FrozenCircuit) -> ParameterizedCircuit:
    """Returns a template whose symbols, sorted by name, are the columns of the left input table."""
    # An unhashable gate may be mutable, so a circuit that contains one is not cached.
    gate_classes = {type(operation.gate) for operation in circuit.all_operations()}
    if all(issubclass(gate_class, Hashable) for gate_class in gate_classes):
        try:
            return _get_template_by_identity(_KeyedCircuit(id(circuit), circuit))
        except TypeError:
            pass  # A nested gate is unhashable.
    return _build_template(circuit)


def build_structural_key(value: Any) -> Any:
    """Returns a key that is equal for two Cirq objects only if they have identical parameters.

    Cirq's equality is unsuitable: it ignores phases, which a control makes observable.
    """
    value_type: type = type(value)
    return _get_key_function(value_type)(value)


@functools.cache
def _get_key_function(value_type: type) -> Callable[[Any], Any]:
    key = build_structural_key
    if value_type is cirq.GateOperation:
        return lambda operation: (key(operation.gate), operation.qubits)
    if value_type in POWER_GATE_TYPES:
        return lambda gate: (value_type, gate.exponent, gate.global_shift)
    if value_type is cirq.MatrixGate:  # Faster than traversing its serialized nested lists.
        return lambda gate: (value_type, key(cirq.unitary(gate)))
    if issubclass(value_type, list | tuple):
        return lambda items: tuple(map(key, items))
    if issubclass(value_type, dict):
        return lambda mapping: tuple(zip(mapping, map(key, mapping.values()), strict=True))
    if issubclass(value_type, np.ndarray):
        return lambda array: (array.shape, array.dtype, array.tobytes())
    is_cirq_class = value_type.__module__.partition(".")[0] in ("cirq", "cirq_google")
    if is_cirq_class and hasattr(value_type, "_json_dict_"):
        # The serialized fields of Cirq's own classes determine the object.
        return lambda value: (value_type, key(value._json_dict_()))
    if issubclass(value_type, cirq.Gate | cirq.Operation):
        return lambda value: (id(value), value)
    return lambda value: value


@functools.lru_cache(maxsize=_MAX_CACHED_CIRCUITS)
def _get_template_by_identity(keyed: _KeyedCircuit) -> ParameterizedCircuit:
    circuit = keyed.circuit
    return _get_template_by_structure(_KeyedCircuit(build_structural_key(circuit), circuit))


@functools.lru_cache(maxsize=_MAX_CACHED_CIRCUITS)
def _get_template_by_structure(keyed: _KeyedCircuit) -> ParameterizedCircuit:
    return _build_template(keyed.circuit)


def _build_template(circuit: cirq.FrozenCircuit) -> ParameterizedCircuit:
    symbols = {
        name: read_column(LEFT, index) for index, name in enumerate(get_symbol_names(circuit))
    }
    return ParameterizedCircuit(circuit, symbols)
