import json
from pathlib import Path

import cirq
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import gqsim_cirq as gq

# Release 0.3.0 computed expected_predictions.json from these files, for the rows `QUERIES`.
VERSION_1_DIRECTORY = Path(__file__).parent / "models_version_1"
IRIS = load_iris(as_frame=True)
X, Y = IRIS.data, pd.Series(IRIS.target_names[IRIS.target], name="species")
QUERIES = X.iloc[[3, 64, 127]]
COMMON_KEYS = "spread format version kind settings backend similarity weights left right references"
COMMON_SETTINGS = (
    "embedding features hybrid layers loss m method optimizer qubits random_state spread steps "
    "gamma max_bit_flips"
)


def fit_graph_completer():
    graph = nx.grid_2d_graph(3, 3)
    table = pd.DataFrame(X[:9].to_numpy(), list(graph), X.columns)
    return gq.GraphCompleter(steps=2).fit(graph, table, unknown=[((0, 0), (2, 2))])


@pytest.mark.parametrize(
    ("fit_estimator", "kind", "keys", "settings"),
    [
        (
            lambda: gq.SimilarityClassifier(steps=2).fit(X, Y),
            "classifier",
            "label classes reference_classes head",
            "readout reduction references",
        ),
        (
            lambda: gq.SimilarityClassifier(steps=2, readout="mean").fit(X, IRIS.target == 1),
            "classifier",
            "label classes reference_classes",
            "readout reduction references",
        ),
        (
            lambda: gq.PlacedClassifier(steps=2).fit(X, Y),
            "placed",
            "label classes reference_classes head",
            "points reach reduction",
        ),
        (
            lambda: gq.SimilarityKernel(steps=2).fit(X, Y),
            "kernel",
            "label",
            "diagonal landmarks reduction target_type",
        ),
        (
            lambda: gq.PairLearner(steps=2).fit_labels(X, Y, X.iloc[:, :2], Y),
            "pairs",
            "label classes pos_label reference_labels odds",
            "pos_label split tied",
        ),
        (fit_graph_completer, "graph", "reference_names odds known", "tied"),
    ],
)
def test_save_writes_pinned_keys_and_round_trips(tmp_path, fit_estimator, kind, keys, settings):
    estimator, path = fit_estimator(), tmp_path / "model.json"
    estimator.save(path)
    content = json.loads(path.read_text())
    assert (content["format"], content["version"], content["kind"]) == ("gqsim-model", 2, kind)
    assert set(content) == set(f"{COMMON_KEYS} {keys}".split())
    assert set(content["settings"]) == set(f"{COMMON_SETTINGS} {settings}".split())
    unsaved_parameters = estimator.get_params().keys() - content["settings"].keys()
    assert unsaved_parameters == {"sampler", "device", "noise", "shots", "mitigation", "budget"}
    loaded = gq.load_model(path)
    assert type(loaded) is type(estimator)
    matrix = loaded.similarities(X)
    np.testing.assert_allclose(matrix, estimator.similarities(X), atol=1e-12)
    np.testing.assert_array_equal(loaded.decide(matrix), estimator.decide(matrix))
    loaded.save(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_text() == path.read_text()


@pytest.mark.parametrize(
    ("name", "predict"),
    [
        ("classifier_landmarks", lambda model: model.predict_proba(QUERIES)),
        ("classifier_mean", lambda model: model.predict_proba(QUERIES)),
        ("classifier_shots", lambda model: model.on(shots=None).predict_proba(QUERIES)),
        ("placed", lambda model: model.predict_proba(QUERIES)),
        ("kernel", lambda model: model.transform(QUERIES[:1])),
        ("pairs_labels", lambda model: model.predict_proba(QUERIES)),
        ("pairs_text", lambda model: model.predict_proba(QUERIES.iloc[:, [0, 2]])),
        ("graph", lambda model: model.predict_proba([(0, 30), (0, 130), (70, 80)])),
    ],
)
def test_load_model_reproduces_version_1_predictions(tmp_path, name, predict):
    expected = json.loads((VERSION_1_DIRECTORY / "expected_predictions.json").read_text())[name]
    model = gq.load_model(VERSION_1_DIRECTORY / f"{name}.json")
    model.save(tmp_path / "version_2.json")
    for loaded in (model, gq.load_model(tmp_path / "version_2.json")):
        np.testing.assert_allclose(predict(loaded), expected, atol=1e-8)


def test_load_model_restores_named_simulator_and_warns_for_sampler_object(tmp_path, willow_noise):
    model, path = gq.SimilarityClassifier(steps=0, noise="calibrated"), tmp_path / "model.json"
    model.fit(X, Y).save(path)
    noisy_matrix = gq.load_model(path).similarities(X[:3])
    np.testing.assert_allclose(noisy_matrix, model.similarities(X[:3]), atol=1e-9)
    assert gq.load_model(path, noise=None).similarities(X[:3]).max() > noisy_matrix.max()
    model.set_params(noise=None, sampler=gq.BatchSimulator(willow_noise)).fit(X, Y).save(path)
    with pytest.warns(UserWarning, match="fitted on sampler BatchSimulator"):
        gq.load_model(path)


def replace_first_gate(content, **gate):
    content["similarity"]["left"]["inputs"] = None
    content["similarity"]["left"]["circuit"]["moments"][0]["operations"][0]["gate"] = gate


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content.update(version=3), "version 3.*Upgrade"),
        (lambda content: content.update(format="other"), "not a gqsim-model file"),
        (lambda content: content["weights"].pop(), "corrupt.*weights"),
        (lambda content: content["classes"].pop(), "corrupt"),
        (lambda content: content.pop("classes"), "corrupt"),
        (lambda content: content["left"]["scale"].pop(), "left"),
        (lambda content: content["settings"].update(qbits=3), "Unknown setting 'qbits'"),
        (lambda content: content["settings"].update(sampler="engine"), "Unknown setting 'sampler'"),
        (lambda content: content["backend"].update(sampler="engine"), "backend.sampler"),
        (lambda content: content["backend"].update(noise="noise.toml"), "built-in name"),
        (lambda content: replace_first_gate(content, cirq_type="Rx", rads="print(1)"), "number"),
        (lambda content: replace_first_gate(content, cirq_type="pandas.Index"), "pandas.Index"),
    ],
)
def test_load_model_rejects_corrupt_and_newer_files(tmp_path, corrupt, message):
    content = json.loads((VERSION_1_DIRECTORY / "classifier_landmarks.json").read_text())
    corrupt(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=message):
        gq.load_model(tmp_path / "model.json")


def test_load_model_reuses_measurements_of_embedding_that_saving_decomposes(tmp_path):
    class CustomGate(cirq.Gate):
        def __init__(self, angle):
            self.angle = angle

        def _num_qubits_(self):
            return 2

        def _is_parameterized_(self):
            return True

        def _parameter_names_(self):
            return cirq.parameter_names(self.angle)

        def _decompose_(self, qubits):
            return [cirq.H(qubits[0]), cirq.CNOT(*qubits), cirq.rz(self.angle)(qubits[1])]

    def build_operations(qubits, x, w):
        yield CustomGate(x[0]).on(*qubits[:2]), cirq.rx(x[1])(qubits[2]), cirq.ry(x[0])(qubits[2])

    embedding = gq.Embedding(build_operations, qubits=3, features=2)
    x = np.random.default_rng(0).uniform(0, 1, (4, 2))
    kernel = gq.SimilarityKernel(embedding=embedding, method="projected", shots=10**10).fit(x)
    kernel.save(tmp_path / "kernel.json")
    loaded = gq.load_model(tmp_path / "kernel.json")
    assert loaded.reference_measurements_ is not None
    np.testing.assert_allclose(loaded.transform(x[:2]), kernel.transform(x[:2]), atol=1e-3)
