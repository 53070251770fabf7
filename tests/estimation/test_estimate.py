import cirq
import numpy as np
import pandas as pd
import pytest
import sympy
from support.counting_sampler import CountingSampler
from support.random_circuits import (
    compute_reference_similarity,
    make_random_inputs,
    make_random_similarity,
)

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler

TWO_SPACE_MODEL = gq.Similarity(gq.QAOAEmbedding(4, 2, 4), gq.QAOAEmbedding(4, 2, 2), m=2)
VALID_ARGUMENTS = {
    "model": TWO_SPACE_MODEL,
    "weights": np.zeros(32),
    "xa": np.zeros((3, 4)),
    "xb": np.zeros((3, 2)),
}


def compute_finite_differences(function, point):
    steps = 1e-6 * np.eye(point.shape[-1])
    return np.transpose(
        [(function(point + step) - function(point - step)) / 2e-6 for step in steps]
    )


@pytest.mark.parametrize("seed", range(25))
def test_estimate_and_estimate_matrix_match_cirq_unitaries(seed):
    rng = np.random.default_rng(seed)
    model = make_random_similarity(rng)
    weights, xa, xb = make_random_inputs(rng, model, 9)
    matrix = gq.estimate_matrix(model, weights, xa[:2], xb).value
    expected = [
        [compute_reference_similarity(model, weights, left, right) for right in xb[:2]]
        for left in xa[:2]
    ]
    np.testing.assert_allclose(matrix[:, :2], expected, atol=1e-11)
    np.testing.assert_allclose(gq.estimate(model, weights, xa[1], xb).value, matrix[1], atol=1e-11)
    circuit_values = gq.BatchSimulator().compute_expectations(
        model.template, model.build_inputs(weights, xa[0], xb), model.scorer.observable
    )
    np.testing.assert_allclose(circuit_values, matrix[0], atol=1e-11)


def test_estimate_accepts_weights_per_pair(rng):
    model = gq.Similarity(gq.HybridEmbedding(gq.QAOAEmbedding(3, 1), 5), gq.QAOAEmbedding(3, 2, 2))
    _, xa, xb = make_random_inputs(rng, model, 19)
    weights = np.array([model.initial_weights(rng) for _ in xa])
    expected = [gq.estimate(model, *row).value[0] for row in zip(weights, xa, xb, strict=True)]
    np.testing.assert_allclose(gq.estimate(model, weights, xa, xb).value, expected, atol=1e-13)


def test_estimate_accepts_lists_data_frames_and_read_only_arrays(rng):
    weights, xa, xb = make_random_inputs(rng, TWO_SPACE_MODEL, 5)
    expected = gq.estimate(TWO_SPACE_MODEL, weights, xa, xb).value
    read_only_xb = np.asfortranarray(xb)
    read_only_xb.flags.writeable = False
    result = gq.estimate(TWO_SPACE_MODEL, list(weights), pd.DataFrame(xa), read_only_xb)
    np.testing.assert_array_equal(result.value, expected)


@pytest.mark.parametrize("options", [{}, {"shots": 10}, {"shots": 10, "mitigation": "auto"}])
def test_estimate_and_estimate_matrix_accept_zero_rows(options, rng):
    weights, xa, xb = make_random_inputs(rng, TWO_SPACE_MODEL, 5)
    assert gq.estimate(TWO_SPACE_MODEL, weights, xa[:0], xb[:0], **options).stderr.shape == (0,)
    low, _ = gq.estimate_matrix(TWO_SPACE_MODEL, weights, xa[:0], xb, **options).interval()
    assert low.shape == (0, 5)


@pytest.mark.parametrize("method", ["overlap", "swap", "bell"])
def test_estimate_is_unbiased_and_its_stderr_matches_observed_error(method, rng):
    model, pair_count = gq.Similarity(gq.QAOAEmbedding(3, 1), method=method, m=2), 20_000
    inputs = make_random_inputs(rng, model, pair_count)
    result = gq.estimate(model, *inputs, sampler=gq.BatchSimulator(seed=3), shots=200)
    errors = result.value - gq.estimate(model, *inputs).value
    assert abs(errors.mean()) < 4 * result.stderr.mean() / np.sqrt(pair_count)
    assert errors.std() == pytest.approx(np.sqrt(np.mean(result.stderr**2)), rel=0.03)
    assert result.total_shots == gq.usage_of(model, pair_count, 200).shots == 200 * pair_count
    assert (result.value.min() < 0) == (method != "overlap")


@pytest.mark.parametrize("shots", [None, 20_000])
def test_estimate_applies_confusion_map_of_noise_model(shots):
    class ConfusionNoise(cirq.NoiseModel):
        def noisy_operation(self, operation):
            if not cirq.is_measurement(operation):
                return operation
            matrix = np.array([[0.8, 0.2], [0.2, 0.8]])
            confusion_map = {(index,): matrix for index in range(len(operation.qubits))}
            return cirq.measure(*operation.qubits, key="m", confusion_map=confusion_map)

    model, x = gq.Similarity(gq.QAOAEmbedding(2, 1)), [0.3, 0.7]
    sampler = gq.BatchSimulator(ConfusionNoise(), seed=1)
    for function in (gq.estimate, gq.estimate_matrix):
        result = function(model, model.initial_weights(0), x, x, sampler=sampler, shots=shots)
        assert result.value.item() == pytest.approx(0.8**2, abs=0.015 if shots else 1e-12)


@pytest.mark.parametrize("mitigation", [None, "rescale"])
def test_estimate_matrix_rejects_run_over_max_shots_before_first_shot(mitigation):
    counter = CountingSampler()
    max_shots = gq.usage_of(TWO_SPACE_MODEL, 9, 100, mitigation).shots - 1
    sampler = UsageTrackingSampler(counter, max_shots=max_shots)
    with pytest.raises(ValueError, match="max_shots"):
        gq.estimate_matrix(**VALID_ARGUMENTS, sampler=sampler, shots=100, mitigation=mitigation)
    assert counter.shots == 0


@pytest.mark.parametrize("seed", range(10))
def test_gradient_and_parameter_shift_rule_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    model = make_random_similarity(rng, 3)
    if seed % 3 == 0:
        right = model.right and gq.HybridEmbedding(model.right, 4, bias=False)
        model = gq.Similarity(gq.HybridEmbedding(model.left, 3), right, model.method, model.m)
    weights, xa, xb = make_random_inputs(rng, model)

    def compute_values(weights=weights, xa=xa, xb=xb, shifts=None):
        return gq.estimate(model, weights, xa, xb, shifts=shifts).value

    expected_gradients = [
        compute_finite_differences(lambda point: compute_values(weights=point), weights),
        compute_finite_differences(lambda point: compute_values(xa=point), xa),
        compute_finite_differences(lambda point: compute_values(xb=point), xb),
    ]
    angle_gradients = [
        (compute_values(shifts=shift) - compute_values(shifts=-shift)) / 2
        for shift in np.eye(model.num_angles) * np.pi / 2
    ]
    shift_gradients = model.slopes_from_angles(weights, xa, xb, np.transpose(angle_gradients))
    for gradients in (gq.gradient(model, weights, xa, xb)[1], shift_gradients):
        for actual, expected in zip(gradients, expected_gradients, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("fuse", ["none", "all"])
@pytest.mark.parametrize(("method", "qubit_count"), [("overlap", 4), ("bell", 2)])
def test_gradient_matches_finite_differences_under_noise(
    fuse, method, qubit_count, willow, willow_noise, rng
):
    similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2), method=method)
    model, sampler = gq.compile_for(similarity, willow, fuse=fuse), gq.BatchSimulator(willow_noise)
    weights, xa, xb = make_random_inputs(rng, model)
    expected = compute_finite_differences(
        lambda point: gq.estimate(model, point, xa, xb, sampler=sampler).value, weights
    )
    _, gradients = gq.gradient(model, weights, xa, xb, sampler=sampler)
    np.testing.assert_allclose(gradients.weights, expected, atol=1e-6)
    # At xa == xb the fused gates are identities, where Euler angles are singular.
    _, diagonal_gradients = gq.gradient(model, weights, xa, xa, sampler=sampler)
    assert np.abs(diagonal_gradients.weights).max() < 1


def test_gradient_rejects_tiled_model(willow, rng):
    model = gq.tile(gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1)), willow), 2)
    with pytest.raises(ValueError, match=r"tiled model.*model.copies\[0\]"):
        gq.gradient(model, *make_random_inputs(rng, model))


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"model": gq.QAOAEmbedding(1, 1)}, TypeError, "model must be a Similarity"),
        ({"weights": np.zeros(5)}, ValueError, r"weights has shape \(5,\).*32 weights"),
        ({"xa": np.zeros((3, 2))}, ValueError, r"xa has shape \(3, 2\).*4 features"),
        ({"xb": np.zeros((2, 2))}, ValueError, "xa 3, xb 2.*estimate_matrix"),
        ({"xb": np.full((3, 2), np.nan)}, ValueError, r"xb\[0, 0\]"),
        ({"xa": np.full((3, 4), 1j)}, TypeError, "complex"),
        ({"xa": [["a"] * 4]}, TypeError, "real numbers"),
        ({"shots": 0}, ValueError, "shots must be at least 1"),
        ({"shots": 2.5}, TypeError, "shots must be an integer"),
        ({"sampler": cirq.Simulator()}, ValueError, "only samples"),
        ({"sampler": "qsim", "shots": 1}, TypeError, "make_sampler"),
    ],
)
def test_estimate_rejects_invalid_arguments(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        gq.estimate(**VALID_ARGUMENTS | arguments)


def test_estimate_names_row_outside_domain_of_angle_expression():
    embedding = gq.Embedding(lambda q, x, w: cirq.rx(sympy.log(x[0]))(q[0]), qubits=1, features=1)
    with pytest.raises(ValueError, match="row 1"):
        gq.estimate(gq.Similarity(embedding), [], [1, -1], [1])


def test_estimate_matrix_rejects_matrix_larger_than_memory():
    xa, xb = np.zeros((10**6, 4)), np.zeros((10**6, 2))
    with pytest.raises(MemoryError, match="GiB"):
        gq.estimate_matrix(TWO_SPACE_MODEL, np.zeros(32), xa, xb)


def test_usage_of_rejects_embedding_in_place_of_model():
    with pytest.raises(TypeError, match="model must be a Similarity"):
        gq.usage_of(gq.QAOAEmbedding(1, 1), 1, 100)


@pytest.mark.parametrize(("qubit_count", "m"), [(3, 3), (4, 2)])
def test_estimate_matrix_of_many_rows_matches_pairs(qubit_count, m, rng):
    model = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2), m=m)
    weights, (xa, xb) = model.initial_weights(0), rng.normal(size=(2, 300, qubit_count))
    matrix = gq.estimate_matrix(model, weights, xa, xb).value
    expected = gq.estimate(model, weights, xa[:-1], xb[1:]).value
    np.testing.assert_allclose(matrix.diagonal(1), expected, atol=1e-12)
