"""Reorders commuting gates so that they fuse, and inserts SWAP gates between uncoupled qubits.

The two choices interact, because a SWAP adjacent to a gate on the same pair costs little, so one
beam search makes both. SWAP gates use only the physical qubits of the layout.
"""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cirq
import networkx as nx
import numpy as np

from gqsim_cirq.circuits.gates import ZZ, ConstantGate, Gate
from gqsim_cirq.compiler.controlled_swap import build_controlled_swap
from gqsim_cirq.compiler.coupling_map import CouplingMap, compute_distances
from gqsim_cirq.compiler.dependency_graph import DependencyGraph, is_barrier
from gqsim_cirq.compiler.kak import relabel_qubits
from gqsim_cirq.compiler.native import count_quarter_turns

_EXPANSION_BUDGET = 500  # The beam width is this divided by the number of gates.
_LOOKAHEAD_GATES = 12
_MAX_ROUTES = 2


class Route(NamedTuple):
    """Gates on wires. Wire `k` is physical qubit `layout[k]`, where logical qubit `k` starts."""

    layout: tuple[int, ...]
    gates: list[Gate]
    final_wires: tuple[int, ...]  # The wire on which each logical qubit ends.


class _LayoutGraph:
    """The subgraph of a coupling map that one layout induces. Its nodes are wires."""

    def __init__(self, layout: tuple[int, ...], coupling_map: CouplingMap) -> None:
        adjacency = coupling_map.adjacency.take(layout, 0).take(layout, 1)
        self.layout = layout
        self.neighbors = [
            [wire for wire, is_coupled in enumerate(row) if is_coupled]
            for row in adjacency.tolist()
        ]
        self.distances: list[list[float]] = compute_distances(adjacency).tolist()
        self._path_cache: dict[tuple[int, int], list[list[int]]] = {}

    def find_shortest_paths(self, start: int, end: int) -> list[list[int]]:
        """Returns up to three shortest paths, including both endpoints."""
        if start == end:
            return [[end]]
        if (start, end) not in self._path_cache:
            to_end = self.distances[end]
            next_wires = (wire for wire in self.neighbors[start] if to_end[wire] < to_end[start])
            paths = [
                [start, *p] for wire in next_wires for p in self.find_shortest_paths(wire, end)
            ]
            self._path_cache[start, end] = paths[:3]
        return self._path_cache[start, end]


class _LastBlock(NamedTuple):
    """A qubit's last block: its other qubit, and the cost of appending a ZZ or a SWAP to it."""

    partner: int | None = None
    zz_cost: int = 2
    swap_cost: int = 3
    depth: int = 0


_intern_block = functools.lru_cache(maxsize=4096)(_LastBlock)  # Faster than the constructor.


@dataclasses.dataclass(slots=True)
class _SearchState:
    graph: _LayoutGraph
    tie_break: int  # 1 or -1: whether the earlier or the later of two tied gates executes first.
    wires: list[int]  # The current wire of each logical qubit.
    last_blocks: list[_LastBlock]
    actions: list[int | tuple[int, int]]  # A node to execute, or two wires to swap.
    front: list[int]  # The nodes with no pending predecessor. Copies share it, so never mutate it.
    executed_mask: int = 0
    cost: float = 0  # The approximate number of CZ gates.

    def copy(self) -> _SearchState:
        lists = self.wires[:], self.last_blocks[:], self.actions[:]
        return _SearchState(
            self.graph, self.tie_break, *lists, self.front, self.executed_mask, self.cost
        )

    def locate_gate(self, qubits: Sequence[int]) -> tuple[bool, int]:
        """Returns whether a gate on `qubits` starts a new block, and their current depth."""
        if len(qubits) != 2:
            return True, max([self.last_blocks[qubit].depth for qubit in qubits], default=0)
        a, b = qubits
        first, second = self.last_blocks[a], self.last_blocks[b]
        depth = first.depth if first.depth > second.depth else second.depth
        return first.partner != b or second.partner != a, depth


class Router:
    """Beam search over gate orders and SWAP insertions. A node is an index of `DependencyGraph`."""

    def __init__(
        self, gates: Sequence[Gate], qubit_count: int, *, fuses_gates: bool, absorbs_swaps: bool
    ) -> None:
        self._dag, self._qubit_count = DependencyGraph(gates, qubit_count), qubit_count
        self._fuses_gates, self._absorbs_swaps = fuses_gates, fuses_gates and absorbs_swaps
        node_gates = self._dag.multi_qubit_gates
        self._node_qubits = [() if is_barrier(gate) else gate.qubits for gate in node_gates]
        self._is_clifford = [
            isinstance(gate, ZZ) and count_quarter_turns(gate.angle) is not None
            for gate in node_gates
        ]
        self._lookahead_cache: dict[int, set[tuple[int, ...]]] = {}
        # A register is a connected component of the interactions before the barrier, if any.
        barrier_node = self._node_qubits.index(()) if () in self._node_qubits else 0
        registers = nx.utils.UnionFind()
        for qubits in self._node_qubits[:barrier_node] if barrier_node else [range(qubit_count)]:
            registers.union(*qubits)
        self._barrier_mask = 1 << barrier_node
        self._registers = [registers[qubit] for qubit in range(qubit_count)]

    def find_routes(
        self, layouts: Sequence[tuple[int, ...]], coupling_map: CouplingMap
    ) -> list[Route]:
        """Returns the lowest-cost routes from any of `layouts`; none if all are disconnected."""
        states_by_progress: dict[int, list[_SearchState]] = defaultdict(list)
        node_count, distinct_qubits = len(self._node_qubits), set(self._node_qubits)
        graphs = [_LayoutGraph(layout, coupling_map) for layout in layouts]
        for graph, tie_break in itertools.product(graphs, (1, -1)):
            wires, blocks = list(range(self._qubit_count)), [_LastBlock()] * self._qubit_count
            state = _SearchState(graph, tie_break, wires, blocks, [], self._dag.initial_front)
            if all(self._count_required_swaps(state, q) < np.inf for q in distinct_qubits):
                self._execute_coupled_gates(state)
                states_by_progress[state.executed_mask.bit_count()].append(state)
        beam_width = max(2, _EXPANSION_BUDGET // (node_count + 1))
        for progress in range(node_count):
            # Many SWAP sequences reach the same state. Only the one with the lowest cost is kept.
            states = sorted(states_by_progress.pop(progress, []), key=lambda state: -state.cost)
            unique_states = {(s.graph, s.tie_break, s.executed_mask, *s.wires): s for s in states}
            for state in sorted(unique_states.values(), key=self._estimate_total_cost)[:beam_width]:
                for child in self._expand_state(state):
                    states_by_progress[child.executed_mask.bit_count()].append(child)
        final_states = states_by_progress[node_count]
        final_states.sort(key=lambda s: (s.cost, max(block.depth for block in s.last_blocks)))
        return [self._build_route(state) for state in final_states[:_MAX_ROUTES]]

    def _count_required_swaps(self, state: _SearchState, qubits: tuple[int, ...]) -> float:
        """An estimate. A controlled SWAP needs a line of three with the control at one end."""
        if not qubits:
            return 0
        distances, wires = state.graph.distances, state.wires
        a, b = wires[qubits[-2]], wires[qubits[-1]]
        if len(qubits) == 2:
            return distances[a][b] - 1
        to_control = distances[wires[qubits[0]]]
        return distances[a][b] + min(to_control[a], to_control[b]) - 2

    def _estimate_total_cost(self, state: _SearchState) -> float:
        executed_mask = state.executed_mask
        if (lookahead := self._lookahead_cache.get(executed_mask)) is None:
            nodes = range(state.front[0], len(self._node_qubits))
            pending = (self._node_qubits[node] for node in nodes if not executed_mask >> node & 1)
            lookahead = set(itertools.islice(pending, _LOOKAHEAD_GATES))
            self._lookahead_cache[executed_mask] = lookahead
        return state.cost + 2 * sum([self._count_required_swaps(state, q) for q in lookahead])

    def _execute_coupled_gates(self, state: _SearchState) -> _SearchState:
        """Executes every gate that needs no SWAP: first those that fuse, then by lowest depth."""
        node_qubits, count_swaps = self._node_qubits, self._count_required_swaps

        def get_priority(node: int) -> tuple[bool, int, int]:
            return *state.locate_gate(node_qubits[node]), state.tie_break * node

        while nodes := [node for node in state.front if not count_swaps(state, node_qubits[node])]:
            self._execute_gate(state, min(nodes, key=get_priority) if len(nodes) > 1 else nodes[0])
        return state

    def _execute_gate(self, state: _SearchState, node: int) -> None:
        qubits = self._node_qubits[node]
        state.executed_mask |= 1 << node
        state.front = self._dag.advance_front(node, state.front, state.executed_mask)
        state.actions.append(node)
        starts_block, depth = state.locate_gate(qubits)
        if len(qubits) != 2:
            for qubit in qubits:
                state.last_blocks[qubit] = _intern_block(depth=depth + 4)
            return
        a, b = qubits
        if self._fuses_gates and not starts_block:
            _, cost, swap_cost, _ = state.last_blocks[a]
            next_zz_cost = 2 if swap_cost and not cost else 0
        elif self._fuses_gates and depth == 0:
            cost, next_zz_cost, swap_cost, depth = 1, 0, 0, 1  # State preparation.
        else:
            cost = 1 if self._is_clifford[node] else 2
            next_zz_cost, swap_cost, depth = 2 - cost, 1, depth + 1
        state.cost += cost
        state.last_blocks[a] = _intern_block(b, next_zz_cost, swap_cost, depth)
        state.last_blocks[b] = _intern_block(a, next_zz_cost, swap_cost, depth)

    def _swap_along_path(self, state: _SearchState, path: Sequence[int]) -> None:
        """Moves the logical qubit on wire `path[0]` to wire `path[-1]`."""
        for wires in itertools.pairwise(path):
            a, b = state.wires.index(wires[0]), state.wires.index(wires[1])
            starts_block, depth = state.locate_gate((a, b))
            is_absorbed = self._absorbs_swaps and not starts_block
            state.cost += state.last_blocks[a].swap_cost if is_absorbed else 3
            is_before_barrier = not state.executed_mask & self._barrier_mask
            if is_before_barrier and self._registers[a] != self._registers[b]:
                state.cost += 0.4  # Breaks ties in favor of separate registers, which factorize.
            depth += not is_absorbed
            zz_cost = 0 if self._absorbs_swaps else 2
            state.last_blocks[a] = _intern_block(b, zz_cost, 3, depth)
            state.last_blocks[b] = _intern_block(a, zz_cost, 3, depth)
            state.wires[b], state.wires[a] = wires
            state.actions.append(wires)

    def _expand_state(self, state: _SearchState) -> Iterator[_SearchState]:
        """Yields the states in which one of the four nearest front gates has become executable."""
        graph, node_qubits = state.graph, self._node_qubits
        front = sorted(state.front, key=lambda k: self._count_required_swaps(state, node_qubits[k]))
        for node in front[:4]:
            *controls, a, b = node_qubits[node]
            for path in graph.find_shortest_paths(state.wires[a], state.wires[b]):
                for split_index in range(1, len(path)):
                    child = state.copy()
                    self._swap_along_path(child, path[:split_index])
                    self._swap_along_path(child, path[: split_index - 1 : -1])
                    if not controls:
                        yield self._execute_coupled_gates(child)
                        continue
                    control_wire = child.wires[controls[0]]
                    get_distance = graph.distances[control_wire].__getitem__
                    near_wire = min(child.wires[a], child.wires[b], key=get_distance)
                    for control_path in graph.find_shortest_paths(control_wire, near_wire):
                        grandchild = child.copy()
                        self._swap_along_path(grandchild, control_path[:-1])
                        yield self._execute_coupled_gates(grandchild)

    def _build_route(self, state: _SearchState) -> Route:
        dag, wires = self._dag, list(range(self._qubit_count))
        gates: list[Gate] = []
        next_group = [0] * self._qubit_count

        def emit_rotations(qubit: int, group_index: int) -> None:
            for rotations in dag.rotations[qubit][next_group[qubit] : group_index + 1]:
                gates.extend(relabel_qubits(rotations, wires))
            next_group[qubit] = group_index + 1

        for action in state.actions:
            if isinstance(action, tuple):
                a, b = map(wires.index, action)
                wires[b], wires[a] = action
                gates.append(ConstantGate(action, cirq.SWAP))
                continue
            gate, qubits = dag.multi_qubit_gates[action], self._node_qubits[action]
            for qubit, group_index in zip(gate.qubits, dag.group_indices[action], strict=True):
                emit_rotations(qubit, group_index)
            if len(qubits) == 2:
                gates += relabel_qubits([gate], wires)
            elif qubits:
                control, *targets = (wires[qubit] for qubit in qubits)
                targets.sort(key=state.graph.distances[control].__getitem__)
                gates += relabel_qubits(build_controlled_swap(), [*targets, control])
        for qubit in range(self._qubit_count):
            emit_rotations(qubit, len(dag.rotations[qubit]))
        return Route(state.graph.layout, gates, tuple(wires))
