"""Similarities for PyTorch's autograd. Requires the extra `torch`."""

import functools
from typing import Any

import cirq
import numpy as np

from gqsim_cirq._utils.extras import import_extra
from gqsim_cirq.autodiff.operation import SimilarityOperation
from gqsim_cirq.similarity import Model

torch = import_extra("torch", "torch")


def estimate(
    model: Model, weights: Any, xa: Any, xb: Any, *, sampler: cirq.Sampler | None = None
) -> Any:
    """Computes the exact similarity of each row of `xa` with the same row of `xb`.

    Args:
        model: As in `gq.gradient`.
        weights: A tensor or an array, shaped as in `gq.estimate`.
        xa: Likewise.
        xb: Likewise.
        sampler: A `BatchSimulator`, with or without noise. Defaults to a noiseless one.

    Returns:
        A tensor with shape (pairs,), on the device of `xa`. It is differentiable once.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An array is invalid, or `sampler` gives only samples.
    """
    operation = SimilarityOperation(model, sampler, False)
    return _SimilarityFunction.apply(operation, *map(torch.as_tensor, (weights, xa, xb)))


def estimate_matrix(
    model: Model, weights: Any, xa: Any, xb: Any, *, sampler: cirq.Sampler | None = None
) -> Any:
    """Computes the exact similarity of every row of `xa` with every row of `xb`.

    The arguments and errors are those of `estimate`. The result has shape (rows, columns).
    """
    operation = SimilarityOperation(model, sampler, True)
    return _SimilarityFunction.apply(operation, *map(torch.as_tensor, (weights, xa, xb)))


class _SimilarityFunction(torch.autograd.Function):  # type: ignore[name-defined]
    @staticmethod
    def forward(context: Any, operation: SimilarityOperation, *tensors: Any) -> Any:
        context.operation = operation
        context.save_for_backward(*tensors)
        values = operation.compute_values(*map(_convert_to_numpy, tensors))
        dtypes = [tensor.dtype for tensor in tensors]
        dtype = functools.reduce(torch.promote_types, dtypes, torch.float32)
        return torch.as_tensor(values, dtype=dtype, device=tensors[1].device)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, cotangent: Any) -> Any:
        tensors = context.saved_tensors
        gradients = context.operation.backpropagate(*map(_convert_to_numpy, (cotangent, *tensors)))
        return None, *(
            tensor.new_tensor(gradient) if is_needed else None
            for tensor, gradient, is_needed in zip(
                tensors, gradients, context.needs_input_grad[1:], strict=True
            )
        )


def _convert_to_numpy(tensor: Any) -> np.ndarray:
    # NumPy has no bfloat16. Promotion keeps a complex tensor complex, so that it is rejected.
    return tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float64)).numpy()
