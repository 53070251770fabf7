import cirq
import numpy as np
import pytest
import sympy
from scipy import stats
from support.random_circuits import compute_cirq_probabilities, make_random_circuit

import gqsim_cirq as gq
from gqsim_cirq._numba.expressions import LEFT, read_column
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.simulator.observables import ProductSum

pytestmark = pytest.mark.usefixtures("disable_contraction")

Q = cirq.LineQubit.range(4)
T = sympy.Symbol("t")
SYMBOLS = sympy.symbols("a b c")


def make_template(circuit, symbols=()):
    return ParameterizedCircuit(
        circuit.freeze(), {symbol.name: read_column(LEFT, k) for k, symbol in enumerate(symbols)}
    )


def make_subcircuit(*operations, repetitions):
    return cirq.CircuitOperation(cirq.FrozenCircuit(operations), repetitions=repetitions)


@pytest.mark.parametrize("noise", [None, cirq.depolarize(0.03), cirq.amplitude_damp(0.1)], ids=str)
@pytest.mark.parametrize("seed", range(8))
def test_simulator_probabilities_match_cirq_on_random_circuit(seed, noise):
    rng = np.random.default_rng(seed)
    circuit = make_random_circuit(rng, Q, SYMBOLS, 16)
    if seed % 2:
        circuit.insert(3, cirq.asymmetric_depolarize(error_probabilities={"XZ": 0.2})(Q[3], Q[0]))
        circuit.insert(2, cirq.reset(Q[1]))
    circuit.append(cirq.Moment(cirq.measure(Q[2], Q[0], Q[3], key="m")))
    template, rows = make_template(circuit, SYMBOLS), rng.uniform(-2, 2, (2, 3))
    actual = gq.BatchSimulator(noise).compute_probabilities(template, ProgramInputs(left=rows))
    for row, probabilities in zip(rows, actual, strict=True):
        resolved = cirq.resolve_parameters(circuit, dict(zip("abc", row, strict=True)))
        np.testing.assert_allclose(
            probabilities, compute_cirq_probabilities(resolved, noise), atol=1e-10
        )


@pytest.mark.parametrize(
    ("qubit_count", "noise"), [(10, None), (5, cirq.amplitude_damp(0.05))], ids=str
)
def test_simulator_lane_partitioned_row_matches_same_row_in_batch(qubit_count, noise, rng):
    qubits = cirq.LineQubit.range(qubit_count)
    gates = make_random_circuit(rng, qubits, SYMBOLS, 60)
    circuit = cirq.Circuit(
        cirq.H.on_each(qubits),
        (op for op in gates.all_operations() if noise is None or len(op.qubits) < 3),
        cirq.Moment(cirq.measure(qubits[::-2], key="m")),
    )
    template, simulator = make_template(circuit, SYMBOLS), gq.BatchSimulator(noise)
    rows, scores = rng.uniform(-2, 2, (8, 3)), rng.normal(size=2 ** len(qubits[::-2]))
    batches = ProgramInputs(left=rows[:2]), ProgramInputs(left=rows)
    actual, expected = (simulator.compute_probabilities(template, batch) for batch in batches)
    np.testing.assert_allclose(actual, expected[:2], atol=1e-13)
    actual, expected = (
        simulator.compute_gradients(template, batch, ProductSum.from_table(scores))[1].left
        for batch in batches
    )
    np.testing.assert_allclose(actual, expected[:2], atol=1e-12)


def test_simulator_amplitudes_match_cirq_on_14_qubits(rng):
    qubits = cirq.LineQubit.range(14)
    parameterized = cirq.Circuit(cirq.H.on_each(qubits), make_random_circuit(rng, qubits, [T], 80))
    circuit = cirq.resolve_parameters(parameterized, {T: 0.37})
    actual = gq.BatchSimulator().compute_amplitudes(make_template(circuit), ProgramInputs())[0]
    expected = circuit.final_state_vector(dtype=np.complex128)
    cirq.testing.assert_allclose_up_to_global_phase(actual, expected, atol=1e-12)


@pytest.mark.parametrize("row_count", [1, 8], ids=["lane-partitioned", "one row per lane"])
@pytest.mark.parametrize("seed", range(6))
def test_simulator_matches_cirq_with_idle_qubits(seed, row_count):
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(11)
    gates = cirq.Circuit(
        cirq.I.on_each(qubits), make_random_circuit(rng, qubits, [T], 6 + 8 * seed)
    )
    template = make_template(gates + cirq.measure(qubits), [T])
    scores, inputs = rng.normal(size=2**11), ProgramInputs(left=np.full((row_count, 1), 0.37))
    lower, center, upper = (
        abs(cirq.resolve_parameters(gates, {T: t}).final_state_vector(dtype=complex)) ** 2
        for t in (0.37 - 1e-6, 0.37, 0.37 + 1e-6)
    )
    simulator = gq.BatchSimulator()
    np.testing.assert_allclose(
        simulator.compute_probabilities(template, inputs)[-1], center, atol=1e-12
    )
    gradient = simulator.compute_gradients(template, inputs, ProductSum.from_table(scores))[1].left[
        -1, 0
    ]
    assert gradient == pytest.approx((upper - lower) @ scores / 2e-6, abs=1e-6)


@pytest.mark.parametrize("noise", [None, cirq.depolarize(0.02)], ids=str)
@pytest.mark.parametrize(
    "gate",
    [
        cirq.CCX**0.3,
        cirq.CCZ,
        cirq.ry(1.0).controlled(3, control_values=[1, 0, 1]),
        cirq.ControlledGate(cirq.H, 3, control_values=[1, (0, 1), 0]),
    ],
    ids=str,
)
def test_simulator_matches_cirq_on_multi_controlled_gate(gate, noise):
    circuit = cirq.Circuit(
        (cirq.rx(1 + k)(qubit) for k, qubit in enumerate(Q)),
        gate(*[Q[2], Q[0], Q[3], Q[1]][: gate.num_qubits()]),
        cirq.Moment(cirq.H.on_each(Q)),
        cirq.measure(Q),
    )
    actual = gq.BatchSimulator(noise).compute_probabilities(
        make_template(circuit), ProgramInputs()
    )[0]
    np.testing.assert_allclose(actual, compute_cirq_probabilities(circuit, noise), atol=1e-10)


def test_run_samples_are_unsorted_and_match_cirq_distribution():
    circuit = cirq.Circuit(
        cirq.ry(1.0)(Q[0]), cirq.rx(2.0)(Q[1]), cirq.measure(Q[1], Q[0], key="m")
    )
    bits = gq.BatchSimulator(seed=1).run(circuit, repetitions=20_000).measurements["m"]
    for subset in (bits[:2000], bits[-2000:]):
        counts = np.bincount(subset @ [2, 1], minlength=4)
        assert stats.chisquare(counts, 2000 * compute_cirq_probabilities(circuit)).pvalue > 1e-3


@pytest.mark.parametrize(
    "point", [{"t": 1.0}, {T: 1.0}, {"t": 1}, {"t": sympy.Symbol("u"), "u": 1.0}], ids=str
)
@pytest.mark.parametrize("resolver_type", [dict, cirq.ParamResolver])
def test_run_resolves_single_point_like_cirq(point, resolver_type):
    circuit = cirq.Circuit(cirq.X(Q[0]) ** T, cirq.measure(Q[0], key="m"))
    actual, expected = (
        simulator.run(circuit, resolver_type(point), 3)
        for simulator in (gq.BatchSimulator(), cirq.Simulator())
    )
    assert actual == expected


CONTROLLED_PHASE = cirq.GlobalPhaseGate(T).controlled()(Q[0])


@pytest.mark.parametrize(
    ("operations", "values", "expected_bits"),
    [
        (make_subcircuit(cirq.X(Q[0]), repetitions=T), [3, 2, 0, 1.0], [1, 0, 0, 1]),
        (
            make_subcircuit(make_subcircuit(cirq.X(Q[0]), repetitions=T), repetitions=3),
            [1, 2],
            [1, 0],
        ),
        ([cirq.global_phase_operation(T), cirq.X(Q[0])], [1j, np.complex128(-1j), 1.0], [1, 1, 1]),
        ([cirq.H(Q[0]), CONTROLLED_PHASE, cirq.S(Q[0]), cirq.H(Q[0])], [1j, -1j], [1, 0]),
        ([cirq.H(Q[0]), CONTROLLED_PHASE, cirq.H(Q[0])], [-1.0, 1.0], [1, 0]),
        (cirq.X.with_probability(T)(Q[0]), [1.0, 0.0], [1, 0]),
        (cirq.X(Q[0]) ** sympy.floor(T), [1.5, 2.5], [1, 0]),
    ],
    ids=[
        "repetitions",
        "nested repetitions",
        "global phase",
        "controlled complex phase",
        "controlled real phase",
        "probability",
        "floor",
    ],
)
def test_run_sweep_supports_parameters_other_than_angles(operations, values, expected_bits):
    circuit = cirq.Circuit(operations, cirq.measure(Q[0], key="m"))
    results = gq.BatchSimulator(seed=0).run_sweep(circuit, [{"t": value} for value in values], 20)
    assert [result.measurements["m"].mean() for result in results] == expected_bits
    assert [result.params["t"] for result in results] == values


@pytest.mark.parametrize(
    ("operations", "params", "message"),
    [
        (
            [cirq.measure(Q[1], key="a"), cirq.X(Q[0]).with_classical_controls("a")],
            None,
            "classically",
        ),
        ([cirq.XPowGate(dimension=3)(cirq.LineQid(9, 3))], None, "qudit"),
        ([cirq.X(Q[0]) ** T], None, "no real number for t"),
        ([make_subcircuit(cirq.X(Q[0]), repetitions=T)], None, "no real number for t"),
        ([cirq.X(Q[0]) ** T], {"t": np.nan}, "NaN"),
        ([cirq.X(Q[0]) ** T], {"t": np.complex128(1 + 1j)}, "[Cc]omplex"),
        ([cirq.X(Q[0]) ** np.nan], None, "NaN"),
    ],
)
def test_run_sweep_rejects_unsupported_circuit(operations, params, message):
    circuit = cirq.Circuit(operations, cirq.measure(Q[0], key="m"))
    with pytest.raises(ValueError, match=message):
        gq.BatchSimulator().run_sweep(circuit, params)


@pytest.mark.parametrize(("threads", "error"), [(0, ValueError), ("2", TypeError)])
def test_simulator_rejects_invalid_thread_count(threads, error):
    with pytest.raises(error, match="threads must be"):
        gq.BatchSimulator(threads=threads)


@pytest.mark.parametrize(("qubit_count", "noise"), [(40, None), (20, cirq.depolarize(0.01))])
def test_simulator_rejects_deep_circuit_larger_than_memory(qubit_count, noise):
    qubits = cirq.LineQubit.range(qubit_count)
    gates = [cirq.ISWAP(a, b) ** 0.3 for a in qubits for b in qubits if a < b]
    with pytest.raises(MemoryError, match=f"{qubit_count} qubits"):
        gq.BatchSimulator(noise).run(cirq.Circuit(gates, cirq.measure(qubits)))


def test_simulator_rejects_noise_without_device():
    with pytest.raises(TypeError, match=r"pass noise\.model\(device\)"):
        gq.BatchSimulator(gq.Noise.load("calibrated"))
