import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_iris

import gqsim_cirq as gq
from gqsim_cirq.cli.main import main

PUBLISHED_DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"


def run_command(line, *arguments, expect_failure=False):
    result = CliRunner().invoke(main, [*line.split(), *map(str, arguments)], catch_exceptions=False)
    assert bool(result.exit_code) == expect_failure, result.output
    return result


def run_predict(line, *arguments):
    return pd.read_csv(io.StringIO(run_command(f"predict m.json {line}", *arguments).stdout))


def parse_score(result, model_name="trained circuit"):
    """Returns the first score of `model_name` in the output of `gqsim fit`."""
    return float(re.search(rf"^{model_name} +(\S+)", result.stdout, re.MULTILINE)[1])


@pytest.fixture(autouse=True)
def flowers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=["sepal_l", "sepal_w", "petal_l", "petal_w"])
    table = table.assign(id=[f"f{i}" for i in range(150)], species=iris.target_names[iris.target])
    table.to_csv("flowers.csv", index=False)
    table.drop(columns=["petal_l", "petal_w"]).to_csv("sepals.csv", index=False)
    table.drop(columns=["sepal_l", "sepal_w"])[::-1].to_csv("petals.csv", index=False)
    return table


def test_predict_matches_columns_by_name_and_copies_ids(flowers):
    result = run_command("fit flowers.csv --label Species --out m.json --seed 1 --steps 40")
    assert "ids: 'id'" in result.stderr
    queries = flowers.iloc[::-1, ::-1].rename(columns=str.upper).drop(columns="SPECIES")
    queries.iloc[0, 1:] = np.nan
    queries.to_csv("queries.csv", sep=";", decimal=",", index=False)
    output = run_predict("queries.csv")
    assert list(output["ID"]) == list(queries["ID"])
    assert np.mean(output["prediction"] == flowers["species"].to_numpy()[::-1]) > 0.94


def test_fit_prints_majority_baseline_and_bounded_interval(flowers):
    flowers[:60].to_csv("imbalanced.csv", index=False)
    result = run_command("fit imbalanced.csv --label species --out m.json --steps 5")
    assert parse_score(result, "majority class") == pytest.approx(10 / 12, abs=1e-3)
    assert parse_score(result) == parse_score(result, "logistic regression") == 1
    assert f"{0.025 ** (1 / 12):.3f} to 1.000" in result.stdout


def test_fit_is_reproducible_with_shots():
    line = "fit flowers.csv --label species --budget 2e4 --noise calibrated --qubits 2 --shots 200"
    first, second = (run_command(line, "--out", path).stdout for path in ("m.json", "n.json"))
    assert first.replace("m.json", "n.json") == second
    assert Path("m.json").read_text() == Path("n.json").read_text()
    sampled, exact = run_predict("flowers.csv"), run_predict("flowers.csv --exact")
    assert 0 < (sampled["p(setosa)"] - exact["p(setosa)"]).abs().mean() < 0.05


def test_fit_reads_numpy_files_with_ordinal_classes(flowers):
    np.save("x.npy", flowers.iloc[:, :4].to_numpy())
    np.savetxt("y.txt", np.arange(150) // 50)
    result = run_command("fit x.npy --label y.txt --order 2,1,0 --out m.json --steps 100")
    assert "mean error" in result.stdout
    assert parse_score(result) > parse_score(result, "untrained circuit") >= 0.3
    assert np.mean(run_predict("x.npy")["prediction"] == np.arange(150) // 50) > 0.9


def test_predict_reads_headerless_file_with_or_without_label(flowers):
    flowers.drop(columns="id").iloc[:, ::-1].to_csv("labelled.csv", header=False, index=False)
    flowers.iloc[:, 3::-1].to_csv("unlabelled.csv", header=False, index=False)
    run_command("fit labelled.csv --label first --out m.json --steps 5 --holdout 0")
    pd.testing.assert_frame_equal(run_predict("labelled.csv"), run_predict("unlabelled.csv"))


def test_predict_uses_training_number_format_and_keeps_empty_rows():
    rows = [
        f"{500 + 7 * i};{i % 5},5;tiède\n{5 + i % 5}.{100 + i};{i % 4},5;chère\n" for i in range(20)
    ]
    Path("train.csv").write_text("prix;x;classe\n" + "".join(rows), encoding="cp1252")
    run_command("fit train.csv --label classe --steps 3 --encoding cp1252 --out m.json")
    Path("queries.csv").write_text("prix;x\n8.500;1\n;\n8500;1\n600;1\n", encoding="utf-16")
    output = run_predict("queries.csv --encoding utf-16")
    assert list(output["prediction"][[0, 2, 3]]) == ["chère", "chère", "tiède"]
    assert list(output.iloc[0]) == list(output.iloc[2])


def test_fit_matches_two_tables_by_class_or_id(flowers):
    line = "fit sepals.csv --right petals.csv --out m.json --steps 100"
    assert "CCA" in run_command(f"{line} --label species").stdout
    assert np.mean(run_predict("sepals.csv")["prediction"] == flowers["species"]) > 0.7
    assert len(gq.load_model("m.json").references_) == 150
    run_command(f"{line} --ignore species")
    second_matches = run_predict("sepals.csv --top 2")["match 2"].str[1:].astype(int)
    assert np.mean(second_matches[:50] < 50) > 0.9
    assert len(gq.load_model("m.json").references_) == 150


def test_fit_reads_pair_list_with_pos_label():
    left, right = np.random.default_rng(0).integers(150, size=(2, 400))
    is_similar = (left < 50) == (right < 50)
    pairs = pd.DataFrame({"left": [f"f{i}" for i in left], "right": [f"f{i}" for i in right]})
    pairs.assign(kind=np.where(is_similar, "genuine", "impostor")).to_csv("pairs.csv", index=False)
    line = "fit sepals.csv --right petals.csv --ignore species --pairs pairs.csv --out m.json"
    assert "--pos-label" in run_command(line, expect_failure=True).stderr
    assert "AUC" in run_command(f"{line} --steps 100 --pos-label genuine").stdout
    assert np.mean(run_predict("sepals.csv --pairs pairs.csv")["prediction"] == is_similar) > 0.9


def test_predict_completes_graph(flowers):
    flowers[::5].drop(columns="species").to_csv("nodes.csv", index=False)
    rows = [
        (f"f{u}", f"f{v}", 1 * (u // 50 == v // 50))
        for u in range(0, 150, 5)
        for v in range(0, u, 5)
    ]
    pairs = pd.DataFrame(rows, columns=["source", "target", "edge"])
    pairs[::3].to_csv("known.csv", index=False)
    pairs.to_csv("all.csv", index=False)
    result = run_command("fit nodes.csv --edges known.csv --out m.json --steps 100")
    assert parse_score(result) > parse_score(result, "untrained circuit")
    output = run_predict("all.csv")
    assert list(output["known"]) == [index % 3 == 0 for index in range(len(pairs))]
    assert np.mean(output["prediction"] == pairs["edge"]) > 0.9
    assert len(run_predict("")) == output["prediction"].sum()
    assert "f10" in run_predict("nodes.csv")["prediction"][0].split("; ")


def test_fit_prints_accuracy_of_saved_graph_model(rng):
    x, is_pair = rng.normal(size=(60, 2)), ~np.eye(60, dtype=bool)
    edge_probabilities = 0.2 * np.exp(-((x[:, np.newaxis] - x) ** 2).sum(axis=2) / 2)
    adjacency = is_pair & (rng.random((60, 60)) < edge_probabilities)
    pd.DataFrame(x, columns=["a", "b"]).to_csv("nodes.csv", index_label="id")
    pd.DataFrame(np.argwhere(adjacency), columns=["source", "target"]).to_csv("e.csv", index=False)
    result = run_command("fit nodes.csv --edges e.csv --directed --steps 30 --out m.json")
    predictions = gq.load_model("m.json").predict(np.argwhere(is_pair))
    assert np.mean(predictions == adjacency[is_pair]) == pytest.approx(
        parse_score(result), abs=0.05
    )
    assert parse_score(result, "majority class") == pytest.approx(1 - adjacency.mean(), abs=0.01)


@pytest.mark.parametrize(("option", "test_size"), [("", 100), ("--holdout 0.2", 200)])
def test_fit_uses_explicit_holdout_with_shots(rng, option, test_size):
    pd.DataFrame({"x": rng.normal(size=1000), "y": np.arange(1000) % 2}).to_csv(
        "t.csv", index=False
    )
    result = run_command(f"fit t.csv --label y --shots 1 --steps 0 --out m.json {option}")
    assert f"on {test_size} held-out rows" in result.stdout
    assert f"fitted on {1000 - test_size} rows" in result.stdout


def test_fit_checks_training_and_scoring_against_max_shots():
    line = "fit flowers.csv --label species --out m.json --budget 5000 --shots 10"
    dry_run_output = run_command(f"{line} --dry-run").stdout
    shot_count = int(re.search(r"([\d,]+) shots", dry_run_output)[1].replace(",", ""))
    # Two models are scored, each on 30 rows with at least 20 references.
    assert shot_count >= 4000 + 2 * 30 * 20 * 10
    result = run_command(f"{line} --max-shots {shot_count - 1} --record raw", expect_failure=True)
    assert "--max-shots" in result.stderr
    assert not Path("m.json").exists()
    assert not list(Path("raw").rglob("*.npz"))
    run_command(f"{line} --max-shots {shot_count} --record raw")
    assert 0.95 * shot_count < gq.Recording("raw").jobs().shots.sum() <= shot_count


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit flowers.csv --out m.json", "One of --label"),
        ("fit flowers.csv --label specie --out m.json", "Did you mean 'species'"),
        ("fit flowers.csv --label petal_l --out m.json", "continuous"),
        ("fit flowers.csv --label id --out m.json", "Is this the label column"),
        ("fit flowers.csv --label species --out flowers.csv", "is an input"),
        ("fit flowers.csv --label species --out flowers.csv/m.json", "Cannot write"),
        ("fit flowers.csv --label species --directed --out m.json", "requires --edges"),
        ("fit flowers.csv --label species --pos-label a --out m.json", "requires --pairs"),
        ("fit flowers.csv --label species --order setosa,virginica --out m.json", "'versicolor'"),
        ("predict sepals.csv petals.csv --out flowers.csv/p.csv", "Cannot write"),
        ("predict flowers.csv flowers.csv", "not a gqsim-model file"),
    ],
)
def test_command_rejects_invalid_arguments(line, message):
    assert message in run_command(line, expect_failure=True).stderr


@pytest.mark.skipif(not PUBLISHED_DATA_DIRECTORY.exists(), reason="published data sets are absent")
@pytest.mark.parametrize(
    ("name", "label", "row_count", "min_accuracy"),
    [
        ("penguins/penguins.csv", "species", 344, 0.97),
        ("wine_quality/winequality-red.csv", "quality", 1599, 0.55),
    ],
)
def test_fit_reads_published_files_unmodified(name, label, row_count, min_accuracy):
    path = PUBLISHED_DATA_DIRECTORY / name
    run_command(f"fit --label {label} --out m.json --steps 50", path)
    output, table = run_predict("", path), pd.read_csv(path, sep="[,;]", engine="python")
    assert len(output) == row_count
    labels = table.iloc[:, 0 if label == "species" else -1]
    assert np.mean(output["prediction"] == labels) > min_accuracy


def test_fit_passes_model_options_to_estimator():
    options = (
        "--embedding qaoa-line --qubits 3 --features 2 --spread 0.3 --hybrid --max-bit-flips 1"
    )
    run_command(f"fit flowers.csv --label species --out m.json --steps 2 {options}")
    model = gq.load_model("m.json")
    assert (model.spread_, model.similarity_.max_bit_flips) == (0.3, 1)
    # Per layer 2 couplings and 3 rotations, then a 2 x 3 linear layer.
    assert model.similarity_.num_weights == 2 * (2 + 3) + 6
    assert len(run_predict("flowers.csv")) == 150
    result = run_command(
        "fit flowers.csv --label species --out m.json --spread x", expect_failure=True
    )
    assert "--spread" in result.output


def test_fit_stores_candidate_measurements_for_tomography():
    options = "--qubits 2 --layers 1 --method tomography --shots 20 --budget 20000 --steps 1"
    run_command(f"fit sepals.csv --right petals.csv --label species --out m.json {options}")
    assert len(gq.load_model("m.json").reference_measurements_) == 150
    assert len(run_predict("sepals.csv")) == 150
