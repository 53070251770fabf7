import cirq
import numpy as np
import pytest
from support.random_circuits import compute_cirq_probabilities

import gqsim_cirq as gq

LINE = gq.Device.load("line")
QUBITS = cirq.GridQubit.rect(1, 4)


def make_x_rotation(exponent):
    return cirq.PhasedXZGate(x_exponent=exponent, z_exponent=0, axis_phase_exponent=0)


def compute_probabilities(moments, measured_qubits, **tables):
    """Returns the outcome probabilities at noise scale 2."""
    circuit = cirq.Circuit.from_moments(*moments, cirq.measure(measured_qubits, key="m"))
    return compute_cirq_probabilities(circuit, gq.Noise(**tables).scaled(2).model(LINE))


@pytest.mark.parametrize("is_simultaneous", [True, False])
def test_crosstalk_matches_explicit_errors_between_simultaneous_gates(is_simultaneous):
    a, b, c, d = QUBITS
    rotations = [make_x_rotation(0.2 + 0.1 * index)(q) for index, q in enumerate(QUBITS)]
    gates = [cirq.CZ(a, b), cirq.CZ(c, d)]
    moments = [rotations, *([gates] if is_simultaneous else gates), rotations]
    actual = compute_probabilities(moments, QUBITS, crosstalk={"probability": 0.05, "angle": 0.1})
    errors = [cirq.ZZ(b, c).with_probability(0.1), cirq.ZZ(b, c) ** (0.2 / np.pi)]
    expected = cirq.Circuit(rotations, gates, errors * is_simultaneous, rotations)
    state = cirq.final_density_matrix(expected, dtype=np.complex128)
    np.testing.assert_allclose(actual, state.diagonal().real, atol=1e-12)


def test_correlated_readout_flips_only_coupled_measured_qubits():
    a, b, _, d = QUBITS
    actual = compute_probabilities([], [a, b, d], correlated_readout={"probability": 0.05})
    np.testing.assert_allclose(actual, [0.9, 0, 0, 0, 0, 0, 0.1, 0], atol=1e-12)


def test_leakage_matches_qutrit_simulation_of_all_zero_probability():
    rotations = [make_x_rotation(exponent) for exponent in (0.3, 0.4)]
    layer = [gate(qubit) for gate, qubit in zip(rotations, QUBITS, strict=False)]
    moments = [layer, cirq.CZ(*QUBITS[:2])] * 2 + [layer]
    actual = compute_probabilities(
        moments, QUBITS[:2], leakage={"two_qubit": 0.05, "rate_per_us": 0.2}
    )

    def apply_leakage(state, probability):
        jumps = [np.outer([0, 0, probability**0.5], row) for row in np.eye(3)]
        kraus = [(1 - probability) ** 0.5 * np.eye(3), *jumps]
        return sum((k := np.kron(a, b)) @ state @ k.T for a in kraus for b in kraus)

    layer_matrix = np.kron(*(cirq.block_diag(cirq.unitary(g), np.eye(1)) for g in rotations))
    cz_matrix, state = np.diag([1, 1, 1, 1, -1, 1, 1, 1, 1]), np.diag(np.eye(9)[0])
    steps = [(layer_matrix, 25, 0), (cz_matrix, 42, 0.05)] * 2 + [(layer_matrix, 25, 0)]
    for matrix, duration_ns, gate_probability in steps:
        state = apply_leakage(matrix @ state @ matrix.conj().T, gate_probability)
        state = apply_leakage(state, 1 - np.exp(-0.4 * duration_ns / 1000))
    assert actual[0] == pytest.approx(state[0, 0].real, abs=1e-12)


def test_leakage_depolarizes_unmeasured_qubit():
    a, b = QUBITS[:2]
    moments = [make_x_rotation(0.5)(a), cirq.CZ(a, b), cirq.CZ(a, b), make_x_rotation(-0.5)(a)]
    actual = compute_probabilities(moments, [a], leakage={"two_qubit": 0.1})
    # The second CZ flips `a` if `b` leaked and became 1. `a` itself can leak at either CZ.
    assert actual[0] == pytest.approx((1 - 0.1 / 2) * 0.9**2, abs=1e-12)


def test_leakage_reads_1_on_cirq_density_matrix_simulator():
    circuit = cirq.Circuit(cirq.wait(QUBITS[0], micros=1), cirq.measure(QUBITS[0], key="m"))
    noise = gq.Noise(leakage={"rate_per_us": 50}).model(LINE)
    result = cirq.DensityMatrixSimulator(noise=noise, seed=0).run(circuit, repetitions=20)
    assert result.measurements["m"].all()


@pytest.mark.parametrize(("pulse_exponent", "second_ns"), [(0, 300), (1, 300), (1, 675)])
def test_low_frequency_dephasing_matches_average_over_detunings(pulse_exponent, second_ns):
    qubit = QUBITS[0]
    moments = [
        make_x_rotation(0.5)(qubit),
        cirq.wait(qubit, nanos=675),
        make_x_rotation(pulse_exponent)(qubit),
        cirq.wait(qubit, nanos=second_ns),
        make_x_rotation(0.5)(qubit),
    ]
    actual = compute_probabilities(moments, [qubit], low_frequency_dephasing={"t2_star_us": 2})
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    expected = np.zeros(2)
    # At scale 2, the detuning's standard deviation is 2 / T2*, in radians per nanosecond.
    for detuning, weight in zip(nodes * 2 / 2000, weights / weights.sum(), strict=True):
        steps = zip(moments, [25, 675, 25, second_ns, 25], strict=True)
        circuit = cirq.Circuit([gate, cirq.rz(detuning * ns)(qubit)] for gate, ns in steps)
        expected += weight * np.abs(cirq.unitary(circuit)[:, 0]) ** 2
    np.testing.assert_allclose(actual, expected, atol=1e-10)
