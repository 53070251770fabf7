"""Validates the definition of a study and expands it into a grid of tasks."""

import dataclasses
import functools
import itertools
import math
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from gqsim_cirq._utils.argument_checks import check_choice, format_suggestion
from gqsim_cirq._utils.config import ConfigModel, validate_config
from gqsim_cirq.studies.cache import clear_stale_caches
from gqsim_cirq.studies.circuit_task import CircuitTask
from gqsim_cirq.studies.identity import compute_task_id
from gqsim_cirq.studies.kinds import TASK_TYPES
from gqsim_cirq.studies.task import create_choice_validator, flatten_keys, nest_keys

MAX_TASKS = 1_000_000
CASE_COLUMN = "case"
# The valid values of `verdicts` in [report]. `paper.verdicts.report.VERDICTS` implements them.
VERDICT_NAMES = (
    "least-budget",
    "noise-limit",
    "coverage",
    "batch-noise",
    "class-ratio",
    "fresh-batches",
    "measured-qubits",
    "optimizers",
    "smooth-landscape",
    "wide-scores",
)
# Maps a key to the directory that its file names are relative to.
type BaseDirectoryGetter = Callable[[str], Path]


class ReportOptions(ConfigModel):
    """The [report] table. It is not part of any task id, so it can be edited after a run."""

    measures: list[str] = []
    axes: list[str] = []
    statistic: Literal["mean", "median"] = "mean"
    target: float | None = None
    verdicts: list[Annotated[str, create_choice_validator("verdict", VERDICT_NAMES)]] = []


class StudyConfig(ConfigModel):
    """The keys of a study that are not settings of its tasks."""

    name: str = "study"
    description: str = ""
    kind: Annotated[str, create_choice_validator("kind", TASK_TYPES)] = "train"
    seeds: list[Annotated[int, pydantic.Field(ge=0, lt=2**32, strict=True)]] = [0]
    cases: list[dict[str, Any]] = [{}]
    report: ReportOptions = ReportOptions()

    @pydantic.field_validator("seeds", mode="before")
    @classmethod
    def _expand_seed_count(cls, seeds: Any) -> Any:
        if isinstance(seeds, int) and not isinstance(seeds, bool) and 0 < seeds <= MAX_TASKS:
            return list(range(seeds))
        if not (isinstance(seeds, list) and seeds):
            raise ValueError(
                f"must be a count from 1 to {MAX_TASKS:,} or a non-empty list, not {seeds!r}."
            )
        return seeds

    @pydantic.field_validator("seeds")
    @classmethod
    def _deduplicate_seeds(cls, seeds: list[int]) -> list[int]:
        return list(dict.fromkeys(seeds))


@dataclasses.dataclass(frozen=True)
class GridPoint:
    """One combination of settings, which runs once per seed.

    Attributes:
        display_settings: The settings for tables, with file names as the study spells them.
        input_digests: The digests that replace the file names in the task id.
    """

    config: CircuitTask
    display_settings: dict[str, Any]
    input_digests: dict[str, str]


@dataclasses.dataclass(frozen=True)
class Grid:
    """A validated study.

    Attributes:
        points: The grid points by task id, in the order of the definition.
        origin: The name of the study in error messages.
        load_id: Unique for each load of a study, so that workers reread its files.
    """

    config: StudyConfig
    points: dict[str, GridPoint]
    origin: object
    load_id: str

    @classmethod
    def from_definition(
        cls, definition: Mapping[str, Any], get_base_directory: BaseDirectoryGetter, origin: object
    ) -> Self:
        clear_stale_caches(load_id := uuid.uuid4().hex)
        study_keys = definition.keys() & StudyConfig.model_fields.keys()
        config = validate_config(StudyConfig, {key: definition[key] for key in study_keys}, origin)
        task_type = TASK_TYPES[config.kind]
        shared_settings = {key: value for key, value in definition.items() if key not in study_keys}
        for key in shared_settings.keys() - task_type.model_fields.keys():
            valid_keys = [*task_type.model_fields, *StudyConfig.model_fields]
            raise ValueError(f"{origin}: unknown key {key!r}. {format_suggestion(key, valid_keys)}")
        sweeps = [
            _parse_sweep(task_type, flatten_keys(shared_settings) | flatten_keys(case), origin)
            for case in config.cases
        ]
        point_count = sum(math.prod(map(len, sweep.values())) for sweep in sweeps)
        if not 0 < (task_count := len(config.seeds) * point_count) <= MAX_TASKS:
            raise ValueError(
                f"{origin} has {task_count:,} tasks, but must have 1 to {MAX_TASKS:,}."
            )
        points: dict[str, GridPoint] = {}
        for sweep in sweeps:
            for point in _expand_sweep(task_type, sweep, get_base_directory, origin):
                task_id = compute_task_id(config.kind, point.config.settings, point.input_digests)
                points.setdefault(task_id, point)
        grid = cls(config, points, origin, load_id)
        for measure in config.report.measures:
            check_choice("measure in [report]", measure, task_type.measure_labels)
        for axis in config.report.axes:
            valid_axes = dict.fromkeys([*grid.columns, *task_type.model_fields])
            check_choice("axis in [report]", axis, valid_axes)
        return grid

    @functools.cached_property
    def columns(self) -> list[str]:
        """The names of the settings that any point displays."""
        points = self.points.values()
        return list(dict.fromkeys(key for point in points for key in point.display_settings))


def _parse_sweep(
    task_type: type[CircuitTask], settings: Mapping[str, Any], origin: object
) -> dict[str, list[Any]]:
    """Returns the list of values that each key takes."""
    sweep = {}
    for key, value in settings.items():
        takes_list = key in task_type.list_keys
        if isinstance(value, list) and not value and not takes_list:
            raise ValueError(f"{origin}: {key} is an empty list. Give it a value, or remove it.")
        is_swept = isinstance(value, list) and (
            not takes_list or any(isinstance(element, list) for element in value)
        )
        sweep[key] = value if is_swept else [value]
    return sweep


def _expand_sweep(
    task_type: type[CircuitTask],
    sweep: dict[str, list[Any]],
    get_base_directory: BaseDirectoryGetter,
    origin: object,
) -> Iterator[GridPoint]:
    case_setting = {CASE_COLUMN: str(sweep.pop("name")[0])} if "name" in sweep else {}
    display_names = {}
    for key in task_type.file_keys.keys() & sweep.keys():
        for value in sweep[key]:
            if not isinstance(value, str) and key != "embedding":
                raise ValueError(
                    f"{origin}: {key} must be a built-in name or the path of a file, not an object "
                    f"of type {type(value).__name__}. Write it to a file, and pass the path."
                )
        builtin_names, directory = task_type.file_keys[key](), get_base_directory(key)
        values = [_resolve_file_name(value, directory, builtin_names) for value in sweep[key]]
        display_names[key] = dict(zip(map(str, values), map(str, sweep[key]), strict=True))
        sweep[key] = values
    for combination in itertools.product(*sweep.values()):
        settings = nest_keys(dict(zip(sweep, combination, strict=True)))
        config = validate_config(task_type, settings, origin)
        display_settings = case_setting | _join_list_values(config.settings)
        for key, names in display_names.items():
            if key in display_settings:
                display_settings[key] = names.get(display_settings[key], display_settings[key])
        yield GridPoint(config, display_settings, config.compute_input_digests())


def _join_list_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Joins each list value into a string, so that it fits in one table cell."""
    return {
        key: ", ".join(map(str, value)) if isinstance(value, list) else value
        for key, value in settings.items()
    }


def _resolve_file_name(value: Any, directory: Path, builtin_names: Collection[str]) -> Any:
    """Returns the absolute path of a file name or MODULE:FUNCTION, and otherwise `value`."""
    if not isinstance(value, str) or value in builtin_names:
        return value
    # Resolve a missing file too, so that it is not looked up in the working directory.
    path, is_function = directory / value, ":" in value
    return str(path.absolute()) if path.exists() or path.suffix or is_function else value
