import concurrent.futures
import multiprocessing
import os
import pickle

import cirq
import pytest
from cirq_google.engine import runtime_estimator

import gqsim_cirq as gq
from gqsim_cirq.backends.usage import Usage, UsageTracker


def test_usage_device_time_equals_google_estimate(model):
    sweep = cirq.Points("point", range(5000))
    job_seconds = runtime_estimator.estimate_run_sweep_time(model.circuit, sweep, 1000)
    usage = gq.usage_of(model, 200 * 200, 1000)
    assert (usage.jobs, usage.device_seconds) == (8, pytest.approx(8 * job_seconds))


@pytest.mark.parametrize("shots", [300, 1000, 3000, 7001, 10**6 + 1])
def test_usage_job_count_is_near_minimum(model, shots):
    min_job_count = -(-40_000 // (5_000_000 // shots))
    assert min_job_count <= gq.usage_of(model, 40_000, shots).jobs <= min_job_count + 1


def test_tracker_shares_counts_and_limit_with_pickled_copy():
    tracker = UsageTracker(100)
    tracker.add_usage(Usage(shots=30))
    copy = pickle.loads(pickle.dumps(tracker))  # noqa: S301
    copy.add_usage(Usage(shots=50))
    assert tracker.usage.shots == 80
    with pytest.raises(ValueError, match="needs 101 shots or more, but the cap is max_shots=100"):
        tracker.add_usage(Usage(shots=21))


def test_tracker_copy_outlives_original():
    tracker = UsageTracker(100)
    tracker.add_usage(Usage(shots=30))
    content = pickle.dumps(tracker)
    del tracker
    (copy := pickle.loads(content)).add_usage(Usage(shots=1))  # noqa: S301
    assert copy.usage.shots == 31


@pytest.mark.skipif(os.name != "posix", reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_tracker_limit_holds_across_forked_processes():
    tracker = UsageTracker(150)

    def add_until_limit():
        for _ in range(100):
            try:
                tracker.add_usage(Usage(shots=1, calls=1))
            except ValueError:
                return

    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=add_until_limit) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert tracker.usage == Usage(shots=150, calls=150)


def test_tracker_reservation_covers_inner_ones_and_excludes_other_threads():
    tracker = UsageTracker(100)

    def reserve_shots(shots):
        with tracker.reserve_usage(Usage(shots=shots)):
            pass

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with tracker.reserve_usage(Usage(shots=80)), tracker.reserve_usage(Usage(shots=50)):
            tracker.add_usage(Usage(shots=50))
            pool.submit(reserve_shots, 20).result()
            with pytest.raises(ValueError, match="needs 101 shots"):
                pool.submit(reserve_shots, 21).result()
        pool.submit(reserve_shots, 50).result()


def test_tracker_counts_nested_upper_bounds_once():
    tracker = UsageTracker()
    with tracker.reserve_usage(Usage(shots=80), keep_unused=True):
        with tracker.reserve_usage(Usage(shots=50), keep_unused=True):
            tracker.add_usage(Usage(shots=10))
        assert tracker.upper_bound.shots == 50
    assert (tracker.usage.shots, tracker.upper_bound.shots) == (10, 80)
