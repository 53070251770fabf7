import cirq
import cirq_google
import numpy as np
import pytest
from support.compiler_cases import FUSE_LEVELS, simulate_native_circuit
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.embeddings import HardwareEfficientEmbedding

NATIVE_GATES = {"cz": cirq.CZ, "sqrt_iswap": cirq.SQRT_ISWAP, "sycamore": cirq_google.SYC}


def make_native_embedding(gate, qubit_count, pairs):
    def build_operations(qubits, x, w):
        for index, (a, b) in enumerate(pairs):
            yield cirq.rx(x[a])(qubits[a]), cirq.ry(x[b] + w[index])(qubits[b])
            yield gate(qubits[a], qubits[b])
        yield [cirq.rx(angle)(qubit) for angle, qubit in zip(x, qubits, strict=True)]

    return gq.Embedding(
        build_operations, qubits=qubit_count, features=qubit_count, weights=len(pairs)
    )


@pytest.mark.parametrize("gate_name", NATIVE_GATES)
@pytest.mark.parametrize("fuse", FUSE_LEVELS)
@pytest.mark.parametrize("m", [2, 4])
def test_compile_for_adds_no_gate_to_native_circuit(m, fuse, gate_name, rng):
    pairs = [(0, 1), (2, 3), (2, 1), (1, 2), (3, 0), (0, 1), (0, 1), (0, 1)]
    similarity = gq.Similarity(make_native_embedding(NATIVE_GATES[gate_name], 4, pairs), m=m)
    model = gq.compile_for(similarity, gq.Device.load("grid", gate=gate_name), fuse=fuse)
    assert model.two_qubit_gates <= 2 * len(pairs)
    inputs = make_random_inputs(rng, model)
    expected = gq.estimate(similarity, *inputs).value
    np.testing.assert_allclose(simulate_native_circuit(model, *inputs), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("gate", "gate_name"),
    [
        (cirq.SQRT_ISWAP, "sqrt_iswap"),
        (cirq.SQRT_ISWAP_INV, "sqrt_iswap"),
        (cirq.FSimGate(np.pi / 4, 0), "sqrt_iswap"),
        (cirq.PhasedISwapPowGate(phase_exponent=0.3, exponent=0.5), "sqrt_iswap"),
        (cirq_google.SYC, "sycamore"),
        (cirq.FSimGate(-np.pi / 2, -np.pi / 6), "sycamore"),
        (cirq.CNOT, "cz"),
    ],
    ids=str,
)
def test_compile_for_uses_one_gate_for_locally_equivalent_gate(gate, gate_name):
    embedding = make_native_embedding(gate, 2, [(1, 0)])
    compiled = gq.compile_for(embedding, gq.Device.load("line", gate=gate_name))
    assert compiled.two_qubit_gates == 1
    expected = cirq.resolve_parameters(embedding.circuit, {"w0": 0.4, "x0": 0.9, "x1": -1.7})
    actual = compiled.bind([0.4], [0.9, -1.7]).unitary(list(compiled.qubits_before.values()))
    cirq.testing.assert_allclose_up_to_global_phase(actual, expected.unitary(), atol=1e-9)


@pytest.mark.parametrize("gate_name", ["sqrt_iswap", "sycamore"])
@pytest.mark.parametrize("method", ["overlap", "swap"])
def test_compile_for_routes_native_gates_between_uncoupled_qubits(method, gate_name, rng):
    embedding = make_native_embedding(NATIVE_GATES[gate_name], 3, [(0, 1), (1, 2), (2, 0), (0, 1)])
    similarity = gq.Similarity(embedding, method=method)
    model = gq.compile_for(similarity, gq.Device.load("line", gate=gate_name))
    inputs = make_random_inputs(rng, model)
    expected = gq.estimate(similarity, *inputs).value
    np.testing.assert_allclose(simulate_native_circuit(model, *inputs), expected, atol=1e-9)


@pytest.mark.parametrize(("fuse", "expected_count"), [("none", 64), ("halves", 32), ("all", 32)])
def test_compile_for_cancels_inner_layers_of_hardware_efficient_kernel(fuse, expected_count, rng):
    similarity = gq.Similarity(HardwareEfficientEmbedding(17, features=67))
    model = gq.compile_for(similarity, gq.Device.load("rainbow"), fuse=fuse)
    assert model.two_qubit_gates == expected_count
    inputs = [], *rng.uniform(-0.3, 0.3, (2, 2, 67))
    expected = gq.estimate(similarity, *inputs).value
    np.testing.assert_allclose(simulate_native_circuit(model, *inputs), expected, atol=1e-9)
