"""Gate count, depth, compile time and noisy S(x, x) of wide 2-layer QAOA circuits on Willow.

S(x, x) is exact under the calibrated noise, for random weights and features in [0, pi].

Run: python benchmarks/wide_placement.py [--all-even-rings]
"""

import argparse
import time

import numpy as np
from timing import format_duration, print_environment, print_table

import gqsim_cirq as gq

WILLOW = gq.Device.load("willow_pink")
SEEDS = range(100, 116)
CASES = [("ring", 32), ("ring", 40), ("ring", 41), ("ring", 80), ("line", 60), ("line", 90)]


def compile_model(topology: str, qubit_count: int) -> tuple[gq.CompiledSimilarity, float]:
    similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2, topology=topology))
    start = time.perf_counter()
    return gq.compile_for(similarity, WILLOW), time.perf_counter() - start


def measure_row(topology: str, qubit_count: int) -> list[object]:
    model, duration = compile_model(topology, qubit_count)
    weights = np.array([model.initial_weights(seed) for seed in SEEDS])
    x = np.random.default_rng(SEEDS).uniform(0, np.pi, (len(SEEDS), qubit_count))
    sampler = gq.BatchSimulator(gq.Noise.load("calibrated").model(WILLOW))
    values = gq.estimate(model, weights, x, x, sampler=sampler).value
    summary = f"{values.mean():.3f} ({values.min():.3f} to {values.max():.3f})"
    costs = model.two_qubit_gates, model.depth, f"{model.placement.error:.2f}"
    return [f"{topology}, {qubit_count}", *costs, summary, format_duration(duration)]


def summarize_even_rings() -> None:
    results = {count: compile_model("ring", count) for count in range(4, 91, 2)}
    extra_counts = {model.two_qubit_gates - 4 * count for count, (model, _) in results.items()}
    depths = {model.depth for model, _ in results.values()}
    max_duration = format_duration(max(duration for _, duration in results.values()))
    print(f"Even rings of 4 to 90 qubits: CZ gates for routing {extra_counts}, depths {depths}")
    print(f"Longest compile time: {max_duration}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all-even-rings", action="store_true")
    print_environment("cirq-core")
    if parser.parse_args().all_even_rings:
        summarize_even_rings()
    else:
        header = ["Circuit", "CZ", "Depth", "Errors per shot", "S(x, x)", "Compile time"]
        print_table(header, (measure_row(*case) for case in CASES))
