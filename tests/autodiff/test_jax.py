import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import gqsim_cirq as gq
from gqsim_cirq.autodiff.jax import estimate, estimate_matrix

LEFT, RIGHT = gq.HybridEmbedding(gq.AmplitudeEmbedding(2), 3), gq.QAOAEmbedding(2, 1, 1)
MODEL = gq.Similarity(LEFT, RIGHT, m=1)


@pytest.fixture(autouse=True)
def enable_float64():
    # Callbacks run in other threads, which do not see the context manager `jax.enable_x64`.
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def test_estimate_matches_closed_form_under_jit_and_vmap(rng):
    model, (xa, xb) = gq.Similarity(gq.QAOAEmbedding(1, 0)), rng.normal(size=(2, 4, 1))
    compute_gradient = jax.grad(lambda a, b: estimate(model, [], a, b)[0])
    gradients = jax.jit(jax.vmap(compute_gradient))(xa, xb)
    np.testing.assert_allclose(gradients, -np.sin(xa - xb) / 2, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (estimate, [(19,), (4, 3), (4, 1)]),
        (estimate, [(4, 19), (3,), (4,)]),
        (estimate_matrix, [(19,), (4, 3), (2,)]),
    ],
)
def test_wrapper_gradients_match_differences(function, shapes, rng):
    arrays = [jnp.asarray(rng.normal(size=shape)) for shape in shapes]
    check_grads(lambda *arrays: function(MODEL, *arrays), arrays, 1, ["rev"], eps=1e-6)


@pytest.mark.parametrize("method", ["overlap", "local", "projected"])
def test_estimate_matrix_differentiates_gram_matrix_under_noise(method, rng):
    device = gq.Device.load("willow_pink")
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(2, 1), method=method), device)
    sampler = gq.make_sampler(noise=gq.Noise.load("calibrated"), device=device)
    arrays = model.initial_weights(0), rng.normal(size=(3, 2))

    def compute_matrix(weights, x):
        return estimate_matrix(model, weights, x, x, sampler=sampler)

    expected = gq.estimate_matrix(model, *arrays, arrays[1], sampler=sampler).value
    np.testing.assert_allclose(compute_matrix(*arrays), expected)
    check_grads(compute_matrix, arrays, 1, ["rev"], eps=1e-6)


def test_estimate_matrix_keeps_float32():
    weights, xa, xb = (jnp.ones(shape, jnp.float32) for shape in (19, (2, 3), (5, 1)))
    values, compute_vjp = jax.vjp(lambda w: estimate_matrix(MODEL, w, xa, xb), weights)
    assert (values.shape, values.dtype) == ((2, 5), jnp.float32)
    assert compute_vjp(values)[0].dtype == jnp.float32


def test_estimate_rejects_wrong_shape_while_tracing():
    with pytest.raises(ValueError, match=r"xa has shape \(2, 4\)"):
        jax.jit(lambda x: estimate(MODEL, jnp.ones(19), x, [0.0]))(jnp.ones((2, 4)))
