import numpy as np
import pytest

from gqsim_cirq.simulator.indexing import unpack_outcomes
from gqsim_cirq.simulator.observables import BitAverage, ProductSum, WeightThreshold


@pytest.mark.parametrize(
    "make_observable",
    [
        lambda rng: BitAverage(rng.normal(size=(4, 2))),
        lambda rng: WeightThreshold(4, 2),
        lambda rng: ProductSum([(3, 0), (1, 2)], rng.normal(size=(2, 3, 2, 2)), [1, -2, 0.5]),
    ],
)
def test_observable_table_and_transform_bits_match_scores_of_bitstrings(make_observable, rng):
    observable, bits = make_observable(rng), unpack_outcomes(np.arange(16), 4)
    np.testing.assert_allclose(observable.table, observable.score_bits(bits), atol=1e-12)
    a, b, c, d = matrices = rng.dirichlet([3, 1], size=(4, 2))
    expected = np.kron(np.kron(a, b), np.kron(c, d)) @ observable.table
    np.testing.assert_allclose(observable.transform_bits(matrices).table, expected, atol=1e-12)
