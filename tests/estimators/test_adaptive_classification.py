import numpy as np
import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler

# Its similarity is cos((xa - xb) / 2) ** 2.
MODEL = gq.Similarity(gq.QAOAEmbedding(qubits=1, layers=0))
REFERENCES, LABELS = np.array([0.0, 0.2, 1.0, 1.2, 2.4]), np.array([*"aabbc"])


def classify_rows(x, labels=LABELS, **options):
    return gq.planning.classify_adaptively(MODEL, [], x, REFERENCES, labels, **options)


def predict_by_mean_similarity(matrix):
    means = [matrix[:, np.equal(LABELS, label)].mean(axis=1) for label in "abc"]
    return np.array([*"abc"])[np.argmax(means, axis=0)]


def test_classify_adaptively_makes_fewer_errors_than_uniform_sampling(rng):
    x, budget, sampler = rng.uniform(-0.5, 3, 600), 600 * 5 * 30, gq.BatchSimulator(seed=1)
    expected = predict_by_mean_similarity(np.cos((x[:, np.newaxis] - REFERENCES) / 2) ** 2)
    decisions = classify_rows(x, sampler=sampler, budget=budget)
    uniform_matrix = gq.estimate_matrix(MODEL, [], x, REFERENCES, sampler=sampler, shots=30).value
    uniform_error_rate = np.mean(predict_by_mean_similarity(uniform_matrix) != expected)
    assert 0.99 * budget < decisions.shots <= budget
    assert np.mean(decisions.labels != expected) < 0.75 * uniform_error_rate


def test_classify_adaptively_stops_when_all_labels_are_certain():
    decisions = classify_rows([-0.4, 1.1, 3], sampler=gq.BatchSimulator(seed=1), budget=10**9)
    assert (decisions.labels.tolist(), decisions.certain.all()) == ([*"abc"], True)
    assert decisions.shots < 10**4


def test_classify_adaptively_rejects_budget_over_max_shots_before_first_shot():
    counter = CountingSampler()
    with pytest.raises(ValueError, match="max_shots=99"):
        classify_rows([0.6], sampler=UsageTrackingSampler(counter, max_shots=99), budget=100)
    assert counter.shots == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 9}, "budget=9.*10 pairs"),
        ({"budget": 99, "labels": [0]}, "one label for each of the 5"),
        ({"budget": 99, "labels": [0] * 5}, "at least 2 classes"),
    ],
)
def test_classify_adaptively_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        classify_rows([0, 1], **options)
