"""The append-only study log: a directory of JSON Lines files, one per run.

Each file has a single writer and is never reopened. Runs therefore cannot corrupt each other, a
crash truncates at most one line, and logs are merged by copying their files into one directory.
"""

import contextlib
import dataclasses
import datetime
import platform
import shutil
import uuid
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import pydantic
import pydantic_core

from gqsim_cirq._utils.config import validate_config
from gqsim_cirq._utils.file_formats import FileFormat
from gqsim_cirq._utils.io import atomic_writer
from gqsim_cirq._utils.json_lines import JsonLinesFile
from gqsim_cirq.studies.identity import migrate_version_1_settings

LOG_FORMAT = FileFormat("gqsim-study-log", 2)
# In a header, the key "data#" has the digest of the content that the setting "data" names.
DIGEST_SUFFIX = "#"
# The value of a row's "revision" key. In a row without the key, written by release 0.3.0,
# `CLASSICAL_MEASURE` was computed from the reduced features.
ROW_REVISION = 2
CLASSICAL_MEASURE = "classical_accuracy"
_LIBRARIES = ("gqsim-cirq", "cirq-core", "cirq-google", "numba", "numpy", "scipy", "scikit-learn")

# (task id, seed)
type RowKey = tuple[str, int]
type Row = dict[str, Any]


class Header(pydantic.BaseModel):
    """The first line of a log file: the study definition of that run.

    Attributes:
        version: The format version of the file. The other fields are migrated to the latest.
        replaces: The runs that were already in the directory. Their rows still count as done, but
            the report no longer covers their grids.
        columns: The names of the settings, in order.
        shared: The settings that are equal in all tasks.
        tasks: The other settings of each task, by task id.
    """

    version: int = LOG_FORMAT.version
    run: str
    name: str
    description: str
    kind: str
    seeds: list[int]
    report: dict[str, Any]
    measures: dict[str, str]
    replaces: list[str]
    versions: dict[str, str]
    columns: list[str]
    shared: dict[str, Any]
    tasks: dict[str, dict[str, Any]]

    @pydantic.model_validator(mode="after")
    def _migrate_version_1(self) -> Self:
        if self.version == 1:
            self.shared = migrate_version_1_settings(self.shared)
            self.tasks = {key: migrate_version_1_settings(self.tasks[key]) for key in self.tasks}
            if self.kind in ("train", "curve", "landscape"):
                self.shared["pipeline"] = "paper"
                self.columns.append("pipeline")
        return self

    def has_same_definition(self, other: Header) -> bool:
        fields = type(self).model_fields.keys() - {"version", "run", "replaces", "versions"}
        return all(getattr(self, field) == getattr(other, field) for field in fields)


@dataclasses.dataclass
class Log:
    """The parsed log of an output directory.

    Attributes:
        rows: One row per (task id, seed): the earliest success that is not outdated, or else any
            success, or else the latest failure. The added key "run" names its file.
        damaged_line_count: The number of unreadable lines. Their tasks count as not done.
        file_sizes: The size of each file before it was read, in bytes.
    """

    headers: list[Header] = dataclasses.field(default_factory=list)
    rows: dict[RowKey, Row] = dataclasses.field(default_factory=dict)
    damaged_line_count: int = 0
    file_sizes: dict[Path, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        log = cls(file_sizes=get_file_sizes(directory))
        for path in log.file_sizes:
            log._read_file(JsonLinesFile(path, LOG_FORMAT))
        return log

    @property
    def current_headers(self) -> list[Header]:
        """The header of the latest run, and that of each log that was merged in since."""
        replaced_runs = {run for header in self.headers for run in header.replaces}
        return [header for header in self.headers if header.run not in replaced_runs]

    def is_done(self, key: RowKey) -> bool:
        return "measures" in self.rows.get(key, ())

    def _read_file(self, file: JsonLinesFile) -> None:
        with file.path.open("rb") as stream:
            header_line = stream.readline()
        try:
            pydantic_core.from_json(header_line)
        except ValueError:
            # The rows are valid without their header. A line without a newline is only truncated.
            self.damaged_line_count += header_line.endswith(b"\n")
        else:
            self.headers.append(validate_config(Header, file.read_header(), file.path))
        run = file.path.stem
        for row in file.read_records():
            if row is None or not _is_valid_row(row):
                self.damaged_line_count += 1
                continue
            key = row["task"], row["seed"]
            if not self.is_done(key) or ("measures" in row and is_outdated(self.rows[key])):
                row["run"] = run
                self.rows[key] = row


def is_outdated(row: Row) -> bool:
    """Returns whether `row` has a classical control that was computed from reduced features."""
    return "revision" not in row and row.get("measures", {}).get(CLASSICAL_MEASURE) is not None


def generate_run_name() -> str:
    """Returns a name that sorts by time and is unique across machines."""
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:8]}"


def get_library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    return versions | {"python": platform.python_version()}


def create_log_file(
    directory: Path, header: Header
) -> contextlib.AbstractContextManager[Callable[[Row], None]]:
    """Creates the file of one run. The returned context yields a function that appends a row."""
    file = JsonLinesFile(directory / "log" / f"{header.run}.jsonl", LOG_FORMAT)
    file.create(dict(header))
    return file.open_for_append()


def merge_logs(source_directories: Iterable[Path], output_directory: Path) -> None:
    """Copies log files into `output_directory`. Of two copies of one run, the larger is kept."""
    for source_directory in source_directories:
        check_log_exists(source_directory)
        for source_path, size in get_file_sizes(source_directory).items():
            output_path = output_directory / "log" / source_path.name
            if not output_path.exists() or output_path.stat().st_size < size:
                with source_path.open("rb") as source, atomic_writer(output_path) as output:
                    shutil.copyfileobj(source, output)


def get_file_sizes(directory: Path) -> dict[Path, int]:
    """Returns the size of each log file in bytes, oldest run first."""
    return {path: path.stat().st_size for path in sorted(directory.glob("log/[!.]*.jsonl"))}


def check_log_exists(directory: Path) -> None:
    if not get_file_sizes(directory):
        raise ValueError(
            f"{directory} has no study log. Pass the directory that was given to `gqsim run --out`."
        )


def _is_valid_row(row: Row) -> bool:
    outcome_key, outcome_type = ("measures", dict) if "measures" in row else ("failure", str)
    return (
        isinstance(row.get("task"), str)
        and isinstance(row.get("seed"), int)
        and isinstance(row.get(outcome_key), outcome_type)
    )
