"""The QAOA embedding, and its variant that encodes other features in each layer."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import cirq
import numpy as np
import sympy

from gqsim_cirq._utils.argument_checks import check_choice, check_integer
from gqsim_cirq.embeddings.base import MAX_LAYERS, MAX_QUBITS, Embedding, check_feature_count

Topology = Literal["ring", "line"]
LocalField = Literal["X", "Y", "Z"]
_FIELD_ROTATIONS = {"X": cirq.rx, "Y": cirq.ry, "Z": cirq.rz}


def list_line_edges(qubit_count: int) -> list[tuple[int, int]]:
    """Returns the neighboring pairs of a line, even ones first, so that they fit in two moments."""
    return [(k, k + 1) for start in (0, 1) for k in range(start, qubit_count - 1, 2)]


class QAOAEmbedding(Embedding):
    """PennyLane's `QAOAEmbedding`, with its weights flattened in row-major order.

    A layer is RX(feature) on each qubit (Hadamard on a qubit without a feature), ZZ rotations on
    neighboring qubits, and a rotation of each qubit. The features are encoded once more at the end.

    Args:
        qubits: The number of qubits, from 1 to 200.
        layers: The number of layers, from 0 to 500.
        features: The number of features, at most `qubits`. Defaults to `qubits`.
        topology: "ring", or "line", which omits the ZZ rotation between the last and the first
            qubit, and its weight.
        local_field: The axis of the trainable one-qubit rotations: "X", "Y" or "Z".

    Raises:
        TypeError: A count is not an integer, or an option is not a string.
        ValueError: A count is out of range, or an option is unknown.
    """

    def __init__(
        self,
        qubits: int,
        layers: int,
        features: int | None = None,
        *,
        topology: Topology = "ring",
        local_field: LocalField = "Y",
    ) -> None:
        check_choice("topology", topology, get_args(Topology))
        check_choice("local_field", local_field, get_args(LocalField))
        self.topology, self.local_field = topology, local_field
        qubits = check_integer("qubits", qubits, 1, MAX_QUBITS)
        self.layers = check_integer("layers", layers, 0, MAX_LAYERS)
        # The order of the ring's gates is part of the circuit digest in recordings.
        self._edges = (
            [(k, (k + 1) % qubits) for k in range(qubits)]
            if topology == "ring" and qubits > 2
            else list_line_edges(qubits)
        )
        super().__init__(
            self._build_operations,
            qubits=qubits,
            features=self._check_features(features, qubits),
            weights=self.layers * (len(self._edges) + qubits),
        )

    def __repr__(self) -> str:
        arguments = f"qubits={self.qubits}, layers={self.layers}, features={self.features}"
        if self.topology != "ring":
            arguments += f", topology={self.topology!r}"
        if self.local_field != "Y":
            arguments += f", local_field={self.local_field!r}"
        return f"{type(self).__name__}({arguments})"

    def _check_features(self, features: int | None, qubit_count: int) -> int:
        feature_count = qubit_count if features is None else check_integer("features", features)
        if feature_count > qubit_count:
            raise ValueError(
                f"{feature_count} features do not fit on {qubit_count} qubits: features must be at "
                f"most qubits. Use qubits={feature_count}, reduce the data (for example with PCA), "
                "or use ReuploadingEmbedding or HybridEmbedding."
            )
        return feature_count

    def _build_encodings(self, qubits: Sequence[cirq.Qid], x: np.ndarray) -> list[cirq.OP_TREE]:
        """Returns the encoding gates before each layer, then those after the last."""
        encoding = [
            cirq.rx(x[index])(qubit) if index < len(x) else cirq.H(qubit)
            for index, qubit in enumerate(qubits)
        ]
        return [encoding] * (self.layers + 1)

    def _build_operations(
        self, qubits: Sequence[cirq.Qid], x: np.ndarray, w: np.ndarray
    ) -> Iterator[cirq.OP_TREE]:
        *encodings, last_encoding = self._build_encodings(qubits, x)
        rotation, edge_count = _FIELD_ROTATIONS[self.local_field], len(self._edges)
        layer_weights = w.reshape(self.layers, edge_count + len(qubits))
        for encoding, angles in zip(encodings, layer_weights, strict=True):
            yield encoding
            for first, second in self._edges:
                yield cirq.ZZ(qubits[first], qubits[second]) ** (angles[first] / sympy.pi)
            yield [rotation(angles[edge_count + k])(qubit) for k, qubit in enumerate(qubits)]
        yield last_encoding


class ReuploadingEmbedding(QAOAEmbedding):
    """The circuit of `QAOAEmbedding`, with encoding gates that cycle through the features.

    Encoding k (from 0 to `layers`) rotates qubit q by feature (k * qubits + q) mod `features`. With
    4 qubits and 2 layers it encodes 12 features, with the gate count of 4 features.

    Args:
        qubits: As for `QAOAEmbedding`.
        layers: As for `QAOAEmbedding`.
        features: The number of features, at most and by default `qubits` * (`layers` + 1).
        topology: As for `QAOAEmbedding`.
        local_field: As for `QAOAEmbedding`.

    Raises:
        TypeError: A count is not an integer, or an option is not a string.
        ValueError: A count is out of range, or an option is unknown.
    """

    def _check_features(self, features: int | None, qubit_count: int) -> int:
        limit = f"qubits={qubit_count} and layers={self.layers}"
        return check_feature_count(features, qubit_count * (self.layers + 1), limit)

    def _build_encodings(self, qubits: Sequence[cirq.Qid], x: np.ndarray) -> list[cirq.OP_TREE]:
        return [
            [cirq.rx(angle)(qubit) for angle, qubit in zip(angles, qubits, strict=True)]
            for angles in np.resize(x, (self.layers + 1, len(qubits)))
        ]
