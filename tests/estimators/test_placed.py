import numpy as np
import pytest
from sklearn.datasets import load_iris

import gqsim_cirq as gq


def test_placed_classifier_uses_order_of_points(rng):
    order, x = ["poor", "fair", "good", "best"], rng.uniform(0, 4, (300, 2))
    y = np.take(order, x[:, 0].astype(int))
    model, control = (
        gq.PlacedClassifier(points=order, random_state=0, steps=steps).fit(x[:200], y[:200])
        for steps in (None, 0)
    )
    assert model.score(x[200:], y[200:]) > max(0.85, control.score(x[200:], y[200:]) + 0.05)
    assert np.corrcoef(model.locate(x[200:])[:, 0], x[200:, 0])[0, 1] > 0.97
    np.testing.assert_allclose(model.points_[:, 0], [3, 1, 2, 0], atol=1e-12)


def test_placed_classifier_untrained_control_is_not_below_chance():
    x, y = load_iris(return_X_y=True)
    controls = [gq.PlacedClassifier(steps=0, random_state=seed) for seed in range(10)]
    assert min(model.fit(x[::2], y[::2]).score(x[1::2], y[1::2]) for model in controls) >= 0.3


def test_placed_classifier_matches_points_exactly(rng):
    with pytest.raises(ValueError, match="no entry for the classes 'aa'"):
        gq.PlacedClassifier(points=["AA", "Aa"]).fit(rng.random((6, 2)), ["AA", "Aa", "aa"] * 2)


def test_placed_classifier_rejects_reach_of_wrong_type():
    with pytest.raises(TypeError, match="reach must be a real number"):
        gq.PlacedClassifier(reach="0.7").fit(np.eye(4), [0, 1, 0, 1])
