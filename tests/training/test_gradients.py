import functools

import cirq
import numpy as np
import pytest
import sympy
from scipy import optimize
from support.random_circuits import make_unbalanced_pairs

import gqsim_cirq as gq
from gqsim_cirq.training import gradients
from gqsim_cirq.training.gradients import LossGradient
from gqsim_cirq.training.optimizers.simplex import SimplexGradientEstimator
from gqsim_cirq.training.session import TrainingSession


def build_shared_weight_circuit(q, x, w):
    yield cirq.ry(w[0] * x[0])(q[0]), cirq.rx(sympy.sin(x[1]) + 2 * w[0])(q[1])
    yield cirq.CZ(*q) ** w[1], cirq.ry(w[1] - x[0])(q[1]), cirq.rx(x[0])(q[0])


QAOA = gq.QAOAEmbedding(2, 1)
SHARED_WEIGHTS = gq.Embedding(build_shared_weight_circuit, qubits=2, features=2, weights=2)
MODELS = {
    "tied": gq.Similarity(QAOA),
    "swap": gq.Similarity(QAOA, gq.QAOAEmbedding(2, 2, 1), method="swap", m=1),
    "shared weights": gq.Similarity(SHARED_WEIGHTS, m=1),
    "tied hybrid": gq.Similarity(gq.HybridEmbedding(SHARED_WEIGHTS, 5)),
    "right hybrid": gq.Similarity(QAOA, gq.HybridEmbedding(QAOA, 3, bias=False), method="bell"),
}


def create_objective(model, pairs, **options):
    return TrainingSession(model, pairs, optimizer=lambda *_: None, seed=0, **options).objective


def compute_finite_differences(function, weights):
    steps = 1e-6 * np.eye(len(weights))
    return np.array([function(weights + step) - function(weights - step) for step in steps]) / 2e-6


@pytest.mark.parametrize("loss", ["squared", "hilbert-schmidt"])
@pytest.mark.parametrize("name", MODELS)
def test_loss_gradient_and_simplex_gradient_match_finite_differences(name, loss, rng):
    model = MODELS[name]
    weights, pairs = model.initial_weights(rng), make_unbalanced_pairs(model, rng)
    expected = compute_finite_differences(
        lambda point: gq.exact_loss(model, point, pairs, loss=loss), weights
    )
    exact_objective = create_objective(model, pairs, shots=None, loss=loss)
    batch = exact_objective.pairs.to_batch()
    np.testing.assert_allclose(
        LossGradient(exact_objective)(weights, batch)[1], expected, atol=1e-7
    )

    shot_objective = create_objective(model, pairs, shots=10**9, budget=10**13, loss=loss)
    np.testing.assert_allclose(LossGradient(shot_objective)(weights, batch)[1], expected, atol=3e-4)

    estimator = SimplexGradientEstimator(exact_objective)
    axes = estimator.draw_axes(estimator.dimension)
    result = estimator.estimate_gradient(weights, batch, axes, 1e-6)
    scaled_gradient = estimator.project_to_weights(weights, batch, result.per_pair_gradients @ axes)
    np.testing.assert_allclose(scaled_gradient / estimator.scale, expected, atol=1e-4)


def test_loss_gradient_by_shift_rule_is_exact_under_noise_without_fusion(willow, willow_noise, rng):
    model = gq.compile_for(MODELS["tied"], willow, fuse="none")
    sampler = gq.BatchSimulator(willow_noise, seed=0)
    weights, pairs = model.initial_weights(rng), make_unbalanced_pairs(model.similarity, rng)
    objective = create_objective(model, pairs, sampler=sampler, shots=10**9, budget=10**13)
    expected = compute_finite_differences(
        lambda point: gq.exact_loss(model, point, pairs, sampler=sampler), weights
    )
    _, gradient = LossGradient(objective)(weights, pairs.to_batch())
    np.testing.assert_allclose(gradient, expected, atol=2e-4)


def test_simplex_gradient_is_unbiased_at_two_shots(rng):
    model = MODELS["tied"]
    weights, pairs = model.initial_weights(rng), gq.Pairs([[0.3, 1.0]], [[1.5, -0.4]], [1])
    exact_estimator, shot_estimator = (
        SimplexGradientEstimator(create_objective(model, pairs, **options))
        for options in ({"shots": None}, {"shots": 2, "budget": 10**7})
    )
    axes, batch = exact_estimator.draw_axes(2), pairs.sample(200_000, rng)
    actual, expected = (
        estimator.estimate_gradient(weights, batch, axes, 1.5).per_pair_gradients.sum(axis=0)
        for estimator in (shot_estimator, exact_estimator)
    )
    np.testing.assert_allclose(actual, expected, atol=0.003)


@pytest.mark.parametrize(
    "angle",
    [
        lambda x, w: x**w,
        lambda x, w: (w * x) ** sympy.Rational(1, 3),
        lambda x, w: w + sympy.tanh(900 * x * w),
        lambda x, w: w + 1 / (1 + sympy.exp(900 * x * w)),
    ],
    ids=["power", "root", "tanh", "logistic"],
)
def test_gradient_is_correct_when_intermediate_value_is_infinite(angle):
    embedding = gq.Embedding(
        lambda q, x, w: cirq.ry(angle(x[0], w[0]))(q[0]), qubits=1, features=1, weights=1
    )
    model, weights = gq.Similarity(embedding, embedding), np.array([1.3, 0.8])
    xa, xb = [[0.0], [1.0]], [[0.5], [0.0]]
    expected = compute_finite_differences(lambda w: gq.estimate(model, w, xa, xb).value, weights)
    np.testing.assert_allclose(
        gq.gradient(model, weights, xa, xb)[1].weights.T, expected, atol=1e-7
    )


@pytest.mark.parametrize("loss", ["squared", "alignment"])
@pytest.mark.parametrize("is_dense", [True, False])
def test_loss_gradient_of_all_pairs_matches_finite_differences(loss, is_dense, rng, monkeypatch):
    embedding = gq.HybridEmbedding(gq.QAOAEmbedding(2, 1), 3)
    model, x = gq.Similarity(embedding, embedding, m=1), rng.normal(size=(9, 3))
    labels, weights = np.arange(9) % 3, model.initial_weights(rng)
    pairs = gq.Pairs.from_labels(x, labels) if is_dense else gq.Pairs(x, x[::-1], labels / 2)
    # The dense batch must not list its pairs, and the other is split into two chunks.
    monkeypatch.setattr(gradients, "split_rows", None if is_dense else split_in_two)
    objective = TrainingSession(model, pairs, shots=None, loss=loss).objective
    value, gradient = LossGradient(objective)(weights, pairs.to_batch())
    compute_loss = functools.partial(gq.exact_loss, model, pairs=pairs, loss=loss)
    assert value == pytest.approx(compute_loss(weights))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(weights, compute_loss), atol=1e-6)


def split_in_two(row_count, values_per_row):
    return slice(0, 4), slice(4, row_count)
