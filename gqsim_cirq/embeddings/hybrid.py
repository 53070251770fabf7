"""`HybridEmbedding`: a trainable linear layer in front of a circuit."""

import numpy as np

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.embeddings.base import Embedding


class HybridEmbedding(Embedding):
    """A trainable linear layer followed by an embedding.

    The weights are those of `inner`, then a row-major matrix with one row per feature of `inner`.

    Args:
        inner: The embedding that receives the layer's outputs.
        features: The number of inputs of the layer.
        bias: Whether each row of the matrix ends with a bias.

    Raises:
        TypeError: `inner` is not an `Embedding`, or `features` is not an integer.
        ValueError: `inner` already has a linear layer, or `features` is less than 1.
    """

    def __init__(self, inner: Embedding, features: int, *, bias: bool = True) -> None:
        if not isinstance(inner, Embedding):
            raise TypeError(f"inner must be an Embedding, not {inner!r}.")
        if isinstance(inner, HybridEmbedding):
            raise ValueError(f"inner must be an Embedding without a linear layer, not {inner!r}.")
        super().__init__(
            inner.circuit,
            qubits=inner.qubits,
            features=inner.circuit_feature_count,
            weights=inner.circuit_weight_count,
        )
        self.inner, self.bias = inner, bool(bias)
        self.features = check_integer("features", features)
        self.num_weights = inner.num_weights + inner.features * (self.features + self.bias)

    def __repr__(self) -> str:
        return f"HybridEmbedding({self.inner!r}, features={self.features}, bias={self.bias})"

    def initial_weights(self, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Draws weights that map standardized inputs to angles with a std of about 0.5 radians."""
        rng, layer_size = np.random.default_rng(seed), self.num_weights - self.inner.num_weights
        layer_weights = rng.normal(0, 0.5 / np.sqrt(self.features), layer_size)
        return np.concatenate([self.inner.initial_weights(rng), layer_weights])

    def encode(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        inner_weights = weights[:, : self.inner.num_weights]
        return self.inner.encode(inner_weights, self._apply_layer(weights, x))

    def backpropagate(
        self,
        weights: np.ndarray,
        x: np.ndarray,
        output_gradients: np.ndarray,
        weight_gradients: np.ndarray,
    ) -> np.ndarray:
        layer_start = self.inner.num_weights
        if self.inner.has_encoder:
            output_gradients = self.inner.backpropagate(
                weights[:, :layer_start],
                self._apply_layer(weights, x),
                output_gradients,
                weight_gradients[:, :layer_start],
            )
        inputs = np.hstack([x, np.ones((len(x), 1))]) if self.bias else x
        layer_gradients = output_gradients[:, :, np.newaxis] * inputs[:, np.newaxis, :]
        weight_gradients[:, layer_start:] += layer_gradients.reshape(len(output_gradients), -1)
        matrix = self._get_layer_weights(weights)[:, :, : self.features]
        return (output_gradients[:, np.newaxis, :] @ matrix)[:, 0]

    def _apply_layer(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        layer = self._get_layer_weights(weights)
        matrix = layer[:, :, : self.features]
        outputs = x @ matrix[0].T if len(layer) == 1 else (matrix @ x[:, :, np.newaxis])[:, :, 0]
        return np.ascontiguousarray(outputs + layer[:, :, -1] if self.bias else outputs)

    def _get_layer_weights(self, weights: np.ndarray) -> np.ndarray:
        """Returns the layer's weights, with shape (rows, outputs, inputs + bias)."""
        return weights[:, self.inner.num_weights :].reshape(len(weights), self.inner.features, -1)
