import numpy as np
import pytest
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq

EMBEDDING = gq.QAOAEmbedding(2, 1)


@pytest.mark.parametrize(
    ("similarity_options", "gram_options", "circuit_count"),
    [
        ({}, {}, 210),
        ({}, {"diagonal": "one"}, 190),
        ({}, {"symmetric": False}, 400),
        ({"method": "bell", "m": 1}, {}, 210),
        ({"m": 1}, {}, 400),
        ({"method": "local"}, {"diagonal": "one"}, 380),
        ({"right": EMBEDDING}, {}, 400),
        ({"method": "tomography", "m": 1}, {}, 60),
        ({"method": "projected", "right": EMBEDDING}, {}, 120),
        ({"method": "swap", "m": 1}, {"landmarks": 6}, 105),
        ({"method": "tomography", "m": 1}, {"landmarks": [9, 2, 4, 17, 0]}, 60),
        ({}, {"landmarks": 18, "diagonal": "one"}, 189),
    ],
)
def test_estimate_gram_matrix_equals_full_matrix_at_predicted_usage(
    rng, similarity_options, gram_options, circuit_count
):
    similarity = gq.Similarity(EMBEDDING, **similarity_options)
    weights, x, _ = make_random_inputs(rng, similarity, 20)
    expected = gq.estimate_matrix(similarity, weights, x, x).value
    assert np.allclose(
        gq.estimate_gram_matrix(similarity, weights, x, **gram_options), expected, 0, 1e-6
    )
    sampler = gq.BatchSimulator(seed=0)
    result = gq.estimate_gram_matrix(
        similarity, weights, x, sampler=sampler, shots=10**8, **gram_options
    )
    assert (np.abs(result.value - expected) <= 5 * result.stderr + 1e-12).all()
    assert result.total_shots == circuit_count * 10**8
    if similarity.is_symmetric and "symmetric" not in gram_options:
        assert np.array_equal(result.value, result.value.T)
    dry_run = gq.DryRun()
    gq.estimate_gram_matrix(similarity, weights, x, sampler=dry_run, shots=2, **gram_options)
    assert dry_run.usage == gq.estimate_gram_usage(similarity, 20, 2, **gram_options)
    assert dry_run.usage.circuits == circuit_count


def test_estimate_gram_matrix_measures_noisy_diagonal_unless_assumed(rng, willow, willow_noise):
    model = gq.compile_for(gq.Similarity(EMBEDDING), willow)
    weights, x, _ = make_random_inputs(rng, model, 4)
    options = {"sampler": gq.BatchSimulator(willow_noise, seed=1), "shots": 1000}
    assert (np.diag(gq.estimate_gram_matrix(model, weights, x, **options)) < 1).all()
    assumed = gq.estimate_gram_matrix(
        model, weights, x, diagonal="one", mitigation="rescale", **options
    )
    assert (np.diag(assumed) == 1).all()
    assert not np.diag(assumed.shots).any()
    assert assumed.raw[0, 1] == assumed.raw[1, 0] != assumed.value[0, 1]


def test_nystrom_estimate_predicts_rows_and_interval_covers_approximation_error(rng):
    similarity = gq.Similarity(gq.QAOAEmbedding(4, 2))
    weights, x = similarity.initial_weights(rng), rng.normal(0, 0.4, (100, 4))
    sampler = gq.BatchSimulator(seed=2)
    result = gq.estimate_gram_matrix(
        similarity, weights, x, sampler=sampler, shots=1000, landmarks=25
    )
    exact = gq.estimate_matrix(similarity, weights, x, x).value
    low, high = result.interval()
    assert np.mean((low <= exact) & (exact <= high)) > 0.9
    assert np.linalg.eigvalsh(result.value)[0] > -1e-9
    predicted = exact[:, result.landmarks] @ result.projection @ result.features.T
    assert np.sqrt(np.mean((predicted - exact) ** 2)) < 0.06


def test_choose_landmarks_returns_distinct_indices_for_duplicate_rows():
    result = gq.estimate_gram_matrix(
        gq.Similarity(EMBEDDING), np.ones(3), np.ones((5, 2)), landmarks=3
    )
    assert len(result.landmarks) == 3
    assert np.allclose(result, 1)


@pytest.mark.parametrize(
    ("similarity_options", "gram_options", "error", "message"),
    [
        ({"method": "swap", "m": 1}, {"diagonal": "one"}, ValueError, r"S\(x, x\) = 1"),
        ({"right": EMBEDDING}, {"symmetric": True}, ValueError, "one embedding"),
        ({"method": "local"}, {"landmarks": 2}, ValueError, "requires a symmetric"),
        ({}, {"landmarks": 4}, ValueError, "at most 3"),
        ({}, {"landmarks": [1, 1]}, ValueError, "distinct"),
        ({}, {"landmarks": 1.5}, TypeError, "integer"),
        ({}, {"symmetric": "yes"}, TypeError, "symmetric"),
    ],
)
def test_estimate_gram_matrix_rejects_invalid_options(
    rng, similarity_options, gram_options, error, message
):
    similarity = gq.Similarity(EMBEDDING, **similarity_options)
    with pytest.raises(error, match=message):
        gq.estimate_gram_matrix(
            similarity, *make_random_inputs(rng, similarity)[:2], **gram_options
        )
