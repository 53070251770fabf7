"""Pins the identity strings that recordings and checkpoints of release 0.3.0 store."""

import cirq
import pytest

import gqsim_cirq as gq
from gqsim_cirq._utils.digest import compute_digest


def test_identity_of_every_source_matches_release_0_3_0():
    noise = gq.Noise(
        depolarizing={"one_qubit": 0.001, "two_qubit": 0.01},
        over_rotation={"one_qubit": 0.02},
        relaxation={"t1_us": 20},
        residual_zz={"khz": 50},
        readout={"zero_as_one": 0.01, "one_as_zero": 0.03},
    ).scaled(0.5) + gq.Noise.from_cirq(cirq.depolarize(0.01))
    identity = noise.model(gq.Device.load("line")).identity

    assert noise.identity == (
        "<Noise: depolarizing x 0.5, over_rotation x 0.5, relaxation x 0.5, residual_zz x 0.5, "
        "readout x 0.5, cirq x 1>"
    )
    assert identity.startswith(
        "<DeviceNoise on line: 0.5 x Depolarizing(one_qubit=0.001, two_qubit=0.01), "
        "0.5 x OverRotation(one_qubit=0.02, two_qubit=0.0), "
        "0.5 x Relaxation(t1_us=20.0, t2_us=None), 0.5 x ResidualZZ(khz=50.0), "
        "0.5 x Readout(zero_as_one=0.01, one_as_zero=0.03), "
        "cirq.ConstantQubitNoiseModel(cirq.depolarize(p=0.01))>"
    )
    assert compute_digest(identity.encode(), 8) == "fa9bdd0f"


@pytest.mark.parametrize(
    ("device_name", "expected_digest"), [("willow_pink", "56c04a94"), ("rainbow", "cf821dda")]
)
def test_identity_of_calibrated_noise_matches_release_0_3_0(device_name, expected_digest):
    identity = gq.Noise.load("calibrated").model(gq.Device.load(device_name)).identity
    assert compute_digest(identity.encode(), 8) == expected_digest
