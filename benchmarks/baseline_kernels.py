"""Quantum kernels in other libraries that simulate each row once and then compare the states."""

from collections.abc import Callable, Iterator

import cirq
import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from baselines import Evaluator

type StateFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (weights, x)


def make_qaoa_state_function(qubit_count: int, layer_count: int) -> StateFunction:
    @qml.qnode(qml.device("default.qubit", wires=qubit_count))
    def compute_state(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        qml.QAOAEmbedding(x, weights.reshape(layer_count, -1), range(qubit_count))
        return qml.state()

    return compute_state


def build_custom_circuit(
    qubits: list[cirq.Qid], x: np.ndarray, w: np.ndarray
) -> Iterator[cirq.OP_TREE]:
    """Data re-uploading, with trainable scales and a CNOT ladder."""
    for scales in w.reshape(3, -1):
        yield [cirq.ry(a * b)(q) for q, a, b in zip(qubits, x, scales, strict=True)]
        yield map(cirq.CNOT, qubits[:-1], qubits[1:], strict=True)


def make_custom_state_function(qubit_count: int) -> StateFunction:
    """The PennyLane equivalent of `build_custom_circuit`."""

    @qml.qnode(qml.device("default.qubit", wires=qubit_count))
    def compute_state(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        for scales in weights.reshape(3, -1):
            qml.AngleEmbedding(x * scales, range(qubit_count), rotation="Y")
            for wire in range(qubit_count - 1):
                qml.CNOT([wire, wire + 1])
        return qml.state()

    return compute_state


def make_jax_kernel(
    compute_state: StateFunction, m: int, *, is_matrix: bool = False, is_tied: bool = False
) -> Evaluator:
    """Evaluates the trace of the product of the two `m`-qubit reduced states."""

    @jax.jit
    def evaluate_kernel(weights: np.ndarray, xa: np.ndarray, xb: np.ndarray) -> np.ndarray:
        left, right = (weights, weights) if is_tied else weights.reshape(2, -1)
        compute_states = jax.vmap(compute_state, (None, 0))
        a, b = compute_states(left, xa), compute_states(right, xb)
        is_pure = a.shape[1] == 2**m
        if not is_pure:
            a, b = (s.reshape(len(s), 2**m, -1) for s in (a, b))
            a, b = ((s @ s.conj().transpose(0, 2, 1)).reshape(len(s), -1) for s in (a, b))
        product = a.conj() @ b.T if is_matrix else (a.conj() * b).sum(axis=1)
        return product.real**2 + product.imag**2 if is_pure else product.real

    return lambda *inputs: np.asarray(evaluate_kernel(*inputs))


def make_jax_partial_overlap_kernel(qubit_count: int, layer_count: int, m: int) -> Evaluator:
    @qml.qnode(qml.device("default.qubit", wires=qubit_count))
    def apply_embedding(weights: np.ndarray, x: np.ndarray, state: np.ndarray) -> np.ndarray:
        qml.StatePrep(state, range(qubit_count))
        qml.QAOAEmbedding(x, weights.reshape(layer_count, -1), range(qubit_count))
        return qml.state()

    basis_states = jnp.eye(2 ** (qubit_count - m), 2**qubit_count, dtype=complex)
    compute_bases = jax.vmap(jax.vmap(apply_embedding, (None, None, 0)), (None, 0, None))
    compute_states = jax.vmap(make_qaoa_state_function(qubit_count, layer_count), (None, 0))

    @jax.jit
    def evaluate_kernel(weights: np.ndarray, xa: np.ndarray, xb: np.ndarray) -> np.ndarray:
        left, right = weights.reshape(2, -1)
        overlaps = compute_bases(left, xa, basis_states).conj() @ compute_states(right, xb).T
        return (overlaps.real**2 + overlaps.imag**2).sum(axis=1)

    return lambda *inputs: np.asarray(evaluate_kernel(*inputs))
