"""`DataTask`: the settings for a task's data set, and for its preprocessing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
import pydantic

from gqsim_cirq._utils.argument_checks import format_suggestion
from gqsim_cirq._utils.digest import compute_digest, compute_json_digest
from gqsim_cirq.datasets import tasks
from gqsim_cirq.datasets.dataset import Dataset, find_row_groups, read_dataset
from gqsim_cirq.embeddings.resolver import resolve_embedding
from gqsim_cirq.studies.cache import cache_per_study
from gqsim_cirq.studies.identity import (
    DIGEST_LENGTH,
    GROUPED_SPLIT_MARKER,
    SIZE_DEFAULTS,
    TASKS_WITH_REPEATED_ROWS,
)
from gqsim_cirq.studies.model_task import ModelTask
from gqsim_cirq.studies.pipelines import (
    EstimatorPipeline,
    PaperPipeline,
    Pipeline,
    is_classification,
)
from gqsim_cirq.studies.task import create_choice_validator, create_positive_validator

# The features of these tasks are angles by definition, so they default to the paper's pipeline.
_SYNTHETIC_TASKS = ("images", "moons", "blobs", "graph")
_ESTIMATOR_KEYS = ("embedding", "features", "spread", "reduction", "hybrid", "readout")
_TEST_FRACTION = 0.3
# An estimator does not use a task's own angles, so this only has to admit every task.
_UNUSED_ANGLE_COUNT = 64


class DataTask(ModelTask):
    """A task with a built-in data set or data files.

    Attributes:
        paper_defaults: The additional defaults of pipeline = "paper".
    """

    paper_defaults: ClassVar[Mapping[str, Any]] = SIZE_DEFAULTS
    file_keys: ClassVar = ModelTask.file_keys | {"data": lambda: tasks.TASKS, "right_data": tuple}
    list_keys: ClassVar = ("ignore", "data_options.digits")

    data: str
    data_options: dict[str, int | float | tuple[int, ...]] = {}
    right_data: str | None = None
    label: str | None = None
    ignore: tuple[str, ...] | None = None
    encoding: str | None = None
    pipeline: Annotated[str, create_choice_validator("pipeline", ("estimator", "paper"))]
    spread: (
        Annotated[float | Literal["auto", "none"], create_positive_validator("auto", "none")] | None
    ) = None
    reduction: str | None = None
    hybrid: pydantic.StrictBool | None = None

    @classmethod
    def select_defaults(cls, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        estimator_keys = [key for key in _ESTIMATOR_KEYS if key in settings]
        is_paper_task = settings.get("data") in _SYNTHETIC_TASKS and not estimator_keys
        defaults = {"pipeline": "paper" if is_paper_task else "estimator", **cls.defaults}
        if settings.get("pipeline", defaults["pipeline"]) != "paper":
            return defaults
        if estimator_keys:
            raise ValueError(f'{estimator_keys[0]} requires pipeline = "estimator", not "paper".')
        return {**defaults, **cls.paper_defaults}

    @pydantic.model_validator(mode="after")
    def _check_data_settings(self) -> Self:
        if self.data in tasks.TASKS:
            for key in ("right_data", "encoding"):
                if getattr(self, key):
                    raise ValueError(f"{key} requires a data file, but {self.data!r} is built in.")
            return self
        for path in self._data_paths.values():
            if not Path(path).is_file():
                suggestion = format_suggestion(Path(path).stem, tasks.TASKS)
                raise ValueError(
                    f"{path!r} is neither a file nor a built-in data set. {suggestion}"
                )
        if self.label is None:
            raise ValueError('a data file requires its class column, such as label = "species".')
        if self.data_options:
            raise ValueError(f"data_options requires a built-in data set, not {self.data!r}.")
        return self

    @property
    def differs_from_version_1(self) -> bool:
        if super().differs_from_version_1:
            return True
        if self.data in tasks.TASKS:
            return self.data in TASKS_WITH_REPEATED_ROWS
        return any(map(_has_repeated_rows, self._read_datasets().values()))

    def compute_input_digests(self) -> dict[str, str]:
        digests = super().compute_input_digests()
        if self.data in tasks.TASKS:
            return digests | {"data": _compute_builtin_digest(self.data)}
        datasets = self._read_datasets()
        return digests | {key: _compute_dataset_digest(datasets[key]) for key in datasets}

    def load_data(self, seed: int) -> tasks.Task:
        """Returns the split, with the paper's angles. Its rows depend only on `seed`."""
        angle_count = cast(int, self.qubits) if self.pipeline == "paper" else _UNUSED_ANGLE_COUNT
        if self.data in tasks.TASKS:
            return _make_builtin_task(
                self.data, seed, angle_count, tuple(self.data_options.items())
            )
        return _split_datasets(tuple(self._read_datasets().values()), seed, angle_count)

    def create_pipeline(self, seed: int) -> Pipeline:
        """Preprocesses the data and builds the model, without running a circuit."""
        data = self.load_data(seed)
        if self.pipeline == "estimator":
            return EstimatorPipeline(data, self.get_estimator_parameters(data, seed))
        sizes = self.select_settings("qubits", "layers")
        feature_counts = data.features[:1] if data.tied else data.features
        sides = [resolve_embedding("qaoa", features=count, **sizes) for count in feature_counts]
        return PaperPipeline(data, self.build_similarity(*sides, default_m=data.m), seed)

    def get_estimator_parameters(self, data: tasks.Task, seed: int) -> dict[str, Any]:
        """Returns the keyword arguments of the estimator that the task fits to `data`."""
        if self.reduction is not None and not is_classification(data):
            raise ValueError(f"reduction = {self.reduction!r} requires the classes of one space.")
        keys = ("spread", "reduction", "hybrid", "max_bit_flips", "gamma")
        # The estimator has no backend, so it would choose a width for noiseless simulation.
        width = {} if self.is_noiseless_simulation else {"qubits": SIZE_DEFAULTS["qubits"]}
        return width | self.select_estimator_options(*keys) | {"random_state": seed}

    @property
    def _data_paths(self) -> dict[str, str]:
        paths = {"data": self.data, "right_data": self.right_data}
        return {key: path for key, path in paths.items() if path}

    def _read_datasets(self) -> dict[str, Dataset]:
        return {
            key: _read_dataset(path, str(self.label), self.ignore or (), self.encoding)
            for key, path in self._data_paths.items()
        }


def compute_array_digest(*arrays: np.ndarray) -> str:
    # Principal components differ between machines in the last bits. Adding 0.0 normalizes -0.0.
    values = [(array.round(6) + 0.0).tolist() for array in arrays]
    return compute_json_digest(values, DIGEST_LENGTH)


@cache_per_study
def _read_dataset(path: str, label: str, ignore: tuple[str, ...], encoding: str | None) -> Dataset:
    reader_options: dict = {"encoding": encoding} if encoding else {}
    return read_dataset(path, label, ignore=ignore, **reader_options)


@cache_per_study
def _has_repeated_rows(dataset: Dataset) -> bool:
    return len(np.unique(find_row_groups(dataset.table))) < len(dataset)


@cache_per_study
def _compute_dataset_digest(dataset: Dataset) -> str:
    """Hashes the parsed cells, so the file's dialect, encoding and blank lines have no effect."""
    chunks = []
    for _, column in pd.concat([dataset.table, dataset.labels], axis=1).items():
        if pd.api.types.is_numeric_dtype(column):
            chunks.append(np.nan_to_num(column.to_numpy("<f8", na_value=np.inf)).tobytes())
        else:
            cells = column.astype(object).fillna("").astype(str).tolist()
            chunks.append(compute_json_digest(cells, DIGEST_LENGTH).encode())
    if _has_repeated_rows(dataset):
        chunks.append(GROUPED_SPLIT_MARKER.encode())
    return compute_digest(b"".join(chunks), DIGEST_LENGTH)


@cache_per_study
def _make_builtin_task(name: str, seed: int, qubit_count: int, options: tuple) -> tasks.Task:
    return tasks.make_task(name, seed, qubits=qubit_count, **dict(options))


@cache_per_study
def _compute_builtin_digest(name: str) -> str:
    data = tasks.make_task(name, 0)
    digest = compute_array_digest(data.xa, data.xb)
    if name in TASKS_WITH_REPEATED_ROWS:
        return compute_json_digest([digest, GROUPED_SPLIT_MARKER], DIGEST_LENGTH)
    return digest


@cache_per_study
def _split_datasets(datasets: tuple[Dataset, ...], seed: int, qubit_count: int) -> tasks.Task:
    splits = [dataset.split(_TEST_FRACTION, seed) for dataset in datasets]
    if not all(len(split.test) for split in splits):
        raise ValueError("No row can be held out: the data needs a class with 2 distinct rows.")
    return tasks.Task.from_splits("files", qubit_count, *splits)
