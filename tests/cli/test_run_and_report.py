"""`gqsim run` and `gqsim report`, and `gqsim list` for studies."""

import re

import pandas as pd
from support.study_fixtures import invoke_gqsim, write_iris_csv

import gqsim_cirq as gq
from gqsim_cirq.studies.kinds.train import TrainTask


def test_run_escapes_user_text_in_page_and_csv(tmp_path):
    names = ["=1+1 <img src=x onerror=alert(1)>.csv", r"$\nope$ & _b.csv"]
    iris = write_iris_csv(tmp_path / "iris.csv")
    for start, name in enumerate(names):
        iris[start::2].to_csv(tmp_path / name, index=False)
    (path := tmp_path / "study.toml").write_text(
        "name = '<script>a</script>'\ndescription = '<b>x</b>'\n"
        f"data = ['{names[0]}', '{names[1]}']\n"
        'label = "target"\nqubits = 2\ndevice = "none"\noptimizer = "lbfgs"\nsteps = 2\n'
        '[report]\nmeasures = ["accuracy"]'
    )
    assert invoke_gqsim("run", path, "--out", tmp_path, "--workers", 1).exit_code == 0
    page = (tmp_path / "report.html").read_text()
    assert "&lt;img src=x" in page
    assert not any(tag in page for tag in ("<script", "<b>", "<img src=x"))
    for file_name in ("results.csv", "summary.csv"):
        assert pd.read_csv(tmp_path / file_name)["data"].tolist() == [f"'{names[0]}", names[1]]
    assert gq.load_results(tmp_path)["data"].tolist() == names


def test_run_quickstart_matches_dry_run_and_report_from_log(tmp_path):
    output_directory, merged_directory = tmp_path / "first", tmp_path / "merged"
    arguments = ["run", "quickstart", "--out", output_directory, "--workers", 1, "--noise-scale", 1]
    arguments += ["--set", "seeds=3", "--set", "budget=[1e3,1e6]"]
    dry_run_output = invoke_gqsim(*arguments, "--dry-run").output
    shot_bound = int(re.search(r"([\d,]+) shots", dry_run_output)[1].replace(",", ""))
    assert invoke_gqsim(*arguments, "--max-shots", shot_bound - 1).exit_code == 1
    assert not output_directory.exists()
    run_result = invoke_gqsim(*arguments, "--max-shots", shot_bound)
    assert run_result.exit_code == 0

    table = pd.read_csv(output_directory / "results.csv")
    row_count = len(gq.make_task("digit_halves", digits=(0, 3, 4)).test_xa)
    # Trained and untrained weights, 10 references for each of 3 classes, and 100 shots per pair.
    shot_count = table["shots_used"].sum() + len(table) * 2 * row_count * 30 * 100
    assert 0.99 * shot_bound <= shot_count <= shot_bound
    largest_budget = table.query("budget == 1e6")
    assert largest_budget["accuracy"].mean() > largest_budget["untrained_accuracy"].mean() + 0.2
    assert f" {largest_budget['accuracy'].mean():.2f} " in run_result.stdout

    report_result = invoke_gqsim("report", output_directory, "--out", merged_directory)
    assert report_result.stdout.replace("merged", "first").strip() == run_result.stdout.strip()
    expected_csv = (output_directory / "results.csv").read_bytes()
    assert (merged_directory / "results.csv").read_bytes() == expected_csv
    assert (merged_directory / "accuracy-by-budget.png").read_bytes().startswith(b"\x89PNG")
    assert b"/Type3" not in (merged_directory / "accuracy-by-budget.pdf").read_bytes()


def test_run_reports_cause_when_all_tasks_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(TrainTask, "run", lambda self, context: 1 / 0)
    options = ["--out", tmp_path, "--set", "budget=1e4", "--workers", 1]
    result = invoke_gqsim("run", "quickstart", *options)
    assert result.exit_code == 1
    assert "32 tasks failed" in result.stdout
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text()


def test_run_rejects_deeply_nested_override():
    result = invoke_gqsim("run", "quickstart", "--set", "budget=" + "[" * 5000 + "]" * 5000)
    assert "budget is nested too deeply" in result.output


def test_report_rejects_directory_without_log(tmp_path):
    assert "has no study log" in invoke_gqsim("report", tmp_path).output


def test_list_copies_study_and_never_overwrites(tmp_path):
    output = invoke_gqsim("list").output
    assert all(name in output for name in ("quickstart", "weber", "calibrated"))
    assert invoke_gqsim("list", "quickstart", "--copy", tmp_path).exit_code == 0
    path = tmp_path / "quickstart.toml"
    assert gq.Study.load(path).grid.points.keys() == gq.Study.load("quickstart").grid.points.keys()
    path.write_text("edited")
    assert "exists" in invoke_gqsim("list", "quickstart", "--copy", path).output
    assert path.read_text() == "edited"
    assert "Did you mean 'quickstart'" in invoke_gqsim("list", "quikstart").output
