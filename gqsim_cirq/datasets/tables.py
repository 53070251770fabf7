"""Reads a table from delimited text, gzip, Excel, Parquet or NumPy files."""

import collections
import csv
import dataclasses
import gzip
import io
import itertools
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.datasets import cells, text_layout
from gqsim_cirq.datasets.columns import detect_id_columns
from gqsim_cirq.datasets.metadata import FileMetadata
from gqsim_cirq.datasets.names import (
    find_misspellings,
    format_case_ambiguity,
    format_names,
    normalize_column_name,
)

MAX_TEXT_BYTES = 200 * 2**20
MAX_BINARY_BYTES = 2 * 2**30
BINARY_SUFFIXES = (".npy", ".parquet")
_TOTALS_PATTERN = re.compile(r"(?i)(grand )?(totals?|sum):?")


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `read_table`."""

    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    separator: str | None = None
    missing: Sequence[str] | None = None
    ignore_case: bool | None = None
    keep: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("header", "ignore_case"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise TypeError(f"{name} must be True, False or None, not {value!r}.")
        for name in ("encoding", "separator"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a string or None, not {value!r}.")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                "separator must be one character other than a quote or a line break, not "
                f"{self.separator!r}."
            )
        for name in ("missing", "keep"):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
            ):
                raise TypeError(f"{name} must be a list of strings or None, not {value!r}.")


@dataclasses.dataclass(frozen=True)
class TrainingFormat:
    """The properties of a model's training table that apply to files for prediction.

    Attributes:
        names: The training table's column names. Empty if it had no header.
        names_by_count: The training names of the columns of a file without a header, by its column
            count.
        decimal: The decimal mark for numbers that are valid with either.
        categories: The values of each text column, by `normalize_column_name` of its name.
    """

    names: Collection[str] = ()
    names_by_count: Mapping[int, Sequence[str]] = dataclasses.field(default_factory=dict)
    decimal: str | None = None
    categories: Mapping[str, Collection[str]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _ParsedTable:
    table: pd.DataFrame
    has_header: bool
    decimal: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    column_notes: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    repeated_names: dict[str, str] = dataclasses.field(default_factory=dict)


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    missing: Sequence[str] | None = None,
    ignore_case: bool | None = None,
    keep: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Reads a table from a file.

    Args:
        path: A text file with commas, semicolons, tabs, bars or spaces between cells, the same
            compressed as `.gz`, or an `.xlsx` (its first sheet), `.parquet` or `.npy` file.
        header: Whether the table starts with column names. Detected by default. Without a header,
            the columns are named "0", "1" and so on.
        decimal: The decimal mark, "." or ",". Required only if the numbers are valid with both,
            such as 1,234.
        encoding: The encoding of a text file, such as "cp1252". UTF-8 by default.
        separator: The character between cells. Detected by default.
        missing: The texts that mark a missing value, in addition to an empty cell. By default,
            NA, N/A, NaN, NULL and "?".
        ignore_case: Whether values that differ only in case are one value. By default, only a
            rare spelling is merged into a frequent one. If False, no spellings are merged.
        keep: The names of columns that are features, although they look like ids.

    Returns:
        The table. For text and Excel files, its index is the line number. `attrs["notes"]` lists
        the skipped lines, and `attrs` also marks the id columns, which estimators exclude.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: The file is malformed, ambiguous, empty or larger than the limit.
        OSError: The file cannot be opened.
    """
    options = ReadOptions(header, decimal, encoding, separator, missing, ignore_case, keep)
    return read_table_file(path, options)


def read_table_file(
    path: str | os.PathLike[str],
    options: ReadOptions,
    training_format: TrainingFormat | None = None,
) -> pd.DataFrame:
    """Implements `read_table`. With `training_format`, empty rows and all spellings are kept."""
    path = Path(path)
    try:
        parsed = _parse_file(path, options, training_format)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    table = parsed.table
    if table.empty:
        raise ValueError(f"{path} has no rows of data.")
    table.attrs = {"named": parsed.has_header}
    id_columns: list[str] = []
    if training_format is None:
        feature_keys = set(map(normalize_column_name, options.keep or ()))
        id_columns = [
            name
            for name in detect_id_columns(table)
            if normalize_column_name(name) not in feature_keys
        ]
        if options.ignore_case is not False:
            _merge_misspellings(parsed, set(id_columns), bool(options.ignore_case))
    table.attrs["notes"] = [f"{path.name}: {note}" for note in parsed.notes]
    table.attrs["file"] = FileMetadata(
        columns=list(table.columns),
        id_columns=id_columns,
        repeated_names=parsed.repeated_names,
        column_notes=parsed.column_notes,
        decimal=parsed.decimal,
        encoding=options.encoding,
        missing=None if options.missing is None else list(options.missing),
        ignore_case=options.ignore_case,
    )
    return table


def _parse_file(
    path: Path, options: ReadOptions, training_format: TrainingFormat | None
) -> _ParsedTable:
    suffix = path.suffix.lower()
    _check_size(path.stat().st_size, suffix in BINARY_SUFFIXES)
    if suffix in BINARY_SUFFIXES:
        return _read_npy(path) if suffix == ".npy" else _read_parquet(path)
    if suffix in (".xls", ".ods", ".numbers", ".zip", ".npz"):
        raise ValueError(f"{suffix} files are not supported. Save the table as .xlsx or .csv.")
    if suffix == ".xlsx":
        rows, notes = _read_worksheet(path, options.decimal or ".")
        parsed = _parse_rows(rows, None, options, training_format)
        parsed.notes[:0] = notes
        return parsed
    text = _read_text(path, options.encoding)
    decimal = options.decimal or (training_format.decimal if training_format else None)
    separator = options.separator or text_layout.detect_separator(text, decimal)
    return _parse_rows(text_layout.split_rows(text, separator), separator, options, training_format)


def _check_size(byte_count: int, is_binary: bool) -> None:
    limit = MAX_BINARY_BYTES if is_binary else MAX_TEXT_BYTES
    if byte_count > limit:
        raise ValueError(f"the content is larger than the limit of {limit >> 20:,} MB. Split it.")


def _read_text(path: Path, encoding: str | None) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"invalid gzip file ({error}).") from None
    _check_size(len(content), is_binary=False)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8").read()
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError:
        raise ValueError(
            f"the file is not {encoding or 'UTF-8'} text. Pass its encoding with --encoding "
            "(encoding= in Python), such as cp1252 or utf-16."
        ) from None
    return text.removeprefix("\ufeff")


def _read_npy(path: Path) -> _ParsedTable:
    try:
        array = np.array(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise ValueError(f"{error} Save numbers or text with numpy.save.") from None
    if array.ndim == 0 or array.dtype.kind not in "biufUV":
        raise ValueError(f"expected rows of real numbers or text, not {array.dtype} {array.shape}.")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    table = pd.DataFrame(array.reshape(len(array), -1) if array.ndim > 2 else array)
    return _ParsedTable(table.rename(columns=str), has_header=array.dtype.names is not None)


def _read_parquet(path: Path) -> _ParsedTable:
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
        _check_size(8 * metadata.num_rows * metadata.num_columns, is_binary=True)
        table = pd.read_parquet(path)
    except pyarrow.ArrowException as error:
        raise ValueError(f"invalid Parquet file ({error}).") from None
    has_header = all(isinstance(name, str) for name in table.columns)
    # A named index is data, except for the line numbers of an earlier `read_table`.
    drop_index = table.index.names in ([None], ["line"])
    return _ParsedTable(table.reset_index(drop=drop_index).rename(columns=str), has_header)


def _read_worksheet(path: Path, decimal: str) -> tuple[list[text_layout.Row], list[str]]:
    """Returns the cells of the first sheet as text, and a note if there are other sheets."""

    def format_cell(value: Any) -> str:
        if not isinstance(value, float):
            return cells.clean_cell(str(value))
        # A fourth decimal place keeps 1.234 from being valid with either decimal mark.
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value)).replace(".", decimal)

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), is_binary=False)
        with pd.ExcelFile(path, engine="openpyxl") as workbook:
            sheet_name, *other_names = workbook.sheet_names
            sheet = pd.read_excel(workbook, sheet_name, header=None, dtype=object, na_filter=False)
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise ValueError(f"invalid .xlsx file ({error}).") from None
    rows = [
        text_layout.Row(line, list(map(format_cell, values)))
        for line, values in enumerate(sheet.to_numpy().tolist(), start=1)
    ]
    note = f"read the sheet {sheet_name!r}, and not {format_names(other_names)}."
    return rows, [note] if other_names else []


def _parse_rows(
    rows: Sequence[text_layout.Row],
    separator: str | None,
    options: ReadOptions,
    training_format: TrainingFormat | None,
) -> _ParsedTable:
    is_for_prediction = training_format is not None
    training_format = training_format or TrainingFormat()
    layout = text_layout.find_layout(
        rows,
        options.header,
        expected_names=training_format.names,
        keep_empty_rows=is_for_prediction,
    )
    if layout is None or not layout.rows:
        return _ParsedTable(pd.DataFrame(), has_header=False)
    has_header = layout.names is not None
    header_cells = layout.names or [""] * layout.column_count
    keep_empty_columns = not has_header and layout.column_count in training_format.names_by_count
    all_columns = itertools.zip_longest(*(row.cells for row in layout.rows), fillvalue="")
    original_names, cell_columns = [], []
    for index, (name, column) in enumerate(zip(header_cells, all_columns, strict=False)):
        if name or any(column) or keep_empty_columns:
            original_names.append(name or (f"unnamed {index}" if has_header else str(index)))
            cell_columns.append(column)
    names = _deduplicate_names(original_names)
    lines = pd.Index([row.line for row in layout.rows], name="line")
    training_names: Sequence[str] = names
    if not (has_header and training_format.names):
        training_names = training_format.names_by_count.get(len(names), names)
    categories = {
        name: training_format.categories.get(normalize_column_name(training_name), ())
        for name, training_name in zip(names, training_names, strict=True)
    }

    def parse_columns(row_count: int) -> _ParsedTable:
        columns = {name: cell_columns[k][:row_count] for k, name in enumerate(names)}
        return _parse_columns(
            columns, lines[:row_count], separator, options, training_format.decimal, categories
        )

    parsed = parse_columns(len(lines))
    if _has_totals_row(parsed.table):
        parsed = parse_columns(len(lines) - 1)
        parsed.notes.append(f"skipped the totals on line {lines[-1]}.")
    if layout.first_line > 1:
        parsed.notes.insert(0, f"skipped the text above line {layout.first_line}.")
    name_counts = collections.Counter(original_names)
    parsed.repeated_names = {
        name: original_name
        for name, original_name in zip(names, original_names, strict=True)
        if name_counts[original_name] > 1
    }
    parsed.has_header = has_header
    return parsed


def _parse_columns(
    columns: Mapping[str, Sequence[str]],
    lines: pd.Index,
    separator: str | None,
    options: ReadOptions,
    default_decimal: str | None,
    categories_by_name: Mapping[str, Collection[str]],
) -> _ParsedTable:
    if markers := set(options.missing or ()):
        columns = {
            name: ["" if cell in markers else cell for cell in column]
            for name, column in columns.items()
        }
    if options.decimal is None:
        decimal_marks = _find_decimal_marks(columns, lines, separator, default_decimal)
    else:
        decimal_marks = dict.fromkeys(columns, options.decimal)
    arrays, column_notes = {}, {}
    for name, column in columns.items():
        categories = categories_by_name[name]
        # A category such as "NA" or "1,5" stays text, whatever the other rows of this file are.
        is_text = bool(categories) and any(cell in categories for cell in column)
        array = None if is_text else cells.parse_numbers(column, decimal_marks.get(name, "."))
        if array is None:
            markers = set(cells.infer_missing_markers(column) if options.missing is None else [""])
            markers.difference_update(categories)
            array = np.array([None if cell in markers else cell for cell in column], dtype=object)
            if "NA" in markers and "NA" in column:
                column_notes[name] = [
                    f"{name}: read 'NA' as missing. If it is a value, pass --missing '' "
                    "(missing=[] in Python)."
                ]
        arrays[name] = array
    file_marks = set(decimal_marks.values())
    decimal = file_marks.pop() if len(file_marks) == 1 else None
    return _ParsedTable(pd.DataFrame(arrays, index=lines), True, decimal, [], column_notes)


def _find_decimal_marks(
    columns: Mapping[str, Sequence[str]],
    lines: pd.Index,
    separator: str | None,
    default: str | None,
) -> dict[str, str]:
    """Returns the decimal mark of each numeric column that has a period or a comma.

    The mark is the one that the column implies, or else the other columns, or else `default`.
    """
    implied_marks = {
        name: cells.infer_decimal_marks(set(column))
        for name, column in columns.items()
        if any("." in cell or "," in cell for cell in column)
        and cells.is_numeric_column(itertools.islice(filter(None, column), 50))
    }
    file_marks = set().union(*implied_marks.values())
    decimal_marks = {}
    for name, column_marks in implied_marks.items():
        marks = column_marks or file_marks or set(default or ())
        if len(marks) == 1:
            decimal_marks[name] = min(marks)
            continue
        column = columns[name]
        numbers = [cell for cell in column if cells.is_number(cell)]
        example = next((cell for cell in numbers if "," in cell), None)
        # Semicolons suggest decimal commas. No float format writes both "950" and "1.200".
        has_thousands = any(map(str.isdecimal, numbers)) and any(
            re.search(r"\.\d\d0$", cell) for cell in numbers
        )
        if example is None and (separator == ";" or has_thousands or marks):
            example = next((cell for cell in numbers if "." in cell), None)
        if example is not None:
            raise ValueError(
                f"line {lines[column.index(example)]}, column {name!r}: the "
                f"{'comma' if ',' in example else 'period'} in {example!r} could be a decimal mark "
                "or a thousands separator. Use one decimal mark throughout, and pass it with "
                "--decimal (decimal= in Python)."
            )
        if any("." in cell for cell in numbers):
            decimal_marks[name] = "."
    return decimal_marks


def _has_totals_row(table: pd.DataFrame) -> bool:
    if len(table) < 3 or not any(_TOTALS_PATTERN.fullmatch(str(cell)) for cell in table.iloc[-1]):
        return False
    numbers = table.select_dtypes("number")
    return bool(np.isclose(numbers[:-1].sum(), numbers.iloc[-1], rtol=1e-3).any())


def _deduplicate_names(names: list[str]) -> list[str]:
    """Renames the repeats of a name to name.1, name.2 and so on."""
    used_keys = set(map(normalize_column_name, names))
    suffixes: dict[str, itertools.count[int]] = {}
    unique_names = []
    for name in names:
        if name in suffixes:
            candidates = (f"{name}.{suffix}" for suffix in suffixes[name])
            unique_names.append(
                next(new for new in candidates if normalize_column_name(new) not in used_keys)
            )
            used_keys.add(normalize_column_name(unique_names[-1]))
        else:
            suffixes[name] = itertools.count(1)
            unique_names.append(name)
    return unique_names


def _merge_misspellings(
    parsed: _ParsedTable, id_columns: Collection[str], ignore_case: bool
) -> None:
    """Replaces misspellings in the text columns of `parsed.table`, and adds a note for each."""
    for index, (name, column) in enumerate(list(parsed.table.items())):
        if str(name) in id_columns or not isinstance(column.dtype, pd.StringDtype):
            continue
        replacements, ambiguous_groups = find_misspellings(column.dropna(), ignore_case=ignore_case)
        if replacements:
            parsed.table.isetitem(index, column.map(replacements).fillna(column).array)
        notes = parsed.column_notes.setdefault(str(name), [])
        notes += [f"{name}: read {old!r} as {new!r}." for old, new in replacements.items()]
        notes += [format_case_ambiguity(name, group) for group in ambiguous_groups]
