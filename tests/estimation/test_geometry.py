import cirq
import numpy as np
import pytest
from support.counting_sampler import CountingSampler
from support.random_circuits import compute_embedding_unitary, make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler
from gqsim_cirq.estimation.geometry import _build_purity_model

LEFT, RIGHT = gq.QAOAEmbedding(3, 1), gq.QAOAEmbedding(3, 2, 2)


def compute_reduced_state(embedding, weights, x, m):
    amplitudes = compute_embedding_unitary(embedding, weights, x)[:, 0].reshape(2**m, -1)
    return amplitudes @ amplitudes.conj().T


@pytest.mark.parametrize(("method", "m"), [("overlap", 3), ("swap", 2), ("bell", 1)])
def test_distance_matches_hilbert_schmidt_norm_and_interval_covers_it(method, m, willow, rng):
    model = gq.Similarity(LEFT, RIGHT, method, m)
    weights, xa, xb = make_random_inputs(rng, model, 200)
    left_state = compute_reduced_state(LEFT, weights[: LEFT.num_weights], xa[0], m)
    right_state = compute_reduced_state(RIGHT, weights[LEFT.num_weights :], xb[0], m)
    exact = gq.distance(model, weights, xa, xb).value
    assert exact[0] == pytest.approx(np.linalg.norm(left_state - right_state), abs=1e-12)
    compiled, sampler = gq.compile_for(model, willow), gq.BatchSimulator(seed=0)
    result = gq.distance(compiled, weights, xa, xb, sampler=sampler, shots=10)
    low, high = result.interval()
    assert np.mean((low <= exact) & (exact <= high)) > 0.93
    assert np.isfinite(result.stderr).all()


def test_distance_checks_all_three_estimates_against_max_shots_before_first_shot(rng):
    model, counter = gq.Similarity(LEFT, RIGHT, "bell", 1), CountingSampler()
    weights, xa, xb = make_random_inputs(rng, model, 4)
    arguments, required_shots = (model, weights, xa, xb[0]), (4 + 4 + 1) * 10
    with pytest.raises(ValueError, match="max_shots"):
        gq.distance(
            *arguments,
            sampler=UsageTrackingSampler(counter, max_shots=required_shots - 1),
            shots=10,
        )
    assert counter.shots == 0
    gq.distance(
        *arguments, sampler=UsageTrackingSampler(counter, max_shots=required_shots), shots=10
    )
    assert counter.shots == required_shots


@pytest.mark.parametrize("dynamical_decoupling", [False, True])
def test_build_purity_model_keeps_compile_options_and_qubits(dynamical_decoupling, willow):
    similarity = gq.Similarity(LEFT, RIGHT, "swap", 2)
    model = gq.compile_for(
        similarity, willow, fuse="halves", dynamical_decoupling=dynamical_decoupling
    )
    purity_model = _build_purity_model(model, 0)
    assert purity_model.routed_circuit.has_dynamical_decoupling == dynamical_decoupling
    assert purity_model.fuse == "halves"
    assert set(purity_model.placement.qubits) <= set(model.placement.qubits)


def test_distance_rejects_pruned_model_whose_purity_circuit_does_not_fit(willow, rng):
    left, right = (gq.QAOAEmbedding(4, layers, topology="line") for layers in (2, 0))
    similarity = gq.Similarity(left, right, "bell", 1)
    inputs = make_random_inputs(rng, similarity)
    with pytest.raises(ValueError, match="purity circuit.*fuse='none'"):
        gq.distance(gq.compile_for(similarity, willow), *inputs)
    unpruned = gq.compile_for(
        similarity, willow, fuse="none", qubits=cirq.GridQubit.rect(2, 4, 5, 5)
    )
    assert np.allclose(gq.distance(unpruned, *inputs), gq.distance(similarity, *inputs))


def test_distance_rejects_overlap_on_subset_of_qubits(rng):
    model = gq.Similarity(LEFT, m=2)
    with pytest.raises(ValueError, match="no distance"):
        gq.distance(model, *make_random_inputs(rng, model))


def test_nearest_psd_clips_negative_eigenvalues():
    np.testing.assert_allclose(gq.nearest_psd([[1, 3], [1, 1]]), [[1.5, 1.5], [1.5, 1.5]])
    np.testing.assert_allclose(gq.nearest_psd([[2, 1], [1, 2]]), [[2, 1], [1, 2]])
