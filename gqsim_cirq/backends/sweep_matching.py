"""Compares a stored sweep with a requested one, up to rounding errors."""

import functools
from collections.abc import Callable, Sequence

import cirq
import numpy as np

from gqsim_cirq.backends.jobs import Job, serialize_circuit

TOLERANCE = 1e-7
"""The largest difference between matching angles, or between entries of matching unitaries."""

_MAX_COMPARED_QUBITS = 4
_MAX_SIMULATED_QUBITS = 20
# Rounding changes few angles by much. A row in which more differ is rejected without unitaries.
_MAX_DIFFERING_FRACTION = 0.5
_MIN_SYMBOLS_TO_REJECT = 12


def have_equivalent_angles(sweep: Job, angles: np.ndarray, *, compare_states: bool) -> bool:
    """Returns whether `angles` give the same gates as the leading rows of `sweep.angles`.

    A rounding error can wrap an angle, or change an Euler angle at a singularity arbitrarily, so
    gates with differing angles are compared by their unitaries.

    Near a degenerate two-qubit block, as in the overlap of a row with itself, it can also change
    several gates in a way that cancels. With `compare_states`, up to half of the sweep's points may
    therefore differ in their gates, if their final states agree.
    """
    differs = ~(np.abs(sweep.angles[: len(angles)] - angles) <= TOLERANCE)
    max_count = max(_MAX_DIFFERING_FRACTION * len(sweep.symbols), _MIN_SYMBOLS_TO_REJECT)
    if np.isnan(angles).any() or differs.sum(axis=1).max(initial=0) > max_count:
        return False
    remaining_comparisons = len(sweep.angles) // 2 if compare_states else 0
    for row in np.flatnonzero(differs.any(axis=1)):
        resolvers = [_create_resolver(sweep.symbols, a[row]) for a in (sweep.angles, angles)]
        if all(
            _have_close_unitaries(*(cirq.resolve_parameters(operation, r) for r in resolvers))
            for column in np.flatnonzero(differs[row]).tolist()
            for operation in _index_operations(sweep.circuit)[sweep.symbols[column]]
        ):
            continue
        if not (remaining_comparisons and _have_close_final_states(sweep.circuit, resolvers)):
            return False
        remaining_comparisons -= 1
    return True


def has_equivalent_circuit(
    requested: cirq.FrozenCircuit,
    circuit_digest: str,
    load_circuit: Callable[[str], cirq.AbstractCircuit],
) -> bool:
    """Returns whether a stored circuit has the operations of `requested`, up to rounding."""
    if circuit_digest == serialize_circuit(requested)[0]:
        return True
    try:
        circuit = load_circuit(circuit_digest)
    except ValueError:  # It has a gate that is defined outside Cirq.
        return False
    return _are_equivalent_circuits(requested, circuit.freeze())


@functools.lru_cache(maxsize=256)
def _are_equivalent_circuits(first: cirq.FrozenCircuit, second: cirq.FrozenCircuit) -> bool:
    symbols = serialize_circuit(first)[2]
    if list(map(len, first)) != list(map(len, second)) or symbols != serialize_circuit(second)[2]:
        return False
    resolver = _create_resolver(symbols, np.random.default_rng(0).uniform(0.1, 0.9, len(symbols)))
    return all(
        a == b
        or (
            (a.qubits, a.tags, type(a.gate)) == (b.qubits, b.tags, type(b.gate))
            and _have_close_unitaries(*(cirq.resolve_parameters(op, resolver) for op in (a, b)))
        )
        for a, b in zip(first.all_operations(), second.all_operations(), strict=True)
    )


def _have_close_final_states(
    circuit: cirq.FrozenCircuit, resolvers: Sequence[cirq.ParamResolver]
) -> bool:
    circuits = [cirq.resolve_parameters(circuit, resolver) for resolver in resolvers]
    if len(circuit.all_qubits()) > _MAX_SIMULATED_QUBITS or not cirq.has_unitary(circuits[0]):
        return False
    a, b = (bound.final_state_vector(ignore_terminal_measurements=True) for bound in circuits)
    return cirq.allclose_up_to_global_phase(a, b, rtol=0, atol=TOLERANCE)


def _have_close_unitaries(first: cirq.Operation, second: cirq.Operation) -> bool:
    if len(first.qubits) > _MAX_COMPARED_QUBITS:
        return False
    a, b = cirq.unitary(first, None), cirq.unitary(second, None)
    if a is None or b is None:
        return False
    return cirq.allclose_up_to_global_phase(a, b, rtol=0, atol=TOLERANCE)


@functools.lru_cache(maxsize=32)
def _index_operations(circuit: cirq.FrozenCircuit) -> dict[str, list[cirq.Operation]]:
    """Returns the operations that use each symbol."""
    operations: dict[str, list[cirq.Operation]] = {}
    for operation in circuit.all_operations():
        for symbol in cirq.parameter_names(operation):
            operations.setdefault(symbol, []).append(operation)
    return operations


def _create_resolver(symbols: Sequence[str], values: np.ndarray) -> cirq.ParamResolver:
    return cirq.ParamResolver(dict(zip(symbols, values.tolist(), strict=True)))
