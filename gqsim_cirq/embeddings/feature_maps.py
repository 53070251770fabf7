"""Feature maps from published quantum kernel experiments."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import cirq
import numpy as np
import sympy

from gqsim_cirq._utils.argument_checks import check_choice, check_integer
from gqsim_cirq.embeddings.base import MAX_LAYERS, MAX_QUBITS, Embedding, check_feature_count
from gqsim_cirq.embeddings.qaoa import list_line_edges

EntanglementName = Literal["linear", "circular", "full"]
type Entanglement = EntanglementName | Sequence[tuple[int, int]]


class ZZFeatureMap(Embedding):
    """The map of Havlíček et al., equal to Qiskit's `zz_feature_map`. It has no weights.

    A layer is a Hadamard and RZ(2 x_j) on each qubit j, then exp(-i (pi - x_j)(pi - x_k) ZZ) on
    each entangled pair (j, k).

    Args:
        qubits: The number of qubits, from 1 to 200.
        layers: The number of layers (Qiskit's `reps`), from 1 to 500.
        entanglement: "linear", "circular", "full", or pairs of qubit indices.
        features: The number of features, at most and by default `qubits`. Qubit j encodes feature
            j mod `features`.

    Raises:
        TypeError: A count or an index is not an integer.
        ValueError: A count or an index is out of range, or `entanglement` is unknown.
    """

    def __init__(
        self,
        qubits: int,
        layers: int = 2,
        entanglement: Entanglement = "linear",
        *,
        features: int | None = None,
    ) -> None:
        qubits = check_integer("qubits", qubits, 1, MAX_QUBITS)
        self.layers = check_integer("layers", layers, 1, MAX_LAYERS)
        self.entanglement, self._edges = entanglement, _list_edges(entanglement, qubits)
        features = check_feature_count(features, qubits, f"qubits={qubits}")
        super().__init__(self._build_operations, qubits=qubits, features=features)

    def __repr__(self) -> str:
        return (
            f"ZZFeatureMap(qubits={self.qubits}, layers={self.layers}, "
            f"entanglement={self.entanglement!r}, features={self.features})"
        )

    def _build_operations(
        self, qubits: Sequence[cirq.Qid], x: np.ndarray, _: np.ndarray
    ) -> cirq.OP_TREE:
        x = np.resize(x, len(qubits))
        layer = [
            cirq.H.on_each(qubits),
            [cirq.rz(2 * angle)(qubit) for angle, qubit in zip(x, qubits, strict=True)],
            [
                cirq.ZZ(qubits[j], qubits[k]) ** (2 * (x[j] - np.pi) * (x[k] - np.pi) / sympy.pi)
                for j, k in self._edges
            ],
        ]
        return [layer] * self.layers


class HardwareEfficientEmbedding(Embedding):
    """The circuit of Peters et al. (arXiv:2101.09581), native to Sycamore. It has no weights.

    A layer is a block of Hadamard, RZ, RY and RZ on each qubit, then a square root of iSWAP on the
    even and then the odd pairs of a line. Each rotation encodes another feature. The features are
    divided among the blocks in order and as evenly as possible; a block with fewer than three omits
    its last rotations.

    Args:
        qubits: The number of qubits, from 1 to 200.
        layers: The number of layers, from 1 to 500. Defaults to the fewest that hold `features`,
            or to 2 without `features`.
        features: The number of features, at most and by default 3 * `qubits` * `layers`.

    Raises:
        TypeError: A count is not an integer.
        ValueError: A count is out of range.
    """

    def __init__(self, qubits: int, layers: int | None = None, features: int | None = None) -> None:
        qubits = check_integer("qubits", qubits, 1, MAX_QUBITS)
        if layers is None:
            layers = (
                2 if features is None else -(-check_integer("features", features) // (3 * qubits))
            )
        self.layers = check_integer("layers", layers, 1, MAX_LAYERS)
        limit = f"qubits={qubits} and layers={self.layers}"
        features = check_feature_count(features, 3 * qubits * self.layers, limit)
        super().__init__(self._build_operations, qubits=qubits, features=features)

    def __repr__(self) -> str:
        sizes = f"qubits={self.qubits}, layers={self.layers}, features={self.features}"
        return f"HardwareEfficientEmbedding({sizes})"

    def _build_operations(
        self, qubits: Sequence[cirq.Qid], x: np.ndarray, _: np.ndarray
    ) -> Iterator[cirq.OP_TREE]:
        blocks = np.array_split(x, self.layers * len(qubits))
        for layer in itertools.batched(blocks, len(qubits), strict=True):
            for qubit, angles in zip(qubits, layer, strict=True):
                yield cirq.H(qubit)
                for rotation, angle in zip((cirq.rz, cirq.ry, cirq.rz), angles, strict=False):
                    yield rotation(angle)(qubit)
            yield [cirq.SQRT_ISWAP(qubits[j], qubits[k]) for j, k in list_line_edges(len(qubits))]


class CovariantEmbedding(Embedding):
    """The covariant feature map of Glick et al. (arXiv:2105.03406).

    RY(weight) on each qubit and CZ on each entangled pair prepare a fiducial state. Qubit k then
    gets RZ(-2 x[2k + 1]) and RX(-2 x[2k]), as in Qiskit's `CovariantFeatureMap`. Fewer features are
    divided among the qubits in order and as evenly as possible; a qubit with one gets only RX.

    Args:
        qubits: The number of qubits, from 1 to 200.
        features: The number of features, at most and by default 2 * `qubits`.
        entanglement: "linear", "circular", "full", or pairs of qubit indices, such as the edges of
            a processor's coupling graph.
        shared_weight: Whether all qubits use one weight, instead of one each.

    Raises:
        TypeError: A count or an index is not an integer.
        ValueError: A count or an index is out of range, or `entanglement` is unknown.
    """

    def __init__(
        self,
        qubits: int,
        features: int | None = None,
        *,
        entanglement: Entanglement = "linear",
        shared_weight: bool = False,
    ) -> None:
        qubits = check_integer("qubits", qubits, 1, MAX_QUBITS)
        self.entanglement, self._edges = entanglement, _list_edges(entanglement, qubits)
        self.shared_weight = bool(shared_weight)
        super().__init__(
            self._build_operations,
            qubits=qubits,
            features=check_feature_count(features, 2 * qubits, f"qubits={qubits}"),
            weights=1 if shared_weight else qubits,
        )

    def __repr__(self) -> str:
        return (
            f"CovariantEmbedding(qubits={self.qubits}, features={self.features}, "
            f"entanglement={self.entanglement!r}, shared_weight={self.shared_weight})"
        )

    def _build_operations(
        self, qubits: Sequence[cirq.Qid], x: np.ndarray, w: np.ndarray
    ) -> Iterator[cirq.OP_TREE]:
        yield [cirq.ry(w[k % len(w)])(qubit) for k, qubit in enumerate(qubits)]
        yield [cirq.CZ(qubits[j], qubits[k]) for j, k in self._edges]
        for qubit, angles in zip(qubits, np.array_split(x, len(qubits)), strict=True):
            yield [cirq.rz(-2 * angle)(qubit) for angle in angles[1:]]
            yield [cirq.rx(-2 * angle)(qubit) for angle in angles[:1]]


def _list_edges(entanglement: Entanglement, qubit_count: int) -> list[tuple[int, ...]]:
    """Returns the entangled pairs. Their gates commute, so the order only affects the depth."""
    if isinstance(entanglement, str) or not np.iterable(entanglement):
        check_choice("entanglement", entanglement, get_args(EntanglementName))
        if entanglement == "full":
            return list(itertools.combinations(range(qubit_count), 2))
        is_closed = entanglement == "circular" and qubit_count > 2
        return [*list_line_edges(qubit_count), *[(qubit_count - 1, 0)] * is_closed]
    edges = []
    for pair in entanglement:
        if np.shape(pair) != (2,) or pair[0] == pair[1]:
            raise ValueError(f"entanglement has {pair!r}, but each item must be two qubit indices.")
        name = "A qubit index in entanglement"
        edges.append(tuple(check_integer(name, index, 0, qubit_count - 1) for index in pair))
    return edges
