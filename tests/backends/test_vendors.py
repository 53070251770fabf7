import cirq
import cirq_aqt
import cirq_ionq
import numpy as np
import pytest
from support.ionq_mock import API_KEY, IonqMock
from support.vendor_cases import METHOD_OPTIONS, check_estimates

import gqsim_cirq as gq

AQT, IONQ = gq.Device.load("aqt"), gq.Device.load("ionq")


class RangeCheckingSimulator(cirq_aqt.AQTSamplerLocalSimulator):
    """Also checks each request against the angle ranges in AQT's OpenAPI specification."""

    def _send_json(self, *, json_str, **options):
        for gate in self._parse_legacy_circuit_json(json_str):
            if gate["operation"] == "R":
                assert 0 <= gate["theta"] <= 1
                assert 0 <= gate["phi"] <= 2
            elif gate["operation"] == "RXX":
                assert 0 <= gate["theta"] <= 0.5
        return super()._send_json(json_str=json_str, **options)


@pytest.fixture
def aqt_sampler():
    np.random.seed(0)  # noqa: NPY002 (AQT's simulator takes no seed.)
    return RangeCheckingSimulator(simulate_ideal=True)


@pytest.fixture(scope="module")
def ionq_server():
    with IonqMock() as server:
        yield server


@pytest.fixture
def ionq_sampler(ionq_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    service = cirq_ionq.Service(remote_host=ionq_server.url, api_key=API_KEY, max_retry_seconds=0)
    return service.sampler(target="qpu")


@pytest.mark.parametrize("options", METHOD_OPTIONS, ids=str)
def test_aqt_simulator_gives_logical_values(aqt_sampler, options):
    check_estimates(aqt_sampler, AQT, options)


@pytest.mark.parametrize("options", METHOD_OPTIONS, ids=str)
def test_ionq_client_gives_logical_values(ionq_sampler, options):
    check_estimates(ionq_sampler, IONQ, options)


def test_aqt_recording_stores_only_measured_bits_of_pinned_qubits(aqt_sampler):
    options = {"options": {"m": 2}, "qubits": list(map(cirq.LineQubit, (4, 1, 2)))}
    with gq.Backend(aqt_sampler, device="aqt", record="shots").open() as session:
        check_estimates(session.sampler, AQT, **options)
    assert session.usage.jobs == len(gq.Recording("shots").jobs()) == 2
    assert next(iter(gq.Recording("shots"))).points[0]["m"].shape == (4000, 1, 2)
    check_estimates(gq.RecordingSampler(None, "shots"), AQT, **options)


def test_ionq_usage_equals_submitted_jobs_with_mitigation(ionq_sampler, ionq_server):
    job_count = len(ionq_server.jobs)
    with gq.Backend(ionq_sampler, device="ionq").open() as session:
        model = session.compile(gq.Similarity(gq.QAOAEmbedding(qubits=2, layers=1)))
        arguments = model, model.initial_weights(0), [[0.1, 0.2]], [[0.9, 0.5]]
        result = gq.estimate(*arguments, sampler=session.sampler, shots=2000, mitigation="readout")
    assert result.value == pytest.approx(gq.estimate(*arguments).value, abs=0.04)
    assert session.usage.jobs == session.usage.circuits == len(ionq_server.jobs) - job_count


def test_aqt_sampler_rejects_model_for_other_device(aqt_sampler):
    with pytest.raises(ValueError, match=r"Compile the model for gq.Device.load\('aqt'\)"):
        check_estimates(aqt_sampler, gq.Device.load("line"), {})


@pytest.mark.parametrize("device", [AQT, IONQ], ids=repr)
def test_noise_on_ion_device_matches_closed_form(device):
    qubit, gate = cirq.LineQubit(0), {"aqt": cirq.PhasedXPowGate(phase_exponent=0), "ionq": cirq.X}
    circuit = cirq.Circuit(cirq.S(qubit), gate[device.name](qubit) ** 0.5, cirq.S(qubit))
    noise = gq.Noise(over_rotation={"one_qubit": 0.2}, relaxation={"t1_us": 100})
    state = cirq.final_density_matrix(circuit.with_noise(noise.model(device)))
    duration_us = {"aqt": 10, "ionq": 135}[device.name]
    expected = np.sin(0.3 * np.pi) ** 2 * np.exp(-duration_us / 100)
    assert state[1, 1].real == pytest.approx(expected, abs=1e-6)


def test_recording_rejects_other_ionq_target(ionq_sampler, ionq_server):
    circuit = cirq.Circuit(cirq.X(qubit := cirq.LineQubit(0)), cirq.measure(qubit, key="m"))
    gq.RecordingSampler(ionq_sampler, "shots").run(circuit, repetitions=5)
    job_count = len(ionq_server.jobs)
    service = cirq_ionq.Service(remote_host=ionq_server.url, api_key=API_KEY, default_target="qpu")
    with pytest.raises(ValueError, match="target 'qpu', but the sampler submits to 'simulator'"):
        gq.RecordingSampler(service.sampler(target="simulator"), "shots")
    for sampler in (service.sampler(), None):
        assert gq.RecordingSampler(sampler, "shots").run(circuit, repetitions=5).records["m"].all()
    assert len(ionq_server.jobs) == job_count


def test_backend_does_not_replay_default_directory_of_other_aqt_target():
    def run_circuit(simulate_ideal, rerun):
        sampler = cirq_aqt.AQTSamplerLocalSimulator(simulate_ideal=simulate_ideal)
        with gq.Backend(sampler, rerun=rerun).open() as session:
            session.sampler.run(cirq.Circuit(cirq.measure(cirq.LineQubit(0), key="m")))
        return session.recorder.replayed_shots

    assert [run_circuit(True, "replay") for _ in range(2)] == [0, 1]
    with pytest.raises(ValueError, match="submits to 'noisy local simulator'"):
        run_circuit(False, "replay")
    assert run_circuit(False, "new") == 0
