"""The exact RMS error of a SWAP test with and without dynamical decoupling. Nothing is timed.

The model has 4 qubits, 2 layers and m = 2 on Willow, with the pairs of mitigation.py.

Run: python benchmarks/decoupling.py
"""

import numpy as np
from mitigation import generate_inputs
from timing import print_table

import gqsim_cirq as gq

WILLOW = gq.Device.load("willow_pink")
SIMILARITY = gq.Similarity(gq.QAOAEmbedding(4, 2), method="swap", m=2)
SEEDS = range(100, 104)


def measure_rms_error(model: gq.CompiledSimilarity, noise: gq.Noise) -> float:
    sampler, errors = gq.BatchSimulator(noise.model(WILLOW)), []
    for seed in SEEDS:
        inputs = generate_inputs(model, np.random.default_rng(seed))
        errors += [
            gq.estimate(model, *inputs, sampler=sampler).value - gq.estimate(model, *inputs).value
        ]
    return float(np.sqrt(np.mean(np.square(errors))))


if __name__ == "__main__":
    models = [gq.compile_for(SIMILARITY, WILLOW, dynamical_decoupling=k) for k in (False, True)]
    calibrated, dephasing = map(gq.Noise.load, ("calibrated", "low_frequency_dephasing"))
    noises = {
        "`low_frequency_dephasing`": dephasing,
        "`calibrated`": calibrated,
        "Both": calibrated + dephasing,
    }
    rows = (
        [name, *(f"{measure_rms_error(model, noise):.3f}" for model in models)]
        for name, noise in noises.items()
    )
    print_table(["Noise", "Without", "With decoupling"], rows)
