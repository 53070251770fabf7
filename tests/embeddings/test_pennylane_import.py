import numpy as np
import pennylane as qml
import pytest
from support.embedding_references import assert_same_unitary

import gqsim_cirq as gq

WIRES = range(3)


def apply_assorted_gates(x, w):
    qml.Rot(np.arccos(x[0]), qml.math.sin(x[1]) ** 2, 2 / (1 + w[0]), 0)
    qml.AngleEmbedding(np.pi * x - w[1] * np.ones(3), WIRES, rotation="Y")
    qml.ctrl(qml.RX, 0, control_values=0)(x @ np.arange(3.0), 2)
    qml.adjoint(qml.IsingXY)(np.sqrt(x[2]), [1, 2])
    qml.CRot(*x, [2, 0])
    qml.SISWAP([0, 1])
    qml.Barrier(WIRES)
    qml.PauliRot(-w[0], "XYZ", WIRES)
    qml.QubitUnitary(qml.matrix(qml.CRX(0.3, [0, 1])), [1, 2])
    qml.U3(0.1, x[0], 1 - x[1], 1)
    qml.CSWAP(WIRES)
    qml.ctrl(qml.GlobalPhase, 1)(x[0])


def apply_entangling_layers(x, w):
    qml.IQPEmbedding(x, WIRES, n_repeats=2)
    qml.StronglyEntanglingLayers(w, WIRES)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (apply_assorted_gates, (2,)),
        (apply_entangling_layers, (2, 3, 3)),
        (lambda x, w: qml.QAOAEmbedding(x, w, WIRES), (2, 6)),
        (lambda x, w: (qml.AngleEmbedding(x, WIRES), qml.BasicEntanglerLayers(w, WIRES)), (1, 3)),
    ],
)
def test_from_pennylane_matches_pennylane(function, shape, rng):
    def compute_matrix(x, w):
        return qml.matrix(qml.tape.make_qscript(function)(x, w.reshape(shape)), wire_order=WIRES)

    embedding = gq.Embedding.from_pennylane(function, qubits=3, features=3, weights=shape)
    assert_same_unitary(embedding, compute_matrix, rng)


def test_from_pennylane_takes_qnode_without_weights(rng):
    @qml.qnode(qml.device("default.qubit", wires=3))
    def compute_state(x):
        qml.IQPEmbedding(x, WIRES)
        return qml.state()

    embedding = gq.Embedding.from_pennylane(compute_state, qubits=3, features=3)
    assert_same_unitary(embedding, lambda x, _: qml.matrix(compute_state)(x), rng)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: qml.X(0) if x[0] > 0 else None, "must not branch on a value"),
        (lambda x: qml.X(0) if x[0] == 1 else None, "must not branch on a value"),
        (lambda x: qml.AmplitudeEmbedding(x, [0], normalize=True), "gq.AmplitudeEmbedding"),
        (lambda x: qml.RX(x[0], "a"), r"wires \['a'\], but qubits=1"),
        (lambda x: qml.BitFlip(0.1, 0), "BitFlip does not decompose"),
        (lambda x: qml.measure(0), "does not decompose"),
    ],
)
def test_from_pennylane_rejects_function_that_is_not_a_fixed_unitary(function, message):
    with pytest.raises(ValueError, match=message):
        gq.Embedding.from_pennylane(function, qubits=1, features=2)
