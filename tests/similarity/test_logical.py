import cirq
import numpy as np
import pytest

import gqsim_cirq as gq

EMBEDDING = gq.QAOAEmbedding(4, 2)


def test_succeeded_rejects_bits_of_unmeasured_qubits():
    with pytest.raises(ValueError, match=r"shape \(10, 9\).*length 1"):
        gq.Similarity(EMBEDDING, method="swap").succeeded(np.zeros((10, 9), dtype=bool))


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"m": 5}, ValueError, "m=5 is more than the embeddings' 4 qubits"),
        ({"m": 1.5}, TypeError, "m must be an integer"),
        ({"method": "swop"}, ValueError, "Did you mean 'swap'"),
        ({"right": gq.QAOAEmbedding(3, 1)}, ValueError, "4 and 3 qubits"),
        ({"right": cirq.Circuit()}, TypeError, "right must be an Embedding"),
        ({"left": gq.PairEmbedding.toy(), "method": "bell"}, ValueError, "method='bell'"),
        (
            {"left": gq.Embedding(lambda q, x, w: cirq.bit_flip(0.1)(q[0]), qubits=1, features=1)},
            ValueError,
            "unitary",
        ),
    ],
)
def test_similarity_rejects_invalid_arguments(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        gq.Similarity(**{"left": EMBEDDING} | arguments)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_bit_flips": -1}, ValueError, "at least 0"),
        ({"max_bit_flips": 0.5}, TypeError, "max_bit_flips"),
        ({"max_bit_flips": 3, "m": 2}, ValueError, "at most m=2"),
        ({"max_bit_flips": 1, "method": "local"}, ValueError, "requires method='overlap'"),
    ],
)
def test_similarity_rejects_invalid_max_bit_flips(options, error, message):
    with pytest.raises(error, match=message):
        gq.Similarity(gq.QAOAEmbedding(3, 1), **options)
