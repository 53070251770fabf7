"""General-purpose circuit families, for timing `BatchSimulator.run_sweep` against qsim."""

from collections.abc import Callable

import cirq
import networkx as nx
import numpy as np
import qsimcirq
import sympy


def build_brickwork(qubit_count: int, layer_count: int) -> cirq.Circuit:
    """A hardware-efficient ansatz, with one symbol per rotation."""
    qubits, symbols = cirq.LineQubit.range(qubit_count), sympy.numbered_symbols("s")
    circuit = cirq.Circuit()
    for layer in range(layer_count):
        circuit += [gate(next(symbols))(q) for gate in (cirq.ry, cirq.rz) for q in qubits]
        circuit += map(cirq.CNOT, qubits[layer % 2 :: 2], qubits[layer % 2 + 1 :: 2], strict=False)
    return circuit


def build_max_cut(qubit_count: int, layer_count: int) -> cirq.Circuit:
    """QAOA on a random 3-regular graph."""
    qubits = cirq.LineQubit.range(qubit_count)
    graph = nx.random_regular_graph(3, qubit_count, seed=8)
    circuit = cirq.Circuit(cirq.H.on_each(qubits))
    for layer in range(layer_count):
        gamma, beta = sympy.symbols(f"gamma{layer} beta{layer}")
        circuit += [cirq.ZZ(qubits[a], qubits[b]) ** gamma for a, b in graph.edges]
        circuit += cirq.rx(beta).on_each(qubits)
    return circuit


def build_random_grid(qubit_count: int, layer_count: int) -> cirq.Circuit:
    """Random circuit sampling on a grid with four rows."""
    return cirq.experiments.random_rotations_between_grid_interaction_layers_circuit(
        cirq.GridQubit.rect(4, qubit_count // 4),
        layer_count,
        two_qubit_op_factory=lambda a, b, _: cirq.FSimGate(1.5, 0.5)(a, b),
        seed=8,
    )


def build_quantum_volume(qubit_count: int, layer_count: int) -> cirq.Circuit:
    """Haar-random unitaries on random pairs."""
    qubits, rng = cirq.LineQubit.range(qubit_count), np.random.RandomState(8)
    return cirq.Circuit(
        cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=rng))(qubits[a], qubits[b])
        for _ in range(layer_count)
        for a, b in rng.permutation(qubit_count).reshape(-1, 2)
    )


def format_circuit_name(build: Callable[..., object], qubit_count: int, layer_count: int) -> str:
    family = build.__name__.removeprefix("build_").replace("_", " ")
    return f"{family}, {qubit_count} qubits, {layer_count} layers"


def add_measurement(circuit: cirq.Circuit, key: str = "m") -> cirq.Circuit:
    return circuit + cirq.Circuit(cirq.measure(sorted(circuit.all_qubits()), key=key))


def make_random_sweep(
    circuit: cirq.Circuit, point_count: int, rng: np.random.Generator
) -> cirq.Sweep | None:
    """Returns random values for the symbols of `circuit`, or None if it has no symbols."""
    names = sorted(cirq.parameter_names(circuit))
    columns = [cirq.Points(name, rng.uniform(0, 6, point_count)) for name in names]
    return cirq.Zip(*columns) if columns else None


def make_qsim_samplers() -> dict[str, cirq.Sampler]:
    """Returns qsim with two threads, for each maximum fused gate size `f` that can be fastest."""
    return {f"qsim, f = {f}": qsimcirq.QSimSimulator({"t": 2, "f": f}) for f in (2, 3, 4)}
