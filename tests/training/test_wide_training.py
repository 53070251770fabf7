import tracemalloc

import cirq
import numpy as np
import pytest

import gqsim_cirq as gq

LABELS = np.arange(8) % 2


def create_pairs(feature_count, feature_scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, feature_count))[LABELS] + 0.3 * rng.normal(size=(8, feature_count))
    return gq.Pairs.from_labels(x * feature_scale / np.sqrt(feature_count), LABELS)


@pytest.mark.parametrize(("options", "feature_scale"), [({}, 0.6), ({"max_bit_flips": 1}, 1.0)])
def test_train_lowers_loss_of_90_qubit_line(options, feature_scale):
    model = gq.Similarity(gq.QAOAEmbedding(90, 1, topology="line"), **options)
    pairs = create_pairs(90, feature_scale)
    fit = gq.train(model, pairs, budget=10**5, seed=0)
    initial, final = (gq.exact_loss(model, fit.path[step], pairs) for step in (0, -1))
    assert final < 0.9 * initial


def test_batch_loss_of_local_score_is_unbiased_at_two_shots():
    model, pairs = gq.Similarity(gq.QAOAEmbedding(4, 1), method="local"), create_pairs(4, 2.0)
    arguments, options = (model, model.initial_weights(0), pairs), {"batch": 100_000, "shots": 2}
    expected = gq.exact_loss(*arguments)
    assert gq.batch_loss(*arguments, seed=0, **options) == pytest.approx(expected, abs=0.002)
    assert gq.batch_loss(*arguments, seed=0, unbiased=False, **options) > expected + 0.01


@pytest.mark.parametrize("optimizer", ["cobyla", "subspace-gradient", "gauss-newton", "spsa"])
def test_optimizer_stores_no_square_matrix_of_3000_weights(optimizer):
    def build_circuit(q, x, w):
        return cirq.rx(x[0])(q[0]), cirq.ry(w[0])(q[0]), cirq.rx(x[0] + w[-1])(q[0])

    model = gq.Similarity(gq.Embedding(build_circuit, qubits=1, features=1, weights=3000))
    pairs = create_pairs(1, 8.0)
    options = {"budget": 400, "shots": 4, "steps": 2, "optimizer": optimizer, "seed": 0}
    gq.estimate(model, model.initial_weights(0), [0], [0])
    tracemalloc.start()
    fit = gq.train(model, pairs, **options)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * model.num_weights**2 / 2
    assert (fit.weights != fit.initial_weights).any()
