import collections
from pathlib import Path

import cirq
import numpy as np
import pandas as pd
import pytest
from support.counting_sampler import CountingSampler
from support.nearby_pairs import compute_coverage, compute_rms, generate_nearby_pairs

import gqsim_cirq as gq
from gqsim_cirq.estimation.counts import Counts
from gqsim_cirq.estimation.mitigation.external import MitigationExperiment, rescale_estimate
from gqsim_cirq.estimation.mitigation.plan import MitigationFitWarning

EMBEDDING = gq.QAOAEmbedding(2, 1)
IONQ_PATH = Path(__file__).parents[4] / "shared/data/hardware_results/ionq_3_qubits.csv"


def build_estimate(successes, shots):
    counts = [{"0": int(count), "1": shots - int(count)} for count in successes]
    return Counts(counts).estimate()


def draw_estimate(rng, probabilities, shots=10**6):
    return build_estimate(rng.binomial(shots, probabilities), shots)


@pytest.mark.parametrize(
    ("method", "mitigation"),
    [("overlap", "auto"), ("bell", "zne"), ("local", "readout"), ("tomography", "auto")],
)
def test_mitigation_experiment_equals_estimate(method, mitigation, willow, willow_noise, rng):
    model = gq.compile_for(gq.Similarity(EMBEDDING, method=method, m=1), willow)
    inputs, options = generate_nearby_pairs(rng, model, 3), {"shots": 400, "mitigation": mitigation}
    experiment = MitigationExperiment(model, *inputs, matrix=True, **options)
    simulator, sampler = (gq.BatchSimulator(willow_noise, seed=0) for _ in range(2))
    result = experiment.reduce_results([simulator.run_sweep(*s) for s in experiment.sweeps])
    expected = gq.estimate_matrix(model, *inputs, sampler=CountingSampler(sampler), **options)
    np.testing.assert_allclose([result.value, result.stderr], [expected.value, expected.stderr])
    assert experiment.usage.shots == expected.total_shots


def test_mitigation_experiment_reduces_little_endian_dictionaries_of_bound_circuits(rng):
    model = gq.Similarity(EMBEDDING)
    inputs, simulator = generate_nearby_pairs(rng, model, 2), cirq.Simulator(seed=0)
    experiment = MitigationExperiment(model, *inputs, shots=2000, mitigation="readout")

    def count_bitstrings(circuit, shots):
        bits = simulator.run(circuit, repetitions=shots).measurements["m"]
        # Only the first qubit has a readout error.
        bits[rng.random(shots) < 0.2, 0] = 1
        return collections.Counter("".join(map(str, row[::-1])) for row in bits)

    results = [[count_bitstrings(c, s.shots) for c in s.bind_circuits()] for s in experiment.sweeps]
    result = experiment.reduce_results(results, bit_order="little")
    np.testing.assert_allclose(result.value, gq.estimate(model, *inputs).value, atol=0.05)
    assert result.raw[0] < 0.85
    with pytest.raises(ValueError, match="one for each"):
        experiment.reduce_results(results[:1])
    with pytest.raises(ValueError, match="must have 2 circuits with 2 bits"):
        experiment.reduce_results([results[0], results[1][:1]])


@pytest.mark.parametrize(
    "apply_noise", [lambda ideal: 0.1 + 0.5 * ideal, lambda ideal: 0.4 * ideal + 0.4 * ideal**2]
)
def test_rescale_estimate_inverts_line_and_curve(apply_noise, rng):
    reference_values, values = np.linspace(0, 1, 32), rng.uniform(0, 1, 200)
    measured, references = (draw_estimate(rng, apply_noise(v)) for v in (values, reference_values))
    result = rescale_estimate(measured, references, reference_values)
    assert compute_rms(result.value - values) < 0.003
    assert compute_coverage(result, values) >= 0.92
    assert result.fit_warning is None


def test_rescale_estimate_reports_model_that_does_not_fit(rng):
    ideal = np.linspace(0.2, 0.6, 32)
    scattered = draw_estimate(rng, ideal + rng.normal(0, 0.05, 32))
    with pytest.warns(MitigationFitWarning, match="not a function"):
        assert rescale_estimate(scattered, scattered, ideal).fit_warning
    with pytest.warns(MitigationFitWarning, match="do not span"):
        rescale_estimate(draw_estimate(rng, [0.5]), draw_estimate(rng, ideal / 2), ideal)


def test_rescale_estimate_rejects_invalid_references(rng):
    ideal = np.linspace(0, 1, 10)
    counts = draw_estimate(rng, ideal)
    for references, ideal_values, message in [
        (counts, ideal[1:], "must be equal"),
        (draw_estimate(rng, ideal[:5]), ideal[:5], "at least 8"),
        (counts, np.ones(10), "must span"),
        (draw_estimate(rng, np.full(10, 0.5)), ideal, "noise floor"),
    ]:
        with pytest.raises(ValueError, match=message):
            rescale_estimate(counts, references, ideal_values)
    with pytest.raises(TypeError, match="measured must be an Estimate"):
        rescale_estimate(ideal, counts, ideal)


@pytest.mark.skipif(not IONQ_PATH.exists(), reason="The IonQ counts are absent.")
def test_rescale_estimate_covers_and_reports_ionq_counts(rng):
    table = pd.read_csv(IONQ_PATH).sample(frac=1, random_state=rng)
    references, held_out = table[:64], table[64:]
    estimates = (build_estimate(part.all_zero_count, 175) for part in (held_out, references))
    with pytest.warns(MitigationFitWarning):
        result = rescale_estimate(*estimates, references.ideal)
    assert compute_coverage(result, held_out.ideal) >= 0.9
