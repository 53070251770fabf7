import json

import cirq
import numpy as np
import pytest

import gqsim_cirq as gq
from gqsim_cirq.embeddings.resolver import BUILTIN_EMBEDDINGS

QASM = """OPENQASM 3.0;
include "stdgates.inc";
input float x0; input float x1; input float w;
qubit[2] q;
ry(x0) q[0]; ry(x1) q[1]; cx q[0], q[1]; rx(w) q[1]; ry(x0) q[1];
"""
MODULE = """import gqsim_cirq as gq
def build_map(qubits, features):
    return gq.QAOAEmbedding(qubits, 1, features, topology="line", local_field="X")
"""


def assert_round_trip(model, path, x):
    model.save(path)
    loaded = gq.load_model(path, shots=None)
    expected = model.on(shots=None).predict_proba(x)
    np.testing.assert_allclose(loaded.predict_proba(x), expected, atol=1e-9)
    return loaded


@pytest.mark.parametrize("name", [*BUILTIN_EMBEDDINGS, "map.qasm", "user_feature_map:build_map"])
def test_named_embedding_fits_saves_and_loads(tmp_path, monkeypatch, load_split, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map.qasm").write_text(QASM)
    (tmp_path / "user_feature_map.py").write_text(MODULE)
    train, test = load_split("iris")
    model = gq.SimilarityClassifier(embedding=name, qubits=3, steps=3, random_state=0).fit(*train)
    assert model.score(*test) > 0.7
    (tmp_path / "map.qasm").unlink()
    loaded = assert_round_trip(model, tmp_path / "model.json", test[0])
    assert loaded.embedding == (name if name in BUILTIN_EMBEDDINGS else None)


def test_hybrid_and_features_apply_to_named_embedding(tmp_path, load_split):
    train, test = load_split("wine")
    model = gq.SimilarityClassifier(embedding="zz", features=3, hybrid=True, steps=2).fit(*train)
    assert model.similarity_.num_weights == 3 * (3 + 1)
    assert_round_trip(model, tmp_path / "model.json", test[0])


def test_load_model_rejects_embedding_that_names_module(tmp_path, load_split):
    path = tmp_path / "model.json"
    gq.SimilarityClassifier(spread=0.6, steps=0).fit(*load_split("iris")[0]).save(path)
    content = json.loads(path.read_text())
    content["settings"]["embedding"] = "user_feature_map:build_map"
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="embedding"):
        gq.load_model(path)


@pytest.mark.parametrize("score", [{"method": "local"}, {"max_bit_flips": 3}])
def test_wide_classifier_fits_saves_and_loads(tmp_path, rng, score):
    y = np.arange(40) % 2
    x = rng.normal(size=(40, 30)) + y[:, np.newaxis]
    parameters = {"embedding": "reuploading-line", "qubits": 30, "layers": 1, "references": 4}
    model = gq.SimilarityClassifier(steps=1, random_state=0, **parameters, **score)
    assert model.fit(x[:24], y[:24]).score(x[24:], y[24:]) > 0.8
    similarity = assert_round_trip(model, tmp_path / "model.json", x[24:]).similarity_
    assert [getattr(similarity, key) for key in score] == list(score.values())


def test_loaded_measurements_apply_to_embedding_with_custom_gate(tmp_path, rng):
    class CustomHadamard(cirq.Gate):
        def _num_qubits_(self):
            return 1

        def _unitary_(self):
            return cirq.unitary(cirq.H)

    embedding = gq.Embedding(
        lambda q, x, w: [CustomHadamard().on(q[0]), cirq.rz(x[0])(q[0])], qubits=1, features=1
    )
    x = rng.normal(size=(5, 1))
    kernel = gq.SimilarityKernel(
        embedding=embedding, method="tomography", shots=10**4, random_state=0
    )
    kernel.fit(x).save(tmp_path / "model.json")
    angles = kernel.compute_angles(x)
    actual = gq.load_model(tmp_path / "model.json").transform(x)
    np.testing.assert_allclose(actual, np.cos((angles - angles.T) / 2) ** 2, atol=0.03)
