"""The forward and backward passes on NumPy arrays, which the wrappers share."""

import dataclasses

import cirq
import numpy as np

from gqsim_cirq.estimation.estimate import backpropagate_matrix, estimate, estimate_matrix, gradient
from gqsim_cirq.similarity import Model


@dataclasses.dataclass(frozen=True)
class SimilarityOperation:
    """A function from (weights, xa, xb) to exact similarities, of pairs or as a matrix."""

    model: Model
    sampler: cirq.Sampler | None
    is_matrix: bool

    def compute_values(self, *arrays: np.ndarray) -> np.ndarray:
        function = estimate_matrix if self.is_matrix else estimate
        return function(self.model, *arrays, sampler=self.sampler).value

    def backpropagate(self, cotangent: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        """Returns the gradient of sum(cotangent * values) for each array, in the array's shape."""
        if self.is_matrix:
            weights, xa, xb = arrays
            totals = backpropagate_matrix(
                self.model, weights, xa, xb, cotangent, sampler=self.sampler
            )
            return [total.reshape(array.shape) for total, array in zip(totals, arrays, strict=True)]
        _, pair_gradients = gradient(self.model, *arrays, sampler=self.sampler)
        results = []
        for gradients, array in zip(pair_gradients, arrays, strict=True):
            terms = cotangent[:, np.newaxis] * gradients
            is_broadcast = terms.size != array.size
            results.append((terms.sum(axis=0) if is_broadcast else terms).reshape(array.shape))
        return results
