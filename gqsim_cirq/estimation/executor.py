"""`Executor`: a model with the sampler, shot count and mitigation that evaluate it."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.backend import Session
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.estimate import (
    backpropagate_matrix,
    estimate,
    estimate_matrix,
    gradient,
    usage_of,
)
from gqsim_cirq.estimation.gram import (
    GramEstimate,
    NystromEstimate,
    estimate_gram_matrix,
    estimate_gram_usage,
)
from gqsim_cirq.estimation.mitigation.methods import resolve_recorded_name
from gqsim_cirq.estimation.objects import measure_objects
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.tomography.comparison import compare_measurements
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.similarity import Gradients, Model, Similarity


@dataclasses.dataclass(frozen=True)
class Executor:
    """Evaluates one model on one sampler. Derive a variant with `dataclasses.replace`.

    It resolves no names and no defaults: `Backend` does, and `from_session` takes its result.

    Attributes:
        model: The model to run, compiled for the sampler's device if there is one.
        sampler: The sampler that runs the circuits.
        shots: Shots per circuit, or None for exact values.
        mitigation: The name of a mitigation method, or None.
    """

    model: Model
    sampler: cirq.Sampler
    shots: int | None = None
    mitigation: str | None = None

    @classmethod
    def from_session(
        cls,
        session: Session,
        model: Model,
        *,
        shots: int | None = None,
        mitigation: str | None = None,
        **compile_options: Any,
    ) -> Self:
        """Uses the sampler of `session`, and compiles an uncompiled `model` for its device."""
        if isinstance(model, Similarity):
            model = session.compile(model, **compile_options)
        return cls(model, session.sampler, shots, mitigation)

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments `sampler`, `shots` and `mitigation`, for the public functions."""
        return {"sampler": self.sampler, "shots": self.shots, "mitigation": self.mitigation}

    def estimate_pairs(
        self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike, shifts: ArrayLike | None = None
    ) -> Estimate:
        """Estimates the similarity of each row of `xa` with the same row of `xb`."""
        return estimate(self.model, weights, xa, xb, shifts=shifts, **self.options)

    def estimate_matrix(
        self,
        weights: ArrayLike,
        xa: ArrayLike | ObjectMeasurements,
        xb: ArrayLike | ObjectMeasurements,
    ) -> Estimate:
        """Estimates the similarity of every row of `xa` with every row of `xb`."""
        return estimate_matrix(self.model, weights, xa, xb, **self.options)

    def estimate_gram_matrix(
        self, weights: ArrayLike, x: ArrayLike, **gram_options: Any
    ) -> GramEstimate | NystromEstimate:
        """Estimates the similarity of all rows of `x` with each other."""
        return estimate_gram_matrix(self.model, weights, x, **self.options, **gram_options)

    def measure_objects(
        self, weights: ArrayLike, x: ArrayLike, side: int = 0, shifts: ArrayLike | None = None
    ) -> ObjectMeasurements:
        """Measures each row of `x` alone, as an object of the left (0) or right (1) side."""
        return measure_objects(self.model, weights, x, side=side, shifts=shifts, **self.options)

    def backpropagate_matrix(
        self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike, cotangent: ArrayLike
    ) -> Gradients:
        """Computes the unmitigated gradient of `sum(cotangent * matrix)`, without shots."""
        return backpropagate_matrix(self.model, weights, xa, xb, cotangent, sampler=self.sampler)

    def estimate_matrix_gradients(
        self,
        weights: np.ndarray,
        xa: np.ndarray,
        xb: np.ndarray | None,
        get_cotangent: Callable[[Estimate], np.ndarray],
    ) -> tuple[Estimate, np.ndarray]:
        """Estimates a matrix, and the weight gradient of a loss, by measuring each object alone.

        It applies the parameter-shift rule to the Pauli expectations, so it holds for "projected"
        too. `xb=None` means the Gram matrix of `xa`, for a model with one embedding.
        `get_cotangent` maps the matrix to the loss's derivative with respect to each entry.
        """
        left = self.measure_objects(weights, xa)
        right = left if xb is None else self.measure_objects(weights, xb, 1)
        matrix = compare_measurements(left, right, is_matrix=True)
        seeds = left.kernel.backpropagate_values(
            left.expectations, right.expectations, get_cotangent(matrix), is_matrix=True
        )
        if xb is None:
            sides = [(0, xa, xa[:1], seeds[0] + seeds[1])]
        else:
            sides = [(0, xa, xb[:1], seeds[0]), (1, xa[:1], xb, seeds[1])]
        gradients = [self._backpropagate_by_shifts(weights, *side, 0).weights for side in sides]
        return matrix, np.vstack(gradients).sum(axis=0)

    def compute_exact_gradients(
        self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike
    ) -> tuple[np.ndarray, Gradients]:
        """Computes each pair's unmitigated value and gradients in reverse mode, without shots."""
        return gradient(self.model, weights, xa, xb, sampler=self.sampler)

    def estimate_feature_gradients(
        self, weights: np.ndarray, xa: np.ndarray, xb: np.ndarray, side: int
    ) -> np.ndarray:
        """Estimates each pair's gradient with respect to `xa` (side 0) or `xb` (side 1).

        With shots it uses the parameter-shift rule. The gradients are not mitigated, because noise
        mainly scales them and preserves their direction.
        """
        if self.shots is None:
            return self.compute_exact_gradients(weights, xa, xb)[1][1 + side]
        similarity, angle_indices = self.model.similarity, self._get_feature_angle_indices(side)
        unmitigated = dataclasses.replace(self, mitigation=None)
        if similarity.measures_objects:
            left, right = (
                unmitigated.measure_objects(weights, x, k) for k, x in enumerate((xa, xb))
            )
            seeds = left.kernel.backpropagate_values(
                left.expectations, right.expectations, np.ones(len(xa)), is_matrix=False
            )
            gradients = unmitigated._backpropagate_by_shifts(
                weights, side, xa, xb, seeds[side], 1 + side
            )
            return gradients[1 + side]
        shifts = self._build_shifts(angle_indices, len(xa))
        shifted_xa, shifted_xb = (x.repeat(2 * len(angle_indices), axis=0) for x in (xa, xb))
        values = unmitigated.estimate_pairs(weights, shifted_xa, shifted_xb, shifts).value
        values = values.reshape(len(xa), 2, -1)
        angle_gradients = np.zeros((len(xa), similarity.num_angles))
        angle_gradients[:, angle_indices] = (values[:, 0] - values[:, 1]) / 2
        return similarity.slopes_from_angles(weights, xa, xb, angle_gradients)[1 + side]

    def estimate_usage(self, pairs: int | tuple[int, int]) -> Usage:
        """Returns the usage of one `estimate_pairs` or `estimate_matrix` call, without running it.

        `pairs` is the pair count or the matrix's shape. Exact values count one circuit per pair,
        one call and no shots.
        """
        if self.shots is None:
            return Usage(circuits=math.prod(pairs) if isinstance(pairs, tuple) else pairs, calls=1)
        return usage_of(self.model, pairs, self.shots, **self._resolve_usage_options())

    def estimate_gram_usage(self, row_count: int, **gram_options: Any) -> Usage:
        """Returns the usage of one `estimate_gram_matrix` call, without running it."""
        if self.shots is None:
            return self.estimate_usage((row_count, row_count))
        options = self._resolve_usage_options() | gram_options
        return estimate_gram_usage(self.model, row_count, self.shots, **options)

    def estimate_matrix_gradient_usage(self, row_count: int, column_count: int | None) -> Usage:
        """Returns the usage of one `estimate_matrix_gradients` call, without running it."""
        usage = Usage()
        for side, count in enumerate(
            [row_count] if column_count is None else [row_count, column_count]
        ):
            usage += self._estimate_object_usage(side, count)
            usage += self._estimate_object_usage(
                side, 2 * count * len(self._get_side_angle_indices(side, 0))
            )
        return usage

    def estimate_feature_gradient_usage(self, pair_count: int, side: int) -> Usage:
        """Returns the usage of one `estimate_feature_gradients` call, without running it."""
        circuits_per_pair = (
            1 if self.shots is None else 2 * len(self._get_feature_angle_indices(side))
        )
        unmitigated = dataclasses.replace(self, mitigation=None)
        if self.shots is not None and self.model.similarity.measures_objects:
            calls = [(0, pair_count), (1, pair_count), (side, pair_count * circuits_per_pair)]
            return sum((unmitigated._estimate_object_usage(*call) for call in calls), Usage())
        return unmitigated.estimate_usage(pair_count * circuits_per_pair)

    def _resolve_usage_options(self) -> dict[str, Any]:
        adapter = SamplerAdapter(self.sampler)
        mitigation = resolve_recorded_name(self.model, self.mitigation, adapter)
        return {"mitigation": mitigation, "limits": adapter.job_limits}

    def _estimate_object_usage(self, side: int, object_count: int) -> Usage:
        return self.estimate_usage((0, object_count) if side else (object_count, 0))

    def _backpropagate_by_shifts(
        self,
        weights: np.ndarray,
        side: int,
        xa: np.ndarray,
        xb: np.ndarray,
        seeds: np.ndarray,
        field_index: int,
    ) -> Gradients:
        """Estimates the gradients of one side's `sum(seeds * expectations)`, one row per object.

        Only the field `field_index` of the result is complete, because only its angles are shifted.
        """
        similarity, x = self.model.similarity, (xa, xb)[side]
        angle_indices = self._get_side_angle_indices(side, field_index)
        shifted = self.measure_objects(
            weights,
            x.repeat(2 * len(angle_indices), axis=0),
            side,
            self._build_shifts(angle_indices, len(x)),
        )
        expectations = shifted.expectations.reshape(len(x), 2, len(angle_indices), seeds.shape[1])
        angle_gradients = np.zeros((len(x), similarity.num_angles))
        angle_gradients[:, angle_indices] = np.matvec(
            expectations[:, 0] - expectations[:, 1], seeds / 2
        )
        return similarity.slopes_from_angles(weights, xa, xb, angle_gradients)

    def _build_shifts(self, angle_indices: np.ndarray, row_count: int) -> np.ndarray:
        """Returns, for each row in turn, the forward and then the backward shift of each angle."""
        unit_shifts = np.pi / 2 * np.eye(self.model.similarity.num_angles)[angle_indices]
        return np.tile(np.vstack([unit_shifts, -unit_shifts]), (row_count, 1))

    def _get_side_angle_indices(self, side: int, field_index: int) -> np.ndarray:
        """Returns the indices of one side's angles that depend on a field of `Gradients`."""
        similarity = self.model.similarity
        side_indices = np.arange(similarity.num_angles)[similarity.angle_slices[side]]
        return np.intersect1d(similarity.dependent_angle_indices[field_index], side_indices)

    def _get_feature_angle_indices(self, side: int) -> np.ndarray:
        """Returns the indices of the logical angles that depend on one side's features."""
        return self.model.similarity.dependent_angle_indices[1 + side]
