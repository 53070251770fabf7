"""A study's log as a tidy table, and its summaries over seeds."""

import collections
import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special, stats

from gqsim_cirq.studies.grid import CASE_COLUMN, ReportOptions
from gqsim_cirq.studies.log import (
    CLASSICAL_MEASURE,
    DIGEST_SUFFIX,
    Header,
    Log,
    Row,
    check_log_exists,
    is_outdated,
)

COST_AXES = ("budget", "device_seconds", "shots", "test_shots")
NOISE_AXES = ("test_noise_scale", "noise_scale")
MIN_SEEDS_FOR_MEDIAN_INTERVAL = 6
_CONFIDENCE_LEVEL = 0.95
_TAIL_PROBABILITY = (1 - _CONFIDENCE_LEVEL) / 2
_UNSET_LABEL = "default"
# The settings to put on the x axis of a plot, in order of preference.
_PREFERRED_X_AXES = (*COST_AXES, *NOISE_AXES)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The results of a study.

    Attributes:
        name: The study's `name`.
        description: The study's `description`.
        options: The study's [report] table.
        table: A row per task and seed that has run, in the order of the grid, as in results.csv.
        arrays: The measures that are lists, such as the trained weights, with the index of `table`.
        settings: The columns of `table` that are settings.
        labels: The plot label of each measure.
        missing: The number of tasks that have not run yet.
        elsewhere: The number of logged tasks that belong only to earlier definitions of the study.
        damaged: The number of unreadable lines in the log.
        versions: A row per set of library versions, with the number of tasks that used it.
    """

    name: str
    description: str
    options: ReportOptions
    table: pd.DataFrame
    arrays: pd.DataFrame
    settings: list[str]
    labels: dict[str, str]
    missing: int
    elsewhere: int
    damaged: int
    versions: pd.DataFrame

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, everything: bool = False) -> Self:
        """Reads the log of a study.

        Args:
            folder: The output directory of the study.
            everything: Whether to include the tasks of earlier definitions of the study.

        Raises:
            ValueError: `folder` has no study log, or one of a newer format version.
        """
        check_log_exists(Path(folder))
        return cls.from_log(Log.from_directory(Path(folder)), include_superseded=everything)

    @classmethod
    def from_log(cls, log: Log, *, include_superseded: bool = False) -> Self:
        headers = (log.headers if include_superseded else log.current_headers)[::-1]
        if len(kinds := sorted({header.kind for header in headers})) != 1:
            raise ValueError(
                f"The log must describe one kind of study, but its headers have {kinds}. "
                "Rerun the study with this output directory."
            )
        expected_keys = dict.fromkeys(
            (task_id, seed)
            for header in headers
            for task_id in header.tasks
            for seed in header.seeds
        )
        rows = [log.rows[key] for key in expected_keys if key in log.rows]
        task_ids = [row["task"] for row in rows]
        settings = _build_settings_table(headers)
        swept_settings = [name for name in settings if settings[name].nunique(dropna=False) > 1]
        settings = settings.loc[task_ids].reset_index(drop=True)
        measures = _build_measures_table(rows)
        array_columns = [name for name in measures if _contains_lists(measures[name])]
        columns = [
            settings[swept_settings],
            pd.Series([row["seed"] for row in rows], name="seed", dtype=int),
            measures.drop(columns=array_columns),
            pd.Series([row.get("seconds") for row in rows], name="seconds", dtype=float),
            pd.Series([row.get("failure") for row in rows], name="failure", dtype="string"),
            settings.drop(columns=swept_settings),
            pd.Series(task_ids, name="task", dtype="string"),
        ]
        latest_header = headers[0]
        return cls(
            name=latest_header.name,
            description=latest_header.description,
            options=ReportOptions.model_construct(**latest_header.report),
            table=pd.concat(columns, axis=1),
            arrays=measures[array_columns],
            settings=list(settings),
            labels=latest_header.measures,
            missing=len(expected_keys) - len(rows),
            elsewhere=len(log.rows) - len(rows),
            damaged=log.damaged_line_count,
            versions=_count_library_versions(log.headers, rows),
        )

    def __repr__(self) -> str:
        counts = f"{len(self.done):,} done, {len(self.failed):,} failed, {self.missing:,} to run"
        return f"<Results of {self.name!r}: {counts}>"

    def _repr_html_(self) -> str:
        # The report imports this module.
        from gqsim_cirq.studies.report.report import render_overview

        return render_overview(self)

    @functools.cached_property
    def done(self) -> pd.DataFrame:
        """The rows of `table` that succeeded, with "default" for each setting that is unset."""
        rows = self.table[self.table["failure"].isna()]
        incomplete_settings = [name for name in self.settings if rows[name].isna().any()]
        return rows.assign(
            **{name: rows[name].astype(object).fillna(_UNSET_LABEL) for name in incomplete_settings}
        )

    @property
    def failed(self) -> pd.DataFrame:
        """The rows of `table` that failed."""
        return self.table[self.table["failure"].notna()]

    @functools.cached_property
    def axes(self) -> list[str]:
        """The swept settings in plot order, without those that the others determine."""
        points = self.done.drop_duplicates("task")
        swept = [name for name in self.settings if points[name].nunique() > 1]
        numeric = [name for name in swept if self.is_numeric(name)]
        independent: list[str] = []
        group_count = 1
        candidates = [*self.options.axes, CASE_COLUMN, "data", *_PREFERRED_X_AXES, *swept]
        for name in dict.fromkeys(candidates):
            if name in swept:
                refined_count = points.groupby([*independent, name], sort=False).ngroups
                if refined_count > group_count or name in self.options.axes:
                    independent.append(name)
                group_count = refined_count
        preferred = [name for name in _PREFERRED_X_AXES if name in numeric]
        order = dict.fromkeys([*self.options.axes, *preferred, *numeric, *independent])
        return [name for name in order if name in independent]

    @property
    def measures(self) -> list[str]:
        """The measures to report. The target applies to the first."""
        return [name for name in self.options.measures if self.has_measure(name)]

    def has_measure(self, measure: str) -> bool:
        return measure in self.done and bool(self.done[measure].notna().any())

    def has_numeric_axis(self, setting: str) -> bool:
        return setting in self.axes and self.is_numeric(setting)

    def is_numeric(self, setting: str) -> bool:
        return self.done[setting].dtype.kind in "iuf"

    def get_levels(self, setting: str) -> list[Any]:
        """Returns the values of `setting`: ascending if numeric, otherwise in grid order."""
        levels = self.done[setting].unique().tolist()
        return sorted(levels) if self.is_numeric(setting) else levels

    def summary(self, measure: str, by: Sequence[str] | None = None) -> pd.DataFrame:
        """Summarizes a measure over seeds, with the study's `statistic`.

        Args:
            measure: A numeric column of `table`.
            by: The settings to group by; `axes` by default. The other axes are averaged within each
                seed first, so that the sample size is the number of seeds.

        Returns:
            A row per group, with the columns of `by`, `value`, the bounds `low` and `high` of its
            95% interval, and the number of `seeds`.
        """
        group_columns = self.axes if by is None else by
        summary = summarize_over_seeds(self.done, measure, group_columns, self.options.statistic)
        if is_fraction(measure) or measure.endswith(("_rate", "_fraction")):
            # The true value is in [0, 1], so clipping does not change the coverage.
            summary[["low", "high"]] = summary[["low", "high"]].clip(0, 1)
        return summary


def load_results(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Reads the tidy table of a study from its log.

    Args:
        folder: The output directory of the study.

    Returns:
        A row per task and seed, with the columns of results.csv.

    Raises:
        ValueError: `folder` has no study log, or one of a newer format version.
    """
    return Results.load(folder).table


def is_fraction(measure: str) -> bool:
    """Returns whether `measure` is in [0, 1]. Such measures are maximized, and others minimized."""
    return measure.endswith(("accuracy", "agreement", "coverage"))


def summarize_over_seeds(
    table: pd.DataFrame, measure: str, by: Sequence[str], statistic: str = "mean"
) -> pd.DataFrame:
    """Returns `value`, `low`, `high` and `seeds` per group. Rows of one seed are averaged first.

    The mean has Student's t interval, which needs 2 seeds. The median has the interval of the order
    statistics, which needs 6. With fewer seeds, `low` and `high` are NaN.
    """
    rows = table[[*by, "seed"]].assign(_group=0, _value=table[measure].astype(float))
    keys = [*by] or ["_group"]
    seed_means = rows.groupby([*keys, "seed"], sort=False)["_value"].mean().dropna().reset_index()
    groups = seed_means.groupby(keys, sort=False)["_value"]
    summary = groups.agg(value=statistic, seeds="count").reset_index()
    seed_counts = summary["seeds"].to_numpy()
    if statistic == "mean":
        quantiles = special.stdtrit(seed_counts - 1, 1 - _TAIL_PROBABILITY)
        half_widths = quantiles * groups.sem().to_numpy()
        low, high = summary["value"] - half_widths, summary["value"] + half_widths
    else:
        values = seed_means["_value"].to_numpy()
        sorted_values = values[np.lexsort((values, groups.ngroup()))]
        unique_counts, inverse = np.unique(seed_counts, return_inverse=True)
        ranks = stats.binom.ppf(_TAIL_PROBABILITY, unique_counts, 0.5).astype(int)[inverse]
        group_ends, offsets = np.cumsum(seed_counts), np.maximum(ranks, 1)
        low = np.where(ranks > 0, sorted_values[group_ends - seed_counts + offsets - 1], np.nan)
        high = np.where(ranks > 0, sorted_values[group_ends - offsets], np.nan)
    return summary.assign(low=low, high=high)[[*by, "value", "low", "high", "seeds"]]


def summarize_paired_difference(
    table: pd.DataFrame, measure: str, setting: str, first_level: object, second_level: object
) -> pd.Series:
    """Summarizes `measure` at `first_level` of `setting` minus `second_level`, paired by seed."""
    seed_means = table.groupby([setting, "seed"], sort=False)[measure].mean()
    differences = (seed_means[first_level] - seed_means[second_level]).reset_index()
    return summarize_over_seeds(differences, measure, []).iloc[0]


def _build_table(records: list[dict[str, Any]], index: Iterable[str] | None = None) -> pd.DataFrame:
    table = pd.DataFrame(records, index=None if index is None else list(index))
    for name in table.select_dtypes("float"):
        # A missing value converts an integer column to float, which CSV would show as 1000.0.
        if table[name].hasnans and all(type(record.get(name) or 0) is int for record in records):
            table[name] = table[name].astype("Int64")
    return table


def _build_measures_table(rows: Sequence[Row]) -> pd.DataFrame:
    table = _build_table([row.get("measures", {}) for row in rows])
    if CLASSICAL_MEASURE in table:
        outdated_mask = np.array([is_outdated(row) for row in rows])
        if table.loc[~outdated_mask, CLASSICAL_MEASURE].notna().any():
            # Controls from reduced features must not be averaged with those from all features.
            table.loc[outdated_mask, CLASSICAL_MEASURE] = np.nan
    return table


def _build_settings_table(headers: Sequence[Header]) -> pd.DataFrame:
    """Returns the settings by task id. File names map one to one to digests of content."""
    tasks: dict[str, dict[str, Any]] = {}
    for header in headers:
        for task_id, settings in header.tasks.items():
            tasks.setdefault(task_id, header.shared | settings)
    table = _build_table(list(tasks.values()), tasks)
    for column in [name for name in table if name.endswith(DIGEST_SUFFIX)]:
        digests, setting = table.pop(column).fillna(""), column.removesuffix(DIGEST_SUFFIX)
        if setting not in table:
            continue
        # A setting without a digest, such as device = "none", is identified by its value.
        contents = digests.where(digests != "", table[setting])
        names = table[setting].groupby(contents).first().to_dict()
        name_counts = collections.Counter(names.values())
        labels = {
            content: f"{name} ({content[:6]})"
            if name_counts[name] > 1 and content != name
            else name
            for content, name in names.items()
        }
        table[setting] = contents.map(labels)
    return table[list(dict.fromkeys(name for header in headers for name in header.columns))]


def _contains_lists(column: pd.Series) -> bool:
    index = column.first_valid_index()
    return index is not None and isinstance(column[index], list)


def _count_library_versions(headers: Sequence[Header], rows: Sequence[Row]) -> pd.DataFrame:
    run_versions = {header.run: tuple(header.versions.items()) for header in headers}
    task_counts = collections.Counter(
        tuple(row["versions"].items()) if "versions" in row else run_versions.get(row["run"], ())
        for row in rows
    )
    return pd.DataFrame([dict(versions, tasks=count) for versions, count in task_counts.items()])
