import dataclasses

import numpy as np
import pytest

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler
from gqsim_cirq.training.gradients import LossGradient
from gqsim_cirq.training.object_batches import BatchExpander
from gqsim_cirq.training.optimizers.simplex import SimplexGradientEstimator
from gqsim_cirq.training.session import TrainingSession, estimate_training_usage

EMBEDDING, HYBRID = gq.QAOAEmbedding(2, 1), gq.HybridEmbedding(gq.QAOAEmbedding(2, 1), 2)
MODELS = {
    "tied": gq.Similarity(EMBEDDING, method="tomography", m=1),
    "untied": gq.Similarity(EMBEDDING, gq.QAOAEmbedding(2, 2), method="projected"),
    "hybrid": gq.Similarity(HYBRID, method="tomography"),
}
X = np.random.default_rng(0).normal(size=(30, 2))
LABELS = (X[:, 0] > 0.6).astype(int)
INDICES = np.random.default_rng(1).integers([6, 30], size=(50, 2))
PAIRS = {
    "labels": gq.Pairs.from_labels(X, LABELS),
    "two tables": gq.Pairs.from_labels(X, LABELS, X[:20] + 0.1, LABELS[:20]),
    "indices": gq.Pairs.from_indices(X, X, INDICES, np.arange(50) % 3 == 0),
    "values": gq.Pairs.from_values(X, X[:, 0]),
}


@pytest.mark.parametrize("model", ["tied", "untied"])
@pytest.mark.parametrize("name", PAIRS)
def test_expand_batch_returns_all_pairs_among_objects_without_bias(model, name, rng):
    pairs, expander = PAIRS[name], BatchExpander(PAIRS[name], MODELS[model])
    drawn, all_pairs = pairs.sample(6, rng), pairs.to_batch()
    rows, columns = drawn.rows, drawn.columns
    if model == "tied" and name != "two tables":
        rows = columns = np.append(rows, columns)
    mask = np.isin(all_pairs.rows, rows) & np.isin(all_pairs.columns, columns)
    expected = sorted(zip(*(array[mask] for array in all_pairs[:3]), strict=True))
    assert sorted(zip(*expander.expand_batch(drawn)[:3], strict=True)) == expected

    def compute_loss(batch):
        return batch.weight @ (LABELS[batch.rows] * LABELS[batch.columns] - batch.y) ** 2

    losses = [compute_loss(expander.expand_batch(pairs.sample(6, rng))) for _ in range(200)]
    assert np.mean(losses) == pytest.approx(compute_loss(all_pairs), abs=0.03)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("name", ["labels", "two tables"])
def test_objective_on_objects_matches_exact_values_and_gradients(model, name):
    weights, results = model.initial_weights(0), []
    options = {"optimizer": lambda *_: None, "seed": 0}
    sampled = TrainingSession(model, PAIRS[name], budget=10**13, shots=10**8, **options).objective
    batch = sampled.batch(6)
    for objective in (
        sampled,
        TrainingSession(model, PAIRS[name], shots=None, **options).objective,
    ):
        estimator = SimplexGradientEstimator(objective)
        simplex = estimator.estimate_gradient(weights, batch, np.eye(estimator.dimension), 0.5)
        results.append([*simplex, *LossGradient(objective)(weights, batch)])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=3e-3)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("optimizer", ["cobyla", "gauss-newton", "spsa", "adam", "paper"])
def test_train_on_objects_counts_usage_and_resumes(model, optimizer, tmp_path):
    arguments = model, PAIRS["labels"]
    options = {"budget": 40_000, "shots": 4, "steps": 3, "optimizer": optimizer, "seed": 0}
    samplers = [UsageTrackingSampler(gq.BatchSimulator(seed=0)) for _ in range(2)]
    fit, replayed = (
        gq.train(*arguments, sampler=sampler, checkpoint=tmp_path / "run", **options)
        for sampler in samplers
    )
    counts = dataclasses.astuple(fit.usage)
    assert counts == pytest.approx(dataclasses.astuple(samplers[0].usage))
    bounds = dataclasses.astuple(estimate_training_usage(*arguments, **options))
    assert (np.subtract(counts, bounds) <= 1e-9).all()
    assert samplers[1].usage.shots == 0
    np.testing.assert_array_equal(replayed.path, fit.path)


@pytest.mark.parametrize("method", ["tomography", "projected"])
def test_train_on_objects_approaches_exact_optimum(method):
    model, pairs = gq.Similarity(gq.QAOAEmbedding(2, 2), method=method), PAIRS["labels"]
    optimum = gq.train(model, pairs, optimizer="lbfgs", steps=20, seed=0)
    options = {"budget": 10**6, "shots": 200, "initial_weights": optimum.weights + 0.6, "seed": 0}
    fit = gq.train(model, pairs, optimizer=gq.optimizers.Cobyla(radius=0.5, step=0.4), **options)
    initial, final = (gq.exact_loss(model, fit.path[step], pairs) for step in (0, -1))
    assert final < initial - 0.7 * (initial - optimum.loss.value) < initial


def test_train_on_objects_dry_run_matches_actual_usage():
    dry_run, options = gq.DryRun(), {"budget": 3000, "steps": 2, "seed": 0}
    gq.train(MODELS["tied"], PAIRS["labels"], sampler=dry_run, **options)
    assert dry_run.usage == gq.train(MODELS["tied"], PAIRS["labels"], **options).usage
