"""A `cirq.Sampler` over a Qiskit `SamplerV2`. It never looks for an account itself."""

import functools
import math
from typing import Any

import cirq
import duet
import numpy as np
import pydantic

from gqsim_cirq._utils.argument_checks import check_positive_number
from gqsim_cirq._utils.digest import compute_json_digest
from gqsim_cirq.backends.jobs import (
    TIMEOUT_SECONDS,
    EngineError,
    Job,
    JobFailedError,
    JobLimits,
    JobResult,
    ResumableSampler,
    create_timeout_error,
    generate_poll_intervals,
)
from gqsim_cirq.backends.qiskit_circuit import REGISTER_NAME, ConvertedCircuit
from gqsim_cirq.devices import Device

# The options of IBM's sampler that do not affect the distribution of a job's bits.
_IGNORED_OPTIONS: Any = {
    "default_shots": True,
    "environment": True,
    "max_execution_time": True,
    "simulator": {"seed_simulator", "warn_absent"},
}


class QiskitSampler(ResumableSampler):
    """Runs each sweep as one parameterized job of a Qiskit sampler, or as several within `limits`.

    `cirq.LineQubit(k)` is the backend's qubit k. In a recording, each job's id is stored when it
    is submitted, and a rerun fetches that job from the backend's service.

    Args:
        sampler: A Qiskit `SamplerV2`, such as `qiskit_ibm_runtime.SamplerV2(backend)`.
        timeout: The maximum wait for one job, in seconds. A job that exceeds it keeps running.
        limits: The limits of one job. Defaults to 5,000,000 shots.

    Attributes:
        backend: The backend that `sampler` states, or None.

    Raises:
        TypeError: `sampler` is not a `SamplerV2`, or `timeout` is not a number.
        ValueError: Qiskit is not installed, or `timeout` is not positive and finite.
    """

    def __init__(
        self, sampler: Any, *, timeout: float = TIMEOUT_SECONDS, limits: JobLimits | None = None
    ) -> None:
        try:
            from qiskit.primitives import BaseSamplerV2
        except ImportError:
            raise ValueError("Qiskit is not installed. Install gqsim-cirq[ibm].") from None
        if not isinstance(sampler, BaseSamplerV2):
            raise TypeError(
                "sampler must be a Qiskit SamplerV2, such as "
                f"qiskit_ibm_runtime.SamplerV2(backend), not {sampler!r}."
            )
        super().__init__(limits=limits)
        self.sampler, self.timeout = sampler, check_positive_number("timeout", timeout)
        # It is a method of IBM's sampler, and a property of Qiskit's.
        backend = getattr(sampler, "backend", None)
        self.backend: Any = backend() if callable(backend) else backend
        self._submitted_jobs: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<QiskitSampler on {self.sampler if self.backend is None else self.backend.name}>"

    @functools.cached_property
    def source(self) -> str:
        """The backend's name, and a digest of any Aer noise model and non-default options.

        Recordings store this text. Without it, a default recording requires rerun="replay".
        """
        if self.backend is None:
            return ""
        settings = _get_changed_options(self.sampler) | _get_aer_noise(self.backend)
        suffix = f" #{compute_json_digest(settings, 8)}" if settings else ""
        return f"Qiskit backend {self.backend.name}{suffix}"

    @functools.cached_property
    def device(self) -> Device | None:
        """The device of `backend`, or None if it has no coupling map."""
        has_couplers = self.backend is not None and self.backend.coupling_map is not None
        return Device.from_qiskit(self.backend) if has_couplers else None

    def validate_circuit(self, circuit: cirq.AbstractCircuit) -> None:
        """Raises ValueError if the backend cannot run `circuit`. It submits nothing."""
        _convert_circuit(self, circuit.freeze())

    def open_job(self, job: Job) -> str:
        """Submits `job`, because the service chooses its id."""
        converted = _convert_circuit(self, job.circuit)
        values = converted.compute_parameter_values(job.angles)
        # IBM's sampler runs a circuit without parameters once per PUB, for any shape of `values`.
        pub_values = [values] if converted.circuit.num_parameters else [None] * len(job.angles)
        remote_job = self.sampler.run([(converted.circuit, v) for v in pub_values], shots=job.shots)
        self._submitted_jobs[remote_job.job_id()] = remote_job
        return remote_job.job_id()

    async def run_job(self, job: Job, job_id: str | None = None) -> JobResult:
        """Returns the result of `job_id`, or submits `job` if that is None."""
        job_id = job_id or self.open_job(job)
        remote_job = self._submitted_jobs.pop(job_id, None) or self._fetch_job(job_id)
        try:
            async with duet.timeout_scope(self.timeout):
                intervals = generate_poll_intervals()
                while not remote_job.in_final_state():
                    await duet.sleep(next(intervals))
        except TimeoutError:
            raise create_timeout_error(job_id, self.timeout) from None
        # Qiskit's own jobs have an enumeration as their status, and raise their error in `result`.
        if (status := remote_job.status()) in ("ERROR", "CANCELLED"):
            reason = (remote_job.error_message() or status.lower()).rstrip(".")
            raise JobFailedError(f"The job {job_id} failed: {reason}. A rerun resubmits it.")
        arrays = (pub.data[REGISTER_NAME].to_bool_array("little") for pub in remote_job.result())
        bits = np.concatenate([np.array(array, ndmin=3) for array in arrays])
        if bits.shape[:-2] != (len(job.angles),) or not bits.size:
            raise EngineError(
                f"The job {job_id} has bits of shape {bits.shape}, but must have shots for "
                f"{len(job.angles)} points."
            )
        measurements = _convert_circuit(self, job.circuit).measurements
        rng = np.random.default_rng()
        return JobResult([measurements.build_records(point.astype(np.int8), rng) for point in bits])

    def _fetch_job(self, job_id: str) -> Any:
        if (service := getattr(self.backend, "service", None)) is None:
            raise JobFailedError(f"The local job {job_id} ended with its process.")
        return service.job(job_id)


def _get_changed_options(sampler: Any) -> dict[str, Any]:
    """Returns the non-default options of IBM's sampler that affect its results."""
    if not isinstance(options := getattr(sampler, "options", None), pydantic.BaseModel):
        return {}
    groups = options.model_dump(
        mode="json", exclude=_IGNORED_OPTIONS, exclude_defaults=True, fallback=repr
    )
    return {name: group for name, group in groups.items() if group}


def _get_aer_noise(backend: Any) -> dict[str, Any]:
    """Returns a digest of each error in an Aer backend's noise model, without its random id."""
    if (noise_model := getattr(getattr(backend, "options", None), "noise_model", None)) is None:
        return {}
    errors = noise_model.to_dict(serializable=True)["errors"]
    return {"noise": sorted(compute_json_digest(repr(error | {"id": None})) for error in errors)}


@functools.lru_cache(maxsize=16)
def _convert_circuit(sampler: QiskitSampler, circuit: cirq.FrozenCircuit) -> ConvertedCircuit:
    import qiskit

    qubits: Any = sorted(circuit.all_qubits())
    if (device := sampler.device) is not None:
        try:
            for operation in circuit.all_operations():
                device.validate_qubits(operation)
        except ValueError as error:
            raise ValueError(
                f"{device.name} cannot run this circuit: {error} Compile the model for "
                "gq.Device.from_qiskit(backend)."
            ) from None
    # A state vector would include unused qubits. Aer drops them, and indexes its noise by qubit.
    keeps_indices = all(isinstance(qubit, cirq.LineQubit) for qubit in qubits) and not isinstance(
        sampler.sampler, qiskit.primitives.StatevectorSampler
    )
    indices = {qubit: qubit.x if keeps_indices else index for index, qubit in enumerate(qubits)}
    converted = ConvertedCircuit(circuit, indices, functools.partial(_compute_duration, sampler))
    if device is not None and "cz" not in sampler.backend.target:
        converted.circuit = qiskit.transpile(
            converted.circuit,
            sampler.backend,
            optimization_level=0,
            initial_layout=list(range(converted.circuit.num_qubits)),
            routing_method="none",
        )
    return converted


def _compute_duration(sampler: QiskitSampler, gate: cirq.Gate | None) -> int:
    """Returns the duration of `gate` in `dt`, on the backend's time grid, or 0 if it has none."""
    if sampler.device is None or not (target := sampler.backend.target).dt or "delay" not in target:
        return 0
    step = math.lcm(target.granularity, target.pulse_alignment, target.acquire_alignment)
    return step * round(sampler.device.get_gate_duration_ns(gate) * 1e-9 / target.dt / step)
