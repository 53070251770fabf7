"""Validates a wide 2-layer line on the emulator, with matching noise and with doubled noise.

Usage: python benchmarks/hardware_wide.py [--qubits N] [--scales S ...] [--seed N] [--dry-run]
It has the defaults of `gqsim validate`: 100 pairs, 1,000 shots and mitigation="auto".
"""

import argparse
import tempfile
import time

import numpy as np

import gqsim_cirq as gq


def validate_on_emulator(qubit_count: int, scale: float, seed: int, dry_run: bool) -> None:
    similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2, topology="line"))
    xa, xb = np.random.default_rng(seed).normal(0, qubit_count**-0.5, (2, 10, qubit_count))
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    with tempfile.TemporaryDirectory() as directory:
        backend = gq.Backend("rehearsal", noise_scale=scale, record=directory, dry_run=dry_run)
        with backend.open(seed=seed) as session:
            model, noise = session.compile(similarity), gq.Noise.load("calibrated")
            weights = model.initial_weights(seed)
            result = gq.validate(model, weights, xa, xb, sampler=session.sampler, noise=noise)
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    print(f"Noise scale {scale:g}: {seconds:.0f} s ({cpu_seconds:.0f} s of CPU); {session.usage}")
    if not dry_run:
        print(result, end="\n\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=40)
    parser.add_argument("--scales", type=float, nargs="+", default=[1.0, 2.0])
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--dry-run", action="store_true")
    arguments = parser.parse_args()
    for noise_scale in arguments.scales:
        validate_on_emulator(arguments.qubits, noise_scale, arguments.seed, arguments.dry_run)
