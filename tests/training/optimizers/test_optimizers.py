import dataclasses

import numpy as np
import pytest
from scipy import optimize

import gqsim_cirq as gq
from gqsim_cirq.training.optimizers import OPTIMIZERS, Adam, Cobyla, Objective, Paper, RMSProp

IMAGES, BLOBS = gq.make_task("images", 500), gq.make_task("blobs", 500, qubits=2)
IMAGES_MODEL, BLOBS_MODEL = gq.similarity_for(IMAGES), gq.similarity_for(BLOBS, layers=1)


@pytest.mark.parametrize(
    ("optimizer", "max_loss"),
    [
        ("cobyla", 0.075),
        ("subspace-gradient", 0.075),
        ("gauss-newton", 0.055),
        ("spsa", 0.08),
        ("adam", 0.08),
        ("rmsprop", 0.08),
    ],
)
def test_optimizer_learns_images_task_with_a_million_shots(optimizer, max_loss):
    options = {"budget": 10**6, "shots": 100, "optimizer": optimizer}
    fits = [gq.train(IMAGES_MODEL, IMAGES.pairs, seed=seed, **options) for seed in range(3)]
    initial_loss, final_loss = (
        np.median([gq.exact_loss(IMAGES_MODEL, fit.path[step], IMAGES.pairs) for fit in fits])
        for step in (0, -1)
    )
    assert final_loss < max_loss < initial_loss / 3
    assert 0.95e6 < fits[0].shots <= 1e6


@pytest.mark.parametrize("optimizer", ["cobyla", "gauss-newton", "spsa", "rmsprop"])
def test_optimizer_trains_512_input_layer_with_few_circuits_per_pair(optimizer, rng):
    labels = np.arange(200) % 2
    x = rng.normal(size=(200, 512)) + np.outer(labels - 0.5, rng.normal(size=512))
    model = gq.Similarity(gq.HybridEmbedding(gq.QAOAEmbedding(2, 1), 512))
    pairs = gq.Pairs.from_labels(x, labels)
    optimizer = dataclasses.replace(OPTIMIZERS[optimizer], batch=8)
    fit = gq.train(model, pairs, budget=200_000, shots=20, optimizer=optimizer, seed=0)
    assert fit.history["circuits"][1] / 8 < 32
    initial_loss = gq.exact_loss(model, fit.initial_weights, pairs)
    assert gq.exact_loss(model, fit.weights, pairs) < 0.5 * initial_loss


@pytest.mark.parametrize("optimizer", ["lbfgs", Adam(learning_rate=0.05)])
def test_optimizer_recovers_real_targets_from_exact_values(optimizer, rng):
    xa, xb = rng.normal(size=(2, 60, 2))
    true_weights = BLOBS_MODEL.initial_weights(rng)
    pairs = gq.Pairs(xa, xb, gq.estimate(BLOBS_MODEL, true_weights, xa, xb).value)
    options = {"shots": None, "optimizer": optimizer, "initial_weights": true_weights + 0.4}
    fit = gq.train(BLOBS_MODEL, pairs, seed=0, **options)
    assert gq.exact_loss(BLOBS_MODEL, fit.initial_weights, pairs) > 1e-3
    assert fit.loss.value < 1e-5
    assert fit.shots == fit.loss.stderr == 0


@pytest.mark.parametrize(
    "optimizer", ["cobyla", "subspace-gradient", "gauss-newton", "spsa", "adam"]
)
def test_optimizer_does_not_amplify_rounding(optimizer):
    options = {"budget": 3000, "optimizer": optimizer, "seed": 0}
    expected = gq.train(IMAGES_MODEL, IMAGES.pairs, **options)
    xa, xb, weights = (np.nextafter(x, 9) for x in (IMAGES.xa, IMAGES.xb, expected.initial_weights))
    pairs = gq.Pairs.from_labels(xa, IMAGES.labels_a, xb, IMAGES.labels_b)
    perturbed = gq.train(IMAGES_MODEL, pairs, initial_weights=weights, **options)
    np.testing.assert_allclose(perturbed.path, expected.path, rtol=0, atol=1e-12)


def test_cobyla_beats_paper_under_noise_with_4_percent_of_the_shots(willow, willow_noise):
    model, sampler = gq.compile_for(IMAGES_MODEL, willow), gq.BatchSimulator(willow_noise, seed=0)
    losses = {}
    for name, budget in {"cobyla": 80_000, "paper": 2_000_000}.items():
        fit = gq.train(model, IMAGES.pairs, sampler=sampler, budget=budget, optimizer=name, seed=0)
        losses[name] = gq.exact_loss(IMAGES_MODEL, fit.weights, IMAGES.pairs)
    assert losses["cobyla"] < losses["paper"]


@pytest.mark.parametrize("row_count", [8, 20])
def test_cobyla_matches_scipy_on_one_fixed_exact_batch(row_count):
    pairs = gq.Pairs.from_labels(BLOBS.xa[:row_count], BLOBS.labels_a[:row_count])
    options = {"shots": None, "optimizer": Cobyla(batch=row_count**2), "seed": 0}
    fit = gq.train(BLOBS_MODEL, pairs, **options)
    expected = optimize.minimize(
        lambda weights: gq.exact_loss(BLOBS_MODEL, weights, pairs),
        fit.initial_weights,
        method="COBYLA",
        tol=1e-6,
    )
    assert fit.loss.value == pytest.approx(expected.fun, abs=1e-7)
    assert fit.usage.circuits / len(pairs) < 2 * expected.nfev
    assert (fit.history["loss"].diff()[2:] <= 0).all()


@pytest.mark.parametrize("shots", [None, 100])
def test_cobyla_without_fresh_batches_evaluates_one_batch(shots, monkeypatch):
    batches, estimate_similarities = set(), Objective.estimate_similarities

    def record_batch(objective, points, batch):
        batches.add(tuple(batch.rows))
        return estimate_similarities(objective, points, batch)

    monkeypatch.setattr(Objective, "estimate_similarities", record_batch)
    options = {"shots": shots, "budget": shots and 10**5, "steps": 5, "seed": 0}
    gq.train(BLOBS_MODEL, BLOBS.pairs, optimizer=Cobyla(batch=6, fresh=False), **options)
    assert [len(rows) for rows in batches] == [6]


def test_paper_matches_one_run_of_scipy_cobyla():
    options = {"shots": None, "optimizer": Paper(batch=None), "steps": 12, "seed": 0}
    fit, losses = gq.train(BLOBS_MODEL, BLOBS.pairs, **options), []

    def compute_loss(weights):
        losses.append(gq.exact_loss(BLOBS_MODEL, weights, BLOBS.pairs))
        return losses[-1]

    expected = optimize.minimize(
        compute_loss, fit.initial_weights, method="COBYLA", options={"maxiter": 12}
    )
    np.testing.assert_allclose(fit.history["loss"][1:], losses, atol=1e-9)
    np.testing.assert_allclose(fit.weights, expected.x, atol=1e-6)


@pytest.mark.parametrize(("optimizer", "beta_1", "beta_2"), [(Adam, 0.7, 0.99), (RMSProp, 0, 0.9)])
def test_adam_with_constant_rate_matches_reference_updates(optimizer, beta_1, beta_2, rng):
    pairs = gq.Pairs(*rng.normal(size=(2, 2, 2)), [0, 1])
    options = {"shots": None, "steps": 8, "optimizer": optimizer(learning_rate=0.05), "seed": 1}
    fit = gq.train(BLOBS_MODEL, pairs, **options)
    weights, first_moment, second_moment = fit.initial_weights, 0, 0
    for step in range(1, 5):
        values, gradients = gq.gradient(BLOBS_MODEL, weights, pairs.xa, pairs.xb)
        gradient = (values - [0, 1]) @ gradients.weights
        first_moment = beta_1 * first_moment + (1 - beta_1) * gradient
        second_moment = beta_2 * second_moment + (1 - beta_2) * gradient**2
        denominator = np.sqrt(second_moment / (1 - beta_2**step))
        weights = weights - 0.05 * first_moment / (1 - beta_1**step) / denominator
    np.testing.assert_allclose(fit.path[4], weights, atol=1e-5)


def test_optimizer_settings_accept_none_and_booleans_where_declared():
    assert dataclasses.astuple(Paper(batch=None, fresh=False)) == (None, False, 1000)
    assert Cobyla(radius=0.5).radius == 0.5


@pytest.mark.parametrize(
    ("name", "value", "error_type"),
    [
        ("axes", 2.5, TypeError),
        ("axes", None, TypeError),
        ("batch", 2.5, TypeError),
        ("radius", "2", TypeError),
        ("fresh", "no", TypeError),
        ("axes", 0, ValueError),
        ("batch", 1, ValueError),
        ("step", 0, ValueError),
    ],
)
def test_optimizer_settings_reject_invalid_values(name, value, error_type):
    with pytest.raises(error_type, match=name):
        Cobyla(**{name: value})
