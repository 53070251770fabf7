"""The exact and the sampled loss of a model with given weights."""

import dataclasses
from typing import Any, NamedTuple

import cirq
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq._utils.statistics import compute_tail_probability
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.estimation.estimate import estimate, estimate_matrix
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.training.loss_functions import Loss, LossArgument, SeparableLoss, resolve_loss
from gqsim_cirq.training.pairs import Batch, Pairs, check_pairs

PAIRS_PER_CHUNK = 2**18
_JACKKNIFE_GROUP_COUNT = 32
_MAX_MATRIX_ENTRIES_PER_PAIR = 4


@dataclasses.dataclass(frozen=True)
class LossEstimate:
    """An estimate of the loss over all pairs. `float` gives its value.

    Attributes:
        value: The estimate.
        stderr: Its standard error, from batch noise and shot noise.
        pairs: The number of sampled pairs, or 0 if the value is exact.
        limits: The minimum and maximum of one pair's term.
    """

    value: float
    stderr: float = 0.0
    pairs: int = 0
    limits: tuple[float, float] = 0.0, 1.0

    @classmethod
    def from_batch(
        cls, loss: Loss, values: np.ndarray, variances: np.ndarray, batch: Batch
    ) -> LossEstimate:
        """Estimates the loss from the similarities of a `batch` of independently drawn pairs."""
        if isinstance(loss, SeparableLoss):
            samples = len(values) * batch.weight * loss.compute_terms(values, variances, batch.y)
        else:
            samples = _compute_jackknife_values(loss, values, variances, batch)
        value, stderr = float(samples.mean()), float(samples.std(ddof=1) / np.sqrt(len(samples)))
        # A jackknife value is a mean of several pairs, so single pairs deviate further.
        extremes = value + (samples - value) * np.sqrt(len(values) / len(samples))
        minimum = min(loss.term_bounds[0], float(extremes.min()))
        maximum = max(loss.term_bounds[1], float(extremes.max()))
        return cls(value, stderr, len(values), (minimum, maximum))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Computes a confidence interval that allows for rare, unsampled pairs with a large loss.

        Each bound is Gaffke's: a quantile of the randomly weighted mean of the sample and one more
        term at the corresponding limit. A beta distribution with the same moments approximates it.

        Args:
            level: The confidence level, between 0 and 1.

        Returns:
            The lower and upper bounds, which both equal `value` if it is exact.

        Raises:
            ValueError: `level` is not between 0 and 1.
        """
        tail, n, (minimum, maximum) = compute_tail_probability(level), self.pairs, self.limits
        if not n or minimum == maximum:
            return self.value, self.value
        span = maximum - minimum
        sample_mean = (self.value - minimum) / span
        bounds = []
        for extra_term, quantile in ((0, tail), (1, 1 - tail)):
            mean = (n * sample_mean + extra_term) / (n + 1)
            sum_of_squares = n * (n - 1) * (self.stderr / span) ** 2
            sum_of_squares += n / (n + 1) * (sample_mean - extra_term) ** 2
            if sum_of_squares > 1e-20:
                precision = mean * (1 - mean) * (n + 1) * (n + 2) / sum_of_squares - 1
                mean = special.betaincinv(mean * precision, (1 - mean) * precision, quantile)
            bounds.append(float(minimum + span * mean))
        return bounds[0], bounds[1]

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return f"{self.value:.4f} ± {self.stderr:.4f}" if self.pairs else f"{self.value:.4f}"


def exact_loss(
    model: Model,
    weights: ArrayLike,
    pairs: Pairs,
    *,
    sampler: cirq.Sampler | None = None,
    loss: LossArgument = "squared",
) -> float:
    """Computes the loss over all pairs, without batch noise or shot noise.

    Args:
        model: A `Similarity`, or one compiled for a device.
        weights: The weights, with shape (num_weights,).
        pairs: The pairs and their targets.
        sampler: A `BatchSimulator`, whose noise model applies. Defaults to a noiseless one.
        loss: As in `train`.

    Returns:
        The loss.

    Raises:
        TypeError: `pairs` is not a `Pairs`, or another argument has the wrong type.
        ValueError: A shape does not match `model`, `sampler` gives no exact values, or `loss` is
            unknown or does not apply to `pairs`.
    """
    check_pairs("pairs", pairs)
    return compute_exact_loss(model, weights, pairs, sampler, resolve_loss(loss))


def compute_exact_loss(
    model: Model,
    weights: ArrayLike,
    pairs: Pairs,
    sampler: cirq.Sampler | None,
    loss: Loss,
    mitigation: str | None = None,
) -> float:
    options: dict[str, Any] = {"sampler": sampler, "mitigation": mitigation}

    def compute_values(batch: Batch) -> np.ndarray:
        if (block := MatrixBlock.from_dense_batch(pairs, batch)) is None:
            xa, xb = pairs.get_features(batch)
            return estimate(model, weights, xa, xb, **options).value
        matrix = estimate_matrix(model, weights, block.xa, block.xb, **options).value
        return matrix.ravel()[block.entry_indices]

    batches = loss.reweight_pairs(pairs).iterate_batches(PAIRS_PER_CHUNK)
    return loss.compute_total((compute_values(batch), batch) for batch in batches)


def batch_loss(
    model: Model,
    weights: ArrayLike,
    pairs: Pairs,
    *,
    batch: int | None = 80,
    shots: int | None = None,
    sampler: cirq.Sampler | None = None,
    seed: int | np.random.Generator | None = None,
    loss: LossArgument = "squared",
    unbiased: bool = True,
) -> float:
    """Evaluates the loss once. Batch noise, shot noise and device noise are each optional.

    Args:
        model: A `Similarity`, or one compiled for a device.
        weights: The weights, with shape (num_weights,).
        pairs: The pairs and their targets.
        batch: The number of pairs to draw, or None for all pairs (no batch noise).
        shots: Shots per pair, or None for exact values (no shot noise).
        sampler: Any `cirq.Sampler`. Defaults to a noiseless `BatchSimulator` (no device noise).
        seed: The seed of the batch and of the default sampler.
        loss: As in `train`.
        unbiased: Whether to subtract the variance of shot noise from the squares in "squared" and
            "alignment". The paper does not.

    Returns:
        The estimated loss.

    Raises:
        TypeError: As in `exact_loss`.
        ValueError: `shots` is 1 for an unbiased loss with squares, or as in `exact_loss`.
    """
    if batch is None and shots is None:
        return exact_loss(model, weights, pairs, sampler=sampler, loss=loss)
    check_pairs("pairs", pairs)
    loss_function = resolve_loss(loss)
    needs_variance = unbiased and loss_function.uses_variances and shots is not None
    if needs_variance and check_integer("shots", shots) < 2:
        raise ValueError(
            f"shots must be at least 2 for an unbiased {loss} loss, not 1: one shot gives no "
            "estimate of its variance. Increase shots, or pass unbiased=False."
        )
    pairs = loss_function.reweight_pairs(pairs)
    if sampler is not None and not isinstance(seed, np.random.Generator):
        adapter = SamplerAdapter(sampler)
        request = model, weights, pairs.get_identity_arrays(), batch, shots, seed
        adapter.identify_request("batch_loss", *request)
        seed = adapter.resolve_seed(seed)
    rng = np.random.default_rng(seed)
    sample = pairs.to_batch() if batch is None else pairs.sample(batch, rng, stratified=False)
    xa, xb = pairs.get_features(sample)
    sampler = BatchSimulator(seed=rng) if sampler is None else sampler
    result = estimate(model, weights, xa, xb, sampler=sampler, shots=shots)
    variances = result.variance if unbiased else 0.0
    return float(loss_function.compute_value(result.value, variances, sample))


class MatrixBlock(NamedTuple):
    """The smallest matrix that contains the pairs of a batch.

    Attributes:
        xa: The features of its rows.
        xb: The features of its columns.
        entry_indices: Each pair's index in the flattened matrix.
    """

    xa: np.ndarray
    xb: np.ndarray
    entry_indices: np.ndarray

    @classmethod
    def from_dense_batch(cls, pairs: Pairs, batch: Batch) -> MatrixBlock | None:
        """Returns the block if it is faster than the pairs, as it simulates each object once."""
        row_mask, column_mask = np.zeros(len(pairs.xa), bool), np.zeros(len(pairs.xb), bool)
        row_mask[batch.rows] = column_mask[batch.columns] = True
        row_count, column_count = np.count_nonzero(row_mask), np.count_nonzero(column_mask)
        if row_count * column_count > _MAX_MATRIX_ENTRIES_PER_PAIR * len(batch.y):
            return None
        rows, columns = row_mask.cumsum()[batch.rows] - 1, column_mask.cumsum()[batch.columns] - 1
        return cls(pairs.xa[row_mask], pairs.xb[column_mask], rows * column_count + columns)


def _compute_jackknife_values(
    loss: Loss, values: np.ndarray, variances: np.ndarray, batch: Batch
) -> np.ndarray:
    """Returns the pseudo-values of a grouped jackknife. Their mean has no first-order bias."""
    group_count = min(_JACKKNIFE_GROUP_COUNT, len(values) // 2)
    # Each group takes equally from both halves of a balanced batch.
    group_indices, losses = np.arange(len(values)) % group_count, []
    for group_index in range(group_count):
        mask = group_indices != group_index
        subset = batch.select_pairs(mask)
        subset = subset._replace(weight=subset.weight / subset.weight.sum())
        losses.append(loss.compute_value(values[mask], variances[mask], subset))
    value = loss.compute_value(values, variances, batch)
    return group_count * value - (group_count - 1) * np.array(losses)
