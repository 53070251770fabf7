"""Batches for the methods that measure each object alone, and so have a cost per object."""

from typing import NamedTuple

import numpy as np

from gqsim_cirq.embeddings import HybridEmbedding
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.tomography.comparison import compare_measurements
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.training.pairs import Batch, Pairs

# The matrices of several points are computed as one, up to about this many rows.
_ROWS_PER_COMPARISON = 64


class BatchExpander:
    """Replaces a batch by every training pair among its objects.

    Attributes:
        shares_objects: Whether a left object also serves as a right one, and conversely.
    """

    def __init__(self, pairs: Pairs, similarity: Similarity) -> None:
        self._pairs = pairs
        # An optimizer shifts the outputs of a linear layer separately for each side.
        self.shares_objects = (
            similarity.right is None
            and not isinstance(similarity.left, HybridEmbedding)
            and np.array_equal(pairs.xa, pairs.xb)
        )
        self._sorted_column_indices = np.argsort(pairs.column_order)
        # Each object's probability of being in one drawn pair.
        rows, column_steps = np.zeros(len(pairs.xa)), np.zeros(len(pairs.xb) + 1)
        for group in pairs.groups:
            probability = 1 / (len(pairs.groups) * group.pair_count)
            np.add.at(rows, group.rows, probability * group.lengths)
            np.add.at(column_steps, group.starts, probability)
            np.add.at(column_steps, group.starts + group.lengths, -probability)
        columns = column_steps.cumsum()[self._sorted_column_indices]
        if self.shares_objects:
            rows = columns = np.minimum(rows + columns, 1)
        self._probabilities = rows, columns

    def expand_batch(self, batch: Batch) -> Batch:
        """Returns the pairs among the objects of `batch`, which is from `Pairs.sample`.

        Each weight is divided by the pair's approximate probability of inclusion, and the weights
        of the similar and of the dissimilar pairs are then normalized.
        """
        pairs, draw_count, batches = self._pairs, len(batch.y), []
        rows, columns = np.unique(batch.rows), np.unique(batch.columns)
        if self.shares_objects:
            rows = columns = np.union1d(rows, columns)
        sorted_columns = self._sorted_column_indices[columns]
        for group_index, group in enumerate(pairs.groups):
            group_batch = pairs.create_batch(
                group_index, group.find_pairs(rows, sorted_columns), 1.0
            )
            left, right = (
                1 - (1 - probabilities[indices]) ** draw_count
                for probabilities, indices in zip(self._probabilities, group_batch[:2], strict=True)
            )
            if self.shares_objects:
                right = np.where(group_batch.rows == group_batch.columns, 1.0, right)
            draw_probability = min(draw_count / (len(pairs.groups) * group.pair_count), 1)
            weight = group_batch.weight / (draw_probability + (1 - draw_probability) * left * right)
            batches.append(group_batch._replace(weight=weight / weight.sum() / len(pairs.groups)))
        return Batch.concatenate(batches)


class BatchObjects(NamedTuple):
    """The distinct objects of a batch.

    Attributes:
        tables: The features to measure with each embedding: one table if tied, otherwise two.
        rows: The index of each pair's left object in the first table.
        columns: The index of each pair's right object in the last table.
    """

    tables: list[np.ndarray]
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def from_batch(
        cls, pairs: Pairs, batch: Batch, *, is_tied: bool, shares_objects: bool
    ) -> BatchObjects:
        if shares_objects:
            objects, indices = np.unique(np.append(batch.rows, batch.columns), return_inverse=True)
            return cls([pairs.xa[objects]], *indices.reshape(2, -1))
        left, rows = np.unique(batch.rows, return_inverse=True)
        right, columns = np.unique(batch.columns, return_inverse=True)
        if is_tied:
            return cls([np.vstack([pairs.xa[left], pairs.xb[right]])], rows, len(left) + columns)
        return cls([pairs.xa[left], pairs.xb[right]], rows, columns)

    def count_objects(self, point_count: int) -> tuple[int, int]:
        """Returns the argument of `Executor.estimate_usage` for `estimate_similarities`."""
        counts = [point_count * len(table) for table in self.tables]
        return counts[0], sum(counts[1:])

    def estimate_similarities(
        self, executor: Executor, points: np.ndarray, shifts: np.ndarray | None
    ) -> np.ndarray:
        """Measures each object once per point, with one sweep per table.

        Args:
            executor: The executor.
            points: Weights, with shape (point_count, num_weights).
            shifts: Radians with shape (point_count, pair_count, num_angles). Each side's columns
                must be equal for the pairs that share that side's object.

        Returns:
            The similarities and their variances, with shape (2, point_count, pair_count).
        """
        point_count, sides = len(points), []
        for side, table in enumerate(self.tables):
            side_shifts = None
            if shifts is not None:
                side_shifts = self._select_shifts(executor.model.similarity, shifts, side)
            weights, x = points.repeat(len(table), axis=0), np.tile(table, (point_count, 1))
            sides.append(executor.measure_objects(weights, x, side, side_shifts))
        row_count, column_count = len(self.tables[0]), len(self.tables[-1])
        results = np.empty((2, point_count, len(self.rows)))
        points_per_comparison = max(_ROWS_PER_COMPARISON // row_count, 1)
        for start in range(0, point_count, points_per_comparison):
            stop = min(start + points_per_comparison, point_count)
            matrix = compare_measurements(
                sides[0][start * row_count : stop * row_count],
                sides[-1][start * column_count : stop * column_count],
                is_matrix=True,
            )
            offsets = np.arange(stop - start)[:, np.newaxis]
            entries = offsets * row_count + self.rows, offsets * column_count + self.columns
            results[:, start:stop] = matrix.value[entries], matrix.variance[entries]
        return results

    def _select_shifts(self, similarity: Similarity, shifts: np.ndarray, side: int) -> np.ndarray:
        """Returns the shifts of the objects of table `side` at each point, as rows."""
        object_shifts = np.zeros((len(shifts), len(self.tables[side]), shifts.shape[-1]))
        angle_slices = similarity.angle_slices
        for source, indices in enumerate((self.rows, self.columns)):
            if source == side or len(self.tables) == 1:
                object_shifts[:, indices, angle_slices[side]] = shifts[..., angle_slices[source]]
        return object_shifts.reshape(-1, shifts.shape[-1])
