"""Writes tables as CSV, escaping text that a spreadsheet would evaluate as a formula."""

import os
from typing import Any

import pandas as pd

from gqsim_cirq._utils.io import write_text
from gqsim_cirq.datasets.cells import FORMULA_PREFIXES, is_number


def format_csv(table: pd.DataFrame) -> str:
    """Formats `table` without its index. Text that starts like a formula gets an apostrophe."""
    escaped = table.rename(columns=_escape_cell)
    for index, dtype in enumerate(escaped.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = escaped.iloc[:, index].tolist()
            texts = {cell for cell in cells if isinstance(cell, str)}
            if any(_escape_cell(text) != text for text in texts):
                escaped.isetitem(index, pd.array(list(map(_escape_cell, cells)), dtype=object))
    return escaped.to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Writes the result of `format_csv` to `path` atomically."""
    write_text(path, format_csv(table))


def _escape_cell(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # The csv module does not quote a bare carriage return, which would start a new row.
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    is_formula = cell.lstrip().startswith(FORMULA_PREFIXES) and not is_number(cell)
    return f"'{cell}" if is_formula else cell
