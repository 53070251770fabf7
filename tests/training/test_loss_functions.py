import numpy as np
import pytest
from scipy import optimize

import gqsim_cirq as gq
from gqsim_cirq.training.loss_functions import resolve_loss

TASK = gq.make_task("blobs", 500, qubits=2)
MODEL = gq.Similarity(gq.QAOAEmbedding(2, 2))
WEIGHTS = MODEL.initial_weights(0)
X = np.random.default_rng(0).normal(size=(12, 2))
LABELS = np.arange(12) % 2


def compute_mean_square(similarities, targets, sample_weight):
    return sample_weight @ (similarities - targets) ** 2


SQUARED_LOSS_FORMS = {
    "elementwise": lambda s, y: (s - y) ** 2,
    "elementwise with gradient": lambda s, y: ((s - y) ** 2, 2 * (s - y)),
    "scalar": compute_mean_square,
    "scalar with gradient": lambda s, y, sample_weight: (
        compute_mean_square(s, y, sample_weight),
        2 * sample_weight * (s - y),
    ),
}


def test_alignment_matches_pennylane():
    kernels = pytest.importorskip("pennylane").kernels
    matrix = gq.estimate_matrix(MODEL, WEIGHTS, X, X).value
    expected = kernels.target_alignment(range(12), 2 * LABELS - 1, lambda i, j: matrix[i, j])
    loss = gq.exact_loss(MODEL, WEIGHTS, gq.Pairs.from_labels(X, LABELS), loss="alignment")
    assert 1 - loss == pytest.approx(expected)


def test_alignment_centres_continuous_targets():
    values, matrix = X[:, 0] ** 3, gq.estimate_matrix(MODEL, WEIGHTS, X, X).value
    targets = np.exp(-(np.subtract.outer(values, values) ** 2) / (2 * values.var()))
    targets -= targets.mean()
    expected = (matrix * targets).sum() / np.linalg.norm(matrix) / np.linalg.norm(targets)
    loss = gq.exact_loss(MODEL, WEIGHTS, gq.Pairs.from_values(X, values), loss="alignment")
    assert 1 - loss == pytest.approx(expected)


def test_alignment_corrects_shot_noise_and_interval_covers_exact_loss():
    expected = gq.exact_loss(MODEL, WEIGHTS, TASK.pairs, loss="alignment")
    options = {"batch": 50_000, "shots": 2, "seed": 0, "loss": "alignment"}
    unbiased, biased = (
        gq.batch_loss(MODEL, WEIGHTS, TASK.pairs, unbiased=flag, **options)
        for flag in (True, False)
    )
    assert unbiased == pytest.approx(expected, abs=0.005)
    assert biased > expected + 0.01
    options = {"budget": 30_000, "shots": 4, "initial_weights": WEIGHTS, "loss": "alignment"}
    losses = [
        gq.train(MODEL, TASK.pairs, optimizer=lambda *_: None, seed=seed, **options).loss
        for seed in range(40)
    ]
    errors = [(loss.value - expected) / loss.stderr for loss in losses]
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.4
    assert sum(low <= expected <= high for low, high in (x.interval() for x in losses)) >= 37


@pytest.mark.parametrize("loss", ["squared", "alignment", lambda s, y: np.cosh(s - y).prod()])
@pytest.mark.parametrize("is_binary", [True, False])
def test_loss_derivatives_match_finite_differences(loss, is_binary, rng):
    pairs = gq.Pairs.from_labels(X, LABELS) if is_binary else gq.Pairs.from_values(X, X)
    loss, batch, values = resolve_loss(loss), pairs.sample(9, rng), rng.random(9)
    expected = optimize.approx_fprime(values, loss.compute_value, 1e-7, 0.0, batch)
    gradient = batch.weight * loss.compute_derivatives(values, batch)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


@pytest.mark.parametrize("form", SQUARED_LOSS_FORMS)
@pytest.mark.parametrize("optimizer", ["lbfgs", "cobyla", "gauss-newton"])
def test_user_loss_trains_like_equal_builtin_loss(form, optimizer):
    pairs = gq.Pairs.from_labels(X, np.arange(12) % 3)
    options = {"shots": None, "steps": 3, "optimizer": optimizer, "seed": 0}
    expected = gq.train(MODEL, pairs, **options)
    fit = gq.train(MODEL, pairs, loss=SQUARED_LOSS_FORMS[form], **options)
    np.testing.assert_allclose(fit.path, expected.path, atol=1e-5)
    assert fit.loss.value == pytest.approx(expected.loss.value, abs=1e-6)


def test_scalar_user_loss_without_sample_weight_treats_pairs_equally():
    labels = np.arange(12) % 4
    expected = gq.exact_loss(MODEL, WEIGHTS, gq.Pairs.from_labels(X, labels, balanced=False))
    arguments = MODEL, WEIGHTS, gq.Pairs.from_labels(X, labels)
    options = {"loss": lambda s, y: np.mean((s - y) ** 2)}
    assert gq.exact_loss(*arguments, **options) == pytest.approx(expected)
    sampled = gq.batch_loss(*arguments, batch=50_000, seed=0, **options)
    assert sampled == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("optimizer", ["cobyla", "gauss-newton", "spsa", "adam"])
@pytest.mark.parametrize("loss", ["alignment", lambda s, y: np.abs(s - y), compute_mean_square])
def test_loss_decreases_in_training_with_shots(optimizer, loss):
    options = {"budget": 60_000, "shots": 20, "initial_weights": WEIGHTS, "loss": loss}
    fit = gq.train(MODEL, TASK.pairs, optimizer=optimizer, seed=0, **options)
    best = gq.train(
        MODEL,
        TASK.pairs,
        optimizer="lbfgs",
        steps=10,
        initial_weights=WEIGHTS,
        loss="alignment" if loss == "alignment" else "squared",
    )
    initial, final, optimum = (
        gq.exact_loss(MODEL, weights, TASK.pairs, loss=loss)
        for weights in (WEIGHTS, fit.weights, best.weights)
    )
    assert final < initial - 0.6 * (initial - optimum) < initial


@pytest.mark.parametrize(
    ("loss", "error_type", "message"),
    [
        (lambda s, y: None, TypeError, "loss returned None"),
        (lambda s, y: s[:2], TypeError, "one number per pair"),
        (lambda s, y: np.where(s > 0, s, np.nan), ValueError, "NaN or infinite.*clip"),
        (3, TypeError, "loss must be a string"),
    ],
)
def test_user_loss_with_invalid_result_is_rejected(loss, error_type, message):
    with pytest.raises(error_type, match=message):
        gq.train(MODEL, TASK.pairs, budget=1000, loss=loss, seed=0)


def test_checkpoint_distinguishes_user_losses(tmp_path):
    options = {"budget": 500, "seed": 0, "checkpoint": tmp_path / "run"}
    for _ in range(2):
        gq.train(MODEL, TASK.pairs, loss=lambda s, y: (s - y) ** 2, **options)
    with pytest.raises(ValueError, match="differs in: loss"):
        gq.train(MODEL, TASK.pairs, loss=lambda s, y: (s - y) ** 4, **options)
