"""The loss functions of a batch's similarities, built in or given by the user."""

import abc
import inspect
import math
import reprlib
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.training.pairs import Batch, Pairs

LossName = Literal["squared", "hilbert-schmidt", "alignment"]
type LossArgument = LossName | Callable[..., Any]

MAX_FUNCTION_PAIRS = 10**7
# Central differences of a scalar function take time quadratic in the number of pairs.
MAX_FINITE_DIFFERENCE_PAIRS = 10_000
_FINITE_DIFFERENCE_STEP = 1e-6
_PROBE_TARGETS = np.repeat([1.0, 0.0], 4)
_PROBE_VALUES = np.array([0.9, 0.7, 0.45, 0.2, 0.8, 0.55, 0.3, 0.1])


class Loss(abc.ABC):
    """A function of the similarities of a batch.

    Attributes:
        identity: The string that checkpoints and recordings store.
        min_batch_size: The fewest pairs that an optimizer chooses by default. A loss that is not a
            mean over pairs is biased on a batch, by about 1 / batch size.
        uses_variances: Whether `compute_value` corrects the bias from shot noise.
        term_bounds: The minimum and maximum loss of one pair, or an empty range if unknown.
    """

    identity: str
    min_batch_size = 8
    uses_variances = False
    term_bounds = math.inf, -math.inf

    def reweight_pairs(self, pairs: Pairs) -> Pairs:
        return pairs

    @abc.abstractmethod
    def compute_value(self, values: np.ndarray, variances: ArrayLike, batch: Batch) -> np.ndarray:
        """Reduces the last axis of `values`, whose shot-noise variances are `variances`."""

    @abc.abstractmethod
    def compute_derivatives(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        """Returns the gradient with respect to the 1-D `values`, divided by `batch.weight`."""

    def compute_second_derivative(self, values: np.ndarray, batch: Batch) -> float:
        """Returns the derivative of `compute_derivatives` in the same value, or 0 if unknown."""
        return 0.0

    @abc.abstractmethod
    def compute_total(self, chunks: Iterable[tuple[np.ndarray, Batch]]) -> float:
        """Returns the loss of the union of `chunks`, each exact values and their batch."""


class SeparableLoss(Loss):
    """A weighted mean of one term per pair."""

    min_batch_size = 2

    @abc.abstractmethod
    def compute_terms(self, values: np.ndarray, variances: ArrayLike, y: np.ndarray) -> np.ndarray:
        """Returns each pair's loss."""

    def compute_value(self, values: np.ndarray, variances: ArrayLike, batch: Batch) -> np.ndarray:
        return self.compute_terms(values, variances, batch.y) @ batch.weight

    def compute_total(self, chunks: Iterable[tuple[np.ndarray, Batch]]) -> float:
        return float(sum(self.compute_value(values, 0.0, batch) for values, batch in chunks))


class SquaredLoss(SeparableLoss):
    """The paper's loss: the weighted mean of (S - y)², minus the bias from shot noise."""

    identity = "squared"
    uses_variances = True
    term_bounds = 0.0, 1.0

    def compute_terms(self, values: np.ndarray, variances: ArrayLike, y: np.ndarray) -> np.ndarray:
        return (values - y) ** 2 - variances

    def compute_derivatives(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        return 2 * (values - batch.y)

    def compute_second_derivative(self, values: np.ndarray, batch: Batch) -> float:
        return 2.0


class HilbertSchmidtLoss(SeparableLoss):
    """The tutorial's loss: 1 - (mean S within classes) + (mean S between classes)."""

    identity = "hilbert-schmidt"
    term_bounds = -1.0, 3.0

    def reweight_pairs(self, pairs: Pairs) -> Pairs:
        if not (pairs.is_binary and pairs.is_balanced):
            raise ValueError(
                "loss='hilbert-schmidt' requires balanced pairs with targets of both 0 and 1. For "
                "other pairs, use loss='squared'."
            )
        return pairs.with_equal_classes()

    def compute_terms(self, values: np.ndarray, variances: ArrayLike, y: np.ndarray) -> np.ndarray:
        return 1 + values * (2 - 4 * y)

    def compute_derivatives(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        return 2 - 4 * batch.y


class AlignmentLoss(Loss):
    """1 minus the kernel-target alignment: the weighted cosine between S and t = y - offset.

    The offset is 1/2 for binary targets, so that t is proportional to the usual ±1, and otherwise
    the weighted mean of y.
    """

    identity = "alignment"
    uses_variances = True
    term_bounds = 0.0, 2.0

    def compute_value(self, values: np.ndarray, variances: ArrayLike, batch: Batch) -> np.ndarray:
        return self._convert_sums_to_loss(self._compute_sums(values, variances, batch))

    def compute_derivatives(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        offset, product, square, norm = self._centre_sums(self._compute_sums(values, 0.0, batch))
        return (product / square * values - (batch.y - offset)) / norm

    def compute_second_derivative(self, values: np.ndarray, batch: Batch) -> float:
        _, product, square, norm = self._centre_sums(self._compute_sums(values, 0.0, batch))
        return float(product / square / norm)

    def compute_total(self, chunks: Iterable[tuple[np.ndarray, Batch]]) -> float:
        sums = [self._compute_sums(values, 0.0, batch) for values, batch in chunks]
        return float(self._convert_sums_to_loss(np.sum(sums, axis=0)))

    @staticmethod
    def _compute_sums(values: np.ndarray, variances: ArrayLike, batch: Batch) -> list[Any]:
        """Returns the weighted sums of 1, y, y², S, S y and S², the last without shot bias."""
        y, weight = batch.y, batch.weight
        terms = y, y * y, values, values * y, values * values - variances
        return [weight.sum(), *(term @ weight for term in terms)]

    @staticmethod
    def _centre_sums(sums: Iterable[Any]) -> tuple[Any, Any, Any, Any]:
        """Returns the offset, <S, t>, <S, S> and |S| |t|."""
        total_weight, y, y_squared, s, sy, s_squared = sums
        offset = 0.5 if y == y_squared else y / total_weight
        target_square = max(y_squared - 2 * offset * y + offset**2 * total_weight, 1e-12)
        product = sy - offset * s
        # Shot noise can make the unbiased <S, S> violate the Cauchy-Schwarz inequality.
        square = np.maximum(s_squared, product**2 / target_square) + 1e-100
        return offset, product, square, np.sqrt(square * target_square)

    def _convert_sums_to_loss(self, sums: Iterable[Any]) -> np.ndarray:
        _, product, _, norm = self._centre_sums(sums)
        return np.asarray(1 - product / norm)


class _UserFunction:
    """Calls a user's loss, and validates its result.

    Attributes:
        is_elementwise: Whether it returns one term per pair.
        has_gradient: Whether it also returns the gradient.
        is_weighted: Whether it has a parameter `sample_weight`.
        identity: Identifies it by its value on a fixed batch.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        parameters = (
            () if isinstance(function, np.ufunc) else inspect.signature(function).parameters
        )
        self.is_weighted = "sample_weight" in parameters
        result, *gradient = self(_PROBE_VALUES, _PROBE_TARGETS, np.full(8, 1 / 8))
        self.is_elementwise, self.has_gradient = result.ndim > 0, bool(gradient)
        self.identity = f"function with the probe value {result.mean():.7g}"

    def __call__(self, values: np.ndarray, y: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
        """Returns the loss, and its gradient if `has_gradient`."""
        options = {"sample_weight": weight.copy()} if self.is_weighted else {}
        result = self._function(values.copy(), y.copy(), **options)
        arrays = [np.asarray(x) for x in (result if isinstance(result, tuple) else [result])]
        shapes = [array.shape for array in arrays]
        valid_shapes = [()], [values.shape], [(), values.shape], [values.shape] * 2
        is_real = all(array.dtype.kind in "fiub" for array in arrays)
        if not is_real or shapes not in valid_shapes:
            raise TypeError(
                f"loss returned {reprlib.repr(result)} for {len(values)} pairs, but must return a "
                "number or one number per pair, optionally in a tuple with the gradient."
            )
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError(
                f"loss is NaN or infinite for similarities from {values.min():.7g} to "
                f"{values.max():.7g}. Estimates can reach or exceed 0 and 1, so clip them before "
                "a logarithm or a root."
            )
        return [array.astype(float) for array in arrays]


class _ElementwiseUserLoss(SeparableLoss):
    def __init__(self, function: _UserFunction) -> None:
        self._function, self.identity = function, function.identity

    def compute_terms(self, values: np.ndarray, variances: ArrayLike, y: np.ndarray) -> np.ndarray:
        return self._evaluate(values, y)[0]

    def compute_derivatives(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        if self._function.has_gradient:
            return self._evaluate(values, batch.y)[1]
        step = _FINITE_DIFFERENCE_STEP
        forward, backward = self._evaluate(np.array([values + step, values - step]), batch.y)[0]
        return (forward - backward) / (2 * step)

    def _evaluate(self, values: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        y = np.broadcast_to(y, values.shape).ravel()
        results = self._function(values.ravel(), y, np.ones(len(y)))
        return [result.reshape(values.shape) for result in results]


class _ScalarUserLoss(Loss):
    def __init__(self, function: _UserFunction) -> None:
        self._function, self.identity = function, function.identity

    def reweight_pairs(self, pairs: Pairs) -> Pairs:
        # Without weights, a balanced batch would estimate another loss than that of all pairs.
        return pairs if self._function.is_weighted else pairs.with_equal_pairs()

    def compute_value(self, values: np.ndarray, variances: ArrayLike, batch: Batch) -> np.ndarray:
        return np.apply_along_axis(self._evaluate, -1, values, batch)

    def compute_derivatives(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        if self._function.has_gradient:
            return self._function(values, batch.y, batch.weight)[1] / batch.weight
        if len(values) > MAX_FINITE_DIFFERENCE_PAIRS:
            raise ValueError(
                f"loss returns one number, so its finite differences allow at most "
                f"{MAX_FINITE_DIFFERENCE_PAIRS:,} pairs, not {len(values):,}. Return "
                "(loss, gradient) or one term per pair, or decrease the optimizer's batch."
            )
        differences, shifted = np.zeros(len(values)), values.copy()
        for index, value in enumerate(values):
            for sign in (1, -1):
                shifted[index] = value + sign * _FINITE_DIFFERENCE_STEP
                differences[index] += sign * self._evaluate(shifted, batch)
            shifted[index] = value
        return differences / (2 * _FINITE_DIFFERENCE_STEP) / batch.weight

    def compute_total(self, chunks: Iterable[tuple[np.ndarray, Batch]]) -> float:
        arrays, pair_count = [], 0
        for values, batch in chunks:
            if (pair_count := pair_count + len(values)) > MAX_FUNCTION_PAIRS:
                raise ValueError(
                    f"loss returns one number, so it allows at most {MAX_FUNCTION_PAIRS:,} pairs. "
                    "Return one term per pair, or use batch_loss."
                )
            arrays.append((values, batch.y, batch.weight))
        return float(self._function(*map(np.concatenate, zip(*arrays, strict=True)))[0])

    def _evaluate(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        return self._function(values, batch.y, batch.weight)[0]


LOSSES: dict[str, Loss] = {
    loss.identity: loss for loss in (SquaredLoss(), HilbertSchmidtLoss(), AlignmentLoss())
}


def resolve_loss(loss: LossArgument | Loss) -> Loss:
    """Returns the loss with the given name, or the one that calls a user's function."""
    if isinstance(loss, Loss):
        return loss
    if callable(loss):
        function = _UserFunction(loss)
        return (_ElementwiseUserLoss if function.is_elementwise else _ScalarUserLoss)(function)
    check_choice("loss", loss, LOSSES)
    return LOSSES[loss]
