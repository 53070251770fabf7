"""Tomography against the SWAP test on a 200 x 200 matrix, by simulation. Nothing is timed.

The model is the 2-layer QAOA ring on 4 qubits. Each seed draws new weights, and features that are
uniform in [0, pi].

Run: python benchmarks/tomography.py [noiseless | willow] [--first-seed N] [--seeds N]
"""

import argparse
from collections.abc import Iterator, Sequence

import cirq
import numpy as np
from timing import print_table

import gqsim_cirq as gq
from gqsim_cirq.similarity import Model

ROW_COUNT = 200
TOTAL_SHOTS = 4_000_000
TARGET_RMS_ERROR = 0.02
WILLOW_SHOTS = 1000
EMBEDDING = gq.QAOAEmbedding(4, 2)


def draw_inputs(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng([seed, 1])
    xa, xb = rng.uniform(0, np.pi, (2, ROW_COUNT, EMBEDDING.features))
    return EMBEDDING.initial_weights(rng), xa, xb


def measure_errors(
    model: Model,
    noise: cirq.NoiseModel | None,
    shots: int,
    seeds: Sequence[int],
    mitigation: str | None = None,
) -> tuple[float, float]:
    """Returns the RMS error and the coverage of the 95% intervals."""
    metrics = []
    for seed in seeds:
        arrays, sampler = draw_inputs(seed), gq.BatchSimulator(noise, seed=seed)
        ideal = gq.estimate_matrix(model, *arrays).value
        result = gq.estimate_matrix(
            model, *arrays, sampler=sampler, shots=shots, mitigation=mitigation
        )
        low, high = result.interval()
        is_covered = (low <= ideal) & (ideal <= high)
        metrics.append([np.mean((result.value - ideal) ** 2), is_covered.mean()])
    squared_error, coverage = np.mean(metrics, axis=0)
    return np.sqrt(squared_error), coverage


def measure_diagonal_bias(model: Model, shots: int, seeds: Sequence[int]) -> str:
    errors = []
    for seed in seeds:
        weights, x, _ = draw_inputs(seed)
        sampler = gq.BatchSimulator(seed=seed)
        result = gq.estimate_gram_matrix(model, weights, x, sampler=sampler, shots=shots)
        errors += list(np.diag(result) - gq.estimate(model, weights, x, x).value)
    return f"{np.mean(errors):.4f} ± {np.std(errors) / np.sqrt(len(errors)):.4f}"


def compare_without_noise(seeds: Sequence[int]) -> Iterator[list[object]]:
    for m in (1, 2, 4):
        pair_model = gq.Similarity(EMBEDDING, method="swap" if m < 4 else "overlap", m=m)
        pair_error, _ = measure_errors(pair_model, None, TOTAL_SHOTS // ROW_COUNT**2, seeds)
        model = gq.Similarity(EMBEDDING, method="tomography", m=m)
        circuit_count = gq.usage_of(model, (ROW_COUNT, ROW_COUNT), 2).circuits
        shots = TOTAL_SHOTS // circuit_count
        error, coverage = measure_errors(model, None, shots, seeds)
        # The squared error of a circuit per pair is inversely proportional to its shots.
        shot_ratio = (pair_error / error) ** 2 * TOTAL_SHOTS / (shots * circuit_count)
        yield [
            *(m, f"{pair_error:.4f}", f"{error:.4f}", f"{circuit_count:,}", f"{shot_ratio:.1f}"),
            *(f"{coverage:.1%}", measure_diagonal_bias(model, shots, seeds)),
        ]


def compare_on_willow(seeds: Sequence[int]) -> Iterator[list[object]]:
    device = gq.Device.load("willow_pink")
    noise = gq.Noise.load("calibrated").model(device)
    swap, tomography = (
        gq.compile_for(gq.Similarity(EMBEDDING, method=method, m=2), device)
        for method in ("swap", "tomography")
    )
    # The SWAP test gets the shots that reach the target without noise, and has no mitigation.
    ideal = np.array([gq.estimate_matrix(swap, *draw_inputs(seed)) for seed in seeds])
    swap_shots = round(np.mean(1 - ideal**2) / TARGET_RMS_ERROR**2)
    for name, model, model_noise, shots, mitigation in [
        ("swap, no noise", swap, None, swap_shots, None),
        ("swap", swap, noise, swap_shots, None),
        ("tomography", tomography, noise, WILLOW_SHOTS, None),
        ("tomography", tomography, noise, WILLOW_SHOTS, "auto"),
    ]:
        error, coverage = measure_errors(model, model_noise, shots, seeds, mitigation)
        usage = gq.usage_of(model, (ROW_COUNT, ROW_COUNT), shots, mitigation)
        yield [
            *(name, mitigation, f"{shots:,}", f"{usage.circuits:,}"),
            *(f"{usage.device_seconds:,.0f}", f"{error:.4f}", f"{coverage:.1%}"),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["noiseless", "willow"])
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.table != "willow":
        header = ["m", "RMS error per pair", "Tomography", "Circuits", "Shot ratio", "Coverage"]
        print_table([*header, "Diagonal bias"], compare_without_noise(seeds))
    if arguments.table != "noiseless":
        header = ["Method", "Mitigation", "Shots", "Circuits", "Device seconds", "RMS error"]
        print_table([*header, "Coverage"], compare_on_willow(seeds))


if __name__ == "__main__":
    main()
