"""The metadata that `read_table` attaches to a DataFrame, in `attrs`.

| Key | Value |
|---|---|
| `"file"` | A `FileMetadata` |
| `"named"` | Whether the file has a header |
| `"notes"` | Messages about skipped lines |
| `"id"` | The id column, if the user named one |
"""

from typing import Any, NamedTuple, Self

import pandas as pd


class FileMetadata(NamedTuple):
    """How a table was read. It is a tuple because `DataFrame.to_parquet` stores `attrs` as JSON.

    Attributes:
        columns: All column names, in the file's order.
        id_columns: The columns that identify rows, the most likely first.
        repeated_names: The name in the header of each column whose name is not unique there.
        column_notes: Messages about single columns, by column name.
        decimal: The decimal mark, or None if no number shows one or the columns differ.
        encoding: The argument of `read_table`, like `missing` and `ignore_case`.
    """

    columns: list[str]
    id_columns: list[str]
    repeated_names: dict[str, str]
    column_notes: dict[str, list[str]]
    decimal: str | None
    encoding: str | None
    missing: list[str] | None
    ignore_case: bool | None

    def __deepcopy__(self, memo: Any) -> Self:
        # pandas deep-copies `attrs` at each column access, which is quadratic in the column count.
        return self


def get_file_metadata(table: pd.DataFrame) -> FileMetadata | None:
    """Returns the metadata of a table from `read_table`, or None for any other DataFrame."""
    metadata = table.attrs.get("file")
    return metadata if isinstance(metadata, FileMetadata) else None


def get_column_notes(table: pd.DataFrame, name: str) -> list[str]:
    metadata = get_file_metadata(table)
    return metadata.column_notes.get(name, []) if metadata else []


def has_column_names(table: pd.DataFrame) -> bool:
    """Returns whether the columns have names, as opposed to indices."""
    return table.attrs.get("named", all(isinstance(name, str) for name in table.columns))
