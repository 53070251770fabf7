"""Two-qubit gate counts after compilation, compared with Qiskit and Cirq. Nothing is timed.

Qiskit and Cirq compile the circuit with random values for its symbols, so they can fuse gates too.

Run: python benchmarks/gate_counts.py
"""

from collections.abc import Iterator

import baselines
import cirq
import numpy as np
import qiskit
from timing import print_environment, print_table

import gqsim_cirq as gq

FUSE_LEVELS = "none", "halves", "all"
MODELS = [  # (method, qubit count, layer count, m)
    ("overlap", 4, 2, 4),
    ("overlap", 4, 2, 2),
    ("overlap", 6, 3, 6),
    ("overlap", 8, 2, 8),
    ("overlap", 5, 2, 5),
    ("swap", 4, 2, 4),
    ("swap", 4, 2, 2),
    ("bell", 4, 2, 4),
]


def count_cirq_gates(circuit: cirq.Circuit, device: gq.Device) -> int:
    routable = cirq.Circuit(cirq.decompose(circuit[:-1], keep=lambda op: len(op.qubits) <= 2))
    routed = cirq.RouteCQC(device.graph)(routable)
    native = cirq.optimize_for_target_gateset(routed, gateset=cirq.CZTargetGateset())
    return sum(len(op.qubits) == 2 for op in native.all_operations())


def count_qiskit_gates(circuit: cirq.Circuit, device: gq.Device) -> int:
    """Returns the minimum over five transpiler seeds."""
    converted, _ = baselines.convert_to_qiskit(circuit, measure=True)
    options = baselines.get_qiskit_level3_options(device)
    return min(
        qiskit.transpile(converted, seed_transpiler=seed, **options).count_ops()["cz"]
        for seed in range(5)
    )


def compute_rows() -> Iterator[list[object]]:
    rng, willow = np.random.default_rng(0), gq.Device.load("willow_pink")
    weber_devices = [gq.Device.load("weber", gate=gate) for gate in ("sqrt_iswap", "sycamore")]
    for method, qubit_count, layer_count, m in MODELS:
        model = baselines.make_untied_similarity(qubit_count, layer_count, method, m)
        resolved = model.bind(model.initial_weights(rng), *rng.uniform(0, 3, (2, qubit_count)))
        yield [
            f"{method}, {qubit_count} qubits, {layer_count} layers, m = {m}",
            count_cirq_gates(resolved, willow),
            count_qiskit_gates(resolved, willow),
            *(gq.compile_for(model, willow, fuse=fuse).two_qubit_gates for fuse in FUSE_LEVELS),
            *(gq.compile_for(model, device).two_qubit_gates for device in weber_devices),
        ]


if __name__ == "__main__":
    print_environment("cirq-core", "qiskit")
    fuse_columns = [f'`"{fuse}"`' for fuse in FUSE_LEVELS]
    print_table(["Circuit", "Cirq", "Qiskit", *fuse_columns, "√iSWAP", "Sycamore"], compute_rows())
