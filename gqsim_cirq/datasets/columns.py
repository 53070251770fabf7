"""Classifies the columns of a table as numeric, categorical or id, and encodes them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq.datasets import cells
from gqsim_cirq.datasets.metadata import get_column_notes, get_file_metadata, has_column_names
from gqsim_cirq.datasets.names import (
    find_indices,
    format_names,
    normalize_column_name,
    normalize_value,
)
from gqsim_cirq.datasets.text_layout import YEARS

MAX_CATEGORIES = 100
MAX_MAGNITUDE = 1e150
# A text column with this many values or fewer is categorical, even if no value repeats.
_MAX_UNREPEATED_CATEGORIES = 5
_MIN_COUNTER_ROWS = 20
_ID_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|index|uuid)$|^id[\W_]|^node$|^name$|^unnamed\b|^row ?names?$)|[a-z]I[dD]$"
)


class Column(ConfigModel):
    """The encoding of one feature column. The field names are keys of the model file.

    Attributes:
        name: The column name.
        fill: The value for missing cells of a numeric column. If None, they are an error.
        categories: The values of a categorical column, which is one-hot encoded.
    """

    name: str
    fill: float | None = None
    categories: list[str] | None = None

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return 1 if self.categories is None else len(self.categories)

    def encode(self, values: pd.Series, *, exact: bool = False) -> np.ndarray:
        """Returns shape (len(values), width), with NaN for missing cells and unknown categories.

        Unless `exact` is true, a category also matches across differences of case and spacing.
        """
        if self.categories is None:
            numbers = _convert_to_floats(values)
            if self.fill is None and (is_missing := np.isnan(numbers)).any():
                location = cells.format_cell_location(values, int(is_missing.argmax()))
                raise ValueError(
                    f"{location} is missing, but a model with spread=None cannot impute it."
                )
            return numbers[:, np.newaxis]
        indices = find_indices(values, self.categories, str if exact else normalize_value)
        indices = indices[:, np.newaxis]
        return np.where(indices < 0, np.nan, indices == np.arange(self.width))


def fit_columns(table: pd.DataFrame) -> tuple[list[Column], list[str], list[str]]:
    """Returns the encodings of the feature columns, the id column names, and notes for the user."""
    _check_repeated_last_column(table)
    columns, constant_names, notes = [], [], []
    id_names = find_id_columns(table)
    excluded_names = set(id_names)
    for label, values in table.items():
        if (name := str(label)) in excluded_names:
            continue
        present = values.dropna()
        _check_scalar_cells(present)
        if present.nunique() < 2:
            constant_names.append(name)
        elif _is_numeric(present):
            numbers = _convert_to_floats(values)
            columns.append(Column(name=name, fill=np.nanmedian(numbers)))
            if missing_count := np.isnan(numbers).sum():
                fill = columns[-1].fill
                notes.append(f"{name}: {missing_count:,} missing, filled with {fill:.4g}.")
        elif _is_free_text(present):
            notes.append(f"{name}: excluded as text with {present.nunique():,} different values.")
        else:
            categories = sorted(set(map(cells.format_value, present.unique())))
            columns.append(Column(name=name, categories=categories))
            missing_count = len(values) - len(present)
            suffix = f"; {missing_count:,} missing." if missing_count else "."
            notes += get_column_notes(table, name)
            notes.append(f"{name}: categories {format_names(categories)}{suffix}")
    if id_names:
        counter_flags = [
            pd.api.types.is_numeric_dtype(table[name]) and not _ID_NAME_PATTERN.search(name)
            for name in id_names
            if name in table and name != table.attrs.get("id")
        ]
        hint = (
            " To use one as a feature, pass --keep (keep= in Python)." if any(counter_flags) else ""
        )
        notes.append(f"Excluded as ids: {format_names(id_names)}.{hint}")
    if constant_names:
        notes.append(f"Excluded as constant or empty: {format_names(constant_names)}.")
    return columns, id_names, notes


def find_id_columns(table: pd.DataFrame) -> list[str]:
    """Returns the names of the columns that identify rows, starting with `attrs["id"]`.

    For a table from a file, these are the columns that `detect_id_columns` found. In any other
    table, they are the text columns without a repeated value, which cannot be features.
    """
    user_names = [table.attrs["id"]] if table.attrs.get("id") in table else []
    if table.shape[1] == 1:
        return user_names
    if metadata := get_file_metadata(table):
        names = [name for name in metadata.id_columns if name in table]
    else:
        text_columns = table.select_dtypes(exclude="number").items()
        names = [str(name) for name, values in text_columns if _is_unique_text(values.dropna())]
        names.sort(key=lambda name: not _ID_NAME_PATTERN.search(name))
    return list(dict.fromkeys([*user_names, *names]))


def detect_id_columns(table: pd.DataFrame) -> list[str]:
    """Returns the columns of a file whose name or values indicate an id, the most likely first."""
    # Without a header, a column of consecutive integers may be a feature.
    candidates = table if has_column_names(table) else table.select_dtypes(exclude="number")
    names = [str(name) for name, values in candidates.items() if _is_id(str(name), values.dropna())]
    return sorted(names, key=lambda name: not _ID_NAME_PATTERN.search(name))


def select_columns(table: pd.DataFrame, names: Sequence[str]) -> list[pd.Series]:
    """Returns the columns of `table` that match `names`, in the order of `names`."""
    indices = find_indices(names, table.columns, normalize_column_name)
    if missing_names := [name for name, index in zip(names, indices, strict=True) if index < 0]:
        raise ValueError(
            f"The model needs the columns {format_names(missing_names)}, which this table lacks. "
            f"It has {format_names(list(table.columns))}."
        )
    return [table.iloc[:, index] for index in indices]


def _is_id(name: str, values: pd.Series) -> bool:
    has_id_name = bool(_ID_NAME_PATTERN.search(name))
    if not pd.api.types.is_numeric_dtype(values):
        if _count_list_items(values):
            return False
        is_mostly_unique = 2 * values.nunique() > len(values) and values.nunique() > 1
        return _is_unique_text(values) or (has_id_name and is_mostly_unique)
    if pd.api.types.is_bool_dtype(values) or (values.to_numpy(float).round() != values).any():
        return False
    if (unique_count := values.nunique()) < 2:
        return False
    if has_id_name:
        # A "quality index" with repeated values is a feature.
        is_mostly_unique = 2 * unique_count > len(values) and "index" not in name.lower()
        return unique_count == len(values) or is_mostly_unique
    # A row counter, with gaps if the file is a subset of another.
    minimum, maximum = float(values.min()), float(values.max())
    is_counter = unique_count == len(values) >= _MIN_COUNTER_ROWS
    is_year = minimum in YEARS and maximum in YEARS
    return is_counter and maximum - minimum < 2 * unique_count and not is_year


def _is_unique_text(values: pd.Series) -> bool:
    return (
        not _count_list_items(values)
        and values.nunique() == len(values) > _MAX_UNREPEATED_CATEGORIES
        and not _is_numeric(values)
    )


def _is_free_text(values: pd.Series) -> bool:
    return values.nunique() > min(MAX_CATEGORIES, max(len(values) / 2, _MAX_UNREPEATED_CATEGORIES))


def _is_numeric(values: pd.Series) -> bool:
    """Returns whether a column without missing cells holds numbers, possibly stored as text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    if pd.api.types.is_numeric_dtype(values):
        return True
    counts = values.map(cells.format_value).value_counts()
    counts = counts[[not cells.is_missing_number(text) for text in counts.index]]
    number_count = counts[[cells.is_number(text) for text in counts.index]].sum()
    text_count = counts.sum() - number_count
    # A few frequent values, such as 1, 2 and "3+", are categories, not numbers with a typing error.
    is_ordinal = len(counts) <= 10 and text_count >= max(3, 0.05 * counts.sum())
    return number_count > text_count and not is_ordinal


def _count_list_items(values: pd.Series) -> int:
    """Returns the length of the first cell if the first cells are all lists of numbers, or 0."""
    item_counts = []
    for cell in values.iloc[:10]:
        if isinstance(cell, list | tuple | np.ndarray | dict | set):
            return max(len(cell), 1)
        if not isinstance(cell, str) or cells.is_number(cell):
            return 0
        items = re.split(r"[\s,;|]+", cell.strip("[](){} "))
        if len(items) < 2 or not all(map(cells.is_number, items)):
            return 0
        item_counts.append(len(items))
    return item_counts[0] if item_counts else 0


def _check_scalar_cells(values: pd.Series) -> None:
    """Rejects a column of vectors. A few recurring lists, such as "1|2", are categories."""
    if pd.api.types.is_numeric_dtype(values) or not (item_count := _count_list_items(values)):
        return
    if not isinstance(values.iloc[0], str) or _is_free_text(values):
        raise ValueError(
            f"{cells.format_cell_location(values, 0)} holds a list of {item_count:,} values, but a "
            "cell must hold one. Give each value its own column, or exclude the column (--ignore)."
        )


def _check_repeated_last_column(table: pd.DataFrame) -> None:
    """Rejects a label column that `pandas.concat` appended under the name of a feature."""
    metadata = get_file_metadata(table)
    if metadata is None or len(metadata.repeated_names) != 2:
        return
    first_name, last_name = metadata.repeated_names
    if last_name != metadata.columns[-1] or first_name not in table or last_name not in table:
        return
    if (class_count := table[last_name].nunique()) <= min(MAX_CATEGORIES, len(table) / 2):
        raise ValueError(
            f"The last column repeats the name {first_name!r} and has {class_count} different "
            "values, so it may be the label. Pass --label last if it is, exclude it with "
            "--ignore last, or rename it to use it as a feature."
        )


def _convert_to_floats(values: pd.Series) -> np.ndarray:
    if pd.api.types.is_complex_dtype(values):
        raise TypeError(f"The column {values.name!r} must hold real numbers, not {values.dtype}.")
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    else:
        texts = ["" if pd.isna(value) else cells.format_value(value).strip() for value in values]
        parsed = [
            np.nan if cells.is_missing_number(text) else cells.parse_number(text) for text in texts
        ]
        if invalid_indices := [index for index, number in enumerate(parsed) if number is None]:
            # Report text in preference to a number with a decimal comma.
            index = min(invalid_indices, key=lambda index: cells.is_number(texts[index]))
            raise ValueError(
                f"{cells.format_cell_location(values, index)}: {texts[index]!r} is not a number, "
                "unlike the rest of the column. Correct it, empty the cell, or exclude the column."
            )
        numbers = np.array(parsed, dtype=float)
    if (is_too_large := np.abs(numbers) > MAX_MAGNITUDE).any():
        location = cells.format_cell_location(values, int(is_too_large.argmax()))
        raise ValueError(
            f"{location} is infinite or above {MAX_MAGNITUDE:g}. Correct it, or empty the cell."
        )
    return numbers
