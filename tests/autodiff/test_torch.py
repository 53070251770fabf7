import functools

import numpy as np
import pytest

import gqsim_cirq as gq

torch = pytest.importorskip("torch")
wrappers = pytest.importorskip("gqsim_cirq.autodiff.torch")

MODEL = gq.Similarity(gq.QAOAEmbedding(2, 1), gq.QAOAEmbedding(2, 1, 1), m=1)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("estimate", [(6,), (4, 2), (4, 1)]),
        ("estimate", [(4, 6), (2,), (4,)]),
        ("estimate_matrix", [(6,), (4, 2), (3, 1)]),
    ],
)
def test_wrapper_values_and_gradients_match(name, shapes, rng):
    arrays = [rng.normal(size=shape) for shape in shapes]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    function = functools.partial(getattr(wrappers, name), MODEL)
    np.testing.assert_allclose(function(*tensors).detach(), getattr(gq, name)(MODEL, *arrays).value)
    assert torch.autograd.gradcheck(function, tensors)


def test_estimate_matrix_keeps_float32_and_accepts_constants():
    weights = torch.ones(6, requires_grad=True)
    values = wrappers.estimate_matrix(MODEL, weights, torch.ones(2, 2), [[0], [1], [2]])
    values.sum().backward()
    assert (values.shape, values.dtype) == ((2, 3), torch.float32)
    assert weights.grad.abs().max() > 0
