"""A classifier's references: cluster means, so that a model file contains no training row."""

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

MIN_CLUSTER_SIZE = 3
# Rows that are equal to this many decimals are duplicates. A mean of duplicates is a training row.
_DUPLICATE_DECIMALS = 9
# The weight of the nearest neighbor in the reference of a class with one distinct row.
_NEIGHBOR_WEIGHT = 0.25


def compute_cluster_means(
    x: np.ndarray, codes: np.ndarray, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns at most `max_count` cluster means, divided evenly among classes, and their codes.

    A cluster has at least `MIN_CLUSTER_SIZE` distinct rows, or else all the rows of its class.
    """
    class_rows = _group_distinct_rows(x, codes)
    capacities = [max(1, len(rows) // MIN_CLUSTER_SIZE) for rows in class_rows]
    ranks = np.concatenate([np.arange(capacity) for capacity in capacities])
    candidate_codes = np.repeat(np.arange(len(class_rows)), capacities)
    reference_codes = np.sort(candidate_codes[np.argsort(ranks, kind="stable")[:max_count]])
    means = [
        _average_rows(cluster, x)
        for rows, cluster_count in zip(class_rows, np.bincount(reference_codes), strict=True)
        for cluster in _bisect_rows(rows, int(cluster_count))
    ]
    return np.array(means), reference_codes


def compute_central_means(x: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns one reference per class, and the class codes.

    It is the mean of the class's most central row and that row's nearest neighbors. Unlike the
    class mean, it lies within a class that is not convex.
    """
    means = []
    for rows in _group_distinct_rows(x, codes):
        central_row = _sort_by_distance(rows, rows.mean(axis=0))[0]
        means.append(_average_rows(_sort_by_distance(rows, central_row)[:MIN_CLUSTER_SIZE], x))
    return np.array(means), np.arange(len(means))


def add_perturbed_means(
    means: np.ndarray, mean_codes: np.ndarray, x: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Appends noisy copies of the cluster means, up to `count` references in all, with their codes.

    Cluster means alone span too few functions for kernel ridge regression. The noise has the
    per-feature variance of the rows `x` about their nearest means.
    """
    rng = np.random.default_rng(0)
    std = (x - means[pairwise_distances_argmin(x, means)]).std(axis=0)
    indices = np.resize(rng.permutation(len(means)), max(0, count - len(means)))
    copies = means[indices] + std * rng.normal(size=(len(indices), x.shape[1]))
    return np.vstack([means, copies]), np.concatenate([mean_codes, mean_codes[indices]])


def _group_distinct_rows(x: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    keys = np.column_stack([codes, x.round(_DUPLICATE_DECIMALS)])
    indices = np.unique(keys, axis=0, return_index=True)[1]
    return np.split(x[indices], np.cumsum(np.bincount(codes[indices]))[:-1])


def _bisect_rows(rows: np.ndarray, cluster_count: int) -> list[np.ndarray]:
    """Splits `rows` recursively along their principal axis, into clusters of equal size."""
    if cluster_count == 1:
        return [rows]
    centered = rows - rows.mean(axis=0)
    scores = centered @ np.linalg.svd(centered, full_matrices=False).Vh[0]
    # The sign of a singular vector depends on the LAPACK build, and recordings must not.
    scores = scores if scores[0] <= scores[-1] else -scores
    rows = rows[np.argsort(scores.round(_DUPLICATE_DECIMALS), kind="stable")]
    lower_count = cluster_count // 2
    lower, upper = np.split(rows, [len(rows) * lower_count // cluster_count])
    return _bisect_rows(lower, lower_count) + _bisect_rows(upper, cluster_count - lower_count)


def _average_rows(cluster: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Returns the mean of `cluster`. A single row is averaged with its nearest neighbor in `x`."""
    if len(cluster) > 1:
        return cluster.mean(axis=0)
    distances = np.linalg.norm(x - cluster[0], axis=1).round(_DUPLICATE_DECIMALS - 1)
    neighbor = x[np.where(distances > 0, distances, np.inf).argmin()]
    return cluster[0] + _NEIGHBOR_WEIGHT * (neighbor - cluster[0])


def _sort_by_distance(rows: np.ndarray, point: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(rows - point, axis=1).round(_DUPLICATE_DECIMALS)
    return rows[np.argsort(distances, kind="stable")]
