import cirq
import numpy as np
import pytest

import gqsim_cirq as gq


@pytest.mark.parametrize("name", ["batch", "qsim", "density-matrix", "qvm", "rehearsal"])
def test_make_sampler_accepts_generator_seed(name, willow):
    if name in ("qsim", "qvm"):
        pytest.importorskip("qsimcirq")
    qubit = min(willow.graph)
    circuit = cirq.Circuit(cirq.X(qubit) ** 0.5, cirq.measure(qubit, key="m"))

    def sample_bits(seed):
        sampler = gq.make_sampler(name, device=willow, seed=np.random.default_rng(seed))
        return sampler.run(circuit, repetitions=64).measurements["m"].tolist()

    assert sample_bits(0) == sample_bits(0) != sample_bits(1)
