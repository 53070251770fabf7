import functools
import operator

import numpy as np
import pytest
from support.nearby_pairs import generate_nearby_pairs

import gqsim_cirq as gq

SOURCES = ["drift", "crosstalk", "correlated_readout", "leakage", "low_frequency_dephasing"]


def test_error_budget_has_row_for_each_source_beyond_calibration(willow, rng):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 1)), willow)
    noise = functools.reduce(operator.add, map(gq.Noise.load, SOURCES))
    budget = gq.error_budget(model, noise, *generate_nearby_pairs(rng, model, 4))
    assert (budget.rms[SOURCES] > 1e-6).all()
    assert budget.rms["interaction"] < 0.1 * budget.rms["total"]


@pytest.mark.parametrize(("qubit_count", "copy_count"), [(40, 1), (2, 3)])
def test_error_budget_of_wide_or_tiled_model_matches_closed_form(qubit_count, copy_count, willow):
    embedding = gq.QAOAEmbedding(qubit_count, 1, topology="line")
    model = gq.compile_for(gq.Similarity(embedding), willow)
    model = gq.tile(model, copy_count) if copy_count > 1 else model
    noise, x = (
        gq.Noise(readout={"zero_as_one": 0.01, "one_as_zero": 0.0}),
        np.ones((3, qubit_count)),
    )
    budget = gq.error_budget(model, noise, model.initial_weights(0), x, x)
    assert budget.bias["readout"] == pytest.approx(0.99**qubit_count - 1)
