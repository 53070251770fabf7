import pickle
from pathlib import Path

import cirq
import numpy as np
import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.backend import open_session


def test_backend_dry_run_writes_nothing_and_reports_stored_shots(estimate_pairs, model):
    def get_summary(**settings):
        with gq.Backend("rehearsal", **settings).open(seed=1) as session:
            session.compile(model.similarity)
            estimate_pairs(session.sampler)
        return session.summary()

    assert get_summary(dry_run=True).startswith("Dry run: 6 circuits, 1 job, 1,200 shots")
    assert not list(Path().iterdir())
    assert get_summary().startswith("Used 6 circuits, 1 job, 1,200 shots")
    summary = get_summary(dry_run=True)
    assert "1,200 are replayed" in summary
    assert "The real run would stop" in summary


def test_backend_dry_run_with_device_needs_no_credentials(estimate_pairs):
    with gq.Backend(processor="p", device="willow_pink", dry_run=True).open() as session:
        estimate_pairs(session.sampler)
    assert session.usage.shots == 1200


def test_backend_submits_nothing_if_run_exceeds_max_shots(estimate_pairs, model, features):
    sampler = gq.Backend(vendor := CountingSampler(), max_shots=2000).open().sampler
    with pytest.raises(ValueError, match="but the cap is max_shots=2,000"):
        estimate_pairs(sampler, mitigation="auto")
    with pytest.raises(ValueError, match="but the cap is max_shots=2,000"):
        gq.train(
            model, gq.Pairs.from_labels(features, features[:, 0] > 0), sampler=sampler, budget=10**5
        )
    assert not vendor.jobs
    assert not list(Path().iterdir())
    estimate_pairs(sampler)
    with pytest.raises(ValueError, match="needs 2,400 shots"):
        sampler.run_sweep(
            model.circuit, model.sweep(model.initial_weights(0), features, features), 200
        )
    assert vendor.shots == 1200


def test_backend_max_shots_limits_simulator_total_without_changing_results(estimate_pairs):
    unlimited, limited = (
        gq.Backend(noise="calibrated", max_shots=limit).open(seed=1) for limit in (None, 1200)
    )
    np.testing.assert_array_equal(
        estimate_pairs(unlimited.sampler).value, estimate_pairs(limited.sampler).value
    )
    assert estimate_pairs(limited.sampler, shots=None).total_shots == 0
    with pytest.raises(ValueError, match="needs 1,206 shots"):
        estimate_pairs(limited.sampler, shots=1)


@pytest.mark.parametrize("sampler", ["rehearsal", CountingSampler])
def test_backend_limit_and_summary_cover_pickled_sampler(estimate_pairs, sampler):
    with gq.Backend(sampler, record="r", max_shots=3000).open() as session:
        if sampler == "rehearsal":
            assert open_session(session.sampler).device is session.device
        copies = [pickle.loads(pickle.dumps(session.sampler)) for _ in range(3)]  # noqa: S301
        estimate_pairs(copies[0])
        estimate_pairs(copies[1])
        with pytest.raises(ValueError, match="needs 3,600 shots"):
            estimate_pairs(copies[2])
    assert "2,400 shots" in session.summary()
    assert gq.Recording("r").jobs()["shots"].sum() == 2400


@pytest.mark.parametrize(
    ("limits", "expected_jobs"),
    [
        ({"max_circuits_per_job": 4}, [(4, 200), (2, 200)]),
        ({"max_shots_per_job": 600}, [(3, 200)] * 2),
        ({"max_shots_per_job": 150}, [(1, 150), (1, 50)] * 6),
    ],
)
def test_backend_splits_and_counts_jobs_by_limits(estimate_pairs, limits, expected_jobs):
    vendor = CountingSampler()
    for dry_run in (True, False):
        with gq.Backend(vendor, dry_run=dry_run, **limits).open() as session:
            assert estimate_pairs(session.sampler).shots.tolist() == [200] * 6
        assert session.usage.jobs == len(expected_jobs)
    assert vendor.jobs == expected_jobs


def test_backend_applies_limits_to_engine_sampler(emulator, estimate_pairs):
    estimate_pairs(gq.Backend(emulator.make_sampler(), max_circuits_per_job=2).open().sampler)
    assert [job[1:] for job in emulator.executed_jobs] == [(2, 200)] * 3


def test_backend_resumes_with_limit_after_vendor_rejects_job(estimate_pairs):
    vendor = CountingSampler(max_circuits=4)
    with pytest.raises(RuntimeError, match="exceed"), gq.Backend(vendor).open() as session:
        estimate_pairs(session.sampler)
    with gq.Backend(vendor, max_circuits_per_job=4).open() as session:
        assert estimate_pairs(session.sampler).total_shots == 1200


def test_backend_records_and_replays_vendor_function(estimate_pairs):
    expected = estimate_pairs(gq.Backend(cirq.Simulator).open().sampler)
    (directory,) = Path("recordings").iterdir()
    result = estimate_pairs(gq.Backend("replay", record=directory).open().sampler)
    assert result.value.tolist() == expected.value.tolist()


@pytest.mark.parametrize(
    ("settings", "error_type", "message"),
    [
        ({"sampler": "engine"}, ValueError, "requires the id of a processor"),
        ({"sampler": "rehersal"}, ValueError, "Did you mean 'rehearsal'"),
        ({"sampler": "os:abort"}, ValueError, "Unknown sampler"),
        ({"sampler": "replay"}, ValueError, "requires a recording directory"),
        ({"sampler": dict}, TypeError, "must return a cirq.Sampler"),
        ({"sampler": 3}, TypeError, "sampler must be a name"),
        ({"sampler": "rehearsal", "device": "line"}, ValueError, "requires a Google device"),
        ({"project": "mine"}, ValueError, "require the id of a processor"),
        ({"processor": "../p"}, ValueError, r"'\.\./p'"),
        ({"processor": "p", "config": "a@"}, ValueError, "NAME@RUN"),
        ({"noise_scale": 2}, ValueError, "noise_scale=2 requires noise"),
        ({"rerun": "again"}, ValueError, "Unknown rerun"),
        ({"max_shots": 2.5}, TypeError, "max_shots must be an integer"),
        ({"max_circuits_per_job": 0}, ValueError, "max_circuits_per_job must be at least 1"),
        ({"timeout": 0}, ValueError, "positive number"),
        ({"timeout": "1"}, TypeError, "timeout must be a real number"),
    ],
)
def test_backend_rejects_invalid_settings(settings, error_type, message):
    with pytest.raises(error_type, match=message):
        gq.Backend(**settings).open()


def test_backend_sampler_overrides_processor():
    with gq.Backend("rehearsal", processor="p", project="mine").open() as session:
        assert session.recorder.source.startswith("Rehearsal of willow_pink")


def test_open_session_uses_sampler_object_with_device_of_its_noise(willow, willow_noise):
    session = open_session(simulator := gq.BatchSimulator(willow_noise))
    assert (session.sampler, session.device) == (simulator, willow)
    with pytest.raises(ValueError, match="requires a sampler name"):
        open_session(simulator, noise="calibrated")


def test_backend_dry_run_validates_circuit_against_live_device():
    circuit = cirq.Circuit(cirq.measure(cirq.GridQubit(99, 99), key="m"))
    with (
        gq.Backend("rehearsal", dry_run=True).open() as session,
        pytest.raises(ValueError, match="99"),
    ):
        session.sampler.run(circuit)
