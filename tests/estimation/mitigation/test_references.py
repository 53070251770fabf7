import itertools

import cirq
import numpy as np
import pytest
from support.nearby_pairs import generate_nearby_pairs
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq
from gqsim_cirq.estimation.mitigation import mirror, references

LINE = gq.QAOAEmbedding(24, 1, topology="line")


def build_dense_embedding(qubit_count):
    """Couples all pairs of qubits twice, so that no contraction is cheap."""

    def build_operations(qubits, x, weights):
        for weight in weights:
            yield (cirq.ry(feature + weight)(q) for q, feature in zip(qubits, x, strict=True))
            yield itertools.starmap(cirq.CZ, itertools.combinations(qubits, 2))

    return gq.Embedding(build_operations, qubits=qubit_count, features=qubit_count, weights=2)


@pytest.mark.parametrize(
    "similarity",
    [
        gq.Similarity(LINE),
        gq.Similarity(LINE, max_bit_flips=2),
        gq.Similarity(LINE, gq.QAOAEmbedding(24, 1, 12, topology="line")),
    ],
)
def test_build_references_spans_range_of_wide_circuit(similarity, rng):
    inputs = similarity.build_inputs(*make_random_inputs(rng, similarity))
    values = np.sort(references.build_references(similarity, inputs).ideal_values)
    assert values[0] < 0.1
    assert values[-1] > 0.9
    assert np.diff(values).max() < 0.2


@pytest.mark.parametrize(
    "options", [{}, {"m": 2}, {"max_bit_flips": 1}, {"method": "local"}, {"method": "swap"}]
)
@pytest.mark.parametrize("is_tied", [True, False])
def test_build_mirror_references_gives_values_of_full_circuit(options, is_tied, rng):
    embedding = gq.QAOAEmbedding(3, 2)
    similarity = gq.Similarity(embedding, None if is_tied else embedding, **options)
    inputs = similarity.build_inputs(*make_random_inputs(rng, similarity))
    rows, ideal_values = mirror.build_mirror_references(similarity, inputs)
    result = gq.estimate(similarity, *rows[:3], shifts=rows.shifts)
    np.testing.assert_allclose(ideal_values, result.value, atol=1e-9)
    assert np.ptp(ideal_values) > 0.5


def test_auto_uses_mirror_circuits_if_simulation_is_too_costly(rng):
    similarity, sampler = gq.Similarity(build_dense_embedding(36)), gq.DryRun()
    inputs = generate_nearby_pairs(rng, similarity, 2)
    assert not references.can_simulate_references(similarity)
    result = gq.estimate(similarity, *inputs, sampler=sampler, shots=16, mitigation="auto")
    assert np.isfinite(result.stderr).all()
    assert sampler.usage == gq.usage_of(similarity, 2, 16, "mirror")


def test_rank_by_echo_runs_wide_circuit_at_own_depth(willow, willow_noise):
    model = gq.compile_for(gq.Similarity(LINE), willow)
    ranking = gq.rank_by_echo(model, gq.BatchSimulator(willow_noise, seed=0), candidates=2)
    (best, probability), x = ranking[0], np.ones(24)
    sampler = gq.BatchSimulator(willow_noise)
    expected = gq.estimate(best, best.initial_weights(0), x, x, sampler=sampler).value[0]
    assert probability == pytest.approx(expected, abs=0.04)
    assert gq.rank_by_echo(model, gq.BatchSimulator(), candidates=1)[0][1] == 1
