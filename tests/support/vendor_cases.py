"""The models that every vendor's sampler must estimate correctly."""

import numpy as np

import gqsim_cirq as gq

# Keyword arguments of `Similarity`, for 3 qubits.
METHOD_OPTIONS = [
    {},
    {"m": 2},
    {"max_bit_flips": 1},
    {"method": "local", "m": 2},
    {"method": "swap"},
    {"method": "swap", "m": 1},
    {"method": "bell"},
    {"method": "bell", "m": 2},
    {"method": "tomography", "m": 1},
    {"method": "projected", "m": 2},
]


def check_estimates(sampler, device, options, shots=4000, **compile_options):
    """Asserts that two pairs' estimates equal the logical circuit's values within shot noise."""
    similarity = gq.Similarity(gq.QAOAEmbedding(qubits=3, layers=1), **options)
    xa = np.array([[0.3, 1.1, 2.0], [1.5, 0.2, 0.7]])
    arguments = similarity.initial_weights(3), xa, np.array([[0.8, 1.0, 2.3], [1.7, 1.1, -0.6]])
    model = gq.compile_for(similarity, device, **compile_options)
    result = gq.estimate(model, *arguments, sampler=sampler, shots=shots)
    errors = result.value - gq.estimate(similarity, *arguments).value
    assert (np.abs(errors) < 4 * result.stderr).all(), (errors, result.stderr)
