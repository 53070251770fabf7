"""Kills a study's run and its workers at random times, and compares the results with a clean run.

python benchmarks/studies_kills.py [ROUNDS]
"""

import collections
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import psutil
from timing import print_table

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import study_processes
from support.study_processes import count_log_rows, list_worker_processes, wait_until

STUDY_TOML = """
data = ["moons", "images"]
optimizer = "spsa"
noise = "calibrated"
noise_scale = [0, 1, 5]
budget = [1e4, 1e5]
seeds = 10
report.measures = []
"""
TASK_COUNT = 120
FAULT_COLUMNS = ["runs killed", "workers killed", "last lines truncated"]


def start_run(study_path: Path, directory: Path, *options: object) -> subprocess.Popen:
    arguments = ["run", study_path, "--out", directory, *options]
    return study_processes.start_gqsim(*arguments, stderr=subprocess.DEVNULL)


def read_results(directory: Path) -> pd.DataFrame:
    return pd.read_csv(directory / "results.csv").drop(columns="seconds")


def wait_random_time(process: subprocess.Popen, directory: Path, rng: random.Random) -> None:
    """Returns while tasks are running with probability 0.75, and otherwise within 6 s."""
    if rng.random() < 0.75:
        row_count = count_log_rows(directory) + rng.randint(1, 12)
        wait_until(lambda: process.poll() is not None or count_log_rows(directory) >= row_count)
        time.sleep(rng.uniform(0, 0.2))
    else:
        time.sleep(rng.uniform(0, 6))


def run_local_trial(study_path: Path, directory: Path, rng: random.Random) -> collections.Counter:
    """Reruns the study on two workers, with injected faults, until it finishes."""
    fault_counts = collections.Counter()
    while True:
        process = start_run(study_path, directory, "--workers", 2)
        for _ in range(rng.randint(0, 2)):
            wait_random_time(process, directory, rng)
            with contextlib.suppress(IndexError, psutil.NoSuchProcess):
                rng.choice(list_worker_processes(process)).kill()
                fault_counts["workers killed"] += 1
        wait_random_time(process, directory, rng)
        if process.poll() is not None:
            assert process.returncode == 0
            return fault_counts
        orphans = list_worker_processes(process)
        process.kill()
        process.wait()
        fault_counts["runs killed"] += 1
        wait_until(lambda orphans=orphans: not any(map(study_processes.is_alive, orphans)))
        if (log_paths := sorted(directory.glob("log/*.jsonl"))) and rng.random() < 0.5:
            log_paths[-1].write_bytes(log_paths[-1].read_bytes()[: -rng.randint(1, 200)])
            fault_counts["last lines truncated"] += 1


def run_dask_trial(study_path: Path, directory: Path, rng: random.Random) -> collections.Counter:
    """Kills the run, and then a Dask worker of the resumed run."""
    fault_counts = collections.Counter()
    with study_processes.start_dask_cluster(directory.with_name("dask")) as (address, workers):
        for fault in ("runs killed", "workers killed"):
            process = start_run(study_path, directory, "--scheduler", address)
            row_count = count_log_rows(directory) + rng.randint(10, 30)
            wait_until(lambda row_count=row_count: count_log_rows(directory) >= row_count)
            (process if fault == "runs killed" else workers[0]).kill()
            fault_counts[fault] += 1
            process.wait()
        assert process.returncode == 0
    return fault_counts


def main() -> None:
    round_count, rng = int(sys.argv[1]) if sys.argv[1:] else 2, random.Random(0)
    with tempfile.TemporaryDirectory() as root:
        (study_path := Path(root, "study.toml")).write_text(STUDY_TOML)
        assert start_run(study_path, Path(root, "reference"), "--workers", 1).wait() == 0
        expected = read_results(Path(root, "reference"))
        assert len(expected) == TASK_COUNT

        def measure_trial(label: str, run_trial: Callable[..., collections.Counter]) -> list:
            fault_counts = run_trial(study_path, directory := Path(root, label), rng)
            is_identical = read_results(directory).equals(expected)
            return [label, *(fault_counts[column] for column in FAULT_COLUMNS), is_identical]

        trials = {f"2 workers, round {index + 1}": run_local_trial for index in range(round_count)}
        trials["Dask, 2 workers"] = run_dask_trial
        print_table(
            ["Run", *FAULT_COLUMNS, "identical to 1 worker"],
            (measure_trial(label, run_trial) for label, run_trial in trials.items()),
        )


if __name__ == "__main__":
    main()
