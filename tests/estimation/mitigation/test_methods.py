import shutil

import numpy as np
import pytest
from support.counting_sampler import CountingSampler
from support.nearby_pairs import compute_coverage, compute_rms_error, generate_nearby_pairs
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler
from gqsim_cirq.compiler.variants import get_cached_echo_circuit, get_cached_variants
from gqsim_cirq.estimation.mitigation.methods import MITIGATIONS

TIED_MODEL = gq.Similarity(gq.QAOAEmbedding(4, 2))


@pytest.fixture(scope="module")
def compiled_model(willow):
    return gq.compile_for(TIED_MODEL, willow)


def measure_intervals(model, noise, *, call_count, pair_count=30, **options):
    """Returns the coverage and the mean half-width of 95% intervals, and the raw RMS error."""
    is_covered, half_widths, raw_errors = [], [], []
    for seed in range(call_count):
        rng = np.random.default_rng(seed)
        inputs = generate_nearby_pairs(rng, model, pair_count)
        result = gq.estimate(model, *inputs, sampler=gq.BatchSimulator(noise, seed=rng), **options)
        (low, high), ideal_values = result.interval(0.95), gq.estimate(model, *inputs).value
        is_covered.append((low <= ideal_values) & (ideal_values <= high))
        half_widths.append((high - low) / 2)
        raw_errors.append(result.raw - ideal_values)
    return np.mean(is_covered), np.mean(half_widths), np.sqrt(np.mean(np.square(raw_errors)))


@pytest.mark.parametrize("mitigation", MITIGATIONS)
def test_mitigation_reduces_error_from_bitstrings_and_matches_usage_of(
    mitigation, compiled_model, willow_noise, rng
):
    inputs, sampler = (
        generate_nearby_pairs(rng, TIED_MODEL),
        CountingSampler(gq.BatchSimulator(willow_noise, seed=0)),
    )
    result = gq.estimate(
        compiled_model, *inputs, sampler=sampler, shots=10_000, mitigation=mitigation
    )
    rms_error = compute_rms_error(result.value, TIED_MODEL, inputs)
    assert rms_error < compute_rms_error(result.raw, TIED_MODEL, inputs)
    if "readout" not in mitigation:
        assert rms_error < (0.01 if mitigation == "auto" else 0.03)
    usage = gq.usage_of(compiled_model, 30, 10_000, mitigation)
    assert (usage.shots, usage.circuits) == (sampler.shots, sum(size for size, _ in sampler.jobs))
    assert usage.calls == len(sampler.jobs)
    assert result.total_shots == sampler.shots <= 4 * 30 * 10_000


@pytest.mark.parametrize(("method", "m"), [("overlap", 2), ("swap", 1), ("bell", 2)])
def test_readout_correction_is_exact_under_readout_error(method, m, willow, rng):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1), method=method, m=m), willow)
    noise = gq.Noise(calibration={}).only("calibration.readout").scaled(9).model(willow)
    inputs, sampler = make_random_inputs(rng, model), gq.BatchSimulator(noise)
    result = gq.estimate_matrix(model, *inputs, sampler=sampler, mitigation="readout")
    noisy_values = gq.estimate_matrix(model, *inputs, sampler=sampler).value
    np.testing.assert_allclose(result.value, gq.estimate_matrix(model, *inputs).value, atol=1e-11)
    np.testing.assert_allclose(result.raw, noisy_values)


def test_readout_interval_includes_calibration_uncertainty(compiled_model, willow):
    noise = gq.Noise(readout={"zero_as_one": 0.05, "one_as_zero": 0.1}).model(willow)
    coverage, _, _ = measure_intervals(
        compiled_model, noise, call_count=40, shots=10, mitigation="readout"
    )
    assert coverage >= 0.93


def test_readout_interval_includes_state_preparation_error(willow, rng):
    gate_noise = gq.Noise(depolarizing={"one_qubit": 0.002})
    noise = gate_noise + gq.Noise(readout={"zero_as_one": 0.02, "one_as_zero": 0.02})
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1), method="bell"), willow)
    inputs, sampler = (
        generate_nearby_pairs(rng, model),
        gq.BatchSimulator(noise.model(willow), seed=0),
    )
    result = gq.estimate(model, *inputs, sampler=sampler, shots=10**8, mitigation="readout")
    expected = gq.estimate(
        model, *inputs, sampler=gq.BatchSimulator(gate_noise.model(willow))
    ).value
    assert compute_coverage(result, expected) >= 0.92


def test_rescaling_reduces_error_of_two_space_model(willow, willow_noise, rng):
    similarity = gq.Similarity(gq.QAOAEmbedding(4, 2), gq.QAOAEmbedding(4, 1, 2), m=2)
    model, inputs = gq.compile_for(similarity, willow), make_random_inputs(rng, similarity, 50)
    result = gq.estimate(model, *inputs, sampler=gq.BatchSimulator(willow_noise), mitigation="auto")
    raw_error = compute_rms_error(result.raw, model, inputs)
    assert compute_rms_error(result.value, model, inputs) < 0.3 * raw_error


@pytest.mark.parametrize(("mitigation", "shots"), [("auto", 20), ("auto", 10_000), ("zne", 100)])
def test_mitigated_interval_covers_ideal_value_under_shot_noise(
    mitigation, shots, compiled_model, willow_noise
):
    coverage, _, _ = measure_intervals(
        compiled_model, willow_noise, call_count=40, shots=shots, mitigation=mitigation
    )
    assert coverage >= 0.93


@pytest.mark.parametrize(
    ("qubit_count", "layer_count", "method", "mitigation", "max_width_ratio"),
    [
        (2, 1, "swap", "zne", 1.3),
        (4, 2, "overlap", "twirl+zne", 0.6),
        (2, 1, "bell", "twirl+zne", 0.6),
        (3, 2, "overlap", "auto", 0.6),
    ],
)
def test_mitigated_interval_includes_systematic_error_and_stays_narrow(
    qubit_count, layer_count, method, mitigation, max_width_ratio, willow, willow_noise
):
    similarity = gq.Similarity(gq.QAOAEmbedding(qubit_count, layer_count), method=method)
    coverage, half_width, raw_error = measure_intervals(
        gq.compile_for(similarity, willow),
        willow_noise,
        call_count=10,
        shots=10**6,
        mitigation=mitigation,
    )
    assert coverage >= 0.92
    assert half_width < max_width_ratio * raw_error


@pytest.mark.parametrize("mitigation", ["zne", "twirl+zne"])
def test_zne_interval_covers_ideal_value_of_single_pair(mitigation, compiled_model, willow_noise):
    options = {"call_count": 40, "pair_count": 1, "shots": 10**6, "mitigation": mitigation}
    coverage, _, _ = measure_intervals(compiled_model, willow_noise, **options)
    assert coverage >= 0.92


@pytest.mark.parametrize("gate", ["cz", "sqrt_iswap", "sycamore"])
def test_folding_twirling_and_echo_preserve_ideal_value(gate, rng):
    device = gq.Device.load("line", gate=gate)
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(3, 1), m=2), device)
    arrays, simulator = make_random_inputs(rng, model), gq.BatchSimulator()
    inputs = model.similarity.build_inputs(*arrays)
    for variant in get_cached_variants(model, fold=3, twirl=gate == "cz"):
        values = simulator.compute_expectations(
            variant.template, inputs, model.similarity.scorer.observable
        )
        np.testing.assert_allclose(values, gq.estimate(model, *arrays).value, atol=1e-9)
        operations = variant.circuit[:-1].all_operations()
        two_qubit_count = sum(len(operation.qubits) == 2 for operation in operations)
        assert two_qubit_count == 3 * model.two_qubit_gates
    np.testing.assert_allclose(
        simulator.compute_probabilities(get_cached_echo_circuit(model), inputs)[:, 0], 1, atol=1e-9
    )


@pytest.mark.parametrize(
    ("mitigation", "noise_sources"),
    [
        ("auto", {"depolarizing": {"two_qubit": 0.6}}),
        ("zne", {"depolarizing": {"two_qubit": 0.2}}),
        ("readout", {"readout": {"zero_as_one": 0.5, "one_as_zero": 0.5}}),
    ],
)
@pytest.mark.parametrize("shots", [None, 1000])
def test_mitigation_raises_at_noise_floor(
    mitigation, noise_sources, shots, compiled_model, willow, rng
):
    sampler = gq.BatchSimulator(gq.Noise(**noise_sources).model(willow), seed=0)
    inputs = generate_nearby_pairs(rng, TIED_MODEL)
    with pytest.raises(ValueError, match="noise floor"):
        gq.estimate(compiled_model, *inputs, sampler=sampler, shots=shots, mitigation=mitigation)


@pytest.mark.parametrize("mitigation", MITIGATIONS)
def test_mitigation_returns_finite_values_for_random_bits_of_dry_run(
    mitigation, compiled_model, rng
):
    sampler, inputs = gq.DryRun(), generate_nearby_pairs(rng, TIED_MODEL, 2)
    result = gq.estimate(compiled_model, *inputs, sampler=sampler, shots=8, mitigation=mitigation)
    assert np.isfinite([result.value, result.stderr]).all()
    assert sampler.usage.shots == gq.usage_of(compiled_model, 2, 8, mitigation).shots


def test_mitigation_rejects_unsupported_model_or_name(compiled_model, rng):
    inputs = generate_nearby_pairs(rng, TIED_MODEL)
    for model, mitigation, message in [
        (compiled_model, "rescaled", "Did you mean 'rescale'"),
        (TIED_MODEL, "zne", "Compile the model first"),
        (gq.Similarity(TIED_MODEL.left, method="bell", m=2), "mirror", "no mirror circuits"),
    ]:
        with pytest.raises(ValueError, match=message):
            gq.estimate(model, *inputs, shots=10, mitigation=mitigation)


@pytest.mark.parametrize("mitigation", ["auto", "rescale", "readout", "zne"])
@pytest.mark.parametrize("draws_bitstrings", [False, True])
def test_mitigation_corrects_each_copy_of_tiled_model(mitigation, draws_bitstrings, rng):
    device = gq.Device.load("weber")
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1)), device)
    model = gq.tile(model.with_placement(model.placements[len(model.placements) // 2]), 3)
    noise = gq.Noise(calibration={}).only("calibration.readout").model(device)
    inputs, simulator = generate_nearby_pairs(rng, model, 8), gq.BatchSimulator(noise, seed=0)
    sampler = UsageTrackingSampler(CountingSampler(simulator) if draws_bitstrings else simulator)
    shots = 40_000 if draws_bitstrings else 10**9
    result = gq.estimate(model, *inputs, sampler=sampler, shots=shots, mitigation=mitigation)
    ideal_values = gq.estimate(model, *inputs).value
    # The first three pairs are nearly equal, and each runs on its own copy.
    assert np.ptp((result.raw - ideal_values)[:3]) > 0.015
    assert np.abs(result.value - ideal_values)[:3].max() < 0.006
    assert compute_coverage(result, ideal_values) > 0.8
    assert sampler.usage == gq.usage_of(model, 8, shots, mitigation)
    assert sampler.usage.shots == result.total_shots


@pytest.mark.parametrize("options", [{}, {"max_bit_flips": 2}, {"method": "local"}])
def test_readout_correction_needs_no_table_of_outcomes(options, willow, rng):
    embedding = gq.QAOAEmbedding(30, 1, topology="line")
    model = gq.compile_for(gq.Similarity(embedding, **options), willow)
    noise = gq.Noise(readout={"zero_as_one": 0.02, "one_as_zero": 0.04}).model(willow)
    inputs = generate_nearby_pairs(rng, model, 3, max_offset=0.2)
    sampler, ideal_values = gq.BatchSimulator(noise, seed=0), gq.estimate(model, *inputs).value
    exact = gq.estimate(model, *inputs, sampler=sampler, mitigation="readout")
    np.testing.assert_allclose(exact.value, ideal_values, atol=1e-7)
    result = gq.estimate(model, *inputs, sampler=sampler, shots=2000, mitigation="readout")
    assert (np.abs(result.value - ideal_values) < 3.5 * result.stderr).all()
    assert result.stderr.max() < 0.05


def test_zne_covers_coherent_errors_that_folding_does_not_amplify(willow):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 2)), willow)
    noise = gq.Noise.load("over_rotation").model(willow)
    with pytest.warns(UserWarning, match="Coherent errors dominate"):
        coverage, _, _ = measure_intervals(
            model, noise, call_count=10, shots=10**6, mitigation="zne"
        )
    assert coverage >= 0.92


@pytest.mark.parametrize("is_training", [False, True])
def test_auto_replays_recording_of_release_0_3_0(is_training, willow, rng, tmp_path):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1)), willow)
    (weights, xa, xb), counter = generate_nearby_pairs(rng, model, 40), CountingSampler()

    def run_recorded(mitigation):
        sampler = gq.RecordingSampler(counter, tmp_path)
        options = {"sampler": sampler, "shots": 200, "mitigation": mitigation}
        if not is_training:
            return gq.estimate(model, weights, xa, xb, **options).value
        pairs = gq.Pairs.from_labels(xa, np.arange(len(xa)) % 2)
        return gq.train(model, pairs, budget=100_000, optimizer="spsa", seed=0, **options).weights

    # test_stored_identities.py shows that "twirl+rescale" submits what "auto" did. That release
    # stored no descriptions of its sweeps.
    expected, recorded_shots = run_recorded("twirl+rescale"), counter.shots
    shutil.rmtree(tmp_path / "sweeps")
    np.testing.assert_array_equal(run_recorded("auto"), expected)
    assert counter.shots == recorded_shots


def test_auto_replays_own_sweeps_in_recording_that_also_has_rescale(willow, rng, tmp_path):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1)), willow)
    inputs, counter = generate_nearby_pairs(rng, model, 2), CountingSampler()
    for _ in range(2):
        sampler = gq.RecordingSampler(counter, tmp_path)
        for mitigation in ("auto", "twirl+rescale"):
            gq.estimate(model, *inputs, sampler=sampler, shots=200, mitigation=mitigation)
    assert len(counter.jobs) == 4 + 8
