"""The density of states of a similarity (Eq 14), and the subspace dimension ratio ζ."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import qmc

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.estimation.estimate import estimate
from gqsim_cirq.similarity import Model

MAX_SAMPLES = 10**7


class Density(NamedTuple):
    """A normalized histogram, in the argument order of `matplotlib.pyplot.stairs`.

    Attributes:
        density: The probability density, with shape (bins,).
        edges: The bin edges, with shape (bins + 1,).
    """

    density: np.ndarray
    edges: np.ndarray


def density_of_states(
    model: Model,
    weights: ArrayLike,
    *,
    samples: int = 20_000,
    bins: int = 50,
    span: tuple[float, float] = (0.0, 2 * np.pi),
    seed: int | None = 0,
    **options: Any,
) -> Density:
    """Estimates the distribution of the similarity for uniformly distributed features (Eq 14).

    Args:
        model: A similarity, compiled or not.
        weights: Shape (model.num_weights,).
        samples: The number of pairs, from a scrambled Halton sequence. At most 1e7.
        bins: The number of bins.
        span: The range of every feature, in radians.
        seed: Seeds the scrambling.
        **options: `sampler`, `shots` and `mitigation`, as for `estimate`.

    Returns:
        A histogram over [0, 1], extended to include any estimate outside that range.

    Raises:
        ValueError: `samples` or `bins` is out of range.
    """
    left_width, right_width = model.similarity.features
    sample_count = check_integer("samples", samples, 1, MAX_SAMPLES)
    bin_count = check_integer("bins", bins)
    unit_points = qmc.Halton(left_width + right_width, rng=seed).random(sample_count)
    x = span[0] + (span[1] - span[0]) * unit_points
    values = estimate(model, weights, x[:, :left_width], x[:, left_width:], **options).value
    bounds = min(0.0, values.min()), max(1.0, values.max())
    return Density(*np.histogram(values, bin_count, bounds, density=True))


def zeta(m: int) -> float:
    """Computes ζ, the ratio of the subspace dimensions for similar and for dissimilar pairs.

    The paper suggests the `m` whose ζ is nearest to the ratio of similar to dissimilar pairs.

    Args:
        m: The number of measured qubits.

    Returns:
        1 / (2**m - 1).
    """
    return 1 / (2 ** check_integer("m", m) - 1)
