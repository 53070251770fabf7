"""The input and the output columns of `SimilarityEstimator.tabulate_predictions`."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gqsim_cirq.datasets import edges
from gqsim_cirq.datasets.names import find_indices, normalize_column_name
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.estimators.readouts import classify_by_mean_similarity
from gqsim_cirq.estimators.retrieval import concatenate_matches, select_top_k

OUTPUT_DECIMALS = 6
type PredictionColumns = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class PredictionRequest:
    """The files and options of `gqsim predict`.

    Attributes:
        data: The table to predict for. For a graph it may be a pair list or None.
        right: For two tables, the candidates that replace the training ones.
        pairs: For two tables, a list of pairs to score.
        top: For two tables, the number of matches per row.
        reading_options: Keyword arguments for `read_table`.
        notes: Messages for the user. The methods append to it.
    """

    data: Path | None
    right: Path | None = None
    pairs: Path | None = None
    top: int | None = None
    reading_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def reject_two_table_options(self) -> None:
        if self.right or self.pairs or self.top:
            raise ValueError("--right, --pairs and --top require a model of two tables.")

    def read_data(self, preprocessor: Preprocessor) -> pd.DataFrame:
        if self.data is None:
            raise ValueError("DATA is required for this model: gqsim predict MODEL DATA.")
        return self.read_table(self.data, preprocessor)

    def read_table(self, path: Path, preprocessor: Preprocessor) -> pd.DataFrame:
        """Reads every row of `path`, in the number format of the training file."""
        table = preprocessor.read_table(path, **self.reading_options)
        self.notes.extend(
            [*table.attrs.get("notes", ()), *preprocessor.describe_imputed_cells(table)]
        )
        return table

    def read_pair_list(
        self, path: Path, left_names: Sequence[Any], right_names: Sequence[Any]
    ) -> edges.PairList:
        encoding = self.reading_options.get("encoding")
        return edges.read_pair_list(path, left_names, right_names, values=False, encoding=encoding)

    def note_accuracy(
        self, table: pd.DataFrame, label: str | None, classes: np.ndarray, predictions: Any
    ) -> None:
        """Adds the accuracy to `notes` if `table` has the column `label`."""
        column_index = find_indices([label], table.columns, normalize_column_name)[0]
        if column_index < 0 or (labels := table.iloc[:, column_index]).isna().all():
            return
        is_correct = (find_indices(labels, classes) == find_indices(predictions, classes))[
            labels.notna()
        ]
        self.notes.append(
            f"Accuracy on the {len(is_correct):,} rows that have a {labels.name!r}: "
            f"{is_correct.mean():.3f}."
        )


def join_id_columns(
    preprocessor: Preprocessor, table: pd.DataFrame, columns: PredictionColumns
) -> pd.DataFrame:
    """Returns the id columns of `table`, followed by `columns`."""
    ids = preprocessor.select_id_columns(table).reset_index(drop=True)
    ids = ids.rename(columns=lambda name: f"input {name}" if name in columns else name)
    return pd.concat([ids, pd.DataFrame(columns).round(OUTPUT_DECIMALS)], axis=1)


def tabulate_matches(
    blocks: Iterable[np.ndarray],
    match_count: int,
    names: Sequence[Any] | None = None,
    labels: Sequence[Any] | None = None,
) -> PredictionColumns:
    """Returns the top matches in `blocks`. With `labels`, the prediction is a class."""
    matches, votes = [], []
    for matrix in blocks:
        matches.append(select_top_k(matrix, match_count))
        votes += [] if labels is None else list(classify_by_mean_similarity(matrix, labels))
    indices, similarities = concatenate_matches(matches)
    match_names = indices if names is None else np.array(names, dtype=object)[indices]
    columns = {"prediction": match_names[:, 0] if labels is None else votes}
    for rank in range(indices.shape[1]):
        columns[f"match {rank + 1}"] = match_names[:, rank]
        columns[f"similarity {rank + 1}"] = similarities[:, rank]
    return columns


def tabulate_pairs(
    pair_list: edges.PairList, probabilities: np.ndarray, **columns: Any
) -> pd.DataFrame:
    """Returns the two name columns of `pair_list`, the predictions and then `columns`."""
    columns = {"prediction": 1 * (probabilities > 0.5), "probability": probabilities, **columns}
    return pair_list.table.assign(**columns).round(OUTPUT_DECIMALS)
