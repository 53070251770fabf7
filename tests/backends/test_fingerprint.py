import dataclasses

import cirq
import cirq_google
import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.fingerprint import get_sampler_fingerprint, identifies_target


def test_fingerprint_equals_release_0_3_0(willow):
    noise = gq.Noise.load("calibrated")
    expected_fingerprints = {
        "gqsim_cirq.BatchSimulator with no noise": gq.BatchSimulator(),
        "gqsim_cirq.BatchSimulator with noise of willow_pink #56c04a94": gq.BatchSimulator(
            noise.model(willow)
        ),
        "cirq.Simulator with ConstantQubitNoiseModel #432efa49": cirq.Simulator(
            noise=cirq.depolarize(0.1)
        ),
        "Rehearsal of willow_pink (cz) with noise of willow_pink #2bf89bf3": gq.make_sampler(
            "rehearsal", device=willow, noise=noise
        ),
    }
    for expected, sampler in expected_fingerprints.items():
        assert get_sampler_fingerprint(sampler) == expected
        assert get_sampler_fingerprint(gq.DryRun(gq.RecordingSampler(sampler, "r"))) == expected


def test_fingerprint_depends_on_class_and_noise_but_not_seed(willow, willow_noise):
    pytest.importorskip("qsimcirq")

    def create_samplers(seed):
        noise, rainbow = gq.Noise.load("calibrated"), gq.Device.load("rainbow")
        yield from (gq.make_sampler(name, seed=seed) for name in ("batch", "qsim"))
        yield from (cirq.Simulator(noise=cirq.depolarize(p), seed=seed) for p in (0.1, 0.2))
        yield from (gq.BatchSimulator(noise.scaled(k).model(willow), seed=seed) for k in (1, 2))
        yield from (gq.make_sampler("qvm", device=d, seed=seed) for d in (willow, rainbow))
        yield gq.make_sampler("qvm", device=rainbow, noise=noise, seed=seed)
        yield gq.make_sampler("rehearsal", noise=willow_noise, seed=seed)
        for device in (willow, rainbow):
            google_noise = cirq_google.NoiseModelFromGoogleNoiseProperties(device.calibration)
            yield cirq.Simulator(noise=google_noise, seed=seed)

    first, second = (list(map(get_sampler_fingerprint, create_samplers(seed))) for seed in (1, 2))
    assert first == second
    assert len(set(first)) == len(first)
    assert all(map(identifies_target, create_samplers(1)))


def test_fingerprint_ignores_order_of_calibration_entries(willow):
    errors = dict(reversed(willow.calibration.gate_pauli_errors.items()))
    reordered = dataclasses.replace(willow.calibration, gate_pauli_errors=errors)
    first, second = (
        get_sampler_fingerprint(
            cirq.Simulator(noise=cirq_google.NoiseModelFromGoogleNoiseProperties(calibration))
        )
        for calibration in (willow.calibration, reordered)
    )
    assert first == second


def test_identifies_target_requires_source_for_vendor_sampler():
    assert identifies_target(CountingSampler(source="qpu"))
    assert not identifies_target(CountingSampler(source=None))
