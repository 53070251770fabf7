import math

import cirq
import cirq_google
import numpy as np
import pytest
from cirq_google.engine.engine import EngineContext
from cirq_google.engine.engine_client import EngineClient

import gqsim_cirq as gq
from gqsim_cirq.backends.jobs import EngineError, JobLimits
from gqsim_cirq.backends.quantum_engine import sampler as engine_sampler
from gqsim_cirq.backends.quantum_engine.emulator_sampler import make_loopback_args


@pytest.mark.parametrize(
    ("name", "gate"), [("willow_pink", "cz"), ("rainbow", "sqrt_iswap"), ("rainbow", "sycamore")]
)
def test_emulator_samples_match_cirq_density_matrix(name, gate, features):
    similarity = gq.Similarity(gq.QAOAEmbedding(qubits=2, layers=1, features=2))
    with gq.Backend("rehearsal", device=gq.Device.load(name, gate=gate)).open(seed=1) as session:
        model, weights = session.compile(similarity), similarity.initial_weights(0)
        sweep = model.sweep(weights, features[0], features[1])
        (result,) = session.sampler.run_sweep(model.circuit, sweep, 200_000)
    assert session.device.gate == gate
    noise_model = session.noise.model(session.device)
    noisy_circuit = cirq.resolve_parameters(model.circuit, sweep[0]).with_noise(noise_model)
    gates = cirq.Circuit(op for op in noisy_circuit.all_operations() if not cirq.is_measurement(op))
    order = model.circuit[-1].operations[0].qubits
    state = cirq.DensityMatrixSimulator().simulate(gates, qubit_order=order).final_density_matrix
    frequencies = np.bincount(result.measurements["m"] @ [2, 1], minlength=4) / 200_000
    np.testing.assert_allclose(frequencies, np.diag(state).real, atol=0.005)


def test_emulator_serves_documented_metrics_to_googles_high_level_client(emulator):
    client = EngineClient(make_loopback_args(emulator.port))
    engine = cirq_google.Engine("test", context=EngineContext(client=client))
    config = engine.get_processor("willow_pink").get_config()
    assert (config.snapshot_id, config.config_name) == ("1", "default")
    assert set(config.calibration) == {
        "zero_error",
        "one_error",
        "sq_rb_pauli_error",
        "cz_inferred_gate_error_pauli",
    }


@pytest.mark.skipif(
    not hasattr(cirq_google.EngineJob, "get_config"), reason="Needs cirq-google 1.8."
)
def test_emulator_job_status_has_config_key_that_googles_client_reads(emulator, estimate_pairs):
    estimate_pairs(emulator.make_sampler())
    job_id = emulator.submitted_jobs[0].name.rpartition("/")[2]
    client = EngineClient(make_loopback_args(emulator.port))
    engine = cirq_google.Engine("test", context=EngineContext(client=client))
    assert engine.get_program(job_id).get_job(job_id).get_config().snapshot_id == "1"


def test_emulator_reports_error_rates_of_device_without_t1(emulator, willow):
    calibration = emulator.make_sampler().get_spec().device.calibration
    assert calibration.gate_pauli_errors == willow.calibration.gate_pauli_errors
    assert calibration.readout_errors == willow.calibration.readout_errors
    assert set(calibration.t1_ns.values()) == {math.inf}


@pytest.mark.parametrize(
    ("point_count", "shots", "wait_ns", "message"),
    [
        (1, 1_500_001, 0, "total shots exceed 1,500,000"),
        (20_000, 1, 0, "exceeds 300 s"),
        (1, 1, 41_000, "Program too long"),
    ],
)
def test_emulator_enforces_documented_limits(
    emulator, monkeypatch, point_count, shots, wait_ns, message
):
    monkeypatch.setattr(engine_sampler, "MAX_CIRCUIT_DURATION_NS", math.inf)
    qubit = cirq.GridQubit(4, 4)
    circuit = cirq.Circuit(cirq.wait(qubit, nanos=wait_ns), cirq.measure(qubit))
    sweep = cirq.Points("unused", range(point_count))
    with pytest.raises(EngineError, match=message):
        emulator.make_sampler(limits=JobLimits()).run_sweep(circuit, sweep, shots)


@pytest.mark.parametrize(
    ("name", "expected_source"),
    [
        ("willow_pink", "Rehearsal of willow_pink (cz) with noise of willow_pink #2bf89bf3"),
        ("rainbow", "Rehearsal of rainbow (sqrt_iswap) with noise of rainbow #c9c3bdee"),
    ],
)
def test_emulator_source_matches_release_0_3_0(name, expected_source):
    noise, device = gq.Noise.load("calibrated"), gq.Device.load(name)
    assert gq.make_sampler("rehearsal", noise=noise, device=device).source == expected_source
