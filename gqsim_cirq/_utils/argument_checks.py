"""Argument validation. A wrong type raises TypeError, and a wrong value raises ValueError."""

import difflib
import math
import numbers
import operator
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def format_suggestion(name: object, choices: Iterable[str]) -> str:
    """Formats the end of an error message: the closest match to `name`, then all `choices`."""
    choices = list(choices)
    matches = difflib.get_close_matches(str(name).lower(), choices, n=1)
    suggestion = f"Did you mean {matches[0]!r}? " if matches else ""
    return f"{suggestion}Choose from: {', '.join(choices)}."


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raises unless `value` is one of `choices`.

    Raises:
        TypeError: `value` is not a string.
        ValueError: `value` is not in `choices`.
    """
    choices = list(choices)
    if not isinstance(value, str):
        raise TypeError(
            f"{name} must be a string, not {reprlib.repr(value)}. "
            f"Choose from: {', '.join(choices)}."
        )
    if value not in choices:
        raise ValueError(f"Unknown {name} {value!r}. {format_suggestion(value, choices)}")


def check_integer(name: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> int:
    """Returns `value` as an int. A float with an integer value, such as 1e6, is accepted.

    Raises:
        TypeError: `value` is not an integer (2.5, "3", True, None).
        ValueError: `value` is outside [minimum, maximum].
    """
    is_integral_float = isinstance(value, float) and value.is_integer()
    try:
        integer = int(value) if is_integral_float else operator.index(value)
    except TypeError:
        integer = None
    if integer is None or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {reprlib.repr(value)}.")
    if not minimum <= integer <= maximum:
        constraint = f"at least {minimum:,}" if integer < minimum else f"at most {maximum:,}"
        raise ValueError(f"{name} must be {constraint}, not {integer:,}.")
    return integer


def check_real(name: str, value: float) -> float:
    """Returns `value`, or raises TypeError if it is not a real number."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {reprlib.repr(value)}.")
    return value


def check_finite_array(name: str, values: ArrayLike) -> np.ndarray:
    """Returns `values` as a C-contiguous float64 array with at least one dimension.

    Raises:
        TypeError: `values` is None, or has elements that are not real numbers.
        ValueError: `values` is ragged, or has a NaN or an infinite element.
    """
    if values is None:
        raise TypeError(f"{name} must be an array of real numbers, not None.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be an array of real numbers, not {array.dtype}.")
    try:
        array = np.ascontiguousarray(array, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        index = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise ValueError(f"{name}[{index}] is NaN or infinite, but all values must be finite.")
    return array


def check_2d_array(name: str, values: ArrayLike, column_count: int, unit: str) -> np.ndarray:
    """Returns `values` as a finite array of shape (row_count, column_count).

    A 1-D array is one row, or one column if `column_count` is 1. `unit` is the plural noun for
    the columns in the error message, such as "features".
    """
    array = check_finite_array(name, values)
    if array.ndim == 1 and column_count in (len(array), 1):
        return array.reshape(-1 if column_count else 1, column_count)
    if array.ndim != 2 or array.shape[1] != column_count:
        raise ValueError(
            f"{name} has shape {array.shape}, but the model takes {column_count} {unit}: pass "
            f"shape ({column_count},) or (rows, {column_count})."
        )
    return array


def check_positive_number(name: str, value: Any) -> float:
    """Returns `value` as a float. Raises TypeError or ValueError unless it is finite and > 0."""
    if not 0 < check_real(name, value) < math.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
