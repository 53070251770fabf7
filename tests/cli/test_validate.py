import re
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import gqsim_cirq as gq
from gqsim_cirq.cli import validate
from gqsim_cirq.cli.main import main

USAGE_PATTERN = re.compile(r"[\d,]+ circuits, \d+ jobs, [\d,]+ shots")


@pytest.fixture(autouse=True)
def input_files(features, tmp_path):
    table = pd.DataFrame(features, columns=["a", "b"])
    table.to_csv(tmp_path / "data.csv", index=False)
    classifier = gq.SimilarityClassifier(qubits=2, layers=1, steps=0, random_state=0)
    classifier.fit(table, features[:, 0] > 0).save(tmp_path / "model.json")


def run_validate(options):
    return CliRunner().invoke(main, ["validate", "model.json", "data.csv", *options.split()])


def list_result_files():
    return sorted(Path("recordings").rglob("*.npz"))


@pytest.mark.parametrize(
    ("options", "exit_status", "expected_text"),
    [
        ("--sampler batch --seed 1", 0, "Pass:"),
        ("--noise-scale 2 --expect calibrated", 3, "Fail:"),
        ("--sampler batch --shots 3 --mitigation none", 4, "Inconclusive:"),
    ],
)
def test_validate_exit_status_follows_verdict(options, exit_status, expected_text):
    result = run_validate(options)
    assert result.exit_code == exit_status, result.output
    assert expected_text in result.stdout
    assert expected_text in Path("validation.html").read_text()


@pytest.mark.parametrize("options", ["", "--expect calibrated", "--noise-scale 2"])
def test_validate_rejects_comparison_of_default_simulator_with_itself(options):
    result = run_validate(options)
    assert result.exit_code == 2
    assert "--processor ID or --sampler NAME" in result.stderr
    assert not Path("validation.html").exists()


def test_validate_dry_run_and_replay_match_emulator_run():
    options = "--mitigation readout --shots 5000"
    dry_run = run_validate(f"{options} --sampler rehearsal --dry-run")
    assert {path.name for path in Path().iterdir()} == {"model.json", "data.csv"}
    rejected_run = run_validate(f"{options} --sampler rehearsal --max-shots 1e5")
    assert (rejected_run.exit_code, "max_shots" in rejected_run.stderr) == (1, True)
    assert not list(Path().rglob("jobs"))

    run = run_validate(f"{options} --sampler rehearsal")
    assert run.exit_code == 0, run.output
    assert run.stdout.startswith("Sampler: Rehearsal of willow_pink")
    directory = list_result_files()[0].parents[1]
    jobs = gq.Recording(directory).jobs()
    usage = f"{jobs['points'].sum():,} circuits, {len(jobs)} jobs, {jobs['shots'].sum():,} shots"
    assert USAGE_PATTERN.findall(dry_run.stdout) == USAGE_PATTERN.findall(run.stderr) == [usage]
    assert run_validate(f"{options} --sampler replay --record {directory}").stdout == run.stdout


def test_validate_defaults_to_fewer_pairs_for_wide_circuit(monkeypatch):
    options = "--sampler rehearsal --mitigation none --dry-run"
    narrow_usage = run_validate(options).stdout
    monkeypatch.setattr(validate, "_MAX_NARROW_QUBITS", 1)
    monkeypatch.setattr(validate, "_DEFAULT_WIDE_PAIR_COUNT", 1)
    assert (
        run_validate(options).stdout == run_validate(f"{options} --pairs 1").stdout != narrow_usage
    )


def test_validate_analysis_options_and_blank_lines_submit_no_shots():
    options = "--sampler rehearsal --mitigation none --seed 1"
    assert run_validate(options).exit_code == 0
    result_files = list_result_files()
    Path("data.csv").write_text(Path("data.csv").read_text() + "\n")
    assert "--rerun" in run_validate(f"{options} --tolerance 0.02").stderr
    options += " --rerun replay --expect noiseless"
    assert run_validate(options).exit_code == 3
    assert run_validate(f"{options} --tolerance 0.2").exit_code == 0
    assert list_result_files() == result_files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out data.csv", "is an input"),
        ("--sampler no_such_module:make", "Cannot import"),
        ("--sampler batch --mitigation zen", "Did you mean 'zne'"),
        ("--sampler batch --shots 2.5", "not an integer"),
        ("--sampler batch --device line", "has no calibration"),
    ],
)
def test_validate_error_names_invalid_option(options, message):
    result = run_validate(options)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
