import cirq
import numpy as np
from support.compiler_cases import make_untied_similarity, simulate_native_circuit
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq

MODEL = make_untied_similarity(4, 2)


def test_placements_are_sorted_by_calibrated_error(willow):
    errors = [placement.error for placement in gq.compile_for(MODEL, willow).placements]
    assert errors == sorted(errors)
    assert errors[0] < 0.75 * np.median(errors)


def test_placement_avoids_excluded_qubit(willow):
    best_qubit = gq.compile_for(MODEL, willow).placement.qubits[0]
    compiled = gq.compile_for(MODEL, willow, exclude=[best_qubit])
    assert best_qubit not in compiled.circuit.all_qubits()
    assert compiled.two_qubit_gates == 16


def test_placement_uses_pinned_qubits(willow, rng):
    qubits = [cirq.GridQubit(6, column) for column in (3, 5, 4, 6)]
    compiled = gq.compile_for(MODEL, willow, qubits=qubits)
    assert list(compiled.qubits_before.values()) == qubits
    inputs = make_random_inputs(rng, compiled)
    expected = gq.estimate(MODEL, *inputs).value
    np.testing.assert_allclose(simulate_native_circuit(compiled, *inputs), expected, atol=1e-9)
