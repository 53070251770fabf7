import cirq
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance
from sklearn.base import clone
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq


def compute_loss_ratio(model, x, y):
    """Returns trained over initial loss. Accuracy alone is high for an untrained circuit too."""
    pairs = gq.Pairs.from_labels(model.compute_angles(x), y)
    trained_loss = gq.exact_loss(model.similarity_, model.weights_, pairs)
    return trained_loss / gq.exact_loss(model.similarity_, model.training_.initial_weights, pairs)


def score_with_control(model, train, test):
    """Returns the test accuracies of the trained and of the untrained circuit."""
    return [m.fit(*train).score(*test) for m in (model, clone(model).set_params(steps=0))]


@pytest.mark.parametrize(
    ("name", "min_accuracy"), [("iris", 0.93), ("wine", 0.94), ("digits", 0.94)]
)
def test_classifier_default_accuracy_and_loss(load_split, name, min_accuracy):
    (x, y), test = load_split(name)
    model = gq.SimilarityClassifier(random_state=0).fit(x, y)
    assert model.score(*test) >= min_accuracy
    assert compute_loss_ratio(model, *test) < 0.7


def test_classifier_beats_untrained_circuit_on_moons():
    task, model = gq.make_task("moons", 0), gq.SimilarityClassifier(readout="mean", random_state=0)
    train, test = (task.xa, task.labels_a), (task.test_xa, task.test_labels_a)
    trained, untrained = score_with_control(model, train, test)
    assert trained >= 0.95 > untrained


def test_classifier_mean_readout_matches_cirq_fidelities(rng):
    x, y, embedding = rng.uniform(0, 3, (18, 2)), np.arange(18) % 3, gq.QAOAEmbedding(2, 1)
    model = gq.SimilarityClassifier(embedding=embedding, spread=None, readout="mean", steps=2)
    weights = {f"w{index}": weight for index, weight in enumerate(model.fit(x, y).weights_)}

    def simulate_states(rows):
        resolvers = [weights | {"x0": x0, "x1": x1} for x0, x1 in rows]
        circuits = [cirq.resolve_parameters(embedding.circuit, values) for values in resolvers]
        return np.array([cirq.final_state_vector(c, dtype=np.complex128) for c in circuits])

    fidelities = np.abs(simulate_states(x).conj() @ simulate_states(model.references_).T) ** 2
    means = fidelities.reshape(18, 3, 2).mean(axis=2)
    expected = means / means.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=1e-9)


def test_classifier_one_shot_readout_has_one_reference_per_class(load_split):
    model = gq.SimilarityClassifier(readout="one-shot", steps=50, random_state=0)
    train, test = load_split("digits")
    assert model.fit(*train).score(*test) > 0.85
    assert len(model.references_) == 10
    assert compute_loss_ratio(model, *test) < 0.8


def test_classifier_with_noisy_shots_learns_and_is_reproducible(load_split):
    train, test = load_split("wine")
    model = gq.SimilarityClassifier(noise="calibrated", budget=10**5, shots=200, random_state=1)
    first, second = (model.fit(*train).predict_proba(test[0]) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert np.mean(first.argmax(axis=1) == test[1]) > 0.9
    assert compute_loss_ratio(model, *test) < 0.8


@pytest.mark.parametrize("estimator_class", [gq.SimilarityClassifier, gq.PlacedClassifier])
@pytest.mark.parametrize(("separation", "min_gain"), [(0.7, -0.02), (2.5, 0.06)])
def test_classifier_with_shots_uses_class_frequencies(rng, estimator_class, separation, min_gain):
    y = (rng.random(1200) < 0.1).astype(int)
    x = rng.normal(size=(1200, 3)) + separation * y[:, np.newaxis]
    model = estimator_class(shots=1000, random_state=0).fit(x[:800], y[:800])
    assert model.score(x[800:], y[800:]) >= np.mean(y[800:] == 0) + min_gain


@pytest.mark.parametrize(("budget", "mitigation"), [(10**3, None), (10**5, "auto")])
def test_classifier_calibration_stays_within_budget(load_split, budget, mitigation):
    sampler = CountingSampler()
    parameters = {"sampler": sampler, "device": "willow_pink", "mitigation": mitigation}
    model = gq.SimilarityClassifier(qubits=2, layers=1, budget=budget, random_state=0, **parameters)
    model.fit(*load_split("iris")[0])
    assert budget / 2 < sampler.shots <= budget


def test_classifier_initial_weights_do_not_depend_on_readout(load_split):
    train, _ = load_split("iris")
    weights = {
        tuple(gq.SimilarityClassifier(readout=name, steps=0, random_state=0).fit(*train).weights_)
        for name in ("landmarks", "calibrated", "mean", "one-shot")
    }
    assert len(weights) == 1


def test_classifier_does_not_normalize_labels_or_exclude_columns(rng):
    genotypes = ["AABB", "AaBb", "aabb"] * 10
    table = pd.DataFrame({"year": np.arange(1990, 2020), "genotype": genotypes})
    model = gq.SimilarityClassifier(steps=0, random_state=0).fit(table, genotypes)
    assert list(model.classes_) == ["AABB", "AaBb", "aabb"]
    assert [column.width for column in model.left_.columns] == [1, 3]


def test_classifier_learns_many_classes(rng):
    y = np.arange(1200) % 300
    x = rng.normal(size=(300, 8))[y] + 0.1 * rng.normal(size=(1200, 8))
    model = gq.SimilarityClassifier(steps=2, random_state=0).fit(x[:900], y[:900])
    assert len(model.references_) == 300
    assert model.score(x[900:], y[900:]) > 0.9


def make_spirals(rng):
    """Returns two interleaved curves in 6 dimensions, which no linear model separates."""
    t, y = rng.uniform(1, 9, 400), np.arange(400) % 2
    plane = t[:, np.newaxis] * np.column_stack([np.cos(t + np.pi * y), np.sin(t + np.pi * y)])
    x = plane @ rng.normal(size=(2, 6)) + 0.1 * rng.normal(size=(400, 6))
    return (x[:240], y[:240]), (x[240:], y[240:])


def test_classifier_selects_kernel_model_for_nonlinear_classes(tmp_path, rng):
    train, test = make_spirals(rng)
    model = gq.SimilarityClassifier(random_state=0).fit(*train)
    assert model.similarity_.qubits == 6
    assert model.score(*test) > 0.97
    np.testing.assert_array_equal(model.decide(model.similarities(test[0])), model.predict(test[0]))
    assert distance.cdist(model.references_, model.compute_angles(train[0])).min() > 1e-3
    model.save(tmp_path / "model.json")
    loaded = gq.load_model(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(test[0]), model.predict_proba(test[0]))
    assert loaded.on(shots=1000).score(*test) > 0.9


def test_classifier_keeps_linear_model_for_linear_classes(rng):
    x = rng.normal(size=(400, 10))
    x = x[np.abs(x.sum(axis=1)) > 0.5]
    model = gq.SimilarityClassifier(steps=0, random_state=0).fit(x, x.sum(axis=1) > 0)
    assert isinstance(model.similarity_.left, gq.HybridEmbedding)
    assert (model.similarity_.qubits, model.spread_) == (4, 0.6)


@pytest.mark.parametrize("method", ["tomography", "projected"])
def test_classifier_with_object_method_measures_only_new_rows(tmp_path, load_split, method):
    (train, test), sampler = load_split("iris"), CountingSampler()
    parameters = {"qubits": 2, "method": method, "shots": 100, "budget": 10**5}
    model = gq.SimilarityClassifier(sampler=sampler, random_state=0, **parameters).fit(*train)
    assert sampler.shots <= 10**5
    model.save(tmp_path / "model.json")
    sampler = CountingSampler()
    assert gq.load_model(tmp_path / "model.json", sampler=sampler).score(*test) > 0.85
    assert sampler.shots == len(test[1]) * 100 * {"tomography": 9, "projected": 3}[method]
