"""Reruns in default directories: what resumes, what stops, and what starts a new run."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.run_directories import AmbiguousRerunError

VERSION_1_DIRECTORY = Path(__file__).parent / "default_recordings_v1"
BOTH_OPTIONS = 'rerun="replay".*rerun="new"'


@pytest.fixture
def run_script(estimate_pairs):
    """Runs one estimate per weight seed in one session, and returns the number of new jobs."""

    def run(weight_seeds=(1, 2, 3), *, vendor=None, open_options=(), mitigation=None, **settings):
        vendor = vendor or CountingSampler()
        with gq.Backend(vendor, **settings).open(**dict(open_options)) as session:
            for seed in weight_seeds:
                estimate_pairs(session.sampler, weights=seed, mitigation=mitigation)
        return len(vendor.jobs)

    return run


@pytest.fixture
def interrupt_script(run_script):
    def interrupt(source="test target", **settings):
        with pytest.raises(KeyboardInterrupt):
            run_script(vendor=CountingSampler(source=source, interrupt_at=3), **settings)

    return interrupt


def test_run_resumes_after_interruption(run_script, interrupt_script):
    interrupt_script()
    assert run_script() == 1
    assert len(list(Path("recordings").iterdir())) == 1


def test_run_stops_if_same_request_finished(run_script):
    assert run_script() == 3
    with pytest.raises(AmbiguousRerunError, match=f"same request finished.*{BOTH_OPTIONS}"):
        run_script(vendor=(vendor := CountingSampler()))
    assert not vendor.jobs
    assert run_script(rerun="replay") == 0
    assert [run_script(rerun="new") for _ in range(2)] == [3, 3]


def test_run_without_with_block_finishes_after_each_call(estimate_pairs):
    estimate_pairs(gq.Backend(CountingSampler()).open().sampler)
    with pytest.raises(AmbiguousRerunError, match="same request finished"):
        estimate_pairs(gq.Backend(CountingSampler()).open().sampler)


def test_run_stops_if_same_request_is_in_progress(run_script, estimate_pairs):
    with gq.Backend(CountingSampler()).open() as session:
        estimate_pairs(session.sampler)
        with pytest.raises(AmbiguousRerunError, match="is in progress"):
            run_script()
        assert run_script([4]) == 1


def test_run_with_rerun_new_resumes_after_interruption(run_script, interrupt_script):
    interrupt_script()
    interrupt_script(rerun="new")
    assert run_script(rerun="new") == 1


@pytest.mark.parametrize(("rerun", "expected_job_count"), [("replay", 1), ("new", 2)])
def test_run_stops_if_it_diverges(run_script, interrupt_script, rerun, expected_job_count):
    interrupt_script(rerun="new")
    with pytest.raises(AmbiguousRerunError, match=f"diverges.*1,200 shots.*{BOTH_OPTIONS}"):
        run_script([1, 9], vendor=(vendor := CountingSampler()))
    assert not vendor.jobs
    assert run_script([1, 9], rerun=rerun) == expected_job_count


def test_run_directory_replays_but_stops_if_run_diverges(run_script):
    options = {"run_directory": "task"}
    assert [run_script(open_options=options) for _ in range(2)] == [3, 0]
    with pytest.raises(AmbiguousRerunError, match="diverges.*another output directory"):
        run_script([9], open_options=options)
    assert run_script([9], open_options=options, rerun="replay") == 1


def test_run_in_named_directory_accepts_new_sweeps(run_script):
    vendors = (CountingSampler(source=None) for _ in range(3))
    scripts = zip([[1, 2], [1, 2], [1, 9]], vendors, strict=True)
    assert [run_script(seeds, vendor=vendor, record="r") for seeds, vendor in scripts] == [2, 0, 1]
    with pytest.raises(ValueError, match="applies to default directories"):
        run_script(record="r", rerun="new")


def test_run_of_different_request_does_not_collide(run_script, interrupt_script):
    interrupt_script()
    assert run_script([4, 1]) == 2
    assert run_script(open_options={"seed": 5}) == 3
    # Both requests begin with the same readout calibration sweep.
    assert run_script([5], mitigation="readout") == run_script([6], mitigation="readout") == 2
    assert run_script() == 1


def test_run_stops_if_vendor_does_not_identify_target(run_script, interrupt_script):
    interrupt_script(source=None)
    with pytest.raises(AmbiguousRerunError, match=f"sampler.source.*{BOTH_OPTIONS}"):
        run_script(vendor=CountingSampler(source=None))
    assert run_script([4], vendor=CountingSampler(source=None)) == 1
    assert run_script(vendor=CountingSampler(source="qpu")) == 3
    assert run_script(vendor=CountingSampler(source=None), rerun="replay") == 1


def test_run_ignores_stale_lock_files(run_script, interrupt_script):
    interrupt_script()
    (directory,) = Path("recordings").iterdir()
    for name in (".lock", ".run.lock"):
        (directory / name).write_text("1\nanother-host\n")
    assert run_script() == 1


def test_run_without_seed_resumes_and_rerun_new_draws_another_seed(estimate_pairs):
    def run_unseeded(vendor, **settings):
        with gq.Backend(vendor, **settings).open(request=["unseeded"]) as session:
            seed = SamplerAdapter(session.sampler).resolve_seed(None)
            estimate_pairs(session.sampler, weights=seed)
            estimate_pairs(session.sampler, weights=seed + 1)
        return seed

    with pytest.raises(KeyboardInterrupt):
        run_unseeded(CountingSampler(interrupt_at=2))
    seed = run_unseeded(vendor := CountingSampler())
    assert len(vendor.jobs) == 1
    assert run_unseeded(CountingSampler(), rerun="new") != seed


def test_run_resumes_from_checkpoint(model, features):
    def train(vendor):
        options = {"budget": 3000, "seed": 1, "progress": False, "checkpoint": "training.jsonl"}
        with gq.Backend(vendor).open() as session:
            gq.train(
                model,
                gq.Pairs.from_labels(features, features[:, 0] > 0),
                sampler=session.sampler,
                **options,
            )

    with pytest.raises(KeyboardInterrupt):
        train(first := CountingSampler(interrupt_at=4))
    train(second := CountingSampler())
    assert 1500 < first.shots + second.shots <= 3000


def test_run_replays_default_directory_of_release_0_3_0(features):
    shutil.copytree(VERSION_1_DIRECTORY / "recordings", "recordings")
    directory_count = len(list(Path("recordings").iterdir()))
    model = gq.Similarity(gq.QAOAEmbedding(qubits=2, layers=1, features=2))

    def estimate(seeds, rerun=None):
        with gq.Backend(gq.BatchSimulator(seed=2), rerun=rerun).open() as session:
            rows, options = np.nextafter(features, 9), {"sampler": session.sampler, "shots": 20}
            results = [
                gq.estimate(model, model.initial_weights(seed), rows, features + 0.5, **options)
                for seed in seeds
            ]
        return [result.successes.tolist() for result in results], session.recorder.replayed_shots

    with pytest.raises(AmbiguousRerunError, match=r'with release 0\.3\.0.*rerun="new"'):
        estimate([4])
    assert len(list(Path("recordings").iterdir())) == directory_count
    assert estimate([4], rerun="new")[1] == 0
    successes, replayed_shots = estimate([1, 2, 3])
    assert successes[:2] == [[20, 20, 20, 20, 18, 20], [19, 17, 18, 17, 19, 18]]
    assert replayed_shots == 240
    with pytest.raises(AmbiguousRerunError, match="same request finished"):
        estimate([1, 2, 3])


@pytest.mark.parametrize("is_copy", [False, True])
def test_run_stops_where_it_diverges_from_named_directory_of_release_0_3_0(estimate_pairs, is_copy):
    shutil.copytree(Path(__file__).parent / "recording_v1", "old")
    vendor, header = CountingSampler(source=gq.Recording("old").source), Path("old/recording.json")
    expected_header = header.read_text()
    for sampler in (
        gq.RecordingSampler(vendor, "old"),
        gq.Backend(vendor, record="old").open().sampler,
    ):
        with pytest.raises(AmbiguousRerunError, match=r'with release 0\.3\.0.*rerun="replay"'):
            estimate_pairs(copy.deepcopy(sampler) if is_copy else sampler)
    assert (vendor.jobs, header.read_text()) == ([], expected_header)
    estimate_pairs(gq.Backend(vendor, record="old", rerun="replay").open().sampler)
    # The directory now has a sweep of this release at that position, so it accepts others.
    estimate_pairs(gq.RecordingSampler(vendor, "old"), weights=7)
    assert len(vendor.jobs) == 2


def test_run_replays_version_1_sweep_after_rounding_changes_gates_of_degenerate_pair():
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 2)), gq.Device.load("weber"))
    weights, vendor = model.initial_weights(0), CountingSampler()
    xa, xb = np.random.default_rng(0).normal(size=(2, 4, 4))
    xb[0] = xa[0]

    def estimate(weights):
        sampler = gq.RecordingSampler(vendor, "r")
        return gq.estimate(model, weights, xa, xb, sampler=sampler, shots=10).value.tolist()

    expected = estimate(weights)
    shutil.rmtree("r/sweeps")  # Format version 1 has no such directory.
    for direction in -9, 9:
        assert estimate(np.nextafter(weights, direction)) == expected
    with pytest.raises(AmbiguousRerunError, match="diverges"):
        estimate(weights + 1e-4)
    assert len(vendor.jobs) == 1


def test_run_of_unseeded_estimator_resumes_and_then_stops(features):
    def fit(vendor):
        settings = {"qubits": 2, "layers": 1, "steps": 2, "shots": 10, "budget": 5000}
        gq.SimilarityClassifier(sampler=gq.Backend(vendor), **settings).fit(features, [0, 1] * 3)

    with pytest.raises(KeyboardInterrupt):
        fit(first := CountingSampler(interrupt_at=3))
    fit(second := CountingSampler())
    (directory,) = Path("recordings").iterdir()
    assert first.shots + second.shots == gq.Recording(directory).jobs()["shots"].sum() <= 5000
    with pytest.raises(AmbiguousRerunError, match="same request finished"):
        fit(CountingSampler())
