import cirq
import numpy as np
import pytest
from support.counting_sampler import CountingSampler
from support.nearby_pairs import (
    compute_coverage,
    compute_rms,
    compute_rms_error,
    generate_nearby_pairs,
)

import gqsim_cirq as gq
from gqsim_cirq.backends.jobs import QUANTUM_ENGINE_LIMITS
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler

SMALL_MODEL = gq.Similarity(gq.QAOAEmbedding(2, 1))


class DecayingSampler(cirq.Sampler):
    """Replaces a fraction of the shots by all ones. It grows with the number of points run."""

    def __init__(self, loss_per_point):
        self._simulator, self._loss_per_point = gq.BatchSimulator(seed=0), loss_per_point
        self._point_count = 0

    def run_sweep(self, program, params, repetitions=1):
        results = self._simulator.run_sweep(program, params, repetitions)
        for result in results:
            self._point_count += 1
            result.records["m"][: int(self._point_count * self._loss_per_point * repetitions)] = 1
        return results


@pytest.fixture(scope="module")
def compiled_model(willow):
    return gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 2)), willow)


def test_interleave_is_unbiased_under_drift_that_biases_rescale(rng):
    weights, xa, xb = generate_nearby_pairs(rng, SMALL_MODEL, 32)
    ideal_values = gq.estimate(SMALL_MODEL, weights, xa, xb).value
    results = {
        name: gq.estimate(
            SMALL_MODEL,
            weights,
            xa,
            xb,
            sampler=DecayingSampler(0.004),
            shots=2000,
            mitigation=name,
        )
        for name in ("rescale", "interleave")
    }
    assert np.mean(results["rescale"].value - ideal_values) < -0.08
    assert abs(np.mean(results["interleave"].value - ideal_values)) < 0.03


def test_interleave_fits_each_block_of_long_sweep(rng):
    weights, xa, xb = generate_nearby_pairs(rng, SMALL_MODEL, 100)
    sampler, ideal = DecayingSampler(5e-5), gq.estimate_matrix(SMALL_MODEL, weights, xa, xb).value
    result = gq.estimate_matrix(
        SMALL_MODEL, weights, xa, xb, sampler=sampler, shots=200, mitigation="interleave"
    )
    for rows in (slice(0, 25), slice(75, 100)):
        assert result.value[rows].mean() == pytest.approx(ideal[rows].mean(), rel=0.05)
    assert result.raw[75:].mean() < 0.6 * ideal[75:].mean()


def test_auto_covers_ideal_values_under_drift_between_jobs(compiled_model, willow, rng):
    noise = (gq.Noise.load("calibrated") + gq.Noise.load("drift")).model(willow)
    inputs, sampler = generate_nearby_pairs(rng, compiled_model), gq.BatchSimulator(noise, seed=0)
    result = gq.estimate(compiled_model, *inputs, sampler=sampler, shots=10_000, mitigation="auto")
    assert compute_rms_error(result.value, compiled_model, inputs) < 0.008
    assert compute_coverage(result, gq.estimate(compiled_model, *inputs).value) >= 0.9


def test_auto_keeps_shifts_and_weights_of_each_pair(rng):
    _, xa, xb = generate_nearby_pairs(rng, SMALL_MODEL, 5)
    weights, shifts = rng.uniform(0, 6, (5, 3)), rng.normal(size=(5, SMALL_MODEL.num_angles))
    expected = gq.estimate(SMALL_MODEL, weights, xa[0], xb, shifts=shifts).value
    result = gq.estimate(SMALL_MODEL, weights, xa[0], xb, shifts=shifts, mitigation="auto")
    np.testing.assert_allclose(result.value, expected, atol=1e-9)


@pytest.mark.parametrize("shots", [10, 1000, 3000, 10_000, 10**6])
@pytest.mark.parametrize("pair_count", [900, 90_000])
@pytest.mark.parametrize("limits", [None, QUANTUM_ENGINE_LIMITS])
def test_auto_limits_device_time_of_large_call(shots, pair_count, limits, compiled_model):
    mitigated, unmitigated = (
        gq.usage_of(compiled_model, pair_count, shots, name, limits=limits).device_seconds
        for name in ("auto", None)
    )
    assert mitigated <= 1.5 * unmitigated


@pytest.mark.parametrize("shots", [1000, 10_000])
def test_auto_keeps_error_of_full_twirl_on_large_matrix(shots, compiled_model, willow_noise, rng):
    weights, (xa, xb) = compiled_model.initial_weights(rng), rng.uniform(0, 3, (2, 56, 4))
    ideal = gq.estimate_matrix(compiled_model, weights, xa, xb).value
    options = {"sampler": gq.BatchSimulator(willow_noise, seed=0), "shots": shots}
    auto, twirled = (
        gq.estimate_matrix(compiled_model, weights, xa, xb, mitigation=name, **options)
        for name in ("auto", "twirl+rescale")
    )
    assert compute_rms(auto.value - ideal) < 1.2 * compute_rms(twirled.value - ideal)
    assert compute_coverage(auto, ideal) >= 0.92


@pytest.mark.parametrize("copy_count", [1, 3])
def test_auto_second_pass_matches_usage_of(copy_count, willow, rng):
    model = gq.compile_for(SMALL_MODEL, willow)
    model = gq.tile(model, copy_count) if copy_count > 1 else model
    weights, xa, xb = generate_nearby_pairs(rng, model, 50)
    expected_usage = gq.usage_of(model, 2500, 100, "auto")
    ideal = gq.estimate_matrix(model, weights, xa, xb).value
    for inner_sampler in (CountingSampler(), gq.BatchSimulator(seed=0)):
        sampler = UsageTrackingSampler(inner_sampler)
        result = gq.estimate_matrix(
            model, weights, xa, xb, sampler=sampler, shots=100, mitigation="auto"
        )
        assert sampler.usage.counts == pytest.approx(expected_usage.counts)
        assert result.total_shots == expected_usage.shots
        is_repeated = result.shots > result.shots.min()
        variances = ideal * (1 - ideal)
        assert variances[is_repeated].mean() > 1.5 * variances[~is_repeated].mean()
        assert compute_coverage(result, ideal) >= 0.92


@pytest.mark.parametrize(
    ("qubit_count", "options", "max_offset", "max_error"),
    [
        (22, {}, 0.3, 0.02),
        (14, {"max_bit_flips": 1}, 0.6, 0.015),
        (6, {"method": "local"}, 1, 0.004),
    ],
)
def test_auto_corrects_wide_circuits_and_scores(
    qubit_count, options, max_offset, max_error, willow, willow_noise, rng
):
    similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, 1, topology="line"), **options)
    model = gq.compile_for(similarity, willow)
    inputs = generate_nearby_pairs(rng, model, max_offset=max_offset)
    sampler = gq.BatchSimulator(willow_noise, seed=0)
    result = gq.estimate(model, *inputs, sampler=sampler, shots=10_000, mitigation="auto")
    raw_error = compute_rms_error(result.raw, model, inputs)
    assert compute_rms_error(result.value, model, inputs) < min(max_error, 0.4 * raw_error)
