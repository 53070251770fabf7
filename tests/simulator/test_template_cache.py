import cirq
import numpy as np
import pytest
import sympy
from support.random_circuits import compute_cirq_probabilities

import gqsim_cirq as gq
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.simulator.template_cache import get_cached_template

A, B = cirq.LineQubit.range(2)
T = sympy.Symbol("t")


@cirq.value_equality
class PhaseInsensitiveGate(cirq.Gate):
    """X times `phase`. All instances compare equal, and have the same repr."""

    def __init__(self, phase):
        self.phase = phase

    def _num_qubits_(self):
        return 1

    def _unitary_(self):
        return self.phase * cirq.unitary(cirq.X)

    def _value_equality_values_(self):
        return ()

    def __repr__(self):
        return "PhaseInsensitiveGate()"


class MutableGate(PhaseInsensitiveGate):
    __hash__ = None


def make_hadamard_test(controlled_operation):
    return cirq.FrozenCircuit(
        cirq.H(A), cirq.ry(0.7)(B), controlled_operation, cirq.H(A), cirq.measure(A, key="m")
    )


def compute_probabilities(circuit):
    return gq.BatchSimulator().compute_probabilities(get_cached_template(circuit), ProgramInputs())[
        0
    ]


def make_subcircuit(operation):
    return cirq.CircuitOperation(cirq.FrozenCircuit(operation))


@pytest.mark.parametrize(
    "add_control",
    [
        lambda gate: gate(B).controlled_by(A),
        lambda gate: cirq.ControlledGate(gate)(A, B).with_tags("tag"),
        lambda gate: make_subcircuit(gate(B)).controlled_by(A),
        lambda gate: make_subcircuit(gate(B).controlled_by(A)),
    ],
    ids=["operation", "tagged gate", "controlled subcircuit", "inside subcircuit"],
)
@pytest.mark.parametrize(
    "gates",
    [
        [
            cirq.PhasedXZGate(axis_phase_exponent=1, x_exponent=0.5, z_exponent=0),
            cirq.PhasedXZGate(axis_phase_exponent=0, x_exponent=-0.5, z_exponent=0),
        ],
        [PhaseInsensitiveGate(1), PhaseInsensitiveGate(-1)],
    ],
    ids=["PhasedXZGate", "custom gate"],
)
def test_template_cache_distinguishes_equal_gates_with_different_phases(gates, add_control):
    assert gates[0] == gates[1]
    matrix_gates = [cirq.MatrixGate(cirq.unitary(gate)).controlled()(A, B) for gate in gates]
    expected = [
        compute_cirq_probabilities(make_hadamard_test(op).unfreeze()) for op in matrix_gates
    ]
    assert not np.allclose(*expected)
    actual = [compute_probabilities(make_hadamard_test(add_control(gate))) for gate in gates]
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_template_cache_skips_nested_unhashable_gate():
    gate = MutableGate(1)
    circuit = make_hadamard_test(cirq.ControlledGate(gate)(A, B))
    before = compute_probabilities(circuit)
    gate.phase = -1
    np.testing.assert_allclose(compute_probabilities(circuit), before[::-1])


def test_template_cache_misses_after_circuit_is_mutated():
    circuit, simulator = cirq.Circuit(cirq.measure(A, key="m")), gq.BatchSimulator()
    assert not simulator.run(circuit).measurements["m"].any()
    circuit.insert(0, cirq.X(A))
    assert simulator.run(circuit).measurements["m"].all()


def test_template_cache_hits_only_for_structurally_identical_circuits():
    def make_operations():
        one_qubit_gates = [cirq.rx(T), cirq.ry(T), cirq.rx(2 * T), cirq.X**T, cirq.H**T]
        return [
            *(gate(A) for gate in one_qubit_gates),
            cirq.rx(T)(B),
            cirq.rx(T)(A).with_tags("noiseless"),
            *(cirq.PhasedISwapPowGate(phase_exponent=p, exponent=T)(A, B) for p in (0, 0.2)),
            *(cirq.MatrixGate(np.diag([1, phase]))(A) for phase in (1j, -1j)),
            *(make_subcircuit(cirq.H(A)).repeat(count) for count in (2, 3)),
            *(cirq.H(A).controlled_by(B, control_values=[value]) for value in (0, 1)),
        ]

    first, second = (
        [
            get_cached_template(cirq.FrozenCircuit(op, cirq.measure(A, B)))
            for op in make_operations()
        ]
        for _ in range(2)
    )
    assert first == second
    assert len(set(first)) == len(first)
