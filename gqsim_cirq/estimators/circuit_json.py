"""JSON representation of embeddings and similarities. Field names are keys of the model file."""

from typing import Any, Literal

import pydantic

from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq.circuits import cirq_json
from gqsim_cirq.embeddings import (
    AmplitudeEmbedding,
    Embedding,
    HybridEmbedding,
    PairEmbedding,
    QAOAEmbedding,
)
from gqsim_cirq.similarity import Method, Similarity


class SavedEmbedding(ConfigModel):
    """A serialized embedding.

    Attributes:
        layers: The layer count of a default `QAOAEmbedding`, which is stored without `circuit`.
        inputs: The input width of a `HybridEmbedding`'s linear layer, or None without one.
    """

    kind: Literal["qaoa", "circuit", "pair", "amplitude"]
    qubits: int
    features: int | tuple[int, int]
    layers: int = 0
    weights: int = pydantic.Field(0, le=10**6)
    circuit: dict[str, Any] | None = None
    inputs: int | None = None
    bias: bool = True

    @classmethod
    def from_embedding(cls, embedding: Embedding | PairEmbedding) -> SavedEmbedding:
        if type(embedding) is HybridEmbedding:
            layer_fields = {"inputs": embedding.features, "bias": embedding.bias}
            return cls.from_embedding(embedding.inner).model_copy(update=layer_fields)
        sizes: dict[str, Any] = {"qubits": embedding.qubits, "features": embedding.features}
        if type(embedding) is AmplitudeEmbedding:
            return cls(kind="amplitude", **sizes)
        if isinstance(embedding, Embedding) and embedding.has_encoder:
            raise ValueError(
                f"Cannot serialize embedding={embedding!r}, because it overrides `encode`. Move "
                "the formula into the circuit's angles, or apply it to the data first."
            )
        if (
            type(embedding) is QAOAEmbedding
            and embedding.topology == "ring"
            and embedding.local_field == "Y"
        ):
            return cls(kind="qaoa", layers=embedding.layers, **sizes)
        return cls(
            kind="pair" if isinstance(embedding, PairEmbedding) else "circuit",
            weights=embedding.num_weights,
            circuit=cirq_json.serialize_circuit(embedding.circuit),
            **sizes,
        )

    def to_embedding(self) -> Any:
        sizes: dict[str, Any] = {"qubits": self.qubits, "features": self.features}
        if self.kind == "qaoa":
            embedding: Any = QAOAEmbedding(layers=self.layers, **sizes)
        elif self.kind == "amplitude":
            embedding = AmplitudeEmbedding(**sizes)
        else:
            embedding_class = PairEmbedding if self.kind == "pair" else Embedding
            embedding = embedding_class(
                cirq_json.deserialize_value(self.circuit), weights=self.weights, **sizes
            )
        if self.inputs is None:
            return embedding
        return HybridEmbedding(embedding, self.inputs, bias=self.bias)


class SavedSimilarity(ConfigModel):
    """A serialized `Similarity`. `right` is None if the weights are tied."""

    left: SavedEmbedding
    right: SavedEmbedding | None = None
    method: Method
    m: int
    options: dict[str, pydantic.JsonValue] = pydantic.Field({})

    @classmethod
    def from_similarity(cls, similarity: Similarity) -> SavedSimilarity:
        left = SavedEmbedding.from_embedding(similarity.left)
        right = (
            None if similarity.right is None else SavedEmbedding.from_embedding(similarity.right)
        )
        return cls(
            left=left,
            right=right,
            method=similarity.method,
            m=similarity.m,
            options=similarity.options,
        )

    def to_similarity(self) -> Similarity:
        right = None if self.right is None else self.right.to_embedding()
        options: dict[str, Any] = self.options
        return Similarity(self.left.to_embedding(), right, self.method, self.m, **options)
