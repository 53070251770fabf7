"""Generation (the paper's Eq 20): gradient ascent of the similarity over one side's features."""

import dataclasses

import numpy as np
import pandas as pd

from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimators.theory import retrieval_loss

_INITIAL_CANDIDATE_COUNT = 16
# Step sizes, as fractions of each feature's range in the training data.
_INITIAL_STEP_SIZE, _FINAL_STEP_SIZE = 0.15, 0.005
_MOMENTUM_COEFFICIENT = 0.5


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Generated:
    """The result of `PairLearner.generate`, in the units and columns of the training data.

    Attributes:
        points: One row per support.
        similarities: An independent estimate of each point's similarity to its support.
        path: The iterates, indexed by support and step. Step 0 is the initial point.
    """

    points: pd.DataFrame
    similarities: np.ndarray
    path: pd.DataFrame

    def __repr__(self) -> str:
        return f"Generated:\n{self.points.assign(**{'(similarity)': self.similarities})}"


@dataclasses.dataclass(frozen=True)
class FeatureOptimizer:
    """Minimizes 1 - S, or Eq 16 if there are negative supports, over the features of one side.

    Attributes:
        preprocessor: The preprocessor of the optimized side.
        side: The optimized side: 0 for left, 1 for right.
        positive_supports: Angles of the other side, one row per point to generate.
        negative_supports: Angles with the same shape, or None.
    """

    executor: Executor
    weights: np.ndarray
    preprocessor: Preprocessor
    side: int
    positive_supports: np.ndarray
    negative_supports: np.ndarray | None

    def generate_points(
        self, initial_points: np.ndarray | None, step_count: int, rng: np.random.Generator
    ) -> Generated:
        if initial_points is None:
            initial_points = self._select_initial_points(rng)
        path = self._run_gradient_descent(initial_points, step_count)
        points = self.preprocessor.decode(path[:, -1])
        # Decoding selects one category per text column, so the decoded point is the one measured.
        angles = self.preprocessor.transform(points)
        similarities = self._estimate_similarities(self.positive_supports, angles)
        index = pd.MultiIndex.from_product(map(range, path.shape[:2]), names=["support", "step"])
        path_table = self.preprocessor.decode(np.vstack(list(path))).set_axis(index)
        return Generated(points, similarities, path_table)

    def _select_initial_points(self, rng: np.random.Generator) -> np.ndarray:
        """Returns each support's best candidate from a Gaussian sample within the data's range."""
        low, high = self.preprocessor.low, self.preprocessor.high
        noise = rng.normal(size=(_INITIAL_CANDIDATE_COUNT, len(low)))
        candidates = np.clip((low + high) / 2 + noise * (high - low) / 4, low, high)
        angles = np.tile(
            self.preprocessor.convert_to_angles(candidates), (len(self.positive_supports), 1)
        )
        positive, *negative = (
            self._estimate_similarities(supports.repeat(len(candidates), axis=0), angles)
            for supports in self._support_sets
        )
        losses = retrieval_loss(positive, *negative) if negative else 1 - positive
        return candidates[losses.reshape(-1, len(candidates)).argmin(axis=1)]

    def _run_gradient_descent(self, initial_points: np.ndarray, step_count: int) -> np.ndarray:
        """Takes normalized steps, whose size does not depend on shot noise or device noise."""
        low, high = self.preprocessor.low, self.preprocessor.high
        ranges, position = high - low, np.clip(initial_points, low, high)
        path, momentum = [position], np.zeros_like(position)
        step_sizes = np.geomspace(_INITIAL_STEP_SIZE, _FINAL_STEP_SIZE, step_count)
        for step_size in step_sizes * np.sqrt(len(ranges)):
            angle_direction = self._estimate_direction(
                self.preprocessor.convert_to_angles(position)
            )
            direction = self.preprocessor.backpropagate(angle_direction) * ranges
            direction[np.where(direction > 0, position >= high, position <= low)] = 0
            direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-12)
            momentum = _MOMENTUM_COEFFICIENT * momentum + (1 - _MOMENTUM_COEFFICIENT) * direction
            position = np.clip(position + step_size * momentum * ranges, low, high)
            path.append(position)
        return np.stack(path, axis=1)

    def _estimate_direction(self, angles: np.ndarray) -> np.ndarray:
        """Returns a positive multiple of the negative loss gradient with respect to `angles`."""
        gradients = [
            self.executor.estimate_feature_gradients(
                self.weights, *self._order_sides(supports, angles), self.side
            )
            for supports in self._support_sets
        ]
        if self.negative_supports is None:
            return gradients[0]
        positive, negative = (
            self._estimate_similarities(supports, angles)[:, np.newaxis]
            for supports in self._support_sets
        )
        return (1 - positive) * gradients[0] - negative * gradients[1]

    def count_shots(self, step_count: int, selects_initial_points: bool) -> int:
        """Returns the total shots of `generate_points`."""
        row_count, set_count = len(self.positive_supports), len(self._support_sets)
        value_shots = self.executor.estimate_usage(row_count).shots
        gradient_shots = self.executor.estimate_feature_gradient_usage(row_count, self.side).shots
        selection_shots = self.executor.estimate_usage(row_count * _INITIAL_CANDIDATE_COUNT).shots
        step_shots = gradient_shots + (0 if self.negative_supports is None else value_shots)
        shots_per_set = selects_initial_points * selection_shots + step_count * step_shots
        return set_count * shots_per_set + value_shots

    @property
    def _support_sets(self) -> list[np.ndarray]:
        return [x for x in (self.positive_supports, self.negative_supports) if x is not None]

    def _estimate_similarities(self, supports: np.ndarray, angles: np.ndarray) -> np.ndarray:
        xa, xb = self._order_sides(supports, angles)
        return self.executor.estimate_pairs(self.weights, xa, xb).value

    def _order_sides(
        self, supports: np.ndarray, angles: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return (supports, angles) if self.side else (angles, supports)
