import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import gqsim_cirq as gq
from gqsim_cirq.training.herding import generate_herded_batches


def convert_to_matrices(pairs):
    """Returns each pair's target, weight and number of occurrences, as three matrices."""
    y, weights, counts = np.zeros((3, len(pairs.xa), len(pairs.xb)))
    for batch in pairs.iterate_batches(7):
        for matrix, values in ((y, batch.y), (weights, batch.weight), (counts, 1)):
            np.add.at(matrix, (batch.rows, batch.columns), values)
    return y, weights, counts


@pytest.mark.parametrize("seed", range(10))
def test_from_labels_lists_each_pair_once_with_balanced_weights(seed):
    rng = np.random.default_rng(seed)
    labels_a, labels_b = rng.choice(list("abcd"), 17), rng.choice(list("bcdef"), 13)
    pairs = gq.Pairs.from_labels(rng.random((17, 2)), labels_a, rng.random((13, 3)), labels_b)
    y, weights, counts = convert_to_matrices(pairs)
    is_similar = labels_a[:, None] == labels_b
    assert (counts == 1).all()
    assert (y == is_similar).all()
    expected_weights = np.where(is_similar, 0.5 / is_similar.sum(), 0.5 / (~is_similar).sum())
    np.testing.assert_allclose(weights, expected_weights)


def test_from_labels_indexes_targets_by_label_and_weights_pairs_equally():
    targets = pd.DataFrame([[0.9, 0.2], [0.1, 0.6]], index=["z", "a"], columns=[7, 3])
    pairs = gq.Pairs.from_labels([0, 1, 2], ["a", "z", "a"], [0, 1], [3, 7], targets=targets)
    y, weights, _ = convert_to_matrices(pairs)
    assert y.tolist() == [[0.6, 0.1], [0.2, 0.9], [0.6, 0.1]]
    np.testing.assert_allclose(weights, 1 / 6)


def test_from_labels_stores_ten_billion_pairs_in_under_100_megabytes(rng):
    labels = np.arange(100_000)
    tracemalloc.start()
    pairs = gq.Pairs.from_labels(labels * 1.0, labels, labels * 1.0, labels[::-1])
    batch = pairs.sample(80, rng)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pairs) == 10**10
    assert peak_bytes < 100e6
    assert (batch.y == (batch.rows == 99_999 - batch.columns)).all()
    assert batch.y.sum() == 40


def test_from_indices_selects_rows_of_two_tables():
    pairs = gq.Pairs.from_indices([0, 1, 2], [0, 1], [[2, 0], [0, 1], [1, 1]], [1, 0, 0])
    y, weights, _ = convert_to_matrices(pairs)
    assert y.tolist() == [[0, 0], [0, 0], [1, 0]]
    assert weights.tolist() == [[0, 0.25], [0, 0.25], [0.5, 0]]


@pytest.mark.parametrize("method", ["stratified", "independent", "herded"])
@pytest.mark.parametrize("size", [2, 5])
def test_sample_gives_each_pair_its_weight_on_average(method, size, rng):
    pairs = gq.Pairs.from_labels(rng.random(4), [0, 0, 0, 1], rng.random(3), [0, 1, 1])
    pairs = pairs.with_equal_classes()
    herded_batches, mean_weights = generate_herded_batches(pairs, size, rng), np.zeros((4, 3))
    for _ in range(1000):
        if method == "herded":
            batch = next(herded_batches)
        else:
            batch = pairs.sample(size, rng, stratified=method == "stratified")
        assert len(batch.y) == size
        assert size % 2 or batch.y.mean() == 0.5
        np.add.at(mean_weights, (batch.rows, batch.columns), batch.weight / 1000)
    np.testing.assert_allclose(mean_weights, convert_to_matrices(pairs)[1], rtol=0.3)


@pytest.mark.parametrize(
    ("create_pairs", "message"),
    [
        (lambda: gq.Pairs([0, 1], [0, 1, 2], [0, 1]), "one to one"),
        (lambda: gq.Pairs([0, 1], [0, 1], [-1, 1]), r"\(y \+ 1\) / 2"),
        (lambda: gq.Pairs([0, np.nan], [0, 1], [0, 1]), r"xa\[1\] is NaN"),
        (lambda: gq.Pairs([], [], []), "non-empty"),
        (lambda: gq.Pairs.from_labels([0, 1], [0, 1], [0, 1], ["0", "1"]), "same labels"),
        (lambda: gq.Pairs.from_labels([0, 1], [5, 5]), "two classes"),
        (lambda: gq.Pairs.from_labels([0, 1], [0, np.nan]), r"labels_a\[1\] is missing"),
        (lambda: gq.Pairs.from_labels([0, 1], [0, 1, 1]), "each of 2 rows"),
        (lambda: gq.Pairs.from_labels([0, 1], [0, 1], [0, 1]), "both xb and labels_b"),
        (lambda: gq.Pairs.from_labels([0, 1], [0, 1], targets=[[1, 0]]), "2 left classes"),
        (lambda: gq.Pairs.from_labels([0], [4], targets=pd.DataFrame([[1]])), r"classes \[4\]"),
        (lambda: gq.Pairs.from_indices([0], [0], [[0, -1]], [1]), r"indices\[0\] is \[0, -1\]"),
        (lambda: gq.Pairs.from_indices([0], [0], [[0.5, 0]], [1]), "integers"),
    ],
)
def test_pairs_rejects_invalid_input(create_pairs, message):
    with pytest.raises(ValueError, match=message):
        create_pairs()


def test_pairs_from_values_has_gaussian_targets(rng):
    x, values = rng.normal(size=(5, 3)), rng.normal(size=(5, 2))
    batch = gq.Pairs.from_values(x, values, bandwidth=2).to_batch()
    targets = np.zeros((5, 5))
    targets[batch.rows, batch.columns] = batch.y
    np.testing.assert_allclose(targets, rbf_kernel(values, gamma=1 / 8))
    np.testing.assert_allclose(batch.weight, np.full(25, 1 / 25))


@pytest.mark.parametrize(
    ("values", "bandwidth", "message"),
    [([1, 2], None, "2 rows"), ([1, 1, 1], None, "must vary"), ([1, 2, 3], 0, "bandwidth")],
)
def test_pairs_from_values_rejects_invalid_values(values, bandwidth, message):
    with pytest.raises(ValueError, match=message):
        gq.Pairs.from_values(np.eye(3), values, bandwidth=bandwidth)
