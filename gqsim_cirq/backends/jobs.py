"""Splits a sweep into named jobs within a service's limits, and concatenates their results."""

import abc
import bisect
import collections
import dataclasses
import datetime
import functools
import uuid
import warnings
from collections.abc import Iterator, Sequence

import cirq
import duet
import numpy as np
from cirq_google.engine import runtime_estimator

from gqsim_cirq._utils.argument_checks import check_integer, check_positive_number
from gqsim_cirq._utils.digest import compute_digest
from gqsim_cirq.circuits.symbols import get_symbol_names
from gqsim_cirq.circuits.template import convert_to_sweep
from gqsim_cirq.simulator.sweeps import build_angle_table, list_resolvers

RESUME_HINT = "A rerun with the same recording resumes the submitted jobs."
TIMEOUT_SECONDS = 3600.0
_INITIAL_POLL_SECONDS = 0.005
_MAX_POLL_SECONDS = 2.0
_BYTES_PER_ANGLE = 4
_JOB_LATENCY_SECONDS = 1.5
# From this point count on, Google's runtime estimate is proportional to the point count.
_MIN_LINEAR_POINT_COUNT = 5

type Bits = dict[str, np.ndarray]
"""One point's `cirq.Result.records`: per key, an array of shape (shots, key repeats, qubits)."""


class EngineError(OSError):
    """The service returned no result. Stored results are intact, and a rerun resumes."""


class JobFailedError(EngineError):
    """A job terminated without results, so it must be resubmitted under a new id."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobLimits:
    """Upper bounds on one job. They determine how a sweep is split, and therefore the job names.

    Attributes:
        max_circuits: Sweep points per job, or None for no limit.
        max_shots: Shots per job, summed over its points.
        max_bytes: Request size. Angles may fill 90% of it, at 4 bytes each.
        max_device_seconds: Limit on `estimate_job_seconds`, or None for no limit.

    Raises:
        TypeError: A limit has the wrong type.
        ValueError: A limit is not positive and finite.
    """

    max_circuits: int | None = None
    max_shots: int = 5_000_000
    max_bytes: int = 10_000_000
    max_device_seconds: float | None = None

    def __post_init__(self) -> None:
        for name in ("max_circuits", "max_shots", "max_bytes"):
            if name != "max_circuits" or self.max_circuits is not None:
                value = check_integer(f"{name}_per_job", getattr(self, name))
                object.__setattr__(self, name, value)
        if self.max_device_seconds is not None:
            check_positive_number("max_device_seconds", self.max_device_seconds)

    def split_repetitions(self, circuit: cirq.FrozenCircuit, shots: int) -> list[int]:
        """Returns the shot counts of the jobs that sample one point `shots` times."""
        chunk_size = _find_max_shots(self, circuit)
        full_count, remainder = divmod(shots, chunk_size)
        return [chunk_size] * full_count + [remainder] * (remainder > 0 or not full_count)

    def get_points_per_job(self, circuit: cirq.FrozenCircuit, shots: int) -> int:
        """Returns how many points of `circuit` fit in one job at `shots` each, at least 1."""
        return _find_max_points(self, circuit, shots)


QUANTUM_ENGINE_LIMITS = JobLimits(max_shots=1_500_000, max_device_seconds=300.0)
"""The limits that Google documents for a job outside a reservation."""


@functools.lru_cache(maxsize=256)
def _find_max_shots(limits: JobLimits, circuit: cirq.FrozenCircuit) -> int:
    if limits.max_device_seconds is None:
        return limits.max_shots
    get_seconds = functools.partial(estimate_job_seconds, circuit, 1)
    candidates = range(1, limits.max_shots + 1)
    if not (shots := bisect.bisect(candidates, limits.max_device_seconds, key=get_seconds)):
        raise ValueError(
            f"One shot of this circuit needs about {get_seconds(1):.3g} s including setup, but "
            f"max_device_seconds={limits.max_device_seconds:g} per job."
        )
    return shots


@functools.lru_cache(maxsize=256)
def _find_max_points(limits: JobLimits, circuit: cirq.FrozenCircuit, shots: int) -> int:
    max_angles = limits.max_bytes * 9 // (10 * _BYTES_PER_ANGLE)
    point_count = min(
        limits.max_shots // max(shots, 1),
        max_angles // max(len(get_symbol_names(circuit)), 1),
        limits.max_circuits or limits.max_shots,
    )
    if limits.max_device_seconds is not None:
        get_seconds = functools.partial(estimate_job_seconds, circuit, shots=shots)
        candidates = range(1, point_count + 1)
        point_count = bisect.bisect(candidates, limits.max_device_seconds, key=get_seconds)
    return max(point_count, 1)


def estimate_job_seconds(circuit: cirq.FrozenCircuit, point_count: int, shots: int) -> float:
    """Returns one job's device time according to cirq_google's estimator (a fit from 2021)."""
    # The estimator enumerates every point, so evaluate it on a few and extrapolate.
    sample_count = min(point_count, _MIN_LINEAR_POINT_COUNT)
    setup_seconds, seconds_per_shot = _fit_runtime(circuit, sample_count)
    sample_seconds = setup_seconds + seconds_per_shot * shots
    return _JOB_LATENCY_SECONDS + sample_seconds * point_count / sample_count


@functools.lru_cache(maxsize=256)
def _fit_runtime(circuit: cirq.FrozenCircuit, point_count: int) -> tuple[float, float]:
    """Returns the setup time and the time per repetition of a sweep, in seconds."""
    sweep = cirq.Points("point", range(point_count))
    setup_seconds, one_shot_seconds = (
        runtime_estimator.estimate_run_sweep_time(circuit, sweep, shots, latency=0.0)
        for shots in (0, 1)
    )
    return setup_seconds, one_shot_seconds - setup_seconds


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Consecutive points of one sweep.

    Attributes:
        call_id: The digest of the whole sweep, and the count of earlier identical calls in the run.
        start_index: The index of the job's first point in the sweep.
        chunk_index: The index of this chunk of a point's shots, if they exceed one job.
        angles: Shape (points, symbols).
        shots: Shots per point.
    """

    call_id: str
    start_index: int
    chunk_index: int
    circuit: cirq.FrozenCircuit
    symbols: Sequence[str]
    angles: np.ndarray
    shots: int

    @property
    def name(self) -> str:
        """An identifier that is equal in every rerun with the same `JobLimits`."""
        return f"{self.call_id}-{self.start_index}-{self.chunk_index}"

    @property
    def sweep(self) -> cirq.Sweep:
        if not self.symbols and len(self.angles) == 1:
            return cirq.UnitSweep
        return convert_to_sweep(self.symbols, self.angles)

    def generate_id(self) -> str:
        """Returns a unique job id. For a reused id, the service returns the earlier results."""
        return f"gq-{self.name}-{uuid.uuid4().hex[:12]}"

    def skip_points(self, point_count: int) -> Job:
        """Returns this job without its first `point_count` points."""
        return dataclasses.replace(
            self, start_index=self.start_index + point_count, angles=self.angles[point_count:]
        )

    def split_by_limits(self, limits: JobLimits) -> list[Job]:
        """Returns the jobs within `limits` that make up this unsplit sweep."""
        point_count = limits.get_points_per_job(self.circuit, self.shots)
        return [
            dataclasses.replace(
                self,
                start_index=start_index,
                chunk_index=chunk_index,
                angles=self.angles[start_index : start_index + point_count],
                shots=shots,
            )
            for start_index in range(0, len(self.angles), point_count)
            for chunk_index, shots in enumerate(limits.split_repetitions(self.circuit, self.shots))
        ]


@dataclasses.dataclass(frozen=True)
class JobResult:
    """The output of a job.

    Attributes:
        points: The bits of the job's leading points, at least one.
        calibration: The service's identifier of the calibration, or "" if it reports none.
        time: The completion time that the service reports.
    """

    points: Sequence[Bits]
    calibration: str = ""
    time: datetime.datetime | None = None


@functools.lru_cache(maxsize=32)
def serialize_circuit(circuit: cirq.FrozenCircuit) -> tuple[str, str, list[str]]:
    """Returns the digest, the Cirq JSON and the symbol names of `circuit`."""
    circuit_json = cirq.to_json(circuit, indent=None)
    return compute_digest(circuit_json.encode()), circuit_json, get_symbol_names(circuit)


def create_unsplit_job(
    program: cirq.AbstractCircuit, resolvers: list[cirq.ParamResolver], repetitions: int
) -> Job:
    """Validates a sweep, and returns it as one job whose `call_id` is the sweep's digest."""
    repetitions = check_integer("repetitions", repetitions, 0)
    circuit = program.freeze()
    if not circuit.has_measurements():
        raise ValueError("program has no measurements to sample.")
    circuit_digest, _, symbols = serialize_circuit(circuit)
    angles = build_angle_table(resolvers, symbols)
    if not np.isfinite(angles).all():
        row, column = np.argwhere(~np.isfinite(angles))[0]
        raise ValueError(f"params has a NaN or infinite {symbols[column]!r} at point {row}.")
    header = f"{circuit_digest} {len(angles)} {repetitions} ".encode()
    sweep_digest = compute_digest(header + angles.astype("<f8").tobytes())
    return Job(sweep_digest, 0, 0, circuit, symbols, angles, repetitions)


class JobSampler(cirq.Sampler):
    """A sampler that runs each sweep as named jobs.

    Args:
        in_flight: The maximum number of concurrent jobs.
        limits: The limits of one job. Defaults to `JobLimits()`.

    Attributes:
        calibrations: The distinct calibration identifiers of the results so far.
    """

    def __init__(self, in_flight: int = 1, limits: JobLimits | None = None) -> None:
        self.in_flight = check_integer("in_flight", in_flight)
        self.limits = limits or JobLimits()
        self.calibrations: list[str] = []
        self._call_counts: collections.Counter[str] = collections.Counter()

    @abc.abstractmethod
    async def run_job(self, job: Job) -> JobResult:
        """Runs `job` to completion."""

    def plan_jobs(self, unsplit_job: Job) -> list[Job]:
        """Returns the jobs of one call of `run_sweep`. It is called before any of them runs."""
        return unsplit_job.split_by_limits(self.limits)

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        resolvers = list_resolvers(params)
        unsplit_job = create_unsplit_job(program, resolvers, repetitions)
        sweep_digest = unsplit_job.call_id
        call_id = f"{sweep_digest}-{self._call_counts[sweep_digest]}"
        jobs = self.plan_jobs(dataclasses.replace(unsplit_job, call_id=call_id))
        job_points = duet.pmap(self._run_all_points, jobs, self.in_flight)
        chunks_by_point: list[list[Bits]] = [[] for _ in resolvers]
        for job, points in zip(jobs, job_points, strict=True):
            for index, bits in enumerate(points, job.start_index):
                chunks_by_point[index].append(bits)
        # Count the call only on success, so that a retry after an error has the same job names.
        self._call_counts[sweep_digest] += 1
        return [
            cirq.ResultDict(params=resolver, records=_concatenate_chunks(chunks))
            for resolver, chunks in zip(resolvers, chunks_by_point, strict=True)
        ]

    async def _run_all_points(self, job: Job) -> list[Bits]:
        """Runs `job`, then follow-up jobs for any points that are missing from its result."""
        points: list[Bits] = []
        while len(points) < len(job.angles):
            result = await self.run_job(job.skip_points(len(points)))
            points += result.points
            self._add_calibration(result.calibration)
        return points

    def _add_calibration(self, calibration: str) -> None:
        if calibration and calibration not in self.calibrations:
            self.calibrations.append(calibration)
            if len(self.calibrations) > 1:
                warnings.warn(
                    f"This run mixes results from the calibrations {', '.join(self.calibrations)}. "
                    "Use gq.Recording to read them separately.",
                    stacklevel=1,
                )


class ResumableSampler(JobSampler):
    """A sampler whose jobs have ids, by which a recording fetches them in a rerun."""

    @abc.abstractmethod
    def open_job(self, job: Job) -> str:
        """Returns a new id for `job`, to store before waiting for its result."""

    @abc.abstractmethod
    async def run_job(self, job: Job, job_id: str | None = None) -> JobResult:
        """Runs the job `job_id` to completion, or a new one if that is None."""

    @abc.abstractmethod
    def validate_circuit(self, circuit: cirq.AbstractCircuit) -> None:
        """Raises ValueError if the processor cannot run `circuit`."""


def create_timeout_error(job_id: str, timeout: float) -> EngineError:
    """Returns the error for a job that is still running after `timeout` seconds."""
    return EngineError(
        f"The job {job_id} did not finish within timeout={timeout:g} s (--timeout). It was not "
        f"cancelled. {RESUME_HINT}"
    )


def generate_poll_intervals() -> Iterator[float]:
    """Yields the seconds to wait before each request for a job's status."""
    seconds = _INITIAL_POLL_SECONDS
    while True:
        yield seconds
        seconds = min(1.5 * seconds, _MAX_POLL_SECONDS)


def _concatenate_chunks(chunks: Sequence[Bits]) -> Bits:
    return {
        key: np.concatenate([chunk[key] for chunk in chunks], dtype=np.int8) for key in chunks[0]
    }
