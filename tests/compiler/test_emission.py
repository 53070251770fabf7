import dataclasses

import cirq
import numpy as np
import pytest
from support.compiler_cases import make_untied_similarity
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq

MODELS = [
    make_untied_similarity(3, 1, m=2),
    make_untied_similarity(2, 1, "swap", m=1),
    make_untied_similarity(2, 1, "bell"),
]


@pytest.mark.parametrize("similarity", MODELS, ids=lambda model: model.method)
def test_emit_template_is_accepted_by_ionq_serializer(similarity, rng):
    cirq_ionq = pytest.importorskip("cirq_ionq")
    model = gq.compile_for(similarity, gq.Device.load("ionq"), dynamical_decoupling=True)
    circuit = model.bind(*make_random_inputs(rng, model, 1))
    cirq_ionq.IonQAPIDevice(25).validate_circuit(circuit)
    operations = cirq_ionq.Serializer().serialize_single_circuit(circuit).input["circuit"]
    assert sum(operation["gate"] == "xx" for operation in operations) == model.two_qubit_gates


@pytest.mark.parametrize("similarity", MODELS, ids=lambda model: model.method)
def test_emit_template_gives_expected_value_on_aqt_simulator(similarity, rng):
    cirq_aqt = pytest.importorskip("cirq_aqt")
    model = gq.compile_for(similarity, gq.Device.load("aqt"))
    inputs = make_random_inputs(rng, model, 1)
    circuit, (measurement,) = model.bind(*inputs)[:-1], model.circuit[-1]
    cirq_aqt.aqt_device.get_aqt_device(12)[0].validate_circuit(circuit)
    pulses = [
        op.gate for op in circuit.all_operations() if isinstance(op.gate, cirq.PhasedXPowGate)
    ]
    assert all(0 <= pulse.exponent <= 1 and pulse.phase_exponent == 0 for pulse in pulses)
    np.random.seed(0)  # noqa: NPY002  AQT's simulator takes no seed.
    result = cirq_aqt.AQTSamplerLocalSimulator(simulate_ideal=True).run(circuit, repetitions=20_000)
    bits = result.measurements["m"][:, [qubit.x for qubit in measurement.qubits]]
    expected = gq.estimate(similarity, *inputs).value.item()
    assert similarity.scorer.score_bits(bits).mean() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("similarity", MODELS, ids=lambda model: model.method)
def test_emit_template_quaternions_match_exponents(similarity, willow, willow_noise, rng):
    template = gq.compile_for(similarity, willow, dynamical_decoupling=True).template
    assert template.quaternions
    inputs = similarity.build_inputs(*make_random_inputs(rng, similarity))
    actual, expected = (
        gq.BatchSimulator(willow_noise).compute_probabilities(variant, inputs)
        for variant in (template, dataclasses.replace(template, quaternions={}))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-11, rtol=0)
