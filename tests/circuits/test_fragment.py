import cirq
import numpy as np
import pytest
import sympy
from support.random_circuits import compute_reference_similarity, make_random_inputs

import gqsim_cirq as gq


def test_fragment_symbols_and_measurement_key_match_release_0_3_0():
    model = gq.Similarity(gq.QAOAEmbedding(qubits=1, layers=1))
    exponents = [str(op.gate.exponent) for op in model.circuit[:-1].all_operations()]
    assert exponents == ["t3", "t4", "t5", "t2", "t1", "t0"]
    assert model.circuit.all_measurement_key_names() == {"m"}


def test_fragment_without_symbols_has_placeholder_sweep_of_release_0_3_0():
    model = gq.Similarity(gq.Embedding(lambda q, x, w: cirq.H(q[0]), qubits=1, features=1))
    assert model.sweep([], np.zeros((2, 1)), [0.0]) == cirq.Points("unused", [0.0, 0.0])


@pytest.mark.parametrize("method", ["overlap", "swap", "bell"])
@pytest.mark.parametrize("order", [1, -1])
def test_fragment_treats_sympy_constant_as_number(method, order, rng):
    a, b = cirq.LineQubit.range(2)
    rotations = [cirq.rx(sympy.pi / 3)(a), cirq.ry(sympy.Symbol("x0"))(a)][::order]
    embedding = gq.Embedding(cirq.Circuit(rotations, cirq.CNOT(a, b)), qubits=2, features=1)
    model = gq.Similarity(embedding, method=method, m=1)
    weights, xa, xb = make_random_inputs(rng, model, 1)
    actual = gq.estimate(model, weights, xa, xb).value[0]
    assert actual == pytest.approx(
        compute_reference_similarity(model, weights, xa[0], xb[0]), abs=1e-12
    )
