"""Each code path of the simulator at several sizes, compared with the fastest baseline.

Every applicable baseline is timed, and the fastest is reported. "First call" includes planning.

Run: python benchmarks/paths.py [rows|matrices|noisy|sweeps]...
"""

import functools
import sys
from collections.abc import Callable, Iterator

import baseline_kernels as kernels
import baselines
import cirq
import numpy as np
import tensor_baselines
from baselines import Evaluator, make_untied_similarity, vectorize_with_jax
from circuit_families import (
    add_measurement,
    build_brickwork,
    build_max_cut,
    build_quantum_volume,
    build_random_grid,
    format_circuit_name,
    make_qsim_samplers,
    make_random_sweep,
)
from timing import ScaledCall, compare_with_baselines, print_comparisons, print_environment

import gqsim_cirq as gq

rng = np.random.default_rng(8)
WILLOW = gq.Device.load("willow_pink")
NOISE = gq.Noise.load("calibrated").model(WILLOW)
JAX, SIMPLIFIED_NOISE = "PennyLane + JAX", ", simplified noise"
type Row = list[str]


def compare_exact_values(
    workload: str,
    model: baselines.Model,
    row_count: int,
    evaluators: dict[str, Evaluator],
    *,
    estimate: Callable[..., gq.Estimate] = gq.estimate,
    noise: cirq.NoiseModel | None = None,
    max_timed_rows: int = 0,
) -> Row:
    """Times `estimate` and the baselines in `evaluators`, and asserts that their values agree.

    Baselines other than JAX are extrapolated from `max_timed_rows` rows, if that is nonzero.
    """
    weights = model.initial_weights(rng)
    xa, xb = rng.uniform(0, np.pi, (2, row_count, model.similarity.qubits))
    sampler = gq.BatchSimulator(noise)

    def compute_values() -> np.ndarray:
        return estimate(model, weights, xa, xb, sampler=sampler).value

    calls: dict[str, ScaledCall] = {}
    for name, evaluate in evaluators.items():
        count = row_count if "JAX" in name else min(row_count, max_timed_rows or row_count)
        calls[name] = (
            functools.partial(evaluate, weights, xa[:count], xb[:count]),
            row_count / count,
        )
    row = compare_with_baselines(workload, compute_values, calls)
    for name, (call, _) in calls.items():
        if SIMPLIFIED_NOISE not in name:
            expected = np.ravel(call())
            actual = np.ravel(compute_values())[: len(expected)]
            np.testing.assert_allclose(actual, expected, atol=1e-7, err_msg=f"{workload}: {name}")
    return row


def measure_pairs() -> Iterator[Row]:
    model = make_untied_similarity(4, 2, "swap", 2)
    kernel = kernels.make_jax_kernel(kernels.make_qaoa_state_function(4, 2), 2)
    yield compare_exact_values("SWAP test, 4 qubits, m = 2, 80 pairs", model, 80, {JAX: kernel})
    embedding = gq.Embedding(kernels.build_custom_circuit, qubits=5, features=5, weights=15)
    model = gq.Similarity(embedding, embedding)
    kernel = kernels.make_jax_kernel(kernels.make_custom_state_function(5), 5)
    yield compare_exact_values("custom embedding, 5 qubits, 80 pairs", model, 80, {JAX: kernel})


def measure_matrices() -> Iterator[Row]:
    compare_matrix = functools.partial(compare_exact_values, estimate=gq.estimate_matrix)
    for qubit_count, size in [(4, 1000), (10, 1000), (14, 100)]:
        model = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2))
        compute_state = kernels.make_qaoa_state_function(qubit_count, 2)
        evaluators = {
            JAX: kernels.make_jax_kernel(compute_state, qubit_count, is_matrix=True, is_tied=True)
        }
        workload = f"overlap matrix, {qubit_count} qubits, {size} x {size}"
        yield compare_matrix(workload, model, size, evaluators)


def measure_noisy_pairs() -> Iterator[Row]:
    for qubit_count, pair_count in [(4, 80), (6, 80), (10, 8)]:
        model = gq.compile_for(make_untied_similarity(qubit_count), WILLOW)
        evaluators = {"Aer": baselines.make_aer_evaluator(model, NOISE)}
        if qubit_count <= 6:
            evaluate_pair = baselines.make_pennylane_noisy_overlap(qubit_count, 2)
            evaluators[JAX + SIMPLIFIED_NOISE] = vectorize_with_jax(evaluate_pair)
            evaluators["TensorCircuit-NG + JAX" + SIMPLIFIED_NOISE] = (
                tensor_baselines.make_tensorcircuit_noisy_overlap(qubit_count, 2)
            )
        yield compare_exact_values(
            f"noisy overlap, {qubit_count} qubits, {pair_count} pairs",
            model,
            pair_count,
            evaluators,
            noise=NOISE,
            max_timed_rows=80 if qubit_count < 8 else 2,
        )


def measure_sweeps() -> Iterator[Row]:
    for build_circuit, qubit_count, layer_count, point_count, noise in [
        (build_brickwork, 12, 6, 100, None),
        (build_brickwork, 20, 6, 1, None),
        (build_brickwork, 20, 60, 1, None),
        (build_max_cut, 22, 4, 4, None),
        (build_random_grid, 24, 20, 1, None),
        (build_quantum_volume, 22, 22, 1, None),
        (build_brickwork, 8, 6, 1, cirq.depolarize(0.01)),
    ]:
        circuit = build_circuit(qubit_count, layer_count)
        sweep = make_random_sweep(circuit, point_count, rng)
        arguments = add_measurement(circuit.with_noise(noise) if noise else circuit), sweep, 1000
        samplers = make_qsim_samplers()
        if noise:
            samplers["Cirq"] = cirq.DensityMatrixSimulator()
        calls = {k: (functools.partial(s.run_sweep, *arguments), 1.0) for k, s in samplers.items()}
        name = "noisy " * bool(noise) + format_circuit_name(build_circuit, qubit_count, layer_count)
        yield compare_with_baselines(
            f"`run_sweep`, {name}, {point_count} x 1,000 shots",
            functools.partial(gq.BatchSimulator().run_sweep, *arguments),
            calls,
        )


GROUPS = {
    "rows": measure_pairs,
    "matrices": measure_matrices,
    "noisy": measure_noisy_pairs,
    "sweeps": measure_sweeps,
}

if __name__ == "__main__":
    print_environment("pennylane", "jax", "qiskit-aer", "qsimcirq", "tensorcircuit-ng")
    print_comparisons(row for name in sys.argv[1:] or GROUPS for row in GROUPS[name]())
