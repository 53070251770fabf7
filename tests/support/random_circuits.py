"""Random circuits and models, and reference values that Cirq computes independently."""

import cirq
import numpy as np
import sympy

import gqsim_cirq as gq


def make_random_circuit(rng, qubits, symbols, gate_count):
    """Returns gates of many types on random qubits, with constant, linear and nonlinear angles."""

    def sample_angle():
        a, b = (symbols[k] for k in rng.integers(len(symbols), size=2))
        return [a, a, 0.3 * a - b, a * b, sympy.sin(a), rng.normal(), 0.5, 1.0][rng.integers(8)]

    gate_factories = [
        lambda: cirq.rx(sample_angle()),
        lambda: cirq.ry(sample_angle()),
        lambda: cirq.rz(sample_angle()),
        lambda: cirq.H ** sample_angle(),
        lambda: cirq.PhasedXZGate(
            x_exponent=sample_angle(), z_exponent=sample_angle(), axis_phase_exponent=0.2
        ),
        lambda: cirq.ZZ ** sample_angle(),
        lambda: cirq.XX ** sample_angle(),
        lambda: cirq.CZ ** sample_angle(),
        lambda: cirq.CNOT ** sample_angle(),
        lambda: cirq.ISWAP ** sample_angle(),
        lambda: cirq.FSimGate(sample_angle(), sample_angle()),
        lambda: cirq.CNOT,
        lambda: cirq.SWAP,
        lambda: cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=int(rng.integers(99)))),
        lambda: cirq.CSWAP,
        lambda: cirq.CCZ,
    ]
    gates = [gate_factories[k]() for k in rng.integers(len(gate_factories), size=gate_count)]
    return cirq.Circuit(
        gate.on(*(qubits[k] for k in rng.permutation(len(qubits))[: gate.num_qubits()]))
        for gate in gates
        if gate.num_qubits() <= len(qubits)
    )


def make_random_embedding(rng, qubit_count):
    if rng.random() < 0.5:
        return gq.QAOAEmbedding(qubit_count, rng.integers(1, 4), rng.integers(1, qubit_count + 1))
    return gq.Embedding(
        lambda qubits, x, w: make_random_circuit(rng, qubits, [*x, *w], 9),
        qubits=qubit_count,
        features=2,
        weights=3,
    )


def make_random_similarity(rng, max_qubits=4, method=None):
    qubit_count = int(rng.integers(1, max_qubits + 1))
    right = make_random_embedding(rng, qubit_count) if rng.random() < 0.6 else None
    method = method or str(rng.choice(["overlap", "swap", "bell"]))
    left = make_random_embedding(rng, qubit_count)
    return gq.Similarity(left, right, method, rng.integers(1, qubit_count + 1))


def make_random_inputs(rng, model, row_count=3):
    """Returns (weights, xa, xb)."""
    xa, xb = (rng.uniform(-3, 3, (row_count, count)) for count in model.similarity.features)
    return model.initial_weights(rng), xa, xb


def make_unbalanced_pairs(similarity, rng):
    """Returns 12 pairs of random rows, with unequal class sizes on both sides."""
    xa, xb = (rng.normal(size=shape) for shape in zip((4, 3), similarity.features, strict=True))
    return gq.Pairs.from_labels(xa, [0, 1, 1, 1], xb, [0, 0, 1])


def compute_embedding_unitary(embedding, weights, x):
    values = {f"w{k}": w for k, w in enumerate(weights)} | {f"x{k}": v for k, v in enumerate(x)}
    circuit = cirq.resolve_parameters(embedding.circuit, values)
    return circuit.unitary(cirq.LineQubit.range(embedding.qubits))


def compute_reference_similarity(similarity, weights, a, b):
    """Evaluates Eq 6 or Eq 9 of the paper with Cirq's unitaries of the two embeddings."""
    u, v = (
        compute_embedding_unitary(side, weights[weight_slice], x)
        for side, weight_slice, x in zip(
            similarity.sides, similarity.weight_slices, (a, b), strict=True
        )
    )
    size = 2**similarity.m
    if similarity.method == "overlap":
        return np.sum(np.abs((u.conj().T @ v[:, 0]).reshape(size, -1)[0]) ** 2)
    rho, sigma = (m @ m.conj().T for m in (u[:, 0].reshape(size, -1), v[:, 0].reshape(size, -1)))
    return np.trace(rho @ sigma).real


def compute_cirq_probabilities(circuit, noise=None):
    """Returns Cirq's outcome probabilities for a circuit with one measurement and no symbols."""
    (measurement,) = (op for op in circuit.all_operations() if cirq.is_measurement(op))
    qubit_order = [*measurement.qubits, *sorted(circuit.all_qubits() - set(measurement.qubits))]
    noisy = circuit.with_noise(noise)
    end = next(k for k, moment in enumerate(noisy) if any(map(cirq.is_measurement, moment)))
    # With split states, Cirq raises on an operation without qubits, such as a global phase.
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128, split_untangled_states=False)
    result = simulator.simulate(noisy[:end], qubit_order=qubit_order)
    diagonal = np.diag(result.final_density_matrix).real
    return diagonal.reshape(2 ** len(measurement.qubits), -1).sum(axis=1)


def compute_cirq_value(model, weights, a, b, noise=None):
    return (
        compute_cirq_probabilities(model.bind(weights, a, b), noise)
        @ model.similarity.outcome_scores
    )
