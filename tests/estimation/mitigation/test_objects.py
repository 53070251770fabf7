import numpy as np
import pytest
from support.counting_sampler import CountingSampler
from support.nearby_pairs import compute_coverage, compute_rms, generate_nearby_pairs

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler

EMBEDDING = gq.QAOAEmbedding(3, 1)
METHODS = ["tomography", "projected"]


@pytest.mark.parametrize("method", METHODS)
def test_readout_correction_of_objects_is_exact(method, willow, rng):
    model = gq.compile_for(gq.Similarity(EMBEDDING, method=method, m=2), willow)
    noise = gq.Noise(calibration={}).only("calibration.readout").scaled(9).model(willow)
    inputs, sampler = generate_nearby_pairs(rng, model, 4), gq.BatchSimulator(noise)
    result = gq.estimate_matrix(model, *inputs, sampler=sampler, mitigation="readout")
    np.testing.assert_allclose(result.value, gq.estimate_matrix(model, *inputs).value, atol=1e-10)
    assert np.abs(result.value - result.raw).max() > 0.03


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("mitigation", ["auto", "zne"])
def test_object_mitigation_reduces_error_and_covers(method, mitigation, willow, willow_noise, rng):
    model = gq.compile_for(gq.Similarity(EMBEDDING, method=method, m=2), willow)
    inputs, sampler = generate_nearby_pairs(rng, model, 20), gq.BatchSimulator(willow_noise, seed=0)
    ideal = gq.estimate_matrix(model, *inputs).value
    unmitigated = gq.estimate_matrix(model, *inputs, sampler=sampler).value
    result = gq.estimate_matrix(model, *inputs, sampler=sampler, shots=10**6, mitigation=mitigation)
    assert compute_rms(result.value - ideal) < 0.7 * compute_rms(unmitigated - ideal)
    assert compute_coverage(result, ideal) >= 0.93


@pytest.mark.parametrize("mitigation", ["auto", "readout", "zne"])
@pytest.mark.parametrize("copy_count", [1, 2])
def test_object_mitigation_matches_usage_of(mitigation, copy_count, willow, rng):
    similarity = gq.Similarity(EMBEDDING, gq.QAOAEmbedding(3, 1, 2), method="tomography", m=1)
    model = gq.compile_for(similarity, willow)
    model = gq.tile(model, copy_count) if copy_count > 1 else model
    weights, xa, xb = generate_nearby_pairs(rng, model, 3)
    options = {"shots": 2000, "mitigation": mitigation}
    ideal = gq.estimate_matrix(model, weights, xa, xb[:1, :2]).value
    for inner_sampler in (gq.DryRun(), CountingSampler()):
        sampler = UsageTrackingSampler(inner_sampler)
        result = gq.estimate_matrix(model, weights, xa, xb[:1, :2], sampler=sampler, **options)
        expected_usage = gq.usage_of(model, (3, 1), **options)
        assert sampler.usage.counts == pytest.approx(expected_usage.counts)
        assert result.total_shots == expected_usage.shots
    np.testing.assert_allclose(result.value, ideal, atol=0.1)


def test_auto_limits_device_time_of_many_objects(willow):
    model = gq.compile_for(gq.Similarity(EMBEDDING, method="tomography", m=2), willow)
    mitigated, unmitigated = (gq.usage_of(model, (200, 200), 1000, name) for name in ("auto", None))
    assert mitigated.device_seconds <= 1.5 * unmitigated.device_seconds


def test_object_mitigation_rejects_mirror_circuits_and_large_readout_matrix():
    for m, mitigation, message in [(2, "mirror", "two sides"), (6, "readout", "Pauli strings")]:
        model = gq.Similarity(gq.QAOAEmbedding(6, 1), method="tomography", m=m)
        with pytest.raises(ValueError, match=message):
            gq.usage_of(model, 2, 100, mitigation)
