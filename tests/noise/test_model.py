import cirq
import cirq_google
import numpy as np
import pytest
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.simulator.plan import get_cached_plan


def test_device_noise_is_applied_once_to_symbolic_circuit_in_cirq(willow, willow_noise, rng):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1, 1), method="swap", m=1), willow)
    circuit, resolver = model.circuit[:-1], model.sweep(*make_random_inputs(rng, model, 1))[0]
    noisy_simulator = cirq.DensityMatrixSimulator(noise=willow_noise, dtype=np.complex128)
    actual = noisy_simulator.simulate(circuit, resolver)
    noisy_circuit = cirq.resolve_parameters(circuit, resolver).with_noise(willow_noise)
    expected = cirq.DensityMatrixSimulator(dtype=np.complex128).simulate(noisy_circuit)
    np.testing.assert_allclose(
        actual.final_density_matrix, expected.final_density_matrix, atol=1e-10
    )


@pytest.mark.parametrize(
    ("qubit_count", "method", "fuse", "cut_name"),
    [
        (4, "overlap", "halves", "cut_in_time"),
        (5, "overlap", "halves", "cut_in_time"),
        (3, "overlap", "none", "cut_in_time"),
        (4, "overlap", "all", "cut_in_time"),
        (2, "swap", "all", "cut_in_space"),
        (3, "swap", "all", "cut_in_space"),
        (3, "bell", "halves", "cut_in_space"),
    ],
)
def test_device_noise_gives_equal_values_for_cut_and_uncut_circuits(
    qubit_count, method, fuse, cut_name, willow, willow_noise, rng
):
    embeddings = gq.QAOAEmbedding(qubit_count, 2), gq.QAOAEmbedding(qubit_count, 2, 2)
    similarity = gq.Similarity(*embeddings, method, 2)
    model = gq.compile_for(similarity, willow, fuse=fuse)
    weights, xa, xb = make_random_inputs(rng, model, 9)
    plan = get_cached_plan(model.template, willow_noise).get_expectation_plan(
        similarity.scorer.observable
    )
    assert getattr(plan, cut_name) is not None
    pairs = np.repeat(xa[:2], 9, axis=0), np.tile(xb, (2, 1))
    expected = (
        plan.select_program(len(pairs[0])).run(similarity.build_inputs(weights, *pairs)).ravel()
    )
    sampler = gq.BatchSimulator(willow_noise)
    matrix = gq.estimate_matrix(model, weights, xa[:2], xb, sampler=sampler)
    np.testing.assert_allclose(matrix.value.ravel(), expected, atol=1e-12)
    paired = gq.estimate(model, weights, *pairs, sampler=sampler)
    np.testing.assert_allclose(paired.value, expected, atol=1e-12)


@pytest.mark.parametrize("sampler_class", [gq.BatchSimulator, cirq.DensityMatrixSimulator])
def test_estimate_rejects_gate_that_noise_model_does_not_cover(sampler_class, willow, willow_noise):
    similarity, weber = gq.Similarity(gq.QAOAEmbedding(4, 2)), gq.Device.load("weber")
    cz_model = gq.compile_for(similarity, willow, qubits=cirq.GridQubit.rect(2, 2, 4, 4))
    inputs = np.zeros(16), np.zeros(4), np.zeros(4)
    for model, noise_model in [
        (similarity, willow_noise),
        (similarity, gq.Noise.load("depolarizing").model(gq.Device.load("line"))),
        (similarity, cirq_google.NoiseModelFromGoogleNoiseProperties(willow.calibration)),
        (cz_model, gq.Noise.load("calibrated").model(weber)),
        (cz_model, cirq_google.NoiseModelFromGoogleNoiseProperties(weber.calibration)),
    ]:
        with pytest.raises(ValueError, match="compile_for"):
            gq.estimate(model, *inputs, sampler=sampler_class(noise=noise_model), shots=1)


def test_device_noise_rejects_non_native_gate(willow_noise):
    with pytest.raises(ValueError, match="does not cover H"):
        cirq.Circuit(cirq.H(cirq.GridQubit(4, 4))).with_noise(willow_noise)
