import json

import numpy as np
import pandas as pd
import pytest

import gqsim_cirq as gq
from gqsim_cirq.estimators.readouts import classify_by_mean_similarity

PAPER_MODEL = gq.Similarity(gq.QAOAEmbedding(4, 2, 4), gq.QAOAEmbedding(4, 2, 2), m=2)


@pytest.fixture
def verification_pairs(rng):
    """Returns left rows, right rows, and labels for equal ("genuine") and independent rows."""
    xa, is_genuine = rng.normal(size=(60, 2)), np.arange(60) % 2 == 0
    xb = np.where(is_genuine[:, np.newaxis], xa, rng.normal(size=xa.shape))
    return xa, xb, np.where(is_genuine, "genuine", "impostor")


@pytest.mark.parametrize(
    ("backend", "min_accuracy"), [({}, 0.98), ({"noise": "calibrated", "shots": 1000}, 0.95)]
)
def test_fit_labels_classifies_images_and_generates_points(backend, min_accuracy):
    task = gq.make_task("images", 0)
    learner = gq.PairLearner(embedding=PAPER_MODEL, spread=None, random_state=0, **backend)
    learner.fit_labels(task.xa, task.labels_a, task.xb, task.labels_b)
    votes = classify_by_mean_similarity(learner.similarities(task.test_xa), task.labels_b)
    assert np.mean(votes == task.test_labels_a) >= min_accuracy
    points = learner.generate(task.test_xa[:40]).points
    assert np.mean((points.mean(axis=1) > np.pi / 2) == task.test_labels_a[:40]) >= 0.9


def test_retrieve_finds_matched_rows_of_wide_tables(rng):
    latent = rng.normal(size=(400, 3))
    xa, xb = (latent @ rng.normal(size=(3, n)) + 0.2 * rng.normal(size=(400, n)) for n in (20, 30))
    learner = gq.PairLearner(random_state=0).fit_pairs(xa[:350], xb[:350])
    matches = learner.retrieve(xa[350:], xb[350:])
    assert np.mean((matches.indices == np.arange(50)[:, np.newaxis]).any(axis=1)) > 0.9


def test_predict_matches_columns_by_name(rng):
    x = pd.DataFrame(rng.normal(size=(300, 2)), columns=["first", "second"])
    y = np.where(x["first"] > x["second"], "match", "no match")
    learner = gq.PairLearner(pos_label="match", random_state=0, steps=150).fit(x[:200], y[:200])
    assert learner.score(x[200:][["second", "first"]], y[200:]) > 0.9


@pytest.mark.parametrize("pos_label", ["genuine", "impostor"])
@pytest.mark.parametrize("method", ["fit", "fit_pairs"])
def test_pos_label_selects_similar_class(tmp_path, verification_pairs, pos_label, method):
    xa, xb, y = verification_pairs
    learner = gq.PairLearner(pos_label=pos_label, random_state=0, steps=30)
    learner.fit(np.hstack([xa, xb]), y) if method == "fit" else learner.fit_pairs(xa, xb, y)
    learner.save(tmp_path / "model.json")
    loaded = gq.load_model(tmp_path / "model.json")
    similarities = loaded.similarity(xa, xb)
    assert similarities[y == pos_label].mean() > similarities[y != pos_label].mean() + 0.2
    assert loaded.score(np.hstack([xa, xb]), y) > 0.8


def test_pos_label_is_required_for_similarities_of_text_labels(verification_pairs):
    xa, xb, y = verification_pairs
    x = np.hstack([xa, xb])
    learner = gq.PairLearner(random_state=0, steps=30).fit(x, y)
    assert learner.score(x, y) > 0.8
    for call in (
        lambda: learner.similarity(xa, xb),
        lambda: learner.retrieve(xa, xb),
        lambda: learner.generate(xa),
        lambda: gq.PairLearner(tied=True).fit(x, y),
        lambda: gq.PairLearner(shots=10).fit(x, y),
        lambda: gq.PairLearner(pos_label="Genuine").fit(x, y),
    ):
        with pytest.raises(ValueError, match="pos_label"):
            call()


def test_tied_learner_has_unit_self_similarity(verification_pairs):
    xa, xb, y = verification_pairs
    learner = gq.PairLearner(tied=True, steps=2).fit(np.hstack([xa, xb]), y == "genuine")
    np.testing.assert_allclose(learner.similarity(xb, xb), 1)


def test_fit_saves_no_training_row(tmp_path, verification_pairs):
    xa, xb, y = verification_pairs
    gq.PairLearner(steps=0).fit(np.hstack([xa, xb]), y == "genuine").save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["references"] == []
    loaded = gq.load_model(tmp_path / "model.json")
    with pytest.raises(ValueError, match="no candidates"):
        loaded.retrieve(xa)
    np.testing.assert_array_equal(
        loaded.similarities(xa, xb), loaded.set_candidates(xb).similarities(xa)
    )


def test_pair_learner_matches_small_wide_tables(rng):
    latent = rng.normal(size=(72, 6))
    xa, xb = (latent @ rng.normal(size=(6, n)) + rng.normal(size=(72, n)) for n in (60, 20))
    model = gq.PairLearner(random_state=0).fit_pairs(xa[:32], xb[:32])
    assert np.mean(model.retrieve(xa[32:], xb[32:], k=1).indices[:, 0] == np.arange(40)) > 0.4


def test_pair_learner_aligns_classes_of_wide_tables_without_training(rng):
    y = np.arange(300) % 6
    xa, xb = (rng.normal(size=(6, n))[y] + rng.normal(size=(300, n)) for n in (30, 20))
    model = gq.PairLearner(shots=1000, steps=0, random_state=0)
    model.fit_labels(xa[:240], y[:240], xb[:240], y[:240])
    assert np.mean(y[model.retrieve(xa[240:], k=1).indices[:, 0]] == y[240:]) > 0.85


@pytest.mark.parametrize("budget", [10**3, 10**4])
def test_pair_learner_calibration_fits_small_budget(rng, budget):
    x, y = rng.normal(size=(20, 2)), np.arange(20) % 2
    model = gq.PairLearner(qubits=2, layers=1, budget=budget)
    plan = model.plan_fit_labels(x, y, x, y)
    assert plan.readout.estimate_usage(model.executor).shots <= budget / 10
    assert plan.estimate_usage(model.executor).shots <= budget


def test_fit_matches_fit_pairs_on_wide_tables(rng):
    latent, y = rng.normal(size=(120, 3)), np.arange(120) % 2
    other_latent = np.where(y[:, np.newaxis], latent, rng.normal(size=(120, 3)))
    xa, xb = (
        z @ rng.normal(size=(3, 20)) + 0.2 * rng.normal(size=(120, 20))
        for z in (latent, other_latent)
    )
    expected = gq.PairLearner(steps=5, random_state=0).fit_pairs(xa, xb, y).similarity(xa, xb)
    learner = gq.PairLearner(steps=5, random_state=0).fit(np.hstack([xa, xb]), y)
    np.testing.assert_allclose(learner.similarity(xa, xb), expected, atol=1e-6)
