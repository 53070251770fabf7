import pandas as pd
import pytest
from click.testing import CliRunner

import gqsim_cirq as gq
from gqsim_cirq.cli.main import main

QUICK_OPTIONS = ["--no-tiling", "--mitigation", "none", "--device", "rainbow"]


def run_plan(*arguments):
    return CliRunner().invoke(main, ["plan", *map(str, arguments), *QUICK_OPTIONS])


def test_plan_prints_library_result_for_named_embedding():
    result = run_plan("--embedding", "zz", "--qubits", 2, "--rows", 12, "--device-seconds", 50)
    expected = gq.planning.plan_matrix(
        gq.Similarity(gq.ZZFeatureMap(2)),
        12,
        device_seconds=50,
        device="rainbow",
        mitigation=None,
        tiling=False,
    )
    assert result.output == f"{expected}\n"


def test_plan_writes_table_for_saved_model_and_data(tmp_path, rng):
    table = pd.DataFrame(rng.normal(size=(12, 2)), columns=["a", "b"])
    table.to_csv(tmp_path / "data.csv", index=False)
    kernel = gq.SimilarityKernel(qubits=2, layers=1, steps=1).fit(table, table.a > 0)
    kernel.save(tmp_path / "model.json")
    arguments = tmp_path / "model.json", "--data", tmp_path / "data.csv", "--rms-error", 0.2
    result = run_plan(*arguments, "--out", tmp_path / "plan.csv")
    assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "plan.csv").circuits[:2].tolist() == [144, 78]
    assert "--qubits cannot be used with MODEL" in run_plan(*arguments, "--qubits", 3).output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rows", 5], "either --device-seconds or --rms-error"),
        (["--rms-error", 0.1], "either --rows or --data"),
        (["--data", __file__, "--rms-error", 0.1], "--data requires MODEL"),
    ],
)
def test_plan_rejects_conflicting_options(arguments, message):
    result = run_plan(*arguments)
    assert result.exit_code == 2
    assert message in result.output


def test_plan_reads_data_in_number_format_of_training_file(tmp_path):
    (tmp_path / "train.csv").write_text("a;b\n1,5;2\n2,5;4\n3,5;3\n")
    kernel = gq.SimilarityKernel(qubits=2, layers=1, random_state=0)
    kernel.fit(gq.read_table(tmp_path / "train.csv")).save(tmp_path / "model.json")
    # These numbers are valid with either decimal mark.
    (tmp_path / "data.csv").write_text("a;b\n1,500;2\n2,250;4\n")
    result = run_plan(tmp_path / "model.json", "--data", tmp_path / "data.csv", "--rms-error", 0.2)
    assert result.output.startswith("A 2 x 2 matrix"), result.output
