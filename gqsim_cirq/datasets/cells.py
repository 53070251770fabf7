"""Parses the text cells of a table as numbers, text or missing values."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

FORMULA_PREFIXES = ("=", "+", "-", "@")
MISSING_TEXT_MARKERS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"]
)
# Numeric columns have more markers. In a text column, "None" or "Na" (sodium) is a value.
_MISSING_NUMBER_MARKERS = frozenset(
    [*map(str.lower, MISSING_TEXT_MARKERS), "none", "-", "--", "–", "—", "."]
)
_CURRENCY = "[$€£¥]"
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"(?P<sign>[-+]?){_CURRENCY}? ?"
        rf"(?P<digits>(?:[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d+)(?:[{decimal}]\d*)?"
        rf"|[{decimal}]\d+)(?P<exponent>[eE][-+]?\d+)?(?: ?(?:(?P<percent>%)|{_CURRENCY}))?"
    )
    for decimal, thousands in (".,", ",.")
}
# Conversion to a number would lose leading zeros, or digits beyond the range of int64.
_IDENTIFIER_PATTERN = re.compile(r"0\d+|\d{19,}")


def clean_cell(cell: str) -> str:
    """Strips whitespace and the apostrophe that escapes a formula, and normalizes to NFC."""
    cell = cell.strip()
    if cell[:1] == "'" and cell[1:].startswith(FORMULA_PREFIXES):
        cell = cell[1:]
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)


def parse_number(cell: str, decimal: str = ".") -> float | None:
    """Parses a number such as "1,234.5", "−3", "$4" or "12%". Returns None for other text."""
    match = _match_number(cell, decimal)
    if match is None:
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", match["digits"]).replace(",", ".")
    value = float(match["sign"] + digits + (match["exponent"] or ""))
    return value / 100 if match["percent"] else value


def is_number(cell: str) -> bool:
    """Returns whether `cell` is a number with either decimal mark."""
    return bool(_match_number(cell, ".") or _match_number(cell, ","))


def is_missing_number(cell: str) -> bool:
    return cell.lower() in _MISSING_NUMBER_MARKERS


def is_numeric_column(cells: Iterable[str]) -> bool:
    """Returns whether at least half of the non-missing cells are numbers."""
    values = [cell for cell in cells if not is_missing_number(cell)]
    return bool(values) and 2 * sum(map(is_number, values)) >= len(values)


def infer_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Returns the decimal marks that some cell implies: "," for "1,5", and none for "1,500"."""
    implied_marks: set[str] = set()
    for cell in cells:
        if any(mark in cell for mark in ".," if mark not in implied_marks):
            valid_marks = [mark for mark in ".," if _match_number(cell, mark)]
            implied_marks.update(valid_marks if len(valid_marks) == 1 else ())
    return implied_marks


def parse_numbers(cells: Sequence[str], decimal: str) -> np.ndarray | None:
    """Returns int64, or float64 with NaN for missing cells, or None if the column is text."""
    if any(map(_IDENTIFIER_PATTERN.fullmatch, cells)):
        return None
    # NumPy accepts underscores between digits, as in "1_2".
    if decimal == "." and not any("_" in cell for cell in cells):
        for dtype in (np.int64, np.float64):
            with contextlib.suppress(ValueError, OverflowError):
                return np.array(cells, dtype=dtype)
    numbers = {}
    for cell in set(cells):
        numbers[cell] = math.nan if is_missing_number(cell) else parse_number(cell, decimal)
        if numbers[cell] is None:
            return None
    values = np.array([numbers[cell] for cell in cells], dtype=float)
    is_integral = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
    return values.astype(np.int64) if is_integral else values


def infer_missing_markers(cells: Iterable[str]) -> Collection[str]:
    """Returns the missing-value markers of a text column. Among two-letter codes, NA is a code."""
    values = set(cells) - MISSING_TEXT_MARKERS
    is_code = [re.fullmatch("[A-Z]{2,5}", value) for value in values]
    if all(is_code) and any(len(value) == 2 for value in values):
        return MISSING_TEXT_MARKERS - {"NA"}
    return MISSING_TEXT_MARKERS


def format_value(value: object) -> str:
    """Formats a value independently of its dtype: 2, 2.0 and "2" all give "2"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def format_cell_location(column: pd.Series, index: int) -> str:
    """Formats the location of `column.iloc[index]`, by line number if it is from a file."""
    unit = "line" if column.index.name == "line" else "row"
    return f"{unit} {column.index[index]}, column {column.name!r}"


def _match_number(cell: str, decimal: str) -> re.Match[str] | None:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    return _NUMBER_PATTERNS[decimal].fullmatch(cell)
