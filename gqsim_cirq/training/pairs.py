"""Training pairs. Pairs made from labels are indexed implicitly, so memory is linear in rows."""

import copy
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq._utils.argument_checks import (
    check_finite_array,
    check_integer,
    check_positive_number,
)
from gqsim_cirq._utils.digest import compute_digest


class Batch(NamedTuple):
    """A set of pairs. Each array has shape (pair_count,).

    Attributes:
        rows: Indices into `Pairs.xa`.
        columns: Indices into `Pairs.xb`.
        y: Targets.
        weight: Each pair's weight in the loss.
    """

    rows: np.ndarray
    columns: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    @classmethod
    def concatenate(cls, batches: Iterable[Batch]) -> Batch:
        """Returns the pairs of all `batches`, in order and with unchanged weights."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def select_pairs(self, indices: slice | np.ndarray) -> Batch:
        """Returns the pairs at a slice, a mask or an array of indices, with unchanged weights."""
        return Batch(
            self.rows[indices], self.columns[indices], self.y[indices], self.weight[indices]
        )


class _PairRanges:
    """Run-length encoded pairs: each range pairs one row with consecutive sorted columns."""

    def __init__(
        self, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray, y: np.ndarray
    ) -> None:
        self.rows, self.starts, self.lengths, self.y = rows, starts, lengths, y
        self.cumulative_lengths = np.cumsum(lengths)
        self._column_offsets = starts + lengths - self.cumulative_lengths
        self.pair_count = int(lengths.sum())

    def select_ranges(self, mask: np.ndarray) -> _PairRanges:
        return _PairRanges(self.rows[mask], self.starts[mask], self.lengths[mask], self.y[mask])

    def get_pairs(self, pair_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each pair's row, index into the sorted columns, and target."""
        range_indices = self.cumulative_lengths.searchsorted(pair_indices, side="right")
        sorted_columns = pair_indices + self._column_offsets[range_indices]
        return self.rows[range_indices], sorted_columns, self.y[range_indices]

    def find_pairs(self, rows: np.ndarray, sorted_columns: np.ndarray) -> np.ndarray:
        """Returns the indices of the pairs that have one of `rows` and one of `sorted_columns`."""
        order, sorted_rows = self._row_index
        starts, stops = np.searchsorted(sorted_rows, [rows, rows + 1])
        ranges = np.concatenate([order[a:b] for a, b in zip(starts, stops, strict=True)])
        offsets = sorted_columns - self.starts[ranges, np.newaxis]
        indices = sorted_columns - self._column_offsets[ranges, np.newaxis]
        return indices[(offsets >= 0) & (offsets < self.lengths[ranges, np.newaxis])]

    @functools.cached_property
    def _row_index(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.rows, kind="stable")
        return order, self.rows[order]


class Pairs:
    """Pairs of objects, each with a target similarity. `len` gives the number of pairs.

    Args:
        xa: Left features, with shape (pair_count, left_feature_count).
        xb: Right features, with shape (pair_count, right_feature_count).
        y: Targets from 0 (dissimilar) to 1 (similar), with shape (pair_count,).
        balanced: Whether the targets above 1/2 and the others each get half of every batch and of
            the loss. If False, all pairs have equal weight. Defaults to True if all targets are 0
            or 1.

    Attributes:
        xa: The left feature table.
        xb: The right feature table.
        is_binary: Whether all targets are 0 or 1.
        is_balanced: Whether similar and dissimilar pairs each get half of the loss.

    Raises:
        TypeError: An argument is not an array of real numbers.
        ValueError: The lengths differ, an array is empty or not finite, or a target is outside
            [0, 1].
    """

    # If set, these determine the targets instead of the ranges.
    _scaled_values: np.ndarray | None = None

    def __init__(
        self, xa: ArrayLike, xb: ArrayLike, y: ArrayLike, *, balanced: bool | None = None
    ) -> None:
        self.xa, self.xb = _check_features("xa", xa), _check_features("xb", xb)
        targets = _check_targets("y", y)
        if not targets.shape == (len(self.xa),) == (len(self.xb),):
            raise ValueError(
                f"xa has {len(self.xa)} rows, xb has {len(self.xb)} and y has shape "
                f"{targets.shape}, but rows are paired one to one. To pair every row with every "
                "other, use Pairs.from_labels."
            )
        rows = np.arange(len(targets))
        self._set_ranges(_PairRanges(rows, rows, np.ones_like(rows), targets), rows, balanced)

    @classmethod
    def from_indices(
        cls,
        xa: ArrayLike,
        xb: ArrayLike,
        indices: ArrayLike,
        y: ArrayLike,
        *,
        balanced: bool | None = None,
    ) -> Pairs:
        """Creates pairs from row indices into two feature tables.

        Args:
            xa: Left features, with shape (left_row_count, left_feature_count).
            xb: Right features, with shape (right_row_count, right_feature_count).
            indices: Zero-based rows of `xa` and `xb`, with shape (pair_count, 2).
            y: Targets from 0 to 1, with shape (pair_count,).
            balanced: As in `Pairs`.

        Returns:
            The listed pairs.

        Raises:
            ValueError: A shape is wrong, an index is not an integer or is out of range, or a
                target is outside [0, 1].
        """
        pairs, indices = cls._from_features(xa, xb), np.asarray(indices)
        targets = _check_targets("y", y)
        is_integer = indices.dtype.kind in "iu"
        if targets.ndim != 1 or indices.shape != (len(targets), 2) or not is_integer:
            raise ValueError(
                "indices must be integers with shape (pairs, 2) and y must have shape (pairs,), "
                f"but indices is {indices.dtype} with shape {indices.shape} and y has shape "
                f"{targets.shape}."
            )
        row_counts = len(pairs.xa), len(pairs.xb)
        is_out_of_range = ((indices < 0) | (indices >= row_counts)).any(axis=1)
        if is_out_of_range.any():
            index = is_out_of_range.argmax()
            raise ValueError(
                f"indices[{index}] is {indices[index].tolist()}, but xa has {row_counts[0]} rows "
                f"and xb has {row_counts[1]}, indexed from 0."
            )
        rows, columns = indices.astype(np.int64).T
        ranges = _PairRanges(rows, columns, np.ones_like(rows), targets)
        pairs._set_ranges(ranges, np.arange(row_counts[1]), balanced)
        return pairs

    @classmethod
    def from_labels(
        cls,
        xa: ArrayLike,
        labels_a: ArrayLike,
        xb: ArrayLike | None = None,
        labels_b: ArrayLike | None = None,
        *,
        targets: pd.DataFrame | ArrayLike | None = None,
        balanced: bool | None = None,
    ) -> Pairs:
        """Pairs every row of `xa` with every row of `xb`.

        Args:
            xa: Left features, with shape (left_row_count, left_feature_count).
            labels_a: The class of each row of `xa`.
            xb: Right features, with shape (right_row_count, right_feature_count). Defaults to `xa`.
            labels_b: The class of each row of `xb`. Required if and only if `xb` is given.
            targets: A target for each left class (row) and right class (column): a DataFrame
                indexed by label, or an array in sorted label order. By default the target is 1
                for equal labels and 0 otherwise.
            balanced: As in `Pairs`.

        Returns:
            All left_row_count * right_row_count pairs, in memory that is linear in the rows.

        Raises:
            ValueError: A label is missing, a shape is wrong, `targets` lacks a class, or the
                labels give no similar or no dissimilar pair.
        """
        if (xb is None) != (labels_b is None):
            raise ValueError("Pass both xb and labels_b, or neither to pair xa with itself.")
        if xb is None or labels_b is None:
            xb, labels_b = xa, labels_a
        pairs = cls._from_features(xa, xb)
        classes_a, codes_a, sizes_a = _encode_labels("labels_a", labels_a, len(pairs.xa))
        classes_b, codes_b, sizes_b = _encode_labels("labels_b", labels_b, len(pairs.xb))
        class_starts = np.cumsum(sizes_b) - sizes_b
        if targets is None:
            code_by_label = {label: code for code, label in enumerate(classes_b)}
            right_codes = np.array([code_by_label.get(label, -1) for label in classes_a])[codes_a]
            if (right_codes < 0).all() or len(classes_a) == len(classes_b) == 1:
                raise ValueError(
                    "Both similar and dissimilar pairs are required, but labels_a has the classes "
                    f"{classes_a[:5]} and labels_b has {classes_b[:5]}. Give both sides the same "
                    "labels for at least two classes, or pass targets."
                )
            # Three ranges per row: the columns before its class, in its class, and after it.
            start = class_starts[right_codes]
            size = np.where(right_codes < 0, 0, sizes_b[right_codes])
            starts = np.column_stack([0 * start, start, start + size])
            lengths = np.column_stack([start, size, len(codes_b) - start - size])
            y = np.tile([0.0, 1.0, 0.0], (len(codes_a), 1))
        else:
            y = _check_class_targets(targets, classes_a, classes_b)[codes_a]
            starts = np.tile(class_starts, (len(codes_a), 1))
            lengths = np.tile(sizes_b, (len(codes_a), 1))
        rows = np.argsort(codes_a, kind="stable")
        ranges = _PairRanges(
            rows.repeat(y.shape[1]), *(table[rows].ravel() for table in (starts, lengths, y))
        )
        pairs._set_ranges(ranges, np.argsort(codes_b, kind="stable"), balanced)
        pairs._class_sizes = sizes_a[codes_a], sizes_b[codes_b]
        return pairs

    @classmethod
    def from_values(
        cls, x: ArrayLike, values: ArrayLike, *, bandwidth: float | None = None
    ) -> Pairs:
        """Pairs every row of `x` with every row, for regression: close values are similar.

        The target of rows i and j is exp(-|values[i] - values[j]|² / (2 bandwidth²)).

        Args:
            x: Features, with shape (row_count, feature_count).
            values: Continuous outputs, with shape (row_count,) or (row_count, output_count).
            bandwidth: In the units of `values`. Defaults to their RMS distance from their mean.

        Returns:
            All row_count² pairs with equal weights, in memory that is linear in the rows.

        Raises:
            TypeError: An argument is not real.
            ValueError: The lengths differ, all values are equal, or `bandwidth` is not positive.
        """
        pairs, values = cls._from_features(x, x), _check_features("values", values)
        if len(values) != len(pairs.xa):
            raise ValueError(f"values has {len(values)} rows, but x has {len(pairs.xa)}.")
        if (values == values[0]).all():
            raise ValueError(f"values is {values[0].tolist()} in every row, but must vary.")
        if bandwidth is None:
            bandwidth = np.sqrt(values.var(axis=0).sum())
        values = values / check_positive_number("bandwidth", bandwidth)
        # Stratified samples cover the values evenly in this order.
        rows, ones = np.argsort(values[:, 0], kind="stable"), np.ones(len(values), int)
        pairs._set_ranges(_PairRanges(rows, 0 * ones, len(rows) * ones, ones / 2), rows, False)
        pairs._scaled_values = values
        return pairs

    def __len__(self) -> int:
        return sum(group.pair_count for group in self.groups)

    def __repr__(self) -> str:
        kind = "binary" if self.is_binary else "real"
        return f"<{len(self):,} pairs of xa {self.xa.shape} and xb {self.xb.shape}, {kind} targets>"

    def sample(self, size: int, rng: np.random.Generator, *, stratified: bool = True) -> Batch:
        """Draws a batch whose weighted sum is an unbiased estimate of the loss.

        Args:
            size: The number of pairs.
            rng: The random generator.
            stratified: Whether the pairs cover classes and rows evenly, or are independent.

        Returns:
            The batch, with the similar pairs first if `is_balanced`.

        Raises:
            ValueError: `size` is less than 1, or less than 2 if `is_balanced`.
        """
        group_count = len(self.groups)
        size = check_integer("batch size", size, group_count)
        batches = []
        for group_index, group in enumerate(self.groups):
            count = (size + group_index) // group_count
            quantiles = rng.random(count)
            if stratified:
                quantiles = (np.arange(count) + quantiles) / count
            indices = (quantiles * group.pair_count).astype(np.int64)
            indices = np.minimum(indices, group.pair_count - 1)
            batches.append(self.create_batch(group_index, indices, group.pair_count / count))
        return Batch.concatenate(batches)

    def iterate_batches(self, max_size: int) -> Iterator[Batch]:
        """Yields every pair once, at most `max_size` at a time. All the weights sum to 1."""
        for group_index, group in enumerate(self.groups):
            for start in range(0, group.pair_count, max_size):
                indices = np.arange(start, min(start + max_size, group.pair_count))
                yield self.create_batch(group_index, indices, 1.0)

    def to_batch(self) -> Batch:
        """Returns all pairs as one batch. Raises MemoryError if they do not fit."""
        check_memory(len(self) * 100, f"A batch of {len(self):,} pairs", "Use a smaller batch.")
        return Batch.concatenate(self.iterate_batches(len(self)))

    def get_features(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Returns the left and the right features, each with one row per pair of `batch`."""
        return self.xa[batch.rows], self.xb[batch.columns]

    def with_equal_classes(self) -> Pairs:
        """Returns a copy in which each row's weight is the inverse of its class size."""
        pairs = copy.copy(self)
        if self._class_sizes is not None:
            pairs._set_weights(1 / self._class_sizes[0], 1 / self._class_sizes[1])
        return pairs

    def with_equal_pairs(self) -> Pairs:
        """Returns a copy in which all pairs have equal weight, as with `balanced=False`."""
        if not self.is_balanced:
            return self
        pairs = copy.copy(self)
        fields = [(group.rows, group.starts, group.lengths, group.y) for group in self.groups]
        ranges = _PairRanges(*map(np.concatenate, zip(*fields, strict=True)))
        pairs._set_ranges(ranges, self.column_order, False)
        return pairs

    def get_identity_arrays(self) -> list[np.ndarray]:
        """Returns the integer and float arrays that determine the features, pairs and targets."""
        arrays = [self.xa, self.xb, self.column_order, self._row_weights]
        for group in self.groups:
            arrays += [group.rows, group.starts, group.lengths, group.y]
        return arrays if self._scaled_values is None else [*arrays, self._scaled_values]

    def compute_sha256(self) -> str:
        """Returns the SHA-256 of `get_identity_arrays`, which checkpoint headers store."""
        return compute_digest(b"".join(array.tobytes() for array in self.get_identity_arrays()), 64)

    @classmethod
    def _from_features(cls, xa: ArrayLike, xb: ArrayLike) -> Pairs:
        pairs = cls.__new__(cls)
        pairs.xa, pairs.xb = _check_features("xa", xa), _check_features("xb", xb)
        return pairs

    def _set_ranges(
        self, ranges: _PairRanges, column_order: np.ndarray, balanced: bool | None
    ) -> None:
        ranges = ranges.select_ranges(ranges.lengths > 0)
        self.is_binary = bool(np.isin(ranges.y, (0, 1)).all())
        is_similar = (ranges.y > 0.5) & (self.is_binary if balanced is None else balanced)
        masks = is_similar, ~is_similar
        self.groups = [ranges.select_ranges(mask) for mask in masks if mask.any()]
        self.is_balanced = len(self.groups) == 2
        self.column_order = column_order
        self._class_sizes: tuple[np.ndarray, np.ndarray] | None = None
        self._set_weights(np.ones(len(self.xa)), np.ones(len(self.xb)))

    def _set_weights(self, row_weights: np.ndarray, column_weights: np.ndarray) -> None:
        self._row_weights, self._column_weights = row_weights, column_weights
        prefix_sums = np.concatenate([[0.0], np.cumsum(column_weights[self.column_order])])
        self._group_normalizers = [
            (len(self.groups) * row_weights[group.rows])
            @ (prefix_sums[group.starts + group.lengths] - prefix_sums[group.starts])
            for group in self.groups
        ]

    def create_batch(
        self, group_index: int, pair_indices: np.ndarray, sampling_weight: float
    ) -> Batch:
        """Returns pairs of `groups[group_index]`, with their weights times `sampling_weight`."""
        rows, sorted_columns, y = self.groups[group_index].get_pairs(pair_indices)
        columns = self.column_order[sorted_columns]
        if (values := self._scaled_values) is not None:
            y = np.exp(-((values[rows] - values[columns]) ** 2).sum(axis=1) / 2)
        weight = self._row_weights[rows] * self._column_weights[columns]
        scale = sampling_weight / self._group_normalizers[group_index]
        return Batch(rows, columns, y, weight * scale)


def check_pairs(name: str, pairs: object) -> None:
    """Raises TypeError unless `pairs` is a `Pairs`."""
    if not isinstance(pairs, Pairs):
        raise TypeError(
            f"{name} must be gq.Pairs(xa, xb, y) or gq.Pairs.from_labels(...), not "
            f"{type(pairs).__name__}."
        )


def _check_features(name: str, values: ArrayLike) -> np.ndarray:
    table = check_finite_array(name, values)
    if table.ndim > 2 or not table.size:
        raise ValueError(
            f"{name} has shape {table.shape}, but must be non-empty with shape (rows, features)."
        )
    return table.reshape(len(table), -1)


def _check_targets(name: str, values: ArrayLike) -> np.ndarray:
    y = check_finite_array(name, values)
    if not y.size:
        raise ValueError(f"{name} is empty, but must have at least one target.")
    if y.min() < 0 or y.max() > 1:
        raise ValueError(
            f"{name} ranges from {y.min():g} to {y.max():g}, but must be between 0 and 1. Rescale "
            "it: labels of ±1 become (y + 1) / 2."
        )
    return y


def _encode_labels(
    name: str, labels: ArrayLike, row_count: int
) -> tuple[list, np.ndarray, np.ndarray]:
    """Returns the sorted classes, each row's index into them, and the size of each class."""
    labels = np.asarray(labels)
    if labels.shape != (row_count,):
        raise ValueError(
            f"{name} has shape {labels.shape}, but must have a label for each of {row_count} rows."
        )
    codes, classes = pd.factorize(labels, sort=True)
    if codes.min() < 0:
        raise ValueError(f"{name}[{codes.argmin()}] is missing. Drop unlabelled rows first.")
    return classes.tolist(), codes, np.bincount(codes)


def _check_class_targets(
    targets: pd.DataFrame | ArrayLike, left_classes: list, right_classes: list
) -> np.ndarray:
    if isinstance(targets, pd.DataFrame):
        missing_classes = set(left_classes) - set(targets.index)
        missing_classes |= set(right_classes) - set(targets.columns)
        if missing_classes:
            raise ValueError(
                f"targets lacks the classes {sorted(missing_classes, key=str)}. It must have a row "
                "for each left class and a column for each right class."
            )
        targets = targets.loc[left_classes, right_classes]
    table = _check_targets("targets", targets)
    if table.shape != (len(left_classes), len(right_classes)):
        raise ValueError(
            f"targets has shape {table.shape}, but there are {len(left_classes)} left classes and "
            f"{len(right_classes)} right classes. Pass a row for each left class, in sorted order."
        )
    return table
