import cirq
import numpy as np
import pytest
from support.compiler_cases import DEVICES, make_untied_similarity, simulate_native_circuit
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.compiler.variants import get_cached_variants

SWAP_TEST = make_untied_similarity(3, 1, "swap")


def compute_detuned_value(model, inputs, detunings):
    """Simulates a constant Z rotation rate on each qubit, in radians per nanosecond."""
    *moments, (measurement,) = model.bind(*inputs)
    circuit = cirq.Circuit()
    for moment in moments:
        angles = detunings * model.device.get_moment_duration_ns(moment)
        phases = (cirq.rz(a)(q) for a, q in zip(angles, model.placement.qubits, strict=True))
        circuit += [moment, cirq.Moment(phases)]
    observable = cirq.Z(*measurement.qubits)
    return cirq.Simulator(dtype=complex).simulate_expectation_values(circuit, observable)[0].real


@pytest.mark.parametrize(("name", "gate"), [*DEVICES[:3], DEVICES[-1]])
def test_dynamical_decoupling_preserves_value_and_duration(name, gate, rng):
    device = gq.Device.load(name, gate=gate)
    plain = gq.compile_for(SWAP_TEST, device)
    model = gq.compile_for(SWAP_TEST, device, dynamical_decoupling=True)
    assert model.duration_ns == plain.duration_ns
    inputs = make_random_inputs(rng, model)
    expected = gq.estimate(SWAP_TEST, *inputs).value
    np.testing.assert_allclose(simulate_native_circuit(model, *inputs), expected, atol=1e-9)


@pytest.mark.parametrize("twirl", [False, True])
def test_dynamical_decoupling_reduces_error_from_static_detuning(twirl, willow, rng):
    weights, x = np.tile(rng.uniform(0, 6, 6), 2), rng.uniform(0, 3, 3)
    detunings = rng.normal(0, 4e-4, (2, 7))
    errors = []
    for option in (False, True):
        model = gq.compile_for(SWAP_TEST, willow, dynamical_decoupling=option)
        variant = get_cached_variants(model, fold=1, twirl=twirl)[0]
        errors.append(
            sum(1 - compute_detuned_value(variant, (weights, x, x), d) for d in detunings)
        )
    assert 0 < errors[1] < 0.5 * errors[0]


def test_compile_for_rejects_non_boolean_dynamical_decoupling(willow):
    with pytest.raises(TypeError, match="dynamical_decoupling must be a bool, not 'xy4'"):
        gq.compile_for(SWAP_TEST, willow, dynamical_decoupling="xy4")
