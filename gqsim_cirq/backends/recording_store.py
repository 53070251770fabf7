"""The files of a recording, and their public reader. docs/recordings.md describes the format."""

import collections
import contextlib
import dataclasses
import datetime
import functools
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cirq
import filelock
import numpy as np
import pandas as pd
from google.protobuf.message import DecodeError

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq._utils.file_formats import FileFormat
from gqsim_cirq._utils.io import atomic_writer, wrap_write_errors, write_text
from gqsim_cirq.backends.jobs import Bits, Job, JobResult, serialize_circuit
from gqsim_cirq.backends.run_request import RunRequest
from gqsim_cirq.circuits import cirq_json

FILE_FORMAT = FileFormat("gqsim-recording", 2)
_HEADER_NAME = "recording.json"
_RESULT_RECOVERY_HINT = (
    "Restore it, or delete it so that a rerun fetches or samples that job again."
)


@dataclasses.dataclass(frozen=True, repr=False)
class Record:
    """One finished job.

    Attributes:
        name: The job's name, which is also the stem of its file.
        job_id: The service's id of the job, or "" if it has none.
        time: The completion time in ISO 8601, UTC.
        calibration: The service's identifier of the calibration, or "".
        circuit: The digest of the circuit, for `Recording.circuit`.
        symbols: The names of the circuit's symbols.
        qubits: For each measurement key, the qubits in the order of the bits.
        shots_asked: The requested shots per point.
        angles: Shape (points, symbols).
        points: For each point and key, bits of shape (shots, key repeats, qubits).
    """

    name: str
    job_id: str
    time: str
    calibration: str
    circuit: str
    symbols: list[str]
    qubits: dict[str, list[str]]
    shots_asked: int
    angles: np.ndarray
    points: list[Bits]

    def __repr__(self) -> str:
        return f"<Record {self.name}: {len(self.points):,} points, {self.shots:,} shots>"

    @property
    def shots(self) -> int:
        """The received shots, summed over all points."""
        return sum(len(next(iter(bits.values()))) for bits in self.points)


@dataclasses.dataclass(frozen=True)
class StoredSweep:
    """One recorded call of `run_sweep`. The field names are stored.

    Attributes:
        previous: The name of the sweep that the same caller ran before, or None.
        time: When it started, in ISO 8601, UTC.
        circuit: The digest of the circuit.
        shape: The numbers of points and symbols.
        shots: The requested shots per point.
        inputs: The weights, features and expressions that gave the angles, if they are known.
        is_version_1: Whether it began in format version 1.
    """

    previous: str | None
    time: str
    circuit: str
    shape: list[int]
    shots: int
    inputs: RunRequest | None = None
    is_version_1: bool = False


class RecordingStore:
    """Reads and atomically writes the files of a recording."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).absolute()
        self._finished_sweep_names: set[str] = set()
        self._first_angles: dict[str, np.ndarray] = {}
        self._circuits: dict[str, cirq.FrozenCircuit] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordingStore, (self.directory,)

    def read_source(self) -> str:
        """Returns the fingerprint of the sampler that made the recording."""
        if (header := self._read_header()) is None:
            raise ValueError(f"{self.directory} is not a recording: it has no {_HEADER_NAME}.")
        return str(header.get("source"))

    def check_source(self, source: str, target: str) -> None:
        """Raises ValueError if the directory has another source, or another known target."""
        # The header is read last, because another process may be initializing the directory.
        is_used = self.has_files("results/*.npz") or self.has_files("device.json")
        if (header := self._read_header()) is None and is_used:
            raise ValueError(
                f"{self.directory} has results but no {_HEADER_NAME}, so their source is unknown. "
                "Restore that file, or record in another directory."
            )
        if header is None:
            return
        if header.get("source") != source:
            raise ValueError(
                f"{self.directory} has results from another source. Record in another directory.\n"
                f"  Stored source:     {header.get('source')}\n  This run's source: {source}"
            )
        if target and (stored_target := header.get("target", target)) != target:
            raise ValueError(
                f"{self.directory} has results from the target {stored_target!r}, but the sampler "
                f'submits to {target!r}. Record in another directory, or pass rerun="new" (--rerun '
                "new) if this is a default one."
            )

    @contextlib.contextmanager
    def lock_for_writing(self, source: str, target: str) -> Iterator[None]:
        """Locks the directory for `source`, so that a second copy of a run waits, then replays."""
        with contextlib.ExitStack() as stack:
            with self.wrap_write_errors():
                self.directory.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(self.directory / ".lock"))
            self.check_source(source, target)
            if self._read_header() is None:
                self._write_header(source, target)
            yield

    def has_files(self, pattern: str) -> bool:
        return any(self.directory.glob(pattern))

    def read_json(self, relative_path: str) -> Any:
        """Returns the content of a JSON file, or None if it does not exist."""
        path = self.directory / relative_path
        with wrap_read_errors(path):
            return json.loads(path.read_bytes()) if path.exists() else None

    def write_json(self, relative_path: str, content: Any) -> None:
        with self.wrap_write_errors():
            write_text(self.directory / relative_path, json.dumps(content))

    @functools.cached_property
    def sweeps(self) -> dict[str, StoredSweep]:
        """The sweeps that had a job when this was first read, by name, oldest first."""
        sweeps, version_1_sweeps = {}, {}
        for name in self._job_names:
            path = self.directory / "sweeps" / f"{name}.json"
            with wrap_read_errors(path):
                if path.exists():
                    fields = json.loads(path.read_bytes())
                    inputs = fields["inputs"] and RunRequest(**fields["inputs"])
                    sweeps[name] = StoredSweep(**fields | {"inputs": inputs})
                    continue
            if records := self.read_records(name):
                version_1_sweeps[name] = _infer_sweep(records)
        previous = None
        for name in sorted(version_1_sweeps, key=lambda name: version_1_sweeps[name].time):
            sweeps[name] = dataclasses.replace(version_1_sweeps[name], previous=previous)
            previous = name
        return dict(sorted(sweeps.items(), key=lambda item: item[1].time))

    def has_sweep(self, name: str) -> bool:
        """Returns whether a job of the sweep was submitted, by any process."""
        return bool(self.list_job_names(name))

    def list_job_names(self, sweep_name: str) -> list[str]:
        """Returns the names of the sweep's jobs that have a result or a job id."""
        if sweep_name in self._job_names and sweep_name in self._finished_sweep_names:
            return sorted(self._job_names[sweep_name])
        # A scan takes time linear in the recording's size, so only these sweeps get one.
        if sweep_name in self._job_names or self.has_files(f"sweeps/{sweep_name}.json"):
            return sorted(self._scan_job_names(f"{sweep_name}-*")[sweep_name])
        return []

    @contextlib.contextmanager
    def write_sweep(
        self, sweep: Job, previous: str | None, inputs: RunRequest | None
    ) -> Iterator[None]:
        """Stores a sweep before its jobs run, with a copy of its angles until they all succeed."""
        if (header := self._read_header()) and header["version"] < FILE_FORMAT.version:
            self._write_header(header["source"])
        self._finished_sweep_names.discard(sweep.call_id)
        circuit_digest, circuit_json, _ = serialize_circuit(sweep.circuit)
        with self.wrap_write_errors():
            if not (path := self.directory / "circuits" / f"{circuit_digest}.json").exists():
                write_text(path, circuit_json)
            if not (path := self._get_angles_path(sweep.call_id)).exists():
                with atomic_writer(path) as file:
                    np.save(file, sweep.angles)
        if not self.has_files(f"sweeps/{sweep.call_id}.json"):
            shape, time = list(sweep.angles.shape), _format_time(None)
            if stored := self.sweeps.get(sweep.call_id):
                time = stored.time
            is_version_1 = stored is not None and stored.is_version_1
            stored = StoredSweep(
                previous, time, circuit_digest, shape, sweep.shots, inputs, is_version_1
            )
            self.write_json(f"sweeps/{sweep.call_id}.json", dataclasses.asdict(stored))
        yield
        with self.wrap_write_errors():
            self._get_angles_path(sweep.call_id).unlink()

    def read_angles(self, name: str) -> np.ndarray:
        """Returns the angles of one of `sweeps`, with NaN in the rows that are not stored."""
        path = self._get_angles_path(name)
        with contextlib.suppress(FileNotFoundError), wrap_read_errors(path):
            return np.load(path, allow_pickle=False)
        angles = np.full(self.sweeps[name].shape, np.nan)
        for record in self.read_records(name):
            start_index = parse_job_name(record.name)[1]
            angles[start_index : start_index + len(record.angles)] = record.angles
        return angles

    def read_first_angles(self, name: str) -> np.ndarray:
        """Returns the first row of `read_angles`, which is cached."""
        if name not in self._first_angles:
            self._first_angles[name] = self.read_angles(name)[:1].copy()
        return self._first_angles[name]

    def read_circuit(self, digest: str) -> cirq.FrozenCircuit:
        if digest not in self._circuits:
            with wrap_read_errors(path := self.directory / "circuits" / f"{digest}.json"):
                self._circuits[digest] = cirq_json.deserialize_value(
                    json.loads(path.read_bytes())
                ).freeze()
        return self._circuits[digest]

    def read_records(self, sweep_name: str) -> list[Record]:
        return list(filter(None, map(self.find_record, self.list_job_names(sweep_name))))

    def find_record(self, job_name: str) -> Record | None:
        path = self.directory / "results" / f"{job_name}.npz"
        return read_record(path) if path.exists() else None

    def read_submission(self, job_name: str) -> dict[str, Any] | None:
        """Returns the `job_id` of a job, and since version 2 its `point_count` and `shots`."""
        if (submission := self.read_json(f"jobs/{job_name}.json")) is None:
            return None
        with wrap_read_errors(self.directory / "jobs" / f"{job_name}.json"):
            return submission | {"job_id": str(submission["job_id"])}

    def write_job_id(self, job: Job, job_id: str) -> None:
        submission = {"job_id": job_id, "point_count": len(job.angles), "shots": job.shots}
        self.write_json(f"jobs/{job.name}.json", submission)

    def delete_job_id(self, job: Job) -> None:
        with self.wrap_write_errors():
            (self.directory / "jobs" / f"{job.name}.json").unlink(missing_ok=True)

    def write_record(self, job: Job, result: JobResult, job_id: str) -> None:
        points = result.points
        bits = {key: np.concatenate([point[key] for point in points]) for key in points[0]}
        metadata = {
            "job_id": job_id,
            "time": _format_time(result.time),
            "calibration": result.calibration,
            "circuit": serialize_circuit(job.circuit)[0],
            "symbols": job.symbols,
            "qubits": {
                cirq.measurement_key_name(operation): list(map(str, operation.qubits))
                for operation in job.circuit.all_operations()
                if isinstance(operation.gate, cirq.MeasurementGate)
            },
            "shots_asked": job.shots,
            "shapes": {key: array.shape for key, array in bits.items()},
        }
        path = self.directory / "results" / f"{job.name}.npz"
        with self.wrap_write_errors(), atomic_writer(path) as file:
            np.savez(
                file,
                about=np.frombuffer(json.dumps(metadata).encode(), np.uint8),
                angles=job.angles[: len(points)],
                shots=[len(next(iter(point.values()))) for point in points],
                bits=np.concatenate([np.packbits(array) for array in bits.values()]),
            )

    def wrap_write_errors(self) -> contextlib.AbstractContextManager[None]:
        return wrap_write_errors(f"the recording {self.directory}")

    @functools.cached_property
    def _job_names(self) -> dict[str, set[str]]:
        """The job names by sweep, as first read. Also sets `_finished_sweep_names`."""
        unfinished_names = {path.stem for path in self.directory.glob("sweeps/*.npy")}
        job_names = dict(self._scan_job_names("*"))
        self._finished_sweep_names = set(job_names) - unfinished_names
        return job_names

    def _scan_job_names(self, pattern: str) -> dict[str, set[str]]:
        names = collections.defaultdict(set)
        for file_pattern in (f"results/{pattern}.npz", f"jobs/{pattern}.json"):
            for path in self.directory.glob(file_pattern):
                with wrap_read_errors(path, "Its name is not that of a job. Move it elsewhere."):
                    names[parse_job_name(path.stem)[0]].add(path.stem)
        return names

    def _get_angles_path(self, sweep_name: str) -> Path:
        return self.directory / "sweeps" / f"{sweep_name}.npy"

    def _read_header(self) -> dict[str, Any] | None:
        path = self.directory / _HEADER_NAME
        return FILE_FORMAT.parse_header(path.read_bytes(), path) if path.exists() else None

    def _write_header(self, source: str, target: str = "") -> None:
        header = FILE_FORMAT.header | {"source": source}
        self.write_json(_HEADER_NAME, header | {"target": target} if target else header)


class Recording:
    """The raw results in a recording, for analysis without a sampler. Iterates over `Record`s.

    Args:
        directory: The recording's directory.

    Attributes:
        source: The processor and configuration, or the sampler and noise, that made it.

    Raises:
        ValueError: `directory` is not a recording, or its format version is newer.
    """

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory, self._store = Path(directory), RecordingStore(directory)
        self.source = self._store.read_source()

    def __repr__(self) -> str:
        job_count = len(self._list_result_paths())
        return f"<Recording of {self.source}: {job_count:,} jobs in {self.directory}>"

    def __iter__(self) -> Iterator[Record]:
        return map(read_record, self._list_result_paths())

    def circuit(self, digest: str) -> cirq.Circuit:
        """Reads a stored circuit.

        Args:
            digest: The circuit's digest, as in `Record.circuit`.

        Returns:
            The circuit, with the symbols in `Record.symbols`.

        Raises:
            FileNotFoundError: The recording has no circuit with this `digest`.
            ValueError: The file is damaged, or has a gate that is defined outside Cirq.
        """
        return self._store.read_circuit(digest).unfreeze()

    def jobs(self) -> pd.DataFrame:
        """Returns one row per finished job, oldest first."""
        columns = ["time", "job_id", "calibration", "circuit", "points", "shots"]
        rows = [(r.time, r.job_id, r.calibration, r.circuit, len(r.points), r.shots) for r in self]
        return pd.DataFrame(sorted(rows), columns=columns)

    def counts(self, *, calibration: str | None = None, key: str = "m") -> pd.DataFrame:
        """Counts the bitstrings of each circuit and set of angles, over all jobs.

        Args:
            calibration: The calibration whose jobs to count. Required if there are several.
            key: The measurement key.

        Returns:
            The columns `circuit`, `angles`, `shots`, and `counts` (a dictionary by bitstring).

        Raises:
            ValueError: `calibration` is unknown, or is None and the recording has several.
        """
        totals: dict[tuple, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        calibrations: set[str] = set()
        for record in self:
            calibrations.add(record.calibration)
            if calibration in (None, record.calibration) and key in record.points[0]:
                for angles, bits in zip(record.angles.tolist(), record.points, strict=True):
                    totals[record.circuit, tuple(angles)].update(_count_bitstrings(bits[key]))
        if calibration is not None:
            check_choice("calibration", calibration, sorted(calibrations))
        elif len(calibrations) > 1:
            raise ValueError(
                f"{self.directory} spans the calibrations {sorted(calibrations)}, whose shots must "
                "not be pooled. Pass one of them as calibration=."
            )
        rows = [(*point, counts.total(), dict(counts)) for point, counts in totals.items()]
        return pd.DataFrame(rows, columns=["circuit", "angles", "shots", "counts"])

    def _list_result_paths(self) -> list[Path]:
        return sorted(self.directory.glob("results/*.npz"))


def parse_job_name(job_name: str) -> tuple[str, int, int]:
    """Returns the sweep name, start index and chunk index in `Job.name`."""
    sweep_name, start_index, chunk_index = job_name.rsplit("-", 2)
    return sweep_name, int(start_index), int(chunk_index)


def read_record(path: Path) -> Record:
    with wrap_read_errors(path, _RESULT_RECOVERY_HINT):
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            metadata = json.loads(arrays["about"].tobytes())
            angles, shots, packed_bits = arrays["angles"], arrays["shots"], arrays["bits"]
        bits_by_key = {}
        for key, shape in metadata.pop("shapes").items():
            bit_count = int(np.prod(shape))
            key_bytes, packed_bits = np.split(packed_bits, [-(-bit_count // 8)])
            bits = np.unpackbits(key_bytes)[:bit_count].view(np.int8).reshape(shape)
            bits_by_key[key] = np.split(bits, np.cumsum(shots)[:-1])
        points = [
            dict(zip(bits_by_key, bits, strict=True))
            for bits in zip(*bits_by_key.values(), strict=True)
        ]
        return Record(name=path.stem, angles=angles, points=points, **metadata)


@contextlib.contextmanager
def wrap_read_errors(path: Path, recovery_hint: str = "Restore it from a copy.") -> Iterator[None]:
    """Converts an error in parsing `path` to a ValueError that names it."""
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RecursionError,
        zipfile.BadZipFile,
        DecodeError,
    ) as error:
        raise ValueError(f"{path} is damaged ({error!r}). {recovery_hint}") from error


def _infer_sweep(records: list[Record]) -> StoredSweep:
    """Describes a version 1 sweep from its results. An unfinished one appears smaller."""
    shots_by_chunk, point_count = {}, 0
    for record in records:
        _, start_index, chunk_index = parse_job_name(record.name)
        shots_by_chunk[chunk_index] = record.shots_asked
        point_count = max(point_count, start_index + len(record.angles))
    shape, time = [point_count, len(records[0].symbols)], min(record.time for record in records)
    shots = sum(shots_by_chunk.values())
    return StoredSweep(None, time, records[0].circuit, shape, shots, is_version_1=True)


def _format_time(time: datetime.datetime | None) -> str:
    return (time or datetime.datetime.now(datetime.UTC)).isoformat(timespec="microseconds")


def _count_bitstrings(bits: np.ndarray) -> dict[str, int]:
    digits = np.ascontiguousarray(bits.reshape(len(bits), -1) + ord("0"))
    bitstrings, counts = np.unique(digits.view(f"S{digits.shape[1]}"), return_counts=True)
    return dict(zip(bitstrings.astype(str).tolist(), counts.tolist(), strict=True))
