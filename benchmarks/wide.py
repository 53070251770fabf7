"""The 2-layer QAOA overlap from 2 to 80 qubits, compared with tensor-network simulators.

Run: python benchmarks/wide.py [noiseless] [noisy]
"""

import math
import sys
from collections.abc import Iterator

import baselines
import numpy as np
import tensor_baselines
from timing import (
    format_duration,
    format_ratio,
    freeze_heap,
    measure_median_time,
    measure_peak_megabytes,
    print_environment,
    print_table,
    time_call,
)

import gqsim_cirq as gq

PAIR_COUNT = 80
rng = np.random.default_rng(2027)


def make_pairs(qubit_count: int, pair_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns pairs that are close enough for their similarity not to vanish."""
    xa = rng.uniform(0, np.pi, (pair_count, qubit_count))
    return xa, xa + rng.normal(0, 0.8 / np.sqrt(qubit_count), xa.shape)


def make_pennylane_overlap(qubit_count: int, layer_count: int) -> baselines.Evaluator:
    return baselines.vectorize_with_jax(baselines.make_pennylane_overlap(qubit_count, layer_count))


def measure_noiseless(qubit_count: int) -> list[str]:
    model = baselines.make_untied_similarity(qubit_count)
    weights = np.tile(gq.Similarity(model.left).initial_weights(rng), 2)
    xa, xb = make_pairs(qubit_count, PAIR_COUNT)

    def evaluate() -> np.ndarray:
        return gq.estimate(model, weights, xa, xb).value

    first_duration, durations = time_call(evaluate), []
    for make_baseline, pair_count in [
        (make_pennylane_overlap if qubit_count <= 10 else None, PAIR_COUNT),
        (tensor_baselines.make_tensorcircuit_overlap, PAIR_COUNT),
        (tensor_baselines.make_aer_mps_overlap, 4),
        (tensor_baselines.make_quimb_overlap, 1),
    ]:
        if make_baseline is None:
            durations.append(math.inf)
            continue
        baseline, inputs = (
            make_baseline(qubit_count, 2),
            (weights, xa[:pair_count], xb[:pair_count]),
        )
        np.testing.assert_allclose(baseline(*inputs), evaluate()[:pair_count], atol=1e-6)
        freeze_heap()
        duration = measure_median_time(
            lambda f=baseline, inputs=inputs: f(*inputs), 0.5, warm_up=False
        )
        durations.append(duration * PAIR_COUNT / pair_count)
    duration = measure_median_time(evaluate, 0.5)
    times = [
        format_duration(d) if d < math.inf else "" for d in (first_duration, duration, *durations)
    ]
    return [str(qubit_count), *times, format_ratio(min(durations), duration)]


def measure_noisy() -> Iterator[list[str]]:
    device, matrix = gq.Device.load("willow_pink"), rng.normal(size=(512, 512))
    sampler = gq.BatchSimulator(gq.Noise.load("calibrated").model(device))
    for topology in ("ring", "line"):
        for qubit_count in (20, 40, 80):
            similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2, topology=topology))
            model, weights = gq.compile_for(similarity, device), similarity.initial_weights(rng)
            xa, xb = make_pairs(qubit_count, PAIR_COUNT)

            def evaluate(rows: int, inputs: tuple = (model, weights, xa, xb)) -> object:
                return gq.estimate(*inputs[:2], *(x[:rows] for x in inputs[2:]), sampler=sampler)

            first_duration = time_call(evaluate, 1)
            single = measure_median_time(lambda: evaluate(1), 0.3)
            batched = measure_median_time(lambda: evaluate(PAIR_COUNT), 0.5) / PAIR_COUNT
            megabytes = measure_peak_megabytes(lambda: evaluate(PAIR_COUNT))
            product = measure_median_time(lambda: matrix @ matrix, 0.2)
            times = map(format_duration, (first_duration, single, batched))
            yield [
                topology,
                str(qubit_count),
                *times,
                f"{batched / product:.2g}",
                f"{megabytes:.0f}",
            ]


if __name__ == "__main__":
    groups = sys.argv[1:] or ["noiseless", "noisy"]
    print_environment("tensorcircuit-ng", "jax", "qiskit-aer", "quimb")
    if "noiseless" in groups:
        model = baselines.make_untied_similarity(12)
        gq.estimate(
            model, model.initial_weights(0), *make_pairs(12, 1)
        )  # Loads the compiled loops.
        header = [
            "Qubits",
            "First call",
            "gqsim",
            "PennyLane",
            "TensorCircuit-NG",
            "Aer MPS",
            "quimb",
            "Speedup",
        ]
        print_table(header, map(measure_noiseless, (2, 4, 8, 10, 16, 24, 40, 80)))
    if "noisy" in groups:
        header = ["Topology", "Qubits", "First call", "One pair", "Per pair, of 80"]
        print_table([*header, "In 512 x 512 products", "Peak MB"], measure_noisy())
