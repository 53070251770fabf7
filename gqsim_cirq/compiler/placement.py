"""Maps the wires of a circuit to physical qubits."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cirq
import numpy as np

from gqsim_cirq.circuits.gates import Gate
from gqsim_cirq.compiler.chain_layouts import MAX_COMPACT_WIRES, Layout, find_chain_layouts
from gqsim_cirq.compiler.coupling_map import CouplingMap, compute_distances, search_layouts
from gqsim_cirq.compiler.schedule import compute_moment_durations
from gqsim_cirq.compiler.subgraph_search import find_subgraph_layout

_MAX_INITIAL_LAYOUTS = 24
_MIN_BACKTRACKING_WIRES = 20  # Narrower circuits use the beam search alone.
_MAX_BEAM_SEARCH_WIRES = 64  # For a ring or a line. The beam search takes quadratic time.


class Placement(NamedTuple):
    """The physical qubit of each wire, and the expected number of errors per shot."""

    qubits: tuple[cirq.Qid, ...]
    error: float


def count_interactions(gates: Sequence[Gate], wire_count: int) -> np.ndarray:
    """Returns the gate count of each pair of wires. The diagonal counts one-qubit gates."""
    counts = np.zeros((wire_count, wire_count))
    for wires, count in Counter(gate.qubits for gate in gates).items():
        for pair in itertools.permutations(wires, 2) if len(wires) > 1 else [wires * 2]:
            counts[pair] += count / max(len(wires) - 1, 1)
    return counts


def find_initial_layouts(
    counts: np.ndarray, measured: Sequence[int], coupling_map: CouplingMap
) -> tuple[list[Layout], list[Layout]]:
    """Returns the layouts for the router, and further candidates for `rank_placements`.

    Beam search is exact or nearly so for narrow circuits, and takes precedence there if it finds a
    layout that needs no SWAP gate. Otherwise a ring or a line is placed by simulated annealing,
    and any other graph by backtracking.
    """
    interactions = counts - np.diag(np.diag(counts))
    find_chains = functools.cache(lambda: find_chain_layouts(counts, measured, coupling_map))
    if len(counts) <= _MAX_BEAM_SEARCH_WIRES or not find_chains():
        zero_costs = np.zeros((len(counts), len(coupling_map.qubits)))
        swap_free_layouts, _ = _search_swap_free_layouts(
            interactions, coupling_map, zero_costs, np.zeros(coupling_map.adjacency.shape)
        )
        if len(swap_free_layouts):
            return [tuple(swap_free_layouts[0].tolist())], []
        layouts = _find_compact_layouts(interactions, coupling_map)
        if any(_is_swap_free(layout, interactions, coupling_map) for layout in layouts):
            return layouts, []
        if not find_chains():
            is_wide = len(counts) >= _MIN_BACKTRACKING_WIRES
            layout = find_subgraph_layout(interactions, coupling_map.adjacency) if is_wide else None
            return [layout] if layout else layouts, []
    return find_chains()[:1], find_chains()


def _is_swap_free(layout: Layout, interactions: np.ndarray, coupling_map: CouplingMap) -> bool:
    return bool(coupling_map.adjacency[np.ix_(layout, layout)][interactions > 0].all())


def _find_compact_layouts(interactions: np.ndarray, coupling_map: CouplingMap) -> list[Layout]:
    wire_distances = compute_distances(interactions > 0)
    qubit_distances = np.minimum(coupling_map.distances, 1e3)
    get_excess_distances = functools.cache(
        lambda distance: np.maximum(qubit_distances - distance, 0)
    )

    def get_pair_costs(a: int, b: int) -> np.ndarray:
        # Non-interacting wires have a small weight too, which favors layouts that close a ring.
        return (interactions[a, b] + 0.1) * get_excess_distances(wire_distances[a, b])

    # Away from the boundary, translated layouts have equal costs. Random tie-breaking keeps the
    # beam from filling with the translations of one shape.
    tie_breaks = np.random.default_rng(0).uniform(
        0, 0.05, (len(interactions), len(qubit_distances))
    )
    qubit_costs = tie_breaks + 0.2 * qubit_distances.mean(axis=1)
    layouts, _ = search_layouts(interactions, qubit_costs, get_pair_costs, coupling_map.adjacency)
    layouts_by_shape: dict[bytes, np.ndarray] = {}
    for layout in layouts:
        shape = coupling_map.distances.take(layout, 0).take(layout, 1).tobytes()
        layouts_by_shape.setdefault(shape, layout)
        if len(layouts_by_shape) == _MAX_INITIAL_LAYOUTS:
            break
    return [tuple(layout.tolist()) for layout in layouts_by_shape.values()]


def rank_placements(
    moments: Sequence[Sequence[Gate]],
    measured: Sequence[int],
    coupling_map: CouplingMap,
    candidates: Sequence[Layout] = (),
    *,
    should_search: bool = True,
) -> list[Placement]:
    """Returns feasible placements by ascending calibrated error.

    Args:
        moments: The native gates of each moment.
        measured: The measured wires.
        coupling_map: The usable qubits and their error rates.
        candidates: Layouts to include. Those that lack a required coupler are dropped.
        should_search: Whether to search for further layouts.
    """
    gates = [gate for moment in moments for gate in moment]
    wire_count = 1 + max(wire for gate in gates for wire in gate.qubits)
    counts, rates = count_interactions(gates, wire_count), coupling_map.errors
    interactions = counts - np.diag(np.diag(counts))
    qubit_costs = np.outer(np.diag(counts), rates.one_qubit_gate)
    qubit_costs += np.outer(_compute_idle_ns(moments, wire_count, coupling_map), rates.idle_per_ns)
    qubit_costs[list(measured)] += rates.readout
    errors: dict[Layout, float] = {}
    if should_search and (wire_count <= _MAX_BEAM_SEARCH_WIRES or not candidates):
        layouts, costs = _search_swap_free_layouts(
            interactions, coupling_map, qubit_costs, rates.two_qubit_gate
        )
        errors.update(zip(map(tuple, layouts.tolist()), costs.tolist(), strict=True))
        if not errors and not candidates and wire_count > MAX_COMPACT_WIRES:
            candidates = find_chain_layouts(counts, measured, coupling_map)
    for layout in candidates:
        if _is_swap_free(layout, interactions, coupling_map):
            gate_error = np.sum(interactions * rates.two_qubit_gate[np.ix_(layout, layout)]) / 2
            errors.setdefault(
                layout, float(gate_error + qubit_costs[range(wire_count), layout].sum())
            )
    get_qubit = coupling_map.qubits.__getitem__
    ranking = sorted(errors.items(), key=operator.itemgetter(1))
    return [Placement(tuple(map(get_qubit, layout)), error) for layout, error in ranking]


def _search_swap_free_layouts(
    interactions: np.ndarray,
    coupling_map: CouplingMap,
    qubit_costs: np.ndarray,
    coupler_costs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    wire_distances = compute_distances(interactions > 0)

    @functools.cache
    def get_distance_penalty(max_distance: float) -> np.ndarray:
        return np.where(coupling_map.distances <= max_distance, 0.0, np.inf)

    get_gate_costs = functools.cache(lambda count: get_distance_penalty(1) + count * coupler_costs)

    def get_pair_costs(a: int, b: int) -> np.ndarray | None:
        if interactions[a, b]:
            return get_gate_costs(interactions[a, b])
        # The distance of two wires on the device is at most that in the interaction graph.
        distance = wire_distances[a, b]
        return get_distance_penalty(distance) if np.isfinite(distance) else None

    return search_layouts(interactions, qubit_costs, get_pair_costs)


def _compute_idle_ns(
    moments: Sequence[Sequence[Gate]], wire_count: int, coupling_map: CouplingMap
) -> np.ndarray:
    """Returns each wire's idle time after its first gate. Gate errors include their decoherence."""
    idle_ns, started_wires = np.zeros(wire_count), set[int]()
    durations_ns = compute_moment_durations(moments, coupling_map.device)
    for moment, duration_ns in zip(moments, durations_ns, strict=True):
        active_wires = {wire for gate in moment for wire in gate.qubits}
        idle_ns[list(started_wires - active_wires)] += duration_ns
        started_wires |= active_wires
    return idle_ns
