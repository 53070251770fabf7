"""`Study`: a grid of tasks, defined in TOML or in Python, that can be run and resumed."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, Self

import cirq
import filelock
import joblib
from tqdm.auto import tqdm

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq._utils.config import find_config, read_config
from gqsim_cirq.backends.backend import Backend
from gqsim_cirq.backends.usage import Usage, check_shot_limit
from gqsim_cirq.datasets.output import write_csv
from gqsim_cirq.studies import log as study_log
from gqsim_cirq.studies import workers as study_workers
from gqsim_cirq.studies.cache import clear_stale_caches
from gqsim_cirq.studies.grid import BaseDirectoryGetter, Grid
from gqsim_cirq.studies.identity import VENDOR_PREFIX
from gqsim_cirq.studies.kinds import TASK_TYPES
from gqsim_cirq.studies.log import Header, Log, Row, RowKey
from gqsim_cirq.studies.report.formatting import format_task_count
from gqsim_cirq.studies.results import Results
from gqsim_cirq.studies.resuming import TaskResolver
from gqsim_cirq.studies.task import convert_to_builtin_types, flatten_keys, nest_keys
from gqsim_cirq.studies.workers import WorkItem

MAX_WORKERS = 1024


class Study:
    """A grid of tasks. `Study(data="wine", budget=[1e4, 1e5], seeds=5)` defines ten trainings.

    Args:
        **definition: The keys of a study's TOML file. A list value sweeps its key. `sampler` may
            also be a vendor's `cirq.Sampler`, or a function that returns one.

    Raises:
        ValueError: A key is unknown, a value is invalid, or a file cannot be read.
    """

    def __init__(self, **definition: Any) -> None:
        self._build_grid(definition, lambda key: Path(), "Study")

    @classmethod
    def load(cls, study: str | os.PathLike[str], /, **changes: Any) -> Self:
        """Loads a built-in study or a TOML file.

        Args:
            study: The name of a built-in study, or a path.
            **changes: Keys to override, in every case too. The value None removes a key.

        Raises:
            ValueError: `study` does not exist, or the definition is invalid.
        """
        path = find_config("experiments", study)
        definition = flatten_keys({"name": path.stem} | read_config(path))
        overrides = flatten_keys(changes)
        if isinstance(cases := definition.get("cases"), list):
            overridden_keys = overrides.keys() - {"name"}
            definition["cases"] = [
                {
                    key: value
                    for key, value in flatten_keys(case).items()
                    if key not in overridden_keys
                }
                if isinstance(case, dict)
                else case
                for case in cases
            ]
        instance = cls.__new__(cls)
        instance._build_grid(
            definition | overrides, lambda key: Path() if key in overrides else path.parent, study
        )
        return instance

    def __len__(self) -> int:
        return len(self.grid.points) * len(self.grid.config.seeds)

    def __repr__(self) -> str:
        config = self.grid.config
        shape = f"{len(self.grid.points):,} settings x {len(config.seeds):,} seeds"
        return f"<Study {config.name!r}: {config.kind}, {shape}>"

    def usage(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        shard: tuple[int, int] = (1, 1),
        access: Backend | None = None,
    ) -> Usage:
        """Computes an upper bound on the usage of `run`. Nothing is submitted or written.

        Args:
            out: An output directory, whose finished tasks are excluded.
            shard: As in `run`.
            access: As in `run`.

        Returns:
            The usage of the pending tasks, including shots that a recording would replay.

        Raises:
            ValueError: As in `run`, except that `max_shots` is not checked.
            MemoryError: As in `run`.
        """
        directory = None if out is None else Path(out)
        return StudyRunner(self.grid, directory, shard, access, self._vendor).estimate_usage()

    def run(
        self,
        out: str | os.PathLike[str],
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        shard: tuple[int, int] = (1, 1),
        access: Backend | None = None,
        progress: bool = True,
    ) -> Results:
        """Runs the tasks that have no result in `out`, and writes results.csv there.

        Args:
            out: The output directory. It is created if it does not exist.
            workers: The number of cores to use; all by default. With 1, tasks run in this process.
            scheduler: The address of a Dask scheduler to run the tasks on.
            shard: (i, n) runs only shard i of n, counted from 1.
            access: The options that are not settings of the tasks: `max_shots`, `rerun`, `record`,
                the job limits, and a processor's `project`, `config` and `timeout`.
            progress: Whether to print the task count, and a progress bar on a terminal.

        Returns:
            The results of all tasks of the study, including those of earlier runs.

        Raises:
            ValueError: A task is invalid, the pending tasks may exceed `max_shots`, or `out` has
                results that may be from another vendor target, or from release 0.3.0 for settings
                whose meaning has changed. Nothing has been submitted.
            MemoryError: The exact simulation that a remote task needs does not fit in memory.
                Nothing has been submitted.
            OSError: A task on a remote sampler failed, or `out` cannot be written.
        """
        if workers is not None and scheduler is not None:
            raise ValueError(f"Pass workers={workers} or scheduler={scheduler!r}, but not both.")
        core_count = joblib.cpu_count() if workers is None else workers
        core_count = check_integer("workers", core_count, 1, MAX_WORKERS)
        runner = StudyRunner(self.grid, Path(out), shard, access, self._vendor)
        return runner.execute_tasks(core_count, scheduler, progress=progress)

    def _build_grid(
        self, settings: dict[str, Any], get_base_directory: BaseDirectoryGetter, origin: object
    ) -> None:
        flat_settings = flatten_keys(convert_to_builtin_types(settings))
        definition = nest_keys({k: v for k, v in flat_settings.items() if v is not None})
        if VENDOR_PREFIX in str([definition.get(k) for k in ("sampler", "test_sampler", "cases")]):
            raise ValueError(
                f"{origin}: sampler must not start with {VENDOR_PREFIX!r}. Pass a vendor's sampler "
                "as an object, or with --sampler MODULE:FUNCTION."
            )
        self._vendor = None
        if callable(sampler := definition.get("sampler")) or isinstance(sampler, cirq.Sampler):
            self._vendor = sampler
            name = getattr(sampler, "__name__", type(sampler).__name__)
            definition["sampler"] = VENDOR_PREFIX + name
        self.grid = Grid.from_definition(definition, get_base_directory, origin)


class StudyRunner:
    """Finds and validates the tasks of `grid` in `shard` that have no result in the directory."""

    _log: Log
    _resolver: TaskResolver
    _shard_keys: list[RowKey]
    _pending_keys: list[RowKey]
    _outdated_keys: list[RowKey]

    def __init__(
        self,
        grid: Grid,
        output_directory: Path | None,
        shard: tuple[int, int],
        backend_options: Backend | None,
        vendor: Any,
    ) -> None:
        options = backend_options or Backend()
        if options.rerun == "new":
            raise ValueError(
                'A study always resumes, so rerun="new" is invalid. For new shots, use another '
                "output directory or other seeds."
            )
        self._grid, self._directory = grid, output_directory or Path()
        self._shard_count = check_integer("the shard count", shard[1])
        self._shard_index = check_integer("the shard index", shard[0], 1, self._shard_count)
        self._has_explicit_record = options.record is not None
        self._recording_root = Path(options.record or self._directory / "recordings")
        self._options = dataclasses.replace(options, sampler=vendor or "batch", record=None)
        clear_stale_caches(grid.load_id)
        self._find_pending_tasks(
            Log.from_directory(output_directory) if output_directory else Log()
        )
        for task_id in dict.fromkeys(task_id for task_id, _ in self._pending_keys):
            try:
                self._resolver.points[task_id].config.check_feasibility()
            except ValueError as error:
                raise ValueError(f"{grid.origin}: {error}") from error

    def estimate_usage(self) -> Usage:
        items = self._create_items(self._pending_keys)
        return sum((item.config.estimate_usage(item.context) for item in items), Usage())

    def execute_tasks(self, core_count: int, scheduler: str | None, *, progress: bool) -> Results:
        if self._options.dry_run:
            raise ValueError("access has dry_run=True. For a dry run of a study, call its `usage`.")
        if self._options.max_shots is not None:
            # Each task stays within its own bound, so this one check covers all workers.
            check_shot_limit(self._options.max_shots, self.estimate_usage().shots)
        with self._lock_output_directory():
            if self._log.file_sizes != study_log.get_file_sizes(self._directory):
                self._find_pending_tasks(Log.from_directory(self._directory))
            rows, execution_mode = self._schedule_tasks(core_count, scheduler)
            if progress:
                print(self._describe_run(execution_mode), file=sys.stderr)
            header, current_headers = self._build_header(), self._log.current_headers
            is_logged = len(current_headers) == 1 and header.has_same_definition(current_headers[0])
            if self._pending_keys or self._outdated_keys or not is_logged:
                self._write_log(header, rows, progress)
                self._log = Log.from_directory(self._directory)
            results = Results.from_log(self._log)
            write_csv(results.table, self._directory / "results.csv")
        return results

    def _find_pending_tasks(self, log: Log) -> None:
        config = self._grid.config
        if other_kinds := {header.kind for header in log.headers} - {config.kind}:
            raise ValueError(
                f"{self._directory} has a study of kind {other_kinds.pop()!r}, but this study has "
                f"kind {config.kind!r}. Use another output directory."
            )
        self._log = log
        self._resolver = TaskResolver(self._grid, log, self._options, self._recording_root)
        all_keys = [(task_id, seed) for task_id in self._resolver.points for seed in config.seeds]
        self._shard_keys = all_keys[self._shard_index - 1 :: self._shard_count]
        self._resolver.check_target(self._shard_keys, has_explicit_record=self._has_explicit_record)
        self._pending_keys = [key for key in self._shard_keys if not log.is_done(key)]
        self._resolver.check_changed_models(self._pending_keys)
        self._outdated_keys = [
            key for key in self._shard_keys if study_log.is_outdated(log.rows.get(key, {}))
        ]

    def _create_items(self, keys: list[RowKey], thread_count: int = 1) -> list[WorkItem]:
        items = []
        for key in keys:
            point = self._resolver.points[key[0]]
            context = self._resolver.create_context(key, thread_count)
            items.append(WorkItem(point.config, context, point.input_digests, self._grid.load_id))
        return items

    def _schedule_tasks(self, core_count: int, scheduler: str | None) -> tuple[Generator[Row], str]:
        """Returns a lazy generator of the pending tasks' rows, and a description of the workers."""
        worker_count = max(1, min(core_count, len(self._pending_keys)))
        items = self._create_items(
            self._pending_keys, 1 if scheduler else core_count // worker_count
        )
        task_ids = {task_id for task_id, _ in self._pending_keys}
        if any(self._resolver.points[task_id].config.is_remote for task_id in task_ids):
            if scheduler:
                raise ValueError(
                    f"scheduler={scheduler!r} cannot be used with hardware or the emulator, whose "
                    "tasks run sequentially."
                )
            return study_workers.run_in_process(items), "sequentially"
        if scheduler and items:
            return study_workers.run_on_dask(items, scheduler), f"on {scheduler}"
        if worker_count == 1:
            return study_workers.run_in_process(items), "on 1 worker"
        return study_workers.run_on_local_workers(items, worker_count), f"on {worker_count} workers"

    def _describe_run(self, execution_mode: str) -> str:
        name = self._grid.config.name
        if self._shard_count > 1:
            name += f", shard {self._shard_index} of {self._shard_count}"
        pending_count, total = len(self._pending_keys), format_task_count(len(self._shard_keys))
        if not pending_count:
            return f"{name}: {total}, all done already"
        if done_count := len(self._shard_keys) - pending_count:
            running = f"running {pending_count:,} {execution_mode}"
            return f"{name}: {total}, {done_count:,} done already; {running}"
        return f"{name}: running {total} {execution_mode}"

    def _write_log(self, header: Header, rows: Generator[Row], progress: bool) -> None:
        progress_bar = tqdm(
            total=len(self._pending_keys), unit="task", leave=False, disable=not progress or None
        )
        log_file = study_log.create_log_file(self._directory, header)
        with log_file as append_row, contextlib.closing(rows), progress_bar:
            for key in self._outdated_keys:
                append_row(self._update_classical_control(key))
            for row in rows:
                append_row(row)
                progress_bar.update()
                # The cause of this failure would probably waste the shots of the next task too.
                if "failure" in row and self._resolver.points[row["task"]].config.is_remote:
                    raise OSError(
                        f"Stopped, because a task on a remote sampler failed. {row['failure']}\n"
                        "Rerun the same command to resume. Recorded shots are not submitted again."
                    )

    def _update_classical_control(self, key: RowKey) -> Row:
        """Returns an outdated row with its classical control recomputed, which takes no shots."""
        task_id, seed = key
        config: Any = self._resolver.points[task_id].config
        row: Row = self._log.rows[key] | {"revision": study_log.ROW_REVISION}
        accuracy = config.select_holdout(
            config.create_pipeline(seed), seed
        ).compute_classical_accuracy()
        row["measures"] = row["measures"] | {study_log.CLASSICAL_MEASURE: accuracy}
        run = row.pop("run")
        versions = next((header.versions for header in self._log.headers if header.run == run), {})
        return {"versions": versions} | row

    def _build_header(self) -> Header:
        config, resolver = self._grid.config, self._resolver
        task_type = TASK_TYPES[config.kind]
        tasks = {
            task_id: point.display_settings
            | {
                key + study_log.DIGEST_SUFFIX: value
                for key, value in resolver.digests[task_id].items()
            }
            for task_id, point in resolver.points.items()
        }
        shared_items = set.intersection(*(set(settings.items()) for settings in tasks.values()))
        shared = dict(sorted(shared_items))
        report_defaults = {
            "measures": list(task_type.default_measures),
            "verdicts": list(task_type.default_verdicts),
        }
        report_overrides = config.report.model_dump(exclude_unset=True)
        return Header(
            run=study_log.generate_run_name(),
            name=config.name,
            description=config.description,
            kind=config.kind,
            seeds=config.seeds,
            report=config.report.model_dump() | report_defaults | report_overrides,
            measures=dict(task_type.measure_labels),
            replaces=[header.run for header in self._log.headers],
            versions=study_log.get_library_versions(),
            columns=self._grid.columns,
            shared=shared,
            tasks={
                task_id: {key: value for key, value in settings.items() if key not in shared}
                for task_id, settings in tasks.items()
            },
        )

    @contextlib.contextmanager
    def _lock_output_directory(self) -> Iterator[None]:
        """Prevents two runs of one shard from executing, and paying for, the same tasks.

        The operating system releases the lock when its process exits, so it cannot become stale.
        """
        self._directory.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(
            self._directory / f".lock-{self._shard_index}-of-{self._shard_count}"
        )
        try:
            acquired_lock = lock.acquire(blocking=False)
        except filelock.Timeout:
            print(f"Waiting for another run to release {lock.lock_file}.", file=sys.stderr)
            acquired_lock = lock.acquire()
        with acquired_lock:
            yield
