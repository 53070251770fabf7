import cirq
import numpy as np
import pytest
import sympy

import gqsim_cirq as gq
from gqsim_cirq.circuits.symbols import SUPPORTED_FUNCTIONS


class CustomGate(cirq.Gate):
    """A gate that Cirq's JSON cannot represent, with a decomposition."""

    def __init__(self, angle):
        self.angle = angle

    def _num_qubits_(self):
        return 2

    def _decompose_(self, qubits):
        return [cirq.CNOT(*qubits), cirq.ry(self.angle)(qubits[1])]

    def _is_parameterized_(self):
        return cirq.is_parameterized(self.angle)

    def _parameter_names_(self):
        return cirq.parameter_names(self.angle)


def build_custom_circuit(qubits, x, w):
    for function in SUPPORTED_FUNCTIONS:
        angle = function(x[0], x[1]) if function is sympy.atan2 else function(x[0] * w[0] / 7)
        yield cirq.rx(angle)(qubits[0]), cirq.ry(sympy.sqrt(x[1]) + x[0] ** 2 / 3)(qubits[1])
        yield cirq.CZ(*qubits)
    yield CustomGate(w[1]).on(*qubits), CustomGate(0.4).on(*qubits)
    yield cirq.H(qubits[0]).with_tags("custom")
    yield cirq.CircuitOperation(cirq.FrozenCircuit(cirq.ISWAP(*qubits) ** 0.3), repetitions=2)


CUSTOM_EMBEDDING = gq.Embedding(build_custom_circuit, qubits=2, features=2, weights=2)
HYBRID_EMBEDDING = gq.HybridEmbedding(gq.QAOAEmbedding(2, 1), 5, bias=False)


@pytest.mark.parametrize(
    "similarity",
    [
        gq.Similarity(gq.QAOAEmbedding(3, 2, 2), method="swap", m=2),
        gq.Similarity(HYBRID_EMBEDDING, CUSTOM_EMBEDDING, "bell", 1),
        gq.Similarity(gq.PairEmbedding.toy(), m=1),
    ],
)
def test_saved_similarity_round_trips(tmp_path, rng, similarity):
    weights, path = similarity.initial_weights(0), tmp_path / "model.json"
    xa, xb = (rng.uniform(0.1, 0.9, (5, width)) for width in similarity.features)
    gq.PairLearner.from_weights(similarity, weights, references=xb).save(path)
    expected = gq.estimate_matrix(similarity, weights, xa, xb).value
    np.testing.assert_allclose(gq.load_model(path).similarities(xa), expected, atol=1e-12)
