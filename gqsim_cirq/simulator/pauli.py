"""Programs for noisy circuits. The state is the 4^n expectation values of the Pauli strings.

In this basis every channel is a real Pauli transfer matrix, so a gate and its noise fuse into one.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import Value
from gqsim_cirq._numba.layout import InitialState, Outputs
from gqsim_cirq._numba.program import MIN_TILED_LENGTH, Program
from gqsim_cirq._numba.resources import check_state_memory
from gqsim_cirq._numba.steps import Step
from gqsim_cirq._numba.tiles import WINDOW_BITS
from gqsim_cirq.circuits.gates import ZZ, ConstantGate, Gate, Rotation, merge_rotations
from gqsim_cirq.circuits.rotations import rz
from gqsim_cirq.simulator.indexing import compute_offsets
from gqsim_cirq.simulator.ordering import reorder_gates

MAX_CHANNEL_QUBITS = 5
# The basis order is I, Z, X, Y. The high bit marks X and Y, which occur in neither the initial
# state nor a measurement, so it is idle before a qubit's first gate and after its last.
_ALL_PAULIS, I_AND_Z = (0, 1, 2, 3), (0, 1)
_ANTICOMMUTES_WITH_ZZ = np.not_equal.outer([0, 0, 1, 1], [0, 0, 1, 1]).ravel()
_OFF_DIAGONAL_BLOCKS = _ANTICOMMUTES_WITH_ZZ[:, None] != _ANTICOMMUTES_WITH_ZZ


class Block(NamedTuple):
    """A Pauli transfer matrix on `qubits`. It contains expressions if `input_mask` is nonzero."""

    qubits: tuple[int, ...]
    matrix: np.ndarray
    input_mask: int = 0


class PauliState:
    """Builds programs that apply `blocks` to `qubits`, any ordered subset of a circuit's qubits."""

    def __init__(self, blocks: Sequence[Block], qubits: Sequence[int]) -> None:
        self.blocks, self.qubits = blocks, qubits
        self._length = 4 ** len(qubits)
        self._strides = {qubit: 4**index for index, qubit in enumerate(reversed(qubits))}
        check_state_memory(self._length, f"Simulating {len(qubits)} qubits with noise")

    def build_parity_program(self, measured: Sequence[int]) -> Program:
        """Outputs the Z-string expectations, which `apply_walsh_transform` maps to "
        "probabilities."""
        indices = self._compute_offsets(measured, I_AND_Z)
        return self._build_forward_program(Outputs.from_indices(indices))

    def build_expectation_program(self, measured: Sequence[int], scores: np.ndarray) -> Program:
        indices, weights = self._expand_observable(measured, scores)
        return self._build_forward_program(Outputs(indices.reshape(1, -1), weights.reshape(1, -1)))

    def build_state_program(self, initial_values: Sequence[Value] | None = None) -> Program:
        """Outputs the final state, starting from `initial_values` or by default from |0...0>."""
        indices = np.arange(self._length)
        initial_state = InitialState(indices, initial_values) if initial_values else None
        return self._build_forward_program(Outputs.from_indices(indices), initial_state)

    def build_observable_program(self, measured: Sequence[int], scores: np.ndarray) -> Program:
        """Outputs the vector whose inner product with the initial state is the expected score."""
        steps = self._build_steps([b._replace(matrix=b.matrix.T) for b in reversed(self.blocks)])
        outputs = Outputs.from_indices(np.arange(self._length))
        indices, weights = self._expand_observable(measured, scores)
        initial_state = InitialState(indices, weights.tolist())
        return Program(outputs, self._length, initial_state, steps, is_orthogonal=False)

    def _expand_observable(
        self, measured: Sequence[int], scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices and coefficients of the Z strings that sum to diag(`scores`)."""
        return self._compute_offsets(measured, I_AND_Z), apply_walsh_transform(scores[np.newaxis])[
            0
        ]

    def _build_forward_program(
        self, outputs: Outputs, initial_state: InitialState | None = None
    ) -> Program:
        z_strings = self._compute_offsets(self.qubits, I_AND_Z)
        steps = self._build_steps(self.blocks)
        initial_state = initial_state or InitialState(z_strings, [1.0] * len(z_strings))
        return Program(outputs, self._length, initial_state, steps, is_orthogonal=False)

    def _compute_offsets(self, qubits: Sequence[int], paulis: Sequence[int]) -> np.ndarray:
        return compute_offsets([self._strides[qubit] for qubit in qubits], paulis)

    def _build_steps(self, blocks: Sequence[Block]) -> list[Step]:
        steps, window_size = [], WINDOW_BITS // 2 if self._length >= MIN_TILED_LENGTH else None
        for qubits, matrix, _ in reorder_gates(blocks, window_size):
            offsets = self._compute_offsets(qubits, _ALL_PAULIS)
            # Native gates and most channels preserve whether a string commutes with ZZ, so their
            # 16 x 16 matrix is block diagonal and becomes two 8 x 8 steps.
            if len(qubits) == 2 and np.abs(matrix[_OFF_DIAGONAL_BLOCKS]).max() < 1e-15:
                subspaces = [_ANTICOMMUTES_WITH_ZZ, ~_ANTICOMMUTES_WITH_ZZ]
            else:
                subspaces = [offsets >= 0]
            for subspace in subspaces:
                submatrix = matrix[np.ix_(subspace, subspace)]
                steps.append(Step(int(offsets[-1]), offsets[subspace].tolist(), submatrix))
        return steps


def apply_walsh_transform(rows: np.ndarray) -> np.ndarray:
    """Returns the Walsh-Hadamard transform of each row, divided by the row length."""
    row_count, length = rows.shape
    for level in range(length.bit_length() - 1):
        pairs = rows.reshape(row_count, 2**level, 2, length >> level + 1)
        rows = np.stack([pairs[:, :, 0] + pairs[:, :, 1], pairs[:, :, 0] - pairs[:, :, 1]], axis=2)
    return rows.reshape(row_count, length) / length


def fuse_into_blocks(gates: Iterable[Gate]) -> list[Block]:
    """Converts gates to blocks, and multiplies adjacent constant blocks on nested qubit sets."""
    blocks: dict[int, Block] = {}
    last_block: dict[int, int] = {}
    merged = merge_rotations(gates, across_sides=False)
    for index, block in enumerate(part for gate in merged for part in _convert_to_blocks(gate)):
        predecessors = {last_block.get(qubit, -1) for qubit in block.qubits}
        for key in sorted(predecessors & blocks.keys()) if not block.input_mask else ():
            previous = blocks[key]
            if previous.input_mask:
                continue
            if len(predecessors) == 1:
                matrix = _expand_matrix(block, previous.qubits) @ previous.matrix
                blocks[key] = Block(previous.qubits, matrix)
                break
            if all(qubit in block.qubits and last_block[qubit] == key for qubit in previous.qubits):
                matrix = block.matrix @ _expand_matrix(blocks.pop(key), block.qubits)
                block = Block(block.qubits, matrix)
        else:
            blocks[index] = block
            last_block.update(dict.fromkeys(block.qubits, index))
    return list(blocks.values())


def _convert_to_blocks(gate: Gate) -> Iterator[Block]:
    if isinstance(gate, Rotation):
        yield Block(gate.qubits, gate.quaternion.to_pauli_transfer_matrix(), gate.input_mask)
    elif isinstance(gate, ZZ):
        cnot = ConstantGate(gate.qubits, cirq.CNOT)
        for part in (cnot, Rotation(gate.qubits[1], rz(gate.angle)), cnot):
            yield from _convert_to_blocks(part)
    elif len(gate.qubits) > MAX_CHANNEL_QUBITS:
        raise ValueError(
            f"{gate.gate} acts on {len(gate.qubits)} qubits; with noise, BatchSimulator supports "
            f"gates on at most {MAX_CHANNEL_QUBITS}. Decompose it first."
        )
    else:
        kraus = np.array(cirq.kraus(gate.gate), dtype=complex)
        superoperator = np.einsum("kac,kbd->abcd", kraus, kraus.conj()).reshape(kraus[0].size, -1)
        basis = _get_pauli_basis(len(gate.qubits))
        yield Block(gate.qubits, (basis.conj() @ superoperator @ basis.T).real / len(kraus[0]))


@functools.cache
def _get_pauli_basis(qubit_count: int) -> np.ndarray:
    """Returns the flattened matrix of each Pauli string, one per row."""
    paulis = np.array([cirq.unitary(pauli) for pauli in (cirq.I, cirq.Z, cirq.X, cirq.Y)])
    return functools.reduce(np.kron, [paulis] * qubit_count).reshape(4**qubit_count, -1)


def _expand_matrix(block: Block, qubits: tuple[int, ...]) -> np.ndarray:
    """Returns the matrix of `block` on `qubits`, a superset of `block.qubits`."""
    order = [*block.qubits, *(qubit for qubit in qubits if qubit not in block.qubits)]
    matrix = np.kron(block.matrix, np.eye(4 ** (len(qubits) - len(block.qubits))))
    strides = [4 ** (len(order) - 1 - order.index(qubit)) for qubit in qubits]
    permutation = compute_offsets(strides, _ALL_PAULIS)
    return matrix[np.ix_(permutation, permutation)]
