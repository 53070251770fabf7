import numpy as np
import pytest
from scipy.spatial import distance
from sklearn.datasets import load_iris

import gqsim_cirq as gq
from gqsim_cirq.estimators.references import compute_central_means, compute_cluster_means


@pytest.mark.parametrize(
    "estimator",
    [
        gq.SimilarityClassifier(steps=0),
        gq.SimilarityClassifier(steps=0, shots=10),
        gq.SimilarityClassifier(steps=0, readout="one-shot"),
        gq.SimilarityClassifier(steps=0, references=1000),
    ],
)
def test_saved_classifier_contains_no_training_row(tmp_path, estimator):
    x, y = load_iris(return_X_y=True)
    estimator.fit(x, y).save(tmp_path / "model.json")
    loaded = gq.load_model(tmp_path / "model.json")
    assert distance.cdist(loaded.left_.inverse_transform(loaded.references_), x).min() > 0.01


@pytest.mark.parametrize(
    "compute_means", [compute_central_means, lambda x, codes: compute_cluster_means(x, codes, 100)]
)
def test_references_differ_from_duplicated_rows_and_singleton_classes(rng, compute_means):
    x, codes = rng.normal(size=(23, 3)), np.repeat([0, 1, 2], [20, 2, 1])
    means, reference_codes = compute_means(np.tile(x, (5, 1)), np.tile(codes, 5))
    assert set(reference_codes) == {0, 1, 2}
    assert distance.cdist(means, x).min() > 0.01


def test_compute_cluster_means_recovers_separated_clusters(rng):
    centers = np.array([[0, 0], [10, 0], [20, 0], [30, 0], [0, 50], [0, 60]])
    noise = rng.normal(size=(6, 5, 2))
    x = (centers[:, np.newaxis] + noise - noise.mean(axis=1, keepdims=True)).reshape(30, 2)
    codes, order = np.repeat([0, 1], [20, 10]), rng.permutation(30)
    means, reference_codes = compute_cluster_means(x[order], codes[order], 4)
    assert list(reference_codes) == [0, 0, 1, 1]
    expected = [[5, 0], [25, 0], [0, 50], [0, 60]]
    assert distance.cdist(expected, means).min(axis=1).max() < 1e-9


def test_compute_cluster_means_is_stable_under_rounding_errors(rng):
    x, codes = load_iris(return_X_y=True)
    perturbed = x * (1 + np.finfo(float).eps * rng.choice([-1, 1], x.shape))
    expected, actual = (compute_cluster_means(rows, codes, 200)[0] for rows in (x, perturbed))
    np.testing.assert_allclose(actual, expected, atol=1e-12)
