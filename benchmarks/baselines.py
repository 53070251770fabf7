"""The QAOA similarity in other libraries, each in the fastest configuration known to us."""

from collections.abc import Callable

import cirq
import jax
import numpy as np
import pennylane as qml
import qiskit
import qiskit_aer

import gqsim_cirq as gq
from gqsim_cirq.compiler.coupling_map import CouplingMap

jax.config.update("jax_enable_x64", True)
type Evaluator = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # (weights, xa, xb)
type Model = gq.Similarity | gq.CompiledSimilarity


def make_untied_similarity(
    qubit_count: int, layer_count: int = 2, method: str = "overlap", m: int | None = None
) -> gq.Similarity:
    left, right = (gq.QAOAEmbedding(qubit_count, layer_count) for _ in range(2))
    return gq.Similarity(left, right, method, m)


def make_pennylane_overlap(
    qubit_count: int, layer_count: int, device: str = "default.qubit"
) -> Evaluator:
    """Returns the fidelity of one pair as a function of untied weights."""

    @qml.qnode(qml.device(device, wires=qubit_count))
    def compute_probabilities(weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left, right = weights.reshape(2, layer_count, -1)
        qml.QAOAEmbedding(b, right, range(qubit_count))
        qml.adjoint(qml.QAOAEmbedding)(a, left, range(qubit_count))
        return qml.probs()

    return lambda weights, a, b: compute_probabilities(weights, a, b)[..., 0]


def vectorize_with_jax(evaluate_pair: Evaluator) -> Evaluator:
    compiled = jax.jit(jax.vmap(evaluate_pair, in_axes=(None, 0, 0)))
    return lambda weights, xa, xb: np.asarray(compiled(weights, xa, xb))


def make_pennylane_noisy_overlap(qubit_count: int, layer_count: int) -> Evaluator:
    """Uses fewer channels than Willow's model: one per two-qubit gate, and damping per layer."""

    def list_gates(x: np.ndarray, weights: np.ndarray) -> list[qml.operation.Operator]:
        with qml.QueuingManager.stop_recording():
            return qml.QAOAEmbedding(x, weights, range(qubit_count)).decomposition()

    @qml.qnode(qml.device("default.mixed", wires=qubit_count))
    def compute_probabilities(weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left, right = weights.reshape(2, layer_count, -1)
        forward_gates = [(gate, 1) for gate in list_gates(b, right)]
        inverse_gates = [(gate, -1) for gate in reversed(list_gates(a, left))]
        for gate, sign in forward_gates + inverse_gates:
            angle = sign * gate.data[0]
            if len(gate.wires) == 1:
                type(gate)(angle, gate.wires)
                if isinstance(gate, qml.RY):
                    qml.AmplitudeDamping(0.002, gate.wires)
                continue
            for is_first_cnot in (True, False):
                qml.CNOT(gate.wires)
                qml.DepolarizingChannel(0.004, gate.wires[1])
                if is_first_cnot:
                    qml.RZ(angle, gate.wires[1])
        return qml.probs()

    return lambda weights, a, b: compute_probabilities(weights, a, b)[0]


def convert_to_qiskit(
    source: cirq.Circuit, *, measure: bool
) -> tuple[qiskit.QuantumCircuit, dict[str, qiskit.circuit.Parameter]]:
    """Returns the circuit and its parameters. If not `measure`, Aer saves probabilities instead."""
    qubits = sorted(source.all_qubits())
    circuit = qiskit.QuantumCircuit(len(qubits), len(qubits))
    parameters = {name: qiskit.circuit.Parameter(name) for name in cirq.parameter_names(source)}

    def to_radians(exponent: object) -> object:
        return np.pi * (parameters[str(exponent)] if cirq.is_parameterized(exponent) else exponent)

    constant_gates = {
        cirq.H: circuit.h,
        cirq.CZ: circuit.cz,
        cirq.CNOT: circuit.cx,
        cirq.CSWAP: circuit.cswap,
    }
    rotations = {cirq.XPowGate: circuit.rx, cirq.YPowGate: circuit.ry, cirq.ZZPowGate: circuit.rzz}
    for operation in source.all_operations():
        gate, wires = operation.gate, [qubits.index(qubit) for qubit in operation.qubits]
        if cirq.is_measurement(operation):
            circuit.measure(wires, wires) if measure else circuit.save_probabilities(wires)
        elif isinstance(gate, cirq.PhasedXZGate):
            x, z, a = map(to_radians, (gate.x_exponent, gate.z_exponent, gate.axis_phase_exponent))
            circuit.u(x, z + a - np.pi / 2, np.pi / 2 - a, wires[0])
        elif type(gate) in rotations:
            rotations[type(gate)](to_radians(gate.exponent), *wires)
        elif not cirq.has_unitary(gate):
            circuit.append(qiskit.quantum_info.Kraus(list(cirq.kraus(gate))), wires[::-1])
        elif gate in constant_gates:
            constant_gates[gate](*wires)
        else:
            circuit.unitary(cirq.unitary(gate), wires[::-1])
    return circuit, parameters


def get_qiskit_level3_options(device: gq.Device) -> dict[str, object]:
    """Returns the `qiskit.transpile` options for maximum optimization on a CZ device."""
    indices = {qubit: index for index, qubit in enumerate(sorted(device.graph))}
    edges = [(indices[a], indices[b]) for a, b in device.graph.to_directed().edges]
    return {
        "coupling_map": qiskit.transpiler.CouplingMap(edges),
        "basis_gates": ["cz", "rz", "sx", "x"],
        "optimization_level": 3,
    }


def build_qiskit_target(device: gq.Device) -> qiskit.transpiler.Target:
    """Returns a CZ target with calibrated error rates, so that Qiskit's layout uses them too."""
    coupling_map = CouplingMap(device)
    rates, gates = coupling_map.errors, qiskit.circuit.library.get_standard_gate_name_mapping()
    qubits = [(index,) for index in range(len(coupling_map.qubits))]
    couplers = list(map(tuple, np.argwhere(coupling_map.adjacency).tolist()))
    target = qiskit.transpiler.Target(num_qubits=len(qubits))
    for name, operands, errors in [
        ("rz", qubits, 0 * rates.one_qubit_gate),
        ("sx", qubits, rates.one_qubit_gate),
        ("x", qubits, rates.one_qubit_gate),
        ("measure", qubits, rates.readout),
        ("cz", couplers, rates.two_qubit_gate),
    ]:
        properties = {k: qiskit.transpiler.InstructionProperties(error=errors[k]) for k in operands}
        target.add_instruction(gates[name], properties)
    return target


def make_aer_evaluator(model: Model, noise: cirq.NoiseModel = cirq.NO_NOISE) -> Evaluator:
    """Computes exact all-zero probabilities from one symbolic circuit with the same channels."""
    circuit, parameters = convert_to_qiskit(model.circuit.with_noise(noise), measure=False)
    method = "statevector" if noise == cirq.NO_NOISE else "density_matrix"
    simulator = qiskit_aer.AerSimulator(
        method=method, runtime_parameter_bind_enable=True, max_parallel_experiments=0
    )

    def evaluate_pairs(weights: np.ndarray, xa: np.ndarray, xb: np.ndarray) -> np.ndarray:
        table = model.template.evaluate_symbols(model.similarity.build_inputs(weights, xa, xb))
        columns = zip(model.template.symbols, table.T.tolist(), strict=True)
        bindings = {parameters[name]: column for name, column in columns}
        result = simulator.run(circuit, parameter_binds=[bindings], shots=1).result()
        return np.array([result.data(row)["probabilities"][0] for row in range(len(xa))])

    return evaluate_pairs
