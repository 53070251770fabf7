"""One exact-gradient training step, compared with PennyLane + JAX (jit, vmap, float64).

Run: python benchmarks/gradients.py
"""

import baselines
import jax
import numpy as np
from timing import (
    format_duration,
    format_ratio,
    measure_median_time,
    print_environment,
    print_table,
)

import gqsim_cirq as gq
from gqsim_cirq.training.optimizers import Adam

LAYER_COUNT = 2


def measure_row(qubit_count: int, pair_count: int) -> list[str]:
    rng = np.random.default_rng(0)
    model = baselines.make_untied_similarity(qubit_count, LAYER_COUNT)
    xa, xb = rng.uniform(0, np.pi, (2, pair_count, qubit_count))
    y = np.arange(pair_count) % 2.0
    overlaps = jax.vmap(baselines.make_pennylane_overlap(qubit_count, LAYER_COUNT), (None, 0, 0))
    compiled = jax.jit(jax.value_and_grad(lambda w, a, b: ((overlaps(w, a, b) - y) ** 2).mean()))
    sampler = gq.BatchSimulator()

    def compute_jax_gradient(weights: np.ndarray) -> np.ndarray:
        return np.asarray(compiled(weights, xa, xb)[1])

    def compute_gqsim_gradient(weights: np.ndarray) -> np.ndarray:
        values, gradients = gq.gradient(model, weights, xa, xb, sampler=sampler)
        return 2 * (values - y) @ gradients.weights / pair_count

    weights = model.initial_weights(rng)
    expected = compute_jax_gradient(weights)
    np.testing.assert_allclose(compute_gqsim_gradient(weights), expected, atol=1e-9)
    jax_duration = measure_median_time(lambda: compute_jax_gradient(model.initial_weights(rng)))
    gradient_duration = measure_median_time(
        lambda: compute_gqsim_gradient(model.initial_weights(rng))
    )
    # The time per step includes batching, the history and the amortized final loss.
    pairs, step_count = gq.Pairs(xa, xb, y), 200 if pair_count * 2**qubit_count < 10**4 else 20
    options = {"optimizer": Adam(batch=pair_count), "steps": step_count, "progress": False}
    step_duration = (
        measure_median_time(lambda: gq.train(model, pairs, shots=None, **options)) / step_count
    )
    return [
        f"{qubit_count} qubits, {pair_count:,} pairs",
        format_duration(jax_duration),
        format_duration(gradient_duration),
        format_ratio(jax_duration, gradient_duration),
        format_duration(step_duration),
        format_ratio(jax_duration, step_duration),
    ]


if __name__ == "__main__":
    print_environment("pennylane", "jax")
    header = ["Workload", "PennyLane + JAX", "gq.gradient", "Speedup", "gq.train step", "Speedup"]
    print_table(header, (measure_row(*size) for size in ((4, 80), (4, 10_000), (10, 80))))
