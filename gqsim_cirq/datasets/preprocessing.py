"""`Preprocessor`: the fitted map from a table to the input angles of a circuit."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pydantic

from gqsim_cirq._utils.argument_checks import check_2d_array, check_finite_array
from gqsim_cirq._utils.array_fields import Array
from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq.datasets.columns import MAX_MAGNITUDE, Column, fit_columns, select_columns
from gqsim_cirq.datasets.metadata import get_file_metadata, has_column_names
from gqsim_cirq.datasets.names import find_indices, format_names, normalize_column_name
from gqsim_cirq.datasets.reduction import find_principal_axes
from gqsim_cirq.datasets.tables import ReadOptions, TrainingFormat, read_table_file

# The default standard deviation of an angle, in radians. A class then spans much less than 2π.
DEFAULT_SPREAD = 0.6
MAX_ENCODED_CELLS = 2**28

# Maps scaled rows and a maximum axis count to a matrix with one axis per column.
type AxisFinder = Callable[[np.ndarray, int], np.ndarray]


class Preprocessor(ConfigModel):
    """Encodes categories, imputes missing cells, excludes ids, scales, and reduces dimension.

    Create one with `fit`. The field names are keys of the model file.

    Attributes:
        inputs: The column names of the training table, or its column indices as strings.
        file_columns: All column names of the training file, including the label.
        named: Whether the training table had column names. If so, tables are matched by name.
        columns: The encodings of the feature columns.
        ids: The names of the id columns.
        center: The value subtracted from each encoded column.
        scale: The divisor of each centered column.
        projection: The matrix that multiplies the scaled columns, or None without reduction.
        low: The minimum of each encoded column in training, in the column's units.
        high: The maximum, likewise.
        notes: Messages for the user about excluded, imputed and reduced columns.
        decimal: The decimal mark of the training file, if it showed one.
        missing: The missing-value markers that the training file was read with, if any were given.
        exact_categories: Whether categories must match exactly, except in tables from files.
    """

    inputs: list[str]
    file_columns: list[str] = pydantic.Field(default_factory=list)
    named: bool
    columns: list[Column]
    ids: list[str] = pydantic.Field(default_factory=list)
    center: Array
    scale: Array
    projection: Array | None = None
    low: Array
    high: Array
    notes: list[str] = pydantic.Field(default_factory=list)
    decimal: Literal[".", ","] | None = None
    missing: list[str] | None = None
    exact_categories: bool = False

    @pydantic.model_validator(mode="after")
    def _check_shapes(self) -> Self:
        encoded_count = sum(_get_widths(self.columns))
        shapes = {array.shape for array in (self.center, self.scale, self.low, self.high)}
        if self.projection is not None:
            shapes.add(self.projection.shape[:-1])
        if shapes != {(encoded_count,)} or not self.scale.all():
            raise ValueError(
                f"center, scale, low, high and projection must each have {encoded_count} rows, one "
                "per encoded column, and scale must be nonzero"
            )
        return self

    @classmethod
    def fit(
        cls, data: Any, *, features: int | None = None, spread: float | None = DEFAULT_SPREAD
    ) -> Self:
        """Fits the map to training rows.

        Args:
            data: A DataFrame, or a numeric array of shape (row_count, column_count).
            features: The maximum number of angles. More columns are reduced to their principal
                components.
            spread: The standard deviation of each angle, or of the first principal component, in
                radians. If None, `data` holds angles, and the map is the identity.

        Raises:
            ValueError: No column is usable, or a cell is invalid.
        """
        if spread is None:
            return cls.from_angles(data)
        table, is_named = convert_to_table(data)
        columns, id_names, notes = fit_columns(table)
        if not columns:
            message = f"No feature column varies among the {len(table)} sample(s) given."
            raise ValueError(" ".join([message, *notes]))
        encoded = _encode_columns(table, columns, exact=True)
        center = np.nanmean(encoded, axis=0)
        encoded = _impute_missing(encoded, columns, center)
        # Indicators get a fixed scale. Standardizing them would let a rare category dominate.
        is_indicator = np.repeat([c.categories is not None for c in columns], _get_widths(columns))
        std = encoded.std(axis=0)
        preprocessor = cls(
            inputs=[str(name) for name in table.columns],
            named=is_named,
            columns=columns,
            ids=id_names,
            center=center,
            scale=np.where(is_indicator | (std == 0), np.sqrt(0.5), std) / spread,
            low=encoded.min(axis=0),
            high=encoded.max(axis=0),
            notes=notes,
            **_get_file_fields(table),
        )
        if features is None or preprocessor.angle_count <= features:
            return preprocessor
        scaled = preprocessor.convert_to_angles(encoded)
        axes = find_principal_axes(scaled, features)
        axes = axes * spread / (scaled @ axes[:, 0]).std()
        return preprocessor.with_projection(axes, features, "principal components")

    @classmethod
    def from_angles(cls, angles: Any) -> Self:
        """Returns the identity map for a table of angles."""
        table, is_named = convert_to_table(angles)
        names, values = [str(name) for name in table.columns], check_finite_array("angles", table)
        return cls(
            inputs=names,
            named=is_named,
            columns=[Column(name=name) for name in names],
            center=np.zeros(len(names)),
            scale=np.ones(len(names)),
            low=values.min(axis=0),
            high=values.max(axis=0),
            **_get_file_fields(table),
        )

    def reduce(
        self,
        data: Any,
        max_features: int,
        *,
        spread: float | None,
        find_axes: AxisFinder | None = None,
        pad: bool = False,
    ) -> Self:
        """Returns this map followed by a projection onto at most `max_features` axes.

        Args:
            data: The training rows.
            max_features: The maximum number of angles.
            spread: The root-mean-square angle after the projection, in radians. If None, the data
                holds angles and is not projected.
            find_axes: Computes the axes. By default, they are the principal components, and a
                table with at most `max_features` columns is not projected.
            pad: Whether to return exactly `max_features` angles, by appending zeros.

        Raises:
            ValueError: `pad` is true, and the table has fewer than `max_features` columns.
        """
        if pad and max(self.angle_count, len(self.inputs)) < max_features:
            raise ValueError(
                f"The embedding takes {max_features} features, but the data has {len(self.inputs)}."
            )
        if spread is None or (self.angle_count <= max_features and not pad and find_axes is None):
            return self
        if pad and self.angle_count == max_features:
            return self
        if pad and self.angle_count < max_features:
            return self.with_projection(np.eye(self.angle_count), max_features, "features")
        scaled = self.transform(data)
        axes = (find_axes or find_principal_axes)(scaled, max_features)
        axes = axes * spread / np.sqrt((scaled @ axes).var(axis=0).mean())
        description = "supervised directions" if find_axes else "principal components"
        return self.with_projection(axes, max_features if pad else axes.shape[1], description)

    def with_projection(self, axes: np.ndarray, feature_count: int, description: str) -> Self:
        """Returns this map followed by a product with `axes`, zero-padded to `feature_count`."""
        notes = list(self.notes)
        if axes.shape[1] < self.angle_count:
            notes.append(f"Reduced {self.angle_count:,} features to {axes.shape[1]} {description}.")
        projection = np.pad(axes, [(0, 0), (0, feature_count - axes.shape[1])])
        return self.model_copy(update={"projection": projection, "notes": notes})

    def with_scaled_angles(self, factor: float) -> Self:
        """Returns this map followed by a multiplication by `factor`."""
        return self.model_copy(update={"scale": self.scale / factor})

    def with_column_names(self, names: list[str]) -> Self:
        """Returns the same map for a table whose columns have `names` in place of `inputs`."""
        new_names = dict(zip(self.inputs, names, strict=True))
        return self.model_copy(
            update={
                "inputs": names,
                "columns": [c.model_copy(update={"name": new_names[c.name]}) for c in self.columns],
                "ids": [new_names[name] for name in self.ids],
                "file_columns": [],
                "notes": [],
            }
        )

    def __repr__(self) -> str:
        return f"<Preprocessor: {len(self.inputs)} columns to {self.angle_count} features>"

    __str__ = __repr__

    @property
    def angle_count(self) -> int:
        """The number of angles per row."""
        return len(self.center) if self.projection is None else self.projection.shape[1]

    def read_table(self, path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
        """Reads a file for prediction, with the keyword arguments of `read_table`.

        Empty rows are kept. A number that is valid with either decimal mark is read as in the
        training file, and so are missing-value markers and categories.
        """
        read_options = ReadOptions(**options)
        if read_options.missing is None:
            read_options = dataclasses.replace(read_options, missing=self.missing)
        training_format = TrainingFormat(
            names=self.inputs if self.named else (),
            names_by_count={len(names): names for names in (self.file_columns, self.inputs)},
            decimal=self.decimal,
            categories={
                normalize_column_name(column.name): set(column.categories)
                for column in self.columns
                if column.categories
            },
        )
        return read_table_file(path, read_options, training_format)

    def transform(self, data: Any) -> np.ndarray:
        """Returns the angles of `data` in radians, with shape (row_count, angle_count)."""
        return self.convert_to_angles(self.encode(data))

    def encode(self, data: Any) -> np.ndarray:
        """Returns `data` one-hot encoded and imputed, in its original units."""
        if self._is_encoded(data):
            return data
        table = self._align_columns(data)
        encoded = _encode_columns(table, self.columns, exact=self._requires_exact_match(table))
        return _impute_missing(encoded, self.columns, self.center)

    def convert_to_angles(self, encoded: np.ndarray) -> np.ndarray:
        """Scales and projects the result of `encode`."""
        scaled = (encoded - self.center) / self.scale
        return scaled if self.projection is None else scaled @ self.projection

    def backpropagate(self, gradients: np.ndarray) -> np.ndarray:
        """Converts gradients with respect to the angles to those for the encoded columns."""
        if self.projection is not None:
            gradients = gradients @ self.projection.T
        return gradients / self.scale

    def decode(self, encoded: np.ndarray) -> pd.DataFrame:
        """Inverts `encode`. A categorical column gets the category with the largest indicator."""
        blocks = np.split(encoded, np.cumsum(_get_widths(self.columns))[:-1], axis=1)
        return pd.DataFrame(
            {
                column.name: block[:, 0]
                if column.categories is None
                else np.take(column.categories, block.argmax(axis=1))
                for column, block in zip(self.columns, blocks, strict=True)
            }
        )

    def inverse_transform(self, angles: Any) -> pd.DataFrame:
        """Returns the rows nearest to the training mean that `transform` maps to `angles`."""
        scaled = check_2d_array("angles", angles, self.angle_count, "angles")
        if self.projection is not None:
            scaled = scaled @ np.linalg.pinv(self.projection)
        return self.decode(scaled * self.scale + self.center)

    def select_id_columns(self, data: Any) -> pd.DataFrame:
        """Returns the columns of `data` that were ids in the training table."""
        table = self._align_columns(data)
        indices = find_indices(self.ids, table.columns, normalize_column_name)
        return table.iloc[:, indices[indices >= 0]]

    def get_row_names(self, data: Any) -> list[Any] | None:
        """Returns the values of the first id column of `data`, or None if it has none."""
        ids = self.select_id_columns(data)
        return ids.iloc[:, 0].astype(object).fillna("").tolist() if ids.shape[1] else None

    def describe_imputed_cells(self, data: Any) -> list[str]:
        """Returns a note for each column of `data` in which `transform` imputes cells."""
        table, notes = self._align_columns(data), []
        exact = self._requires_exact_match(table)
        selected = select_columns(table, [column.name for column in self.columns])
        for column, values in zip(self.columns, selected, strict=True):
            if (is_imputed := np.isnan(column.encode(values, exact=exact)[:, 0])).any():
                unknown = list(values[is_imputed].dropna().unique()) if column.categories else []
                cause = f"missing or new ({format_names(unknown)})" if unknown else "missing"
                notes.append(f"{column.name}: {is_imputed.sum():,} {cause}, filled from training.")
        return notes

    def _requires_exact_match(self, table: pd.DataFrame) -> bool:
        return self.exact_categories and get_file_metadata(table) is None

    def _is_encoded(self, data: Any) -> bool:
        """Detects the fast path. Encoding by column takes longer than simulating the circuits."""
        return (
            isinstance(data, np.ndarray)
            and data.dtype == float
            and data.shape[1:] == (len(self.inputs),) == (len(self.columns),)
            and all(column.categories is None for column in self.columns)
            and bool((np.abs(data) <= MAX_MAGNITUDE).all())
        )

    def _align_columns(self, data: Any) -> pd.DataFrame:
        """Returns `data` as a table, with the training column names unless both have names."""
        table, is_named = convert_to_table(data)
        if is_named and self.named:
            return table
        for names in (self.inputs, self.file_columns):
            if table.shape[1] == len(names):
                return table.set_axis(names, axis=1)
        raise ValueError(
            f"The data has {table.shape[1]} columns, but the model was fitted on "
            f"{len(self.inputs)}. Unless both tables have a header, columns are matched by "
            "position: pass exactly those columns, in their order."
        )


def convert_to_table(data: Any) -> tuple[pd.DataFrame, bool]:
    """Returns `data` as a DataFrame, and whether its columns have names."""
    if isinstance(data, pd.DataFrame):
        if not data.columns.is_unique:
            repeated_names = list(data.columns[data.columns.duplicated()].unique())
            raise ValueError(
                f"Column names must be unique, but {format_names(repeated_names)} repeats."
            )
        return data, has_column_names(data)
    if np.ndim(data) != 2:
        raise ValueError(
            f"Expected a 2-D table with one row per sample, not shape {np.shape(data)}. Reshape "
            "your data with reshape(-1, 1) for one feature, or reshape(1, -1) for a single row."
        )
    return pd.DataFrame(data), False


def _get_file_fields(table: pd.DataFrame) -> dict[str, Any]:
    """Returns the fields of a `Preprocessor` that depend on the origin of its training table."""
    if (metadata := get_file_metadata(table)) is None:
        return {"exact_categories": True}
    return {
        "file_columns": metadata.columns,
        "decimal": metadata.decimal,
        "missing": metadata.missing,
    }


def _get_widths(columns: list[Column]) -> list[int]:
    return [column.width for column in columns]


def _encode_columns(table: pd.DataFrame, columns: list[Column], *, exact: bool) -> np.ndarray:
    if (cell_count := len(table) * sum(_get_widths(columns))) > MAX_ENCODED_CELLS:
        raise ValueError(
            f"The encoded table would have {cell_count:,} cells, but the limit is "
            f"{MAX_ENCODED_CELLS:,}. Pass fewer rows at a time."
        )
    selected = select_columns(table, [column.name for column in columns])
    return np.hstack(
        [
            column.encode(values, exact=exact)
            for column, values in zip(columns, selected, strict=True)
        ]
    )


def _impute_missing(encoded: np.ndarray, columns: list[Column], center: np.ndarray) -> np.ndarray:
    """Replaces NaN with the training median of a number, or the frequencies of the categories."""
    fills = [np.nan if column.fill is None else column.fill for column in columns]
    fill_values = np.repeat(fills, _get_widths(columns))
    fill_values = np.where(np.isnan(fill_values), center, fill_values)
    return np.where(np.isnan(encoded), fill_values, encoded)
