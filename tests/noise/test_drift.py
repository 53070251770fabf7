import cirq
import numpy as np
import pytest

import gqsim_cirq as gq

LINE = gq.Device.load("line")
NOISE = gq.Noise(drift={"two_qubit": 0.075, "correlation_jobs": 4}).scaled(2)


def test_drift_has_stated_levels_mean_and_correlation():
    a, b = cirq.GridQubit.rect(1, 2)
    circuit = cirq.FrozenCircuit(cirq.CZ(a, b), cirq.measure(a, key="m"))
    sampler = gq.BatchSimulator(NOISE.model(LINE), seed=1)
    # 8 of the 15 two-qubit Paulis flip `a`.
    factors = np.array(
        [sampler.run(circuit, repetitions=10_000).records["m"].mean() / 0.08 for _ in range(600)]
    )
    levels, job_counts = np.unique(np.round(2 * factors) / 2, return_counts=True)
    assert levels.tolist() == [0, 0.5, 1, 1.5, 2]
    assert job_counts.min() > 60
    assert factors.mean() == pytest.approx(1, abs=0.2)
    # Quantization to five levels reduces the correlation of exp(-1 / 4) = 0.78 slightly.
    assert np.corrcoef(factors[1:], factors[:-1])[0, 1] == pytest.approx(0.73, abs=0.08)


def test_drift_varies_estimates_and_leaves_exact_values_at_its_mean():
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(qubits=2, layers=1)), LINE, fuse="none")
    arguments = model, model.initial_weights(0), [[0.1, 0.2]], [[0.1, 0.2]]
    sampler = gq.BatchSimulator(NOISE.model(LINE), seed=1)
    values = [gq.estimate(*arguments, sampler=sampler, shots=10_000).value for _ in range(20)]
    assert np.ptp(values) > 0.2
    constant = gq.BatchSimulator(gq.Noise(depolarizing={"two_qubit": 0.15}).model(LINE))
    exact, expected = (gq.estimate(*arguments, sampler=s).value for s in (sampler, constant))
    assert exact == pytest.approx(expected)


def test_make_sampler_rejects_drift_for_simulator_with_constant_noise():
    with pytest.raises(ValueError, match="same noise to every job"):
        gq.make_sampler("density-matrix", noise=NOISE, device=LINE)
