"""A sampler that stores every raw result, and replays the results in a rerun."""

import contextlib
import copy
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import cirq

from gqsim_cirq.backends.fingerprint import (
    JobSeeder,
    Wrapper,
    get_job_limits,
    get_sampler_fingerprint,
    get_sampler_target,
)
from gqsim_cirq.backends.jobs import (
    EngineError,
    Job,
    JobFailedError,
    JobLimits,
    JobResult,
    JobSampler,
    ResumableSampler,
)
from gqsim_cirq.backends.recorded_run import RecordedRun
from gqsim_cirq.backends.recording_store import Record, RecordingStore, parse_job_name
from gqsim_cirq.backends.run_directories import RunDirectories
from gqsim_cirq.backends.vendors import run_adapted_sweep

VERSION_1_JOB_LIMITS = JobLimits(max_shots=5_000_000, max_bytes=10_000_000)


class RecordingSampler(Wrapper, cirq.Sampler):
    """Stores the results of `sampler` in `directory`, so that no shot is lost or submitted twice.

    Each instance, with its pickled and forked copies, is one run. It replays what earlier runs
    stored, fetches the jobs that they left in flight, and submits only the rest. A second request
    for the same sweep in one run gets new shots.

    Args:
        sampler: Any `cirq.Sampler`, or None to replay only.
        directory: It belongs to the first source that records in it.
        limits: The limits of a new job. Defaults to those of `sampler`.
        stop_on_divergence: Whether to raise `AmbiguousRerunError` instead of submitting a new
            sweep where the recording continues with another. None raises only if release 0.3.0
            recorded that sweep, because defaults have changed since.

    Attributes:
        source: The fingerprint of `sampler`.
        calibrations: The distinct calibration identifiers of the results so far.

    Raises:
        TypeError: `sampler` is not a `cirq.Sampler` or None.
        ValueError: `directory` has another source or target, or `sampler` is None and `directory`
            is not a recording.
    """

    def __init__(
        self,
        sampler: cirq.Sampler | None,
        directory: str | os.PathLike[str] | RunDirectories,
        *,
        limits: JobLimits | None = None,
        stop_on_divergence: bool | None = None,
    ) -> None:
        if not isinstance(sampler, cirq.Sampler | None):
            raise TypeError(f"sampler must be a cirq.Sampler or None, not {sampler!r}.")
        location: Any = directory
        if not isinstance(directory, RunDirectories):
            location = Path(directory).absolute()
        self.sampler, self.limits = sampler, limits or get_job_limits(sampler)
        self.source = (
            get_sampler_fingerprint(sampler)
            if sampler is not None
            else RecordingStore(location).read_source()
        )
        self.run_state = RecordedRun(
            self.source,
            location,
            target=get_sampler_target(sampler),
            stop_on_divergence=stop_on_divergence,
            is_read_only=sampler is None,
        )
        self.calibrations: list[str] = []
        self._seeder = JobSeeder(sampler)

    def __repr__(self) -> str:
        return f"RecordingSampler({self.sampler!r}, {str(self.directory)!r})"

    @property
    def directory(self) -> Path | None:
        """The recording's directory. A default one is None until the run's first request."""
        return store.directory if (store := self.run_state.store) else None

    @property
    def replayed_shots(self) -> int:
        """How many of the requested shots so far came from the directory."""
        return self.run_state.replayed_shots

    def create_dry_run(self, stub: cirq.Sampler) -> Self:
        """Returns a copy that replays, takes all other results from `stub`, and writes nothing."""
        recorder = copy.copy(self)
        recorder.sampler = None if self.sampler is None else stub
        recorder.run_state, recorder.calibrations = self.run_state.create_dry_run(), []
        recorder._seeder = JobSeeder(None)
        return recorder

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        if qudits := [qubit for qubit in program.all_qubits() if qubit.dimension != 2]:
            raise ValueError(f"A recording stores bits, but program acts on the qudit {qudits[0]}.")
        with self.run_state.track_progress(), contextlib.ExitStack() as stack:
            return _SweepRunner(self, stack).run_sweep(program, params, repetitions)


class _SweepRunner(JobSampler):
    """Runs one call of `RecordingSampler.run_sweep`. `stack` ends when the call does."""

    def __init__(self, recorder: RecordingSampler, stack: contextlib.ExitStack) -> None:
        self._sampler, self._seeder = recorder.sampler, recorder._seeder
        self._resumable = self._sampler if isinstance(self._sampler, ResumableSampler) else None
        super().__init__(self._resumable.in_flight if self._resumable else 1, recorder.limits)
        self.calibrations, self._run, self._stack = recorder.calibrations, recorder.run_state, stack
        self._records: dict[str, Record] = {}

    def plan_jobs(self, unsplit_job: Job) -> list[Job]:
        """Returns the stored jobs as they were split, and new jobs for the remaining shots."""
        digest = unsplit_job.call_id.rpartition("-")[0]
        sweep = dataclasses.replace(unsplit_job, call_id=digest)
        sweep = self._stack.enter_context(self._run.open_sweep(sweep))
        store = self._run.store
        stored_jobs = list(self._read_stored_jobs(store, sweep)) if store else []
        jobs = stored_jobs + list(_plan_remaining_jobs(sweep, stored_jobs, self.limits))
        if store and not self._run.is_read_only and len(jobs) > len(self._records):
            self._stack.enter_context(
                store.write_sweep(sweep, self._run.position, self._run.sweep_inputs)
            )
        return sorted(jobs, key=lambda job: (job.start_index, job.chunk_index))

    async def run_job(self, job: Job) -> JobResult:
        store = self._run.store
        # Another process may have stored the job since this one listed the directory.
        if record := self._records.get(job.name) or (store and store.find_record(job.name)):
            self._run.add_replayed_shots(len(record.points) * job.shots)
            return JobResult(record.points, record.calibration)
        if self._run.is_read_only:
            store = None
        if store and self._resumable:
            job_id, result = await self._run_resumable_job(self._resumable, store, job)
        else:
            job_id, result = "", self._run_sampler_job(job)
        if store:
            store.write_record(job, result, job_id)
        return result

    def _read_stored_jobs(self, store: RecordingStore, sweep: Job) -> Iterator[Job]:
        for name in store.list_job_names(sweep.call_id):
            _, start_index, chunk_index = parse_job_name(name)
            if record := store.find_record(name):
                self._records[name] = record
                point_count, shots = len(record.points), record.shots_asked
            elif (submission := store.read_submission(name)) is None:
                continue
            elif "shots" in submission:
                point_count, shots = submission["point_count"], submission["shots"]
            else:
                size = VERSION_1_JOB_LIMITS.get_points_per_job(sweep.circuit, sweep.shots)
                point_count = size - start_index % size
                shots = VERSION_1_JOB_LIMITS.split_repetitions(sweep.circuit, sweep.shots)[
                    chunk_index
                ]
            angles = sweep.angles[start_index : start_index + point_count]
            yield dataclasses.replace(
                sweep, start_index=start_index, chunk_index=chunk_index, angles=angles, shots=shots
            )

    async def _run_resumable_job(
        self, sampler: ResumableSampler, store: RecordingStore, job: Job
    ) -> tuple[str, JobResult]:
        if (submission := store.read_submission(job.name)) is not None:
            with contextlib.suppress(JobFailedError):
                return submission["job_id"], await sampler.run_job(job, submission["job_id"])
        store.write_job_id(job, job_id := sampler.open_job(job))
        try:
            return job_id, await sampler.run_job(job, job_id)
        except JobFailedError:
            # A rerun then splits these points to its own limits.
            store.delete_job_id(job)
            raise

    def _run_sampler_job(self, job: Job) -> JobResult:
        if self._sampler is None:
            store = self._run.store
            raise ValueError(
                f"{store and store.directory} has no record of this sweep. A replay requires the "
                "model, device, data, weights, shots and seed of the recorded run. gq.Recording "
                "reads the raw results without them."
            )
        with self._seeder.seed_for_job(job.name):
            results = run_adapted_sweep(self._sampler, job.circuit.unfreeze(), job.sweep, job.shots)
        usable_count = sum(result.repetitions > 0 or not job.shots for result in results)
        if not usable_count == len(results) == len(job.angles):
            raise EngineError(
                f"The sampler returned {usable_count} usable results for {len(job.angles)} points, "
                "so they cannot be matched to the points. A rerun submits the job again."
            )
        return JobResult([dict(result.records) for result in results])


def _plan_remaining_jobs(
    sweep: Job, stored_jobs: Sequence[Job], limits: JobLimits
) -> Iterator[Job]:
    """Yields jobs within `limits` for the shots of `sweep` that `stored_jobs` do not cover."""
    shots_by_chunk: list[dict[int, int]] = [{} for _ in sweep.angles]
    for job in stored_jobs:
        for chunks in shots_by_chunk[job.start_index : job.start_index + len(job.angles)]:
            chunks[job.chunk_index] = job.shots
    end = 0
    for chunks, points in itertools.groupby(shots_by_chunk):
        start, end = end, end + len(list(points))
        shots = sweep.shots - sum(chunks.values())
        if shots > 0 or not chunks:
            remainder = dataclasses.replace(sweep, angles=sweep.angles[start:end], shots=shots)
            jobs = remainder.split_by_limits(limits)
            free_indices = [i for i in range(len(jobs) + len(chunks)) if i not in chunks]
            for job in jobs:
                yield dataclasses.replace(
                    job,
                    start_index=start + job.start_index,
                    chunk_index=free_indices[job.chunk_index],
                )
