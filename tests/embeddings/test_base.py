import cirq
import numpy as np
import pytest
import sympy
from support.embedding_references import assert_same_unitary

import gqsim_cirq as gq


def test_pair_embedding_toy_matches_equations_12_and_13():
    x, z = np.linspace(0, 2 * np.pi, 9), np.linspace(0, 2 * np.pi, 7)
    two_qubit_values, one_qubit_values = (
        gq.estimate_matrix(gq.Similarity(gq.PairEmbedding.toy(), m=m), [], x, z).value
        for m in (2, 1)
    )
    equation_12 = np.outer(np.cos(x / 2), np.cos(z / 2)) ** 2
    equation_13 = np.outer(np.cos(x), np.cos(z)) / 2 + 0.5
    np.testing.assert_allclose(two_qubit_values, equation_12, atol=1e-12)
    np.testing.assert_allclose(one_qubit_values, equation_13, atol=1e-12)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda q, x, w: cirq.rx(np.sin(x[0]))(q[0]), "SymPy's functions"),
        (lambda q, x, w: cirq.rx(w[0])(q[0]), "w has 0"),
        (lambda q, x, w: None, "must return a circuit"),
        (lambda q, x, w: cirq.measure(q), "must not measure"),
        (lambda q, x, w: cirq.X(cirq.q(7)), r"LineQubit\(7\).*qubits=1"),
        (lambda q, x, w: cirq.rx(sympy.Symbol("y"))(q[0]), r"unknown symbols \['y'\]"),
    ],
)
def test_embedding_rejects_invalid_circuit(build, message):
    with pytest.raises(ValueError, match=message):
        gq.Embedding(build, qubits=1, features=1)


def test_embedding_takes_circuit_on_any_qubits_in_sorted_order():
    def build_operations(qubits, x, w):
        return [cirq.rx(x[0])(qubits[1]), cirq.CNOT(qubits[1], qubits[0])]

    circuit = cirq.Circuit(build_operations(cirq.GridQubit.rect(2, 1), [sympy.Symbol("x0")], []))
    expected = gq.Embedding(build_operations, qubits=2, features=1).circuit
    assert gq.Embedding(circuit, qubits=2, features=1).circuit == expected
    with pytest.raises(ValueError, match="use Embedding.from_cirq"):
        gq.Embedding(circuit, qubits=3, features=1)


def test_from_cirq_renames_symbols_simultaneously_and_orders_qubits(rng):
    (a, b, idle), (x0, x1, angle) = cirq.NamedQubit.range(3, prefix="q"), sympy.symbols("x0 x1 θ")
    circuit = cirq.Circuit(
        cirq.ry(x0)(a), cirq.rx(x1 * angle)(b).controlled_by(a), cirq.ZZ(a, b) ** sympy.sin(x0 - x1)
    )
    order = [b, idle, a]
    embedding = gq.Embedding.from_cirq(circuit, features=["x1", x0], weights=["θ"], qubits=order)

    def compute_matrix(x, weights):
        resolver = {x1: x[0], x0: x[1], angle: weights[0]}
        return cirq.resolve_parameters(circuit, resolver).unitary(order)

    assert_same_unitary(embedding, compute_matrix, rng)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"features": "ab"}, TypeError, "features must be a list"),
        ({"features": ["a"]}, ValueError, r"\['b'\] must be in `features` or `weights`"),
        ({"features": ["a", "c"]}, ValueError, "'c', which is not a parameter"),
        ({"features": ["a", "b"], "weights": ["b"]}, ValueError, "'b' is listed twice"),
        ({"features": ["a", "b"], "qubits": [cirq.q(1)]}, ValueError, "must list each"),
    ],
)
def test_from_cirq_rejects_invalid_arguments(arguments, error, message):
    circuit = cirq.Circuit(cirq.rx(sympy.Symbol("a") + sympy.Symbol("b"))(cirq.q(0)))
    with pytest.raises(error, match=message):
        gq.Embedding.from_cirq(circuit, **arguments)


@pytest.mark.parametrize("embedding", [gq.ZZFeatureMap(2), gq.PairEmbedding.toy()])
def test_embedding_html_shows_class_and_sizes(embedding):
    html = embedding._repr_html_()
    assert f"{type(embedding).__name__}(qubits=2" in html
    assert "Weights" in html
