"""The ways in which cirq-aqt's and cirq-ionq's samplers differ from other Cirq samplers."""

import sys
from collections.abc import Sequence
from typing import Any

import cirq

from gqsim_cirq.backends.jobs import JobLimits

# These samplers submit each sweep point as a job, and do not expose its id. A recording then stores
# each result before the next job starts, so an interruption repeats at most one.
ONE_CIRCUIT_LIMITS = JobLimits(max_circuits=1)
_AQT_MEASUREMENT_KEY = "m"


def is_aqt_sampler(sampler: object) -> bool:
    return _is_instance(sampler, "cirq_aqt", "AQTSampler")


def submits_each_circuit(sampler: object) -> bool:
    return is_aqt_sampler(sampler) or _is_instance(sampler, "cirq_ionq", "Sampler")


def get_vendor_target(sampler: Any) -> str:
    """Returns the processor or simulator that the sampler submits to, or "" for another class.

    Recordings store this text. It is not part of the fingerprint, which release 0.3.0 fixed.
    """
    if _is_instance(sampler, "cirq_ionq", "Sampler"):
        return sampler._target or sampler._service._client.default_target or ""
    if _is_instance(sampler, "cirq_aqt", "AQTSamplerLocalSimulator"):
        return f"{'ideal' if sampler.simulate_ideal else 'noisy'} local simulator"
    return sampler.resource if is_aqt_sampler(sampler) else ""


def run_adapted_sweep(
    sampler: cirq.Sampler, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int
) -> Sequence[cirq.Result]:
    """Calls `sampler.run_sweep`, and returns the measurements that `program` specifies.

    AQT's sampler fails on a measurement gate or a gap in the qubit indices, and returns all qubits.
    """
    if not is_aqt_sampler(sampler):
        return sampler.run_sweep(program, params, repetitions)
    qubits: Any = program.all_qubits()
    measurements: list[Any] = list(filter(cirq.is_measurement, program.all_operations()))
    if not all(isinstance(qubit, cirq.LineQubit) for qubit in qubits):
        raise ValueError(
            f"AQT's sampler requires cirq.LineQubit, but the circuit acts on {min(qubits)!r}. "
            "Compile the model for gq.Device.load('aqt')."
        )
    if not program.are_all_measurements_terminal() or any(
        any(operation.gate.invert_mask) or operation.gate.confusion_map
        for operation in measurements
    ):
        raise ValueError("AQT's sampler supports only plain measurements at the end of a circuit.")
    circuit = cirq.Circuit.from_moments(
        (cirq.Z**0).on_each(cirq.LineQubit.range(max(qubits).x + 1)),
        *([op for op in moment if not cirq.is_measurement(op)] for moment in program),
    )
    columns = {op.gate.key: [qubit.x for qubit in op.qubits] for op in measurements}
    return [
        cirq.ResultDict(
            params=result.params,
            measurements={
                key: result.measurements[_AQT_MEASUREMENT_KEY][:, indices]
                for key, indices in columns.items()
            },
        )
        for result in sampler.run_sweep(circuit, params, repetitions)
    ]


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Checks the class of an optional package without importing it."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))
