"""Resuming from the log, merging logs, and failures."""

import errno
import json
import os
import shutil
import threading
from pathlib import Path

import filelock
import pandas as pd
import pytest
from support.study_fixtures import SMALL_ESTIMATE, run_study

import gqsim_cirq as gq
from gqsim_cirq.studies.kinds.estimate import EstimateTask
from gqsim_cirq.studies.log import merge_logs
from gqsim_cirq.studies.results import Results

SAMPLE_DIRECTORY = Path(__file__).parent / "study_log_v1"


def run_sweep(directory, shard=(1, 1), **changes):
    settings = SMALL_ESTIMATE | {"shots": [10, 100], "seeds": 2} | changes
    return run_study(directory, settings, shard=shard)


def assert_results_equal(actual, expected):
    tables = [
        results.table.drop(columns="seconds").sort_values(["task", "seed"], ignore_index=True)
        for results in (actual, expected)
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.fixture
def executed_tasks(monkeypatch):
    """The (shots, seed) of each task that is executed."""
    calls, original_run = [], EstimateTask.run

    def record_and_run(self, context):
        calls.append((self.shots, context.seed))
        return original_run(self, context)

    monkeypatch.setattr(EstimateTask, "run", record_and_run)
    return calls


def test_run_executes_only_new_tasks_and_matches_a_single_run(tmp_path, executed_tasks):
    run_sweep(tmp_path / "extended")
    executed_tasks.clear()
    run_sweep(tmp_path / "extended")
    assert executed_tasks == []
    assert len(list(tmp_path.glob("extended/log/*"))) == 1
    results = run_sweep(tmp_path / "extended", shots=[1000, 100, 1e1], seeds=3)
    assert sorted(executed_tasks) == [(10, 2), (100, 2), (1000, 0), (1000, 1), (1000, 2)]
    assert_results_equal(results, run_sweep(tmp_path / "single", shots=[10, 100, 1000], seeds=3))
    assert results.table["error"].nunique() == 9


def test_results_follow_latest_definition_and_keep_superseded_tasks(tmp_path):
    run_sweep(tmp_path)
    results = run_sweep(tmp_path, layers=1)
    assert results.table["layers"].tolist() == [1] * 4
    assert results.elsewhere == 4
    assert Results.load(tmp_path, everything=True).axes == ["shots", "layers"]
    assert run_sweep(tmp_path).table["layers"].tolist() == [2] * 4


def test_run_resumes_from_log_truncated_at_any_byte(tmp_path, rng):
    expected = run_sweep(tmp_path / "complete")
    (path,) = tmp_path.glob("complete/log/*")
    content = path.read_bytes()
    for size in [0, content.index(b"\n"), len(content) - 1, *rng.integers(len(content), size=8)]:
        (log_directory := tmp_path / f"truncated{size}" / "log").mkdir(parents=True, exist_ok=True)
        (log_directory / path.name).write_bytes(content[:size])
        results = run_sweep(log_directory.parent)
        assert_results_equal(results, expected)
        assert results.damaged == 0


@pytest.mark.parametrize(
    "damaged_line",
    [b"\x00\x00\xff", b"[1, 2]", b"7", b'{"task": "a", "seed": 0}', b"[" * 5000 + b"]" * 5000],
    ids=["binary", "list", "number", "incomplete", "nested"],
)
def test_log_counts_damaged_line_and_its_task_reruns(tmp_path, damaged_line):
    expected = run_sweep(tmp_path)
    (path,) = tmp_path.glob("log/*")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:2], damaged_line + b"\n", *lines[3:]]))
    results = Results.load(tmp_path)
    assert (results.missing, results.damaged) == (1, 1)
    assert_results_equal(run_sweep(tmp_path), expected)


def test_merge_logs_counts_overlapping_tasks_once(tmp_path):
    run_sweep(tmp_path / "a", seeds=[0, 1, 2])
    run_sweep(tmp_path / "b", seeds=[2, 3])
    for _ in range(2):
        merge_logs([tmp_path / "a", tmp_path / "b", tmp_path / "a"], tmp_path / "merged")
    assert_results_equal(Results.load(tmp_path / "merged"), run_sweep(tmp_path / "single", seeds=4))


def test_run_partitions_tasks_among_shards(tmp_path, executed_tasks):
    for shard_index in (1, 2, 3):
        results = run_sweep(tmp_path / "sharded", shard=(shard_index, 3), seeds=4)
    assert len(executed_tasks) == len(set(executed_tasks)) == 8
    assert_results_equal(results, run_sweep(tmp_path / "single", seeds=4))


def test_run_waits_for_concurrent_run_and_repeats_no_task(tmp_path, executed_tasks, monkeypatch):
    is_waiting, original_acquire = threading.Event(), filelock.FileLock.acquire
    original_run, second_run = (
        EstimateTask.run,
        threading.Thread(target=run_sweep, args=(tmp_path,)),
    )

    def signal_and_acquire(self, **options):
        if not options:
            is_waiting.set()
        return original_acquire(self, **options)

    def start_second_run(self, context):
        if not executed_tasks:
            second_run.start()
            assert is_waiting.wait(60)
        return original_run(self, context)

    monkeypatch.setattr(filelock.FileLock, "acquire", signal_and_acquire)
    monkeypatch.setattr(EstimateTask, "run", start_second_run)
    assert len(run_sweep(tmp_path).done) == 4
    second_run.join()
    assert len(executed_tasks) == 4


def test_run_ignores_lock_file_of_dead_process(tmp_path):
    (tmp_path / ".lock-1-of-1").write_text("999999\n")
    assert len(run_sweep(tmp_path).done) == 4


def test_run_names_log_file_on_full_disk_and_resumes(tmp_path, monkeypatch):
    def raise_no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run_sweep(tmp_path / "resumed", seeds=1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_no_space)
        with pytest.raises(OSError, match=r"\.jsonl: No space left"):
            run_sweep(tmp_path / "resumed")
    assert_results_equal(run_sweep(tmp_path / "resumed"), run_sweep(tmp_path / "single"))


def test_run_logs_failure_and_retries_it(tmp_path, monkeypatch):
    original_run = EstimateTask.run

    def fail_at_seed_0(self, context):
        return original_run(self, context) if context.seed else 1 / 0

    with monkeypatch.context() as patch:
        patch.setattr(EstimateTask, "run", fail_at_seed_0)
        results = run_sweep(tmp_path / "a")
    assert results.failed["failure"].tolist() == ["ZeroDivisionError: division by zero"] * 2
    assert results.done["seed"].tolist() == [1, 1]
    assert_results_equal(run_sweep(tmp_path / "a"), run_sweep(tmp_path / "b"))


def test_run_rejects_directory_of_another_kind(tmp_path):
    run_sweep(tmp_path)
    with pytest.raises(ValueError, match="kind 'estimate'.*another output directory"):
        gq.Study(data="moons", budget=1e4).run(tmp_path)


def test_log_version_1_loads_and_counts_as_done(tmp_path, executed_tasks):
    shutil.copytree(SAMPLE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    table = gq.load_results(tmp_path)
    assert table[["shots", "seed"]].to_numpy().tolist() == [[10, 0], [10, 1], [100, 0], [100, 1]]
    (path,) = tmp_path.glob("log/*")
    assert table["error"][0] == json.loads(path.read_text().splitlines()[1])["measures"]["error"]
    assert Results.load(tmp_path).versions["cirq-core"].tolist() == ["1.7.0"]
    run_sweep(tmp_path)
    assert executed_tasks == []


def test_run_reproduces_seeded_values_of_version_1_log(tmp_path):
    expected = gq.load_results(SAMPLE_DIRECTORY)["error"].tolist()
    assert run_sweep(tmp_path).table["error"].tolist() == pytest.approx(expected)


def test_log_rejects_newer_version(tmp_path):
    shutil.copytree(SAMPLE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob("log/*")
    path.write_text(path.read_text().replace('"version":1', '"version":3'))
    with pytest.raises(ValueError, match="version 3.*Upgrade"):
        run_sweep(tmp_path)


def test_run_separates_version_1_cobyla_from_current_cobyla(tmp_path):
    # Written by release 0.3.0 with these settings and the default optimizer.
    shutil.copytree(SAMPLE_DIRECTORY.with_name("cobyla_log_v1"), tmp_path, dirs_exist_ok=True)
    settings = {"data": "moons", "qubits": 2, "device": "none", "budget": 20_000, "test_rows": 10}
    stored = gq.load_results(tmp_path).iloc[0]
    assert (stored["optimizer"], stored["pipeline"]) == ("subspace-gradient", "paper")
    rerun = run_study(tmp_path / "rerun", settings | {"optimizer": "subspace-gradient"}).table
    assert (rerun["task"][0], rerun["loss"][0]) == (stored["task"], pytest.approx(stored["loss"]))
    assert run_study(tmp_path, settings).table["loss"][0] != pytest.approx(stored["loss"])
    assert Results.load(tmp_path, everything=True).axes == ["optimizer"]
