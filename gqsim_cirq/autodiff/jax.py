"""Similarities for `jax.grad`, `jax.jit` and `jax.vmap`. Requires the extra `jax`."""

import functools
from typing import Any

import cirq
import numpy as np

from gqsim_cirq._utils.extras import import_extra
from gqsim_cirq.autodiff.operation import SimilarityOperation
from gqsim_cirq.estimation import sampling
from gqsim_cirq.similarity import Model

jax = import_extra("jax", "jax")


def estimate(
    model: Model, weights: Any, xa: Any, xb: Any, *, sampler: cirq.Sampler | None = None
) -> Any:
    """Computes the exact similarity of each row of `xa` with the same row of `xb`.

    Args:
        model: As in `gq.gradient`.
        weights: A JAX array, shaped as in `gq.estimate`.
        xa: Likewise.
        xb: Likewise.
        sampler: A `BatchSimulator`, with or without noise. Defaults to a noiseless one.

    Returns:
        An array with shape (pairs,), differentiable once in reverse mode.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An array has the wrong shape, or `sampler` gives only samples.
    """
    return _apply_operation(SimilarityOperation(model, sampler, False), weights, xa, xb)


def estimate_matrix(
    model: Model, weights: Any, xa: Any, xb: Any, *, sampler: cirq.Sampler | None = None
) -> Any:
    """Computes the exact similarity of every row of `xa` with every row of `xb`.

    The arguments and errors are those of `estimate`. The result has shape (rows, columns).
    """
    return _apply_operation(SimilarityOperation(model, sampler, True), weights, xa, xb)


def _apply_operation(operation: SimilarityOperation, *arguments: Any) -> Any:
    arrays = [jax.numpy.asarray(argument) for argument in arguments]
    dtype = jax.numpy.result_type(*arrays, float)
    # Validate while tracing, because JAX wraps an error in a callback in its own exception.
    sampling.get_exact_simulator(sampling.adapt_sampler(operation.model, operation.sampler))
    placeholders = [np.ones(array.shape, dtype) for array in arrays]
    inputs = operation.model.similarity.build_inputs(*placeholders, paired=not operation.is_matrix)
    shape = sampling.get_result_shape(inputs, operation.is_matrix)
    return _compute_values(operation, shape, *(array.astype(dtype) for array in arrays))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _compute_values(operation: SimilarityOperation, shape: tuple[int, ...], *arrays: Any) -> Any:
    result_type = jax.ShapeDtypeStruct(shape, arrays[0].dtype)
    return _call_numpy(operation.compute_values, result_type, *arrays)


def _run_forward(operation: SimilarityOperation, shape: tuple[int, ...], *arrays: Any) -> Any:
    return _compute_values(operation, shape, *arrays), arrays


def _run_backward(operation: SimilarityOperation, _: object, arrays: Any, cotangent: Any) -> Any:
    result_types = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    return tuple(_call_numpy(operation.backpropagate, result_types, cotangent, *arrays))


def _call_numpy(function: Any, result_types: Any, *arrays: Any) -> Any:
    def run_callback(*values: Any) -> Any:
        results = function(*(np.array(value, dtype=float) for value in values))
        return jax.tree.map(lambda result: result.astype(values[0].dtype), results)

    return jax.pure_callback(run_callback, result_types, *arrays, vmap_method="sequential")


_compute_values.defvjp(_run_forward, _run_backward)
