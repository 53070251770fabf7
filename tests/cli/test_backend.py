"""The shared backend options: usage prediction, shot limits and the identity of a run."""

import re
import shutil
from pathlib import Path

import click
import pandas as pd
import pytest
from click.testing import CliRunner

import gqsim_cirq as gq
from gqsim_cirq._utils.digest import compute_digest
from gqsim_cirq.backends.run_request import RunRequest
from gqsim_cirq.cli.main import main
from gqsim_cirq.cli.run_identity import get_request, get_version_1_key

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "backends" / "default_recordings_v1"
PREDICT_COMMAND = "predict model.json data.csv --sampler cirq:Simulator --shots 20 --out new.csv"


@pytest.fixture
def input_files():
    for name in ("model.json", "data.csv"):
        shutil.copy(VERSION_1_DIRECTORY / name, name)


def run_command(command):
    return CliRunner().invoke(main, command.split())


def parse_command(command):
    name, *arguments = command.split()
    return main.get_command(click.Context(main), name).make_context(name, arguments)


def count_recorded_usage():
    """Returns the circuits, jobs and shots in all recordings."""
    directories = [header.parent for header in Path().rglob("recording.json")]
    records = [record for directory in directories for record in gq.Recording(directory)]
    return [sum(len(r.points) for r in records), len(records), sum(r.shots for r in records)]


@pytest.mark.parametrize(
    "command",
    [
        "fit data.csv --label kind --out new.json --qubits 2 --shots 20 --budget 1e4 --steps 2",
        "predict model.json data.csv --out new.csv --mitigation readout --max-circuits-per-job 5",
    ],
    ids=["fit", "predict"],
)
def test_dry_run_usage_matches_actual_usage(command, rng):
    command += " --sampler rehearsal"
    table = pd.DataFrame(rng.normal(size=(12, 2)), columns=["a", "b"])
    table.assign(kind=["x", "y"] * 6).to_csv("data.csv", index=False)
    classifier = gq.SimilarityClassifier(qubits=2, layers=1, steps=0, random_state=0)
    classifier.fit(table, ["x", "y"] * 6).save("model.json")

    dry_run = run_command(f"{command} --dry-run")
    assert dry_run.exit_code == 0, dry_run.output
    assert {path.name for path in Path().iterdir()} == {"data.csv", "model.json"}
    match = re.search(
        r"(\d+) circuits, (\d+) jobs, (\d+) shots", re.sub(r",(?=\d)", "", dry_run.stdout)
    )
    predicted = list(map(int, match.groups()))

    assert (
        "but the cap is max_shots="
        in run_command(f"{command} --max-shots {predicted[2] - 1}").stderr
    )
    assert count_recorded_usage() == [0, 0, 0]
    assert run_command(command).exit_code == 0
    if "at most" in dry_run.stdout:
        assert all(0 < a <= b for a, b in zip(count_recorded_usage(), predicted, strict=True))
    else:
        assert count_recorded_usage() == predicted


def test_command_session_ignores_analysis_options_blank_lines_and_rounding(input_files):
    command = "validate model.json data.csv --sampler rehearsal --shots 50 --mitigation none"
    run_command(command)
    usage = count_recorded_usage()
    assert usage[2] > 0
    text = Path("data.csv").read_text()
    Path("data.csv").write_text(text.replace("\n", "\n\n").replace("2.0", "2.0000000000000004"))
    command += " --tolerance 0.02 --expect calibrated --out other.html"
    result = run_command(command)
    assert result.exit_code != 0
    assert re.search("same request finished.*--rerun replay.*--rerun new", result.stderr)
    assert "are replayed" in run_command(f"{command} --rerun replay").stderr
    assert count_recorded_usage() == usage
    run_command(f"{command} --rerun new")
    assert count_recorded_usage() == [2 * count for count in usage]


def test_command_session_starts_new_run_for_other_data_or_options(input_files):
    assert run_command(PREDICT_COMMAND).exit_code == 0
    assert run_command(f"{PREDICT_COMMAND} --seed 1").exit_code == 0
    Path("data.csv").write_text(Path("data.csv").read_text().replace("2.0", "2.001"))
    assert run_command(PREDICT_COMMAND).exit_code == 0
    assert count_recorded_usage()[2] == 3 * 320


def test_command_session_replays_default_directory_of_release_0_3_0(input_files):
    shutil.copytree(VERSION_1_DIRECTORY / "recordings", "recordings")
    usage = count_recorded_usage()
    assert "320 are replayed" in run_command(PREDICT_COMMAND).stderr
    expected = pd.read_csv(VERSION_1_DIRECTORY / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), expected)
    assert "same request finished" in run_command(PREDICT_COMMAND).stderr
    assert count_recorded_usage() == usage


@pytest.mark.parametrize(
    ("command", "expected_digest"),
    [
        ("fit data.csv --label a --out m.json --sampler rehearsal", "3e3b261e"),
        (
            "fit data.csv --label a --id b --ignore c --untied -m 1 --shots 20 --budget 1e4 "
            "--no-header --out m.json --processor p",
            "1f84219f",
        ),
        ("validate model.json data.csv --sampler rehearsal --tolerance 0.02", "7bcf66a4"),
        ("reproduce 5 6 --sampler rehearsal --shots 10", "e1f6a2e1"),
    ],
)
def test_get_version_1_key_equals_release_0_3_0(input_files, command, expected_digest):
    assert compute_digest(get_version_1_key(parse_command(command)).encode(), 8) == expected_digest


@pytest.mark.parametrize(
    ("backend_name", "options", "is_same_request"),
    [
        ("engine", "--project other", True),
        ("engine", "--device willow_pink", True),
        ("engine", "--shots 21", False),
        ("vendor", "--device willow_pink", False),
    ],
)
def test_get_request_ignores_options_that_change_no_circuit(
    input_files, backend_name, options, is_same_request
):
    command = "validate model.json data.csv --processor p"
    first, second = (
        RunRequest.from_inputs(*get_request(parse_command(text), backend_name))
        for text in (command, f"{command} {options}")
    )
    assert first.matches(second) == is_same_request
