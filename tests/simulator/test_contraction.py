import functools
import itertools

import cirq
import numpy as np
import pytest
import sympy
from support.random_circuits import compute_cirq_probabilities, make_random_circuit

import gqsim_cirq as gq
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.simulator.contraction import order, programs, samplers
from gqsim_cirq.simulator.indexing import unpack_outcomes
from gqsim_cirq.simulator.observables import BitAverage, ProductSum, WeightThreshold
from gqsim_cirq.simulator.plan import get_cached_plan
from gqsim_cirq.simulator.template_cache import get_cached_template

SYMBOLS = sympy.symbols("a b c")


def make_random_case(seed):
    """Returns a plan, its inputs and Cirq's probabilities. Odd seeds have noise."""
    rng = np.random.default_rng(seed)
    qubits = cirq.LineQubit.range(rng.integers(1, 6))
    circuit = cirq.Circuit(cirq.ry(SYMBOLS[0]).on_each(qubits[1:]), cirq.I(qubits[0]))
    for start in rng.permutation(len(qubits)):
        pair = [qubits[start], qubits[start - 1]][: len(qubits)]
        circuit += make_random_circuit(rng, pair, SYMBOLS, 3)
    if seed % 6 == 0 and len(qubits) > 2:
        circuit += [cirq.CCZ, cirq.CSWAP][seed % 4 // 2](*qubits[:3])
    measured = list(rng.permutation(qubits)[: len(qubits) if seed % 4 < 2 else 2])
    circuit.append(cirq.Moment(cirq.measure(measured, key="m")))
    noise = cirq.NoiseModel.from_noise_model_like(cirq.amplitude_damp(0.03) if seed % 2 else None)
    template = get_cached_template(circuit.freeze())
    angles = rng.normal(size=(rng.choice([1, 3, 9]), len(template.symbols)))
    bound = cirq.resolve_parameters(circuit, dict(zip(template.symbols, angles[-1], strict=True)))
    return get_cached_plan(template, noise), ProgramInputs(left=angles), bound


def compute_state_probabilities(plan, inputs):
    circuit, tables = plan.circuit, np.eye(2 ** len(plan.measured))
    columns = [circuit.state.build_expectation_program(circuit.measured, t) for t in tables]
    return np.hstack([program.run(inputs) for program in columns])


@pytest.fixture(params=["unsliced", "sliced"])
def slicing(request, monkeypatch):
    if request.param == "sliced":
        monkeypatch.setattr(order, "_CACHED_RANK", 3)
        monkeypatch.setattr(order, "_MAX_SLICING_OVERHEAD", 1.7)
        monkeypatch.setattr(order, "_MAX_TREE_TENSORS", 0)


@pytest.mark.parametrize("seed", range(0, 24, 2))
def test_build_probabilities_matches_cirq(seed, slicing):
    plan, inputs, bound = make_random_case(seed)
    actual = programs.build_probabilities(plan.circuit).run(inputs, 2)
    np.testing.assert_allclose(actual[-1], compute_cirq_probabilities(bound), atol=1e-9)


@pytest.mark.parametrize("seed", range(16))
def test_build_expectation_matches_state_values_and_gradients(seed, slicing):
    plan, inputs, _ = make_random_case(seed)
    circuit, bit_count, rng = plan.circuit, len(plan.measured), np.random.default_rng(seed)
    average = BitAverage(rng.normal(size=(bit_count, 2)))
    weights = average.bit_scores.reshape(-1, 1) / bit_count
    contractions = {average: programs.build_marginals(circuit, [], weights)}
    for observable in (
        WeightThreshold(bit_count),
        WeightThreshold(bit_count, 1).transform_bits(rng.normal(size=(bit_count, 2, 2))),
        ProductSum.from_table(rng.normal(size=2**bit_count)),
    ):
        contractions[observable] = programs.build_expectation(circuit, observable, [])
    seeds = rng.normal(size=(inputs.row_count, 1))
    for observable, contraction in contractions.items():
        program = circuit.state.build_expectation_program(circuit.measured, observable.table)
        expected, expected_gradients = program.differentiate(inputs, seeds)
        actual, gradients = contraction.differentiate(inputs, seeds, 2)
        np.testing.assert_allclose(contraction.run(inputs, 2), expected, atol=1e-9)
        np.testing.assert_allclose(actual, expected, atol=1e-9)
        np.testing.assert_allclose(gradients.left, expected_gradients.left, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_build_sampler_draws_from_exact_distribution(seed):
    plan, inputs, _ = make_random_case(seed)
    shots, bit_count = 3001, len(plan.measured)
    uniforms = np.random.default_rng(seed).random((inputs.row_count, shots, bit_count))
    outcomes = samplers.build_sampler(plan.circuit).sample(inputs, uniforms, 2) @ (
        2 ** np.arange(bit_count)[::-1]
    )
    for row, expected in zip(outcomes, compute_state_probabilities(plan, inputs), strict=True):
        errors = np.bincount(row, minlength=len(expected)) / shots - expected
        assert (np.abs(errors) <= 5 * np.sqrt((np.abs(expected) + 1e-3) / shots)).all()


def test_gap_sampler_draws_from_exact_distribution(rng):
    model = gq.Similarity(gq.QAOAEmbedding(7, 1))
    inputs = model.build_inputs(model.initial_weights(0), *rng.normal(size=(2, 2, 7)))
    sampler = samplers.GapSampler(get_cached_plan(model.template, cirq.NO_NOISE).circuit, [0, 6, 1])
    outcomes = sampler.sample(inputs, rng.random((2, 6000, 7)), 2) @ 2 ** np.arange(7)[::-1]
    probabilities = gq.BatchSimulator().compute_probabilities(model.template, inputs)
    for row, expected in zip(outcomes, probabilities, strict=True):
        errors = np.bincount(row, minlength=128) / 6000 - expected
        assert (np.abs(errors) <= 5 * np.sqrt((expected + 1e-3) / 6000)).all()


def test_build_sampler_cuts_wide_noiseless_ring(rng):
    model, x = gq.Similarity(gq.QAOAEmbedding(30, 2)), rng.normal(size=30)
    inputs = model.build_inputs(model.initial_weights(0), x, x + rng.normal(0, 0.15, 30))
    circuit = get_cached_plan(model.template, cirq.NO_NOISE).circuit
    sampler, simulator = samplers.build_sampler(circuit), gq.BatchSimulator()
    assert 30 * sampler.cost_per_shot < samplers.SequentialSampler(circuit).cost_per_shot
    (bits,) = sampler.sample(inputs, rng.random((1, 2000, 30)), 2)
    (marginals,) = simulator.compute_marginals(model.template, inputs)
    np.testing.assert_allclose(bits.mean(axis=0), marginals, atol=0.03)
    (expected,) = simulator.compute_expectations(model.template, inputs, model.scorer.observable)
    assert np.mean(~bits.any(axis=1)) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    ("device_name", "qubit_count", "method", "m", "fuse"),
    [
        ("willow_pink", 8, "overlap", 8, "all"),
        ("weber", 6, "overlap", 3, "none"),
        ("rainbow", 3, "swap", 2, "all"),
        ("willow_pink", 4, "bell", 4, "halves"),
    ],
)
def test_build_expectation_matches_state_under_device_noise(
    device_name, qubit_count, method, m, fuse, rng
):
    device = gq.Device.load(device_name)
    similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2), method=method, m=m)
    model = gq.compile_for(similarity, device, fuse=fuse)
    circuit = get_cached_plan(model.template, gq.Noise.load("calibrated").model(device)).circuit
    inputs = similarity.build_inputs(
        model.initial_weights(0), *rng.normal(0, 0.4, (2, 2, qubit_count))
    )
    observable, seeds = similarity.scorer.observable, np.ones((2, 1))
    program = circuit.state.build_expectation_program(circuit.measured, observable.table)
    contraction = programs.build_expectation(circuit, observable, [])
    actual, gradients = contraction.differentiate(inputs, seeds, 2)
    expected, expected_gradients = program.differentiate(inputs, seeds)
    np.testing.assert_allclose(actual, expected, atol=1e-9)
    np.testing.assert_allclose(np.hstack(gradients), np.hstack(expected_gradients), atol=1e-9)


def compute_ring_overlap(weights, xa, xb):
    """The tied 2-layer QAOA fidelity, as the trace of a product of 16 x 16 transfer matrices."""
    zz_angles, ry_angles = weights.reshape(2, 2, -1).transpose(1, 0, 2)
    spins = 1 - 2 * unpack_outcomes(np.arange(16), 4)
    product = np.eye(16)
    for a, b, (zz0, zz1), (ry0, ry1) in zip(xa, xb, zz_angles.T, ry_angles.T, strict=True):
        rx_a, rx_b, ry0, ry1 = map(
            cirq.unitary, (cirq.rx(a), cirq.rx(b), *map(cirq.ry, (ry0, ry1)))
        )
        middle = (rx_a @ ry1).conj().T @ rx_b @ ry1
        factors = rx_b[:, 0], rx_b @ ry0, middle, (rx_a @ ry0).conj().T, rx_a[:, 0].conj()
        site = np.einsum("a,ba,cb,dc,d->abcd", *factors).ravel()
        coupling = np.exp(-0.5j * (spins * [zz0, zz1, -zz1, -zz0]) @ spins.T)
        product = product @ (site[:, np.newaxis] * coupling)
    return abs(np.trace(product)) ** 2


@pytest.mark.parametrize("qubit_count", [40, 80])
def test_gradient_matches_transfer_matrices_on_wide_ring(qubit_count, rng):
    model = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2))
    weights, xa = model.initial_weights(0), rng.normal(size=qubit_count)
    xb, direction = xa + rng.normal(0, 0.1, qubit_count), 1e-5 * rng.normal(size=len(weights))
    values, gradients = gq.gradient(model, weights, xa, xb)
    assert 0.05 < values[0] < 0.95
    assert values[0] == pytest.approx(compute_ring_overlap(weights, xa, xb), abs=1e-11)
    above, below = (compute_ring_overlap(weights + s * direction, xa, xb) for s in (1, -1))
    assert gradients.weights[0] @ direction == pytest.approx((above - below) / 2, abs=1e-12)


def make_noisy_brickwork(qubit_count, is_ring, rng):
    """Returns two layers of random two-qubit gates, each followed by damping of its first qubit."""
    qubits, layers = cirq.LineQubit.range(qubit_count), ([], [])
    for index in range(qubit_count - (not is_ring)):
        unitary = cirq.unitary(cirq.FSimGate(*rng.normal(0, 0.5, 2))) @ np.kron(
            *(cirq.unitary(cirq.ry(angle)) for angle in rng.normal(0, 0.25, 2))
        )
        pair = qubits[index], qubits[(index + 1) % qubit_count]
        layers[index % 2].append(
            [cirq.MatrixGate(unitary)(*pair), cirq.amplitude_damp(0.1)(pair[0])]
        )
    return qubits, layers


def compute_brickwork_generating_function(layers, is_ring, point):
    """Returns the mean of `point ** weight`, from Cirq's density matrices and Kraus operators."""
    product = np.eye(4)
    for first, second in itertools.zip_longest(*layers):
        pair = first[0].qubits
        state = cirq.final_density_matrix(
            cirq.Circuit(first), qubit_order=pair, dtype=np.complex128
        )
        effect = np.diag([1, point, point, point**2])
        for operation in reversed(second or []):
            kraus = [np.kron(k, np.eye(4 // len(k))) for k in cirq.kraus(operation)]
            effect = sum(k.conj().T @ effect @ k for k in kraus)
        state = state.reshape(2, 2, 2, 2).transpose(0, 2, 1, 3).reshape(4, 4)
        product = product @ state @ effect.reshape(2, 2, 2, 2).transpose(2, 0, 3, 1).reshape(4, 4)
    return np.trace(product)


@pytest.mark.parametrize(("qubit_count", "is_ring"), [(40, True), (80, True), (80, False)])
def test_batch_simulator_matches_transfer_matrices_on_wide_noisy_circuit(qubit_count, is_ring, rng):
    qubits, layers = make_noisy_brickwork(qubit_count, is_ring, rng)
    circuit = cirq.Circuit(layers, cirq.measure(qubits, key="m"))
    template, simulator = get_cached_template(circuit.freeze()), gq.BatchSimulator(seed=0)
    (weights,) = simulator.compute_weight_probabilities(template, ProgramInputs())
    generating_function = functools.partial(compute_brickwork_generating_function, layers, is_ring)
    for point in (0.0, 0.7, np.exp(0.3j)):
        assert np.polyval(weights[::-1], point) == pytest.approx(
            generating_function(point), abs=1e-10
        )
    for max_weight in (0, 2):
        observable = WeightThreshold(qubit_count, max_weight)
        (actual,) = simulator.compute_expectations(template, ProgramInputs(), observable)
        assert actual == pytest.approx(weights[: max_weight + 1].sum(), abs=1e-10)
    (marginals,) = simulator.compute_marginals(template, ProgramInputs())
    assert marginals.sum() == pytest.approx(weights @ np.arange(qubit_count + 1), abs=1e-9)
    bits = simulator.run(circuit, repetitions=4000).measurements["m"]
    np.testing.assert_allclose(bits.mean(axis=0), marginals, atol=0.02)
    frequencies = np.bincount(bits.sum(axis=1), minlength=qubit_count + 1) / 4000
    np.testing.assert_allclose(frequencies, weights, atol=0.03)


def test_batch_simulator_applies_confusion_and_inversion_to_wide_circuit():
    qubits = cirq.LineQubit.range(50)
    confusion = {
        (0, 49): np.array([[0.9, 0, 0.1, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0.2, 0, 0.8]])
    }
    measurement = cirq.measure(qubits, key="m", confusion_map=confusion, invert_mask=(0, 1))
    ghz = cirq.H(qubits[0]), itertools.starmap(cirq.CNOT, itertools.pairwise(qubits))
    template = get_cached_template(cirq.FrozenCircuit(ghz, measurement))
    simulator, expected = gq.BatchSimulator(), np.zeros(51)
    expected[[1, 2, 48, 49]] = 0.45, 0.05, 0.1, 0.4
    (weights,) = simulator.compute_weight_probabilities(template, ProgramInputs())
    np.testing.assert_allclose(weights, expected, atol=1e-12)
    (marginals,) = simulator.compute_marginals(template, ProgramInputs())
    np.testing.assert_allclose(marginals, [0.45] + [0.5] * 49, atol=1e-12)


def test_estimate_uses_light_cone_without_noise(rng):
    """Two of 40 qubits depend only on their neighbours, so a ring of 14 gives the same value."""
    qubit_indices = np.r_[:8, 34:40]
    wide, narrow = (gq.Similarity(gq.QAOAEmbedding(count, 2), m=2) for count in (40, 14))
    weights, (xa, xb) = wide.initial_weights(0), rng.normal(size=(2, 40))
    circuit = narrow.bind(
        weights.reshape(4, 40)[:, qubit_indices].ravel(), xa[qubit_indices], xb[qubit_indices]
    )
    state = cirq.drop_terminal_measurements(circuit).final_state_vector(dtype=np.complex128)
    expected = np.linalg.norm(state[: 2**12]) ** 2
    assert gq.estimate(wide, weights, xa, xb).value == pytest.approx(expected, abs=1e-9)


def test_batch_simulator_samples_tiles_separately(willow, willow_noise, rng):
    model = gq.tile(gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 1)), willow), 8)
    weights, (xa, xb) = model.initial_weights(0), rng.normal(0, 0.4, (2, 8, 4))
    simulator = gq.BatchSimulator(willow_noise, seed=0)
    (result,) = simulator.run_sweep(model.circuit, model.sweep(weights, xa, xb), 4000)
    actual = (~result.measurements["m"].reshape(4000, 8, 4).any(axis=2)).mean(axis=0)
    expected = gq.estimate(model, weights, xa, xb, sampler=simulator).value
    np.testing.assert_allclose(actual, expected, atol=0.035)


def test_estimate_rejects_deep_wide_circuit_with_cost_and_alternatives():
    model = gq.Similarity(gq.QAOAEmbedding(60, 14))
    message = r"60 qubits .* PiB of memory.* (days|years) of one core.*fewer layers"
    with pytest.raises(MemoryError, match=message):
        gq.estimate(model, model.initial_weights(0), np.zeros(60), np.zeros(60))


@pytest.mark.parametrize("shots", [10, 100_000])
def test_sample_weight_counts_follows_weight_probabilities(shots, rng):
    """Few shots come from bitstrings, and many from the distribution."""
    model, x = gq.Similarity(gq.QAOAEmbedding(20, 1)), rng.normal(size=20)
    inputs = model.build_inputs(model.initial_weights(0), x, np.tile(x + 0.3, (200, 1)))
    simulator = gq.BatchSimulator(seed=0)
    counts = simulator.sample_weight_counts(model.template, inputs, shots)
    (expected,) = simulator.compute_weight_probabilities(model.template, inputs.select_rows([0]))
    assert (counts.sum(axis=1) == shots).all()
    np.testing.assert_allclose(counts.mean(axis=0) / shots, expected, atol=0.15 / np.sqrt(shots))


def test_batch_simulator_counts_shots_toward_cost_limit():
    model, x = gq.Similarity(gq.QAOAEmbedding(24, 2)), np.zeros(24)
    circuit = model.bind(model.initial_weights(0), x, x + 0.1)
    with pytest.raises(MemoryError, match="(hours|days) of one core for 100,000 shots"):
        gq.BatchSimulator(cirq.depolarize(1e-3)).run(circuit, repetitions=100_000)
