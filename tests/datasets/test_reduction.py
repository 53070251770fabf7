import numpy as np
import pytest

from gqsim_cirq.datasets.reduction import (
    find_canonical_axes,
    find_discriminant_axes,
    find_principal_axes,
)

CODES = np.arange(400) % 2


@pytest.fixture
def views(rng):
    """Two tables in which one column has the class signal, and the others larger noise."""
    xa, xb = 5 * rng.normal(size=(2, 400, 8))
    noise = rng.normal(size=400)
    xa[:, 3], xb[:, 5] = 8 * (CODES - 0.5) + noise, 8 * (CODES - 0.5) - noise
    return xa, xb


def test_find_principal_axes_omits_axes_of_zero_variance(rng):
    assert find_principal_axes(rng.normal(size=(30, 2)) @ rng.normal(size=(2, 5)), 4).shape == (
        5,
        2,
    )


def test_find_discriminant_axes_finds_class_signal_below_noise(views):
    x = views[0]
    assert abs(np.corrcoef(x @ find_principal_axes(x, 1)[:, 0], CODES)[0, 1]) < 0.5
    assert abs(np.corrcoef(x @ find_discriminant_axes(x, 2, CODES)[:, 0], CODES)[0, 1]) > 0.95


def test_find_canonical_axes_finds_shared_signal(views):
    left, right = find_canonical_axes(*views, 2)
    assert np.corrcoef(views[0] @ left[:, 0], views[1] @ right[:, 0])[0, 1] > 0.85
