import sys

import numpy as np
import pytest

import gqsim_cirq as gq
from gqsim_cirq.embeddings.resolver import (
    BUILTIN_EMBEDDINGS,
    compute_embedding_digest,
    resolve_embedding,
)

QASM_TEXT = """
input float theta; input float x_b; input float _x_a_; qubit[2] q;
ry(x_b) q[0]; rx(_x_a_) q[1]; cz q[0], q[1]; ry(theta * x_b) q[1];
"""
MODULE_TEXT = """
import gqsim_cirq as gq

fixed = gq.ZZFeatureMap(2)
def build_map(qubits, features): return gq.ZZFeatureMap(qubits, features=features)
def build_circuit(qubits, x, w): return []
def return_nothing(): pass
"""


@pytest.fixture
def resolve_in_directory(tmp_path):
    (tmp_path / "map.qasm").write_text(QASM_TEXT)
    (tmp_path / "no_features.qasm").write_text("input float a; qubit q; rx(a) q;")
    (tmp_path / "user_maps.py").write_text(MODULE_TEXT)
    yield lambda name, **counts: resolve_embedding(
        name, qubits=3, layers=2, directory=tmp_path, **counts
    )
    sys.modules.pop("user_maps", None)


def test_resolve_embedding_without_features_gives_capacity():
    capacities = [resolve_embedding(n, qubits=4, layers=2).features for n in BUILTIN_EMBEDDINGS]
    assert capacities == [4, 4, 12, 12, 4, 4, 4, 24, 8, 16]


@pytest.mark.parametrize("name", [*BUILTIN_EMBEDDINGS, "map.qasm"])
def test_resolve_embedding_result_compiles_trains_and_saves(
    name, resolve_in_directory, tmp_path, rng
):
    embedding = gq.HybridEmbedding(resolve_in_directory(name, features=2), 2)
    model = gq.Similarity(embedding)
    x = rng.normal(size=(12, 2))
    labels, weights = x[:, 0] > x[:, 1], model.initial_weights(0)
    compiled = gq.compile_for(model, gq.Device.load("willow_pink"))
    expected = gq.estimate_matrix(model, weights, x, x).value
    np.testing.assert_allclose(
        gq.estimate_matrix(compiled, weights, x, x).value, expected, atol=1e-9
    )
    pairs = gq.Pairs.from_labels(x, labels)
    fit = gq.train(model, pairs, optimizer="lbfgs", steps=3, seed=0)
    assert gq.exact_loss(model, fit.weights, pairs) < gq.exact_loss(
        model, fit.initial_weights, pairs
    )
    kernel = gq.SimilarityKernel(embedding=embedding, steps=1, random_state=0).fit(x, labels)
    kernel.save(tmp_path / "model.json")
    loaded = gq.load_model(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.transform(x), kernel.transform(x), atol=1e-12)


def test_resolve_embedding_takes_qasm_inputs_that_start_with_x_as_features(resolve_in_directory):
    expected = gq.Embedding.from_qasm(QASM_TEXT, features=["x_b", "_x_a_"], weights=["theta"])
    assert resolve_in_directory("map.qasm").circuit == expected.circuit


def test_resolve_embedding_passes_declared_counts_to_function(resolve_in_directory):
    search_path = list(sys.path)
    assert resolve_in_directory("user_maps:fixed").qubits == 2
    assert resolve_in_directory("user_maps:build_map").features == 3
    assert resolve_in_directory("user_maps:build_map", features=2).features == 2
    assert sys.path == search_path


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("qoaa", "Did you mean 'qaoa'"),
        ("no_features.qasm", r"no_features.qasm: .* must start with 'x', .* \['a'\]"),
        ("user_maps:missing", "Cannot import embedding='user_maps:missing'"),
        ("user_maps:build_circuit", r"Its parameters are \(qubits, x, w\)"),
        ("user_maps:return_nothing", "It returned NoneType"),
    ],
)
def test_resolve_embedding_rejects_invalid_name(name, message, resolve_in_directory):
    with pytest.raises(ValueError, match=message):
        resolve_in_directory(name)


def test_compute_embedding_digest_depends_only_on_content(resolve_in_directory, tmp_path):
    def compute_file_digest(text):
        (tmp_path / "map.qasm").write_text(text)
        return compute_embedding_digest(resolve_in_directory("map.qasm"))

    # Study logs store this digest.
    assert compute_file_digest(QASM_TEXT) == "229fb447483230825a7b"
    assert (
        compute_file_digest("// A comment" + QASM_TEXT.replace("theta", "phi"))
        == "229fb447483230825a7b"
    )
    assert compute_file_digest(QASM_TEXT.replace("rx", "ry")) != "229fb447483230825a7b"


def test_compute_embedding_digest_depends_on_encoder():
    class ReversedEmbedding(gq.AmplitudeEmbedding):
        def encode(self, weights, x):
            return super().encode(weights, x[:, ::-1])

    digests = map(compute_embedding_digest, [gq.AmplitudeEmbedding(2), ReversedEmbedding(2)])
    assert len(set(digests)) == 2
