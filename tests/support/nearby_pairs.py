"""Pairs whose similarities span a range, and the error of their estimates."""

import numpy as np

import gqsim_cirq as gq


def generate_nearby_pairs(rng, model, pair_count=30, max_offset=0.6):
    """Returns (weights, xa, xb), where the distance of xb from xa grows with the row index."""
    xa = rng.uniform(0, 3, (pair_count, model.similarity.features[0]))
    xb = xa + rng.normal(size=xa.shape) * np.linspace(0.02, max_offset, pair_count)[:, np.newaxis]
    return model.initial_weights(rng), xa, xb


def compute_rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def compute_rms_error(values, model, inputs):
    return compute_rms(values - gq.estimate(model, *inputs).value)


def compute_coverage(result, ideal_values):
    low, high = result.interval(0.95)
    return np.mean((low <= ideal_values) & (ideal_values <= high))
