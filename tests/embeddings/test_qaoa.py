import numpy as np
import pennylane as qml
import pytest
from support.embedding_references import assert_same_unitary
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq


@pytest.mark.parametrize("method", ["overlap", "swap", "bell"])
@pytest.mark.parametrize(
    ("qubit_count", "layer_count", "m"), [(1, 2, 1), (2, 3, 1), (3, 1, 2), (4, 2, 4), (5, 2, 2)]
)
def test_qaoa_embedding_matches_pennylane(qubit_count, layer_count, m, method, rng):
    left, right = (
        gq.QAOAEmbedding(qubit_count, layer_count, feature_count)
        for feature_count in (qubit_count, max(1, qubit_count - 2))
    )
    model = gq.Similarity(left, right, method, m)
    weights, xa, xb = make_random_inputs(rng, model)
    shape = qml.QAOAEmbedding.shape(layer_count, qubit_count)
    left_weights, right_weights = weights.reshape(2, *shape)

    @qml.qnode(qml.device("default.qubit", wires=qubit_count))
    def compute_reduced_state(x, side_weights, adjoint_arguments=None):
        qml.QAOAEmbedding(x, side_weights, range(qubit_count))
        if adjoint_arguments is not None:
            qml.adjoint(qml.QAOAEmbedding)(*adjoint_arguments, range(qubit_count))
        return qml.density_matrix(range(m))

    def compute_similarity(left_row, right_row):
        if method == "overlap":
            return compute_reduced_state(right_row, right_weights, (left_row, left_weights))[0, 0]
        left_state = compute_reduced_state(left_row, left_weights)
        return np.trace(left_state @ compute_reduced_state(right_row, right_weights))

    expected = np.real(list(map(compute_similarity, xa, xb, strict=True)))
    np.testing.assert_allclose(gq.estimate(model, weights, xa, xb).value, expected, atol=1e-12)


def test_qaoa_embedding_rejects_more_features_than_qubits():
    with pytest.raises(ValueError, match="3 features do not fit on 2 qubits"):
        gq.QAOAEmbedding(2, 1, 3)


@pytest.mark.parametrize("local_field", ["X", "Y", "Z"])
@pytest.mark.parametrize("topology", ["ring", "line"])
def test_qaoa_embedding_options_match_pennylane(topology, local_field, rng):
    embedding = gq.QAOAEmbedding(5, 2, 4, topology=topology, local_field=local_field)

    def compute_matrix(x, weights):
        weights = weights.reshape(2, -1)
        if topology == "line":
            weights = np.insert(weights, 4, 0.0, axis=1)
        return qml.matrix(qml.QAOAEmbedding(x, weights, range(5), local_field=local_field))

    assert_same_unitary(embedding, compute_matrix, rng)


def test_qaoa_embedding_line_depth_does_not_depend_on_width():
    depths = [len(gq.QAOAEmbedding(n, 2, topology="line").circuit) for n in (4, 41)]
    assert depths == [9, 9]


def test_reuploading_embedding_equals_qaoa_with_one_feature_per_qubit():
    assert gq.ReuploadingEmbedding(4, 2, 4).circuit == gq.QAOAEmbedding(4, 2).circuit


def test_reuploading_embedding_cycles_through_features(rng):
    def apply_gates(x, weights):
        for layer, indices in enumerate([(0, 1, 2), (3, 4, 5), (6, 0, 1)]):
            qml.AngleEmbedding(x[list(indices)], range(3))
            if layer < 2:
                qml.IsingZZ(weights[5 * layer], [0, 1])
                qml.IsingZZ(weights[5 * layer + 1], [1, 2])
                qml.AngleEmbedding(weights[5 * layer + 2 :][:3], range(3), "Y")

    embedding = gq.ReuploadingEmbedding(3, 2, 7, topology="line")
    assert_same_unitary(embedding, qml.matrix(apply_gates, wire_order=range(3)), rng)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": 13}, "features=13, but qubits=4 and layers=2 encode at most 12"),
        ({"topology": "lines"}, "Did you mean 'line'"),
        ({"local_field": "W"}, "Unknown local_field 'W'"),
    ],
)
def test_reuploading_embedding_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        gq.ReuploadingEmbedding(4, 2, **arguments)
