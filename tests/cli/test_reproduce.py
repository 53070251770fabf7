import re

import numpy as np
from click.testing import CliRunner

from gqsim_cirq.cli.main import main


def run_cli(command_line, *arguments):
    return CliRunner().invoke(
        main, [*command_line.split(), *map(str, arguments)], catch_exceptions=False
    )


def parse_shot_count(output):
    return int(re.search(r"([\d,]+) shots", output)[1].replace(",", ""))


def test_reproduce_writes_every_figure_to_report(tmp_path):
    result = run_cli("reproduce --seeds 1 --workers 1 --out", tmp_path)
    assert result.exit_code == 0, result.output
    assert (tmp_path / "report.html").read_text().count("<img") == 11
    assert len(list(tmp_path.glob("*.png"))) == 11
    assert "needs more seeds" in " ".join(result.stdout.lower().split())


def test_reproduce_uses_at_most_the_shots_of_its_dry_run(tmp_path):
    command_line = "reproduce 7 --noise calibrated --shots 10 --budget 2e4"
    arguments = command_line, "--out", tmp_path, "--record", tmp_path / "recording"
    max_shots = parse_shot_count(run_cli(*arguments, "--dry-run").stdout)
    assert "max_shots" in run_cli(*arguments, "--max-shots", max_shots - 1).stderr
    assert not list(tmp_path.iterdir())
    result = run_cli(*arguments, "--max-shots", max_shots)
    assert result.exit_code == 0, result.output
    assert 0.9 * max_shots < parse_shot_count(result.stderr) <= max_shots
    assert "10 shots per pair" in (tmp_path / "report.html").read_text()


def test_reproduce_trains_tutorial_on_data_directory(tmp_path, rng):
    labels, features = np.arange(120) % 2, rng.normal(size=(120, 12))
    features[:, 0] += 8 * labels
    np.savetxt(tmp_path / "X_mine.txt", features)
    assert "Y.csv" in run_cli("reproduce --data", tmp_path).stderr
    np.savetxt(tmp_path / "Y_mine.txt", labels)
    result = run_cli("reproduce --data", tmp_path, "--out", tmp_path / "out")
    pattern = r"accuracy is ([\d.]+) on 36 rows \(untrained ([\d.]+)"
    accuracy, untrained_accuracy = re.search(pattern, " ".join(result.stdout.split())).groups()
    assert float(accuracy) > 0.95 > 0.85 > float(untrained_accuracy)
