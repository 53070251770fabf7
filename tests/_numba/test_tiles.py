"""Cache-tiled states and direct sampling, tested through `BatchSimulator` against Cirq."""

import cirq
import numpy as np
import pytest
import sympy
from scipy import stats
from support.random_circuits import compute_cirq_probabilities, make_random_circuit

import gqsim_cirq as gq
from gqsim_cirq._numba import program, resources, tiles
from gqsim_cirq._numba.expressions import LEFT, read_column
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.simulator import pauli, state_vector
from gqsim_cirq.simulator.observables import ProductSum

pytestmark = pytest.mark.usefixtures("disable_contraction")

T = sympy.Symbol("t")
ANGLES = [0.37, -1.1]
INPUTS = ProgramInputs(left=np.array(ANGLES)[:, None])


@pytest.fixture
def small_tiles(monkeypatch):
    """Lowers the thresholds, so that a small state uses many stages, tiles and threads."""
    monkeypatch.setattr(tiles, "_TILE_BITS", 6)
    monkeypatch.setattr(program, "_ROWS_PER_TILED_CHUNK", 1)
    monkeypatch.setattr(resources, "_MIN_OPERATIONS_PER_THREAD", 1)
    monkeypatch.setattr(state_vector, "_MIN_DIRECT_SAMPLING_QUBITS", 11)
    for module in (pauli, state_vector):
        monkeypatch.setattr(module, "WINDOW_BITS", 5)
    for module in (pauli, program):
        monkeypatch.setattr(module, "MIN_TILED_LENGTH", 2**12)


def make_circuit(seed, qubit_count, gate_count):
    qubits = cirq.LineQubit.range(qubit_count)
    gates = make_random_circuit(np.random.default_rng(seed), qubits, [T], gate_count)
    return cirq.Circuit(cirq.ry(1.0).on_each(qubits[1:]), cirq.I(qubits[0]), gates), qubits


def remove_three_qubit_gates(circuit):
    return [operation for operation in circuit.all_operations() if len(operation.qubits) < 3]


def make_template(circuit):
    return ParameterizedCircuit(circuit.freeze(), {"t": read_column(LEFT, 0)})


def compute_cirq_state(circuit, angle):
    return cirq.resolve_parameters(circuit, {T: angle}).final_state_vector(dtype=complex)


def assert_sampled_from(outcomes, probabilities):
    """Applies a chi-squared test, with rare outcomes pooled."""
    counts = np.bincount(outcomes, minlength=len(probabilities))
    expected_counts = probabilities * len(outcomes)
    assert not counts[probabilities < 1e-20].any()
    order = np.argsort(expected_counts)
    bins = np.unique(np.cumsum(expected_counts[order]) // 20, return_inverse=True)[1]
    pooled_counts = (np.bincount(bins, values[order]) for values in (counts, expected_counts))
    assert stats.chisquare(*pooled_counts).pvalue > 1e-4


@pytest.mark.parametrize("seed", range(8))
def test_tiled_amplitudes_and_expectations_match_cirq(seed, small_tiles):
    circuit, qubits = make_circuit(seed, 12, 20 * seed)
    simulator = gq.BatchSimulator(threads=4)
    template = make_template(circuit + cirq.measure(qubits[:3]))
    states = simulator.compute_amplitudes(template, INPUTS)
    zero_probabilities = simulator.compute_expectations(
        template, INPUTS, ProductSum.from_table(np.eye(8)[0])
    )
    for angle, state, probability in zip(ANGLES, states, zero_probabilities, strict=True):
        expected = compute_cirq_state(circuit, angle)
        cirq.testing.assert_allclose_up_to_global_phase(state, expected, atol=1e-12)
        assert probability == pytest.approx(np.sum(abs(expected[: 2**9]) ** 2), abs=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_tiled_noisy_probabilities_match_cirq(seed, small_tiles):
    gates, qubits = make_circuit(seed, 6, 25)
    circuit = cirq.Circuit(remove_three_qubit_gates(gates), cirq.Moment(cirq.measure(qubits[::-2])))
    noise = cirq.amplitude_damp(0.05)
    actual = gq.BatchSimulator(noise, threads=4).compute_probabilities(
        make_template(circuit), INPUTS
    )
    expected = compute_cirq_probabilities(cirq.resolve_parameters(circuit, {T: ANGLES[1]}), noise)
    np.testing.assert_allclose(actual[1], expected, atol=1e-12)


def test_tiled_amplitudes_match_cirq_with_default_thresholds():
    circuit, _ = make_circuit(0, 17, 90)
    actual = gq.BatchSimulator().compute_amplitudes(
        make_template(circuit), INPUTS.select_rows(slice(1))
    )[0]
    expected = compute_cirq_state(circuit, ANGLES[0])
    cirq.testing.assert_allclose_up_to_global_phase(actual, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_tiled_sampling_matches_cirq_distribution(seed, small_tiles):
    gates, qubits = make_circuit(seed, 12, 20 * seed)
    order = np.random.default_rng(seed).permutation(12)
    circuit = gates + cirq.measure([qubits[k] for k in order[:10]], key="m")
    results = gq.BatchSimulator(seed=seed).run_sweep(circuit, cirq.Points("t", ANGLES), 70_000)
    for angle, result in zip(ANGLES, results, strict=True):
        probabilities = (
            abs(compute_cirq_state(gates, angle).reshape([2] * 12).transpose(order)) ** 2
        )
        outcomes = result.measurements["m"] @ 2 ** np.arange(10)[::-1]
        assert_sampled_from(outcomes, probabilities.reshape(2**10, 4).sum(axis=1))


def test_tiled_sampling_with_default_thresholds_matches_cirq_for_any_thread_count():
    gates, qubits = make_circuit(1, 18, 90)
    circuit = gates + cirq.measure(qubits, key="m")
    serial, parallel = (
        gq.BatchSimulator(seed=3, threads=threads).run(circuit, {T: 0.37}, 50_000)
        for threads in (1, 3)
    )
    assert serial == parallel
    outcomes = serial.measurements["m"] @ 2 ** np.arange(18)[::-1]
    assert_sampled_from(outcomes, abs(compute_cirq_state(gates, 0.37)) ** 2)


def test_tiled_sampling_is_independent_across_points_and_calls():
    qubits, simulator = cirq.LineQubit.range(16), gq.BatchSimulator(seed=0)
    circuit = cirq.Circuit(cirq.H.on_each(qubits), cirq.measure(qubits, key="m"))
    results = [result for _ in range(2) for result in simulator.run_sweep(circuit, [{}, {}], 5)]
    assert len({result.measurements["m"].tobytes() for result in results}) == 4


@pytest.mark.parametrize("shots", [0, 3])
def test_tiled_sampling_without_gates_returns_zeros(shots):
    circuit = cirq.Circuit(cirq.measure(cirq.LineQubit.range(18), key="m"))
    (result,) = gq.BatchSimulator().run_sweep(circuit, None, shots)
    np.testing.assert_array_equal(result.records["m"], np.zeros((shots, 1, 18)))


def test_tiled_sampling_rejects_nan_expression():
    qubits = cirq.LineQubit.range(16)
    circuit = cirq.Circuit(cirq.X(qubits[0]) ** sympy.log(T), cirq.measure(qubits))
    with pytest.raises(ValueError, match="NaN or infinite in row 1"):
        gq.BatchSimulator().run_sweep(circuit, cirq.Points("t", [1.0, -1.0]))


@pytest.mark.parametrize("gate", [cirq.FSimGate(np.nan, 0), cirq.CZ**np.nan], ids=str)
def test_tiled_sampling_rejects_nan_constant(gate):
    qubits = cirq.LineQubit.range(16)
    with pytest.raises(ValueError, match="nan.* has an angle that is NaN"):
        gq.BatchSimulator().run(cirq.Circuit(gate(*qubits[:2]), cirq.measure(qubits)))


@pytest.mark.parametrize("row_count", [1, 8], ids=["lane-partitioned", "one row per lane"])
@pytest.mark.parametrize(
    ("qubit_count", "noise"), [(10, None), (5, cirq.depolarize(0.02))], ids=str
)
@pytest.mark.parametrize("seed", range(3))
def test_gradients_match_finite_differences_with_idle_bits(seed, qubit_count, noise, row_count):
    gates, qubits = make_circuit(seed, qubit_count, 15)
    measurement = cirq.Moment(cirq.measure(qubits[1:]))
    template = make_template(cirq.Circuit(remove_three_qubit_gates(gates), measurement))
    simulator, scores = gq.BatchSimulator(noise), np.eye(2 ** (qubit_count - 1))[0]
    stencil = ProgramInputs(left=np.array([[0.37 - 1e-6], [0.37], [0.37 + 1e-6]]))
    lower, center, upper = simulator.compute_probabilities(template, stencil)[:, 0]
    inputs = ProgramInputs(left=np.full((row_count, 1), 0.37))
    values, gradients = simulator.compute_gradients(template, inputs, ProductSum.from_table(scores))
    assert values[-1] == pytest.approx(center, abs=1e-13)
    assert gradients.left[-1, 0] == pytest.approx((upper - lower) / 2e-6, abs=1e-8)
