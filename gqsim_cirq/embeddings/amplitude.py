"""Amplitude encoding by a binary tree of uniformly controlled rotations."""

import functools
from collections.abc import Iterator, Sequence

import cirq
import numpy as np

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.embeddings.base import Embedding, check_feature_count

MAX_AMPLITUDE_QUBITS = 10
# The tree's angles are not differentiable where two sibling amplitudes are both zero. So the tree
# prepares the state in a rotated basis, in which sparse vectors are dense, and RY by these angles
# rotates it back. Saved models and recordings depend on the values.
_BASIS_ANGLES = 1 + np.arange(MAX_AMPLITUDE_QUBITS) / 7


class AmplitudeEmbedding(Embedding):
    """Prepares the state x / |x|, padded with zeros. It has no weights.

    Qubit 0 is the most significant bit of an amplitude's index, as in PennyLane. Entries may be
    zero or negative, but a row must not be all zeros. The circuit has 2^n - n - 1 CZ gates on n
    qubits, for any data.

    Args:
        qubits: The number of qubits, from 1 to 10.
        features: The number of features, at most and by default 2 ** `qubits`.

    Raises:
        TypeError: A count is not an integer.
        ValueError: A count is out of range.
    """

    def __init__(self, qubits: int, features: int | None = None) -> None:
        qubits = check_integer("qubits", qubits, 1, MAX_AMPLITUDE_QUBITS)
        features = check_feature_count(features, 2**qubits, f"qubits={qubits}")
        super().__init__(self._build_operations, qubits=qubits, features=2**qubits - 1)
        self.features = features
        rotations = [cirq.unitary(cirq.ry(angle)).real for angle in _BASIS_ANGLES[:qubits]]
        self._basis = functools.reduce(np.kron, rotations)[:features]

    def __repr__(self) -> str:
        return f"AmplitudeEmbedding(qubits={self.qubits}, features={self.features})"

    def encode(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Returns the 2^n - 1 rotation angles of each row."""
        return np.hstack(
            [
                2 * np.arctan2(odd, even) @ _get_sign_matrix(level) / 2**level
                for level, (even, odd) in enumerate(self._compute_tree(x))
            ]
        )

    def backpropagate(
        self,
        weights: np.ndarray,
        x: np.ndarray,
        output_gradients: np.ndarray,
        weight_gradients: np.ndarray,
    ) -> np.ndarray:
        gradients = np.zeros((len(output_gradients), 1))  # With respect to one level's norms.
        for level, (even, odd) in enumerate(self._compute_tree(x)):
            gate_gradients = output_gradients[:, 2**level - 1 : 2 ** (level + 1) - 1]
            norms = np.hypot(even, odd)
            norms[norms == 0] = np.inf
            tangential = 2 * gate_gradients @ _get_sign_matrix(level).T / 2**level / norms
            cosines, sines = even / norms, odd / norms
            children = (
                gradients * cosines - tangential * sines,
                gradients * sines + tangential * cosines,
            )
            gradients = np.stack(children, axis=2).reshape(len(gradients), 2 ** (level + 1))
        return gradients @ self._basis.T

    def _compute_tree(self, x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns each level's even and odd children, root first: norms, then signed leaves."""
        if not (is_nonzero := x.any(axis=1)).all():
            raise ValueError(
                f"Row {np.argmin(is_nonzero)} of the features is all zeros, but AmplitudeEmbedding "
                "must normalize it. Remove the row, or append a constant feature."
            )
        levels, nodes = [], x @ self._basis
        for _ in range(self.qubits):
            levels.append((nodes[:, ::2], nodes[:, 1::2]))
            nodes = np.hypot(*levels[-1])
        return levels[::-1]

    def _build_operations(
        self, qubits: Sequence[cirq.Qid], angles: np.ndarray, _: np.ndarray
    ) -> Iterator[cirq.OP_TREE]:
        for level, target in enumerate(qubits):
            for step in range(2**level):
                if step:
                    # The control is the bit in which consecutive Gray codes differ.
                    yield cirq.CZ(qubits[level - (step & -step).bit_length()], target)
                yield cirq.ry(angles[2**level - 1 + step])(target)
        yield [cirq.ry(_BASIS_ANGLES[k])(qubit) for k, qubit in enumerate(qubits)]


@functools.cache
def _get_sign_matrix(level: int) -> np.ndarray:
    """Returns the sign of each rotation (column) for each state of the `level` controls (row).

    Each later CZ whose control is 1 negates a rotation. The columns are orthogonal.
    """
    indices = np.arange(2**level)
    gray_codes = indices ^ (indices >> 1)
    return (-1.0) ** np.bitwise_count(indices[:, np.newaxis] & (gray_codes ^ gray_codes[-1]))
