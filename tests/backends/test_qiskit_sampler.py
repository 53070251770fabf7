import types

import cirq
import numpy as np
import pytest
import sympy
from qiskit.primitives import BaseSamplerV2, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2, FakeTorino
from qiskit_ibm_runtime.utils import validate_isa_circuits
from support.vendor_cases import METHOD_OPTIONS, check_estimates

import gqsim_cirq as gq
from gqsim_cirq.backends.jobs import EngineError

SEED_OPTIONS = {"simulator": {"seed_simulator": 1}}


@pytest.fixture(autouse=True)
def no_ibm_account(monkeypatch):
    monkeypatch.setattr(QiskitRuntimeService, "__init__", None)


@pytest.fixture(scope="module")
def heron():
    return FakeTorino()


@pytest.fixture(scope="module")
def noiseless_sampler(heron):
    backend = AerSimulator.from_backend(heron, noise_model=None)
    return gq.QiskitSampler(SamplerV2(backend, SEED_OPTIONS))


class RemoteSampler(BaseSamplerV2):
    """Has the documented interface of IBM's sampler, service and jobs, and runs without noise."""

    def __init__(self, heron):
        self.jobs, self.status = {}, "DONE"
        service = types.SimpleNamespace(job=self.jobs.__getitem__)
        fields = {name: getattr(heron, name) for name in ("name", "target", "coupling_map")}
        self.backend = lambda: types.SimpleNamespace(service=service, **fields)

    def run(self, pubs, *, shots=None):
        validate_isa_circuits([circuit for circuit, _ in pubs], self.backend().target)
        job = SamplerV2(AerSimulator(), SEED_OPTIONS).run(pubs, shots=shots)
        job.result()
        job.state = self.status
        job.status, job.error_message = lambda: job.state, lambda: "Injected"
        self.jobs[job.job_id()] = job
        return job


def estimate_on_backend(remote, **settings):
    with gq.Backend(gq.QiskitSampler(remote), **settings).open() as session:
        model = session.compile(gq.Similarity(gq.QAOAEmbedding(qubits=2, layers=1)))
        features = np.linspace(0, 1, 10).reshape(5, 2)
        arguments = model, model.initial_weights(0), features, features[::-1]
        gq.estimate(*arguments, sampler=session.sampler, shots=100)
    return session


@pytest.mark.parametrize("options", METHOD_OPTIONS, ids=str)
def test_qiskit_sampler_gives_logical_values_on_noiseless_heron(noiseless_sampler, heron, options):
    check_estimates(noiseless_sampler, gq.Device.from_qiskit(heron), options)


@pytest.mark.filterwarnings("ignore:.*has no QubitProperties")
@pytest.mark.parametrize("gate", ["cx", "ecr"])
def test_qiskit_sampler_translates_to_directed_gate(gate):
    backend = GenericBackendV2(
        3, ["rz", "sx", "x", gate], coupling_map=[[0, 1], [2, 1]], noise_info=False, seed=0
    )
    sampler = gq.QiskitSampler(SamplerV2(backend, SEED_OPTIONS))
    check_estimates(sampler, gq.Device.from_qiskit(backend), {"m": 2})


def test_qiskit_sampler_matches_cirq_for_other_gates_and_keys():
    a, b, c = cirq.LineQubit.range(40, 43)
    gates = [cirq.H(a), cirq.X(b), cirq.CSWAP(a, b, c), cirq.XX(a, c) ** sympy.Symbol("t")]
    gates += [cirq.T(a), cirq.ry(0.4)(a), cirq.ISWAP(a, b) ** 0.3]
    measurements = [cirq.measure(c, a, key="ca"), cirq.measure(b, key="b", invert_mask=(True,))]
    sampler = gq.QiskitSampler(StatevectorSampler(seed=1))
    result = sampler.run(cirq.Circuit(gates, measurements), {"t": 0.3}, 20_000)
    outcomes = np.hstack([result.measurements["ca"], 1 - result.measurements["b"]]) @ [4, 2, 1]
    state = cirq.final_state_vector(gates, param_resolver={"t": 0.3}, qubit_order=[c, a, b])
    np.testing.assert_allclose(
        np.bincount(outcomes, minlength=8) / 20_000, abs(state) ** 2, atol=0.012
    )
    constant = sampler.run(cirq.Circuit(cirq.X(a), cirq.measure(a, b, key="m")), repetitions=2)
    assert constant.measurements["m"].tolist() == [[1, 0]] * 2


def test_calibrated_noise_matches_aer():
    backend = FakeManilaV2()
    device = gq.Device.from_qiskit(backend)
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 2), method="swap"), device)
    arguments = model, model.initial_weights(0), [[0.3, 1.1]], [[0.4, 1.0]]
    simulator = gq.BatchSimulator(gq.Noise(calibration={"readout": 0}).model(device))
    error = backend.target["measure"][model.circuit[-1].operations[0].qubits[0].x,].error
    # Aer's readout error is symmetric.
    expected = (1 - 2 * error) * gq.estimate(*arguments, sampler=simulator).value
    sampler = gq.QiskitSampler(SamplerV2(backend, SEED_OPTIONS))
    measured = gq.estimate(*arguments, sampler=sampler, shots=50_000).value
    assert measured == pytest.approx(expected, abs=0.03)
    assert gq.estimate(*arguments).value - measured > 0.15


def test_backend_applies_dry_run_max_shots_and_job_limits(heron):
    remote = RemoteSampler(heron)
    dry_usage = estimate_on_backend(remote, dry_run=True, max_circuits_per_job=2).usage
    with pytest.raises(ValueError, match="max_shots"):
        estimate_on_backend(remote, max_shots=499)
    assert not remote.jobs
    assert estimate_on_backend(remote, max_circuits_per_job=2).usage == dry_usage
    assert dry_usage.jobs == len(remote.jobs) == 3


def test_backend_rerun_fetches_job_that_timed_out(heron):
    remote = RemoteSampler(heron)
    remote.status = "QUEUED"
    with pytest.raises(EngineError, match=r"timeout=0\.02"):
        estimate_on_backend(remote, timeout=0.02)
    (job,) = remote.jobs.values()
    job.state = "DONE"
    session = estimate_on_backend(remote)
    assert list(remote.jobs) == gq.Recording(session.recorder.directory).jobs()["job_id"].tolist()
    assert len(remote.jobs) == 1


def test_backend_rerun_resubmits_failed_job(heron):
    remote = RemoteSampler(heron)
    remote.status = "ERROR"
    with pytest.raises(EngineError, match="failed: Injected"):
        estimate_on_backend(remote)
    remote.status = "DONE"
    estimate_on_backend(remote)
    assert len(remote.jobs) == 2


def test_qiskit_sampler_rejects_other_sampler_and_other_device(noiseless_sampler, heron):
    with pytest.raises(TypeError, match="must be a Qiskit SamplerV2"):
        gq.QiskitSampler(heron)
    with pytest.raises(ValueError, match=r"Compile the model for gq\.Device\.from_qiskit"):
        check_estimates(noiseless_sampler, gq.Device.load("line"), {})


def test_recording_rejects_qiskit_sampler_with_another_noise_model(tmp_path):
    circuit = cirq.Circuit(cirq.X(qubit := cirq.LineQubit(0)), cirq.measure(qubit, key="m"))

    def sample_bits(probability):
        noise_model = NoiseModel()
        noise_model.add_all_qubit_quantum_error(depolarizing_error(probability, 1), ["x", "sx"])
        sampler = gq.QiskitSampler(SamplerV2(AerSimulator(noise_model=noise_model)))
        return gq.RecordingSampler(sampler, tmp_path).run(circuit, repetitions=200).records["m"]

    np.testing.assert_array_equal(sample_bits(0.5), sample_bits(0.5))
    with pytest.raises(ValueError, match="another source"):
        sample_bits(0.1)


@pytest.mark.parametrize(
    ("options", "is_same_source"),
    [
        (SEED_OPTIONS | {"default_shots": 7, "environment": {"job_tags": ["a"]}}, True),
        ({"dynamical_decoupling": {"enable": False}}, True),
        ({"dynamical_decoupling": {"enable": True}}, False),
        ({"twirling": {"enable_gates": True}}, False),
    ],
)
def test_qiskit_sampler_source_has_options_that_affect_results(options, is_same_source):
    source = gq.QiskitSampler(SamplerV2(FakeManilaV2(), options)).source
    assert (source == "Qiskit backend fake_manila") == is_same_source


@pytest.mark.parametrize("point_count", [1, 3])
def test_qiskit_sampler_runs_every_point_of_circuit_without_symbols(point_count):
    circuit = cirq.Circuit(cirq.X(qubit := cirq.LineQubit(0)), cirq.measure(qubit, key="m"))
    sampler = gq.QiskitSampler(SamplerV2(AerSimulator()))
    results = sampler.run_sweep(circuit, [{}] * point_count, 5)
    assert [result.measurements["m"].sum() for result in results] == [5] * point_count
