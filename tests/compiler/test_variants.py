import cirq
import numpy as np
import pytest
from support.compiler_cases import DEVICES, make_untied_similarity, simulate_native_circuit
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.compiler.variants import get_cached_variants


@pytest.mark.parametrize(("name", "gate"), DEVICES)
@pytest.mark.parametrize("fold", [1, 3])
def test_get_cached_variants_preserves_value_when_twirled(fold, name, gate, rng):
    model = gq.compile_for(make_untied_similarity(3, 1, m=2), gq.Device.load(name, gate=gate))
    inputs = make_random_inputs(rng, model)
    expected = gq.estimate(model.similarity, *inputs).value
    for variant in get_cached_variants(model, fold=fold, twirl=True):
        assert variant.two_qubit_gates == fold * model.two_qubit_gates
        np.testing.assert_allclose(simulate_native_circuit(variant, *inputs), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("gate", "error_names"),
    [
        ("cz", ["theta", "zeta", "gamma", "phi"]),
        ("sqrt_iswap", ["zeta", "gamma"]),
        ("sycamore", ["theta", "zeta", "gamma"]),
    ],
)
def test_get_cached_variants_cancels_coherent_errors_to_first_order(gate, error_names, rng):
    model = gq.compile_for(make_untied_similarity(3, 1), gq.Device.load("line", gate=gate))
    inputs = make_random_inputs(rng, model, 1)
    angles = {"theta": 0} | {name: 1e-5 * rng.uniform(1, 2) for name in error_names}
    error_gate = cirq.PhasedFSimGate(**angles)

    def compute_noisy_value(variant):
        circuit = variant.bind(*inputs)[:-1].map_operations(
            lambda op: [op, error_gate(*op.qubits)] if len(op.qubits) == 2 else op
        )
        return abs(circuit.final_state_vector()[0]) ** 2

    expected = gq.estimate(model, *inputs).value.item()
    twirled = list(map(compute_noisy_value, get_cached_variants(model, fold=1, twirl=True)))
    assert abs(np.mean(twirled) - expected) < 1e-3 * np.ptp(twirled)


def test_get_cached_variants_of_tiled_model_are_tiled(willow, willow_noise, rng):
    tiled = gq.tile(gq.compile_for(make_untied_similarity(2, 1), willow), 3)
    inputs, sampler = make_random_inputs(rng, tiled, 3), gq.BatchSimulator(willow_noise, seed=0)
    variant = get_cached_variants(tiled, fold=3, twirl=True)[1]
    willow.validate_circuit(variant.circuit)
    assert variant.circuit[-1] == tiled.circuit[-1]
    estimate = gq.estimate(variant, *inputs, sampler=sampler, shots=100_000)
    for index, copy in enumerate(tiled.copies):
        untiled = get_cached_variants(copy, fold=3, twirl=True)[1]
        expected = gq.estimate(untiled, *inputs, sampler=sampler).value[index]
        assert abs(estimate.value[index] - expected) < 4 * estimate.stderr[index]
