"""An emulator of the Quantum Engine service that samples from the noisy simulator.

Its metric names, limits and responses follow Google's documentation (docs/google/calibration.md,
concepts.ipynb and devices.md in the Cirq repository). It deliberately shares no limit or metric
name with the client, so that a test detects an error in either.
"""

import collections
import concurrent.futures
import datetime
import functools
import math
import re
import threading
from typing import Any, NamedTuple

import cirq
import cirq_google
import grpc
import numpy as np
from cirq_google.api import v2
from cirq_google.cloud import quantum
from cirq_google.engine import engine_validator, runtime_estimator, util
from cirq_google.engine.calibration_to_noise_properties import GATE_PREFIX_PAIRS

from gqsim_cirq.backends.quantum_engine.processor_spec import (
    ExecutionStatusExtension,
    ProcessorSpec,
)
from gqsim_cirq.devices import TWO_QUBIT_GATES, Device
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.simulator.sampler import BatchSimulator

_MAX_JOB_SHOTS = 1_500_000
_MAX_JOB_SECONDS = 300
_MAX_CIRCUIT_NS = 40_000
# Older finished jobs are evicted, which bounds the memory of a long run.
_MAX_RETAINED_JOBS = 64
_State = quantum.ExecutionStatus.State


class GrpcStatusError(Exception):
    """Aborts a request. The arguments are a `grpc.StatusCode` and a message."""


class _SubmittedJob(NamedTuple):
    future: concurrent.futures.Future
    processor_name: str
    config_key: quantum.DeviceConfigKey


class EngineEmulator:
    """Handles each RPC in `RPC_NAMES` with the method of the same name in snake case.

    Every run refers to the latest snapshot, and every alias to the same configuration.

    Args:
        device: A calibrated Google device.
        noise: The noise of the jobs.
        seed: With equal seeds, equal jobs get equal shots.

    Attributes:
        snapshots: The processor's configurations by snapshot id, oldest first.
        noise: The noise model of the jobs.
    """

    RPC_NAMES = (
        "GetQuantumProcessor",
        "GetQuantumProcessorConfig",
        "CreateQuantumProgram",
        "CreateQuantumJob",
        "GetQuantumJob",
        "GetQuantumResult",
    )

    def __init__(
        self,
        device: Device,
        noise: Noise | cirq.NOISE_MODEL_LIKE = None,
        *,
        seed: int | None = None,
    ) -> None:
        legacy_spec = build_legacy_spec(device)
        # Google documents current metric names for CZ processors only.
        self.snapshots = {"1": build_current_spec(device) if device.gate == "cz" else legacy_spec}
        self._noise_config = noise
        self.set_noise_device(legacy_spec.device)
        self._seed = np.random.SeedSequence(seed).generate_state(4).tolist()
        self._drift_state: float | None = None
        self._programs: dict[str, bytes] = {}
        self._jobs: dict[str, _SubmittedJob] = {}
        self._lock = threading.Lock()
        self._executor = concurrent.futures.ThreadPoolExecutor(1)

    @property
    def latest_snapshot_id(self) -> str:
        return next(reversed(self.snapshots))

    def add_snapshot(self, spec: ProcessorSpec | None = None) -> None:
        """Emulates a recalibration. By default the new snapshot has the metrics of the last."""
        spec = spec or self.snapshots[self.latest_snapshot_id]
        self.snapshots[str(len(self.snapshots) + 1)] = spec

    def set_noise_device(self, device: Device) -> None:
        """Sets the device whose calibration and gate times a `Noise` uses."""
        noise = self._noise_config
        if isinstance(noise, Noise):
            noise = noise.model(device) if noise.is_nonzero else None
        self.noise = cirq.NoiseModel.from_noise_model_like(noise)

    def get_quantum_processor(self, request: Any) -> quantum.QuantumProcessor:
        return quantum.QuantumProcessor(
            name=request.name,
            device_spec=util.pack_any(self.snapshots[self.latest_snapshot_id].specification),
            default_device_config_key={"run": "default", "config_alias": "default"},
        )

    def get_quantum_processor_config(self, request: Any) -> quantum.QuantumProcessorConfig:
        pattern = r"(.+)/(?:configSnapshots/([^/]+)|configAutomationRuns/[^/]+)/configs/([^/]+)"
        if (match := re.fullmatch(pattern, request.name)) is None:
            raise GrpcStatusError(grpc.StatusCode.INVALID_ARGUMENT, f"Invalid name {request.name}.")
        processor_name, snapshot_id, alias = match.groups(self.latest_snapshot_id)
        spec = _get_resource(self.snapshots, snapshot_id)
        return quantum.QuantumProcessorConfig(
            name=f"{processor_name}/configSnapshots/{snapshot_id}/configs/{alias}",
            device_specification=util.pack_any(spec.specification),
            characterization=util.pack_any(spec.metrics),
        )

    def create_quantum_program(self, request: Any) -> quantum.QuantumProgram:
        program = request.quantum_program
        with self._lock:
            _check_name_unused(self._programs, program.name)
            self._programs[program.name] = program.code.value
        return quantum.QuantumProgram(name=program.name)

    def create_quantum_job(self, request: Any) -> quantum.QuantumJob:
        job = request.quantum_job
        processor_selector = job.scheduling_config.processor_selector
        selector = processor_selector.device_config_selector
        config_key = quantum.DeviceConfigKey(
            config_alias=selector.config_alias or "default",
            snapshot_id=selector.snapshot_id or self.latest_snapshot_id,
        )
        with self._lock:
            _check_name_unused(self._jobs, job.name)
            spec = _get_resource(self.snapshots, config_key.snapshot_id)
            code = _get_resource(self._programs, request.parent)
            future = self._executor.submit(self._run_job, job, code, spec)
            self._jobs[job.name] = _SubmittedJob(future, processor_selector.processor, config_key)
            for name in list(self._jobs)[:-_MAX_RETAINED_JOBS]:
                if self._jobs[name].future.done():
                    del self._jobs[name], self._programs[name.partition("/jobs/")[0]]
        return quantum.QuantumJob(name=job.name, execution_status={"state": _State.READY})

    def get_quantum_job(self, request: Any) -> quantum.QuantumJob:
        future, processor_name, config_key = _get_resource(self._jobs, request.name)
        if not future.done():
            return quantum.QuantumJob(name=request.name, execution_status={"state": _State.RUNNING})
        fields: dict[str, Any]
        if (error := future.exception()) is not None:
            fields = {"state": _State.FAILURE, "failure": {"error_message": str(error)}}
        else:
            fields = {"state": _State.SUCCESS, "timing": {"completed_time": future.result()[1]}}
        fields["processor_name"] = processor_name
        # Concatenating serialized messages merges their fields.
        status = quantum.ExecutionStatus.deserialize(
            quantum.ExecutionStatus.serialize(quantum.ExecutionStatus(fields))
            + ExecutionStatusExtension.serialize({"device_config_key": config_key})
        )
        return quantum.QuantumJob(name=request.name, execution_status=status)

    def get_quantum_result(self, request: Any) -> quantum.QuantumResult:
        future = _get_resource(self._jobs, request.parent).future
        return quantum.QuantumResult(parent=request.parent, result=future.result()[0])

    def sample_job(
        self, job_id: str, circuit: cirq.FrozenCircuit, sweep: cirq.Sweep, shots: int
    ) -> list[cirq.Result]:
        """Simulates a job that passed validation."""
        # The random suffix of `job_id` must not affect seeded results.
        rng = np.random.default_rng([*self._seed, *job_id.rpartition("-")[0].encode()])
        simulator = BatchSimulator(self.noise, seed=rng)
        simulator.drift_state = self._drift_state
        results = list(simulator.run_sweep(circuit, sweep, shots))
        self._drift_state = simulator.drift_state
        return results

    def _run_job(
        self, job: quantum.QuantumJob, code: bytes, spec: ProcessorSpec
    ) -> tuple[Any, datetime.datetime]:
        """Returns the packed result and the completion time."""
        circuit = _deserialize_circuit(code)
        run_context = v2.run_context_pb2.RunContext.FromString(job.run_context.value)
        (parameter_sweep,) = run_context.parameter_sweeps
        sweep, shots = v2.sweep_from_proto(parameter_sweep.sweep), parameter_sweep.repetitions
        _validate_job(spec.device, circuit, len(sweep), shots)
        results = self.sample_job(job.name.rpartition("/")[2], circuit, sweep, shots)
        message = v2.results_to_proto([results], v2.find_measurements(circuit))
        return util.pack_any(message), datetime.datetime.now(datetime.UTC)


def _get_resource[T](resources: dict[str, T], name: str) -> T:
    if name not in resources:
        raise GrpcStatusError(grpc.StatusCode.NOT_FOUND, f"{name} does not exist.")
    return resources[name]


def _check_name_unused(resources: dict[str, Any], name: str) -> None:
    if name in resources:
        raise GrpcStatusError(grpc.StatusCode.ALREADY_EXISTS, f"{name} already exists.")


def _validate_job(
    device: Device, circuit: cirq.FrozenCircuit, point_count: int, shots: int
) -> None:
    """Applies the limits that Google documents outside a reservation."""
    device.validate_circuit(circuit)
    if len(circuit) > engine_validator.MAX_MOMENTS or (
        device.get_gate_sequence_ns(circuit) > _MAX_CIRCUIT_NS
    ):
        raise ValueError("Program too long")
    if point_count * shots > _MAX_JOB_SHOTS:
        raise ValueError(f"{point_count * shots:,} total shots exceed {_MAX_JOB_SHOTS:,}")
    sweep = cirq.Points("point", range(point_count))
    seconds = runtime_estimator.estimate_run_sweep_time(circuit, sweep, shots)
    if round(seconds) > _MAX_JOB_SECONDS:
        raise ValueError(f"A run time of {seconds:,.0f} s exceeds {_MAX_JOB_SECONDS} s")


@functools.lru_cache(maxsize=32)
def _deserialize_circuit(code: bytes) -> cirq.FrozenCircuit:
    """Restores the native gate classes, which serialization may change and noise lookup needs."""

    def restore_gate(operation: cirq.Operation) -> cirq.Operation:
        if len(operation.qubits) == 2 and cirq.has_unitary(operation):
            for gate in TWO_QUBIT_GATES.values():
                if np.allclose(cirq.unitary(operation), cirq.unitary(gate), atol=1e-6):
                    return gate.on(*operation.qubits)
        return operation

    circuit = cirq_google.CIRCUIT_SERIALIZER.deserialize(v2.program_pb2.Program.FromString(code))
    return cirq.FrozenCircuit.from_moments(*(map(restore_gate, moment) for moment in circuit))


@functools.lru_cache(maxsize=8)
def build_current_spec(device: Device) -> ProcessorSpec:
    """Reports a CZ device with the four documented metrics, and NaN where it is not calibrated."""
    calibration = device.get_required_calibration()
    gate_errors = {(k.gate_type, *k.qubits): p for k, p in calibration.gate_pauli_errors.items()}
    metrics = collections.defaultdict[str, dict](dict)
    for qubit in sorted(device.graph):
        is_calibrated = qubit in calibration.readout_errors and qubit in calibration.t1_ns
        errors = calibration.readout_errors[qubit] if is_calibrated else [math.nan, math.nan]
        metrics["zero_error"][qubit,] = [float(errors[0])]
        metrics["one_error"][qubit,] = [float(errors[1])]
        error = gate_errors.get((cirq.PhasedXZGate, qubit), math.nan)
        metrics["sq_rb_pauli_error"][qubit,] = [error]
    for coupler in sorted(map(sorted, device.graph.edges)):
        error = gate_errors.get((cirq.CZPowGate, *coupler), math.nan)
        metrics["cz_inferred_gate_error_pauli"][tuple(coupler)] = [error]
    return _build_spec(device, metrics)


@functools.lru_cache(maxsize=8)
def build_legacy_spec(device: Device) -> ProcessorSpec:
    """Reports a device with the legacy metrics: inverts `noise_properties_from_calibration`."""
    calibration = device.get_required_calibration()
    metrics = collections.defaultdict[str, dict](dict)
    gate_ns = calibration.gate_times_ns[cirq.PhasedXZGate]
    for qubit, t1_ns in sorted(calibration.t1_ns.items()):
        incoherent_error = gate_ns * (1 / t1_ns + 1 / calibration.tphi_ns[qubit]) / 3
        metrics["single_qubit_idle_t1_micros"][qubit,] = [t1_ns / 1000]
        metrics["single_qubit_rb_incoherent_error_per_gate"][qubit,] = [incoherent_error]
    for qubit, errors in sorted(calibration.readout_errors.items()):
        metrics["single_qubit_p00_error"][qubit,] = [float(errors[0])]
        metrics["single_qubit_p11_error"][qubit,] = [float(errors[1])]
    gate_type = type(TWO_QUBIT_GATES[device.gate])
    prefix = f"{GATE_PREFIX_PAIRS[gate_type]}_xeb"
    metric_names = {
        cirq.PhasedXZGate: "single_qubit_rb_pauli_error_per_gate",
        gate_type: f"{prefix}_pauli_error_per_cycle",
    }
    for key, error in calibration.gate_pauli_errors.items():
        if key.gate_type in metric_names:
            metrics[metric_names[key.gate_type]][tuple(sorted(key.qubits))] = [error]
    for key, coherent_error in calibration.fsim_errors.items():
        for angle in ("theta", "phi") if key.gate_type is gate_type else ():
            name = f"{prefix}_entangler_{angle}_error_per_cycle"
            metrics[name][tuple(sorted(key.qubits))] = [float(getattr(coherent_error, angle))]
    return _build_spec(device, metrics)


def _build_spec(device: Device, metrics: dict[str, Any]) -> ProcessorSpec:
    assert device.google is not None
    snapshot = cirq_google.Calibration(metrics=metrics).to_proto()
    return ProcessorSpec(device.name, device.google.to_proto(), snapshot)
