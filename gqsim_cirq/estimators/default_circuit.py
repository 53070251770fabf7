"""The estimators' default circuit, initial weights and optimizer."""

import functools
from typing import Any

import numpy as np

from gqsim_cirq.embeddings import HybridEmbedding
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.training.optimizers import LBFGS, Adam
from gqsim_cirq.training.pairs import Pairs

# Study task ids contain this number. Increase it when a default changes the fitted model.
DEFAULTS_VERSION = 2
DEFAULT_EMBEDDING, DEFAULT_QUBITS = "reuploading", 4
# Wider circuits are costly to simulate, so they get smaller samples and batches.
MAX_NARROW_QUBITS = 8

# Models are cached so that later fits reuse their simulation plans.
get_cached_hybrid = functools.lru_cache(maxsize=64)(HybridEmbedding)
get_cached_similarity = functools.lru_cache(maxsize=64, typed=True)(Similarity)


def has_linear_layer(similarity: Similarity) -> bool:
    return any(isinstance(side, HybridEmbedding) for side in similarity.sides)


def sample_initial_weights(
    similarity: Similarity, rng: np.random.Generator, *, is_shared: bool = False
) -> np.ndarray:
    """Returns random circuit weights. A square linear layer is initialized to the identity.

    If `is_shared`, two circuits with equal weight counts start from the same weights.
    """
    weights = similarity.initial_weights(rng)
    for side, weight_slice in zip(similarity.sides, similarity.weight_slices, strict=False):
        if isinstance(side, HybridEmbedding):
            layer_weights = weights[weight_slice][side.circuit_weight_count :]
            if side.features == side.inner.features:
                layer_weights[:] = np.eye(side.features, side.features + side.bias).ravel()
            else:
                # Components outside the span of the training rows keep their initial values.
                layer_weights *= 0.1
    counts = {side.circuit_weight_count for side in similarity.sides}
    if is_shared and len(counts) == 1:
        count = counts.pop()
        weights[similarity.weight_slices[1]][:count] = weights[:count]
    return weights


def select_exact_optimizer(
    similarity: Similarity, pairs: Pairs, mitigation: str | None
) -> tuple[Any, int]:
    """Returns the default optimizer and step count for exact values."""
    hybrid_sides = [side for side in similarity.sides if isinstance(side, HybridEmbedding)]
    if similarity.qubits > MAX_NARROW_QUBITS:
        return Adam(batch=64, learning_rate=0.04 if not hybrid_sides else 0.01), 100
    if not hybrid_sides:
        return (LBFGS(batch=3000) if mitigation is None else "adam"), 100
    # A linear layer overfits at convergence, and its output changes more per step with its width.
    learning_rate, step_count = min(0.04, 0.18 / max(side.features for side in hybrid_sides)), 400
    if similarity.right is None and len(pairs) == len(pairs.xa) ** 2:
        layer_weight_count = hybrid_sides[0].num_weights - hybrid_sides[0].circuit_weight_count
        step_count = int(np.clip(80 * (len(pairs.xa) / layer_weight_count), 50, 800))
    return Adam(batch=256, learning_rate=learning_rate), step_count
