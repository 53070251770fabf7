import pytest

import gqsim_cirq as gq
from gqsim_cirq._numba.program import ProgramInputs


def assert_matches_finite_difference(compute, backpropagate, inputs, rng):
    seeds = rng.normal(size=compute(inputs).shape)
    step = [1e-6 * rng.normal(size=table.shape) for table in inputs]
    above, below = (
        compute(ProgramInputs(*(table + sign * s for table, s in zip(inputs, step, strict=True))))
        for sign in (1, -1)
    )
    gradients = backpropagate(inputs, seeds)
    actual = sum((gradient * s).sum() for gradient, s in zip(gradients, step, strict=True))
    assert actual == pytest.approx((seeds * (above - below)).real.sum() / 2, rel=1e-5)


@pytest.mark.parametrize("quantity", ["probabilities", "marginals"])
@pytest.mark.parametrize(("qubit_count", "is_noisy"), [(3, False), (3, True), (12, True)])
def test_backpropagate_distribution_matches_finite_difference(
    quantity, qubit_count, is_noisy, willow, willow_noise, rng
):
    similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, 1), method="local", m=3)
    template = gq.compile_for(similarity, willow).template
    simulator = gq.BatchSimulator(willow_noise if is_noisy else None)
    x = rng.normal(size=(2, 3, qubit_count))
    assert_matches_finite_difference(
        lambda inputs: getattr(simulator, f"compute_{quantity}")(template, inputs),
        lambda *arguments: getattr(simulator, f"backpropagate_{quantity}")(template, *arguments),
        similarity.build_inputs(similarity.initial_weights(0), *x),
        rng,
    )


def test_backpropagate_amplitudes_matches_finite_difference(rng):
    similarity, simulator = gq.Similarity(gq.QAOAEmbedding(3, 1)), gq.BatchSimulator()
    assert_matches_finite_difference(
        lambda inputs: simulator.compute_amplitudes(similarity.template, inputs),
        lambda *arguments: simulator.backpropagate_amplitudes(similarity.template, *arguments),
        similarity.build_inputs(similarity.initial_weights(0), *rng.normal(size=(2, 2, 3))),
        rng,
    )


@pytest.mark.parametrize(
    ("method", "fuse"), [("overlap", "all"), ("overlap", "halves"), ("swap", "all")]
)
def test_backpropagate_matrix_matches_finite_difference(method, fuse, willow, willow_noise, rng):
    similarity = gq.Similarity(gq.QAOAEmbedding(2, 2), method=method)
    template = gq.compile_for(similarity, willow, fuse=fuse).template
    simulator, observable = gq.BatchSimulator(willow_noise), similarity.scorer.observable
    assert_matches_finite_difference(
        lambda inputs: simulator.compute_expectation_matrix(template, inputs, observable),
        lambda inputs, seeds: simulator.backpropagate_matrix(template, inputs, observable, seeds),
        ProgramInputs(similarity.initial_weights(0)[None], *map(rng.random, [(3, 2), (9, 2)])),
        rng,
    )
