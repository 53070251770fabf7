import math

import numpy as np
import pytest

import gqsim_cirq as gq

TOY_MODELS = {m: gq.Similarity(gq.PairEmbedding.toy(), m=m) for m in (1, 2)}
CANDIDATES = np.linspace(0, np.pi, 3142)


@pytest.mark.parametrize(("m", "angle", "loss"), [(2, 1.506, 0.3463), (1, 1.525, 0.3532)])
def test_best_candidates_matches_closed_form_optimum(m, angle, loss):
    optimum = gq.theory.best_candidates(TOY_MODELS[m], [], [0.3], [0.5], CANDIDATES)
    actual = CANDIDATES[optimum.index.item()], optimum.loss.item()
    assert actual == pytest.approx((angle, loss), abs=1e-3)


def test_retrieval_advantage_is_difference_of_minimum_losses():
    advantage = gq.theory.retrieval_advantage(*TOY_MODELS.values(), [], [0.3], [0.5], CANDIDATES)
    assert advantage.item() == pytest.approx(0.3532 - 0.3463, abs=2e-4)


@pytest.mark.parametrize(("m", "expected_mean"), [(1, 0.5), (2, 0.25)])
def test_density_of_states_has_closed_form_mean(m, expected_mean):
    density, edges = gq.theory.density_of_states(TOY_MODELS[m], [], bins=200)
    assert density @ np.diff(edges**2) / 2 == pytest.approx(expected_mean, abs=2e-3)


def test_zeta_is_ratio_of_subspace_dimensions():
    assert [gq.theory.zeta(m) for m in (1, 2, 4)] == [1, 1 / 3, 1 / 15]


def test_goodness_satisfies_definition_and_theorem(rng):
    labels, reference_labels = np.repeat([-1, 1], [60, 40]), np.tile([-1, 1], 10)
    signs = np.outer(labels, reference_labels)
    matrix = 0.5 + 0.3 * signs + rng.uniform(-0.2, 0.2, (100, 20))
    result = gq.theory.goodness(matrix, labels, reference_labels, epsilon=0.1)
    expected_margins = (signs * (2 * matrix - 1)).mean(axis=1)
    np.testing.assert_allclose(result.margins, expected_margins)
    assert (np.mean(expected_margins < result.gamma - 1e-12), result.tau) == (0.1, 0.8)
    expected_count = 2 / 0.8 * (math.log(40) + 8 * math.log(40) / result.gamma**2)
    assert result.landmarks(0.05) == math.ceil(expected_count)
    separator = result.separator(matrix[::2], labels[::2])
    assert np.abs(separator.alpha).sum() <= 1 + 1e-7
    assert np.mean(labels * separator.decision_function(matrix) < result.gamma / 2) <= 0.1 + 0.05
    np.testing.assert_array_equal(separator.predict(matrix), labels)
    with pytest.raises(ValueError, match="requires gamma > 0"):
        gq.theory.goodness(1 - matrix, labels, reference_labels).landmarks()
