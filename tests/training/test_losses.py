import numpy as np
import pytest
from support.counting_sampler import CountingSampler
from support.random_circuits import make_unbalanced_pairs

import gqsim_cirq as gq

EMBEDDING = gq.QAOAEmbedding(2, 1)
TIED_MODEL = gq.Similarity(EMBEDDING)
SWAP_MODEL = gq.Similarity(EMBEDDING, gq.QAOAEmbedding(2, 2, 1), method="swap", m=1)


def test_exact_loss_matches_definitions(rng):
    x, labels = rng.normal(size=(9, 2)), np.array([0, 0] + [1] * 7)
    weights, pairs = TIED_MODEL.initial_weights(rng), gq.Pairs.from_labels(x, labels)
    matrix, is_similar = (
        gq.estimate_matrix(TIED_MODEL, weights, x, x).value,
        labels[:, None] == labels,
    )
    squared_loss = (((1 - matrix[is_similar]) ** 2).mean() + (matrix[~is_similar] ** 2).mean()) / 2
    assert gq.exact_loss(TIED_MODEL, weights, pairs) == pytest.approx(squared_loss)

    distance = matrix[:2, :2].mean() + matrix[2:, 2:].mean() - 2 * matrix[:2, 2:].mean()
    hilbert_schmidt_loss = gq.exact_loss(TIED_MODEL, weights, pairs, loss="hilbert-schmidt")
    assert hilbert_schmidt_loss == pytest.approx(1 - distance / 2)

    y = rng.random(9)
    expected = ((np.fliplr(matrix).diagonal() - y) ** 2).mean()
    assert gq.exact_loss(TIED_MODEL, weights, gq.Pairs(x, x[::-1], y)) == pytest.approx(expected)


@pytest.mark.parametrize("model", [TIED_MODEL, SWAP_MODEL], ids=["overlap", "swap"])
def test_batch_loss_is_unbiased_at_two_shots_unless_disabled(model, rng):
    weights, pairs = model.initial_weights(rng), make_unbalanced_pairs(model, rng)
    expected = gq.exact_loss(model, weights, pairs)
    options = {"batch": 100_000, "shots": 2, "seed": rng}
    assert gq.batch_loss(model, weights, pairs, **options) == pytest.approx(expected, abs=0.012)
    assert gq.batch_loss(model, weights, pairs, unbiased=False, **options) > expected + 0.04


def test_batch_loss_accepts_one_shot_only_for_linear_or_biased_loss(rng):
    arguments = TIED_MODEL, TIED_MODEL.initial_weights(rng), make_unbalanced_pairs(TIED_MODEL, rng)
    options = {"batch": 100_000, "shots": 1, "seed": rng}
    with pytest.raises(ValueError, match="shots must be at least 2"):
        gq.batch_loss(*arguments, **options)
    assert gq.batch_loss(*arguments, unbiased=False, **options) > gq.exact_loss(*arguments) + 0.04
    expected = gq.exact_loss(*arguments, loss="hilbert-schmidt")
    actual = gq.batch_loss(*arguments, loss="hilbert-schmidt", **options)
    assert actual == pytest.approx(expected, abs=0.012)


def test_batch_loss_enables_each_noise_source_independently(willow, willow_noise, rng):
    model = gq.compile_for(TIED_MODEL, willow)
    weights, pairs = model.initial_weights(rng), make_unbalanced_pairs(TIED_MODEL, rng)

    def evaluate_twice(**options):
        return [gq.batch_loss(model, weights, pairs, seed=seed, **options) for seed in (0, 1)]

    noiseless = evaluate_twice(batch=None)
    noisy = evaluate_twice(batch=None, sampler=gq.BatchSimulator(willow_noise))
    assert noiseless[0] == noiseless[1] != noisy[0] == noisy[1]
    assert len({noiseless[0], *evaluate_twice(batch=4), *evaluate_twice(batch=None, shots=50)}) == 5


@pytest.mark.parametrize(("budget", "shots"), [(2000, 4), (30_000, 100)])
def test_loss_estimate_interval_covers_exact_loss(budget, shots):
    task = gq.make_task("blobs")
    model, covered_count = gq.similarity_for(task), 0
    weights = gq.train(model, task.pairs, budget=10**5, optimizer="spsa", seed=0).weights
    expected = gq.exact_loss(model, weights, task.pairs)
    options = {"budget": budget, "shots": shots, "initial_weights": weights}
    for seed in range(300):
        fit = gq.train(model, task.pairs, optimizer=lambda *_: None, seed=seed, **options)
        lower, upper = fit.loss.interval()
        covered_count += lower <= expected <= upper
    assert covered_count >= 0.93 * 300


def test_batch_loss_without_seed_replays_its_recording(tmp_path, rng):
    arguments = TIED_MODEL, TIED_MODEL.initial_weights(rng), make_unbalanced_pairs(TIED_MODEL, rng)
    samplers, losses = [CountingSampler(), CountingSampler()], []
    for sampler in samplers:
        with gq.Backend(sampler, record=tmp_path).open() as session:
            losses.append(gq.batch_loss(*arguments, batch=20, shots=4, sampler=session.sampler))
    assert [sampler.shots for sampler in samplers] == [80, 0]
    assert losses[0] == losses[1]


@pytest.mark.parametrize("compute_loss", [gq.exact_loss, gq.batch_loss])
def test_exact_loss_and_batch_loss_reject_arrays_as_pairs(compute_loss):
    with pytest.raises(TypeError, match="pairs must be gq.Pairs.*not ndarray"):
        compute_loss(TIED_MODEL, TIED_MODEL.initial_weights(0), np.eye(2))
