import cirq
import cirq_google
import numpy as np
import pytest
from cirq_google import engine
from support.random_circuits import compute_cirq_value, make_random_inputs, make_random_similarity

import gqsim_cirq as gq


def compute_noisy_values(model, noise_model, *inputs):
    return gq.estimate(model, *inputs, sampler=gq.BatchSimulator(noise_model)).value


@pytest.mark.parametrize("method", ["overlap", "swap", "bell"])
@pytest.mark.parametrize(
    ("name", "gate", "fuse"),
    [
        ("willow_pink", None, "all"),
        ("willow_pink", None, "none"),
        ("weber", "sqrt_iswap", "halves"),
        ("rainbow", "sycamore", "all"),
    ],
)
def test_calibrated_noise_matches_googles_model_in_cirq(name, gate, fuse, method):
    rng = np.random.default_rng(list(f"{name}{fuse}{method}".encode()))
    device = gq.Device.load(name, gate=gate)
    similarity = make_random_similarity(rng, 4 if method == "overlap" else 2, method)
    model = gq.compile_for(similarity, device, fuse=fuse)
    inputs = make_random_inputs(rng, model, 1)
    properties = engine.load_device_noise_properties(name)
    expected = compute_cirq_value(
        model, *inputs, cirq_google.NoiseModelFromGoogleNoiseProperties(properties)
    )
    (actual,) = compute_noisy_values(model, gq.Noise.load("calibrated").model(device), *inputs)
    assert actual == pytest.approx(expected, abs=1e-9)
    assert abs(actual - gq.estimate(model, *inputs).value[0]) > 1e-5


@pytest.mark.parametrize("content", ["properties", "metrics"])
def test_calibration_file_in_noise_definition_matches_googles_model(content, tmp_path, willow, rng):
    if content == "properties":
        calibration = properties = willow.calibration.with_params(readout_errors=[0.1, 0.1])
    else:
        calibration = engine.load_median_device_calibration("willow_pink")
        properties = willow.calibration
    cirq.to_json(calibration, tmp_path / "calibration.json")
    (tmp_path / "noise.toml").write_text('[calibration]\nfile = "calibration.json"')
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 2)), willow)
    inputs = make_random_inputs(rng, model)
    google_model = cirq_google.NoiseModelFromGoogleNoiseProperties(properties)
    np.testing.assert_allclose(
        compute_noisy_values(model, gq.Noise.load(tmp_path / "noise.toml").model(willow), *inputs),
        compute_noisy_values(model, google_model, *inputs),
        atol=1e-9,
    )
