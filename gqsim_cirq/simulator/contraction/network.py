"""Circuits as tensor networks, with an open index for the outcome of each measured qubit.

A unitary circuit is a network of amplitudes, in which a gate that is diagonal on a qubit keeps that
qubit's index. A noisy circuit is a network of real Pauli transfer matrices.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from gqsim_cirq._numba.contraction.tensors import PART, Leaf
from gqsim_cirq._numba.expressions import Expression, Value, cos, sin
from gqsim_cirq.circuits.gates import ZZ, Gate, Rotation
from gqsim_cirq.circuits.lowering import get_finite_unitary
from gqsim_cirq.simulator.pauli import Block

# The real and imaginary parts of w I - i (x X + y Y + z Z), as signed components of (w, x, y, z).
_QUATERNION_COMPONENTS = np.array([[[0, 3], [2, 1]], [[2, 1], [0, 3]]])
_QUATERNION_SIGNS = np.array([[[1, -1], [-1, -1]], [[1, -1], [1, 1]]])
# The same for the diagonal of exp(-i a Z Z / 2), in (cos(a / 2), sin(a / 2)).
_ZZ_COMPONENTS = np.array([[[0, 1]] * 2] * 2)
_ZZ_SIGNS = np.array([[[1, -1], [1, 1]], [[1, 1], [1, -1]]])
# From the expectation values of I and Z to the probabilities of 0 and 1.
_PAULIS_TO_OUTCOMES = np.array([[0.5, 0.5], [0.5, -0.5]])


class SourceTable:
    """Numbers the sources that leaves read: 1, then expressions, then values of the terms."""

    def __init__(self) -> None:
        self.expressions: dict[Value, int] = {}
        self.term_values = np.zeros((1, 0))

    @property
    def source_count(self) -> int:
        return 1 + len(self.expressions) + self.term_values.shape[1]

    def add_values(self, values: Iterable[Value]) -> tuple[np.ndarray, np.ndarray]:
        """Returns a source column and a coefficient for each value."""
        table = self.expressions
        entries = [
            (table.setdefault(value, len(table) + 1), 1.0)
            if isinstance(value, Expression)
            else (0, value)
            for value in values
        ]
        columns, coefficients = zip(*entries, strict=True)
        return np.array(columns), np.array(coefficients)

    def add_terms(self, factors: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Stores real arrays whose first axis is the term, and returns their source columns."""
        bounds = np.cumsum([self.source_count, *(factor[0].size for factor in factors)])
        self.term_values = np.hstack([factor.reshape(len(factor), -1) for factor in factors])
        return list(itertools.starmap(np.arange, itertools.pairwise(bounds)))


class TensorNetwork:
    """Leaves, each with the qubits that it acts on.

    Attributes:
        outcomes: The index of each measured qubit's outcome.
        open_indices: The indices that are not summed over.
    """

    def __init__(self, measured: Sequence[int], sources: SourceTable) -> None:
        self.measured, self.sources = measured, sources
        self.leaves: list[tuple[Leaf, Sequence[int]]] = []
        self.outcomes: list[int] = []
        self.open_indices: Sequence[int] = ()
        self._indices = itertools.count()

    @classmethod
    def from_gates(
        cls, gates: Sequence[Gate], measured: Sequence[int], sources: SourceTable
    ) -> TensorNetwork:
        """Returns the amplitudes of a unitary circuit, as a function of every qubit's outcome."""
        network = cls(measured, sources)
        qubits = {*measured, *(qubit for gate in gates for qubit in gate.qubits)}
        initial = {qubit: next(network._indices) for qubit in sorted(qubits)}
        wires = dict(initial)
        for gate in gates:
            network._add_gate(gate, wires)
        for qubit in qubits:
            if wires[qubit] == initial[qubit]:
                network.add_constant([initial.pop(qubit)], np.array([1 + 0j, 0]), [qubit])
        network.fix_indices(dict.fromkeys(initial.values(), 0))
        network.outcomes = [wires[qubit] for qubit in measured]
        network.open_indices = list(wires.values())
        return network

    @classmethod
    def from_blocks(
        cls, blocks: Sequence[Block], measured: Sequence[int], sources: SourceTable
    ) -> TensorNetwork:
        """Returns the probabilities of a noisy circuit's outcomes."""
        network = cls(measured, sources)
        qubits = {*measured, *(qubit for block in blocks for qubit in block.qubits)}
        # A Pauli operator is two indices. The first is 0 for I and Z, and the second is 0 for I.
        wires = {qubit: network._make_indices(2) for qubit in sorted(qubits)}
        fixed = {}
        for qubit, (first, second) in wires.items():
            network.add_constant([first, second], np.array([1.0, 1, 0, 0]), [qubit])
        for block in blocks:
            inputs = [index for qubit in block.qubits for index in wires[qubit]]
            wires |= {qubit: network._make_indices(2) for qubit in block.qubits}
            indices = [index for qubit in block.qubits for index in wires[qubit]] + inputs
            if block.input_mask:
                network.add_values(indices, block.matrix.flat, block.qubits)
            else:
                network.add_constant(indices, block.matrix, block.qubits)
        network.outcomes = network._make_indices(len(measured))
        for qubit, outcome in zip(measured, network.outcomes, strict=True):
            first, second = wires.pop(qubit)
            fixed[first] = 0
            network.add_constant([second, outcome], _PAULIS_TO_OUTCOMES, [qubit])
        network.fix_indices(fixed | dict.fromkeys(itertools.chain(*wires.values()), 0))
        return network

    @property
    def term_count(self) -> int:
        return len(self.sources.term_values)

    def square_amplitudes(self) -> None:
        """Turns a network of amplitudes into one of probabilities, by adding its conjugate."""
        renamed = {index: index for index in self.open_indices}
        for leaf, qubits in list(self.leaves):
            for index in leaf.indices[:-1]:
                if index not in renamed:
                    renamed[index] = next(self._indices)
            self.leaves.append(
                (leaf.conjugate(map(renamed.__getitem__, leaf.indices[:-1])), qubits)
            )
        self.open_indices = ()

    def fix_indices(self, values: dict[int, int]) -> None:
        """Keeps only the given value of each of these indices."""
        for position, (leaf, qubits) in enumerate(self.leaves):
            for index in values.keys() & leaf.indices:
                leaf = leaf.fix_index(index, values[index])
            self.leaves[position] = leaf, qubits
        self.open_indices = [index for index in self.open_indices if index not in values]

    def add_constant(
        self, indices: Sequence[int], array: np.ndarray, qubits: Sequence[int]
    ) -> None:
        self.leaves.append((Leaf.from_constant(indices, array), qubits))

    def add_values(
        self, indices: Sequence[int], values: Iterable[Value], qubits: Sequence[int]
    ) -> None:
        """Adds a real tensor of expressions, in row-major order."""
        self._add_leaf(indices, *self.sources.add_values(values), qubits)

    def add_confusion(self, bits: Sequence[int], matrix: np.ndarray) -> None:
        """Replaces the outcomes of `bits` by reported ones, given `matrix[true, reported]`."""
        true, reported = [self.outcomes[bit] for bit in bits], self._make_indices(len(bits))
        self.add_constant(true + reported, matrix, [self.measured[bit] for bit in bits])
        for bit, index in zip(bits, reported, strict=True):
            self.outcomes[bit] = index

    def add_factors(self, bits: Sequence[Sequence[int]], factors: Sequence[np.ndarray]) -> None:
        """Weights the outcomes of each group of `bits` by a factor with an axis of terms."""
        indices = [tuple(self.outcomes[bit] for bit in group) for group in bits]
        qubits = [[self.measured[bit] for bit in group] for group in bits]
        if len(factors[0]) == 1:
            for arguments in zip(indices, (factor[0] for factor in factors), qubits, strict=True):
                self.add_constant(*arguments)
            return
        parts = [np.stack([factor.real, factor.imag], axis=-1) for factor in factors]
        for group, columns, support in zip(
            indices, self.sources.add_terms(parts), qubits, strict=True
        ):
            columns = columns.reshape((2,) * (len(group) + 1))
            self.leaves.append(
                (Leaf((*group, PART), columns, np.ones(columns.shape), True), support)
            )

    def add_sampled_bits(self) -> None:
        """Adds, for each outcome, the vector that a shot's bit is written to."""
        for bit, (index, qubit) in enumerate(zip(self.outcomes, self.measured, strict=True)):
            leaf = Leaf((index,), np.zeros(2, np.int64), np.ones(2), True, measured_bit=bit)
            self.leaves.append((leaf, [qubit]))

    def make_selector(self, index: int, position: int) -> Leaf:
        """Returns the vector that selects a slice's value of the sliced index number `position`."""
        columns = self.sources.source_count + 2 * position + np.arange(2)
        return Leaf((index,), columns, np.ones(2), is_inner=True)

    def _make_indices(self, count: int) -> list[int]:
        return list(itertools.islice(self._indices, count))

    def _add_leaf(
        self,
        indices: Sequence[int],
        columns: np.ndarray,
        coefficients: np.ndarray,
        qubits: Sequence[int],
    ) -> None:
        shape = (2,) * len(indices)
        leaf = Leaf(tuple(indices), columns.reshape(shape), coefficients.reshape(shape))
        leaf.is_variable = bool(columns.any())
        self.leaves.append((leaf, qubits))

    def _add_gate(self, gate: Gate, wires: dict[int, int]) -> None:
        inputs = [wires[qubit] for qubit in gate.qubits]
        if isinstance(gate, ZZ):
            values: Sequence[Value] = cos(half := gate.angle / 2), sin(half)
            indices, components, signs = inputs, _ZZ_COMPONENTS, _ZZ_SIGNS
        elif isinstance(gate, Rotation):
            values, components, signs = gate.quaternion, _QUATERNION_COMPONENTS, _QUATERNION_SIGNS
            if gate.quaternion.is_diagonal:
                indices, components, signs = (
                    inputs,
                    components[[0, 1], [0, 1]],
                    signs[[0, 1], [0, 1]],
                )
            else:
                wires[gate.qubit] = next(self._indices)
                indices = [wires[gate.qubit], *inputs]
        else:
            self._add_unitary(get_finite_unitary(gate.gate), gate.qubits, wires)
            return
        columns, coefficients = self.sources.add_values(values)
        self._add_leaf(
            [*indices, PART], columns[components], coefficients[components] * signs, gate.qubits
        )

    def _add_unitary(
        self, unitary: np.ndarray, qubits: Sequence[int], wires: dict[int, int]
    ) -> None:
        inputs, (rows, columns) = [wires[qubit] for qubit in qubits], np.nonzero(unitary)
        flipped_bits = int(np.bitwise_or.reduce(rows ^ columns))
        for position, qubit in enumerate(reversed(qubits)):
            if flipped_bits >> position & 1:
                wires[qubit] = next(self._indices)
        labels = [wires[qubit] for qubit in qubits] + inputs
        indices = list(dict.fromkeys(labels))
        tensor = np.asarray(unitary, complex).reshape((2,) * len(labels))
        # A repeated label takes the diagonal.
        diagonal = np.einsum(tensor, list(map(indices.index, labels)), list(range(len(indices))))
        self.add_constant(indices, diagonal, qubits)
