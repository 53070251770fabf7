import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.quantum_info import SparsePauliOp, random_unitary
from support.embedding_references import assert_same_unitary, compute_qiskit_matrix

import gqsim_cirq as gq


def test_from_qiskit_matches_qiskit_on_every_standard_gate(rng):
    x, circuit = ParameterVector("x", 4), QuantumCircuit(4)
    for name, gate in library.get_standard_gate_name_mapping().items():
        if name not in ("measure", "reset", "delay"):
            instance = gate.base_class(*x[: len(gate.params)])
            circuit.append(instance, rng.permutation(4)[: gate.num_qubits].tolist())
    embedding = gq.Embedding.from_qiskit(circuit)
    assert_same_unitary(embedding, lambda x, _: compute_qiskit_matrix(circuit, x), rng)


def test_from_qiskit_converts_composite_gates_and_expressions(rng):
    a, b, weights = Parameter("x1"), Parameter("x0"), ParameterVector("θ", 12)
    circuit = QuantumCircuit(QuantumRegister(1), QuantumRegister(2))
    circuit.append(library.real_amplitudes(3, reps=3).assign_parameters(weights), [2, 0, 1])
    circuit.barrier()
    circuit.unitary(random_unitary(4, seed=0), [0, 2])
    circuit.cry(a.arcsin() * b**2 - 1 / (a + 2), 1, 0, ctrl_state=0)
    circuit.append(library.PauliEvolutionGate(SparsePauliOp("XYZ"), b.exp()), range(3))
    circuit.swap(0, 1)
    embedding = gq.Embedding.from_qiskit(circuit, features=[a, "x0"], weights=weights)

    def compute_matrix(x, w):
        return compute_qiskit_matrix(circuit.decompose(), {a: x[0], b: x[1], weights: w})

    assert_same_unitary(embedding, compute_matrix, rng)


@pytest.mark.parametrize("instruction", ["measure", "reset"])
def test_from_qiskit_rejects_nonunitary_instruction(instruction):
    circuit = QuantumCircuit(1, 1)
    circuit.append(
        library.get_standard_gate_name_mapping()[instruction], [0], [0] * (instruction == "measure")
    )
    circuit.rx(Parameter("x"), 0)
    with pytest.raises(ValueError, match=f"instruction '{instruction}'"):
        gq.Embedding.from_qiskit(circuit)


def test_from_qiskit_names_extra_if_qiskit_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "qiskit", None)
    with pytest.raises(ImportError, match=r"pip install '.\[qiskit\]'"):
        gq.Embedding.from_qiskit(np.eye(2))
