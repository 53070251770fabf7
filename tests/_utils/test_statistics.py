import pytest
from scipy import stats

from gqsim_cirq._utils.statistics import compute_accuracy_interval


@pytest.mark.parametrize(("correct_count", "sample_count"), [(0, 5), (29, 30), (30, 30), (41, 90)])
def test_compute_accuracy_interval_matches_scipy(correct_count, sample_count):
    expected = stats.binomtest(correct_count, sample_count).proportion_ci(0.9)
    low, high = compute_accuracy_interval(correct_count / sample_count, sample_count, 0.9)
    assert (low, high) == pytest.approx(tuple(expected))
    assert 0 <= low < high <= 1


@pytest.mark.parametrize(("level", "error_type"), [(95, ValueError), ("0.95", TypeError)])
def test_compute_accuracy_interval_rejects_invalid_level(level, error_type):
    with pytest.raises(error_type, match="level must be"):
        compute_accuracy_interval(0.5, 10, level)
