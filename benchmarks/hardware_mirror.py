"""Measures the noise scale that validation by mirror circuits fits for a correct noise model.

Usage: python benchmarks/hardware_mirror.py [SEED]
The circuits can be simulated, so the exact all-zero probability is compared with the prediction.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from timing import print_table

import gqsim_cirq as gq
from gqsim_cirq.validation import prediction
from gqsim_cirq.validation.experiments import design_experiments

NOISE_NAMES = ("calibrated", "depolarizing_readout", "relaxation")
MODELS = {
    "overlap, 6 qubits, 2 layers": (6, 2, {}),
    "overlap, 6 qubits, 6 layers": (6, 6, {}),
    "overlap, 4 of 6 qubits, 3 layers": (6, 3, {"m": 4}),
    "bell, 3 + 3 qubits, 3 layers": (3, 3, {"method": "bell"}),
}


def generate_table_rows(seed: int) -> Iterator[list[str]]:
    device, rng = gq.Device.load("willow_pink"), np.random.default_rng(seed)
    for name, (qubit_count, layer_count, options) in MODELS.items():
        similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, layer_count), **options)
        model, row = gq.compile_for(similarity, device), [name]
        xa, xb = rng.uniform(0, np.pi, (2, 3, qubit_count))
        inputs = similarity.build_inputs(model.initial_weights(rng), xa, xb, paired=False)
        for noise in map(gq.Noise.load, NOISE_NAMES):
            (mirror,) = design_experiments(model, inputs, noise)
            simulator = gq.BatchSimulator(noise.model(device))
            exact = simulator.compute_probabilities(mirror.model.template, mirror.inputs)[:, 0]
            predicted = mirror.predict_counts(noise, is_dry_run=False).histograms[1.0][0, 1]
            row.append(f"{np.log(exact.mean()) / np.log(predicted):.2f}")
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=2000)
    prediction.MAX_PREDICTION_COST = 0
    print_table(["noise scale", *NOISE_NAMES], generate_table_rows(parser.parse_args().seed))
