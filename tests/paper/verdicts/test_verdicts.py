"""Each verdict holds or fails as it should on synthetic logs with a known effect."""

import re

import numpy as np
import pytest
from support.study_fixtures import get_verdict_texts, run_synthetic_study

from gqsim_cirq.paper.verdicts.report import VERDICTS
from gqsim_cirq.studies.grid import VERDICT_NAMES

SEED_COUNT = 8
CURVE_MEASURES = {"steps_used": 10, "curve_steps": [1, 10], "curve": [0.3, 0.1]}


def get_outcomes(name, directory, compute_measures, **settings):
    """Returns the outcome of each claim, such as "Holds" or "Holds only with ..."."""
    results = run_synthetic_study(directory, compute_measures, **({"seeds": SEED_COUNT} | settings))
    pattern = r"\. ((?:Holds|Fails|Needs more seeds).*?)\. "
    return [re.search(pattern, text)[1] for text in get_verdict_texts(VERDICTS[name](results))]


def draw_noise(*seeds):
    return np.random.default_rng(seeds).normal(scale=0.005)


def test_verdicts_implement_every_valid_name():
    assert tuple(VERDICTS) == VERDICT_NAMES


@pytest.mark.parametrize("name", VERDICT_NAMES[2:])
def test_verdict_names_its_requirement_if_inapplicable(tmp_path, name):
    results = run_synthetic_study(tmp_path, lambda config, seed: {"accuracy": 0.5})
    (text,) = get_verdict_texts(VERDICTS[name](results))
    assert text.startswith("No verdict: it needs")


@pytest.mark.parametrize(
    ("gain", "seed_count", "expected"),
    [(0.05, 8, "Holds"), (0, 8, "Fails"), (-0.05, 8, "Fails"), (0.05, 5, "Needs more seeds")],
)
def test_fresh_batches_verdict_requires_significant_gain(tmp_path, gain, seed_count, expected):
    def compute_measures(config, seed):
        is_resampled = not config.options
        loss = 0.2 - gain * is_resampled + draw_noise(seed, is_resampled)
        return CURVE_MEASURES | {"loss": loss}

    cases = [{"name": "fresh batches"}, {"name": "fixed", "options": {"fresh": False}}]
    settings = {"kind": "curve", "cases": cases, "seeds": seed_count}
    assert get_outcomes("fresh-batches", tmp_path, compute_measures, **settings) == [expected]


@pytest.mark.parametrize(
    ("mean_slope", "std_slope", "expected"),
    [(0.05, 0, ["Holds", "Fails"]), (0, 0.02, ["Fails", "Holds"]), (-0.05, 0, ["Fails", "Fails"])],
)
def test_measured_qubits_verdict_separates_mean_from_variance(
    tmp_path, mean_slope, std_slope, expected
):
    def compute_measures(config, seed):
        deviation = (-1) ** seed * std_slope * config.m + draw_noise(seed, config.m)
        return CURVE_MEASURES | {"loss": 0.3 + mean_slope * config.m + deviation}

    settings = {"kind": "curve", "m": [1, 2, 4]}
    assert get_outcomes("measured-qubits", tmp_path, compute_measures, **settings) == expected


@pytest.mark.parametrize(("best_m", "expected"), [(2, "Holds"), (3, "Fails")])
def test_class_ratio_verdict_compares_predicted_m_with_best_m(tmp_path, best_m, expected):
    def compute_measures(config, seed):
        # ζ(m) = 1 / (2 ** m - 1), so the rule predicts m = 2.
        distance = 0.05 * abs(config.m - best_m) + draw_noise(seed, config.m)
        return {"pair_ratio": 1 / 3, "loss": 0.1 + distance, "accuracy": 0.9 - distance}

    settings = {"kind": "curve", "m": [1, 2, 3], "report": {"measures": ["loss", "accuracy"]}}
    assert get_outcomes("class-ratio", tmp_path, compute_measures, **settings) == [expected] * 2


@pytest.mark.parametrize(
    ("excess_losses", "expected"),
    [
        ((-0.05, 0), "Holds"),
        ((0.05, 0.05), "Fails"),
        ((-0.05, 0.05), "Holds only with 1,000 training shots"),
    ],
)
def test_optimizers_verdict_evaluates_each_budget(tmp_path, excess_losses, expected):
    def compute_measures(config, seed):
        is_paper = config.optimizer == "paper"
        excess = is_paper * excess_losses[config.budget > 1000]
        return {"loss": 0.2 + excess + draw_noise(seed, is_paper)}

    settings = {"optimizer": ["paper", "spsa"], "budget": [1e3, 1e4]}
    assert get_outcomes("optimizers", tmp_path, compute_measures, **settings) == [expected]


@pytest.mark.parametrize(
    ("minima_counts", "expected"),
    [((0, 0), "Holds"), ((4, 4), "Fails"), ((4, 0), "Holds only with batch 80")],
)
def test_smooth_landscape_verdict_evaluates_each_batch_size(tmp_path, minima_counts, expected):
    def compute_measures(config, seed):
        measures = dict.fromkeys(("scatter", "resolution", "offset"), 0.01)
        measures |= dict.fromkeys(("losses", "noiseless_losses"), (0.2, 0.1, 0.2))
        return measures | {"false_minima": minima_counts[config.batch == 80] + seed % 2}

    settings = {"kind": "landscape", "reach": 1, "batch": [10, 80]}
    assert get_outcomes("smooth-landscape", tmp_path, compute_measures, **settings) == [expected]


@pytest.mark.parametrize(
    ("std_at_100", "moons_exponent", "gain", "expected"),
    [
        (0.1, -0.5, 10, ["Holds", "Holds", "Holds"]),
        (0.01, -1, 0.01, ["Holds only for the standard deviation", "Fails", "Fails"]),
    ],
)
def test_batch_noise_verdict_evaluates_magnitude_exponent_and_gain(
    tmp_path, std_at_100, moons_exponent, gain, expected
):
    def compute_measures(config, seed):
        exponent = moons_exponent if config.data == "moons" else -0.5
        scatter = std_at_100 * (config.batch / 100) ** exponent * (1 + draw_noise(seed))
        return {"scatter": scatter, "gain": gain, "trained_loss": 0.1, "losses": [0.1, 0.2]}

    settings = {"kind": "landscape", "data": ["blobs", "moons"], "batch": [10, 1000]}
    assert get_outcomes("batch-noise", tmp_path, compute_measures, **settings) == expected


@pytest.mark.parametrize(
    ("gains", "expected"),
    [((0.1, 0.1), "Holds"), ((-0.1, 0.1), "Holds only with bandwidth 1"), ((0, -0.1), "Fails")],
)
def test_wide_scores_verdict_uses_the_widest_circuits(tmp_path, gains, expected):
    def compute_measures(config, seed):
        gain = gains[config.spread == 1] * (1 if config.qubits == 20 else -1)
        return {"accuracy": 0.5 + gain * bool(config.m) + draw_noise(seed, config.m or 0)}

    cases = [{"name": "all zeros"}, {"name": "first zero", "m": 1}]
    settings = {"kind": "kernel", "qubits": [10, 20], "spread": [0.5, 1], "cases": cases}
    results = run_synthetic_study(tmp_path, compute_measures, **settings, seeds=SEED_COUNT)
    claim, ranking = get_verdict_texts(VERDICTS["wide-scores"](results))
    assert f". {expected}. " in claim
    assert max(gains) <= 0 or ranking.index("first zero 0.60") < ranking.index("all zeros 0.50")


def test_coverage_verdict_counts_only_runs_without_a_warning(tmp_path):
    def compute_measures(config, seed):
        is_undercovered = config.shots == 10 and seed == 0
        has_warning = is_undercovered and config.mitigation == "auto"
        return {
            "error": 0.1,
            "coverage": 0.5 if is_undercovered else 1,
            "warning_rate": +has_warning,
        }

    settings = {"kind": "estimate", "data": None, "mitigation": ["auto", "zne"], "seeds": 2}
    results = run_synthetic_study(tmp_path, compute_measures, **settings, shots=[10, 100])
    auto, zne = get_verdict_texts(VERDICTS["coverage"](results))
    assert "warns in 1 of 4 runs" in auto
    assert "at least 90% in every setting" in auto
    assert zne.endswith("under 90% with: 10 shots per circuit (75.0%).")
