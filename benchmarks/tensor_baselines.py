"""The QAOA overlap in tensor-network simulators, each in the fastest configuration known to us."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import qiskit
import qiskit_aer
import quimb.tensor
import tensorcircuit
from baselines import Evaluator, vectorize_with_jax

tensorcircuit.set_backend("jax")
tensorcircuit.set_dtype("complex128")
type Rotation = tuple[str, Any, tuple[int, ...]]  # A gate's name, its angle and its qubits.


def list_overlap_rotations(layer_count: int, weights: Any, a: Any, b: Any) -> list[Rotation]:
    """Returns the right embedding and then the inverse of the left one, for untied weights."""
    qubit_count = len(a)
    couplers = [(q, (q + 1) % qubit_count) for q in range(qubit_count if qubit_count > 2 else 1)]

    def iterate_embedding(x: Any, layers: Any) -> Iterator[Rotation]:
        encoding = [("rx", x[qubit], (qubit,)) for qubit in range(qubit_count)]
        for layer in layers:
            yield from encoding
            yield from (("rzz", layer[index], pair) for index, pair in enumerate(couplers))
            yield from (("ry", layer[len(couplers) + q], (q,)) for q in range(qubit_count))
        yield from encoding

    left, right = weights.reshape(2, layer_count, -1)
    inverse = [(name, -angle, qubits) for name, angle, qubits in iterate_embedding(a, left)]
    return [*iterate_embedding(b, right), *reversed(inverse)]


def make_tensorcircuit_overlap(qubit_count: int, layer_count: int) -> Evaluator:
    """Contracts one amplitude, under JAX's jit and vmap."""

    def evaluate_pair(weights: Any, a: Any, b: Any) -> Any:
        circuit = tensorcircuit.Circuit(qubit_count)
        for name, angle, qubits in list_overlap_rotations(layer_count, weights, a, b):
            getattr(circuit, name)(*qubits, theta=angle)
        return abs(circuit.amplitude("0" * qubit_count)) ** 2

    return vectorize_with_jax(evaluate_pair)


def make_aer_mps_overlap(qubit_count: int, layer_count: int) -> Evaluator:
    """Simulates each side's matrix product state, which is faster than the whole circuit's."""
    simulator = qiskit_aer.AerSimulator(method="matrix_product_state")

    def build_circuit(rotations: list[Rotation]) -> qiskit.QuantumCircuit:
        circuit = qiskit.QuantumCircuit(qubit_count)
        for name, angle, qubits in rotations:
            getattr(circuit, name)(angle, *qubits)
        circuit.save_matrix_product_state()
        return circuit

    def evaluate_pair(weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
        rotations = list_overlap_rotations(layer_count, weights, a, b)
        middle = len(rotations) // 2
        left = [(name, -angle, qubits) for name, angle, qubits in reversed(rotations[middle:])]
        result = simulator.run([build_circuit(left), build_circuit(rotations[:middle])]).result()
        sides = []
        for index in range(2):
            tensors, values = result.data(index)["matrix_product_state"]
            sides.append([np.array(t) * v for t, v in zip(tensors, [*values, 1], strict=True)])
        product = np.ones((1, 1))
        for bra, ket in zip(*sides, strict=True):
            product = (bra.conj().transpose(0, 2, 1) @ product @ ket).sum(axis=0)
        return abs(product.item()) ** 2

    return lambda weights, xa, xb: np.array(
        [evaluate_pair(weights, *x) for x in zip(xa, xb, strict=True)]
    )


def make_quimb_overlap(qubit_count: int, layer_count: int) -> Evaluator:
    """Contracts one amplitude per pair, after quimb's default simplification."""

    def evaluate_pair(weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
        circuit = quimb.tensor.Circuit(qubit_count)
        for name, angle, qubits in list_overlap_rotations(layer_count, weights, a, b):
            circuit.apply_gate(name, angle, *qubits)
        return abs(circuit.amplitude("0" * qubit_count, optimize="greedy")) ** 2

    return lambda weights, xa, xb: np.array(
        [evaluate_pair(weights, *x) for x in zip(xa, xb, strict=True)]
    )


def make_tensorcircuit_noisy_overlap(qubit_count: int, layer_count: int) -> Evaluator:
    """Uses fewer channels than Willow's model: one per ZZ rotation, and damping per layer."""

    def evaluate_pair(weights: Any, a: Any, b: Any) -> Any:
        circuit = tensorcircuit.DMCircuit(qubit_count)
        for name, angle, qubits in list_overlap_rotations(layer_count, weights, a, b):
            getattr(circuit, name)(*qubits, theta=angle)
            if name == "rzz":
                circuit.depolarizing(qubits[1], px=0.002, py=0.002, pz=0.002)
            elif name == "ry":
                circuit.amplitudedamping(qubits[0], gamma=0.002, p=1.0)
        return circuit.densitymatrix()[0, 0].real

    return vectorize_with_jax(evaluate_pair)
