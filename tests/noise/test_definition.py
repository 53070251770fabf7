import cirq
import numpy as np
import pytest
from support.random_circuits import compute_cirq_value, make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq._utils.config import list_builtin_configs


@pytest.fixture(scope="module")
def overlap_model(willow):
    return gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 2)), willow)


def compute_noisy_values(model, noise_model, *inputs):
    return gq.estimate(model, *inputs, sampler=gq.BatchSimulator(noise_model)).value


@pytest.mark.parametrize("name", list_builtin_configs("noise"))
def test_builtin_noise_matches_cirq_and_vanishes_at_scale_0(name, willow, rng):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1), method="swap", m=1), willow)
    inputs = make_random_inputs(rng, model, 1)
    tripled, zeroed = (gq.Noise.load(name).scaled(scale).model(willow) for scale in (3, 0))
    expected = compute_cirq_value(model, *inputs, tripled)
    assert compute_noisy_values(model, tripled, *inputs)[0] == pytest.approx(expected, abs=1e-9)
    assert compute_noisy_values(model, zeroed, *inputs) == gq.estimate(model, *inputs).value
    assert compute_cirq_value(model, *inputs, zeroed) == pytest.approx(
        compute_cirq_value(model, *inputs)
    )


def test_noise_sum_with_scaled_source_equals_one_definition(overlap_model, willow, rng):
    inputs, calibrated = make_random_inputs(rng, overlap_model), gq.Noise.load("calibrated")
    noise_sum = calibrated.scaled(2, "calibration.readout") + gq.Noise(residual_zz={"khz": 50})
    definition = gq.Noise(calibration={"readout": 2}, residual_zz={"khz": 50})
    actual, expected, baseline = (
        compute_noisy_values(overlap_model, noise.model(willow), *inputs)
        for noise in (noise_sum, definition, calibrated)
    )
    np.testing.assert_array_equal(actual, expected)
    assert not np.allclose(actual, baseline)


def test_noise_from_cirq_scales_through_its_function(overlap_model, willow, rng):
    inputs = make_random_inputs(rng, overlap_model)
    noise = gq.Noise.from_cirq(lambda scale: cirq.bit_flip(0.01 * scale)).scaled(2)
    np.testing.assert_allclose(
        compute_noisy_values(overlap_model, noise.model(willow), *inputs),
        compute_noisy_values(overlap_model, cirq.bit_flip(0.02), *inputs),
    )


def test_error_budget_attributes_error_to_each_source(overlap_model, rng):
    weights, x, _ = make_random_inputs(rng, overlap_model, 5)
    noise = gq.Noise(readout={"zero_as_one": 0.05}, depolarizing={"two_qubit": 1e-4})
    budget = gq.error_budget(overlap_model, noise, weights, x, x)
    assert budget["bias"]["readout"] == pytest.approx(0.95**4 - 1)
    assert budget["share"]["readout"] > 0.98
    assert budget["share"].drop("total").sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("[readout\n", "not valid TOML.*line 1"),
        ("[readuot]", "Did you mean 'readout'"),
        ("[readout]\nzero_as_one = 1.5", "readout.zero_as_one.*less than or equal to 1"),
        ("[relaxation]\nt1_us = 1\nt2_us = 3", "t2_us=3 must be at most twice t1_us=1"),
        ("[residual_zz]\nkhz = nan", "finite"),
    ],
)
def test_noise_load_error_names_invalid_key(text, message, tmp_path):
    (tmp_path / "noise.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        gq.Noise.load(tmp_path / "noise.toml")


def test_noise_methods_reject_invalid_arguments():
    with pytest.raises(ValueError, match="Did you mean 'calibrated'"):
        gq.Noise.load("calibrate")
    with pytest.raises(ValueError, match="line has no calibration"):
        gq.Noise.load("calibrated").model(gq.Device.load("line"))
    with pytest.raises(ValueError, match="not negative"):
        gq.Noise.load("readout").scaled(-1)
    with pytest.raises(TypeError, match="must be a number"):
        gq.Noise.load("readout").scaled("2")
    with pytest.raises(TypeError, match="model must be"):
        gq.Noise.from_cirq(0.01)
