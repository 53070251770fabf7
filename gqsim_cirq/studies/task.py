"""The base class of the task types, the context that a task runs in, and validators of settings."""

import dataclasses
import math
import os
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic

from gqsim_cirq._utils.argument_checks import check_choice, check_integer
from gqsim_cirq._utils.config import MAX_CONFIG_DEPTH, ConfigModel, convert_type_errors
from gqsim_cirq.backends.backend import Backend
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.estimate import MAX_SHOTS
from gqsim_cirq.studies import identity
from gqsim_cirq.studies.identity import Purpose

type Measures = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class TaskContext:
    """The state of one execution of a task that is not among its settings.

    Attributes:
        seed: The replicate's seed. Use it directly for what the whole grid shares, such as the data
            split and the initial weights, so that comparisons are paired.
        thread_count: The maximum number of simulator threads.
        backend_options: The run's sampler options, such as the project, the timeout and a vendor's
            sampler.
        recording_root: The parent of the tasks' recording directories.
        training_id: If set, it replaces `task_id` in the seeds and the recording of the training.
    """

    task_id: str
    seed: int
    thread_count: int = 1
    backend_options: Backend = dataclasses.field(default_factory=Backend)
    recording_root: Path = Path("recordings")
    training_id: str | None = None

    def derive_seed(self, purpose: Purpose) -> int:
        """Returns a seed that is independent of the worker and of the order of execution."""
        return identity.derive_seed(self._get_id(purpose), self.seed, purpose)

    def get_recording_directory(self, purpose: Purpose) -> Path:
        name = identity.format_recording_name(self._get_id(purpose), self.seed, purpose)
        return self.recording_root / name

    def _get_id(self, purpose: Purpose) -> str:
        is_training = purpose in (Purpose.TRAINING, Purpose.BATCHES)
        return self.training_id if is_training and self.training_id else self.task_id


class TaskConfig(ConfigModel):
    """The settings of one task. Each field is a key of the study, which a list value sweeps.

    Attributes:
        defaults: The default values of the fields that do not default to None, from `identity`.
        default_measures: The measures to report unless [report] lists others.
        default_verdicts: The verdicts to report unless [report] lists others.
        measure_labels: The plot label of every scalar that `run` can return.
        file_keys: The keys that may name a file, each with a function that lists built-in names.
        list_keys: The keys whose value is a list. Only a list of lists sweeps them.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    default_measures: ClassVar[tuple[str, ...]]
    default_verdicts: ClassVar[tuple[str, ...]] = ("least-budget", "noise-limit")
    measure_labels: ClassVar[Mapping[str, str]]
    file_keys: ClassVar[Mapping[str, Callable[[], Collection[str]]]] = {}
    list_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # Tasks that differ only in an unlisted field would have the same id.
        if unlisted := cls.model_fields.keys() - identity.ID_KEYS - identity.READER_KEYS:
            raise TypeError(f"The fields {sorted(unlisted)} must be listed in identity.ID_KEYS.")

    @property
    def settings(self) -> dict[str, Any]:
        """The fields that are not None, with flattened keys."""
        return flatten_keys(self.model_dump(mode="json", exclude_none=True))

    @property
    def differs_from_version_1(self) -> bool:
        """Whether the same study had another task in place of this one in release 0.3.0."""
        return identity.differs_from_version_1(self.settings)

    @property
    def sharing_key(self) -> Hashable | None:
        """Tasks with equal keys and seeds share a cached result, so one worker runs them all."""
        return None

    def run(self, context: TaskContext) -> Measures:
        """Executes the task. Scalars become columns of results.csv; lists are only in the log."""
        raise NotImplementedError

    def estimate_usage(self, context: TaskContext) -> Usage:
        """Returns an upper bound on the usage of `run`, without submitting anything."""
        raise NotImplementedError

    def check_feasibility(self) -> None:
        """Raises ValueError or MemoryError if `run` cannot succeed."""

    def compute_input_digests(self) -> dict[str, str]:
        """Returns a digest of the content that each file name or built-in name refers to."""
        return {}


def create_choice_validator(name: str, choices: Collection[str]) -> pydantic.BeforeValidator:
    """Returns a validator for a member of `choices`, which suggests the nearest one otherwise."""

    def validate_choice(value: Any) -> Any:
        with convert_type_errors():
            check_choice(name, value, choices)
        return value

    return pydantic.BeforeValidator(validate_choice)


def create_positive_validator(*keywords: str) -> pydantic.BeforeValidator:
    """Returns a validator for a positive real number, or one of `keywords`."""

    def validate_positive(value: Any) -> Any:
        if value in keywords or (type(value) in (int, float) and 0 < value < math.inf):
            return value
        raise ValueError(f"must be a positive number or one of {list(keywords)}, not {value!r}.")

    return pydantic.BeforeValidator(validate_positive)


def create_count_validator(*keywords: str) -> pydantic.BeforeValidator:
    """Returns a validator for a positive integer, such as 1e6, or one of `keywords`."""

    def validate_count(value: Any, info: pydantic.ValidationInfo) -> Any:
        if isinstance(value, str) and keywords:
            if value in keywords:
                return value
            raise ValueError(f"must be an integer or one of {list(keywords)}, not {value!r}.")
        with convert_type_errors():
            return check_integer(str(info.field_name), value, 1, 10 * MAX_SHOTS)

    return pydantic.BeforeValidator(validate_count)


Count = Annotated[int, create_count_validator()]
NonnegativeCount = Annotated[int, pydantic.Field(ge=0, strict=True)]
Shots = Annotated[int | Literal["exact"], create_count_validator("exact")]
Scale = Annotated[float, pydantic.Field(ge=0, strict=True)]
Positive = Annotated[float, pydantic.Field(gt=0, strict=True)]


def flatten_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Converts {"options": {"batch": 8}} to {"options.batch": 8}."""
    flat_table: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat_table |= {f"{key}.{child_key}": child for child_key, child in value.items()}
        else:
            flat_table[key] = value
    return flat_table


def nest_keys(flat_table: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten_keys`."""
    table: dict[str, Any] = {}
    for key, value in flat_table.items():
        parent_key, separator, child_key = key.partition(".")
        if separator and isinstance(table.setdefault(parent_key, {}), dict):
            table[parent_key][child_key] = value
        else:
            table[key] = value
    return table


def convert_to_builtin_types(value: Any, depth: int = 0) -> Any:
    """Converts NumPy values, tuples, ranges and paths to the types that TOML and JSON have."""
    if depth > MAX_CONFIG_DEPTH:
        raise ValueError(f"A value nests lists or tables deeper than {MAX_CONFIG_DEPTH} levels.")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: convert_to_builtin_types(child, depth + 1) for key, child in value.items()}
    if isinstance(value, list | tuple | range):
        return [convert_to_builtin_types(child, depth + 1) for child in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
