import numpy as np
import pytest

from gqsim_cirq.estimators.retrieval import compute_precision_at_k, select_top_k


def test_compute_precision_at_k_counts_matching_labels():
    assert compute_precision_at_k([[3, 2, 1], [1, 2, 3]], ["a", "a"], ["a", "a", "b"], 2) == 0.75


@pytest.mark.parametrize(
    ("column_count", "k"), [(1, 1), (7, 7), (9, 20), (103, 1), (1009, 5), (1009, 400)]
)
def test_select_top_k_matches_full_sort(rng, column_count, k):
    matrix = rng.random((50, column_count))
    np.testing.assert_array_equal(select_top_k(matrix, k).indices, np.argsort(-matrix)[:, :k])
