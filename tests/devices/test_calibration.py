import dataclasses
import json
import math

import cirq
import cirq_google
import numpy as np
import pytest

import gqsim_cirq as gq

SIMILARITY = gq.Similarity(gq.QAOAEmbedding(2, 1))
CZ_METRIC = "cz_inferred_gate_error_pauli"


@pytest.fixture(scope="module")
def legacy_metrics():
    return dict(cirq_google.engine.load_median_device_calibration("willow_pink"))


@pytest.fixture
def metrics(legacy_metrics):
    """The four metrics of Cirq's docs/google/calibration.md, and one uncertainty."""
    legacy_names = {
        "zero_error": "single_qubit_p00_error",
        "zero_error_ERR": "single_qubit_p00_error",
        "one_error": "single_qubit_p11_error",
        "sq_rb_pauli_error": "single_qubit_rb_pauli_error_per_gate",
        CZ_METRIC: "two_qubit_parallel_cz_gate_xeb_pauli_error_per_cycle",
    }
    return {name: dict(legacy_metrics[legacy_name]) for name, legacy_name in legacy_names.items()}


@pytest.fixture(params=["file", "with_calibration", "from_google"])
def make_device(request, willow, tmp_path):
    """Applies a calibration, or a dictionary of metrics, through one of the entry points."""

    def make_device(calibration):
        if isinstance(calibration, dict):
            calibration = cirq_google.Calibration(metrics=calibration)
        if request.param == "from_google":
            return gq.Device.from_google("willow", willow.google, calibration)
        if request.param == "with_calibration":
            return willow.with_calibration(calibration)
        cirq.to_json(calibration, tmp_path / "calibration.json")
        return willow.with_calibration(tmp_path / "calibration.json")

    return make_device


def get_placement(device):
    return tuple(sorted(gq.compile_for(SIMILARITY, device).placement.qubits))


def estimate_self_similarity(device, noise_model):
    model, sampler = gq.compile_for(SIMILARITY, device), gq.BatchSimulator(noise_model)
    return gq.estimate(model, model.initial_weights(0), [1, 1], [1, 1], sampler=sampler).value[0]


def test_calibration_with_current_metrics_gives_closed_form_error_probability(make_device, metrics):
    coupler = next(iter(metrics[CZ_METRIC]))
    qubit = coupler[0]
    identity = cirq.PhasedXZGate(x_exponent=0, z_exponent=0, axis_phase_exponent=0)
    circuit = cirq.Circuit(identity(qubit), cirq.CZ(*coupler), cirq.measure(qubit))
    noisy_circuit = circuit.with_noise(gq.Noise.load("calibrated").model(make_device(metrics)))
    state = cirq.final_density_matrix(noisy_circuit[:-1], qubit_order=coupler, dtype=np.complex128)

    # 2 of 3 one-qubit Paulis and 8 of 15 two-qubit Paulis flip the qubit.
    flip_1q = 2 / 3 * metrics["sq_rb_pauli_error"][qubit,][0]
    flip_2q = 8 / 15 * metrics[CZ_METRIC][coupler][0]
    flip = flip_1q + flip_2q - 2 * flip_1q * flip_2q
    (zero_error,), (one_error,) = metrics["zero_error"][qubit,], metrics["one_error"][qubit,]
    expected = flip * (1 - one_error) + (1 - flip) * zero_error
    assert np.diag(state).real[2:].sum() == pytest.approx(expected, abs=1e-10)


def test_calibration_with_nan_or_missing_metric_excludes_coupler_or_qubit(make_device, metrics):
    coupler = get_placement(make_device(metrics))
    metrics[CZ_METRIC] |= {coupler: [math.nan], coupler[::-1]: [math.nan]}
    second_coupler = get_placement(make_device(metrics))
    assert second_coupler != coupler
    del metrics["one_error"][second_coupler[0],]
    device = make_device(metrics)
    assert second_coupler[0] not in get_placement(device)
    assert 0.95 < estimate_self_similarity(device, gq.Noise.load("calibrated").model(device)) < 1


@pytest.mark.parametrize(
    "name", ["single_qubit_idle_t1_micros", "single_qubit_rb_incoherent_error_per_gate"]
)
def test_calibration_with_nan_legacy_metric_excludes_qubit(willow, legacy_metrics, name):
    qubit = get_placement(willow)[0]
    metrics = legacy_metrics | {name: legacy_metrics[name] | {(qubit,): [math.nan]}}
    device = willow.with_calibration(cirq_google.Calibration(metrics=metrics))
    assert qubit not in get_placement(device)


def test_calibration_accepts_zero_readout_error(willow, metrics):
    for name in ("zero_error", "one_error"):
        metrics[name] = {target: [0.0] for target in metrics[name]}
    device = willow.with_calibration(cirq_google.Calibration(metrics=metrics))
    assert 0.98 < estimate_self_similarity(device, gq.Noise.load("calibrated").model(device)) < 1


def test_calibration_error_names_missing_metric(make_device, metrics):
    metrics["renamed"] = metrics.pop("one_error")
    with pytest.raises(ValueError, match="no metric 'one_error'.*renamed"):
        make_device(metrics)


def test_calibration_rejects_negative_error_in_metrics_and_properties(make_device, metrics, willow):
    qubit = cirq.GridQubit(0, 6)
    metrics["zero_error"][qubit,] = [-0.9]
    properties = willow.calibration.with_params(readout_errors={qubit: [-0.9, -0.9]})
    for calibration in (metrics, properties):
        with pytest.raises(ValueError, match=r"has -0.9 in readout_errors for q\(0, 6\)"):
            make_device(calibration)


def test_device_constructor_validates_calibration(willow):
    readout_errors = {cirq.GridQubit(0, 6): np.array([0.1, 1.5])}
    calibration = dataclasses.replace(willow.calibration, readout_errors=readout_errors)
    with pytest.raises(ValueError, match="has 1.5 in readout_errors"):
        dataclasses.replace(willow, calibration=calibration)
    with pytest.raises(TypeError, match="not dict"):
        willow.with_calibration({})


@pytest.mark.parametrize("field", ["t1_ns", "tphi_ns", "readout_errors", "gate_pauli_errors"])
@pytest.mark.parametrize("value", [-0.01, None, "n/a"])
def test_calibration_file_with_invalid_value_is_rejected(field, value, tmp_path):
    rainbow = gq.Device.load("rainbow")
    content = json.loads(cirq.to_json(rainbow.calibration))
    content[field][-1][1] = [value, value] if field == "readout_errors" else value
    (tmp_path / "invalid.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"invalid.json has {value!r} in {field} for "):
        rainbow.with_calibration(tmp_path / "invalid.json")


def test_calibration_without_one_t1_excludes_only_that_qubit(willow, willow_noise):
    qubit = get_placement(willow)[0]
    t1_ns, tphi_ns = dict(willow.calibration.t1_ns), dict(willow.calibration.tphi_ns)
    del t1_ns[qubit], tphi_ns[qubit]
    calibration = dataclasses.replace(willow.calibration, t1_ns=t1_ns, tphi_ns=tphi_ns)
    device = willow.with_calibration(calibration)
    noise_model = gq.Noise.load("calibrated").model(device)
    assert qubit not in get_placement(device)
    expected = estimate_self_similarity(device, willow_noise)
    assert estimate_self_similarity(device, noise_model) == pytest.approx(expected, abs=1e-12)
    with pytest.raises(ValueError, match="no entry for"):
        estimate_self_similarity(willow, noise_model)


def test_read_calibration_does_not_evaluate_sympy_text(tmp_path, willow):
    expression = f"open({str(tmp_path / 'marker')!r}, 'w')"
    content = {"cirq_type": "sympy.Add", "args": [expression, 1]}
    (tmp_path / "sympy.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match="contains a sympy.Add"):
        willow.with_calibration(tmp_path / "sympy.json")
    assert not (tmp_path / "marker").exists()
