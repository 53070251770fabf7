import numpy as np
import pytest
from support.random_circuits import make_random_embedding, make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.simulator import batching


def assert_vjp_matches_finite_differences(rng, model, sampler=None):
    weights, xa, xb = make_random_inputs(rng, model, 10)
    arrays, cotangent = (weights, xa, xb[:9]), rng.normal(size=(10, 9))
    gradients = gq.backpropagate_matrix(model, *arrays, cotangent, sampler=sampler)
    steps = [1e-6 * rng.normal(size=array.shape) for array in arrays]
    forward, backward = (
        gq.estimate_matrix(
            model,
            *(a + sign * step for a, step in zip(arrays, steps, strict=True)),
            sampler=sampler,
        ).value
        for sign in (1, -1)
    )
    derivative = sum(np.sum(g * step) for g, step in zip(gradients, steps, strict=True))
    assert derivative == pytest.approx(np.sum(cotangent * (forward - backward)) / 2, abs=1e-11)


@pytest.mark.parametrize(
    ("method", "m"), [("overlap", 3), ("overlap", 1), ("swap", 2), ("local", 3), ("projected", 2)]
)
@pytest.mark.parametrize("is_tied", [True, False])
def test_backpropagate_matrix_matches_finite_differences(rng, monkeypatch, method, m, is_tied):
    monkeypatch.setattr(batching, "_ELEMENTS_PER_CHUNK", 1)
    left = gq.HybridEmbedding(make_random_embedding(rng, 3), 4)
    right = None if is_tied else make_random_embedding(rng, 3)
    assert_vjp_matches_finite_differences(rng, gq.Similarity(left, right, method, m))


@pytest.mark.parametrize("method", ["overlap", "tomography", "projected"])
def test_backpropagate_matrix_includes_noise(rng, willow, willow_noise, method):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1), method=method), willow)
    assert_vjp_matches_finite_differences(rng, model, gq.BatchSimulator(willow_noise))


def test_backpropagate_matrix_takes_pair_embeddings_and_wide_models(rng):
    assert_vjp_matches_finite_differences(rng, gq.Similarity(gq.PairEmbedding.toy()))
    wide = gq.Similarity(gq.QAOAEmbedding(30, 1), method="swap", m=2)
    assert_vjp_matches_finite_differences(rng, wide)


def test_backpropagate_matrix_rejects_wrong_cotangent_shape(rng):
    similarity = gq.Similarity(gq.QAOAEmbedding(2, 1))
    with pytest.raises(ValueError, match=r"matrix has shape \(3, 3\)"):
        gq.backpropagate_matrix(similarity, *make_random_inputs(rng, similarity), np.ones(3))


@pytest.mark.parametrize("m", [2, 4])
def test_gradient_of_reduced_states_matches_finite_differences(rng, m):
    similarity = gq.Similarity(gq.QAOAEmbedding(6, 1), method="swap", m=m)
    weights, xa, xb = make_random_inputs(rng, similarity)
    values, gradients = gq.gradient(similarity, weights, xa[0], xb)
    step = 1e-7 * rng.normal(size=len(weights))
    differences = gq.estimate(similarity, weights + step, xa[0], xb).value - values
    assert np.allclose(differences, gradients.weights @ step, 0, 1e-12)
