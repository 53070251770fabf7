import numpy as np
import pandas as pd
import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq

TOY_MODELS = {m: gq.Similarity(gq.PairEmbedding.toy(), m=m) for m in (1, 2)}


def test_generate_uses_units_and_range_of_training_data():
    task = gq.make_task("images", 0)
    right, supports = pd.DataFrame(1000 + 50 * task.xb, columns=["east", "north"]), task.test_xa[:4]
    learner = gq.PairLearner(random_state=0, steps=150)
    result = learner.fit_labels(task.xa, task.labels_a, right, task.labels_b).generate(supports)
    assert ((result.path >= right.min()) & (result.path <= right.max())).all(axis=None)
    np.testing.assert_array_equal(result.path.xs(30, level="step"), result.points)
    np.testing.assert_allclose(result.similarities, learner.similarity(supports, result.points))
    assert list(result.points.mean(axis=1) > 1000 + 25 * np.pi) == list(task.test_labels_a[:4] == 1)
    assert learner.generate(right[:2], side="left").points.shape == (2, 4)


def test_generate_finds_optimum_of_toy_circuit():
    learner = gq.PairLearner.from_weights(TOY_MODELS[2], [], references=[0, np.pi])
    assert learner.generate([[0.3]], start=[[2.0]]).points.iloc[0, 0] < 0.02
    point = learner.generate([[0.3]], unlike=[[0.5]], start=[[0.5]]).points.iloc[0, 0]
    assert point == pytest.approx(1.506, abs=0.02)


def test_generate_over_max_shots_submits_nothing(tmp_path):
    learner, unlimited = gq.PairLearner.from_weights(TOY_MODELS[1], []), CountingSampler()
    learner.on(sampler=unlimited, shots=10).generate([[0.3]], unlike=[[1.0]], steps=3)
    limited = CountingSampler()
    backend = gq.Backend(limited, record=tmp_path, max_shots=unlimited.shots - 1)
    with pytest.raises(ValueError, match=f"{unlimited.shots} shots"):
        learner.on(sampler=backend, shots=10).generate([[0.3]], unlike=[[1.0]], steps=3)
    assert limited.shots == 0
