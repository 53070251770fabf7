import numpy as np
import pytest
from support.counting_sampler import CountingSampler
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.estimation.executor import Executor

MODEL = gq.Similarity(gq.HybridEmbedding(gq.QAOAEmbedding(2, 1), 3), gq.QAOAEmbedding(2, 1, 1))


def test_executor_from_session_compiles_only_uncompiled_model():
    with gq.Backend(device="line").open(seed=0) as session:
        executor = Executor.from_session(session, MODEL, shots=10, fuse="none")
        assert (executor.model.device, executor.model.fuse) == (session.device, "none")
        assert executor.sampler is session.sampler
        assert Executor.from_session(session, executor.model).model is executor.model


@pytest.mark.parametrize("side", [0, 1])
def test_estimate_feature_gradients_matches_reverse_mode(side, rng):
    inputs = make_random_inputs(rng, MODEL)
    expected = gq.gradient(MODEL, *inputs)[1][1 + side]
    for shots in (None, 10**10):
        executor = Executor(MODEL, gq.BatchSimulator(seed=0), shots)
        actual = executor.estimate_feature_gradients(*inputs, side)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_executor_usage_estimates_match_requested_work(rng):
    inputs, sampler = make_random_inputs(rng, MODEL), CountingSampler()
    executor = Executor(MODEL, sampler, shots=100, mitigation="readout")
    executor.estimate_matrix(*inputs)
    executor.estimate_feature_gradients(*inputs, 1)
    usage = executor.estimate_usage(9) + executor.estimate_feature_gradient_usage(3, 1)
    assert (usage.shots, usage.circuits) == (sampler.shots, sum(size for size, _ in sampler.jobs))
