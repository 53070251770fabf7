import cirq
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import iSwapGate, zz_feature_map
from support.embedding_references import assert_same_unitary, compute_qiskit_matrix

import gqsim_cirq as gq


@pytest.mark.parametrize("entanglement", ["linear", "circular", "full"])
@pytest.mark.parametrize(("qubit_count", "layer_count"), [(2, 2), (3, 1), (5, 2)])
def test_zz_feature_map_matches_qiskit(qubit_count, layer_count, entanglement, rng):
    circuit = zz_feature_map(qubit_count, layer_count, entanglement)
    embedding = gq.ZZFeatureMap(qubit_count, layer_count, entanglement)
    assert_same_unitary(embedding, lambda x, _: compute_qiskit_matrix(circuit, x), rng)


def test_zz_feature_map_takes_pairs_and_repeats_features(rng):
    circuit = zz_feature_map(3, 2, {1: [(0,), (1,), (2,)], 2: [(0, 2), (1, 2)]})
    embedding = gq.ZZFeatureMap(3, entanglement=[(0, 2), (1, 2)], features=2)
    assert_same_unitary(embedding, lambda x, _: compute_qiskit_matrix(circuit, x[[0, 1, 0]]), rng)


@pytest.mark.parametrize("block_sizes", [[3] * 8, [2, 2, 2, 1, 1, 1, 1, 1], [1, 1] + [0] * 6])
def test_hardware_efficient_embedding_matches_qiskit(block_sizes, rng):
    def compute_matrix(x, _):
        circuit, angles = QuantumCircuit(4), iter(x)
        for block, size in enumerate(block_sizes):
            circuit.h(block % 4)
            for rotate in (circuit.rz, circuit.ry, circuit.rz)[:size]:
                rotate(next(angles), block % 4)
            if block % 4 == 3:
                for pair in (0, 1), (2, 3), (1, 2):
                    circuit.append(iSwapGate().power(0.5), pair)
        return compute_qiskit_matrix(circuit, [])

    assert_same_unitary(gq.HardwareEfficientEmbedding(4, 2, sum(block_sizes)), compute_matrix, rng)


def test_hardware_efficient_embedding_holds_67_features_with_32_entangling_gates():
    embedding = gq.HardwareEfficientEmbedding(17, features=67)
    gates = [op.gate for op in embedding.circuit.all_operations() if len(op.qubits) == 2]
    assert gates == [cirq.SQRT_ISWAP] * 32
    assert len(cirq.parameter_names(embedding.circuit)) == 67


@pytest.mark.parametrize("shared_weight", [False, True])
def test_covariant_embedding_matches_qiskit(shared_weight, rng):
    edges = [(0, 1), (0, 2), (2, 3)]

    def compute_matrix(x, weights):
        circuit = QuantumCircuit(4)
        for qubit in range(4):
            circuit.ry(weights[0 if shared_weight else qubit], qubit)
        circuit.cz(*zip(*edges, strict=True))
        for qubit in range(4):
            circuit.rz(-2 * x[2 * qubit + 1], qubit)
            circuit.rx(-2 * x[2 * qubit], qubit)
        return compute_qiskit_matrix(circuit, [])

    embedding = gq.CovariantEmbedding(4, entanglement=edges, shared_weight=shared_weight)
    assert_same_unitary(embedding, compute_matrix, rng)


@pytest.mark.parametrize(
    ("entanglement", "error", "message"),
    [
        ("ring", ValueError, "Unknown entanglement 'ring'"),
        (None, TypeError, "entanglement must be a string"),
        ([(0, 3)], ValueError, "index in entanglement must be at most 2"),
        ([(1, 1)], ValueError, "two qubit indices"),
    ],
)
def test_zz_feature_map_rejects_invalid_entanglement(entanglement, error, message):
    with pytest.raises(error, match=message):
        gq.ZZFeatureMap(3, entanglement=entanglement)
