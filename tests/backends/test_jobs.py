import cirq
import numpy as np
import pytest
import sympy
from cirq_google.api import v2
from cirq_google.engine.runtime_estimator import estimate_run_sweep_time

from gqsim_cirq.backends.jobs import QUANTUM_ENGINE_LIMITS, Job, JobLimits, estimate_job_seconds


def make_circuit(qubit_count, symbol_count=1):
    qubits = cirq.LineQubit.range(qubit_count)
    gates = [cirq.X(qubits[0]) ** sympy.Symbol(f"angle_{index}") for index in range(symbol_count)]
    return cirq.FrozenCircuit(gates, cirq.measure(*qubits))


def estimate_with_cirq(circuit, point_count, shots):
    return estimate_run_sweep_time(circuit, cirq.Points("point", range(point_count)), shots)


def split_sweep(limits, circuit, point_count, shots):
    job = Job("call", 0, 0, circuit, ["angle_0"], np.zeros((point_count, 1)), shots)
    return [(part.name, len(part.angles), part.shots) for part in job.split_by_limits(limits)]


def test_default_limits_split_and_name_jobs_as_release_0_3_0():
    assert split_sweep(JobLimits(), make_circuit(4), 6000, 1000) == [
        ("call-0-0", 5000, 1000),
        ("call-5000-0", 1000, 1000),
    ]
    assert split_sweep(JobLimits(), make_circuit(4), 1, 6_000_000) == [
        ("call-0-0", 1, 5_000_000),
        ("call-0-1", 1, 1_000_000),
    ]


def test_max_circuits_bounds_points_per_job():
    jobs = split_sweep(JobLimits(max_circuits=300), make_circuit(2), 400, 100)
    assert jobs == [("call-0-0", 300, 100), ("call-300-0", 100, 100)]


@pytest.mark.parametrize(("qubit_count", "shots"), [(4, 1), (4, 100), (4, 10_000), (80, 1000)])
def test_quantum_engine_limits_give_largest_job_within_shots_and_time(qubit_count, shots):
    circuit = make_circuit(qubit_count)

    def is_within_limits(point_count):
        seconds = estimate_with_cirq(circuit, point_count, shots)
        return point_count * shots <= 1_500_000 and seconds <= 300

    point_count = QUANTUM_ENGINE_LIMITS.get_points_per_job(circuit, shots)
    assert is_within_limits(point_count)
    assert not is_within_limits(point_count + 1)


def test_split_repetitions_respects_time_limit():
    circuit = make_circuit(4)
    shot_counts = JobLimits(max_device_seconds=10).split_repetitions(circuit, 500_000)
    assert sum(shot_counts) == 500_000
    assert 9.999 < estimate_with_cirq(circuit, 1, max(shot_counts)) <= 10
    with pytest.raises(ValueError, match="max_device_seconds=1 "):
        JobLimits(max_device_seconds=1).split_repetitions(circuit, 1)


@pytest.mark.parametrize("point_count", [1, 3, 700])
def test_estimate_job_seconds_matches_cirq(point_count):
    circuit = make_circuit(6)
    expected = estimate_with_cirq(circuit, point_count, 250)
    assert estimate_job_seconds(circuit, point_count, 250) == pytest.approx(expected)


def test_max_bytes_bounds_serialized_sweep():
    circuit = make_circuit(1, symbol_count=200)
    point_count = JobLimits(max_bytes=1_000_000).get_points_per_job(circuit, 1)
    symbols = sorted(cirq.parameter_names(circuit))
    job = Job("call", 0, 0, circuit, symbols, np.ones((point_count, 200)), 1)
    assert 800_000 < v2.run_context_to_proto(job.sweep, job.shots).ByteSize() < 1_000_000


@pytest.mark.parametrize(
    ("name", "value", "error_type"),
    [
        ("max_circuits", 0, ValueError),
        ("max_shots", 2.5, TypeError),
        ("max_shots", None, TypeError),
        ("max_device_seconds", float("nan"), ValueError),
        ("max_device_seconds", "5", TypeError),
    ],
)
def test_job_limits_rejects_invalid_value(name, value, error_type):
    with pytest.raises(error_type, match=name):
        JobLimits(**{name: value})
