import copy
import os
import pickle

import cirq
import numpy as np
import pytest

import gqsim_cirq as gq

QUBIT = cirq.LineQubit(0)
CIRCUIT = cirq.Circuit(cirq.H(QUBIT), cirq.measure(QUBIT, key="m"))
SHOTS = 64


def sample_bits(simulator):
    return simulator.run(CIRCUIT, repetitions=SHOTS).measurements["m"].tobytes()


def pickle_round_trip(simulator):
    return pickle.loads(pickle.dumps(simulator))  # noqa: S301


def sample_bits_in_fork(simulator):
    read_descriptor, write_descriptor = os.pipe()
    if (process_id := os.fork()) == 0:
        try:
            os.write(write_descriptor, sample_bits(simulator))
        finally:
            os._exit(0)
    os.close(write_descriptor)
    os.waitpid(process_id, 0)
    with os.fdopen(read_descriptor, "rb") as pipe:
        bits = pipe.read()
    assert len(bits) == SHOTS
    return bits


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize(
    "sample_copy",
    [
        lambda simulator: sample_bits(copy.deepcopy(simulator)),
        lambda simulator: sample_bits(pickle_round_trip(simulator)),
        pytest.param(
            sample_bits_in_fork, marks=pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
        ),
    ],
    ids=["deepcopy", "pickle", "fork"],
)
def test_random_stream_copies_are_independent_and_repeatable_with_seed(sample_copy):
    def sample_copies_and_original(seed):
        simulator = gq.BatchSimulator(seed=seed)
        return [sample_copy(simulator), sample_copy(simulator), sample_bits(simulator)]

    original_bits = sample_bits(gq.BatchSimulator(seed=1))
    samples = sample_copies_and_original(1)
    assert len({*samples, *sample_copies_and_original(2), *sample_copies_and_original(None)}) == 9
    assert samples == sample_copies_and_original(1)
    assert samples[-1] == original_bits


def test_random_stream_without_seed_differs_in_each_load_of_one_pickle():
    data = pickle.dumps(gq.BatchSimulator())
    assert len({sample_bits(pickle.loads(data)) for _ in range(2)}) == 2  # noqa: S301


@pytest.mark.parametrize("make_seed", [np.random.default_rng, np.random.RandomState])
def test_random_stream_copies_are_independent_when_simulators_share_generator(make_seed):
    seed = make_seed(0)
    copies = [pickle_round_trip(gq.BatchSimulator(seed=seed)) for _ in range(2)]
    assert sample_bits(copies[0]) != sample_bits(copies[1])
