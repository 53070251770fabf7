"""Wide scores, kernel matrices, feature maps and mitigation, at a typical size and at ten times it.

Run: python benchmarks/features.py
"""

import functools
from collections.abc import Callable, Iterator

import baseline_kernels as kernels
import jax
import numpy as np
from timing import (
    format_duration,
    format_ratio,
    measure_median_time,
    measure_peak_megabytes,
    print_environment,
    print_table,
    time_call,
)

import gqsim_cirq as gq

rng = np.random.default_rng(19)
WILLOW = gq.Device.load("willow_pink")
NOISY = {"sampler": gq.BatchSimulator(gq.Noise.load("calibrated").model(WILLOW), seed=0)}
# Takes a size, and returns the call to time.
type CallFactory = Callable[[int], Callable[[], object]]


def draw_rows(model: gq.Similarity, row_count: int) -> np.ndarray:
    return rng.normal(0, 0.1, (row_count, model.similarity.features[0]))


def make_pair_calls(
    function: Callable[..., object], model: gq.Similarity, **options: object
) -> CallFactory:
    def make_call(size: int) -> Callable[[], object]:
        rows = draw_rows(model, size), draw_rows(model, size)
        return functools.partial(function, model, model.initial_weights(0), *rows, **options)

    return make_call


def make_gram_calls(model: gq.Similarity, **options: object) -> CallFactory:
    function = functools.partial(gq.estimate_gram_matrix, model, model.initial_weights(0))
    return lambda size: functools.partial(function, draw_rows(model, size), **options)


def make_matrix_gradient_calls(model: gq.Similarity) -> tuple[CallFactory, CallFactory]:
    """Returns gqsim's calls, and those of PennyLane with JAX."""
    compute_states = jax.vmap(kernels.make_qaoa_state_function(model.qubits, 2), (None, 0))

    @jax.jit
    @jax.grad
    def compute_gradient(
        weights: jax.Array, xa: jax.Array, xb: jax.Array, seeds: jax.Array
    ) -> jax.Array:
        overlaps = compute_states(weights, xa).conj() @ compute_states(weights, xb).T
        return (seeds * (overlaps.real**2 + overlaps.imag**2)).sum()

    def make_calls(function: Callable[..., object]) -> CallFactory:
        return lambda size: functools.partial(
            function,
            model.initial_weights(0),
            draw_rows(model, size),
            draw_rows(model, size),
            rng.normal(size=(size, size)),
        )

    return (
        make_calls(functools.partial(gq.backpropagate_matrix, model)),
        make_calls(lambda *arguments: np.asarray(compute_gradient(*arguments))),
    )


def iterate_workloads() -> Iterator[tuple[str, int, CallFactory, CallFactory | None]]:
    """Yields a label, the typical size, gqsim's calls and a baseline's calls."""

    def compile_line(**options: object) -> gq.CompiledSimilarity:
        embedding = gq.QAOAEmbedding(40, 2, topology="line")
        return gq.compile_for(gq.Similarity(embedding, **options), WILLOW)

    ring, shots = gq.Similarity(gq.QAOAEmbedding(40, 2)), NOISY | {"shots": 1000}
    local = compile_line(method="local")
    for label, size, function, model, options in [
        ("40-qubit ring: `gradient`", 80, gq.gradient, ring, {}),
        ("40-qubit ring: 1,000 bitstrings", 1, gq.sample_counts, ring, {"shots": 1000}),
        (
            "Noisy 40-qubit line: `max_bit_flips=4`",
            80,
            gq.estimate,
            compile_line(max_bit_flips=4),
            shots,
        ),
        ('Noisy 40-qubit line: `"local"`, exact', 80, gq.estimate, local, NOISY),
        ('Noisy 40-qubit line: `"local"`, 1,000 shots', 8, gq.estimate, local, shots),
        ("Noisy 40-qubit line: 1,000 bitstrings", 1, gq.sample_counts, local, shots),
        (
            'Noisy 40-qubit line: `mitigation="auto"`',
            80,
            gq.estimate,
            compile_line(),
            shots | {"mitigation": "auto"},
        ),
        ("`ZZFeatureMap(8)`", 80, gq.estimate, gq.Similarity(gq.ZZFeatureMap(8)), {}),
    ]:
        yield f"{label}, pairs", size, make_pair_calls(function, model, **options), None
    narrow = gq.Similarity(gq.QAOAEmbedding(4, 2))
    kernel = kernels.make_jax_kernel(
        kernels.make_qaoa_state_function(4, 2), 4, is_matrix=True, is_tied=True
    )
    baseline = make_pair_calls(lambda _, *arguments: kernel(*arguments), narrow)
    yield "4 qubits: Gram matrix, rows", 200, make_gram_calls(narrow), baseline
    yield "4 qubits: `backpropagate_matrix`, rows", 200, *make_matrix_gradient_calls(narrow)
    for label, model, options in [
        ("20 landmarks", narrow, {"landmarks": 20}),
        ('`"tomography"`, m = 2', gq.Similarity(narrow.left, method="tomography", m=2), {}),
        ('`"projected"`', gq.Similarity(narrow.left, method="projected"), {}),
    ]:
        calls = make_gram_calls(gq.compile_for(model, WILLOW), **shots, **options)
        yield f"4 noisy qubits: Gram matrix, {label}, rows", 200, calls, None


def measure_rows() -> Iterator[list[str]]:
    for label, size, make_call, make_baseline in iterate_workloads():
        calls = [make_call(size), make_call(10 * size)]
        first_duration = time_call(calls[0])
        durations = [measure_median_time(call, 0.3, warm_up=False) for call in calls]
        speedups = ""
        if make_baseline:
            baselines = (measure_median_time(make_baseline(n), 0.3) for n in (size, 10 * size))
            speedups = ", ".join(map(format_ratio, baselines, durations, strict=True))
        times = map(format_duration, (first_duration, *durations))
        yield [f"{label}: {size}", *times, f"{measure_peak_megabytes(calls[1]):.0f}", speedups]


if __name__ == "__main__":
    print_environment("pennylane", "jax")
    header = ["Workload and size", "First call", "Warm", "At 10x the size", "Peak MB at 10x"]
    print_table([*header, "Speedups over PennyLane + JAX"], measure_rows())
