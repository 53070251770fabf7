import cirq
import numpy as np
import pytest
from support.random_circuits import compute_cirq_probabilities

import gqsim_cirq as gq

Q0, Q1 = cirq.GridQubit.rect(1, 2)
WAIT = cirq.wait(Q0, nanos=5000)


def make_x_rotation(exponent, qubit=Q0):
    return cirq.PhasedXZGate(x_exponent=exponent, z_exponent=0, axis_phase_exponent=0)(qubit)


X, SQRT_X, X_ON_Q1 = make_x_rotation(1), make_x_rotation(0.5), make_x_rotation(1, Q1)


@pytest.mark.parametrize(
    ("tables", "operations", "expected_probability"),
    [
        ({"depolarizing": {"one_qubit": 0.03}}, [make_x_rotation(0)], 0.04),
        ({"depolarizing": {"two_qubit": 0.075}}, [cirq.CZ(Q0, Q1)], 0.08),
        ({"readout": {"zero_as_one": 0.1, "one_as_zero": 0.2}}, [], 0.2),
        ({"readout": {"one_as_zero": 0.2}}, [X], 0.6),
        ({"relaxation": {"t1_us": 10}}, [X, WAIT], np.exp(-2 * 5.025 / 10)),
        ({"relaxation": {"t2_us": 10}}, [SQRT_X, WAIT, SQRT_X], (1 + np.exp(-2 * 5.025 / 10)) / 2),
        ({"over_rotation": {"one_qubit": 0.1}}, [SQRT_X], np.sin(0.3 * np.pi) ** 2),
        (
            {"over_rotation": {"two_qubit": 0.1}},
            [SQRT_X, X_ON_Q1, cirq.CZ(Q0, Q1), SQRT_X],
            np.cos(0.6 * np.pi) ** 2,
        ),
        (
            {"residual_zz": {"khz": 10}},
            [SQRT_X, X_ON_Q1, WAIT, SQRT_X],
            np.cos(np.pi * 0.02 * 5.025) ** 2,
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_source_at_scale_2_matches_closed_form(tables, operations, expected_probability):
    circuit = cirq.Circuit(operations, cirq.Moment(cirq.measure(Q0, key="m")))
    noise_model = gq.Noise(**tables).scaled(2).model(gq.Device.load("line"))
    probabilities = compute_cirq_probabilities(circuit, noise_model)
    assert probabilities[1] == pytest.approx(expected_probability, abs=1e-12)


def test_readout_rejects_scaled_errors_that_sum_above_1():
    noise_model = gq.Noise.load("readout").scaled(99).model(gq.Device.load("line"))
    with pytest.raises(ValueError, match=r"zero_as_one \+ one_as_zero = 1.98"):
        cirq.Circuit(cirq.measure(Q0)).with_noise(noise_model)
