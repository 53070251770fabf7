"""Ranking of candidates by similarity."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils.argument_checks import check_finite_array, check_integer

_MAX_GROUP_SIZE = 32


class Matches(NamedTuple):
    """The most similar candidates for each query, in descending order of similarity.

    Attributes:
        indices: Row indices of the candidates, with shape (queries, k).
        similarities: Their similarities, with the same shape.
    """

    indices: np.ndarray
    similarities: np.ndarray


def select_top_k(matrix: ArrayLike, k: int) -> Matches:
    """Returns the `k` largest entries of each row, or all entries if a row has fewer."""
    values = np.asarray(matrix, dtype=float)
    k = min(check_integer("k", k), values.shape[1])
    indices = _find_candidate_columns(values, k)
    values = check_finite_array("matrix", np.take_along_axis(values, indices, axis=1))
    order = np.argsort(-values, axis=1, kind="stable")[:, :k]
    return Matches(*(np.take_along_axis(array, order, axis=1) for array in (indices, values)))


def concatenate_matches(blocks: Iterable[Matches]) -> Matches:
    """Concatenates the matches of consecutive blocks of queries."""
    return Matches(*map(np.vstack, zip(*blocks, strict=True)))


def _find_candidate_columns(values: np.ndarray, k: int) -> np.ndarray:
    """Returns sorted column indices for each row that include its `k` largest entries.

    Those entries are in the `k` groups of columns with the largest maxima, which take one pass.
    """
    row_count, column_count = values.shape
    group_size = max(1, min(_MAX_GROUP_SIZE, math.isqrt(column_count // k) // 2))
    group_count = column_count // group_size
    grouped_count = group_size * group_count
    maxima = values[:, :grouped_count].reshape(row_count, group_size, group_count).max(axis=1)
    groups = np.sort(np.argpartition(maxima, -k, axis=1)[:, -k:], axis=1)
    indices = groups[:, np.newaxis] + group_count * np.arange(group_size)[:, np.newaxis]
    remainder = np.tile(np.arange(grouped_count, column_count), (row_count, 1))
    return np.hstack([indices.reshape(row_count, group_size * k), remainder])


def compute_precision_at_k(
    matrix: ArrayLike, query_labels: ArrayLike, candidate_labels: ArrayLike, k: int
) -> float:
    """Returns the fraction of the top `k` candidates that have their query's label."""
    retrieved_labels = np.asarray(candidate_labels)[select_top_k(matrix, k).indices]
    return float(np.mean(retrieved_labels == np.asarray(query_labels)[:, np.newaxis]))
