import collections

import numpy as np
import pytest

import gqsim_cirq as gq

NOISE = gq.Noise.load("calibrated")


@pytest.fixture(scope="module")
def arguments(model, features):
    return model, model.initial_weights(1), features, features + 0.3


def sample_bits(arguments, noise_model):
    model, *inputs = arguments
    sampler = gq.BatchSimulator(noise_model, seed=1)
    results = sampler.run_sweep(model.circuit, model.sweep(*inputs), 20_000)
    return np.array([result.measurements["m"] for result in results])


def test_validate_counts_passes_matching_shots_and_fails_others(arguments, willow, willow_noise):
    bits = sample_bits(arguments, willow_noise)
    result = gq.validate_counts(*arguments, bits, noise=NOISE)
    assert (result.verdict, result.total_shots) == ("pass", 120_000)
    np.testing.assert_allclose(result.measured.value, 1 - bits.any(axis=2).mean(axis=1))
    assert "Pass: the sampler agrees" in result._repr_html_()
    assert "FAIL  Bit order" in str(gq.validate_counts(*arguments, bits[..., ::-1], noise=NOISE))
    doubled_bits = sample_bits(arguments, NOISE.scaled(2).model(willow))
    assert gq.validate_counts(*arguments, doubled_bits, noise=NOISE).verdict == "fail"


def test_validate_counts_with_scores_only_needs_only_all_zero_counts(arguments, willow_noise):
    model, weights, xa, xb = arguments
    pairs = model, weights, xa[:3].repeat(2, axis=0), np.tile(xb[:2], (3, 1))
    outcomes = np.where(sample_bits(pairs, willow_noise).any(axis=2), "111", "000")
    counts = [
        [collections.Counter(row.tolist()) for row in rows] for rows in outcomes.reshape(3, 2, -1)
    ]
    matrix_arguments = model, weights, xa[:3], xb[:2], counts
    assert gq.validate_counts(*matrix_arguments, noise=NOISE, scores_only=True).verdict == "pass"
    assert gq.validate_counts(*matrix_arguments, noise=NOISE).verdict == "fail"


@pytest.mark.parametrize(
    ("counts", "message"),
    [([{"00": 5}] * 6, "2 bits per shot"), ([{"000": 5}] * 5, r"shape \(5,\)")],
)
def test_validate_counts_rejects_wrong_shape(arguments, counts, message):
    with pytest.raises(ValueError, match=message):
        gq.validate_counts(*arguments, counts, noise=NOISE)
