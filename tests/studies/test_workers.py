"""Results are independent of the workers, and of crashes."""

import pandas as pd
import pytest
from support import study_processes

import gqsim_cirq as gq
from gqsim_cirq.studies import workers
from gqsim_cirq.studies.task import TaskContext

STUDY_TOML = """
data = "moons"
qubits = 2
optimizer = "spsa"
device = "line"
noise = "depolarizing_readout"
noise_scale = [0, 5]
budget = 2e4
test_rows = 30
seeds = 20

[report]
measures = []
"""


def read_results(directory):
    return pd.read_csv(directory / "results.csv").drop(columns="seconds")


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """The path of the study, and its results from one worker."""
    directory = tmp_path_factory.mktemp("reference")
    (path := directory / "study.toml").write_text(STUDY_TOML)
    gq.Study.load(path).run(directory, workers=1, progress=False)
    # Every task draws its own shots, so parallel workers that match this table do too.
    assert read_results(directory)["loss"].nunique() == 40
    return path, read_results(directory)


def test_local_workers_match_one_worker_after_sigkill(reference_run, tmp_path):
    path, expected = reference_run
    process = study_processes.start_gqsim("run", path, "--out", tmp_path, "--workers", 2)
    try:
        study_processes.wait_until(lambda: study_processes.count_log_rows(tmp_path) >= 3)
        first_worker, _ = study_processes.list_worker_processes(process)
        first_worker.kill()
        study_processes.wait_until(lambda: study_processes.count_log_rows(tmp_path) >= 10)
        orphans = study_processes.list_worker_processes(process)
    finally:
        process.kill()
        process.wait()
    assert orphans
    study_processes.wait_until(lambda: not any(map(study_processes.is_alive, orphans)))
    (log_path,) = tmp_path.glob("log/*.jsonl")
    assert b'"failure"' not in log_path.read_bytes()
    log_path.write_bytes(log_path.read_bytes()[:-40])
    gq.Study.load(path).run(tmp_path, workers=1, progress=False)
    pd.testing.assert_frame_equal(read_results(tmp_path), expected, check_exact=True)
    assert study_processes.count_log_rows(tmp_path) == 40


def test_dask_workers_match_one_worker(reference_run, tmp_path):
    pytest.importorskip("distributed")
    path, expected = reference_run
    with study_processes.start_dask_cluster(tmp_path / "dask") as (address, _):
        process = study_processes.start_gqsim(
            "run", path, "--out", tmp_path, "--scheduler", address
        )
        assert process.wait() == 0
    pd.testing.assert_frame_equal(read_results(tmp_path), expected, check_exact=True)


def test_run_on_local_workers_fails_only_the_crashing_item(monkeypatch):
    monkeypatch.setattr(workers, "MAX_ATTEMPTS", 1)
    config = study_processes.CrashingTask()
    items = [workers.WorkItem(config, TaskContext("crash", seed), {}, "") for seed in range(3)]
    first, second, third = workers.run_on_local_workers(items, 1)
    assert first["measures"] == third["measures"] == {"thread_count": "1"}
    assert "crashed" in second["failure"]


def test_local_workers_match_one_worker_with_embedding_object_and_shared_tasks(tmp_path):
    settings = {"kind": "kernel", "data": "wine", "rows": 9, "device": "none", "seeds": 2}
    study = gq.Study(**settings, embedding=gq.ZZFeatureMap(2), method="local", shots=[10, 100])
    for worker_count in (1, 2):
        results = study.run(tmp_path / str(worker_count), workers=worker_count, progress=False)
        assert len(results.done) == 4
    pd.testing.assert_frame_equal(read_results(tmp_path / "1"), read_results(tmp_path / "2"))
