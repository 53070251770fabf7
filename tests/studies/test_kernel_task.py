"""kind = "kernel", against direct calculations."""

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC
from support.study_fixtures import Vendor, run_study

import gqsim_cirq as gq
from gqsim_cirq.studies.kinds import kernel

SMALL_KERNEL = {"kind": "kernel", "data": "wine", "rows": 12, "qubits": 3, "spread": 0.8}
SMALL_KERNEL |= {"embedding": "qaoa-line", "device": "line"}


def test_kernel_task_matches_scikit_learn_cross_validation(tmp_path):
    settings = SMALL_KERNEL | {"rows": 40, "spread": 2, "shots": "exact", "readout": "svc"}
    row = run_study(tmp_path, settings).table.iloc[0]
    (point,) = gq.Study(**settings).grid.points.values()
    pipeline, sample = (
        point.config.create_pipeline(0),
        kernel._draw_sample(point.config.load_data(0), 40, 0),
    )
    x = pipeline.data.test_xa[sample.indices]
    matrix = gq.estimate_matrix(pipeline.similarity, pipeline.initial_weights, x, x).value
    predictions = np.empty_like(sample.codes)
    for train, test in PredefinedSplit(sample.folds).split():
        centerer = KernelCenterer().fit(train_block := matrix[np.ix_(train, train)])
        variance = centerer.transform(train_block).diagonal().mean()
        classifier = SVC(kernel="precomputed").fit(train_block / variance, sample.codes[train])
        predictions[test] = classifier.predict(matrix[np.ix_(test, train)] / variance)
    assert row["accuracy"] == np.mean(predictions == sample.codes) < 1
    assert row["error"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("score", [{"method": "local"}, {"max_bit_flips": 1}])
def test_kernel_task_from_weight_counts_converges_to_exact_scores(tmp_path, score):
    settings = SMALL_KERNEL | score | {"noise": "depolarizing_readout", "noise_scale": 5}
    table = run_study(tmp_path, settings | {"shots": [10**7, "exact"]}).table
    for measure in ("mean", "diagonal_mean"):
        assert table[measure][0] == pytest.approx(table[measure][1], abs=3e-4)
    assert table["diagonal_mean"][1] < 0.999


def test_kernel_task_computes_weight_distributions_once_per_seed(tmp_path, monkeypatch):
    calls, compute = [], kernel.compute_weight_probabilities
    monkeypatch.setattr(
        kernel, "compute_weight_probabilities", lambda *args: calls.append(1) or compute(*args)
    )
    cases = [{"method": "local"}, {"max_bit_flips": [1, "auto"]}]
    results = run_study(tmp_path, SMALL_KERNEL | {"cases": cases, "shots": [10, 99], "seeds": 2})
    assert (len(results.done), len(calls)) == (12, 2)


def test_kernel_task_chooses_bit_flips_from_binomial_diagonal(tmp_path):
    (noise_path := tmp_path / "noise.toml").write_text(
        "[readout]\nzero_as_one = 0.05\none_as_zero = 0.05"
    )
    settings = {"qubits": 40, "embedding": "reuploading-line", "layers": 1, "rows": 6}
    settings |= {"device": "willow_pink", "noise": noise_path, "max_bit_flips": "auto"}
    row = run_study(tmp_path / "out", SMALL_KERNEL | settings).table.iloc[0]
    # Binomial(40, 0.05) is at most 3 with probability 0.862, and at most 4 with 0.952.
    assert row["bit_flips_used"] == 4
    assert row["diagonal_mean"] == pytest.approx(0.952, abs=0.01)


@pytest.mark.parametrize(
    ("options", "expected_circuits"),
    [
        ({}, 78),
        ({"m": 1}, 144),
        ({"diagonal": "one"}, 66),
        ({"landmarks": 3}, 33),
        ({"copies": 2}, 39),
        ({"max_bit_flips": "auto"}, 78),
        ({"method": "projected"}, 36),
        ({"method": "tomography", "m": 2}, 108),
    ],
)
def test_kernel_task_usage_matches_shots_of_sampler(tmp_path, options, expected_circuits):
    settings = SMALL_KERNEL | options | {"shots": 10, "sampler": (vendor := Vendor("mock"))}
    usage = gq.Study(**settings).usage()
    row = run_study(tmp_path, settings).table.iloc[0]
    assert usage.shots == row["shots_used"] == vendor.shot_count == 10 * expected_circuits


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": "images"}, "one space"),
        ({"max_bit_flips": "auto", "shots": "exact"}, "requires a shot count"),
        ({"max_bit_flips": 1, "method": "swap"}, 'requires method = "overlap"'),
        ({"max_bit_flips": 4}, "max_bit_flips"),
        ({"rows": 4}, "at least 2 rows"),
    ],
)
def test_kernel_task_rejects_invalid_settings_before_running(settings, message):
    with pytest.raises(ValueError, match=message):
        gq.Study(**(SMALL_KERNEL | settings)).usage()
