"""`Dataset`, and its grouped and stratified split into training and test rows."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gqsim_cirq.datasets.columns import fit_columns
from gqsim_cirq.datasets.metadata import get_column_notes, get_file_metadata
from gqsim_cirq.datasets.names import (
    find_column,
    find_misspellings,
    format_case_ambiguity,
    has_column,
)
from gqsim_cirq.datasets.tables import BINARY_SUFFIXES, read_table


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A table of features, with an optional label for each row.

    Attributes:
        table: The feature and id columns.
        labels: One label per row, or None. Its `name` is that of the label column.
        notes: Messages for the user about skipped rows and merged spellings.
    """

    table: pd.DataFrame
    labels: pd.Series | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if self.labels is not None and len(self.labels) != len(self.table):
            raise ValueError(
                f"labels has {len(self.labels):,} rows, but table has {len(self.table):,}."
            )

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def from_arrays(cls, x: ArrayLike, labels: ArrayLike | None = None) -> Self:
        """Wraps features of shape (row_count, column_count) and labels of shape (row_count,)."""
        series = None if labels is None else pd.Series(np.asarray(labels))
        return cls(pd.DataFrame(np.asarray(x)), series)

    @classmethod
    def from_table(cls, table: pd.DataFrame, label: str, *, ignore: Sequence[str] = ()) -> Self:
        """Separates the labels from a table, and drops the rows without a label.

        Args:
            table: A table, usually from `read_table`.
            label: The label column (a name, "first" or "last"), or a file with one label per row.
            ignore: The columns to exclude.

        Raises:
            ValueError: A column does not exist, there are no labels, or labels differ only in case.
        """
        excluded_names = [find_column(table, name) for name in ignore]
        metadata = get_file_metadata(table)
        if not has_column(table, label) and Path(label).is_file():
            label_table = _read_label_file(Path(label), table)
            name = label_table.columns[0]
            labels = label_table[name].rename("label").set_axis(table.index)
            notes = list(get_column_notes(label_table, name))
        else:
            name = find_column(table, label)
            labels, notes = table[name], list(get_column_notes(table, name))
            copy_names = _find_label_copies(table, name)
            notes += [f"Excluded {copy!r}, a copy of the label column." for copy in copy_names]
            excluded_names += [name, *copy_names]
        if (is_missing := labels.isna()).all():
            raise ValueError(f"The label column {label!r} is empty.")
        if is_missing.any():
            notes.append(f"Excluded {is_missing.sum():,} of {len(table):,} rows without a label.")
        labels = labels[~is_missing]
        if pd.api.types.is_numeric_dtype(labels):
            labels = labels.astype(np.int64) if (labels % 1 == 0).all() else labels
        elif metadata and metadata.ignore_case is None:
            _, ambiguous_groups = find_misspellings(labels.astype(str))
            if ambiguous_groups:
                raise ValueError(format_case_ambiguity(labels.name, ambiguous_groups[0]))
        return cls(table[~is_missing].drop(columns=excluded_names), labels, notes)

    def get_label_array(self) -> np.ndarray:
        """Returns the labels as an array. An unlabeled data set is one class, 0."""
        return np.zeros(len(self), dtype=int) if self.labels is None else self.labels.to_numpy()

    def select_rows(self, indices: np.ndarray) -> Self:
        """Returns the rows at `indices`, which are positions or a Boolean mask."""
        labels = None if self.labels is None else self.labels.iloc[indices]
        return dataclasses.replace(self, table=self.table.iloc[indices], labels=labels)

    def split_indices(
        self, test_fraction: float, seed: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns training and test row indices. Rows with equal features stay on one side."""
        groups = find_row_groups(self.table)
        return split_indices(self.get_label_array(), test_fraction, seed, groups)

    def split(self, test_fraction: float, seed: int | None) -> DatasetSplit:
        """Returns the training and test rows that `split_indices` selects."""
        return DatasetSplit(*map(self.select_rows, self.split_indices(test_fraction, seed)))


class DatasetSplit(NamedTuple):
    """The training and test rows of a data set."""

    train: Dataset
    test: Dataset


def read_dataset(
    path: str | os.PathLike[str], label: str, *, ignore: Sequence[str] = (), **options: Any
) -> Dataset:
    """Applies `Dataset.from_table` to `read_table(path, **options)`."""
    table = read_table(path, **options)
    dataset = Dataset.from_table(table, label, ignore=ignore)
    return dataclasses.replace(dataset, notes=[*table.attrs["notes"], *dataset.notes])


def find_row_groups(table: pd.DataFrame) -> np.ndarray:
    """Numbers the rows from 0 in order of first occurrence, with one number for equal features.

    The features are the columns that a `Preprocessor` uses, so ids and free text are ignored.
    """
    feature_names = {column.name for column in fit_columns(table)[0]}
    features = table.loc[:, [str(name) in feature_names for name in table.columns]]
    if not feature_names:
        return np.arange(len(table))
    # Adding 0.0 converts -0.0, which has another hash.
    features = features.apply(lambda values: values + 0.0 if values.dtype.kind == "f" else values)
    return pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]


def split_indices(
    labels: ArrayLike, test_fraction: float, seed: int | None, groups: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Splits rows at random, stratified by class and with each group on one side.

    Args:
        labels: The class of each row.
        test_fraction: The fraction of each class to hold out, as closely as the groups allow.
            Every class keeps at least one training row.
        seed: The random seed.
        groups: The group of each row. By default, each row is its own group.

    Returns:
        The sorted indices of the training rows, and those of the test rows.

    Raises:
        ValueError: `test_fraction` is not in [0, 1).
    """
    if not 0 <= test_fraction < 1:
        raise ValueError(f"test_fraction must be at least 0 and below 1, not {test_fraction}.")
    classes = pd.factorize(np.asarray(labels))[0]
    row_groups = np.arange(len(classes)) if groups is None else pd.factorize(np.asarray(groups))[0]
    _, first_rows, group_sizes = np.unique(row_groups, return_index=True, return_counts=True)
    # A group with several labels is stratified by that of its first row.
    order = np.argsort(np.random.default_rng(seed).random(len(first_rows)), kind="stable")
    sizes = pd.Series(group_sizes[order], index=order)
    sizes_by_class = sizes.groupby(classes[first_rows][order])
    cumulative_sizes, class_sizes = sizes_by_class.cumsum(), sizes_by_class.transform("sum")
    is_test_group = cumulative_sizes - sizes / 2 < np.round(test_fraction * class_sizes)
    is_test_group &= cumulative_sizes < class_sizes
    is_test = is_test_group.sort_index().to_numpy()[row_groups]
    # A class that occurs only in groups with several labels may have no training row yet.
    for missing_class in np.setdiff1d(classes, classes[~is_test]):
        is_test &= row_groups != row_groups[np.argmax(classes == missing_class)]
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _find_label_copies(table: pd.DataFrame, label_name: str) -> list[str]:
    """Returns the other columns that have the header name and the values of the label column."""
    metadata = get_file_metadata(table)
    repeated_names = metadata.repeated_names if metadata else {}
    return [
        name
        for name, header_name in repeated_names.items()
        if name != label_name
        and header_name == repeated_names.get(label_name)
        and name in table
        and table[name].equals(table[label_name])
    ]


def _read_label_file(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Reads one label per row of `table`. The line count determines whether there is a header."""
    metadata = get_file_metadata(table)
    names = ("encoding", "missing", "ignore_case") if metadata else ()
    options = {name: getattr(metadata, name) for name in names}
    label_table = read_table(path, header=False, **options)
    if len(label_table) == len(table) + 1 and path.suffix.lower() not in BINARY_SUFFIXES:
        label_table = read_table(path, header=True, **options)
    if label_table.shape != (len(table), 1):
        raise ValueError(
            f"{path} has {len(label_table):,} rows of {label_table.shape[1]} cells, but the table "
            f"needs {len(table):,} labels, one per line."
        )
    return label_table
