"""Studies train the estimators' models, with any feature map and score."""

import numpy as np
import pandas as pd
import pytest
from support.study_fixtures import Vendor, get_task_ids, run_study, write_iris_csv

import gqsim_cirq as gq
from gqsim_cirq.datasets.dataset import read_dataset
from gqsim_cirq.studies.kinds.train import TrainTask
from gqsim_cirq.studies.task import TaskContext

EXACT = {"device": "none", "shots": "exact", "test_shots": "exact"}
QASM_TEXT = """OPENQASM 3;
include "stdgates.inc";
input float x0; input float x1; input float w;
qubit[2] q;
ry(x0) q[0]; ry(x1) q[1]; cx q[0], q[1]; ry(w) q[1]; rx(x0) q[1];
"""


@pytest.mark.parametrize(
    "settings",
    [
        {"steps": 5},
        {"embedding": "zz", "qubits": 3, "spread": 0.2, "readout": "mean"},
        {"embedding": "qaoa-line", "qubits": 3, "features": 2, "max_bit_flips": 1, "steps": 3},
        {"method": "local", "hybrid": True, "readout": "calibrated", "steps": 3},
        {"method": "tomography", "qubits": 2, "steps": 3},
        {"method": "projected", "gamma": 0.5, "qubits": 2, "steps": 3},
    ],
)
def test_train_task_equals_classifier_with_the_same_settings(tmp_path, settings):
    write_iris_csv(path := tmp_path / "iris.csv")
    data = {"data": path, "label": "target", "seeds": [3]}
    results = run_study(tmp_path / "out", EXACT | data | settings)
    train, test = read_dataset(path, "target").split(0.3, 3)
    classifier = gq.SimilarityClassifier(**settings, random_state=3).fit(train.table, train.labels)
    np.testing.assert_allclose(results.arrays["weights"][0], classifier.weights_, atol=1e-9)
    assert results.table["accuracy"][0] == classifier.score(test.table, test.labels)
    if classifier.weights_.size:
        untrained = classifier.set_params(steps=0).fit(train.table, train.labels)
        assert results.table["untrained_accuracy"][0] == untrained.score(test.table, test.labels)
    else:
        assert "untrained_accuracy" not in results.table


def test_train_task_with_shots_equals_classifier_on_the_same_sampler(monkeypatch):
    monkeypatch.setattr(TrainTask, "create_simulator", lambda *_: gq.BatchSimulator(seed=1))
    settings = {"qubits": 2, "budget": 100_000}
    (point,) = gq.Study(data="wine", device="none", **settings).grid.points.values()
    result = point.config.train_model(TaskContext("id", 2), point.config.create_pipeline(2))
    train, test = gq.make_task("wine", 2).left_split
    classifier = gq.SimilarityClassifier(
        **settings, sampler=gq.BatchSimulator(seed=1), random_state=2
    ).fit(train.table, train.labels)
    np.testing.assert_array_equal(result.model.weights, classifier.weights_)
    matrix = classifier.similarities(test.table)
    np.testing.assert_array_equal(result.model.estimator.decide(matrix), classifier.decide(matrix))


def test_train_task_on_two_spaces_equals_pair_learner(tmp_path):
    settings = {"data": "digit_halves", "data_options": {"digits": [0, 3]}, "steps": 3}
    results = run_study(tmp_path, EXACT | settings)
    data = gq.make_task("digit_halves", 0, digits=(0, 3))
    left, right = data.left_split.train, data.right_split.train
    learner = gq.PairLearner(steps=3, random_state=0)
    learner.fit_labels(left.table, left.labels, right.table, right.labels)
    np.testing.assert_allclose(results.arrays["weights"][0], learner.weights_, atol=1e-9)


def test_train_task_fits_estimator_to_graph(tmp_path):
    settings = {"data": "graph", "pipeline": "estimator", "qubits": 2, "steps": 20}
    row = run_study(tmp_path, EXACT | settings).table.iloc[0]
    assert row["loss"] < row["untrained_loss"]
    assert row["accuracy"] > 0.9


@pytest.mark.parametrize("data", ["wine", "digit_halves"])
@pytest.mark.parametrize(
    "limit", [{"budget": 1000}, {"device_seconds": 300}, {"steps": 2, "shots": 10}]
)
def test_train_task_with_estimator_stays_within_each_limit(tmp_path, data, limit):
    settings = {"data": data, "qubits": 2, "device": "line", "test_rows": 8} | limit
    row = run_study(tmp_path, settings).done.iloc[0]
    assert 0 < row["shots_used"] <= limit.get("budget", np.inf)
    assert row["device_seconds_used"] <= limit.get("device_seconds", np.inf)


def test_train_task_takes_embedding_from_file_function_and_object(tmp_path):
    (tmp_path / "map.qasm").write_text(QASM_TEXT)
    module_text = f"import gqsim_cirq as gq\nTEXT = {QASM_TEXT!r}\n"
    module_text += "def build(): return gq.Embedding.from_qasm(TEXT, features=['x0', 'x1'], "
    (tmp_path / "my_study_maps.py").write_text(module_text + "weights=['w'])\n")
    (path := tmp_path / "study.toml").write_text('data = "iris"\nembedding = "map.qasm"\nsteps = 2')
    function_path = tmp_path / "function.toml"
    function_path.write_text(path.read_text().replace("map.qasm", "my_study_maps:build"))
    embedding = gq.Embedding.from_qasm(QASM_TEXT, features=["x0", "x1"], weights=["w"])
    studies = [gq.Study.load(path, **EXACT), gq.Study.load(function_path, **EXACT)]
    studies.append(gq.Study(data="iris", embedding=embedding, steps=2, **EXACT))
    tables = [
        study.run(tmp_path / str(index), workers=1, progress=False).done
        for index, study in enumerate(studies)
    ]
    assert [table["embedding"][0] for table in tables[:2]] == ["map.qasm", "my_study_maps:build"]
    assert len({(table["task"][0], table["loss"][0]) for table in tables}) == 1
    (tmp_path / "map.qasm").write_text(QASM_TEXT.replace("rx(", "rz("))
    assert list(gq.Study.load(path, **EXACT).grid.points) != [tables[0]["task"][0]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pipeline": "paper", "spread": 0.1}, "spread requires pipeline"),
        ({"embedding": "qoao"}, "Unknown embedding"),
        ({"embedding": "missing.qasm"}, "is not a file"),
        ({"embedding": 3}, "embedding"),
        ({"data": pd.DataFrame({"a": [1]})}, "data must be .* path of a file, not .* DataFrame"),
        ({"noise": gq.Noise.load("readout")}, "noise must be a built-in name"),
        ({"spread": -1}, "positive number"),
        ({"readout": "meen"}, "readout"),
        ({"data": "images", "readout": "mean"}, "one space"),
        ({"options": {"batch": 8}}, "requires an optimizer"),
        ({"kind": "curve", "embedding": "zz"}, "with weights"),
        ({"copies": 2}, "requires a device"),
    ],
)
def test_study_rejects_invalid_model_before_running(settings, message):
    with pytest.raises(ValueError, match=message):
        gq.Study(**(EXACT | {"data": "wine"} | settings)).usage()


def test_task_id_differs_for_each_model_setting():
    changes = [{}, {"pipeline": "paper"}, {"embedding": "zz"}, {"spread": 0.1}, {"features": 2}]
    changes += [{"readout": "mean"}, {"hybrid": True}, {"max_bit_flips": 1}, {"copies": 2}]
    changes += [{"dynamical_decoupling": True}, {"noise": "calibrated+drift"}]
    assert len(get_task_ids(data="wine", cases=changes)) == len(changes)
    explicit_defaults = {"max_bit_flips": 0, "copies": 1, "dynamical_decoupling": False}
    assert get_task_ids(data="wine", **explicit_defaults) == get_task_ids(data="wine")


@pytest.mark.parametrize("pipeline", ["paper", "estimator"])
def test_iris_task_holds_out_no_copy_of_a_training_row(pipeline):
    (point,) = gq.Study(data="iris", pipeline=pipeline).grid.points.values()
    test_counts = set()
    for seed in range(8):
        data = point.config.load_data(seed)
        assert np.linalg.norm(data.test_xa[:, np.newaxis] - data.xa, axis=2).min() > 1e-6
        assert len(data.left_split.test) == len(data.test_xa) == len(data.test_labels_a)
        test_counts.add(len(data.test_xa))
    assert test_counts == {44, 45}


def test_train_task_usage_bounds_shots_of_tiled_estimator_and_control(tmp_path):
    settings = {"data": "wine", "qubits": 2, "layers": 1, "steps": 1, "copies": 2, "references": 1}
    settings |= {"budget": 5000, "test_rows": 6, "sampler": (vendor := Vendor("mock"))}
    shot_bound = gq.Study(**settings).usage().shots
    assert len(run_study(tmp_path, settings).done) == 1
    assert 0.8 * shot_bound <= vendor.shot_count <= shot_bound
    shot_count = vendor.shot_count
    run_study(tmp_path, settings | {"test_shots": 1000})
    assert (
        0
        < vendor.shot_count - shot_count
        == gq.Study(**settings, test_shots=1100).usage().shots - shot_bound
    )


def test_train_task_runs_noisy_line_beyond_the_state_vector(tmp_path):
    settings = {"data": "wine", "embedding": "reuploading-line", "qubits": 40, "layers": 1}
    settings |= {"noise": "calibrated", "budget": 100_000, "steps": 1, "test_rows": 15}
    row = run_study(tmp_path, settings | {"references": 2}).done.iloc[0]
    assert row["qubits_used"] == 40
    assert row["accuracy"] > 0.7
