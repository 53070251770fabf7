"""Simulated annealing for low-cost simple paths and cycles of a given length in any graph.

A chain is a path or a cycle, as a list of nodes. The length varies during the search, and a
Lagrange multiplier holds its mean at the target.
"""

import itertools
import math
import operator
import random
from collections import defaultdict

import networkx as nx
import numpy as np

# The seed and the schedule determine placements, and so the circuit digests in recordings.
_SEED = 0
_RUN_COUNT = 3
_STEPS_PER_NODE = 1000
# Temperatures and penalties are in units of the median cost of one node and one edge.
_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE = 0.6, 0.07
# Retries use higher temperatures, because a move on a sparse lattice changes many nodes at once.
_TEMPERATURE_SCALES = 1, 6, 15
_LENGTH_PENALTY = 0.02
_MULTIPLIER_RATE = 5e-4
_MAX_LENGTH_DECREASE = 12
_END_MOVE_PROBABILITY = 0.3
_MAX_CHAINS = 32

type Chain = list[int]


def search_chains(
    node_costs: np.ndarray,
    edge_costs: np.ndarray,
    *,
    min_length: int,
    max_length: int,
    is_closed: bool,
) -> list[Chain]:
    """Returns the longest chains found within the length bounds, by ascending cost.

    Args:
        node_costs: The cost of each node, shape (nodes,).
        edge_costs: The symmetric cost of each pair of nodes, which is infinite without an edge.
        min_length: The minimum number of nodes, at least 3.
        max_length: The maximum number of nodes, which is the target of the search.
        is_closed: Whether to search for cycles instead of paths.

    Returns:
        Chains of equal length on distinct node sets, or an empty list if none was found.
    """
    graph = nx.from_numpy_array(np.isfinite(edge_costs))
    find_components = nx.biconnected_components if is_closed else nx.connected_components
    targets = []
    for nodes in sorted(map(sorted, find_components(graph))):
        length, subgraph = min(len(nodes), max_length), graph.subgraph(nodes)
        if is_closed and length % 2 and nx.is_bipartite(subgraph):
            length -= 1
        if length >= min_length:
            targets.append((subgraph, length))
    if not targets:
        return []
    annealer = _Annealer(node_costs, edge_costs, is_closed)
    for temperature_scale in _TEMPERATURE_SCALES:
        for target in itertools.islice(itertools.cycle(targets), max(_RUN_COUNT, len(targets))):
            annealer.anneal(*target, temperature_scale)
        if max(length for _, length in targets) in annealer.results:
            break
    if (length := max(annealer.results, default=0)) < min_length:
        return []
    return [chain for _, chain in sorted(annealer.results[length].values())[:_MAX_CHAINS]]


class _Annealer:
    """`results` maps each length to the lowest cost and its chain for each visited node set."""

    def __init__(self, node_costs: np.ndarray, edge_costs: np.ndarray, is_closed: bool) -> None:
        # An edge includes half the cost of each endpoint.
        costs = edge_costs + np.add.outer(node_costs, node_costs) / 2
        median_cost = np.median(costs[np.isfinite(costs)])
        self._has_costs, self._is_closed = bool(median_cost), is_closed
        self._costs = (costs / median_cost if median_cost else costs + 1).tolist()
        self._endpoint_costs = (node_costs / (2 * median_cost or 1)).tolist()
        self._random = random.Random(_SEED).random  # The only method with a stable sequence.
        self._neighbors: dict[int, list[int]] = {}
        self.results: dict[int, dict[frozenset[int], tuple[float, Chain]]] = defaultdict(dict)

    def anneal(self, graph: nx.Graph[int], length: int, temperature_scale: float) -> None:
        self._neighbors = {node: sorted(graph[node]) for node in sorted(graph)}
        chain = self._draw_initial_chain()
        cost, indices = self._compute_cost(chain), {node: k for k, node in enumerate(chain)}
        self._record_chain(chain, cost, length)
        step_count = _STEPS_PER_NODE * length
        cooling_factor = (_FINAL_TEMPERATURE / _INITIAL_TEMPERATURE) ** (1 / step_count)
        temperature, multiplier = temperature_scale * _INITIAL_TEMPERATURE, 1.0
        for _ in range(step_count):
            temperature *= cooling_factor
            is_end_move = not self._is_closed and self._random() < _END_MOVE_PROBABILITY
            proposal = (self._move_end if is_end_move else self._reroute_segment)(chain, indices)
            if not proposal or len(proposal) < min(len(chain), length) - _MAX_LENGTH_DECREASE:
                continue
            excess, new_excess = len(chain) - length, len(proposal) - length
            multiplier -= _MULTIPLIER_RATE * max(-2, min(excess, 2))
            new_cost = self._compute_cost(proposal)
            energy_change = (
                new_cost
                - cost
                - multiplier * (new_excess - excess)
                + _LENGTH_PENALTY * (new_excess**2 - excess**2)
            )
            if energy_change <= 0 or self._random() < math.exp(-energy_change / temperature):
                chain, cost = proposal, new_cost
                indices = dict(zip(chain, range(len(chain)), strict=True))
                self._record_chain(chain, cost, length)
                if not self._has_costs and len(chain) == length:
                    return

    def _record_chain(self, chain: Chain, cost: float, max_length: int) -> None:
        if max(self.results, default=0) <= len(chain) <= max_length:
            chains, nodes = self.results[len(chain)], frozenset(chain)
            # Rounding keeps the order of equal costs independent of the summation order.
            entry = round(cost, 9), chain
            chains[nodes] = min(entry, chains.get(nodes, entry))

    def _compute_cost(self, chain: Chain) -> float:
        costs, first, last = self._costs, chain[0], chain[-1]
        rows = map(costs.__getitem__, chain)
        cost: float = sum(map(operator.getitem, rows, chain[1:], strict=False))
        if self._is_closed:
            return cost + costs[last][first]
        return cost + self._endpoint_costs[first] + self._endpoint_costs[last]

    def _choose_node(self, nodes: list[int]) -> int:
        return nodes[int(self._random() * len(nodes))]

    def _draw_initial_chain(self) -> Chain:
        """Returns an edge, or the first cycle of a random walk that does not backtrack."""
        walk = [self._choose_node(list(self._neighbors))]
        walk.append(self._choose_node(self._neighbors[walk[0]]))
        while self._is_closed:
            node = self._choose_node([k for k in self._neighbors[walk[-1]] if k != walk[-2]])
            if node in walk:
                return walk[walk.index(node) :]
            walk.append(node)
        return walk

    def _reroute_segment(self, chain: Chain, indices: dict[int, int]) -> Chain | None:
        """Replaces a segment by a random walk over unused nodes. None if the walk is invalid."""
        draw_uniform, all_neighbors = self._random, self._neighbors
        start = int(draw_uniform() * len(chain))
        previous = chain[start]
        neighbors = all_neighbors[previous]
        node = neighbors[int(draw_uniform() * len(neighbors))]
        detour: list[int] = []
        while node not in indices:
            neighbors = all_neighbors[node]
            if node in detour or len(neighbors) == 1:
                return None
            detour.append(node)
            # A uniform choice among the neighbors other than `previous`.
            successor = neighbors[int(draw_uniform() * (len(neighbors) - 1))]
            previous, node = node, neighbors[-1] if successor == previous else successor
        end = indices[node]
        if start > end:
            start, end = end, start
            detour.reverse()
        removes_outer_segment = self._is_closed and 2 * (end - start) > len(chain)
        edge_count = len(chain) - (end - start) if removes_outer_segment else end - start
        if edge_count < (1 if detour else 2):
            return None
        if removes_outer_segment:
            return chain[start : end + 1] + detour[::-1]
        return chain[: start + 1] + detour + chain[end:]

    def _move_end(self, chain: Chain, indices: dict[int, int]) -> Chain | None:
        """Extends, shifts or shortens a path at one end, or applies a backbite move."""
        path = chain if self._random() < 0.5 else chain[::-1]
        node = self._choose_node(self._neighbors[path[-1]])
        if node not in indices:
            return [*path[self._random() < 0.5 :], node]
        if node == path[-2]:
            return path[:-1] if len(path) > 2 else None
        index = path.index(node)
        return path[: index + 1] + path[:index:-1]
