"""The default recording directories of one sampler, and the choice among them for a request."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

import filelock

from gqsim_cirq.backends.recording_store import RecordingStore, wrap_read_errors
from gqsim_cirq.backends.run_request import RunRequest

Rerun = Literal["replay", "new"]
RUN_FILE_NAME = "run.json"


class AmbiguousRerunError(ValueError):
    """Stored shots may belong to this run, so it stopped before submitting a job."""


@dataclasses.dataclass
class RunInfo:
    """The content of run.json. The field names are stored.

    Attributes:
        requests: The first request of each process in the run.
        status: "running" until the run ends without an error, then "finished". "diverged" if a
            rerun requested a sweep other than the stored one.
        is_new: Whether the run was started with `rerun="new"`.
        is_shared: Whether release 0.3.0 may have recorded several requests here.
    """

    requests: list[RunRequest] = dataclasses.field(default_factory=list)
    status: Literal["running", "finished", "diverged"] = "running"
    is_new: bool = False
    is_shared: bool = False

    @classmethod
    def read(cls, store: RecordingStore) -> RunInfo | None:
        if (fields := store.read_json(RUN_FILE_NAME)) is None:
            return None
        with wrap_read_errors(store.directory / RUN_FILE_NAME):
            return cls(**fields | {"requests": [RunRequest(**r) for r in fields["requests"]]})

    def write(self, store: RecordingStore) -> None:
        store.write_json(RUN_FILE_NAME, dataclasses.asdict(self))

    def has_request(self, request: RunRequest) -> bool:
        return any(map(request.matches, self.requests))


class Selection(NamedTuple):
    """An existing directory for a request, and why the run must stop instead, if it must."""

    directory: Path
    conflict: str | None = None


@dataclasses.dataclass(frozen=True)
class RunDirectories:
    """The directories `base`, `base-2`, `base-3`, ..., each with one run.

    Attributes:
        base: The absolute path of the first directory.
        seed: The simulator's seed, which is part of each request.
        rerun: As in `Backend`.
        identifies_target: Whether the sampler's fingerprint distinguishes its targets.
        version_1_directory: Where release 0.3.0 recorded this request, if not in `base`.
    """

    base: Path
    seed: Any = None
    rerun: Rerun | None = None
    identifies_target: bool = True
    version_1_directory: Path | None = None

    def select(self, request: RunRequest) -> Selection | None:
        """Returns the directory of the latest run of `request`, or None to start a new run."""
        for store in self._list_stores():
            info = RunInfo.read(store)
            if info is None and store.directory == self.version_1_directory:
                info = RunInfo([request])
            if info is not None and info.has_request(request) and _has_jobs(store):
                return self._select_store(store, info)
        return None

    def find_shared_store(self) -> RecordingStore | None:
        """Returns `base` if release 0.3.0 recorded there, which did not store its requests."""
        if self.rerun == "new" or self.version_1_directory is not None:
            return None
        info = RunInfo.read(store := RecordingStore(self.base))
        return store if (info is None or info.is_shared) and _has_jobs(store) else None

    def select_shared(self, store: RecordingStore) -> Selection | None:
        """Returns the selection for a request whose first sweep is in `find_shared_store()`."""
        return self._select_store(store, RunInfo())

    def find_resumable_store(self) -> RecordingStore | None:
        """Returns the latest run if it may be resumed, for use before the request is known."""
        if (store := next(filter(_has_jobs, self._list_stores()), None)) is None:
            return None
        selection = self._select_store(store, RunInfo.read(store) or RunInfo())
        return None if selection is None or selection.conflict else store

    def create_directory(self) -> Path:
        """Creates the next directory."""
        last_number = max(self._list_numbered_directories(), default=0)
        for number in itertools.count(last_number + 1):
            directory = Path(f"{self.base}-{number}") if number > 1 else self.base
            with RecordingStore(directory).wrap_write_errors():
                directory.parent.mkdir(parents=True, exist_ok=True)
                try:
                    directory.mkdir()
                    break
                except FileExistsError:  # Another process created it first.
                    continue
        return directory

    def _select_store(self, store: RecordingStore, info: RunInfo) -> Selection | None:
        directory = store.directory
        if self.rerun == "replay":
            return Selection(directory)
        is_interrupted = info.status != "finished" and not _is_in_progress(store)
        if self.rerun == "new":
            # The same command resumes an interrupted run, also if it has rerun="new".
            is_resumable = is_interrupted and info.is_new and info.status == "running"
            return Selection(directory) if is_resumable and self.identifies_target else None
        if not self.identifies_target and store.has_files("results/*.npz"):
            return Selection(
                directory,
                f"{directory} has shots for the same request from this sampler class, but the "
                "sampler does not identify its target, so they may be from another processor. Set "
                "sampler.source to a string that names the target before starting a new run.",
            )
        if is_interrupted:
            return Selection(directory)
        status = "finished" if info.status == "finished" else "is in progress"
        return Selection(directory, f"A run of the same request {status} in {directory}.")

    def _list_stores(self) -> list[RecordingStore]:
        """Returns the runs, latest first."""
        directories = self._list_numbered_directories()
        paths = [directories[number] for number in sorted(directories, reverse=True)]
        return [RecordingStore(path) for path in (*paths, self.version_1_directory) if path]

    def _list_numbered_directories(self) -> dict[int, Path]:
        pattern = re.compile(rf"{re.escape(self.base.name)}(?:-(\d+))?")
        paths = self.base.parent.glob("*/")
        return {int(match[1] or 1): p for p in paths if (match := pattern.fullmatch(p.name))}


def create_progress_lock(store: RecordingStore) -> filelock.BaseFileLock:
    """Returns the lock that a run in progress holds. The OS releases it if the process dies."""
    return filelock.FileLock(store.directory / ".run.lock", blocking=False, thread_local=False)


def _is_in_progress(store: RecordingStore) -> bool:
    if not store.has_files(".run.lock"):
        return False
    try:
        with create_progress_lock(store):
            return False
    except filelock.Timeout:
        return True


def _has_jobs(store: RecordingStore) -> bool:
    return store.has_files("results/*.npz") or store.has_files("jobs/*.json")
