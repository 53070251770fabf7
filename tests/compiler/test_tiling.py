import cirq
import numpy as np
import pytest
from support.compiler_cases import make_untied_similarity
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq


@pytest.fixture(scope="module")
def tiled(willow):
    return gq.tile(gq.compile_for(make_untied_similarity(2, 1, m=1), willow), 3)


def test_tile_evaluates_several_pairs_per_shot(tiled, willow, rng):
    willow.validate_circuit(tiled.circuit)
    weights, xa, xb = make_random_inputs(rng, tiled, 4)
    expected = gq.estimate_matrix(tiled.similarity, weights, xa, xb[:2]).value
    sampler = cirq.Simulator(seed=1)
    estimate = gq.estimate_matrix(tiled, weights, xa, xb[:2], sampler=sampler, shots=4000)
    assert np.all(np.abs(estimate.value - expected) < 4 * estimate.stderr)
    assert estimate.total_shots == gq.usage_of(tiled, 8, 4000).shots == 3 * 4000


def test_tile_exact_values_match_marginals_of_joint_circuit(tiled, willow_noise, rng):
    weights, xa, xb = make_random_inputs(rng, tiled, 4)
    simulator, inputs = (
        gq.BatchSimulator(willow_noise),
        tiled.similarity.build_inputs(weights, xa, xb),
    )
    joint = simulator.compute_probabilities(tiled.template, tiled.pack_inputs(inputs))[0].reshape(
        2, 2, 2
    )
    expected = [joint.take(0, axis=copy_index).sum() for copy_index in range(3)]
    actual = gq.estimate(tiled, weights, xa, xb, sampler=simulator).value
    np.testing.assert_allclose(actual[:3], expected, atol=1e-12)


@pytest.mark.parametrize("copy_count", [None, 2])
def test_tile_and_compile_for_keep_both_sides_of_tomography(copy_count, willow, rng):
    left, right = gq.QAOAEmbedding(3, 1), gq.QAOAEmbedding(3, 2, features=2, topology="line")
    model = gq.compile_for(gq.Similarity(left, right, "tomography", m=2), willow)
    model = model.with_placement(model.placements[5])
    model = gq.tile(model, copy_count) if copy_count else model
    willow.validate_circuit(model.get_side_model(1).circuit)
    assert model.get_side_model(1).copy_count == model.copy_count
    inputs = make_random_inputs(rng, model, 3)
    expected = gq.estimate_matrix(gq.Similarity(left, right, "swap", m=2), *inputs).value
    sampler = gq.BatchSimulator(gq.Noise.load("depolarizing").scaled(1e-6).model(willow), seed=0)
    estimate = gq.estimate_matrix(model, *inputs, sampler=sampler, shots=20_000)
    assert np.all(np.abs(estimate.value - expected) < 4 * estimate.stderr)
