"""Counts how often `validate` passes a sampler that matches the noise model, and faulty ones.

Usage: python benchmarks/hardware_validation.py [SEED_COUNT] [FIRST_SEED]
Each seed determines the weights, features and shots of 10 x 10 pairs at 1,000 shots.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import print_table

import gqsim_cirq as gq

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.fault_injection import ResultModifyingSampler

NOISE = gq.Noise.load("calibrated")
# The noise scale of each round, and whether the bit order is reversed.
SAMPLERS = {
    "matching": ([1.0], False),
    "doubled noise": ([2.0], False),
    "reversed bits": ([1.0], True),
    "drift, 1 to 2": (np.linspace(1, 2, 8), False),
    "drift, 0.75 to 1.25": (np.linspace(0.75, 1.25, 8), False),
}
# The device, the qubit count, and the keyword arguments of `Similarity`.
MODELS = {
    "overlap, 4 qubits": ("willow_pink", 4, {}),
    "overlap, 2 of 4 qubits": ("willow_pink", 4, {"m": 2}),
    "bell, 2 + 2 qubits": ("willow_pink", 2, {"method": "bell"}),
    "overlap, 4 qubits, weber": ("weber", 4, {}),
}


def generate_table_rows(seeds: range) -> Iterator[list[str]]:
    for model_name, (device_name, qubit_count, options) in MODELS.items():
        device = gq.Device.load(device_name)
        embedding = gq.QAOAEmbedding(qubits=qubit_count, layers=2, features=2)
        model, row = gq.compile_for(gq.Similarity(embedding, **options), device), [model_name]
        for sampler_name, (scales, reverse_bits) in SAMPLERS.items():
            noise_models = [NOISE.scaled(scale).model(device) for scale in scales]
            # An inconclusive verdict counts against `validate` for every sampler.
            counted_verdicts = {"pass"} if sampler_name == "matching" else {"pass", "inconclusive"}
            pass_count = 0
            for seed in seeds:
                xa, xb = np.random.default_rng(seed).normal(scale=0.6, size=(2, 10, 2))
                sampler = ResultModifyingSampler(noise_models, seed, reverse_bits)
                weights = model.initial_weights(seed)
                result = gq.validate(
                    model, weights, xa, xb, sampler=sampler, noise=NOISE, mitigation=None
                )
                pass_count += result.verdict in counted_verdicts
            row.append(f"{pass_count} of {len(seeds)}")
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed_count", type=int, nargs="?", default=50)
    parser.add_argument("first_seed", type=int, nargs="?", default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seed_count)
    print_table(["passed", *SAMPLERS], generate_table_rows(seeds))
