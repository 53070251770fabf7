import numpy as np
import pytest
from scipy import optimize

from gqsim_cirq.training.optimizers.trust_region import CompositeFunction, TrustRegionSearch


def compute_beale(x):
    return sum((c - x[0] + x[0] * x[1] ** k) ** 2 for k, c in enumerate((1.5, 2.25, 2.625), 1))


# Each has the minimum 0. The two Rosenbrock variants start from the standard point.
TEST_FUNCTIONS = {
    "sphere": (lambda x: ((x - 0.7) ** 2).sum(), 6),
    "ellipsoid": (lambda x: (np.arange(1, 5) * (x - 0.7) ** 2).sum(), 4),
    "booth": (lambda x: (x[0] + 2 * x[1] - 7) ** 2 + (2 * x[0] + x[1] - 5) ** 2, 2),
    "beale": (compute_beale, 2),
    "rosenbrock": (lambda x: optimize.rosen(np.add(x, [-1.2, 1])), 2),
    "powell's rosenbrock": (lambda x: 10 * ((x[0] - 1) ** 2 - x[1] - 1) ** 2 + (x[0] - 2) ** 2, 2),
}


def create_search(function, dimension, variance=0.0, points=None, **options):
    def evaluate(x):
        if points is not None:
            points.extend(x)
        values = np.array([[function(point)] for point in x])
        return np.array([values, np.full_like(values, variance)])

    composite = CompositeFunction(evaluate, lambda values, _: values[0], np.ones_like)
    return TrustRegionSearch(composite, dimension, 1.0, 1.0, **options)


@pytest.mark.parametrize("name", TEST_FUNCTIONS)
def test_trust_region_search_converges_like_scipy_cobyla(name):
    function, dimension = TEST_FUNCTIONS[name]
    options = {"maxiter": 300, "tol": 1e-6}
    expected = optimize.minimize(function, np.zeros(dimension), method="COBYLA", options=options)
    points = []
    search = create_search(function, dimension, points=points)
    while len(points) < min(300, 1.5 * expected.nfev) and not search.has_converged:
        search.iterate()
    assert search.loss == function(search.point)
    assert search.loss < max(3 * expected.fun, 1e-9)


def test_trust_region_search_doubles_radius_on_linear_function():
    points = []
    search = create_search(lambda x: x @ [3, 0, -4], 3, points=points)
    for _ in range(4):
        search.iterate()
    np.testing.assert_allclose(points[5:], np.outer([1, 3, 7, 15], [-0.6, 0, 0.8]), atol=1e-9)


@pytest.mark.parametrize(("variance", "is_accepted"), [(0.0, False), (0.1, False), (1.0, True)])
def test_trust_region_search_rejects_only_increase_above_noise(variance, is_accepted):
    search = create_search(lambda x: (x[0] - 0.1) ** 2, 1, variance)
    search.iterate()  # The trial point 1 increases the loss by 0.8.
    assert search.point[0] == pytest.approx(float(is_accepted))


def test_trust_region_search_keeps_radius_above_noise_floor():
    exact, noisy = (create_search(lambda x: (x[0] - 0.1) ** 2, 1, v) for v in (0.0, 1e-3))
    for _ in range(30):
        exact.iterate()
        noisy.iterate()
    assert exact.radius < 0.01 < 0.1 < noisy.radius
