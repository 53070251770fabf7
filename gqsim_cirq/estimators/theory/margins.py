"""(ε, γ, τ)-goodness (Balcan, Blum and Srebro), as in the paper's Definition and Theorem II.1."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse

from gqsim_cirq._utils.argument_checks import check_finite_array
from gqsim_cirq.datasets.labels import encode_labels
from gqsim_cirq.estimators.readouts import compute_class_means, get_true_and_best_other_scores


@dataclasses.dataclass(frozen=True, eq=False)
class Separator:
    """The linear separator of Theorem II.1: the sign of (2S - 1) @ alpha.

    Attributes:
        classes: The negative and the positive class.
        alpha: Shape (landmarks,), with an L1 norm of at most 1.
    """

    classes: np.ndarray
    alpha: np.ndarray = dataclasses.field(repr=False)

    def decision_function(self, matrix: ArrayLike) -> np.ndarray:
        """Returns the signed L1 margin of each row of `matrix`, of shape (rows, landmarks)."""
        return (2 * check_finite_array("matrix", matrix) - 1) @ self.alpha

    def predict(self, matrix: ArrayLike) -> np.ndarray:
        """Returns the class of each row of `matrix`, of shape (rows, landmarks)."""
        return self.classes[(self.decision_function(matrix) > 0).astype(int)]


@dataclasses.dataclass(frozen=True, eq=False)
class Goodness:
    """The goodness parameters of a similarity.

    Attributes:
        epsilon: The fraction of rows whose margin may be below `gamma`.
        gamma: The `epsilon` quantile of `margins`.
        tau: The fraction of rows that are "reasonable" landmarks: equally many of each class.
        margins: Each row's mean similarity to its class, minus the maximum for another class. For
            two classes this is the definition's mean of y y' (2S - 1) over reasonable rows.
    """

    epsilon: float
    gamma: float
    tau: float
    margins: np.ndarray = dataclasses.field(repr=False)

    def landmarks(self, delta: float = 0.05) -> int:
        """Computes the landmark count of Theorem II.1.

        Args:
            delta: The failure probability δ.

        Returns:
            The number of random landmarks that gives an error of at most ε + δ at margin γ / 2,
            with probability 1 - δ.

        Raises:
            ValueError: `gamma` is not positive, or `delta` is not in (0, 1).
        """
        self._check_positive_margin()
        if not 0 < delta < 1:
            raise ValueError(f"delta must be in (0, 1), not {delta!r}.")
        return math.ceil(2 / self.tau * math.log(2 / delta) * (1 + 8 / self.gamma**2))

    def separator(self, matrix: ArrayLike, labels: ArrayLike) -> Separator:
        """Fits the separator of Theorem II.1 by linear programming.

        Args:
            matrix: Similarities to any landmarks, with shape (rows, landmarks).
            labels: The class of each row, with shape (rows,).

        Returns:
            The separator with the minimum hinge loss at margin γ.

        Raises:
            ValueError: `gamma` is not positive, or `labels` does not have two classes.
        """
        self._check_positive_margin()
        classes, codes = encode_labels(labels)
        if len(classes) != 2:
            raise ValueError(
                f"labels must have 2 classes, not {len(classes)}. For more, use "
                "SimilarityClassifier(readout='landmarks')."
            )
        signs = 2 * codes[:, np.newaxis] - 1
        signed_matrix = signs * (2 * _check_matrix(matrix, codes) - 1) / self.gamma
        row_count, landmark_count = signed_matrix.shape
        # The variables are the positive and negative parts of alpha, then each row's hinge loss.
        ones = np.ones((1, landmark_count))
        constraints = sparse.block_array(
            [[-signed_matrix, signed_matrix, -sparse.eye_array(row_count)], [ones, ones, None]]
        )
        costs = np.repeat([0.0, 1.0], [2 * landmark_count, row_count])
        upper_bounds = np.append(-np.ones(row_count), 1)
        solution = optimize.linprog(costs, A_ub=constraints, b_ub=upper_bounds).x
        positive_part, negative_part = solution[: 2 * landmark_count].reshape(2, -1)
        return Separator(classes, positive_part - negative_part)

    def _check_positive_margin(self) -> None:
        if self.gamma <= 0:
            raise ValueError(
                f"gamma = {self.gamma:.3g} at epsilon={self.epsilon:g}, but Theorem II.1 requires "
                f"gamma > 0. Increase `epsilon` above {np.mean(self.margins <= 0):.3g}."
            )


def goodness(
    matrix: ArrayLike, labels: ArrayLike, reference_labels: ArrayLike, *, epsilon: float = 0.05
) -> Goodness:
    """Measures the (ε, γ, τ)-goodness of a similarity.

    Args:
        matrix: Similarities of held-out rows to references, with shape (rows, references).
        labels: The class of each row, with shape (rows,).
        reference_labels: The class of each reference, with shape (references,).
        epsilon: The fraction of rows whose margin may be below γ.

    Returns:
        γ and τ at this `epsilon`, and the margin of each row.

    Raises:
        ValueError: `epsilon` is not in [0, 1), the shapes disagree, or the two label arrays do not
            have the same two or more classes.
    """
    if not 0 <= epsilon < 1:
        raise ValueError(f"epsilon must be in [0, 1), not {epsilon!r}.")
    labels = np.asarray(labels)
    classes, means = compute_class_means(_check_matrix(matrix, labels), reference_labels)
    row_classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or row_classes.tolist() != classes.tolist():
        raise ValueError(
            "labels and reference_labels must have the same 2 or more classes, not "
            f"{row_classes} and {classes}."
        )
    margins = np.subtract(*get_true_and_best_other_scores(means, codes))
    gamma = np.sort(margins)[int(epsilon * len(margins) + 1e-9)]
    tau = len(classes) * int(np.bincount(codes).min()) / len(codes)
    return Goodness(epsilon, float(gamma), tau, margins)


def _check_matrix(matrix: ArrayLike, labels: np.ndarray) -> np.ndarray:
    values = check_finite_array("matrix", matrix)
    if values.ndim != 2 or labels.shape != (len(values),):
        raise ValueError(f"matrix must have shape ({len(labels)}, references), not {values.shape}.")
    return values
