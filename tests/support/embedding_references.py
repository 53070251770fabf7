"""Assertions that compare an embedding with an independent reference."""

import cirq
import numpy as np
from qiskit.quantum_info import Operator

import gqsim_cirq as gq


def compute_qiskit_matrix(circuit, values):
    """Returns the unitary of a Qiskit circuit, with qubit 0 as the most significant bit."""
    return Operator(circuit.assign_parameters(values)).reverse_qargs().data


def assert_same_unitary(embedding, compute_matrix, rng):
    """Checks the circuit, and the simulated overlap on qubit 0, against `compute_matrix(x, w)`."""
    weights, rows = embedding.initial_weights(rng), rng.uniform(0.1, 0.9, (2, embedding.features))
    left, right = (compute_matrix(x, weights) for x in rows)
    resolver = {f"x{k}": value for k, value in enumerate(rows[0])}
    resolver |= {f"w{k}": value for k, value in enumerate(weights)}
    circuit = cirq.resolve_parameters(embedding.circuit, resolver)
    matrix = circuit.unitary(cirq.LineQubit.range(embedding.qubits))
    cirq.testing.assert_allclose_up_to_global_phase(matrix, left, atol=1e-10, rtol=0)
    expected = np.sum(np.abs(left.conj().T @ right[:, 0])[: len(left) // 2] ** 2)
    value = gq.estimate(gq.Similarity(embedding, m=1), weights, *rows).value
    np.testing.assert_allclose(value, expected, atol=1e-10, rtol=0)


def assert_gradients_match_differences(model, *arrays):
    """Checks `gradient` for one pair against central differences."""
    _, gradients = gq.gradient(model, *arrays)
    for index, name in enumerate(("weights", "xa", "xb")):
        differences = []
        for step in 1e-6 * np.eye(len(arrays[index])):
            above, below = (
                gq.estimate(model, *arrays[:index], shifted, *arrays[index + 1 :]).value[0]
                for shifted in (arrays[index] + step, arrays[index] - step)
            )
            differences.append((above - below) / 2e-6)
        np.testing.assert_allclose(getattr(gradients, name)[0], differences, atol=1e-7)
