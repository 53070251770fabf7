import cirq
import pytest
from cirq.contrib.qasm_import import circuit_from_qasm
from support.compiler_cases import DEVICES, make_untied_similarity
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq


@pytest.mark.parametrize(("name", "gate"), [*DEVICES[:3], *DEVICES[-2:]])
def test_to_qasm_round_trip_preserves_unitary(name, gate, rng):
    model = gq.compile_for(make_untied_similarity(2, 1, "bell"), gq.Device.load(name, gate=gate))
    circuit = model.bind(*make_random_inputs(rng, model, 1))
    actual = cirq.drop_terminal_measurements(circuit_from_qasm(gq.to_qasm(circuit))).unitary()
    cirq.testing.assert_allclose_up_to_global_phase(actual, circuit[:-1].unitary(), atol=1e-9)
    assert gq.to_qasm(model.circuit).count("input float") == len(model.template.symbols)


def test_to_qasm_rejects_model_in_place_of_circuit():
    with pytest.raises(TypeError, match="circuit must be a cirq.Circuit"):
        gq.to_qasm(make_untied_similarity(1, 1))
