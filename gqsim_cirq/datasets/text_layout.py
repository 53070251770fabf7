"""Finds the separator, the header and the data rows of a delimited text table."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gqsim_cirq.datasets import cells
from gqsim_cirq.datasets.names import format_names, normalize_column_name

_SEPARATORS = "\t;|, "  # In order of precedence.
_SAMPLE_ROW_COUNT = 200
YEARS = range(1800, 2101)


class Row(NamedTuple):
    """The cells of a row, and the number of its first line in the file."""

    line: int
    cells: list[str]


class Layout(NamedTuple):
    """A table's column names (None without a header), its data rows, and its first line."""

    names: list[str] | None
    rows: list[Row]
    column_count: int
    first_line: int


def split_rows(text: str, separator: str) -> list[Row]:
    """Splits `text` into rows of cleaned cells, including empty rows."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"line {line} has a NUL character, so the file is not UTF-8 text. Pass its encoding "
            "with --encoding (encoding= in Python), such as utf-16, or remove the character."
        )
    # An unclosed quote consumes the rest of the text, including this sentinel line.
    *rows, last_row = _iterate_rows(f"{text.removesuffix('\n')}\n\0", separator)
    if last_row.cells != ["\0"]:
        raise ValueError(f"line {last_row.line} opens a quote that is never closed.")
    return rows


def detect_separator(text: str, decimal: str | None) -> str:
    """Returns the separator that splits most lines into the same number of cells."""
    sample = "".join(itertools.islice(io.StringIO(text), _SAMPLE_ROW_COUNT))
    sample = re.sub(r"(?m)^#.*", "", sample)
    if re.fullmatch(r"[^,;|\t\n]+(\n+-?\d+,\d+)+\s*", sample.lstrip()) and decimal != ".":
        if decimal is None:
            raise ValueError(
                "this could be one named column with decimal commas, or two columns below a title. "
                "Pass the decimal mark with --decimal (decimal= in Python), or remove the title."
            )
        return "\t"
    best_separator, best_consistency, best_number_count = None, 0.0, 0
    for separator in _SEPARATORS:
        if separator not in sample or (separator == " " and best_separator):
            continue
        rows = [row for row in _iterate_rows(sample, separator) if any(row.cells)]
        if not rows or (column_count := _find_column_count(rows)) == 1:
            continue
        consistency = sum(len(row.cells) == column_count for row in rows) / len(rows)
        number_count = sum(sum(map(cells.is_number, row.cells)) for row in rows)
        if separator == " " and not number_count and consistency < 1:
            continue  # One column of text with spaces.
        # A separator of higher precedence may occur only inside cells, as in "Action|Drama".
        if best_number_count:
            is_better = consistency > best_consistency and number_count > best_number_count
        else:
            is_better = (consistency, number_count) > (best_consistency, 0)
        if is_better:
            best_separator, best_consistency = separator, consistency
            best_number_count = number_count
    return best_separator or "\t"


def find_layout(
    rows: Sequence[Row],
    header: bool | None,
    *,
    expected_names: Collection[str] = (),
    keep_empty_rows: bool = False,
) -> Layout | None:
    """Separates the header and the data from titles, comments and repeated headers.

    Args:
        rows: All rows of the file.
        header: Whether there is a header, or None to detect it.
        expected_names: Column names that identify the header if it consists of numbers.
        keep_empty_rows: Whether rows of empty cells are data.

    Returns:
        The layout, or None if all rows are empty.
    """
    nonempty_rows = [row for row in rows if any(row.cells)]
    if not nonempty_rows:
        return None
    column_count = _find_column_count(nonempty_rows)
    start, names = _find_first_row(nonempty_rows, column_count, header, expected_names)
    first_row = nonempty_rows[start]
    data_rows = nonempty_rows[start:]
    if names is not None:
        header_keys = [[cell.casefold() for cell in row] for row in (names, first_row.cells)]
        data_rows = [row for row in data_rows[1:] if not _is_header(row.cells, header_keys)]
    # numpy.savetxt writes its footer as comments.
    data_rows = [
        row
        for row in data_rows
        if not (row.cells[0].startswith("#") and len(row.cells) != column_count)
    ]
    column_count = max(column_count, len(names or ()))
    # Rows may omit the cells below trailing separators of the header.
    unnamed_count = len(list(itertools.takewhile(lambda name: not name, reversed(names or []))))
    for line, row in data_rows:
        if len(row) < column_count - unnamed_count or any(row[column_count:]):
            raise ValueError(
                f"line {line} has {len(row)} cells ({row[0]!r}, ...), but the table has "
                f"{column_count} columns. Complete or remove the line, quote cells that contain "
                "the separator, or pass the separator with --separator (separator= in Python)."
            )
    if keep_empty_rows:
        min_line = first_row.line if start or names else 0
        empty_rows = _find_empty_rows(rows, column_count, min_line, nonempty_rows[-1].line)
        data_rows = sorted(data_rows + empty_rows)
    return Layout(names, data_rows, column_count, first_row.line if start else 1)


def _iterate_rows(text: str, separator: str) -> Iterator[Row]:
    if separator == " ":
        # NetworkX ends each line of an edge list with a dictionary, which contains spaces.
        text = re.sub(r"(?m)^ +|(?<! ) +$| \{[^{\n]*\}$", "", text.replace("\t", " "))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for raw_cells in reader:
        row = [cells.clean_cell(cell) for cell in raw_cells]
        # Skip Markdown code fences and Excel's separator declaration.
        if not (row and re.match(r"```|sep=.?$", row[0])):
            yield Row(line, row)
        line = reader.line_num + 1


def _find_column_count(rows: Sequence[Row]) -> int:
    counts = collections.Counter(len(row.cells) for row in rows[:_SAMPLE_ROW_COUNT])
    return max(counts, key=lambda column_count: (counts[column_count], column_count))


def _is_header(row: list[str], header_keys: list[list[str]]) -> bool:
    return any(
        len(row) == len(keys) and all(a.casefold() == b for a, b in zip(row, keys, strict=True))
        for keys in header_keys
    )


def _find_empty_rows(
    rows: Sequence[Row], column_count: int, min_line: int, last_nonempty_line: int
) -> list[Row]:
    """Returns the rows of empty cells. A blank line is one only inside a one-column table."""
    return [
        row
        for row in rows
        if not any(row.cells)
        and row.line > min_line
        and (
            len(row.cells) >= min(column_count, 2)
            or (column_count == 1 and 0 < min_line < row.line < last_nonempty_line)
        )
    ]


def _find_first_row(
    rows: Sequence[Row], column_count: int, header: bool | None, expected_names: Collection[str]
) -> tuple[int, list[str] | None]:
    """Returns the index of the table's first row, and the column names if it is a header."""
    sample = [row.cells for row in rows[:_SAMPLE_ROW_COUNT]]
    complete_rows = [row for row in sample if len(row) == column_count]
    columns = zip(*complete_rows[len(complete_rows) > 1 :], strict=True)
    numeric_indices = [k for k, column in enumerate(columns) if cells.is_numeric_column(column)]

    def is_data(row: list[str]) -> bool:
        values = [row[k] for k in numeric_indices if k < len(row)]
        values = [value for value in values if not cells.is_missing_number(value)]
        return not numeric_indices or 2 * sum(map(cells.is_number, values)) > len(values)

    def is_valid_header(names: list[str]) -> bool:
        if 2 * len(set(names) - {""}) < column_count:
            return False
        # pandas leaves the name of its index empty, which may be the only numeric column.
        return any(names[k] for k in numeric_indices) or (numeric_indices == [0] and all(names[1:]))

    # Each row above the data, parsed as column names.
    candidates: list[list[str]] = []
    median_value_count = np.median([sum(map(bool, row)) for row in complete_rows])
    has_text_header = not is_data(next(filter(all, complete_rows), complete_rows[-1]))
    for row in sample:
        is_comment = row[0].startswith("#") and row not in complete_rows[1:]
        # A padded title, such as "Rows,30,,,", has some text and many empty cells.
        has_text = any(not (cells.is_number(cell) or cells.is_missing_number(cell)) for cell in row)
        is_sparse = 2 * sum(map(bool, row)) <= median_value_count or (
            has_text_header and not all(row)
        )
        is_title = has_text and is_sparse and not any(map(is_valid_header, candidates))
        is_complete = len(row) >= column_count and not is_comment
        if is_complete and (is_data(row) or (header is False and all(row))) and not is_title:
            break
        candidates.append(_parse_names(row, column_count))
    header_indices = [k for k, names in enumerate(candidates) if is_valid_header(names)]
    if header_indices and header is not False:
        # A row between the header and the numbers, such as units, is later rejected as data.
        index = max(header_indices, key=lambda k: len(set(candidates[k]) - {""}))
        return index, candidates[index]
    start = len(candidates) if len(candidates) < len(sample) else 0
    if header is None:
        matches = set(map(normalize_column_name, expected_names)) & set(
            map(normalize_column_name, sample[start])
        )
        rows_below = [row for row in sample[start + 1 :] if len(row) == column_count]
        header = 2 * len(matches) > len(expected_names) or _detect_header(rows[start], rows_below)
    return start, sample[start] if header else None


def _parse_names(row: list[str], column_count: int) -> list[str]:
    """Returns `row` as column names, or an empty list if its length rules that out."""
    if row[0].startswith("#") and row[0] != "#":
        row = [row[0].lstrip("# "), *row[1:]]
    elif row[0] == "#" and len(row) > column_count:
        row = row[1:]
    elif len(row) == column_count - 1 and column_count > 2:
        row = ["", *row]  # R omits the name of its column of row names.
    return row if len(row) >= column_count and not any(row[column_count:]) else []


def _detect_header(first_row: Row, rows_below: list[list[str]]) -> bool:
    """Returns whether `first_row` is a header, given that it has no text above a numeric column."""
    line, row = first_row
    other_rows = [other for other in rows_below if other != row]
    columns = list(zip(*(other_rows or rows_below), strict=True))
    texts = {k: cell for k, cell in enumerate(row) if cell and not cells.is_number(cell)}
    has_repeated_text = any(text in columns[k] for k, text in texts.items() if k < len(columns))
    if not any(map(cells.is_number, row)):
        repeated_values = sorted(set(texts.values()) & set(itertools.chain(*columns)))
        if repeated_values and not has_repeated_text:
            raise _make_header_error(
                line, f"other rows contain {format_names(repeated_values)} too"
            )
        return not has_repeated_text
    if not has_repeated_text and (years := _find_year_names(row, columns)):
        if len(years) > 1 and years in (sorted(years), sorted(years, reverse=True)):
            return True
        raise _make_header_error(line, f"{years[0]} may be a year")
    # pandas numbers the columns from 0. Spectra have wavelengths at a constant step.
    sequence = [int(cell) for cell in itertools.takewhile(str.isdecimal, row[not row[0] :])]
    sequence = sequence if len(set(np.diff(sequence))) == 1 else sequence[:-1]
    steps = set(np.diff(sequence))
    if len(sequence) < max(2, len(row) - 2) or len(steps) > 1 or min(steps) < 1:
        return False
    if len(sequence) >= 5:
        return True
    numbers = filter(cells.is_number, itertools.chain(*columns[: len(sequence)]))
    return sequence[:2] == [0, 1] and not all(re.fullmatch(r"-?\d+", cell) for cell in numbers)


def _find_year_names(row: list[str], columns: list[tuple[str, ...]]) -> list[str]:
    """Returns the numbers in `row` if they are distinct years, unlike most of the values below."""

    def is_year(cell: str) -> bool:
        return len(cell) == 4 and cell.isdecimal() and int(cell) in YEARS

    indices = [k for k, cell in enumerate(row[: len(columns)]) if cells.is_number(cell)]
    years = [row[k] for k in indices]
    if not all(map(is_year, years)) or len(set(years)) < len(years):
        return []
    values = [cell for k in indices for cell in columns[k] if cells.is_number(cell)]
    return years if 2 * sum(map(is_year, values)) < len(values) else []


def _make_header_error(line: int, cause: str) -> ValueError:
    return ValueError(
        f"line {line} could be column names or data: {cause}. Pass --header or --no-header "
        "(header= in Python)."
    )
