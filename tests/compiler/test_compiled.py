import gc

import cirq
import cirq_google
import numpy as np
import pytest
from support.compiler_cases import (
    DEVICES,
    FUSE_LEVELS,
    make_untied_similarity,
    simulate_native_circuit,
)
from support.random_circuits import (
    compute_cirq_value,
    compute_embedding_unitary,
    make_random_embedding,
    make_random_similarity,
)

import gqsim_cirq as gq
from gqsim_cirq._utils.config import list_builtin_configs
from gqsim_cirq.noise.model import check_noise_coverage


def make_edge_case_inputs(rng, model):
    """Returns zero weights, equal rows, multiples of pi / 2, perturbations and random rows."""
    weights, xa, xb = (
        rng.integers(-4, 5, (48, count)) * np.pi / 2
        for count in (model.num_weights, *model.similarity.features)
    )
    weights[:8] = 0
    for table in (weights, xa, xb):
        table[24:] += rng.normal(size=table[24:].shape) * 10.0 ** rng.integers(-15, 1, (24, 1))
    weights[40:] = rng.uniform(-7, 7, weights[40:].shape)
    if xa.shape == xb.shape:
        xb[::3] = xa[::3]
    return weights, xa, xb


def test_device_cases_cover_all_builtin_devices():
    assert {name for name, _ in DEVICES} == set(list_builtin_configs("devices"))


@pytest.mark.parametrize(("name", "gate"), DEVICES)
@pytest.mark.parametrize("method", ["overlap", "swap", "bell"])
@pytest.mark.parametrize("fuse", FUSE_LEVELS)
def test_compile_for_preserves_value_and_returns_valid_circuit(fuse, method, name, gate):
    rng = np.random.default_rng(list(f"{fuse}{method}{name}{gate}".encode()))
    similarity = make_random_similarity(rng, 5 if method == "overlap" else 3, method)
    device = gq.Device.load(name, gate=gate)
    model = gq.compile_for(similarity, device, fuse=fuse)
    weights, xa, xb = make_edge_case_inputs(rng, model)
    expected = gq.estimate(similarity, weights, xa, xb).value
    actual = simulate_native_circuit(model, weights, xa, xb)
    np.testing.assert_allclose(actual, expected, atol=1e-9, rtol=0)

    circuit = model.circuit
    (device.google or device).validate_circuit(circuit)
    (measurement,) = circuit[-1]
    assert not any(measurement.gate.invert_mask)
    assert not circuit[:-1].has_measurements()
    noisy = circuit.with_noise(gq.Noise.load("depolarizing").model(device))
    channels = [
        op for op in noisy.all_operations() if isinstance(op.gate, cirq.DepolarizingChannel)
    ]
    gates = [operation.gate for operation in circuit[:-1].all_operations()]
    assert len(channels) == sum(not isinstance(gate, cirq.ZPowGate) for gate in gates)
    if device.calibration:
        google_noise = cirq_google.NoiseModelFromGoogleNoiseProperties(device.calibration)
        check_noise_coverage(google_noise, circuit)

    serializer = cirq_google.CIRCUIT_SERIALIZER
    if device.gate != "ms":
        circuit = serializer.deserialize(serializer.serialize(circuit))
    resolved = cirq.resolve_parameters(circuit, model.sweep(weights[-1], xa[-1], xb[-1])[0])
    qubit_order = [*measurement.qubits, *(circuit.all_qubits() - set(measurement.qubits))]
    state = resolved[:-1].final_state_vector(qubit_order=qubit_order, dtype=np.complex128)
    probabilities = (np.abs(state) ** 2).reshape(len(similarity.outcome_scores), -1).sum(axis=1)
    # The serializer stores angles as float32.
    assert probabilities @ similarity.outcome_scores == pytest.approx(expected[-1], abs=1e-5)


@pytest.mark.parametrize(
    ("model_arguments", "max_cz_count"),
    [
        ((4, 2, "overlap", 4), 16),
        ((4, 2, "overlap", 2), 15),
        ((6, 3, "overlap", 6), 36),
        ((8, 2, "overlap", 8), 32),
        ((5, 2, "overlap", 5), 30),
        ((4, 2, "swap", 4), 54),
        ((4, 2, "swap", 2), 31),
        ((4, 2, "bell", 4), 30),
    ],
    ids=str,
)
def test_compile_for_cz_count_is_within_bound(model_arguments, max_cz_count, willow, rng):
    model = gq.compile_for(make_untied_similarity(*model_arguments), willow)
    assert sum(op.gate == cirq.CZ for op in model.circuit.all_operations()) <= max_cz_count
    inputs = make_edge_case_inputs(rng, model)
    expected = gq.estimate(model.similarity, *inputs).value
    np.testing.assert_allclose(simulate_native_circuit(model, *inputs), expected, atol=1e-9, rtol=0)


def test_compile_for_cz_count_decreases_with_fuse_level(willow):
    model = make_untied_similarity(4, 2)
    counts = [gq.compile_for(model, willow, fuse=fuse).two_qubit_gates for fuse in FUSE_LEVELS]
    assert counts == [32, 20, 16]


@pytest.mark.parametrize("options", [{"method": "local"}, {"max_bit_flips": 1}], ids=str)
def test_compile_for_preserves_distribution_for_hamming_weight_scores(options, willow, rng):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(6, 2), **options), willow)
    assert (model.two_qubit_gates, model.depth) == (27, 20)
    inputs = make_edge_case_inputs(rng, model)
    expected = gq.estimate(model.similarity, *inputs).value
    np.testing.assert_allclose(simulate_native_circuit(model, *inputs), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("fuse", FUSE_LEVELS)
def test_compile_for_pair_embedding_matches_closed_form(fuse, willow):
    model = gq.compile_for(gq.Similarity(gq.PairEmbedding.toy(), m=1), willow, fuse=fuse)
    assert compute_cirq_value(model, [], [0.7], [1.9]) == pytest.approx(
        np.cos(0.7) * np.cos(1.9) / 2 + 0.5
    )


@pytest.mark.parametrize(("name", "gate"), DEVICES)
@pytest.mark.parametrize("fuse", ["none", "all"])
def test_compile_for_embedding_preserves_unitary(fuse, name, gate):
    rng = np.random.default_rng(list(f"{fuse}{name}{gate}".encode()))
    embedding = make_random_embedding(rng, 4)
    weights, x = embedding.initial_weights(rng), rng.normal(size=embedding.features)
    compiled = gq.compile_for(embedding, gq.Device.load(name, gate=gate), fuse=fuse)
    before, after = list(compiled.qubits_before.values()), list(compiled.qubits_after.values())
    tensor = compiled.bind(weights, x).unitary(before).reshape([2] * 4 + [16])
    actual = tensor.transpose([*map(before.index, after), 4]).reshape(16, 16)
    expected = compute_embedding_unitary(embedding, weights, x)
    cirq.testing.assert_allclose_up_to_global_phase(actual, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fuse": "half"}, "Did you mean 'halves'"),
        ({"qubits": cirq.GridQubit.rect(1, 3)}, "qubits must contain 4 distinct qubits"),
        ({"qubits": cirq.GridQubit.rect(2, 2)}, "qubits contains .* not on the device"),
        ({"qubits": [cirq.GridQubit(0, k) for k in (0, 1, 2, 5)]}, "not connected"),
        ({"exclude": [cirq.GridQubit(0, k) for k in range(2, 20, 3)]}, "needs 4 connected qubits"),
        ({"exclude": cirq.GridQubit.rect(1, 17)}, "needs 4 qubits, but line has 3"),
        ({"exclude": [cirq.LineQubit(0)]}, "exclude contains"),
    ],
)
def test_compile_for_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        gq.compile_for(make_untied_similarity(4, 1), gq.Device.load("line"), **options)


@pytest.mark.parametrize("set_gc_state", [gc.disable, gc.enable])
def test_compile_for_restores_garbage_collector_after_error(set_gc_state, willow):
    set_gc_state()
    was_enabled = gc.isenabled()
    with pytest.raises(ValueError, match="needs 150 qubits"):
        gq.compile_for(gq.QAOAEmbedding(150, 0), willow)
    is_enabled = gc.isenabled()
    gc.enable()
    assert is_enabled == was_enabled


def test_compile_for_rejects_circuit_as_model_and_tuples_as_qubits():
    device, circuit = gq.Device.load("grid"), cirq.Circuit()
    with pytest.raises(TypeError, match=r"not Circuit\. Convert a circuit with gq"):
        gq.compile_for(circuit, device)
    with pytest.raises(TypeError, match="qubits must contain Cirq qubits"):
        gq.compile_for(gq.QAOAEmbedding(2, 1), device, qubits=[(0, 0), (0, 1)])


def test_compiled_embedding_initial_weights_equal_those_of_similarity():
    embedding = gq.QAOAEmbedding(2, 1)
    weights = gq.compile_for(embedding, gq.Device.load("grid")).initial_weights(3)
    assert np.array_equal(weights, gq.Similarity(embedding).initial_weights(3))


def test_compiled_embedding_sweep_rejects_unequal_row_counts():
    compiled = gq.compile_for(gq.QAOAEmbedding(2, 1), gq.Device.load("grid"))
    with pytest.raises(ValueError, match=r"row counts differ \(weights 3, x 5\)"):
        compiled.sweep(np.ones((3, 3)), np.ones((5, 2)))
