"""Turns trees of contractions into instructions, and assigns their memory."""

import enum
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gqsim_cirq._numba.contraction import loops
from gqsim_cirq._numba.contraction.tensors import Contraction, Leaf, Node, iterate_nodes


class Mode(enum.Enum):
    VALUES = enum.auto()
    GRADIENTS = enum.auto()
    SAMPLES = enum.auto()


class _OffsetTables:
    """The offset lists of scattered results. Contractions with equal strides share their lists."""

    def __init__(self) -> None:
        self.offsets: list[int] = []
        self._starts: dict[tuple[tuple[int, ...], ...], int] = {}

    def add_offsets(
        self, indices: Sequence[int], groups: Sequence[int], layout: Sequence[int]
    ) -> int:
        """Adds a list for each group of consecutive `indices`, and returns where the first starts.

        `layout` is the order of the indices in the memory that is scattered to.
        """
        bits = iter([len(layout) - 1 - layout.index(index) for index in indices])
        key = tuple(tuple(next(bits) for _ in range(count)) for count in groups)
        if key not in self._starts:
            self._starts[key] = len(self.offsets)
            for group in key:
                offsets = [0]
                for bit in reversed(group):
                    offsets += [offset + (1 << bit) for offset in offsets]
                self.offsets += offsets
        return self._starts[key]


def assemble_code(
    roots: Mapping[Node, Sequence[int]],
    value_count: int,
    term_values: np.ndarray,
    sliced_index_count: int,
    mode: Mode,
) -> loops.ContractionCode:
    """Returns the code whose outputs are the entries of `roots`, each in its given index order."""
    nodes = sorted(iterate_nodes(roots), key=lambda node: node.is_inner)
    layouts = dict(roots)
    hoisted: set[Node] = {root for root in roots if not root.is_inner}
    sampled: set[Node] = set()
    for node in nodes:
        if isinstance(node, Contraction):
            layouts.update(zip(node.operands, node.layouts, strict=True))
            hoisted.update(part for part in node.operands if part.is_inner < node.is_inner)
            if _get_measured_bit(node) is not None:
                sampled.add(node)
                hoisted.add(node.operands[0])

    def has_gradient(node: Node) -> bool:
        if mode is Mode.SAMPLES:
            return node.is_inner and isinstance(node, Contraction)
        return mode is Mode.GRADIENTS and (node.is_variable or node in roots)

    source_count = 1 + value_count + term_values.shape[1] + 2 * sliced_index_count
    addresses, slot_count = _assign_addresses(
        nodes, source_count, lambda node: mode is Mode.GRADIENTS or node in hoisted
    )
    # A gradient is live in the reverse pass exactly when its tensor is live in the forward pass.
    gradients, gradient_slot_count = _assign_addresses(
        list(filter(has_gradient, nodes)), source_count, (hoisted | sampled).__contains__
    )
    instructions = np.zeros((len(nodes), loops.INSTRUCTION_LENGTH), np.int64)
    tables, columns, coefficients, leaf_start = _OffsetTables(), [], [], 0
    for index, node in enumerate(nodes):
        instruction = [0] * loops.INSTRUCTION_LENGTH
        instruction[loops.TARGET], instruction[loops.TARGET_GRADIENT] = (
            addresses[node],
            gradients.get(node, -1),
        )
        if isinstance(node, Leaf):
            axes = list(map(node.indices.index, layouts[node]))
            columns.append(node.columns.transpose(axes).ravel())
            coefficients.append(node.coefficients.transpose(axes).ravel())
            instruction[loops.BATCH], instruction[loops.TABLE] = node.columns.size, leaf_start
            leaf_start += node.columns.size
        else:
            instruction[loops.KIND] = loops.SAMPLE if node in sampled else loops.CONTRACT
            instruction[loops.BATCH : loops.SUMMED + 1] = [1 << count for count in node.groups]
            instruction[loops.TABLE] = tables.add_offsets(
                node.indices, node.groups[:3], layouts[node]
            )
            instruction[loops.MEASURED_BIT] = _get_measured_bit(node) or 0
            for side, operand in enumerate(node.operands):
                instruction[loops.FIRST + side] = addresses[operand]
                instruction[loops.FIRST_GRADIENT + side] = gradients.get(operand, -1)
                instruction[loops.FIRST_ACCUMULATES + side] = operand in hoisted
                if operand in gradients:
                    groups = node.groups[0], node.groups[1 + side], node.groups[3]
                    order = layouts[operand] if isinstance(operand, Leaf) else operand.indices
                    instruction[loops.FIRST_TABLE + side] = tables.add_offsets(
                        layouts[operand], groups, order
                    )
        instructions[index] = instruction
    output_slots, output_gradient_slots = [], []
    for root in roots:
        size = 1 << len(root.indices)
        order = layouts[root] if isinstance(root, Leaf) else root.indices
        start = tables.add_offsets(layouts[root], [len(order)], order)
        output_slots.append(addresses[root] + np.arange(size))
        output_gradient_slots.append(
            gradients.get(root, 0) + np.array(tables.offsets[start : start + size])
        )
    return loops.ContractionCode(
        instructions=instructions,
        inner_start=sum(not node.is_inner for node in nodes),
        offsets=np.array(tables.offsets, np.int64),
        columns=np.concatenate(columns),
        coefficients=np.concatenate(coefficients, dtype=float),
        term_values=np.ascontiguousarray(term_values, dtype=float),
        sliced_index_count=sliced_index_count,
        output_slots=np.concatenate(output_slots),
        output_gradient_slots=np.concatenate(output_gradient_slots),
        slot_count=slot_count,
        gradient_slot_count=gradient_slot_count if gradients else 0,
    )


def _get_measured_bit(node: Contraction) -> int | None:
    first = node.operands[0]
    return first.measured_bit if isinstance(first, Leaf) else None


def _assign_addresses(
    nodes: Sequence[Node], start: int, is_persistent: Callable[[Node], bool]
) -> tuple[dict[Node, int], int]:
    """Returns each node's first slot, and the slot count. Consumed operands' slots are reused."""
    addresses: dict[Node, int] = {}
    free: defaultdict[int, list[int]] = defaultdict(list)
    for node in nodes:
        rank = len(node.indices)
        if free[rank] and not is_persistent(node):
            addresses[node] = free[rank].pop()
        else:
            addresses[node], start = start, start + (1 << rank)
        for operand in node.operands if isinstance(node, Contraction) else ():
            if operand in addresses and not is_persistent(operand):
                free[len(operand.indices)].append(addresses[operand])
    return addresses, start
