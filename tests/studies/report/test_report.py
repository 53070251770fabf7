"""The verdicts, tables, plots and page of a study's report."""

import functools
import math

import pandas as pd
import pytest
from support.study_fixtures import (
    get_verdict_texts,
    run_study,
    run_synthetic_study,
    write_iris_csv,
)

import gqsim_cirq as gq
from gqsim_cirq.studies.report.plots import plot_curves, plot_standard_figures
from gqsim_cirq.studies.report.tables import build_display_table
from gqsim_cirq.studies.report.targets import (
    build_least_budget_section,
    build_noise_limit_section,
    find_crossing,
)


def compute_measures(config, seed):
    accuracy = math.log10(config.budget) / 6 - config.noise_scale / 100 + (seed - 1) / 100
    return {"accuracy": accuracy, "untrained_accuracy": 0.3}


@pytest.fixture
def run_sweep(tmp_path):
    """Runs a study with the closed-form measures of `compute_measures`."""
    return functools.partial(
        run_synthetic_study, tmp_path, compute_measures, noise="readout", seeds=3
    )


def test_find_crossing_of_non_monotonic_minimized_measure():
    curve = pd.DataFrame({"x": [1, 10, 100, 1000], "value": [0.1, 0.4, 0.3, 0.1]})
    curve = curve.assign(low=curve["value"] - 0.05, high=curve["value"] + 0.15)
    crossing = find_crossing(curve, "x", 0.2, is_maximized=False, improves_with_x=True)
    assert (crossing.x, crossing.low, crossing.high) == pytest.approx((10**2.5, 10**2.25, math.inf))
    assert crossing.recoveries == (1,)


def test_least_budget_matches_closed_form(run_sweep):
    results = run_sweep(budget=[1e3, 1e4, 1e5], noise_scale=[0, 1, 40], report={"target": 0.79})
    # 10 ** (6 * 0.8) shots. The interval's half-width is 4.303 * 0.01 / sqrt(3) = 0.0248.
    assert get_verdict_texts(build_least_budget_section(results)) == [
        "With noise scale 1, held-out accuracy reaches 0.79 at about 63,000 training shots (95% "
        "interval: 45,000 to 89,000)."
    ]


def test_noise_limit_matches_closed_form(run_sweep):
    results = run_sweep(budget=1e3, noise_scale=[0, 40], report={"target": 0.29})
    assert get_verdict_texts(build_noise_limit_section(results)) == [
        "Held-out accuracy meets 0.29 up to a noise scale of about 21 (95% interval: 19 to 23)."
    ]


@pytest.mark.parametrize(
    ("target", "expected_budget_text", "expected_noise_text"),
    [
        (0.1, "by 1,000 training shots", "still meets"),
        (0.95, "even at 100,000", "even at noise scale 0"),
    ],
)
def test_verdicts_do_not_extrapolate(run_sweep, target, expected_budget_text, expected_noise_text):
    results = run_sweep(budget=[1e3, 1e5], noise_scale=[0, 1], report={"target": target})
    assert expected_budget_text in get_verdict_texts(build_least_budget_section(results))[0]
    assert expected_noise_text in get_verdict_texts(build_noise_limit_section(results))[0]


def test_noise_limit_is_never_negative(run_sweep):
    results = run_sweep(budget=[1e3, 1e6], noise_scale=[0, 40], report={"target": 0.8})
    table = build_noise_limit_section(results).parts[-1]
    assert list(table["noise scale"]) == ["not met even at 0", "20"]


def test_report_has_no_target_unless_one_is_set(run_sweep):
    results = run_sweep(budget=[1e3, 1e4], noise_scale=[0, 1])
    assert build_least_budget_section(results) is None
    assert build_noise_limit_section(results) is None
    _, figure = next(plot_standard_figures(results))
    assert {line.get_label() for line in figure.axes[0].get_lines()} == {"0", "1", "untrained"}


def test_display_table_and_curves_show_logged_values(run_sweep):
    results = run_sweep(budget=[1e6, 1e3], noise_scale=[10, 0])
    assert build_display_table(results, "accuracy", 9)[1].to_numpy().tolist() == [
        ["0", "0.30 ± 0.00", "0.50 ± 0.02", "1.00 [0.98, 1.00]"],
        ["10", "0.30 ± 0.00", "0.40 ± 0.02", "0.90 ± 0.02"],
    ]
    (axis,) = plot_curves(results, "accuracy", "budget", "noise_scale").axes
    assert {line.get_label(): line.get_ydata() for line in axis.get_lines()} == {
        "0": pytest.approx([0.5, 1]),
        "10": pytest.approx([0.4, 0.9]),
        "untrained": pytest.approx([0.3, 0.3]),
    }


def test_write_report_handles_ragged_grid_of_cases(run_sweep, tmp_path):
    cases = [{"name": "deep", "layers": 3, "m": 1}, {"name": "plain", "budget": [1e3, 1e5, 1e6]}]
    results = run_sweep(budget=[1e3, 1e4], cases=cases)
    assert results.axes == ["budget", "case"]
    text = gq.write_report(tmp_path, target=0.6)
    assert "With deep, held-out accuracy reaches 0.6" in text
    assert "With plain, held-out accuracy reaches 0.6" in text
    assert pd.read_csv(tmp_path / "results.csv", dtype=str)["m"][0] == "1"


def test_write_report_compares_two_models(tmp_path):
    iris = write_iris_csv(data_path := tmp_path / "iris.csv")
    model_paths = [tmp_path / "a.json", tmp_path / "b.json"]
    for qubit_count, path in enumerate(model_paths, 2):
        classifier = gq.SimilarityClassifier(qubits=qubit_count, layers=1, steps=0, random_state=0)
        classifier.fit(iris.drop(columns="target"), iris["target"]).save(path)
    settings = {"kind": "evaluate", "model": model_paths, "data": data_path, "device": "none"}
    results = run_study(
        tmp_path, settings | {"test_rows": 20, "report": {"measures": ["accuracy"]}}
    )
    assert results.axes == ["model"]
    assert results.table["data"].tolist() == [str(data_path)] * 2
    text = gq.write_report(tmp_path)
    assert "a.json" in text
    assert "b.json" in text


def test_write_report_distinguishes_versions_of_edited_data_file(tmp_path):
    iris = write_iris_csv(path := tmp_path / "iris.csv")
    for row_count in (150, 140):
        iris[:row_count].to_csv(path, index=False)
        run_synthetic_study(tmp_path, compute_measures, data=path, label="target", budget=1e3)
    assert gq.write_report(tmp_path, everything=True).count("iris.csv (") == 2
    assert pd.read_csv(tmp_path / "summary.csv")["data"].nunique() == 2
