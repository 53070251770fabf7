import json

import cirq
import numpy as np
import pytest

import gqsim_cirq as gq
from gqsim_cirq.backends.compiled_json import (
    compute_similarity_digest,
    decode_compiled,
    encode_compiled,
)


@pytest.mark.parametrize(
    ("device_name", "method"),
    [("willow_pink", "overlap"), ("weber", "swap"), ("rainbow", "bell"), ("ionq", "swap")],
)
def test_decode_compiled_restores_circuit_angles_and_placements(device_name, method, rng):
    similarity, device = (
        gq.Similarity(gq.QAOAEmbedding(3, 2), method=method),
        gq.Device.load(device_name),
    )
    model = gq.compile_for(similarity, device, dynamical_decoupling=method == "swap")
    decoded = decode_compiled(json.loads(json.dumps(encode_compiled(model))), similarity, device)
    inputs = model.initial_weights(0), *rng.normal(size=(2, 4, 3))
    assert cirq.to_json(decoded.circuit) == cirq.to_json(model.circuit)
    assert decoded.sweep(*inputs) == model.sweep(*inputs)
    assert (decoded.placements, decoded.qubits_after) == (model.placements, model.qubits_after)


def test_decode_compiled_restores_right_side_of_object_method(willow):
    similarity = gq.Similarity(gq.QAOAEmbedding(2, 1), gq.QAOAEmbedding(2, 2), "tomography")
    model = gq.compile_for(similarity, willow)
    decoded = decode_compiled(json.loads(json.dumps(encode_compiled(model))), similarity, willow)
    arguments = model.initial_weights(0), [[0.3, 0.7]]
    expected = gq.build_object_sweep(model, *arguments, side=1)
    assert gq.build_object_sweep(decoded, *arguments, side=1) == expected
    other = gq.Similarity(gq.QAOAEmbedding(2, 1), gq.QAOAEmbedding(2, 3), "tomography")
    assert compute_similarity_digest(other) != compute_similarity_digest(similarity)


def test_similarity_digest_depends_on_expressions_but_not_on_rounding():
    def compute_digest(factor, index=0, **options):
        def build_circuit(qubits, x, weights):
            return [cirq.rx(factor * x[index])(qubits[0]), cirq.CNOT(*qubits)]

        embedding = gq.Embedding(build_circuit, qubits=2, features=2)
        return compute_similarity_digest(gq.Similarity(embedding, **options))

    assert compute_digest(0.7) == compute_digest(np.nextafter(0.7, 1))
    digests = [compute_digest(0.7), compute_digest(0.7001), compute_digest(0.7, 1)]
    digests += [compute_digest(0.7, m=1), compute_digest(0.7, max_bit_flips=1)]
    assert len({*digests, compute_digest(0.7, method="bell")}) == 6
