"""Retrieval with a positive and a negative support (the paper's Eq 15 to 17)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq.estimation.estimate import estimate_matrix
from gqsim_cirq.similarity import Model


class Optimum(NamedTuple):
    """The best candidate for each combination of supports.

    Attributes:
        index: Its row index, with shape (positive supports, negative supports).
        loss: Its retrieval loss, with the same shape.
    """

    index: np.ndarray  # type: ignore[assignment]
    loss: np.ndarray


def retrieval_loss(to_liked: ArrayLike, to_disliked: ArrayLike) -> np.ndarray:
    """Computes the retrieval loss of candidates (Eq 16).

    Args:
        to_liked: Their similarities to the positive support.
        to_disliked: Their similarities to the negative support.

    Returns:
        hypot(1 - to_liked, to_disliked) / 2, with the broadcast shape of the arguments.
    """
    return np.hypot(1 - np.asarray(to_liked), np.asarray(to_disliked)) / 2


def best_candidates(
    model: Model,
    weights: ArrayLike,
    liked: ArrayLike,
    disliked: ArrayLike,
    candidates: ArrayLike,
    **options: Any,
) -> Optimum:
    """Minimizes the retrieval loss over `candidates` (Eq 15).

    Args:
        model: A similarity, compiled or not.
        weights: Shape (model.num_weights,).
        liked: Positive supports in radians, with shape (rows, left features).
        disliked: Negative supports in radians, with shape (rows, left features).
        candidates: Angles in radians, with shape (rows, right features).
        **options: `sampler`, `shots` and `mitigation`, as for `estimate_matrix`.

    Returns:
        The optimum for each positive support with each negative support.
    """
    positive_matrix, negative_matrix = (
        estimate_matrix(model, weights, supports, candidates, **options).value
        for supports in (liked, disliked)
    )
    shape = len(positive_matrix), len(negative_matrix)
    optimum = Optimum(np.empty(shape, dtype=np.int64), np.empty(shape))
    for row, positive_similarities in enumerate(positive_matrix):
        losses = retrieval_loss(positive_similarities, negative_matrix)
        optimum.index[row], optimum.loss[row] = losses.argmin(axis=1), losses.min(axis=1)
    return optimum


def retrieval_advantage(
    first: Model,
    second: Model,
    weights: ArrayLike,
    liked: ArrayLike,
    disliked: ArrayLike,
    candidates: ArrayLike,
    **options: Any,
) -> np.ndarray:
    """Compares the minimum retrieval losses of two models (λ in Eq 17).

    Args:
        first: A similarity, compiled or not.
        second: Another similarity that takes the same `weights` and features.
        weights: Shape (first.num_weights,).
        liked: Positive supports, as for `best_candidates`.
        disliked: Negative supports, as for `best_candidates`.
        candidates: As for `best_candidates`.
        **options: `sampler`, `shots` and `mitigation`, as for `estimate_matrix`.

    Returns:
        The loss of `first` minus the loss of `second`, with shape (positive supports, negative
        supports). A negative value means that `first` is better.
    """
    first_loss, second_loss = (
        best_candidates(model, weights, liked, disliked, candidates, **options).loss
        for model in (first, second)
    )
    return first_loss - second_loss
