"""Reads and writes lists of pairs: the edges of a graph, or the matches between two tables."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from gqsim_cirq.datasets import cells
from gqsim_cirq.datasets.columns import find_id_columns
from gqsim_cirq.datasets.metadata import get_file_metadata, has_column_names
from gqsim_cirq.datasets.names import (
    find_column,
    find_indices,
    format_names,
    normalize_column_name,
    normalize_value,
)
from gqsim_cirq.datasets.tables import read_table

_ENDPOINT_COLUMN_NAMES = (("source", "from", "left", "u"), ("target", "to", "right", "v"))
_VALUE_COLUMN_NAMES = (
    "edge",
    "similar",
    "similarity",
    "label",
    "match",
    "y",
    "value",
    "prediction",
)
_VALUES_BY_WORD = {
    **dict.fromkeys(["yes", "true", "edge", "present", "similar", "same"], 1.0),
    **dict.fromkeys(["no", "false", "absent", "dissimilar", "different"], 0.0),
    "unknown": np.nan,
}


class PairList(NamedTuple):
    """The content of a file of pairs.

    Attributes:
        endpoints: The left and right row index of each pair, with shape (pair_count, 2).
        values: The similarity of each pair in [0, 1], NaN if unknown. None without such a column.
        table: The two columns of names, as in the file.
    """

    endpoints: np.ndarray
    values: np.ndarray | None
    table: pd.DataFrame


class PartialGraph(NamedTuple):
    """The arguments of `GraphCompleter.fit`.

    Attributes:
        graph: All nodes, and the known edges.
        attributes: The node attributes, indexed by node.
        absent: The pairs that are known not to be edges, or None if there are none.
        unknown: The pairs that are marked as unknown, or None if there are none.
    """

    graph: nx.Graph
    attributes: pd.DataFrame
    absent: list[tuple[Any, Any]] | None
    unknown: list[tuple[Any, Any]] | None


def read_pair_list(
    path: str | os.PathLike[str],
    left: Sequence[Any],
    right: Sequence[Any],
    *,
    values: bool = True,
    encoding: str | None = None,
    pos_label: str | None = None,
) -> PairList:
    """Reads rows of a name from `left`, a name from `right`, and an optional value in [0, 1].

    With `values=False`, any further columns are ignored. With `pos_label`, the value column has
    that value for a similar pair, and one other value for a dissimilar pair.
    """
    table = _read_pair_table(path, [*left, *right], encoding)
    if table.shape[1] < 2:
        raise ValueError(f"{path} has one column, but each line must have a pair of names.")
    endpoint_names = [_find_first_column(table, names) for names in _ENDPOINT_COLUMN_NAMES]
    if None in endpoint_names:
        _check_not_matrix(path, table, len(left), len(right))
        endpoint_names = list(table.columns[:2])
    endpoints = np.column_stack(
        [
            find_indices(table[endpoint_names[0]], left),
            find_indices(table[endpoint_names[1]], right),
        ]
    )
    if (endpoints < 0).any():
        row, side = np.argwhere(endpoints < 0)[0]
        column = table[endpoint_names[side]]
        location = f"{path}: {cells.format_cell_location(column, row)}"
        if pd.isna(name := column.iloc[row]):
            raise ValueError(f"{location} is empty, but a pair must have two names.")
        raise ValueError(
            f"{location}: {cells.format_value(name)!r} names no row. The names are "
            f"{format_names((left, right)[side])}. To use another column as names, pass --id."
        )
    value_name = _find_value_column(path, table.drop(columns=endpoint_names)) if values else None
    if value_name is None:
        if values and pos_label is not None:
            raise ValueError(f"pos_label is {pos_label!r}, but {path} has no column of values.")
        pair_values = None
    elif pos_label is None:
        pair_values = _parse_values(path, table[value_name])
    else:
        pair_values = _parse_binary_labels(path, table[value_name], pos_label)
    return PairList(endpoints, pair_values, table[endpoint_names])


def get_row_names(table: pd.DataFrame) -> tuple[str | None, list[Any]]:
    """Returns the name of the first id column and its values, or None and the row indices."""
    if not (id_columns := find_id_columns(table)):
        return None, list(range(len(table)))
    names = table[id_columns[0]]
    if (is_invalid := names.isna() | names.duplicated()).any():
        raise ValueError(
            f"{cells.format_cell_location(names, int(is_invalid.argmax()))} is empty or repeats an "
            "earlier name. Give each row a unique name, or choose another column with --id."
        )
    return id_columns[0], names.tolist()


def align_rows(table: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Reorders the rows of `table` to match the ids of `reference`, if the tables share ids."""
    id_column, names = get_row_names(table)
    reference_id_column, reference_names = get_row_names(reference)
    indices = find_indices(reference_names, names)
    if id_column is None or reference_id_column is None or (indices < 0).all():
        return table
    if missing_names := [reference_names[k] for k in np.flatnonzero(indices < 0)]:
        raise ValueError(
            f"The second table has no rows for {format_names(missing_names)}, but shares other ids "
            "with the first. Remove those rows, or ignore the id columns to pair the rows in order."
        )
    return table.iloc[indices]


def read_graph(
    nodes: str | os.PathLike[str],
    edges: str | os.PathLike[str],
    *,
    directed: bool = False,
    id_column: str | None = None,
    pos_label: str | None = None,
    **options: Any,
) -> PartialGraph:
    """Reads a partially known graph from a table of node attributes and an edge list.

    Args:
        nodes: A table with one row per node, in a format that `read_table` reads.
        edges: A list with two node names per line. An optional third column has 1 for an edge, 0
            for a pair that is known not to be one, and "?" or nothing for an unknown pair.
        directed: Whether each edge leads from its first node to its second.
        id_column: The column of node names. By default, it is detected. Without one, the nodes are
            numbered from 0.
        pos_label: The value of the third column that marks an edge, if that column has two values
            other than 1 and 0.
        **options: The keyword arguments of `read_table` for `nodes`. `encoding` also applies to
            `edges`.

    Returns:
        The arguments of `GraphCompleter.fit`: `graph`, `attributes`, `absent` and `unknown`.

    Raises:
        ValueError: A file is malformed, an edge names an unknown node, or `edges` is a matrix.
    """
    table = read_table(nodes, **options)
    if id_column is not None:
        table.attrs["id"] = find_column(table, id_column)
    return build_partial_graph(table, edges, directed=directed, pos_label=pos_label)


def build_partial_graph(
    table: pd.DataFrame,
    edges: str | os.PathLike[str],
    *,
    directed: bool,
    pos_label: str | None = None,
) -> PartialGraph:
    """Implements `read_graph` for a table of node attributes that is already read."""
    names, metadata = get_row_names(table)[1], get_file_metadata(table)
    encoding = metadata.encoding if metadata else None
    endpoints, values, _ = read_pair_list(
        edges, names, names, encoding=encoding, pos_label=pos_label
    )
    values = np.ones(len(endpoints)) if values is None else values
    if (is_fractional := (values > 0) & (values < 1)).any():
        raise ValueError(
            f"{edges}: an edge value must be 1 or 0, not {values[is_fractional][0]:g}. Remove the "
            "column if it holds weights."
        )
    present, absent, unknown = (
        [(names[u], names[v]) for u, v in endpoints[mask]]
        for mask in (values == 1, values == 0, np.isnan(values))
    )
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from(names)
    graph.add_edges_from(present)
    return PartialGraph(graph, table.set_axis(names), absent or None, unknown or None)


def build_edge_table(graph: nx.Graph) -> pd.DataFrame:
    """Returns one row per edge, with `source`, `target`, the edge attributes, and `edge` = 1."""
    table = nx.to_pandas_edgelist(graph)
    return table.reindex(columns=["source", "target", *sorted(table.columns[2:])]).assign(edge=1)


def _read_pair_table(
    path: str | os.PathLike[str], valid_names: Sequence[Any], encoding: str | None
) -> pd.DataFrame:
    """Reads a list of pairs, whose first row is a header unless it has one of `valid_names`."""

    def read(header: bool | None) -> pd.DataFrame:
        # NA can be a name, and so can two spellings that differ only in case.
        return read_table(path, header=header, encoding=encoding, missing=[], ignore_case=False)

    try:
        table = read(header=None)
    except ValueError:
        # `valid_names` resolves an ambiguous header. Any other error is raised again.
        table = read(header=False)
    has_header = has_column_names(table)
    first_row = table.columns[:2] if has_header else table.iloc[0, :2]
    is_data = (find_indices(first_row, valid_names) >= 0).any()
    if is_data != has_header or _find_first_column(table, _ENDPOINT_COLUMN_NAMES[0]):
        return table
    return read(header=not is_data)


def _check_not_matrix(path: object, table: pd.DataFrame, left_count: int, right_count: int) -> None:
    """Rejects an adjacency matrix, with or without a row and a column of names."""
    # The first row may have been read as a header, or a row of names as data.
    has_matrix_shape = abs(len(table) - left_count) <= 1 and table.shape[1] - right_count in (0, 1)
    if not has_matrix_shape or right_count < 3:
        return
    entries = table.iloc[-left_count:, -right_count:].apply(pd.to_numeric, errors="coerce")
    if ((entries >= 0) & (entries <= 1)).all(axis=None) or (
        right_count > 3 and entries.notna().all(axis=None)
    ):
        raise ValueError(
            f"{path} looks like a {left_count} x {right_count} adjacency matrix, but must be a "
            "list of pairs: two names per line, under the header source,target."
        )


def _find_first_column(table: pd.DataFrame, names: Sequence[str]) -> str | None:
    indices = find_indices(names, table.columns, normalize_column_name)
    return table.columns[indices[indices >= 0][0]] if (indices >= 0).any() else None


def _find_value_column(path: object, table: pd.DataFrame) -> str | None:
    """Returns the column of values, among the columns other than the endpoints."""
    if (name := _find_first_column(table, _VALUE_COLUMN_NAMES)) is not None:
        return name
    table = table.drop(columns="unnamed 0", errors="ignore")  # The index of a DataFrame.
    # NetworkX writes the attributes of each edge as a dictionary.
    if not table.shape[1] or str(table.iloc[0, 0]).startswith("{"):
        return None
    if table.shape[1] > 1:
        raise ValueError(
            f"{path}: any of the columns {format_names(list(table.columns))} could hold the "
            "similarity. Name that column 'edge' or 'similar', or remove the others."
        )
    return table.columns[0]


def _parse_values(path: object, column: pd.Series) -> np.ndarray:
    def parse_value(cell: Any) -> float | None:
        if pd.isna(cell) or cell in cells.MISSING_TEXT_MARKERS:
            return np.nan
        text = normalize_value(cells.format_value(cell))
        return _VALUES_BY_WORD.get(text, cells.parse_number(text))

    values = [parse_value(cell) for cell in column]
    if {value for value in values if value is None or not np.isnan(value)} == {-1, 1}:
        values = [0.0 if value == -1 else value for value in values]
    for row, value in enumerate(values):
        if value is None or value < 0 or value > 1:
            raise ValueError(
                f"{path}: {cells.format_cell_location(column, row)}: "
                f"{cells.format_value(column.iloc[row])!r} is not 1 (similar), 0 (dissimilar) or "
                "between them. Pass the value that means similar with --pos-label (pos_label= in "
                "Python), or remove the column if it holds weights."
            )
    return np.array(values, dtype=float)


def _parse_binary_labels(path: object, column: pd.Series, pos_label: str) -> np.ndarray:
    is_unknown = column.isna() | column.isin(cells.MISSING_TEXT_MARKERS - {pos_label})
    keys = column.map(lambda cell: normalize_value(cells.format_value(cell)))
    positive_key, unique_keys = (
        normalize_value(cells.format_value(pos_label)),
        set(keys[~is_unknown]),
    )
    if positive_key not in unique_keys or len(unique_keys) > 2:
        raise ValueError(
            f"{path}: the column {column.name!r} must have pos_label={pos_label!r} and at most one "
            f"other value, but it has {format_names(list(column[~is_unknown].unique()))}."
        )
    return np.where(is_unknown, np.nan, keys == positive_key)
