import numpy as np
import pytest
from scipy import stats

from gqsim_cirq.validation.histograms import compute_goodness_of_fit, fit_noise_scale


def test_goodness_of_fit_matches_scipy_without_rare_outcomes(rng):
    probabilities = np.array([[0.2, 0.5, 0.3]])
    counts = rng.multinomial(1000, probabilities)
    expected = stats.chisquare(counts[0], 1000 * probabilities[0])
    assert compute_goodness_of_fit(counts, probabilities).p == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("shots", [20, 1000])
def test_goodness_of_fit_has_nominal_level_with_rare_outcomes(rng, shots):
    probabilities = rng.dirichlet([0.2] * 16, size=50)
    samples = (rng.multinomial(shots, probabilities) for _ in range(500))
    p_values = np.array([compute_goodness_of_fit(counts, probabilities).p for counts in samples])
    assert 0.02 < np.mean(p_values < 0.05) < 0.08


def test_fit_noise_scale_stderr_is_large_if_few_shots_show_no_error():
    scales = np.array([0, 0.5, 1, 2, 3, 5])
    probabilities = np.array([[[1 - 0.01 * scale, 0.01 * scale]] for scale in scales])
    fit = fit_noise_scale(np.array([[100, 0]]), scales, probabilities)
    assert fit.value == pytest.approx(0, abs=1e-3)
    assert fit.stderr > 0.5
