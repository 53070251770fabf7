"""Scores of measured bitstrings, in forms whose expectation needs no table of all outcomes."""

import abc
import functools
from collections.abc import Sequence

import numpy as np

from gqsim_cirq._numba.resources import check_state_memory

# The bound on the aliasing error of `WeightThreshold`, and its evaluation points per weight. The
# rounding error grows as the inverse of the bound, to the power of one over the points.
_MAX_ALIASING_ERROR = 1e-12
_POINTS_PER_WEIGHT = 3


class Observable(abc.ABC):
    """A real score for each outcome of `bit_count` measured bits.

    The simulator caches its plans by the identity of the observable, so reuse the instance.
    """

    bit_count: int

    @abc.abstractmethod
    def score_bits(self, bits: np.ndarray) -> np.ndarray:
        """Returns the score of each bitstring on the last axis of `bits`."""

    @abc.abstractmethod
    def transform_bits(self, matrices: np.ndarray) -> Observable:
        """Returns the observable with `matrices[j]`, of shape (2, 2), applied to bit j's scores."""

    @functools.cached_property
    def table(self) -> np.ndarray:
        """The score of each outcome, with the first bit as the most significant."""
        check_state_memory(2 ** (self.bit_count + 1), f"Scoring {self.bit_count} bits")
        return self._build_table()

    @abc.abstractmethod
    def _build_table(self) -> np.ndarray:
        """Returns `table`, with no temporary array that is larger than it."""


def tabulate_bit_sum(bit_scores: np.ndarray) -> np.ndarray:
    """Returns the sum of `bit_scores[j, bits[j]]` over the bits j, for each outcome."""
    return functools.reduce(lambda table, scores: np.add.outer(table, scores).ravel(), bit_scores)


class BitAverage(Observable):
    """The mean of `bit_scores[j, bits[j]]` over the bits j."""

    def __init__(self, bit_scores: np.ndarray) -> None:
        self.bit_scores, self.bit_count = bit_scores, len(bit_scores)

    def score_bits(self, bits: np.ndarray) -> np.ndarray:
        if_zero, if_one = self.bit_scores.T
        return (if_zero.sum() + bits @ (if_one - if_zero)) / self.bit_count

    def transform_bits(self, matrices: np.ndarray) -> BitAverage:
        return BitAverage(np.einsum("jab,jb->ja", matrices, self.bit_scores))

    def _build_table(self) -> np.ndarray:
        return tabulate_bit_sum(self.bit_scores / self.bit_count)


class ProductSum(Observable):
    """The real part of a weighted sum of terms, each a product of factors on disjoint bits.

    Args:
        bit_groups: A partition of the bits.
        factors: For each group, an array with an axis of terms and then an axis for each bit.
        coefficients: The weight of each term.
    """

    def __init__(
        self,
        bit_groups: Sequence[Sequence[int]],
        factors: Sequence[np.ndarray],
        coefficients: Sequence[complex] | np.ndarray = (1.0,),
    ) -> None:
        self.bit_groups, self.factors = bit_groups, factors
        self.coefficients, self.bit_count = np.asarray(coefficients), sum(map(len, bit_groups))

    @classmethod
    def from_table(cls, table: np.ndarray) -> ProductSum:
        """Returns the observable with the given score for each outcome."""
        bit_count = len(table).bit_length() - 1
        return ProductSum([range(bit_count)], [np.reshape(table, (1, *[2] * bit_count))])

    @classmethod
    def from_weight_scores(
        cls, scores: np.ndarray, bit_count: int, point_count: int, radius: float = 1.0
    ) -> ProductSum:
        """Returns the observable `scores[Hamming weight]`, from the weight's generating function.

        The function is evaluated at `point_count` points on a circle of `radius`, of which half are
        conjugates of the others. The result is exact if `point_count` exceeds `bit_count`.
        Otherwise weight w + `point_count` gets the score of w times `radius ** point_count`.
        Further axes of `scores` become further axes of the coefficients.
        """
        frequencies = np.arange(point_count // 2 + 1)
        points = radius * np.exp(2j * np.pi * frequencies / point_count)
        multiplicities = np.where(2 * frequencies % point_count, 2, 1)
        inverse_powers = points[:, np.newaxis] ** -np.arange(len(scores))
        coefficients = (multiplicities[:, np.newaxis] * inverse_powers / point_count) @ scores
        factor = np.column_stack([np.ones(len(points)), points])
        return ProductSum([[bit] for bit in range(bit_count)], [factor] * bit_count, coefficients)

    def score_bits(self, bits: np.ndarray) -> np.ndarray:
        columns = np.moveaxis(bits, -1, 0).astype(np.int8)
        products = functools.reduce(
            np.multiply,
            (
                factor[:, *(columns[bit] for bit in group)]
                for group, factor in zip(self.bit_groups, self.factors, strict=True)
            ),
        )
        return np.tensordot(self.coefficients, products, 1).real

    def transform_bits(self, matrices: np.ndarray) -> ProductSum:
        factors = []
        for group, factor in zip(self.bit_groups, self.factors, strict=True):
            # Each product removes the first bit's axis and appends the new one.
            for bit in group:
                factor = np.tensordot(factor, matrices[bit], (1, 1))
            factors.append(factor)
        return ProductSum(self.bit_groups, factors, self.coefficients)

    def _build_table(self) -> np.ndarray:
        table = np.zeros(2**self.bit_count)
        for term, coefficient in enumerate(self.coefficients):
            factors = (factor[term].ravel() for factor in self.factors)
            table += functools.reduce(np.kron, factors, coefficient).real
        axes = np.argsort([bit for group in self.bit_groups for bit in group])
        return table.reshape((2,) * self.bit_count).transpose(axes).ravel()


class WeightThreshold(ProductSum):
    """1 if at most `max_weight` of the bits are 1, and 0 otherwise."""

    def __init__(self, bit_count: int, max_weight: int = 0) -> None:
        self.max_weight = max_weight
        if not max_weight:
            super().__init__([[bit] for bit in range(bit_count)], [np.eye(1, 2)] * bit_count)
            return
        point_count = min(_POINTS_PER_WEIGHT * (max_weight + 1), bit_count + 1)
        radius = 1.0 if point_count > bit_count else _MAX_ALIASING_ERROR ** (1 / point_count)
        terms = self.from_weight_scores(np.ones(max_weight + 1), bit_count, point_count, radius)
        super().__init__(terms.bit_groups, terms.factors, terms.coefficients)

    def score_bits(self, bits: np.ndarray) -> np.ndarray:
        return (np.count_nonzero(bits, axis=-1) <= self.max_weight).astype(float)

    def _build_table(self) -> np.ndarray:
        return (np.bitwise_count(np.arange(2**self.bit_count)) <= self.max_weight).astype(float)
