"""The one-qubit models here have the similarity cos((xa - xb) / 2) ** 2."""

import numpy as np
import pytest
from scipy import stats
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler

EMBEDDING = gq.QAOAEmbedding(qubits=1, layers=0)
OVERLAP_MODEL, SWAP_MODEL = gq.Similarity(EMBEDDING), gq.Similarity(EMBEDDING, method="swap")


def estimate_values_adaptively(true_values, *, model=OVERLAP_MODEL, sampler=None, **options):
    xa, sampler = 2 * np.arccos(np.sqrt(true_values)), sampler or gq.BatchSimulator(seed=0)
    return gq.planning.estimate_adaptively(model, [], xa, [0], sampler=sampler, **options)


@pytest.mark.parametrize("model", [OVERLAP_MODEL, SWAP_MODEL])
def test_estimate_adaptively_meets_precision_and_allocates_shots_by_variance(model):
    true_values = np.repeat([0.5, 0.995], 500)
    result = estimate_values_adaptively(true_values, model=model, precision=0.01)
    low, high = result.interval()
    assert result.settled.all()
    assert (high - low).max() <= 0.02
    assert np.mean((low <= true_values) & (true_values <= high)) >= 0.94
    assert result.shots[:500].mean() > 4 * result.shots[500:].mean()
    uniform_shots = len(true_values) * gq.planning.shots_needed(0.01, method=model.method)
    assert result.shots.sum() < result.total_shots < uniform_shots


def test_estimate_adaptively_controls_error_rate_under_optional_stopping():
    # With the true value equal to the threshold, every early stop is an error.
    result = estimate_values_adaptively(np.full(3000, 0.5), threshold=0.5, most_shots=50_000)
    assert result.settled.mean() < 0.05
    assert result.shots.max() == 50_000


def test_estimate_adaptively_allocates_shots_to_pairs_near_threshold():
    result = estimate_values_adaptively([0.05, 0.45, 0.9], threshold=0.5)
    assert result.settled.all()
    assert result.shots[1] > 10 * max(result.shots[0], result.shots[2])


@pytest.mark.parametrize("most_shots", [2, 9, 300])
def test_estimate_adaptively_respects_most_shots(most_shots):
    result = estimate_values_adaptively([0.5], most_shots=most_shots, precision=0.001)
    assert (result.total_shots, result.settled.any()) == (most_shots, False)
    result = estimate_values_adaptively(np.full(20, 0.5), most_shots=most_shots, threshold=0.5)
    assert result.shots.max() == most_shots


@pytest.mark.parametrize("goal", [{"threshold": 0.5}, {"precision": 0.001}])
@pytest.mark.parametrize("create_sampler", [CountingSampler, lambda: gq.BatchSimulator(seed=0)])
def test_estimate_adaptively_rejects_run_over_max_shots_before_first_shot(goal, create_sampler):
    sampler = UsageTrackingSampler(create_sampler(), max_shots=999)
    with pytest.raises(ValueError, match="1,000 shots.*max_shots=999"):
        estimate_values_adaptively([0.5, 0.5], sampler=sampler, most_shots=500, **goal)
    assert sampler.usage.shots == 0
    result = estimate_values_adaptively([0.5, 0.5], sampler=sampler, most_shots=499, **goal)
    assert sampler.usage.shots == result.total_shots > 0


def test_estimate_adaptively_reports_upper_bound_in_dry_run():
    sampler = gq.DryRun()
    estimate_values_adaptively([1.0], sampler=sampler, threshold=0.99, most_shots=5000)
    assert sampler.usage.shots < sampler.most.shots == 5000


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({}, ValueError, "either precision or threshold"),
        ({"threshold": 2}, ValueError, "threshold must be strictly between 0 and 1"),
        ({"precision": "0.1"}, TypeError, "precision must be a real number"),
    ],
)
def test_estimate_adaptively_rejects_invalid_goal(options, error_type, message):
    with pytest.raises(error_type, match=message):
        estimate_values_adaptively([0.5], **options)


@pytest.mark.parametrize("options", [{"method": "local"}, {"max_bit_flips": 2}])
def test_estimate_adaptively_covers_local_and_tolerant_scores(options, rng):
    model = gq.Similarity(gq.QAOAEmbedding(qubits=8, layers=0), **options)
    zero_probabilities = rng.uniform(0.3, 1, 400)
    xa = np.repeat(2 * np.arccos(np.sqrt(zero_probabilities))[:, np.newaxis], 8, axis=1)
    is_local = model.method == "local"
    expected = zero_probabilities if is_local else stats.binom.cdf(2, 8, 1 - zero_probabilities)
    result = gq.planning.estimate_adaptively(
        model, [], xa, np.zeros(8), sampler=gq.BatchSimulator(seed=0), precision=0.01
    )
    low, high = result.interval()
    assert (high - low).max() <= 0.02
    assert np.mean((low <= expected) & (expected <= high)) >= 0.93
    assert np.std((result.value - expected) / result.stderr) == pytest.approx(1, abs=0.15)
    # Eight independent bits have an eighth of the worst-case variance.
    max_fraction = 0.25 if is_local else 1
    assert result.total_shots < max_fraction * 400 * gq.planning.shots_needed(
        0.01, method=model.method
    )


def test_classify_adaptively_accepts_local_scores():
    model = gq.Similarity(gq.QAOAEmbedding(qubits=3, layers=0), method="local")
    references = [[0, 0, 0], [0, 0, 2]]
    decisions = gq.planning.classify_adaptively(
        model,
        [],
        references,
        references,
        ["a", "b"],
        sampler=gq.BatchSimulator(seed=0),
        budget=2000,
    )
    assert decisions.labels.tolist() == ["a", "b"]
    assert decisions.certain.all()


def test_estimate_adaptively_rejects_method_without_circuit_per_pair():
    with pytest.raises(ValueError, match="method='tomography' measures each object alone"):
        estimate_values_adaptively(
            [0.5], model=gq.Similarity(EMBEDDING, method="tomography"), precision=0.1
        )
