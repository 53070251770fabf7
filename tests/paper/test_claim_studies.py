import pytest
from click.testing import CliRunner

from gqsim_cirq.cli.main import main


def run_study(name, overrides, output_directory):
    """Returns the output of `gqsim run` in lower case and on one line."""
    arguments = ["run", name, "--workers", "1", "--out", str(output_directory)]
    arguments += [argument for override in overrides for argument in ("--set", override)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.lower().split())


def test_optimizers_by_shots_study_refutes_claim(tmp_path):
    overrides = ["budget=1e6", "optimizer=[paper,spsa]", "seeds=6"]
    assert ". fails." in run_study("optimizers_by_shots", overrides, tmp_path)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("fresh_batches", ["steps=40"]),
        ("class_ratio", ["steps=5", "m=[1,2]"]),
        ("landscapes", ["points=9"]),
        ("optimizers_by_time", ["device_seconds=300"]),
    ],
)
def test_claim_study_with_one_seed_writes_plot_and_is_inconclusive(name, overrides, tmp_path):
    assert ". needs more seeds." in run_study(name, [*overrides, "seeds=1"], tmp_path)
    assert list(tmp_path.glob("*.png"))
