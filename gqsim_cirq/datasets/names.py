"""Matches columns, categories, labels and nodes across differences of case and spacing."""

import collections
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gqsim_cirq._utils.argument_checks import format_suggestion
from gqsim_cirq.datasets.cells import format_value
from gqsim_cirq.datasets.metadata import get_file_metadata

_MAX_SUGGESTED_COLUMNS = 30
# A spelling is a typing error if the most frequent one is at least this many times as frequent.
_MIN_FREQUENCY_RATIO = 4
_MIXED_CASE_PATTERN = re.compile("[a-z][A-Z]|[A-Z]{2}[a-z]")


def normalize_value(text: str) -> str:
    """Removes case, character width, extra spaces, leading zeros and a final period."""
    return _normalize_spacing(text).casefold()


def normalize_column_name(text: str) -> str:
    """Applies `normalize_value`, and also removes spaces, underscores and hyphens."""
    return re.sub(r"[\s_]+|(?<=\w)-(?=[^\W\d])", "", normalize_value(text))


def find_indices(
    values: Iterable[Any],
    candidates: Iterable[Any],
    normalize: Callable[[str], str] = normalize_value,
) -> np.ndarray:
    """Returns the index of each value in `candidates`, or -1.

    A value without an exact match gets the candidate that is equal after `normalize`, if there is
    exactly one.
    """
    exact_indices = {format_value(candidate): index for index, candidate in enumerate(candidates)}
    normalized_indices: dict[str, int] = {}
    for text, index in exact_indices.items():
        key = normalize(text)
        normalized_indices[key] = -1 if key in normalized_indices else index
    codes, unique_values = pd.factorize(np.fromiter(values, dtype=object))
    indices = [
        exact_indices[text]
        if text in exact_indices
        else normalized_indices.get(normalize(text), -1)
        for text in map(format_value, unique_values)
    ]
    return np.array([*indices, -1])[codes]


def has_column(table: pd.DataFrame, name: str) -> bool:
    return (
        name in ("first", "last")
        or find_indices([name], table.columns, normalize_column_name)[0] >= 0
    )


def find_column(table: pd.DataFrame, name: str) -> str:
    """Returns the column of `table` that `name` refers to: a column name, "first" or "last"."""
    column_names = [str(column) for column in table.columns]
    index = find_indices([name], column_names, normalize_column_name)[0]
    if index < 0 and name in ("first", "last"):
        return table.columns[0 if name == "first" else -1]
    if index < 0:
        hint = (
            format_suggestion(name, column_names)
            if len(column_names) <= _MAX_SUGGESTED_COLUMNS
            else f"It has {format_names(column_names)}."
        )
        raise ValueError(f"The table has no column {name!r}. {hint}")
    column, metadata = column_names[index], get_file_metadata(table)
    if metadata and metadata.repeated_names.get(column) == column:
        raise ValueError(
            f"Several columns are named {name!r}. Use '{column}.1' for the second of them, or "
            "'first' or 'last' for a column at an end of the table, or rename one."
        )
    return table.columns[index]


def find_misspellings(
    values: Iterable[str], *, ignore_case: bool = False
) -> tuple[dict[str, str], list[list[str]]]:
    """Finds the values of a text column that are other spellings of a more frequent value.

    Spellings that differ only in spacing or a final period are one value. Unless `ignore_case` is
    true, a difference in case is a typing error if the spelling is rare, significant in a code such
    as AaBb or Aa, and otherwise ambiguous.

    Returns:
        The replacement for each misspelling, and the groups of ambiguous spellings.
    """
    counts = collections.Counter(values)
    groups = collections.defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups[normalize_value(text)].append(text)
    replacements, ambiguous_groups = {}, []
    for spellings in groups.values():
        # The most frequent spelling of each case variant.
        variants: dict[str, str] = {}
        for text in spellings:
            replacements[text] = variants.setdefault(_normalize_spacing(text), text)
        most_frequent, *other_variants = variants.values()
        is_code = len(most_frequent) <= 2 or any(map(_MIXED_CASE_PATTERN.search, variants))
        frequent_variants = []
        for text in other_variants:
            is_single = counts[text] == 1 < counts[most_frequent]
            is_rare = _MIN_FREQUENCY_RATIO * counts[text] <= counts[most_frequent]
            if ignore_case or ((is_single and is_rare) if is_code else (is_single or is_rare)):
                replacements[text] = most_frequent
            else:
                frequent_variants.append(text)
        if frequent_variants and not is_code:
            ambiguous_groups.append([most_frequent, *frequent_variants])
    resolved = {old: replacements[new] for old, new in replacements.items() if old != new}
    return resolved, ambiguous_groups


def format_case_ambiguity(name: object, spellings: Sequence[str]) -> str:
    return (
        f"{name}: {format_names(spellings)} differ only in case. Pass --ignore-case if they are "
        "one value, or --match-case if they are not (ignore_case= in Python)."
    )


def format_names(names: Sequence[Any] | np.ndarray, max_count: int = 8) -> str:
    """Formats the first `max_count` names for a message, and the number of the others."""
    text = ", ".join(repr(format_value(name)) for name in names[:max_count])
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count:,} more"


def _normalize_spacing(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).split()).removesuffix(".")
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text)
