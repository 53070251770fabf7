import cirq
import numpy as np
import pytest
from support.counting_sampler import CountingSampler
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler

SWAP_MODEL = gq.Similarity(gq.QAOAEmbedding(2, 1), method="swap")


class ResultModifyingSampler(CountingSampler):
    """Applies `modify_bits` to each point's bits, and returns them under `key`."""

    def __init__(self, modify_bits, key="m"):
        super().__init__()
        self._modify_bits, self._key = modify_bits, key

    def run_sweep(self, program, params, repetitions=1):
        return [
            cirq.ResultDict(measurements={self._key: self._modify_bits(result.measurements["m"])})
            for result in super().run_sweep(program, params, repetitions)
        ]


def pad_bits(bits):
    return np.pad(bits, ((0, 0), (0, 4)), constant_values=1)


@pytest.mark.parametrize("mitigation", [None, "readout", "rescale", "zne"])
def test_estimate_rejects_bits_of_unmeasured_qubits(mitigation, willow, rng):
    model, sampler = gq.compile_for(SWAP_MODEL, willow), ResultModifyingSampler(pad_bits)
    inputs = make_random_inputs(rng, model)
    with pytest.raises(ValueError, match="returned 5 bits per shot.*circuit measures 1"):
        gq.estimate(model, *inputs, sampler=sampler, shots=10, mitigation=mitigation)


def test_estimate_rejects_missing_bits_of_tiled_model(willow, rng):
    model = gq.tile(gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1)), willow), 2)
    sampler = ResultModifyingSampler(lambda bits: bits[:, :2])
    with pytest.raises(ValueError, match="returned 2 bits per shot.*circuit measures 4"):
        gq.estimate(model, *make_random_inputs(rng, model), sampler=sampler, shots=10)


def test_rank_by_echo_rejects_bits_of_unmeasured_qubits(willow):
    with pytest.raises(ValueError, match="returned 9 bits per shot.*circuit measures 5"):
        gq.rank_by_echo(gq.compile_for(SWAP_MODEL, willow), ResultModifyingSampler(pad_bits))


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (ResultModifyingSampler(np.copy, key="q"), r"keys \['q'\].*key is 'm'"),
        (ResultModifyingSampler(lambda bits: bits[:0]), "no shots for row 0"),
    ],
)
def test_estimate_rejects_result_without_bits(sampler, message, rng):
    with pytest.raises(ValueError, match=message):
        gq.estimate(SWAP_MODEL, *make_random_inputs(rng, SWAP_MODEL), sampler=sampler, shots=10)


def test_estimate_divides_by_received_shots(rng):
    class TruncatingSimulator(gq.BatchSimulator):
        def run_sweep(self, program, params, repetitions=1):
            return super().run_sweep(program, params, repetitions // 2)

    weights, x, _ = make_random_inputs(rng, SWAP_MODEL)
    result = gq.estimate(SWAP_MODEL, weights, x, x, sampler=TruncatingSimulator(), shots=10)
    assert (result.value.tolist(), result.shots.tolist()) == ([1, 1, 1], [5, 5, 5])


@pytest.mark.parametrize(
    ("copy_count", "mitigation"), [(2, None), (None, None), (None, "auto"), (None, "zne")]
)
def test_estimate_tracks_same_usage_for_direct_draws_and_bitstrings(
    copy_count, mitigation, willow, rng
):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1)), willow)
    model = gq.tile(model, copy_count) if copy_count else model
    inputs, counter = make_random_inputs(rng, model, 5), CountingSampler()
    tracked_simulator = UsageTrackingSampler(gq.BatchSimulator(seed=0))
    for sampler in (counter, tracked_simulator):
        result = gq.estimate(model, *inputs, sampler=sampler, shots=400, mitigation=mitigation)
        assert result.total_shots == counter.shots
    usage = tracked_simulator.usage
    assert (usage.shots, usage.circuits) == (counter.shots, sum(size for size, _ in counter.jobs))


def test_estimate_without_sampler_draws_new_shots_in_each_call():
    similarity, x = gq.Similarity(gq.QAOAEmbedding(1, 0)), np.linspace(1, 2, 50)
    first, second = (gq.estimate(similarity, [], x, [0.0], shots=1000).value for _ in range(2))
    assert not np.array_equal(first, second)
