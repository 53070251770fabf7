"""The bit-flip-tolerant and local scores, and every method on wide circuits."""

import cirq
import numpy as np
import pytest
from scipy import stats
from support.random_circuits import (
    compute_cirq_probabilities,
    compute_embedding_unitary,
    make_random_embedding,
    make_random_inputs,
)

import gqsim_cirq as gq
from gqsim_cirq.estimation.results import CountedEstimate, LocalEstimate

SCORE_OPTIONS = [{"method": "local"}, {"max_bit_flips": 1}]


def build_outcome_scores(m, options):
    hamming_weights = np.bitwise_count(np.arange(2**m))
    if "method" in options:
        return 1 - hamming_weights / m
    return 1.0 * (hamming_weights <= options["max_bit_flips"])


def compute_reference_probabilities(similarity, weights, a, b):
    u, v = (
        compute_embedding_unitary(side, weights[weight_slice], x)
        for side, weight_slice, x in zip(
            similarity.sides, similarity.weight_slices, (a, b), strict=True
        )
    )
    return (np.abs(u.conj().T @ v[:, 0]) ** 2).reshape(2**similarity.m, -1).sum(axis=1)


def build_product_embedding(qubit_count):
    return gq.Embedding(
        lambda qubits, x, w: [
            [cirq.ry(angle)(qubit) for qubit, angle in zip(qubits, x, strict=True)],
            # The same entangler on both sides cancels in the overlap.
            [cirq.CZ(a, b) for a, b in zip(qubits[::2], qubits[1::2], strict=False)],
        ],
        qubits=qubit_count,
        features=qubit_count,
    )


@pytest.mark.parametrize("options", SCORE_OPTIONS)
@pytest.mark.parametrize("m", [2, 3])
def test_estimate_and_gradient_match_cirq_unitaries(rng, options, m):
    left, right = (make_random_embedding(rng, 3) for _ in range(2))
    similarity, scores = (
        gq.Similarity(left, right, m=m, **options),
        build_outcome_scores(m, options),
    )
    weights, xa, xb = make_random_inputs(rng, similarity, 2)

    def compute_reference(weights, a, b):
        return compute_reference_probabilities(similarity, weights, a, b) @ scores

    expected = [[compute_reference(weights, a, b) for b in xb] for a in xa]
    assert np.allclose(gq.estimate_matrix(similarity, weights, xa, xb), expected)
    values, gradients = gq.gradient(similarity, weights, xa, xb)
    assert np.allclose(values, np.diag(expected))
    step = 1e-6 * rng.normal(size=len(weights))
    difference = compute_reference(weights + step, xa[0], xb[0]) - expected[0][0]
    assert gradients.weights[0] @ step == pytest.approx(difference, abs=1e-10)


@pytest.mark.parametrize("options", SCORE_OPTIONS)
def test_estimate_matches_cirq_on_compiled_circuit(rng, willow, willow_noise, options):
    similarity = gq.Similarity(gq.QAOAEmbedding(4, 1), **options)
    model, scores = gq.compile_for(similarity, willow), build_outcome_scores(4, options)
    weights, xa, xb = make_random_inputs(rng, similarity, 1)
    circuit = model.bind(weights, xa, xb)
    for noise in (None, willow_noise):
        result = gq.estimate(model, weights, xa, xb, sampler=gq.BatchSimulator(noise))
        assert np.allclose(result, compute_cirq_probabilities(circuit, noise) @ scores)


@pytest.mark.parametrize("options", SCORE_OPTIONS)
@pytest.mark.parametrize("sampler_name", ["batch", "density-matrix"])
def test_estimate_matrix_with_shots_matches_exact_values(rng, willow, options, sampler_name):
    similarity = gq.Similarity(gq.QAOAEmbedding(2, 1), **options)
    weights, xa, xb = make_random_inputs(rng, similarity, 3)
    exact = gq.estimate_matrix(similarity, weights, xa, xb[:1]).value
    sampler = gq.make_sampler(sampler_name, seed=1)
    for model in (similarity, gq.tile(gq.compile_for(similarity, willow), 2)):
        result = gq.estimate_matrix(model, weights, xa, xb[:1], sampler=sampler, shots=2000)
        assert (np.abs(result.value - exact) < 4 * result.stderr).all()
        assert result.total_shots == gq.usage_of(model, 3, 2000).shots


@pytest.mark.parametrize(("qubit_count", "shots"), [(3, 200), (16, 10), (14, 200)])
def test_local_estimate_has_unbiased_variance_and_covers(rng, qubit_count, shots):
    similarity = gq.Similarity(build_product_embedding(qubit_count), method="local")
    xa, xb = rng.uniform(0, 2, (2, qubit_count))
    zero_probabilities = np.cos((xa - xb) / 2) ** 2
    mean = zero_probabilities.mean()
    variance = np.mean(zero_probabilities * (1 - zero_probabilities)) / qubit_count / shots
    sampler = gq.BatchSimulator(seed=2)
    result = gq.estimate(similarity, [], np.tile(xa, (400, 1)), xb, sampler=sampler, shots=shots)
    assert abs(result.value.mean() - mean) < 4 * np.sqrt(variance / 400)
    assert result.variance.mean() == pytest.approx(variance, rel=0.1)
    assert result.stderr.mean() == pytest.approx(np.sqrt(variance), rel=0.1)
    low, high = result.interval()
    assert np.mean((low <= mean) & (mean <= high)) >= 0.94


def test_local_estimate_interval_equals_clopper_pearson_for_binary_scores():
    successes, shots = np.array([0, 1, 7, 20]), np.full(4, 20)
    local = LocalEstimate(1.0 * successes, 1.0 * successes, shots, bit_count=5)
    assert np.allclose(local.interval(0.9), CountedEstimate(successes, shots, 0.0).interval(0.9))


def test_estimate_matrix_matches_poisson_binomial_at_90_qubits(rng):
    embedding, (xa, xb) = build_product_embedding(90), rng.uniform(0, 0.8, (2, 2, 90))
    flip_probabilities = np.sin((xa[:, np.newaxis] - xb) / 2) ** 2
    for m, max_bit_flips in [(90, 0), (90, 3), (20, 0)]:
        similarity = gq.Similarity(embedding, m=m, max_bit_flips=max_bit_flips)
        expected = stats.poisson_binom.cdf(max_bit_flips, flip_probabilities[..., :m])
        assert np.allclose(gq.estimate_matrix(similarity, [], xa, xb), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["swap", "bell"])
@pytest.mark.parametrize("m", [2, 20, 40])
def test_estimate_matrix_matches_closed_form_trace_at_40_qubits(rng, method, m):
    similarity = gq.Similarity(build_product_embedding(40), method=method, m=m)
    xa, xb = rng.uniform(0, 0.8, (2, 2, 40))
    half_angles = (xa[:, np.newaxis] - xb)[..., :m] / 2
    expected = np.prod(np.cos(half_angles) ** 2, axis=-1)
    assert np.allclose(gq.estimate_matrix(similarity, [], xa, xb), expected)
    assert np.allclose(gq.distance(similarity, [], xa, xb).squared, 2 - 2 * np.diag(expected))
    values, gradients = gq.gradient(similarity, [], xa, xb)
    assert np.allclose(gradients.xb[0, :m], values[0] * np.tan(half_angles[0, 0]))


@pytest.mark.parametrize("options", SCORE_OPTIONS)
def test_distance_rejects_scores_that_depend_on_the_circuit(rng, options):
    similarity = gq.Similarity(gq.QAOAEmbedding(3, 1), **options)
    assert similarity.has_unit_diagonal
    assert not similarity.is_symmetric
    with pytest.raises(ValueError, match="has no distance"):
        gq.distance(similarity, *make_random_inputs(rng, similarity))
