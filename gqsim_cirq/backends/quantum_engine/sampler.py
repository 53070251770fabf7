"""A sampler for Google's Quantum Engine.

It creates each job under a known id and polls it. It avoids the client's streaming API, which
retries without limit and cancels a job when the caller stops waiting.
"""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any

import cirq
import cirq_google
import duet
import numpy as np
from cirq_google.api import v2
from cirq_google.cloud import quantum
from cirq_google.engine import engine_validator, processor_config, util
from google.api_core.exceptions import AlreadyExists, NotFound

from gqsim_cirq.backends.jobs import (
    QUANTUM_ENGINE_LIMITS,
    TIMEOUT_SECONDS,
    Job,
    JobFailedError,
    JobLimits,
    JobResult,
    ResumableSampler,
    create_timeout_error,
    generate_poll_intervals,
)
from gqsim_cirq.backends.quantum_engine.connection import Connection
from gqsim_cirq.backends.quantum_engine.processor_spec import (
    ConfigKey,
    ExecutionStatusExtension,
    ProcessorSpec,
)
from gqsim_cirq.devices import Device

MAX_CIRCUIT_DURATION_NS = 40_000
_RETRY_TIMEOUT_SECONDS = 120.0
_State = quantum.ExecutionStatus.State
_TERMINAL_STATES = _State.SUCCESS, _State.FAILURE, _State.CANCELLED


class EngineSampler(ResumableSampler):
    """Runs sweeps on one snapshot of a processor. `Backend` wraps it in a `RecordingSampler`.

    Args:
        processor: The processor's id.
        project: A Google Cloud project. Defaults to the project of the user's credentials.
        config: A device configuration: NAME, NAME@RUN or NAME@snapshot:ID. Defaults to the
            processor's default configuration.
        timeout: The maximum wait for one job, in seconds. A job that exceeds it keeps running.
        in_flight: The maximum number of submitted, unfinished jobs.
        limits: The limits of one job.
        service_args: Arguments for `EngineClient` that replace the default credentials and
            endpoint.

    Raises:
        ValueError: `processor` or `config` is malformed.
    """

    def __init__(
        self,
        processor: str,
        *,
        project: str | None = None,
        config: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
        in_flight: int = 4,
        limits: JobLimits = QUANTUM_ENGINE_LIMITS,
        service_args: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(in_flight, limits)
        self._requested_key = ConfigKey.from_string(config) if config else ConfigKey()
        if not re.fullmatch(r"[\w.-]+", processor):
            raise ValueError(f"processor must be an id without a path, not {processor!r}.")
        self.processor, self.config, self.timeout = processor, config, timeout
        # Recordings store this text.
        self.source = f"Quantum Engine processor {processor}, configuration {config or 'default'}"
        self._connection = Connection(project, min(timeout, _RETRY_TIMEOUT_SECONDS), service_args)
        self._spec: ProcessorSpec | None = None

    def __repr__(self) -> str:
        return f"<{self.source}>"

    def get_spec(self) -> ProcessorSpec:
        """Returns the snapshot that all jobs run on. The first call fetches the latest one."""
        self._spec = self._spec or duet.run(self._fetch_spec)
        return self._spec

    def pin_spec(self, spec: ProcessorSpec) -> None:
        """Runs all jobs on the snapshot of `spec`, if it names one. This sends no request."""
        if spec.config_key:
            self._spec = spec

    def validate_circuit(self, circuit: cirq.AbstractCircuit) -> None:
        """Raises ValueError if `circuit` is not native, or exceeds the size or duration limit."""
        _build_program(circuit.freeze(), self.get_spec().device)

    def open_job(self, job: Job) -> str:
        """Returns an id without submitting the job."""
        return job.generate_id()

    async def run_job(self, job: Job, job_id: str | None = None) -> JobResult:
        """Returns the result of `job_id`. Submits `job` under that id if the service lacks it."""
        job_id = job_id or job.generate_id()
        try:
            async with duet.timeout_scope(self.timeout):
                status = await self._wait_until_finished(job, job_id)
        except TimeoutError:
            raise create_timeout_error(job_id, self.timeout) from None
        if status.state != _State.SUCCESS:
            reason = status.failure.error_message.rstrip(".") or status.state.name.lower()
            raise JobFailedError(f"The job {job_id} failed: {reason}. A rerun resubmits it.")
        result = await self._connection.call_ignoring_error(
            NotFound, self._connection.client.get_job_results_async, job_id, job_id
        )
        if result is None or not (points := _extract_leading_points(result, job)):
            raise JobFailedError(f"The job {job_id} has no usable shots. A rerun resubmits it.")
        extension = ExecutionStatusExtension.deserialize(quantum.ExecutionStatus.serialize(status))
        calibration = str(ConfigKey.from_proto(extension.device_config_key))
        completion_time: Any = status.timing.completed_time
        return JobResult([dict(point.records) for point in points], calibration, completion_time)

    async def _wait_until_finished(self, job: Job, job_id: str) -> quantum.ExecutionStatus:
        connection, intervals = self._connection, generate_poll_intervals()
        get_job_args = connection.client.get_job_async, job_id, job_id, False
        remote_job = await connection.call_ignoring_error(NotFound, *get_job_args)
        if remote_job is None:
            await self._submit_job(job, job_id)
        while remote_job is None or remote_job.execution_status.state not in _TERMINAL_STATES:
            await duet.sleep(next(intervals))
            remote_job = await connection.call_with_retry(*get_job_args)
        return remote_job.execution_status

    async def _submit_job(self, job: Job, job_id: str) -> None:
        spec = self.get_spec()
        program = _build_program(job.circuit, spec.device)
        key = ConfigKey.from_string(spec.config_key)
        # A resumed recording may have been split for larger limits. Follow-up jobs run the rest.
        point_count = self.limits.get_points_per_job(job.circuit, job.shots)
        sweep = dataclasses.replace(job, angles=job.angles[:point_count]).sweep
        run_context = util.pack_any(v2.run_context_to_proto(sweep, job.shots))
        # ALREADY_EXISTS means that an earlier attempt succeeded and its response was lost.
        create = functools.partial(self._connection.call_ignoring_error, AlreadyExists)
        client = self._connection.client
        await create(client.create_program_async, job_id, program)
        await create(
            client.create_job_async,
            job_id,
            job_id,
            self.processor,
            run_context,
            device_config_name=key.alias,
            run_name=key.run,
            snapshot_id=key.snapshot_id,
        )

    async def _resolve_config_key(self) -> ConfigKey:
        """Fills the fields that `config` omits from the processor's default key."""
        key = self._requested_key
        if key.run or key.snapshot_id:
            return key
        get_processor = self._connection.client.get_processor_async
        processor = await self._connection.call_with_retry(get_processor, self.processor)
        default_key = ConfigKey.from_proto(processor.default_device_config_key)
        return ConfigKey(
            alias=key.alias or default_key.alias or "default",
            run="" if default_key.snapshot_id else default_key.run or "default",
            snapshot_id=default_key.snapshot_id,
        )

    async def _fetch_spec(self) -> ProcessorSpec:
        key = await self._resolve_config_key()
        revision = (
            processor_config.Run(key.run) if key.run else processor_config.Snapshot(key.snapshot_id)
        )
        get_config = self._connection.client.get_quantum_processor_config_async
        config = await self._connection.call_with_retry(
            get_config, self.processor, key.alias, revision
        )
        if config is None:
            raise ValueError(
                f"{self.processor} has no configuration {str(key)!r}. Pass an existing one as "
                "config (--config)."
            )
        # The resource name in the response identifies the snapshot that a run resolved to.
        if match := re.search(r"/configSnapshots/([^/]+)/", config.name):
            key = ConfigKey(key.alias, snapshot_id=match[1])
        specification, metrics = config.device_specification.value, config.characterization.value
        return ProcessorSpec.from_bytes(self.processor, specification, metrics, str(key))


@functools.lru_cache(maxsize=16)
def _build_program(circuit: cirq.FrozenCircuit, device: Device) -> Any:
    """Validates and serializes `circuit`. Google's client does not validate it."""
    try:
        device.validate_circuit(circuit)
        engine_validator.validate_for_engine([circuit], [None], 1)
        engine_validator.validate_program([circuit], [None], 1, cirq_google.CIRCUIT_SERIALIZER)
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"{device.name} cannot run this circuit: {str(error).rstrip('.')}. Compile the "
            "model for the processor's device."
        ) from None
    # The limit is approximate, and some device specifications state 4 ms for a measurement.
    if (duration_ns := device.get_gate_sequence_ns(circuit)) > MAX_CIRCUIT_DURATION_NS:
        raise ValueError(
            f"The circuit lasts {duration_ns:,.0f} ns on {device.name}, but Quantum Engine "
            f"allows about {MAX_CIRCUIT_DURATION_NS:,} ns. Use fewer layers or qubits, or a "
            "mitigation that does not fold gates."
        )
    return util.pack_any(cirq_google.CIRCUIT_SERIALIZER.serialize(circuit))


def _extract_leading_points(result: quantum.QuantumResult, job: Job) -> Sequence[cirq.Result]:
    """Returns the results of the points of `job` before the first missing or empty one."""
    message = v2.result_pb2.Result.FromString(result.result.value)
    sweeps = v2.results_from_proto(message, v2.find_measurements(job.circuit))
    points = [point for sweep in sweeps for point in sweep]
    if len(points) == len(job.angles) and all(p.repetitions or not job.shots for p in points):
        return points
    # With points missing, match by angle instead of by index. Angles are sent as float32.
    for index, (point, angles) in enumerate(zip(points, job.angles, strict=False)):
        returned_angles = [point.params.param_dict.get(name, np.nan) for name in job.symbols]
        if not point.repetitions or (np.array(returned_angles, "f4") != angles.astype("f4")).any():
            return points[:index]
    return points[: len(job.angles)]
