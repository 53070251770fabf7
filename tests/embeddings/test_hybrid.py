import numpy as np
import pytest
from support.embedding_references import assert_gradients_match_differences
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq


def test_hybrid_embedding_applies_linear_layer_before_inner_embedding(rng):
    inner = gq.QAOAEmbedding(2, 2)
    model = gq.Similarity(gq.HybridEmbedding(inner, 7))
    weights, xa, xb = make_random_inputs(rng, model)
    layer = weights[6:].reshape(2, 8)
    angles = [x @ layer[:, :7].T + layer[:, 7] for x in (xa, xb)]
    expected = gq.estimate(gq.Similarity(inner), weights[:6], *angles).value
    np.testing.assert_allclose(gq.estimate(model, weights, xa, xb).value, expected, atol=1e-13)


def test_hybrid_embedding_rejects_invalid_inner_embedding():
    with pytest.raises(TypeError, match="inner must be an Embedding"):
        gq.HybridEmbedding(gq.PairEmbedding.toy(), 3)
    with pytest.raises(ValueError, match="without a linear layer"):
        gq.HybridEmbedding(gq.HybridEmbedding(gq.QAOAEmbedding(1, 1), 2), 3)


def test_hybrid_embedding_composes_with_inner_encoder(rng):
    model = gq.Similarity(gq.HybridEmbedding(gq.AmplitudeEmbedding(2), 3, bias=False))
    weights, xa, xb = make_random_inputs(rng, model)
    left, right = (x @ weights.reshape(4, 3).T for x in (xa, xb))
    expected = (left * right).sum(1) ** 2 / (left**2).sum(1) / (right**2).sum(1)
    np.testing.assert_allclose(gq.estimate(model, weights, xa, xb).value, expected, atol=1e-12)
    assert_gradients_match_differences(model, weights, xa[0], xb[0])


def test_hybrid_embedding_initial_weights_takes_integer_seed():
    embedding = gq.HybridEmbedding(gq.QAOAEmbedding(2, 1), 3)
    expected = gq.Similarity(embedding).initial_weights(0)
    np.testing.assert_array_equal(embedding.initial_weights(0), expected)
