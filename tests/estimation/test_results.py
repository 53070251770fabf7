import numpy as np
import pytest
from scipy import stats

import gqsim_cirq as gq
from gqsim_cirq.estimation.results import CountedEstimate, Estimate


@pytest.mark.parametrize("failure_score", [0.0, -1.0])
@pytest.mark.parametrize("shots", [1, 10, 100, 1000])
def test_counted_estimate_interval_covers_at_every_probability(shots, failure_score):
    successes, probabilities = np.arange(shots + 1), np.linspace(0, 1, 2001)[:, np.newaxis]
    result = CountedEstimate(successes, np.full(shots + 1, shots), failure_score)
    low, high = result.interval(0.95)
    true_values = failure_score + (1 - failure_score) * probabilities
    is_covered = (low <= true_values) & (true_values <= high)
    coverage = (stats.binom.pmf(successes, shots, probabilities) * is_covered).sum(axis=1)
    assert coverage.min() >= 0.95 - 1e-9
    assert result.stderr.min() > 0
    assert (high - low).max() < (1 - failure_score) * 2.1 / np.sqrt(shots)


def test_interval_rejects_level_in_percent():
    with pytest.raises(ValueError, match="level must be strictly between 0 and 1"):
        Estimate(np.zeros(1)).interval(95)


@pytest.mark.parametrize("shots", [None, 100])
def test_estimate_converts_to_array_and_renders_as_html(shots):
    similarity, x = gq.Similarity(gq.QAOAEmbedding(1, 0)), np.linspace(0, 1, 500)
    for function in (gq.estimate, gq.estimate_matrix):
        result = function(similarity, [], x, x[::-1], shots=shots)
        assert np.asarray(result) is result.value
        assert np.array(result, dtype=np.float32).shape == result.value.shape
        html = result._repr_html_()
        assert f"{result.value.flat[0]:.4f}" in html
        assert len(html) < 10_000
        assert ("exact" in html) == (shots is None)


def test_estimate_html_shows_fit_warning_as_text():
    result = Estimate(np.zeros(1))
    result.fit_warning = "slope <b> 0"
    assert "<p>slope &lt;b&gt; 0</p>" in result._repr_html_()
