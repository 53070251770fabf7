"""Layouts for circuits whose interaction graph is a ring or a line, at any width."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from gqsim_cirq.compiler.annealing import Chain, search_chains
from gqsim_cirq.compiler.coupling_map import CouplingMap

# Up to this width, a ring that needs SWAP gates gets a compact layout, as in the recordings of
# release 0.3.0. A chain with pendants has no fewer gates there.
MAX_COMPACT_WIRES = 36

type Layout = tuple[int, ...]


def find_chain_layouts(
    counts: np.ndarray, measured: Sequence[int], coupling_map: CouplingMap
) -> list[Layout]:
    """Returns layouts along paths or cycles of the device, by ascending estimated error.

    If the device has no chain of the full length, as for an odd ring on a grid, the remaining wires
    are placed on neighbors of a shorter chain, and need SWAP gates.

    Args:
        counts: The result of `count_interactions`.
        measured: The measured wires.
        coupling_map: The usable qubits and their error rates.

    Returns:
        No layout if the interaction graph is neither a ring nor a line, or if none was found.
    """
    wire_count, interactions = len(counts), counts - np.diag(np.diag(counts))
    graph = nx.from_numpy_array(interactions)
    degrees = np.count_nonzero(interactions, axis=1)
    if wire_count < 3 or degrees.max() > 2 or not nx.is_connected(graph):
        return []
    is_closed = bool(degrees.min() == 2)
    wire_indices = np.argsort(list(nx.dfs_preorder_nodes(graph, int(degrees.argmin()))))
    # A native circuit has a one-qubit gate before and after each two-qubit gate.
    gates_per_pair, rates = interactions[interactions > 0].mean(), coupling_map.errors
    chains = search_chains(
        (2 * gates_per_pair + 1) * rates.one_qubit_gate
        + len(measured) / wire_count * rates.readout,
        np.where(coupling_map.adjacency, gates_per_pair * rates.two_qubit_gate, np.inf),
        min_length=wire_count if wire_count <= MAX_COMPACT_WIRES else 3 * wire_count // 4,
        max_length=wire_count,
        is_closed=is_closed,
    )
    orders = (_add_pendants(chain, wire_count, coupling_map, is_closed) for chain in chains)
    return [tuple(order[index] for index in wire_indices) for order in orders if order]


def _add_pendants(
    chain: Chain, length: int, coupling_map: CouplingMap, is_closed: bool
) -> Chain | None:
    """Inserts the unused neighbors with the best couplers, each before its node of `chain`."""
    unused = np.setdiff1d(np.arange(len(coupling_map.qubits)), chain)
    adjacency = coupling_map.adjacency[np.ix_(chain, unused)]
    rows, columns = np.nonzero(adjacency)
    # On a square, two SWAP gates run in parallel, which reduces the depth.
    completes_square = np.roll(adjacency, -2, axis=0)[rows, columns]
    errors = coupling_map.errors.two_qubit_gate[np.array(chain)[rows], unused[columns]]
    pendants: dict[int, int] = {}
    for index in np.lexsort((errors, ~completes_square)):
        pendant = int(unused[columns[index]])
        if len(chain) + len(pendants) < length and pendant not in pendants.values():
            pendants.setdefault(chain[rows[index]], pendant)
    order = [k for node in chain for k in (pendants.get(node), node) if k is not None]
    if len(order) < length:
        return None
    # A ring starts at a pendant, so that its SWAP gates are on the closing pair.
    start = order.index(next(iter(pendants.values()))) if pendants and is_closed else 0
    return order[start:] + order[:start]
