import cirq
import numpy as np
import pytest
from support.fault_injection import ResultModifyingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler
from gqsim_cirq.validation.report import write_validation_report

NOISE = gq.Noise.load("calibrated")


@pytest.fixture(scope="module")
def noise_models(willow):
    """The calibrated noise model by noise scale."""
    return {scale: NOISE.scaled(scale).model(willow) for scale in (0.5, 1, 1.5, 2)}


@pytest.fixture
def run_validation(model, features):
    def run_validation(sampler, **options):
        options = {"noise": NOISE, "mitigation": None, "shots": 2000} | options
        return gq.validate(
            model, model.initial_weights(1), features, features[:4], sampler=sampler, **options
        )

    return run_validation


def get_failed_checks(result):
    return {check.name for check in result.checks if not check.passed}


def test_validate_passes_matching_sampler_with_calibrated_stderr(run_validation, noise_models):
    results = [run_validation(gq.BatchSimulator(noise_models[1], seed=seed)) for seed in range(40)]
    assert sum(result.verdict == "pass" for result in results) >= 37
    z_scores = [(result.scale.value - 1) / result.scale.stderr for result in results]
    assert 0.7 < np.sqrt(np.mean(np.square(z_scores))) < 1.3


@pytest.mark.parametrize("scale", [0.5, 1.5, 2])
def test_validate_fails_scaled_noise_and_estimates_scale(run_validation, noise_models, scale):
    result = run_validation(gq.BatchSimulator(noise_models[scale], seed=1))
    assert result.verdict == "fail"
    assert "Noise scale" in get_failed_checks(result)
    assert not get_failed_checks(result) & {"Drift", "Bit order"}
    assert result.scale.value == pytest.approx(scale, abs=4 * result.scale.stderr)


def test_validate_fails_reversed_bits_at_any_tolerance(run_validation, noise_models):
    sampler = ResultModifyingSampler([noise_models[1]], seed=1, reverse_bits=True)
    result = run_validation(sampler, tolerance=0.5)
    assert (result.verdict, get_failed_checks(result)) == ("fail", {"Bit order"})


def test_validate_fails_drift_with_correct_mean_noise(run_validation, noise_models):
    sampler = ResultModifyingSampler([noise_models[0.5]] * 4 + [noise_models[1.5]], seed=1)
    result = run_validation(sampler, tolerance=0.5)
    assert (result.verdict, get_failed_checks(result)) == ("fail", {"Drift"})


def test_validate_fails_if_service_reports_two_snapshots(run_validation, emulator):
    def switch_snapshot(handler, request):
        if len(emulator.executed_jobs) > 3:
            selector = request.quantum_job.scheduling_config.processor_selector
            selector.device_config_selector.snapshot_id = "1"
        return handler(request)

    emulator.add_snapshot()
    emulator.faults["CreateQuantumJob"] = switch_snapshot
    with pytest.warns(UserWarning, match="mixes results"):
        assert get_failed_checks(run_validation(emulator.make_sampler())) == {"Drift"}


@pytest.mark.parametrize(("tolerance", "expected_verdict"), [(0.002, "fail"), (0.1, "pass")])
def test_validate_passes_only_if_excess_error_is_below_tolerance(
    run_validation, noise_models, tolerance, expected_verdict
):
    result = run_validation(gq.BatchSimulator(noise_models[2], seed=1), tolerance=tolerance)
    assert result.verdict == expected_verdict


def test_validate_is_inconclusive_with_few_shots(run_validation, noise_models):
    result = run_validation(gq.BatchSimulator(noise_models[1], seed=1), shots=3)
    assert result.verdict == "inconclusive"


def test_validate_tests_noise_that_cannot_be_scaled(run_validation, noise_models):
    noiseless, noisy = gq.BatchSimulator(seed=1), gq.BatchSimulator(noise_models[2], seed=1)
    assert run_validation(noiseless, noise=gq.Noise()).verdict == "pass"
    assert run_validation(noisy, noise=gq.Noise()).verdict == "fail"
    cirq_noise = gq.Noise.from_cirq(cirq.depolarize(0.002))
    assert run_validation(gq.BatchSimulator(seed=1), noise=cirq_noise).verdict == "fail"


def test_validate_errors_and_decisions_match_estimates(
    run_validation, model, features, noise_models
):
    arguments = model, model.initial_weights(1), features, features[:4]
    ideal = gq.estimate_matrix(*arguments).value
    noisy = gq.estimate_matrix(*arguments, sampler=gq.BatchSimulator(noise_models[1])).value
    threshold = (ideal.max() + noisy.max()) / 2
    sampler = UsageTrackingSampler(gq.BatchSimulator(noise_models[1], seed=1))
    result = run_validation(
        sampler, shots=20_000, mitigation="rescale", decide=lambda matrix: matrix > threshold
    )
    errors = result.errors.set_index("difference")
    assert errors.loc["noise model - ideal", "bias"] == pytest.approx(np.mean(noisy - ideal))
    changed_count = (ideal > threshold).sum()
    assert errors.loc["noise model - ideal", "decisions changed"] == f"{changed_count} of 24"
    assert errors.loc["mitigated - ideal", "RMS error"] < errors.loc["sampler - ideal", "RMS error"]
    np.testing.assert_allclose(result.measured.value, noisy, atol=0.015)
    assert result.total_shots == sampler.usage.shots


def test_validate_rejects_run_over_max_shots_before_first_shot(run_validation, noise_models):
    run_validation(dry_run := gq.DryRun(), mitigation="auto", shots=100)
    total_shots = dry_run.most.shots
    simulator = ResultModifyingSampler([noise_models[1]], seed=1)
    sampler = UsageTrackingSampler(simulator, max_shots=total_shots - 1)
    with pytest.raises(ValueError, match=f"{total_shots:,} shots"):
        run_validation(sampler, mitigation="auto", shots=100)
    assert simulator.call_count == 0
    sampler = UsageTrackingSampler(simulator, max_shots=total_shots)
    assert run_validation(sampler, mitigation="auto", shots=100).total_shots == total_shots


def test_validate_requires_sampler(run_validation):
    with pytest.raises(TypeError, match="sampler must be"):
        run_validation(None)


def test_report_handles_failed_mitigation_and_escapes_source(run_validation, tmp_path):
    sampler = gq.BatchSimulator(cirq.depolarize(0.5), seed=1)
    sampler.source = "<script>"
    write_validation_report(run_validation(sampler, mitigation="rescale"), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for expected_text in ("Fail:", "noise floor", "at least 5", "&lt;script&gt;"):
        assert expected_text in page
