import cirq
import numpy as np
import pennylane as qml
import pytest

import gqsim_cirq as gq


@pytest.mark.parametrize(("qubit_count", "feature_count"), [(1, 2), (2, 3), (3, 8), (4, 11)])
def test_amplitude_embedding_compiled_state_matches_pennylane(qubit_count, feature_count, rng):
    embedding = gq.AmplitudeEmbedding(qubit_count, feature_count)
    compiled = gq.compile_for(embedding, gq.Device.load("all_to_all"))
    assert compiled.two_qubit_gates == 2**qubit_count - qubit_count - 1
    for x in (
        rng.normal(size=feature_count),
        -np.eye(feature_count)[1],
        np.full(feature_count, 1e200),
    ):
        template = qml.AmplitudeEmbedding(x / abs(x).max(), range(qubit_count), pad_with=0.0)
        state = compiled.bind([], x).final_state_vector(
            qubit_order=compiled.qubits_after.values(), dtype=np.complex128
        )
        expected = template.state_vector().ravel()
        cirq.testing.assert_allclose_up_to_global_phase(state, expected, atol=1e-10, rtol=0)


def test_amplitude_embedding_gradient_is_exact_at_zero_and_negative_entries(rng):
    xa = np.vstack([np.eye(7), -np.ones(7), rng.integers(-1, 2, (20, 7)) * [1, 1, 0, 0, 1, 1, 1]])
    xa = xa[xa.any(axis=1)]
    z = rng.normal(size=7)
    products, squared_norms = xa @ z, (xa**2).sum(axis=1)
    values = products**2 / squared_norms / (z @ z)
    expected = 2 * (np.outer(products, z) / (z @ z) - values[:, None] * xa) / squared_norms[:, None]
    model = gq.Similarity(gq.AmplitudeEmbedding(3, 7))
    np.testing.assert_allclose(gq.estimate(model, [], xa, z).value, values, atol=1e-12)
    np.testing.assert_allclose(gq.gradient(model, [], xa, z)[1].xa, expected, atol=1e-10)
    np.testing.assert_allclose(gq.gradient(model, [], z, xa)[1].xb, expected, atol=1e-10)


def test_amplitude_embedding_rejects_zero_row_and_too_many_features():
    with pytest.raises(ValueError, match="Row 1 of the features is all zeros"):
        gq.estimate(gq.Similarity(gq.AmplitudeEmbedding(1)), [], [[1, 0], [0, 0]], [1, 1])
    with pytest.raises(ValueError, match="features=5, but qubits=2 encode at most 4"):
        gq.AmplitudeEmbedding(2, 5)
