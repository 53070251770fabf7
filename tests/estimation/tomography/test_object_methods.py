"""method="tomography" and method="projected", through the public functions."""

import dataclasses
import functools
import json

import cirq
import numpy as np
import pytest
from support.random_circuits import (
    compute_cirq_probabilities,
    compute_embedding_unitary,
    compute_reference_similarity,
    make_random_embedding,
    make_random_inputs,
)

import gqsim_cirq as gq
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.tomography.comparison import compare_measurements
from gqsim_cirq.estimation.tomography.measurements import PauliCorrection

METHODS = ["tomography", "projected"]


@functools.cache
def get_tied_model(method, m=2):
    return gq.Similarity(gq.QAOAEmbedding(3, 1), method=method, m=m)


class ScaledEmbedding(gq.QAOAEmbedding):
    def encode(self, weights, x):
        return 2 * x


def round_trip_measurements(measurements):
    return gq.ObjectMeasurements.from_dict(json.loads(json.dumps(measurements.to_dict())))


def compute_reference_value(similarity, weights, a, b):
    if similarity.method == "tomography":
        return compute_reference_similarity(similarity, weights, a, b)
    u, v = (
        compute_embedding_unitary(side, weights[weight_slice], x)[:, 0]
        for side, weight_slice, x in zip(
            similarity.sides, similarity.weight_slices, (a, b), strict=True
        )
    )
    differences = [
        cirq.density_matrix_from_state_vector(u, [k])
        - cirq.density_matrix_from_state_vector(v, [k])
        for k in range(similarity.m)
    ]
    return np.exp(-similarity.gamma * np.sum(np.abs(differences) ** 2))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("m", "is_tied"), [(1, True), (2, False), (3, True)])
def test_estimate_matrix_matches_cirq_states_with_and_without_shots(rng, method, m, is_tied):
    right = None if is_tied else make_random_embedding(rng, 3)
    options = {"gamma": 0.7} if method == "projected" else {}
    similarity = gq.Similarity(make_random_embedding(rng, 3), right, method, m, **options)
    weights, xa, xb = make_random_inputs(rng, similarity, 2)
    expected = [[compute_reference_value(similarity, weights, a, b) for b in xb] for a in xa]
    assert np.allclose(gq.estimate_matrix(similarity, weights, xa, xb), expected)
    sampled = {"sampler": gq.BatchSimulator(seed=0), "shots": 10**12}
    assert np.allclose(
        gq.estimate_matrix(similarity, weights, xa, xb, **sampled), expected, 0, 1e-5
    )
    assert np.allclose(gq.estimate(similarity, weights, xa[0], xb, **sampled), expected[0], 0, 1e-5)
    exact_distance = gq.distance(similarity, weights, xa, xb).squared
    assert np.allclose(
        gq.distance(similarity, weights, xa, xb, **sampled).squared, exact_distance, 0, 1e-5
    )
    if method == "projected":
        assert np.allclose(np.exp(-0.7 * exact_distance), np.diag(expected))


@pytest.mark.parametrize("method", METHODS)
def test_estimate_takes_weights_and_shifts_per_pair(rng, method):
    similarity = get_tied_model(method)
    _, xa, xb = make_random_inputs(rng, similarity)
    arrays = rng.normal(size=(3, similarity.num_weights)), xa, xb[0]
    shifts = rng.normal(size=(3, similarity.num_angles))
    exact = gq.estimate(similarity, *arrays, shifts=shifts)
    assert np.allclose(
        gq.estimate(similarity, *arrays, shifts=shifts, shots=10**12), exact, 0, 1e-4
    )


@pytest.mark.parametrize("method", METHODS)
def test_measure_objects_matches_cirq_under_noise(rng, willow, willow_noise, method):
    model = gq.compile_for(get_tied_model(method), willow)
    weights, xa, xb = make_random_inputs(rng, model, 1)
    sampler = gq.BatchSimulator(willow_noise)
    left, right = (gq.measure_objects(model, weights, x, sampler=sampler) for x in (xa, xb))
    circuit, sweep = gq.build_object_sweep(model, weights, xa)
    x_parities = [
        compute_cirq_probabilities(cirq.resolve_parameters(circuit, sweep[point]), willow_noise)
        @ [1, 1, -1, -1]
        for point in range(len(sweep) // 3)
    ]
    assert left.expectations[0, left.labels.index("XI")] == pytest.approx(np.mean(x_parities))
    values, _ = gq.gradient(model, weights, xa, xb, sampler=sampler)
    assert np.allclose(gq.estimate(model, weights, xa, xb, sampler=sampler), values)
    assert np.allclose(gq.estimate_matrix(model, weights, left, right), values)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shots", [30, 1000])
def test_compare_measurements_is_unbiased_and_interval_covers(rng, method, shots):
    similarity, repeat_count = get_tied_model(method), 3000
    weights, xa, xb = make_random_inputs(rng, similarity, 1)
    sampler = gq.BatchSimulator(seed=1)
    left, right = (
        gq.measure_objects(
            similarity, weights, x.repeat(repeat_count, 0), sampler=sampler, shots=shots
        )
        for x in (xa, xb)
    )
    for partner, x in [(right, xb), (left, xa)]:
        result = compare_measurements(left, partner, is_matrix=False)
        exact = gq.estimate(similarity, weights, xa, x).value[0]
        std = result.value.std()
        assert result.value.mean() == pytest.approx(exact, abs=4 * std / repeat_count**0.5 + 1e-12)
        assert result.variance.mean() == pytest.approx(std**2, rel=0.15)
        low, high = result.interval()
        assert np.mean((low - 1e-12 <= exact) & (exact <= high + 1e-12)) > 0.92


@pytest.mark.parametrize("method", METHODS)
def test_compare_measurements_propagates_correction_to_variance(rng, method):
    similarity, sampler = get_tied_model(method), gq.BatchSimulator(seed=2)
    weights, xa, xb = make_random_inputs(rng, similarity, 1)
    x = np.vstack([xa, xb]).repeat(2000, 0)
    measured = gq.measure_objects(similarity, weights, x, sampler=sampler, shots=500)
    size = len(measured.labels)
    matrix = 1.3 * np.eye(size) + rng.normal(0, 0.1, (size, size))
    corrected = measured.with_correction(
        PauliCorrection(matrix, np.full(size, 0.1), np.zeros(size))
    )
    result = compare_measurements(corrected[:2000], corrected[2000:], is_matrix=False)
    assert result.variance.mean() == pytest.approx(result.value.var(), rel=0.15)
    matrix_result = compare_measurements(corrected[:3], corrected[2000:2003], is_matrix=True)
    assert np.allclose(np.diag(matrix_result.stderr), result.stderr[:3])


@pytest.mark.parametrize("method", METHODS)
def test_to_dict_preserves_correction_and_fit_warning(rng, willow, willow_noise, method):
    similarity = gq.Similarity(gq.QAOAEmbedding(2, 1), gq.QAOAEmbedding(2, 2, 1), method)
    model, sampler = gq.compile_for(similarity, willow), gq.BatchSimulator(willow_noise, seed=7)
    weights, xa, xb = make_random_inputs(rng, model, 16)
    options = {"sampler": sampler, "shots": 10**6, "mitigation": "rescale"}
    references = gq.measure_objects(model, weights, xb, side=1, **options)
    restored = round_trip_measurements(dataclasses.replace(references, fit_warning="evidence"))
    result = gq.estimate_matrix(model, weights, xa, restored[:], **options)
    ideal = gq.estimate_matrix(similarity, weights, xa, xb).value
    assert np.array_equal(restored.expectations, references.expectations)
    assert np.linalg.norm(result.value - ideal) < np.linalg.norm(result.raw - ideal)
    assert result.fit_warning == "evidence"
    assert result.total_shots == gq.usage_of(model, (16, 0), 10**6, "rescale").shots


def test_combine_equals_pooled_shots(rng):
    similarity = get_tied_model("tomography")
    weights, x, _ = make_random_inputs(rng, similarity)
    parts = [gq.measure_objects(similarity, weights, x, shots=50) for _ in range(2)]
    combined = gq.ObjectMeasurements.combine(parts, [0.5, 0.5])
    assert np.allclose(combined.effective_shots, 100)
    assert combined.total_shots == 3 * 9 * 100
    assert np.allclose(2 * combined.expectations, parts[0].expectations + parts[1].expectations)


def test_estimate_gram_matrix_interval_covers_with_random_bases(rng):
    similarity = gq.Similarity(gq.QAOAEmbedding(5, 2), method="tomography", m=4, bases=40)
    weights, x, _ = make_random_inputs(rng, similarity, 20)
    sampler = gq.BatchSimulator(seed=3)
    result = gq.estimate_gram_matrix(similarity, weights, x, sampler=sampler, shots=10_000)
    exact = gq.estimate_gram_matrix(similarity, weights, x).value
    low, high = result.interval()
    assert result.total_shots == 20 * 40 * 10_000
    assert np.mean((low <= exact) & (exact <= high)) > 0.9
    assert abs(np.mean(result.value - exact)) < 0.01


@pytest.mark.parametrize(("method", "m"), [("tomography", 2), ("projected", 40)])
def test_estimate_matrix_and_gradient_accept_wide_model(rng, method, m):
    similarity = gq.Similarity(gq.QAOAEmbedding(40, 1), method=method, m=m)
    weights, (xa, xb) = similarity.initial_weights(rng), rng.uniform(0, 0.3, (2, 2, 40))
    exact = gq.estimate_matrix(similarity, weights, xa, xb).value
    sampler = gq.BatchSimulator(seed=4)
    result = gq.estimate_matrix(similarity, weights, xa, xb, sampler=sampler, shots=300)
    assert (np.abs(result.value - exact) < 4 * result.stderr).all()
    values, gradients = gq.gradient(similarity, weights, xa, xb)
    step = 1e-7 * rng.normal(size=xb.shape)
    differences = gq.estimate(similarity, weights, xa, xb + step).value - values
    assert np.allclose(values, np.diag(exact))
    assert np.allclose(differences, np.vecdot(gradients.xb, step), 0, 1e-11)


@pytest.mark.parametrize("method", METHODS)
def test_usage_of_matches_tiled_model_on_any_sampler(rng, willow, method):
    similarity = get_tied_model(method, 1)
    model = gq.tile(gq.compile_for(similarity, willow), 2)
    weights, xa, xb = make_random_inputs(rng, similarity, 2)
    exact = gq.estimate_matrix(similarity, weights, xa, xb[:1]).value
    expected_usage = gq.usage_of(model, (2, 1), 2000)
    assert expected_usage.circuits == 5
    assert expected_usage.jobs == 1
    for sampler in (gq.BatchSimulator(seed=5), cirq.Simulator(seed=5)):
        result = gq.estimate_matrix(model, weights, xa, xb[:1], sampler=sampler, shots=2000)
        assert (np.abs(result.value - exact) < 4 * result.stderr).all()
        assert result.total_shots == expected_usage.shots
    dry_run = gq.DryRun()
    gq.estimate_matrix(model, weights, xa, xb[:1], sampler=dry_run, shots=2000)
    assert dry_run.usage == expected_usage


@pytest.mark.parametrize("method", METHODS)
def test_estimate_matrix_reuses_and_validates_stored_measurements(rng, method):
    similarity = gq.Similarity(gq.QAOAEmbedding(2, 1), gq.QAOAEmbedding(2, 1, 1), method)
    weights, xa, xb = make_random_inputs(rng, similarity)
    references = gq.measure_objects(similarity, weights, xb, side=1, shots=10**12)
    restored = round_trip_measurements(references)
    assert np.array_equal(restored.variances, references.variances)
    result = gq.estimate_matrix(similarity, weights, xa[:1], restored, shots=10**12)
    assert result.total_shots == references.total_shots // 3
    assert np.allclose(result, gq.estimate_matrix(similarity, weights, xa[:1], xb), 0, 1e-4)
    with pytest.raises(ValueError, match="other weights"):
        gq.estimate_matrix(similarity, weights + 0.1, xa, restored, shots=2)
    with pytest.raises(ValueError, match="must have side=0"):
        gq.estimate_matrix(similarity, weights, restored, xb, shots=2)
    for field, value, message in [
        ("moments", [0.5], "must have shape"),
        ("bases", [[1, 1], [1, 1]], "distinct"),
        ("version", 2, "version"),
    ]:
        with pytest.raises(ValueError, match=message):
            gq.ObjectMeasurements.from_dict(references.to_dict() | {field: value})


@pytest.mark.parametrize("is_restored", [False, True])
def test_estimate_matrix_rejects_measurements_of_another_embedding(rng, is_restored):
    similarity = get_tied_model("projected")
    weights, x, _ = make_random_inputs(rng, similarity)
    measured = gq.measure_objects(similarity, weights, x)
    measured = round_trip_measurements(measured) if is_restored else measured
    rebuilt = gq.Similarity(gq.QAOAEmbedding(3, 1), method="projected", m=2, gamma=3)
    expected = gq.estimate_matrix(rebuilt, weights, x, x)
    assert np.allclose(gq.estimate_matrix(rebuilt, weights, x, measured), expected)
    for embedding in (gq.QAOAEmbedding(3, 1, local_field="X"), ScaledEmbedding(3, 1)):
        model = gq.Similarity(embedding, method="projected", m=2)
        with pytest.raises(ValueError, match="xb was measured with another embedding"):
            gq.estimate_matrix(model, weights, x, measured)


@pytest.mark.parametrize("method", METHODS)
def test_convert_object_counts_matches_exact_matrix(rng, method):
    similarity = get_tied_model(method)
    weights, x, _ = make_random_inputs(rng, similarity, 2)
    results = cirq.Simulator(seed=6).run_sweep(*gq.build_object_sweep(similarity, weights, x), 2000)
    measured = gq.convert_object_counts(similarity, weights, gq.Counts(results))
    result = gq.estimate_matrix(similarity, weights, measured, measured)
    errors = result.value - gq.estimate_matrix(similarity, weights, x, x).value
    assert (np.abs(errors) <= 4 * result.stderr + 1e-12).all()
    with pytest.raises(ValueError, match="for each object"):
        gq.convert_object_counts(similarity, weights, gq.Counts(results[1:]))


@pytest.mark.parametrize("method", METHODS)
def test_recording_sampler_replays_object_measurements(rng, tmp_path, method):
    similarity = get_tied_model(method)
    arrays = make_random_inputs(rng, similarity, 2)
    first, second = (
        gq.estimate_matrix(
            similarity,
            *arrays,
            shots=20,
            sampler=gq.RecordingSampler(gq.BatchSimulator(), tmp_path),
        )
        for _ in range(2)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("method", METHODS)
def test_executor_shift_rule_gradients_match_reverse_mode(rng, method):
    left = gq.HybridEmbedding(gq.QAOAEmbedding(2, 1), 3)
    for right in (None, gq.QAOAEmbedding(2, 1, 1)):
        similarity = gq.Similarity(left, right, method)
        weights, xa, xb = make_random_inputs(rng, similarity)
        cotangent, executor = (
            rng.normal(size=(3, 3)),
            Executor(similarity, gq.BatchSimulator(), 10**12),
        )
        columns = None if right is None else xb
        _, gradient = executor.estimate_matrix_gradients(
            weights, xa, columns, lambda _, c=cotangent: c
        )
        expected = executor.backpropagate_matrix(
            weights, xa, xa if columns is None else xb, cotangent
        )
        assert np.allclose(gradient, expected.weights, 0, 1e-4)
        feature_gradients = executor.estimate_feature_gradients(weights, xa, xb, 1)
        assert np.allclose(
            feature_gradients, gq.gradient(similarity, weights, xa, xb)[1].xb, 0, 1e-4
        )
    dry_executor = dataclasses.replace(executor, sampler=gq.DryRun(), shots=2)
    dry_executor.estimate_matrix_gradients(weights, xa, xb, np.asarray)
    dry_executor.estimate_feature_gradients(weights, xa, xb, 1)
    usage = dry_executor.estimate_matrix_gradient_usage(3, 3)
    usage += dry_executor.estimate_feature_gradient_usage(3, 1)
    assert dry_executor.sampler.usage.counts == pytest.approx(usage.counts)


@pytest.mark.parametrize("method", METHODS)
def test_estimate_accepts_zero_rows(method):
    similarity, x = get_tied_model(method), np.ones((2, 3))
    for shots in (None, 5):
        weights = np.ones(similarity.num_weights)
        assert gq.estimate(similarity, weights, x[:0], x[0], shots=shots).stderr.shape == (0,)
        assert gq.estimate_matrix(similarity, weights, x[:0], x, shots=shots).stderr.shape == (0, 2)


def test_object_methods_reject_invalid_use():
    embedding, similarity = gq.QAOAEmbedding(11, 0), get_tied_model("tomography")
    arrays = np.ones(similarity.num_weights), np.ones(3), np.ones(3)
    for call, message in [
        (lambda: gq.Similarity(embedding, gamma=2), "requires method='projected'"),
        (lambda: gq.Similarity(embedding, method="projected", gamma=0), "positive"),
        (lambda: gq.Similarity(embedding, method="swap", bases=5), "requires method='tomography'"),
        (lambda: gq.usage_of(gq.Similarity(embedding, method="tomography"), 1, 9), "at most 10"),
        (lambda: gq.estimate(similarity, *arrays, shots=1), "at least 2"),
        (lambda: similarity.bind(*arrays), "measures each object alone"),
        (lambda: gq.measure_objects(get_tied_model("swap"), *arrays[:2]), "requires a method"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
