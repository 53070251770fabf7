import cirq
import numpy as np
import pytest
import sympy
from scipy import stats
from support.random_circuits import compute_cirq_probabilities, make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.simulator.observables import ProductSum
from gqsim_cirq.simulator.template_cache import get_cached_template

Q = cirq.LineQubit.range(4)
T = sympy.Symbol("t")
CONFUSION = np.array([[0.8, 0.2], [0.3, 0.7]])


class ReadoutNoise(cirq.NoiseModel):
    """Adds `CONFUSION` to each measured bit, an invert mask, and optionally gate noise."""

    def __init__(self, invert_mask, gate_noise):
        self.invert_mask, self.gate_noise = invert_mask, gate_noise

    def noisy_operation(self, operation):
        if not cirq.is_measurement(operation):
            return [operation, self.gate_noise.on_each(operation.qubits) if self.gate_noise else []]
        if self.invert_mask is None:
            return operation
        confusion_map = {(k,): CONFUSION for k in range(len(operation.qubits))}
        return cirq.measure(
            *operation.qubits, key="m", invert_mask=self.invert_mask, confusion_map=confusion_map
        )


def repeat_twice(*operations):
    return cirq.CircuitOperation(cirq.FrozenCircuit(operations), repetitions=2)


def test_measurement_keys_masks_confusion_maps_and_subcircuits_match_cirq():
    circuit = cirq.Circuit(
        repeat_twice(cirq.X(Q[0]) ** T),
        cirq.measure(Q[0], Q[1], key="masked", invert_mask=(False, True)),
        cirq.CircuitOperation(cirq.FrozenCircuit(cirq.X(Q[2]), cirq.measure(Q[2], key="inner"))),
        cirq.measure(Q[3], key="confused", confusion_map={(0,): np.array([[0, 1], [1, 0]])}),
    )
    sweep = cirq.Points("t", [0, 0.5])
    expected = cirq.Simulator().run_sweep(circuit, sweep, 5)
    assert gq.BatchSimulator().run_sweep(circuit, sweep, 5) == expected


@pytest.mark.parametrize("noise", [None, cirq.phase_damp(0.1)], ids=str)
@pytest.mark.parametrize("invert_mask", [[True, False], [True], [1, 0]], ids=str)
def test_measurement_accepts_list_as_invert_mask(invert_mask, noise):
    circuit = cirq.Circuit(cirq.measure(*Q[:2], key="m", invert_mask=invert_mask))
    assert gq.BatchSimulator(noise).run(circuit).measurements["m"].tolist() == [[1, 0]]


def test_measurement_probabilities_and_samples_apply_joint_confusion_then_invert_mask(rng):
    confusion = rng.dirichlet(np.ones(4), size=4)
    gates = [cirq.ry(1.0 + k)(qubit) for k, qubit in enumerate(Q)]
    ideal = compute_cirq_probabilities(cirq.Circuit(gates, cirq.measure(Q))).reshape(2, 2, 2, 2)
    expected = np.einsum("abcd,dbDB->aBcD", ideal, confusion.reshape(2, 2, 2, 2))[:, ::-1].ravel()
    circuit = cirq.FrozenCircuit(
        gates,
        cirq.measure(Q[0], key="a"),
        cirq.measure(Q[1:], key="b", invert_mask=(True,), confusion_map={(2, 0): confusion}),
    )
    simulator, template = gq.BatchSimulator(seed=0), get_cached_template(circuit)
    np.testing.assert_allclose(
        simulator.compute_probabilities(template, ProgramInputs())[0], expected
    )
    scores = rng.normal(size=16)
    actual = simulator.compute_expectations(
        template, ProgramInputs(), ProductSum.from_table(scores)
    )
    assert actual[0] == pytest.approx(expected @ scores)
    result = simulator.run(circuit, repetitions=20_000)
    outcomes = np.hstack([result.measurements["a"], result.measurements["b"]]) @ [8, 4, 2, 1]
    assert stats.chisquare(np.bincount(outcomes, minlength=16), 20_000 * expected).pvalue > 1e-3


@pytest.mark.parametrize("gate_noise", [None, cirq.amplitude_damp(0.02)], ids=str)
@pytest.mark.parametrize(("method", "invert_mask"), [("overlap", ()), ("bell", (True,))])
def test_measurement_noise_is_applied_in_estimates_matrices_and_gradients(
    method, invert_mask, gate_noise, rng
):
    model = gq.Similarity(gq.QAOAEmbedding(2, 1), method=method, m=2 if method == "overlap" else 1)
    weights, xa, xb = make_random_inputs(rng, model, 8)
    transition = np.kron(CONFUSION[:, ::-1] if invert_mask else CONFUSION, CONFUSION)

    def compute_expected(weights):
        circuit = model.bind(weights, xa[0], xb[0])
        return (
            compute_cirq_probabilities(circuit, ReadoutNoise(None, gate_noise))
            @ transition
            @ model.outcome_scores
        )

    sampler = gq.BatchSimulator(ReadoutNoise(invert_mask, gate_noise), seed=1)
    expected = compute_expected(weights)
    for function in (gq.estimate, gq.estimate_matrix):
        assert function(model, weights, xa, xb, sampler=sampler).value.flat[0] == pytest.approx(
            expected
        )
    sampled = gq.estimate(model, weights, xa[0], xb[0], sampler=sampler, shots=100_000)
    assert sampled.value[0] == pytest.approx(expected, abs=0.015)
    _, gradients = gq.gradient(model, weights, xa, xb, sampler=sampler)
    expected_gradient = (compute_expected(weights + 1e-6) - expected) / 1e-6
    assert gradients.weights[0].sum() == pytest.approx(expected_gradient, abs=1e-4)


@pytest.mark.parametrize(
    "suffix",
    [
        [],
        [cirq.X(Q[0])],
        [cirq.depolarize(0.5, n_qubits=2)(Q[0], Q[1]), cirq.reset(Q[1])],
        [cirq.X(Q[0]).with_classical_controls("m")],
    ],
    ids=["with_noise", "gate", "two-qubit channel", "classical control"],
)
def test_split_measurements_ignores_operations_after_last_measurement(suffix):
    circuit = cirq.Circuit(cirq.X(Q[0]), cirq.measure(Q[0], key="m")).with_noise(cirq.bit_flip(0.1))
    template = get_cached_template((circuit + cirq.Circuit(suffix)).freeze())
    actual = gq.BatchSimulator().compute_probabilities(template, ProgramInputs())
    np.testing.assert_allclose(actual, [[0.1, 0.9]])


@pytest.mark.parametrize(
    "operations",
    [
        [cirq.measure(Q[0], key="a"), cirq.X(Q[0])],
        [cirq.measure(Q[0], key="a")],
        [cirq.measure(Q[2], key="a"), cirq.CNOT(Q[2], Q[1]), cirq.CNOT(Q[1], Q[0])],
        [repeat_twice(cirq.measure(Q[1], key="a"))],
        [repeat_twice(cirq.X(Q[1]), cirq.measure(Q[1], key="a"))],
        [repeat_twice(repeat_twice(cirq.measure(Q[1], key="a"))).with_tags("tag")],
    ],
)
def test_split_measurements_rejects_mid_circuit_measurement(operations):
    with pytest.raises(ValueError, match="terminal measurements"):
        gq.BatchSimulator().run(cirq.Circuit(operations, cirq.measure(Q[0], key="m")))
