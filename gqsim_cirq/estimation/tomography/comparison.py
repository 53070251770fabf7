"""Similarities and their uncertainty, from two sets of measured objects."""

import abc
import functools
from typing import NamedTuple

import numpy as np

from gqsim_cirq.estimation.results import Estimate, NormalEstimate
from gqsim_cirq.estimation.tomography.kernels import (
    ProjectedKernel,
    TraceKernel,
    add_rows,
    multiply_rows,
)
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements


class _Variances(NamedTuple):
    """The unbiased shot-noise variance, and the larger variance that intervals use."""

    unbiased: np.ndarray
    conservative: np.ndarray


class ObjectEstimate(NormalEstimate, abc.ABC):
    """Similarities of separately measured objects. Entries that share an object are correlated.

    Attributes:
        left: The measurements of the rows `xa`.
        right: The measurements of the rows `xb`.
    """

    def __init__(
        self, left: ObjectMeasurements, right: ObjectMeasurements, is_matrix: bool, total_shots: int
    ) -> None:
        self.left, self.right, self._is_matrix = left, right, is_matrix
        self.fit_warning = left.fit_warning or right.fit_warning
        left_ids = left.object_ids[:, np.newaxis] if is_matrix else left.object_ids
        # The entries whose two objects are the same measurement.
        self._shares_shots = left_ids == right.object_ids
        super().__init__(self._compute_values(), total_shots=total_shots)

    @property
    def shots(self) -> np.ndarray:
        """The shots of both objects of each entry, in all bases."""
        return add_rows(self.left.shots, self.right.shots, self._is_matrix) >> self._shares_shots

    @property
    def raw(self) -> np.ndarray:
        """The values without the measurements' corrections."""
        left, right = (side.with_correction(None) for side in (self.left, self.right))
        return type(self)(left, right, self._is_matrix, 0).value

    @property
    def stderr(self) -> np.ndarray:
        return np.sqrt(self._variances.conservative)

    @property
    def variance(self) -> np.ndarray:
        return self._variances.unbiased

    @abc.abstractmethod
    def _compute_values(self) -> np.ndarray: ...

    @abc.abstractmethod
    def _compute_shot_variances(
        self, objects: ObjectMeasurements, partners: ObjectMeasurements
    ) -> np.ndarray:
        """Returns the variance from the shots of `objects`, with `partners` held constant."""

    @abc.abstractmethod
    def _compute_variances(self) -> _Variances: ...

    @functools.cached_property
    def _variances(self) -> _Variances:
        return self._compute_variances()

    def _sum_shot_variances(self) -> np.ndarray:
        """Returns the first-order variance. Its estimate has twice the second-order variance."""
        left, right = self.left, self.right
        variances = np.zeros(self._shares_shots.shape)
        if left.effective_shots.any():
            variances += self._compute_shot_variances(left, right)
        if right.effective_shots.any():
            variances += self._compute_shot_variances(right, left).T
        return variances.clip(0)

    def _multiply_flattened(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Applies `multiply_rows` to all axes but the first."""
        size = int(np.prod(left.shape[1:]))
        return multiply_rows(left.reshape(-1, size), right.reshape(-1, size), self._is_matrix)


class TraceEstimate(ObjectEstimate):
    """Estimates Tr(rho sigma) without bias, also where both states are from the same shots."""

    @property
    def _kernel(self) -> TraceKernel:
        assert isinstance(self.left.kernel, TraceKernel)
        return self.left.kernel

    def _compute_values(self) -> np.ndarray:
        left, right, kernel = self.left, self.right, self._kernel
        values = kernel.compute_values(left.expectations, right.expectations, self._is_matrix)
        if self._shares_shots.any():
            # The square of a mean exceeds the square of its expectation by its variance.
            values -= self._shares_shots * (right.variances @ kernel.string_weights)
        return values

    def _compute_shot_variances(
        self, objects: ObjectMeasurements, partners: ObjectMeasurements
    ) -> np.ndarray:
        kernel, scales = self._kernel, objects.variance_scales[..., np.newaxis]
        coefficients = partners.expectations * kernel.string_weights
        scores = kernel.compute_outcome_scores(objects.backpropagate_correction(coefficients))
        variances = self._multiply_flattened(objects.moments * scales, scores**2)
        frequencies = objects.moments * np.sqrt(scales)
        for basis in range(len(kernel.bases)):
            variances -= self._multiply_flattened(frequencies[:, basis], scores[:, basis]) ** 2
        return variances

    def _compute_variances(self) -> _Variances:
        left, right, squared_weights = self.left, self.right, self._kernel.string_weights**2
        second_order = self._multiply_flattened(left.variances * squared_weights, right.variances)
        unbiased = self._sum_shot_variances() - second_order
        systematic = add_rows(
            left.expectations**2 @ (squared_weights * right.systematic_variances),
            right.expectations**2 @ (squared_weights * left.systematic_variances),
            self._is_matrix,
        )
        # The variance is at least the second-order term, whose distribution has heavy tails.
        conservative = np.maximum(unbiased, second_order) + second_order / 4 + systematic
        # An error that is in both factors of a product has twice the variance.
        factors = 1 + self._shares_shots
        return _Variances(
            factors * unbiased, factors * conservative + self._compute_basis_variance()
        )

    def _compute_basis_variance(self) -> np.ndarray | float:
        """Returns the variance due to the choice of bases, from their terms' sample variance."""
        kernel, basis_count = self._kernel, len(self._kernel.bases)
        if basis_count == 3**kernel.m:
            return 0.0
        left = self.left.expectations * kernel.string_weights * np.sqrt(1 - kernel.coverage)
        sums, squared_sums = np.zeros((2, *self.value.shape))
        for start in range(0, kernel.averaging.shape[0], 2**kernel.m):
            basis = kernel.averaging[start : start + 2**kernel.m]
            strings = basis.indices
            term = self._multiply_flattened(
                left[:, strings] * basis.data, self.right.expectations[:, strings]
            )
            sums += term
            squared_sums += term**2
        return (basis_count * squared_sums - sums**2).clip(0) / (basis_count - 1)


class ProjectedDistance(ObjectEstimate):
    """The unbiased sum of the squared Frobenius distances of the one-qubit states."""

    @property
    def kernel(self) -> ProjectedKernel:
        assert isinstance(self.left.kernel, ProjectedKernel)
        return self.left.kernel

    def _compute_values(self) -> np.ndarray:
        left, right, is_matrix = self.left, self.right, self._is_matrix
        values = self.kernel.compute_squared_distances(
            left.expectations, right.expectations, is_matrix
        )
        values -= add_rows(left.variances.sum(axis=1), right.variances.sum(axis=1), is_matrix) / 2
        return np.where(self._shares_shots, 0.0, values)

    def _compute_shot_variances(
        self, objects: ObjectMeasurements, partners: ObjectMeasurements
    ) -> np.ndarray:
        means = objects.moments[:, :, 0, 1:]
        covariances = objects.moments[:, :, 1:, 1:] - _compute_outer_products(means)
        covariances *= objects.variance_scales[..., np.newaxis, np.newaxis]
        a, b = (
            objects.backpropagate_correction(side.expectations).reshape(-1, *means.shape[1:])
            for side in (objects, partners)
        )
        # The quadratic form of a - b is expanded, so no array has an entry per pair and qubit.
        transformed = np.matvec(covariances, a)
        object_terms = (transformed * a).sum(axis=(1, 2))
        return (
            add_rows(object_terms, np.zeros(len(b)), self._is_matrix)
            - 2 * self._multiply_flattened(transformed, b)
            + self._multiply_flattened(covariances, _compute_outer_products(b))
        )

    def _compute_variances(self) -> _Variances:
        left, right, is_matrix = self.left, self.right, self._is_matrix
        kernel, systematic_variances = self.kernel, left.systematic_variances
        second_order = kernel.compute_squared_distances(left.variances, -right.variances, is_matrix)
        unbiased = self._sum_shot_variances() - second_order
        conservative = np.maximum(unbiased, second_order) + second_order / 4
        systematic_variances = systematic_variances + right.systematic_variances
        if systematic_variances.any():
            a, b = (side.expectations * np.sqrt(systematic_variances) for side in (left, right))
            conservative += 2 * kernel.compute_squared_distances(a, b, is_matrix)
            # Errors that differ between the objects also add their squares to the distance.
            conservative += (systematic_variances.sum() / 2) ** 2
        return _Variances(unbiased * ~self._shares_shots, conservative * ~self._shares_shots)


class ProjectedEstimate(Estimate):
    """exp(-gamma D) of an estimate of D, corrected for the bias that a normal error in D causes.

    Attributes:
        squared_distance: The estimate of D.
        left: The measurements of the rows `xa`.
        right: The measurements of the rows `xb`.
    """

    def __init__(self, squared_distance: ProjectedDistance) -> None:
        self.squared_distance, self._gamma = squared_distance, squared_distance.kernel.gamma
        self.left, self.right = squared_distance.left, squared_distance.right
        self.fit_warning = squared_distance.fit_warning
        self._log_variance = self._gamma**2 * squared_distance.variance.clip(0)
        value = np.exp(-self._gamma * squared_distance.value - self._log_variance / 2)
        super().__init__(value, squared_distance.shots, squared_distance.total_shots)

    @property
    def raw(self) -> np.ndarray:
        """The values without the measurements' corrections."""
        return np.exp(-self._gamma * self.squared_distance.raw - self._log_variance / 2)

    @property
    def stderr(self) -> np.ndarray:
        return self.value * self._gamma * self.squared_distance.stderr

    @property
    def variance(self) -> np.ndarray:
        return -(self.value**2) * np.expm1(-self._log_variance)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Transforms the interval of D."""
        low, high = self.squared_distance.interval(level)
        return np.exp(-self._gamma * high), np.exp(-self._gamma * low)


def compare_measurements(
    left: ObjectMeasurements, right: ObjectMeasurements, *, is_matrix: bool, total_shots: int = 0
) -> TraceEstimate | ProjectedEstimate:
    """Estimates the similarities of corresponding rows, or of all pairs if `is_matrix`.

    Raises:
        ValueError: The two sides are measured in different bases.
    """
    right.require_bases(left.kernel)
    if isinstance(left.kernel, TraceKernel):
        return TraceEstimate(left, right, is_matrix, total_shots)
    return ProjectedEstimate(ProjectedDistance(left, right, is_matrix, total_shots))


def _compute_outer_products(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., np.newaxis] * vectors[..., np.newaxis, :]
