"""Intervals over seeds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.study_fixtures import run_synthetic_study

from gqsim_cirq.studies.results import summarize_over_seeds, summarize_paired_difference


def test_summarize_over_seeds_gives_students_interval_of_seed_means(rng):
    values = rng.normal(size=(5, 3))
    table = pd.DataFrame({"seed": np.repeat(range(5), 3), "arm": [*"abc"] * 5, "y": values.ravel()})
    for row, sample in [
        (summarize_over_seeds(table, "y", []).iloc[0], values.mean(axis=1)),
        (summarize_over_seeds(table, "y", ["arm"]).iloc[1], values[:, 1]),
        (summarize_paired_difference(table, "y", "arm", "c", "a"), values[:, 2] - values[:, 0]),
    ]:
        expected = stats.ttest_1samp(sample, 0).confidence_interval()
        assert (row["low"], row["high"]) == pytest.approx(expected)


@pytest.mark.parametrize("seed_count", [6, 9, 20])
def test_summarize_over_seeds_gives_sign_test_interval_of_median(rng, seed_count):
    values = rng.exponential(size=(2, seed_count))
    table = pd.DataFrame({"seed": [*range(seed_count)] * 2, "arm": np.repeat([1, 0], seed_count)})
    summary = summarize_over_seeds(table.assign(y=values.ravel()), "y", ["arm"], "median")
    for row, sample in zip(summary.itertuples(), values, strict=True):
        assert (row.low, row.high) == tuple(stats.quantile_test(sample).confidence_interval())
    assert summarize_over_seeds(table[:5].assign(y=1.0), "y", [], "median")["low"].isna().all()


def test_summary_clips_only_fractions_to_the_unit_interval(tmp_path):
    values = [1.0, 1.0, 0.9]

    def compute_measures(config, seed):
        return {
            "accuracy": values[seed],
            "untrained_accuracy": 1 - values[seed],
            "loss": values[seed],
        }

    results = run_synthetic_study(tmp_path, compute_measures, seeds=3)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert high > 1
    expected_bounds = {
        "accuracy": [low, 1],
        "untrained_accuracy": [0, 1 - low],
        "loss": [low, high],
    }
    for measure, expected in expected_bounds.items():
        assert results.summary(measure).loc[0, ["low", "high"]].tolist() == pytest.approx(expected)
