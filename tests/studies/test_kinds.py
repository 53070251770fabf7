"""The measures of each kind of task, against direct calculations."""

import numpy as np
import pandas as pd
import pytest
from support.study_fixtures import SMALL_TRAINING, run_study, write_iris_csv

import gqsim_cirq as gq

EXACT_TRAINING = {"label": "k", "device": "none", "optimizer": "lbfgs", "test_shots": "exact"}
EXACT_TRAINING |= {"pipeline": "paper"}


def test_train_task_scores_match_direct_calculation_under_test_noise(tmp_path):
    settings = {"noise": "readout", "noise_scale": 3, "seeds": [4], "references": 100}
    settings |= {"test_noise": "depolarizing", "test_noise_scale": 20, "test_shots": "exact"}
    results = run_study(tmp_path, SMALL_TRAINING | settings)
    data, device = gq.make_task("moons", 4, qubits=2), gq.Device.load("line")
    model = gq.compile_for(gq.similarity_for(data), device)
    sampler = gq.BatchSimulator(gq.Noise.load("depolarizing").scaled(20).model(device))
    trained_weights, row = results.arrays["weights"][0], results.table.iloc[0]
    for prefix, weights in {"": trained_weights, "untrained_": model.initial_weights(4)}.items():
        matrix = gq.estimate_matrix(model, weights, data.test_xa, data.xb, sampler=sampler).value
        class_means = [matrix[:, data.labels_b == label].mean(axis=1) for label in (0, 1)]
        expected_accuracy = np.mean(np.argmax(class_means, axis=0) == data.test_labels_a)
        assert row[f"{prefix}accuracy"] == expected_accuracy
        matrix = gq.estimate_matrix(model, weights, data.xa, data.xb, sampler=sampler).value
        is_similar = data.labels_a[:, np.newaxis] == data.labels_b
        loss = (np.mean((1 - matrix[is_similar]) ** 2) + np.mean(matrix[~is_similar] ** 2)) / 2
        assert row[f"{prefix}loss"] == pytest.approx(loss, abs=1e-12)
    assert 4000 < row["shots_used"] <= 5000


def test_train_task_accepts_device_seconds_and_graph_data(tmp_path):
    settings = {"data": "graph", "budget": None, "device_seconds": 300, "seeds": 3}
    table = run_study(tmp_path, SMALL_TRAINING | settings).table
    assert table["device_seconds_used"].between(150, 300).all()
    assert table["loss"].mean() < table["untrained_loss"].mean()
    assert table["accuracy"].mean() > table["untrained_accuracy"].mean()


@pytest.mark.parametrize("has_id_column", [False, True])
def test_train_task_holds_out_no_copy_of_a_training_row(tmp_path, rng, has_id_column):
    table = pd.DataFrame(np.tile(rng.normal(size=(20, 4)).round(3), (3, 1))).add_prefix("c")
    table = table.assign(k=np.arange(60) % 4).rename_axis("id")
    table.to_csv(path := tmp_path / "data.csv", index=has_id_column)
    (point,) = gq.Study(**EXACT_TRAINING, data=path).grid.points.values()
    for seed in range(5):
        data = point.config.load_data(seed)
        assert len(data.test_xa) >= 12
        assert np.linalg.norm(data.test_xa[:, np.newaxis] - data.xa, axis=2).min() > 1e-3


def test_train_task_classical_control_uses_unreduced_features(tmp_path, rng):
    # Two latent factors dominate the variance, and only the last column predicts the class.
    labels = np.arange(200) % 2
    noise_columns = rng.normal(size=(200, 2)).repeat(5, axis=1) + 0.1 * rng.normal(size=(200, 10))
    table = pd.DataFrame(noise_columns).add_prefix("c")
    table = table.assign(signal=labels + 0.05 * rng.normal(size=200), k=labels)
    table.to_csv(path := tmp_path / "data.csv", index=False)
    settings = EXACT_TRAINING | {"data": path, "qubits": 2, "steps": 1}
    row = run_study(tmp_path / "out", settings).table.iloc[0]
    assert row["classical_accuracy"] == 1
    assert row["accuracy"] < 0.8


def test_train_task_reads_data_with_encoding(tmp_path):
    iris = write_iris_csv(path := tmp_path / "iris.csv").rename(columns={"target": "espèce"})
    iris.to_csv(path, index=False, encoding="latin-1")
    settings = EXACT_TRAINING | {"data": path, "label": "espèce", "qubits": 2, "steps": 1}
    with pytest.raises(ValueError, match="encoding"):
        gq.Study(**settings)
    assert len(run_study(tmp_path / "out", settings | {"encoding": "latin-1"}).done) == 1


def test_estimate_task_scales_one_noise_source(tmp_path):
    settings = {"kind": "estimate", "device": "line", "qubits": 2, "shots": "exact", "pairs": 9}
    readout_source = {"noise": "depolarizing_readout", "noise_source": "readout"}
    cases = [
        {"noise": "readout", "noise_scale": 3},
        readout_source | {"noise_scale": 3},
        {"noise": "depolarizing"},
        readout_source | {"noise_scale": 0, "other_sources_scale": 1},
    ]
    errors = run_study(tmp_path, settings | {"cases": cases}).table["error"]
    assert errors[1] == pytest.approx(errors[0])
    assert errors[3] == pytest.approx(errors[2])
    assert errors[0] != pytest.approx(errors[2])


def test_estimate_task_matches_direct_calculation_with_summed_noise_and_decoupling(tmp_path):
    settings = {"kind": "estimate", "qubits": 2, "method": "swap", "shots": "exact", "pairs": 9}
    settings |= {"noise": "readout+low_frequency_dephasing", "dynamical_decoupling": [False, True]}
    table = run_study(tmp_path, settings | {"embedding": "zz"}).table
    device, rng = gq.Device.load("willow_pink"), np.random.default_rng(0)
    noise = gq.Noise.load("readout") + gq.Noise.load("low_frequency_dephasing")
    similarity = gq.Similarity(gq.ZZFeatureMap(2), method="swap")
    xa, xb = rng.uniform(0, 2 * np.pi, (2, 9, 2))
    for row in table.itertuples():
        model = gq.compile_for(similarity, device, dynamical_decoupling=row.dynamical_decoupling)
        values = gq.estimate(model, [], xa, xb, sampler=gq.BatchSimulator(noise.model(device)))
        assert row.mean == pytest.approx(values.value.mean())
    assert table["error"][1] < table["error"][0]


def test_estimate_task_matches_haar_random_fidelities(tmp_path):
    settings = {"kind": "estimate", "device": "none", "layers": 8, "pairs": 4000, "shots": 100}
    row = run_study(tmp_path, settings).table.iloc[0]
    # Fidelities of Haar-random states in 16 dimensions follow Beta(1, 15).
    assert row["mean"] == pytest.approx(1 / 16, rel=0.1)
    assert row["spread"] == pytest.approx(np.sqrt(15 / 17) / 16, rel=0.15)
    assert row["error"] == pytest.approx(np.sqrt(15 / (16 * 17) / 100), rel=0.1)


def test_evaluate_task_matches_score_of_saved_model(tmp_path):
    iris = write_iris_csv(data_path := tmp_path / "iris.csv")
    x, y = iris.drop(columns="target"), iris["target"]
    classifier = gq.SimilarityClassifier(readout="mean", references=9, random_state=0).fit(x, y)
    classifier.save(model_path := tmp_path / "model.json")
    settings = {"kind": "evaluate", "model": model_path, "data": data_path, "device": "none"}
    study = gq.Study(**settings, shots=[1, "exact"])
    one_shot, exact = study.run(tmp_path / "out", workers=1).table.to_dict("records")
    assert exact["accuracy"] == one_shot["noiseless_accuracy"] == classifier.score(x, y)
    assert (exact["agreement"], exact["error"]) == (1, 0)
    assert one_shot["agreement"] < 1
    assert study.usage().shots == 2 * 150 * 9


def test_landscape_task_scatter_scales_with_inverse_root_of_batch_size(tmp_path):
    settings = {"kind": "landscape", "data": "moons", "qubits": 2, "device": "none", "points": 200}
    table = run_study(tmp_path, settings | {"batch": [10, 160, "all"]}).table
    small_batch, large_batch, full_batch = table["scatter"]
    assert small_batch / large_batch == pytest.approx(4, rel=0.25)
    assert full_batch == pytest.approx(0, abs=1e-12)


def test_curve_task_ends_at_the_final_loss(tmp_path):
    results = run_study(tmp_path, SMALL_TRAINING | {"kind": "curve"})
    row, arrays = results.table.iloc[0], results.arrays.iloc[0]
    assert arrays["curve"][-1] == pytest.approx(row["loss"])
    assert (arrays["curve_steps"][-1], row["pair_ratio"]) == (row["steps_used"], 1)
