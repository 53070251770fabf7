import numpy as np
import pytest

import gqsim_cirq as gq

EMBEDDING = gq.QAOAEmbedding(2, 1)
MODEL, WEIGHTS = gq.Similarity(EMBEDDING), np.array([0.4, 1.3, 2.0])
X = np.random.default_rng(0).normal(0, 0.8, (80, 2))
DEVICE, NOISE = gq.Device.load("rainbow"), gq.Noise.load("calibrated")


@pytest.fixture(scope="module")
def plan():
    return gq.planning.plan_matrix(MODEL, X, weights=WEIGHTS, device=DEVICE, rms_error=0.1)


def measure_error(option, xa, xb, sampler, weights=WEIGHTS, repeat_count=2):
    similarity = option.method.model.similarity
    ideal = gq.estimate_matrix(similarity, weights, xa, xa if xb is None else xb).value
    results = [
        option.estimate_matrix(weights, xa, xb, sampler=sampler) for _ in range(repeat_count)
    ]
    return np.sqrt(np.mean((np.array(results) - ideal) ** 2))


def test_plan_matrix_lists_each_method_tiled_and_mitigated(plan):
    table = plan.table
    names = ["full matrix", "one triangle", "nystrom", "tomography", "projected"]
    assert table.method.tolist() == np.repeat(names, 4).tolist()
    assert table.mitigation.tolist() == ["none", "auto"] * 10
    assert (table.copies > 1).tolist() == [False, False, True, True] * 5
    # 3 ** 2 bases per row for tomography, and 3 for the projected kernel.
    assert table.circuits[::4].tolist() == [6400, 3240, 800 - 45, 9 * 80, 3 * 80]
    assert table.same_quantity.tolist() == [True] * 16 + [False] * 4
    candidates = table[table.same_quantity & table.meets_target]
    assert plan.best.usage.device_seconds == candidates.device_seconds.min()
    assert f"Best: {plan.best}" in " ".join(str(plan).split())


def test_plan_matrix_usage_equals_dry_run(plan):
    for option in plan.options:
        dry_run = gq.DryRun()
        option.estimate_matrix(WEIGHTS, X, sampler=dry_run)
        assert dry_run.usage.counts == pytest.approx(option.usage.counts, rel=1e-12)


def test_plan_matrix_fills_budget_and_selects_least_error():
    plan = gq.planning.plan_matrix(MODEL, X, device_seconds=900, noise="noiseless")
    assert plan.table.device_seconds.between(890, 900).all()
    assert plan.best.error == plan.table.error[plan.table.same_quantity].min()


def test_plan_matrix_reports_time_that_tiling_saves(plan):
    untiled, _, tiled, _ = plan.options[:4]
    usage = gq.usage_of(untiled.method.model, (80, 80), tiled.shots)
    expected = 1 - tiled.usage.device_seconds / usage.device_seconds
    assert plan.table.tiling_saving[2] == pytest.approx(expected)
    assert 0 < expected < 1 - tiled.usage.shots / usage.shots


@pytest.mark.filterwarnings("ignore::gqsim_cirq.MitigationFitWarning")
def test_plan_matrix_errors_match_measured_errors(plan):
    sampler = gq.make_sampler(noise=NOISE, device=DEVICE, seed=1)
    for option in plan.options:
        if option.method.model.copy_count == 1:
            assert option.error == pytest.approx(measure_error(option, X, None, sampler), rel=0.2)


def test_plan_matrix_reaches_precision_for_two_spaces():
    model = gq.Similarity(EMBEDDING, gq.QAOAEmbedding(2, 1, 1), "swap", m=1)
    weights, xb = model.initial_weights(0), X[:50, :1]
    plan = gq.planning.plan_matrix(
        model, X, xb, weights=weights, rms_error=0.02, noise="noiseless", tiling=False
    )
    assert plan.table.method.tolist() == ["full matrix", "tomography", "projected"]
    values = gq.estimate_matrix(model, weights, X, xb).value
    assert plan.options[0].shots == pytest.approx(np.mean(1 - values**2) / 0.02**2, rel=0.2)
    assert plan.best is plan.options[1]
    for option in plan.options:
        error = measure_error(option, X, xb, gq.BatchSimulator(seed=1), weights)
        assert error == pytest.approx(0.02, rel=0.2)


@pytest.mark.parametrize("target", [{"device_seconds": 1}, {"rms_error": 1e-4}])
def test_plan_matrix_reports_unreachable_target(target):
    plan = gq.planning.plan_matrix(MODEL, 12, mitigation=None, tiling=False, **target)
    assert plan.best is None
    assert not plan.table.meets_target.any()
    assert "No method" in str(plan)


def test_plan_matrix_omits_methods_that_do_not_apply():
    options = {"device_seconds": 100, "device": "all_to_all", "tiling": False}
    partial_overlap = gq.planning.plan_matrix(gq.Similarity(EMBEDDING, m=1), 20, **options).table
    assert partial_overlap.method.tolist() == ["full matrix", "tomography", "projected"]
    assert partial_overlap.same_quantity.tolist() == [True, False, False]
    joint = gq.planning.plan_matrix(gq.Similarity(gq.PairEmbedding.toy()), 20, **options)
    assert joint.table.method.tolist() == ["full matrix"]
    assert "tomography is omitted" in str(joint)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"rms_error": None}, ValueError, "either device_seconds or rms_error"),
        ({"rms_error": -1}, ValueError, "rms_error must be positive"),
        ({"rows": 2.5}, TypeError, "rows must be an integer"),
        ({"rows": np.ones((5, 3))}, ValueError, r"rows has shape \(5, 3\)"),
        ({"landmarks": 30}, ValueError, "landmarks must be at most 29"),
        ({"weights": [1.0]}, ValueError, "weights has shape"),
        ({"mitigation": "zen"}, ValueError, "Did you mean 'zne'"),
        ({"model": EMBEDDING}, TypeError, "model must be a Similarity"),
    ],
)
def test_plan_matrix_rejects_invalid_argument(arguments, error, message):
    with pytest.raises(error, match=message):
        gq.planning.plan_matrix(**{"model": MODEL, "rows": 30, "rms_error": 0.1, **arguments})


def test_plan_matrix_extrapolates_error_of_wide_projected_kernel(rng):
    model = gq.Similarity(gq.QAOAEmbedding(11, 0), method="projected")
    x = rng.normal(0, 0.2, (16, 11))
    plan = gq.planning.plan_matrix(model, x, device_seconds=15, noise="noiseless", tiling=False)
    assert plan.best.shots > 1500
    assert "tomography' measures at most 10 qubits" in " ".join(plan.notes)
    error = measure_error(plan.best, x, None, gq.BatchSimulator(seed=1), [])
    assert plan.best.error == pytest.approx(error, rel=0.2)
