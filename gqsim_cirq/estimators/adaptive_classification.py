"""Classification by mean similarity, with shots allocated to the most uncertain decisions."""

import dataclasses
import math

import cirq
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq._utils import statistics
from gqsim_cirq._utils.argument_checks import check_2d_array, check_integer
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.estimate import MAX_SHOTS
from gqsim_cirq.estimation.sampling import adapt_sampler
from gqsim_cirq.estimation.shot_planning.adaptive import AdaptiveEstimate, ShotCounter
from gqsim_cirq.similarity import Model

# A round adds at most this fraction of the shots so far, so that later rounds use its results.
_MAX_GROWTH_FRACTION = 0.25


@dataclasses.dataclass(frozen=True, repr=False)
class Decisions:
    """The result of `classify_adaptively`.

    Attributes:
        labels: The class with the highest mean similarity, with shape (rows,).
        certain: Whether exact values would give the same label, at the requested confidence level.
        classes: The distinct labels, sorted.
        similarity: The mean similarities and their intervals, with shape (rows, classes).
    """

    labels: np.ndarray
    certain: np.ndarray
    classes: np.ndarray
    similarity: AdaptiveEstimate

    @property
    def shots(self) -> int:
        """The total number of shots."""
        return self.similarity.total_shots

    def __repr__(self) -> str:
        counts = f"{len(self.labels):,} rows, {self.certain.sum():,} certain"
        return f"<Decisions: {counts}, {self.shots:,} shots>"


def classify_adaptively(
    model: Model,
    weights: ArrayLike,
    x: ArrayLike,
    references: ArrayLike,
    labels: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
    budget: int,
    level: float = 0.95,
) -> Decisions:
    """Assigns each row of `x` to the class whose references have the highest mean similarity.

    Every pair gets one shot. Each later round doubles the shots of the rows and classes where that
    most reduces the expected regret. It stops when all labels are certain or `budget` is exhausted.

    Args:
        model: As in `estimate`.
        weights: Shape (num_weights,).
        x: Left features in radians, with shape (rows, features).
        references: Right features in radians, with shape (references, features).
        labels: The class of each reference, with shape (references,).
        sampler: As in `estimate`.
        budget: The maximum total number of shots.
        level: The confidence level of `Decisions.certain`.

    Returns:
        The labels, with their certainty and the estimated similarities.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An array is invalid, there are fewer than 2 classes, `budget` is less than the
            number of pairs, or `budget` exceeds the sampler's `max_shots`. The limit is checked
            before the first shot.
        MemoryError: The counts of all pairs do not fit in memory.
    """
    adapter, feature_counts = adapt_sampler(model, sampler), model.similarity.features
    left = check_2d_array("x", x, feature_counts[0], "features on the left")
    right = check_2d_array("references", references, feature_counts[1], "features on the right")
    classes, class_indices = _encode_labels(labels, len(right))
    pair_count, budget = len(left) * len(right), check_integer("budget", budget, 1, MAX_SHOTS)
    if budget < pair_count:
        raise ValueError(
            f"budget={budget:,} must be at least one shot for each of the {pair_count:,} pairs. "
            "Increase budget, or use fewer references."
        )
    check_memory(64 * pair_count, f"Counting {pair_count:,} pairs", "Classify the rows in blocks.")
    # Bonferroni correction over the classes.
    class_level = 1 - 2 * statistics.compute_tail_probability(level) / len(classes)

    def get_features(pair_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return left[pair_indices // len(right)], right[pair_indices % len(right)]

    counter = ShotCounter(model, weights, get_features, pair_count, adapter)
    adapter.identify_request(
        "classify_adaptively", model, counter.weights, left, right, class_indices, budget, level
    )
    with adapter.reserve_usage(lambda: Usage(shots=budget), is_upper_bound=True):
        result = _run_successive_elimination(counter, class_indices, budget, class_level)
    predictions = classes[result.value.argmax(axis=1)]
    return Decisions(predictions, result.settled.min(axis=1), classes, result)


def _encode_labels(labels: ArrayLike, reference_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted classes, and the class index of each reference."""
    if np.shape(labels) != (reference_count,):
        raise ValueError(
            f"labels has shape {np.shape(labels)}, but must have one label for each of the "
            f"{reference_count} references."
        )
    classes, class_indices = np.unique(np.asarray(labels), return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"labels must contain at least 2 classes, not only {classes.tolist()}.")
    return classes, class_indices


def _run_successive_elimination(
    counter: ShotCounter, class_indices: np.ndarray, budget: int, level: float
) -> AdaptiveEstimate:
    """Estimates the mean similarities, with shape (rows, classes), within `budget` shots."""
    membership = np.eye(class_indices.max() + 1, dtype=np.int64)[class_indices]
    class_sizes = membership.sum(axis=0)
    shape = len(counter.shots) // len(class_indices), len(class_sizes)
    alpha_fractions = np.full(shape, 1 / (math.log2(budget / class_sizes.min()) + 1))
    failure_score = counter.model.similarity.failure_score
    # Both are shots per reference, for each row and class.
    reference_shots, added_shots = np.zeros(shape, dtype=np.int64), np.ones(shape, dtype=np.int64)
    while True:
        counter.sample_shots(added_shots[:, class_indices].ravel())
        reference_shots += added_shots
        successes, shots = (
            counts.reshape(-1, len(class_indices)) @ membership
            for counts in (counter.successes, counter.shots)
        )
        result = AdaptiveEstimate(successes, shots, failure_score, alpha_fractions)
        best_classes = result.value.argmax(axis=1)
        result.settled = _find_settled_classes(result, best_classes, level)
        entry_shots = reference_shots * class_sizes
        is_selected = _select_entries_to_double(result, best_classes, entry_shots, budget)
        added_shots = reference_shots * is_selected
        if not added_shots.any():
            return result


def _find_settled_classes(
    result: AdaptiveEstimate, best_classes: np.ndarray, level: float
) -> np.ndarray:
    """Marks the eliminated classes, and the best class of a row once all others are eliminated."""
    low, high = result.interval(level)
    rows = np.arange(len(best_classes))
    is_settled = high < low[rows, best_classes][:, np.newaxis]
    is_settled[rows, best_classes] = is_settled.sum(axis=1) == is_settled.shape[1] - 1
    return is_settled


def _select_entries_to_double(
    result: AdaptiveEstimate, best_classes: np.ndarray, entry_shots: np.ndarray, budget: int
) -> np.ndarray:
    """Marks the entries with the largest decrease in expected regret per shot."""
    rows, used_shots = np.arange(len(best_classes)), int(entry_shots.sum())
    remaining_shots = budget - used_shots
    variances = result.stderr**2
    gap_stderrs = np.sqrt(variances + variances[rows, best_classes][:, np.newaxis])
    z_scores = (result.value[rows, best_classes][:, np.newaxis] - result.value) / gap_stderrs
    # The regret is the expected excess of a class's true value over that of the best class.
    densities = np.exp(-(z_scores**2) / 2) / math.sqrt(2 * math.pi)
    regrets = gap_stderrs * (densities - z_scores * special.ndtr(-z_scores))
    regrets[rows, best_classes] = 0.0
    regret_per_variance = regrets / gap_stderrs**2
    regret_per_variance[rows, best_classes] = regret_per_variance.sum(axis=1)
    priorities = (regret_per_variance * variances / entry_shots).ravel()
    candidates = np.flatnonzero(~result.settled & (entry_shots <= remaining_shots))
    candidates = candidates[np.argsort(-priorities[candidates], kind="stable")]
    cumulative_shots = np.cumsum(entry_shots.ravel()[candidates])
    max_round_shots = min(_MAX_GROWTH_FRACTION * used_shots, remaining_shots)
    is_selected = np.zeros(entry_shots.size, dtype=bool)
    is_selected[candidates[: max(1, int((cumulative_shots <= max_round_shots).sum()))]] = True
    return is_selected.reshape(entry_shots.shape)
