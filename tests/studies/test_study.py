"""The definition of a study, its validation, and its usage limits."""

import functools
import math
import shutil

import numpy as np
import pandas as pd
import pytest
from support.study_fixtures import (
    SMALL_ESTIMATE,
    SMALL_TRAINING,
    Vendor,
    run_study,
    write_iris_csv,
)

import gqsim_cirq as gq
from gqsim_cirq._utils.config import list_builtin_configs
from gqsim_cirq.studies.kinds import train


@pytest.mark.parametrize("name", list_builtin_configs("experiments"))
def test_builtin_study_passes_feasibility_checks(name):
    # Planning the widest noisy circuits takes seconds.
    study = gq.Study.load(name, **({"qubits": 10} if name == "wide_scores" else {}))
    for point in study.grid.points.values():
        point.config.check_feasibility()
    assert len(study) > 1
    assert study.grid.config.description


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budjet": 10}, "unknown key 'budjet'. Did you mean 'budget'"),
        ({"seed": 3}, "Did you mean 'seeds'"),
        ({"cases": [{"layer": 3}]}, "Did you mean 'layers'"),
        ({"report": {"targt": 1}}, "Did you mean 'target'"),
        ({"report": {"verdicts": ["least-budgt"]}}, "Did you mean 'least-budget'"),
        ({"report": {"measures": ["acuracy"]}}, "Did you mean 'accuracy'"),
        ({"report": {"axes": ["budgt"]}}, "Did you mean 'budget'"),
        ({"kind": "trian"}, "Did you mean 'train'"),
        ({"data": "mons"}, "Did you mean 'moons'"),
        ({"data_options": {"digits": [1, 2]}}, "moons.*'digits'"),
        ({"encoding": "latin-1"}, "encoding requires a data file"),
        ({"method": ["overlap", "swop"]}, "Did you mean 'swap'"),
        ({"device": "willow"}, "Did you mean 'willow_pink'"),
        ({"noise": "readout", "noise_source": "readot"}, "Did you mean 'readout'"),
        ({"optimizer": "paper", "options": {"bach": 3}}, "Did you mean 'batch'"),
        ({"optimizer": "paper", "options": {"batch": "many"}}, "options.batch"),
        ({"sampler": "qsm"}, "Did you mean 'qsim'"),
        ({"sampler": "engine", "device": "weber"}, "id of a processor"),
        ({"processor": "p", "sampler": "batch"}, 'requires sampler = "engine"'),
        ({"sampler": "vendor:mine"}, "must not start with 'vendor:'"),
        ({"sampler": "qsim", "test_shots": "exact"}, "no exact values"),
        ({"budget": []}, "empty list"),
        ({"budget": 2.5}, "budget must be an integer"),
        ({"budget": True}, "budget must be an integer"),
        ({"budget": None}, "budget.*device_seconds"),
        ({"budget": functools.reduce(lambda value, _: [value], range(5000), 1)}, "deeper than 32"),
        ({"seeds": 0}, "count from 1"),
        ({"seeds": 10**6, "layers": [1, 2]}, "2,000,000 tasks"),
        ({"noise_scale": [0, 1]}, "noise_scale requires noise"),
        ({"test_noise_scale": [0, 1]}, "test_noise_scale requires noise"),
        ({"noise": "readout", "noise_scale": -1}, "noise_scale"),
        ({"noise": "readout", "device": "none"}, "noise requires a device"),
        ({"noise": "calibrated", "device": "willow_pink", "noise_scale": [1, 90]}, "scale"),
        ({"m": [1, 3]}, r"\bm\b.*3"),
    ],
)
def test_study_rejects_invalid_settings_before_any_work(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        run_study(tmp_path / "out", SMALL_TRAINING | settings)
    assert not (tmp_path / "out").exists()


def test_study_load_rejects_deep_nesting(tmp_path):
    (path := tmp_path / "deep.toml").write_text("a=" + "[" * 5000 + "]" * 5000)
    with pytest.raises(ValueError, match="deep.toml.*deeper"):
        gq.Study.load(path)


def test_study_load_defines_the_same_tasks_as_keywords(tmp_path):
    (path := tmp_path / "study.toml").write_text(
        'data = "digit_halves"\ndata_options.digits = [0, 1]\nbudget = [1e4, 1e5]\n'
        '[[cases]]\nname = "a"\noptimizer = "paper"\noptions.batch = [20, "none"]\n'
        "[[cases]]\nlayers = 3\nbudget = 1e6\n"
    )
    expected = gq.Study(
        budget=np.array([100_000, 10_000]),
        cases=[
            {"options": {"batch": ("none", 20)}, "optimizer": "paper"},
            {"layers": 3, "budget": 10**6},
        ],
        data_options={"digits": (0, 1)},
        data="digit_halves",
        method="overlap",
    )
    assert gq.Study.load(path).grid.points.keys() == expected.grid.points.keys()
    assert len(expected) == 5
    assert len(gq.Study.load(path, budget=500, seeds=2)) == 6


def test_study_load_resolves_two_data_files_relative_to_the_definition(tmp_path):
    iris = write_iris_csv(tmp_path / "iris.csv")
    iris.iloc[::2, 3:].to_csv(tmp_path / "petals.csv", index=False)
    (path := tmp_path / "study.toml").write_text(
        'data = "iris.csv"\nright_data = "petals.csv"\nlabel = "Target"\nqubits = 2\n'
        'ignore = []\ndevice = "none"\noptimizer = "lbfgs"\nsteps = 60\nseeds = 3\n'
    )
    table = gq.Study.load(path).run(tmp_path / "out", workers=1, progress=False).table
    assert table["data"][0] == "iris.csv"
    assert table["accuracy"].mean() > table["untrained_accuracy"].mean() + 0.2


def test_run_fails_task_whose_file_changed_after_loading(tmp_path):
    iris = write_iris_csv(path := tmp_path / "iris.csv")
    study = gq.Study(**(SMALL_TRAINING | {"data": path, "label": "target"}))
    gq.Study(**SMALL_TRAINING)  # Clears the caches.
    iris[5:].to_csv(path, index=False)
    failures = study.run(tmp_path / "out", workers=1, progress=False).table["failure"]
    assert "has changed" in failures[0]


def test_run_propagates_keyboard_interrupt_and_logs_no_result(tmp_path, monkeypatch):
    def raise_interrupt(objective, weights):
        raise KeyboardInterrupt

    monkeypatch.setattr(train, "_build_optimizer", lambda *_: raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_study(tmp_path, SMALL_TRAINING | {"seeds": 2})
    assert gq.load_results(tmp_path).empty


def test_usage_bounds_actual_shots_and_max_shots_is_checked_first(tmp_path):
    vendor = Vendor("target")
    settings = SMALL_TRAINING | {"sampler": vendor, "budget": 600, "shots": 20, "seeds": 2}
    settings |= {"test_rows": 4, "references": 2}
    shot_bound = gq.Study(**settings).usage().shots
    with pytest.raises(ValueError, match="max_shots"):
        run_study(tmp_path, settings, access=gq.Backend(max_shots=shot_bound - 1))
    assert vendor.shot_count == 0
    table = run_study(tmp_path, settings, access=gq.Backend(max_shots=shot_bound)).table
    assert 0.9 * shot_bound <= vendor.shot_count <= shot_bound
    assert "loss" not in table
    assert gq.Study(**settings).usage(tmp_path).shots == 0


def test_usage_matches_recorded_jobs_under_job_limits(tmp_path):
    study = gq.Study(**SMALL_ESTIMATE, sampler=Vendor("target"), seeds=2)
    options = gq.Backend(max_circuits_per_job=2)
    usage = study.usage(access=options)
    study.run(tmp_path, access=options, progress=False)
    jobs = pd.concat(gq.Recording(path).jobs() for path in tmp_path.glob("recordings/*"))
    assert (usage.jobs, usage.shots) == (len(jobs), jobs["shots"].sum()) == (6, 1000)


def test_max_shots_limits_the_total_over_workers(tmp_path):
    study = gq.Study(**SMALL_ESTIMATE, seeds=4)
    with pytest.raises(ValueError, match="2,000.*max_shots|max_shots.*2,000"):
        study.run(tmp_path / "out", workers=2, access=gq.Backend(max_shots=1999))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("settings", [{"data": "moons", "budget": 10**5}, {"kind": "estimate"}])
def test_run_rejects_model_too_wide_to_simulate_before_any_shot(tmp_path, settings):
    vendor = Vendor("target", failure_threshold=1)
    settings = settings | {"qubits": 40, "layers": 16, "device": "none", "sampler": vendor}
    with pytest.raises(MemoryError, match="exact simulation"):
        run_study(tmp_path / "out", settings)
    assert vendor.shot_count == 0
    assert not (tmp_path / "out").exists()


def test_run_stops_at_remote_failure_and_resumes_without_resubmitting(tmp_path):
    vendor = Vendor("target", failure_threshold=500)
    study = gq.Study(**SMALL_ESTIMATE, sampler=vendor, seeds=3)
    with pytest.raises(OSError, match="service is unavailable"):
        study.run(tmp_path)
    assert gq.load_results(tmp_path)["failure"].notna().tolist() == [False, True]
    vendor.failure_threshold = math.inf
    shutil.rmtree(tmp_path / "log")
    assert len(study.run(tmp_path).done) == 3
    assert vendor.shot_count == 1500


def test_run_rejects_rerun_new(tmp_path):
    with pytest.raises(ValueError, match='rerun="new".*another output directory'):
        run_study(tmp_path, SMALL_ESTIMATE, access=gq.Backend(rerun="new"))


@pytest.mark.parametrize("sampler", ["density-matrix", "rehearsal"])
def test_run_gives_the_same_bias_on_another_sampler(tmp_path, sampler):
    settings = {"kind": "estimate", "qubits": 2, "layers": 1, "pairs": 3, "shots": 20_000}
    settings |= {"noise": "readout", "noise_scale": 20, "sampler": ["batch", sampler]}
    expected_bias, bias = run_study(tmp_path, settings).table["bias"]
    assert abs(expected_bias) > 0.03
    assert bias == pytest.approx(expected_bias, abs=0.012)
    assert (tmp_path / "recordings").exists() == (sampler == "rehearsal")
