"""Validation on Hamming weights and marginals, of tiles and objects, and with mirror circuits."""

import cirq
import numpy as np
import pytest
from support.fault_injection import ResultModifyingSampler

import gqsim_cirq as gq
from gqsim_cirq.validation import prediction
from gqsim_cirq.validation.report import write_validation_report

LINE, NOISE = gq.Device.load("line"), gq.Noise.load("depolarizing_readout")
NOMINAL, DOUBLED = NOISE.model(LINE), NOISE.scaled(2).model(LINE)


def compile_line(qubit_count, layers=1, **options):
    embedding = gq.QAOAEmbedding(qubit_count, layers, topology="line")
    return gq.compile_for(gq.Similarity(embedding, **options), LINE)


def run_validation(model, sampler, **options):
    xa, xb = np.random.default_rng(1).normal(0, 0.3, (2, 3, model.similarity.qubits))
    options = {"noise": NOISE, "mitigation": None, "shots": 300} | options
    arguments = model, model.initial_weights(0), xa, xb
    return gq.validate(*arguments, sampler=sampler, **options), arguments


def get_failed_checks(model, sampler, **options):
    result, _ = run_validation(model, sampler, **options)
    return {check.name for check in result.checks if not check.passed}


@pytest.fixture(scope="module")
def wide_model():
    return compile_line(12, method="local")


@pytest.mark.parametrize(
    ("qubit_count", "options"),
    [(11, {}), (11, {"max_bit_flips": 2}), (3, {"method": "local"})],
    ids=str,
)
def test_validate_detects_doubled_noise_for_each_score(qubit_count, options):
    model = compile_line(qubit_count, **options)
    sampler = gq.BatchSimulator(NOMINAL, seed=1)
    result, arguments = run_validation(model, sampler)
    assert result.verdict == "pass"
    expected = gq.estimate_matrix(*arguments, sampler=sampler).value
    np.testing.assert_allclose(result.predicted, expected, atol=1e-9)
    assert (np.abs(result.measured.value - expected) < 4 * result.measured.stderr).all()
    result, _ = run_validation(model, gq.BatchSimulator(DOUBLED, seed=1))
    assert result.verdict == "fail"
    assert result.scale.value == pytest.approx(2, abs=4 * result.scale.stderr)


def test_validate_keeps_local_score_where_weights_are_too_costly(wide_model, monkeypatch):
    expected, _ = run_validation(wide_model, gq.BatchSimulator(NOMINAL, seed=1))
    monkeypatch.setattr(prediction, "MAX_WEIGHT_COST", 0)
    result, _ = run_validation(wide_model, gq.BatchSimulator(NOMINAL, seed=1))
    assert (result.verdict, result.binning.kind) == ("pass", "success")
    np.testing.assert_allclose(result.predicted, expected.predicted)
    np.testing.assert_allclose(result.measured.value, expected.measured.value)
    np.testing.assert_allclose(result.measured.stderr, expected.measured.stderr)
    assert "Noise scale" in get_failed_checks(wide_model, gq.BatchSimulator(DOUBLED, seed=1))


@pytest.mark.parametrize(
    ("method", "qubit_count", "copy_count"), [("tomography", 2, 2), ("projected", 11, 1)]
)
def test_validate_tests_both_sides_of_object_method(method, qubit_count, copy_count, tmp_path):
    left, right = (gq.QAOAEmbedding(qubit_count, layers, topology="line") for layers in (1, 2))
    model = gq.compile_for(gq.Similarity(left, right, method, gamma=1.0), LINE)
    model = gq.tile(model, copy_count) if copy_count > 1 else model
    sampler, shots = gq.BatchSimulator(NOMINAL, seed=1), 3000 // qubit_count * 2
    result, arguments = run_validation(model, sampler, shots=shots)
    assert result.verdict == "pass"
    expected = gq.estimate_matrix(*arguments, sampler=sampler).value
    np.testing.assert_allclose(result.predicted, expected, atol=1e-9)
    assert (np.abs(result.measured.value - expected) < 4 * result.measured.stderr).all()
    write_validation_report(result, tmp_path / "report.html")
    doubled = gq.BatchSimulator(DOUBLED, seed=1)
    assert "Noise scale" in get_failed_checks(model, doubled, shots=shots)
    run_validation(model, dry_run := gq.DryRun(), shots=shots)
    assert dry_run.most.shots == result.total_shots


def test_validate_tests_score_and_marginals_of_wide_bell_circuit():
    def build_circuit(qubits, x, weights):
        return [cirq.ry(angle)(qubit) for qubit, angle in zip(qubits, x, strict=True)]

    similarity = gq.Similarity(gq.Embedding(build_circuit, qubits=6, features=6), method="bell")
    model = gq.compile_for(similarity, LINE)
    assert not get_failed_checks(model, gq.BatchSimulator(NOMINAL, seed=1))
    assert "Noise scale" in get_failed_checks(model, gq.BatchSimulator(DOUBLED, seed=1))


def test_validate_names_bit_with_excess_error(wide_model):
    qubit = wide_model.qubits_after[5]

    class QubitErrorModel(cirq.NoiseModel):
        def noisy_moment(self, moment, system_qubits):
            return [cirq.bit_flip(0.02)(qubit), moment] if cirq.is_measurement(moment) else moment

    noise = (NOISE + gq.Noise.from_cirq(QubitErrorModel())).model(LINE)
    result, _ = run_validation(wide_model, gq.BatchSimulator(noise, seed=1))
    assert "FAIL  Marginals: bit 5 of 12" in str(result)


def test_validate_detects_reversed_bits_and_drift_in_wide_circuit(wide_model):
    reversing = ResultModifyingSampler([NOMINAL], seed=1, reverse_bits=True)
    assert get_failed_checks(wide_model, reversing, tolerance=0.5) == {"Bit order"}
    drifting = ResultModifyingSampler([NOMINAL] * 4 + [DOUBLED], seed=1)
    assert get_failed_checks(wide_model, drifting, tolerance=0.5) == {"Drift"}


def test_validate_predicts_each_copy_of_tiled_model(model, willow, willow_noise, tmp_path):
    tiled, noise = gq.tile(model, 2), gq.Noise.load("calibrated")
    xa, xb = np.random.default_rng(1).normal(size=(2, 3, 2))
    arguments = tiled, tiled.initial_weights(0), xa, xb

    def validate_sampler(sampler):
        return gq.validate(*arguments, sampler=sampler, noise=noise, mitigation=None)

    result = validate_sampler(sampler := gq.BatchSimulator(willow_noise, seed=1))
    assert result.verdict == "pass"
    expected = gq.estimate_matrix(*arguments, sampler=sampler).value
    np.testing.assert_allclose(result.predicted, expected, atol=1e-9)
    validate_sampler(dry_run := gq.DryRun())
    assert result.total_shots == dry_run.most.shots == (5 + 64) * 1000
    write_validation_report(result, tmp_path / "report.html")
    doubled = gq.BatchSimulator(noise.scaled(2).model(willow), seed=1)
    assert validate_sampler(doubled).verdict == "fail"
    reversing = ResultModifyingSampler([willow_noise], seed=1, reverse_bits=True)
    assert "FAIL  Bit order" in str(validate_sampler(reversing))


@pytest.mark.parametrize("options", [{}, {"m": 11}], ids=str)
def test_validate_uses_mirror_circuits_above_cost_limit(options, monkeypatch, tmp_path):
    monkeypatch.setattr(prediction, "MAX_PREDICTION_COST", 0)
    model = compile_line(12, **options)
    result, _ = run_validation(model, gq.BatchSimulator(NOMINAL, seed=1), mitigation="auto")
    assert (result.verdict, result.uses_mirror_circuits, result.mitigated) == ("pass", True, None)
    write_validation_report(result, tmp_path / "report.html")
    assert "mirror circuits" in (tmp_path / "report.html").read_text()
    assert get_failed_checks(model, gq.BatchSimulator(DOUBLED, seed=1)) == {"Noise scale"}
    assert get_failed_checks(model, gq.BatchSimulator(seed=1)) == {"Noise scale"}


def test_validate_counts_usage_of_circuit_that_cannot_be_simulated():
    device = gq.Device.load("grid")

    def build_circuit(qubits, x, weights):
        indices = {qubit: index for index, qubit in enumerate(sorted(device.graph))}
        couplers = [(indices[a], indices[b]) for a, b in device.graph.edges]
        for _ in range(2):
            yield (cirq.rx(angle)(qubit) for qubit, angle in zip(qubits, x, strict=True))
            yield (cirq.CZ(qubits[a], qubits[b]) for a, b in couplers)

    similarity = gq.Similarity(gq.Embedding(build_circuit, qubits=36, features=36))
    model = gq.compile_for(similarity, device, qubits=sorted(device.graph), fuse="none")
    result, _ = run_validation(model, dry_run := gq.DryRun())
    assert result.uses_mirror_circuits
    assert dry_run.most.shots == (9 + 64) * 300


def test_error_free_probability_matches_closed_form():
    a, b = cirq.GridQubit.rect(1, 2)
    circuit = cirq.FrozenCircuit(cirq.CZ(a, b), cirq.CZ(a, b), cirq.measure(a, b))
    expected = (1 - 0.004) ** 2 * (1 - 0.005) ** 2
    assert prediction.compute_error_free_probability(circuit, NOMINAL) == pytest.approx(expected)
