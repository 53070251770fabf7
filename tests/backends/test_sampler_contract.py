"""The contract of a sampler, tested on each implementation."""

import cirq
import numpy as np
import pytest
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq

NOISE = gq.Noise.load("calibrated").scaled(8)
SAMPLER_NAMES = ["batch", "qsim", "density-matrix", "qvm", "rehearsal"]


@pytest.fixture(params=[*SAMPLER_NAMES, "cirq.Simulator", "recording"])
def create_sampler(request, willow, tmp_path_factory):
    def create(noise=None, seed=0):
        if request.param == "cirq.Simulator":
            return cirq.Simulator(noise=noise and noise.model(willow), seed=seed)
        if request.param == "recording":
            simulator = gq.make_sampler(noise=noise, device=willow, seed=seed)
            return gq.RecordingSampler(simulator, tmp_path_factory.mktemp("recording"))
        return gq.make_sampler(request.param, noise=noise, device=willow, seed=seed)

    if request.param in ("qsim", "qvm"):
        pytest.importorskip("qsimcirq")
    create.simulates_each_shot = request.param in ("qsim", "qvm", "cirq.Simulator")
    return create


def compile_two_qubit_model(willow, method, m=None):
    return gq.compile_for(
        gq.Similarity(gq.QAOAEmbedding(2, 1), gq.QAOAEmbedding(2, 1, 1), method, m), willow
    )


@pytest.mark.parametrize(
    ("method", "m"), [("overlap", 2), ("overlap", 1), ("swap", 1), ("bell", 2)]
)
def test_sampler_without_noise_matches_exact_values(create_sampler, method, m, willow, rng):
    model = compile_two_qubit_model(willow, method, m)
    weights, xa, xb = make_random_inputs(rng, model)
    result = gq.estimate_matrix(model, weights, xa, xb[:2], sampler=create_sampler(), shots=3000)
    low, high = result.interval(0.9999)
    exact = gq.estimate_matrix(model, weights, xa, xb[:2]).value
    assert np.all((low <= exact) & (exact <= high))
    assert np.all(result.shots == 3000)


def test_sampler_with_noise_matches_exact_values(create_sampler, willow, rng):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1)), willow, fuse="none")
    weights, x, _ = make_random_inputs(rng, model, 1)
    exact = gq.estimate(model, weights, x, x, sampler=gq.BatchSimulator(NOISE.model(willow))).value
    shots = 250 if create_sampler.simulates_each_shot else 20_000
    low, high = gq.estimate(
        model, weights, x, x, sampler=create_sampler(NOISE), shots=shots
    ).interval(0.999)
    assert low <= exact <= high < 0.97


def test_sampler_returns_bits_in_measurement_order(create_sampler, willow):
    embedding = gq.Embedding(
        lambda q, x, w: [cirq.rx(x[k])(q[k]) for k in range(3)], qubits=3, features=3
    )
    model = gq.compile_for(gq.Similarity(embedding), willow)
    results = create_sampler().run_sweep(
        model.circuit, model.sweep([], np.pi * np.eye(3), np.zeros(3)), 4
    )
    assert [result.measurements["m"].astype(int).tolist() for result in results] == [
        [row] * 4 for row in np.eye(3).tolist()
    ]


def test_sampler_is_reproducible_and_calls_are_independent(create_sampler, willow, rng):
    model = compile_two_qubit_model(willow, "overlap", 1)
    weights, xa, xb = make_random_inputs(rng, model, 1)
    xa = np.repeat(xa, 60, axis=0)

    def estimate_values(sampler):
        return gq.estimate(model, weights, xa, xb, sampler=sampler, shots=400).value

    sampler = create_sampler(seed=5)
    first, second = estimate_values(sampler), estimate_values(sampler)
    np.testing.assert_array_equal(estimate_values(create_sampler(seed=5)), first)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.45
    assert first.std() == pytest.approx(np.sqrt(first.mean() * (1 - first.mean()) / 400), rel=0.35)


def test_sampler_with_device_noise_rejects_uncompiled_model(create_sampler):
    with pytest.raises(ValueError, match="compile_for"):
        gq.estimate(
            gq.Similarity(gq.QAOAEmbedding(1, 1)),
            [0],
            [0],
            [0],
            sampler=create_sampler(NOISE),
            shots=1,
        )
