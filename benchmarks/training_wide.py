"""Training a wide line under Willow's noise with a million shots: the loss and the time.

Run `python benchmarks/training_wide.py [--qubits 60] [--scores ...] [--optimizers ...]`.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from timing import print_environment, print_table

import gqsim_cirq as gq

SCORES: dict[str, dict[str, Any]] = {
    "all-zero": {},
    "bit-flips": {"max_bit_flips": 3},
    "local": {"method": "local"},
}
# The standard deviation of the features in radians, times the square root of their number.
FEATURE_SCALES = {"all-zero": 0.8, "bit-flips": 1.6, "local": 6.0}


def create_pairs(qubit_count: int, feature_scale: float) -> gq.Pairs:
    """Returns 20 images of the digits 3 and 8, with their pixels of highest variance."""
    x, labels = load_digits(return_X_y=True)
    indices = np.flatnonzero(np.isin(labels, [3, 8]))[:20]
    x = x[indices] - x[indices].mean(axis=0)
    x = x[:, np.resize(np.argsort(-x.var(axis=0), kind="stable"), qubit_count)]
    return gq.Pairs.from_labels(x * feature_scale / x.std() / np.sqrt(qubit_count), labels[indices])


def generate_rows(arguments: argparse.Namespace) -> Iterator[list[str]]:
    device = gq.Device.load("willow_pink")
    noise = gq.Noise.load("calibrated").model(device)
    embedding = gq.QAOAEmbedding(arguments.qubits, 2, topology="line")
    for score, optimizer in itertools.product(arguments.scores, arguments.optimizers):
        model = gq.compile_for(gq.Similarity(embedding, **SCORES[score]), device)
        pairs = create_pairs(arguments.qubits, FEATURE_SCALES[score])
        sampler, start = gq.BatchSimulator(noise, seed=1), time.perf_counter()
        options = {"budget": arguments.budget, "optimizer": optimizer, "seed": arguments.seed}
        fit = gq.train(model, pairs, sampler=sampler, progress=False, **options)
        seconds = time.perf_counter() - start
        losses = (gq.exact_loss(model, fit.path[step], pairs, sampler=sampler) for step in (0, -1))
        cells = f"{fit.usage.circuits:,}", *(f"{loss:.3f}" for loss in losses), f"{seconds:.0f} s"
        yield [score, optimizer, *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=60)
    parser.add_argument("--budget", type=int, default=10**6)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--scores", nargs="+", choices=SCORES, default=["all-zero"])
    parser.add_argument("--optimizers", nargs="+", default=["cobyla"])
    print_environment()
    columns = ["Score", "Optimizer", "Circuits", "Initial loss", "Final loss", "Time"]
    print_table(columns, generate_rows(parser.parse_args()))
