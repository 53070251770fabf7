"""The first run of a circuit, including each simulator's preprocessing, compared with qsim.

Run: python benchmarks/first_runs.py
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator

import cirq
import numpy as np
from circuit_families import (
    add_measurement,
    build_brickwork,
    build_quantum_volume,
    build_random_grid,
    format_circuit_name,
    make_qsim_samplers,
    make_random_sweep,
)
from timing import (
    format_duration,
    format_ratio,
    freeze_heap,
    print_environment,
    print_table,
    time_call,
)

import gqsim_cirq as gq

TRIAL_COUNT = 9
rng = np.random.default_rng(8)


def build_bound_brickwork(qubit_count: int, layer_count: int) -> cirq.Circuit:
    circuit = build_brickwork(qubit_count, layer_count)
    resolver = next(cirq.to_resolvers(make_random_sweep(circuit, 1, rng)))
    return cirq.resolve_parameters(circuit, resolver)


def measure_rows() -> Iterator[list[str]]:
    samplers = {"gqsim": gq.BatchSimulator(), **make_qsim_samplers()}
    for build_circuit, qubit_count, layer_count in [
        (build_brickwork, 12, 6),
        (build_bound_brickwork, 16, 60),
        (build_random_grid, 12, 20),
        (build_quantum_volume, 10, 10),
    ]:
        durations = defaultdict(list)
        sweep = make_random_sweep(build_circuit(qubit_count, layer_count), 1, rng)
        for trial in range(TRIAL_COUNT):
            for name, sampler in samplers.items():
                # New objects miss Cirq's caches, and a new measurement key misses the plan cache.
                circuit = add_measurement(build_circuit(qubit_count, layer_count), key=f"m{trial}")
                freeze_heap()
                durations[name].append(time_call(sampler.run_sweep, circuit, sweep, 1000))
        medians = {name: statistics.median(values) for name, values in durations.items()}
        duration, baseline = medians.pop("gqsim"), min(medians, key=medians.get)
        yield [
            format_circuit_name(build_circuit, qubit_count, layer_count),
            format_duration(duration),
            baseline,
            format_duration(medians[baseline]),
            format_ratio(medians[baseline], duration),
        ]


if __name__ == "__main__":
    print_environment("cirq-core", "qsimcirq")
    header = ["Circuit", "gqsim", "Fastest baseline", "Baseline time", "Speedup"]
    print_table(header, measure_rows())
