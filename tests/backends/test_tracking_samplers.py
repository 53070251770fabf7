import pickle

import cirq
import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler
from gqsim_cirq.backends.usage import Usage


def get_counts(usage):
    return usage.shots, usage.circuits, usage.jobs


@pytest.mark.parametrize("mitigation", [None, "auto", "readout", "zne"])
def test_dry_run_usage_equals_submitted_jobs(estimate_pairs, model, mitigation):
    estimate_pairs(dry_run := gq.DryRun(), mitigation=mitigation)
    estimate_pairs(vendor := CountingSampler(), mitigation=mitigation)
    expected = vendor.shots, sum(point_count for point_count, _ in vendor.jobs), len(vendor.jobs)
    assert get_counts(dry_run.most) == expected
    assert get_counts(gq.usage_of(model, 6, 200, mitigation)) == expected


@pytest.mark.parametrize("optimizer", ["cobyla", "spsa"])
def test_dry_run_bounds_training_usage(model, features, willow_noise, optimizer):
    dry_run, real = gq.DryRun(), UsageTrackingSampler(gq.BatchSimulator(willow_noise, seed=1))
    for sampler in (dry_run, real):
        options = {"budget": 30_000, "optimizer": optimizer, "seed": 1, "progress": False}
        gq.train(
            model, gq.Pairs.from_labels(features, features[:, 0] > 0), sampler=sampler, **options
        )
    assert get_counts(real.usage.compute_excess(dry_run.most)) == (0, 0, 0)
    assert real.usage.shots > dry_run.most.shots / 2


def test_dry_run_limit_includes_upper_bound_of_adaptive_run(estimate_pairs):
    dry_run = gq.DryRun(max_shots=6000)
    with SamplerAdapter(dry_run).reserve_usage(lambda: Usage(shots=5000), is_upper_bound=True):
        estimate_pairs(dry_run)
    assert (dry_run.usage.shots, dry_run.most.shots) == (1200, 5000)
    with pytest.raises(ValueError, match="needs 6,200 shots"):
        estimate_pairs(dry_run)


def test_dry_run_does_not_simulate():
    class OpaqueGate(cirq.Gate):
        def _num_qubits_(self):
            return 2

    qubits = cirq.LineQubit.range(2)
    circuit = cirq.Circuit(OpaqueGate().on(*qubits), cirq.measure(*qubits, key="m"))
    assert (dry_run := gq.DryRun()).run(circuit, repetitions=7).measurements["m"].shape == (7, 2)
    assert str(dry_run).startswith("1 circuit, 1 job, 7 shots")


def test_dry_run_counts_usage_of_pickled_copy(estimate_pairs):
    estimate_pairs(pickle.loads(pickle.dumps(dry_run := gq.DryRun())))  # noqa: S301
    assert dry_run.most.shots == 1200


def test_dry_run_leaves_real_session_unchanged(estimate_pairs):
    with gq.Backend(vendor := CountingSampler(), record="r", max_shots=1200).open() as session:
        estimate_pairs(gq.DryRun(session.sampler))
        assert not vendor.jobs
        estimate_pairs(session.sampler)
    assert session.usage.shots == vendor.shots == gq.Recording("r").jobs()["shots"].sum() == 1200


def test_tracking_sampler_does_not_count_failed_call(estimate_pairs):
    sampler = UsageTrackingSampler(CountingSampler(interrupt_at=1), max_shots=1200)
    with pytest.raises(KeyboardInterrupt):
        estimate_pairs(sampler)
    assert estimate_pairs(sampler).total_shots == sampler.usage.shots == 1200
