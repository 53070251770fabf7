import pytest

import gqsim_cirq as gq
from gqsim_cirq.paper import fig05_toy_circuit, fig06_retrieval, fig08_transition
from gqsim_cirq.paper.claims import FAILS, HOLDS
from gqsim_cirq.paper.figure import FigureSettings

EXACT_SETTINGS = FigureSettings(gq.Backend().open())


def test_fig05_matches_closed_forms_only_without_noise():
    claims = fig05_toy_circuit.compute_figure(EXACT_SETTINGS).claims
    assert [claim.verdict for claim in claims] == [HOLDS] * 3
    noisy_settings = FigureSettings(gq.Backend(noise="calibrated", noise_scale=30).open())
    claims = fig05_toy_circuit.compute_figure(noisy_settings).claims
    assert [claim.verdict for claim in claims[:2]] == [FAILS] * 2


def test_fig06_minimum_loss_is_not_lower_with_one_measured_qubit():
    result = fig06_retrieval.compute_figure(EXACT_SETTINGS)
    assert [result.losses[m].min() for m in (1, 2)] == pytest.approx([0.3532, 0.3463], abs=1e-4)
    assert result.claims[1].verdict == FAILS


def test_fig08_distance_has_deep_minimum_near_midpoint():
    result = fig08_transition.compute_figure(EXACT_SETTINGS)
    distances = result.distances.mean(axis=1)
    assert 0.4 <= result.deltas[distances.argmin()] <= 0.6
    assert distances.min() < 0.25
    assert min(distances[0], distances[-1]) > 0.5
