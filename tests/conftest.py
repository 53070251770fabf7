import math

import google.auth
import numpy as np
import pytest

import gqsim_cirq as gq
from gqsim_cirq.simulator.contraction import selection

pytest_plugins = ["support.hardware_fixtures"]


@pytest.fixture(autouse=True)
def forbid_default_credentials(monkeypatch):
    """A search for Google's default credentials would probe a cloud metadata address."""

    def raise_error(*args, **kwargs):
        raise AssertionError("A test requested Google's default credentials.")

    monkeypatch.setattr(google.auth, "default", raise_error)


@pytest.fixture
def disable_contraction(monkeypatch):
    """New plans evolve the whole state whenever it fits in memory."""
    monkeypatch.setattr(selection, "MIN_CONTRACTED_COST", math.inf)


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture(scope="session")
def willow():
    return gq.Device.load("willow_pink")


@pytest.fixture(scope="session")
def willow_noise(willow):
    return gq.Noise.load("calibrated").model(willow)
