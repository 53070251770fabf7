"""Compares the noise of `Device.from_qiskit` with Aer's, on a fake Heron backend. It is offline.

Usage: python benchmarks/hardware_vendors.py [--shots N] [--seed N]
Each model has 8 pairs, at increasing distances.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from qiskit_ibm_runtime import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeTorino
from timing import print_table

import gqsim_cirq as gq

# The qubit count, and the keyword arguments of `Similarity`.
MODELS = {
    "overlap, 4 qubits": (4, {}),
    "overlap, 2 of 4 qubits": (4, {"m": 2}),
    "local, 4 qubits": (4, {"method": "local"}),
    "swap, 2 of 3 qubits": (3, {"method": "swap", "m": 2}),
    "bell, 3 qubits": (3, {"method": "bell"}),
}
PAIR_COUNT = 8


def generate_table_rows(shots: int, seed: int) -> Iterator[list[str]]:
    backend, rng = FakeTorino(), np.random.default_rng(seed)
    device = gq.Device.from_qiskit(backend)
    simulator = gq.BatchSimulator(gq.Noise.load("calibrated").model(device))
    sampler = gq.QiskitSampler(SamplerV2(backend, {"simulator": {"seed_simulator": seed}}))
    for name, (qubit_count, options) in MODELS.items():
        model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(qubit_count, 2), **options), device)
        xa = rng.uniform(0, np.pi, (PAIR_COUNT, qubit_count))
        xb = xa + rng.normal(size=xa.shape) * np.linspace(0, 0.7, PAIR_COUNT)[:, np.newaxis]
        arguments = model, model.initial_weights(rng), xa, xb
        measured = gq.estimate(*arguments, sampler=sampler, shots=shots)
        errors = [
            gq.estimate(*arguments).value - measured.value,
            gq.estimate(*arguments, sampler=simulator).value - measured.value,
            measured.stderr,
        ]
        yield [name, *(f"{np.sqrt(np.mean(error**2)):.3f}" for error in errors)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    header = ["RMS difference from Aer", "noiseless", "calibrated", "shot noise"]
    print_table(header, generate_table_rows(arguments.shots, arguments.seed))
