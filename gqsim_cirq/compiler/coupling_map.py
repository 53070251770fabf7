"""`CouplingMap`: a device's usable qubits and couplers as arrays, and a search for layouts."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import cirq
import networkx as nx
import numpy as np

from gqsim_cirq.devices import TWO_QUBIT_GATES, Device

_BEAM_WIDTH = 1500


class ErrorRates(NamedTuple):
    """Calibrated error rates per physical qubit or pair. All are zero without a calibration."""

    one_qubit_gate: np.ndarray
    idle_per_ns: np.ndarray
    readout: np.ndarray
    two_qubit_gate: np.ndarray


class CouplingMap:
    """The calibrated qubits of `device` that are not in `exclude`.

    Attributes:
        qubits: The physical qubits. The arrays are indexed by position in this list.
        adjacency: Whether each pair has a usable coupler.
        errors: The calibrated error rates.
        distances: The shortest-path length between each pair.
    """

    def __init__(self, device: Device, exclude: Collection[cirq.Qid] = ()) -> None:
        if unknown_qubits := [qubit for qubit in exclude if qubit not in device.graph]:
            raise ValueError(
                f"exclude contains {unknown_qubits[0]!r}, which is not on device {device.name}."
            )
        qubits, rates = _get_error_rates(device)
        usable = [k for k, q in enumerate(qubits) if q not in exclude and rates.readout[k] < np.inf]
        self.device, self.qubits = device, [qubits[index] for index in usable]
        pair_errors = rates.two_qubit_gate[np.ix_(usable, usable)]
        self.adjacency = np.isfinite(pair_errors)
        gate, idle, readout = np.array(rates[:3])[:, usable]
        self.errors = ErrorRates(gate, idle, readout, np.where(self.adjacency, pair_errors, 0.0))
        self.distances = compute_distances(self.adjacency)


get_cached_coupling_map = functools.lru_cache(maxsize=16)(CouplingMap)


@functools.lru_cache(maxsize=16)
def _get_error_rates(device: Device) -> tuple[list[cirq.Qid], ErrorRates]:
    """Returns all qubits and their rates. An unusable qubit or coupler has an infinite rate."""
    qubits, calibration = sorted(device.graph), device.calibration
    adjacency = nx.to_numpy_array(device.graph, qubits, weight=None) > 0
    qubit_rates, pair_rates = np.zeros((3, len(qubits))), np.where(adjacency, 0.0, np.inf)
    if calibration is not None:
        t1_ns, readout_errors = calibration.t1_ns, calibration.readout_errors
        pauli_errors = {
            (k.gate_type, *k.qubits): p for k, p in calibration.gate_pauli_errors.items()
        }
        for index, qubit in enumerate(qubits):
            gate_key = cirq.PhasedXZGate, qubit
            if qubit in t1_ns and qubit in readout_errors and gate_key in pauli_errors:
                qubit_rates[:, index] = (
                    pauli_errors[gate_key],
                    cirq.qis.decoherence_pauli_error(t1_ns[qubit], calibration.tphi_ns[qubit], 1.0),
                    np.mean(readout_errors[qubit]),
                )
            else:
                qubit_rates[:, index] = np.inf
        gate_type = type(TWO_QUBIT_GATES[device.gate])
        for a, b in np.argwhere(adjacency):
            pair_rates[a, b] = pauli_errors.get((gate_type, qubits[a], qubits[b]), np.inf)
    return qubits, ErrorRates(qubit_rates[0], qubit_rates[1], qubit_rates[2], pair_rates)


def compute_distances(adjacency: np.ndarray) -> np.ndarray:
    """Floyd-Warshall. On graphs this small, SciPy's input validation would dominate the time."""
    distances = np.where(adjacency, 1.0, np.inf)
    np.fill_diagonal(distances, 0)
    for node in range(len(distances)):
        np.minimum(distances, distances[:, node, np.newaxis] + distances[node], out=distances)
    return distances


def search_layouts(
    interactions: np.ndarray,
    qubit_costs: np.ndarray,
    get_pair_costs: Callable[[int, int], np.ndarray | None],
    adjacency: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Beam search for low-cost injective maps from wires to physical qubits.

    Args:
        interactions: The interaction weight of each pair of wires, which sets the search order.
        qubit_costs: The cost of each wire on each physical qubit. Infinity forbids the assignment.
        get_pair_costs: Maps two wires to their cost on each pair of physical qubits, or to None.
        adjacency: If given, each layout must be a connected subgraph of this adjacency matrix.

    Returns:
        The layouts, shape (count, wires), and their costs in ascending order. The count may be 0.
    """
    order = _choose_search_order(interactions)
    layouts, costs = np.zeros((1, 0), dtype=int), np.zeros(1)
    for assigned_count, wire in enumerate(order):
        pair_terms = [
            (index, pair_costs)
            for index, other in enumerate(order[:assigned_count])
            if (pair_costs := get_pair_costs(other, wire)) is not None
        ]
        if adjacency is not None and assigned_count:
            is_allowed = functools.reduce(np.logical_or, (adjacency.take(k, 0) for k in layouts.T))
        else:
            is_allowed = np.ones((len(layouts), qubit_costs.shape[1]), dtype=bool)
        for index, pair_costs in pair_terms:
            if interactions[order[index], wire]:
                is_allowed &= np.isfinite(pair_costs).take(layouts[:, index], 0)
        np.put_along_axis(is_allowed, layouts, False, axis=1)
        # `is_allowed` is sparse, so costs are computed only for its true entries.
        rows, qubits = np.divmod(np.flatnonzero(is_allowed), is_allowed.shape[1])
        totals = costs[rows] + qubit_costs[wire, qubits]
        for index, pair_costs in pair_terms:
            totals += pair_costs.take((layouts[:, index] * len(pair_costs))[rows] + qubits)
        best = _find_lowest_costs(totals, _BEAM_WIDTH)
        layouts, costs = np.column_stack([layouts.take(rows[best], 0), qubits[best]]), totals[best]
    return layouts[:, np.argsort(order)], costs


def _find_lowest_costs(costs: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of the `count` lowest finite costs, in stable ascending order."""
    threshold = np.partition(costs, count)[count] if len(costs) > count else np.inf
    indices = np.flatnonzero(costs <= min(threshold, np.finfo(float).max))
    return indices[np.argsort(costs[indices], kind="stable")[:count]]


def _choose_search_order(interactions: np.ndarray) -> Sequence[int]:
    """Maximum adjacency ordering, so that infeasible partial layouts are rejected early."""
    order: list[int] = []
    adjacency_weights, degrees = np.zeros(len(interactions)), interactions.sum(axis=1)
    for _ in interactions:
        is_candidate = adjacency_weights == adjacency_weights.max()
        order.append(int(np.argmax(np.where(is_candidate, degrees, -1))))
        adjacency_weights += interactions[order[-1]]
        adjacency_weights[order[-1]] = -np.inf
    return order
