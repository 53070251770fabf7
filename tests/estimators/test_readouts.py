import numpy as np
import pytest
from scipy import special

from gqsim_cirq.estimators import readouts


def test_mean_readout_weights_classes_equally_and_accepts_negative_estimates():
    matrix, labels = np.array([[0.4, 0.4, 0.4, 0.5], [-0.3, -0.1, -0.2, -0.1]]), list("aaab")
    assert list(readouts.classify_by_mean_similarity(matrix, labels)) == ["b", "b"]
    expected = [[4 / 9, 5 / 9], [0, 1]]
    np.testing.assert_allclose(readouts.normalize_class_means(matrix, labels), expected, atol=1e-9)


def test_fit_class_means_matches_bayes_posterior(rng):
    # The difference of the two similarities is N(±0.1, 0.1²), so the log-likelihood ratio is 20 d.
    codes = np.repeat([0, 1], [3000, 1000])
    difference = 0.2 * codes - 0.1 + 0.1 * rng.normal(size=len(codes))
    matrix = np.column_stack([np.full(len(codes), 0.4), 0.4 + difference])
    head = readouts.LinearHead.fit_class_means(matrix, codes, np.arange(2), np.array([95, 5]))
    expected = special.expit(20 * difference + np.log(5 / 95))
    np.testing.assert_allclose(head.compute_probabilities(matrix)[:, 1], expected, atol=0.05)


def test_fit_ridge_gives_class_frequencies_for_uninformative_similarities(rng):
    codes = (rng.random(400) < 0.3).astype(int)
    head = readouts.LinearHead.fit_ridge(rng.random((400, 30)), codes)
    probabilities = head.compute_probabilities(rng.random((400, 30)))[:, 1]
    assert probabilities.mean() == pytest.approx(0.3, abs=0.05)


def test_platt_calibrator_threshold_follows_attenuated_similarities(rng):
    y = np.arange(200) % 2
    similarities = 0.1 + 0.3 * y + 0.03 * rng.normal(size=200)
    calibrator = readouts.PlattCalibrator.fit(similarities, y, np.ones(200))
    assert calibrator.threshold == pytest.approx(0.25, abs=0.02)
