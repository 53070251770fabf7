"""Applies validation's checks to two published data sets from real processors.

Usage: python benchmarks/hardware_real_counts.py DIRECTORY

The files have neither circuits nor calibrations, so simple models replace the simulated prediction.
- ionq_3_qubits.csv: the columns time, ideal, all_zero_count and shots, for the 1,830 circuits of
  Hubregtsen et al., arXiv:2105.02276 (github.com/thubregtsen/qhack).
- ibm_100_qubits.npz: `pairs` (465, 2) and packed `bits` (465, 500, 13), from Agliardi et al.,
  arXiv:2412.07915 (github.com/IBM-EON/mitigating-covariant-quantum-kernels).
"""

import argparse
import functools
from pathlib import Path

import numpy as np
import pandas as pd

import gqsim_cirq as gq
from gqsim_cirq.similarity import Model, ShotScorer
from gqsim_cirq.validation.binning import Binning
from gqsim_cirq.validation.experiments import ROUND_COUNT
from gqsim_cirq.validation.prediction import Prediction
from gqsim_cirq.validation.result import Validation

SCALES = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0)
IONQ_GATE_COUNT = 36
IONQ_GATE_ERROR = 0.005  # The two-qubit Pauli error of noise/ionq.toml.
build_validation = functools.partial(Validation, model=Model(), noise=gq.Noise(), tolerance=0.0)


def validate_ionq(table: pd.DataFrame, gate_error: float) -> Validation:
    """Tests global depolarization. The diagonal entries, in order of time, are one reference."""
    is_diagonal = table["ideal"].to_numpy() > 1 - 1e-9
    counts = np.column_stack([table["shots"] - table["all_zero_count"], table["all_zero_count"]])
    ideal = table["ideal"].to_numpy()[~is_diagonal]
    histograms = {}
    for scale in SCALES:
        fidelity = (1 - gate_error) ** (IONQ_GATE_COUNT * scale)
        probabilities = fidelity * np.append(ideal, 1.0) + (1 - fidelity) / 8
        histograms[scale] = np.column_stack([1 - probabilities, probabilities])
    rounds = np.array_split(counts[is_diagonal], ROUND_COUNT)
    return build_validation(
        source=f"IonQ, against global depolarization of {gate_error:.2%} per two-qubit gate",
        ideal=ideal,
        binning=Binning(ShotScorer("overlap", 3), "success"),
        prediction=Prediction(histograms, np.empty((len(ideal) + 1, 0))),
        pair_counts=counts[~is_diagonal],
        reference_counts=np.array([part.sum(axis=0, keepdims=True) for part in rounds]),
    )


def validate_flips(source: str, bits: np.ndarray) -> Validation:
    """Tests independent bit flips. Even circuits give each bit's rate, and odd ones are tested."""
    rates, tested_bits = bits[::2].mean(axis=(0, 1)), bits[1::2]
    binning, circuit_count = Binning.from_scorer(ShotScorer("local", len(rates))), len(tested_bits)
    weight_probabilities = functools.reduce(np.convolve, np.column_stack([1 - rates, rates]))
    counts = np.array([binning.count_shots(circuit_bits) for circuit_bits in tested_bits])
    variances = tested_bits.sum(axis=2).var(axis=1).mean(), (rates * (1 - rates)).sum()
    return build_validation(
        source=f"{source}; Hamming-weight variance {variances[0]:.1f}, {variances[1]:.1f} expected",
        ideal=np.ones(circuit_count),
        binning=binning,
        prediction=Prediction(
            {1.0: np.tile(weight_probabilities, (circuit_count, 1))},
            np.tile(rates, (circuit_count, 1)),
        ),
        pair_counts=counts,
        reference_counts=np.empty((0, 0, counts.shape[1]), np.int64),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    ionq_table = pd.read_csv(directory / "ionq_3_qubits.csv").sort_values("time")
    print(nominal := validate_ionq(ionq_table, IONQ_GATE_ERROR), end="\n\n")
    print(validate_ionq(ionq_table, 1 - (1 - IONQ_GATE_ERROR) ** nominal.scale.value), end="\n\n")

    ibm_arrays = np.load(directory / "ibm_100_qubits.npz")
    is_self_pair = np.equal(*ibm_arrays["pairs"].T)
    ibm_bits = np.unpackbits(ibm_arrays["bits"][is_self_pair], axis=2, count=100).astype(bool)
    print(validate_flips("IBM, objects with themselves", ibm_bits), end="\n\n")
    control_bits = np.random.default_rng(0).random(ibm_bits.shape) < ibm_bits.mean(axis=(0, 1))
    print(validate_flips("Simulated independent flips at IBM's rates", control_bits))
