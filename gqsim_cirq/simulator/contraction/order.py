"""Chooses the order in which a tensor network is contracted.

Tensors on the same qubits are multiplied first. The rest is a sweep along the qubits, which keeps
one state and absorbs a tensor at a time, or the tree from opt_einsum if that is cheaper. A set of
indices is a bit mask.
"""

import functools
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import networkx as nx
from opt_einsum.paths import ssa_greedy_optimize

from gqsim_cirq._numba.bits import list_set_bits
from gqsim_cirq._numba.contraction.tensors import (
    INSTRUCTION_COST,
    PART,
    Leaf,
    Node,
    contract,
    count_multiply_adds,
    iterate_nodes,
)
from gqsim_cirq.simulator.contraction.network import TensorNetwork

# A state of this rank stays in the first-level cache. A wider one is sliced if that costs little.
_CACHED_RANK = 8
_MAX_SLICING_OVERHEAD = 1.1
# A state of this rank takes 256 MiB. A wider one is sliced at any cost.
MAX_RANK = 22
# The most multiply-adds per row: about a quarter of an hour of one core.
MAX_COST = 10**13
# opt_einsum's search takes about a second for this many tensors.
_MAX_TREE_TENSORS = 3000
# A tree has larger and less regular products than a sweep, so each multiply-add takes longer.
_TREE_COST_FACTOR = 2


class ContractionOrder(NamedTuple):
    """A tree, to be summed over the values of its sliced indices."""

    root: Node
    sliced_index_count: int = 0

    def count_cost(self, term_count: int) -> int:
        """Returns the multiply-adds per row."""
        outer_cost, inner_cost = count_multiply_adds([self.root])
        return outer_cost + (term_count * inner_cost << self.sliced_index_count)


class _Tensor(NamedTuple):
    node: Node
    mask: int
    qubits: frozenset[int]

    @property
    def is_sampled(self) -> bool:
        return isinstance(self.node, Leaf) and self.node.measured_bit is not None


class _Sweep(NamedTuple):
    tensors: list[_Tensor]
    states: list[int]  # The state's indices before each tensor, and at the end.

    def count_products(self, sliced: int = 0) -> int:
        masks = (
            state | tensor.mask for state, tensor in zip(self.states, self.tensors, strict=False)
        )
        return sum(1 << (mask | sliced).bit_count() for mask in masks)


class _TreeBuilder:
    """Contracts tensors, and counts how many tensors still have each index."""

    def __init__(self, tensors: Collection[_Tensor], open_indices: Collection[int]) -> None:
        self.counts = Counter(index for tensor in tensors for index in list_set_bits(tensor.mask))
        self.counts.update(open_indices)

    def get_result_mask(self, a: _Tensor, b: _Tensor) -> int:
        summed = (index for index in list_set_bits(a.mask & b.mask) if self.counts[index] == 2)
        return (a.mask | b.mask) - sum(1 << index for index in summed)

    def contract(self, a: _Tensor, b: _Tensor) -> _Tensor:
        mask, shared = self.get_result_mask(a, b), list_set_bits(a.mask & b.mask)
        self.counts.subtract(shared)
        retained_indices = [index for index in shared if mask >> index & 1]
        return _Tensor(contract(a.node, b.node, retained_indices), mask, a.qubits | b.qubits)


def find_order(network: TensorNetwork, *, allows_slicing: bool = True) -> ContractionOrder:
    """Returns a cheap order. For a network with sampled bits it is always an unsliced sweep."""
    tensors = [
        _Tensor(leaf, sum(1 << index for index in leaf.indices if index != PART), frozenset(qubits))
        for leaf, qubits in network.leaves
    ]
    is_sampled = any(tensor.is_sampled for tensor in tensors)
    # Inner tensors join last, so that the products before them are shared between slices.
    builder = _TreeBuilder(tensors, network.open_indices)
    outer = _fuse_local_tensors([t for t in tensors if not t.node.is_inner], builder)
    tensors = outer + [tensor for tensor in tensors if tensor.node.is_inner]
    if len(outer) < len(tensors) and not is_sampled:
        tensors = _fuse_local_tensors(tensors, builder)
    sweeps = (_plan_sweep(tensors, network.open_indices, order) for order in _order_qubits(tensors))
    sweep = min(sweeps, key=_Sweep.count_products)
    is_complex = any(PART in tensor.node.indices for tensor in tensors)
    sliced = 0
    if allows_slicing and not is_sampled:
        sliced = _choose_sliced_indices(sweep, is_complex)
    sweep_order = _build_sweep(sweep, sliced, network, is_complex)
    if is_sampled or not 1 < len(tensors) <= _MAX_TREE_TENSORS:
        return sweep_order
    tree = ContractionOrder(_build_tree(tensors, network.open_indices))
    tree_cost, sweep_cost = (
        option.count_cost(network.term_count) for option in (tree, sweep_order)
    )
    is_tree_small = all(len(node.indices) <= MAX_RANK for node in iterate_nodes([tree.root]))
    return tree if is_tree_small and _TREE_COST_FACTOR * tree_cost < sweep_cost else sweep_order


def _fuse_local_tensors(tensors: Sequence[_Tensor], builder: _TreeBuilder) -> list[_Tensor]:
    """Makes each contraction that adds no qubit and no entry to a tensor, the cheapest first."""
    remaining: dict[int, _Tensor] = {}
    keys_by_index: defaultdict[int, set[int]] = defaultdict(set)
    candidates: list[tuple[int, int, int]] = []
    keys = itertools.count()

    def add_tensor(tensor: _Tensor) -> None:
        key, indices = next(keys), list_set_bits(tensor.mask)
        for other_key in (
            set().union(*(keys_by_index[index] for index in indices)) & remaining.keys()
        ):
            other = remaining[other_key]
            if tensor.qubits <= other.qubits or other.qubits <= tensor.qubits:
                heapq.heappush(candidates, ((tensor.mask | other.mask).bit_count(), other_key, key))
        for index in indices:
            keys_by_index[index].add(key)
        remaining[key] = tensor

    for tensor in tensors:
        add_tensor(tensor)
    while candidates:
        _, first, second = heapq.heappop(candidates)
        if first in remaining and second in remaining:
            a, b = remaining[first], remaining[second]
            rank = builder.get_result_mask(a, b).bit_count()
            if rank <= max(a.mask.bit_count(), b.mask.bit_count()):
                add_tensor(builder.contract(remaining.pop(first), remaining.pop(second)))
    return list(remaining.values())


def _order_qubits(tensors: Sequence[_Tensor]) -> Iterator[list[int]]:
    """Yields a depth-first order, which suits rings, and a narrow-band one, which suits ladders."""
    graph: nx.Graph[int] = nx.Graph()
    for tensor in tensors:
        nx.add_path(graph, sorted(tensor.qubits))
    starts = [
        min(sorted(part), key=graph.degree.__getitem__) for part in nx.connected_components(graph)
    ]
    yield [qubit for start in starts for qubit in nx.dfs_preorder_nodes(graph, start)]
    if max(degree for _, degree in graph.degree) > 2:
        yield list(nx.utils.reverse_cuthill_mckee_ordering(graph))
        yield sorted(graph)


def _plan_sweep(
    tensors: Sequence[_Tensor], open_indices: Collection[int], qubits: Sequence[int]
) -> _Sweep:
    """Absorbs each tensor at its last qubit, first the one that leaves the smallest state."""
    positions = {qubit: position for position, qubit in enumerate(qubits)}
    by_position: list[list[_Tensor]] = [[] for _ in qubits]
    for tensor in tensors:
        by_position[max(map(positions.__getitem__, tensor.qubits))].append(tensor)
    counts = _TreeBuilder(tensors, open_indices).counts
    # The indices that only one tensor outside the state still has.
    last_use_mask, state = 0, 0
    sweep, pending = _Sweep([], [0]), list[_Tensor]()

    def rank_candidate(tensor: _Tensor) -> tuple[bool, int, int]:
        union = state | tensor.mask
        is_blocked = tensor.is_sampled and not tensor.mask & last_use_mask
        return is_blocked, (union & ~(tensor.mask & last_use_mask)).bit_count(), union.bit_count()

    for group in by_position:
        pending += group
        while pending:
            ranks = list(map(rank_candidate, pending))
            if (best := min(ranks))[0]:
                break
            tensor = pending.pop(ranks.index(best))
            state = (state | tensor.mask) & ~(tensor.mask & last_use_mask)
            for index in list_set_bits(tensor.mask):
                counts[index] -= 1
                last_use_mask |= (counts[index] == 1) << index
            sweep.tensors.append(tensor)
            sweep.states.append(state)
    return sweep


def _choose_sliced_indices(sweep: _Sweep, is_complex: bool) -> int:
    """Returns the indices to slice. On a ring, those of the closing cut are nearly free."""
    sliced, product_count = 0, sweep.count_products()
    while True:
        widest = max((state & ~sliced for state in sweep.states), key=int.bit_count)
        rank, options = widest.bit_count() + is_complex, list_set_bits(widest & ~sweep.states[-1])
        if rank <= _CACHED_RANK or not options or product_count > MAX_COST:
            return sliced
        count, index = min((sweep.count_products(sliced | 1 << i), i) for i in options)
        if rank < MAX_RANK - 1 and count > _MAX_SLICING_OVERHEAD * product_count:
            return sliced
        sliced, product_count = sliced | 1 << index, count


def _build_sweep(
    sweep: _Sweep, sliced: int, network: TensorNetwork, is_complex: bool
) -> ContractionOrder:
    """Builds the tree of a sweep. Consecutive tensors merge first where that is cheaper."""
    slice_count = network.term_count << sliced.bit_count()
    states = [state & ~sliced for state in sweep.states]
    sliced_indices = list_set_bits(sliced)
    tensors = []
    for node, mask, qubits in sweep.tensors:
        for index in list_set_bits(mask & sliced):
            node = contract(network.make_selector(index, sliced_indices.index(index)), node, ())
        tensors.append(_Tensor(node, mask & ~sliced, qubits))

    def count_cost(a: int, b: int, result: int) -> int:
        products, stores = 1 << (a | b).bit_count(), 2 << result.bit_count()
        return INSTRUCTION_COST + (products << 2 * is_complex) + (stores << is_complex)

    builder = _TreeBuilder(tensors, network.open_indices)
    groups, before = tensors[:1], 0
    for tensor, between, after in zip(tensors[1:], states[1:], states[2:], strict=False):
        group = groups[-1]
        merged = builder.get_result_mask(group, tensor)
        reuse_count = 1 if group.node.is_inner or tensor.node.is_inner else slice_count
        merged_cost = count_cost(group.mask, tensor.mask, merged) / reuse_count
        merged_cost += count_cost(before, merged, after)
        separate_cost = count_cost(before, group.mask, between)
        separate_cost += count_cost(between, tensor.mask, after)
        if merged_cost < separate_cost and not (group.is_sampled or tensor.is_sampled):
            groups[-1] = builder.contract(group, tensor)
        else:
            groups.append(tensor)
            before = between
    return ContractionOrder(functools.reduce(builder.contract, groups).node, len(sliced_indices))


def _build_tree(tensors: Sequence[_Tensor], open_indices: Collection[int]) -> Node:
    builder, tensors = _TreeBuilder(tensors, open_indices), list(tensors)
    inputs = [frozenset(list_set_bits(tensor.mask)) for tensor in tensors]
    sizes = dict.fromkeys(builder.counts, 2)
    for step in ssa_greedy_optimize(inputs, frozenset(open_indices), sizes):
        tensors.append(functools.reduce(builder.contract, [tensors[key] for key in step]))
    return tensors[-1].node
