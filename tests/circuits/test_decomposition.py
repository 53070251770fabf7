"""Every type of unitary Cirq gate, constant and parameterized, on qubits in any order."""

import itertools

import cirq
import cirq_google
import numpy as np
import pytest
import sympy
from support.random_circuits import (
    compute_cirq_probabilities,
    compute_reference_similarity,
    make_random_inputs,
)

import gqsim_cirq as gq
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.circuits import cirq_json
from gqsim_cirq.simulator.template_cache import get_cached_template

Q = cirq.LineQubit.range(3)
T, U = sympy.symbols("w0 x0")
VALUES = {"w0": 0.37, "x0": 1.21}
ANGLES = [T, U, 0.1, 0.9, 0, 2, T * U, 1]


def make_matrix_gate(qubit_count):
    return cirq.MatrixGate(cirq.testing.random_unitary(2**qubit_count, random_state=qubit_count))


class CompositeGate(cirq.Gate):
    """A gate that defines only its decomposition."""

    def __init__(self, qubit_count, decompose):
        self.qubit_count, self.decompose = qubit_count, decompose

    def _num_qubits_(self):
        return self.qubit_count

    def _decompose_(self, qubits):
        return self.decompose(*qubits)


CONTROLLABLE_GATES = {
    "rx": cirq.rx(T),
    "ry": cirq.ry(T),
    "rz": cirq.rz(T),
    "x": cirq.X**T,
    "y": cirq.Y**T,
    "z": cirq.Z**T,
    "h": cirq.HPowGate(exponent=T, global_shift=0.3),
    "phase": cirq.GlobalPhaseGate(sympy.exp(sympy.I * (T - U))),
    "phased x": cirq.PhasedXPowGate(exponent=T, phase_exponent=U, global_shift=0.2),
    "phased xz": cirq.PhasedXZGate(x_exponent=T, z_exponent=U, axis_phase_exponent=0.2),
    "cz": cirq.CZPowGate(exponent=T, global_shift=0.3),
    "cnot": cirq.CXPowGate(exponent=T, global_shift=0.3),
    "xx": cirq.XXPowGate(exponent=T, global_shift=-0.5),
    "yy": cirq.YY**T,
    "zz": cirq.ZZPowGate(exponent=T, global_shift=-0.5),
    "swap": cirq.SWAP**T,
    "iswap": cirq.ISWAP**T,
    "givens": cirq.givens(T),
    "fsim": cirq.FSimGate(T, U),
    "phased fsim": cirq.PhasedFSimGate(T, U, 0.1, 0.2, 0.3),
    "diagonal 2": cirq.TwoQubitDiagonalGate(ANGLES[:4]),
    "interaction": cirq.PauliInteractionGate(cirq.X, True, cirq.Y, False, exponent=T),
    "phasor": cirq.PauliStringPhasorGate(
        cirq.DensePauliString("XZ"), exponent_neg=T, exponent_pos=U
    ),
    "matrix 1": make_matrix_gate(1),
    "matrix 2": make_matrix_gate(2),
}
GATES = CONTROLLABLE_GATES | {
    "ccx": cirq.CCX**T,
    "ccz": cirq.CCZ**T,
    "cswap": cirq.CSWAP,
    "diagonal": cirq.DiagonalGate(ANGLES),
    "diagonal 3": cirq.ThreeQubitDiagonalGate(ANGLES),
    "gradient": cirq.PhaseGradientGate(num_qubits=3, exponent=T),
    "fourier": cirq.QuantumFourierTransformGate(3),
    "permutation": cirq.QubitPermutationGate([2, 0, 1]),
    "parallel": cirq.ParallelGate(cirq.Y**T, 3),
    "superposition": cirq.UniformSuperpositionGate(7, 3),
    "boolean": cirq.BooleanHamiltonianGate(["a", "b", "c"], ["a ^ b", "b & ~c"], 0.4),
    "paulis": cirq.DensePauliString("XYZ", coefficient=1j),
    "clifford": cirq.CliffordGate.CNOT,
    "sympy constant": cirq.rx(sympy.pi / 3),
    "sycamore": cirq_google.SYC,
    "matrix 3": make_matrix_gate(3),
}
for name, gate in CONTROLLABLE_GATES.items():
    GATES[f"{name} if 1"] = gate.controlled()
    GATES[f"{name} if False"] = gate.controlled(control_values=[False])
    if gate.num_qubits() < 2:
        GATES[f"{name} if 11"] = gate.controlled(2)
        GATES[f"{name} if 01 or 10"] = gate.controlled(2, cirq.SumOfProducts([[0, 1], [1, 0]]))


def wrap_in_random_layers(operations):
    """Adds random rotations before and after, so that any error changes the probabilities."""
    rng = np.random.RandomState(0)
    before, after = (
        [cirq.MatrixGate(cirq.testing.random_unitary(2, random_state=rng))(q) for q in Q]
        for _ in range(2)
    )
    return cirq.Circuit(before, operations, after)


def assert_matches_cirq(operations, noise=None, reference=None):
    """Compares `operations` in `BatchSimulator` with `reference` (default: the same) in Cirq."""
    circuit, reference_circuit = (
        wrap_in_random_layers(tree) + cirq.Circuit(cirq.measure(Q))
        for tree in (operations, operations if reference is None else reference)
    )
    template = get_cached_template(circuit.freeze())
    row = np.array([[VALUES[name] for name in template.symbols]])
    actual = gq.BatchSimulator(noise).compute_probabilities(template, ProgramInputs(left=row))[0]
    expected = compute_cirq_probabilities(cirq.resolve_parameters(reference_circuit, VALUES), noise)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize("name", GATES)
def test_decomposition_matches_cirq(name):
    for gate in (GATES[name], cirq.resolve_parameters(GATES[name], VALUES)):
        for qubits in list(itertools.permutations(Q, gate.num_qubits()))[1:4] or [()]:
            assert_matches_cirq(gate(*qubits))


@pytest.mark.parametrize("values", [{}, VALUES], ids=["parameterized", "constant"])
def test_decomposition_of_controlled_diagonal_gate_on_non_adjacent_qubits(values):
    control, gate = cirq.LineQubit(3), cirq.resolve_parameters(GATES["diagonal 3"], values)
    assert_matches_cirq([cirq.H(control), gate(Q[0], Q[2], Q[1]).controlled_by(control)])


def test_decomposition_of_controlled_subcircuit_matches_cirq_with_noise():
    circuit = cirq.FrozenCircuit(cirq.rz(U)(Q[2]), cirq.global_phase_operation(1j))
    subcircuit = cirq.CircuitOperation(circuit, repetitions=-2, param_resolver={U: T})
    assert_matches_cirq(subcircuit.controlled_by(Q[0]), cirq.amplitude_damp(0.1))


PHASOR_WRAPPERS = {
    "bare": lambda gate: gate(*Q[:2]),
    "controlled": lambda gate: gate(*Q[:2]).controlled_by(Q[2], control_values=[0]),
    "subcircuit": lambda gate: cirq.CircuitOperation(cirq.FrozenCircuit(gate(*Q[:2]))),
    "composite": lambda gate: CompositeGate(2, gate)(*Q[:2]),
    "controlled composite": lambda gate: CompositeGate(2, gate).controlled()(Q[2], *Q[:2]),
    "probabilistic": lambda gate: gate.with_probability(0.4)(*Q[:2]),
}


@pytest.mark.parametrize("paulis", ["ZI", "IY", "II"])
@pytest.mark.parametrize(
    ("wrapper", "exponent"),
    [*((name, VALUES["w0"]) for name in PHASOR_WRAPPERS), ("bare", T), ("controlled", T)],
)
def test_decomposition_of_padded_phasor_matches_its_definition(paulis, wrapper, exponent):
    pauli_string, wrap = cirq.DensePauliString(paulis), PHASOR_WRAPPERS[wrapper]
    phasor = cirq.PauliStringPhasorGate(pauli_string, exponent_neg=0.6, exponent_pos=exponent)
    projector = (np.eye(4) + cirq.unitary(pauli_string)) / 2
    positive_phase, negative_phase = np.exp(1j * np.pi * np.array([VALUES["w0"], 0.6]))
    matrix = positive_phase * projector + negative_phase * (np.eye(4) - projector)
    assert_matches_cirq(wrap(phasor), reference=wrap(cirq.MatrixGate(matrix)))


def test_embedding_with_padded_phasor_is_correct_on_any_sampler():
    def build_circuit(qubits, x, w):
        yield cirq.H(qubits[0]), cirq.X(qubits[1])
        yield cirq.PauliStringPhasor(cirq.PauliString(cirq.Z(qubits[0])), qubits, exponent_neg=x[0])
        yield cirq.Z(qubits[0]) ** x[0]

    model = gq.Similarity(gq.Embedding(build_circuit, qubits=2, features=1))
    assert gq.estimate(model, [], [0.0], [0.25]).value.item() == pytest.approx(0.5)
    assert compute_cirq_probabilities(model.bind([], [0.0], [0.25]))[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    "gate",
    [
        CompositeGate(1, lambda a: [cirq.H(a), cirq.amplitude_damp(0.3)(a)]),
        CompositeGate(2, lambda a, b: [cirq.bit_flip(0.9)(a), cirq.phase_damp(0.3)(b)]),
        CompositeGate(3, lambda a, b, c: [cirq.CCZ(a, b, c), cirq.reset(b)]),
        cirq.ParallelGate(cirq.amplitude_damp(0.3), 2),
    ],
    ids=["one qubit", "two qubits", "three qubits", "parallel"],
)
def test_decomposition_into_channels_matches_cirq(gate):
    operation = gate(*Q[: gate.num_qubits()])
    assert_matches_cirq(operation, reference=cirq.decompose_once(operation))


@pytest.mark.parametrize(
    "name",
    ["rz if 1", "ry if False", "rx if 01 or 10", "diagonal 3", "phased fsim", "sympy constant"],
)
def test_embedding_with_gate_is_compiled_differentiated_and_serialized(name, willow, rng):
    gate = GATES[name]
    constant_gate = cirq.resolve_parameters(gate, VALUES)
    qubits = [Q[2], Q[0], Q[1]][: gate.num_qubits()]
    circuit = wrap_in_random_layers([gate(*qubits), cirq.ry(U)(Q[0]), constant_gate(*qubits)])
    model, deserialized = (
        gq.Similarity(gq.Embedding(source, qubits=3, features=1, weights=1), m=2)
        for source in (circuit, cirq_json.deserialize_value(cirq_json.serialize_value(circuit)))
    )
    weights, xa, xb = make_random_inputs(rng, model, 1)
    expected, shifted = (
        compute_reference_similarity(model, w, xa[0], xb[0]) for w in (weights, weights + 1e-6)
    )
    inputs, simulator = model.build_inputs(weights, xa, xb), gq.BatchSimulator()
    for variant in (model, deserialized, gq.compile_for(model, willow)):
        actual = simulator.compute_expectations(variant.template, inputs, model.scorer.observable)[
            0
        ]
        assert actual == pytest.approx(expected, abs=1e-9)
    _, gradients = gq.gradient(model, weights, xa, xb)
    assert gradients.weights[0, 0] == pytest.approx((shifted - expected) / 1e-6, abs=1e-4)


def test_decomposition_of_controlled_rotation_has_two_angles_and_two_cz(willow):
    embedding = gq.Embedding(
        lambda q, x, w: cirq.ry(x[0])(q[1]).controlled_by(q[0]), qubits=2, features=1
    )
    assert gq.Similarity(embedding).num_angles == 2 * 2
    assert gq.compile_for(embedding, willow).two_qubit_gates == 2


def test_decomposition_rejects_too_many_controls():
    qubits = cirq.LineQubit.range(41)
    circuit = cirq.Circuit(cirq.rz(T).controlled(40)(*qubits), cirq.measure(qubits[0]))
    with pytest.raises(ValueError, match="40 controls"):
        gq.BatchSimulator().run(circuit, VALUES)
