import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq

X, Y = np.random.default_rng(0).normal(size=(24, 2)), np.arange(24) % 2
SMALL_FIT = {"qubits": 2, "layers": 1, "budget": 20_000, "shots": 10, "steps": 4}
FIT_ARGUMENTS = {
    gq.SimilarityClassifier: (X, Y),
    gq.PlacedClassifier: (X, Y),
    gq.SimilarityKernel: (X, Y),
    gq.PairLearner: (X, Y),
    gq.GraphCompleter: (nx.path_graph(24), pd.DataFrame(X)),
}


def count_recorded_shots(directory):
    runs = {path.parent for path in directory.rglob("recording.json")}
    return sum(record.shots for run in runs for record in gq.Recording(run))


@pytest.mark.parametrize(
    ("estimator_class", "steps"),
    [
        (gq.SimilarityClassifier, 3),
        (gq.SimilarityKernel, 3),
        (gq.PlacedClassifier, 150),
        (gq.PairLearner, 40),
    ],
)
def test_estimator_passes_sklearn_checks(estimator_class, steps):
    check_estimator(estimator_class(steps=steps, qubits=2), on_skip=None)


def test_estimator_accepts_text_columns_in_parallel_grid_search():
    iris = datasets.load_iris(as_frame=True)
    x, y = iris.data.assign(bed=["north", "south", None] * 50), iris.target_names[iris.target]
    x.iloc[3, 0] = np.nan
    grid = {"readout": ["mean", "landmarks"]}
    search = GridSearchCV(gq.SimilarityClassifier(steps=30, random_state=0), grid, cv=2, n_jobs=2)
    assert search.fit(x, y).best_score_ > 0.9
    assert list(search.predict(x.iloc[:2, ::-1])) == ["setosa", "setosa"]


@pytest.mark.parametrize("estimator_class", FIT_ARGUMENTS)
def test_fit_interrupt_propagates_and_leaves_usable_estimator(tmp_path, estimator_class):
    sampler = CountingSampler(interrupt_at=3)
    estimator = estimator_class(sampler=sampler, random_state=0, **SMALL_FIT)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(*FIT_ARGUMENTS[estimator_class])
    assert len(sampler.jobs) == 2
    assert not np.array_equal(estimator.weights_, estimator.training_.initial_weights)
    estimator.save(tmp_path / "model.json")
    if estimator_class is gq.SimilarityKernel:
        assert estimator.transform(X).shape == (24, 24)
    else:
        inputs = [(0, 5)] * 24 if estimator_class is gq.GraphCompleter else X
        assert len(estimator.predict(inputs)) == 24


def test_fit_interrupt_during_calibration_keeps_weights():
    sampler = CountingSampler()
    estimator = gq.SimilarityClassifier(sampler=sampler, random_state=0, **SMALL_FIT).fit(X, Y)
    interrupted = clone(estimator).set_params(
        sampler=CountingSampler(interrupt_at=len(sampler.jobs))
    )
    with pytest.raises(KeyboardInterrupt):
        interrupted.fit(X, Y)
    np.testing.assert_array_equal(interrupted.weights_, estimator.weights_)
    assert len(interrupted.predict(X)) == 24


@pytest.mark.parametrize("estimator_class", FIT_ARGUMENTS)
def test_fit_over_max_shots_submits_nothing(tmp_path, estimator_class):
    sampler = CountingSampler()
    backend = gq.Backend(sampler, record=tmp_path, max_shots=SMALL_FIT["budget"] // 2)
    with pytest.raises(ValueError, match="max_shots"):
        estimator_class(sampler=backend, **SMALL_FIT).fit(*FIT_ARGUMENTS[estimator_class])
    assert sampler.shots == 0


@pytest.mark.parametrize("estimator_class", FIT_ARGUMENTS)
def test_fit_without_random_state_resumes_from_recording(tmp_path, estimator_class):
    def fit_with(sampler, directory):
        with gq.Backend(sampler, record=directory).open() as session:
            estimator = estimator_class(sampler=session.sampler, **SMALL_FIT)
            estimator.fit(*FIT_ARGUMENTS[estimator_class])

    fit_with(uninterrupted := CountingSampler(), tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        fit_with(first := CountingSampler(interrupt_at=3), tmp_path / "resumed")
    fit_with(second := CountingSampler(), tmp_path / "resumed")
    assert 0 < second.shots == uninterrupted.shots - first.shots


def test_fit_with_default_recording_rejects_identical_rerun(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator = gq.SimilarityClassifier(sampler="rehearsal", random_state=0, **SMALL_FIT)
    estimator.set_params(steps=1, budget=2000, references=2).fit(X, Y)
    shot_count = count_recorded_shots(tmp_path)
    with pytest.raises(ValueError, match="rerun"):
        clone(estimator).fit(X, Y)
    assert count_recorded_shots(tmp_path) == shot_count > 0
    clone(estimator).set_params(sampler=gq.Backend("rehearsal", rerun="new")).fit(X, Y)
    assert count_recorded_shots(tmp_path) == 2 * shot_count


def test_clone_records_new_shots_for_each_fold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sampler, dry_run = CountingSampler(), gq.DryRun()
    estimator = gq.SimilarityClassifier(random_state=0, **SMALL_FIT)
    for backend in (gq.Backend(sampler), dry_run):
        cross_val_score(estimator.set_params(sampler=backend), X, Y, cv=3, error_score="raise")
    assert sampler.shots == count_recorded_shots(tmp_path) == dry_run.usage.shots


def test_clone_shares_dry_run_across_processes():
    usages = []
    for job_count in (1, 2):
        estimator = gq.SimilarityClassifier(sampler=gq.DryRun(), random_state=0, **SMALL_FIT)
        cross_val_score(estimator, X, Y, cv=2, n_jobs=job_count, error_score="raise")
        usages.append(estimator.sampler.usage.shots)
    assert usages[0] == usages[1] > 0


def test_budget_includes_readout(load_split):
    (x, y), _ = load_split("iris")
    sampler = CountingSampler()
    model = gq.SimilarityClassifier(sampler=sampler, readout="landmarks", references=3, shots=50)
    clone(model).set_params(budget=20_000).fit(x, y)
    assert len(x) * 3 * 50 < (shot_count := sampler.shots) <= 20_000
    with pytest.raises(ValueError, match="the readout needs"):
        model.set_params(budget=10_000).fit(x, y)
    assert sampler.shots == shot_count


def test_on_moves_exact_model_to_qsim(load_split):
    pytest.importorskip("qsimcirq")
    train, (x, _) = load_split("iris")
    model = gq.SimilarityClassifier(references=6, steps=30, random_state=0).fit(*train)
    sampled = model.on(sampler="qsim", shots=2000).similarities(x[:2])
    assert 0 < np.abs(sampled - model.similarities(x[:2])).max() < 0.05


@pytest.mark.parametrize(
    ("parameters", "labels", "message"),
    [
        ({"readout": "means"}, [0, 1] * 3, "Did you mean 'mean'"),
        ({}, ["a", "b", None] * 2, "is missing"),
        ({}, [0.5, 1.5] * 3, "continuous"),
        ({}, ["a"] * 6, "1 class"),
        ({"embedding": gq.QAOAEmbedding(3, 1)}, [0, 1] * 3, "takes 3 features"),
        ({"sampler": gq.BatchSimulator(), "noise": "calibrated"}, [0, 1] * 3, "own noise"),
        ({"sampler": "density-matrix"}, [0, 1] * 3, "shots"),
    ],
)
def test_fit_rejects_invalid_input(parameters, labels, message):
    with pytest.raises(ValueError, match=message):
        gq.SimilarityClassifier(**parameters).fit(X[:6], pd.Series(labels))
