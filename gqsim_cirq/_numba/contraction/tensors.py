"""Trees of real tensor contractions. Every index is binary, and is named by an integer."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

# The index of a complex tensor that selects the real or the imaginary part, and the same index of
# the other factor in a complex product.
PART, OTHER_PART = -1, -2
_THIRD_PART = -3
# One instruction's fixed cost, in multiply-adds.
INSTRUCTION_COST = 40


@dataclasses.dataclass(slots=True, eq=False)
class Leaf:
    """The tensor `coefficients * sources[columns]`, with an axis for each of `indices`.

    Attributes:
        is_inner: Whether it differs between slices or between shots.
        is_variable: Whether it reads a row of values, and so has a gradient.
        measured_bit: For the vector of a measured bit's outcome, that bit's position in a shot.
    """

    indices: tuple[int, ...]
    columns: np.ndarray
    coefficients: np.ndarray
    is_inner: bool = False
    is_variable: bool = False
    measured_bit: int | None = None

    @classmethod
    def from_constant(cls, indices: Sequence[int], array: np.ndarray) -> Leaf:
        """Returns a real or complex constant. Source 0 is the constant 1."""
        if np.iscomplexobj(array):
            indices, array = (*indices, PART), np.stack([array.real, array.imag], axis=-1)
        shape = (2,) * len(indices)
        return cls(tuple(indices), np.zeros(shape, np.int64), np.reshape(array, shape))

    def fix_index(self, index: int, value: int) -> Leaf:
        """Returns the tensor with `index` fixed at `value`."""
        axis = self.indices.index(index)
        return self._replace(
            self.indices[:axis] + self.indices[axis + 1 :],
            self.columns.take(value, axis),
            self.coefficients.take(value, axis),
        )

    def conjugate(self, indices: Iterable[int]) -> Leaf:
        """Returns the complex conjugate, on other `indices`. `PART` must be the last index."""
        return self._replace((*indices, PART), self.columns, self.coefficients * (1, -1))

    def expand_parts(self) -> Leaf:
        """Returns each entry a + bi as the real matrix [[a, -b], [b, a]]. `PART` must be last."""
        order = [[0, 1], [1, 0]]
        coefficients = self.coefficients[..., order] * ((1, -1), (1, 1))
        return self._replace((*self.indices, OTHER_PART), self.columns[..., order], coefficients)

    def _replace(
        self, indices: tuple[int, ...], columns: np.ndarray, coefficients: np.ndarray
    ) -> Leaf:
        return Leaf(indices, columns, coefficients, self.is_inner, self.is_variable)


class Contraction:
    """The product of two tensors, summed over their shared indices but `retained_indices`.

    `aliases` renames indices of the second operand.
    """

    __slots__ = ("groups", "indices", "is_inner", "is_variable", "layouts", "operands")

    def __init__(
        self,
        first: Node,
        second: Node,
        retained_indices: Collection[int],
        aliases: dict[int, int] | None = None,
    ) -> None:
        self.operands = first, second
        self.is_inner: bool = first.is_inner or second.is_inner
        self.is_variable: bool = first.is_variable or second.is_variable
        aliases = aliases or {}
        names = {aliases.get(index, index): index for index in second.indices}
        batch = [index for index in first.indices if index in names and index in retained_indices]
        summed = [
            index for index in first.indices if index in names and index not in retained_indices
        ]
        rows = [index for index in first.indices if index not in names]
        columns = [index for index in names if index not in first.indices]
        # The numbers of batch, row, column and summed indices.
        self.groups = len(batch), len(rows), len(columns), len(summed)
        # The order in which each operand's indices must lie in memory.
        self.layouts = (
            (*batch, *rows, *summed),
            tuple(map(names.__getitem__, (*batch, *columns, *summed))),
        )
        self.indices: tuple[int, ...] = (*batch, *rows, *columns)


type Node = Leaf | Contraction

# [part of the product, part of the other factor, part of this factor].
_COMPLEX_PRODUCT = np.array([[[1.0, 0.0], [0.0, -1.0]], [[0.0, 1.0], [1.0, 0.0]]])


def contract(first: Node, second: Node, retained_indices: Collection[int]) -> Contraction:
    """Returns the product of two real or complex tensors, in real arithmetic.

    The first operand of the result is a measured bit's vector, or else the operand that is reused
    between slices, or else the smaller one.
    """
    if isinstance(second, Leaf) and second.measured_bit is not None:
        return Contraction(second, first, retained_indices)
    first, second = sorted((first, second), key=lambda node: (node.is_inner, len(node.indices)))
    if PART not in first.indices or PART not in second.indices:
        return Contraction(first, second, retained_indices)
    if isinstance(first, Leaf):
        first = first.expand_parts()
    else:
        product = Leaf.from_constant((PART, OTHER_PART, _THIRD_PART), _COMPLEX_PRODUCT)
        first = Contraction(product, first, (), {PART: _THIRD_PART})
    return Contraction(first, second, retained_indices, {PART: OTHER_PART})


def iterate_nodes(roots: Collection[Node]) -> Iterator[Node]:
    """Yields operands before their contraction, the deeper operand first."""
    # A sweep is deeper than Python's recursion limit.
    nodes, depths = list(roots), dict[Node, int]()
    for node in nodes:
        nodes += node.operands if isinstance(node, Contraction) else ()
    for node in reversed(nodes):
        depths[node] = 1 + max(map(depths.__getitem__, getattr(node, "operands", ())), default=0)
    order, stack = [], list(roots)
    while stack:
        order.append(node := stack.pop())
        if isinstance(node, Contraction):
            stack += sorted(node.operands, key=depths.__getitem__, reverse=True)
    return reversed(order)


def count_multiply_adds(roots: Collection[Node]) -> tuple[int, int]:
    """Returns the cost of the outer nodes and of the inner nodes. A store counts as two."""
    costs = [0, 0]
    for node in iterate_nodes(roots):
        products = 1 << sum(node.groups) if isinstance(node, Contraction) else 0
        costs[node.is_inner] += INSTRUCTION_COST + products + (2 << len(node.indices))
    return costs[0], costs[1]
