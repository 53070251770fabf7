"""Compilation time and CZ count on Willow, compared with Qiskit and Cirq.

Qiskit uses the calibration, one seed and a prebuilt pass manager. Cirq cannot decompose
parameterized gates, so it compiles the resolved circuit of one pair.

Run: python benchmarks/compile_time.py
"""

import functools
from collections.abc import Callable, Iterator

import baselines
import numpy as np
import qiskit
from gate_counts import count_cirq_gates
from timing import format_duration, freeze_heap, measure_median_time, print_environment, print_table

import gqsim_cirq as gq

WILLOW = gq.Device.load("willow_pink")
QISKIT_LEVELS = 1, 2, 3


def count_gqsim_gates(model: gq.Similarity) -> int:
    return gq.compile_for(model, WILLOW).two_qubit_gates


def count_qiskit_gates(
    pass_manager: qiskit.transpiler.PassManager, circuit: qiskit.QuantumCircuit
) -> int:
    return pass_manager.run(circuit).count_ops()["cz"]


def measure_compiler(count_gates: Callable[..., int], *arguments: object) -> str:
    function = functools.partial(count_gates, *arguments)
    return f"{format_duration(measure_median_time(function))}, {function()} CZ"


def measure_rows() -> Iterator[list[str]]:
    rng, target = np.random.default_rng(8), baselines.build_qiskit_target(WILLOW)
    pass_managers = [
        qiskit.generate_preset_pass_manager(level, target=target, seed_transpiler=0)
        for level in QISKIT_LEVELS
    ]
    freeze_heap()
    for method, qubit_count, layer_count in [
        ("overlap", 4, 2),
        ("overlap", 4, 20),
        ("overlap", 5, 2),
        ("overlap", 16, 2),
        ("swap", 4, 2),
        ("bell", 8, 2),
        ("bell", 8, 20),
    ]:
        model = baselines.make_untied_similarity(qubit_count, layer_count, method)
        circuit, _ = baselines.convert_to_qiskit(model.circuit, measure=True)
        resolved = model.bind(model.initial_weights(rng), *rng.uniform(0, 3, (2, qubit_count)))
        yield [
            f"{method}, {qubit_count} qubits, {layer_count} layers",
            measure_compiler(count_gqsim_gates, model),
            *(measure_compiler(count_qiskit_gates, manager, circuit) for manager in pass_managers),
            measure_compiler(count_cirq_gates, resolved, WILLOW),
        ]


if __name__ == "__main__":
    print_environment("cirq-core", "qiskit")
    qiskit_columns = [f"Qiskit, level {level}" for level in QISKIT_LEVELS]
    print_table(["Model", "`compile_for`", *qiskit_columns, "Cirq"], measure_rows())
