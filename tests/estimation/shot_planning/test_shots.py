import numpy as np
import pytest
from scipy import stats

import gqsim_cirq as gq

# Its similarity is cos((xa - xb) / 2) ** 2.
MODEL = gq.Similarity(gq.QAOAEmbedding(qubits=1, layers=0))


def diagnose_values(true_values, shots):
    xa, sampler = 2 * np.arccos(np.sqrt(true_values)), gq.BatchSimulator(seed=2)
    return gq.planning.diagnose(gq.estimate(MODEL, [], xa, [0], sampler=sampler, shots=shots))


def test_shots_needed_matches_closed_forms():
    assert gq.planning.shots_needed(0.01) == pytest.approx(1.96**2 * 0.25 / 0.01**2, rel=0.02)
    assert gq.planning.shots_needed(0.01, value=0.6, method="bell") == pytest.approx(
        1.96**2 * (1 - 0.6**2) / 0.01**2, rel=0.02
    )
    assert gq.planning.shots_needed(0.01, value=0) == np.ceil(np.log(0.025) / np.log(0.98))
    shots = gq.planning.shots_needed(0.05, level=0.99)
    assert np.ptp(stats.binomtest((shots + 1) // 2, shots).proportion_ci(0.99)) <= 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"precision": 0}, "half-width"), ({"precision": 0.1, "value": -0.5}, "from 0 to 1")],
)
def test_shots_needed_rejects_argument_out_of_range(arguments, message):
    with pytest.raises(ValueError, match=message):
        gq.planning.shots_needed(**arguments)


def test_diagnose_separates_signal_from_shot_noise(rng):
    true_values = rng.normal(0.5, 0.03, 4000)
    unresolved = diagnose_values(true_values, 100)
    assert unresolved.drowned
    assert "is below shot noise" in str(unresolved)
    assert (unresolved.spread, unresolved.shot_noise) == pytest.approx((0.03, 0.05), rel=0.1)
    resolved = diagnose_values(true_values, unresolved.shots_needed)
    assert not resolved.drowned
    assert resolved.spread / resolved.shot_noise == pytest.approx(3, rel=0.15)
    concentrated = diagnose_values(rng.exponential(0.002, 4000), 2000)
    assert concentrated.spread == pytest.approx(0.002, rel=0.1)


@pytest.mark.parametrize("value", [0.0, 0.3])
def test_diagnose_detects_no_signal_in_equal_values(value):
    assert not diagnose_values(np.full(200, value), 100).detected


def test_diagnose_rejects_array_and_names_expected_argument():
    with pytest.raises(TypeError, match="gq.Estimate, not ndarray.*gq.estimate_matrix"):
        gq.planning.diagnose(np.eye(3))


def test_diagnose_rejects_exact_values():
    with pytest.raises(ValueError, match="2 or more shots"):
        diagnose_values([0.1, 0.2], None)


def test_shots_needed_rejects_method_without_circuit_per_pair():
    with pytest.raises(ValueError, match="plan_matrix"):
        gq.planning.shots_needed(0.01, method="tomography")


@pytest.mark.parametrize("options", [{}, {"diagonal": "one"}, {"landmarks": 8}])
def test_diagnose_ignores_diagonal_of_gram_matrix(options):
    # All distinct rows have the similarity 1/4.
    model = gq.Similarity(gq.QAOAEmbedding(qubits=12, layers=0))
    matrix = gq.estimate_gram_matrix(
        model, [], np.pi / 2 * np.eye(12), sampler=gq.BatchSimulator(seed=0), shots=100, **options
    )
    diagnosis = gq.planning.diagnose(matrix)
    assert not diagnosis.detected
    assert diagnosis.shot_noise == pytest.approx(np.sqrt(0.25 * 0.75 / 100), rel=0.05)


@pytest.mark.parametrize("method", ["tomography", "projected"])
def test_diagnose_allows_for_correlated_entries(method, rng):
    model, sampler = gq.Similarity(MODEL.left, method=method), gq.BatchSimulator(seed=0)

    def diagnose_matrix(xa, xb, shots):
        matrix = gq.estimate_matrix(model, [], xa, xb, sampler=sampler, shots=shots)
        return gq.planning.diagnose(matrix)

    assert sum(diagnose_matrix(np.zeros(20), np.ones(20), 100).detected for _ in range(50)) <= 2
    xa, xb = rng.normal(0, 0.1, 40), rng.normal(1.5, 0.1, 40)
    diagnosis = diagnose_matrix(xa, xb, 400)
    assert "shots per circuit" in str(diagnosis)
    resolved = diagnose_matrix(xa, xb, diagnosis.shots_needed)
    assert resolved.spread / resolved.shot_noise == pytest.approx(3, rel=0.25)
