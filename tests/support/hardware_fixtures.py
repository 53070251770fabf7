"""Fixtures for tests of samplers and backends. tests/conftest.py loads them as a plugin."""

import numpy as np
import pytest
from support.fault_injection import FaultInjectingEmulator

import gqsim_cirq as gq


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def emulator(willow, willow_noise):
    """A running emulator of Willow with calibrated noise."""
    with FaultInjectingEmulator(willow, willow_noise) as emulator:
        yield emulator


@pytest.fixture(scope="session")
def model(willow):
    """A 3-qubit overlap model with 2 features, compiled for Willow."""
    return gq.compile_for(gq.Similarity(gq.QAOAEmbedding(qubits=3, layers=1, features=2)), willow)


@pytest.fixture(scope="session")
def features():
    """Features for `model`, with shape (6, 2)."""
    return np.random.default_rng(3).normal(size=(6, 2))


@pytest.fixture(scope="session")
def estimate_pairs(model, features):
    """A function that estimates 6 pairs of `model` on a sampler. `weights` is a seed."""

    def estimate_pairs(sampler, shots=200, weights=1, rows=features, **options):
        weights = model.initial_weights(weights)
        return gq.estimate(
            model, weights, rows, features + 0.5, sampler=sampler, shots=shots, **options
        )

    return estimate_pairs
