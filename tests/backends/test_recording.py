import pickle
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy
from support.counting_sampler import CountingSampler
from support.crash_recovery import run_crash_trials

import gqsim_cirq as gq
from gqsim_cirq.backends.jobs import JobLimits

QUBITS = cirq.GridQubit.rect(1, 2)
UNIFORM_CIRCUIT = cirq.Circuit(cirq.H.on_each(QUBITS), cirq.measure(*QUBITS, key="m"))


def sample_repeatedly(sampler, call_count):
    results = [sampler.run(UNIFORM_CIRCUIT, repetitions=500) for _ in range(call_count)]
    return [result.measurements["m"].tobytes() for result in results]


@pytest.mark.parametrize("name", ["batch", "qsim", "density-matrix"])
def test_recording_resumed_run_equals_uninterrupted_run(name):
    def record_run(directory, call_count):
        vendor = CountingSampler(gq.make_sampler(name, seed=1))
        samples = sample_repeatedly(gq.RecordingSampler(vendor, directory), call_count)
        return samples, len(vendor.jobs)

    expected, _ = record_run("uninterrupted", 3)
    assert len(set(expected)) == 3
    record_run("resumed", 1)
    assert record_run("resumed", 3) == (expected, 2)


def test_recording_gives_different_shots_to_two_directories_of_one_simulator():
    simulator = gq.BatchSimulator(seed=1)
    first, second = (sample_repeatedly(gq.RecordingSampler(simulator, name), 1) for name in "ab")
    assert first != second


def test_recording_gives_new_shots_to_pickled_copies():
    sampler = gq.RecordingSampler(gq.BatchSimulator(seed=1), "r")
    copies = [pickle.loads(pickle.dumps(sampler)) for _ in range(2)]  # noqa: S301
    assert len({sample_repeatedly(copy, 1)[0] for copy in (*copies, sampler)}) == 3
    assert sampler.replayed_shots == 0


def test_recording_replays_rounded_request_but_not_changed_request(estimate_pairs, features):
    estimate_pairs(gq.RecordingSampler(CountingSampler(), "r"))
    for changes, expected_job_count in [
        ({}, 0),
        ({"rows": np.nextafter(features, 9)}, 0),
        ({"rows": features + 1e-12}, 0),
        ({"rows": features + 1e-5}, 1),
        ({"rows": np.vstack([features[:-1], [9, 9]])}, 1),
        ({"shots": 199}, 1),
        ({"weights": 2}, 1),
    ]:
        estimate_pairs(gq.RecordingSampler(vendor := CountingSampler(), "r"), **changes)
        assert len(vendor.jobs) == expected_job_count


def test_recording_compares_constant_gates_with_tolerance():
    for exponent, expected_job_count in [(0.3, 1), (np.nextafter(0.3, 1), 0), (0.300001, 1)]:
        circuit = cirq.Circuit(cirq.X(QUBITS[0]) ** exponent, cirq.measure(QUBITS[0]))
        gq.RecordingSampler(vendor := CountingSampler(), "r").run_sweep(circuit, cirq.UnitSweep)
        assert len(vendor.jobs) == expected_job_count


def test_recording_matches_wrapped_and_singular_euler_angles():
    x, z, a = sympy.symbols("x z a")
    gate = cirq.PhasedXZGate(x_exponent=x, z_exponent=z, axis_phase_exponent=a)
    circuit = cirq.Circuit(gate.on(QUBITS[0]), cirq.measure(QUBITS[0]))
    for angles, expected_job_count in [((0, 1, 0.2), 1), ((1e-16, -1, 0.7), 0), ((0, 0.5, 0.2), 1)]:
        sweep = cirq.Zip(*(cirq.Points(k, [v]) for k, v in zip("xza", angles, strict=True)))
        gq.RecordingSampler(vendor := CountingSampler(), "r").run_sweep(circuit, sweep)
        assert len(vendor.jobs) == expected_job_count


def test_recording_retry_submits_only_unfinished_jobs(estimate_pairs):
    vendor = CountingSampler(interrupt_at=2)
    sampler = gq.RecordingSampler(vendor, "r", limits=JobLimits(max_circuits=2))
    with pytest.raises(KeyboardInterrupt):
        estimate_pairs(sampler)
    assert estimate_pairs(sampler).total_shots == 1200
    assert vendor.jobs == [(2, 200)] * 3


@pytest.mark.parametrize("first_limit", [70, 400])
@pytest.mark.parametrize("second_limit", [30, 600, 10**6])
def test_recording_resumes_with_other_limits_and_rounding(
    estimate_pairs, features, first_limit, second_limit
):
    first, second = CountingSampler(interrupt_at=3), CountingSampler()
    with pytest.raises(KeyboardInterrupt):
        estimate_pairs(gq.RecordingSampler(first, "r", limits=JobLimits(max_shots=first_limit)))
    sampler = gq.RecordingSampler(second, "r", limits=JobLimits(max_shots=second_limit))
    result = estimate_pairs(sampler, rows=features + 1e-12)
    assert result.shots.tolist() == [200] * 6
    assert first.shots + second.shots == 1200
    assert max(point_count * shots for point_count, shots in second.jobs) <= second_limit
    assert estimate_pairs(gq.RecordingSampler(None, "r")).value.tolist() == result.value.tolist()


def test_recording_does_not_store_results_of_wrong_length(estimate_pairs):
    class TruncatingSimulator(gq.BatchSimulator):
        def run_sweep(self, *arguments):
            return super().run_sweep(*arguments)[1:]

    with pytest.raises(OSError, match="5 usable results for 6 points"):
        estimate_pairs(gq.RecordingSampler(TruncatingSimulator(), "r"))
    assert gq.Recording("r").jobs().empty


@pytest.mark.parametrize(("optimizer", "seed"), [("cobyla", 1), ("spsa", None)])
def test_recording_resumes_training_on_rounded_data(model, features, optimizer, seed):
    def train(vendor, rows):
        pairs = gq.Pairs.from_labels(rows, features[:, 0] > 0)
        options = {"budget": 3000, "optimizer": optimizer, "seed": seed, "progress": False}
        return gq.train(model, pairs, sampler=gq.RecordingSampler(vendor, "r"), **options)

    with pytest.raises(KeyboardInterrupt):
        train(first := CountingSampler(interrupt_at=4), features)
    fit = train(second := CountingSampler(), np.nextafter(features, 9))
    assert first.shots + second.shots == gq.Recording("r").jobs()["shots"].sum() <= 3000
    assert train(third := CountingSampler(), features).weights == pytest.approx(
        fit.weights, abs=1e-9
    )
    assert not third.jobs


@pytest.mark.parametrize("seed", range(5))
def test_recording_preserves_keys_repeats_and_invert_masks(seed):
    rng = np.random.default_rng(seed)
    qubits = cirq.LineQubit.range(int(rng.integers(2, 12)))
    invert_mask = tuple(map(bool, rng.random(len(qubits) - 1) < 0.5))
    circuit = cirq.Circuit(
        cirq.X(qubits[0]) ** sympy.Symbol("t"),
        [cirq.measure(qubits[0], key="twice/../x")] * 2,
        cirq.measure(*qubits[1:], key="rest", invert_mask=invert_mask),
    )
    arguments = circuit, cirq.Points("t", [0, 1, 1]), int(rng.integers(1, 20))
    expected = cirq.Simulator().run_sweep(*arguments)
    assert gq.RecordingSampler(cirq.Simulator(), "r").run_sweep(*arguments) == expected
    assert gq.RecordingSampler(None, "r").run_sweep(*arguments) == expected


def test_recording_rejects_another_source(willow_noise):
    noisy_sampler = gq.RecordingSampler(gq.BatchSimulator(willow_noise), "r")
    for seed in (1, 2):
        sample_repeatedly(gq.RecordingSampler(gq.BatchSimulator(seed=seed), "r"), 1)
    with pytest.raises(ValueError, match="another source"):
        gq.RecordingSampler(cirq.Simulator(), "r")
    with pytest.raises(ValueError, match="another source"):
        sample_repeatedly(noisy_sampler, 1)
    Path("r/recording.json").unlink()
    with pytest.raises(ValueError, match="source is unknown"):
        gq.RecordingSampler(cirq.Simulator(), "r")


def test_recording_replays_without_sampler(estimate_pairs):
    expected = estimate_pairs(gq.RecordingSampler(gq.BatchSimulator(), "r"), mitigation="auto")
    sampler = gq.RecordingSampler(None, "r")
    assert estimate_pairs(sampler, mitigation="auto").value.tolist() == expected.value.tolist()
    with pytest.raises(ValueError, match="no record of this sweep"):
        estimate_pairs(sampler, mitigation="auto")
    with pytest.raises(ValueError, match="not a recording"):
        gq.RecordingSampler(None, "missing")


def test_recording_loses_and_repeats_no_job_when_process_is_killed(tmp_path):
    counts = run_crash_trials(tmp_path, kill_count=2, seed=0)
    assert (counts["wrong results"], counts["repeated jobs"], counts["extra shots"]) == (0, 0, 0)


def test_recording_seeded_shots_equal_release_0_3_0(features):
    model = gq.Similarity(gq.QAOAEmbedding(qubits=2, layers=1, features=2))
    sampler = gq.RecordingSampler(gq.BatchSimulator(seed=1), "r")
    result = gq.estimate(
        model, model.initial_weights(2), features, features + 0.5, sampler=sampler, shots=20
    )
    assert result.successes.tolist() == [19, 17, 18, 17, 19, 18]
