import cirq
import pytest
from cirq.devices.noise_utils import OpIdentifier
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeTorino

import gqsim_cirq as gq


def test_from_qiskit_converts_reported_properties():
    backend = FakeTorino()
    device, properties = gq.Device.from_qiskit(backend), backend.properties()
    calibration, (a, b) = device.calibration, cirq.LineQubit.range(2)
    assert (len(device.graph), device.graph.number_of_edges()) == (133, 150)
    assert calibration.t1_ns[a] == pytest.approx(1e9 * properties.t1(0))
    t2_ns = 1 / (1 / calibration.tphi_ns[a] + 0.5 / calibration.t1_ns[a])
    assert t2_ns == pytest.approx(1e9 * properties.t2(0))
    assert calibration.readout_errors[a][0] == properties.qubit_property(0)["prob_meas1_prep0"][0]
    errors = calibration.gate_pauli_errors
    expected_error = 1.25 * properties.gate_error("cz", [0, 1])
    assert errors[OpIdentifier(cirq.CZPowGate, b, a)] == pytest.approx(expected_error)
    faulty_couplers = [pair for pair, entry in backend.target["cz"].items() if entry.error == 1]
    assert faulty_couplers
    for pair in faulty_couplers:
        assert OpIdentifier(cirq.CZPowGate, *map(cirq.LineQubit, pair)) not in errors


def test_from_qiskit_rejects_other_objects_and_backends_without_coupling_map():
    with pytest.raises(TypeError, match="must be a Qiskit BackendV2"):
        gq.Device.from_qiskit("ibm_torino")
    with pytest.raises(ValueError, match="no coupling map"):
        gq.Device.from_qiskit(AerSimulator())
